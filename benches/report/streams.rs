//! Copies a view from storage to storage through a checksummed stream, by each of the two paths.

use std::path::Path;

use blocktensor::{
    Error, ErrorKind, Result, Tensor, View,
    wire::{self, Destination},
};
use futures::StreamExt;

/// The size to which tbon joins its encoder's tiny chunks, as a host would before writing them to a socket.
const CHUNK_BYTES: usize = 64 << 10;

/// Through `send` and `receive`.
pub async fn direct(view: &View<f32>, to: &Path) -> Result<()> {
    wire::receive::<f32>(wire::send(view).map(Ok::<_, Error>), Destination::new(to)).await.map(drop)
}

/// Through `IntoStream`, `FromStream` and the tbon crate.
pub async fn generic(view: &View<f32>, to: &Path) -> Result<()> {
    let bytes = tbon::en::encode_buffered(view.clone(), CHUNK_BYTES).map_err(failed)?;
    tbon::de::try_decode::<_, _, Tensor<f32>>(Destination::new(to), bytes).await.map(drop).map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, cause)
}
