"""AnnData objects come back from a group as they went in, whole or lazily."""

import pickle
import runpy
import subprocess
import sys
import tracemalloc
from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata.tests.helpers import assert_equal

import blocktensor as bt

PACKAGE = Path(__file__).parents[1]


def cells(count=12, genes=5, seed=0):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame({"kind": pd.Categorical(rng.choice(["B", "T"], count))}, [f"c{i}" for i in range(count)])
    var = pd.DataFrame(index=[f"g{i}" for i in range(genes)])
    return ad.AnnData(sp.csr_matrix(rng.poisson(0.7, (count, genes)).astype("float32")), obs, var)


def test_the_group_is_plain_to_browse(path):
    adata = cells()
    adata.layers["by gene"] = adata.X.tocsc()
    group = bt.anndata.write(adata, path, compression="fast")
    assert (group["X"].sparse, group["X"].compression) == (True, "fast")
    np.testing.assert_array_equal(group["layers/by gene"][...], adata.X.toarray())
    assert group["obs/_index"][1] == "c1"
    assert group["obs/kind/categories"][:].tolist() == ["B", "T"]
    assert bt.anndata.read(group).layers["by gene"].format == "csc"
    assert len(group.log()) == 1


def test_columns_keep_their_types_names_and_order(path):
    columns = {
        "z": pd.Categorical([3, None, 1], [3, 2, 1], ordered=True),
        "CD4/CD8": pd.array([2**63 - 1, None, -1], "Int64"),
        "%2F": pd.array([True, None, False], "boolean"),
        "": pd.array(["", None, "NA"], "string"),
        "_index": ["é", np.nan, "nan"],
        "..": pd.array([0.5, None, 2], "Float32"),
        "% mito": np.array([1, np.nan, 3], "float16"),
        "day": pd.to_datetime(["2024-02-29", None, "1969-01-01"]),
        "none": pd.Categorical([None] * 3),
        "barcode": ["x", "y", "z"],
    }
    obs = pd.DataFrame(columns, pd.Index(["a", "b", "c"], name="barcode"))
    got = bt.anndata.read(bt.anndata.write(ad.AnnData(obs=obs), path))
    assert got.X is None
    pd.testing.assert_frame_equal(got.obs, obs, check_exact=True)


def test_uns_keeps_scalars_records_and_odd_keys(path):
    records = np.array([("a", 1.5, [1, 2])], [("z", object), ("a/b", "f4"), ("pair", "i2", (2,))])
    scalars = {"none": None, "flag": True, "count": 2**62, "text": "", "narrow": np.float32(0.1), "complex": 1j}
    uns = {"a/b": {"": scalars, "..": {}}, "list": ["x", "y"], "empty": [], "records": records, "inner": cells(3)}
    got = bt.anndata.read(bt.anndata.write(ad.AnnData(uns=uns), path)).uns
    assert got["a/b"] == uns["a/b"]
    assert {key: type(value) for key, value in got["a/b"][""].items()} == {k: type(v) for k, v in scalars.items()}
    assert (got["list"].tolist(), got["empty"].tolist()) == (["x", "y"], [])
    assert got["records"].dtype == records.dtype
    assert got["records"] == records
    assert_equal(got["inner"], uns["inner"])


