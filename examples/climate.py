"""Imports two years of daily temperatures, appends a day, saves their anomaly, and reads a series and a map.

The data is generated. It needs `pip install 'blocktensor[netcdf,dask]'`.
"""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import blocktensor as bt

PACKING = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}


def weather(first: str, last: str) -> xr.Dataset:
    """Temperatures that follow the latitude and the season, with noise."""
    time = xr.date_range(first, last)
    lat = np.arange(-75, 76, 15)
    lon = np.arange(0, 360, 30)
    season = -np.cos(2 * np.pi * time.dayofyear.values / 365)[:, None, None] * lat[:, None] / 6
    noise = np.random.default_rng(time[0].year).normal(size=(len(time), len(lat), len(lon)))
    kelvin = 300 - abs(lat[:, None]) / 2 + season + noise
    return xr.Dataset({"t2m": (("time", "lat", "lon"), kelvin, {"units": "K"})}, {"time": time, "lat": lat, "lon": lon})


def main(folder: Path) -> None:
    files = [folder / f"{year}.nc" for year in (2022, 2023)]
    for file in files:
        weather(f"{file.stem}-01-01", f"{file.stem}-12-31").to_netcdf(file, encoding={"t2m": PACKING})
    group = bt.import_group(files, folder / "climate", concat_dim="time", compression="fast")

    today = weather("2024-01-01", "2024-01-01")
    today.t2m.loc[{"lat": 45, "lon": 90}] += 12
    # The files are packed to hundredths of a degree, so the new day is rounded to those.
    bt.xarray.write(today, group, append_dim="time", allow_rounding=True)

    months = xr.open_dataset(group, engine="blocktensor", chunks={}).t2m.groupby("time.month")
    climatology = months.mean().compute()
    anomaly = (months - climatology).drop_vars("month")
    bt.xarray.write(xr.Dataset({"climatology": climatology, "anomaly": anomaly}), group, update=True)

    data = xr.open_dataset(folder / "climate", engine="blocktensor")
    series = data.t2m.sel(lat=45, lon=90)
    print(f"{series.size} days at one place, from {series.min():.1f} to {series.max():.1f} K")
    latest = data.anomaly.sel(time="2024-01-01")
    peak = latest.isel(latest.argmax(...))
    print(f"the last day's anomaly is warmest at latitude {peak.lat:d}, longitude {peak.lon:d}: {peak:+.1f} K")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
