"""The drafts in change sets and in a host's prepared transactions. It reads their fields, and does not apply them."""

from .primitives import Input, Record
from .schemas import read_schema
from .store import Store


def read_draft(store: Store, record: Input) -> Record:
    """Edition 1 has `writes` and `attributes`, and edition 2 has `changes` by path."""
    draft = Record(edition=record.uint(8))
    if draft.edition == 1:
        draft.writes = read_tensor_writes(record)
        draft.attributes = read_attribute_edits(record)
    else:
        assert draft.edition == 2
        draft.changes = record.map(record.text, lambda: read_change(store, record))
    draft.staged = Record(segments=record.many(record.segment), length=record.num(), epoch=record.num())
    return draft


def read_prepared(store: Store) -> dict[tuple[str, bool], Record]:
    """A host's drafts, by their id and whether it is queued."""
    drafts = {}
    for _, _, data in store.pins.sessions.values():
        with Input(data) as prepared:
            key = prepared.text(), prepared.flag()
            drafts[key] = read_draft(store, prepared)
    return drafts


def read_attribute_edits(record: Input) -> dict[str, str | None]:
    return record.map(record.text, lambda: record.option(record.text))


def read_resize(record: Input) -> tuple[int, int] | None:
    return record.option(lambda: (record.num(), record.num()))


def read_tensor_writes(record: Input) -> Record:
    return Record(
        clears=record.many(record.text),
        tiles=record.tree(),
        edits=record.many(record.entry),
        hull=record.option(lambda: record.many(record.num)),
        resize=read_resize(record),
    )


def read_chunk(data: bytes) -> dict[int, str]:
    chunk = Input(data)
    strings = {}
    while chunk.rest:
        key = chunk.num()
        strings[key] = chunk.text()
    return strings


def read_text_writes(store: Store, record: Input) -> Record:
    chunks = [read_chunk(store.record(entry.pointer).rest) for entry in record.many(record.entry)]
    return Record(chunks=chunks, resize=read_resize(record))


def read_writes(store: Store, record: Input) -> Record:
    kind = record.uint(8)
    assert kind <= 3
    writes = read_tensor_writes(record) if kind in (0, 2) else read_text_writes(store, record)
    writes.kind = kind
    if kind == 2:
        writes.listed = record.map(record.num, record.blob)
    if kind == 3:
        writes.chunks.append(read_chunk(record.blob()))
    return writes


def read_change(store: Store, record: Input) -> Record:
    change = Record(origin=record.uint(8))
    assert change.origin <= 4
    change.source = record.text() if change.origin == 2 else None
    change.schema = record.option(lambda: read_schema(record))
    change.attributes = read_attribute_edits(record)
    change.dims = record.option(record.dims)
    change.writes = record.option(lambda: read_writes(store, record))
    return change
