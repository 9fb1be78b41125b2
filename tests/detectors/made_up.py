"""Made-up detectors along one road, which share their surges and their jams."""

import numpy as np
import pandas as pd

from tests.builders import lonlat

START = pd.Timestamp("2024-09-02")
QUICK = {"effort": 0.04}


def traffic(count=5, days=9, period_min=30, seed=0, jams=True):
    """Return sites, and readings with the true state."""
    rng = np.random.default_rng(seed)
    time = pd.date_range(START, periods=days * 1440 // period_min, freq=f"{period_min}min")
    hour = (time.hour + time.minute / 60).to_numpy()
    surge = np.convolve(rng.normal(size=len(time) + 5), np.ones(6) / 12, "valid")
    demand = (0.15 + np.sin(np.pi * hour / 24) ** 4) * np.exp(surge)
    size, free_kph = np.linspace(300, 500, count)[:, None], np.linspace(40, 100, count)[:, None]
    flow = rng.poisson(size * demand).astype(float)
    grade = np.digitize(demand, [0.95, 1.2]) * np.ones((count, 1), int) * jams
    speed = free_kph * np.take([1, 0.6, 0.25], grade) * rng.normal(1, 0.03, flow.shape)
    ids = [f"{number:03}" for number in range(count)]
    readings = pd.DataFrame(
        {
            "detector_id": np.repeat(ids, len(time)),
            "time": np.tile(time, count),
            "flow": flow.ravel(),
            "speed_kph": speed.ravel(),
            "occupancy": (0.08 * flow / size * free_kph / speed).ravel(),
            "state": np.take(["free", "slow", "congested"], grade).ravel(),
        }
    )
    lon, lat = lonlat(150.0 + 200 * np.arange(count), np.zeros(count))
    return pd.DataFrame({"detector_id": ids, "lon": lon, "lat": lat, "bearing_deg": 90}), readings


def flows(**options):
    sites, readings = traffic(**options)
    return sites, readings[["detector_id", "time", "flow"]]


def hide(readings, share=0.3, seed=1):
    hidden = np.random.default_rng(seed).random(len(readings)) < share
    measured = [name for name in ("flow", "speed_kph", "occupancy") if name in readings]
    return readings.assign(**{name: readings[name].mask(hidden) for name in measured}), hidden


def changed_from(readings, time):
    """Return readings with another future."""
    later = readings["time"] >= time
    measured = [name for name in ("flow", "speed_kph", "occupancy") if name in readings]
    return readings.assign(**{n: readings[n].mask(later, readings[n] / 2) for n in measured})
