"""Each mistake raises what a Python user expects, and names its cause."""

import numpy as np
import pytest

import blocktensor as bt

BAD_KEYS = [3, -4, 2**64, -(2**200), (0, 0, 0), (..., ...), 1.0, "a", [0.5], [3], [True], np.array([]), {}]
BAD_KEYS += [([0, 1], [0, 1, 2]), np.zeros((1,) * 40, int), np.array([2**64 - 1], np.uint64)]


@pytest.mark.parametrize("key", BAD_KEYS, ids=repr)
def test_an_index_that_does_not_fit_is_an_index_error(path, key):
    t = bt.create(path, (3, 4))
    for target in t, t.lazy, t.T.T, t.transaction():
        with pytest.raises(IndexError):
            target[key]
        with pytest.raises(IndexError):
            target[key] = 1


def test_slices_are_clamped_and_checked_as_in_numpy(path):
    t = bt.from_array(path, [1, 2, 3])
    assert t[-(2**200) : 2**200 : 2**200].tolist() == [1]
    with pytest.raises(ValueError, match="step"):
        t[::0]
    with pytest.raises(TypeError):
        t[1.5:]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"shape": (-1, 2)}, ValueError, "-1"),
        ({"shape": (1.5, 2)}, TypeError, "integer"),
        ({"shape": (1,) * 33}, ValueError, "32"),
        ({"shape": (2**40, 2**40)}, ValueError, "make it sparse"),
        ({"dtype": "U3"}, TypeError, "cannot hold"),
        ({"dtype": object}, TypeError, "cannot hold"),
        ({"dtype": "nonsense"}, TypeError, "nonsense"),
        ({"dtype": "u8"}, TypeError, "uint8 or uint64"),
        ({"dtype": "i8"}, TypeError, "write int8 or int64"),
        ({"block_size": 0}, ValueError, "block size"),
        ({"block_size": -1}, ValueError, "block_size"),
        ({"tile": (1,)}, ValueError, "rank"),
        ({"tile": (1, 1), "sparse": True}, ValueError, "dense"),
        ({"sparse_axis": 2}, ValueError, "sparse axis"),
        ({"compression": "gzip"}, ValueError, "gzip"),
        ({"memory": "1G"}, TypeError, "bytes"),
        ({"memory": -1}, ValueError, "negative"),
        ({"storage_options": {"region": "x"}}, ValueError, "no options"),
        ({"attrs": {"x": object()}}, TypeError, "JSON"),
    ],
)
def test_a_refused_create_leaves_the_location_free(path, arguments, error, words):
    with pytest.raises(error, match=words):
        bt.create(path, **{"shape": (2, 2)} | arguments)
    assert bt.create(path, 1).version == 1


def test_missing_and_existing_tensors_raise_the_errors_of_files(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        bt.open(path)
    bt.from_array(path, [1])
    with pytest.raises(FileExistsError, match=path.name):
        bt.create(path, 1)
    assert bt.open(path)[0] == 1


@pytest.mark.parametrize("shape", [(2**25, 2**25), (2**40, 2**40), (2**64 - 1,)])
def test_a_result_that_cannot_fit_is_a_memory_error(path, shape):
    t = bt.create(path, shape, sparse=True)
    for source in t, t.transaction():
        with pytest.raises(MemoryError):
            source[...]


def test_bad_shapes_and_axes_of_views_are_value_errors(path):
    t = bt.create(path, (3, 4))
    for shape in 5, (-1, 5), (-1, -1), (0, -1), (-2, -6):
        with pytest.raises(ValueError, match=r"shape|length"):
            t.reshape(shape)
    for axes in (0,), (0, 0), (0, 2):
        with pytest.raises(ValueError, match="ax"):
            t.transpose(axes)


def test_damage_is_an_error_and_never_zeros(path, sparse):
    bt.from_array(path, np.random.default_rng(0).random(20_000), sparse=sparse)
    assert bt.open(path).verify().is_sound
    segment = max((file for file in path.rglob("*") if file.is_file()), key=lambda file: file.stat().st_size)
    data = bytearray(segment.read_bytes())
    data[len(data) // 2] ^= 1
    segment.write_bytes(data)

    t = bt.open(path)
    with pytest.raises(bt.CorruptError, match="checksum"):
        t[:]
    with pytest.raises(bt.CorruptError):
        list(t.send())
    report = t.verify()
    assert (bool(report), list(map(type, report.damage))) == (False, [bt.CorruptError])


def test_our_own_errors_share_a_base():
    assert all(issubclass(error, bt.Error) for error in (bt.ConflictError, bt.CorruptError, bt.OutdatedError))
