"""Routing engines: the questions that they all answer, and the CCH engine for static costs.

Every weight that an engine returns is time, then distance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen
from geoengine.jit.dispatch import direct
from geoengine.network.arrays import Hierarchy
from geoengine.network.hierarchy import LEAVING
from geoengine.routing.cch.customisation import Metric, customise
from geoengine.routing.cch.query import best_path, pair_weights, share_on
from geoengine.routing.cch.rphast import rphast_weights, select_targets
from geoengine.routing.costs import CONSTANT_COSTS
from geoengine.routing.driving import (
    SLOT_TICKS,
    WAITED,
    SearchClock,
    TimedGraph,
    drive_path,
)
from geoengine.routing.memo import Memo
from geoengine.routing.paths import NO_PATH, Path, PathBatch
from geoengine.routing.rules import NO_TIMETABLE
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.potentials import (
    LABELS_PER_STATE,
    PotentialMetric,
    for_potentials,
    make_potential,
    set_goal,
)
from geoengine.routing.time_dependent.search import Workspace, new_workspace, search, trace
from geoengine.routing.weights import MINOR_BITS, NEVER, TICKS_PER_S, Arcs

# Fills an array with the weights from the origins of the given rows to every destination.
RowFiller = Callable[[Ints, Ints], None]

_set_goal, _best_path, _search = direct(set_goal), direct(best_path), direct(search)
_share_on, _trace, _drive_path = direct(share_on), direct(trace), direct(drive_path)
_NO_POTENTIAL = make_potential(None)
_LABELS_PER_SEARCH = 1000  # starting an A* search takes about as long as labelling this many
_LEAST_RATIO = 0.8  # another engine's metric is of use if no weight is under this share of its own
_ROUNDING = 0.999  # of that share, which then holds for whole ticks too
_FEW_STATES = 5000  # so small a graph is customised in a millisecond or two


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
        try:
            yield workspace
        finally:
            self._free.append(workspace)


class Engine(ABC):
    """Searches on one `TimedGraph`."""

    pairs_at_once = 64  # how many make a sensible piece of work

    def __init__(self, hierarchy: Hierarchy, graph: TimedGraph, workspaces: WorkspacePool) -> None:
        self.hierarchy, self.graph, self.workspaces = hierarchy, graph, workspaces
        self.arcs = graph.arcs

    @abstractmethod
    def path(self, trip: Trip) -> Path:
        """Return the best path, or NO_PATH."""

    @abstractmethod
    def potential_metric(self, trip: Trip, *, tight: bool = False) -> PotentialMetric:
        """Return lower bounds for a trip. If `tight`, they know all that is closed to it."""

    def pair_paths(
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        at_s: Floats,
    ) -> PathBatch:  # fmt: skip
        """Return the best path of each pair of places, leaving at its own time."""
        pairs = zip(origin.tolist(), destination.tolist(), at_s.tolist(), strict=True)
        return PathBatch.of([self.path(Trip(origins, a, destinations, b, s)) for a, b, s in pairs])

    def pair_weights(
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        at_s: Floats,
    ) -> Ints:  # fmt: skip
        """Return the weights of `pair_paths`."""
        return self.pair_paths(origins, origin, destinations, destination, at_s).weights

    def row_groups(self, origins: Floats, goals: Floats) -> list[Ints]:  # noqa: ARG002
        """Split a matrix's rows into sensible pieces of work, given its places' positions."""
        return list(np.arange(len(origins))[:, None])

    def row_filler(
        self, origins: Endpoints, destinations: Endpoints, depart_s: float,
        waits_s: Floats | None = None,
    ) -> RowFiller:  # fmt: skip
        """Return a function that fills rows of a matrix. Threads may call it at once.

        It writes the time that each trip waits, where it does, to the whole matrix `waits_s`.
        """
        columns = np.arange(len(destinations.first) - 1)
        at_s = np.full(len(columns), depart_s)

        def fill(rows: Ints, weights: Ints) -> None:
            for row, origin in enumerate(rows.tolist()):
                again = np.full(len(columns), origin)
                paths = self.pair_paths(origins, again, destinations, columns, at_s)
                weights[row] = paths.weights
                if waits_s is not None:
                    waits_s[origin] = paths.waits_s

        return fill

    def clock(self, time_s: float, side: int) -> SearchClock:
        """Return the clock of a search that starts at a time."""
        costs = self.graph.costs
        start = int((time_s - costs.start_s) * TICKS_PER_S) if len(costs.week_slot) else 0
        return SearchClock(start, side)

    def drive(self, path: Path, trip: Trip) -> tuple[Path, Ints]:
        """Return a path as it is driven at a trip's time, and `drive_path`'s rows by link."""
        if not len(path.links):
            return path, np.zeros((3, 0), np.int64)
        clock = self.clock(trip.time_s, trip.side)
        weight, by_link = _drive_path(self.graph, clock, path.ranks, *path[2:4])
        wait_s = float(by_link[1].sum()) / TICKS_PER_S if len(self.graph.timetable.has_rule) else 0
        return path._replace(weight=weight, wait_s=wait_s) if weight < NEVER else NO_PATH, by_link

    def a_star(self, trip: Trip, bounding: PotentialMetric) -> tuple[Path, int]:
        """Return a trip's best path, and the number of states that were labelled."""
        starts, start, goals, goal = trip[:4] if trip.side == LEAVING else (*trip[2:4], *trip[:2])
        found, clock = np.empty((1, 3), np.int64), self.clock(trip.time_s, trip.side)
        with self.workspaces.borrow() as workspace:
            _set_goal(bounding.metric, bounding.arcs, workspace.cache, goals, goal, trip.side)
            _search(
                self.graph, bounding.potential, workspace, clock, 0,
                starts, start, goals, goal, found,
            )  # fmt: skip
            return self.traced(workspace, trip, *found[0].tolist()), workspace.sizes.item(0)

    def dijkstra(
        self, workspace: Workspace, starts: Endpoints, start: int, time_s: float, side: int,
        *, goals: Endpoints | None = None, limit: int = 0,
    ) -> Ints:  # fmt: skip
        """Search in all directions, as far as `limit` and all `goals`, and return what it found."""
        found = np.empty((len(goals.first) - 1 if goals else 0, 3), np.int64)
        search(
            self.graph, _NO_POTENTIAL, workspace, self.clock(time_s, side), limit,
            starts, start, goals or starts, 0, found,
        )  # fmt: skip
        return found

    def traced(self, workspace: Workspace, trip: Trip, label: int, own: int, rank: int) -> Path:
        """Return the path of a row that a search found."""
        if label >= NEVER:
            return NO_PATH
        path = path_of(trip, label, *_trace(self.arcs.link, workspace.parent, trip.side, own, rank))
        return self.drive(path, trip)[0] if label & WAITED else path


