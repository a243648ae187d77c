//! Copies a view from storage to storage through a checksummed stream, by each of the two paths.

use std::path::Path;

use blocktensor::{
    DenseTensor, Duplicates, Error, ErrorKind, Result, SparseTensor, Tensor, View,
    ndarray::Array3,
    wire::{self, Destination},
};
use futures::StreamExt;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::table::{Outcome, Table, Target, time};

/// The size to which tbon joins its encoder's tiny chunks, as a host would before writing them to a socket.
const CHUNK_BYTES: usize = 64 << 10;

pub async fn measure(table: &mut Table, folder: &Path) -> Outcome {
    const SHAPE: [usize; 3] = [32, 256, 256];
    let mut rng = StdRng::seed_from_u64(1);
    let values = Array3::from_shape_simple_fn(SHAPE, || rng.random::<f32>());
    let dense = DenseTensor::create(folder.join("dense source"), SHAPE.map(|len| len as u64)).await?;
    dense.write(&values).await?;
    let sparse = SparseTensor::create(folder.join("sparse source"), [1024; 3]).await?;
    let columns =
        [1024; 3].map(|len| (0..values.len()).map(|_| rng.random_range(0..len)).collect::<Vec<_>>());
    sparse.write_coo(&columns, &values.into_raw_vec_and_offset().0, Duplicates::Last).await?;

    let fresh = || {
        drop(std::fs::remove_dir_all(folder.join("copy")));
        folder.join("copy")
    };
    for (kind, view) in [("dense", dense.view()), ("sparse", sparse.view())] {
        let work = format!("stream of 2 million {kind} elements, storage to storage");
        let ours = async || time(direct(&view, &fresh())).await;
        let limit = async || time(generic(&view, &fresh())).await;
        table.row((&work, "the same through the tbon crate", Target::Speed(15.0)), ours, limit).await?;
    }
    Ok(())
}

/// Through `send` and `receive`.
async fn direct(view: &View<f32>, to: &Path) -> Result<()> {
    wire::receive::<f32>(wire::send(view).map(Ok::<_, Error>), Destination::new(to)).await.map(drop)
}

/// Through `IntoStream`, `FromStream` and the tbon crate.
async fn generic(view: &View<f32>, to: &Path) -> Result<()> {
    let bytes = tbon::en::encode_buffered(view.clone(), CHUNK_BYTES).map_err(failed)?;
    tbon::de::try_decode::<_, _, Tensor<f32>>(Destination::new(to), bytes).await.map(drop).map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, cause)
}
