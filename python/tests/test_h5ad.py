"""`.h5ad` files and AnnData's Zarr stores import as AnnData reads them, and export so that it reads them."""

import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from anndata.tests.helpers import assert_equal

import blocktensor as bt

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:zarr v3 autosharding")

COUNTS = sp.csr_matrix(np.float32([[1, 0], [0, 2], [3, 4]]))


@pytest.fixture
def adata():
    obs = pd.DataFrame({"kind": pd.Categorical(["T", "B", None]), "age": pd.array([1, None, 3])}, ["a", "é", "c"])
    return ad.AnnData(COUNTS.copy(), obs, pd.DataFrame(index=["g0", "g1"]), uns={"none": None, "note": "text"})


@pytest.fixture
def file(tmp_path, adata):
    adata.write_h5ad(tmp_path / "cells.h5ad", compression="gzip")
    return tmp_path / "cells.h5ad"


def imported(source, location, **options):
    return bt.anndata.read(bt.import_group(source, location, **options))


def test_an_import_is_one_commit_with_progress_and_compression(file, path, adata):
    calls = []
    group = bt.import_group(file, path, compression="small", progress=lambda *call: calls.append(call))
    assert_equal(bt.anndata.read(group), adata, exact=True)
    assert group["X"].compression == "small"
    assert len(group.log()) == 1
    assert calls[0][0] < calls[-1][0] == calls[-1][1] == calls[0][1]


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_imports_from_a_folder_or_a_zip(tmp_path, new_path, adata, version):
    with ad.settings.override(zarr_write_format=version):
        adata.write_zarr(tmp_path / "cells.zarr")
        archive = shutil.make_archive(str(tmp_path / "cells"), "zip", tmp_path / "cells.zarr")
        bt.import_group(archive, new_path()).export(tmp_path / "out.zarr")
    assert_equal(ad.read_zarr(tmp_path / "out.zarr"), adata)
    assert_equal(imported(tmp_path / "cells.zarr", new_path()), adata)
    for source in (tmp_path / "cells.zarr", archive):
        matrix = bt.create_group(new_path()).import_file("counts", source, name="X")
        assert matrix.shape == adata.shape
    with pytest.raises(ValueError, match='`name` picks "X", which is not a Zarr group'):
        bt.import_group(tmp_path / "cells.zarr", new_path(), name="X")


def test_other_zarr_stores_are_told_apart_without_the_libraries(tmp_path):
    other = zarr.open_group(tmp_path / "other.zarr")
    for name in ("X", "obs", "var"):
        other[name] = np.ones(2)
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['anndata', 'zarr', 'h5py', 'pandas', 'scipy']));"
        "import blocktensor; print(*blocktensor.import_group(*sys.argv[1:]))"
    )
    command = [sys.executable, "-c", code, tmp_path / "other.zarr", tmp_path / "group"]
    assert subprocess.check_output(command, text=True, cwd=Path(__file__).parents[1]).strip() == "X obs var"


def write_old_matrix(parent, name, matrix):
    group = parent.create_group(name)
    group.attrs.update(h5sparse_format=matrix.format, h5sparse_shape=matrix.shape)
    for part in ("data", "indices", "indptr"):
        group[part] = getattr(matrix, part)


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning", "ignore:Moving element")
def test_a_file_of_records_from_before_0_7_reads_as_anndata_reads_it(tmp_path, path):
    with h5py.File(tmp_path / "old.h5ad", "w") as old:
        write_old_matrix(old, "X", COUNTS.tocsc())
        write_old_matrix(old, "raw.X", COUNTS)
        write_old_matrix(old, "uns/neighbors/distances", sp.csr_matrix(np.eye(3)))
        fields = [("index", "S1"), ("louvain", "i1"), ("one", "i1"), ("n", "f4")]
        old["obs"] = np.array([("a", 1, 0, 5), ("b", -1, 0, 6), ("c", 0, 0, 7)], fields)
        old["var"] = old["raw.var"] = np.array([("g0",), ("g1",)], [("index", "S2")])
        old["obsm"] = np.ones(3, [("X_pca", "f4", (4,)), ("X_umap", "f8", (2,))])
        old["uns/louvain_categories"] = np.array(["T", "B"], "S")
        old["uns/one_categories"] = np.array(["only"], "S")
        old["uns/method"] = np.array(["umap"], "S")
    got = imported(tmp_path / "old.h5ad", path)
    assert_equal(got, ad.read_h5ad(tmp_path / "old.h5ad"))
    assert (got.obs["louvain"].iloc[0], got.uns["method"], list(got.obsp)) == ("B", "umap", ["distances"])


def test_categories_by_reference_from_0_7_are_kept(file, path, adata):
    with h5py.File(file, "r+") as old:
        old.attrs.clear()
        obs = old["obs"]
        obs.attrs["encoding-version"] = "0.1.0"
        obs.move("kind/categories", "__categories/kind")
        obs["__categories/kind"].attrs["ordered"] = True
        codes = obs.pop("kind")["codes"][...]
        obs.create_dataset("kind", data=codes).attrs["categories"] = obs["__categories/kind"].ref
    adata.obs["kind"] = adata.obs["kind"].cat.as_ordered()
    assert_equal(imported(file, path), adata)


