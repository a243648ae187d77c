//! A text column, on its own or in a transaction. Strings cross as lists, in row-major order.

use std::sync::Arc;

use blocktensor::{Member, TextColumn, TextSchema, Transform};
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    pybacked::PyBackedStr,
    types::{PyDict, PyList, PyTuple},
};

use super::{GroupHandle, GroupWriter};
use crate::{
    Object, attributes, delegate,
    error::OrRaise,
    fork::PerProcess,
    index::{Key, Mode},
    origin::Opening,
    run::{run, wait},
    schema, tensor,
};

#[pyclass(frozen, module = "blocktensor._native")]
pub struct TextHandle(Backing);

enum Backing {
    Column { opening: Arc<Opening>, path: String, column: PerProcess<TextColumn> },
    Member { whole: GroupWriter, path: String },
}

/// What one call works on.
enum Target<'a> {
    Column(&'a TextColumn),
    Member(&'a GroupWriter, &'a str),
}

/// Runs a call that columns and their transactions both have.
macro_rules! on_either {
    ($handle:ident, $py:ident, |$text:ident| $call:expr) => {
        match $handle.target($py)? {
            Target::Column($text) => wait($py, $call)?,
            Target::Member(whole, path) => {
                let txn = &mut *whole.lock($py)?;
                wait($py, async {
                    let $text = &mut txn.text(path).await?;
                    $call.await
                })?
            }
        }
    };
}

impl TextHandle {
    pub fn of_column(opening: &Arc<Opening>, column: TextColumn) -> Self {
        let path = column.path().to_owned();
        Self(Backing::Column { opening: Arc::clone(opening), path, column: PerProcess::new(column) })
    }

    pub fn within(whole: &GroupWriter, path: String) -> Self {
        Self(Backing::Member { whole: whole.clone(), path })
    }

    /// This process's handle, unless it is a transaction's.
    pub fn engine(&self, py: Python<'_>) -> PyResult<&TextColumn> {
        match self.target(py)? {
            Target::Column(column) => Ok(column),
            Target::Member(..) => Err(PyTypeError::new_err("text in a transaction has no version yet")),
        }
    }

    fn target(&self, py: Python<'_>) -> PyResult<Target<'_>> {
        let (opening, path, column) = match &self.0 {
            Backing::Member { whole, path } => return Ok(Target::Member(whole, path)),
            Backing::Column { opening, path, column } => (opening, path, column),
        };
        let reopen = |inherited: &TextColumn| match opening.member(
            py,
            path,
            inherited.is_pinned().then(|| inherited.version()),
        )? {
            Member::Text(column) => Ok(column),
            _ => Err(opening.replaced(path)),
        };
        column.get_or_remake(py, reopen).map(Target::Column)
    }

    fn column(&self, py: Python<'_>) -> PyResult<(&Arc<Opening>, &TextColumn)> {
        match (&self.0, self.target(py)?) {
            (Backing::Column { opening, .. }, Target::Column(column)) => Ok((opening, column)),
            _ => Err(pyo3::exceptions::PyValueError::new_err(
                "a column in a transaction has no version of its own",
            )),
        }
    }

    fn schema(&self, py: Python<'_>) -> PyResult<TextSchema> {
        on_either!(self, py, |text| async { blocktensor::Result::Ok(text.schema().to_owned()) }).or_raise()
    }

    fn select(&self, key: &Object<'_>, indexing: &str) -> PyResult<(Key, Transform)> {
        let mode = match indexing {
            "oindex" => Mode::Orthogonal,
            "vindex" => Mode::Vectorised,
            _ => Mode::NumPy,
        };
        let whole = Transform::identity(self.schema(key.py())?.shape());
        let key = Key::new(key, mode)?;
        let selection = key.transform(&whole).or_raise()?;
        Ok((key, selection))
    }
}

#[pymethods]
impl TextHandle {
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &**self.schema(py)?.shape())
    }

    fn dims<'py>(&self, py: Python<'py>) -> PyResult<schema::Names<'py>> {
        let schema = self.schema(py)?;
        schema::dims_to_python(py, schema.dims(), schema.shape().rank())
    }

    fn set_dims(&self, py: Python<'_>, dims: &Object<'_>) -> PyResult<()> {
        let dims = schema::dims_from_python(dims, self.schema(py)?.shape().rank())?;
        match self.target(py)? {
            Target::Column(column) => run(py, column.set_dims(dims)),
            Target::Member(whole, path) => run(py, whole.lock(py)?.text(path))?.set_dims(dims).or_raise(),
        }
    }

    fn compression(&self, py: Python<'_>) -> PyResult<&'static str> {
        Ok(self.schema(py)?.compression().name())
    }

    /// The strings, their shape, and whether NumPy would give a scalar.
    fn read<'py>(&self, key: &Object<'py>, indexing: &str) -> PyResult<(Bound<'py, PyList>, Vec<u64>, bool)> {
        let py = key.py();
        let (key, selection) = self.select(key, indexing)?;
        let strings = on_either!(self, py, |text| text.read(&selection)).or_raise_reading()?;
        Ok((
            PyList::new(py, strings.iter())?,
            selection.shape().to_vec(),
            key.gives_scalar(selection.shape()),
        ))
    }

    fn write(&self, key: &Object<'_>, indexing: &str, values: &Object<'_>) -> PyResult<()> {
        let py = key.py();
        let (_, selection) = self.select(key, indexing)?;
        let strings: Vec<PyBackedStr> =
            delegate(py, "_group.strings", "for_shape", (values, selection.shape().to_vec()))?.extract()?;
        on_either!(self, py, |text| text.write(&selection, &strings)).or_raise()
    }

    fn append<'py>(&self, py: Python<'py>, strings: Vec<PyBackedStr>) -> PyResult<Object<'py>> {
        tensor::range(py, on_either!(self, py, |text| text.append(&strings)).or_raise()?)
    }

    fn resize(&self, py: Python<'_>, rows: u64) -> PyResult<()> {
        on_either!(self, py, |text| text.resize(rows)).or_raise()
    }

    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        match self.target(py)? {
            Target::Column(column) => attributes::to_dict(py, &column.attributes()),
            Target::Member(whole, path) => whole.attributes(py, path),
        }
    }

    /// The group at the root of a column's store, in its newest version.
    fn root(&self, py: Python<'_>) -> PyResult<GroupHandle> {
        let (opening, _) = self.column(py)?;
        Ok(GroupHandle::of(opening, opening.group(py, "", None)?))
    }

    /// A column's path, version and fingerprint, and whether it is pinned.
    fn identity(&self, py: Python<'_>) -> PyResult<(&str, u64, String, bool)> {
        let (_, column) = self.column(py)?;
        Ok((column.path(), column.version(), column.fingerprint().to_string(), column.is_pinned()))
    }

    fn pinned(&self, py: Python<'_>) -> PyResult<Self> {
        let (opening, column) = self.column(py)?;
        Ok(Self::of_column(opening, run(py, column.pinned())?))
    }
}