@pytest.mark.parametrize(
    "value",
    [
        {1, 2},
        [1, "a"],
        [[1], [1, 2]],
        [2**60 + 1, 0.5],
        2**70,
        {3: "key"},
        np.ma.array([1, 2], mask=[0, 1]),
        pd.Series([1]),
        pd.DataFrame({"a": pd.cut([1, 2], 2)}),
        pd.DataFrame({"a": pd.to_datetime(["2024"], utc=True)}),
        pd.DataFrame({"a": [True, None]}),
        pd.DataFrame([[1, 2]], columns=["a", "a"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_kept_is_refused_by_name(path, value):
    adata = cells()
    adata.uns["odd"] = value
    with pytest.raises((TypeError, ValueError), match="'uns/odd"):
        bt.anndata.write(adata, path)
    with pytest.raises(FileNotFoundError):
        bt.open_group(path)


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix])
def test_duplicates_are_summed_and_explicit_zeros_dropped(path, kind):
    matrix = kind(([1.0, 0.0, 2.0, np.nan], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    got = bt.anndata.read(bt.anndata.write(ad.AnnData(matrix), path)).X
    assert got.nnz == 2
    np.testing.assert_array_equal(got.toarray(), matrix.toarray())


def test_nothing_is_replaced_without_overwrite(path):
    group = bt.create_group(path).create_group("inner")
    bt.anndata.write(cells(4), group).tag("four")
    for target in (group, path):
        with pytest.raises(FileExistsError):
            bt.anndata.write(cells(), target)
    bt.anndata.write(bt.anndata.read(group, lazy=True)[:2], group, overwrite=True)
    assert_equal(bt.anndata.read(group), cells(4)[:2].copy())
    assert bt.anndata.read(group, version="four").n_obs == 4
    with pytest.raises(ValueError, match=r"no AnnData.*'inner'"):
        bt.anndata.read(path)
    assert bt.anndata.read(bt.anndata.write(cells(3), path, overwrite=True)).n_obs == 3
    assert bt.anndata.read(bt.open_group(path, "four")["inner"]).n_obs == 4


def test_members_that_are_added_by_hand_are_read_or_refused(path):
    group = bt.anndata.write(cells(), path)
    group.from_array("obs/score", np.arange(12))
    assert bt.anndata.read(group).obs["score"].tolist() == list(range(12))
    group.from_array("obsm/short", np.ones((3, 2)))
    with pytest.raises(ValueError, match="'obsm/short': its shape"):
        bt.anndata.read(group)


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix, np.asarray])
def test_a_backed_matrix_streams(tmp_path, kind):
    adata = ad.AnnData(kind(np.random.default_rng(0).random((600, 500))))
    adata.raw = adata[:, :3].copy()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    write = bt.anndata.write
    tracemalloc.start()
    write(backed, tmp_path / "group", memory=2 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * 500 * 8 / 2
    assert_equal(bt.anndata.read(tmp_path / "group"), adata, exact=True)


def test_the_chunks_of_a_dask_array_count_over_what_it_declares(new_path):
    counts = da.ones((4, 3), dtype="int32", chunks=(2, 3))
    halves = counts.map_blocks(lambda chunk: sp.csr_matrix(chunk / 2), meta=counts._meta)
    assert bt.anndata.write(ad.AnnData(halves), new_path())["X"][3, 2] == 0.5
    mixed = counts.map_blocks(lambda chunk, block_id: chunk / 2 if block_id[0] else chunk, meta=counts._meta)
    with pytest.raises(ValueError, match=r"'X': the float64 0\.5 would change"):
        bt.anndata.write(ad.AnnData(mixed), new_path())


def test_a_lazy_matrix_is_rows_of_one_version_and_pickles(path):
    adata = cells()
    adata.raw = adata
    adata.layers["dense"] = adata.X.toarray()
    group = bt.anndata.write(adata, path)
    lazy = bt.anndata.read(path, lazy=True, chunk_rows=5)
    group["X"][...] = 7
    assert lazy.X.chunks == lazy.raw.X.chunks == lazy.layers["dense"].chunks == ((5, 5, 2), (5,))
    assert isinstance(lazy.X.blocks[0].compute(), sp.csr_matrix)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).compute().sum())"
    total = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(lazy.X), cwd=PACKAGE)
    assert float(total) == adata.X.sum()
    assert_equal(lazy[[7, 1], 1:3].X, adata[[7, 1], 1:3].X)


