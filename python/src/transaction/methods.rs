//! What Python sees of a transaction.

use blocktensor::{Cast, Transform, wire};
use numpy::PyArrayDescr;
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyDict, PyTuple},
};

use super::{EngineTransaction, Transaction, edit_attributes};
use crate::{
    Object, arrays,
    arrays::borrow,
    attributes,
    chunks::ChunkGrid,
    coo::{self, IndexType},
    delegate,
    dtype::{self, with_element},
    error::OrRaise,
    graph::Graph,
    index::{Key, Mode},
    indexer::Indexer,
    run::{run, wait},
    schema,
    session::ChangeSet,
    tensor::{self, Tensor},
    transfer::{self, Callbacks},
    values::{Elements, Values},
    view::View,
};

#[pymethods]
impl Transaction {
    /// The length of each axis, as this transaction sees it.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let shape = self.writer(py)?.shape().clone();
        PyTuple::new(py, &*shape)
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.dtype).cloned()
    }

    /// The name of each axis, or None, as this transaction sees them.
    #[getter]
    fn dims<'py>(&self, py: Python<'py>) -> PyResult<schema::Names<'py>> {
        let dims = self.writer(py)?.schema().dims().clone();
        schema::dims_to_python(py, &dims, self.rank)
    }

    #[setter]
    fn set_dims(&self, dims: &Object<'_>) -> PyResult<()> {
        let names = schema::dims_from_python(dims, self.rank)?;
        self.writer(dims.py())?.set_dims(names).or_raise()
    }

    /// What an element holds until it is written.
    #[getter]
    fn fill_value<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let value = self.writer(py)?.schema().fill_value();
        arrays::scalar(py, value)
    }

    /// The user's attributes, as this transaction sees them.
    #[getter]
    fn attrs<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_attributes", "Attributes", (this,))
    }

    /// Orthogonal indexing: each index array or mask selects on its own axis.
    #[getter]
    fn oindex(this: Py<Self>) -> Indexer {
        Indexer::of_transaction(this, Mode::Orthogonal)
    }

    /// Vectorised indexing: index arrays select point by point, and their axes come first.
    #[getter]
    fn vindex(this: Py<Self>) -> Indexer {
        Indexer::of_transaction(this, Mode::Vectorised)
    }

    /// Reads the elements that a view of the same tensor selects.
    fn read<'py>(&self, py: Python<'py>, view: &View) -> PyResult<Object<'py>> {
        self.load(py, &self.selection_of(py, view)?)
    }

    /// Reads the nonzeros that a view of the same tensor selects; by default, all of them.
    #[pyo3(signature = (view = None, *, index_dtype = None))]
    fn to_coo<'py>(
        &self,
        py: Python<'py>,
        view: Option<&View>,
        index_dtype: Option<&Object<'_>>,
    ) -> PyResult<coo::Arrays<'py>> {
        let selection = self.selection_or_all(py, view)?;
        let index_type = IndexType::new(index_dtype, selection.shape())?;
        index_type.convert(py, wait(py, self.writer(py)?.to_coo(&selection))?.or_raise_reading()?)
    }

    /// Assigns to the elements that a view of the same tensor selects.
    fn write(&self, view: &View, value: &Object<'_>) -> PyResult<()> {
        let py = value.py();
        let selection = self.selection_of(py, view)?;
        match Graph::assigned(value, self.dtype)? {
            Some(expr) => run(py, self.writer(py)?.assign_expr(&selection, &expr)),
            None => self.store(py, &selection, &Values::new(value, self.dtype)?),
        }
    }

    /// Writes `values` at `coords`, as `Tensor.write_coo` does.
    #[pyo3(signature = (coords, values, *, duplicates = "sum"))]
    fn write_coo<'py>(&self, coords: &Object<'py>, values: &Object<'py>, duplicates: &str) -> PyResult<()> {
        let py = coords.py();
        let elements = Elements::new(coords, values, duplicates, self.dtype)?;
        let Elements { dtype, duplicates, .. } = elements;
        let columns = elements.columns()?;
        if dtype != self.dtype {
            let batches = elements.batches()?;
            return run(py, self.writer(py)?.write_coo_cast(dtype, batches, duplicates, Cast::Lossy));
        }
        with_element!(self.dtype, T => {
            let array = borrow::<T>(&elements.values)?;
            let values = array.as_slice()?;
            run(py, self.typed_writer::<T>(py)?.write_coo(&columns, values, duplicates))
        })
    }

    /// Replaces what a view selects, by default everything, with a stream of the same shape and type.
    #[pyo3(signature = (source, view = None, *, max_elements = None))]
    fn receive(&self, source: &Object<'_>, view: Option<&View>, max_elements: Option<u64>) -> PyResult<()> {
        let py = source.py();
        let callbacks = Callbacks::new();
        let selection = self.selection_or_all(py, view)?;
        let chunks = callbacks.chunks(delegate(py, "_transfer", "chunks", (source,))?.try_iter()?.unbind());
        callbacks.run(
            py,
            wire::receive_into(chunks, &mut *self.writer(py)?, &selection, transfer::limits(max_elements)),
        )
    }

    /// Adds values at the end of an axis, and returns the range that they got on it.
    #[pyo3(signature = (rows, axis = 0))]
    fn append<'py>(&self, rows: &Object<'py>, axis: isize) -> PyResult<Object<'py>> {
        let py = rows.py();
        let axis = tensor::axis_of(py, axis, self.rank)?;
        let shape = self.writer(py)?.shape().clone();
        if axis == 0
            && let Some((count, elements)) = Elements::of_rows(rows, &shape, self.dtype)?
        {
            let columns = elements.columns()?;
            let duplicates = elements.duplicates;
            let appended = with_element!(self.dtype, T => {
                let array = borrow::<T>(&elements.values)?;
                let values = array.as_slice()?;
                run(py, self.typed_writer::<T>(py)?.append_coo(count, &columns, values, duplicates))
            });
            return tensor::range(py, appended?);
        }
        let rows = Values::new(rows, self.dtype)?;
        let appended = match &rows {
            Values::View { view: rows, .. } => {
                run(py, self.writer(py)?.append_cast_along(axis, rows, Cast::Lossy))
            }
            Values::Array(array) => with_element!(self.dtype, T => {
                let array = borrow::<T>(array)?;
                let rows = array.as_array();
                run(py, self.typed_writer::<T>(py)?.append_along(axis, rows))
            }),
        };
        tensor::range(py, appended?)
    }

    /// Sets the length of each axis. New elements hold the fill value, and those that are cut off are erased.
    fn resize(&self, shape: &Object<'_>) -> PyResult<()> {
        let py = shape.py();
        let lengths: Vec<u64> = delegate(py, "_shapes", "lengths", (shape,))?.extract()?;
        run(py, self.writer(py)?.resize_to(lengths))
    }

    /// Makes the writes durable, and returns the number of the version that holds them.
    ///
    /// Raises `ConflictError` if another writer has changed an element that this one wrote.
    fn commit(&self, py: Python<'_>) -> PyResult<u64> {
        run(py, self.end(py)?.commit())
    }

    /// Makes the writes durable without committing them, for `Tensor.commit_changes` here or elsewhere.
    fn prepare(&self, py: Python<'_>) -> PyResult<ChangeSet> {
        run(py, self.end(py)?.prepare()).map(ChangeSet)
    }

    /// Gives up the writes. It is no error if the transaction has already ended.
    fn rollback(&self, py: Python<'_>) -> PyResult<()> {
        self.own()?.roll_back(py)
    }

    fn __getitem__<'py>(&self, key: &Object<'py>) -> PyResult<Object<'py>> {
        let py = key.py();
        if key.is_instance_of::<Graph>() {
            return self.__getitem__(&Graph::as_index(key, self.shape(py)?)?);
        }
        let Some(mask) = self.mask(key)? else { return self.get_item(py, &Key::new(key, Mode::NumPy)?) };
        mask.read(self.dtype, |flags, out| run(py, self.writer(py)?.read_masked_bytes(.., flags, out)))
    }

    fn __setitem__(&self, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
        let py = key.py();
        if key.is_instance_of::<Graph>() {
            return self.__setitem__(&Graph::as_index(key, self.shape(py)?)?, value);
        }
        let Some(mask) = self.mask(key)? else { return self.set_item(&Key::new(key, Mode::NumPy)?, value) };
        let values = Values::new(value, self.dtype)?;
        let is_written = mask
            .write(&values, |flags, bytes| run(py, self.writer(py)?.write_masked_bytes(.., flags, bytes)))?;
        if is_written {
            Ok(())
        } else {
            self.store(py, &self.select(py, &Key::new(key, Mode::NumPy)?)?, &values)
        }
    }

    fn __enter__(this: Py<Self>) -> PyResult<Py<Self>> {
        this.get().own()?;
        Ok(this)
    }

    fn __exit__(&self, kind: &Object<'_>, _error: &Object<'_>, _traceback: &Object<'_>) -> PyResult<()> {
        let py = kind.py();
        match self.own()?.is_open(py)? {
            true if kind.is_none() => self.commit(py).map(drop),
            true => self.rollback(py),
            false => Ok(()),
        }
    }

    fn __eq__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_comparison", "compare", (this, other, true))
    }

    fn __ne__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_comparison", "compare", (this, other, false))
    }

    fn __hash__(this: &Bound<'_, Self>) -> usize {
        this.as_ptr().addr() >> 4
    }

    fn __repr__(&self) -> String {
        format!("<blocktensor.Transaction on version {} of {}>", self.version, self.place.location)
    }

    fn _attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = self.writer(py)?.attributes();
        attributes::to_dict(py, &all)
    }

    fn _attribute<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyDict>> {
        let value = self.writer(py)?.attribute(name).cloned();
        attributes::one_to_dict(py, name, value.as_ref())
    }

    fn _edit_attributes(&self, set: &Bound<'_, PyDict>, remove: Vec<String>) -> PyResult<()> {
        let changes = attributes::from_dict(set)?;
        edit_attributes(&mut *self.writer(set.py())?, &changes, &remove).or_raise()
    }

    fn _chunk_grid(&self, py: Python<'_>) -> PyResult<ChunkGrid> {
        let schema = self.writer(py)?.schema().clone();
        Ok(ChunkGrid(blocktensor::ChunkGrid::new(&Transform::identity(schema.shape()), &schema)))
    }

    fn _finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Tensor>> {
        match self.own()?.take(py)? {
            EngineTransaction::New(new) => Tensor::wrap(py, self.place.clone(), run(py, new.finish())?),
            EngineTransaction::Begun(_) => Err(PyValueError::new_err("only a new tensor can be finished")),
        }
    }
}
