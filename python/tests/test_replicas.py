"""Syncing, comparing, repairing and salvaging."""

import numpy as np
import pytest

import blocktensor as bt

VALUES = np.arange(1, 65, dtype="int64").reshape(8, 8) * 1_000_003


@pytest.fixture
def atlas(tmp_path):
    group = bt.create_group(tmp_path / "atlas")
    with group.transaction() as txn:
        txn.from_array("X", VALUES, tile=(4, 4))
        txn.from_array("obs/name", np.array(list("abcdefgh"), np.dtypes.StringDType()))
    group.tag("v1")
    return group


def damage(folder, value):
    pattern = np.int64(value).tobytes()
    (file,) = (file for file in folder.glob("*.seg") if pattern in file.read_bytes())
    file.write_bytes(file.read_bytes().replace(pattern, bytes(8)))


def test_a_sync_sends_what_changed_and_refuses_a_replica_with_its_own_commits(atlas, tmp_path):
    source, backup = tmp_path / "atlas", tmp_path / "backup"
    planned = bt.sync(source, backup, dry_run=True)
    assert not backup.exists()
    assert bt.sync(source, backup) == planned
    atlas["X"][7, 7] = 0
    assert bt.sync(source, backup) == bt.SyncReport(version=3, versions=1, blocks=1, bytes=128)

    replica = bt.open_group(backup)
    assert (replica.fingerprint, replica.tags()) == (atlas.fingerprint, {"v1": 2})
    replica.attrs["mine"] = True
    with pytest.raises(FileExistsError, match="has commits that"):
        bt.sync(source, backup)
    bt.sync(source, backup, force=True)
    assert bt.diff(source, backup) == []


def test_options_are_only_for_the_side_in_an_object_store(atlas, tmp_path):
    assert bt.sync(tmp_path / "atlas", str(tmp_path / "backup"), storage_options={"region": "x"}).version == 2
    with pytest.raises(ValueError, match="takes no options"):
        bt.sync(tmp_path / "atlas", tmp_path / "backup", source_storage_options={"region": "x"})


def test_a_diff_takes_handles_of_every_kind(atlas):
    old = atlas.snapshot("v1")
    atlas["X"].append(np.ones((1, 8), "int64"))
    atlas["X"].attrs["unit"] = "K"
    atlas["obs/name"][0] = "z"

    matrix, names = bt.diff(old, atlas)
    assert (matrix.path, matrix.old.shape, matrix.new.shape) == ("X", (8, 8), (9, 8))
    assert (matrix.attributes, matrix.elements) == (("unit",), 8)
    assert (names.path, names.elements) == ("obs/name", 1)
    assert [one.path for one in bt.diff(old["obs"], atlas["obs"])] == ["name"]
    assert bt.diff(old["X"], atlas["X"])[0].elements == 8
    assert bt.diff(old["obs/name"], atlas["obs/name"])[0].elements == 1
    with pytest.raises(TypeError, match="whole tensors"):
        bt.diff(atlas["X"].lazy[:2], atlas["X"])


def test_damage_is_found_salvaged_around_and_repaired(atlas, tmp_path):
    source = tmp_path / "atlas"
    bt.sync(source, tmp_path / "backup")
    damage(source, VALUES[5, 2])
    (fault,) = atlas.verify().damage
    assert (fault.member, fault.regions) == ("X", (np.s_[4:8, 0:4],))

    report = bt.salvage(source, tmp_path / "rescued", version="v1")
    expected = VALUES.copy()
    expected[report.damage[0].regions[0]] = 0
    assert not report
    np.testing.assert_array_equal(bt.open_group(tmp_path / "rescued")["X"][...], expected)

    assert not bt.repair(source, tmp_path / "rescued")
    report = bt.repair(source, tmp_path / "backup")
    assert (bool(report), report.repaired, report.rolled_back_to) == (True, 1, None)
    np.testing.assert_array_equal(atlas["X"][...], VALUES)
