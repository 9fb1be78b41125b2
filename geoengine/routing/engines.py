"""Three ways to answer the same questions, for the three kinds of costs.

`StaticEngine` costs ignore the clock, so the hierarchy answers. `TimeDependentEngine` costs need a
search. `Shortest` routes are found by distance, and then driven. Every key that they return is
time, then distance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints
from geoengine.jit.dispatch import direct
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import LEAVING, Hierarchy
from geoengine.routing.cch.customisation import Metric, customise
from geoengine.routing.cch.query import best_path, pair_keys, share_on
from geoengine.routing.cch.rphast import plan_descent, sweep_keys
from geoengine.routing.costs import SLOT_S, TimeDependentCosts
from geoengine.routing.memo import Memo
from geoengine.routing.paths import NO_PATH, Path, link_keys
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.lower_bounds import PERIOD_SLOTS, LowerBounds
from geoengine.routing.time_dependent.potentials import PotentialMetric, aim, for_bounds, make_guide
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

# Fills an array with the keys from the origins of the given rows to every destination.
RowFiller = Callable[[Ints, Ints], None]

_aim, _best_path, _search = direct(aim), direct(best_path), direct(search)
_share_on, _trace = direct(share_on), direct(trace)
_UNGUIDED = make_guide(None)
_STATES_PER_GUIDED = 6000  # a guided search takes about as long as settling this many states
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
        """Yield a space that no one else is using."""
        try:
            space = self._free.pop()
        except IndexError:
            space = new_workspace(*self._sizes)
        yield space
        self._free.append(space)


class Engine(ABC):
    """Searches on one set of arcs, at one pace. An empty pace leaves the arcs' keys as they are."""

    rows_at_once = 1  # how many rows of a matrix make a sensible piece of work
    pairs_at_once = 64

    def __init__(
        self, hierarchy: Hierarchy, arcs: Arcs, pace: TimeDependentCosts, spaces: WorkspacePool
    ) -> None:
        self.hierarchy, self.arcs, self.pace, self.spaces = hierarchy, arcs, pace, spaces

    @abstractmethod
    def path(self, trip: Trip) -> Path:
        """Return the best path, or NO_PATH."""

    @abstractmethod
    def compass(self, time_s: float, side: int) -> PotentialMetric:
        """Return lower bounds for searches that start at about this time."""

    def pair_keys(
        self,
        origins: Endpoints,
        origin: Ints,
        destinations: Endpoints,
        destination: Ints,
        at_s: Floats,
    ) -> Ints:
        """Return the key of each pair of places, leaving at its own time."""
        pairs = zip(origin.tolist(), destination.tolist(), at_s.tolist(), strict=True)
        keys = [self.path(Trip(origins, one, destinations, to, at)).key for one, to, at in pairs]
        return np.array(keys, np.int64)

    def row_paths(
        self, origins: Endpoints, origin: int, destinations: Endpoints, depart_s: float
    ) -> list[Path]:
        """Return the best path from one origin to each destination."""
        goals = range(len(destinations.first) - 1)
        return [self.path(Trip(origins, origin, destinations, goal, depart_s)) for goal in goals]

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:
        """Return a function that fills rows of a matrix. Threads may call it at once."""

        def fill(rows: Ints, keys: Ints) -> None:
            for row, origin in enumerate(rows.tolist()):
                paths = self.row_paths(origins, origin, destinations, depart_s)
                keys[row] = [path.key for path in paths]

        return fill

    def drive(self, path: Path, trip: Trip) -> Path:
        """Return a path with the key that driving it gives, at a trip's time."""
        return path._replace(key=int(self._labels(path, trip)[-1])) if len(path.links) else path

    def link_seconds(self, path: Path, trip: Trip) -> Floats:
        """Return the time that each link of a path takes, with the turn after it."""
        ticks = np.diff(self._labels(path, trip) >> MINOR_BITS)
        return (ticks if trip.side == LEAVING else ticks[::-1]) / TICKS_PER_S

    def _labels(self, path: Path, trip: Trip) -> Ints:
        if not len(path.links):
            return np.zeros(1, np.int64)
        keys = link_keys(self.arcs, int(self.hierarchy.rank[path.links[0]]), *path[1:])
        return path_labels(
            self.pace, SearchClock(trip.time_s - self.pace.start_s, trip.side), path.links, keys
        )

    def search(self, space: Workspace, trip: Trip, *, limit: int = 0) -> Path:
        """Search towards a trip's other end, and on through every path no longer than `limit`."""
        starts, start, goals, goal = trip[:4] if trip.side == LEAVING else (*trip[2:4], *trip[:2])
        compass, found = self.compass(trip.time_s, trip.side), np.empty((1, 3), np.int64)
        _aim(compass.metric, compass.arcs, space.bounds, goals, goal, trip.side)
        clock = SearchClock(trip.time_s - self.pace.start_s, trip.side)
        _search(
            self.arcs, self.pace, compass.guide, space, clock, limit,
            starts, start, goals, goal, found,
        )  # fmt: skip
        return self._traced(space, trip, *found[0].tolist())

    def spread(
        self, space: Workspace, starts: Endpoints, start: int, time_s: float, side: int,
        *, goals: Endpoints | None = None, limit: int = 0,
    ) -> Ints:  # fmt: skip
        """Search in all directions, as far as `limit` and all `goals`, and return what it found."""
        found = np.empty((len(goals.first) - 1 if goals else 0, 3), np.int64)
        clock = SearchClock(time_s - self.pace.start_s, side)
        search(
            self.arcs, self.pace, _UNGUIDED, space, clock, limit,
            starts, start, goals or starts, 0, found,
        )  # fmt: skip
        return found

    def _traced(self, space: Workspace, trip: Trip, key: int, link: int, rank: int) -> Path:
        if key >= NEVER:
            return NO_PATH
        links = _trace(self.arcs.link, space.parent, ~link if rank == NONE else rank)
        if trip.side == LEAVING:
            links = links[::-1].copy()
        else:
            links[1:], links[0] = links[:-1], link
        return path_of(trip, key, links)


