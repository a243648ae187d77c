"""Text, axis names, fill values, dates, small floats, and resizing of any axis."""

import io

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import blocktensor as bt

WORDS = ["", "naïve", "日本語", "ends in NUL\0", "x" * 100_000]


@pytest.fixture
def group(path):
    return bt.create_group(path)


@pytest.mark.parametrize(
    "source",
    [WORDS, np.array(WORDS, object), np.array(WORDS, np.dtypes.StringDType()), [word.encode() for word in WORDS]],
    ids=["list", "objects", "StringDType", "bytes"],
)
def test_text_comes_back_as_it_was(group, source):
    column = group.from_array("words", source)
    assert column[:].dtype == column.dtype == np.dtypes.StringDType()
    assert column[:].tolist() == list(column) == WORDS


def test_text_is_indexed_as_numpy_does(group):
    expected = np.array([[f"{row}-{column}" for column in range(3)] for row in range(5)])
    column = group.from_array("grid", expected)
    expected = expected.astype(np.dtypes.StringDType())
    for key in [(1, 2), -1, np.s_[::-2], ([3, 0], 1), expected == "2-1", np.s_[:0]]:
        assert np.array_equal(column[key], expected[key])
    for key, value in [((0, 0), ""), (np.s_[1:3], ["a", "b", "c"]), (np.s_[:, 2], "z")]:
        column[key] = expected[key] = value
    assert column.append([["d", "e", "f"]]) == range(5, 6)
    column.resize((7, 3))
    assert column[:].tolist() == [*expected.tolist(), ["d", "e", "f"], ["", "", ""]]
    assert column.oindex[[0, 5], [0, 1]].tolist() == [["", "0-1"], ["d", "e"]]


@pytest.mark.parametrize("values", [[1], [None], [np.nan], [b"\xff"], ["\ud800"], np.ma.array(["a"], mask=True)])
def test_what_is_not_text_is_refused(group, values):
    column = group.create("words", 0, str)
    with pytest.raises((TypeError, ValueError)):
        column.append(values)
    assert len(column) == 0


def test_a_comparison_of_a_column_is_no_mask(group):
    names = group.from_array("names", ["a", "b"])
    values = group.from_array("values", [1, 2])
    for other in ("a", group.from_array("other", ["a", "c"])):
        with pytest.raises(TypeError):
            values[names != other] = 0
    assert values[:].tolist() == [1, 2]


def test_dims_follow_views(path, sparse):
    tensor = bt.create(path, (2, 1, 4), sparse=sparse, dims=("time", "level", "station"))
    assert tensor.T.dims == ("station", "level", "time")
    assert tensor.lazy[0, :, None].dims == ("level", None, "station")
    assert tensor.squeeze(1).dims == ("time", "station")
    tensor.dims = ["t", None, "s"]
    assert bt.open(path).dims == ("t", None, "s")
    with pytest.raises(ValueError, match="one name for each"):
        tensor.dims = "time"
    tensor.dims = None
    assert tensor.dims is None


def test_unwritten_cells_hold_the_fill_value(path, new_path):
    tensor = bt.create(path, (2, 2), "float32", fill_value=np.nan)
    tensor[0] = [0, 1]
    tensor.resize((2, 3))
    expected = np.array([[0, 1, np.nan], [np.nan] * 3], "float32")
    copies = [
        bt.from_array(new_path(), tensor),
        bt.from_array(new_path(), tensor, sparse=True),
        bt.receive(io.BytesIO(b"".join(tensor.send())), new_path()),
    ]
    for copy in [tensor, *copies]:
        np.testing.assert_array_equal(copy[:], expected)
        assert copy.content_hash() == tensor.content_hash()
    assert np.isnan(copies[0].fill_value)


def test_the_zeros_of_a_sparse_source_do_not_become_the_fill_value(path):
    tensor = bt.from_array(path, scipy.sparse.eye_array(3), sparse=False, fill_value=-1)
    assert np.array_equal(tensor, np.eye(3))


@pytest.mark.parametrize(("dtype", "fill"), [("uint8", -1), ("int32", 1.5), ("int32", np.nan), ("float32", "a")])
def test_a_fill_value_that_does_not_fit_is_refused(path, dtype, fill):
    with pytest.raises((TypeError, ValueError)):
        bt.create(path, 3, dtype, fill_value=fill)


def test_any_axis_resizes(path, sparse):
    tensor = bt.from_array(path, np.ones((2, 3)), sparse=sparse)
    old = tensor.snapshot()
    tensor.resize((2, 1))
    tensor.resize((3, 2))
    assert tensor.append(np.full((3, 1), 7), axis=1) == range(2, 3)
    with tensor.transaction() as txn:
        assert txn.append(scipy.sparse.eye_array(3, 1), axis=-1) == range(3, 4)
    assert tensor[:].tolist() == [[1, 0, 7, 1], [1, 0, 7, 0], [0, 0, 7, 0]]
    assert np.array_equal(old, np.ones((2, 3)))


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "datetime64[D]", "timedelta64[s]"])
def test_times_keep_their_unit(path, sparse, dtype):
    values = np.array([0, 20_000, "NaT", -5], dtype)
    tensor = bt.from_array(path, values[::-1], sparse=sparse)
    tensor.append(values)
    tensor[0] = values[1]
    tensor.write_coo([[1]], values[3:])
    assert tensor.dtype == tensor[0].dtype == dtype
    np.testing.assert_array_equal(bt.open(path)[:], values[[1, 3, 1, 0, 0, 1, 2, 3]])


def test_dates_are_converted_or_refused(path):
    tensor = bt.create(path, 3, "datetime64[ns]", fill_value="NaT")
    tensor[0] = np.datetime64("2024-02-29")
    tensor[1:] = np.ma.array(np.array(["2000", "2001"], "datetime64[Y]"), mask=[0, 1])
    for late in (np.datetime64("3000-01-01"), np.array(["3000-01-01"], "datetime64[D]"), ["3000-01-01"], "3000-01-01"):
        with pytest.raises(OverflowError):
            tensor[:1] = late
    np.testing.assert_array_equal(tensor[:], np.array(["2024-02-29", "2000", "NaT"], "datetime64[ns]"))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_eight_bit_floats_keep_every_pattern(path, new_path, dtype):
    values = np.arange(256, dtype="uint8").view(dtype)
    tensor = bt.from_array(path, values)
    assert tensor[:].tobytes() == values.tobytes()
    widened = bt.from_array(new_path(), tensor, dtype="float32")
    np.testing.assert_array_equal(widened[:], values.astype("float32"))
