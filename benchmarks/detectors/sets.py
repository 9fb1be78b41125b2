"""The real detector sets and the simulated sample, as `Detectors`."""

from pathlib import Path

import numpy as np
import pandas as pd

import geoengine as ge

SAMPLE = Path(__file__).parents[2] / "sample_data"
FLOW_SETS = ("PeMS freeway", "PeMS urban", "Melbourne")
REAL_SETS = (*FLOW_SETS, "Los-loop")
KPH_PER_MPH = 1.609344


def load(name: str, data: Path) -> ge.Detectors:
    """Return one set with the one quantity that is scored: 15-minute counts, or 5-minute speeds."""
    folder = data / "detectors"
    if name == "Los-loop":
        tables = ge.read_detectors(
            folder / "los_loop_speed.csv",
            sites=folder / "los_loop_sites.csv",
            quantity="speed_kph",
            units={"speed_kph": "mph"},
            start="2012-03-01",
            period="5min",
        )
        return ge.Detectors(*tables)
    if name == "Melbourne":
        path, ids = folder / "melbourne_scats.csv", ["SCATS Number", "VR Internal Loc"]
        return ge.Detectors(*ge.read_detectors(path, id_columns=ids))
    if name == "Hangzhou":
        return _hangzhou(folder / "hangzhou_metro.mat")
    if name == "PeMS I-405":
        return ge.Detectors(folder / "pems_i405_sites.csv", folder / "pems_i405.parquet")
    rows = pd.read_parquet(folder / "pems_24_weeks.parquet").drop(columns="speed_mph")
    rows = rows[(rows["group"] == name.split()[1]) & ~rows["detector"].isin([401190, 401273])]
    return ge.Detectors(folder / "pems_24_weeks_sites.csv", rows).resample("15min")


def sample(network: ge.Network | None = None, *, labelled: bool = False) -> ge.Detectors:
    """Return the simulated detectors, if `labelled` with their true states."""
    readings = pd.read_parquet(SAMPLE / "detector_readings.parquet")
    if labelled:
        readings = readings.merge(pd.read_parquet(SAMPLE / "truth" / "detector_states.parquet"))
    return ge.Detectors(SAMPLE / "detector_sites.csv", readings, network=network)


def _hangzhou(path: Path) -> ge.Detectors:
    """Passengers per 10 minutes from 06:00 to midnight, 1 to 25 January 2019. 0 is missing."""
    from scipy.io import loadmat

    counts = loadmat(path)["tensor"].astype(float)
    station, day, slot = np.indices(counts.shape).reshape(3, -1)
    time = pd.Timestamp("2019-01-01 06:00") + pd.to_timedelta(1440 * day + 10 * slot, unit="min")
    flow = np.where(counts == 0, np.nan, counts).ravel()
    return ge.Detectors(None, pd.DataFrame({"detector_id": station, "time": time, "flow": flow}))
