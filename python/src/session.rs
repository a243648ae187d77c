//! Write sessions and change sets: the tickets that go to workers, and come back.

use pyo3::{prelude::*, types::PyType};

use crate::error::OrRaise;

/// An open invitation to write change sets over one version. It pickles to a few bytes.
#[pyclass(frozen, eq, module = "blocktensor")]
#[derive(PartialEq)]
pub struct Session(pub blocktensor::Session);

#[pymethods]
impl Session {
    /// Reads what `bytes(session)` wrote.
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        blocktensor::Session::from_bytes(data).map(Self).or_raise()
    }

    /// The number of the version that its transactions begin on.
    #[getter]
    fn version(&self) -> u64 {
        self.0.version()
    }

    fn __bytes__(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (py.get_type::<Self>(), (self.0.to_bytes(),))
    }

    fn __repr__(&self) -> String {
        format!("<blocktensor.Session on version {}>", self.0.version())
    }
}

/// A prepared transaction. Its data is durable beside the tensor; this is a small description that pickles.
#[pyclass(frozen, module = "blocktensor")]
pub struct ChangeSet(pub blocktensor::ChangeSet);

#[pymethods]
impl ChangeSet {
    /// Reads what `bytes(change_set)` wrote.
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        blocktensor::ChangeSet::from_bytes(data).map(Self).or_raise()
    }

    /// The session that it belongs to.
    #[getter]
    fn session(&self) -> Session {
        Session(self.0.session().clone())
    }

    fn __bytes__(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (py.get_type::<Self>(), (self.0.to_bytes(),))
    }

    fn __repr__(&self) -> String {
        format!("<blocktensor.ChangeSet on version {}>", self.0.session().version())
    }
}
