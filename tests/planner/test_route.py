import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import combinations

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

import geoengine as ge
from tests.builders import START, grid, lonlat, osm_network
from tests.routing import oracle

A, B = lonlat(50, 0), lonlat(800, 730)


@pytest.fixture(scope="module")
def block():
    """One square of 200 m a side, one-way anticlockwise."""
    nodes, _ = grid(2)
    return ge.Planner(osm_network(nodes, {1: ([1, 2, 12, 11, 1], {"oneway": "yes"})}))


@pytest.mark.parametrize("gap_m", [0.05, 1, 60])
def test_a_target_behind_on_a_one_way_means_going_round(block, gap_m):
    ends = [lonlat(70, 0), lonlat(70 + gap_m, 0)]
    assert block.route(*ends).distance_m == pytest.approx(gap_m, abs=0.02)
    assert block.route(*ends[::-1]).distance_m == pytest.approx(800 - gap_m, abs=0.1)
    expected = [[0, block.route(*ends).duration_s], [block.route(*ends[::-1]).duration_s, 0]]
    assert block.matrix(ends).durations_s.tolist() == expected


@pytest.mark.parametrize("depart", [None, START])
@pytest.mark.parametrize("gap_m", [0.05, 60])
def test_close_places_on_a_two_way_road_are_close_both_ways(timed, gap_m, depart):
    ends = [lonlat(70, 0), lonlat(70 + gap_m, 0)]
    for pair in (ends, ends[::-1]):
        route = timed.route(*pair, depart=depart)
        assert route.distance_m == pytest.approx(gap_m, abs=0.02)
        assert 0 < route.duration_s < 20


@pytest.mark.parametrize("place", [lonlat(70, 30), lonlat(200, 200)])
def test_a_place_to_itself_is_exactly_zero(block, learned, place):
    for planner in (block, learned):
        route = planner.route(place, place, depart=START)
        assert (route.duration_s, route.distance_m, route.geometry.length) == (0, 0, 0)
        assert route.links.empty
    assert route.eta.p90_s == 0


def test_no_turn_is_charged_at_a_node_where_a_route_starts_or_ends(town, planner):
    for end in (lonlat(400, 200), lonlat(200, 400), lonlat(0, 200), lonlat(200, 0)):
        route = planner.route(lonlat(200, 200), end)
        (link,) = route.link_ids
        assert route.duration_s == pytest.approx(town.graph.links.cost_s[link], abs=1e-3)


def test_the_line_and_the_links_are_cut_at_the_places(timed):
    route = timed.route(A, B, depart=START)
    length_m, links = pyproj.Geod(ellps="WGS84").geometry_length, route.links
    assert length_m(route.geometry) == pytest.approx(route.distance_m, abs=0.05)
    np.testing.assert_allclose(route.coordinates[[0, -1]], [A, B], atol=1e-6)
    np.testing.assert_allclose(links.geometry.map(length_m), links["distance_m"], atol=0.01)
    assert links["v"].tolist()[:-1] == links["u"].tolist()[1:]
    assert links["duration_s"].sum() == route.duration_s
    assert links["enter_time"].iloc[0] == START


def test_via_points_chain_the_legs_by_the_clock(timed):
    stops = [A, lonlat(700, 0), lonlat(0, 500), B]
    route = timed.route(A, B, via=stops[1:3], depart=START)
    time = START
    for leg, origin, destination in zip(route.legs, stops, stops[1:], strict=False):
        alone = timed.route(origin, destination, depart=time)
        assert leg.duration_s == pytest.approx(alone.duration_s, abs=0.002)
        time = alone.arrive
    assert route.duration_s == sum(leg.duration_s for leg in route.legs)
    assert [each.place[:2] for each in route.waypoints] == stops
    assert route.links["leg"].unique().tolist() == [0, 1, 2]

    back = timed.route(A, B, via=stops[1:3], arrive=route.arrive)
    assert back.depart.timestamp() == pytest.approx(START.timestamp(), abs=0.01)


