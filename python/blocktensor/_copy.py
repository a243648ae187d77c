"""Fills a new tensor from any array, a piece at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from blocktensor import _native, _shapes, _sources, _sparse
from blocktensor._native import Graph, Schema, Transaction, View
from blocktensor._sources import Box, Contents

if TYPE_CHECKING:
    from blocktensor._create import Blocking

PIECE_BYTES = 32 << 20


class Misdeclared(Exception):
    """The source has yielded something else than was expected, so the copy must start again."""


class Destination(Protocol):
    """Where a new tensor goes."""

    def start(self, schema: Schema) -> Transaction:
        """Makes an empty tensor, in place of any that it has made before."""


def copy(destination: Destination, data: Any, dtype: DTypeLike | None, blocks: Blocking) -> Transaction:
    """Starts a tensor that suits `data`, and fills it."""
    if isinstance(data, View):
        new = destination.start(Schema.like(data, data._dtype_name() if dtype is None else dtype, blocks))
        fill(new, data, is_sparse=data.sparse)
        return new

    if isinstance(data, Graph):
        return evaluate(destination, data, dtype, blocks)
    if not _sources.can_be_sliced(data) and not _sparse.is_sparse(data):
        data = _sources.to_array(data, None if dtype is None else _native.numpy_dtype(dtype))
    expected = Expected(_sources.contents(data), is_type_chosen=dtype is not None)
    shape = _shapes.lengths(data.shape)
    # The type only ever widens after the first piece, so this ends.
    while True:
        is_sparse = expected.contents.is_sparse
        new = destination.start(Schema(shape, expected.contents.dtype if dtype is None else dtype, blocks, is_sparse))
        with contextlib.suppress(Misdeclared):
            fill(new, data, is_sparse=is_sparse, expected=expected)
            return new


def evaluate(destination: Destination, expression: Any, dtype: DTypeLike | None, blocks: Blocking) -> Transaction:
    """Starts a tensor that suits an expression, and computes that into it."""
    prepared = (expression if dtype is None else expression.astype(dtype)).precompute()
    new = destination.start(Schema.like(prepared, prepared.dtype, blocks))
    new[...] = prepared
    return new


def fill(new: Transaction, data: Any, *, is_sparse: bool, expected: Expected | None = None) -> None:
    """Writes `data`, whose pieces are sparse arrays if it `is_sparse`, to an empty tensor that has its shape."""
    if _sparse.is_sparse(data):
        _clear(new, ...)
        new.write_coo(*_sparse.elements(data))
    elif isinstance(data, View) or (isinstance(data, np.ndarray) and data.dtype == new.dtype):
        new[...] = data
    else:
        for box, piece in _sources.sparse_pieces(data, PIECE_BYTES) if is_sparse else _dense_pieces(new, data):
            values = _sources.load(piece)
            if expected is not None:
                expected.check(Contents.of(values))
            if not isinstance(piece, np.ndarray | np.generic) and not _sparse.is_sparse(values):
                _sources.check_not_missing(values, new.dtype)
            _write_piece(new, box, values)


@dataclass
class Expected:
    """What a source is taken to hold, which its pieces may correct."""

    contents: Contents
    is_type_chosen: bool
    is_confirmed: bool = False

    def check(self, found: Contents) -> None:
        """Raises `Misdeclared` if the first piece differs, or a later one needs a wider type."""
        contents = self.contents
        if not self.is_confirmed:
            contents = found
        elif not self.is_type_chosen:
            contents = contents._replace(dtype=_common_type(contents.dtype, found.dtype))
        if self.is_type_chosen:
            contents = contents._replace(dtype=self.contents.dtype)
        self.is_confirmed = True
        if contents != self.contents:
            self.contents = contents
            raise Misdeclared


def _common_type(one: np.dtype[Any], other: np.dtype[Any]) -> np.dtype[Any]:
    common = np.promote_types(one, other)
    # NumPy would round a 64-bit integer to a float.
    if common.kind not in "iu" and any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in (one, other)):
        raise ValueError(f"the source gave {one} and then {other}; pass the dtype to store them as")
    return common


def _clear(new: Transaction, key: Any) -> None:
    """Writes the zeros that a sparse array leaves out, unless they are the fill value."""
    if any(np.asarray(new.fill_value).tobytes()):
        new[key] = 0


def _write_piece(new: Transaction, box: Box, values: Any) -> None:
    ranges = [range(length)[side] for length, side in zip(new.shape, box, strict=True)]
    shape = tuple(indices.stop - indices.start for indices in ranges)
    if values.shape != shape:
        raise ValueError(f"the source gave values of shape {values.shape} for a region of shape {shape}")
    if _sparse.is_sparse(values):
        columns, nonzeros = _sparse.elements(values)
        _clear(new, box)
        new.write_coo([column + np.int64(at.start) for column, at in zip(columns, ranges, strict=True)], nonzeros)
    else:
        new[box] = values


def _dense_pieces(new: Transaction, data: Any) -> Iterator[tuple[Box, Any]]:
    chunks = new._chunk_grid().chunks(PIECE_BYTES // new.dtype.itemsize)
    boxes = () if 0 in new.shape else _sources.chunk_boxes(chunks)
    return ((box, data[box]) for box in boxes)
