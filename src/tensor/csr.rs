//! A matrix's nonzeros in compressed sparse row (CSR) form, for results, batches and files.
//!
//! In row-major order, the columns and values of nonzeros are already those of CSR. What is left to build is the
//! offsets, which [`CsrOffsets`] does as the nonzeros pass, so that a file need not hold them in memory.

use std::{fmt, marker::PhantomData, ops::Range};

use bytemuck::Pod;

use super::{Coo, View};
use crate::{
    buffer::Buffer,
    error::{Result, ensure, err},
    read::Compressed,
    schema::{DType, Element, Shape, Value, check_dtype},
};

/// The nonzeros of a matrix in compressed sparse row form, as SciPy holds them.
///
/// ```
/// # use blocktensor::{Location, SparseTensor};
/// # blocktensor::block_on(async {
/// let matrix = SparseTensor::<f32>::create(Location::memory(), [3, 1000]).await?;
/// matrix.set([1, 700], 0.5).await?;
/// let csr = matrix.view().to_csr().await?;
/// assert_eq!(csr.offsets::<i32>()?, [0, 0, 1, 1]);
/// assert_eq!(csr.indices::<i32>()?, [700]);
/// assert_eq!(csr.values(), [0.5]);
/// # Ok::<(), blocktensor::Error>(()) })?;
/// # Ok::<(), blocktensor::Error>(())
/// ```
#[derive(Clone)]
pub struct Csr<T> {
    dtype: DType,
    shape: Shape,
    index_dtype: DType,
    offsets: Buffer,
    indices: Buffer,
    values: Buffer,
    element: PhantomData<T>,
}

impl<T: Value> View<T> {
    /// Reads the nonzeros of a matrix in compressed sparse row form.
    ///
    /// # Errors
    /// `InvalidInput` unless the view has two axes; `LimitExceeded` if the nonzeros, or an offset for each row, cannot
    /// fit in memory.
    pub async fn to_csr(&self) -> Result<Csr<T>> {
        let shape = self.shape().clone();
        ensure!(
            shape.rank() == 2,
            InvalidInput,
            "only a matrix has a CSR form, and shape {shape} is not one"
        );
        let view = self.clone();
        self.core
            .readers()
            .run(async move {
                match view.compressed().await? {
                    Some(matrix) => Csr::of_compressed(view.dtype(), shape, matrix),
                    None => Csr::of(shape, view.to_coo().await?),
                }
            })
            .await
    }
}

impl<T: Value> Csr<T> {
    fn of(shape: Shape, nonzeros: Coo<T>) -> Result<Self> {
        let dtype = nonzeros.dtype();
        let index_dtype = sparse_index_dtype(&shape, nonzeros.len() as u64);
        let (offsets, indices) = match index_dtype {
            DType::I32 => index_arrays(&nonzeros, shape.rows(), |index| index as u32)?,
            _ => index_arrays(&nonzeros, shape.rows(), |index| index)?,
        };
        let (_, values) = nonzeros.into_buffers();
        Ok(Self { dtype, shape, index_dtype, offsets, indices, values, element: PhantomData })
    }

    fn of_compressed(dtype: DType, shape: Shape, matrix: Compressed) -> Result<Self> {
        let Compressed { mut offsets, mut indices, values } = matrix;
        let index_dtype = sparse_index_dtype(&shape, (values.len() / dtype.width()) as u64);
        if index_dtype == DType::I32 {
            offsets = converted(&offsets, |offset: u64| offset as u32)?;
        } else {
            indices = converted(&indices, |index: u32| u64::from(index))?;
        }
        Ok(Self { dtype, shape, index_dtype, offsets, indices, values, element: PhantomData })
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The type of the offsets and indices: the first of `i32`, `i64` and `u64` that holds both lengths and the number
    /// of nonzeros.
    pub fn index_dtype(&self) -> DType {
        self.index_dtype
    }

    /// Where each row starts among the nonzeros, and where the last ends: SciPy's `indptr`.
    ///
    /// # Errors
    /// `InvalidInput` if `I` is not [`Self::index_dtype`].
    pub fn offsets<I: Element>(&self) -> Result<&[I]> {
        check_dtype(I::DTYPE, self.index_dtype)?;
        Ok(I::cast_slice(&self.offsets))
    }

    /// The column of each nonzero, ascending within each row.
    ///
    /// # Errors
    /// `InvalidInput` if `I` is not [`Self::index_dtype`].
    pub fn indices<I: Element>(&self) -> Result<&[I]> {
        check_dtype(I::DTYPE, self.index_dtype)?;
        Ok(I::cast_slice(&self.indices))
    }

    /// The values' little-endian bytes, aligned for their type.
    pub fn value_bytes(&self) -> &[u8] {
        &self.values
    }

    /// Gives up the memory of the offsets, the indices and the values, without a copy.
    pub fn into_buffers(self) -> (Buffer, Buffer, Buffer) {
        (self.offsets, self.indices, self.values)
    }

    /// The places of one row's nonzeros among all.
    pub(crate) fn row(&self, row: usize) -> Range<usize> {
        let offset = |row: usize| match self.index_dtype {
            DType::I32 => bytemuck::cast_slice::<u8, u32>(&self.offsets)[row] as usize,
            _ => bytemuck::cast_slice::<u8, u64>(&self.offsets)[row] as usize,
        };
        offset(row)..offset(row + 1)
    }

    /// Appends the columns of the nonzeros at `places` to `out`.
    pub(crate) fn copy_indices(&self, places: Range<usize>, out: &mut Vec<u64>) {
        match self.index_dtype {
            DType::I32 => {
                let narrow = &bytemuck::cast_slice::<u8, u32>(&self.indices)[places];
                out.extend(narrow.iter().map(|&index| u64::from(index)));
            }
            _ => out.extend_from_slice(&bytemuck::cast_slice(&self.indices)[places]),
        }
    }
}

impl<T: Element> Csr<T> {
    /// The value of each nonzero.
    pub fn values(&self) -> &[T] {
        T::cast_slice(&self.values)
    }
}

impl<T: Value> fmt::Debug for Csr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Csr");
        fields.field("dtype", &self.dtype).field("shape", &self.shape);
        fields.field("nonzeros", &(self.values.len() / self.dtype.width())).finish_non_exhaustive()
    }
}

