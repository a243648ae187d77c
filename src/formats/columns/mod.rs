//! Sparse arrays that are stored as several dense ones, as SciPy and AnnData store them.
//!
//! The arrays are read side by side, each from start to end, so no more than a batch of any is in memory.

mod compressed;
mod write;

use std::io::Read;

pub(super) use compressed::Compressed;
pub(super) use write::{Array, Plan, has_sparse_form};

use super::{
    batch::Batch,
    import::{Description, Import},
    input::{expect_end, read_error},
    raw::Raw,
};
use crate::{
    Cast, DType, Kind, Shape,
    error::{Result, ensure, err},
    formats::destination::NewArray,
    schema::Number,
};

/// How many elements of an array are read at a time.
const STEP: usize = 1 << 15;

/// One of the arrays, as a stream.
pub(super) struct Column {
    name: String,
    pub layout: Raw,
    bytes: Box<dyn Read + Send>,
    left: u128,
}

impl Column {
    pub fn new(name: &str, layout: Raw, bytes: impl Read + Send + 'static) -> Self {
        Self { name: name.to_owned(), left: layout.shape.size(), layout, bytes: Box::new(bytes) }
    }

    /// The shape, which must have rank `N`.
    pub fn lengths<const N: usize>(&self) -> Result<[u64; N]> {
        let name = &self.name;
        let shape = &self.layout.shape;
        (**shape)
            .try_into()
            .map_err(|_| err!(InvalidInput, "{name:?} has shape {shape}, but must have rank {N}"))
    }

    pub fn expect_shape(&self, expected: &[u64]) -> Result<()> {
        let name = &self.name;
        let shape = &self.layout.shape;
        ensure!(**shape == *expected, InvalidInput, "{name:?} has shape {shape}, but must have {expected:?}");
        Ok(())
    }

    /// The next elements, little-endian. After the last there are none, and the checksum has been verified.
    fn step(&mut self) -> Result<Vec<u8>> {
        let count = self.left.min(STEP as u128) as usize;
        let mut bytes = vec![0; count * self.layout.dtype.width()];
        let read = match count {
            0 => expect_end(&mut self.bytes),
            _ => self.bytes.read_exact(&mut bytes).map_err(read_error),
        };
        read.map_err(|error| error.context(format_args!("{:?}", self.name)))?;
        self.layout.normalize(&mut bytes);
        self.left -= count as u128;
        Ok(bytes)
    }

    pub fn integers(self) -> Result<Integers> {
        let name = &self.name;
        let dtype = self.layout.dtype;
        let is_integer = dtype != DType::Bool && matches!(Number::class(dtype), Number::Integer(_));
        ensure!(is_integer, InvalidInput, "{name:?} holds {dtype}, but must hold integers");
        Ok(Integers { column: self, ready: Vec::new().into_iter() })
    }
}

/// An array of indices or offsets, one by one.
pub(super) struct Integers {
    column: Column,
    ready: std::vec::IntoIter<i64>,
}

impl Integers {
    #[inline]
    pub fn signed(&mut self) -> Result<i64> {
        self.ready.next().map_or_else(|| self.refill(), Ok)
    }

    fn refill(&mut self) -> Result<i64> {
        let bytes = self.column.step()?;
        self.ready = match self.column.layout.dtype {
            DType::I32 => bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word).into()).collect(),
            other => bytemuck::pod_collect_to_vec(&Cast::Strict.apply(&bytes, other, DType::I64)?),
        }
        .into_iter();
        self.ready.next().ok_or_else(|| err!(InvalidInput, "{:?} is too short", self.column.name))
    }

    /// The next number, which must be from 0 to less than `len`.
    #[inline]
    pub fn below(&mut self, len: u64) -> Result<u64> {
        let index = self.signed()?;
        let name = &self.column.name;
        let valid = u64::try_from(index).ok().filter(|&index| index < len);
        valid.ok_or_else(|| err!(InvalidInput, "{name:?} holds {index}, which is not in the range 0..{len}"))
    }

    /// Reads to the end, for the sake of the checksum.
    pub fn finish(&mut self) -> Result<()> {
        while !self.column.step()?.is_empty() {}
        Ok(())
    }
}

/// Says where each stored value belongs.
pub(super) trait Places: Send {
    /// Writes the coordinate of the next value, or returns `false` if that value is only padding.
    fn next(&mut self, coord: &mut [u64]) -> Result<bool>;

    /// Checks what is left after the last value.
    fn finish(&mut self) -> Result<()>;
}

/// Fills a tensor with `values`, each at its place.
pub(super) async fn load(
    import: &Import,
    shape: Shape,
    mut values: Column,
    mut places: impl Places,
) -> Result<NewArray> {
    let dtype = values.layout.dtype;
    let mut coord = vec![0; shape.rank()];
    import.meter.start(values.layout.len());
    let mut next = || {
        let bytes = values.step()?;
        let mut batch = Batch::new(coord.len());
        if bytes.is_empty() {
            return places.finish().map(|()| None);
        }
        for value in bytes.chunks_exact(dtype.width()) {
            if places.next(&mut coord)? {
                batch.push(&coord, value);
            }
        }
        import.meter.add(bytes.len());
        Ok(Some(batch))
    };
    let description = Description { kind: Kind::Sparse, dtype, shape };
    import.load(&description, &mut std::iter::from_fn(|| next().transpose())).await
}
