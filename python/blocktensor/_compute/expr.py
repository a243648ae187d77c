"""The class `Expr`."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from blocktensor import _shapes, _sparse
from blocktensor._compute import dispatch, elementwise, linear, operands, reductions
from blocktensor._compute.operands import NotComputed
from blocktensor._native import Graph
from blocktensor._shapes import ShapeLike

if TYPE_CHECKING:
    from blocktensor._compute.groups import GroupBy

Axis = int | tuple[int, ...] | None

# NumPy writes these in place. The expression would be loaded, written to and dropped.
WRITERS = {np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal}


def _operator(ufunc: np.ufunc, *, is_reflected: bool = False) -> Callable[[Expr, Any], Any]:
    def method(self: Expr, other: Any) -> Any:
        if other is None or isinstance(other, str | bytes):
            return NotImplemented
        return self.__array_ufunc__(ufunc, "__call__", *((other, self) if is_reflected else (self, other)))

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[[Expr, Any], Any], Callable[[Expr, Any], Any]]:
    return _operator(ufunc), _operator(ufunc, is_reflected=True)


class Expr(Graph):
    """A lazy computation over views, arrays and numbers, from `view.expr`. It takes NumPy's operators and functions.

    Nothing is read until `result()`, `numpy.asarray`, an assignment or `from_array`. It is then evaluated a block at a
    time on all cores, from one version of each store. Only the results of reductions and products are held in memory.
    """

    __module__ = "blocktensor"
    __slots__ = ()

    # Above SciPy's sparse arrays, so that they leave an operator to this class.
    __array_priority__ = 100.0

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that `result()` would take."""
        return self.size * self.dtype.itemsize

    def result(self) -> Any:
        """Computes it: a NumPy array, or a NumPy scalar if it has no axes."""
        return self._read()[()] if self.ndim == 0 else self._read()

    def precompute(self) -> Expr:
        """The same expression with its versions fixed and its reductions computed, for when it is used many times."""
        return Expr(*Graph._precompute_all([self]))

    def to_scipy(self, format: str | None = None) -> Any:
        """Computes the nonzeros as a SciPy sparse array: by default CSR for a matrix, and otherwise COO."""
        return _sparse.of_nonzeros(self, format or ("csr" if self.ndim == 2 else "coo"))

    def to_linear_operator(self) -> Any:
        """A matrix as a SciPy `LinearOperator`, for `svds`, `eigsh` and the like. Each product is a pass over it."""
        return linear.operator(self.precompute())

    def astype(self, dtype: DTypeLike) -> Expr:
        """The elements in another type. A float that an integer type has no value for is refused when it is met."""
        return Expr(operands.cast(self, dtype))

    def clip(self, min: Any = None, max: Any = None) -> Expr:
        """Each element, or the bound that it is beyond."""
        return Expr(elementwise.clip(self, min, max))

    def round(self, decimals: int = 0) -> Any:
        """Each element rounded to so many decimals."""
        return np.round(self, decimals)

    def conj(self) -> Expr:
        """The complex conjugate."""
        return Expr(self._unary("conjugate"))

    @property
    def real(self) -> Expr:
        """The real parts."""
        return Expr(self._unary("real"))

    @property
    def imag(self) -> Expr:
        """The imaginary parts."""
        return Expr(self._unary("imag"))

    @property
    def T(self) -> Expr:
        """The axes in reverse order."""
        return self.transpose()

    def transpose(self, *axes: Any) -> Expr:
        """The axes in another order; by default, reversed."""
        return Expr(self._transpose(_shapes.permutation(axes, self.ndim)))

    def reshape(self, *shape: Any) -> Expr:
        """The same elements, in row-major order, in another shape. One length may be -1."""
        return Expr(self._reshape(_shapes.reshaped(shape, self.size)))

    def broadcast(self, shape: ShapeLike) -> Expr:
        """The elements repeated to fill `shape`."""
        return Expr(self._broadcast(_shapes.lengths(shape)))

    def __getitem__(self, key: Any) -> Expr:
        return Expr(self._slice(key))

    def sum(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Any:
        """The sum."""
        return np.sum(self, axis, dtype, keepdims=keepdims)

    def prod(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Any:
        """The product."""
        return np.prod(self, axis, dtype, keepdims=keepdims)

    def mean(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Any:
        """The mean."""
        return np.mean(self, axis, dtype, keepdims=keepdims)

    def var(self, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
        """The variance."""
        return np.var(self, axis, dtype, ddof=ddof, keepdims=keepdims)

    def std(self, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
        """The standard deviation."""
        return np.std(self, axis, dtype, ddof=ddof, keepdims=keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Expr:
        """The minimum."""
        return Expr(reductions.reduce("min", self, axis, keepdims=keepdims))

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Expr:
        """The maximum."""
        return Expr(reductions.reduce("max", self, axis, keepdims=keepdims))

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Expr:
        """The index of the first minimum."""
        return Expr(reductions.reduce("argmin", self, axis, keepdims=keepdims))

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Expr:
        """The index of the first maximum."""
        return Expr(reductions.reduce("argmax", self, axis, keepdims=keepdims))

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Expr:
        """Whether any element is not zero."""
        return Expr(reductions.reduce("any", self, axis, keepdims=keepdims))

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Expr:
        """Whether no element is zero."""
        return Expr(reductions.reduce("all", self, axis, keepdims=keepdims))

    def count_nonzero(self, axis: Axis = None, *, keepdims: bool = False) -> Expr:
        """How many elements are not zero."""
        return Expr(reductions.reduce("count_nonzero", self, axis, keepdims=keepdims))

    def groupby(self, labels: Any, axis: int = 0) -> GroupBy:
        """Groups the indices of an axis by a label for each. Those whose label is missing are left out."""
        from blocktensor._compute.groups import GroupBy

        return GroupBy(self, labels, axis)

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__ = _operators(np.right_shift)
    __lt__ = _operator(np.less)
    __le__ = _operator(np.less_equal)
    __gt__ = _operator(np.greater)
    __ge__ = _operator(np.greater_equal)

    # Left to Python, a comparison with something that is no number would be `True` or `False`, and pass for a mask.
    def __eq__(self, other: object) -> Any:
        return self.__array_ufunc__(np.equal, "__call__", self, other)

    def __ne__(self, other: object) -> Any:
        return self.__array_ufunc__(np.not_equal, "__call__", self, other)

    def __neg__(self) -> Any:
        return np.negative(self)

    def __pos__(self) -> Any:
        return np.positive(self)

    def __abs__(self) -> Any:
        return np.absolute(self)

    def __invert__(self) -> Any:
        return np.invert(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "at" and isinstance(inputs[0], Graph):
            return NotImplemented
        try:
            return Expr(dispatch.ufunc(ufunc, method, inputs, kwargs))
        except NotComputed:
            return dispatch.on_arrays(ufunc.__name__, getattr(ufunc, method), inputs, kwargs)

    def __array_function__(
        self, func: Any, types: Collection[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if func in dispatch.THROUGH_METHODS:
            return func._implementation(*args, **kwargs)
        if func in WRITERS and args and isinstance(args[0], Graph):
            return NotImplemented
        try:
            return Expr(dispatch.function(func, args, kwargs))
        except NotComputed:
            return dispatch.on_arrays(func.__name__, func, args, kwargs)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an expression is not in memory, so an array of it is always a copy")
        return np.asarray(self._read(), dtype)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an expression with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        rows = range(len(self))
        prepared = self.precompute()
        return (prepared[row] for row in rows)

    def item(self) -> Any:
        """Computes its one element, as one of Python's own values."""
        if self.size != 1:
            raise ValueError(f"an expression of shape {self.shape} is not one value; reduce it, as with any() or all()")
        return self._read().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __repr__(self) -> str:
        return f"<blocktensor.Expr shape={self.shape} dtype={self.dtype}>"


def compute(*expressions: Expr) -> tuple[Any, ...]:
    """The `result()` of each expression. They see the same versions, and reductions of the same axes share one pass."""
    return tuple(Expr(graph).result() for graph in Graph._precompute_all(expressions))
