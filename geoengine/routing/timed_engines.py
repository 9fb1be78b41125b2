"""The time-dependent engine, and shortest routes, which are found by distance and then driven."""

from collections.abc import Callable

import numpy as np

from geoengine.conditions.slots import SLOT_S
from geoengine.jit import Floats, Ints
from geoengine.jit.simd import LANES
from geoengine.network.arrays import Hierarchy
from geoengine.network.hierarchy import LEAVING
from geoengine.routing.driving import WAITED, TimedGraph
from geoengine.routing.engines import Engine, RowFiller, StaticEngine, Trip, WorkspacePool
from geoengine.routing.paths import NO_PATH, Path
from geoengine.routing.rules import Closed, RuleIndex
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.lower_bounds import PERIOD_SLOTS, LowerBounds
from geoengine.routing.time_dependent.multi_source import (
    LEAST_LANES,
    nearby_groups,
    search_from_many,
)
from geoengine.routing.time_dependent.potentials import PotentialMetric
from geoengine.routing.weights import MINOR_BITS, NEVER, TICKS_PER_S, swap_halves

# Where only rules follow the clock: given a departure and `shortest`, the static engine with what
# is closed then, and the seconds for which it holds.
StandIn = Callable[[float, bool], tuple[StaticEngine, float]]

_STATES_PER_A_STAR = 6000  # an A* search takes about as long as settling this many states
_LABELS_PER_LINK = 4  # a search with tight bounds labels no more states than this
_LEAST_STILL_S = 300


class TimeDependentEngine(Engine):
    """Fastest routes where costs or rules follow the clock."""

    def __init__(
        self, hierarchy: Hierarchy, graph: TimedGraph, workspaces: WorkspacePool,
        lower_bounds: LowerBounds, stand_in: StandIn | None,
    ) -> None:  # fmt: skip
        super().__init__(hierarchy, graph, workspaces)
        self._lower_bounds, self.stand_in = lower_bounds, stand_in
        self._chosen: dict[tuple[int, int, bool], PotentialMetric] = {}
        self._version = lower_bounds.version

    def path(self, trip: Trip) -> Path:  # noqa: D102
        bounding = self._choose(trip, all_open=False)
        path, labelled = self.a_star(trip, bounding)
        if path.weight >> MINOR_BITS > bounding.ticks_valid:  # a road that it shuts may have opened
            path, labelled = self.a_star(trip, self._choose(trip, all_open=True))
        if (wasted := labelled - _LABELS_PER_LINK * len(path.links)) > 0:
            self._lower_bounds.charge(self.graph, self._period(trip), trip.side, wasted)
        return path

    def potential_metric(self, trip: Trip, *, tight: bool = False) -> PotentialMetric:  # noqa: D102
        if tight:
            self._lower_bounds.tighten(self.graph, self._period(trip), trip.side)
        return self._choose(trip, all_open=False)

    def row_groups(self, origins: Floats, goals: Floats) -> list[Ints]:  # noqa: D102
        return nearby_groups(origins, goals)

    def row_filler(  # noqa: D102
        self, origins: Endpoints, destinations: Endpoints, depart_s: float,
        waits_s: Floats | None = None,
    ) -> RowFiller:  # fmt: skip
        by_pair = super().row_filler(origins, destinations, depart_s, waits_s)
        searches = (len(destinations.first) - 1) * _STATES_PER_A_STAR / len(self.hierarchy.link)

        def fill(rows: Ints, weights: Ints) -> None:
            if searches < (1 if len(rows) < LEAST_LANES else LEAST_LANES / LANES):
                return by_pair(rows, weights)
            with self.workspaces.borrow() as workspace:
                todo = list(range(len(rows)))
                if len(rows) >= LEAST_LANES:
                    clock = self.clock(depart_s, LEAVING)
                    search_from_many(
                        self.graph, workspace, clock, origins, rows, destinations, weights
                    )
                    todo = np.flatnonzero(_have_waited(weights).any(axis=1)).tolist()
                for row in todo:
                    origin = int(rows[row])
                    found = self.dijkstra(
                        workspace, origins, origin, depart_s, LEAVING, goals=destinations
                    )
                    weights[row] = found[:, 0]
                    for goal in np.flatnonzero(_have_waited(weights[row])).tolist():
                        trip = Trip(origins, origin, destinations, goal, depart_s)
                        path = self.traced(workspace, trip, *found[goal].tolist())
                        weights[row, goal] = path.weight
                        if waits_s is not None:
                            waits_s[origin, goal] = path.wait_s
            return None

        return _static_first(self.stand_in, False, origins, destinations, depart_s, fill)

    def _period(self, trip: Trip) -> int:
        return int(trip.time_s - self.graph.costs.start_s) // (SLOT_S * PERIOD_SLOTS)

    def _choose(self, trip: Trip, *, all_open: bool) -> PotentialMetric:
        if self._version != self._lower_bounds.version:
            self._version, self._chosen = self._lower_bounds.version, {}
        key, chosen = (self._period(trip), trip.side, all_open), self._chosen
        if key not in chosen:
            chosen[key] = self._lower_bounds.choose(self.graph, *key)
        return chosen[key]


