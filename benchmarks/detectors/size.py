"""The paper's size: 1,024 generated detectors, every 15 minutes for 181 days."""

import resource
from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

import geoengine as ge
from benchmarks.traveltime.tables import show, timed
from geoengine.learning.metrics import error_scores

SIDE, DAYS, PER_DAY = 32, 181, 96


def generated() -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Return sites, readings of flow and speed with a tenth missing, and the true flows."""
    rng, count = np.random.default_rng(0), SIDE**2
    time = pd.date_range("2013-01-01", periods=DAYS * PER_DAY, freq="15min")
    curve = 0.1 + np.sin(np.pi * (time.hour + time.minute / 60).to_numpy(np.float32) / 24) ** 4
    curve *= np.where(time.weekday < 5, 1, 0.7)
    surges = gaussian_filter(
        rng.standard_normal((SIDE, SIDE, len(time)), np.float32), (1.5, 1.5, 3)
    )
    demand = curve * np.exp(0.15 / surges.std() * surges).reshape(count, -1)
    truth = rng.poisson(rng.uniform(200, 900, (count, 1)) * demand).astype(np.float32).ravel()
    speed = 110 / (1 + (demand.ravel() / 1.25) ** 8) + rng.standard_normal(truth.size, np.float32)
    lost = rng.random(truth.size, np.float32) < 0.1
    readings = {
        "detector_id": np.repeat(np.arange(count, dtype=np.int32), len(time)),
        "time": np.tile(time, count),
        "flow": np.where(lost, np.nan, truth),
        "speed_kph": np.where(lost, np.nan, speed.clip(3)),
    }
    north, east = np.divmod(np.arange(count), SIDE)
    sites = pd.DataFrame(
        {"detector_id": range(count), "lon": east / 20 - 2, "lat": 52 + north / 30}
    )
    return sites, pd.DataFrame(readings, copy=False), truth


def size() -> None:
    """Time the repair of flow in full, then one step of all three models."""
    sites, readings, truth = generated()
    table = timed(partial(ge.Detectors, sites, readings))
    detectors: ge.Detectors = table.result
    del readings
    flows = detectors.with_panel(detectors.panel._replace(values={"flow": detectors.shown("flow")}))
    trained = timed(lambda: ge.Repairer.fit(flows))
    repaired = timed(lambda: trained.result.repair(flows).readings)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    filled = repaired.result["repaired"].to_numpy()
    mae = error_scores(truth[filled], repaired.result["flow"].to_numpy()[filled])["mae"]
    noise = np.sqrt(2 / np.pi * truth[filled]).mean()

    # How long a step takes does not depend on how long its models trained.
    monitor = ge.Monitor.fit(detectors.part(0, 2 * PER_DAY), forecast=["flow"], effort=0.01)
    steps = [
        timed(lambda t=t: monitor.step(detectors, t).table) for t in detectors.clock.times[-21:]
    ]
    wall_ms, cpu_ms = 1000 * np.median([each[1:] for each in steps], axis=0)
    show(
        [f"{len(truth):,} readings", "Result"],
        [
            ("Lay out and flag flow and speed", table),
            ("Train the repair of flow", trained),
            (f"Fill {filled.sum():,} gaps and make the table", repaired),
            ("MAE of those, and of the counts' own noise", f"{mae:.1f}, {noise:.1f}"),
            ("Peak memory, with the generated data", f"{peak_gb:.1f} GB"),
            (
                "One step: repair both, forecast flow, classify",
                f"{wall_ms:.0f} ms ({cpu_ms:.0f} CPU ms)",
            ),
        ],
    )
