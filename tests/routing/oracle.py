"""Plain Dijkstra on the edge-based graph, and the cost formula, written apart from the engine's."""

import heapq
import itertools
import math
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import shapely


def spots(network, waypoint, *, leaving):
    """Return the (link, share) at which a route may start or end."""
    links, link = network.graph.links, waypoint.link_id
    length_m = links.length_m[link]
    if min(waypoint.offset_m, length_m - waypoint.offset_m) <= 0.2:
        node = links.tail[link] if waypoint.offset_m < length_m / 2 else links.head[link]
        at_node = np.flatnonzero((links.tail if leaving else links.head) == node)
        return [(int(each), 0.0 if leaving else 1.0) for each in at_node]
    share, twin = waypoint.offset_m / length_m, int(links.twin[link])
    return [(link, share)] + ([(twin, 1 - share)] if twin >= 0 else [])


def clock(network, costs, rain_at=lambda _time_s: 0.0, live=None):
    """Return drive(link, time_s, base_s) -> when the drive ends."""

    @cache
    def conditions(slot):
        local = datetime.fromtimestamp(300 * slot, ZoneInfo(network.timezone))
        is_holiday = str(local.date()) in costs.calendar.to_dict()["holidays"]
        row = (6 if is_holiday else local.weekday()) * 288 + local.hour * 12 + local.minute // 5
        level = np.interp(rain_at(300 * slot + 150), costs.rain_knot_mm_h, costs.rain_level)
        factors = (costs.weights @ costs.curves[row]) * (1 + costs.rain_weight * level)
        if live is not None:
            factors *= 1 + (live.factor - 1) * math.exp(
                -abs(300 * slot + 150 - live.now_s) / live.fade_s
            )
        return factors.tolist()

    def drive(link, time_s, base_s):
        while base_s < math.inf:
            slot = int(time_s // 300)
            factor, end_s = conditions(slot)[link], 300 * (slot + 1)
            if time_s + base_s * factor <= end_s:
                return time_s + base_s * factor
            base_s, time_s = base_s - (end_s - time_s) / factor, end_s
        return math.inf

    return drive


def dijkstra(network, starts, ends, link_cost, turn_cost, drive=None, start=0.0):
    """Return the least cost from any (link, share) in `starts` to any in `ends`."""
    drive = drive or (lambda _link, at, cost: at + cost)
    access = network.access()
    turns, turn_cost = access.turns, np.asarray(turn_cost)[access.base_turn].tolist()
    link_cost = np.where(access.is_open, link_cost, np.inf).tolist()
    first, to_state, state_link = (
        x.tolist() for x in (turns.first_turn, turns.to_state, turns.state_link)
    )
    best, settled, queue = math.inf, set(), []

    def drive_on(state, at, share):
        nonlocal best
        link = state_link[state]
        for end_link, end_share in ends:
            if end_link == link and end_share >= share and link_cost[link] < math.inf:
                best = min(best, drive(link, at, (end_share - share) * link_cost[link]))
        for turn in range(first[state], first[state + 1]):
            cost = (1 - share) * link_cost[link] + turn_cost[turn]
            if link_cost[link] < math.inf:
                heapq.heappush(queue, (drive(link, at, cost), to_state[turn]))

    for link, share in starts:
        drive_on(link, start, share)
    while queue and queue[0][0] < best:
        at, state = heapq.heappop(queue)
        if state not in settled:
            settled.add(state)
            drive_on(state, at, 0.0)
    return best - start


def best_for(route, link_cost, turn_cost, drive=None):
    """Return the oracle's cost between a route's waypoints."""
    network, (origin, destination) = route.network, route.waypoints
    if math.dist((origin.lon, origin.lat), (destination.lon, destination.lat)) < 1e-9:
        return 0.0
    starts, ends = spots(network, origin, leaving=True), spots(network, destination, leaving=False)
    start = route.depart.timestamp() if drive else 0.0
    return dijkstra(network, starts, ends, link_cost, turn_cost, drive, start)


def is_legal(network, link_ids):
    """Return whether the edge-based graph allows a sequence of links."""
    turns, state = network.graph.legal, link_ids[0] if len(link_ids) else 0
    for link in link_ids[1:]:
        onward = turns.to_state[turns.first_turn[state] : turns.first_turn[state + 1]]
        onward = onward[turns.state_link[onward] == link]
        if not len(onward):
            return False
        state = onward[0]
    return True


def random_places(network, count, seed=0):
    """Return (lon, lat) along random links, a fifth of them exactly on nodes."""
    rng = np.random.default_rng(seed)
    lines = rng.choice(network.links.geometry.to_numpy(), count)
    shares = np.where(rng.random(count) < 0.2, 0, rng.random(count))
    return shapely.get_coordinates(shapely.line_interpolate_point(lines, shares, normalized=True))


def random_town(seed, size=5):
    """Return the nodes, ways and bans of a grid with one-ways, gaps, private roads and loops."""
    from tests.builders import grid

    rng = np.random.default_rng(seed)
    nodes, streets = grid(size, spacing_m=400)
    nodes = {node: tuple(xy + rng.normal(0, 40, 2)) for node, xy in nodes.items()}
    kinds = [{}, {}, {}, {"oneway": "yes"}, {"oneway": "-1"}, {"access": "destination"}]
    ways = {
        way: (ends, kinds[rng.integers(6)] | {"maxspeed": str(rng.choice([10, 30, 70]))})
        for way, ends in streets.items()
        if rng.random() < 0.9
    }
    nodes |= {901: (-150, -20), 902: (-100, -150)}
    ways[900] = ([1, 901, 902, 1], {"oneway": "yes"})
    bans = []
    for one, other in itertools.permutations(ways, 2):
        shared = set(ways[one][0]) & set(ways[other][0])
        if shared and rng.random() < 0.08:
            bans.append(("no_left_turn", one, min(shared), other))
        elif shared and rng.random() < 0.08:
            beyond = set(ways[other][0]) - shared
            onward = [way for way in ways if way != other and beyond & set(ways[way][0])]
            bans += [("no_u_turn", one, [other], way) for way in onward[:1]]
    return nodes, ways, bans
