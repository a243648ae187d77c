//! Values that belong to one process.
//!
//! A forked child inherits its parent's handles, but none of the threads that may hold their locks. So it never
//! uses or drops them: it makes its own beside them, when they are first needed.

use std::{
    mem,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use pyo3::{exceptions::PyValueError, prelude::*, types::IntoPyDict};

/// How many forks lie between this process and the one that loaded the module. Cheaper to read than a process id.
static GENERATION: AtomicU64 = AtomicU64::new(0);

#[pyfunction]
fn after_fork() {
    GENERATION.fetch_add(1, Relaxed);
}

/// Asks Python to tell us of every fork.
pub fn watch(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let hooks = [("after_in_child", wrap_pyfunction!(after_fork, module)?)].into_py_dict(module.py())?;
    module.py().import("os")?.call_method("register_at_fork", (), Some(&hooks)).map(drop)
}

/// One value for each process in a line of forks.
pub struct PerProcess<T> {
    generation: u64,
    /// `None` only while it is dropped.
    value: Option<T>,
    child: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        Self { generation: GENERATION.load(Relaxed), value: Some(value), child: OnceLock::new() }
    }

    fn is_ours(&self) -> bool {
        self.generation == GENERATION.load(Relaxed)
    }

    /// This process's value, if it has one.
    pub fn get(&self) -> Option<&T> {
        if self.is_ours() { self.value.as_ref() } else { self.child.get()?.get() }
    }

    /// This process's value, for one that cannot be made again. `what` reads like "a transaction".
    pub fn get_or_refuse(&self, what: &str) -> PyResult<&T> {
        self.get().ok_or_else(|| PyValueError::new_err(format!("{what} cannot be used after a fork")))
    }

    /// This process's value. After a fork, `remake` makes it from an ancestor's, on which it must take no lock.
    ///
    /// The caller is attached to Python, so no fork can see the list half changed.
    pub fn get_or_remake(&self, _py: Python<'_>, remake: impl FnOnce(&T) -> PyResult<T>) -> PyResult<&T> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let last = std::iter::successors(Some(self), |link| link.child.get().map(Box::as_ref)).last();
        if let Some(Self { value: Some(inherited), child, .. }) = last {
            // If another thread got there meanwhile, its value wins.
            drop(child.set(Box::new(Self::new(remake(inherited)?))));
        }
        self.get_or_refuse("this handle")
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if !self.is_ours() {
            mem::forget(self.value.take());
        }
    }
}
