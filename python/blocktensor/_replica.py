"""Backups and replicas."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from blocktensor import _native
from blocktensor._create import Location, Place, StorageOptions, place
from blocktensor._group.group import Group
from blocktensor._group.text import TextColumn
from blocktensor._native import Budget, Snapshot, Tensor

if TYPE_CHECKING:
    from blocktensor._records import MemberDiff, RepairReport, SalvageReport, SyncReport

Comparable = Location | Tensor | Snapshot | TextColumn | Group


def _place(
    location: Location,
    shared: StorageOptions | None,
    own: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
    overwrite: bool = False,
) -> Place:
    """One of two places. The options that they share are only for one in an object store."""
    is_url = isinstance(location, str) and "://" in location
    options = shared if own is None and is_url else own
    return place(location, options, memory, lock_timeout, overwrite=overwrite)


def sync(
    source: Location,
    target: Location,
    *,
    force: bool = False,
    dry_run: bool = False,
    storage_options: StorageOptions | None = None,
    source_storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> SyncReport:
    """Creates or updates a replica of a tensor or a group, with its retained versions and its tags.

    It sends only the blocks that the replica lacks, and checks each on the way. The source may be in use. The replica
    is an ordinary store, and goes from its old state to the new at once or not at all.

    Args:
        force: Replace the store at `target`, be it damaged or another altogether, by a fresh copy.
        dry_run: Only count what would be sent.
        storage_options: For whichever of the two is in an object store.
        source_storage_options: For the source, if it needs others than the target.

    Raises:
        FileExistsError: The target has commits or tags of its own, or is anything but a replica of the source.
        CorruptError: Something that must be sent is damaged.
    """
    return _native.sync(
        _place(source, storage_options, source_storage_options),
        _place(target, storage_options, None, memory, lock_timeout),
        bool(force),
        bool(dry_run),
    )


def repair(
    location: Location,
    source: Location,
    *,
    storage_options: StorageOptions | None = None,
    source_storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> RepairReport:
    """Replaces what is damaged or missing at `location` with copies from `source`, a replica of it.

    What cannot be repaired stays as it is, and is in the report. The options are those of `sync`.

    Raises:
        ValueError: The head is lost, and nothing in the store shows that `source` is its replica.
    """
    return _native.repair(
        _place(location, storage_options, None, memory, lock_timeout),
        _place(source, storage_options, source_storage_options),
    )


def salvage(
    source: Location,
    target: Location,
    *,
    version: int | str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
    source_storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> SalvageReport:
    """Copies all that can still be read of one version of a damaged store, by default the newest, to a new store.

    In the copy a lost region holds the fill value, so keep the report, which lists each. The options are those of
    `sync`.
    """
    return _native.salvage(
        _place(source, storage_options, source_storage_options),
        _place(target, storage_options, None, memory, lock_timeout, overwrite),
        version,
    )


def diff(old: Comparable, new: Comparable, *, storage_options: StorageOptions | None = None) -> list[MemberDiff]:
    """Lists the members whose type, shape, dims, fill value, attributes or values differ, by path.

    Each side is a tensor, a text column, a group, a snapshot of one, or a location. It reads only the blocks that
    differ. `Snapshot.diff` gives the elements themselves.
    """

    def side(given: Comparable) -> object:
        if isinstance(given, TextColumn):
            return given._handle
        if isinstance(given, Tensor | Snapshot | Group):
            return given
        if isinstance(given, str | os.PathLike):
            return _place(given, storage_options)
        raise TypeError(f"diff compares whole tensors, text columns, groups or locations, not {type(given).__name__}")

    return _native.diff(side(old), side(new))
