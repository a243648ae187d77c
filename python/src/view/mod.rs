//! The class `View`, from which tensors and snapshots inherit: how it reads and writes, and survives a fork.

mod compute;
mod methods;
mod operators;
mod properties;
mod protocols;

use std::{borrow::Cow, sync::Arc};

use blocktensor::{Attributes, Cast, Member, Scalar, Schema};
use pyo3::{exceptions::PyIndexError, prelude::*};

use crate::{
    Object, arrays,
    arrays::borrow,
    dtype::with_element,
    error::OrRaise,
    fork::PerProcess,
    graph::Graph,
    index::{Key, MAX_RANK},
    mask::Mask,
    origin::Origin,
    run::run,
    values::Values,
};

/// The engine's view.
pub type Selected = blocktensor::View<Scalar>;

/// A selection from a tensor. Making one reads nothing; indexing it, or `result()`, gives NumPy arrays.
#[pyclass(frozen, subclass, weakref, module = "blocktensor")]
pub struct View {
    pub origin: Arc<Origin>,
    /// `None` for a tensor, which shows all of itself however it is resized.
    part: Option<PerProcess<Selected>>,
}

impl View {
    pub fn of(origin: &Arc<Origin>, part: Option<Selected>) -> Self {
        Self { origin: Arc::clone(origin), part: part.map(PerProcess::new) }
    }

    /// Another view of the same tensor.
    pub fn with(&self, part: Selected) -> Self {
        Self::of(&self.origin, Some(part))
    }

    /// What it shows now, through this process's handle.
    pub fn selected(&self, py: Python<'_>) -> PyResult<Cow<'_, Selected>> {
        let Some(part) = &self.part else { return Ok(Cow::Owned(self.origin.tensor(py)?.view())) };
        part.get_or_remake(py, |inherited| self.select_again(py, inherited)).map(Cow::Borrowed)
    }

    /// What `key` selects from it.
    pub fn select(&self, py: Python<'_>, key: &Key) -> PyResult<Selected> {
        match self.part {
            Some(_) => key.select(&*self.selected(py)?),
            None => key.select_in(self.origin.tensor(py)?),
        }
    }

    fn select_again(&self, py: Python<'_>, inherited: &Selected) -> PyResult<Selected> {
        let Origin { opening, path, .. } = &*self.origin;
        let whole = if inherited.is_pinned() {
            match opening.member(py, path, Some(inherited.version()))? {
                Member::Snapshot(snapshot) if snapshot.dtype() == inherited.dtype() => snapshot.view(),
                _ => return Err(opening.replaced(path)),
            }
        } else {
            self.origin.tensor(py)?.view()
        };
        whole.then(inherited.transform()).and_then(|view| view.with_dims(inherited.dims().clone())).or_raise()
    }

    fn derive(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&Selected) -> blocktensor::Result<Selected>,
    ) -> PyResult<Self> {
        Ok(self.with(change(&*self.selected(py)?).or_raise()?))
    }

    /// The tensor's schema, not the view's.
    fn schema(&self, py: Python<'_>) -> PyResult<Schema> {
        let view = self.selected(py)?;
        Ok(view.as_snapshot().map_or_else(|| view.tensor().schema(), |snapshot| snapshot.schema()))
    }

    fn attributes(&self, py: Python<'_>) -> PyResult<Arc<Attributes>> {
        let view = self.selected(py)?;
        Ok(view.as_snapshot().map_or_else(|| view.tensor().attributes(), |snapshot| snapshot.attributes()))
    }

    /// The coordinate that `key` names, if this is a tensor and so has a fast path to one element.
    fn point<'a>(&self, key: &Key, coord: &'a mut [u64; MAX_RANK]) -> Option<&'a [u64]> {
        key.point(self.origin.rank, coord).filter(|_| self.part.is_none())
    }

    pub fn get_item<'py>(&self, py: Python<'py>, key: &Key) -> PyResult<Object<'py>> {
        if let Some(coord) = self.point(key, &mut [0; _]) {
            return arrays::scalar(py, run(py, self.origin.tensor(py)?.get(coord))?);
        }
        let view = self.select(py, key)?;
        if key.gives_scalar(view.shape()) {
            arrays::scalar(py, run(py, view.get([]))?)
        } else {
            read(py, &view)
        }
    }

    /// `key` and what it masks, if it is a boolean array with a flag for each element.
    fn masked<'py>(&self, key: &Object<'py>) -> PyResult<Option<(Mask<'py>, Cow<'_, Selected>)>> {
        let Some(mask) = Mask::of(key) else { return Ok(None) };
        let view = self.selected(key.py())?;
        Ok(mask.fits(view.shape()).then_some((mask, view)))
    }

    pub fn set_item(&self, key: &Key, value: &Object<'_>) -> PyResult<()> {
        let py = value.py();
        match Graph::assigned(value, self.origin.dtype)? {
            Some(expr) => run(py, self.target(py, key)?.assign_expr(&expr)),
            None => self.store(py, key, &Values::new(value, self.origin.dtype)?),
        }
    }

    /// A key means what it would in a read, or `t[-1] += 1` could overwrite a row that another handle has added.
    fn target(&self, py: Python<'_>, key: &Key) -> PyResult<Selected> {
        match self.select(py, key) {
            Err(error) if self.part.is_none() && error.is_instance_of::<PyIndexError>(py) => {
                run(py, self.origin.tensor(py)?.refresh())?;
                self.select(py, key)
            }
            target => target,
        }
    }

    fn store(&self, py: Python<'_>, key: &Key, values: &Values<'_>) -> PyResult<()> {
        let dtype = self.origin.dtype;
        if let Some(value) = values.scalar(dtype)?
            && let Some(coord) = self.point(key, &mut [0; _])
        {
            return run(py, self.origin.tensor(py)?.set(coord, value));
        }
        let target = self.target(py, key)?;
        match values {
            Values::View { view: source, .. } => run(py, target.assign_cast(source, Cast::Lossy)),
            Values::Array(array) => with_element!(dtype, T => {
                run(py, target.typed::<T>().or_raise()?.write(borrow::<T>(array)?.as_array()))
            }),
        }
    }
}

/// Reads straight into an array that NumPy allocates.
pub fn read<'py>(py: Python<'py>, view: &Selected) -> PyResult<Object<'py>> {
    arrays::filled(py, view.dtype(), view.shape(), |bytes| run(py, view.read_bytes(bytes)))
}