def test_shortest_and_fastest_differ():
    nodes = {1: (0, 0), 2: (1000, 0), 3: (500, 300)}
    ways = {1: ([1, 2], {"maxspeed": "10"}), 2: ([1, 3, 2], {"maxspeed": "80"})}
    planner, ends = ge.Planner(osm_network(nodes, ways)), (lonlat(0, 0), lonlat(1000, 0))
    fastest, shortest = planner.route(*ends), planner.route(*ends, shortest=True)
    assert shortest.distance_m == pytest.approx(1000, abs=0.1)
    assert shortest.duration_s > 3 * fastest.duration_s


def test_times_are_local_and_hold_across_a_clock_change(timed):
    assert timed.route(A, B, depart="2024-09-02 08:00").depart == START
    assert timed.route(A, B, depart="2024-09-02T05:00Z").depart.hour == 8
    route = timed.route(A, B, depart="2024-03-31 02:59")
    assert (route.arrive.hour, route.arrive.utcoffset()) == (4, timedelta(hours=3))
    assert route.arrive.timestamp() - route.depart.timestamp() == pytest.approx(
        route.duration_s, abs=1e-5
    )
    with pytest.raises(ge.InputError, match="does not occur"):
        timed.route(A, B, depart="2024-03-31 03:30")


def test_the_rush_hour_is_slower(timed):
    peak, night = (timed.route(A, B, depart=f"2024-09-02 {hour}") for hour in ("08:30", "03:00"))
    assert peak.duration_s > 1.15 * night.duration_s


def test_a_result_states_its_rain_and_rain_counts_without_a_model(planner):
    dry, wet = planner.route(A, B), planner.route(A, B, rain_mm_h=10)
    assert (dry.rain, dry.rain_mm_h, wet.rain, wet.rain_mm_h) == ("dry", 0, "10 mm/h", 10)
    assert wet.duration_s == pytest.approx(1.055 * dry.duration_s, rel=1e-4)


def test_a_rain_table_must_cover_the_whole_trip(timed):
    rain = pd.DataFrame({"time": [START, START + timedelta(hours=1)], "rain_mm": 6.0})
    steady = timed.route(A, B, depart=START, rain_mm_h=6)
    assert timed.route(A, B, depart=START, rain=rain).duration_s == steady.duration_s
    for when in (
        {"depart": "2024-09-02 08:59"},
        {"arrive": "2024-09-02 07:01"},
        {"depart": "2025-01-01"},
    ):
        with pytest.raises(ge.InputError, match="does not cover"):
            timed.route(A, B, rain=rain, **when)
    with pytest.raises(ge.InputError, match="needs a time"):
        timed.route(A, B, rain=rain)


@pytest.mark.parametrize(
    "options",
    [
        {"depart": START, "arrive": START},
        {"depart": "soon"},
        {"rain_mm_h": -1},
        {"rain_mm_h": np.nan},
        {"rain_mm_h": 1, "rain": 2},
        {"via": [A] * 1001},
        {"via": "here"},
    ],
)
def test_bad_options_are_refused_by_name(planner, options):
    with pytest.raises(ge.InputError, match=next(iter(options))):
        planner.route(A, B, **options)


def test_the_eta_needs_a_model_and_a_time(planner, learned):
    assert planner.route(A, B, depart=START).eta is None
    assert learned.route(A, B).eta is None
    route = learned.route(A, B, depart=START)
    assert route.eta.p10_s < route.eta.p50_s < route.eta.p90_s
    assert route.eta.p50_s == pytest.approx(route.duration_s, rel=0.3)
    assert json.loads(json.dumps(route.to_dict()))["eta"]["p50_s"] == route.eta.p50_s


def test_a_model_of_another_network_is_refused(helsinki, learned):
    with pytest.raises(ge.InputError, match="network"):
        ge.Planner(helsinki, learned.model)


