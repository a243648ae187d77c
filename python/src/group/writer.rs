//! The engine's transaction on a group. `blocktensor._group.transaction` makes a mapping of it.

use std::sync::Arc;

use blocktensor::{GroupTransaction, NewGroup, Result, Scalar, formats, wire};
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyDict, PyIterator},
};
use tokio::sync::{MappedMutexGuard, MutexGuard};

use super::{GroupHandle, TextHandle, kind_of};
use crate::{
    attributes,
    budget::Budget,
    error::OrRaise,
    origin::Place,
    run::{run, wait},
    schema::{Blocking, Schema},
    session::ChangeSet,
    transaction::{Shared, Transaction, ended},
    transfer::{self, Callbacks, Import},
};

enum Stage {
    /// A transaction on a group that exists.
    Begun(GroupTransaction),
    /// The one that fills a group before it appears.
    New(NewGroup),
    /// A member was left half made, so it must not commit.
    Broken,
}

struct Inner {
    place: Place,
    /// The path of the group on which it began.
    root: String,
    stage: Shared<Stage>,
}

#[pyclass(frozen, module = "blocktensor._native")]
#[derive(Clone)]
pub struct GroupWriter(Arc<Inner>);

fn broken() -> PyErr {
    PyValueError::new_err("an earlier call on this transaction was interrupted part-way; begin another")
}

impl GroupWriter {
    pub fn of_begun(place: Place, root: String, txn: GroupTransaction) -> Self {
        Self(Arc::new(Inner { place, root, stage: Shared::new(Stage::Begun(txn)) }))
    }

    pub fn of_new(place: Place, new: NewGroup) -> Self {
        Self(Arc::new(Inner { place, root: String::new(), stage: Shared::new(Stage::New(new)) }))
    }

    pub fn place(&self) -> &Place {
        &self.0.place
    }

    /// A member's path from the root of the store.
    pub fn full_path(&self, path: &str) -> String {
        format!("{}/{}", self.0.root, path.trim_matches('/')).trim_matches('/').to_owned()
    }

