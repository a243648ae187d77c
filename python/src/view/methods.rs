//! The methods of a view: selecting, reading and exporting, and those that only the package calls.

use std::sync::Arc;

use blocktensor::{Index, Transform};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyValueError,
    prelude::*,
    types::{PyDict, PyTuple},
};

use super::{Selected, View, read};
use crate::{
    Object, arrays, attributes,
    chunks::ChunkGrid,
    coo::{self, IndexType},
    delegate, dtype,
    error::OrRaise,
    index::Mode,
    indexer::{Indexer, LazyIndexer},
    iterator::Items,
    records,
    run::{run, wait},
    transfer,
};

#[pymethods]
impl View {
    /// The SHA-256 of the type, shape and nonzeros, whatever the kind and the blocks. It reads them all.
    fn content_hash(&self, py: Python<'_>) -> PyResult<String> {
        Ok(run(py, self.selected(py)?.content_hash())?.to_string())
    }

    /// Indexes without reading: `t.lazy[10:20]` is a view.
    #[getter]
    fn lazy(this: Py<Self>) -> LazyIndexer {
        LazyIndexer(this, Mode::NumPy)
    }

    /// Orthogonal indexing: each index array or mask selects on its own axis.
    #[getter]
    fn oindex(this: Py<Self>) -> Indexer {
        Indexer::of_view(this, Mode::Orthogonal)
    }

    /// Vectorised indexing: index arrays select point by point, and their axes come first.
    #[getter]
    fn vindex(this: Py<Self>) -> Indexer {
        Indexer::of_view(this, Mode::Vectorised)
    }

