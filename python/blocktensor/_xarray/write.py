"""Writes a data set or a tree of them, as one commit."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal

import xarray as xr

from blocktensor._create import Compression, Location, StorageOptions
from blocktensor._files import job, labelled
from blocktensor._group.create import commit_at
from blocktensor._group.group import Group
from blocktensor._group.transaction import GroupTransaction
from blocktensor._native import Budget
from blocktensor._xarray import copies, create
from blocktensor._xarray.copies import Copy
from blocktensor._xarray.sources import Content
from blocktensor._xarray.stored import Stored

Contents = dict[str, Content]


def write(
    data: Any,
    location: Location | Group,
    *,
    group: str | None = None,
    append_dim: str | None = None,
    region: Mapping[str, slice | Literal["auto"]] | Literal["auto"] | None = None,
    update: bool = False,
    overwrite: bool = False,
    allow_rounding: bool = False,
    encoding: Mapping[str, Mapping[str, Any]] | None = None,
    compression: Compression | None = None,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> Group:
    """Writes all the variables in one commit or none, a piece at a time, and returns the group that holds them.

    By default the group must be new, or have no arrays yet. At most one of `append_dim`, `region`, `update` and
    `overwrite` says otherwise. After a conflict with another writer, the write runs again.

    Args:
        data: A `Dataset` or a `DataTree`, in memory, lazily indexed or backed by Dask.
        location: A path or a URL, or an open group.
        group: The path of a subgroup to write to.
        append_dim: Adds to the end of this dimension. Variables without it must equal the stored ones.
        region: Replaces part of the stored variables: a slice for each dimension, or "auto" to find it by its labels.
        update: Adds variables and attributes, replaces those of the same names, and keeps the others.
        overwrite: Replaces all that is in the group, as a new version.
        allow_rounding: Lets an append or a region round values to the stored type or packing, and not refuse them.
        encoding: For each new variable, xarray's keys such as `dtype`, `units` and `scale_factor`, and our `tile`,
            `block_size` and `compression`. For a tree, that for each path.
        compression: That of the new variables.
        storage_options: As for `blocktensor.open_group`, as are `memory` and `lock_timeout`.

    Raises:
        FileExistsError: The group has arrays, and nothing says what to do with them.
        ValueError: A variable does not suit the stored one, or has a value that its encoding cannot hold.
    """
    changes_part = append_dim is not None or region is not None
    if sum([append_dim is not None, region is not None, bool(update), bool(overwrite)]) > 1:
        raise ValueError("only one of append_dim, region, update and overwrite can be given")
    if changes_part and (encoding or compression):
        raise ValueError("an append or a region keeps the stored encoding and compression")
    if allow_rounding and not changes_part:
        raise ValueError(
            "allow_rounding is for an append or a region; new variables are rounded as their encoding says"
        )
    exact = not allow_rounding
    base = (group or "").strip("/")
    contents = {labelled.joined(base, path): content for path, content in _contents(data, encoding or {}).items()}
    piece_bytes = job.piece_bytes(memory)

    def attempt(txn: GroupTransaction) -> None:
        if append_dim is not None:
            work = _append(txn, contents, append_dim, exact, piece_bytes)
        elif region is not None:
            work = _write_region(txn, contents, region, exact, piece_bytes)
        else:
            if overwrite:
                _clear(txn, base)
            work = _add(txn, contents, update, compression, piece_bytes)
        copies.run(work, piece_bytes)

    if isinstance(location, Group):
        if storage_options is not None or lock_timeout is not None:
            raise ValueError("an open group keeps its own storage_options and lock_timeout")
        root = location
        root.retry(attempt)
    else:
        root = commit_at(
            os.path.expanduser(location), attempt, storage_options, memory, lock_timeout, may_create=not changes_part
        )
    written: Group = root[base] if base else root
    return written


def _contents(data: Any, encoding: Mapping[str, Any]) -> Contents:
    if isinstance(data, xr.Dataset):
        return {"": Content.of(data, encoding)}
    if not isinstance(data, xr.DataTree):
        raise TypeError(f"expected a Dataset or a DataTree, not {type(data).__name__}; a DataArray has to_dataset()")
    nodes = {"" if node is data else node.relative_to(data): node for node in data.subtree}
    encodings = {path.strip("/"): given for path, given in encoding.items()}
    if unknown := sorted(encodings.keys() - nodes.keys()):
        raise KeyError(f"the encoding names {unknown}, which are not groups of the tree")
    return {
        path: Content.of(node.to_dataset(inherit=node is data), encodings.get(path, {})) for path, node in nodes.items()
    }


def _group_at(txn: GroupTransaction, path: str) -> GroupTransaction:
    found = txn.get(path) if path else txn
    if found is None:
        raise FileNotFoundError(f"there is no group {path!r}")
    if not isinstance(found, GroupTransaction):
        raise FileExistsError(f"{path!r} is an array, not a group")
    return found


def _ancestors(path: str) -> list[str]:
    """The groups above one, the nearest first."""
    names = path.split("/") if path else []
    return ["/".join(names[:depth]) for depth in reversed(range(len(names)))]


def _clear(txn: GroupTransaction, path: str) -> None:
    if not path:
        for name in list(txn):
            del txn[name]
        txn.attrs.clear()
    elif path in txn:
        del txn[path]


def _add(
    txn: GroupTransaction, contents: Contents, update: bool, compression: Compression | None, piece_bytes: int
) -> list[Copy]:
    work = []
    for path, content in contents.items():
        group = txn.create_group(path) if path and path not in txn else _group_at(txn, path)
        if not update and (labelled.arrays(group) or any(name in group for name in content.variables)):
            raise FileExistsError(
                f"the group {'/' + path!r} already has variables; pass append_dim, region, update or overwrite"
            )
        inherited: dict[str, int] = {}
        for above in _ancestors(path):
            inherited = (contents[above].sizes if above in contents else {}) | inherited
        work += create.add(group, content, inherited, compression, piece_bytes)
    return work


def _append(txn: GroupTransaction, contents: Contents, dim: str, exact: bool, piece_bytes: int) -> list[Copy]:
    growing = [path for path, content in contents.items() if dim in content.sizes]
    if not growing:
        raise ValueError(f"the data has no dimension {dim!r} to append along; expand_dims makes one of a scalar")
    for path in growing:
        _group_at(txn, path)
    for owner in {_owner(txn, path, dim) for path in growing}:
        for path, group in labelled.tree(_group_at(txn, owner), owner):
            has_dim = any(dim in (member.dims or ()) for member in labelled.arrays(group).values())
            if has_dim and path not in growing and _owner(txn, path, dim) == owner:
                raise ValueError(
                    f"the group {'/' + path!r} shares the dimension {dim!r}; append a tree that has it too"
                )
    work = []
    for path, content in contents.items():
        work += Stored(_group_at(txn, path)).append(content, dim, exact, piece_bytes)
    return work


def _owner(txn: GroupTransaction, path: str, dim: str) -> str:
    """The group that defines the dimension which the group at `path` knows by this name."""
    for candidate in [path, *_ancestors(path)]:
        group = _group_at(txn, candidate)
        if dim in group or dim in labelled.own_dimensions(group):
            return candidate
    return path


def _write_region(txn: GroupTransaction, contents: Contents, region: Any, exact: bool, piece_bytes: int) -> list[Copy]:
    dims = {dim for content in contents.values() for dim in content.sizes}
    if isinstance(region, str) and region == "auto":
        region = dict.fromkeys(dims, "auto")
    if not isinstance(region, Mapping):
        raise TypeError(f'the region must be a mapping of dimensions or "auto", not {region!r}')
    if unknown := [dim for dim in region if dim not in dims]:
        raise ValueError(f"the region has the dimensions {unknown}, which the data lacks")
    work = []
    found: dict[str, dict[str, slice]] = {}
    for path, content in contents.items():
        stored = Stored(_group_at(txn, path))
        # A child has no labels of its own for a dimension that it inherits.
        above = next((found[parent] for parent in _ancestors(path) if parent in found), {})
        found[path] = dict(above)
        for dim, side in region.items():
            if dim in content.sizes and (dim not in above or dim in content.variables):
                found[path][dim] = stored.side(content, dim, side)
        work += stored.write_region(content, found[path], exact, piece_bytes)
    return work
