"""A real city: costs against networkx, and turns against the map's own relations."""

import contextlib
from collections import defaultdict
from itertools import groupby, pairwise

import networkx as nx
import numpy as np
import osmium
import pytest

import geoengine as ge
from tests.routing import oracle


@pytest.fixture(scope="module")
def extract(shared):
    return shared / "osm" / "milan.osm.pbf"


@pytest.fixture(scope="module")
def planner(extract):
    return ge.Planner(ge.Network.from_osm(extract))


def test_costs_equal_those_of_networkx(planner):
    network, links = planner.network, planner.network.graph.links
    timed, graph = network.access().timed, nx.DiGraph()
    binds = np.array([each.without_time(wet=False) for each in timed.schedules])
    turns = network.turns.drop(timed.banned_turn[binds[timed.banned_schedule]])
    turns = turns[~turns["to_link"].isin(timed.closed_link[binds[timed.closed_schedule]])]
    weights = turns["cost_s"] + links.cost_s[turns["from_link"]]
    graph.add_weighted_edges_from(zip(turns["from_state"], turns["to_state"], weights, strict=True))

    checked = 0
    for seed in range(10):  # one search of networkx's serves many pairs
        origin, *destinations = oracle.random_places(network, 111, seed)
        routes = []
        for destination in destinations:
            with contextlib.suppress(ge.NoRouteError, ge.OffNetworkError):
                routes.append(planner.route(origin, destination))
        starts = dict(oracle.spots(network, routes[0].waypoints[0], leaving=True))
        for turn in turns[turns["from_state"].isin(starts)].itertuples():
            left_s = (1 - starts[turn.from_link]) * links.cost_s[turn.from_link]
            graph.add_edge(-1, turn.to_state, weight=float(left_s) + turn.cost_s)
        by_state = nx.single_source_dijkstra_path_length(graph, -1)
        graph.remove_node(-1)
        by_link = np.full(len(links.tail), np.inf)
        states = np.fromiter(by_state, int)[1:]
        np.minimum.at(by_link, network.graph.legal.state_link[states], list(by_state.values())[1:])

        for route in routes:
            ends = oracle.spots(network, route.waypoints[1], leaving=False)
            if len(route.link_ids) > 1:
                best_s = min(by_link[link] + share * links.cost_s[link] for link, share in ends)
                assert route.duration_s == pytest.approx(best_s, abs=0.01)
                checked += 1
    assert checked >= 1000


def restrictions(extract):
    """Yield the kind, from way, via members and to way of each plain restriction on cars."""
    for relation in osmium.FileProcessor(extract, osmium.osm.RELATION):
        tags, members = dict(relation.tags), defaultdict(list)
        for member in relation.members:
            members[member.role].append((member.type, member.ref))
        is_plain = len(members["from"]) == len(members["to"]) == 1 and members["via"]
        excepted = set(tags.get("except", "").split(";")) & {"motorcar", "motor_vehicle", "vehicle"}
        kind = tags.get("restriction", "")
        if (
            tags.get("type") == "restriction"
            and is_plain
            and not excepted
            and not {"hour_on", "day_on"} & set(tags)
            and kind[:3] in ("no_", "onl")
        ):
            yield kind, members["from"][0][1], members["via"], members["to"][0][1]


def test_no_route_takes_a_banned_turn(planner, extract):
    network, links = planner.network, planner.network.graph.links
    node_id = network.graph.nodes.label
    at_node, via_ways = defaultdict(list), defaultdict(list)
    for kind, source, via, target in restrictions(extract):
        if via[0][0] == "n":
            at_node[source, via[0][1]].append((kind, target))
        elif kind.startswith("no_"):
            via_ways[source].append([source, *(way for _, way in via), target])
    known = set(links.osm_way_id[network.access().is_open].tolist())

    passed = 0
    for origin, destination in oracle.random_places(network, 2000).reshape(-1, 2, 2):
        with contextlib.suppress(ge.NoRouteError, ge.OffNetworkError):
            path = planner.route(origin, destination).link_ids
            ways = links.osm_way_id[path].tolist()
            turns = zip(
                pairwise(ways), node_id[links.head[path]].tolist(), pairwise(path), strict=False
            )
            for (source, onto), node, (one, other) in turns:
                rules = at_node.get((source, node), ())
                passed += len(rules)
                is_back = links.twin[one] == other
                allowed = {way for kind, way in rules if kind.startswith("only") and way in known}
                assert not allowed or onto in allowed, (source, node, onto)
                for kind, target in rules:
                    if kind.startswith("no_") and onto == target:
                        assert source == target and not is_back, (source, node, onto)  # noqa: PT018
            runs = [way for way, _ in groupby(ways)]
            for start, way in enumerate(runs):
                for banned in via_ways.get(way, ()):
                    passed += 1
                    assert runs[start : start + len(banned)] != banned
    assert passed > 1000
