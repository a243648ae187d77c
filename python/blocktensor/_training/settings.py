"""Checks a loader's arguments, and finds those that the environment supplies."""

from __future__ import annotations

import math
import os
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from blocktensor._native import View
from blocktensor._shapes import whole_number

Share: TypeAlias = tuple[int, int]
"""Which part, and of how many."""

WHOLE: Share = (0, 1)

_CHUNK_BYTES = 1 << 20
_MOST_CHUNK_ROWS = 4096
_CHUNKS_IN_A_BUFFER = 48  # Two such buffers fit the default read-ahead.


@dataclass(frozen=True, slots=True)
class Settings:
    """All that the native module needs, besides the sources and the ids."""

    batch_size: int
    seed: int | None
    """None if there is no shuffle."""
    chunks: tuple[int, int] | None
    """The rows in a chunk and in a buffer, if chunks are shuffled."""
    rank: Share
    pad: bool
    drop_last: bool
    dense: bool
    read_ahead: int | None
    splits: tuple[tuple[Share, bool], ...] = ()
    """Each part, and whether it is as large as its siblings."""
    worker: Share = WHOLE


def seed_or_random(seed: int | None, world_size: int) -> int:
    if seed is not None:
        return whole_number("seed", seed)
    if world_size > 1:
        raise ValueError(f"a seed is needed, since the {world_size} ranks must all draw the same order")
    return secrets.randbits(53)  # Any reader of JSON keeps that many.


def rank_share(rank: int | None = None, world_size: int | None = None) -> Share:
    """What is missing comes from `torch.distributed`, or else from `RANK` and `WORLD_SIZE`."""
    found: tuple[int | None, int | None] = (None, None)
    if rank is None or world_size is None:
        # Nobody can have started a process group without importing this.
        group = sys.modules.get("torch.distributed")
        if group is not None and group.is_available() and group.is_initialized():
            found = group.get_rank(), group.get_world_size()
        else:
            found = _from_environment("RANK"), _from_environment("WORLD_SIZE")
    return _share(("rank", "world_size"), (rank, world_size), found)


def worker_share(worker_id: int | None = None, n_workers: int | None = None) -> Share:
    """What is missing comes from the `DataLoader` whose worker this process is."""
    data = sys.modules.get("torch.utils.data")
    worker = data.get_worker_info() if data else None
    found = (worker.id, worker.num_workers) if worker else (None, None)
    return _share(("worker_id", "n_workers"), (worker_id, n_workers), found)


def _from_environment(name: str) -> int | None:
    text = os.environ.get(name)
    try:
        return int(text) if text else None
    except ValueError:
        raise ValueError(f"the environment variable {name} must be an integer, not {text!r}") from None


def _share(names: tuple[str, str], given: Sequence[int | None], found: Sequence[int | None]) -> Share:
    index, count = (other if own is None else own for own, other in zip(given, found, strict=True))
    count = 1 if count is None else whole_number(names[1], count, 1)
    if (given[0] is None and given[1] == 1) or (index is None and count == 1):
        return WHOLE
    if index is None:
        raise ValueError(f"{names[1]} is {count}, so {names[0]} is needed too")
    if (index := whole_number(names[0], index)) >= count:
        raise ValueError(f"{names[0]} must be less than {names[1]}, which is {count}, not {index}")
    return index, count


def chunk_sizes(views: Sequence[View], chunk_rows: int | None, buffer_rows: int | None) -> tuple[int, int]:
    """The defaults decide the order, so they depend on the data alone, and must never change."""
    if chunk_rows is None:
        chunk_rows = min(max(1, _CHUNK_BYTES // max(1, sum(map(_row_bytes, views)))), _MOST_CHUNK_ROWS)
    chunk_rows = whole_number("chunk_rows", chunk_rows, 1, bits=56)
    default = _CHUNKS_IN_A_BUFFER * chunk_rows
    return chunk_rows, whole_number("buffer_rows", default if buffer_rows is None else buffer_rows, 1)


def _row_bytes(view: View) -> int:
    elements = math.prod(view.shape[1:])
    if view.sparse and view.ndim == 2:
        return 32 * min(elements, view.tensor.nnz // max(1, view.shape[0]))
    return elements * view.dtype.itemsize
