//! The properties that describe a view and its tensor. None of them reads an element.

use blocktensor::Kind;
use numpy::PyArrayDescr;
use pyo3::{IntoPyObjectExt, prelude::*, types::PyTuple};

use super::View;
use crate::{Object, arrays, dtype, run::run, schema, tensor::Tensor};

#[pymethods]
impl View {
    /// The length of each axis.
    #[getter]
    pub(super) fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &**self.selected(py)?.shape())
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.origin.dtype).cloned()
    }

    /// The number of axes.
    #[getter]
    pub(super) fn ndim(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.selected(py)?.shape().rank())
    }

    /// The number of elements, zeros included.
    #[getter]
    pub(super) fn size(&self, py: Python<'_>) -> PyResult<u128> {
        Ok(self.selected(py)?.shape().size())
    }

    /// The bytes that `result()` would take.
    #[getter]
    fn nbytes<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.size(py)?.into_bound_py_any(py)?.mul(self.origin.dtype.width())
    }

    /// The absolute path or the URL of the tensor, or of the group that it is in.
    #[getter]
    fn location<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.origin.place().name(py)
    }

    /// The tensor's path from the root of its group; empty for a lone tensor.
    #[getter]
    fn path(&self) -> &str {
        &self.origin.path
    }

    /// "r" if it was opened to refuse every write, and otherwise "r+".
    #[getter]
    fn mode(&self) -> &'static str {
        self.origin.place().mode()
    }

    /// A name or None for each axis, or just None if no axis has a name. An axis has none if it is new, or comes from several.
    #[getter]
    fn dims<'py>(&self, py: Python<'py>) -> PyResult<schema::Names<'py>> {
        let view = self.selected(py)?;
        schema::dims_to_python(py, view.dims(), view.shape().rank())
    }

    /// What an element holds until it is written.
    #[getter]
    fn fill_value<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        arrays::scalar(py, self.schema(py)?.fill_value())
    }

    /// Whether the tensor stores only its nonzeros.
    #[getter]
    fn sparse(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.schema(py)?.kind() == Kind::Sparse)
    }

    /// The tensor's sparse axis, or None if it is dense.
    #[getter]
    fn sparse_axis(&self, py: Python<'_>) -> PyResult<Option<usize>> {
        Ok(self.schema(py)?.sparse_axis())
    }

    /// The most elements in one of the tensor's blocks.
    #[getter]
    fn block_size(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.schema(py)?.block_size())
    }

    /// The shape of the tensor's blocks, on its own axes, or None if it is sparse.
    #[getter]
    fn tile<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.schema(py)?.tile().map(|tile| PyTuple::new(py, tile)).transpose()
    }

    /// How the tensor's blocks are compressed: "none", "fast", "small" or "zstd".
    #[getter]
    fn compression(&self, py: Python<'_>) -> PyResult<&'static str> {
        Ok(self.schema(py)?.compression().name())
    }

    /// How many times larger the tensor's elements are than its blocks and index, or None if nothing is stored.
    #[getter]
    fn compression_ratio(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        Ok(run(py, self.selected(py)?.pinned())?
            .as_snapshot()
            .and_then(|snapshot| snapshot.compression_ratio()))
    }

    /// The tensor that this is a view of.
    #[getter]
    fn tensor<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Tensor>> {
        Tensor::of(py, &self.origin)
    }

    /// The number of the version that reads see. Creation makes version 1, and each commit adds one.
    #[getter]
    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.selected(py)?.version())
    }

    /// Whether it always shows one version, as snapshots and their views do.
    #[getter]
    fn is_pinned(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.selected(py)?.is_pinned())
    }

    /// A cache key for what it shows, as 32 hexadecimal digits. It reads nothing.
    #[getter]
    fn fingerprint(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.selected(py)?.fingerprint().to_string())
    }
}
