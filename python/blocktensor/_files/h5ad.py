"""`.h5ad` files and AnnData's Zarr stores, in and out. Telling them apart needs none of their libraries."""

from __future__ import annotations

import contextlib
import json
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blocktensor._anndata.stored import is_anndata
from blocktensor._extras import require
from blocktensor._files.job import Reading, Writing

if TYPE_CHECKING:
    from blocktensor._group.group import Group
    from blocktensor._group.transaction import GroupTransaction

__all__ = ["is_anndata", "is_anndata_zarr", "read", "read_zarr", "write", "write_zarr"]


def read(txn: GroupTransaction, reading: Reading) -> None:
    from blocktensor._files import h5ad_reader

    with open_hdf5(reading.sources[0], "anndata") as file:
        h5ad_reader.read(txn, file, reading, hint='import it with format="hdf5"')


def open_hdf5(path: Path, extra: str) -> Any:
    try:
        return require("h5py", extra).File(path, "r")
    except OSError as error:
        if error.errno is not None:
            raise
        raise ValueError(f"{path} is not a whole HDF5 file: {error}") from error


def read_zarr(txn: GroupTransaction, reading: Reading) -> None:
    from blocktensor._files import h5ad_reader

    zarr = require("zarr", "anndata")
    path = reading.sources[0]
    store = zarr.storage.LocalStore(path, read_only=True) if path.is_dir() else zarr.storage.ZipStore(path, mode="r")
    with store:
        # Consolidated metadata goes stale when a store is edited.
        root = zarr.open_group(store, mode="r", use_consolidated=False)
        h5ad_reader.read(txn, root, reading)


def write(group: Group, writing: Writing) -> None:
    from blocktensor._files import h5ad_writer

    with require("h5py", "anndata").File(writing.target, "w") as file:
        h5ad_writer.Writer(writing, is_zarr=False).write_root(group, file["/"])


def write_zarr(group: Group, writing: Writing) -> None:
    from blocktensor._files import h5ad_writer

    zarr = require("zarr", "anndata")
    version = require("anndata", "anndata").settings.zarr_write_format
    root = zarr.open_group(writing.target, mode="w-", zarr_format=version)
    h5ad_writer.Writer(writing, is_zarr=True).write_root(group, root)
    if version == 2:
        zarr.consolidate_metadata(root.store)


def is_anndata_zarr(path: Path, name: str) -> bool:
    """Whether a folder or a zip file has an AnnData at this path within it."""
    name = name.strip("/")
    if path.is_dir():
        return _holds_anndata(path / name)
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _holds_anndata(zipfile.Path(archive) / name)
    return False


def _holds_anndata(root: Path | zipfile.Path) -> bool:
    if (encoding := _encoding(root)) is not None:
        return bool(encoding == "anndata")
    # Before 0.8 the root had no mark, and before 0.7 the data frames were arrays of records.
    return all(
        _encoding(table) == "dataframe" or isinstance(_json(table / ".zarray").get("dtype"), list)
        for table in (root / "obs", root / "var")
    )


def _encoding(folder: Path | zipfile.Path) -> Any:
    attrs = _json(folder / "zarr.json").get("attributes") or _json(folder / ".zattrs")
    return attrs.get("encoding-type") if isinstance(attrs, dict) else None


def _json(file: Path | zipfile.Path) -> dict[str, Any]:
    """Empty if it is missing or damaged, which is for the reader of Zarr to report."""
    try:
        found = json.loads(file.read_bytes())
    except (OSError, KeyError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
