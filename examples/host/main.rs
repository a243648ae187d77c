//! A small database of tensors, served over HTTP. `docs/guide/embedding.md` walks through it.
//!
//! ```sh
//! cargo run --example host -- data [127.0.0.1:8080]
//! ```
//!
//! It has no authentication, so it listens on loopback unless it is given another address.

mod database;
mod http;
mod log;
#[cfg(test)]
mod tests;
mod work;

use std::{error::Error, path::Path};

use database::Database;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().ok_or("usage: host FOLDER [ADDRESS]")?;
    let address = arguments.next().unwrap_or_else(|| "127.0.0.1:8080".into());

    let database = Database::open(Path::new(&folder), |id, step| eprintln!("{id:?}: {step:?}")).await?;
    let listener = TcpListener::bind(address).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, http::router(database)).await?)
}