def path_of(trip: Trip, key: int, links: Ints) -> Path:
    """Return the path of a trip along links that start and end at its places."""
    start = _share_on(trip.origins, trip.origin, int(links[0]))
    return Path(key, links, start, _share_on(trip.destinations, trip.destination, int(links[-1])))


class StaticEngine(Engine):
    """Fastest routes where costs are the same at all times."""

    rows_at_once, pairs_at_once = 128, 8192

    def __init__(
        self, hierarchy: Hierarchy, arcs: Arcs, pace: TimeDependentCosts, spaces: WorkspacePool
    ) -> None:
        super().__init__(hierarchy, arcs, pace, spaces)
        self._metric: Memo[Metric] = Memo(2)

    @property
    def metric(self) -> Metric:
        """The hierarchy, customised when first needed."""
        return self._metric.get("paths", customise, self.hierarchy, self.arcs)

    def path(self, trip: Trip) -> Path:  # noqa: D102
        return Path._make(_best_path(self.metric, self.arcs, *trip[:4]))

    def compass(self, time_s: float, side: int) -> PotentialMetric:  # noqa: ARG002, D102
        metric = self._metric.get("bounds", for_bounds, self.metric)
        return PotentialMetric(metric, self.arcs, make_guide(metric))

    def pair_keys(  # noqa: D102
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        at_s: Floats,  # noqa: ARG002
    ) -> Ints:  # fmt: skip
        return pair_keys(self.metric, self.arcs, origins, origin, destinations, destination)

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:  # noqa: ARG002, D102
        metric, arcs = self.metric, self.arcs
        descent = plan_descent(metric, arcs, destinations)
        return lambda rows, keys: sweep_keys(
            metric, arcs, origins, rows, destinations, descent, keys
        )


