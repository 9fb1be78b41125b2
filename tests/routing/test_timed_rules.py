"""Routes under rules that change by the minute, against an oracle that knows only the tags."""

import contextlib
import heapq
import itertools
import math
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import geoengine as ge
from geoengine.routing import engines
from geoengine.routing.time_dependent import multi_source
from tests.builders import START, grid, osm_network
from tests.routing import oracle
from tests.routing.made_up import MadeUpModel

CLOSE_S = 0.02
EIGHT_S = START.timestamp()


class Town(NamedTuple):
    """A planner, and in minutes after 08:00 when ways, nodes and turns are shut."""

    planner: ge.Planner
    shut: dict
    local: dict
    drive: object


def hours(span):
    return "-".join(f"{START + timedelta(minutes=int(each)):%H:%M}" for each in span)


@cache
def town(seed):
    rng, (nodes, streets) = np.random.default_rng(seed), grid(6, spacing_m=400)
    nodes = {node: tuple(xy + rng.normal(0, 40, 2)) for node, xy in nodes.items()}
    ways, bans, shut, local = {}, [], {}, {}

    def span():
        return np.cumsum([rng.integers(-3, 10), rng.choice([1, 2, 5, 30])])

    for way, (a, b) in streets.items():
        tags, kind, when = {"maxspeed": str(rng.choice([20, 40, 70]))}, rng.integers(14), span()
        if kind < 2:
            tags["motor_vehicle:conditional"] = f"no @ ({hours(when)})"
            shut[a, b] = shut[b, a] = when
        elif kind == 2:
            tags["oneway:conditional"] = f"yes @ ({hours(when)})"
            shut[b, a] = when
        elif way in (22023, 23024, 23033):
            tags["access:conditional"] = f"destination @ ({hours(when)})"
            local[a, b] = local[b, a] = when
        ways[way] = ([a, b], tags)
    for node in rng.choice(list(nodes), 2, replace=False).tolist():
        shut[node] = span()
        gate = {"barrier": "entrance", "access:conditional": f"no @ ({hours(shut[node])})"}
        nodes[node] = (*nodes[node], gate)
    for one, other in itertools.permutations(streets, 2):
        if (shared := set(streets[one]) & set(streets[other])) and rng.random() < 0.1:
            via, when = min(shared), span()
            shut[sum(streets[one]) - via, via, sum(streets[other]) - via] = when
            sign = {"restriction:conditional": f"no_left_turn @ ({hours(when)})"}
            bans.append((sign, one, via, other))
    network = osm_network(nodes, ways, bans)
    planner = ge.Planner(network, MadeUpModel(network, wild=True) if seed % 2 else None)
    return Town(planner, shut, local, oracle.clock(network, planner.costs))


def ends(network, link):
    links, label = network.graph.links, network.graph.nodes.label
    return int(label[links.tail[link]]), int(label[links.head[link]])


def opening(spans, time_s):
    """Return the first moment from `time_s` that lies in none of some spans."""
    for start, stop in sorted(map(tuple, spans)):
        if EIGHT_S + 60 * start <= time_s < EIGHT_S + 60 * stop:
            time_s = EIGHT_S + 60 * stop
    return time_s


def bans_on(place, left, onto):
    (a, b), (_, c) = ends(place.planner.network, left), ends(place.planner.network, onto)
    return [place.shut[key] for key in ((b, c), (a, b, c), b if a != c else 0) if key in place.shut]


def earliest_arrival(place, route):
    """Dijkstra on a link and a phase: starting in the local zone, through, or arriving in it."""
    network, costs, depart_s = route.network, route._context.router.costs, route.depart.timestamp()
    access, best, queue, settled = network.access(), math.inf, [], set()
    starts, goals = (
        [
            (link, share)
            for link, share in oracle.spots(network, waypoint, leaving=leaving)
            if opening([place.shut.get(ends(network, link), (0, 0))], depart_s) == depart_s
        ]
        for waypoint, leaving in zip(route.waypoints, (True, False), strict=True)
    )
    for link, share in starts:
        heapq.heappush(queue, (depart_s, link, "starting", share))
    while queue and queue[0][0] < best:
        at_s, link, phase, share = heapq.heappop(queue)
        if (link, phase, share) in settled:
            continue
        settled.add((link, phase, share))
        link_s = float(costs.link_s[link])
        for goal, end in goals:
            if goal == link and end >= share:
                best = min(best, place.drive(link, at_s, (end - share) * link_s))
        for turn in range(*access.turns.first_turn[link : link + 2]):
            onto, turn_s = int(access.turns.to_state[turn]), costs.turn_s[access.base_turn[turn]]
            there_s = place.drive(link, at_s, (1 - share) * link_s + float(turn_s))
            bans, zone = bans_on(place, link, onto), place.local.get(ends(network, onto))
            if zone is not None:
                stays = phase == "starting" and ends(network, link) in place.local
                entry = (opening(bans, there_s), onto, "starting" if stays else "arriving", 0.0)
                heapq.heappush(queue, entry)
                bans = [*bans, zone]
            if phase != "arriving":
                heapq.heappush(queue, (opening(bans, there_s), onto, "through", 0.0))
    return best


def assert_legal(place, route):
    network, links, took_s = route.network, route.link_ids, route.link_durations_s
    enter_s = route.depart.timestamp() + np.cumsum(took_s) - took_s + 1e-5
    is_local = [ends(network, link) in place.local for link in links]
    assert took_s.sum() == route.duration_s
    length_m = network.graph.links.length_m[links] @ route.link_shares
    assert route.distance_m == pytest.approx(length_m, abs=0.05)
    for row, (link, time_s) in enumerate(zip(links, enter_s, strict=True)):
        own = [place.shut.get(ends(network, link), (0, 0))]
        bans = bans_on(place, links[row - 1], link) if row else own
        if is_local[row] and not all(is_local[:row]) and not all(is_local[row:]):
            bans = [*bans, place.local[ends(network, link)]]
        assert opening(bans, time_s) == time_s


