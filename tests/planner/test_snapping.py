import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from tests.builders import grid, link_ids, lonlat, metres, osm_network

ONE_WAY = {"oneway": "yes"}


@pytest.fixture(scope="module")
def outskirts():
    """A town with a gated yard to its south, a one-way road in from the west and one out east."""
    nodes, ways = grid(3)
    nodes |= {90: (200, -50, {"barrier": "bollard"}), 91: (200, -150), 92: (-300, 0), 93: (700, 0)}
    ways |= {90: [2, 90, 91], 92: ([92, 1], ONE_WAY), 93: ([3, 93], ONE_WAY)}
    return osm_network(nodes, ways)


def at(waypoint):
    return pytest.approx(metres(waypoint.lon, waypoint.lat), abs=0.1)


def test_a_place_behind_a_barrier_moves_to_a_connected_road_and_says_how_far(outskirts):
    origin = ge.Planner(outskirts).route(lonlat(200, -140), lonlat(0, 300)).waypoints[0]
    assert at(origin) == (200, -50)
    assert origin.distance_m == pytest.approx(90, abs=0.1)


def test_the_preference_for_connected_roads_can_be_switched_off(outskirts):
    planner = ge.Planner(outskirts, prefer_connected=False)
    with pytest.raises(ge.NoRouteError, match=r"origin .* to destination .* no legal route"):
        planner.route(lonlat(200, -140), lonlat(0, 300))
    assert planner.route(lonlat(200, -140), lonlat(200, -100)).distance_m == pytest.approx(
        40, abs=0.1
    )
    with pytest.raises(ge.NoRouteError):
        ge.Planner(outskirts).route(
            ge.Place(*lonlat(200, -140), prefer_connected=False), lonlat(0, 0)
        )


def test_a_one_way_stub_is_kept_where_it_can_be_used(outskirts):
    planner, west, east = ge.Planner(outskirts), lonlat(-200, 0), lonlat(600, 0)
    assert planner.route(west, east).distance_m == pytest.approx(800, abs=0.1)
    assert [at(each) for each in planner.route(east, west).waypoints] == [(400, 0), (0, 0)]
    assert planner.matrix([west, east]).durations_s.diagonal().tolist() == [0, 0]


def test_closures_affect_snapping(town, planner):
    shut = planner.with_scenario(closed={"osm_way_id": [1002]})
    origin = shut.route(lonlat(60, 1), lonlat(400, 400)).waypoints[0]
    assert at(origin) == (0, 1)

    corner = planner.with_scenario(closed={"osm_way_id": [2003, 2012, 1011]})
    assert corner.route(lonlat(100, 0), lonlat(400, 400)).waypoints[0].distance_m > 100

    one_way = planner.with_scenario(closed=link_ids(town, 1, 2))
    assert one_way.route(lonlat(100, 0), lonlat(200, 50)).link_ids[0] == link_ids(town, 2, 1)[0]
    assert one_way.nearest(lonlat(50, 0))[0].offset_m == pytest.approx(150, abs=0.1)


def test_with_every_road_closed_nothing_snaps(town, planner):
    shut = planner.with_scenario(closed=town.links)
    with pytest.raises(ge.OffNetworkError, match="no open road within 500 m"):
        shut.route(lonlat(0, 0), lonlat(200, 0))


def test_a_far_place_is_an_error_that_can_be_lifted(town, planner):
    with pytest.raises(ge.OffNetworkError, match=r"destination .* more than 500 m"):
        planner.route(lonlat(0, 0), lonlat(-600, 0))
    route = ge.Planner(town, snap_radius_m=np.inf).route(lonlat(100, 0), lonlat(-60_000, 0))
    assert route.waypoints[1].distance_m == pytest.approx(60_000, rel=0.01)
    with pytest.raises(ge.OffNetworkError, match="10 m"):
        planner.route(ge.Place(*lonlat(100, 20), snap_radius_m=10), lonlat(0, 0))


def test_swapped_coordinates_are_named(planner):
    with pytest.raises(ge.OffNetworkError, match=r"via point 1 .* swapped"):
        planner.route(lonlat(0, 0), lonlat(200, 0), via=[lonlat(200, 200)[::-1]])


@pytest.mark.parametrize(
    "place", [None, "24.9,60.1", (1, 2, 3), ("a", "b"), (np.nan, 60), (1e9, 1e9), 7]
)
def test_what_is_no_place_is_refused(planner, place):
    with pytest.raises(ge.InputError, match="origin"):
        planner.route(place, lonlat(0, 0))


