"""Static, time-dependent and shortest-path engines, which answer the same questions.

Static costs ignore the clock, so the CCH answers. Time-dependent costs need a search. Shortest
routes are found by distance, and then driven. Every weight returned is time, then distance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from geoengine.conditions.slots import SLOT_S
from geoengine.jit import Floats, Ints
from geoengine.jit.dispatch import direct
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import LEAVING, Hierarchy
from geoengine.routing.cch.customisation import Metric, customise
from geoengine.routing.cch.query import best_path, pair_weights, share_on
from geoengine.routing.cch.rphast import rphast_weights, select_targets
from geoengine.routing.costs import TimeDependentCosts
from geoengine.routing.memo import Memo
from geoengine.routing.paths import NO_PATH, Path, PathBatch, link_weights
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.lower_bounds import PERIOD_SLOTS, LowerBounds
from geoengine.routing.time_dependent.potentials import (
    PotentialMetric,
    for_potentials,
    make_potential,
    set_goal,
)
from geoengine.routing.time_dependent.search import (
    SearchClock,
    Workspace,
    new_workspace,
    path_labels,
    search,
    trace,
)
from geoengine.routing.weights import (
    MINOR_BITS,
    NEVER,
    TICKS_PER_S,
    Arcs,
    swap_halves,
)

# Fills an array with the weights from the origins of the given rows to every destination.
RowFiller = Callable[[Ints, Ints], None]

_set_goal, _best_path, _search = direct(set_goal), direct(best_path), direct(search)
_share_on, _trace = direct(share_on), direct(trace)
_NO_POTENTIAL = make_potential(None)
_STATES_PER_A_STAR = 6000  # an A* search takes about as long as settling this many states
_LABELS_PER_LINK = 4  # a search with tight bounds labels no more states than this


class Trip(NamedTuple):
    """Two places, and when to leave the first (side LEAVING) or reach the second (ENTERING)."""

    origins: Endpoints
    origin: int
    destinations: Endpoints
    destination: int
    time_s: float = 0.0
    side: int = LEAVING


class WorkspacePool:
    """Lends working memory to searches, one piece to each thread that is searching."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self._sizes = len(hierarchy.link), int(hierarchy.depth.max()) + 1
        self._free: list[Workspace] = []

    @contextmanager
    def borrow(self) -> Iterator[Workspace]:
        """Yield a workspace that no one else is using."""
        try:
            workspace = self._free.pop()
        except IndexError:
            workspace = new_workspace(*self._sizes)
        yield workspace
        self._free.append(workspace)


