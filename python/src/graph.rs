//! The engine's expression, on which the class `Expr` in `blocktensor._compute` builds.
//!
//! NumPy's rules for result types are applied there, so the operands of each operation here have one type.

use blocktensor::{Expr, Kind, Scalar};
use numpy::{PyArrayDescr, PyReadonlyArray1};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyTuple};

use crate::{
    Object, arrays,
    coo::{self, IndexType},
    delegate, dtype,
    error::OrRaise,
    index::{Key, Mode},
    run::{run, wait},
    view::View,
};

/// A computation that has no mistake in it.
#[pyclass(frozen, subclass, module = "blocktensor._native")]
pub struct Graph(pub Expr<Scalar>);

impl Graph {
    fn checked(expr: Expr<Scalar>) -> PyResult<Self> {
        expr.shape().or_raise()?;
        Ok(Self(expr))
    }

    /// The value of an assignment in the tensor's type, if it is an expression.
    pub fn assigned(value: &Object<'_>, dtype: blocktensor::DType) -> PyResult<Option<Expr<Scalar>>> {
        if !value.is_instance_of::<Self>() {
            return Ok(None);
        }
        let cast = value.call_method1("astype", (dtype::to_numpy(value.py(), dtype)?,))?;
        Ok(Some(cast.cast::<Self>()?.get().0.clone()))
    }

    /// The index that an expression stands for, in an array of some shape.
    pub fn as_index<'py>(key: &Object<'py>, shape: Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        delegate(key.py(), "_compute.masks", "as_index", (key, shape))
    }
}

/// Waits for an evaluation, whose limits are those of memory.
fn evaluate<T: Send>(
    py: Python<'_>,
    work: impl Future<Output = blocktensor::Result<T>> + Send,
) -> PyResult<T> {
    wait(py, work)?.or_raise_reading()
}

#[pymethods]
impl Graph {
    #[new]
    fn new(other: &Self) -> Self {
        Self(other.0.clone())
    }

    #[staticmethod]
    fn _of_view(py: Python<'_>, view: &View) -> PyResult<Self> {
        Self::checked(view.selected(py)?.expr())
    }

    #[staticmethod]
    fn _of_bytes(dtype: &Object<'_>, shape: Vec<u64>, bytes: PyReadonlyArray1<'_, u8>) -> PyResult<Self> {
        Self::checked(Expr::from_bytes(dtype::from_python(dtype)?, shape, bytes.as_slice()?))
    }

