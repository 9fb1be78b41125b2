"""Sequential updating: a new model from an old one and later trips alone.

Each quantity changes by ridge regression on the old model's errors. The old evidence stands in as
*memory*: for each new observation, so many old ones like it that found no error. A street whose
error is far beyond chance has changed for good, and is refitted with no memory at all.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from geoengine.conditions.calendar import SATURDAY, iso_dates, to_days
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S, DAY_SLOTS, WEEK_SLOTS, local_days
from geoengine.jit import Floats, Ints, frozen, read_only
from geoengine.learning.regression import Loss, absolute_loss, ridge
from geoengine.network.arrays import NONE
from geoengine.routing.costs import Costs
from geoengine.traveltime.drift import HALF_LIFE_DAYS, Drift, measure_drift
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.evidence import Evidence, evenly
from geoengine.traveltime.fares import replanned
from geoengine.traveltime.features import History
from geoengine.traveltime.paths import Paths, row_seconds
from geoengine.traveltime.report import Report
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.route_choice import (
    ChoiceTrips,
    RouteChoice,
    flat_costs,
    incidence,
    usual_error_s,
    with_flat_costs,
)
from geoengine.traveltime.spread import calibrate, span_variance
from geoengine.traveltime.stretches import INDEXED_ROWS, index_shared, shared_counts
from geoengine.traveltime.subpaths import index_text
from geoengine.traveltime.trip_model import TripEstimator, TripModel
from geoengine.traveltime.trip_routes import TripEnds, TripRouter
from geoengine.traveltime.trip_training import FEWEST_TRIPS, direct_trips, sum_ratio
from geoengine.words import counted

if TYPE_CHECKING:
    from geoengine.network.network import Network

_ROWS = 2_000_000  # of the new trips, at even steps
_STEPS = 30
_SIGNIFICANT = 3.5  # standard errors at which a street has changed for good
_STREET_M = 1500.0  # a longer street may change in part
_HOUR_SPREAD, _CHANGED_SPREAD = 0.04, 0.5
_LASTING_DAYS = 10  # this many odd days in a fortnight are the new normal
_CALIBRATION_TRIPS = 5000  # the memory of the ranges


class Updated(NamedTuple):
    """A new model, and what its report tells of the update."""

    estimator: Estimator
    odd_days: list[str]
    notes: list[str]


def update_estimator(
    network: "Network", old: Estimator, report: Report, evidence: Evidence, rain: Rain, seed: int
) -> Updated:
    """Learn from later evidence, which is in order of departure."""
    roads = old.roads
    if evidence.is_fare.any():
        evidence = replanned(network, evidence, old.history.costs, seed)
    age_days = max(evidence.paths.depart_s[-1] - report.last_s, 0) / DAY_S
    fade = 0.5 ** (age_days / HALF_LIFE_DAYS)
    passes = np.bincount(evidence.paths.links, minlength=len(roads))
    job = _Update(network, old, report, evidence.take(evenly(evidence, _ROWS)), rain)
    drift = job.measure_drift()
    odd_days = iso_dates(drift.odd_days())
    if drift.is_usual(job.trips.paths.depart_s).sum() < FEWEST_TRIPS:
        return Updated(old, odd_days, job.scores)

    job.restate(drift, fade * old.history.passes * len(job.trips) / len(evidence))
    costs = job.true_costs()
    history = job.history(costs, passes, fade)
    new = job.recalibrated(old._replace(history=history))
    if old.trips is not None:
        new = new._replace(trips=job.trip_model(old.trips, history, seed))
    notes = [*job.scores, *_changes(network, old.history.costs, costs, passes)]
    return Updated(new, odd_days, notes)


class _Update:
    """The new trips, with how the old model fared on them."""

    def __init__(
        self, network: "Network", old: Estimator, report: Report, trips: Evidence, rain: Rain
    ) -> None:
        self._network, self._old, self._report, self._rain = network, old, report, rain
        self._roads, self._router = old.roads, TripRouter(network)
        self._choice = RouteChoice(
            network, old.roads, self._router, trips.paths.links, report.shared_by
        )
        self.trips = trips
        self.scores: list[str] = []
        self._along = np.array(old.estimate(trips.paths, rain, None, old.history.costs, None)[:3])
        self._between, self._duration_s = (
            np.full((3, len(trips)), np.nan),
            np.full(len(trips), np.nan),
        )
        self._ends = self._router.snap(trips.ends(old.roads), trips.paths.depart_s)
        if old.trips is not None:
            self._duration_s, self._between = self._plan(old.trips, old.history, self._ends)
            self._between[:, ~direct_trips(network, old.roads, trips)] = np.nan
        self._score("from A to B", self._between)
        self._score("along their paths", np.where(trips.is_fare, np.nan, self._along))

    def _plan(self, model: TripModel, history: History, ends: TripEnds) -> tuple[Floats, Floats]:
        """Return the trips' durations, and their p10, p50 and p90."""
        duration_s, _ = self._router.drive(model.costs, ends, self._rain, self._old.unknown_mm_h)
        trips = TripEstimator(model, self._roads, history.novelty, self._router.hierarchy)
        return duration_s, duration_s * trips.factors(
            trips.describe(*ends.query[:4]), ends.depart_s
        )

    def _score(self, name: str, quantiles_s: Floats) -> None:
        known = quantiles_s[1] > 0
        (p10_s, p50_s, p90_s), took_s = quantiles_s[:, known], self.trips.duration_s[known]
        if known.any():
            self.scores.append(
                f"The old model on {counted(known.sum(), 'trips')} {name}: "
                f"MAE {np.abs(p50_s - took_s).mean():.0f} s, "
                f"bias {np.median(p50_s / took_s) - 1:+.1%}, "
                f"{((p10_s <= took_s) & (took_s <= p90_s)).mean():.0%} within its range"
            )

    def measure_drift(self) -> Drift:
        """Follow the city's pace on from the old level, or afresh if it has left that for good."""
        depart_s, zone = self.trips.paths.depart_s, self._roads.timezone
        p50_s = np.where(self._between[1] > 0, self._between[1], self._along[1])
        error = np.log(self.trips.duration_s / p50_s)
        drift = measure_drift(depart_s, error, zone, start_spread=0.01)
        odd = np.union1d(to_days(self._report.odd_days, "odd_days"), drift.odd_days())
        if (odd > local_days(depart_s[-1:], zone) - 14).sum() >= _LASTING_DAYS:
            return measure_drift(depart_s, error, zone, start_spread=1.0)
        return drift

    def restate(self, drift: Drift, old_passes: Floats) -> None:
        """Keep the usual days, bring them to the old level, and weigh the memory against them."""
        usual = np.flatnonzero(drift.is_usual(self.trips.paths.depart_s))
        trips, self._ends = self.trips.take(usual), self._ends.take(usual)
        self._along, self._between = self._along[:, usual], self._between[:, usual]
        self._duration_s, self._level = self._duration_s[usual], drift.last_level
        paths = trips.paths
        scale = np.repeat(drift.scale_at(paths.depart_s) / self._level, paths.sizes)
        self.trips = Evidence(paths, trips.left_s * scale, *trips[2:])

        self._slot = self._old.history.costs.calendar.week_slots(
            paths.depart_s, self._roads.timezone
        )
        kind = self._slot // (DAY_SLOTS // 24) % 24 + 24 * (self._slot >= SATURDAY * DAY_SLOTS)
        hours = np.array(self._report.hours)
        old_hours = np.append(hours[:SATURDAY].sum(0), hours[SATURDAY:].sum(0))
        self._passes = np.bincount(paths.links, minlength=len(self._roads))
        by_road = paths.sums(old_passes[paths.links]) / paths.sums(self._passes[paths.links])
        self._memory = np.minimum(by_road, 2 * old_hours[kind] / np.bincount(kind)[kind])
        self._share = float(1 / (1 + np.median(self._memory)))  # of all evidence, that is new
        self._design = self._choice.design(incidence(self._roads, paths).sum(0))

    def true_costs(self) -> Costs:
        """Return the costs of links and turns, the curves and the effect of rain, all updated."""
        roads, paths, costs = self._roads, self.trips.paths, self._old.history.costs
        first, took_s = self.trips.spans()
        trip, row_s = paths.owner[first[:-1]], self._row_s(costs)
        spans = Paths(first, paths.links, paths.share, paths.depart_s[trip])
        expected_s = np.maximum(spans.sums(row_s), 0.05)
        shares = _shares(incidence(roads, paths, first), flat_costs(roads, costs))
        error = np.log(np.maximum(took_s, 0.05) / expected_s)
        whole = np.log(self.trips.duration_s / paths.sums(row_s))
        noise = np.mean(np.minimum(whole**2 / span_variance(paths.sums(row_s)), 6))
        precision = 1 / (span_variance(expected_s) * np.clip(noise, 0.2, 2))

        streets = _changed_streets(roads, shares, error, precision)
        lasting = _change(shares, streets, _gamma_loss(error, precision), precision, 0 * error)
        error = error - shares @ lasting
        clock = _clock_design()
        at_slot = sparse.csr_array(
            (np.ones(len(trip)), (np.arange(len(trip)), self._slot[trip])), (len(trip), WEEK_SLOTS)
        )
        change = _change(
            sparse.hstack([shares, at_slot], "csr"),
            sparse.block_diag([self._design, clock], "csr"),
            _gamma_loss(error, precision),
            precision,
            self._memory[trip],
        )
        by_road, by_slot = np.split(np.exp(change), [len(lasting)])
        costs = with_flat_costs(
            roads, costs, flat_costs(roads, costs) * by_road * np.exp(lasting) * self._level
        )
        curves = (costs.curves * by_slot[:, None]).astype(np.float32)
        return self._with_rain(frozen(costs._replace(curves=curves)))

    def _row_s(self, costs: Costs) -> Floats:
        return row_seconds(self._roads, self.trips.paths, costs, self._rain, self._old.unknown_mm_h)

    def _with_rain(self, costs: Costs) -> Costs:
        """Move the effect of rain towards the median wet trip's, by its share of the wet hours."""
        paths = self.trips.paths
        dry_s = paths.sums(row_seconds(self._roads, paths, costs, None))
        extra, ratio = paths.sums(self._row_s(costs)) / dry_s - 1, self.trips.duration_s / dry_s
        wet, dry = extra > 0.01, extra < 0.001
        if not wet.any() or not dry.any():
            return costs
        hours = min(len(np.unique(paths.depart_s[wet] // 3600)), wet.sum() / 20)
        scale = np.median((ratio[wet] / np.median(ratio[dry]) - 1) / extra[wet])
        trust = hours / (hours + sum(self._report.rain_hours[1:]) + 24)
        level = costs.rain_level * np.float32(1 + trust * (np.clip(scale, 0, 10) - 1))
        return frozen(costs._replace(rain_level=level))

    def history(self, costs: Costs, passes: Ints, fade: float) -> History:
        """Add the new trips' shared stretches and counts to the old, of which the oldest go."""
        old, roads, shared_by = self._old.history, self._roads, self._report.shared_by
        trips = self.trips.take(evenly(self.trips, INDEXED_ROWS // 2))
        trips = Evidence(trips.paths, trips.left_s * self._level, *trips[2:])
        index, past = index_shared(roads, trips, costs, self._rain, shared_by)
        # Stretches are stored in no order, so a first part of them is a fair sample.
        ends = np.append(0, np.flatnonzero(old.trips.text == NONE) + 1)
        stop = _whole_groups(old.past, ends, INDEXED_ROWS - len(past))
        text, past = (
            np.append(index.text, old.trips.text[:stop]),
            np.vstack([past, old.past[:stop]]),
        )
        faded = np.maximum(np.rint(fade * old.passes), np.minimum(old.passes, shared_by))
        passes = (faded + np.where(faded > 0, passes, shared_counts(passes, shared_by))).astype(
            np.int32
        )
        novelty = np.minimum(old.novelty, roads.novelty(passes > 0))
        return History(
            costs, index_text(text, len(roads)), read_only(past), passes, old.ends, novelty
        )

    def recalibrated(self, new: Estimator) -> Estimator:
        """Return a model whose ranges along paths allow for the old one's errors."""
        shift, below, above = new.correction.calibration
        found = self._calibration(self._along)
        calibration = np.array([shift, below * found[1], above * found[2]], np.float32)
        return new._replace(correction=new.correction._replace(calibration=calibration))

    def _calibration(self, quantiles_s: Floats) -> Floats:
        """Return `calibrate` of the old model's errors, drawn towards no change."""
        known = quantiles_s[1] > 0
        p10, p50, p90 = np.log(quantiles_s[:, known])
        found = calibrate(np.log(self.trips.duration_s[known]) - p50, p50 - p10, p90 - p50)
        trust = known.sum() / (known.sum() + min(self._report.trips, _CALIBRATION_TRIPS))
        return np.array([0, 1, 1]) * (1 - trust) + trust * found

    def trip_model(self, old: TripModel, history: History, seed: int) -> TripModel:
        """Pass the change of the true costs on to the trips' own, and then refit those."""
        roads, true, was = self._roads, history.costs, self._old.history.costs
        moved = (flat_costs(roads, true) + 0.1) / (flat_costs(roads, was) + 0.1)
        like = old.costs._replace(curves=true.curves, rain_level=true.rain_level)
        route_s, expected_s = (flat_costs(roads, each) * moved for each in old[:2])
        route, expected = (with_flat_costs(roads, like, each) for each in (route_s, expected_s))
        model = TripModel(route, expected, old.correction)
        rows = np.flatnonzero(self._between[1] > 0)
        if len(rows) < FEWEST_TRIPS:
            return model
        trips, ends = self.trips.take(rows), self._ends.take(rows)
        took_s = trips.duration_s * self._level
        if not trips.is_fare.all():
            timed_s = trips.paths.sums(row_seconds(roads, trips.paths, true, self._rain))
            clock = timed_s / (incidence(roads, trips.paths) @ flat_costs(roads, true))
            choices = ChoiceTrips(
                ends, trips.paths, ~trips.is_fare, took_s / clock, np.ones(len(rows))
            )
            chosen_s, _ = self._choice.fit(true, choices, [seed], start_s=route_s)
            route_s = route_s * (chosen_s / route_s) ** np.sqrt(self._share)
            model = model._replace(costs=with_flat_costs(roads, like, route_s))

        duration_s, (_, p50_s, _) = self._plan(model, history, ends)
        planned = _shares(incidence(roads, self._router.plan(model.costs, ends)), expected_s)
        precision, error = p50_s / usual_error_s(p50_s), np.log(took_s / p50_s)
        change = _change(
            planned,
            self._design,
            absolute_loss(error, precision),
            precision**2 / 2,
            self._memory[rows],
        )
        # The durations keep their sum, and move it towards the truth by the new trips' share.
        ones, old_s = np.ones(len(rows)), self._duration_s[rows] * self._level
        fitted = sum_ratio(took_s, duration_s, ones)
        scale = fitted / sum_ratio(took_s, old_s, ones) ** (1 - self._share)
        spreads = np.log(self._calibration(self._between)[1:])
        calibration = old.correction.calibration + np.append(0, spreads)
        return TripModel(
            with_flat_costs(roads, like, route_s * scale),
            with_flat_costs(roads, like, expected_s * np.exp(change)),
            frozen(old.correction._replace(calibration=calibration)),
        )


def _whole_groups(past: Floats, ends: Ints, room: int) -> int:
    """Return how many positions fit in some room, without parting the copies of one stretch."""
    at = int(np.searchsorted(ends, room, "right")) - 1
    while 0 < at < len(ends) - 1 and np.array_equal(
        past[ends[at - 1] : ends[at]], past[ends[at] : ends[at + 1]]
    ):
        at -= 1
    return int(ends[max(at, 0)])


def _shares(driven: sparse.csr_array, flat_s: Floats) -> sparse.csr_array:
    """Return the share of each link and turn in the cost of each row of an `incidence`."""
    return sparse.csr_array(
        sparse.diags_array(1 / (driven @ flat_s + 1e-6)) @ driven @ sparse.diags_array(flat_s)
    )


def _gamma_loss(error: Floats, precision: Floats) -> Loss:
    """Return the robust gamma deviance of a change, given the log errors before it."""

    def loss(change: Floats) -> tuple[Floats, Floats]:
        ratio = np.exp(np.minimum(error - change, 20))
        root = np.sqrt(1 + precision * (ratio - 1 - np.log(ratio)) / 2)
        return 4 * root, precision * (1 - ratio) / root

    return loss


def _change(
    shares: sparse.csr_array,
    design: sparse.csr_array,
    loss: Loss,
    precision: Floats,
    memory: Floats,
) -> Floats:
    """Return the log change by column of `shares`, against a memory of no change."""
    if not design.shape[1]:
        return np.zeros(shares.shape[1])

    def remembering(change: Floats) -> tuple[Floats, Floats]:
        value, slope = loss(change)
        return value + memory * precision * change**2 / 2, slope + memory * precision * change

    curvature = 0.3 * design.power(2).T @ (shares.T @ (precision * (1 + memory)))
    operator = aslinearoperator(shares) @ aslinearoperator(design)
    return design @ ridge(operator, remembering, np.ones(len(memory)), curvature, steps=_STEPS)


def _clock_design() -> sparse.csr_array:
    """Return smooth changes by slot of the week: of all days' hours, and of the weekend's."""
    hour = np.arange(WEEK_SLOTS) * 24 / DAY_SLOTS
    near = np.maximum(1 - np.abs((hour[:, None] - np.arange(24) + 12) % 24 - 12), 0)
    is_off = np.clip((24 - np.abs(hour - 24 * (SATURDAY + 1))) / 4, 0, 1)[:, None]
    return sparse.csr_array(_HOUR_SPREAD * np.hstack([near, near * is_off]))


def _streets(roads: RoadTables) -> Iterator[Ints]:
    """Yield ways to group links: by street, by part and direction of a street, and alone."""
    links, own = roads.links, np.arange(len(roads))
    street = np.where(
        links.name != NONE,
        links.name,
        -2 - np.where(links.osm_way_id != NONE, links.osm_way_id, own),
    )
    east, north = (roads.node_m[links.head] - roads.node_m[links.tail]).T
    heading = np.round(np.arctan2(east, north) / (np.pi / 2)).astype(np.int64) % 4
    street = np.unique(street, return_inverse=True)[1]
    yield street
    yield np.unique(
        (street * len(roads) + roads.cells(_STREET_M)) * 4 + heading, return_inverse=True
    )[1]
    yield own


def _changed_streets(
    roads: RoadTables, shares: sparse.csr_array, error: Floats, precision: Floats
) -> sparse.csr_array:
    """Return a design with an effect for each group of links whose score test is significant."""
    link = np.append(np.arange(len(roads)), roads.pairs.key // len(roads))
    score = -_gamma_loss(error, precision)(np.zeros(len(error)))[1]
    score -= precision * score.sum() / precision.sum()
    blocks: list[sparse.csr_array] = []
    for group in _streets(roads):
        member = sparse.csr_array((np.ones(len(link)), (np.arange(len(link)), group[link])))
        share = shares @ member
        z = share.T @ score / np.sqrt(share.power(2).T @ score**2 + 1e-9)
        blocks.append(member[:, np.flatnonzero(np.abs(z) > _SIGNIFICANT + (len(blocks) == 2))])
    return _CHANGED_SPREAD * sparse.hstack(blocks, "csr")


def _changes(network: "Network", old: Costs, new: Costs, passes: Ints) -> list[str]:
    """Say how the city's pace changed, and which streets changed most for the new trips."""
    links = network.graph.links
    street = np.where(links.name != NONE, links.name, len(network.names))
    old_s, new_s = (
        np.bincount(street, passes * each.link_s * each.curves.mean()) for each in (old, new)
    )
    level = new_s.sum() / old_s.sum()
    most = np.argsort(-np.abs(new_s - level * old_s))[:5]
    names = [*network.names, "unnamed roads"]
    said = [f"{names[at]} {new_s[at] / old_s[at] - 1:+.0%}" for at in most if old_s[at] > 0]
    return [f"Driving times changed by {level - 1:+.1%}, and most on: {', '.join(said)}"]
