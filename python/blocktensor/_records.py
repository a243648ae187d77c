"""Plain results. The native module makes them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from blocktensor._native import View


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Part:
    """A piece of a view. The pieces tile it exactly: `out[part.out_selection] = part.view.result()`."""

    __module__ = "blocktensor"

    view: View
    out_selection: tuple[Any, ...]
    is_complete: bool
    """Whether it covers the whole of its cell of the tensor."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CommitInfo:
    """One line of a log. That of a group has no shape and no nonzeros."""

    __module__ = "blocktensor"

    version: int
    time: datetime
    """By its writer's clock. Only versions give the order."""
    shape: tuple[int, ...]
    nnz: int
    members: int = 0
    """How many members the store had, at any depth."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """An element that differs, bit for bit, between two versions."""

    __module__ = "blocktensor"

    coord: tuple[int, ...]
    old: np.generic
    new: np.generic


class _Findings:
    """A report that is true if it lists no damage."""

    __slots__ = ()

    damage: tuple[Exception, ...]

    @property
    def is_sound(self) -> bool:
        """Whether nothing is wrong."""
        return not self.damage

    def __bool__(self) -> bool:
        return self.is_sound


@dataclass(frozen=True, slots=True, kw_only=True)
class Report(_Findings):
    """What `verify` checked, and an exception for each piece of damage. It is true if there is none."""

    __module__ = "blocktensor"

    versions: int
    blocks: int
    damage: tuple[Exception, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RepairReport(_Findings):
    """What `repair` did, and an exception for each thing that it could not repair. It is true if there is none."""

    __module__ = "blocktensor"

    repaired: int
    """How many damaged blocks, index pages and records were replaced."""
    bytes: int
    """The stored bytes that were taken from the replica."""
    rolled_back_to: int | None
    """Set if the head was lost. The store is then at this version of the replica, and any later commit is gone."""
    tags_replaced: bool
    """Whether the tags and the count of versions to keep were lost, and are now the replica's."""
    damage: tuple[Exception, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class SalvageReport(_Findings):
    """An exception for each thing that `salvage` could not copy. It is true if there is none."""

    __module__ = "blocktensor"

    version: int
    """The number that the copied version has in the source."""
    damage: tuple[Exception, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncReport:
    """What `sync` sent, or in a dry run would send."""

    __module__ = "blocktensor"

    version: int
    """The number of the replica's newest version afterwards."""
    versions: int
    """How many versions the replica gained."""
    blocks: int
    bytes: int
    """The stored bytes of those blocks and of attributes. The index over them comes on top."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """Counts of what a handle and its views have read and written."""

    __module__ = "blocktensor"

    blocks_read: int
    pages_read: int
    bytes_read: int
    blocks_written: int
    bytes_written: int
    cache_hits: int
    syncs: int


@dataclass(frozen=True, slots=True, kw_only=True)
class MemberInfo:
    """What `Group.walk` says of one member."""

    __module__ = "blocktensor"

    path: str
    kind: Literal["dense", "sparse", "text", "group"]
    shape: tuple[int, ...]
    dtype: str | None
    """NumPy's name for the type; "text" for a text column, and None for a group."""
    dims: tuple[str | None, ...] | None
    nnz: int
    """How many of its elements are not zero, or of its strings not empty."""
    stored_bytes: int
    """It may share some of them with other members."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MemberDiff:
    """How one member differs between two versions."""

    __module__ = "blocktensor"

    path: str
    """From what was compared. It is empty for that itself."""
    old: MemberInfo | None
    """None if it has been added."""
    new: MemberInfo | None
    """None if it has been removed."""
    attributes: tuple[str, ...]
    """The names of those that have been added, removed or changed."""
    elements: int | None
    """How many differ, bit for bit. It is None for a group, and where the type, the rank or the fill value differs."""
