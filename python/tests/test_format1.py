"""The manual matches the frozen files: a reader that follows it finds what tests/format1/contents.rs put there."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from format_reader import (
    Input,
    Store,
    content_hash,
    crc64,
    fingerprint,
    read_dense,
    read_draft,
    read_nonzeros,
    read_prepared,
    read_run,
    read_stream,
    sealed,
)

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "format1" / "data"
HASHES = json.loads((DATA / "hashes.json").read_text())


def test_the_checksum_is_crc_64_xz():
    assert crc64(b"123456789") == 0x995DC9BBDF1939FA


def test_dense_tiles_are_padded_clipped_and_left_out():
    expected = np.arange(9 * 20 * 7, dtype="<f4").reshape(9, 20, 7) / 4
    expected[2:4], expected[4:6] = 0.0, -0.0
    expected.view("<u4")[0, 0, 3] = 0x7FC01234
    store = Store(DATA / "dense")
    assert read_dense(store, store.newest).tobytes() == expected.tobytes()
    assert store.newest.index[0].blocks == 24


def test_an_index_of_two_levels_and_one_of_none():
    deep = Store(DATA / "deep")
    scalar = Store(DATA / "scalar")
    assert (deep.newest.index[1], scalar.newest.index[1]) == (2, 0)
    assert read_dense(deep, deep.newest).tolist() == (np.arange(225).reshape(75, 3) * 257 + 1).tolist()
    assert read_dense(scalar, scalar.newest).tolist() == 1.5 - 2j


def test_sparse_blocks_have_gaps_of_any_width_and_both_forms_of_values():
    store = Store(DATA / "sparse")
    assert read_nonzeros(store, store.newest) == {
        **{5 + at: 2 * at - 101 for at in range(128)},
        **{(at << 101) + at**9: at + 0.5 for at in range(128, 256)},
        **{2**110 + at * at: 7 for at in range(256, 384)},
        **{2**111 + (at << 70): -at for at in range(384, 400)},
    }
    assert store.forms == {(0, False), (102, True), (10, False), (70, False)}


def test_large_unsigned_values_are_packed_as_negative_ones():
    store = Store(DATA / "counts")
    expected = {at * 6 + at % 2: 1 + at % 4 * 100 if at < 1000 else 2**32 - 1 - at % 2 for at in range(1500)}
    assert read_nonzeros(store, store.newest) == expected
    assert store.newest.index[0].blocks > 1
    assert not any(is_raw for _, is_raw in store.forms)


def test_the_log_tags_and_attributes():
    store = Store(DATA / "tagged")
    assert [(key, commit.version) for key, commit in store.log.items()] == [(1, 1), (3, 3), (4, 4)]
    assert store.log[4] == store.newest
    assert (store.log[1].parent, store.log[4].parent) == (0, store.log[3].id)
    assert (store.pins.keep_versions, store.pins.tags) == (2, {"last": 4, "première": 1})
    assert store.newest.attributes == {"unit": "K", "note": {"scale": 0.5}}
    assert read_dense(store, store.log[1]).tolist() == np.arange(1, 49).reshape(6, 8).tolist()


def test_a_host_s_records():
    store = Store(DATA / "hosted")
    assert (store.newest.host_id, store.pins.keep_from) == (b"3", 2)
    with Input(store.pins.host) as host:
        assert (host.uint(8), host.num(), host.option(host.text)) == (1, 1, "3")
    drafts = read_prepared(store)
    assert set(drafts) == {("7", False), ("9", True)}
    assert {tile.first: tile.pointer.length for tile in store.blocks(drafts["7", False].writes.tiles)} == {0: 32, 2: 0}
    assert [read_run(store, edits, "i32") for edits in drafts["9", True].writes.edits] == [{(3 << 20) + 7: -9}]


def test_a_session_and_its_change_set():
    store = Store(DATA / "session")
    ticket = [store.id, *store.pins.sessions, 1]
    with sealed((DATA / "session.bin").read_bytes(), b"BTSESSION1") as session:
        assert [session.num() for _ in range(3)] == ticket
    with sealed((DATA / "changes.bin").read_bytes(), b"BTCHANGES1") as changes:
        assert [changes.num() for _ in range(3)] == ticket
        draft = read_draft(store, changes)
    writes = draft.writes
    assert (writes.hull, writes.resize, draft.attributes) == ([0, 0, 98, 7], (7, 7), {"note": "[1,2]", "unit": None})
    assert re.search(r"```json\n(.*)\n", (ROOT / "docs" / "reference" / "format.md").read_text())[1] in writes.clears
    assert [read_run(store, edits, "i32") for edits in writes.edits] == [
        {
            **dict.fromkeys([0, 1, 2, 3, 8, 9, 10, 11], 7),
            **dict.fromkeys([16, 17, 18, 19, 24, 25, 26, 27], 0),
            47: -5,
            48: 9,
        }
    ]


@pytest.mark.parametrize("name", HASHES)
def test_the_content_hash_and_the_fingerprint(name):
    store = Store(DATA / name)
    commit = store.newest
    assert store.format == 1
    assert content_hash(commit.schema, read_nonzeros(store, commit)) == HASHES[name]["content_hash"]
    assert fingerprint(commit, commit) == HASHES[name]["fingerprint"]


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_a_stream_has_the_contents_of_its_store(name):
    schema, elements = read_stream((DATA / f"{name}.tbon").read_bytes())
    nonzeros = {offset: value for offset, value in elements.items() if value != 0}
    assert content_hash(schema, nonzeros) == HASHES[name]["content_hash"]
