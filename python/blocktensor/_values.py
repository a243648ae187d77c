"""Casts what is written to the tensor's type, by NumPy's rules for assignment. What fits is not copied."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blocktensor import _copy, _native, _sparse
from blocktensor._create import Blocking, Place
from blocktensor._native import View


def prepare(value: Any, dtype: np.dtype[Any]) -> NDArray[Any] | View:
    """The right-hand side of an assignment, as an array or a view of type `dtype`."""
    if isinstance(value, int | float | complex | np.generic):
        # Assignment refuses some scalars that a conversion would wrap round.
        scalar = np.empty((), dtype)
        scalar[()] = value
        return scalar
    if isinstance(value, View):
        return value if value.dtype == dtype else _cast_view(value.pinned(), dtype)
    if _sparse.is_sparse(value):
        return _staged(None, value, dtype, sparse=True)
    return _cast(value, dtype)


def _staged(place: Place | None, value: Any, dtype: np.dtype[Any], sparse: bool) -> View:
    """A copy in a tensor of its own, which the engine can broadcast and assign without making it dense."""
    with _native.build(place, value.shape, dtype, Blocking(sparse)) as new:
        _copy.fill(new, value)
        return new._finish()


def _cast_view(view: View, dtype: np.dtype[Any]) -> View:
    """A copy of another type: in memory if it is small, or else in a folder that lasts as long as it does."""
    count = min(view.size, view.tensor.nnz) if view.sparse else view.size
    if count * dtype.itemsize <= _copy.PIECE_BYTES:
        return _staged(None, view, dtype, view.sparse)
    folder = tempfile.mkdtemp(prefix="blocktensor-")
    try:
        copy = _staged((folder, {}, None), view, dtype, view.sparse)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(copy, _remove, folder, os.getpid())
    return copy


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _cast(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.asarray(value) if isinstance(value, np.ndarray) else np.asarray(value, dtype)
    if array.size == 0:
        return np.empty(array.shape, dtype)
    # A broadcast array can be far larger than its memory.
    distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    if dtype.kind == "b" and array.dtype == dtype and distinct.view(np.uint8).max() > 1:
        distinct = distinct.view(np.uint8)  # NumPy lets any byte but 0 stand for True.
    elif array.dtype == dtype and array.flags.aligned and not any(step % dtype.itemsize for step in array.strides):
        return array
    return np.broadcast_to(distinct.astype(dtype), array.shape)


def prepare_coo(coords: Any, values: Any, dtype: np.dtype[Any]) -> tuple[list[NDArray[np.uint64]], NDArray[Any]]:
    """The arguments of `write_coo`, as contiguous columns."""
    columns = [_column(axis, column) for axis, column in enumerate(coords)]
    values = _cast(values, dtype)
    if values.ndim == 0:
        values = np.broadcast_to(values, len(columns[0]) if columns else 1)
    if values.ndim != 1:
        raise ValueError(f"values must have one axis, not shape {values.shape}")
    return columns, np.ascontiguousarray(values)


def _column(axis: int, indices: Any) -> NDArray[np.uint64]:
    column = np.asarray(indices)
    if column.ndim != 1:
        raise ValueError(f"coords must have shape (ndim, n), but its entry for axis {axis} has shape {column.shape}")
    if column.size == 0:
        return np.empty(0, np.uint64)
    if column.dtype.kind not in "iu":
        raise TypeError(f"coords must be integers, not {column.dtype}")
    if column.dtype.kind == "i" and (lowest := column.min()) < 0:
        raise IndexError(f"index {lowest} is out of bounds for axis {axis}: coords do not count from the end")
    return np.require(column.view(np.uint64) if column.dtype == np.int64 else column, np.uint64, ["C", "A"])