class Engine(ABC):
    """Searches on one set of arcs. Costs with no slots leave the arcs' weights as they are."""

    rows_at_once = 1  # how many rows of a matrix make a sensible piece of work
    pairs_at_once = 64

    def __init__(
        self, hierarchy: Hierarchy, arcs: Arcs, costs: TimeDependentCosts, workspaces: WorkspacePool
    ) -> None:
        self.hierarchy, self.arcs, self.costs, self.workspaces = hierarchy, arcs, costs, workspaces

    @abstractmethod
    def path(self, trip: Trip) -> Path:
        """Return the best path, or NO_PATH."""

    @abstractmethod
    def potential_metric(self, time_s: float, side: int) -> PotentialMetric:
        """Return lower bounds for searches that start at about this time."""

    def pair_weights(
        self,
        origins: Endpoints,
        origin: Ints,
        destinations: Endpoints,
        destination: Ints,
        at_s: Floats,
    ) -> Ints:
        """Return the weight of each pair of places, leaving at its own time."""
        return self.pair_paths(origins, origin, destinations, destination, at_s).weights

    def pair_paths(
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        at_s: Floats,
    ) -> PathBatch:  # fmt: skip
        """Return the best path of each pair of places, leaving at its own time."""
        pairs = zip(origin.tolist(), destination.tolist(), at_s.tolist(), strict=True)
        return PathBatch.of([self.path(Trip(origins, a, destinations, b, s)) for a, b, s in pairs])

    def row_paths(
        self, origins: Endpoints, origin: int, destinations: Endpoints, depart_s: float
    ) -> list[Path]:
        """Return the best path from one origin to each destination."""
        goals = range(len(destinations.first) - 1)
        return [self.path(Trip(origins, origin, destinations, goal, depart_s)) for goal in goals]

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:
        """Return a function that fills rows of a matrix. Threads may call it at once."""

        def fill(rows: Ints, weights: Ints) -> None:
            for row, origin in enumerate(rows.tolist()):
                paths = self.row_paths(origins, origin, destinations, depart_s)
                weights[row] = [path.weight for path in paths]

        return fill

    def drive(self, path: Path, trip: Trip) -> Path:
        """Return a path with the weight that driving it gives, at a trip's time."""
        return path._replace(weight=int(self._labels(path, trip)[-1])) if len(path.links) else path

    def link_seconds(self, path: Path, trip: Trip) -> Floats:
        """Return the time that each link of a path takes, with the turn after it."""
        ticks = np.diff(self._labels(path, trip) >> MINOR_BITS)
        return (ticks if trip.side == LEAVING else ticks[::-1]) / TICKS_PER_S

    def _labels(self, path: Path, trip: Trip) -> Ints:
        if not len(path.links):
            return np.zeros(1, np.int64)
        weights = link_weights(self.arcs, int(self.hierarchy.rank[path.links[0]]), *path[1:])
        return path_labels(
            self.costs,
            SearchClock(trip.time_s - self.costs.start_s, trip.side),
            path.links,
            weights,
        )

    def a_star(self, workspace: Workspace, trip: Trip, *, limit: int = 0) -> Path:
        """Search towards a trip's other end, and on through every path no longer than `limit`."""
        starts, start, goals, goal = trip[:4] if trip.side == LEAVING else (*trip[2:4], *trip[:2])
        bounding, found = self.potential_metric(trip.time_s, trip.side), np.empty((1, 3), np.int64)
        _set_goal(bounding.metric, bounding.arcs, workspace.cache, goals, goal, trip.side)
        clock = SearchClock(trip.time_s - self.costs.start_s, trip.side)
        _search(
            self.arcs, self.costs, bounding.potential, workspace, clock, limit,
            starts, start, goals, goal, found,
        )  # fmt: skip
        return self._traced(workspace, trip, *found[0].tolist())

    def dijkstra(
        self, workspace: Workspace, starts: Endpoints, start: int, time_s: float, side: int,
        *, goals: Endpoints | None = None, limit: int = 0,
    ) -> Ints:  # fmt: skip
        """Search in all directions, as far as `limit` and all `goals`, and return what it found."""
        found = np.empty((len(goals.first) - 1 if goals else 0, 3), np.int64)
        clock = SearchClock(time_s - self.costs.start_s, side)
        search(
            self.arcs, self.costs, _NO_POTENTIAL, workspace, clock, limit,
            starts, start, goals or starts, 0, found,
        )  # fmt: skip
        return found

    def _traced(self, workspace: Workspace, trip: Trip, weight: int, link: int, rank: int) -> Path:
        if weight >= NEVER:
            return NO_PATH
        links = _trace(self.arcs.link, workspace.parent, ~link if rank == NONE else rank)
        if trip.side == LEAVING:
            links = links[::-1].copy()
        else:
            links[1:], links[0] = links[:-1], link
        return path_of(trip, weight, links)


def path_of(trip: Trip, weight: int, links: Ints) -> Path:
    """Return the path of a trip along links that start and end at its places."""
    start = _share_on(trip.origins, trip.origin, int(links[0]))
    return Path(
        weight, links, start, _share_on(trip.destinations, trip.destination, int(links[-1]))
    )


class StaticEngine(Engine):
    """Fastest routes where costs are the same at all times."""

    rows_at_once, pairs_at_once = 128, 8192

    def __init__(
        self, hierarchy: Hierarchy, arcs: Arcs, costs: TimeDependentCosts, workspaces: WorkspacePool
    ) -> None:
        super().__init__(hierarchy, arcs, costs, workspaces)
        self._metric: Memo[Metric] = Memo(2)

    @property
    def metric(self) -> Metric:
        """The hierarchy, customised when first needed."""
        return self._metric.get("paths", customise, self.hierarchy, self.arcs)

    def path(self, trip: Trip) -> Path:  # noqa: D102
        return Path._make(_best_path(self.metric, self.arcs, *trip[:4]))

    def potential_metric(self, time_s: float, side: int) -> PotentialMetric:  # noqa: ARG002, D102
        metric = self._metric.get("bounds", for_potentials, self.metric)
        return PotentialMetric(metric, self.arcs, make_potential(metric))

    def pair_weights(  # noqa: D102
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        at_s: Floats,  # noqa: ARG002
    ) -> Ints:  # fmt: skip
        return pair_weights(self.metric, self.arcs, origins, origin, destinations, destination)

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:  # noqa: ARG002, D102
        metric, arcs = self.metric, self.arcs
        selection = select_targets(metric, arcs, destinations)
        return lambda rows, weights: rphast_weights(
            metric, arcs, origins, rows, destinations, selection, weights
        )


