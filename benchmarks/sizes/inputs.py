"""A real map of each size, with made-up traces, rain, places and detectors on it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.growth import tile
from benchmarks.routing.inputs import random_pairs

START, DAYS, STEP_S = pd.Timestamp("2024-09-02"), 14, 15
_COUNTS = {"tiny": (50, 10, 4), "city": (2000, 300, 100), "tenfold": (20_000, 1000, 1000)}
_LONGEST_TRIP_S = 1500


def write(size: str, data: Path) -> None:
    """Write the inputs of one size to the working folder."""
    extract = data / "osm" / ("monaco.osm.pbf" if size == "tiny" else "chengdu.osm.pbf")
    if size == "tenfold":
        city, extract = extract, peers.HOME / "data" / "chengdu-tenfold.osm.pbf"
        if not extract.exists():
            tile(city, extract)
    shutil.copy(extract, "city.osm.pbf")
    network, rng = ge.Network.from_osm(extract), np.random.default_rng(0)
    n_trips, n_places, n_sites = _COUNTS[size]
    pairs = random_pairs(network, n_trips).lonlat
    hours = pd.date_range(START, periods=24 * (DAYS + 2), freq="h")
    ends = [f"{end}_{axis}" for end in ("origin", "destination") for axis in ("lon", "lat")]
    places = pd.DataFrame(pairs[:, 0], columns=["lon", "lat"])
    tables = {
        "gps": _traces(ge.Planner(network), pairs, rng),
        "rain": pd.DataFrame({"time": hours, "rain_mm": rng.choice([0, 0, 0, 4], len(hours))}),
        "places": places[:n_places].reset_index(names="id"),
        "od": pd.DataFrame(pairs[:n_places].reshape(-1, 4), columns=ends).assign(trips=3),
        "sites": places[:n_sites].reset_index(names="detector_id"),
        "readings": _readings(n_sites, rng),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def _traces(planner: ge.Planner, pairs: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Drive the start of each route at 30 km/h, with 5 m of noise."""
    trips = []
    for trip, pair in enumerate(pairs):
        line = planner.route(*pair).coordinates
        steps_m = np.hypot(*(np.diff(line, axis=0) * [np.cos(np.radians(line[0, 1])), 1]).T) * 111e3
        passed_s = np.append(0, steps_m.cumsum()) / 8.3
        at_s = np.arange(0, min(passed_s[-1], _LONGEST_TRIP_S), STEP_S)
        lonlat = [
            np.interp(at_s, passed_s, each) + rng.normal(0, 5e-5, len(at_s)) for each in line.T
        ]
        trips.append([trip + 0 * at_s, at_s + rng.integers(DAYS * 86_400), *lonlat])
    vehicle, seconds, lon, lat = np.hstack(trips)
    time = START + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"vehicle_id": vehicle.astype(int), "time": time, "lon": lon, "lat": lat})


def _readings(count: int, rng: np.random.Generator) -> pd.DataFrame:
    time = np.tile(pd.date_range(START, periods=96 * DAYS, freq="15min"), count)
    busy = np.sin(np.pi * np.arange(len(time)) / 96) ** 4
    readings = {
        "detector_id": np.repeat(np.arange(count), 96 * DAYS),
        "time": time,
        "flow": rng.poisson(30 + 300 * busy),
        "speed_kph": rng.normal(50 - 30 * busy, 3).round(1),
    }
    return pd.DataFrame(readings).sample(frac=0.95, random_state=0).sort_index()
