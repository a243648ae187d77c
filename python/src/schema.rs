//! What is chosen when a tensor or a text column is created.

use blocktensor::{AxisNames, DType, Kind, Scalar, SchemaOptions};
use pyo3::{prelude::*, types::PyTuple};

use crate::{Object, delegate, dtype, error::OrRaise, graph::Graph, run::run, view::View};

/// The fields of `blocktensor._create.Blocking`.
#[derive(FromPyObject)]
pub struct Blocking<'py> {
    sparse: Option<bool>,
    sparse_axis: Option<usize>,
    block_size: Option<usize>,
    tile: Option<Vec<u64>>,
    compression: Option<String>,
    dims: Option<Vec<Option<String>>>,
    fill_value: Option<Object<'py>>,
}

impl Blocking<'_> {
    /// `dtype` is the type of the new tensor, if that is known yet.
    pub fn into_options(self, dtype: Option<DType>) -> PyResult<SchemaOptions> {
        let mut options = SchemaOptions::default();
        options.kind = self.sparse.map(kind);
        options.sparse_axis = self.sparse_axis;
        options.block_size = self.block_size;
        options.tile = self.tile;
        options.compression = self.compression.map(|name| name.parse()).transpose().or_raise()?;
        options.dims = self.dims.map(AxisNames::from_iter);
        if let Some(value) = self.fill_value {
            let py = value.py();
            let wanted = dtype.map(dtype::name);
            let (found, bytes): (Object<'_>, Vec<u8>) =
                delegate(py, "_values", "fill_value", (value, wanted))?.extract()?;
            options.set_fill_value(Scalar::from_bytes(dtype::from_python(&found)?, &bytes).or_raise()?);
        }
        Ok(options)
    }
}

fn kind(sparse: bool) -> Kind {
    if sparse { Kind::Sparse } else { Kind::Dense }
}

/// What `dims` gives. Other libraries, such as xarray, take any tuple there for names, so without names there is none.
pub type Names<'py> = Option<Bound<'py, PyTuple>>;

/// A name, or `None`, for each of `rank` axes, if any has a name.
pub fn dims_to_python<'py>(py: Python<'py>, dims: &AxisNames, rank: usize) -> PyResult<Names<'py>> {
    let names = (0..rank).map(|axis| dims.get(axis));
    let has_names = names.clone().any(|name| name.is_some());
    has_names.then(|| PyTuple::new(py, names)).transpose()
}

/// Reads what is assigned to `dims`.
pub fn dims_from_python(dims: &Object<'_>, rank: usize) -> PyResult<AxisNames> {
    let names: Vec<Option<String>> = delegate(dims.py(), "_shapes", "axis_names", (dims, rank))?.extract()?;
    Ok(names.into_iter().collect())
}

/// The schema of a tensor that is about to be created.
#[pyclass(frozen, module = "blocktensor._native")]
pub struct Schema(pub blocktensor::Schema);

#[pymethods]
impl Schema {
    #[new]
    #[pyo3(signature = (shape, dtype, blocking, sparse_by_default = false))]
    fn new(
        shape: Vec<u64>,
        dtype: &Object<'_>,
        blocking: Blocking<'_>,
        sparse_by_default: bool,
    ) -> PyResult<Self> {
        let dtype = dtype::from_python(dtype)?;
        blocking.into_options(Some(dtype))?.schema(kind(sparse_by_default), dtype, shape).map(Self).or_raise()
    }

    /// For a tensor that is shaped and stored as a view or an expression is, except where `blocking` says otherwise.
    #[staticmethod]
    fn like(source: &Object<'_>, dtype: &Object<'_>, blocking: Blocking<'_>) -> PyResult<Self> {
        let py = source.py();
        let source = match source.cast::<Graph>() {
            Ok(graph) => run(py, graph.get().0.schema_for_copy())?,
            Err(_) => source.cast::<View>()?.get().selected(py)?.schema_for_copy().or_raise()?,
        };
        let dtype = dtype::from_python(dtype)?;
        blocking.into_options(Some(dtype))?.schema_like(&source, dtype).map(Self).or_raise()
    }
}