def test_live_trips_change_the_route_and_then_fade(town, learned):
    now = START + timedelta(days=7, hours=4)
    usual = learned.route(lonlat(0, 400), lonlat(800, 400), depart=now)
    beside = [learned.route(lonlat(0, y), lonlat(800, y), depart=now) for y in (200, 600)]
    jam = pd.DataFrame(
        {
            "trip_id": range(60),
            "depart": now - timedelta(seconds=5 * usual.duration_s + 30),
            "links": [route.link_ids.tolist() for route in (usual, *beside)] * 20,
            "duration_s": [5 * usual.duration_s, *(route.duration_s for route in beside)] * 20,
        }
    )
    live, ends = learned.with_live(matched=jam, now=now), [each.place for each in usual.waypoints]
    assert live.route(*ends).depart == now
    assert live.route(*ends).link_ids.tolist() != usual.link_ids.tolist()
    assert live.route(*ends).eta.p50_s > usual.eta.p50_s
    later = now + timedelta(days=1)
    assert (
        live.route(*ends, depart=later).duration_s == learned.route(*ends, depart=later).duration_s
    )
    with pytest.raises(ge.InputError, match="needs a model"):
        ge.Planner(town).with_live(matched=jam, now=now)


@pytest.mark.parametrize("options", [{}, {"depart": START}, {"arrive": START}, {"shortest": True}])
def test_alternatives_differ_and_cost_little_more(timed, options):
    routes = timed.alternatives(A, B, count=3, **options)
    assert len(routes) >= 3
    assert routes[0].duration_s == timed.route(A, B, **options).duration_s
    costs = [each.distance_m if "shortest" in options else each.duration_s for each in routes]
    assert costs == sorted(costs)
    assert costs[-1] <= 1.35 * costs[0]
    for route in routes:
        assert oracle.is_legal(timed.network, route.link_ids)
        assert route.link_durations_s.sum() == route.duration_s
        np.testing.assert_allclose(route.coordinates[[0, -1]], [A, B], atol=1e-6)
    for one, other in combinations(routes, 2):
        shared = one.links[one.links["link_id"].isin(other.link_ids)]
        assert shared["distance_m"].sum() <= 0.7 * one.distance_m + 0.1


def test_a_lone_road_has_no_alternative(block):
    assert len(block.alternatives(lonlat(10, 0), lonlat(0, 100))) == 1


def test_threads_share_a_planner(timed):
    pairs = oracle.random_places(timed.network, 400).reshape(-1, 2, 2)

    def find(planner, row):
        return planner.route(*pairs[row], depart=START + timedelta(hours=row)).link_ids.tolist()

    fresh = ge.Planner(timed.network, timed.model)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: find(fresh, row), range(200)))
    assert found == [find(timed, row) for row in range(200)]


@pytest.mark.parametrize(("length_m", "speed_kph"), [(1, 200), (300_000, 5)])
def test_tiny_and_huge_costs_are_kept_apart(length_m, speed_kph):
    """Of two parallel links, the one that is 5% faster wins."""
    ends = [lonlat(0, 0), lonlat(length_m, 0)]
    columns = {"u": 1, "v": 2, "speed_kph": [0.95 * speed_kph, speed_kph]}
    lines = gpd.GeoDataFrame(columns, geometry=[shapely.LineString(ends)] * 2, crs=4326)
    route = ge.Planner(ge.Network.from_lines(lines)).route(*ends)
    assert route.link_ids.tolist() == [1]
    assert route.duration_s == pytest.approx(3.6 * length_m / speed_kph, rel=1e-3, abs=2e-4)


def test_a_route_imports_nothing_heavy(town, tmp_path):
    town.save(tmp_path / "town.net")
    code = (
        "import sys, geoengine as ge;"
        f"ge.Planner(ge.Network.load(sys.argv[1])).route({A}, {B}, depart='2024-09-02').to_dict();"
        "print(*{'torch', 'folium', 'pandas', 'polars', 'geopandas'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "town.net"]).strip() == b""
    )
