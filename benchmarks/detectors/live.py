"""ETAs on the simulated sample, with and without its detectors."""

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.detectors import sets
from benchmarks.detectors.tables import show_frame
from benchmarks.traveltime.from_gps import sample_match
from geoengine.conditions.rain import Rain
from geoengine.detectors.live import with_detectors
from geoengine.learning.metrics import block_interval
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.sources import gather

TEST_FROM = pd.Timestamp("2024-08-29", tz="Europe/Helsinki")
_PERIOD_S, _AFTERMATH_S = 300, 3600
_ORDINARY_PERIODS = 200


def live() -> None:
    """Train on the first six GPS days, and estimate later trips as each five minutes begins."""
    network, matched, rain = sample_match()
    model = ge.TravelTimeModel.fit(network, matched, rain=rain, until=TEST_FROM)
    trips, *_ = gather(matched, RoadTables.of(network), network, jams=True)
    detectors, weather = sets.sample(network), Rain.of(rain, network)
    monitor = ge.Monitor.fit(detectors.between(end=TEST_FROM), effort=0.3)

    closures = pd.read_csv(sets.SAMPLE / "truth" / "closures.csv", parse_dates=["start", "end"])
    start_s, end_s = (
        closures[name].map(pd.Timestamp.timestamp).to_numpy() for name in ("start", "end")
    )
    depart_s = trips.paths.depart_s[:, None]
    period_s, is_test = (
        depart_s[:, 0] // _PERIOD_S * _PERIOD_S,
        depart_s[:, 0] >= TEST_FROM.timestamp(),
    )
    is_calm = is_test & ~((start_s <= depart_s) & (depart_s < end_s + _AFTERMATH_S)).any(1)
    drawn = np.random.default_rng(0).choice(np.unique(period_s[is_calm]), _ORDINARY_PERIODS, False)
    groups = {
        "During closures": is_test & ((start_s <= depart_s) & (depart_s < end_s)).any(1),
        "Ordinary periods": is_calm & np.isin(period_s, drawn),
    }
    errors = {name: np.zeros(len(trips)) for name in ("None", "Detectors", "Snapshot")}
    for now_s in np.unique(period_s[np.any(list(groups.values()), axis=0)]):
        rows = np.flatnonzero(period_s == now_s)
        snapshot = monitor.step(detectors, pd.Timestamp(now_s, unit="s", tz="UTC"))
        for name, source in zip(errors, (None, detectors, snapshot), strict=True):
            recent = source and with_detectors(None, source, network, model.costs, now_s, weather)
            etas = model.etas(trips.paths.take(rows), rain=weather, live=recent)
            errors[name][rows] = np.abs(etas.p50_s - trips.duration_s[rows])

    table = []
    for group, rows in groups.items():
        for name, error in errors.items():
            own, plain = error[rows], errors["None"][rows]

            def change(picked: np.ndarray, pair: tuple = (own, plain)) -> float:
                return pair[0][picked].mean() / pair[1][picked].mean() - 1

            low, high = block_interval(change, period_s[rows])
            case = {"trips": group, "count": len(own), "live data": name, "mae": own.mean()}
            gain = {
                "change": change(np.arange(len(own))),
                "95% interval": f"{low:.1%} to {high:.1%}",
            }
            table.append(case | (gain if name != "None" else {}))
    show_frame("ETA error in seconds, simulated", pd.DataFrame(table))
