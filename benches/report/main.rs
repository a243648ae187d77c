//! Measures each operation beside its limit, in the same run, and prints a Markdown table.
//!
//! `cargo bench --bench report -- [WORD]` runs the rows whose names contain the word. Files go under Cargo's
//! target folder, and so on the disk that the checkout is on.

mod dense;
mod sparse;
mod streams;
mod table;

use table::{Outcome, Table};

#[tokio::main]
async fn main() -> Outcome {
    let mut table = Table::new(std::env::args().skip(1).find(|argument| !argument.starts_with('-')));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    dense::measure(&mut table, folder.path()).await?;
    sparse::measure(&mut table, folder.path()).await?;
    streams::measure(&mut table, folder.path()).await
}
