//! Small tensors whose every value says which write put it there.

use std::{collections::BTreeMap, path::PathBuf};

use blocktensor::{
    Budget, DType, Kind, Location, Options, Result, Schema, Tensor,
    ndarray::{ArrayD, IxDyn},
    testing::SimDisk,
};

pub use crate::world::FOLDER;

pub const KINDS: [Kind; 2] = [Kind::Dense, Kind::Sparse];
pub const SHAPE: [usize; 2] = [6, 8];

/// Twelve blocks, which in a tiny location lie under two levels of index.
pub fn schema(kind: Kind) -> Result<Schema> {
    let shape = SHAPE.map(|len| len as u64);
    let schema = if kind == Kind::Dense {
        Schema::dense(DType::I32, shape)
    } else {
        Schema::sparse(DType::I32, shape)
    };
    schema?.with_block_size(4)
}

/// No value is zero, and no two rounds have one in common.
pub fn values(round: i32) -> ArrayD<i32> {
    ArrayD::from_shape_fn(IxDyn(&SHAPE), |at| round * 1000 + (at[0] * SHAPE[1] + at[1] + 1) as i32)
}

/// Nothing is cached, and whole blocks are staged ahead of their commit.
pub fn no_memory() -> Options {
    Options::default().with_budget(Budget::new(0).with_open_files(1))
}

pub async fn open(disk: &SimDisk) -> Result<Tensor<i32>> {
    Tensor::open_with(disk.tiny_location(FOLDER), no_memory()).await
}

/// Builds a tensor that holds round 1.
pub async fn build(location: Location, kind: Kind) -> Result<Tensor<i32>> {
    let mut new = Tensor::build(location, schema(kind)?, no_memory()).await?;
    new.write(.., &values(1)).await?;
    new.finish().await
}

/// A disk with such a tensor on it.
pub async fn disk(kind: Kind) -> Result<SimDisk> {
    let disk = SimDisk::new(1);
    build(disk.tiny_location(FOLDER), kind).await.map(|_| disk)
}

/// All that the tensor's folder holds.
pub fn files(disk: &SimDisk) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    disk.list(FOLDER)?.into_iter().map(|path| Ok((path.clone(), disk.read(path)?))).collect()
}
