//! Everything that is chosen when a tensor is created.

use std::fmt;

use super::{DType, Dims, MAX_BLOCK_SIZE, Shape, tile::default_tile};
use crate::error::{Result, ensure};

const DEFAULT_BLOCK_SIZE: usize = 4096;

/// How elements fill blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Blocks are tiles of a grid.
    Dense,
    /// Blocks are sorted runs of nonzero elements.
    Sparse,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Dense => "dense",
            Self::Sparse => "sparse",
        })
    }
}

/// How new blocks are compressed. A block that would not shrink is stored as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// Zstandard, after a byte shuffle. Needs the feature `zstd`.
    Zstd,
}

/// A tensor's kind, type, shape and blocking. Only the length of the first axis ever changes.
///
/// ```
/// # use blocktensor::{DType, Schema};
/// let schema = Schema::sparse(DType::U32, [1000, 1000, 64])?.with_sparse_axis(1)?.with_block_size(512)?;
/// assert_eq!(schema.sparse_axis(), Some(1));
/// # Ok::<(), blocktensor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    dtype: DType,
    shape: Shape,
    block_size: usize,
    compression: Compression,
    blocking: Blocking,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Blocking {
    Dense { tile: Dims },
    Sparse { axis: usize },
}

impl Schema {
    /// A dense tensor, in tiles of up to 4,096 elements that suit its shape.
    ///
    /// # Errors
    /// `LimitExceeded` above rank 32 or from 2^64 elements.
    pub fn dense(dtype: DType, shape: impl AsRef<[u64]>) -> Result<Self> {
        let shape = Shape::new(shape)?;
        let tile = default_tile(&shape, DEFAULT_BLOCK_SIZE as u64);
        Self::new(dtype, shape, Blocking::Dense { tile })
    }

    /// A sparse tensor with sparse axis 0, in blocks of up to 4,096 nonzeros.
    ///
    /// # Errors
    /// `LimitExceeded` above rank 32 or from 2^128 positions.
    pub fn sparse(dtype: DType, shape: impl AsRef<[u64]>) -> Result<Self> {
        Self::new(dtype, Shape::new(shape)?, Blocking::Sparse { axis: 0 })
    }

    fn new(dtype: DType, shape: Shape, blocking: Blocking) -> Result<Self> {
        Self { dtype, shape, block_size: DEFAULT_BLOCK_SIZE, compression: Compression::None, blocking }
            .checked()
    }

    fn checked(self) -> Result<Self> {
        let shape = &self.shape;
        let bound: u128 = shape.iter().map(|&len| u128::from(len.max(1))).product();
        let fits = self.kind() == Kind::Sparse || u64::try_from(bound).is_ok();
        ensure!(
            fits,
            LimitExceeded,
            "shape {shape} is too large for a dense tensor (2^64 elements); make it sparse"
        );
        Ok(self)
    }

    /// Sets the most elements in a block. A dense tensor gets the default tile for that size.
    ///
    /// # Errors
    /// `InvalidInput` unless it is from 1 to 2^20.
    pub fn with_block_size(mut self, block_size: usize) -> Result<Self> {
        let allowed = (1..=MAX_BLOCK_SIZE).contains(&block_size);
        ensure!(allowed, InvalidInput, "block size {block_size} is not from 1 to {MAX_BLOCK_SIZE}");
        self.block_size = block_size;
        if let Blocking::Dense { tile } = &mut self.blocking {
            *tile = default_tile(&self.shape, block_size as u64);
        }
        Ok(self)
    }

    /// Sets the tile of a dense tensor, clipped to every axis but the first. The block size grows to hold it.
    ///
    /// # Errors
    /// `InvalidInput` for a sparse tensor, the wrong rank, an empty side or more than 2^20 elements.
    pub fn with_tile(mut self, tile: impl AsRef<[u64]>) -> Result<Self> {
        let (sides, shape) = (tile.as_ref(), &self.shape);
        ensure!(self.kind() == Kind::Dense, InvalidInput, "only a dense tensor has a tile");
        ensure!(sides.len() == shape.rank(), InvalidInput, "tile {sides:?} and shape {shape} differ in rank");
        ensure!(!sides.contains(&0), InvalidInput, "tile {sides:?} has an empty side");
        let clip = |(axis, &side): (usize, &u64)| if axis == 0 { side } else { side.min(shape[axis].max(1)) };
        let tile: Dims = sides.iter().enumerate().map(clip).collect();
        let volume = tile.iter().fold(1u64, |volume, &side| volume.saturating_mul(side));
        let fits = volume <= MAX_BLOCK_SIZE as u64;
        ensure!(fits, InvalidInput, "tile {sides:?} holds more than {MAX_BLOCK_SIZE} elements");
        self.block_size = self.block_size.max(volume as usize);
        self.blocking = Blocking::Dense { tile };
        Ok(self)
    }

    /// Sets the sparse axis: the coordinates up to and including it name an entry.
    ///
    /// # Errors
    /// `InvalidInput` for a dense tensor, or an axis that the shape lacks.
    pub fn with_sparse_axis(mut self, axis: usize) -> Result<Self> {
        let shape = &self.shape;
        ensure!(self.kind() == Kind::Sparse, InvalidInput, "only a sparse tensor has a sparse axis");
        ensure!(
            axis < shape.rank().max(1),
            InvalidInput,
            "sparse axis {axis} is not an axis of shape {shape}"
        );
        self.blocking = Blocking::Sparse { axis };
        Ok(self)
    }

    /// Sets how blocks are compressed.
    pub fn with_compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    /// A tensor of the same kind, type, block size and compression, with the default tile or sparse axis.
    pub(crate) fn with_shape(&self, shape: &Shape) -> Result<Self> {
        let schema = match self.kind() {
            Kind::Dense => Self::dense(self.dtype, shape),
            Kind::Sparse => Self::sparse(self.dtype, shape),
        };
        Ok(schema?.with_block_size(self.block_size)?.with_compression(self.compression))
    }

    /// The same tensor with a first axis of length `rows`.
    pub(crate) fn with_rows(&self, rows: u64) -> Result<Self> {
        let mut lengths = Dims::from_slice(&self.shape);
        ensure!(!lengths.is_empty(), InvalidInput, "a tensor of rank 0 has no axis to resize");
        lengths[0] = rows;
        Self { shape: Shape::new(lengths)?, ..self.clone() }.checked()
    }

    /// Whether the two could be versions of one tensor.
    pub(crate) fn differs_only_in_rows(&self, other: &Self) -> bool {
        self == other || self.with_rows(other.shape.rows()).is_ok_and(|resized| resized == *other)
    }

    /// Dense or sparse.
    pub fn kind(&self) -> Kind {
        match self.blocking {
            Blocking::Dense { .. } => Kind::Dense,
            Blocking::Sparse { .. } => Kind::Sparse,
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The most elements that a block holds.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// The tile of a dense tensor.
    pub fn tile(&self) -> Option<&[u64]> {
        match &self.blocking {
            Blocking::Dense { tile } => Some(tile),
            Blocking::Sparse { .. } => None,
        }
    }

    /// The sparse axis of a sparse tensor.
    pub fn sparse_axis(&self) -> Option<usize> {
        match self.blocking {
            Blocking::Dense { .. } => None,
            Blocking::Sparse { axis } => Some(axis),
        }
    }

    /// How new blocks are compressed.
    pub fn compression(&self) -> Compression {
        self.compression
    }
}
