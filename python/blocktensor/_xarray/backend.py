"""Opens a group as a data set or a tree of them. xarray itself decodes the values."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import AbstractDataStore, BackendEntrypoint, StoreBackendEntrypoint

from blocktensor._create import StorageOptions
from blocktensor._errors import Error
from blocktensor._files import labelled, notes
from blocktensor._group.create import open_group
from blocktensor._group.group import Group
from blocktensor._native import Budget
from blocktensor._xarray import lazy


class Backend(BackendEntrypoint):  # type: ignore[misc]
    """The engine "blocktensor" of `xarray.open_dataset`, `open_datatree` and `open_groups`.

    The source is the location of a group, or an open `Group`. All variables show one version, and are read lazily.
    Beside xarray's options for decoding, it takes these.

    Args:
        group: The path of a subgroup.
        version: A number or a tag. By default the newest, or the one that an open group shows.
        storage_options: As for `blocktensor.open_group`.
        memory: As for `blocktensor.open_group`.
    """

    __module__ = "blocktensor.xarray"

    description = "Open blocktensor groups in xarray"
    supports_groups = True
    # xarray works these out only for an engine that it finds by name, and `decode_cf=False` needs them.
    open_dataset_parameters = (
        "filename_or_obj",
        "mask_and_scale",
        "decode_times",
        "concat_characters",
        "decode_coords",
        "drop_variables",
        "use_cftime",
        "decode_timedelta",
        "group",
        "version",
        "storage_options",
        "memory",
    )

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        """Whether it is an open group, or a folder that holds one. No object store is asked."""
        if not isinstance(filename_or_obj, str | os.PathLike):
            return isinstance(filename_or_obj, Group)
        try:
            folder = Path(filename_or_obj).expanduser()
            if not (folder / "head").is_file():
                return False
            open_group(folder, mode="r")
        except (OSError, ValueError, TypeError, Error):
            return False
        return True

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        concat_characters: Any = True,
        decode_coords: Any = True,
        drop_variables: str | Iterable[str] | None = None,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        version: int | str | None = None,
        storage_options: StorageOptions | None = None,
        memory: int | Budget | None = None,
    ) -> Any:
        """The arrays that are directly in the group."""
        source = _pinned(filename_or_obj, group, version, storage_options, memory)
        return StoreBackendEntrypoint().open_dataset(
            _Store(source),
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            drop_variables=drop_variables,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        version: int | str | None = None,
        storage_options: StorageOptions | None = None,
        memory: int | Budget | None = None,
        **decoding: Any,
    ) -> dict[str, Any]:
        """A data set for the group and each below it. With `group`, the paths are relative, as in other engines."""
        source = _pinned(filename_or_obj, group, version, storage_options, memory)
        datasets = {path: self.open_dataset(node, **decoding) for path, node in labelled.tree(source)}
        return {(path or ".") if group else f"/{path}": dataset for path, dataset in datasets.items()}

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> Any:
        """The group and all below it, whose dimensions must agree with those of their parents."""
        groups = self.open_groups_as_dict(filename_or_obj, **options)
        for path in groups:
            if path != "." and {".", ".."} & set(path.split("/")):
                raise ValueError(f"a tree would take the name of the group {path!r} for a path; use open_groups")
        return xr.DataTree.from_dict(groups)


def _pinned(
    source: Any,
    path: str | None,
    version: int | str | None,
    storage_options: StorageOptions | None,
    memory: int | Budget | None,
) -> Group:
    if isinstance(source, Group):
        if storage_options is not None or memory is not None:
            raise ValueError("an open group keeps its own storage_options and memory")
        root = source.pinned() if version is None else source.snapshot(version)
    else:
        location = os.path.expanduser(source)
        root = open_group(location, mode="r", storage_options=storage_options, memory=memory).snapshot(version)
    if path is None or not path.strip("/"):
        return root
    found = root.get(path.strip("/"))
    if not isinstance(found, Group):
        raise FileNotFoundError(f"{root.location} has no group {path!r}")
    return found


class _Store(AbstractDataStore):  # type: ignore[misc]
    def __init__(self, group: Group) -> None:
        self._group = group
        self._arrays = labelled.arrays(group)

    def get_variables(self) -> dict[str, Any]:
        return {name: lazy.variable(member) for name, member in self._arrays.items()}

    def get_attrs(self) -> dict[str, Any]:
        return notes.read_attrs(self._group)

    def get_encoding(self) -> dict[str, Any]:
        used = {dim for member in self._arrays.values() for dim in member.dims or ()}
        unlimited = used.intersection(notes.of(self._group).get("unlimited", []))
        return {"source": self._group.location, "version": self._group.version, "unlimited_dims": unlimited}