    /// A view with the axes in reverse order.
    #[getter(T)]
    fn reversed(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, reverse_axes)
    }

    /// A view with the axes in another order; by default, reversed.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let py = axes.py();
        let order: Vec<usize> = delegate(py, "_shapes", "permutation", (axes, self.ndim(py)?))?.extract()?;
        self.derive(py, |view| view.transpose(order))
    }

    /// A view of the same elements in another shape. One length may be -1. The order "F" is column-major.
    #[pyo3(signature = (*shape, order = Some("C")), text_signature = "($self, *shape, order='C')")]
    fn reshape(&self, shape: &Bound<'_, PyTuple>, order: Option<&str>) -> PyResult<Self> {
        let py = shape.py();
        let mut shape: Vec<u64> = delegate(py, "_shapes", "reshaped", (shape, self.size(py)?))?.extract()?;
        match order {
            None | Some("C" | "A") => self.derive(py, |view| view.reshape(shape)),
            Some("F") => {
                shape.reverse();
                self.derive(py, |view| reverse_axes(&reverse_axes(view)?.reshape(shape)?))
            }
            Some(other) => {
                Err(PyValueError::new_err(format!(r#"order must be "C", "F" or "A", not {other:?}"#)))
            }
        }
    }

    /// A view without the given axes, which must have length 1; by default, without all that do.
    #[pyo3(signature = (axis = None))]
    fn squeeze(&self, py: Python<'_>, axis: Option<&Object<'_>>) -> PyResult<Self> {
        let Some(axis) = axis else { return self.derive(py, Selected::squeeze) };
        let goes: Vec<bool> = delegate(py, "_shapes", "squeezed", (axis, self.shape(py)?))?.extract()?;
        let indices: Vec<_> =
            goes.into_iter().map(|goes| if goes { Index::Integer(0) } else { (..).into() }).collect();
        self.derive(py, |view| view.slice(indices))
    }

    /// A read-only view that repeats the elements to fill `shape`.
    fn broadcast(&self, shape: &Object<'_>) -> PyResult<Self> {
        let lengths: Vec<u64> = delegate(shape.py(), "_shapes", "lengths", (shape,))?.extract()?;
        self.derive(shape.py(), |view| view.broadcast(lengths))
    }

    /// The same view, read-only and pinned at the version that it shows now, so that several reads agree.
    fn pinned(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(self.with(run(py, self.selected(py)?.pinned())?))
    }

    /// Reads it all, as a NumPy array.
    fn result<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        read(py, &*self.selected(py)?)
    }

    /// Reads the nonzeros in row-major order: coordinates of shape `(ndim, nnz)`, and values.
    ///
    /// `index_dtype` is the type of the coordinates. The default is int64; int32 takes half the memory, and less time.
    #[pyo3(signature = (*, index_dtype = None))]
    fn to_coo<'py>(&self, py: Python<'py>, index_dtype: Option<&Object<'_>>) -> PyResult<coo::Arrays<'py>> {
        let view = self.selected(py)?;
        IndexType::new(index_dtype, view.shape())?.read(py, &view)
    }

    /// Like `to_coo`, from one version, in batches of bounded size.
    #[pyo3(signature = (*, index_dtype = None))]
    fn coo_batches(&self, py: Python<'_>, index_dtype: Option<&Object<'_>>) -> PyResult<Items> {
        let view = self.selected(py)?;
        let index_type = IndexType::new(index_dtype, view.shape())?;
        Ok(Items::of_stream(view.coo_batches(), move |py, coo| {
            index_type.convert(py, coo)?.into_bound_py_any(py)
        }))
    }

    /// Reads the nonzeros as a SciPy sparse array: by default CSR for a matrix, and otherwise COO.
    #[pyo3(signature = (format = None))]
    fn to_scipy<'py>(this: &Bound<'py, Self>, format: Option<&str>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_sparse", "to_scipy", (this, format))
    }

    /// Cuts the view along cells of whole blocks that span up to `elements` positions, and at least one block.
    #[pyo3(signature = (elements = 0))]
    fn parts(&self, py: Python<'_>, elements: u64) -> PyResult<Items> {
        let origin = Arc::clone(&self.origin);
        let mut parts = self.selected(py)?.parts_of(elements);
        Ok(Items::new(move |py| parts.next().map(|part| records::part(py, &origin, part)).transpose()))
    }

    /// Writes one version to a file, or a Zarr folder, which appears whole or not at all.
    ///
    /// `force` replaces what is there. The other options are those of `import_file`.
    #[pyo3(
        signature = (target, **options),
        text_signature = "($self, target, *, format=None, name=None, dtype=None, index_base=None, force=False, progress=None)"
    )]
    fn export(
        this: &Bound<'_, Self>,
        target: &Object<'_>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        this.py().import("blocktensor._transfer")?.call_method("export", (this, target), options).map(drop)
    }

    /// One version as a stream for `receive`: an iterator of chunks of bytes, read as they are asked for.
    fn send(&self, py: Python<'_>) -> PyResult<Items> {
        transfer::send(py, self)
    }

    /// Writes what `send` yields to a binary file, and flushes it.
    fn send_to(this: &Bound<'_, Self>, file: &Object<'_>) -> PyResult<()> {
        delegate(this.py(), "_transfer", "send_to", (this, file)).map(drop)
    }

    fn _dtype_name(&self) -> &'static str {
        dtype::name(self.origin.dtype)
    }

    fn _chunk_grid(&self, py: Python<'_>) -> PyResult<ChunkGrid> {
        Ok(ChunkGrid(blocktensor::ChunkGrid::new(self.selected(py)?.transform(), &self.schema(py)?)))
    }

    /// The values, indices and offsets of a matrix, as SciPy takes them.
    fn _to_csr<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Object<'py>, Object<'py>)> {
        arrays::csr(py, wait(py, self.selected(py)?.to_csr())?.or_raise_reading()?)
    }

    fn _attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        attributes::to_dict(py, &*self.attributes(py)?)
    }

    fn _attribute<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyDict>> {
        attributes::one_to_dict(py, name, self.attributes(py)?.get(name))
    }

    fn _public_options(&self) -> Vec<(&str, &str)> {
        self.origin.place().public_options()
    }

    fn _transform(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.selected(py)?.transform().to_json())
    }

    fn _with_dims(&self, py: Python<'_>, dims: Vec<Option<String>>) -> PyResult<Self> {
        self.derive(py, |view| view.with_dims(dims.into_iter().collect::<blocktensor::AxisNames>()))
    }

    fn _then(&self, py: Python<'_>, transform: &str) -> PyResult<Self> {
        self.derive(py, |view| view.then(&Transform::from_json(transform)?))
    }
}

fn reverse_axes(view: &Selected) -> blocktensor::Result<Selected> {
    view.transpose((0..view.shape().rank()).rev().collect::<Vec<_>>())
}