def questions(place, count, seed=0):
    pairs = oracle.random_places(place.planner.network, 2 * count, seed).reshape(-1, 2, 2)
    after_s = np.random.default_rng(seed).uniform(-200, 600, count)
    return [(*pair, START + timedelta(seconds=s)) for pair, s in zip(pairs, after_s, strict=True)]


@pytest.fixture(params=range(4))
def place(request):
    return town(request.param)


def test_a_route_by_departure_is_the_earliest_legal_arrival(place):
    routes = [place.planner.route(a, b, depart=when) for a, b, when in questions(place, 60)]
    for route in filter(lambda route: route.distance_m, routes):
        assert_legal(place, route)
        assert route.arrive.timestamp() == pytest.approx(
            earliest_arrival(place, route), abs=CLOSE_S
        )
    assert sum(route.wait_s > 0 for route in routes) > 0


def test_a_route_by_arrival_is_legal_and_leaves_last(place):
    for a, b, when in questions(place, 60):
        route = place.planner.route(a, b, arrive=when + timedelta(minutes=5))
        assert_legal(place, route)
        assert route.arrive <= when + timedelta(minutes=5, seconds=CLOSE_S)
        later = place.planner.route(a, b, depart=route.depart + timedelta(seconds=20))
        if not any(each.note for each in (*route.waypoints, *later.waypoints)):
            is_alike = (
                {*later.link_ids[[0, -1]]}.isdisjoint(
                    place.planner.context.router.rules.timed.closed_link
                )
                if later.distance_m
                else True
            )
            assert not is_alike or later.arrive > when + timedelta(minutes=5)


def test_shortest_routes_alternatives_and_via_points_are_legal(place):
    planner, found = place.planner, []
    for a, b, when in questions(place, 20):
        for time in ({"depart": when}, {"arrive": when + timedelta(minutes=5)}):
            found += planner.alternatives(a, b, **time)
            found += planner.alternatives(a, b, shortest=True, **time)
            found += planner.route(a, a, via=[b], **time).legs
    assert len(found) > 200
    for route in found:
        assert_legal(place, route)


@pytest.mark.parametrize("shortest", [False, True])
def test_cells_and_pairs_equal_routes(place, shortest, monkeypatch):
    monkeypatch.setattr(multi_source, "_MOST_SPREAD", 1e9)
    planner, times = place.planner, [START + timedelta(seconds=each) for each in (0, 271, 1500)]
    origins, destinations = np.split(oracle.random_places(planner.network, 37, seed=2), [34])
    matrix = planner.matrix(origins, destinations, depart=times, shortest=shortest).to_frame()
    trips = origins[matrix["origin_id"]], destinations[matrix["destination_id"]], matrix["depart"]
    pairs = planner.pairs(*trips[:2], depart=trips[2], shortest=shortest).to_frame()
    routes = [
        planner.route(a, b, depart=t, shortest=shortest) for a, b, t in zip(*trips, strict=True)
    ]
    for column in ("duration_s", "distance_m", "wait_s"):
        expected = [getattr(route, column) for route in routes]
        assert matrix[column].tolist() == pairs[column].tolist() == expected
    assert matrix["origin_snap_m"].tolist() == [route.waypoints[0].distance_m for route in routes]


def test_leaving_later_never_arrives_earlier(place):
    planner, nodes = place.planner, place.planner.network.nodes[["lon", "lat"]]
    after_s = np.arange(-300, 900, 7)
    times = [START + timedelta(seconds=int(each)) for each in after_s]
    pairs = planner.pairs(
        *(nodes.loc[[at] * len(times)].to_numpy() for at in (12, 45)), depart=times
    )
    stayed = (pairs.origins.distances_m < 1) & (pairs.destinations.distances_m < 1)
    assert (np.diff((after_s + pairs.durations_s)[stayed]) >= 0).all()


def test_an_isochrone_has_the_times_of_routes(place):
    planner, nodes = place.planner, place.planner.network.nodes[["lon", "lat"]]
    links = planner.isochrones(nodes.loc[33].tolist(), 30, depart=START).links
    reached_s = links[links["share"] == 1].groupby("v")["end_s"].min()
    for node in set(reached_s.index) - {33}:
        route = planner.route(nodes.loc[33].tolist(), nodes.loc[node].tolist(), depart=START)
        if not any(node in key for key in place.shut if isinstance(key, tuple) and len(key) == 2):
            assert reached_s[node] == pytest.approx(route.duration_s, abs=CLOSE_S)


def test_with_no_time_the_plain_tags_hold(place):
    network, costs = place.planner.network, place.planner.costs
    for a, b, _ in questions(place, 20):
        route = place.planner.route(a, b)
        assert route.duration_s == pytest.approx(
            oracle.best_for(route, costs.link_s, costs.turn_s), abs=CLOSE_S
        )
        assert oracle.is_legal(network, route.link_ids)


def test_answers_are_the_same_on_bounds_that_know_of_closures(place):
    fresh = ge.Planner(place.planner.network, place.planner.model)
    for a, b, when in questions(place, 40, seed=3):
        engine = fresh.context.engine(fresh.context.query(when))
        engine.potential_metric(engines.Trip(None, 0, None, 0, when.timestamp()), tight=True)
        with contextlib.suppress(ge.NoRouteError):
            assert (
                fresh.route(a, b, depart=when).duration_s
                == place.planner.route(a, b, depart=when).duration_s
            )