def _static_first(
    stand_in: StandIn | None, shortest: bool, origins: Endpoints, destinations: Endpoints,
    depart_s: float, otherwise: RowFiller,
) -> RowFiller:  # fmt: skip
    """Return a filler that uses the CCH for the rows whose trips end before any rule changes."""
    static, holds_s = stand_in(depart_s, shortest) if stand_in else (None, 0.0)
    if static is None or holds_s < _LEAST_STILL_S:
        return otherwise
    by_cch = static.row_filler(origins, destinations, depart_s)
    is_on, first_late = np.diff(destinations.first) > 0, int(holds_s * TICKS_PER_S) << MINOR_BITS

    def fill(rows: Ints, weights: Ints) -> None:
        by_cch(rows, weights)
        if shortest:
            weights[:] = swap_halves(weights)
        is_late = ((weights >= min(first_late, NEVER)) & is_on).any(axis=1)
        if len(late := np.flatnonzero(is_late & (origins.first[rows] < origins.first[rows + 1]))):
            again = np.empty_like(weights[late])
            otherwise(rows[late], again)
            weights[late] = again

    return fill


def _have_waited(labels: Ints) -> np.ndarray:
    return (labels & WAITED > 0) & (labels < NEVER)


class ShortestEngine(Engine):
    """Routes found on weights of distance then time, and driven by `driver`.

    They keep off what is closed at the trip's time, and off what they would find shut on the way,
    as long as another route is left. `finder` makes the engine that knows what is closed.
    """

    def __init__(
        self, finder: Callable[[Closed | None], StaticEngine], driver: Engine, rules: RuleIndex,
        closed_at: Callable[[float], Closed],
    ) -> None:  # fmt: skip
        super().__init__(driver.hierarchy, driver.graph, driver.workspaces)
        self._finder, self._rules, self._closed_at = finder, rules, closed_at
        self._static = finder(None) if isinstance(driver, StaticEngine) else None
        self._stand_in = driver.stand_in if isinstance(driver, TimeDependentEngine) else None
        self.pairs_at_once = driver.pairs_at_once

    def path(self, trip: Trip) -> Path:  # noqa: D102
        if self._static is not None:
            return self.drive(self._static.path(trip), trip)[0]
        best, closed = NO_PATH, self._closed_at(trip.time_s)
        while True:
            path, (_, waited, gate) = self.drive(self._finder(closed).path(trip), trip)
            if path.weight >= NEVER:
                break
            if not path.wait_s:
                return path
            best, closed = path, closed | self._rules.gates[gate[waited > 0][-trip.side]]
        if best is NO_PATH and closed:
            return self.drive(self._finder(frozenset()).path(trip), trip)[0]
        return best

    def potential_metric(self, trip: Trip, *, tight: bool = False) -> PotentialMetric:  # noqa: ARG002, D102
        finder = self._static or self._finder(self._closed_at(trip.time_s))
        return finder.potential_metric(trip)

    def pair_weights(  # noqa: D102
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        at_s: Floats,
    ) -> Ints:  # fmt: skip
        pairs = origins, origin, destinations, destination, at_s
        if self._static is None:
            return super().pair_weights(*pairs)
        return swap_halves(self._static.pair_weights(*pairs))

    def row_groups(self, origins: Floats, goals: Floats) -> list[Ints]:  # noqa: D102
        return (
            self._static.row_groups(origins, goals)
            if self._static
            else super().row_groups(origins, goals)
        )

    def row_filler(  # noqa: D102
        self, origins: Endpoints, destinations: Endpoints, depart_s: float,
        waits_s: Floats | None = None,
    ) -> RowFiller:  # fmt: skip
        if self._static is None:
            by_pair = super().row_filler(origins, destinations, depart_s, waits_s)
            return _static_first(self._stand_in, True, origins, destinations, depart_s, by_pair)
        by_distance = self._static.row_filler(origins, destinations, depart_s)

        def fill(rows: Ints, weights: Ints) -> None:
            by_distance(rows, weights)
            weights[:] = swap_halves(weights)

        return fill