    #[staticmethod]
    fn _precompute_all(py: Python<'_>, graphs: Vec<PyRef<'_, Self>>) -> PyResult<Vec<Self>> {
        let exprs: Vec<_> = graphs.iter().map(|graph| graph.0.clone()).collect();
        Ok(evaluate(py, Expr::precompute_all(&exprs))?.into_iter().map(Self).collect())
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &**self.0.shape().or_raise()?)
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.0.dtype().or_raise()?).cloned()
    }

    /// Computes the nonzeros in row-major order: coordinates of shape `(ndim, nnz)`, and values.
    #[pyo3(signature = (*, index_dtype = None))]
    fn to_coo<'py>(&self, py: Python<'py>, index_dtype: Option<&Object<'_>>) -> PyResult<coo::Arrays<'py>> {
        let index_type = IndexType::new(index_dtype, self.0.shape().or_raise()?)?;
        index_type.convert(py, evaluate(py, self.0.to_coo())?)
    }

    fn _read<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let dtype = self.0.dtype().or_raise()?;
        arrays::filled(py, dtype, self.0.shape().or_raise()?, |bytes| evaluate(py, self.0.read_bytes(bytes)))
    }

    fn _is_sparse(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(run(py, self.0.schema_for_copy())?.kind() == Kind::Sparse)
    }

    fn _cast(&self, dtype: &Object<'_>) -> PyResult<Self> {
        Self::checked(self.0.cast_to(dtype::from_python(dtype)?))
    }

    fn _slice(&self, key: &Object<'_>) -> PyResult<Self> {
        Self::checked(self.0.slice(Key::new(key, Mode::NumPy)?.indices()))
    }

    fn _transpose(&self, order: Vec<usize>) -> PyResult<Self> {
        Self::checked(self.0.transpose(order))
    }

    fn _reshape(&self, shape: Vec<u64>) -> PyResult<Self> {
        Self::checked(self.0.reshape(shape))
    }

    fn _broadcast(&self, shape: Vec<u64>) -> PyResult<Self> {
        Self::checked(self.0.broadcast(shape))
    }

    fn _choose(&self, chosen: &Self, other: &Self) -> PyResult<Self> {
        Self::checked(self.0.cast::<bool>().if_else(&chosen.0, &other.0))
    }

    /// Applies the function that has this name in NumPy.
    fn _unary(&self, name: &str) -> PyResult<Self> {
        let x = &self.0;
        Self::checked(match name {
            "negative" => -x,
            "invert" => !x,
            "absolute" => x.abs(),
            "sign" => x.sign(),
            "floor" => x.floor(),
            "ceil" => x.ceil(),
            "trunc" => x.trunc(),
            "rint" => x.round(),
            "conjugate" => x.conj(),
            "real" => x.real(),
            "imag" => x.imag(),
            "isnan" => x.is_nan().typed(),
            "isinf" => x.is_infinite().typed(),
            "isfinite" => x.is_finite().typed(),
            "sqrt" => x.sqrt(),
            "cbrt" => x.cbrt(),
            "exp" => x.exp(),
            "exp2" => x.exp2(),
            "expm1" => x.exp_m1(),
            "log" => x.ln(),
            "log2" => x.log2(),
            "log10" => x.log10(),
            "log1p" => x.ln_1p(),
            "sin" => x.sin(),
            "cos" => x.cos(),
            "tan" => x.tan(),
            "arcsin" => x.asin(),
            "arccos" => x.acos(),
            "arctan" => x.atan(),
            "sinh" => x.sinh(),
            "cosh" => x.cosh(),
            "tanh" => x.tanh(),
            "arcsinh" => x.asinh(),
            "arccosh" => x.acosh(),
            "arctanh" => x.atanh(),
            _ => return Err(unknown(name)),
        })
    }

    /// Applies the function that has this name in NumPy.
    fn _binary(&self, name: &str, other: &Self) -> PyResult<Self> {
        let x = &self.0;
        let y = &other.0;
        Self::checked(match name {
            "add" => x + y,
            "subtract" => x - y,
            "multiply" => x * y,
            "divide" => x / y,
            "floor_divide" => x.div_floor(y),
            "remainder" => x % y,
            "power" => x.pow(y),
            "arctan2" => x.atan2(y),
            "hypot" => x.hypot(y),
            "copysign" => x.copysign(y),
            "bitwise_and" => x & y,
            "bitwise_or" => x | y,
            "bitwise_xor" => x ^ y,
            "left_shift" => x << y,
            "right_shift" => x >> y,
            "minimum" => x.minimum(y),
            "maximum" => x.maximum(y),
            "fmin" => x.fmin(y),
            "fmax" => x.fmax(y),
            "equal" => x.equal(y).typed(),
            "not_equal" => x.not_equal(y).typed(),
            "less" => x.less(y).typed(),
            "less_equal" => x.less_equal(y).typed(),
            "greater" => x.greater(y).typed(),
            "greater_equal" => x.greater_equal(y).typed(),
            "matmul" => x.matmul(y),
            _ => return Err(unknown(name)),
        })
    }

    /// Reduces over `axes`, or if there are labels, by groups along the one axis.
    fn _reduce(
        &self,
        name: &str,
        axes: Vec<usize>,
        labels: Option<PyReadonlyArray1<'_, usize>>,
        keeps_axes: bool,
        skips_nan: bool,
        ddof: f64,
    ) -> PyResult<Self> {
        let mut reduction = match (labels, &axes[..]) {
            (Some(labels), &[axis]) => self.0.group_by(axis, labels.as_slice()?),
            _ => self.0.over(axes),
        };
        if keeps_axes {
            reduction = reduction.keep_axes();
        }
        if skips_nan {
            reduction = reduction.skip_nan();
        }
        Self::checked(match name {
            "sum" => reduction.sum(),
            "prod" => reduction.product(),
            "mean" => reduction.mean(),
            "var" => reduction.var(ddof),
            "std" => reduction.std(ddof),
            "min" => reduction.min(),
            "max" => reduction.max(),
            "argmin" => reduction.argmin().typed(),
            "argmax" => reduction.argmax().typed(),
            "any" => reduction.any().typed(),
            "all" => reduction.all().typed(),
            "count_nonzero" => reduction.count_nonzeros().typed(),
            "count" => reduction.count().typed(),
            _ => return Err(unknown(name)),
        })
    }
}

fn unknown(name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no function {name:?}"))
}
