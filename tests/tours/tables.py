"""Stops and vehicles for the tests, placed in metres."""

import numpy as np
import pandas as pd

from tests import builders

DAY = "2024-09-02"


def at(clock):
    return pd.Timestamp(f"{DAY} {clock}", tz="Europe/Helsinki")


def table(points, prefix, **columns):
    lon, lat = builders.lonlat(*np.transpose(points))
    ids = [f"{prefix}{row}" for row in range(len(points))]
    return pd.DataFrame({"id": ids, "lon": lon, "lat": lat} | columns)


def stops(*points, **columns):
    return table(points, "s", **columns)


def vans(count=1, **columns):
    return table([(0, 0)] * count, "v", **({"start": f"{DAY} 07:30"} | columns))


def busy_morning(seed, count=24):
    """Stops with windows of five minutes, around the start of the rush hour."""
    rng = np.random.default_rng(seed)
    opens = at("07:35") + pd.to_timedelta(rng.integers(0, 50, count), "min")
    return stops(
        *rng.uniform(0, 600, (count, 2)), earliest=opens, latest=opens + pd.Timedelta("5min"),
        service_s=60, demand=rng.integers(1, 4, count),
    )  # fmt: skip