class TimeDependentEngine(Engine):
    """Fastest routes where costs follow the clock."""

    rows_at_once = 4

    def __init__(
        self,
        hierarchy: Hierarchy,
        arcs: Arcs,
        costs: TimeDependentCosts,
        workspaces: WorkspacePool,
        lower_bounds: LowerBounds,
    ) -> None:
        super().__init__(hierarchy, arcs, costs, workspaces)
        self._lower_bounds = lower_bounds

    def path(self, trip: Trip) -> Path:  # noqa: D102
        with self.workspaces.borrow() as workspace:
            path = self.a_star(workspace, trip)
            wasted = len(workspace.touched) - _LABELS_PER_LINK * len(path.links)
        if wasted > 0:
            self._lower_bounds.charge(self.costs, self._period(trip.time_s), trip.side, wasted)
        return path

    def potential_metric(self, time_s: float, side: int) -> PotentialMetric:  # noqa: D102
        return self._lower_bounds.potential_metric(self.costs, self._period(time_s), side)

    def _are_few(self, destinations: Endpoints) -> bool:
        """Return whether a search for each destination beats one search for them all."""
        return (len(destinations.first) - 1) * _STATES_PER_A_STAR < len(self.hierarchy.link)

    def _period(self, time_s: float) -> int:
        return int(time_s - self.costs.start_s) // (SLOT_S * PERIOD_SLOTS)

    def row_paths(  # noqa: D102
        self, origins: Endpoints, origin: int, destinations: Endpoints, depart_s: float
    ) -> list[Path]:
        if self._are_few(destinations):
            return super().row_paths(origins, origin, destinations, depart_s)
        with self.workspaces.borrow() as workspace:
            found = self.dijkstra(workspace, origins, origin, depart_s, LEAVING, goals=destinations)
            return [
                self._traced(workspace, Trip(origins, origin, destinations, goal), *end)
                for goal, end in enumerate(found.tolist())
            ]

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:  # noqa: D102
        if self._are_few(destinations):
            return super().row_filler(origins, destinations, depart_s)

        def fill(rows: Ints, weights: Ints) -> None:
            with self.workspaces.borrow() as workspace:
                for row, origin in enumerate(rows.tolist()):
                    found = self.dijkstra(
                        workspace, origins, origin, depart_s, LEAVING, goals=destinations
                    )
                    weights[row] = found[:, 0]

        return fill


class ShortestEngine(Engine):
    """Routes found by `finder` on weights of distance then time, and driven by `driver`."""

    def __init__(self, finder: StaticEngine, driver: Engine) -> None:
        super().__init__(driver.hierarchy, driver.arcs, driver.costs, driver.workspaces)
        self.finder, self._is_static = finder, isinstance(driver, StaticEngine)
        if self._is_static:
            self.rows_at_once, self.pairs_at_once = finder.rows_at_once, finder.pairs_at_once

    def path(self, trip: Trip) -> Path:  # noqa: D102
        return self.drive(self.finder.path(trip), trip)

    def potential_metric(self, time_s: float, side: int) -> PotentialMetric:  # noqa: D102
        return self.finder.potential_metric(time_s, side)

    def pair_weights(  # noqa: D102
        self,
        origins: Endpoints,
        origin: Ints,
        destinations: Endpoints,
        destination: Ints,
        at_s: Floats,
    ) -> Ints:
        if not self._is_static:
            return super().pair_weights(origins, origin, destinations, destination, at_s)
        return swap_halves(
            self.finder.pair_weights(origins, origin, destinations, destination, at_s)
        )

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:  # noqa: D102
        if not self._is_static:
            return super().row_filler(origins, destinations, depart_s)
        by_distance = self.finder.row_filler(origins, destinations, depart_s)

        def fill(rows: Ints, weights: Ints) -> None:
            by_distance(rows, weights)
            weights[:] = swap_halves(weights)

        return fill
