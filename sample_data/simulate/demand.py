"""Who drives where: a pool of plausible routes, and each day's cars and taxis drawn from it."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .city import City
from .scenario import DAY_S, Stream, busyness, generator

PEAK_CARS_PER_H = 3750
PEAK_TAXIS_PER_H = 500
CORRIDOR_TAXIS_PER_H = 42
SHORTEST_CAR_TRIP_M = 400
SHORTEST_TAXI_TRIP_M = 1000
WARM_UP_S = 900
# OSM nodes on Simonkatu and Siltasaarenkatu: past the railway station and over Pitkäsilta.
CORRIDOR_TRIP_ENDS = (319604909, 313781294)

_DRIVER_OPINIONS = 60
_ROUTES_PER_OPINION = 700
_SHORTEST_START_EDGE_M = 20
_SHORTEST_LOOP_M = 1600
_GREEN_LANE_PER_H = 1320
_START_UP_LOSS_PER_H = 50
_SIDE_STREET_PER_H = 230

Floats = NDArray[np.float64]
Route = tuple[int, ...]


@dataclass(frozen=True)
class RoutePool:
    """Routes with their shares of the cars and the taxis. The last route is the corridor's."""

    routes: list[Route]
    car_shares: Floats
    taxi_shares: Floats
    southward: Floats
    peak_flows: dict[int, float]


def build_pool(city: City) -> RoutePool:
    """Draw routes, each the fastest in some driver's opinion, and fit them to the streets."""
    rng = generator(Stream.ROUTES)
    starts, ends = _end_weights(city)
    routes = []
    for _ in range(_DRIVER_OPINIONS):
        before = _fastest_trees(city, rng.lognormal(0, 0.25, len(starts)))
        firsts = rng.choice(len(starts), _ROUTES_PER_OPINION, p=starts)
        lasts = rng.choice(len(ends), _ROUTES_PER_OPINION, p=ends)
        routes += [_trace(before, first, last) for first, last in zip(firsts, lasts, strict=True)]
    routes = [route for route in routes if _is_worth_driving(city, route)]
    routes = _without_gridlock_loops(city, routes)
    routes.append(_corridor_route(city))

    rows = np.repeat(np.arange(len(routes)), [len(route) for route in routes])
    uses = sparse.csr_array(
        (np.ones(len(rows)), (rows, np.concatenate(routes))), shape=(len(routes), len(starts))
    )
    car_shares = _spread_over_capacity(city, uses)
    long_enough = np.array([_length_m(city, route) >= SHORTEST_TAXI_TRIP_M for route in routes])
    taxi_shares = car_shares * long_enough / (car_shares @ long_enough)
    flows = (PEAK_CARS_PER_H * car_shares + PEAK_TAXIS_PER_H * taxi_shares) @ uses
    southward = np.array([np.tanh(-_displacement_m(city, route)[1] / 500) for route in routes])
    return RoutePool(routes, car_shares, taxi_shares, southward, dict(enumerate(flows)))


def draw_vehicles(pool: RoutePool, day: int) -> pd.DataFrame:
    """Draw a day's departures, in seconds from midnight. Cars start early to fill the streets."""
    rng = generator(Stream.DEMAND, day)
    step_s = 300
    starts_s = np.arange(-WARM_UP_S, DAY_S + WARM_UP_S, step_s)
    hours = (starts_s + step_s / 2) / 3600
    drawn = []
    for start_s, hour, busy in zip(starts_s, hours, busyness(day, hours, rng), strict=True):
        # Mornings lean towards the south, where the offices are, and afternoons away from it.
        tide = 1 + 0.1 * np.interp(hour, (5, 8, 16, 21), (0, 1, -1, 0)) * pool.southward
        groups = [("car", PEAK_CARS_PER_H * busy * pool.car_shares * tide)]
        if 0 <= hour < 24:
            per_h = PEAK_TAXIS_PER_H * busy**0.6 * pool.taxi_shares
            per_h[-1] += CORRIDOR_TAXIS_PER_H * (1 if 6 <= hour < 22 else 0.2)
            groups.append(("taxi", per_h))
        for kind, per_h in groups:
            count = rng.poisson(per_h.sum() * step_s / 3600)
            routes = rng.choice(len(per_h), count, p=per_h / per_h.sum())
            departs_s = start_s + rng.integers(step_s, size=count)
            drawn.append(pd.DataFrame({"kind": kind, "route": routes, "depart_s": departs_s}))
    return pd.concat(drawn).sort_values("depart_s", kind="stable", ignore_index=True)


