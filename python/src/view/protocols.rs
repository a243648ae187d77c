//! A view's special methods: indexing, iterating, comparing, pickling and printing.

use pyo3::{
    exceptions::{PyOverflowError, PyTypeError},
    prelude::*,
};

use super::{View, operators};
use crate::{
    Object, delegate,
    graph::Graph,
    index::{Key, Mode},
    run::run,
    values::Values,
};

#[pymethods]
impl View {
    fn __getitem__<'py>(&self, key: &Object<'py>) -> PyResult<Object<'py>> {
        let py = key.py();
        if key.is_instance_of::<Graph>() {
            return self.__getitem__(&Graph::as_index(key, self.shape(py)?)?);
        }
        match self.masked(key)? {
            Some((mask, view)) => {
                mask.read(view.dtype(), |flags, out| run(py, view.read_masked_bytes(flags, out)))
            }
            None => self.get_item(py, &Key::new(key, Mode::NumPy)?),
        }
    }

    fn __setitem__(&self, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
        let py = key.py();
        if key.is_instance_of::<Graph>() {
            return self.__setitem__(&Graph::as_index(key, self.shape(py)?)?, value);
        }
        let Some((mask, view)) = self.masked(key)? else {
            return self.set_item(&Key::new(key, Mode::NumPy)?, value);
        };
        let values = Values::new(value, view.dtype())?;
        let is_written =
            mask.write(&values, |flags, bytes| run(py, view.write_masked_bytes(flags, bytes)))?;
        if is_written { Ok(()) } else { self.store(py, &Key::new(key, Mode::NumPy)?, &values) }
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let rows = self.selected(py)?.shape().first().copied();
        let rows = rows.ok_or_else(|| PyTypeError::new_err("a view with no axes has no length"))?;
        let too_long = |_| PyOverflowError::new_err(format!("len() cannot return {rows}; use shape[0]"));
        isize::try_from(rows).map(isize::cast_unsigned).map_err(too_long)
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_protocols", "rows", (this,))
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<Object<'py>>,
        copy: Option<bool>,
    ) -> PyResult<Object<'py>> {
        delegate(this.py(), "_protocols", "to_array", (this, dtype, copy))
    }

    fn __bool__(this: &Bound<'_, Self>) -> PyResult<bool> {
        delegate(this.py(), "_protocols", "truth", (this,))?.extract()
    }

    fn __eq__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_comparison", "compare", (this, other, true))
    }

    fn __ne__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_comparison", "compare", (this, other, false))
    }

    fn __lt__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
        operators::refuse(other)
    }

    fn __le__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
        operators::refuse(other)
    }

    fn __gt__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
        operators::refuse(other)
    }

    fn __ge__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
        operators::refuse(other)
    }

    fn __hash__(this: &Bound<'_, Self>) -> usize {
        this.as_ptr().addr() >> 4
    }

    fn __dask_tokenize__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_pickling", "token", (this,))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_pickling", "reduce", (this,))
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Object<'_>) -> Py<Self> {
        this
    }

    fn __repr__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_repr", "text", (this,))
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        delegate(this.py(), "_repr", "html", (this,))
    }
}