def path_of(trip: Trip, weight: int, ranks: Ints, links: Ints) -> Path:
    """Return the path of a trip along states that start and end at its places."""
    start = _share_on(trip.origins, trip.origin, links.item(0))
    end = _share_on(trip.destinations, trip.destination, links.item(-1))
    return Path(weight, links, start, end, ranks)


class StaticEngine(Engine):
    """Fastest routes where costs are the same at all times.

    Given a `base` whose links, each with its turns, differ only by a factor or by being open, it
    answers by A* on that one's metric, and is customised only once that has cost as much.
    `metrics` keeps its metric, perhaps among others.
    """

    pairs_at_once = 8192

    def __init__(
        self, hierarchy: Hierarchy, arcs: Arcs, workspaces: WorkspacePool,
        base: "StaticEngine | None" = None, metrics: Memo[Metric] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(hierarchy, TimedGraph(arcs, CONSTANT_COSTS, NO_TIMETABLE), workspaces)
        self._base = base if len(hierarchy.link) > _FEW_STATES else None
        self._metrics, self._key = Memo(2) if metrics is None else metrics, object()
        self._labelled = 0

    @property
    def metric(self) -> Metric:
        """The hierarchy, customised when first needed."""
        self._labelled = 0
        return self._metrics.get(self._key, customise, self.hierarchy, self.arcs)

    def path(self, trip: Trip) -> Path:  # noqa: D102
        if self._base is None or (bounding := self._borrowed(1)) is None:
            return Path(*_best_path(self.metric, self.arcs, *trip[:4]))
        path, labelled = self.a_star(trip._replace(side=LEAVING), bounding)
        self._labelled += labelled + _LABELS_PER_SEARCH
        return path

    def potential_metric(self, trip: Trip, *, tight: bool = False) -> PotentialMetric:  # noqa: ARG002, D102
        return self._potential_metric

    def pair_weights(  # noqa: D102
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        at_s: Floats,
    ) -> Ints:  # fmt: skip
        if self._borrowed(len(origin)):
            return super().pair_weights(origins, origin, destinations, destination, at_s)
        return pair_weights(self.metric, self.arcs, origins, origin, destinations, destination)

    def row_groups(self, origins: Floats, goals: Floats) -> list[Ints]:  # noqa: ARG002, D102
        return np.split(np.arange(len(origins)), range(128, len(origins), 128))

    def row_filler(  # noqa: D102
        self, origins: Endpoints, destinations: Endpoints, depart_s: float,
        waits_s: Floats | None = None,
    ) -> RowFiller:  # fmt: skip
        if self._borrowed((len(origins.first) - 1) * (len(destinations.first) - 1)):
            return super().row_filler(origins, destinations, depart_s, waits_s)
        metric, arcs = self.metric, self.arcs
        selection = select_targets(metric, arcs, destinations)
        return lambda rows, weights: rphast_weights(
            metric, arcs, origins, rows, destinations, selection, weights
        )

    def _borrowed(self, searches: int) -> PotentialMetric | None:
        """Return the base's metric, if some searches on it cost less than a customisation."""
        labels = self._labelled + searches * _LABELS_PER_SEARCH
        if self._key in self._metrics or labels > LABELS_PER_STATE * len(self.hierarchy.link):
            return None
        return self._base_potential

    @cached_property
    def _potential_metric(self) -> PotentialMetric:
        metric = for_potentials(self.metric)
        return PotentialMetric(metric, self.arcs, make_potential(metric))

    @cached_property
    def _base_potential(self) -> PotentialMetric | None:
        """The base's metric, scaled by the least ratio of a link's weight here to that there."""
        if self._base is None:
            return None
        own, other = (arcs.link_weight for arcs in (self.arcs, self._base.arcs))
        ratios = (own + (2 << MINOR_BITS)).astype(np.float32) / other.astype(np.float32)
        ratio = _ROUNDING * float(ratios[own < NEVER].min(initial=np.inf))
        if not _LEAST_RATIO <= ratio < np.inf:
            return None
        metric, arcs, *_ = self._base._potential_metric
        progress = np.array([0, SLOT_TICKS / ratio])
        return frozen(PotentialMetric(metric, arcs, make_potential(metric, progress)))
