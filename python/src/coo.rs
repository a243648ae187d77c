//! Nonzeros as coordinates of shape `(ndim, nnz)` and values, with the type of index that was asked for.

use blocktensor::{Coo, CooIndex, DType, Scalar};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{Object, arrays::adopt, dtype, error::OrRaise, run::wait, view::Selected};

pub type Arrays<'py> = (Object<'py>, Object<'py>);

/// The type of the coordinates in one shape.
#[derive(Clone, Copy)]
pub struct IndexType(DType);

impl IndexType {
    /// Checks the argument `index_dtype`. Without it, the type is `int64` unless `shape` is too long for that.
    pub fn new(index_dtype: Option<&Object<'_>>, shape: &[u64]) -> PyResult<Self> {
        let Some(index_dtype) = index_dtype else {
            let is_signed = shape.iter().all(|&len| i64::try_from(len).is_ok());
            return Ok(Self(if is_signed { DType::I64 } else { DType::U64 }));
        };
        let dtype = dtype::from_python(index_dtype)?;
        let largest = match dtype {
            DType::I32 => i32::MAX as u64,
            DType::U32 => u32::MAX.into(),
            DType::I64 => i64::MAX as u64,
            DType::U64 => u64::MAX,
            _ => {
                let name = dtype::name(dtype);
                return Err(PyValueError::new_err(format!(
                    "index_dtype must be int32, int64, uint32 or uint64, not {name}"
                )));
            }
        };
        match shape.iter().position(|&len| len.saturating_sub(1) > largest) {
            None => Ok(Self(dtype)),
            Some(axis) => Err(PyValueError::new_err(format!(
                "{} cannot hold the indices of axis {axis}, which has length {}",
                dtype::name(dtype),
                shape[axis]
            ))),
        }
    }

    /// Reads a view's nonzeros, straight into indices of this type.
    pub fn read<'py>(self, py: Python<'py>, view: &Selected) -> PyResult<Arrays<'py>> {
        if self.is_narrow() {
            take_over(py, wait(py, view.to_coo_as::<u32>())?.or_raise_reading()?, self.0)
        } else {
            take_over(py, wait(py, view.to_coo())?.or_raise_reading()?, self.0)
        }
    }

    /// Converts nonzeros that have been read with wide indices.
    pub fn convert(self, py: Python<'_>, coo: Coo<Scalar>) -> PyResult<Arrays<'_>> {
        if !self.is_narrow() {
            return take_over(py, coo, self.0);
        }
        let (coords, values) = take_over(py, coo, DType::U64)?;
        Ok((coords.call_method1("astype", (dtype::to_numpy(py, self.0)?,))?, values))
    }

    fn is_narrow(self) -> bool {
        self.0.width() == size_of::<u32>()
    }
}

/// `index_dtype` is as wide as `I`.
fn take_over<I: CooIndex>(py: Python<'_>, coo: Coo<Scalar, I>, index_dtype: DType) -> PyResult<Arrays<'_>> {
    let dtype = coo.dtype();
    let rank = coo.columns().len();
    let count = coo.len();
    let (indices, values) = coo.into_buffers();
    Ok((adopt(py, index_dtype, [rank, count], indices)?, adopt(py, dtype, [count], values)?))
}
