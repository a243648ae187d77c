//! Where a handle came from, so that a forked child can open it again.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use blocktensor::{AnyTensor, DType, Group, Location, Member, Options};
use pyo3::{IntoPyObjectExt, prelude::*};

use crate::{
    Object,
    budget::Budget,
    error::OutdatedError,
    fork::PerProcess,
    run::{run, start_runtime},
};

/// All that it takes to open a tensor or a group.
#[derive(Clone)]
pub struct Place {
    pub location: Location,
    pub budget: Option<Budget>,
    lock_timeout: Option<Duration>,
    is_read_only: bool,
    overwrites: bool,
}

/// The fields of `blocktensor._create.Place`.
#[derive(FromPyObject)]
struct Arguments<'py> {
    location: PathBuf,
    options: BTreeMap<String, String>,
    memory: Option<Object<'py>>,
    lock_timeout: Option<f64>,
    is_read_only: bool,
    overwrites: bool,
}

impl<'py> FromPyObject<'_, 'py> for Place {
    type Error = PyErr;

    fn extract(place: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let Arguments { location, options, memory, lock_timeout, is_read_only, overwrites } =
            place.extract()?;
        // One that is too long to count is no limit.
        let lock_timeout = lock_timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let budget = memory.as_ref().map(Budget::from_python).transpose()?;
        let location = Location::from(location).with_storage_options(options);
        Ok(Self { location, budget, lock_timeout, is_read_only, overwrites })
    }
}

impl Place {
    /// A place that lasts as long as its tensor.
    pub fn memory() -> Self {
        Self {
            location: Location::memory(),
            budget: None,
            lock_timeout: None,
            is_read_only: false,
            overwrites: false,
        }
    }

    /// Makes this process ready to reach the place, and returns the options to open it with.
    pub fn prepare(&self, py: Python<'_>) -> PyResult<Options> {
        // Not at import, since the command line has a logger of its own.
        crate::warnings::collect();
        if self.location.path().is_none() && self.location.url().is_some() {
            start_runtime(py)?;
        }
        let mut options =
            self.budget.as_ref().map_or_else(|| Ok(Options::default()), |budget| budget.options(py))?;
        if let Some(timeout) = self.lock_timeout {
            options = options.with_lock_timeout(timeout);
        }
        Ok(options.with_read_only(self.is_read_only).with_overwrite(self.overwrites))
    }

    pub fn mode(&self) -> &'static str {
        if self.is_read_only { "r" } else { "r+" }
    }

    /// Whether both name one store.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.location.path(), self.location.url()) == (other.location.path(), other.location.url())
    }

    /// The storage options that are no secrets.
    pub fn public_options(&self) -> Vec<(&str, &str)> {
        self.location.public_storage_options().collect()
    }

    /// The absolute path or the URL.
    pub fn name<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        match self.location.path() {
            Some(path) => path.as_os_str().into_bound_py_any(py),
            None => self.location.to_string().into_bound_py_any(py),
        }
    }
}

/// One opening of a store. All the handles that come from it share a cache, and see each other's commits.
pub struct Opening {
    pub place: Place,
    /// The lone tensor, or the group at the root.
    root: PerProcess<Member>,
}

impl Opening {
    pub fn new(place: Place, root: Member) -> Arc<Self> {
        Arc::new(Self { place, root: PerProcess::new(root) })
    }

    /// This process's handle on what is at `path`, in a given version or in the newest.
    pub fn member(&self, py: Python<'_>, path: &str, version: Option<u64>) -> PyResult<Member> {
        let open = |_: &_| run(py, Member::open_with(&self.place.location, self.place.prepare(py)?));
        let found = match (self.root.get_or_remake(py, open)?, version) {
            (Member::Tensor(tensor), Some(version)) => {
                Some(Member::Snapshot(run(py, tensor.snapshot_at(version))?))
            }
            (Member::Group(root), Some(version)) => {
                run(py, async { root.snapshot_at(version).await?.get(path).await })?
            }
            (Member::Group(root), None) => run(py, root.get(path))?,
            (root, _) => Some(root.clone()),
        };
        found.ok_or_else(|| self.replaced(path))
    }

    pub fn group(&self, py: Python<'_>, path: &str, version: Option<u64>) -> PyResult<Group> {
        match self.member(py, path, version)? {
            Member::Group(group) => Ok(group),
            _ => Err(self.replaced(path)),
        }
    }

    /// For a path that no longer holds what it did before a fork.
    pub fn replaced(&self, path: &str) -> PyErr {
        OutdatedError::new_err(format!("{path:?} of {} has been removed or replaced", self.place.location))
    }
}

/// What a tensor shares with its views, snapshots and transactions.
pub struct Origin {
    pub opening: Arc<Opening>,
    /// From the root of its group; empty for a lone tensor.
    pub path: String,
    pub dtype: DType,
    pub rank: usize,
    tensor: PerProcess<AnyTensor>,
}

impl Origin {
    pub fn new(opening: &Arc<Opening>, tensor: AnyTensor) -> Arc<Self> {
        Arc::new(Self {
            opening: Arc::clone(opening),
            path: tensor.path().to_owned(),
            dtype: tensor.dtype(),
            rank: tensor.shape().rank(),
            tensor: PerProcess::new(tensor),
        })
    }

    pub fn place(&self) -> &Place {
        &self.opening.place
    }

    /// This process's handle.
    pub fn tensor(&self, py: Python<'_>) -> PyResult<&AnyTensor> {
        self.tensor.get_or_remake(py, |_| match self.opening.member(py, &self.path, None)? {
            Member::Tensor(tensor) if (tensor.dtype(), tensor.shape().rank()) == (self.dtype, self.rank) => {
                Ok(tensor)
            }
            _ => Err(self.opening.replaced(&self.path)),
        })
    }
}
