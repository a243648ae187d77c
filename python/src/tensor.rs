//! The class `Tensor`: what a whole tensor can do that a view cannot.

use std::{ops::Range, sync::Arc};

use blocktensor::{AnyTensor, Cast, Member, SparseTensor};
use pyo3::{
    prelude::*,
    types::{PyDict, PyRange, PyTuple},
};

use crate::{
    Object,
    arrays::borrow,
    attributes, delegate,
    dtype::with_element,
    error::OrRaise,
    iterator::Items,
    origin::{Opening, Origin, Place},
    records,
    run::run,
    schema,
    session::Session,
    snapshot::Snapshot,
    transaction::{self, EngineTransaction, Transaction},
    values::{Elements, Values},
    view::View,
};

/// A dense or sparse tensor on storage: a view of all of itself. Each write is one commit, durable on return.
#[pyclass(frozen, extends = View, module = "blocktensor")]
pub struct Tensor(Arc<Origin>);

impl Tensor {
    /// A lone tensor.
    pub fn wrap(py: Python<'_>, place: Place, tensor: AnyTensor) -> PyResult<Bound<'_, Self>> {
        let opening = Opening::new(place, Member::Tensor(tensor.clone()));
        Self::of(py, &Origin::new(&opening, tensor))
    }

    pub fn engine(&self, py: Python<'_>) -> PyResult<&AnyTensor> {
        self.0.tensor(py)
    }

    pub fn of<'py>(py: Python<'py>, origin: &Arc<Origin>) -> PyResult<Bound<'py, Self>> {
        Bound::new(
            py,
            PyClassInitializer::from(View::of(origin, None)).add_subclass(Self(Arc::clone(origin))),
        )
    }
}