def test_every_form_of_a_place_gives_the_same_route(planner):
    lon, lat = lonlat(130, 5)
    table = pd.DataFrame({"lon": [lon], "lat": [lat]})
    layer = gpd.GeoDataFrame(geometry=[shapely.Point(lon, lat)], crs=4326).to_crs(3067)
    forms = [[lon, lat], np.array([lon, lat]), shapely.Point(lon, lat), ge.Place(lon, lat)]
    forms += [table, table.iloc[0], next(table.itertuples()), layer, layer.geometry]
    expected_s = planner.route((lon, lat), lonlat(600, 600)).duration_s
    for form in forms:
        assert planner.route(form, lonlat(600, 600)).duration_s == pytest.approx(
            expected_s, abs=1e-3
        )


def test_kerb_side_arrival(town, planner):
    north_side, (eastwards, westwards) = lonlat(300, 205), link_ids(town, 12, 13, 12)
    last = {
        approach: planner.route(lonlat(0, 200), ge.Place(*north_side, approach=approach)).link_ids[
            -1
        ]
        for approach in ("any", "kerb", "opposite")
    }
    assert last == {"any": eastwards, "kerb": westwards, "opposite": eastwards}

    table = pd.DataFrame([north_side] * 2, columns=["lon", "lat"]).assign(approach=[None, "kerb"])
    free_s, kerb_s = planner.matrix([lonlat(0, 200)], table).durations_s[0]
    assert kerb_s > free_s


def test_the_kerb_is_on_the_left_in_london():
    def place(x, y):
        return -0.1 + x / 69_400, 51.5 + y / 111_200

    london = osm_network(*grid(3), place=place)
    route = ge.Planner(london).route(place(0, 200), ge.Place(*place(300, 205), approach="kerb"))
    assert route.link_ids[-1] == link_ids(london, 12, 13)[0]


def test_a_bearing_chooses_the_road_and_the_direction(town, planner):
    def first_link(bearing_deg):
        origin = ge.Place(*lonlat(220, 202), bearing_deg=bearing_deg, bearing_range_deg=20)
        return planner.route(origin, lonlat(800, 800)).link_ids[0]

    assert first_link(270) == link_ids(town, 13, 12)[0]
    assert first_link(355) == link_ids(town, 12, 22)[0]
    with pytest.raises(ge.OffNetworkError, match="heading 45 degrees"):
        first_link(45)


def test_nearest_lists_roads_by_distance(planner):
    found = planner.nearest(lonlat(230, 210), count=2)
    assert [each.distance_m for each in found] == pytest.approx([10, 30], abs=0.1)


def test_snapped_places_are_snapped_again_by_another_planner(planner):
    places = [lonlat(60, 1), lonlat(400, 400), lonlat(9000, 0)]
    snapped, shut = planner.snap(places), planner.with_scenario(closed={"osm_way_id": 1002})
    np.testing.assert_array_equal(shut.matrix(snapped).durations_s, shut.matrix(places).durations_s)
    frame = snapped[[2, 0]].to_frame()
    assert frame["id"].tolist() == [2, 0]
    assert frame["reason"].notna().tolist() == frame["link_id"].isna().tolist() == [True, False]


def test_routes_cross_the_180th_meridian():
    def place(x, y):
        return (179.998 + x / 106_000 + 180) % 360 - 180, -16.8 + y / 110_600

    planner = ge.Planner(osm_network(*grid(3), place=place))
    assert planner.route(place(10, 0), place(390, 0)).distance_m == pytest.approx(380, rel=0.01)
    assert planner.matrix([place(10, 0)], [place(390, 0)]).distances_m == pytest.approx(
        380, rel=0.01
    )


@pytest.mark.parametrize(
    "tags", [{"tunnel": "yes"}, {"highway": "", "route": "ferry", "motorcar": "yes"}]
)
def test_a_place_keeps_off_a_ferry_and_joins_a_tunnel_only_from_its_line(tags):
    nodes = {1: (0, 0), 2: (600, 0), 3: (0, 60), 4: (600, 60)}
    planner = ge.Planner(osm_network(nodes, {1: ([1, 2], tags), 2: [1, 3, 4, 2]}))
    beside, on_it = (planner.route(lonlat(300, y), lonlat(0, 30)).waypoints[0] for y in (5, 0))
    assert at(beside) == (300, 60)
    assert at(on_it) == (300, 0 if "tunnel" in tags else 60)
    nothing_else = ge.Place(*lonlat(300, 5), snap_radius_m=20)
    assert at(planner.route(nothing_else, lonlat(0, 30)).waypoints[0]) == (300, 0)


def test_one_position_with_opposite_bearings_turns_round(planner):
    east, west, either = (ge.Place(*lonlat(300, 200), bearing_deg=deg) for deg in (90, 270, None))
    assert planner.route(east, west).distance_m == pytest.approx(200, abs=0.5)
    assert planner.matrix([east, west, either]).distances_m.round(-1).tolist() == [
        [0, 200, 0],
        [200, 0, 0],
        [0, 0, 0],
    ]
