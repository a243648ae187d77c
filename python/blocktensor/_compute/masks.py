"""An expression between the brackets of a view."""

from __future__ import annotations

from typing import Any

from blocktensor._compute.expr import Expr

# A mask of more elements than this is not held as a byte for each.
MOST_FLAGS = 1 << 28


def as_index(key: Expr, shape: tuple[int, ...]) -> Any:
    """The expression as an array; or if it is a sparse or huge mask, the coordinates that it selects."""
    if key.dtype.kind != "b" or key.ndim == 0 or key.shape != shape[: key.ndim]:
        return key._read()
    mask = key.precompute()
    return tuple(mask.to_coo()[0]) if mask.size > MOST_FLAGS or mask._is_sparse() else mask._read()
