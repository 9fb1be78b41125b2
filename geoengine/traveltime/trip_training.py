"""Training all that concerns trips from A to B: route choice by folds, then the correction.

The costs are the geometric mean of the folds' (bagging). The correction and its range are fitted by
quantile regression to each fold's errors on the days that it had not seen.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import local_days, slot_starts
from geoengine.geodesy import metres_per_degree
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.learning.regression import absolute_loss, ridge
from geoengine.routing.costs import Costs, tagged_costs
from geoengine.traveltime import trip_correction as correction
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.fares import SHORTEST_M, straight_m
from geoengine.traveltime.paths import row_seconds
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.route_choice import (
    ChoiceTrips,
    RouteChoice,
    flat_costs,
    incidence,
    usual_error_s,
    with_flat_costs,
)
from geoengine.traveltime.spread import calibrate, default_spread
from geoengine.traveltime.trip_correction import EXPECTED_S, ROUTE_S, TripCorrection
from geoengine.traveltime.trip_model import TripModel, sites_of
from geoengine.traveltime.trip_routes import TripRouter

if TYPE_CHECKING:
    from geoengine.network.network import Network

FEWEST_TRIPS = 5  # in each fold, and to keep a knot of the correction

_ROUND_TRIP, _ROUND_TRIP_M = 3.0, 500.0  # this many times the shortest way, to end this near
_CRUISING, _CRUISING_SHARE = 2.0, 0.2  # of a fleet with this share of such paths, ...
_DIRECT = 1.3  # ... only these are taken for trips from A to B
_SPREAD_PRIOR = 3.0  # the priors of the spreads, against the median's
_DISTRICT_M = 3000.0
_TIMED_TRIPS = 2000
_SOLVER_STEPS = 50


class Fold(NamedTuple):
    """What was learned without one fold, and how it fared on that fold's trips."""

    route_s: Floats  # by column of `incidence`
    expected_s: Floats
    rows: Ints  # by held-out trip, from here on
    trips: Floats  # as `describe_trips` gives them
    duration_s: Floats


def direct_trips(network: "Network", roads: RoadTables, evidence: Evidence) -> Bools:
    """Flag the trips that went from A to B, unlike round trips and the logs of cruising."""
    router, paths = TripRouter(network), evidence.paths
    ends = evidence.ends(roads)
    tagged = tagged_costs(roads.links, network.graph.turns)
    planned = router.plan(tagged, router.snap(ends, paths.depart_s))
    driven_m, planned_m = (
        each.sums(roads.links.length_m[each.links] * each.share) for each in (paths, planned)
    )
    ratio = driven_m / (planned_m + 1)
    apart_m = straight_m(ends)
    goes = (planned_m > 0) & (apart_m >= SHORTEST_M)
    if (ratio > _CRUISING).mean() > _CRUISING_SHARE:
        return goes & (ratio < _DIRECT)
    return goes & ((ratio < _ROUND_TRIP) | (apart_m > _ROUND_TRIP_M))


