//! Groups and text columns. The classes that users see are in `blocktensor._group`, and build on these.

mod text;
mod writer;

use std::sync::Arc;

use blocktensor::{AxisNames, Group, Kind, Member, MemberSchema};
use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{PyDict, PyTuple},
};
pub use text::TextHandle;
pub use writer::GroupWriter;

use crate::{
    Object, attributes,
    budget::Budget,
    dtype,
    error::UnsupportedError,
    fork::PerProcess,
    origin::{Opening, Origin, Place},
    records::{self, record},
    run::run,
    schema,
    session::Session,
    snapshot::Snapshot,
    tensor::Tensor,
};

/// The engine's group, and its history.
#[pyclass(frozen, subclass, module = "blocktensor._native")]
pub struct GroupHandle {
    opening: Arc<Opening>,
    /// The path from the root group; empty for that one.
    #[pyo3(get)]
    path: String,
    group: PerProcess<Group>,
}

impl GroupHandle {
    pub fn of_root(place: Place, group: Group) -> Self {
        Self::of(&Opening::new(place, Member::Group(group.clone())), group)
    }

    fn of(opening: &Arc<Opening>, group: Group) -> Self {
        Self { opening: Arc::clone(opening), path: group.path().to_owned(), group: PerProcess::new(group) }
    }

    /// This process's handle.
    pub fn engine(&self, py: Python<'_>) -> PyResult<&Group> {
        self.group.get_or_remake(py, |inherited| {
            self.opening.group(py, &self.path, inherited.is_pinned().then(|| inherited.version()))
        })
    }
}

/// How the package names the kinds of members.
fn kind_of(schema: &MemberSchema) -> &'static str {
    match schema {
        MemberSchema::Tensor(schema) if schema.kind() == Kind::Sparse => "sparse",
        MemberSchema::Tensor(_) => "dense",
        MemberSchema::Text(_) => "text",
        _ => "group",
    }
}

/// The package's record of a member.
pub fn member_info<'py>(py: Python<'py>, member: &blocktensor::MemberInfo) -> PyResult<Object<'py>> {
    let (shape, dtype, dims) = match &member.schema {
        MemberSchema::Tensor(schema) => {
            (&**schema.shape(), Some(dtype::name(schema.dtype())), schema.dims().clone())
        }
        MemberSchema::Text(schema) => (&**schema.shape(), Some("text"), schema.dims().clone()),
        _ => (&[][..], None, AxisNames::default()),
    };
    record!(
        py,
        MemberInfo {
            path: &member.path,
            kind: kind_of(&member.schema),
            shape: PyTuple::new(py, shape)?,
            dtype: dtype,
            dims: schema::dims_to_python(py, &dims, shape.len())?,
            nnz: member.nonzeros,
            stored_bytes: member.stored_bytes,
        }
    )
}

#[pymethods]
impl GroupHandle {
    /// The same handle, for a subclass.
    #[new]
    fn new(py: Python<'_>, handle: &Self) -> PyResult<Self> {
        Ok(Self::of(&handle.opening, handle.engine(py)?.clone()))
    }

    /// The absolute path or the URL of the store.
    #[getter]
    fn location<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.opening.place.name(py)
    }

    /// "r" if it was opened to refuse every write, and otherwise "r+".
    #[getter]
    fn mode(&self) -> &'static str {
        self.opening.place.mode()
    }

    /// The budget that it was opened with, for the code in Python that moves its data in pieces.
    #[getter(_budget)]
    fn budget(&self) -> Option<Budget> {
        self.opening.place.budget.clone()
    }

    /// The number of the version that reads see. Creation makes version 1, and each commit adds one.
    #[getter]
    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.engine(py)?.version())
    }

    /// Whether it always shows one version.
    #[getter]
    fn is_pinned(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.engine(py)?.is_pinned())
    }

    /// A cache key that changes with any path, schema, value or attribute in the store. It reads nothing.
    #[getter]
    fn fingerprint(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.engine(py)?.fingerprint().to_string())
    }

    fn _get<'py>(&self, py: Python<'py>, path: &str) -> PyResult<Option<Object<'py>>> {
        let opening = &self.opening;
        let wrap = |member| match member {
            Member::Tensor(tensor) => Tensor::of(py, &Origin::new(opening, tensor)).map(Bound::into_any),
            Member::Snapshot(snapshot) => {
                Snapshot::wrap(py, &Origin::new(opening, snapshot.tensor()), &snapshot).map(Bound::into_any)
            }
            Member::Text(column) => TextHandle::of_column(opening, column).into_bound_py_any(py),
            Member::Group(group) => Self::of(opening, group).into_bound_py_any(py),
            _ => {
                Err(UnsupportedError::new_err(format!("{path:?} is of a kind that this package cannot open")))
            }
        };
        run(py, self.engine(py)?.get(path))?.map(wrap).transpose()
    }

    fn _kind(&self, py: Python<'_>, path: &str) -> PyResult<Option<&'static str>> {
        Ok(run(py, self.engine(py)?.schema_of(path))?.as_ref().map(kind_of))
    }

    fn _names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(run(py, self.engine(py)?.list())?.into_iter().map(|member| member.path).collect())
    }

    /// The members at any depth.
    fn _walk<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        run(py, self.engine(py)?.walk())?.iter().map(|member| member_info(py, member)).collect()
    }

    fn _snapshot(&self, py: Python<'_>, version: Option<&Object<'_>>) -> PyResult<Self> {
        let group = self.engine(py)?;
        let snapshot = match version {
            Some(version) => run(py, group.snapshot_at(records::revision(version)?))?,
            None => run(py, group.snapshot())?,
        };
        Ok(Self::of(&self.opening, snapshot))
    }

    fn _pinned(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self::of(&self.opening, run(py, self.engine(py)?.pinned())?))
    }

    fn _begin(&self, py: Python<'_>, session: Option<&Session>) -> PyResult<GroupWriter> {
        let group = self.engine(py)?;
        let begun = match session {
            Some(Session(session)) => run(py, group.begin_in(session))?,
            None => run(py, group.begin())?,
        };
        Ok(GroupWriter::of_begun(self.opening.place.clone(), self.path.clone(), begun))
    }

    fn _attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        attributes::to_dict(py, &self.engine(py)?.attributes())
    }

    fn _attribute<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyDict>> {
        attributes::one_to_dict(py, name, self.engine(py)?.attributes().get(name))
    }

    fn _public_options(&self) -> Vec<(&str, &str)> {
        self.opening.place.public_options()
    }
}
