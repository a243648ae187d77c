//! `info`.

use std::fmt;

use blocktensor::{Attributes, Compression, Options, Result, Scalar, View};
use clap::Args;
use futures::TryStreamExt;
use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, json};

use crate::{args::Selection, failure::Outcome, output, progress::Bar};

/// The most characters of an attribute that are shown outside JSON.
const ATTRIBUTE_WIDTH: usize = 100;

/// Describe a tensor
#[derive(Args)]
#[command(after_help = "With --slice, the shape, nonzeros, density and hashes are those of the slice.

Examples:
  blocktensor info field
  blocktensor info field --slice '0:10, ::2' --json")]
pub struct Info {
    #[command(flatten)]
    selection: Selection,
    /// Also read every value, for a SHA-256 that does not depend on how they are stored
    #[arg(long)]
    content_hash: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

/// One fact, for programs and for people. People are not shown one that is null.
struct Fact {
    key: &'static str,
    value: Value,
    text: String,
}

impl Fact {
    fn new(key: &'static str, value: impl Into<Value>, text: impl fmt::Display) -> Self {
        Self { key, value: value.into(), text: text.to_string() }
    }

    fn word(key: &'static str, word: impl fmt::Display) -> Self {
        Self::new(key, word.to_string(), word)
    }

    fn count(key: &'static str, count: u64) -> Self {
        Self::new(key, count, HumanCount(count))
    }
}

impl Info {
    pub async fn run(self, options: Options) -> Outcome {
        let snapshot = self.selection.version.open(options).await?;
        let (view, tensor, schema) = (self.selection.of(&snapshot)?, snapshot.tensor(), snapshot.schema()?);
        let is_whole = view.transform() == snapshot.transform();
        let nonzeros = if is_whole { snapshot.nonzeros() } else { count_nonzeros(&view).await? };
        let density = nonzeros as f64 / view.shape().size().max(1) as f64;
        let (bytes, kept) = (tensor.bytes_on_disk().await?, tensor.keep_versions().await?);
        let mut facts = vec![
            Fact::word("kind", schema.kind()),
            Fact::word("dtype", schema.dtype()),
            Fact::new("shape", &**view.shape(), view.shape()),
            Fact::count("nonzeros", nonzeros),
            Fact::new("density", density, percentage(density)),
            Fact::new("sparse_axis", schema.sparse_axis(), json!(schema.sparse_axis())),
            Fact::new("tile", schema.tile(), format_args!("{:?}", schema.tile().unwrap_or_default())),
            Fact::count("block_size", schema.block_size() as u64),
            Fact::count("blocks", snapshot.blocks()),
            Fact::word(
                "compression",
                if schema.compression() == Compression::Zstd { "zstd" } else { "none" },
            ),
            Fact::new("bytes_on_disk", bytes, HumanBytes(bytes)),
            Fact::new("version", snapshot.version(), snapshot.version()),
            Fact::new("keep_versions", kept, if kept == u64::MAX { "all".into() } else { kept.to_string() }),
            Fact::word("fingerprint", view.fingerprint()),
        ];
        if self.content_hash {
            let _bar = Bar::reading("hashing", &view);
            facts.push(Fact::word("content_hash", view.content_hash().await?));
        }
        let print = if self.json { print_json } else { print_table };
        print(facts, &snapshot.attributes())
    }
}

async fn count_nonzeros(view: &View<Scalar>) -> Result<u64> {
    let _bar = Bar::reading("counting", view);
    view.coo_batches().try_fold(0, async |count, batch| Ok(count + batch.len() as u64)).await
}

fn print_json(facts: Vec<Fact>, attributes: &Attributes) -> Outcome {
    let pairs = facts.into_iter().map(|fact| (fact.key, fact.value));
    output::line(pairs.chain([("attributes", json!(attributes))]).collect::<Value>())
}

fn print_table(facts: Vec<Fact>, attributes: &Attributes) -> Outcome {
    let row = |key: &str, text: &str| output::line(format_args!("{key:15}{text}"));
    facts.iter().filter(|fact| !fact.value.is_null()).try_for_each(|fact| row(fact.key, &fact.text))?;
    for (index, (name, value)) in attributes.iter().enumerate() {
        let mut text = format!("{name} = {value}");
        if let Some((end, _)) = text.char_indices().nth(ATTRIBUTE_WIDTH) {
            text.replace_range(end.., "...");
        }
        row(if index == 0 { "attributes" } else { "" }, &text)?;
    }
    Ok(())
}

/// A fraction to three significant digits.
fn percentage(fraction: f64) -> String {
    let text = format!("{:.2e}", fraction * 100.0);
    match text.parse::<f64>() {
        Ok(rounded) if rounded == 0.0 || rounded >= 1e-4 => format!("{rounded}%"),
        _ => format!("{text}%"),
    }
}
