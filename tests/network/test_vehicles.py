"""Cars, taxis, buses and trucks on one network."""

import random
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import geoengine as ge
from geoengine.planner.vehicle_costs import vehicle_costs
from geoengine.routing.costs import tagged_costs
from tests.builders import grid, lonlat, osm_network

# A direct road from 1 to 2 with a road in at each end, and a long way round by 3.
NODES = {1: (0, 0), 5: (500, 0), 2: (1000, 0), 3: (500, 900), 8: (-100, 0), 9: (1100, 0)}
TRIP = lonlat(-50, 0), lonlat(1050, 0)
KINDS = ("car", "taxi", "bus", "truck")


def town(direct=None, midway=None, restrictions=()):
    ways = {1: ([1, 5, 2], direct or {}), 2: [1, 3, 2], 8: [8, 1], 9: [2, 9]}
    return osm_network(NODES | {5: (500, 0, midway or {})}, ways, restrictions)


def goes_direct(network, vehicle):
    return ge.Planner(network, vehicle=vehicle).route(*TRIP).distance_m < 1200


def who_goes_direct(network):
    return " ".join(kind for kind in KINDS if goes_direct(network, kind))


@pytest.mark.parametrize(
    ("tags", "who"),
    [
        ({"motor_vehicle": "no", "psv": "yes"}, "taxi bus"),
        ({"highway": "busway"}, "bus"),
        ({"oneway": "-1", "oneway:taxi": "no"}, "taxi"),
        ({"maxheight": "3.5"}, "car taxi bus"),
        ({"hgv": "destination"}, "car taxi bus"),
        ({"motor_vehicle": "destination", "bus": "yes"}, "bus"),
        ({"highway": "service", "service": "parking_aisle", "maxspeed": "50"}, ""),
        ({"construction": "yes"}, ""),
        ({"oneway": "reversible"}, ""),
    ],
)
def test_each_vehicle_keeps_to_its_roads(tags, who):
    network = town(tags)
    assert who_goes_direct(network) == who
    assert 1 in set(network.links["osm_way_id"])


@pytest.mark.parametrize(
    ("tags", "who"),
    [
        ({"barrier": "bollard", "psv": "yes"}, "taxi bus"),
        ({"barrier": "bollard", "access": "private"}, ""),
        ({"barrier": "gate", "locked": "yes"}, ""),
        ({"barrier": "bus_trap"}, "bus"),
        ({"barrier": "height_restrictor", "maxheight": "2.2"}, "car taxi"),
        ({"barrier": "entrance", "maxwidth:physical": "2.3"}, "car taxi"),
        ({"highway": "crossing", "access": "no"}, "car taxi bus truck"),
    ],
)
def test_each_vehicle_keeps_to_its_barriers(tags, who):
    assert who_goes_direct(town(midway=tags)) == who


@pytest.mark.parametrize(
    ("tags", "who"),
    [
        ({"restriction": "no_straight_on", "except": "psv"}, "taxi bus"),
        ({"restriction:hgv": "no_straight_on"}, "car taxi bus"),
        ({"type": "restriction:hgv", "restriction": "no_straight_on"}, "car taxi bus"),
        ({"restriction:conditional": "no_straight_on @ (weight > 7.5)"}, "car taxi"),
    ],
)
def test_each_vehicle_keeps_to_its_turns(tags, who):
    # Turning round on the other road would be the quickest way to dodge the ban.
    back = ("no_u_turn", 2, 1, 2), ("no_entry", 2, 1, 1)
    assert who_goes_direct(town(restrictions=[(tags, 8, 1, 1), *back])) == who


def test_a_private_gate_admits_those_with_no_other_way():
    gate = {"barrier": "gate", "access": "private"}
    network = osm_network(NODES | {5: (500, 0, gate)}, {1: [8, 1, 5, 2, 9]})
    assert goes_direct(network, "car")


def test_a_vehicles_own_size_decides():
    network = town({"maxheight": "3.5", "maxweight": "10"})
    assert goes_direct(network, ge.Vehicle("truck", weight_t=7.5, height_m=3.4))
    assert not goes_direct(network, ge.Vehicle("truck", weight_t=7.5, height_m=3.6))
    assert not goes_direct(network, "truck, weight_t=12, height_m=3.4")


def test_a_truck_delivers_past_a_sign_for_access_when_a_low_bridge_leaves_no_other_way():
    ways = {1: ([1, 2], {"maxheight": "3"}), 2: ([1, 3, 2], {"hgv": "destination"})}
    network = osm_network(NODES, ways | {8: [8, 1], 9: [2, 9]})
    assert ge.Planner(network, vehicle="truck").route(*TRIP).distance_m > 2000


def test_top_speed_and_limits_for_a_kind_hold():
    network = town({"highway": "motorway", "maxspeed": "130", "maxspeed:hgv": "60"})
    trip = lonlat(0, 0), lonlat(1000, 0)
    vehicles = ["car", "bus", "truck", ge.Vehicle(top_speed_kph=45)]
    kph = [3600 / ge.Planner(network, vehicle=each).route(*trip).duration_s for each in vehicles]
    assert kph == pytest.approx([104, 100, 60, 45], abs=0.1)


