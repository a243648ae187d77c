"""To and from the arrays of SciPy and pydata sparse. Neither is imported unless it is asked for."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blocktensor._native import Graph, View


def is_sparse(value: object) -> bool:
    # Nobody can hold an array of a library that has not been imported.
    return _is_scipy(value) or isinstance(value, getattr(sys.modules.get("sparse"), "SparseArray", ()))


def _is_scipy(value: object) -> bool:
    scipy = sys.modules.get("scipy.sparse")
    return scipy is not None and bool(scipy.issparse(value))


def elements(array: Any) -> tuple[Sequence[NDArray[Any]], NDArray[Any]]:
    """The columns of coordinates, and the values. Those at one coordinate are to be added up."""
    if not _is_scipy(array):
        if array.fill_value != 0:
            raise ValueError(f"a sparse array must have the fill value 0, not {array.fill_value}")
        coo = array.asformat("coo")
        return list(coo.coords), coo.data
    coo = array.tocoo(copy=False)
    return getattr(coo, "coords", None) or (coo.row, coo.col), coo.data


def _check_shape(shape: tuple[int, ...]) -> None:
    if not shape or max(shape) >= 2**63:
        raise ValueError(f"SciPy has no sparse array of shape {shape}; use to_coo()")


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "mM":
        raise TypeError(f"SciPy has no sparse array of {values.dtype}; use to_coo()")
    # SciPy has no narrower float, and this one loses nothing.
    return values.astype(np.float32) if values.dtype.name.startswith(("float8", "float16", "bfloat16")) else values


def _index_type(shape: tuple[int, ...], count: int) -> type[np.integer[Any]]:
    """The type for the indices of `count` nonzeros. scikit-learn takes only the narrow one."""
    return np.int32 if max(*shape, count) < 2**31 else np.int64


def csr_array(values: NDArray[Any], columns: NDArray[Any], offsets: NDArray[Any], shape: tuple[int, ...]) -> Any:
    """Wraps the arrays that the engine has built. Those of the types that SciPy wants are not copied."""
    import scipy.sparse

    _check_shape(shape)
    index_type = _index_type(shape, len(values))
    columns = columns.astype(index_type, copy=False)
    offsets = offsets.astype(index_type, copy=False)
    matrix = scipy.sparse.csr_array((_widened(values), columns, offsets), shape=shape)
    matrix.has_canonical_format = True
    return matrix


def to_scipy(view: View, format: str | None) -> Any:
    view = view.lazy[...]  # Unlike a tensor, this keeps its shape if another thread appends.
    _check_shape(view.shape)
    if view.ndim == 2 and (format or "csr") == "csr":
        return csr_array(*view._to_csr(), view.shape)
    return of_nonzeros(view, format or "coo")


def of_nonzeros(source: View | Graph, format: str) -> Any:
    import scipy.sparse

    _check_shape(source.shape)
    coords, values = source.to_coo(index_dtype=_index_type(source.shape, 0))
    coords = coords.astype(_index_type(source.shape, len(values)), copy=False)
    coo = scipy.sparse.coo_array((_widened(values), tuple(coords)), shape=source.shape)
    coo.has_canonical_format = True
    return coo.asformat(format)