pub fn range(py: Python<'_>, rows: Range<u64>) -> PyResult<Object<'_>> {
    py.get_type::<PyRange>().call1((rows.start, rows.end))
}

/// The axis that an argument names, which may count from the end.
pub fn axis_of(py: Python<'_>, axis: isize, rank: usize) -> PyResult<usize> {
    if axis == 0 { Ok(0) } else { delegate(py, "_shapes", "one_axis", (axis, rank))?.extract() }
}

#[pymethods]
impl Tensor {
    /// How many elements are not zero, in constant time.
    #[getter]
    fn nnz(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.0.tensor(py)?.nonzeros())
    }

    /// How many blocks are stored, in constant time.
    #[getter]
    fn blocks(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.0.tensor(py)?.blocks())
    }

    /// The user's attributes: a mapping of JSON values, in which each change is a commit.
    #[getter]
    fn attrs<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_attributes", "Attributes", (this,))
    }

    /// A name or None for each axis, or just None if no axis has a name. Assigning them is a commit.
    #[getter]
    fn dims<'py>(&self, py: Python<'py>) -> PyResult<schema::Names<'py>> {
        schema::dims_to_python(py, &self.0.tensor(py)?.dims(), self.0.rank)
    }

    #[setter]
    fn set_dims(&self, dims: &Object<'_>) -> PyResult<()> {
        run(dims.py(), self.0.tensor(dims.py())?.set_dims(schema::dims_from_python(dims, self.0.rank)?))
    }

    /// Writes `values` at `coords`, of shape `(ndim, n)`, in any order, as one commit.
    ///
    /// They replace what was there. `duplicates` says how they combine with each other: "sum", "last" or "error".
    /// Values are summed before they are cast to the tensor's type.
    #[pyo3(signature = (coords, values, *, duplicates = "sum"))]
    fn write_coo<'py>(&self, coords: &Object<'py>, values: &Object<'py>, duplicates: &str) -> PyResult<()> {
        let py = coords.py();
        let elements = Elements::new(coords, values, duplicates, self.0.dtype)?;
        if elements.dtype != self.0.dtype {
            let Elements { dtype, duplicates, .. } = elements;
            let batches = elements.batches()?;
            return run(py, self.0.tensor(py)?.write_coo_cast(dtype, batches, duplicates, Cast::Lossy));
        }
        let columns = elements.columns()?;
        with_element!(self.0.dtype, T => {
            let tensor = self.0.tensor(py)?.typed::<T>().or_raise()?;
            let values = borrow::<T>(&elements.values)?;
            run(py, tensor.write_coo(&columns, values.as_slice()?, elements.duplicates))
        })
    }

    /// Adds values at the end of an axis, whoever else is doing so, and returns the range that they got on it.
    #[pyo3(signature = (rows, axis = 0))]
    fn append<'py>(&self, rows: &Object<'py>, axis: isize) -> PyResult<Object<'py>> {
        let py = rows.py();
        let axis = axis_of(py, axis, self.0.rank)?;
        let tensor = self.0.tensor(rows.py())?;
        if axis == 0
            && let Some((count, elements)) = Elements::of_rows(rows, &tensor.shape(), self.0.dtype)?
        {
            let columns = elements.columns()?;
            let appended = with_element!(self.0.dtype, T => {
                let values = borrow::<T>(&elements.values)?;
                run(py, tensor.typed::<T>().or_raise()?.append_coo(count, &columns, values.as_slice()?, elements.duplicates))
            });
            return range(py, appended?);
        }
        let appended = match &Values::new(rows, self.0.dtype)? {
            Values::Array(rows) => with_element!(self.0.dtype, T => {
                run(py, tensor.typed::<T>().or_raise()?.append_along(axis, borrow::<T>(rows)?.as_array()))
            }),
            Values::View { view: rows, .. } => run(py, tensor.append_cast_along(axis, rows, Cast::Lossy)),
        };
        range(py, appended?)
    }

    /// Sets the length of each axis. New elements hold the fill value, and those that are cut off are erased.
    fn resize(&self, shape: &Object<'_>) -> PyResult<()> {
        let py = shape.py();
        let lengths: Vec<u64> = delegate(py, "_shapes", "lengths", (shape,))?.extract()?;
        run(py, self.0.tensor(py)?.resize_to(lengths))
    }

    /// The names of a sparse tensor's entries that hold a value: their coordinates up to the sparse axis.
    fn entries(&self, py: Python<'_>) -> PyResult<Items> {
        let entries = SparseTensor::try_from(self.0.tensor(py)?.clone()).or_raise()?.entries();
        Ok(Items::of_stream(entries, |py, name| Ok(PyTuple::new(py, &*name)?.into_any())))
    }

    /// Begins a transaction on the newest version, or on that of a write session.
    #[pyo3(signature = (*, session = None))]
    fn transaction(&self, py: Python<'_>, session: Option<&Session>) -> PyResult<Transaction> {
        let tensor = self.0.tensor(py)?;
        let begun = match session {
            Some(Session(session)) => run(py, tensor.begin_in(session))?,
            None => run(py, tensor.begin())?,
        };
        Ok(Transaction::new(self.0.place().clone(), EngineTransaction::Begun(begun)).on_member(&self.0.path))
    }

    /// Holds the newest version, or the one with this number or tag.
    #[pyo3(signature = (version = None))]
    fn snapshot<'py>(
        &self,
        py: Python<'py>,
        version: Option<&Object<'py>>,
    ) -> PyResult<Bound<'py, Snapshot>> {
        let tensor = self.0.tensor(py)?;
        let snapshot = match version {
            Some(version) => run(py, tensor.snapshot_at(records::revision(version)?))?,
            None => run(py, tensor.snapshot())?,
        };
        Snapshot::wrap(py, &self.0, &snapshot)
    }

    fn _edit_attributes(&self, py: Python<'_>, set: &Bound<'_, PyDict>, remove: Vec<String>) -> PyResult<()> {
        let set = &attributes::from_dict(set)?;
        let remove = &remove;
        let attempt = |mut txn| async move {
            transaction::edit_attributes(&mut txn, set, remove)?;
            Ok((txn, ()))
        };
        run(py, self.0.tensor(py)?.retry(attempt))
    }
}
