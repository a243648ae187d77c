"""A second reader of format 1, which follows format.md and storage.md in the manual and uses none of the library.

It reads uncompressed stores in a folder, and asserts every checksum and summary that it passes.
"""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace as Record
from typing import Any, Self

import numpy as np

DTYPES = {"u16": "<u2", "u32": "<u4", "i32": "<i4", "f32": "<f4", "f64": "<f8", "complex64": "<c8"}
GROUP = 128


def crc64(data: bytes) -> int:
    crc = 2**64 - 1
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xC96C5795D7870F42 if crc & 1 else 0)
    return crc ^ 2**64 - 1


class Input:
    """The primitives and small structures. Used in `with`, it must be read to its end."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        assert failure or not self.rest

    def take(self, count: int) -> bytes:
        taken = self.rest[:count]
        self.rest = self.rest[count:]
        assert len(taken) == count
        return taken

    def uint(self, bits: int) -> int:
        return int.from_bytes(self.take(bits // 8), "little")

    def num(self) -> int:
        byte = self.uint(8)
        return byte if byte < 128 else byte - 128 + (self.num() << 7)

    def signed(self) -> int:
        number = self.num()
        return -(number + 1) // 2 if number % 2 else number // 2

    def flag(self) -> bool:
        return [False, True][self.uint(8)]

    def option(self, read: Callable[[], Any]) -> Any:
        return read() if self.flag() else None

    def many(self, read: Callable[[], Any]) -> list[Any]:
        return [read() for _ in range(self.num())]

    def map(self, key: Callable[[], Any], value: Callable[[], Any]) -> dict[Any, Any]:
        return dict(self.many(lambda: (key(), value())))

    def blob(self) -> bytes:
        return self.take(self.num())

    def text(self) -> str:
        return self.blob().decode()

    def segment(self) -> str:
        return f"{self.uint(64):016x}-{self.uint(64):016x}.seg"

    def target(self, segment: str, offset: int) -> Record:
        length = self.num()
        codec = self.uint(8)
        assert codec == 0
        return Record(segment=segment, offset=offset, length=length, checksum=self.uint(64))

    def pointer(self) -> Record:
        return self.target(self.segment(), self.num())

    def entry(self) -> Record:
        entry = Record(first=self.num(), last=self.num(), pointer=self.pointer())
        entry.blocks, entry.bytes, entry.nonzeros, entry.fingerprint = (self.num() for _ in range(4))
        return entry

    def tree(self) -> tuple[Record, int] | None:
        return self.option(lambda: (self.entry(), self.uint(8)))

    def array(self, width: int, count: int) -> list[int]:
        if width == 0:
            return [0] * count
        if count < GROUP:
            return [self.num() for _ in range(count)]
        words = np.frombuffer(self.take(16 * width), "<u4")
        lanes = [int.from_bytes(words[lane::4].tobytes(), "little") for lane in range(4)]
        return [(lanes[i % 4] >> (i // 4 * width)) % 2**width for i in range(GROUP)]

    def draft(self) -> Record:
        assert self.uint(8) == 1
        return Record(
            clears=self.many(self.text),
            tiles=self.tree(),
            edits=self.many(self.entry),
            hull=self.option(lambda: self.many(self.num)),
            resize=self.option(lambda: (self.num(), self.num())),
            attributes=self.map(self.text, lambda: self.option(self.text)),
            staged=(self.many(self.segment), self.num(), self.num()),
        )


def sealed(data: bytes, magic: bytes) -> Input:
    """What lies between a magic and a final checksum."""
    assert data.startswith(magic)
    assert crc64(data[:-8]) == int.from_bytes(data[-8:], "little")
    return Input(data[len(magic) : -8])


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.forms: set[tuple[int, bool]] = set()  # The width of the gaps, and whether the values were raw.
        file = (folder / "head").read_bytes()
        assert file == file[:512] + bytes(3584) + file[:512]
        frame = sealed(file[:512], b"BLKTHEAD")
        frame.uint(64)
        with Input(frame.take(frame.uint(32))) as head:
            assert head.take(8) == bytes.fromhex("89 42 54 45 4e 53 4f 52")
            assert [head.uint(32) for _ in range(3)] == [1, 0, 0]
            self.id = head.uint(128)
            generation, self.epoch, _stored, _unreclaimable = (head.num() for _ in range(4))
            self.newest = self.commit(head.pointer())
            self.log = {entry.first: self.commit(entry.pointer) for entry in self.blocks(head.tree())}
            self.pins = head.option(lambda: self.read_pins(head.pointer()))
            assert len(head.many(lambda: head.uint(64))) == min(generation, 16)

    def fetch(self, pointer: Record) -> bytes:
        data = (self.folder / pointer.segment).read_bytes()[pointer.offset :][: pointer.length]
        assert (len(data), crc64(data)) == (pointer.length, pointer.checksum)
        return data

    def commit(self, pointer: Record) -> Record:
        with Input(self.fetch(pointer)) as record:
            commit = Record(version=record.num(), id=record.num(), parent=record.num(), time=record.num())
            commit.host_id = record.option(record.blob)
            commit.dtype = record.text()
            commit.shape = record.many(record.num)
            commit.block_size = record.num()
            commit.compression = record.uint(8)
            commit.sparse_axis = record.option(record.num)
            commit.tile = [record.num() for _ in commit.shape] if commit.sparse_axis is None else None
            commit.index = record.tree()
            commit.attributes = record.option(lambda: json.loads(self.fetch(record.pointer())))
            record.map(record.num, record.blob)
        return commit

    def read_pins(self, pointer: Record) -> Record:
        with Input(self.fetch(pointer)) as record:
            pins = Record(keep_versions=record.num(), keep_from=record.option(record.num), host=record.blob())
            pins.tags = record.map(record.text, record.num)
            pins.sessions = record.map(record.num, lambda: (record.num(), record.option(record.num), record.blob()))
            pins.retired = record.map(record.segment, lambda: (record.num(), record.flag()))
            record.map(record.num, record.blob)
        return pins

    def blocks(self, tree: tuple[Record, int] | None) -> Iterator[Record]:
        if tree is None:
            return
        parent, height = tree
        if height == 0:
            yield parent
            return
        entries = []
        with Input(self.fetch(parent.pointer)) as page:
            assert page.uint(8) == height - 1
            segments = page.many(page.segment)
            start, count, key_width, row_length = (page.num() for _ in range(4))
            for last in [start + page.uint(8 * key_width) for _ in range(count)]:
                row = Input(page.take(row_length))
                entry = Record(first=(entries[-1].last + 1 if entries else start) + row.num(), last=last)
                entry.pointer = row.target(segments[row.num()], row.num())
                entry.nonzeros = row.num()
                entry.fingerprint = row.uint(128)
                entry.blocks, entry.bytes = (row.num(), row.num()) if height > 1 else (1, entry.pointer.length)
                assert not any(row.rest)
                entries.append(entry)
        assert (parent.first, parent.last) == (entries[0].first, entries[-1].last)
        for field, own in {"blocks": 0, "bytes": parent.pointer.length, "nonzeros": 0, "fingerprint": 0}.items():
            assert getattr(parent, field) == sum((getattr(entry, field) for entry in entries), own) % 2**128
        for entry in entries:
            yield from self.blocks((entry, height - 1))

    def dense(self, commit: Record) -> np.ndarray:
        array = np.zeros(commit.shape, DTYPES[commit.dtype])
        grid = [math.ceil(length / side) for length, side in zip(commit.shape, commit.tile, strict=True)]
        for entry in self.blocks(commit.index):
            place = zip(np.unravel_index(entry.first, grid), commit.tile, strict=True)
            part = array[*(slice(index * side, (index + 1) * side) for index, side in place), ...]
            tile = np.frombuffer(self.fetch(entry.pointer), array.dtype)
            assert tile.size == math.prod([*commit.tile[:1], *part.shape[1:]])
            assert np.count_nonzero(tile) == entry.nonzeros
            assert not any(tile[part.size :].tobytes())
            part[...] = tile[: part.size].reshape(part.shape)
        return array

    def run(self, entry: Record, dtype: str) -> dict[int, np.generic]:
        """The elements of a sparse block, or of a run of edits, by key."""
        elements = {}
        first = entry.first
        with Input(self.fetch(entry.pointer)) as block:
            total = block.num()
            for step, length in [(block.num(), block.num()) for _ in range(math.ceil(total / GROUP))]:
                first = first + step
                count = min(GROUP, total - len(elements))
                with Input(block.take(length)) as group:
                    width = group.uint(8)
                    gaps = np.zeros(count, object)
                    for shift in range(0, width, 32):
                        gaps += np.array(group.array(min(32, width - shift), count), object) << shift
                    if (form := group.uint(8)) == 255:
                        values = np.frombuffer(group.take(count * np.dtype(DTYPES[dtype]).itemsize), DTYPES[dtype])
                    else:
                        values = (group.signed() + np.array(group.array(form, count))).astype(DTYPES[dtype])
                self.forms.add((width, form == 255))
                elements.update(zip(first - 1 + np.cumsum(gaps + 1), values, strict=True))
        assert max(elements) == entry.last
        return elements

    def nonzeros(self, commit: Record) -> dict[int, np.generic]:
        """By row-major offset, in either layout."""
        if commit.tile is not None:
            return {offset: value for offset, value in enumerate(self.dense(commit).flat) if value != 0}
        runs = (self.run(entry, commit.dtype) for entry in self.blocks(commit.index))
        return {key: value for run in runs for key, value in run.items()}
