"""Exports a tensor, a text column or a group of fields as one HDF5 dataset."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blocktensor._errors import UnsupportedError
from blocktensor._extras import require
from blocktensor._files import fields, hdf5_types, notes, slabs
from blocktensor._files.job import Writing
from blocktensor._group.group import Group
from blocktensor._native import View
from blocktensor._sources import Box

CHUNK_BYTES = 1 << 20
# A tensor with this many times more elements than its blocks can hold is written only where it has values.
MOSTLY_ABSENT = 64
MOST_SCANNED_ELEMENTS = 1 << 38


def is_records(group: Group) -> bool:
    """Whether a group was a dataset of records, and still has just its fields, in their types and of one shape."""
    noted = notes.of(group)
    if "record" not in noted:
        return False
    leaves = {hdf5_types.path_of(names): leaf for names, *leaf in hdf5_types.leaves(notes.dtype_from(noted["record"]))}
    if leaves.keys() != {
        member.path.removeprefix(f"{group.path}/") for member in group.walk() if member.kind != "group"
    }:
        return False
    shape = group[next(iter(leaves))].shape[: noted["rank"]]
    return all(
        (fields.type_of(group[path]), group[path].shape) == (dtype, shape + axes) and not notes.read_attrs(group[path])
        for path, (dtype, axes) in leaves.items()
    )


def size(member: Any) -> int:
    """The bytes that `write` will report."""
    if isinstance(member, Group):
        return sum(size(member[path]) for path in member) if is_records(member) else 0
    return 0 if _is_mostly_absent(member) else int(member.size * member.dtype.itemsize)


def write(file: Any, path: str, member: Any, writing: Writing) -> Any:
    h5py = require("h5py", "hdf5")
    noted = notes.of(member)
    if isinstance(member, Group):
        dtype = notes.dtype_from(noted["record"])
        columns = {names: member[hdf5_types.path_of(names)] for names, _, _ in hdf5_types.leaves(dtype)}
    else:
        dtype = _type_for(member)
        columns = {(): member}
    first = next(iter(columns.values()))
    shape = first.shape[: noted["rank"]] if isinstance(member, Group) else first.shape
    if noted.get("is_null") and shape == (0,):
        return file.create_dataset(path, data=h5py.Empty(dtype))
    chunk = _chunk(first, shape, dtype)
    dataset = file.create_dataset(
        path,
        shape,
        dtype,
        chunks=chunk,
        compression="gzip" if chunk and first.compression != "none" else None,
        fillvalue=first.fill_value if dtype.kind in "biufc" else None,
    )
    for box in _boxes(member, shape, chunk, slabs.elements_in(writing.piece_bytes, dtype)):
        records = np.zeros(slabs.shape_of(box), dtype)
        for names, column in columns.items():
            field = hdf5_types.select(records, names)
            field[...] = _values(column, box, field.dtype)
            writing.meter.advance(field.size * column.dtype.itemsize)
        dataset[box or ...] = records
    implied = noted.get("implied_dims", [None] * len(shape))
    for axis, (dim, name) in enumerate(zip(first.dims or (), implied, strict=False)):
        if dim != name and dim is not None:
            dataset.dims[axis].label = dim
    if "scale_name" in noted:
        dataset.make_scale(noted["scale_name"])
    return dataset


def _type_for(member: Any) -> np.dtype[Any]:
    h5py = require("h5py", "hdf5")
    dtype = fields.type_of(member)
    if dtype.kind in "UOT" and h5py.check_string_dtype(dtype) is None:
        dtype = h5py.string_dtype()
    elif dtype.kind in "mM":
        dtype = h5py.opaque_dtype(dtype)
    elif dtype.isbuiltin == 2:
        raise UnsupportedError(f"HDF5 has no type for {dtype}")
    return dtype


def _chunk(member: Any, shape: slabs.Shape, dtype: np.dtype[Any]) -> slabs.Shape | None:
    if not shape or 0 in shape:
        return None
    tile = fields.tile_of(member)[: len(shape)]
    sides = slabs.cell(shape, tile, 4096 if _is_mostly_absent(member) else CHUNK_BYTES // dtype.itemsize)
    return tuple(map(min, sides, shape))


def _is_mostly_absent(member: Any) -> bool:
    if not isinstance(member, View) or member.size <= CHUNK_BYTES:
        return False
    stored: Any = member
    return bool(MOSTLY_ABSENT * (stored.nnz if member.sparse else stored.blocks * member.block_size) < member.size)


def _boxes(member: Any, shape: slabs.Shape, chunk: slabs.Shape | None, elements: int) -> Iterable[Box]:
    if chunk is not None and _is_mostly_absent(member):
        if member.blocks == 0:
            return ()
        if not any(member.fill_value.tobytes()):
            corners = _corners_with_nonzeros(member, member.tile or chunk)
            # A tile that holds only negative zeros is stored, but has no nonzeros.
            if member.sparse or len(corners) == member.blocks:
                return slabs.cells_at(corners, chunk, shape)
    if math.prod(shape) > MOST_SCANNED_ELEMENTS and (not isinstance(member, View) or _is_mostly_absent(member)):
        raise UnsupportedError(f"its few values could be found only by reading all of its shape, {shape}")
    return slabs.boxes(slabs.whole(shape), slabs.cell(shape, chunk or (1,) * len(shape), elements))


def _corners_with_nonzeros(member: View, sides: slabs.Shape) -> set[slabs.Shape]:
    corners: set[slabs.Shape] = set()
    for coords, _ in member.coo_batches():
        corners.update(map(tuple, np.unique(coords.T // sides * sides, axis=0).tolist()))
    return corners


def _values(column: Any, box: Box, dtype: np.dtype[Any]) -> NDArray[Any]:
    if column.dtype.kind != "T":
        return fields.restored(column[box], dtype)
    strings = np.asarray(column[box], object)
    codec = notes.of(column).get("codec", "utf-8")
    encoded = [string.encode(codec) for string in strings.flat]
    for item in encoded:
        if (len(item) > dtype.itemsize or item.endswith(b"\0")) if dtype.kind == "S" else b"\0" in item:
            raise ValueError(f"its type of strings cannot hold {item[:60]!r}")
    return np.array(encoded, object).reshape(strings.shape)
