"""How a view answers Python's and NumPy's protocols."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from blocktensor._native import View

BATCH_BYTES = 4 << 20
LAYER_BYTES = 64 << 20


class ViewAdapter:
    """Describes itself as its view does. A subclass says what a slice is, and Dask then takes it for an array."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.shape = view.shape
        self.dtype = view.dtype
        self.ndim = view.ndim


def to_array(view: View, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    if copy is False:
        raise ValueError("a tensor is on storage, so an array of it is always a copy")
    return np.asarray(view.result(), dtype)


def rows(view: View) -> Iterator[Any]:
    """The rows of one version, read many at a time."""
    if view.ndim == 0:
        raise TypeError("a view with no axes cannot be iterated")
    view = view.pinned()
    count = view.shape[0]
    row_bytes = max(1, view.nbytes // max(1, count))
    step = max(1, BATCH_BYTES // row_bytes)
    # Batches of whole layers of tiles read each tile once.
    layer = view._chunk_grid().block_shape()[0]
    if layer * row_bytes <= LAYER_BYTES:
        step = max(layer, step - step % layer)
    return (row for start in range(0, count, step) for row in view[start : start + step])


def truth(view: View) -> bool:
    if view.size != 1:
        raise ValueError(f"the truth of a view of shape {view.shape} is ambiguous; test its size, or read it")
    return bool(view.result())
