"""The head, commits, pins, index pages and the catalogue."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .hashes import node_hash
from .primitives import RAW, Input, Record, Tree, crc64, sealed
from .schemas import read_schema

APPEND_PINS = 1
RECEIPT = 2


def member_key(path: str) -> int:
    def half(text: str) -> int:
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big") >> 1

    parent, _, name = path.rpartition("/")
    return half(parent) * 2**64 + half(name)


def restore_float(members: dict[str, Any]) -> Any:
    for word in ("NaN", "Infinity", "-Infinity"):
        if members == {"$blocktensor.float": word}:
            return float(word)
    return members


def read_append_pins(data: bytes) -> dict[int, Record]:
    with Input(data) as pins:
        return pins.map(pins.num, lambda: Record(owner=pins.num(), expires=pins.option(pins.num)))


def read_receipt(data: bytes) -> Record:
    with Input(data) as receipt:
        assert receipt.uint(8) == 1
        runs = receipt.many(lambda: Record(store=receipt.num(), version=receipt.num(), commit=receipt.num()))
        return Record(runs=runs, tags=receipt.map(receipt.text, receipt.num))


class Store:
    """A commit and a member are both *nodes*, which have a path, a schema, an index and attributes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.forms: set[tuple[int, bool]] = set()  # Of sparse groups read: the gaps' width, and if the values were raw.
        self.methods: set[str] = set()  # Of the streams in modelled blocks read.
        file = (folder / "head").read_bytes()
        assert file == file[:512] + bytes(3584) + file[:512]
        frame = sealed(file[:512], b"BLKTHEAD")
        frame.uint(64)
        with Input(frame.take(frame.uint(32))) as head:
            assert head.take(8) == bytes.fromhex("89 42 54 45 4e 53 4f 52")
            self.format = head.uint(32)
            assert self.format in (1, 2)
            assert [head.uint(32) for _ in range(2)] == [0, 0]
            self.id = head.uint(128)
            generation, self.epoch, _stored, _unreclaimable = (head.num() for _ in range(4))
            self.newest = self.read_commit(head.pointer())
            self.log = self.read_log(head.tree())
            self.pins = head.option(lambda: self.read_pins(head.pointer()))
            assert len(head.many(lambda: head.uint(64))) == min(generation, 16)

    def fetch(self, pointer: Record) -> bytes:
        """The stored bytes."""
        data = (self.folder / pointer.segment).read_bytes()[pointer.offset :][: pointer.length]
        assert (len(data), crc64(data)) == (pointer.length, pointer.checksum)
        return data

    def record(self, pointer: Record) -> Input:
        assert pointer.codec == RAW
        return Input(self.fetch(pointer))

    def read_log(self, tree: Tree) -> dict[int, Record]:
        log = {}
        for entry in self.blocks(tree):
            commit = self.read_commit(entry.pointer)
            assert entry.first == entry.last == commit.version
            assert entry.nonzeros == 0
            assert entry.fingerprint in (0, commit.id)
            log[commit.version] = commit
        return log

    def read_commit(self, pointer: Record) -> Record:
        with self.record(pointer) as record:
            commit = Record(version=record.num(), id=record.num(), parent=record.num(), time=record.num())
            commit.host_id = record.option(record.blob)
            commit.path = ""
            commit.schema = read_schema(record)
            self.read_roots(record, commit)
            record.map(record.num, record.blob)
        return commit

    def read_roots(self, record: Input, node: Record) -> None:
        node.index = record.tree()
        node.attributes_at = record.option(record.pointer)
        node.attributes = {}
        if node.attributes_at:
            node.attributes = json.loads(self.fetch(node.attributes_at), object_hook=restore_float)

    def read_pins(self, pointer: Record) -> Record:
        with self.record(pointer) as record:
            pins = Record(keep_versions=record.num(), keep_from=record.option(record.num), host=record.blob())
            pins.tags = record.map(record.text, record.num)
            pins.sessions = record.map(record.num, lambda: (record.num(), record.option(record.num), record.blob()))
            pins.retired = record.map(record.segment, lambda: (record.num(), record.flag()))
            extra = record.map(record.num, record.blob)
        pins.appends = read_append_pins(extra[APPEND_PINS]) if APPEND_PINS in extra else {}
        pins.receipt = read_receipt(extra[RECEIPT]) if RECEIPT in extra else None
        return pins

    def blocks(self, tree: Tree) -> Iterator[Record]:
        if tree is None:
            return
        parent, height = tree
        if height == 0:
            yield parent
            return
        entries = []
        with self.record(parent.pointer) as page:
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

    def nodes(self, commit: Record) -> dict[str, Record]:
        """The root and any members, by path."""
        nodes = {"": commit}
        if commit.schema.kind == "group":
            members = (self.read_member(entry) for entry in self.blocks(commit.index))
            nodes.update((member.path, member) for member in members)
            assert all(nodes[path.rpartition("/")[0]].schema.kind == "group" for path in nodes)
        return nodes

    def read_member(self, entry: Record) -> Record:
        member = Record()
        with self.record(entry.pointer) as record:
            self.read_roots(record, member)
            member.path = record.text()
            member.schema = read_schema(record)
        index_bytes = member.index[0].bytes if member.index else 0
        attribute_bytes = member.attributes_at.length if member.attributes_at else 0
        assert entry.first == entry.last == member_key(member.path)
        assert entry.nonzeros == index_bytes + attribute_bytes
        assert entry.fingerprint == node_hash(member.path, member)
        return member
