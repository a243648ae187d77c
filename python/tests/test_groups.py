"""Groups: a mapping of members with one history."""

import multiprocessing
import os
import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from dask.base import tokenize

import blocktensor as bt


@pytest.fixture
def group(path):
    group = bt.create_group(path, attrs={"title": "cells"})
    group.create("X", (0, 4), "float32", sparse=True)
    group.from_array("obs/name", np.array([], np.dtypes.StringDType()))
    group.from_array("obs/depth", np.array([], "int32"))
    return group


def add_cell(txn, number):
    txn["X"].append(scipy.sparse.csr_array(np.full((1, 4), number, "float32")))
    txn["obs/name"].append([f"cell {number}"])
    txn["obs"]["depth"].append([number])


def test_a_transaction_commits_every_member_at_once(group):
    before = group.version
    with group.transaction() as txn:
        add_cell(txn, 7)
        txn.from_array("pca", np.eye(2))
        txn.rename("pca", "obsm/pca")
        txn["obsm"].attrs["method"] = "svd"
        assert list(txn) == ["X", "obs", "obsm"]
        assert txn["obs/name"][0] == "cell 7"
        assert list(group) == ["X", "obs"]
    reopened = bt.open_group(group.location)
    assert reopened.version == before + 1
    assert reopened["X"][:].tolist() == [[7] * 4]
    assert reopened["obs"]["name"][:].tolist() == ["cell 7"]
    assert np.array_equal(reopened["obsm/pca"], np.eye(2))
    assert dict(reopened["obsm"].attrs) == {"method": "svd"}
    assert [(member.path, member.kind) for member in reopened["obs"].walk()] == [("depth", "dense"), ("name", "text")]
    assert reopened.log()[0].members == 6


def test_an_exception_rolls_every_member_back(group):
    fingerprint = group.fingerprint
    txn = group.transaction()
    add_cell(txn, 1)
    del txn["obs"]
    with pytest.raises(KeyError), txn:
        txn["obs"]
    assert group.refresh() == group.version
    assert group.fingerprint == fingerprint


def test_a_replacement_that_fails_cannot_be_committed(group):
    group.from_array("labels", ["a"])
    with pytest.raises(ValueError, match="interrupted"), group.transaction() as txn, pytest.raises(TypeError):
        txn.from_array("labels", ["b", None], overwrite=True)
    assert group["labels"][:].tolist() == ["a"]


def test_a_refused_argument_leaves_the_transaction_usable(group):
    with group.transaction() as txn:
        with pytest.raises(FileExistsError):
            txn.create("X", 3)
        with pytest.raises(TypeError):
            txn.create("X", 3, "no such type", overwrite=True)
        with pytest.raises(ValueError, match="group's transaction"):
            txn["X"].commit()
        with pytest.raises(ValueError, match="member"):
            txn["X"].read(group["obs/depth"])
        add_cell(txn, 1)
    assert group["X"].shape == (1, 4)


def test_missing_members_are_missing_keys(group):
    assert "nothing" not in group
    assert 3 not in group
    assert "" not in group
    assert group.get("X/inside") is None
    for call in (group.__getitem__, group.__delitem__, lambda path: group.rename(path, "other")):
        with pytest.raises(KeyError):
            call("nothing")
    with pytest.raises(TypeError, match="from_array"):
        group["X"] = 0


@pytest.mark.parametrize("name", ["..", "a b", "<b>", "naïve", "C:\\x", "nul\0"])
def test_a_name_is_only_a_key(group, name):
    group.from_array(name, [1, 2])
    assert bt.open_group(group.location)[name][:].tolist() == [1, 2]
    assert all(entry.is_file() for entry in os.scandir(group.location))


def test_a_tensor_and_a_group_say_which_they_are(group, new_path):
    with pytest.raises(ValueError, match="group"):
        bt.open(group.location)
    with pytest.raises(ValueError, match="tensor"):
        bt.open_group(bt.create(new_path(), 3).location)


def test_history_is_that_of_the_whole_group(group):
    group.retry(lambda txn: add_cell(txn, 1))
    group.tag("v1")
    del group["obs"]
    group["X"][0] = 5
    group.compact()
    old = bt.open_group(group.location, "v1")
    assert isinstance(old["X"], bt.Snapshot)
    assert old["obs/name"][0] == "cell 1"
    with pytest.raises(ValueError, match="snapshot"):
        old["obs/name"].attrs["a"] = 1
    group.restore("v1")
    assert group["X"][0, 0] == group["obs/depth"][0] == 1
    assert group.verify()


def append_cells(location, numbers):
    group = bt.open_group(location)
    for number in numbers:
        group.retry(lambda txn, number=number: add_cell(txn, number))


def test_processes_that_append_with_retry_keep_their_rows_aligned(group):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.starmap(append_cells, [(group.location, range(start, 30, 3)) for start in range(3)])
    group.refresh()
    depths = group["obs/depth"][:]
    assert sorted(depths) == list(range(30))
    assert np.array_equal(group["X"][:, 0], depths)
    assert list(group["obs/name"]) == [f"cell {depth}" for depth in depths]


def test_change_sets_of_different_members_commit_together(group):
    session = group.open_session()
    changes = []
    for name in "ab":
        with group.transaction(session=session) as txn:
            txn.from_array(name, [ord(name)])
            changes.append(pickle.loads(pickle.dumps(txn.prepare())))
    group.commit_changes(changes)
    assert (group["a"][0], group["b"][0]) == (97, 98)