class TripTrainer:
    """Trips from A to B, in order of departure, each with its fold and its weight."""

    def __init__(
        self,
        network: "Network",
        roads: RoadTables,
        trips: Evidence,
        fold: Ints,
        weight: Floats,
        rain: Rain,
        shared_by: int,
    ) -> None:
        self._roads, self._trips, self._rain = roads, trips, rain
        self._fold, self._weight = fold, weight / weight.mean()
        self._router = TripRouter(network)
        self._choice = RouteChoice(network, roads, self._router, trips.paths.links, shared_by)
        self._ends = self._router.snap(trips.ends(roads), trips.paths.depart_s)

    def hold_out(self, fold: int, costs: Costs, seed: int) -> Fold:
        """Learn from the other folds, starting from their true `costs`, and plan this one."""
        roads, held = self._roads, np.flatnonzero(self._fold == fold)
        known = np.flatnonzero(self._fold != fold)
        trips = self._trips.take(known)
        timed_s = trips.paths.sums(row_seconds(roads, trips.paths, costs, self._rain))
        clock = timed_s / (incidence(roads, trips.paths) @ flat_costs(roads, costs))
        seen = (~trips.is_fare, trips.duration_s / clock, self._weight[known])
        choice = ChoiceTrips(self._ends.take(known), trips.paths, *seen)
        route_s, design = self._choice.fit(costs, choice, [seed, fold])
        flat_s = route_s, self._choice.fit_expected(costs, route_s, design, choice, [seed, fold, 1])
        costs = _smoothed(roads, costs, trips)
        route, expected = self._scaled(costs, flat_s, known)

        ends, novelty = self._ends.take(held), np.zeros(len(roads.nodes.lon), np.float32)
        usual = self._router.usual(route, expected, ends)
        described = correction.describe_trips(sites_of(roads, novelty), *ends.query[:4], usual)
        duration_s, _ = self._router.drive(route, ends, self._rain)
        found = duration_s > 0
        route_s, expected_s = flat_costs(roads, route), flat_costs(roads, expected)
        return Fold(route_s, expected_s, held[found], described[found], duration_s[found])

    def _scaled(self, costs: Costs, flat_s: Sequence[Floats], rows: Ints) -> Iterator[Costs]:
        """Scale base costs so that some trips add up right along the first ones' best routes."""
        roads = self._roads
        paths = self._router.plan(with_flat_costs(roads, costs, flat_s[0]), self._ends.take(rows))
        for each in flat_s:
            row_s = row_seconds(roads, paths, with_flat_costs(roads, costs, each), self._rain)
            scale = sum_ratio(self._trips.duration_s[rows], paths.sums(row_s), self._weight[rows])
            yield with_flat_costs(roads, costs, each * scale)

    def finish(
        self, folds: Sequence[Fold], costs: Costs, novelty: Floats
    ) -> tuple[TripModel, float]:
        """Return the model on the final true `costs`, and the correlation of one day's errors."""
        roads, every = self._roads, np.arange(len(self._fold))
        true_s, costs = flat_costs(roads, costs) + 0.1, _smoothed(roads, costs, self._trips)
        far = novelty[roads.links.head][
            np.append(np.arange(len(roads)), roads.pairs.key // len(roads))
        ]
        passes = incidence(roads, self._trips.paths).sum(0)
        flat_s = []
        for by_fold in list(zip(*folds, strict=True))[:2]:
            mean_s = np.exp(np.log(by_fold).mean(0))
            # Far from any trip, no road is shunned: all have the fleet's usual allowance.
            flat_s.append(
                mean_s ** (1 - far) * (true_s * (passes @ mean_s) / (passes @ true_s)) ** far
            )
        route, expected = self._scaled(costs, flat_s, every)

        rows, trips, duration_s = map(np.concatenate, list(zip(*folds, strict=True))[2:])
        # A search by the clock finds a little less than the usual route takes.
        some = self._ends.take(every[:: len(every) // _TIMED_TRIPS + 1])
        found_s, _ = self._router.drive(route, some, self._rain)
        usual = self._router.plan(route, some)
        usual_s = usual.sums(row_seconds(roads, usual, route, self._rain))
        scale = float(np.clip(usual_s[found_s > 0].sum() / found_s[found_s > 0].sum(), 1, 1.1))
        route = with_flat_costs(roads, route, flat_costs(roads, route) * scale)
        duration_s, trips[:, ROUTE_S] = duration_s * scale, trips[:, ROUTE_S] * scale
        planned_s = duration_s * (trips[:, EXPECTED_S] + 5) / (trips[:, ROUTE_S] + 5)
        error = np.log(self._trips.duration_s[rows] / planned_s)
        depart_s = self._ends.depart_s[rows]
        starts_s = slot_starts(depart_s.min(), depart_s.max())
        clock = costs.calendar.week_slots(starts_s, roads.timezone), depart_s - starts_s[0]
        fitted, score = _fit_correction(trips, clock, error, self._weight[rows], self._fold[rows])
        return TripModel(route, expected, fitted), _day_correlation(score, depart_s, roads.timezone)


def sum_ratio(took_s: Floats, planned_s: Floats, weight: Floats) -> float:
    """Return the true total over the planned one. A wild trip counts for a few of its kind."""
    most_s = 4 * planned_s * np.median(took_s / (planned_s + 1)) + 300
    return float(weight @ np.minimum(took_s, most_s) / (weight @ planned_s))


def _smoothed(roads: RoadTables, costs: Costs, trips: Evidence) -> Costs:
    """Draw each link's week halfway to its district's: drivers keep to their ways by the hour."""
    driven_s = (np.bincount(trips.paths.links, minlength=len(roads)) + 0.2) * costs.link_s
    weights = costs.weights / 2
    for shift in (0, 1 / 3, 2 / 3):
        cell = roads.cells(_DISTRICT_M, shift)
        sums = np.column_stack([np.bincount(cell, driven_s * each) for each in costs.weights.T])
        weights += (sums / sums.sum(1, keepdims=True))[cell].astype(np.float32) / 6
    return frozen(costs._replace(weights=weights))


def _fit_correction(
    trips: Floats, clock: tuple[Ints, Floats], error: Floats, weight: Floats, fold: Ints
) -> tuple[TripCorrection, Floats]:
    """Fit the median of log errors, then its range. Return the held-out errors in spreads too."""
    east_m = np.array([metres_per_degree(float(trips[:, correction.FROM_LAT].mean()))[0]])
    table = correction.hash_table(np.zeros(0, np.int64), np.zeros((0, 3)))
    model = frozen(TripCorrection(*table, np.outer([-9.0, 99.0], np.ones(3)), east_m, np.zeros(3)))
    features = correction.trip_basis(model, trips, *clock)[0]
    model = frozen(model._replace(bounds=np.quantile(features[:, :3], [0.005, 0.995], axis=0)))
    keys, design = _design(*correction.trip_basis(model, trips, *clock)[1:])

    # Errors in seconds are what is scored, so long trips count for more.
    precision, spread = (
        trips[:, EXPECTED_S] / usual_error_s(trips[:, EXPECTED_S] + 1e-3),
        default_spread(trips[:, EXPECTED_S]),
    )

    def median_of(chosen: Floats) -> Floats:
        curvature = design.power(2).T @ (chosen * precision**2)
        return ridge(
            design, absolute_loss(error, precision), chosen, curvature, steps=_SOLVER_STEPS
        )

    held = error.copy()
    for half in (fold % 2 == 0, fold % 2 == 1):
        held[half] -= (design @ median_of(weight * ~half))[half]
    sides = [
        _SPREAD_PRIOR * _log_spread(design * _SPREAD_PRIOR, each / spread, weight)
        for each in (-held, held)
    ]
    below, above = (spread * np.exp(design @ each) for each in sides)
    shift, *factors = calibrate(held, below, above, weight)
    table = correction.hash_table(keys, np.column_stack([median_of(weight), *sides]))
    model = TripCorrection(*table, model.bounds, east_m, np.array([shift, *np.log(factors)]))
    return frozen(model), (held - shift) / np.where(held > shift, above, below)


def _design(key: Ints, weight: Floats) -> tuple[Ints, sparse.csr_array]:
    """Return the knots that several trips came near, and each trip's weights on them."""
    keys, column, count = np.unique(key.ravel(), return_inverse=True, return_counts=True)
    first = np.arange(len(key) + 1) * key.shape[1]
    design = sparse.csr_array((weight.ravel(), column, first), (len(key), len(keys)))
    return keys[count >= FEWEST_TRIPS], design[:, count >= FEWEST_TRIPS]


def _log_spread(design: sparse.csr_array, error: Floats, weight: Floats) -> Floats:
    """Return the effects on the log of the errors' 0.9 quantile, by a smoothed pinball loss."""
    scaled = error.clip(0.02) / max(float(np.quantile(error, 0.9)), 0.02)
    target = np.log(scaled)

    def loss(estimate: Floats) -> tuple[Floats, Floats]:
        miss = estimate - target
        smooth = np.sqrt(miss**2 + 0.01)
        return 4 * (smooth / 2 - 0.4 * miss), 4 * (miss / smooth / 2 - 0.4)

    return ridge(design, loss, weight, design.power(2).T @ weight, steps=_SOLVER_STEPS)


def _day_correlation(score: Floats, depart_s: Floats, timezone: str) -> float:
    """Return the share of the errors' variance that the trips of one day have in common."""
    day = np.unique(local_days(depart_s, timezone), return_inverse=True)[1]
    score = score.clip(-2, 2) - score.clip(-2, 2).mean()
    count, sums, squares = (np.bincount(day, each) for each in (None, score, score**2))
    covariance = (sums**2 - squares).sum() / max((count * (count - 1)).sum(), 1)
    return float(np.clip(covariance / (score.var() + 1e-9), 0, 1))