def _end_weights(city: City) -> tuple[Floats, Floats]:
    """Weigh where trips start and end: main roads at the map's edge, and every kerb by length."""
    starts, ends = np.zeros((2, len(city.streets.links)))
    left, entered = ({turn[side] for turn in city.turns} for side in (0, 1))
    for number, edge in city.edges.items():
        road = edge.link.road
        through_traffic = (road.rank**2 - 1) * min(road.lanes, 2)
        kerb = edge.length_m / 100 if edge.length_m >= _SHORTEST_START_EDGE_M else 0
        ends[number] = kerb + through_traffic * (number not in left)
        starts[number] += kerb
        if number not in entered:
            onward = [second for first, second in city.turns if first == number]
            for start in [number] if kerb else onward:
                roomy = city.edges[start].length_m >= _SHORTEST_START_EDGE_M
                starts[start] += roomy * through_traffic / (1 if kerb else len(onward))
    return starts / starts.sum(), ends / ends.sum()


def _fastest_trees(city: City, opinion: Floats) -> NDArray[np.int32]:
    """Give the fastest ways from every edge, as predecessors. Side streets seem slower."""
    costs_s = []
    for _, number in city.turns:
        edge = city.edges[number]
        road = edge.link.road
        driving_s = edge.link.line.length / (road.speed_kph / 3.6) * (1.3 if road.rank == 1 else 1)
        costs_s.append((driving_s + (8 if edge.ends_at_signal else 3)) * opinion[number])
    graph = sparse.csr_array((costs_s, np.transpose(list(city.turns))), shape=(len(opinion),) * 2)
    return np.asarray(sparse.csgraph.dijkstra(graph, return_predecessors=True)[1])


def _trace(before: NDArray[np.int32], first: int, last: int) -> Route:
    """Read one path from the trees. It is a single edge where there is no path."""
    route = [int(last)]
    while before[first, route[-1]] >= 0:
        route.append(int(before[first, route[-1]]))
    return tuple(reversed(route))


def _corridor_route(city: City) -> Route:
    first, last = (
        next(number for number, edge in city.edges.items() if node in edge.link.nodes[1:-1])
        for node in CORRIDOR_TRIP_ENDS
    )
    return _trace(_fastest_trees(city, np.ones(len(city.streets.links))), first, last)


def _length_m(city: City, route: Route) -> float:
    """Measure the part of a route that is driven wherever on its end edges it starts and stops."""
    return sum(city.edges[number].link.line.length for number in route[1:-1])


def _displacement_m(city: City, route: Route) -> Floats:
    first, last = city.edges[route[0]].link.nodes[-1], city.edges[route[-1]].link.nodes[0]
    return np.asarray(np.subtract(city.streets.xy[last], city.streets.xy[first]))


def _is_worth_driving(city: City, route: Route) -> bool:
    """Refuse short hops, and the loops that the map's cut-off streets would force."""
    length_m = _length_m(city, route)
    return bool(SHORTEST_CAR_TRIP_M <= length_m <= 2.5 * np.hypot(*_displacement_m(city, route)))


def _without_gridlock_loops(city: City, routes: list[Route]) -> list[Route]:
    """Drop the routes whose rare turn would let a queue run round a block and stop its own head."""
    graph, unused = nx.DiGraph(), set()
    for turn, _ in Counter(turn for route in routes for turn in pairwise(route)).most_common():
        first, second = turn
        graph.add_edge(first, second, weight=city.edges[second].link.line.length)
        if first in nx.single_source_dijkstra_path_length(graph, second, cutoff=_SHORTEST_LOOP_M):
            graph.remove_edge(first, second)
            unused.add(turn)
    return [route for route in routes if unused.isdisjoint(pairwise(route))]


def _spread_over_capacity(city: City, uses: sparse.csr_array) -> Floats:
    """Move demand off routes over the fullest streets, so that no one bottleneck takes it all."""
    capacities = np.full(uses.shape[1], np.inf)
    for number, edge in city.edges.items():
        discharge = max(_GREEN_LANE_PER_H * edge.green_lanes - _START_UP_LOSS_PER_H, 50)
        capacities[number] = min(discharge, _SIDE_STREET_PER_H if edge.link.road.rank == 1 else 1e3)
    shares = np.ones(uses.shape[0])
    for _ in range(30):
        shares /= shares.sum()
        fullness = (PEAK_CARS_PER_H + PEAK_TAXIS_PER_H) * shares @ uses / capacities
        shares /= np.maximum((uses * fullness).max(axis=1).toarray(), 1) ** 0.5
    return np.asarray(shares / shares.sum())
