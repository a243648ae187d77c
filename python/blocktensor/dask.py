"""Tensors as Dask arrays, and Dask arrays stored with one commit.

Workers open the tensor for themselves, so they must reach its location, and have any credentials in their
environment.
"""

from __future__ import annotations

import math
import uuid
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.utils import parse_bytes

from blocktensor import _jobs, _sources
from blocktensor._native import ChangeSet, Session, View
from blocktensor._protocols import ViewAdapter

__all__ = ["from_tensor", "store"]

# No view has more.
MOST_POSITIONS = 2**128 - 1


def from_tensor(view: View, chunks: Any = None) -> da.Array:
    """A Dask array of the version that `view` shows now, named by its fingerprint.

    The chunks of a sparse tensor are `sparse.COO` arrays, which need the package `sparse`.

    Args:
        view: A tensor, a snapshot or a view.
        chunks: In any form that Dask takes. By default they follow the blocks, and hold about as many bytes as
            Dask's setting `array.chunk-size` asks for.
    """
    if not isinstance(view, View):
        raise TypeError(f"expected a tensor or a view, not {type(view).__name__}")
    view = view.pinned()
    if chunks is None:
        chunks = view._chunk_grid().chunks(_positions_in(view, parse_bytes(dask.config.get("array.chunk-size"))))
    chunks = da.core.normalize_chunks(chunks, view.shape, dtype=view.dtype)
    name = f"blocktensor-{view.fingerprint}-{tokenize(chunks)}"
    meta: Any = np.empty((0,) * view.ndim, view.dtype)
    if view.sparse:
        import sparse

        meta = sparse.zeros(meta.shape, view.dtype)
    return da.from_array(_Sparse(view) if view.sparse else view, chunks, name, asarray=False, fancy=False, meta=meta)


def _positions_in(view: View, chunk_bytes: int) -> int:
    if not view.sparse:
        return chunk_bytes // view.dtype.itemsize
    nonzeros = chunk_bytes // (view.dtype.itemsize + 8 * view.ndim)
    tensor = view.tensor
    return min(MOST_POSITIONS, nonzeros * math.prod(tensor.shape) // max(1, tensor.nnz))


class _Sparse(ViewAdapter):
    """A view whose slices are sparse arrays."""

    def __getitem__(self, key: Any) -> Any:
        import sparse

        part = self.view.lazy[key]
        if part.ndim == 0:
            return part.result()[()]
        coords, values = part.to_coo()
        return sparse.COO(coords, values, part.shape, has_duplicates=False, sorted=True)


def store(
    array: da.Array,
    target: View,
    *,
    lifetime: timedelta | None = None,
    compute_options: Mapping[str, Any] | None = None,
) -> int:
    """Computes `array`, writes it to `target` in one commit, and returns the number of that version.

    Each task prepares a change set, without a lock. Until the commit nothing changes, so `array` may be computed from
    `target`, a task may run twice, and a job that fails leaves the tensor as it was. Chunks can have any shape,
    though this process must merge the blocks that they share.

    Args:
        array: Its chunks may be NumPy, SciPy or pydata sparse arrays.
        target: A tensor or a view, of the same shape.
        lifetime: How long the job may take; by default 24 hours.
        compute_options: Passed to `dask.compute`, such as `scheduler` or `retries`.

    Raises:
        ConflictError: Another writer changed some of the same elements meanwhile.
        OutdatedError: The job outlasted `lifetime`.
    """
    if not isinstance(array, da.Array):
        raise TypeError(f"expected a Dask array, not {type(array).__name__}")
    if any(math.isnan(length) for length in array.shape):
        raise ValueError("the array's chunks have unknown sizes; call its compute_chunk_sizes() first")

    def run(session: Session) -> list[ChangeSet]:
        if array.shape != target.shape:
            raise ValueError(f"an array of shape {array.shape} cannot be stored in shape {target.shape}")
        # As a key of its own, the target is opened once by each worker and not once by each task.
        shared = dask.delayed(target, name=f"blocktensor-target-{uuid.uuid4().hex}", traverse=False)
        prepare = dask.delayed(_jobs.prepare, pure=False)
        pairs = zip(_sources.chunk_boxes(array.chunks), array.to_delayed().flat, strict=True)
        tasks = (prepare(shared, session, key, chunk) for key, chunk in pairs)
        return list(dask.compute(*tasks, **(compute_options or {})))

    return _jobs.commit(target, lifetime, run)