class TimeDependentEngine(Engine):
    """Fastest routes where costs follow the clock."""

    rows_at_once = 4

    def __init__(
        self,
        hierarchy: Hierarchy,
        arcs: Arcs,
        pace: TimeDependentCosts,
        spaces: WorkspacePool,
        guides: LowerBounds,
    ) -> None:
        super().__init__(hierarchy, arcs, pace, spaces)
        self._guides = guides

    def path(self, trip: Trip) -> Path:  # noqa: D102
        with self.spaces.borrow() as space:
            path = self.search(space, trip)
            wasted = len(space.touched) - _LABELS_PER_LINK * len(path.links)
        if wasted > 0:
            self._guides.charge(self.pace, self._period(trip.time_s), trip.side, wasted)
        return path

    def compass(self, time_s: float, side: int) -> PotentialMetric:  # noqa: D102
        return self._guides.compass(self.pace, self._period(time_s), side)

    def _are_few(self, destinations: Endpoints) -> bool:
        """Return whether a search for each destination beats one search for them all."""
        return (len(destinations.first) - 1) * _STATES_PER_GUIDED < len(self.hierarchy.link)

    def _period(self, time_s: float) -> int:
        return int(time_s - self.pace.start_s) // (SLOT_S * PERIOD_SLOTS)

    def row_paths(  # noqa: D102
        self, origins: Endpoints, origin: int, destinations: Endpoints, depart_s: float
    ) -> list[Path]:
        if self._are_few(destinations):
            return super().row_paths(origins, origin, destinations, depart_s)
        with self.spaces.borrow() as space:
            found = self.spread(space, origins, origin, depart_s, LEAVING, goals=destinations)
            return [
                self._traced(space, Trip(origins, origin, destinations, goal), *end)
                for goal, end in enumerate(found.tolist())
            ]

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:  # noqa: D102
        if self._are_few(destinations):
            return super().row_filler(origins, destinations, depart_s)

        def fill(rows: Ints, keys: Ints) -> None:
            with self.spaces.borrow() as space:
                for row, origin in enumerate(rows.tolist()):
                    found = self.spread(
                        space, origins, origin, depart_s, LEAVING, goals=destinations
                    )
                    keys[row] = found[:, 0]

        return fill


class Shortest(Engine):
    """Shortest routes, found by `finder` on keys of distance then time, and driven by `driver`."""

    def __init__(self, finder: StaticEngine, driver: Engine) -> None:
        super().__init__(driver.hierarchy, driver.arcs, driver.pace, driver.spaces)
        self.finder, self._is_steady = finder, isinstance(driver, StaticEngine)
        if self._is_steady:
            self.rows_at_once, self.pairs_at_once = finder.rows_at_once, finder.pairs_at_once

    def path(self, trip: Trip) -> Path:  # noqa: D102
        return self.drive(self.finder.path(trip), trip)

    def compass(self, time_s: float, side: int) -> PotentialMetric:  # noqa: D102
        return self.finder.compass(time_s, side)

    def pair_keys(  # noqa: D102
        self,
        origins: Endpoints,
        origin: Ints,
        destinations: Endpoints,
        destination: Ints,
        at_s: Floats,
    ) -> Ints:
        if not self._is_steady:
            return super().pair_keys(origins, origin, destinations, destination, at_s)
        return swap_halves(self.finder.pair_keys(origins, origin, destinations, destination, at_s))

    def row_filler(self, origins: Endpoints, destinations: Endpoints, depart_s: float) -> RowFiller:  # noqa: D102
        if not self._is_steady:
            return super().row_filler(origins, destinations, depart_s)
        by_distance = self.finder.row_filler(origins, destinations, depart_s)

        def fill(rows: Ints, keys: Ints) -> None:
            by_distance(rows, keys)
            keys[:] = swap_halves(keys)

        return fill
