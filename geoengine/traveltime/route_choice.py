"""Route choice by inverse optimisation: costs under which the drivers' routes are the best ones.

Each step of the stochastic gradient descent plans a batch of trips twice, on costs perturbed one
way and then the other. Three terms move the effects of `priors`: a structured perceptron makes the
driven route cheaper than the planned one, a finite difference favours the plan that overlaps it
more, and a gamma deviance keeps the planned route's cost near the time that the trip took.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.learning.regression import absolute_loss, ridge
from geoengine.network.arrays import NONE
from geoengine.network.ragged import firsts
from geoengine.routing.costs import Costs
from geoengine.traveltime import priors
from geoengine.traveltime.paths import Paths, find_turns
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.stretches import shared_counts
from geoengine.traveltime.trip_routes import TripEnds, TripRouter

if TYPE_CHECKING:
    from geoengine.network.network import Network

_BATCH = 1500
_MOST_STEPS, _FEWEST_STEPS = 80, 8
_TRIPS_PER_STEP = 100  # fewer trips need fewer steps
_LINK_STEPS = 6e6  # a step takes time in proportion to the map, so larger maps get fewer
_LARGE_MAP, _DISTRICT_M = 300_000, 2000.0  # with more links, only districts with trips are learned
_LEARNING_RATE, _MOMENTUM = 0.04, 0.5
_PERTURBATION = 0.35
_PERCEPTRON, _OVERLAP, _DEVIANCE = 42.0, 300.0, 2.0  # the weights of the three terms
_DETOUR = 0.2  # a route dearer than the plan by this logarithm counts for half
_RARE_TURN_S = 8.0  # to start with, for each factor of e by which a turn is less taken
_TURN_S = 7.0  # added to every turn to start with, so that a free one can be disliked too
_EXPECTED_DRAWS, _EXPECTED_STEPS = 4, 40
_OVERHEAD_S = 60.0  # the prior spread of what every trip takes beyond its route
_OWN_SPREAD, _TURN_SPREAD = 2.0, 0.6  # against the link model's priors


class ChoiceTrips(NamedTuple):
    """Trips to learn from."""

    ends: TripEnds
    paths: Paths
    is_driven: Bools  # else the path is a fare's planned route, which tells nothing of choice
    took_s: Floats  # with the effect of the hour and the rain divided out
    weight: Floats


def incidence(roads: RoadTables, paths: Paths, first: Ints | None = None) -> sparse.csr_array:
    """Return how much each path drives of each link, and then of each pair of links.

    With `first`, the rows are those runs of the paths' rows.
    """
    first = paths.first if first is None else first
    pair = find_turns(roads, paths).pair
    columns = np.column_stack([paths.links, len(roads) + pair]).ravel()
    values = np.column_stack([paths.share, pair != NONE]).ravel()
    shape = len(first) - 1, len(roads) + len(roads.pairs.key)
    matrix = sparse.csr_array((values, columns, 2 * first), shape)
    matrix.sum_duplicates()
    return matrix


def overlap(roads: RoadTables, one: sparse.csr_array, other: sparse.csr_array) -> Floats:
    """Return the F1 score by length of each pair of paths, from their `incidence`."""
    length_m = np.append(roads.links.length_m, np.zeros(len(roads.pairs.key)))
    return 2 * (one.minimum(other) @ length_m) / (one @ length_m + other @ length_m + 1e-9)


def flat_costs(roads: RoadTables, costs: Costs) -> Floats:
    """Return base costs by column of `incidence`."""
    return np.append(costs.link_s, costs.turn_s[roads.pairs.turn]).astype(np.float64)


def with_flat_costs(roads: RoadTables, costs: Costs, flat_s: Floats) -> Costs:
    """Return costs with another base, given by column of `incidence`."""
    link_s, pair_s = np.split(flat_s.astype(np.float32), [len(roads)])
    return frozen(costs._replace(link_s=link_s, turn_s=pair_s[roads.pairs.of_turn]))


class RouteChoice:
    """The terms of one network, laid out once so that several sets of trips can be fitted."""

    def __init__(
        self,
        network: "Network",
        roads: RoadTables,
        router: TripRouter,
        driven: Ints,
        shared_by: int,
    ) -> None:
        self._shared_by = shared_by
        self._network, self._roads, self._router = network, roads, router
        is_near = np.ones(len(roads), bool)
        if len(roads) > _LARGE_MAP:
            cell = roads.cells(_DISTRICT_M)
            is_near = np.isin(cell, cell[driven])
        self._rows = np.flatnonzero(is_near), np.flatnonzero(is_near[roads.pairs.key // len(roads)])
        self._fixed = self._design(np.ones(len(roads) + len(roads.pairs.key)), counted=False)

    def _design(self, passes: Floats, *, counted: bool) -> sparse.csr_array:
        """Return the terms that depend on the passes, or the others, by column of `incidence`."""
        by_link, by_pair = np.split(passes + 1e-6, [len(self._roads)])
        terms, blocks = priors.road_terms(self._network, self._roads, by_link, by_pair), []
        kinds = (terms.link, len(by_link), 1.0), (terms.turn, len(by_pair), _TURN_SPREAD)
        for (own, count, scale), rows in zip(kinds, self._rows, strict=True):
            chosen = [
                term.at(rows)._replace(
                    spread=term.spread * scale * (_OWN_SPREAD if term.own else 1)
                )
                for term in own
                if term.counted == counted
            ]
            some, sizes = (
                priors.design(chosen, len(rows), np.arange(len(rows))),
                np.zeros(count, np.int64),
            )
            sizes[rows] = np.diff(some.indptr)
            blocks.append(
                sparse.csr_array((some.data, some.indices, firsts(sizes)), (count, some.shape[1]))
            )
        return sparse.block_diag(blocks, "csr")

    def design(self, passes: Floats) -> sparse.csr_array:
        """Return the matrix from all effects to log changes by column of `incidence`."""
        counted = self._design(shared_counts(passes, self._shared_by), counted=True)
        return sparse.hstack([self._fixed, counted], "csr")

    def fit(
        self, costs: Costs, trips: ChoiceTrips, seed: list[int], start_s: Floats | None = None
    ) -> tuple[Floats, sparse.csr_array]:
        """Return the costs to search on, by column of `incidence`, and the `design` used.

        They start from `start_s`, or else from the true `costs` and the turns' popularity.
        """
        roads, generator, count = self._roads, np.random.default_rng(seed), len(trips.took_s)
        driven, true_s = incidence(roads, trips.paths), flat_costs(roads, costs) + 0.1
        passes = driven.T @ trips.is_driven.astype(np.float64)
        design = self.design(passes)
        if start_s is None:
            start_s = np.add(true_s, self._turn_penalty_s(shared_counts(passes, self._shared_by)))
            planned = incidence(roads, self._router.plan(self._costs(costs, start_s), trips.ends))
            start_s *= trips.took_s.sum() / ((planned @ start_s).sum() + 1)
        route = _Descent(design, start_s)
        steps = min(count // _TRIPS_PER_STEP, int(_LINK_STEPS / len(roads)))
        steps = int(np.clip(steps, _FEWEST_STEPS if len(roads) <= _LARGE_MAP else 2, _MOST_STEPS))
        for step in range(steps):
            rows = generator.choice(count, min(_BATCH, count), replace=False)
            noise = np.exp(_PERTURBATION * generator.standard_normal(len(true_s), np.float32))
            plans = [
                incidence(roads, self._router.plan(self._costs(costs, s), trips.ends.take(rows)))
                for s in (route.cost_s * noise, route.cost_s / noise)
            ]
            weight, took_s = trips.weight[rows] * count / len(rows), trips.took_s[rows]
            slope = self._choice_slope(
                route.cost_s, plans, driven[rows], weight * trips.is_driven[rows]
            )
            slope += _DEVIANCE * _time_slope(route.cost_s, plans, took_s, weight)
            route.step(slope, step / steps)
        return route.mean_s(), design

    def fit_expected(
        self,
        costs: Costs,
        route_s: Floats,
        design: sparse.csr_array,
        trips: ChoiceTrips,
        seed: list[int],
    ) -> Floats:
        """Return the costs that best predict a trip's time along the routes of `route_s`."""
        roads, generator = self._roads, np.random.default_rng(seed)
        true_s = flat_costs(roads, costs) + 0.1
        noises = generator.lognormal(
            0, _PERTURBATION, (_EXPECTED_DRAWS if len(roads) <= _LARGE_MAP else 1, len(true_s))
        )
        plans = [
            incidence(roads, self._router.plan(self._costs(costs, route_s * each), trips.ends))
            for each in noises
        ]
        return _expected_s(design, true_s, sum(plans[1:], plans[0]) / len(plans), trips)

    def _costs(self, costs: Costs, flat_s: Floats) -> Costs:
        return with_flat_costs(self._roads, costs, flat_s)

    def _turn_penalty_s(self, passes: Floats) -> Floats:
        """Return what each turn costs at first, by how much rarer it is than others there."""
        links = len(self._roads)
        left, most = self._roads.pairs.key // links, np.zeros(links)
        np.maximum.at(most, left, passes[links:])
        rarity = np.log((most[left] + 0.5) / (passes[links:] + 0.5))
        return np.append(np.zeros(links), _TURN_S * passes.any() + _RARE_TURN_S * rarity)

    def _choice_slope(
        self,
        cost_s: Floats,
        plans: list[sparse.csr_array],
        driven: sparse.csr_array,
        weight: Floats,
    ) -> Floats:
        """Return the gradient by cost of the perceptron's loss and of the lack of overlap."""
        driven_s, slope = driven @ cost_s + 1, np.zeros(len(cost_s))
        lead = np.subtract(*(overlap(self._roads, driven, plan) for plan in plans))
        for plan, gain in zip(plans, (lead, -lead), strict=True):
            planned_s = plan @ cost_s + 1
            detour = np.log(driven_s / planned_s).clip(0)
            pull = weight * _PERCEPTRON / 2 / (1 + (detour / _DETOUR) ** 2)
            slope += driven.T @ (pull / driven_s)
            slope += plan.T @ ((weight * _OVERLAP * gain - pull) / planned_s)
        return slope


