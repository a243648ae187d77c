"""Sparse data goes in and out without being made dense."""

import numpy as np
import pytest
import scipy.sparse
import sparse as pydata
from numpy.testing import assert_array_equal

import blocktensor as bt

MATRIX = np.array([[0, 2, 0, 0], [3, 0, 0, 4], [0, 0, 0, 0]], np.float32)
HUGE = 10**9

KINDS = [getattr(scipy.sparse, f"{name}_array") for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")]


@pytest.mark.parametrize("kind", [*KINDS, scipy.sparse.csr_matrix, pydata.COO])
def test_sparse_arrays_make_sparse_tensors(path, kind):
    t = bt.from_array(path, kind(MATRIX))
    assert (t.sparse, t.nnz, t.dtype) == (True, 3, np.float32)
    matrix = t.lazy[:2, 1:].to_scipy()
    assert matrix.format == "csr"
    assert_array_equal(matrix.toarray(), MATRIX[:2, 1:], strict=True)


def test_a_fill_value_other_than_zero_is_refused(path):
    with pytest.raises(ValueError, match="fill value"):
        bt.from_array(path, pydata.COO(np.array([[0]]), np.array([2.0]), shape=3, fill_value=1.0))


def test_duplicates_are_added_before_a_cast_and_the_source_is_unchanged(path):
    halves = scipy.sparse.coo_array(([0.5, 0.5], ([1, 1], [0, 0])), shape=(2, 2))
    assert bt.from_array(path, halves, dtype="int8")[1, 0] == 1
    assert halves.nnz == 2


def test_assigning_a_matrix_replaces_the_region_in_one_commit(path, sparse):
    t = bt.from_array(path, np.ones((2, 4, 4), np.int16), sparse=sparse)
    t[:, 3:0:-1] = scipy.sparse.csr_array(MATRIX)
    assert t.version == 2
    assert_array_equal(t[...], [[[1] * 4, *MATRIX[::-1]]] * 2)
    with pytest.raises(ValueError, match="broadcast"):
        t[0] = scipy.sparse.csr_array(MATRIX)


def test_huge_matrices_and_views_are_assigned_at_the_cost_of_their_nonzeros(new_path):
    t = bt.create(new_path(), (HUGE, HUGE), "float32", sparse=True)
    t[5, 5] = 9
    t[...] = scipy.sparse.coo_array(([1.5, 2.5], ([0, HUGE - 1], [7, 3])), shape=t.shape)
    other = bt.create(new_path(), t.shape, "int32", sparse=True)
    other[...] = t.T
    coords, values = other.to_coo()
    assert (coords.tolist(), values.tolist()) == ([[3, 7], [HUGE - 1, 0]], [2, 1])
    assert t.to_scipy("coo").nnz == 2


def test_indices_reach_past_63_bits(path):
    t = bt.create(path, (2**64 - 1, 2**60), "uint8", sparse=True)
    t[-1, -1] = t[2**63, 1] = 3
    coords, _ = t.to_coo()
    assert (coords.dtype, coords.tolist()) == (np.uint64, [[2**63, 2**64 - 2], [1, 2**60 - 1]])
    assert (t.size, t[coords[0], coords[1]].tolist()) == ((2**64 - 1) * 2**60, [3, 3])
    with pytest.raises(OverflowError):
        len(t)


@pytest.mark.parametrize(("duplicates", "expected"), [("sum", 5), ("last", 3)])
def test_write_coo_combines_duplicates_and_replaces_what_was_there(path, sparse, duplicates, expected):
    t = bt.from_array(path, MATRIX, sparse=sparse)
    t.write_coo(np.array([[0, 1], [2, 2], [0, 1]], np.int32).T, [2, 7, 3], duplicates=duplicates)
    assert (t[0, 1], t[2, 2], t[1, 0]) == (expected, 7, 3)
    t.write_coo(([1, 1], [0, 3]), 0)
    assert t.nnz == 2


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([[0, 0], [1, 1]], [1, 2], "error"), ValueError, "more than once|twice|duplicate"),
        (([[0], [1]], [1], "max"), ValueError, "rule for duplicates"),
        (([[0], [4]], [1]), IndexError, "index 4"),
        (([[0], [-1]], [1]), IndexError, "index -1"),
        (([[0.5], [1]], [1]), TypeError, "integers"),
        (([[0]], [1]), ValueError, "1 columns"),
        (([0, 1], [1]), ValueError, "ndim, n"),
        (([[0], [1]], [1, 2]), ValueError, "2 values"),
    ],
)
def test_bad_coordinates_are_refused_and_change_nothing(path, arguments, error, words):
    t = bt.from_array(path, MATRIX, sparse=True)
    with pytest.raises(error, match=words):
        t.write_coo(*arguments[:2], duplicates=arguments[2] if arguments[2:] else "sum")
    assert t.version == 1


