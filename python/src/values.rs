//! What a write takes, borrowed from Python with no copy. Casts are made first, by `blocktensor._values`.

use blocktensor::{DType, Duplicates, Scalar};
use numpy::{
    PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    Object, delegate,
    dtype::{self, with_element},
    error::OrRaise,
    index::MAX_RANK,
    view::{Selected, View},
};

/// The right-hand side of an assignment, in the tensor's type.
pub enum Values<'py> {
    Array(Bound<'py, PyUntypedArray>),
    /// With its object, since a temporary tensor lasts only as long as that does.
    View {
        view: Selected,
        _owner: Object<'py>,
    },
}

impl<'py> Values<'py> {
    pub fn new(value: &Object<'py>, dtype: DType) -> PyResult<Self> {
        let py = value.py();
        let value = delegate(py, "_values", "prepare", (value, dtype::to_numpy(py, dtype)?))?;
        if let Ok(view) = value.cast::<View>() {
            return Ok(Self::View { view: view.get().selected(py)?.into_owned(), _owner: value });
        }
        let array = value.cast_into::<PyUntypedArray>()?;
        if array.ndim() > MAX_RANK {
            return Err(PyValueError::new_err(format!("values can have at most {MAX_RANK} axes")));
        }
        Ok(Self::Array(array))
    }

    /// The element, if this is an array with no axes.
    pub fn scalar(&self, dtype: DType) -> PyResult<Option<Scalar>> {
        match self {
            Self::Array(array) if array.ndim() == 0 => {
                with_element!(dtype, T => Ok(borrow::<T>(array)?.as_array().first().copied().map(Scalar::from)))
            }
            _ => Ok(None),
        }
    }
}

pub fn borrow<'py, T: numpy::Element>(
    array: &Bound<'py, PyUntypedArray>,
) -> PyResult<PyReadonlyArrayDyn<'py, T>> {
    Ok(array.cast::<PyArrayDyn<T>>()?.try_readonly()?)
}

/// The arguments of `write_coo`.
pub struct Elements<'py> {
    columns: Vec<PyReadonlyArray1<'py, u64>>,
    pub values: Bound<'py, PyUntypedArray>,
    pub duplicates: Duplicates,
}

impl<'py> Elements<'py> {
    pub fn new(coords: &Object<'py>, values: &Object<'py>, duplicates: &str, dtype: DType) -> PyResult<Self> {
        let duplicates = duplicates.parse().or_raise()?;
        let arguments = (coords, values, dtype::to_numpy(coords.py(), dtype)?);
        let (columns, values) = delegate(coords.py(), "_values", "prepare_coo", arguments)?.extract()?;
        Ok(Self { columns, values, duplicates })
    }

    pub fn columns(&self) -> PyResult<Vec<&[u64]>> {
        self.columns.iter().map(|column| Ok(column.as_slice()?)).collect()
    }
}