    pub fn lock(&self, py: Python<'_>) -> PyResult<MappedMutexGuard<'_, GroupTransaction>> {
        let txn = MutexGuard::try_map(self.0.stage.lock(py)?, |stage| match stage {
            Some(Stage::Begun(txn)) => Some(txn),
            Some(Stage::New(new)) => Some(&mut **new),
            Some(Stage::Broken) | None => None,
        });
        txn.map_err(|stage| if stage.is_some() { broken() } else { crate::error::exception(&ended()) })
    }

    fn end(&self, py: Python<'_>) -> PyResult<GroupTransaction> {
        match self.0.stage.take(py)? {
            Stage::Begun(txn) => Ok(txn),
            Stage::New(_) => Err(PyValueError::new_err("a new group is finished, not committed")),
            Stage::Broken => Err(broken()),
        }
    }

    /// Makes a call whose only `NotFound` is for a member.
    fn by_key<T: Send>(py: Python<'_>, call: impl Future<Output = Result<T>> + Send) -> PyResult<T> {
        wait(py, call)?.or_raise_by_key()
    }
}

#[pymethods]
impl GroupWriter {
    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.lock(py)?.version())
    }

    fn kind(&self, py: Python<'_>, path: &str) -> PyResult<Option<&'static str>> {
        Ok(run(py, self.lock(py)?.schema_of(path))?.as_ref().map(kind_of))
    }

    fn names(&self, py: Python<'_>, group: &str) -> PyResult<Vec<String>> {
        Ok(Self::by_key(py, self.lock(py)?.list(group))?.into_keys().collect())
    }

    fn tensor(&self, py: Python<'_>, path: String) -> PyResult<Transaction> {
        Transaction::within(py, self, path)
    }

    fn text(&self, path: String) -> TextHandle {
        TextHandle::within(self, path)
    }

    fn create_tensor(&self, py: Python<'_>, path: &str, schema: &Schema) -> PyResult<()> {
        run(py, self.lock(py)?.create_tensor::<Scalar>(path, schema.0.clone())).map(drop)
    }

    fn create_text(
        &self,
        py: Python<'_>,
        path: &str,
        shape: Vec<u64>,
        blocking: Blocking<'_>,
    ) -> PyResult<()> {
        let schema = blocking.into_options(None)?.text_schema(shape).or_raise()?;
        run(py, self.lock(py)?.create_text(path, schema)).map(drop)
    }

    fn create_group(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        run(py, self.lock(py)?.create_group(path))
    }

    fn insert_group(
        &self,
        py: Python<'_>,
        path: &str,
        source: &GroupHandle,
        blocking: Blocking<'_>,
    ) -> PyResult<()> {
        let options = blocking.into_options(None)?;
        let source = source.engine(py)?;
        run(py, self.lock(py)?.insert_group(path, source, &options))
    }

    /// Reads a file into a new member: a group if it holds several arrays, or if that is asked for.
    fn import_file(&self, py: Python<'_>, path: &str, task: Import<'_>, as_group: bool) -> PyResult<()> {
        let callbacks = Callbacks::new();
        let (source, options) = task.prepare(py, self.place(), &callbacks)?;
        let txn = &mut *self.lock(py)?;
        callbacks.run(py, async {
            if as_group || formats::holds_several(&source, &options).await? {
                formats::import_group_member(source, txn, path, options).await
            } else {
                formats::import_member(source, txn, path, options).await
            }
        })
    }

    fn receive(
        &self,
        py: Python<'_>,
        path: &str,
        chunks: Py<PyIterator>,
        blocking: Blocking<'_>,
        max_elements: Option<u64>,
    ) -> PyResult<()> {
        let options = blocking.into_options(None)?;
        let callbacks = Callbacks::new();
        let chunks = callbacks.chunks(chunks);
        let txn = &mut *self.lock(py)?;
        callbacks.run(py, wire::receive_member(chunks, txn, path, &options, transfer::limits(max_elements)))
    }

    fn remove(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        Self::by_key(py, self.lock(py)?.remove(path))
    }

    fn rename(&self, py: Python<'_>, source: &str, target: &str) -> PyResult<()> {
        Self::by_key(py, self.lock(py)?.rename(source, target))
    }

    fn copy(&self, py: Python<'_>, source: &str, target: &str) -> PyResult<()> {
        Self::by_key(py, self.lock(py)?.copy(source, target))
    }

    pub fn attributes<'py>(&self, py: Python<'py>, path: &str) -> PyResult<Bound<'py, PyDict>> {
        let all = Self::by_key(py, self.lock(py)?.attributes(path))?;
        attributes::to_dict(py, &all)
    }

    pub fn edit_attributes(&self, path: &str, set: &Bound<'_, PyDict>, remove: Vec<String>) -> PyResult<()> {
        let changes = attributes::from_dict(set)?;
        let txn = &mut *self.lock(set.py())?;
        Self::by_key(set.py(), async {
            for name in remove {
                txn.remove_attribute(path, &name).await?;
            }
            for (name, value) in changes {
                txn.set_attribute(path, &name, value).await?;
            }
            Ok(())
        })
    }

    fn memory(&self) -> Option<Budget> {
        self.place().budget.clone()
    }

    fn is_open(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.stage.is_open(py)
    }

    fn commit(&self, py: Python<'_>) -> PyResult<u64> {
        run(py, self.end(py)?.commit())
    }

    fn prepare(&self, py: Python<'_>) -> PyResult<ChangeSet> {
        run(py, self.end(py)?.prepare()).map(ChangeSet)
    }

    fn rollback(&self, py: Python<'_>) -> PyResult<()> {
        self.0.stage.roll_back(py)
    }

    /// Gives up the changes, and refuses all further use but a rollback.
    fn poison(&self, py: Python<'_>) -> PyResult<()> {
        let stage = self.0.stage.lock(py)?.as_mut().map(|stage| std::mem::replace(stage, Stage::Broken));
        wait(py, async { drop(stage) })
    }

    /// Makes a new group appear.
    fn finish(&self, py: Python<'_>) -> PyResult<GroupHandle> {
        match self.0.stage.take(py)? {
            Stage::New(new) => Ok(GroupHandle::of_root(self.place().clone(), run(py, new.finish())?)),
            Stage::Begun(_) => Err(PyValueError::new_err("only a new group can be finished")),
            Stage::Broken => Err(broken()),
        }
    }
}