def test_a_name_picks_an_anndata_inside_a_file(tmp_path, new_path, adata):
    with h5py.File(tmp_path / "both.h5mu", "w") as both:
        ad.io.write_elem(both.create_group("mod"), "rna", adata)
    assert_equal(imported(tmp_path / "both.h5mu", new_path(), format="h5ad", name="mod/rna"), adata)
    for name, cause in (("mod", "not an AnnData"), ("absent", "no group 'absent'")):
        with pytest.raises(ValueError, match=cause):
            bt.import_group(tmp_path / "both.h5mu", new_path(), format="h5ad", name=name)


@pytest.mark.parametrize(
    ("member", "values", "cause"),
    [
        ("X/indptr", [0, 3, 2, 4], "'X': its indptr"),
        ("X/indptr", [0, 1, 2, 3], "'X': its indptr ends at 3"),
        ("X/indices", [0, 1, 0, 2], "'X': its indices"),
        ("X/data", None, "'X': it lacks"),
        ("obs/kind/codes", [0, 1, 2], "'obs/kind': its codes"),
        ("obs/kind/categories", [1, 1], "'obs/kind': a category is repeated"),
        ("obs/age", [1], "'obs/age': its shape"),
        ("obs/age", None, "'obs/age': it lacks"),
        ("obs/_index", np.array([b"\xff", b"b", b"c"]), "'obs/_index': .*UTF-8"),
        ("layers/wide", np.ones((3, 3)), "'layers/wide': its shape"),
        ("notes", [1], "no place for 'notes'"),
    ],
)
def test_a_damaged_member_is_named_and_nothing_is_left(file, path, member, values, cause):
    with h5py.File(file, "r+") as damaged:
        damaged.pop(member, None)
        if values is not None:
            damaged[member] = values
    with pytest.raises(ValueError, match=cause):
        bt.import_group(file, path)
    with pytest.raises(FileNotFoundError):
        bt.open_group(path)


def test_a_data_frame_with_other_cells_is_refused(file, path):
    with h5py.File(file, "r+") as damaged:
        ad.io.write_elem(damaged["obsm"], "table", pd.DataFrame(index=["x", "y", "z"]))
    with pytest.raises(ValueError, match="'obsm/table': its index differs"):
        bt.import_group(file, path)


def test_an_unknown_encoding_and_a_cut_file_are_refused(file, path):
    with h5py.File(file, "r+") as ragged:
        ragged.create_group("obsm/airr").attrs.update({"encoding-type": "awkward-array", "encoding-version": "0.1.0"})
    with pytest.raises(ValueError, match=r"'obsm/airr'.*awkward"):
        bt.import_group(file, path)
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(ValueError, match="not a whole HDF5 file"):
        bt.import_group(file, path)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize(
    "uns",
    [{"../up": 1}, {".": 1}, {"": 1}, {"day": np.datetime64("2024")}, {"table": pd.DataFrame({"_index": [1]})}],
    ids=lambda uns: next(iter(uns)),
)
def test_an_export_refuses_by_name_what_the_file_cannot_hold(tmp_path, uns, suffix):
    group = bt.anndata.write(ad.AnnData(uns=uns), tmp_path / "group")
    with pytest.raises((TypeError, ValueError), match="'uns/"):
        group.export(tmp_path / f"out.{suffix}")
    assert [child.name for child in tmp_path.iterdir()] == ["group"]


def test_a_column_with_a_slash_and_the_attributes_of_the_root_survive_h5ad(tmp_path, new_path, adata):
    adata.obs["CD4/CD8"] = [1, 2, 3]
    group = bt.anndata.write(adata, new_path())
    group.attrs["lab"] = "north"
    group.export(tmp_path / "out.h5ad")
    assert_equal(ad.read_h5ad(tmp_path / "out.h5ad"), adata)
    again = bt.import_group(tmp_path / "out.h5ad", new_path())
    assert_equal(bt.anndata.read(again), adata)
    assert again.attrs["lab"] == "north"


def test_an_export_drops_nothing_in_silence(tmp_path, path, adata):
    group = bt.anndata.write(adata, path)
    group["X"].attrs["unit"] = "UMI"
    with pytest.warns(UserWarning, match=r"attributes of \['X'\]"):
        group.export(tmp_path / "warned.h5ad")
    group.from_array("notes", [1])
    with pytest.raises(ValueError, match="no place for 'notes'"):
        group.export(tmp_path / "refused.h5ad")


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix, np.asarray])
def test_matrices_stream_out_in_pieces(tmp_path, file, new_path, kind):
    values = np.random.default_rng(0).random((800, 600))
    values[100:300] = 0
    adata = ad.AnnData(kind(values))
    location = new_path()
    bt.anndata.write(adata, location, memory=2 << 20)
    group = bt.open_group(location, memory=1 << 20)
    bt.import_group(file, new_path()).export(tmp_path / "loads the modules.h5ad")
    tracemalloc.start()
    group.export(tmp_path / "out.h5ad")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2
    got = ad.read_h5ad(tmp_path / "out.h5ad")
    assert type(got.X) is type(adata.X)
    assert_equal(got, adata, exact=True)
