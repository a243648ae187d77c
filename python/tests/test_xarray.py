"""Groups open in xarray, lazily and at one version, and its data sets are written in one commit."""

import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from xarray.testing import assert_identical

import blocktensor as bt
from blocktensor.xarray import Backend, write

PACKED = {"dtype": "int16", "scale_factor": 0.25, "add_offset": 200.0, "_FillValue": -32768}


def days(start, count):
    steps = np.arange(start, start + count)
    values = 200 + (steps[:, None, None] + np.arange(30.0).reshape(5, 6)) / 4
    return xr.Dataset(
        {"t": (("time", "lat", "lon"), values, {"units": "K"}), "note": ("time", ["x" * (step + 1) for step in steps])},
        {"time": (np.datetime64("2020-01-01") + steps).astype("M8[ns]"), "lat": np.arange(5.0), "lon": np.arange(6)},
        {"title": "weather", "level": np.float32(0.1)},
    )


def opened(source, **options):
    return xr.open_dataset(source, engine=Backend, **options)


@pytest.fixture
def packed(path):
    return write(days(0, 3), path, encoding={"t": PACKED, "time": {"units": "days since 2020-01-01", "dtype": "i4"}})


@pytest.mark.parametrize(
    "key",
    [
        {"time": 1, "lon": slice(None, None, -2)},
        {"time": [2, 0, 2], "lat": [4, 1]},
        {"lat": xr.DataArray([0, 3], dims="p"), "time": xr.DataArray([2, 1], dims="p")},
    ],
)
def test_dense_sparse_and_text_members_take_each_kind_of_index(packed, key):
    packed.from_array("s", np.eye(3, 5), sparse=True, dims=("time", "lat"))
    assert_identical(opened(packed).isel(key), days(0, 3).assign(s=(("time", "lat"), np.eye(3, 5))).isel(key))


def test_a_huge_member_opens_lazily_in_chunks_of_whole_tiles(path):
    group = bt.create_group(path)
    tensor = group.create("a", (10**5, 10**5), "float32")
    tensor[7, 9] = 1
    assert opened(path).a.isel(a_dim_0=[7, 99_999], a_dim_1=9).values.tolist() == [1, 0]
    chunk = opened(path, chunks={}).a.data.chunksize
    assert chunk[0] % tensor.tile[0] == 0
    assert 1 << 20 < np.prod(chunk) <= 1 << 23


def test_a_data_set_shows_one_version_also_in_another_process(packed, path):
    packed.tag("first")
    old = opened(path, chunks={})
    write(days(3, 1), path, append_dim="time")
    assert_identical(pickle.loads(pickle.dumps(old)).compute(), days(0, 3))
    assert_identical(opened(path, version="first"), days(0, 3))
    assert_identical(opened(path), days(0, 4))
    assert opened(path).note.dtype == "U4"


def test_only_a_group_is_guessed_to_be_ours(packed, path, new_path):
    lone = bt.create(new_path(), (1,))
    guesses = [Backend().guess_can_open(source) for source in (path, packed, lone.location, new_path(), b"CDF")]
    assert guesses == [True, True, False, False, False]


def test_a_tree_is_written_appended_to_and_opened_whole(path):
    def tree(data):
        return xr.DataTree.from_dict({"/": data[["note"]], "/a/b": data[["t"]]})

    write(tree(days(0, 2)), path)
    with pytest.raises(ValueError, match="'/a/b' shares the dimension 'time'"):
        write(days(2, 1)[["note"]], path, append_dim="time")
    write(tree(days(2, 1)), path, append_dim="time")
    write(tree(days(1, 1)), path, region="auto")
    assert_identical(xr.open_datatree(path, engine=Backend), tree(days(0, 3)))
    assert list(xr.open_groups(path, engine=Backend, group="a")) == [".", "b"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda day: day.assign(t=day.t + 0.1), "'t'.*cannot exactly hold"),
        (lambda day: day.assign(t=day.t + 1e6), "'t'.*no room"),
        (lambda day: day.assign(t=day.t * 0 + 200 - 8192), "'t'.*read as missing"),
        (lambda day: day.assign(t=day.t.assign_attrs(units="degC")), "'t'.*units"),
        (lambda day: day.assign_coords(time=day.time + np.timedelta64(1, "h")), "'time'.*cannot exactly hold"),
        (lambda day: day.convert_calendar("noleap"), "'time'.*cannot exactly hold"),
        (lambda day: day.assign_coords(lat=day.lat + 1), "'lat'.*differ"),
        (lambda day: day.isel(lon=slice(3)), "has 3 along 'lon'"),
        (lambda day: day.drop_vars("note"), r"\['note'\]"),
        (lambda day: day.assign(more=day.t), "'more'"),
    ],
)
def test_an_append_that_does_not_fit_is_refused_and_changes_nothing(packed, change, message):
    version = packed.version
    with pytest.raises(ValueError, match=message):
        write(change(days(3, 1)), packed, append_dim="time")
    assert packed.refresh() == version