/// The type for the indices of `count` nonzeros, by SciPy's rule. scikit-learn takes only the narrowest.
pub(crate) fn sparse_index_dtype(shape: &Shape, count: u64) -> DType {
    let largest = shape.iter().copied().fold(count, u64::max);
    if i32::try_from(largest).is_ok() {
        DType::I32
    } else if i64::try_from(largest).is_ok() {
        DType::I64
    } else {
        DType::U64
    }
}

fn converted<I: Pod, J: Pod>(numbers: &[u8], convert: impl Fn(I) -> J) -> Result<Buffer> {
    let numbers: &[I] = bytemuck::cast_slice(numbers);
    let too_many = || err!(LimitExceeded, "{} indices cannot fit in memory", numbers.len());
    let mut buffer = Buffer::zeroed(numbers.len() * size_of::<J>()).ok_or_else(too_many)?;
    for (slot, &number) in bytemuck::cast_slice_mut(&mut buffer).iter_mut().zip(numbers) {
        *slot = convert(number);
    }
    Ok(buffer)
}

/// The offsets and the indices of a matrix's nonzeros, each number passed through `narrow`.
fn index_arrays<T: Value, I: Pod>(
    nonzeros: &Coo<T>,
    row_count: u64,
    narrow: impl Fn(u64) -> I,
) -> Result<(Buffer, Buffer)> {
    let array = |len: u128| {
        let buffer = usize::try_from(len * size_of::<I>() as u128).ok().and_then(Buffer::zeroed);
        let count = nonzeros.len();
        buffer
            .ok_or_else(|| err!(LimitExceeded, "{row_count} rows with {count} nonzeros cannot fit in memory"))
    };
    let mut axes = nonzeros.columns();
    let rows = axes.next().unwrap_or_default();
    let columns = axes.next().unwrap_or_default();

    let mut offsets = array(u128::from(row_count) + 1)?;
    let slots: &mut [I] = bytemuck::cast_slice_mut(&mut offsets);
    let mut filled = 0;
    let mut builder = CsrOffsets::new(|offset| {
        slots[filled] = narrow(offset);
        filled += 1;
        Ok(())
    });
    builder.push(rows)?;
    builder.finish(row_count)?;

    let mut indices = array(columns.len() as u128)?;
    for (slot, &column) in bytemuck::cast_slice_mut(&mut indices).iter_mut().zip(columns) {
        *slot = narrow(column);
    }
    Ok((offsets, indices))
}

/// Turns the rows of nonzeros, which ascend, into the offsets of CSR, and hands those to `emit` in order.
pub(crate) struct CsrOffsets<F> {
    emit: F,
    /// The first row whose offset is still due.
    next_row: u64,
    nonzeros: u64,
}

impl<F: FnMut(u64) -> Result<()>> CsrOffsets<F> {
    pub fn new(emit: F) -> Self {
        Self { emit, next_row: 0, nonzeros: 0 }
    }

    /// Takes the row of each of the next nonzeros. A row may go on in the next call.
    pub fn push(&mut self, rows: &[u64]) -> Result<()> {
        for run in rows.chunk_by(|a, b| a == b) {
            self.emit_through(run[0])?;
            self.next_row = run[0] + 1;
            self.nonzeros += run.len() as u64;
        }
        Ok(())
    }

    /// Emits the offsets of the empty rows at the end, and where the last row ends.
    pub fn finish(mut self, row_count: u64) -> Result<()> {
        self.emit_through(row_count)
    }

    fn emit_through(&mut self, row: u64) -> Result<()> {
        (self.next_row..=row).try_for_each(|_| (self.emit)(self.nonzeros))
    }
}
