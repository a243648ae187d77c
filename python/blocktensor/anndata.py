"""AnnData objects in groups: written, read whole or lazily, appended to, and batched for training.

Wherever a function takes a location, it also takes a `Group`, which may be one inside another. `storage_options`,
`memory` and `lock_timeout` are those of `open_group`, and go with a location only.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from blocktensor import _shapes
from blocktensor._anndata import appending, loading, objects, stored
from blocktensor._anndata import parts as _parts
from blocktensor._anndata.elements import SLOTS, Node
from blocktensor._anndata.storing import Storer, mark_changed
from blocktensor._create import Compression, Location, Mode, StorageOptions
from blocktensor._files.job import piece_bytes
from blocktensor._group.create import commit_at, open_group
from blocktensor._group.group import Group
from blocktensor._group.transaction import GroupTransaction
from blocktensor._native import Budget
from blocktensor._training.loader import Loader

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["append", "loader", "read", "update", "write"]


def write(
    adata: AnnData,
    location: Location | Group,
    *,
    compression: Compression | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> Group:
    """Stores an AnnData as one commit, and returns its group. Backed and Dask matrices stream.

    `overwrite` replaces the members of the group that is there, as a new version. Its history stays.

    Raises:
        FileExistsError: The group already has members.
        TypeError, ValueError: The part that the message names cannot be kept.
    """
    _check_type(adata)
    root = Node("anndata", objects.describe_slots(adata, SLOTS))
    storer = Storer(compression, piece_bytes=piece_bytes(memory))

    def replace(txn: GroupTransaction) -> None:
        if len(txn) and not overwrite:
            raise FileExistsError("the group already has members; pass overwrite=True to replace them")
        for name in list(txn):
            del txn[name]
        storer.put_root(txn, root)

    if not isinstance(location, Group):
        return commit_at(location, replace, storage_options, memory, lock_timeout)
    _open(location, "r+", storage_options, memory, lock_timeout).retry(replace)
    return location


def read(
    location: Location | Group,
    *,
    lazy: bool = False,
    chunk_rows: int | None = None,
    version: int | str | None = None,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
) -> AnnData:
    """Reads one version of an AnnData: the newest, or the one with this number or tag.

    With `lazy`, `X`, `raw.X`, `layers`, `obsp` and `varp` are Dask arrays. Their chunks are whole rows, and are
    `csr_matrix` if sparse. A chunk has `chunk_rows` rows, or by default about the bytes of Dask's `array.chunk-size`.
    """
    if chunk_rows is not None:
        if not lazy:
            raise ValueError("chunk_rows needs lazy=True")
        chunk_rows = _shapes.whole_number("chunk_rows", chunk_rows, 1)
    root = stored.checked_root(_pinned(location, version, storage_options, memory))
    return loading.load_lazily(root, chunk_rows) if lazy else loading.load(root)


def append(
    adata: AnnData,
    location: Location | Group,
    *,
    drop_obsp: bool = False,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> range:
    """Adds cells as one commit, and returns the rows that they became. Several writers may append at once.

    `adata` must have the stored genes in their order, and the same columns of `obs`, `layers`, `obsm` and `raw`, with
    values that the stored types hold exactly. New categories go after the stored ones. `var`, `varm`, `varp` and `uns`
    stay as they are stored.

    Nothing says how the new cells relate to the old, so `obsp` on either side is refused. `drop_obsp` removes it.
    """
    _check_type(adata)
    group = _open(location, "r+", storage_options, memory, lock_timeout)
    cells = appending.describe_cells(adata)

    def attempt(txn: GroupTransaction) -> range:
        root = stored.checked_root(group.snapshot(txn.version))
        graphs = list(txn.get("obsp", ()))
        if (graphs or adata.obsp) and not drop_obsp:
            names = sorted({*graphs, *adata.obsp})
            raise ValueError(f"obsp {names} cannot be extended to new cells; pass drop_obsp=True, and compute it again")
        for name in graphs:
            del txn["obsp"][name]
        mark_changed(txn)
        return appending.append(txn, root, adata, cells, Storer(piece_bytes=piece_bytes(memory)))

    return group.retry(attempt)


def update(
    adata: AnnData,
    location: Location | Group,
    parts: str | Iterable[str],
    *,
    compression: Compression | None = None,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    lock_timeout: float | None = None,
) -> None:
    """Saves some parts of `adata` as one commit, and leaves the rest as it is stored.

    A part is a slot, such as "obs" or "uns", which is replaced whole; or one key of it, such as "obs/leiden" or
    "obsm/X_pca". The cells or genes that a part describes must be the stored ones, in their order.
    """
    _check_type(adata)
    group = _open(location, "r+", storage_options, memory, lock_timeout)
    elements = _parts.describe(adata, _parts.listed(parts))

    def attempt(txn: GroupTransaction) -> None:
        root = stored.describe_root(group.snapshot(txn.version))
        mark_changed(txn)
        _parts.update(txn, root, adata, elements, Storer(compression, piece_bytes=piece_bytes(memory)))

    group.retry(attempt)


def loader(
    location: Location | Group,
    parts: str | Iterable[str],
    batch_size: int,
    *,
    version: int | str | None = None,
    storage_options: StorageOptions | None = None,
    memory: int | Budget | None = None,
    **options: Any,
) -> Loader:
    """A `Loader` over one version, whose batches are dicts of these parts, such as "X" and "obs/cell_type".

    A categorical column comes as its codes, with -1 where it is missing. A nullable one comes with "obs/name/mask",
    which is true where it is missing. Text is refused. The other options are those of `Loader`.
    """
    root = stored.checked_root(_pinned(location, version, storage_options, memory))
    return Loader(_parts.views(root, _parts.listed(parts)), batch_size, **options)


def _check_type(adata: object) -> None:
    if not isinstance(adata, objects.anndata.AnnData):
        raise TypeError(f"expected an AnnData, not {type(adata).__name__}")


def _open(
    location: Location | Group,
    mode: Mode,
    options: StorageOptions | None,
    memory: int | Budget | None,
    lock_timeout: float | None = None,
) -> Group:
    if not isinstance(location, Group):
        return open_group(location, mode=mode, storage_options=options, memory=memory, lock_timeout=lock_timeout)
    if options is not None or memory is not None or lock_timeout is not None:
        raise ValueError("a group that is open already has its storage_options, memory and lock_timeout")
    return location


def _pinned(
    location: Location | Group, version: int | str | None, options: StorageOptions | None, memory: int | Budget | None
) -> Group:
    group = _open(location, "r", options, memory)
    return group.pinned() if version is None else group.snapshot(version)
