"""Streams in tbon, of real types."""

from typing import Any

import numpy as np

from .hashes import lengths
from .primitives import Input, Record, crc64
from .schemas import element_type

SCALARS = dict(enumerate(["?", ">f4", ">f8", ">i1", ">i2", ">i4", ">i8", ">u1", ">u2", ">u4", ">u8"], start=2))


def read_value(stream: Input) -> Any:
    start = stream.take(1)
    if start == b"\1":
        return None
    if start == b"[":
        items = []
        while not stream.rest.startswith(b"]"):
            items.append(read_value(stream))
        stream.take(1)
        return items
    if start == b'"':
        text = b""
        while (byte := stream.take(1)) != b'"':
            text += stream.take(1) if byte == b"\\" else byte
        return text.decode()
    dtype = np.dtype(SCALARS[start[0]])
    return np.frombuffer(stream.take(dtype.itemsize), dtype)[0]


def read_tbon(data: bytes) -> Any:
    with Input(data) as stream:
        return read_value(stream)


def offset_of(indices: list[int], shape: list[int]) -> int:
    offset = 0
    for index, length in zip(indices, shape, strict=True):
        offset = offset * length + index
    return offset


def read_stream(data: bytes) -> tuple[Record, dict[int, np.generic]]:
    """The schema, and the elements by row-major offset."""
    (version, dtype, shape, sparse_axis), pairs, (count, checksum) = read_tbon(data)
    assert (version, count) == (1, len(pairs))
    schema = Record(dtype=dtype, shape=[int(length) for length in shape], sparse_axis=sparse_axis)
    covered = dtype.encode() + lengths([*schema.shape, 2**64 - 1 if sparse_axis is None else int(sparse_axis)])
    elements = {}
    for coord, value in pairs:
        indices = [int(index) for index in coord]
        covered += lengths(indices) + value.tobytes()
        elements[offset_of(indices, schema.shape)] = value.view(element_type(dtype))
    assert crc64(covered) == checksum
    return schema, elements