def test_an_append_rounds_to_the_packing_only_if_asked(packed):
    day = days(3, 1)
    write(day.assign(t=day.t + 0.1).transpose(), packed, append_dim="time", allow_rounding=True)
    assert_identical(opened(packed), days(0, 4))


def test_text_and_numbers_grow_along_a_later_axis(path):
    data = days(0, 3).transpose("lat", "lon", "time")
    data["label"] = data.t.isel(lon=0, drop=True).astype(str)
    write(data.isel(time=[0]), path)
    write(data.isel(time=[1, 2]), path, append_dim="time")
    assert_identical(opened(path), data)


def test_concurrent_appends_keep_each_day_whole(packed, path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda day: write(days(2 * day + 1, 2), path, append_dim="time"), range(1, 7)))
    data = opened(path)
    assert (data.time.diff("time")[3::2] == np.timedelta64(1, "D")).all()
    assert_identical(data.sortby("time"), days(0, 15))


@pytest.mark.parametrize("side", [slice(1, 2), "auto"])
def test_a_region_replaces_only_its_part(packed, side):
    expected = days(0, 3)
    expected.t[1] = np.nan
    write(expected.isel(time=[1]), packed, region={"time": side})
    assert_identical(opened(packed), expected)
    with pytest.raises(ValueError, match="'time'"):
        write(days(9, 1), packed, region={"time": side})


def test_variables_are_replaced_only_if_asked(packed, path):
    with pytest.raises(FileExistsError):
        write(days(0, 1), path)
    with pytest.raises(ValueError, match=r"'lat'.*differ"):
        write(xr.Dataset(coords={"lat": np.ones(5)}), path, update=True)
    write(opened(path).t.mean("time").to_dataset(name="mean"), path, update=True)
    assert list(opened(path)) == ["t", "note", "mean"]
    write(opened(path)[["note"]], path, overwrite=True)
    assert_identical(opened(path), days(0, 3)[["note"]])


@pytest.mark.parametrize("scheduler", ["threads", lambda graph, keys, **_: dask.get(graph, keys)])
def test_dask_arrays_are_written_under_any_scheduler(path, scheduler):
    with dask.config.set(scheduler=scheduler):
        write(days(0, 3).chunk(time=2, lat=2), path)
        write(days(3, 4).chunk(time=1), path, append_dim="time")
    assert_identical(opened(path), days(0, 7))


def test_a_chunk_that_fails_leaves_nothing(path):
    data = days(0, 4).chunk(time=1)
    data.t.data = data.t.data.map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0, 0)))
    with pytest.raises(ZeroDivisionError):
        write(data, path)
    with pytest.raises(FileNotFoundError):
        opened(path)


def test_a_single_day_gets_tiles_for_series_and_maps(path):
    data = xr.Dataset({"t": (("time", "level", "y", "x"), np.zeros((1, 2, 180, 360), "f4"))})
    assert write(data, path)["t"].tile == (16, 1, 16, 16)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_imported_zarr_store_reads_as_it_did(tmp_path, zarr_format):
    data = days(0, 3).drop_vars("note")
    data.t[0, 0] = np.nan
    data.to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format, consolidated=False, encoding={"t": {"_FillValue": 1e20}})
    expected = xr.open_zarr(tmp_path / "a.zarr", consolidated=False)
    group = bt.import_group(tmp_path / "a.zarr", tmp_path / "ours")
    assert_identical(opened(group), expected)
    group.export(tmp_path / "b.zarr")
    assert_identical(xr.open_zarr(tmp_path / "b.zarr", consolidated=False), expected)


def test_the_climate_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "climate.py"), run_name="__main__")
    assert "warmest at latitude 45, longitude 90" in capsys.readouterr().out


def test_a_tensor_without_names_for_its_axes_makes_an_ordinary_data_array(path):
    t = bt.from_array(path, np.ones((2, 3)))
    assert xr.DataArray(t).dims == ("dim_0", "dim_1")
    t.dims = ("y", "x")
    assert xr.DataArray(t).dims == ("y", "x")
