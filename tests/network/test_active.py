"""Networks for bikes and for walkers."""

import math

import pytest

import geoengine as ge
from tests.builders import lonlat, osm_network, osm_xml

# A direct way from 1 to 2 with a way in at each end, and another way round by 3, 15% longer.
NODES = {1: (0, 0), 2: (1000, 0), 3: (500, 284), 8: (-100, 0), 9: (1100, 0)}
EAST, WEST = (lonlat(-50, 0), lonlat(1050, 0)), (lonlat(1050, 0), lonlat(-50, 0))


def town(network_type, direct, round_about=None):
    ways = {1: ([1, 2], direct), 2: ([1, 3, 2], round_about or {}), 8: [8, 1], 9: [2, 9]}
    return osm_network(NODES, ways, network_type=network_type)


def way_taken(network, trip):
    (_, way, _) = network.links["osm_way_id"][ge.Planner(network).route(*trip).link_ids]
    return way


@pytest.mark.parametrize(
    ("direct", "way"),
    [
        ({"highway": "primary"}, 2),
        ({"highway": "primary", "cycleway": "lane"}, 1),
        ({"highway": "primary", "maxspeed": "30"}, 1),
        ({"surface": "cobblestone"}, 2),
        ({"highway": "footway"}, 2),
        ({"highway": "footway", "bicycle": "yes"}, 2),
        ({"highway": "path", "bicycle": "designated"}, 1),
        ({"highway": "steps"}, 2),
    ],
)
def test_bikes_like_quiet_smooth_ways(direct, way):
    assert way_taken(town("bike", direct), EAST) == way


def test_bikes_ride_against_a_one_way_only_on_a_contraflow_lane():
    assert way_taken(town("bike", {"oneway": "yes"}), WEST) == 2
    assert way_taken(town("bike", {"oneway": "yes", "cycleway:left": "opposite_lane"}), WEST) == 1


def test_a_bike_is_pushed_where_that_is_the_only_way():
    network = town("bike", {"highway": "pedestrian"}, {"bicycle": "no"})
    links = network.links.iloc[ge.Planner(network).route(*EAST).link_ids]
    assert links["pushed"].tolist() == [False, True, False]
    assert links["speed_kph"].tolist() == [15, 4, 15]


def test_walkers_ignore_one_ways_and_turn_bans():
    ways = {1: ([1, 2], {"oneway": "-1"}), 8: [8, 1], 9: [2, 9]}
    network = osm_network(NODES, ways, [("no_straight_on", 8, 1, 1)], network_type="walk")
    assert ge.Planner(network).route(*EAST).duration_s == pytest.approx(1100 / 5 * 3.6, abs=0.1)


@pytest.mark.parametrize("network_type", ["bike", "walk"])
def test_a_passenger_ferry_takes_its_time(network_type):
    ferry = {"highway": "", "route": "ferry", "foot": "yes", "duration": "00:02"}
    links = town(network_type, ferry).links
    assert links.query("road_class == 'ferry'")["cost_s"].tolist() == [120, 120]
    assert "ferry" not in set(town("drive", ferry).links["road_class"])


SQUARE = {1: (0, 0), 2: (100, 0), 3: (100, 100), 4: (0, 100), 8: (-50, 0), 9: (150, 100)}
ACROSS = (lonlat(0, 0), lonlat(100, 100))


def test_a_square_is_crossed_straight():
    ways = {1: ([1, 2, 3, 4, 1], {"highway": "pedestrian", "area": "yes"}), 8: [8, 1], 9: [3, 9]}
    route = ge.Planner(osm_network(SQUARE, ways, network_type="walk")).route(*ACROSS)
    assert route.distance_m == pytest.approx(100 * math.sqrt(2), abs=0.1)


def test_a_square_with_a_fountain_is_crossed_round_it(tmp_path):
    nodes = SQUARE | {11: (40, 40), 12: (60, 40), 13: (60, 60), 14: (40, 60)}
    bare = {"highway": ""}
    ways = {1: ([1, 2, 3], bare), 2: ([3, 4, 1], bare), 3: ([11, 12, 13, 14, 11], bare)}
    members = "".join(f'<member type="way" ref="{way}" role=""/>' for way in ways)
    tags = '<tag k="type" v="multipolygon"/><tag k="highway" v="pedestrian"/>'
    text = osm_xml(nodes, ways | {8: [8, 1], 9: [3, 9]})
    path = tmp_path / "square.osm"
    path.write_text(text.replace("</osm>", f'<relation id="1">{members}{tags}</relation></osm>'))
    route = ge.Planner(ge.Network.from_osm(path, network_type="walk")).route(*ACROSS)
    assert route.distance_m == pytest.approx(2 * math.hypot(60, 40), abs=0.1)


def test_a_car_park_that_no_way_touches_is_left_out():
    ways = {1: ([1, 2, 3, 4, 1], {"highway": "", "amenity": "parking"}), 8: [8, 9]}
    assert set(osm_network(SQUARE, ways, network_type="walk").links["osm_way_id"]) == {8}


def test_the_type_is_saved_and_survives_networkx(run, tmp_path):
    (tmp_path / "a.osm").write_text(osm_xml(NODES, {1: ([1, 2], {"oneway": "yes"})}))
    run("build", tmp_path / "a.osm", "-o", tmp_path / "a.net", "--network-type", "bike")
    network = ge.Network.load(tmp_path / "a.net")
    again = ge.Network.from_networkx(network.to_networkx())
    assert (again.network_type, again.links["pushed"].tolist()) == ("bike", [False, True])


def test_a_vehicle_must_fit_its_network():
    with pytest.raises(ge.InputError, match="car needs a drive network, and this is a walk"):
        ge.Planner(town("walk", {}), vehicle="car")
    with pytest.raises(ge.InputError, match="network_type: expected drive, bike or walk"):
        town("all", {})
