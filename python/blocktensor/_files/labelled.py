"""Reads and writes a group as a NetCDF data set: variables with named dimensions, whose values are not decoded.

Such a group's notes list its variables in order, the dimensions that it defines, and those that are unlimited.
"""

from __future__ import annotations

import base64
import contextlib
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

import numpy as np

from blocktensor._files import fields, notes
from blocktensor._files.fields import Field
from blocktensor._group.options import StorageChoices
from blocktensor._group.transaction import GroupTransaction

# Where xarray names the axes of an array in version 2 of Zarr.
ZARR2_DIMS = "_ARRAY_DIMENSIONS"
BLOCK_ELEMENTS = 4096
BLOCK_BYTES = 16 << 10
# Tiles are chosen for at least this many steps of time, since a data set may start with one and grow.
EXPECTED_STEPS = 2048


def arrays(group: Any) -> dict[str, Any]:
    """The members that are not groups, in the order in which they were written."""
    order = [name for name in notes.of(group).get("variables", []) if name in group]
    members = {name: group[name] for name in dict.fromkeys([*order, *group])}
    return {name: member for name, member in members.items() if not isinstance(member, Mapping)}


def subgroups(group: Any) -> dict[str, Any]:
    return {name: member for name, member in group.items() if isinstance(member, Mapping)}


def tree(group: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A group and all those below it, by their paths from it, and each before its children."""
    yield path, group
    for name, child in subgroups(group).items():
        yield from tree(child, joined(path, name))


def joined(*paths: str) -> str:
    return "/".join(path for path in paths if path)


def fields_of(group: Any) -> dict[str, Field]:
    """The variables of a pinned group."""
    return {name: field_of(member, member.path) for name, member in arrays(group).items()}


def sizes(variables: Mapping[str, Field]) -> dict[str, int]:
    """The length of each dimension, on which the variables must agree."""
    found: dict[str, int] = {}
    for name, field in variables.items():
        for dim, length in zip(field.dims, field.shape, strict=True):
            if found.setdefault(dim, length) != length:
                raise ValueError(f"the variable {name!r} has {length} along {dim!r}, but another has {found[dim]}")
    return found


def field_of(member: Any, path: str) -> Field:
    """A member as a variable. An axis with no name gets one that no other member shares."""
    dtype = fields.type_of(member)
    if dtype.kind == "S" and fields.is_text(dtype):
        dtype = member.dtype
    elif dtype.kind in "iufc":
        dtype = dtype.newbyteorder("=")
    prefix = path.replace("/", "_")
    unnamed = [None] * len(member.shape)
    return Field(
        dims=tuple(name or f"{prefix}_dim_{axis}" for axis, name in enumerate(member.dims or unnamed)),
        shape=member.shape,
        dtype=dtype,
        attrs=_attrs_of(member),
        read=lambda box: fields.restored(member[box], dtype),
    )


def _attrs_of(member: Any) -> dict[str, Any]:
    """The attributes, with the marker of missing values taken from where xarray puts it in Zarr."""
    attrs = notes.read_attrs(member)
    if has_zarr2_marker(member):
        attrs["_FillValue"] = member.fill_value
    attrs.pop(ZARR2_DIMS, None)
    marker = attrs.get("_FillValue")
    with contextlib.suppress(ValueError, TypeError, struct.error):
        if member.dtype.kind == "f" and isinstance(marker, str):
            attrs["_FillValue"] = _from_base64(marker)
        elif member.dtype.kind == "c" and isinstance(marker, list):
            attrs["_FillValue"] = complex(*map(_from_base64, marker))
    return attrs


def has_zarr2_marker(member: Any) -> bool:
    """An import reads a fill value of `null` as zero, so zero is taken to mean that there is no marker."""
    return member.dtype.kind in "iufc" and ZARR2_DIMS in member.attrs and bool(member.fill_value != 0)


def _from_base64(text: str) -> float:
    return float(struct.unpack("<d", base64.b64decode(text, validate=True))[0])


def note_dataset(
    group: GroupTransaction, variables: Iterable[str], lengths: Mapping[str, int], unlimited: Iterable[str]
) -> None:
    """Adds to a group's notes. A dimension's noted length counts only if no variable has that dimension."""
    old = notes.of(group)
    notes.update(
        group,
        variables=list(dict.fromkeys([*old.get("variables", []), *variables])),
        dimensions=[list(pair) for pair in (dict(old.get("dimensions", [])) | dict(lengths)).items()],
        unlimited=sorted({*old.get("unlimited", []), *unlimited}),
    )


def own_dimensions(group: Any) -> dict[str, int]:
    return dict(notes.of(group).get("dimensions", []))


def add(
    group: GroupTransaction, name: str, field: Field, times: Iterable[str], **choices: Unpack[StorageChoices]
) -> Any:
    """Adds an empty member for a variable. `times` are the dimensions along which it may have series and may grow."""
    if not fields.is_text(field.dtype) and not fields.is_char(field.dtype) and choices.get("tile") is None:
        choices["tile"] = _tile(field, list(times), choices.get("block_size"))
    choices["dims"] = field.dims
    choices["fill_value"] = _fill_value(field)
    member = fields.create(group, name, field.shape, field.dtype, **choices)
    notes.write_attrs(member, field.attrs)
    return member


def time_dimensions(variables: Mapping[str, Field]) -> list[str]:
    """The dimensions whose coordinates are dates, and then those that are called so."""
    dated = [name for name, field in variables.items() if field.dims == (name,) and is_dated(field)]
    return dated + [dim for field in variables.values() for dim in field.dims if "time" in dim.lower()]


def is_dated(field: Field) -> bool:
    return field.dtype.kind == "M" or " since " in str(field.attrs.get("units"))


def _fill_value(field: Field) -> Any:
    """The marker of missing values, so that tiles which hold nothing else take no space."""
    marker = np.ravel(field.attrs.get("_FillValue", []))
    if field.dtype.kind not in "iuf" or marker.dtype.kind not in "iuf" or marker.size != 1:
        return None
    with np.errstate(all="ignore"):
        return marker.astype(field.dtype.newbyteorder("="))[0]


def _tile(field: Field, times: list[str], block_size: int | None) -> tuple[int, ...] | None:
    """A tile with which a series and a map touch about as many tiles as each other, or None for the usual one."""
    time = next((field.dims.index(dim) for dim in times if dim in field.dims), None)
    if time is None or len(field.shape) < 2:
        return None
    elements = block_size or max(BLOCK_ELEMENTS, BLOCK_BYTES // field.dtype.itemsize)
    lengths = [max(1, length) for length in field.shape]
    # A map has the last two of the other axes. A level or an ensemble's member is read by itself.
    plane = [axis for axis in range(len(lengths)) if axis != time][-2:]
    area = math.prod(lengths[axis] for axis in plane)
    steps = math.sqrt(max(lengths[time], EXPECTED_STEPS) * elements / area)
    tile = [1] * len(lengths)
    room = max(1, elements // _power_of_two(max(1.0, steps)))
    for left, axis in zip(range(len(plane), 0, -1), sorted(plane, key=lengths.__getitem__), strict=True):
        tile[axis] = min(lengths[axis], room if left == 1 else _power_of_two(math.isqrt(room)))
        room //= tile[axis]
    tile[time] = max(1, elements // math.prod(tile))
    return tuple(tile)


def _power_of_two(number: float) -> int:
    return 1 << round(math.log2(number))
