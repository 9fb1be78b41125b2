"""Cross-fitting: the link model by folds of days, and the LSTM on their held-out errors.

The link model is first fitted once for each fold of days, without that fold, and so is the choice
of routes. Their errors on the trips that they have not seen are what the LSTM and the trips'
correction learn from, and what sets the ranges. The link model is then fitted to everything.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from geoengine.conditions.calendar import Calendar
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import local_days, slot_starts
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.learning.splits import folds_by_time
from geoengine.learning.training import repeatable
from geoengine.progress import progress_bar
from geoengine.routing.costs import Costs, time_dependent_costs
from geoengine.traveltime.drift import Drift, measure_drift
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.evidence import Evidence, evenly, join_evidence
from geoengine.traveltime.fares import replanned
from geoengine.traveltime.features import History, mean_near, subpath_features
from geoengine.traveltime.link_model import Effects, LinkModel
from geoengine.traveltime.lstm_training import Examples, train_lstm
from geoengine.traveltime.paths import row_seconds
from geoengine.traveltime.recent import make_log, pass_rows
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.spread import span_variance
from geoengine.traveltime.stretches import INDEXED_ROWS, index_shared, shared_counts
from geoengine.traveltime.subpaths import SuffixArray
from geoengine.traveltime.trip_model import TripModel
from geoengine.traveltime.trip_training import FEWEST_TRIPS, Fold, TripTrainer, direct_trips

if TYPE_CHECKING:
    from geoengine.network.network import Network

_TRIAL_STEPS, _FOLD_STEPS, _FINAL_STEPS = 25, 80, 80
_FARE_ROUNDS, _FARE_NOISE = 2, 2.0
_DENSE_SPANS = 200_000  # with more, two folds are enough
_LOGGED_ROWS = 2_500_000  # of a fold: the latest this many feed the LSTM's series
_EXAMPLE_ROWS = 1_200_000
_OUTLIER_RATIO = 3.0  # trips this many times off the model do not count towards its overall pace
_CENTRING_ROWS, _CENTRING_GROUPS = 600_000, 3
_CLEAR_RAIN, _CLEAR_RAIN_HOURS = 0.05, 6  # this much slower, in this many hours
_MEAN_LEAD_S = 1200.0
_DRIFT_ROWS = 4_000_000
_TRIP_ROWS = 2_000_000  # of the trips from A to B


class FitOptions(NamedTuple):
    """The options of `TravelTimeModel.fit` that shape the model."""

    calendar: Calendar
    grades_mm_h: Sequence[float]
    rule: str
    shared_by: int
    hidden_size: int
    seed: int
    device: str
    progress: bool


class Fitted(NamedTuple):
    """A trained model, and what its report tells of the training."""

    estimator: Estimator
    evidence: Evidence  # with its fares as they were last planned
    mm_h: Floats  # by row of the evidence
    odd_days: Ints
    day_correlation: float | None


def cross_fit(
    network: "Network", roads: RoadTables, evidence: Evidence, rain: Rain, options: FitOptions
) -> Fitted:
    """Train on evidence that is in order of departure."""
    folds = 2 if np.count_nonzero(~np.isnan(evidence.left_s)) > _DENSE_SPANS else 4
    with repeatable(options.seed, threads=1), ThreadPoolExecutor(2) as pool:
        with progress_bar("Fitting links and turns", total=folds + 1, show=options.progress) as go:
            if evidence.is_fare.any():
                evidence = _plan_fares(network, roads, evidence, rain, options)
            job = _CrossFit(network, roads, evidence, rain, options, folds)
            go(1)
            results = []
            for each in pool.map(job.hold_out, np.unique(job.fold)):
                results.append(each)
                go(1)
        effects, examples, routes = zip(*results, strict=True)
        final = pool.submit(job.finish, effects, routes)
        correction = train_lstm(
            Examples(*map(np.concatenate, zip(*examples, strict=True))),
            hidden_size=options.hidden_size,
            seed=options.seed,
            device=options.device,
            progress=options.progress,
        )
        history, trips, day_correlation = final.result()
    unknown_mm_h = _average_mm_h(history.costs, job.links.mm_h)
    estimator = Estimator(roads, history, correction, options.rule, unknown_mm_h, trips)
    centred = job.centred(estimator)
    return Fitted(centred, evidence, job.links.mm_h, job.drift.odd_days(), day_correlation)


def _link_model(
    network: "Network",
    roads: RoadTables,
    evidence: Evidence,
    fold: Ints,
    rain: Rain,
    options: FitOptions,
) -> LinkModel:
    grades_mm_h, calendar = options.grades_mm_h, options.calendar
    return LinkModel(
        network, roads, evidence, fold, rain=rain, grades_mm_h=grades_mm_h, calendar=calendar
    )


def _plan_fares(
    network: "Network", roads: RoadTables, evidence: Evidence, rain: Rain, options: FitOptions
) -> Evidence:
    """Fit the costs to the fares' routes and the routes to the costs, in turn."""
    some = evidence.take(evenly(evidence, INDEXED_ROWS))
    for is_last in np.arange(_FARE_ROUNDS) == _FARE_ROUNDS - 1:
        links = _link_model(network, roads, some, np.zeros(len(some), np.int64), rain, options)
        costs = links.costs(links.fit(noise=_FARE_NOISE, steps=_TRIAL_STEPS))
        some = replanned(network, evidence if is_last else some, costs, options.seed)
    return some