def _time_slope(
    cost_s: Floats, plans: list[sparse.csr_array], took_s: Floats, weight: Floats
) -> Floats:
    """Return the gradient by cost of a robust gamma deviance along the planned routes."""
    slope = np.zeros(len(cost_s))
    for plan in plans:
        planned_s = plan @ cost_s + 1
        ratio, precision = took_s / planned_s, 1 / (0.05 + 20 / planned_s)
        root = np.sqrt(1 + precision * (ratio - 1 - np.log(ratio)) / 2)
        slope += plan.T @ (weight * precision * (1 - ratio) / (root * planned_s))
    return slope / len(plans)


def usual_error_s(expected_s: Floats) -> Floats:
    """Return about how far a trip's time lies from its median."""
    return 3.2 * np.sqrt(expected_s)


def _expected_s(
    design: sparse.csr_array, true_s: Floats, plan: sparse.csr_array, trips: ChoiceTrips
) -> Floats:
    """Fit costs to the trips' median times along their likely routes, beside a fixed overhead."""
    start_s = true_s * np.median(trips.took_s / (plan @ true_s + 1))
    effect_s = sparse.diags_array(start_s) @ design
    by_column = sparse.hstack([plan, np.ones((plan.shape[0], 1))], "csr")
    by_effect = sparse.block_diag([effect_s, [[_OVERHEAD_S]]], "csr")
    precision = 1 / usual_error_s(plan @ start_s + 50)
    effects = ridge(
        aslinearoperator(by_column) @ aslinearoperator(by_effect),
        absolute_loss(trips.took_s - plan @ start_s, precision),
        trips.weight,
        3 * by_effect.power(2).T @ (by_column.T @ (trips.weight * precision**2)),
        steps=_EXPECTED_STEPS,
    )
    return np.maximum(start_s + effect_s @ effects[:-1], 0.1 * start_s)


