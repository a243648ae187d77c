import pickle

import numpy as np
import pytest

import blocktensor as bt


@pytest.fixture(autouse=True)
def _one_rank(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    monkeypatch.delenv("WORLD_SIZE", raising=False)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (3, [0, 1, 2]),
        (range(2, 5), [2, 3, 4]),
        (range(6, 0, -2), [6, 4, 2]),
        (range(0), []),
        ([], []),
        ({9, 1}, [1, 9]),
        (np.array([7, 0, 2, 0], ">i2")[::2], [7, 2]),
        ([False, True, True], [1, 2]),
        (np.array([2**64 - 1], np.uint64), [2**64 - 1]),
    ],
)
def test_ids_come_from_counts_ranges_arrays_and_masks(rows, expected):
    ids = bt.RowIds(rows)
    assert list(ids) == np.asarray(ids).tolist() == [ids[i] for i in range(-len(ids), 0)] == expected


def test_ids_are_values_that_pickle_and_a_range_stays_small():
    ids = bt.RowIds(10**15, columns=[2, 0]).partitioned(1, 4)
    copy = pickle.loads(pickle.dumps(ids))
    assert (copy, hash(copy), copy.columns.tolist(), copy.is_partitioned) == (ids, hash(ids), [2, 0], True)
    assert (len(copy), copy[0]) == (10**15 // 4, 10**15 // 4)
    assert len(ids.to_json()) < 200
    assert bt.RowIds([0, 1]) == bt.RowIds(2) != bt.RowIds([1, 0])
    assert repr(bt.RowIds(9, [1, 2])) == "<RowIds of 9 rows, 2 columns: [0, 1, 2, 3, 4, ...]>"


def test_splits_and_chunks_are_those_of_rust():
    ids = bt.RowIds(12)
    train, test = ids.random_split(0.7, 0.3, seed=7, method="deterministic")
    assert (list(train), list(test)) == ([0, 3, 4, 5, 6, 7, 10, 11], [1, 2, 8, 9])
    assert list(ids.random_split(0.7, 0.3, seed=7)[1]) == [0, 1, 7, 8]
    assert np.concatenate(bt.RowIds(10).shuffle_chunks(3, seed=7)).tolist() == [3, 4, 5, 0, 1, 2, 6, 7, 8, 9]


def test_a_partition_takes_what_is_missing_from_the_environment(monkeypatch):
    ids = bt.RowIds(11)
    assert list(ids.partitioned()) == list(range(11))
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert list(ids.partitioned()) == [6, 7, 8]
    assert list(ids.partitioned(pad=True)) == [7, 8, 9, 10]
    assert list(ids.partitioned(rank=0, worker_id=1, n_workers=2)) == [1, 2]
    assert len(ids.partitioned(world_size=1)) == 11
    with pytest.raises(ValueError, match="seed is needed"):
        ids.random_split(0.5, 0.5)
    monkeypatch.setenv("RANK", "first")
    with pytest.raises(ValueError, match="RANK must be an integer"):
        ids.partitioned()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bt.RowIds([1, -2]), ValueError, "negative"),
        (lambda: bt.RowIds(range(-1, 3)), ValueError, "at least 0"),
        (lambda: bt.RowIds([1, 1]), ValueError, "twice"),
        (lambda: bt.RowIds([0.5]), TypeError, "integers"),
        (lambda: bt.RowIds([[1]]), ValueError, "one axis"),
        (lambda: bt.RowIds(3)[3], IndexError, "out of range"),
        (lambda: np.asarray(bt.RowIds(2**62)), MemoryError, "cannot fit"),
        (lambda: bt.RowIds.from_json("{}"), ValueError, "not row ids"),
        (lambda: bt.RowIds(3).random_split(0.5, 0.4), ValueError, "sum to 1"),
        (lambda: bt.RowIds(3).random_split(1, method="best"), ValueError, "method must be"),
        (lambda: bt.RowIds(3).partitioned(0, 2).partitioned(0, 2), ValueError, "already partitioned"),
        (lambda: bt.RowIds(3).partitioned(2, 2), ValueError, "rank must be less"),
        (lambda: bt.RowIds(3).partitioned(world_size=2), ValueError, "rank is needed"),
        (lambda: bt.RowIds(3).shuffle_chunks(0), ValueError, "size must be"),
    ],
)
def test_bad_arguments_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
