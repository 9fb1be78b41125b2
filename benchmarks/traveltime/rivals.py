"""The paper's rivals, from libraries: a BP network, an SVM and a Kalman filter, and link sums.

They get the same sub-paths and five-minute series as the LSTM, with rain grades. Their series are
ratios to the links' historical means for the hour, which also fill the empty bins. Each has its
settings chosen, and its estimates scaled to the median, on the last fifth of the training trips.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import simdkalman
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from benchmarks.traveltime.tables import timed
from geoengine.conditions.calendar import Calendar
from geoengine.conditions.rain import Rain, rain_at
from geoengine.conditions.rain_effect import rain_grades
from geoengine.conditions.slots import SLOT_S, slot_starts
from geoengine.network.ragged import owners
from geoengine.traveltime import recent
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.paths import Paths
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.subpaths import index_paths, split

_MOST_TRIPS = 6000
_MOST_FOR_SVM = 6000  # its training time grows with the square of this


class Cases(NamedTuple):
    """Some paths' sub-paths, as the rivals see them."""

    trip: np.ndarray
    usual_s: np.ndarray
    series: np.ndarray  # ratios, oldest first; NaN where a bin is empty
    features: np.ndarray


Predictor = Callable[[Cases], np.ndarray]


class Rivals:
    """Trained on `train`; `every` also holds the later trips, which feed the series."""

    def __init__(self, roads: RoadTables, train: Evidence, every: Evidence, rain: Rain) -> None:
        self._roads, self._rain = roads, rain
        self._starts_s = slot_starts(every.paths.depart_s[0], every.paths.depart_s[-1])
        self._week_slot = Calendar().week_slots(self._starts_s, roads.timezone)
        self._index = index_paths(train.paths, len(roads))
        self._learn_means(train)
        usual_s = self._usual_s(every.paths)
        self._log = recent.make_log(roads, recent.pass_rows(every, usual_s))

        some = train.take(np.arange(0, len(train), len(train) // _MOST_TRIPS + 1))
        cut = len(some) * 4 // 5
        earlier, later = some.take(np.arange(cut)), some.take(np.arange(cut, len(some)))
        cases, first_row = self._cases(earlier.paths, earlier.paths.depart_s)
        took_s = np.add.reduceat(earlier.spread(self._usual_s(earlier.paths)), first_row[:-1])
        ratio = np.minimum(took_s / cases.usual_s, 6)
        checks = self._cases(later.paths, later.paths.depart_s)[0]
        self.training_s: dict[str, float] = {}
        self._best: dict[str, tuple[Predictor, float]] = {}
        families = {
            "Link sums (means by hour)": iter([lambda cases: np.ones(len(cases.trip))]),
            "BP network": _networks(cases, ratio),
            "SVM": _machines(cases, ratio),
            "Kalman filter": _filters(),
        }
        for name, family in families.items():
            choice = timed(lambda family=family: _choose(family, checks, later.duration_s))
            self._best[name], self.training_s[name] = choice.result, choice.cpu_s

    def predict(self, paths: Paths, now_s: np.ndarray) -> dict[str, np.ndarray]:
        """Return each rival's estimates, from what was known at each path's `now_s`."""
        cases = self._cases(paths, now_s)[0]
        return {name: _sums(each, cases) * scale for name, (each, scale) in self._best.items()}

    def _hours(self, paths: Paths) -> np.ndarray:
        slot = self._week_slot[((paths.depart_s - self._starts_s[0]) // SLOT_S).astype(int)]
        return (slot // 12 % 24 + 24 * (slot >= 5 * 288))[paths.owner]

    def _grades(self, paths: Paths) -> np.ndarray:
        rainfall, time_s = self._rain.rainfall(self._starts_s), paths.depart_s[paths.owner]
        return rain_grades(np.nan_to_num(rain_at(rainfall, self._starts_s, paths.links, time_s)))

    def _learn_means(self, train: Evidence) -> None:
        """Find each link's mean time by hour, drawn towards its all-day mean at the hour's pace."""
        links, hour, tagged_s = (
            train.paths.links,
            self._hours(train.paths),
            self._roads.links.cost_s,
        )
        took_s, count = train.spread(tagged_s[links].astype(float)), len(self._roads)
        prior_s = tagged_s * took_s.sum() / tagged_s[links].sum()
        mean_s = (np.bincount(links, took_s, count) + prior_s) / (
            np.bincount(links, None, count) + 1
        )
        pace = (np.bincount(hour, took_s, 48) + 1e3) / (np.bincount(hour, mean_s[links], 48) + 1e3)
        cell = links * 48 + hour
        sums_s = np.bincount(cell, took_s, count * 48) + 20 * np.outer(mean_s, pace).ravel()
        self._mean_s = (sums_s / (np.bincount(cell, None, count * 48) + 20)).reshape(count, 48)

    def _usual_s(self, paths: Paths) -> np.ndarray:
        return self._mean_s[paths.links, self._hours(paths)]

    def _cases(self, paths: Paths, now_s: np.ndarray) -> tuple[Cases, np.ndarray]:
        parts = split(self._index, paths)
        trip, starts = owners(parts.first), parts.first_row[:-1]
        sums = recent.read_series(self._log, paths.links, parts.first_row, now_s[trip]).sums
        took_s, expected_s, passes = sums[:, recent.LINK, recent.BINS - 1 :: -1].transpose(2, 0, 1)
        ratio = (took_s + 30) / (expected_s + 30)
        usual_s = np.add.reduceat(self._usual_s(paths), starts)
        grade = self._grades(paths)[starts]
        features = [np.log(ratio) * 3, np.log1p(passes.sum(1)) / 3, grade / 2, np.log(usual_s) / 2]
        series = np.where(passes > 0, ratio, np.nan)
        return Cases(trip, usual_s, series, np.column_stack(features)), parts.first_row


def _sums(predictor: Predictor, cases: Cases) -> np.ndarray:
    return np.bincount(cases.trip, cases.usual_s * np.maximum(predictor(cases), 0.2))


def _choose(
    family: Iterator[Predictor], cases: Cases, truth_s: np.ndarray
) -> tuple[Predictor, float]:
    scored = []
    for predictor in family:
        estimate_s = _sums(predictor, cases)
        scale = float(np.median(truth_s / estimate_s))
        scored.append((np.abs(estimate_s * scale - truth_s).mean(), predictor, scale))
    return min(scored, key=lambda each: each[0])[1:]


def _networks(cases: Cases, ratio: np.ndarray) -> Iterator[Predictor]:
    for layers in [(8,), (32,), (32, 16)]:
        network = MLPRegressor(hidden_layer_sizes=layers, early_stopping=True, random_state=0)
        network.fit(cases.features, ratio, sample_weight=cases.usual_s / cases.usual_s.mean())
        yield lambda cases, network=network: network.predict(cases.features)


def _machines(cases: Cases, ratio: np.ndarray) -> Iterator[Predictor]:
    chance = cases.usual_s / cases.usual_s.sum()
    rows = np.random.default_rng(0).choice(len(ratio), min(len(ratio), _MOST_FOR_SVM), p=chance)
    for cost, width in [(0.1, 0.1), (1, 0.03), (1, 0.1)]:
        machine = SVR(C=cost, gamma=width, epsilon=0.3).fit(cases.features[rows], ratio[rows])
        yield lambda cases, machine=machine: machine.predict(cases.features)


def _filters() -> Iterator[Predictor]:
    """Follow the deviation from the usual value, which dies away by itself."""
    for keep, drift in product((0.7, 0.9, 0.98), (0.01, 0.05, 0.2)):
        kalman = simdkalman.KalmanFilter([[keep]], [[drift * (1 - keep**2) * 4]], [[1.0]], 1.0)

        def predict(
            cases: Cases, kalman: simdkalman.KalmanFilter = kalman, drift: float = drift
        ) -> np.ndarray:
            ahead = kalman.predict(cases.series - 1, 1, [0.0], [[drift * 4]], covariances=False)
            return 1 + ahead.observations.mean[:, 0]

        yield predict
