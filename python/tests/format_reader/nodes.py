"""Reads whole tensors and text columns, and checks each block against its entry."""

import math

import numpy as np
from xxhash import xxh3_128_intdigest as xxh3

from .blocks import dense_block, sparse_block, text_block
from .primitives import Record, little
from .schemas import element_type
from .store import Store


def read_dense(store: Store, tensor: Record) -> np.ndarray:
    schema = tensor.schema
    dtype = element_type(schema.dtype)
    array = np.frombuffer(bytearray(schema.fill * math.prod(schema.shape)), dtype).reshape(schema.shape)
    counts_zeros = np.frombuffer(schema.fill, dtype)[0] != 0
    grid = [math.ceil(length / side) for length, side in zip(schema.shape, schema.tile, strict=True)]
    for entry in store.blocks(tensor.index):
        place = zip(np.unravel_index(entry.first, grid), schema.tile, strict=True)
        part = array[*(slice(index * side, (index + 1) * side) for index, side in place), ...]
        data = dense_block(store, entry.pointer)
        tile = np.frombuffer(data, dtype)
        assert tile.size == math.prod([*schema.tile[:1], *part.shape[1:]])
        assert data != schema.fill * tile.size
        assert data[part.nbytes :] == schema.fill * (tile.size - part.size)
        assert entry.nonzeros == np.sum(tile == 0 if counts_zeros else tile != 0)
        assert entry.fingerprint == xxh3(data, seed=entry.first)
        part[...] = tile[: part.size].reshape(part.shape)
    return array


def read_run(store: Store, entry: Record, dtype: str) -> dict[int, np.generic]:
    """The elements of a sparse block, or of a run of edits, by key."""
    elements = sparse_block(store, entry, dtype)
    assert (min(elements), max(elements)) == (entry.first, entry.last)
    return elements


def read_nonzeros(store: Store, tensor: Record) -> dict[int, np.generic]:
    """By row-major offset, in either layout."""
    if tensor.schema.kind == "dense":
        return {offset: value for offset, value in enumerate(read_dense(store, tensor).flat) if value != 0}
    nonzeros = {}
    for entry in store.blocks(tensor.index):
        run = read_run(store, entry, tensor.schema.dtype)
        hashes = (xxh3(little(key, 128) + value.tobytes()) for key, value in run.items())
        assert (entry.nonzeros, entry.fingerprint) == (len(run), sum(hashes) % 2**128)
        nonzeros.update(run)
    return nonzeros


def read_strings(store: Store, column: Record) -> dict[int, str]:
    """Those that are not empty, by row-major offset."""
    strings = {}
    for entry in store.blocks(column.index):
        block = {key: text for key, text in enumerate(text_block(store, entry), entry.first) if text}
        hashes = (xxh3(text, seed=key) for key, text in block.items())
        assert (entry.nonzeros, entry.fingerprint) == (len(block), sum(hashes) % 2**128)
        assert entry.last < math.prod(column.schema.shape)
        strings.update((key, text.decode()) for key, text in block.items())
    return strings