class _CrossFit:
    """What the fits of one training share."""

    def __init__(
        self,
        network: "Network",
        roads: RoadTables,
        evidence: Evidence,
        rain: Rain,
        options: FitOptions,
        folds: int,
    ) -> None:
        self.roads, self.evidence, self.options = roads, evidence, options
        depart_s = evidence.paths.depart_s
        self.fold = folds_by_time(depart_s, local_days(depart_s, roads.timezone), folds)
        if np.ptp(self.fold) == 0:  # every trip left at one moment
            self.fold = np.arange(len(evidence)) % folds
        self.links = _link_model(network, roads, evidence, self.fold, rain, options)
        self.starts_s = slot_starts(depart_s[0], depart_s[-1])
        self.rain = rain
        self.noise, trial = self._measure_noise()
        self.drift = self._measure_drift(trial)
        self.links.allow_for(self.drift)
        scale = np.repeat(self.drift.scale_at(depart_s), evidence.paths.sizes)
        self.evidence = Evidence(evidence.paths, evidence.left_s * scale, *evidence[2:])
        self.is_usual = self.drift.is_usual(depart_s)
        self.indexed = evenly(evidence, INDEXED_ROWS, among=self.is_usual)
        self.sample = self.evidence.take(self.indexed)
        self.trips = self._trip_trainer(network)

    def _trip_trainer(self, network: "Network") -> TripTrainer | None:
        """Return the trainer of trips from A to B, if every fold has some."""
        rows = evenly(self.evidence, _TRIP_ROWS, among=self.is_usual)
        rows = rows[direct_trips(network, self.roads, self.evidence.take(rows))]
        if np.bincount(self.fold[rows], minlength=self.fold.max() + 1).min() < FEWEST_TRIPS:
            return None
        trips = self.evidence.take(rows)
        weight = self.drift.weight_at(trips.paths.depart_s)
        return TripTrainer(
            network, self.roads, trips, self.fold[rows], weight, self.rain, self.options.shared_by
        )

    def _measure_drift(self, costs: Costs) -> Drift:
        some = self.evidence.take(evenly(self.evidence, _DRIFT_ROWS))
        error = np.log(some.duration_s / some.paths.sums(self._expected_s(some, costs)))
        return measure_drift(some.paths.depart_s, error, self.roads.timezone)

    def _measure_noise(self) -> tuple[float, Costs]:
        """Return how noisy trips are, from 1 for city taxis down, and the costs of a trial fit.

        Cleaner data, such as that of shuttles or quiet roads, is then trusted sooner. Whole trips
        are judged, since the errors of one trip's links go together.
        """
        fold = self.fold[0]
        held = self.evidence.take(evenly(self.evidence, INDEXED_ROWS // 3, among=self.fold == fold))
        # Single links' times scatter less than the variance of whole trips implies.
        kind = 0.4 if len(held.spans()[1]) > 2 * len(held) else 1.0
        noise, effects = 1.0, None
        for _ in range(3):
            effects = self.links.fit(
                without_fold=fold, start=effects, noise=noise, steps=_TRIAL_STEPS
            )
            costs = self.links.costs(effects)
            expected_s = held.paths.sums(self._expected_s(held, costs))
            error = np.log(held.duration_s / expected_s)
            high = np.quantile((error - np.median(error)) ** 2 / span_variance(expected_s), 0.75)
            measured = max(float(high) * kind, 0.1) ** (len(held) / (len(held) + 20))
            if measured > 0.8 * noise:
                break
            noise = measured
        return noise, costs

    def hold_out(self, fold: int) -> tuple[Effects, Examples, Fold | None]:
        """Fit without one fold, and describe that fold's trips as a trained model would."""
        torch.set_num_threads(1)
        held = self.fold == fold
        effects = self.links.fit(without_fold=fold, noise=self.noise, steps=_FOLD_STEPS)
        history = self._history(effects, ~held)
        usual = held & self.is_usual
        latest = np.flatnonzero(usual if usual.any() else held)[::-1]
        latest = latest[np.cumsum(self.evidence.paths.sizes[latest]) <= _LOGGED_ROWS][::-1]
        routes = (
            None
            if self.trips is None
            else self.trips.hold_out(fold, history.costs, self.options.seed)
        )
        return effects, self._examples(history, latest, fold, held.mean()), routes

    def finish(
        self, effects: Sequence[Effects], routes: Sequence[Fold]
    ) -> tuple[History, TripModel | None, float | None]:
        """Fit to everything, starting from the mean of the folds' fits."""
        torch.set_num_threads(1)
        start = {name: torch.stack([each[name] for each in effects]).mean(0) for name in effects[0]}
        final = self.links.fit(start=start, noise=self.noise, steps=_FINAL_STEPS)
        history = self._history(final, np.ones(len(self.fold), bool))
        history = history._replace(novelty=self.roads.novelty(history.passes > 0))
        if self.trips is None:
            return history, None, None
        return history, *self.trips.finish(routes, history.costs, history.novelty)

    def _expected_s(self, evidence: Evidence, costs: Costs, *, wet: bool = True) -> Floats:
        return row_seconds(self.roads, evidence.paths, costs, self.rain if wet else None)

    def _typical_rain(self, costs: Costs, trips: Evidence) -> Costs:
        """Scale a clear effect of rain to what the median wet trip shows.

        The link model fits means, which a few wet hours with a jam in them pull up.
        """
        dry_s = trips.paths.sums(self._expected_s(trips, costs, wet=False))
        extra = trips.paths.sums(self._expected_s(trips, costs)) / dry_s - 1
        ratio, wet, dry = trips.duration_s / dry_s, extra > _CLEAR_RAIN, extra == 0
        hours = [len(np.unique(trips.paths.depart_s[each] // 3600)) for each in (wet, dry)]
        if min(hours) < _CLEAR_RAIN_HOURS:
            return costs
        scale = np.median((ratio[wet] / np.median(ratio[dry]) - 1) / extra[wet])
        return frozen(costs._replace(rain_level=costs.rain_level * float(np.clip(scale, 0.5, 1.5))))

    def _history(self, effects: Effects, known: Bools) -> History:
        """Scale the costs so that the known trips add up right, and index those trips."""
        sample, paths, used = self.sample, self.sample.paths, known[self.indexed]
        costs = self._typical_rain(self.links.costs(effects), sample.take(np.flatnonzero(used)))
        expected_s = self._expected_s(sample, costs)
        trip_s = paths.sums(expected_s)
        counted = used & (sample.duration_s < _OUTLIER_RATIO * trip_s + 120)
        scale = float((sample.duration_s[counted].sum() + 1) / (trip_s[counted].sum() + 1))
        costs = frozen(costs._replace(link_s=costs.link_s * scale, turn_s=costs.turn_s * scale))

        index, past = self._index(costs, used)
        every = self.evidence.paths
        passes = np.bincount(every.links[np.repeat(known, every.sizes)], minlength=len(self.roads))
        passes = shared_counts(passes, shared_by := self.options.shared_by)
        log_ratio = np.log(sample.duration_s / (trip_s * scale))[used].clip(-0.5, 0.5)
        ends = [paths.links[paths.first[:-1][used]], paths.links[paths.first[1:][used] - 1]]
        by_place = np.column_stack(
            [mean_near(self.roads, each, log_ratio, shared_by) for each in ends]
        )
        novelty = np.zeros(len(self.roads.nodes.lon), np.float32)
        return History(
            costs, index, past, passes.astype(np.int32), by_place.astype(np.float32), novelty
        )

    def _index(self, costs: Costs, used: Bools) -> tuple[SuffixArray, Floats]:
        trips = self.sample.take(np.flatnonzero(used))
        return index_shared(self.roads, trips, costs, self.rain, self.options.shared_by)

    def centred(self, estimator: Estimator) -> Estimator:
        """Shift the median so that half of the indexed trips lie above it.

        The LSTM learned beside the folds' link models, whose levels differ a little from the final
        one. A trip must not meet itself among the past trips, so each is timed without its group.
        """
        history, errors = estimator.history, []
        group = np.arange(len(self.sample)) % _CENTRING_GROUPS
        for each in np.unique(group):
            others, past = self._index(history.costs, group != each)
            some = self.sample.take(np.flatnonzero(group == each))
            some = some.take(evenly(some, _CENTRING_ROWS // _CENTRING_GROUPS))
            without = estimator._replace(history=history._replace(trips=others, past=past))
            p50_s = without.estimate(some.paths, self.rain, None, history.costs, None).p50_s
            errors.append(np.log(some.duration_s / p50_s))
        calibration = estimator.correction.calibration.copy()
        calibration[0] += np.median(np.concatenate(errors))
        return estimator._replace(correction=estimator.correction._replace(calibration=calibration))

    def _examples(self, history: History, held: Ints, fold: int, share: float) -> Examples:
        """Describe held-out trips: each once as planned ahead, and once knowing earlier trips."""
        generator = np.random.default_rng([self.options.seed, fold])
        fresh = self.evidence.take(held)
        log = make_log(self.roads, pass_rows(fresh, self._expected_s(fresh, history.costs)))
        timed = time_dependent_costs(history.costs, self.roads.timezone, self.starts_s)

        both = []
        for live in (False, True):
            chosen = evenly(fresh, int(_EXAMPLE_ROWS * share / 2), skip=live)
            trips = _with_pieces(fresh.take(chosen), generator)
            paths, count = trips.paths, len(trips)
            dry_s = self._expected_s(trips, history.costs, wet=False)
            wet_s = self._expected_s(trips, history.costs)
            lead_s = generator.exponential(_MEAN_LEAD_S, count) * (generator.random(count) < 0.3)
            parts, inputs, factor = subpath_features(
                self.roads,
                history,
                paths,
                dry_s,
                timed,
                rule=self.options.rule,
                log=log if live else None,
                now_s=paths.depart_s - lead_s,
            )
            starts, is_timed = parts.first_row[:-1], ~np.isnan(trips.left_s)
            took_s = np.add.reduceat(trips.spread(wet_s), starts)
            ratio = np.minimum(took_s / np.add.reduceat(wet_s * factor, starts), 8)
            ratio[~(is_timed[starts - 1] & is_timed[parts.first_row[1:] - 1])] = np.nan
            ratio[parts.first[:-1][np.diff(parts.first) == 1]] = np.nan  # it is the whole trip
            both.append(
                Examples(
                    np.diff(parts.first),
                    paths.depart_s,
                    np.full(count, live),
                    np.log(trips.duration_s / paths.sums(wet_s * factor)).astype(np.float32),
                    np.log(paths.sums(wet_s * factor) / paths.sums(wet_s)).astype(np.float32),
                    *inputs,
                    ratio.astype(np.float32),
                )
            )
        return Examples(*map(np.concatenate, zip(*both, strict=True)))


def _average_mm_h(costs: Costs, mm_h: Floats) -> float:
    """Return the steady rain that slows traffic as much as the training weather did on average."""
    some = mm_h[:: len(mm_h) // 100_000 + 1]
    known = some[~np.isnan(some)]
    level = costs.rain_levels(known).mean() if len(known) else 0
    return float(np.interp(level, costs.rain_level, costs.rain_knot_mm_h))


def _with_pieces(trips: Evidence, generator: np.random.Generator) -> Evidence:
    """Add a random piece of every third trip that has crossing times, so short routes are met."""
    first, _ = trips.spans()
    first_span = np.searchsorted(first, trips.paths.first)
    low, high = first_span[:-1:3], first_span[1::3]
    low, high = low[high - low > 2], high[high - low > 2]
    length = generator.integers(1, high - low)
    start = generator.integers(low, high - length + 1)
    pieces = trips.pieces(first[start], first[start + length])
    return join_evidence([trips, pieces.take(np.flatnonzero(pieces.duration_s > 0.1))])
