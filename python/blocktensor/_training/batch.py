"""What a loader hands out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Batch(NamedTuple):
    """Some rows of an epoch. The arrays are yours to keep and to change."""

    ids: Any
    """The index of each row in the source."""
    data: Any
    """An array, or a SciPy CSR array for a sparse matrix; or a dict of those, if the source is a dict."""


@dataclass(frozen=True, slots=True)
class LoaderStats:
    """What one pass of a loader has delivered, and how many seconds that took."""

    batches: int = 0
    rows: int = 0
    total_time: float = 0.0
    wait_time: float = 0.0
    """The part of the total in which the loop waited for a batch."""


def csr(values: NDArray[Any], columns: NDArray[Any], offsets: NDArray[Any], shape: tuple[int, int]) -> Any:
    try:
        import scipy.sparse
    except ImportError as error:
        raise ImportError("batches of a sparse matrix need SciPy; install it, or pass dense=True") from error
    if shape[1] >= 2**63:
        raise ValueError(f"SciPy has no sparse array of shape {shape}")
    if values.dtype.name in ("float16", "bfloat16"):
        values = values.astype(np.float32)  # SciPy has no narrower float, and this one loses nothing.
    matrix = scipy.sparse.csr_array((values, columns, offsets), shape=shape)
    matrix.has_canonical_format = True
    return matrix


def rows(data: Any) -> Any:
    """An iterator over the rows of a batch's data."""
    if isinstance(data, dict):
        return (dict(zip(data, row, strict=True)) for row in zip(*map(rows, data.values()), strict=True))
    return iter(data)
