"""Fills a new tensor from any array, a piece at a time."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from blocktensor import _chunks, _sparse
from blocktensor._native import Transaction, View

PIECE_BYTES = 32 << 20


def dtype_of(data: Any) -> DTypeLike:
    if isinstance(data, View):
        return data._dtype_name()
    try:
        dtype: np.dtype[Any] = np.dtype(data.dtype)
    except TypeError:
        # Another library's type, such as PyTorch's. Its arrays know what they become.
        dtype = np.asarray(data[(slice(0, 0),) * len(data.shape)]).dtype
    return dtype


def attributes_of(view: View) -> dict[str, Any]:
    return dict(json.loads(view._attributes()))


def fill(new: Transaction, data: Any) -> None:
    """Writes `data` to a tensor of zeros that has its shape."""
    if _sparse.is_sparse(data):
        new.write_coo(*_sparse.elements(data, new.dtype))
    elif isinstance(data, View | np.ndarray) and data.dtype == new.dtype:
        new[...] = data
    elif isinstance(data, View) and data.sparse:
        for coords, values in data.coo_batches():
            new.write_coo(coords, values)
    else:
        shape = new.shape
        for piece in _pieces(shape, new._tile() or [1] * len(shape), PIECE_BYTES // new.dtype.itemsize):
            values = data[piece]
            if _sparse.is_sparse(values):
                columns, values = _sparse.elements(values, new.dtype)
                new.write_coo([axis + np.int64(side.start) for axis, side in zip(columns, piece, strict=True)], values)
            else:
                new[piece] = np.asarray(values)


def _pieces(shape: Sequence[int], tile: Sequence[int], elements: int) -> Iterator[tuple[slice, ...]]:
    """Cuts `shape` into boxes of whole tiles that hold about `elements`, filling the last axes first."""
    sides = _chunks.grown(tile, shape, reversed(range(len(shape))), elements)
    starts = (range(0, length, side) for length, side in zip(shape, sides, strict=True))
    for corner in itertools.product(*starts):
        yield tuple(slice(at, min(at + side, length)) for at, side, length in zip(corner, sides, shape, strict=True))
