//! The rows for a sparse matrix of 100,000 × 20,000 with 10 million nonzeros.

use std::{fs, path::Path};

use blocktensor::{Duplicates, SparseTensor};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::table::{Outcome, Table, Target, time};

const SHAPE: [u64; 2] = [100_000, 20_000];
const NONZEROS: usize = 10_000_000;

pub async fn measure(table: &mut Table, folder: &Path) -> Outcome {
    let mut rng = StdRng::seed_from_u64(1);
    let columns = SHAPE.map(|len| (0..NONZEROS).map(|_| rng.random_range(0..len)).collect::<Vec<_>>());
    let values: Vec<f32> = (0..NONZEROS).map(|_| 1.0 + rng.random::<u32>().trailing_zeros() as f32).collect();
    let store = folder.join("sparse");

    let load = async || {
        drop(fs::remove_dir_all(&store));
        time(async {
            SparseTensor::create(&store, SHAPE).await?.write_coo(&columns, &values, Duplicates::Sum).await
        })
        .await
    };
    let sort = async || {
        let mut pairs: Vec<_> =
            (0..NONZEROS).map(|at| (columns[0][at] * SHAPE[1] + columns[1][at], values[at])).collect();
        time(async {
            pairs.sort_unstable_by_key(|&(position, _)| position);
            Outcome::Ok(pairs.len())
        })
        .await
    };
    load().await?;
    let row =
        ("sparse load of 10 million unsorted nonzeros", "`sort_unstable` of the pairs", Target::Speed(0.3));
    table.row(row, load, sort).await?;
    let scan = async || time(async { SparseTensor::<f32>::open(&store).await?.to_coo().await }).await;
    table.row(("sparse full scan to columns", "our own load", Target::Speed(10.0)), scan, load).await
}
