//! Elements as coordinate columns.

use std::{fmt, marker::PhantomData};

use ndarray::ArrayView2;

use crate::{
    buffer::Buffer,
    error::{Result, ensure},
    read::{Coordinates, IndexWidth},
    schema::{Coord, DType, Dims, Element, Value, check_element},
};

/// A type for the indices of a [`Coo`]: `u64`, `u32`, `i64` or `i32`.
pub trait CooIndex: Element + TryFrom<u64> + TryInto<u64> {}

impl CooIndex for u64 {}
impl CooIndex for u32 {}
impl CooIndex for i64 {}
impl CooIndex for i32 {}

/// Elements as one column of indices for each axis, and one of values: the "COO" form of SciPy.
///
/// Those that come from a read are nonzeros, in row-major order.
#[derive(Clone)]
pub struct Coo<T, I = u64> {
    dtype: DType,
    rank: usize,
    arrays: Coordinates,
    types: PhantomData<(T, I)>,
}

impl<T: Value, I: CooIndex> Coo<T, I> {
    pub(crate) fn of(dtype: DType, rank: usize, mut arrays: Coordinates) -> Self {
        if dtype == DType::Bool {
            arrays.values.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Self { dtype, rank, arrays, types: PhantomData }
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.arrays.count
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn indices(&self) -> &[I] {
        I::cast_slice(&self.arrays.indices)
    }

    /// The indices on each axis.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &[I]> + Clone {
        (0..self.rank).map(|axis| &self.indices()[axis * self.len()..][..self.len()])
    }

    /// All the columns, as an array of shape `(rank, len)`.
    #[expect(
        clippy::expect_used,
        clippy::missing_panics_doc,
        reason = "the indices are allocated with this shape"
    )]
    pub fn coords(&self) -> ArrayView2<'_, I> {
        ArrayView2::from_shape((self.rank, self.len()), self.indices()).expect("one column for each axis")
    }

    /// The values' little-endian bytes, aligned for their type.
    pub fn value_bytes(&self) -> &[u8] {
        &self.arrays.values
    }

    /// Gives up the memory of [`Self::coords`] and of [`Self::value_bytes`], without a copy.
    pub fn into_buffers(self) -> (Buffer, Buffer) {
        (self.arrays.indices, self.arrays.values)
    }

    /// The elements one by one.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Coord, T)> {
        (0..self.len()).map(|index| self.element(index))
    }

    pub(super) fn element(&self, index: usize) -> (Coord, T) {
        let coord =
            self.columns().map(|column| column[index].try_into().unwrap_or_default()).collect::<Dims>();
        let width = self.dtype.width();
        (Coord(coord), T::decode(self.dtype, &self.value_bytes()[index * width..][..width]))
    }
}

impl<T: Value> Coo<T> {
    /// Copies columns of indices, and the little-endian bytes of as many values.
    ///
    /// # Errors
    /// `InvalidInput` if the lengths differ, or `dtype` is not `T`.
    pub fn from_bytes(dtype: DType, columns: &[impl AsRef<[u64]>], values: &[u8]) -> Result<Self> {
        check_element::<T>(dtype)?;
        let count = values.len() / dtype.width();
        dtype.check_bytes(values, count as u128)?;
        check_lengths(columns, count)?;
        Self::filled(
            dtype,
            columns.len(),
            count,
            |axis, slots| slots.copy_from_slice(columns[axis].as_ref()),
            values,
        )
    }

    /// Has `column` fill in the indices on each axis, and copies the bytes of `count` values.
    pub(crate) fn filled(
        dtype: DType,
        rank: usize,
        count: usize,
        mut column: impl FnMut(usize, &mut [u64]),
        values: &[u8],
    ) -> Result<Self> {
        let mut arrays = Coordinates::zeroed(rank, count, IndexWidth::Wide, dtype.width())?;
        let columns = bytemuck::cast_slice_mut(&mut arrays.indices).chunks_exact_mut(count.max(1));
        columns.enumerate().for_each(|(axis, slots)| column(axis, slots));
        arrays.values.copy_from_slice(values);
        Ok(Self::of(dtype, rank, arrays))
    }
}

impl<T: Element> Coo<T> {
    /// Copies columns of indices, and as many values.
    ///
    /// # Errors
    /// `InvalidInput` if the lengths differ.
    pub fn new(columns: &[impl AsRef<[u64]>], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, columns, bytemuck::cast_slice(values))
    }
}

impl<T: Element, I> Coo<T, I> {
    /// The values.
    pub fn values(&self) -> &[T] {
        T::cast_slice(&self.arrays.values)
    }
}

pub(super) fn check_lengths(columns: &[impl AsRef<[u64]>], count: usize) -> Result<()> {
    for (axis, len) in columns.iter().map(|column| column.as_ref().len()).enumerate() {
        ensure!(len == count, InvalidInput, "there are {len} indices for axis {axis}, and {count} values");
    }
    Ok(())
}

impl<T: Value, I: CooIndex> fmt::Debug for Coo<T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
