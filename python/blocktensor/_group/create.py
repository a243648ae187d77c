"""Creating, importing and opening groups."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import DTypeLike

from blocktensor import _native
from blocktensor._create import Compression, Location, Mode, Place, StorageOptions, blocking, place
from blocktensor._files import formats, transfer
from blocktensor._files.progress import reporting
from blocktensor._group.group import Group
from blocktensor._group.transaction import GroupTransaction
from blocktensor._native import Budget
from blocktensor._transfer import FileOptions, Format, Import, Progress


@contextlib.contextmanager
def building(where: Place) -> Iterator[GroupTransaction]:
    """The transaction that fills a new group. That is given up unless `finish` is called."""
    new = GroupTransaction(_native.build_group(where))
    try:
        yield new
    finally:
        new.rollback()


def finish(new: GroupTransaction) -> Group:
    """Makes a new group appear."""
    return Group(new._writer.finish())


def create_group(
    location: Location,
    *,
    attrs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> Group:
    """Creates a group with no members. The arguments are those of `create`."""
    with building(place(location, storage_options, memory, lock_timeout, overwrite=overwrite)) as new:
        new.attrs.update(attrs or {})
        return finish(new)


def open_group(
    location: Location,
    version: int | str | None = None,
    *,
    mode: Mode = "r+",
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> Group:
    """Opens a group, at a cost that does not depend on its members. The arguments are those of `open`."""
    group = Group(_native.open_group(place(location, storage_options, memory, lock_timeout, mode=mode)))
    return group if version is None else group.snapshot(version)


def import_group(
    source: formats.Sources,
    location: Location,
    *,
    concat_dim: str | None = None,
    format: Format | None = None,
    name: str | None = None,
    dtype: DTypeLike | None = None,
    sparse: bool | None = None,
    block_size: int | None = None,
    compression: Compression | None = None,
    progress: Progress | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> Group:
    """Reads a whole data set into a new group, as one commit and in bounded memory.

    The source is a NetCDF, `.h5ad`, 10x or other HDF5 file, a 10x folder, a Zarr hierarchy, or a safetensors or npz
    file. Several NetCDF files are joined along `concat_dim`, in the order given. `name` picks a group inside the
    source, or the genome of a 10x file. Without `progress`, a long import shows its own on a terminal.

    The other arguments are those of `import_file`, and apply to every array.
    """
    sources = formats.paths(source)
    reader = formats.reader(sources, format, name, concat_dim)
    blocks = blocking(sparse=sparse, block_size=block_size, compression=compression)
    task = Import(sources[0], FileOptions(format, name, dtype, None, progress), blocks)
    with building(place(location, storage_options, memory, lock_timeout, overwrite=overwrite)) as new:
        if reader is not None:
            transfer.read(new, reader, sources, task, concat_dim=concat_dim, memory=memory)
        else:
            with reporting("importing", progress) as report:
                new._writer.import_file("", task._replace(file=task.file._replace(progress=report)), as_group=True)
        return finish(new)


def commit_at(
    location: Location,
    attempt: Callable[[GroupTransaction], None],
    storage_options: StorageOptions | None,
    memory: int | Budget | None,
    lock_timeout: float | None,
    *,
    may_create: bool = True,
) -> Group:
    """Makes `attempt` the next commit of the group at a location, or the first of a new one."""
    try:
        root = open_group(location, storage_options=storage_options, memory=memory, lock_timeout=lock_timeout)
    except FileNotFoundError:
        if not may_create:
            raise
        with building(place(location, storage_options, memory, lock_timeout)) as new:
            attempt(new)
            return finish(new)
    root.retry(attempt)
    return root