def test_to_scipy_takes_other_ranks_and_narrow_floats(path):
    t = bt.from_array(path, MATRIX.reshape(3, 2, 2), dtype="float16", sparse=True)
    assert_array_equal(t.to_scipy().toarray(), MATRIX.reshape(3, 2, 2), strict=True)
    assert_array_equal(t.lazy[1, 1].to_scipy().toarray(), [0, 4])
    with pytest.raises(ValueError, match="SciPy"):
        t.lazy[0, 0, 0].to_scipy()


@pytest.mark.parametrize(("width", "dtype"), [(2**31 - 1, np.int32), (2**31, np.int64)])
def test_scipy_gets_32_bit_indices_when_they_fit(path, width, dtype):
    t = bt.create(path, (3, width), sparse=True)
    t[1, -1] = 5
    for matrix in t.to_scipy(), next(iter(bt.Loader(t, 3))).data:
        assert (matrix.indices.dtype, matrix.indptr.dtype) == (dtype, dtype)
        assert (matrix.indices.tolist(), matrix.indptr.tolist()) == ([width - 1], [0, 0, 1, 1])
    assert t.to_scipy("coo").col.dtype == dtype


def test_batches_hold_all_the_nonzeros_within_the_budget(path):
    data = np.arange(20_000).reshape(100, 200)
    batches = list(bt.from_array(path, data, sparse=True, block_size=64, memory=64 << 10).coo_batches())
    assert len(batches) > 1
    assert_array_equal(np.hstack([coords for coords, _ in batches]), np.nonzero(data))
    assert_array_equal(np.hstack([values for _, values in batches]), data.ravel()[1:])


@pytest.mark.parametrize("index_dtype", ["int32", np.uint32, np.dtype("int64"), "uint64"])
def test_coordinates_come_in_the_type_that_is_asked_for(path, sparse, index_dtype):
    t = bt.from_array(path, MATRIX, sparse=sparse)
    with t.transaction() as txn:
        in_transaction = txn.to_coo(index_dtype=index_dtype)
    (batch,) = t.coo_batches(index_dtype=index_dtype)
    computed = (t.expr * 1).to_coo(index_dtype=index_dtype)
    for coords, values in (t.to_coo(index_dtype=index_dtype), in_transaction, batch, computed):
        assert_array_equal(coords, np.array(MATRIX.nonzero(), index_dtype), strict=True)
        assert values.tolist() == [2, 3, 4]


def test_an_index_type_that_cannot_hold_the_shape_is_refused(path):
    t = bt.create(path, (2, 2**31 + 1), "int8", sparse=True)
    t[1, 2**31] = 5
    assert t.to_coo(index_dtype="uint32")[0].tolist() == [[1], [2**31]]
    assert t.lazy[:, 1:].to_coo(index_dtype="int32")[0].tolist() == [[1], [2**31 - 1]]
    with pytest.raises(ValueError, match="int32 cannot hold the indices of axis 1"):
        t.to_coo(index_dtype="int32")
    with pytest.raises(ValueError, match="index_dtype must be"):
        t.to_coo(index_dtype="int16")
