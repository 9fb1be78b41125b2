"""Origin-destination searches in bulk, as the planner makes them, for training and evaluation."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S, slot_starts
from geoengine.jit import Floats, Ints, frozen
from geoengine.network.arrays import Hierarchy
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.reach import CAN_ARRIVE, CAN_LEAVE
from geoengine.routing import snapping
from geoengine.routing.costs import Costs
from geoengine.routing.engines import StaticEngine, WorkspacePool
from geoengine.routing.router import Router
from geoengine.routing.rules import RuleIndex, speed_limits
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, NEVER, weigh_arcs, weight_seconds
from geoengine.traveltime.paths import Paths

if TYPE_CHECKING:
    from geoengine.network.network import Network

SNAP_RADIUS_M = 100.0


class TripEnds(NamedTuple):
    """Trips whose ends have been put on the road. `rows` chooses some of the places."""

    origins: Endpoints
    destinations: Endpoints
    rows: Ints  # int64 by trip
    depart_s: Floats

    def take(self, chosen: Ints) -> "TripEnds":
        """Return the chosen trips, in the order given."""
        return self._replace(rows=self.rows[chosen], depart_s=self.depart_s[chosen])

    @property
    def query(self) -> tuple[Endpoints, Ints, Endpoints, Ints, Floats]:
        """The arguments of an engine's `pair_paths` and `pair_weights`."""
        return self.origins, self.rows, self.destinations, self.rows, self.depart_s


def usual_engine(hierarchy: Hierarchy, costs: Costs, expected: Costs) -> StaticEngine:
    """Return the engine of usual routes: least in `costs`, with their `expected` seconds.

    Those take the place of the distance in its weights, so one query adds up both.
    """
    route, beside = (
        weigh_arcs(hierarchy, each.link_s, each.turn_s, each.link_s, shortest=False)
        for each in (costs, expected)
    )

    def packed(major: Ints, minor: Ints) -> Ints:
        return np.where(major < NEVER, major & ~MINOR_MASK | minor >> MINOR_BITS | 1, NEVER)

    arcs = route._replace(
        weight=packed(route.weight, beside.weight),
        link_weight=packed(route.link_weight, beside.link_weight),
    )
    return StaticEngine(frozen(hierarchy), frozen(arcs), WorkspacePool(hierarchy))


class TripRouter:
    """Routes under any costs, by default on a taxi's roads if the network knows them."""

    def __init__(self, network: "Network", vehicle: str | None = None) -> None:
        access = network.access(vehicle or ("taxi" if "taxi" in network.vehicles else None))
        self._graph, self._timezone, links = network.graph, network.timezone, network.graph.links
        limits = speed_limits(links, access, links.cost_s, is_learned=True)
        self._rules = RuleIndex(access.search_graph, limits, network)
        self.hierarchy = access.search_graph.hierarchy

    def snap(self, ends: Floats, depart_s: Floats) -> TripEnds:
        """Put trips on the road, given the lon and lat of each one's origin and destination."""
        graph, found = self._graph, []
        index = snapping.snap_index(graph, self._rules.graph.turns, self.hierarchy)
        for side, need in ((LEAVING, CAN_LEAVE), (ENTERING, CAN_ARRIVE)):
            requests = np.tile([0, 0, SNAP_RADIUS_M, np.nan, 180, 0, need], (len(ends), 1))
            requests[:, :2] = ends[:, 2 * side : 2 * side + 2]
            sides = np.full(len(ends), side)
            found.append(
                Endpoints(*snapping.snap(graph.tree, graph.shapes, index, requests, sides)[1:])
            )
        return TripEnds(found[0], found[1], np.arange(len(ends)), depart_s)

    def plan(self, costs: Costs, trips: TripEnds) -> Paths:
        """Return the best paths on all-week costs. A trip with no route gets an empty one."""
        return Paths(*self._router(costs).static().pair_paths(*trips.query)[1:4], trips.depart_s)

    def usual(self, costs: Costs, expected: Costs, trips: TripEnds) -> Ints:
        """Return the trips' weights on `usual_engine`."""
        return usual_engine(self.hierarchy, costs, expected).pair_weights(*trips.query)

    def drive(
        self, costs: Costs, trips: TripEnds, rain: Rain, unknown_mm_h: float = 0.0
    ) -> tuple[Floats, Paths]:
        """Return the least duration of each trip at its departure, or NaN, and its path.

        The trips must be in order of departure.
        """
        router, day = self._router(costs), trips.depart_s // DAY_S
        found = []
        for rows in np.split(np.arange(len(day)), np.flatnonzero(np.diff(day)) + 1):
            starts_s = slot_starts(day[rows[0]] * DAY_S, day[rows[0]] * DAY_S)
            rainfall = rain.rainfall(starts_s).filled(unknown_mm_h)
            engine = router.time_dependent(int(day[rows[0]]), self._timezone, rainfall, None)
            found.append(engine.pair_paths(*trips.take(rows).query))
        weights, _, links, share = map(np.concatenate, list(zip(*found, strict=True))[:4])
        first = np.cumsum(np.concatenate([[0], *(np.diff(each.first) for each in found)]))
        return weight_seconds(weights), Paths(first, links, share, trips.depart_s)

    def _router(self, costs: Costs) -> Router:
        return Router(self._graph, costs, self._rules)
