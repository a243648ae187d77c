"""Turns the stored bytes of one block into its elements."""

import math
from itertools import accumulate, pairwise

import numpy as np
import zstandard

from .modelled import Modelled
from .primitives import MODELLED, TRIMMED, ZSTD, Input, Record
from .schemas import element_type
from .store import Store

GROUP = 128


def decoded(store: Store, pointer: Record) -> bytes:
    """The bytes of a block that is not modelled."""
    data = store.fetch(pointer)
    if pointer.codec == ZSTD:
        shuffled = zstandard.decompress(data, pointer.decoded_length)
        data = np.frombuffer(shuffled, np.uint8).reshape(pointer.width, -1).T.tobytes()
    elif pointer.codec == TRIMMED:
        data += data[-pointer.width :] * ((pointer.decoded_length - len(data)) // pointer.width)
    assert len(data) == pointer.decoded_length
    return data


def dense_block(store: Store, pointer: Record) -> bytes:
    if pointer.codec != MODELLED:
        return decoded(store, pointer)
    with Modelled(store.fetch(pointer), store.methods) as block:
        data = block.dense()
    assert len(data) == pointer.decoded_length
    return data


def text_block(store: Store, entry: Record) -> list[bytes]:
    count = entry.last - entry.first + 1
    if entry.pointer.codec == MODELLED:
        with Modelled(store.fetch(entry.pointer), store.methods) as block:
            lengths, text = block.strings()
        offsets = [0, *accumulate(lengths)]
    else:
        data = decoded(store, entry.pointer)
        offsets = np.frombuffer(data, "<u4", count + 1).tolist()
        text = data[4 * (count + 1) :]
    assert (len(offsets), offsets[0], offsets[-1]) == (count + 1, 0, len(text))
    assert 4 * len(offsets) + len(text) == entry.pointer.decoded_length
    return [text[start:end] for start, end in pairwise(offsets)]


def sparse_block(store: Store, entry: Record, dtype: str) -> dict[int, np.generic]:
    if entry.pointer.codec == MODELLED:
        with Modelled(store.fetch(entry.pointer), store.methods) as block:
            gaps, values = block.sparse(dtype)
        return by_key(entry.first, gaps, np.frombuffer(values, element_type(dtype)))
    elements = {}
    first = entry.first
    with Input(decoded(store, entry.pointer)) as block:
        total = block.num()
        for step, length in [(block.num(), block.num()) for _ in range(math.ceil(total / GROUP))]:
            first += step
            count = min(GROUP, total - len(elements))
            with Input(block.take(length)) as group:
                width = group.uint(8)
                gaps = read_gaps(group, width, count)
                form = group.uint(8)
                values = read_values(group, form, count, element_type(dtype))
            store.forms.add((width, form == 255))
            elements.update(by_key(first, gaps, values))
    return elements


def by_key(first: int, gaps: list[int], values: np.ndarray) -> dict[int, np.generic]:
    keys = [first - 1 + distance for distance in accumulate(gap + 1 for gap in gaps)]
    return dict(zip(keys, values, strict=True))


def read_gaps(group: Input, width: int, count: int) -> list[int]:
    gaps = np.zeros(count, object)
    for shift in range(0, width, 32):
        gaps += np.array(read_array(group, min(32, width - shift), count), object) << shift
    return gaps.tolist()


def read_values(group: Input, form: int, count: int, dtype: np.dtype) -> np.ndarray:
    if form == 255:
        return np.frombuffer(group.take(count * dtype.itemsize), dtype)
    least = group.signed()
    return (least + np.array(read_array(group, form, count))).astype(dtype)


def read_array(group: Input, width: int, count: int) -> list[int]:
    if width == 0:
        return [0] * count
    if count < GROUP:
        return [group.num() for _ in range(count)]
    words = np.frombuffer(group.take(16 * width), "<u4")
    lanes = [int.from_bytes(words[lane::4].tobytes(), "little") for lane in range(4)]
    return [(lanes[i % 4] >> (i // 4 * width)) % 2**width for i in range(GROUP)]
