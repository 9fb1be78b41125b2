import random
from itertools import pairwise

import networkx as nx
import pytest

from tests.builders import grid, link_ids, osm_network


def drivable(network, links):
    onward = {(t.from_state, t.to_link): t.to_state for t in network.turns.itertuples()}
    state = links[0]
    for link in links[1:]:
        state = onward.get((state, link))
    return state is not None


def allows(network, *nodes):
    return drivable(network, link_ids(network, *nodes))


def turn(network, *nodes):
    return network.turns.set_index(["from_link", "to_link"]).loc[tuple(link_ids(network, *nodes))]


def test_angles_and_costs():
    net = osm_network(*grid())
    left, straight, right, back = (turn(net, 11, 12, node) for node in (22, 13, 2, 11))
    assert [one.angle_deg for one in (left, straight, right, back)] == [-90, 0, 90, 180]
    assert straight.cost_s < 0.1 < right.cost_s < left.cost_s < 7.5 < 27 < back.cost_s


def test_no_turn_bans_that_turn_alone():
    net = osm_network(*grid(), [("no_left_turn", 11012, 12, 12022)])
    assert [allows(net, 11, 12, node) for node in (22, 13, 2)] == [False, True, True]
    assert allows(net, 22, 12, 11)


def test_only_turn_bans_the_rest():
    net = osm_network(*grid(), [("only_straight_on", 11012, 12, 12013)])
    assert [allows(net, 11, 12, node) for node in (22, 13, 2, 11)] == [False, True, False, False]


def test_via_way_ban_binds_only_those_who_came_that_way():
    net = osm_network(*grid(), [("no_u_turn", 11012, [12022], 21022)])
    assert not allows(net, 11, 12, 22, 21)
    assert allows(net, 11, 12, 22, 23)
    assert allows(net, 2, 12, 22, 21)


def test_only_turn_via_ways_binds_at_the_end_of_the_via():
    net = osm_network(*grid(), [("only_left_turn", 11012, [12013, 13014], 14024)])
    assert allows(net, 11, 12, 13, 14, 24)
    assert not allows(net, 11, 12, 13, 14, 4)
    assert allows(net, 11, 12, 22)
    assert allows(net, 11, 12, 13, 23)
    assert allows(net, 2, 12, 13, 14, 4)


def test_restriction_on_unsplit_ways_follows_its_sign():
    nodes = {1: (-99, 0), 2: (0, 0), 3: (99, 0), 4: (0, 99)}
    net = osm_network(nodes, {10: [1, 2, 3], 11: [2, 4]}, [("no_left_turn", 10, 2, 11)])
    assert not allows(net, 1, 2, 4)
    assert allows(net, 3, 2, 4)


def test_unusable_and_unreadable_restrictions_are_counted():
    timed = {"restriction:conditional": "no_left_turn @ (market days)"}
    net = osm_network(*grid(), [("only_left_turn", 11012, 12, 777), (timed, 11012, 12, 12022)])
    assert allows(net, 11, 12, 22)
    assert sorted(net.skipped.values()) == [1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_bans_agree_with_a_scan(seed):
    rng = random.Random(seed)
    nodes, ways = grid(3)
    streets = nx.Graph(list(ways.values()))

    def walk(size):
        path = [rng.choice(list(nodes))]
        while len(path) < size:
            path.append(rng.choice([node for node in streets[path[-1]] if node not in path[-2:]]))
        return path

    bans = [walk(rng.choice([3, 4, 4, 5])) for _ in range(14)]
    bans = [path for path in bans if len(set(path)) == len(path)]
    restrictions = []
    for path in bans:
        first, *via, last = (1000 * min(pair) + max(pair) for pair in pairwise(path))
        restrictions.append(("no_entry", first, via or path[1], last))
    net = osm_network(nodes, ways, restrictions)
    link = net.links.set_index(["u", "v"])["link_id"].to_dict()
    for path in (walk(6) for _ in range(60)):
        hit = any(path[i : i + len(ban)] == ban for ban in bans for i in range(len(path)))
        assert drivable(net, [link[pair] for pair in pairwise(path)]) != hit


def test_barrier_in_the_middle_of_a_way_blocks_it():
    nodes = {1: (0, 0), 2: (50, 0, {"barrier": "bollard"}), 3: (100, 0)}
    net = osm_network(nodes, {10: [1, 2, 3]})
    assert not allows(net, 1, 2, 3)
    assert allows(net, 1, 2, 1)
    assert not nx.has_path(net.to_networkx(), 1, 3)


def test_destination_road_serves_its_own_traffic_only():
    nodes, ways = grid()
    ways[12013] = ([12, 13], {"access": "destination"})
    net = osm_network(nodes, ways)
    assert allows(net, 11, 12, 13)
    assert allows(net, 12, 13, 14)
    assert not allows(net, 11, 12, 13, 14)


def test_public_roads_behind_a_private_one_stay_reachable():
    nodes, ways = grid()
    nodes |= {50: (-100, 0), 51: (-200, 0)}
    net = osm_network(nodes, ways | {7: ([1, 50], {"access": "private"}), 8: [50, 51]})
    assert allows(net, 2, 1, 50, 51)
    assert allows(net, 51, 50, 1, 2)
    assert net.info().islands == 0


def test_turning_twice_on_a_crossover_does_not_shake_off_its_ban():
    net = osm_network(*grid(), [("no_u_turn", 11012, [12022], 21022)])
    assert not allows(net, 11, 12, 22, 12, 22, 21)
    assert allows(net, 2, 12, 22, 12)


@pytest.mark.parametrize("kind", ["turning_circle", "turning_loop", "mini_roundabout"])
def test_a_turning_place_in_mid_road_is_a_place_to_turn(kind):
    nodes = {1: (0, 0), 2: (100, 0, {"highway": kind}), 3: (200, 0), 4: (300, 0)}
    net = osm_network(nodes, {10: [1, 2, 3], 11: [3, 4]})
    assert allows(net, 1, 2, 1)
    assert not allows(net, 2, 3, 2)


def test_turning_back_where_carriageways_merge_costs_a_u_turn():
    nodes = {1: (-100, -20), 2: (0, 0), 3: (-100, 20), 4: (100, 0)}
    one_way = {"oneway": "yes"}
    net = osm_network(nodes, {10: ([1, 2], one_way), 11: ([2, 3], one_way), 12: [2, 4]})
    assert turn(net, 1, 2, 3).cost_s == pytest.approx(turn(net, 4, 2, 4).cost_s, abs=0.2)


@pytest.mark.parametrize("side", [1, -1])
def test_an_exit_behind_a_roundabouts_entry_is_reached_by_going_round(side):
    ring = {1: (0, -20), 2: (20 * side, 0), 3: (0, 20), 4: (-20 * side, 0)}
    arms = {5: (0, -100), 6: (-40 * side, -100), 7: (40 * side, -100), 8: (0, 100)}
    ways = {10: ([1, 2, 3, 4, 1], {"junction": "roundabout"}), 8: [3, 8]}
    net = osm_network(ring | arms, ways | {node: [1, node] for node in (5, 6, 7)})
    assert [allows(net, 5, 1, node) for node in (5, 6, 7)] == [False, False, True]
    assert allows(net, 5, 1, 3, 1, 6)


def test_a_sign_that_points_into_a_closed_road_binds_no_one():
    nodes, ways = grid()
    ways[12013] = ([12, 13], {"construction": "yes"})
    assert allows(osm_network(nodes, ways, [("only_straight_on", 11012, 12, 12013)]), 11, 12, 22)