def test_scanpy_gives_the_same_results_out_of_core(path):
    import scanpy as sc

    def analyse(adata):
        sc.pp.calculate_qc_metrics(adata, percent_top=None, inplace=True)
        sc.pp.filter_cells(adata, min_genes=12)
        sc.pp.filter_genes(adata, min_cells=35)
        sc.pp.normalize_total(adata, target_sum=100)
        sc.pp.log1p(adata)
        sc.pp.highly_variable_genes(adata, n_top_genes=15)
        sc.pp.pca(adata, n_comps=2, svd_solver="covariance_eigh")
        return adata

    group = bt.anndata.write(cells(80, 30), path)
    lazy = analyse(bt.anndata.read(group, lazy=True, chunk_rows=30))
    eager = analyse(cells(80, 30))
    assert isinstance(lazy.X, da.Array)
    pd.testing.assert_frame_equal(lazy.obs, eager.obs, check_dtype=False)
    assert lazy.var["highly_variable"].equals(eager.var["highly_variable"])
    np.testing.assert_allclose(abs(lazy.obsm["X_pca"].compute()), abs(eager.obsm["X_pca"]), atol=1e-3)


def test_an_update_saves_only_the_parts_that_it_names(path):
    group = bt.anndata.write(cells(), path)
    before = group["X"].fingerprint
    adata = bt.anndata.read(path, lazy=True)
    adata.X = adata.X * 2
    adata.obs["a/b"] = adata.obs["kind"]
    adata.obs["kind"] = np.arange(12)
    adata.obsm["pca"] = np.ones((12, 2))
    adata.uns["note"] = "saved"
    bt.anndata.update(adata, path, ["obs/a/b", "obs/kind", "obsm/pca", "uns"])
    group.refresh()
    assert group["X"].fingerprint == before
    adata.X = cells().X
    assert_equal(bt.anndata.read(path), adata)


def test_an_update_refuses_other_cells_and_unknown_parts(path):
    bt.anndata.write(cells(), path)
    with pytest.raises(ValueError, match=r"cells differ.*another order"):
        bt.anndata.update(cells()[::-1], path, "obs/kind")
    with pytest.raises(ValueError, match=r"genes differ.*'g4'"):
        bt.anndata.update(cells()[:, :4], path, "X")
    with pytest.raises(KeyError, match="obs/absent"):
        bt.anndata.update(cells(), path, "obs/absent")
    with pytest.raises(ValueError, match="no part"):
        bt.anndata.update(cells(), path, "kind")


def test_batches_have_x_with_columns_of_obs(path):
    adata = cells()
    adata.obs["age"] = pd.array([None, *range(11)], "Int32")
    adata.obs["note"] = "text"
    bt.anndata.write(adata, path)
    loader = bt.anndata.loader(path, ["X", "obs/kind", "obs/age"], 5, shuffle=True, seed=1)
    bt.anndata.append(adata, path)
    batches = list(loader)
    assert sorted(np.concatenate([batch.ids for batch in batches])) == list(range(12))
    for ids, data in batches:
        np.testing.assert_array_equal(data["X"].toarray(), adata.X[ids].toarray())
        np.testing.assert_array_equal(data["obs/kind"], adata.obs["kind"].array.codes[ids])
        np.testing.assert_array_equal(data["obs/age/mask"], ids == 0)
    with pytest.raises(TypeError, match="'obs/note' is text"):
        bt.anndata.loader(path, "obs/note", 5)
    with pytest.raises(ValueError, match="row for each cell"):
        bt.anndata.loader(path, "var", 5)


def test_a_missing_library_names_the_extra():
    code = "import sys, blocktensor; sys.modules['anndata'] = None; blocktensor.anndata"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=PACKAGE)
    assert "blocktensor[anndata]" in done.stderr


def test_the_single_cell_example_learns_the_cell_types(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "single_cell.py"))
    assert example["main"](tmp_path, cells=300) > 0.9
    assert bt.anndata.read(tmp_path / "analysed").obsm["X_pca"].shape[1] == 10
