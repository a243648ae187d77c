"""The manual matches the frozen files: a reader that follows it finds what tests/format2/contents put there."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from format_reader import (
    Input,
    Store,
    content_hash,
    fingerprint,
    member_key,
    read_dense,
    read_draft,
    read_nonzeros,
    read_prepared,
    read_run,
    read_stream,
    read_strings,
    read_tbon,
    sealed,
)

DATA = Path(__file__).parents[2] / "tests" / "format2" / "data"
HASHES = json.loads((DATA / "hashes.json").read_text())
MATRIX = np.arange(1, 49).reshape(6, 8)
WIDENED = np.pad(MATRIX, [(0, 0), (0, 3)])
TIMES = [-(2**63), -1, 0, 1_700_000_000]


def open_store(name):
    """The store, and the nodes of its newest version."""
    store = Store(DATA / name)
    return store, store.nodes(store.newest)


def pointers(store, node):
    return [entry.pointer for entry in store.blocks(node.index)]


def hashes_of(store, commit, node):
    hashes = {"fingerprint": fingerprint(commit, node)}
    if node.schema.kind == "text":
        read_strings(store, node)  # Checks the fingerprint of each block.
    elif node.schema.kind != "group":
        nonzeros = read_nonzeros(store, node)
        hashes.update(content_hash=content_hash(node.schema, nonzeros), nonzeros=len(nonzeros))
    return hashes


def read_change_set(store, name):
    with sealed((DATA / f"{name}.changes").read_bytes(), b"BTCHANGES1") as changes:
        assert [changes.num() for _ in range(3)] == [store.id, *store.pins.sessions, 1]
        return read_draft(store, changes)


def test_every_store_has_frozen_hashes():
    assert {path.name for path in DATA.iterdir() if path.is_dir()} == set(HASHES)


@pytest.mark.parametrize("name", HASHES)
def test_every_node_of_every_version_has_its_frozen_hashes(name):
    store = Store(DATA / name)
    found = {}
    for version, commit in store.log.items():
        nodes = [node for path, node in store.nodes(commit).items() if not path.startswith("many/")]
        found[str(version)] = {node.path: hashes_of(store, commit, node) for node in nodes}
    assert found == HASHES[name]


def test_pins_and_drafts_do_not_raise_the_format():
    in_format_1 = {name for name in HASHES if Store(DATA / name).format == 1}
    assert in_format_1 == {"replica-tensor", "session-tensor", "hosted-tensor"}


def test_tiles_of_the_fill_value_are_left_out_and_the_index_counts_zeros():
    expected = (np.arange(30, dtype="<f4") % 5).reshape(5, 6)
    expected[0, 2] = -0.0
    expected.view("<u4")[0, 1] = 0xFFC00001
    expected.view("<u4")[2:4] = 0x7FC01234
    store = Store(DATA / "fill-nan")
    assert read_dense(store, store.newest).tobytes() == expected.tobytes()
    assert [entry.first for entry in store.blocks(store.newest.index)] == [0, 1, 4, 5]
    assert store.newest.index[0].nonzeros == np.sum(expected == 0)


def test_a_tile_of_zeros_is_stored_if_the_fill_value_is_negative_zero():
    store = Store(DATA / "fill-negative-zero")
    assert read_dense(store, store.newest).tobytes() == np.array([0.0, 0.0, -0.0, -0.0, 2.5]).tobytes()
    assert {entry.first: entry.nonzeros for entry in store.blocks(store.newest.index)} == {0: 0, 2: 1}


def test_some_axes_have_names_and_some_none():
    assert Store(DATA / "dims").newest.schema.dims == ["année", None, "x"]


def test_naming_axes_changes_only_the_schema():
    before, after = Store(DATA / "upgraded").log.values()
    assert (before.schema.dims, after.schema.dims) == ([], ["y", "x"])
    assert before.index == after.index


def test_each_version_of_a_resized_tensor_is_read_by_its_own_schema():
    store = Store(DATA / "resized")
    assert [read_dense(store, commit).tolist() for commit in store.log.values()] == [MATRIX.tolist(), WIDENED.tolist()]


def test_8_bit_floats_are_stored_as_they_are_or_packed():
    dense = Store(DATA / "f8e4m3")
    assert read_dense(dense, dense.newest).tobytes() == bytes(range(256))
    sparse = Store(DATA / "f8e5m2")
    found = {key: value.tobytes()[0] for key, value in read_nonzeros(sparse, sparse.newest).items()}
    assert found == {bits: bits for bits in range(256) if bits % 128}

    store, nodes = open_store("types")
    for name in ["f8e4m3", "f8e5m2"]:
        assert read_nonzeros(store, nodes[name]) == {at * 2: [-2, -1, 1, 3][at % 4] for at in range(128)}
    assert store.forms == {(1, False)}


def test_dates_and_durations_are_counts_of_any_unit():
    store, nodes = open_store("types")
    times = [node for path, node in nodes.items() if "[" in path]
    assert len(times) == 26
    for node in times:
        assert (node.schema.dtype, read_dense(store, node).tolist()) == (node.path, TIMES)

    store = Store(DATA / "durations")
    assert read_nonzeros(store, store.newest) == {at * 3: TIMES[0] if at == 130 else 2 * at - 101 for at in range(140)}
    assert store.forms == {(2, False), (2, True)}


def test_a_catalogue_of_two_levels_has_members_at_any_depth_and_of_any_name():
    store, nodes = open_store("group")
    root, height = store.newest.index
    assert (height, root.blocks) == (2, len(nodes) - 1)
    assert {path for path in nodes if path.startswith("many/")} == {f"many/{index}" for index in range(70)}
    assert read_nonzeros(store, nodes['obs/../ /é\\"\n🧊']) == dict(enumerate(MATRIX.flat))
    assert member_key("obs/name") == 0x69CF6C59E753471F4151A9BFF86DE73F
    assert store.pins.tags == {"last": 2, "première": 1}
    assert set(store.nodes(store.log[1])) ^ set(nodes) == {"sparse", "copy", "edited copy"}


def test_attributes_hold_floats_that_json_lacks():
    attributes = Store(DATA / "group").newest.attributes
    assert math.isnan(attributes.pop("missing"))
    assert attributes == {"nested": {"limits": [-math.inf, 0.5, math.inf]}, "word": "NaN"}


def test_a_trimmed_block_ends_with_the_element_that_repeats():
    store, nodes = open_store("group")
    for path, fill in [("trimmed", 0), ("trimmed to its fill", -7)]:
        [pointer] = pointers(store, nodes[path])
        assert (pointer.codec, np.frombuffer(store.fetch(pointer), "<i4").tolist()) == (2, [1, 2, 3, fill])
        assert read_dense(store, nodes[path]).tolist() == [1, 2, 3]


def test_copies_share_the_blocks_that_were_not_written():
    store, nodes = open_store("group")
    original = pointers(store, nodes["dense"])
    assert pointers(store, nodes["copy"]) == original
    assert [pointer in original for pointer in pointers(store, nodes["edited copy"])] == [False] + [True] * 5


def test_text_is_empty_between_blocks():
    store, nodes = open_store("group")
    column = nodes["obs/name"]
    assert read_strings(store, column) == {1: "a", 2: "naïve 🧊", 5: "nul\0\n", 5000: "far", 5003: "apart", 9998: "end"}
    assert (column.schema.shape, column.schema.dims) == ([5000, 2], ["cell", "part"])
    assert column.index[0].blocks == 3


@pytest.mark.parametrize(("compression", "codec"), [("zstd", 1), ("fast", 3), ("small", 3)])
def test_compressed_text_has_several_blocks(compression, codec):
    store, nodes = open_store("codecs")
    column = nodes[f"{compression} text"]
    assert read_strings(store, column) == {at: f"é{at % 10}" for at in range(4200) if at % 7} | {4200: "x" * 40_000}
    assert column.schema.compression == compression
    assert [pointer.codec for pointer in pointers(store, column)] == [codec] * 3


def test_a_modelled_tile_can_have_more_than_four_sides():
    store = Store(DATA / "compressed")
    assert read_dense(store, store.newest).ravel().tolist() == list(range(1, 2161))
    assert {pointer.codec for pointer in pointers(store, store.newest)} == {3}


def test_the_modelled_blocks_use_every_method():
    methods = set()
    for name in ["fast", "small", "codecs"]:
        store, nodes = open_store(name)
        for node in nodes.values():
            hashes_of(store, store.newest, node)
        methods |= store.methods
    assert methods == {"plain", "planes", "pco", "palette", "large palette", "steps"}


def test_a_receipt_has_a_run_for_each_store_that_made_versions():
    source = Store(DATA / "source")
    replica = Store(DATA / "replica")
    inherited, own = replica.pins.receipt.runs
    assert source.pins.receipt.runs == [inherited]
    assert (inherited.version, inherited.commit) == (1, source.log[1].id)
    assert (own.store, own.version, own.commit) == (source.id, 2, source.log[2].id)
    assert replica.pins.receipt.tags == {"first": 1, "second": 2}
    assert len({inherited.store, source.id, replica.id}) == 3
    assert [commit.id for commit in replica.log.values()] == [source.log[1].id, source.log[2].id]


def test_an_append_pin_is_under_the_key_of_its_tensor():
    pins = Store(DATA / "append-pin").pins.appends
    assert {key: pin.expires for key, pin in pins.items()} == {member_key("sparse"): None}
    assert list(Store(DATA / "replica-tensor").pins.appends) == [member_key("")]


def test_a_group_s_change_set_has_every_origin():
    changes = read_change_set(Store(DATA / "session"), "session").changes
    assert {path: (change.origin, change.source) for path, change in changes.items()} == {
        "": (0, None),
        "copy": (2, "filled"),
        "filled": (0, None),
        "narrow": (3, None),
        "new": (1, None),
        "new/tensor": (3, None),
        "old": (4, None),
        "old/inner": (4, None),
        "renamed": (3, None),
        "renamed/inner": (2, "old/inner"),
        "sparse": (4, None),
        "text": (0, None),
    }
    assert changes[""].attributes == {"note": "[1,2]", "unit": None}
    assert changes["sparse"].schema.kind == "group"


def test_a_group_s_change_set_has_tensor_and_text_writes():
    store = Store(DATA / "session")
    changes = read_change_set(store, "session").changes
    dense = changes["filled"]
    assert (dense.schema.shape, dense.dims, dense.writes.kind, dense.writes.resize) == ([6, 8], ["y", "x"], 0, (7, 7))
    assert len(dense.writes.clears) == 1
    assert {tile.first: tile.pointer.length for tile in store.blocks(dense.writes.tiles)} == {0: 4, 2: 0}
    assert [read_run(store, edits, "i32") for edits in dense.writes.edits] == [{(5 << 20) + 7: 0, 6 << 20: 9}]
    text = changes["text"]
    assert (text.dims, text.writes.kind, text.writes.resize) == (["row"], 1, (4, 4))
    assert text.writes.chunks == [{0: "é", 1: "", 3: "d"}]


def test_resizing_a_later_axis_replaces_a_lone_tensor():
    changes = read_change_set(Store(DATA / "session-tensor"), "session-tensor").changes
    assert {path: (change.origin, change.schema.shape) for path, change in changes.items()} == {"": (3, [6, 11])}


def listed(change):
    assert change.writes.kind == 2
    return {key: np.frombuffer(run, "<i4").tolist() for key, run in change.writes.listed.items()}


def test_an_ordered_host_lists_values_in_its_drafts():
    store = Store(DATA / "hosted")
    assert {version: commit.host_id for version, commit in store.log.items()} == {2: b"3", 3: b"4"}
    with Input(store.pins.host) as host:
        assert (host.uint(8), host.num(), host.option(host.text)) == (1, 1, "3")
    drafts = read_prepared(store)
    assert set(drafts) == {("7", False), ("9", True)}
    changes = drafts["7", False].changes
    assert listed(changes["dense"]) == {6: [7, 7], (1 << 20) + 4: [7], (5 << 20) + 7: [0]}
    assert listed(changes["sparse"]) == {10: [7, 7, 7], 47: [0]}
    assert (changes["text"].writes.kind, changes["text"].writes.chunks) == (3, [{0: "é", 1: "", 3: "d"}])
    assert listed(drafts["9", True].changes["dense"]) == {(3 << 20) + 7: [-9]}
    assert not any(draft.staged.segments for draft in drafts.values())


def test_a_lone_tensor_s_listed_values_are_under_the_empty_path():
    draft = read_prepared(Store(DATA / "hosted-tensor"))["9", True]
    assert listed(draft.changes[""]) == {(3 << 20) + 7: [-9]}


@pytest.mark.parametrize("name", ["fill-nan", "f8e4m3", "f8e5m2", "dates", "durations"])
def test_a_stream_has_the_contents_of_its_store(name):
    schema, elements = read_stream((DATA / f"{name}.tbon").read_bytes())
    nonzeros = {offset: value for offset, value in elements.items() if value != 0}
    assert content_hash(schema, nonzeros) == HASHES[name]["1"][""]["content_hash"]


def test_a_schema_in_a_message_has_its_fill_value_and_names_of_axes():
    filled, _, named, *_ = read_tbon((DATA / "schemas.tbon").read_bytes())
    assert filled == [1, "f32", [5, 6], None, 8, [2, 4], "none", ["f32", 0x7FC01234], []]
    assert named == [1, "i32", [2, 3, 4], 0, 4096, [], "none", ["i32", 0], [list("année".encode()), None, list(b"x")]]