class _Descent:
    """Costs as a start times unit normal effects, moved by RMSProp with momentum and averaged."""

    def __init__(self, design: sparse.csr_array, start_s: Floats) -> None:
        self._design, self._start_s = design, start_s
        self._effects, self._velocity, self._squares = np.zeros((3, design.shape[1]), np.float32)
        self._steps = 0
        self._change = np.zeros(len(start_s), np.float32)
        self._sum, self._summed = np.zeros(len(start_s)), 0
        self.cost_s = start_s

    def step(self, slope: Floats, progress: float) -> None:
        """Move against the gradient by cost. The second half of the steps is averaged."""
        by_change = (slope * self.cost_s / np.sqrt(1 + self._change**2)).astype(np.float32)
        gradient = self._design.T @ by_change + self._effects
        self._steps += 1
        self._velocity += (1 - _MOMENTUM) * (gradient - self._velocity)
        self._squares += (gradient**2 - self._squares) / self._steps
        rate = _LEARNING_RATE * min(1, 2 * (1 - progress))
        self._effects -= rate * self._velocity / (np.sqrt(self._squares) + 0.5)
        self._change = self._design @ self._effects
        self.cost_s = self._start_s * priors.positive(self._change)
        if progress >= 0.5:
            self._sum, self._summed = self._sum + self._change, self._summed + 1

    def mean_s(self) -> Floats:
        """Return the costs at the mean of the averaged steps."""
        return self._start_s * priors.positive(self._sum / self._summed)
