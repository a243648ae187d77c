//! The engine's streams and iterators, as Python iterators.

use std::sync::Mutex;

use futures::{Stream, TryStreamExt};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{Object, fork::PerProcess, run::run};

type Next = Box<dyn for<'py> FnMut(Python<'py>) -> PyResult<Option<Object<'py>>> + Send>;

/// Makes its items as they are asked for.
#[pyclass(frozen, module = "blocktensor._native", name = "Iterator")]
pub struct Items(PerProcess<Mutex<Next>>);

impl Items {
    pub fn new(
        next: impl for<'py> FnMut(Python<'py>) -> PyResult<Option<Object<'py>>> + Send + 'static,
    ) -> Self {
        Self(PerProcess::new(Mutex::new(Box::new(next))))
    }

    pub fn of_stream<T: Send>(
        mut stream: impl Stream<Item = blocktensor::Result<T>> + Send + Unpin + 'static,
        convert: impl for<'py> Fn(Python<'py>, T) -> PyResult<Object<'py>> + Send + 'static,
    ) -> Self {
        Self::new(move |py| run(py, stream.try_next())?.map(|item| convert(py, item)).transpose())
    }
}

#[pymethods]
impl Items {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        // Waiting here would keep the GIL from the thread that has the lock. Generators refuse likewise.
        let next = self.0.get_or_refuse("an iterator")?.try_lock();
        next.map_err(|_| PyValueError::new_err("another thread is using this iterator"))?(py)
    }
}
