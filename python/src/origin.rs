//! Where a handle came from, so that a forked child can open it again.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use blocktensor::{AnyTensor, DType, Location, Options};
use pyo3::{IntoPyObjectExt, prelude::*};

use crate::{
    Object,
    budget::Budget,
    fork::PerProcess,
    run::{run, start_runtime},
};

/// All that it takes to open a tensor. Its Python form is `blocktensor._create.Place`.
#[derive(Clone)]
pub struct Place {
    pub location: Location,
    budget: Option<Budget>,
}

impl<'py> FromPyObject<'_, 'py> for Place {
    type Error = PyErr;

    fn extract(place: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (path, options, memory): (PathBuf, BTreeMap<String, String>, Option<Object<'py>>) =
            place.extract()?;
        let budget = memory.as_ref().map(Budget::from_python).transpose()?;
        Ok(Self { location: Location::from(path).with_storage_options(options), budget })
    }
}

impl Place {
    /// A place that lasts as long as its tensor.
    pub fn memory() -> Self {
        Self { location: Location::memory(), budget: None }
    }

    /// Makes this process ready to reach the place, and returns the options to open it with.
    pub fn prepare(&self, py: Python<'_>) -> PyResult<Options> {
        if self.location.path().is_none() && self.location.url().is_some() {
            start_runtime(py)?;
        }
        self.budget.as_ref().map_or_else(|| Ok(Options::default()), |budget| budget.options(py))
    }

    pub fn open(&self, py: Python<'_>) -> PyResult<AnyTensor> {
        run(py, AnyTensor::open_with(&self.location, self.prepare(py)?))
    }

    /// The absolute path or the URL.
    pub fn name<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        match self.location.path() {
            Some(path) => path.as_os_str().into_bound_py_any(py),
            None => self.location.to_string().into_bound_py_any(py),
        }
    }
}

/// What a tensor shares with its views, snapshots and transactions.
pub struct Origin {
    pub place: Place,
    pub dtype: DType,
    pub rank: usize,
    tensor: PerProcess<AnyTensor>,
}

impl Origin {
    pub fn new(place: Place, tensor: AnyTensor) -> Arc<Self> {
        Arc::new(Self {
            place,
            dtype: tensor.dtype(),
            rank: tensor.shape().rank(),
            tensor: PerProcess::new(tensor),
        })
    }

    /// This process's handle.
    pub fn tensor(&self, py: Python<'_>) -> PyResult<&AnyTensor> {
        self.tensor.get_or_remake(py, |_| self.place.open(py))
    }
}