def test_learned_costs_are_never_quicker_than_the_top_speed_and_keep_their_peak(helsinki):
    links, rng = helsinki.graph.links, np.random.default_rng(0)
    costs = tagged_costs(links, helsinki.graph.turns)
    costs = costs._replace(
        weights=rng.dirichlet([1, 1], len(links.tail)).astype(np.float32),
        curves=rng.uniform(0.6, 1.8, (len(costs.curves), 2)).astype(np.float32),
    )
    access = helsinki.access(ge.Vehicle(top_speed_kph=25))
    usual_s, own_s = (
        (each.link_s[:, None] * (each.weights @ each.curves[::9].T))[access.is_open]
        for each in (costs, vehicle_costs(costs, access, links.length_m))
    )
    least_s = 3.6 * links.length_m[access.is_open, None] / 25
    assert (own_s >= 0.9999 * np.maximum(usual_s, least_s)).all()
    assert (own_s <= 1.0001 * np.maximum(costs.link_s[access.is_open, None] * 1.8, least_s)).all()


def test_another_vehicle_keeps_the_scenario():
    network = town({"access": "psv"})
    planner = ge.Planner(network).with_scenario(closed={"osm_way_id": [2]})
    assert planner.with_vehicle("taxi").route(*TRIP).distance_m < 1200
    slow = planner.with_scenario(slowed={"osm_way_id": [1]}, slow_factor=9).with_vehicle("bus")
    assert slow.route(*TRIP).duration_s > 9 * 3600 / 25


@pytest.mark.parametrize("seed", range(3))
def test_routes_agree_with_dijkstra_on_each_vehicles_own_map(seed):
    rng, (nodes, ways) = random.Random(seed), grid(5)
    signs = [
        ({}, KINDS), ({}, KINDS), ({}, KINDS), ({"access": "psv"}, ("taxi", "bus")),
        ({"hgv": "no"}, KINDS[:3]), ({"maxweight": "5"}, KINDS[:2]), ({"access": "no"}, ()),
    ]  # fmt: skip
    drawn = {way: rng.choice(signs) for way in ways}
    network = osm_network(nodes, {way: (ways[way], drawn[way][0]) for way in ways})
    for kind in KINDS:
        own = nx.Graph([ends for way, ends in ways.items() if kind in drawn[way][1]])
        places, hops = [lonlat(*nodes[node]) for node in own], nx.floyd_warshall_numpy(own)
        planner = ge.Planner(network, vehicle=kind, prefer_connected=False)
        found_m = np.nan_to_num(planner.matrix(places, shortest=True).distances_m, nan=np.inf)
        assert found_m == pytest.approx(200 * hops, abs=0.5)


def test_timed_rules_are_listed_for_those_whom_they_bind():
    tags = {"motor_vehicle:conditional": "no @ (22:00-06:00)", "psv": "yes"}
    sign = {"restriction": "no_left_turn", "hour_on": "07:00", "hour_off": "09:00"}
    network = town(tags | {"maxspeed:conditional": "10 @ wet"}, restrictions=[(sign, 8, 1, 2)])
    car, taxi = (network.access(kind).timed for kind in KINDS[:2])
    direct = network.links.query("osm_way_id == 1")["link_id"].tolist()
    assert (car.closed_link.tolist(), len(taxi.closed_link)) == (direct, 0)
    assert (taxi.limit_link.tolist(), taxi.limit_kph.tolist()) == (direct, [10, 10])
    assert network.turns["to_link"][car.banned_turn].tolist() == network.links.query(
        "osm_way_id == 2 and u == 1"
    )["link_id"].tolist()  # fmt: skip


def test_a_condition_that_cannot_be_read_is_counted_and_marked():
    network = town({"access:conditional": "no @ (on market days)"})
    assert network.skipped == {"conditions not understood (never in force)": 1}
    marked = network.links.query("unreadable")
    assert set(marked["osm_way_id"]) == {1}
    assert set(marked["conditional"]) == {"access:conditional=no @ (on market days)"}


def test_the_links_table_builds_the_same_access_again():
    network = town({"motor_vehicle": "no", "psv": "yes", "maxheight": "3"})
    columns = [*KINDS, "max_height_m", "restricted"]
    assert ge.Network.from_lines(network.links).links[columns].equals(network.links[columns])


def test_a_network_of_format_1_serves_cars_only(tmp_path):
    old = ge.Network.load(Path(__file__).parents[1] / "product/formats/1/town.net")
    old.save(tmp_path / "again.net")
    for network in (old, ge.Network.load(tmp_path / "again.net")):
        assert network.links["car"].all()
        assert ge.Planner(network, vehicle="car").vehicle == ge.Vehicle()
        with pytest.raises(ge.InputError, match="build it again"):
            ge.Planner(network, vehicle="taxi")


def test_the_command_takes_a_vehicle(run, tmp_path):
    town({"maxheight": "3.5"}).save(tmp_path / "a.net")
    places = [",".join(map(str, place)) for place in TRIP]
    trip = ["route", tmp_path / "a.net", "--from", places[0], "--to", places[1], "--vehicle"]
    assert run(*trip, "truck,height_m=3.4").out == run(*trip, "car").out != run(*trip, "truck").out


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("lorry", "expected car, taxi, bus, truck, bike or walk"),
        ("truck,weight_t=7500", "weight_t: must be above 0 and at most 500"),
        ("truck,height=3", "cannot read 'height=3'"),
        (7.5, "expected a name or a Vehicle"),
    ],
)
def test_a_wrong_vehicle_is_named(given, cause):
    with pytest.raises(ge.InputError, match=cause):
        ge.Vehicle.of(given)


def test_a_vehicle_reads_back_from_its_text():
    vehicle = ge.Vehicle("truck", weight_t=7.5, axle_load_t=4, hazmat=True)
    assert ge.Vehicle.of(str(vehicle)) == vehicle
