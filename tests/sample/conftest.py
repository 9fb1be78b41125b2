from functools import cache
from pathlib import Path

import pandas as pd
import pyproj
import pytest

FOLDER = Path(__file__).parents[2] / "sample_data"


@pytest.fixture(scope="package")
def folder():
    return FOLDER


@pytest.fixture(scope="package")
def table():
    """Read one of the sample's files, once."""

    @cache
    def table(name):
        if name.endswith(".parquet"):
            return pd.read_parquet(FOLDER / name)
        frame = pd.read_csv(FOLDER / name)
        for column in frame.columns.intersection(["time", "start", "end"]):
            frame[column] = pd.to_datetime(frame[column]).dt.tz_convert("Europe/Helsinki")
        return frame

    return table


@pytest.fixture(scope="package")
def metres():
    """Give a frame's positions as complex numbers: metres east, and metres north times 1j."""
    plane = pyproj.Proj(proj="aeqd", lon_0=24.944, lat_0=60.172, ellps="WGS84")

    def metres(frame):
        east, north = plane(frame["lon"].to_numpy(), frame["lat"].to_numpy())
        return east + 1j * north

    return metres
