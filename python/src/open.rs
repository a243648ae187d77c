//! Creating and opening. The package's `create`, `open` and `from_array` check their arguments and call these.

use blocktensor::{AnyTensor, Compression, Schema};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    Object, dtype,
    error::OrRaise,
    origin::Place,
    run::run,
    tensor::Tensor,
    transaction::{Transaction, Writer},
};

/// The fields of `blocktensor._create.Blocking`.
#[derive(FromPyObject)]
pub struct Blocking {
    pub sparse: Option<bool>,
    pub sparse_axis: Option<usize>,
    pub block_size: Option<usize>,
    pub tile: Option<Vec<u64>>,
    compression: Option<String>,
}

impl Blocking {
    pub fn compression(&self) -> PyResult<Compression> {
        match self.compression.as_deref() {
            None | Some("none") => Ok(Compression::None),
            Some("zstd") => Ok(Compression::Zstd),
            Some(other) => {
                Err(PyValueError::new_err(format!("compression must be \"zstd\" or None, not {other:?}")))
            }
        }
    }

    fn schema(&self, dtype: blocktensor::DType, shape: &[u64]) -> PyResult<Schema> {
        let mut schema = if self.sparse == Some(true) {
            Schema::sparse(dtype, shape)
        } else {
            Schema::dense(dtype, shape)
        };
        if let Some(size) = self.block_size {
            schema = schema.and_then(|schema| schema.with_block_size(size));
        }
        if let Some(tile) = &self.tile {
            schema = schema.and_then(|schema| schema.with_tile(tile));
        }
        if let Some(axis) = self.sparse_axis {
            schema = schema.and_then(|schema| schema.with_sparse_axis(axis));
        }
        Ok(schema.or_raise()?.with_compression(self.compression()?))
    }
}

/// Starts a tensor, in memory if there is no place. It appears when the transaction's `_finish` is called.
#[pyfunction]
pub fn build(
    place: Option<Place>,
    shape: Vec<u64>,
    dtype: &Object<'_>,
    blocking: Blocking,
) -> PyResult<Transaction> {
    let (py, place) = (dtype.py(), place.unwrap_or_else(Place::memory));
    let schema = blocking.schema(dtype::from_python(dtype)?, &shape)?;
    let new = run(py, AnyTensor::build(&place.location, schema, place.prepare(py)?))?;
    Ok(Transaction::new(place, Writer::New(new)))
}

#[pyfunction]
pub fn open(py: Python<'_>, place: Place) -> PyResult<Bound<'_, Tensor>> {
    let tensor = place.open(py)?;
    Tensor::wrap(py, place, tensor)
}