def test_handles_survive_pickling_and_a_fork(group):
    group.retry(lambda txn: add_cell(txn, 3))
    group["X"].dims = ("cell", "gene")
    snapshot = group.snapshot()
    handles = [group, snapshot["obs"], group["obs/name"], snapshot["obs/name"], group["X"].T, snapshot["X"]]

    def check(whole, obs, names, old_names, transposed, old_x):
        assert list(whole) == ["X", "obs"]
        assert obs.is_pinned
        assert obs["depth"][0] == 3
        assert names[0] == old_names[0] == "cell 3"
        assert transposed.dims == ("gene", "cell")
        assert transposed[1, 0] == 3
        assert old_x.version == snapshot.version

    check(*pickle.loads(pickle.dumps(handles)))
    child = multiprocessing.get_context("fork").Process(target=check, args=handles)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_equal_members_have_different_tokens(group):
    assert tokenize(group.create("a", 3)) != tokenize(group.create("b", 3))


def test_a_member_is_an_ordinary_tensor(group, new_path, sparse):
    values = np.arange(24.0).reshape(6, 4)
    lone = bt.from_array(new_path(), values, sparse=sparse, attrs={"unit": "m"})
    member = group.from_array("copy", lone)
    assert (member.content_hash(), member.attrs["unit"], member.path) == (lone.content_hash(), "m", "copy")
    assert np.array_equal(group.receive("sent", member.send()), values)
    bt.dask.store(da.from_array(values * 2, 4), member, compute_options={"scheduler": "sync"})
    (batch,) = bt.Loader(member, 6, dense=True) if sparse else bt.Loader(member, 6)
    assert np.array_equal(batch.data, values * 2)


def test_a_group_is_copied_with_all_that_is_in_it(group, new_path):
    group.retry(lambda txn: add_cell(txn, 2))
    copy = bt.create_group(new_path()).from_array("old", group, compression="zstd")
    assert (copy.attrs["title"], copy["obs/name"][0], copy["X"].compression) == ("cells", "cell 2", "zstd")


@pytest.mark.parametrize("suffix", ["zarr", "npz", "safetensors"])
def test_a_group_comes_back_from_an_export(path, new_path, tmp_path, suffix):
    group = bt.create_group(path)
    group.from_array("layer/weight", np.eye(3, dtype="float32"))
    group.from_array("steps", np.arange(4))
    file = tmp_path / f"out.{suffix}"
    group.export(file)
    for copy in (bt.import_group(file, new_path()), group.import_file("again", file)):
        assert list(copy) == ["layer", "steps"]
        assert copy["layer/weight"].content_hash() == group["layer/weight"].content_hash()


def test_read_only_handles_refuse_every_write(group, new_path):
    group.retry(lambda txn: add_cell(txn, 1))
    frozen = pickle.loads(pickle.dumps(bt.open_group(group.location, mode="r")))
    lone = bt.open(bt.create(new_path(), 3).location, mode="r")
    writes = [
        frozen.transaction,
        frozen.compact,
        lambda: frozen.tag("v"),
        lambda: frozen.create("new", 1),
        lambda: frozen.attrs.update(a=1),
        lambda: frozen["X"].__setitem__(0, 1),
        lambda: frozen["obs/name"].append(["x"]),
        lambda: lone.__setitem__(0, 1),
        lambda: lone.append([1.0]),
        lambda: lone.resize(5),
        lone.open_session,
    ]
    for write in writes:
        with pytest.raises(PermissionError):
            write()
    assert frozen["X"][0, 0] == 1


def test_overwrite_replaces_a_store_or_leaves_it(group):
    with pytest.raises(FileExistsError):
        bt.create(group.location, 3)
    with pytest.raises(ValueError, match="masked"):
        bt.from_array(group.location, np.ma.array([1, 2], mask=[0, 1]), overwrite=True)
    assert "X" in bt.open_group(group.location)
    bt.from_array(group.location, [1, 2], overwrite=True)
    assert bt.open(group.location)[:].tolist() == [1, 2]


def test_delete_removes_only_our_files(group, path):
    (path / "notes.txt").write_text("mine")
    bt.delete(path)
    assert os.listdir(path) == ["notes.txt"]
    with pytest.raises(FileNotFoundError):
        bt.delete(path)


def test_a_group_describes_its_members_and_their_names_stay_text(path):
    group = bt.create_group(path, attrs={"<i>": "</table>"})
    group.create("X", (3, 2), "float32", sparse=True, dims=("cell", "gene"))
    group.from_array("obs/<script>\n", ["a", "b", "c"])
    lines = repr(group).splitlines()
    assert lines[1].split(maxsplit=1) == ["X", "sparse float32 (cell: 3, gene: 2), 0 B"]
    assert (len(lines), lines[2].split()[:3]) == (3, ["obs/<script>\\n", "text", "(3),"])
    html = group._repr_html_()
    assert "obs/&lt;script&gt;" in html
    assert ("<script>" in html, "<i>" in html, html.count("</table>")) == (False, False, 1)


def test_a_snapshot_of_a_group_commits_nothing_and_verifies_its_own_version(path):
    group = bt.create_group(path)
    group.keep_versions = None
    group.from_array("x", [1, 2])
    session = group.open_session()
    txn = group.transaction(session=session)
    txn["x"][0] = 7
    changes = txn.prepare()
    snapshot = group.snapshot()
    for write in (lambda: snapshot.restore(1), lambda: snapshot.commit_changes([changes])):
        with pytest.raises(ValueError, match="snapshot"):
            write()
    assert group.refresh() == 2
    assert (snapshot.verify().versions, group.verify().versions) == (1, 2)
