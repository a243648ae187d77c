"""Schemas and the types of elements."""

import re

import ml_dtypes
import numpy as np

from .primitives import Input, Record

DTYPES = {
    "bool": "?",
    **{f"{kind}{bits}": f"<{kind}{bits // 8}" for kind in "ui" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    "complex64": "<c8",
    "complex128": "<c16",
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
TIME = re.compile(r"(datetime|timedelta)64\[(Y|M|W|D|h|m|s|ms|us|ns|ps|fs|as)\]")
COMPRESSIONS = ["none", "zstd", "fast", "small"]


def element_type(name: str) -> np.dtype:
    """Dates and durations are read as their counts."""
    return np.dtype("<i8" if TIME.fullmatch(name) else DTYPES[name])


def read_schema(record: Input) -> Record:
    """Its `kind` is dense, sparse, text or group, and `encoded` is the bytes that it was read from."""
    start = record.rest
    schema = read_extended(record) if start[0] == 0 else read_tensor_fields(record)
    schema.encoded = start[: len(start) - len(record.rest)]
    return schema


def read_tensor_fields(record: Input) -> Record:
    schema = Record(dtype=record.text(), shape=record.many(record.num), block_size=record.num())
    schema.compression = COMPRESSIONS[record.uint(8)]
    schema.sparse_axis = record.option(record.num)
    schema.kind = "dense" if schema.sparse_axis is None else "sparse"
    schema.tile = [record.num() for _ in schema.shape] if schema.kind == "dense" else None
    schema.dims = []
    schema.fill = bytes(element_type(schema.dtype).itemsize)
    return schema


def read_extended(record: Input) -> Record:
    form = record.take(2)[1]
    if form == 1:
        schema = read_tensor_fields(record)
        schema.dims = record.dims()
        schema.fill = record.take(len(schema.fill))
        return schema
    if form == 2:
        shape = record.many(record.num)
        return Record(kind="text", shape=shape, compression=COMPRESSIONS[record.uint(8)], dims=record.dims())
    assert form == 3
    return Record(kind="group")
