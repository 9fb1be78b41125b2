import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from tests import builders
from tests.builders import START, link_ids, lonlat, osm_network

WEST, EAST = lonlat(0, 400), lonlat(800, 400)
FLOOD = shapely.box(*lonlat(450, 350), *lonlat(550, 450))  # over the way from node 23 to 24


def ways(route):
    return set(route.links["osm_way_id"])


@pytest.mark.parametrize(
    "closed",
    [
        FLOOD,
        [FLOOD],
        gpd.GeoSeries([FLOOD], crs=4326).to_crs(3067),
        {"osm_way_id": 23024},
        pd.DataFrame({"osm_way_id": [23024]}),
    ],
)
def test_a_closure_holds_for_every_question(town, timed, closed):
    shut = timed.with_scenario(closed=closed)
    assert set(shut.scenario.closed) == set(link_ids(town, 23, 24, 23))
    for depart in (None, START):
        route = shut.route(WEST, EAST, depart=depart)
        assert 23024 in ways(timed.route(WEST, EAST, depart=depart)) - ways(route)
        assert shut.matrix([WEST], [EAST], depart=depart).durations_s == route.duration_s
        assert 23024 not in set(shut.isochrones(WEST, 20, depart=depart).links["osm_way_id"])
    assert 23024 not in set(shut.isochrones(WEST, 20, arrive=START).links["osm_way_id"])
    assert 23024 not in ways(shut.route(WEST, EAST, shortest=True))
    assert all(23024 not in ways(each) for each in shut.alternatives(WEST, EAST))


def test_a_link_id_closes_one_direction_and_scenarios_stack(town, planner):
    first = planner.with_scenario(closed=link_ids(town, 23, 24))
    assert 23024 in ways(first.route(EAST, WEST)) - ways(first.route(WEST, EAST))
    speeds = pd.DataFrame({"osm_way_id": [23024], "speed_kph": 100})
    second = first.with_scenario(speeds=speeds)
    assert 23024 not in ways(second.route(WEST, EAST))
    assert second.route(EAST, WEST).duration_s < first.route(EAST, WEST).duration_s


def test_slowing_multiplies_the_time(town, timed):
    slow = timed.with_scenario(slowed=town.links, slow_factor=3)
    assert slow.route(WEST, EAST).duration_s == pytest.approx(
        3 * timed.route(WEST, EAST).duration_s, abs=0.01
    )


def test_a_closure_that_cuts_the_map_leaves_no_route():
    nodes = {1: (0, 0), 2: (1000, 0), 3: (2000, 0), 4: (3000, 0)}
    planner = ge.Planner(osm_network(nodes, {1: [1, 2], 2: [2, 3], 3: [3, 4]}))
    shut, ends = planner.with_scenario(closed={"osm_way_id": 2}), (lonlat(10, 0), lonlat(2990, 0))
    with pytest.raises(ge.NoRouteError):
        shut.route(*ends)
    assert np.isnan(shut.pairs(ends[:1], ends[1:]).durations_s).all()


@pytest.mark.parametrize(
    ("avoid", "tags"),
    [
        ("toll", {"toll": "yes", "maxspeed": "90"}),
        (["motorways"], {"highway": "motorway"}),
        (
            ["ferry", "toll"],
            {"highway": "", "route": "ferry", "motorcar": "yes", "duration": "00:01"},
        ),
    ],
)
def test_avoiding(avoid, tags):
    nodes = {1: (0, 0), 2: (1000, 0), 3: (500, 2000)}
    planner = ge.Planner(osm_network(nodes, {1: ([1, 2], tags), 2: [1, 3, 2]}))
    ends = lonlat(0, 0), lonlat(1000, 0)
    assert ways(planner.route(*ends)) == {1}
    assert ways(planner.with_scenario(avoid=avoid).route(*ends)) == {2}


def test_own_speeds_hold_at_every_hour_and_are_counted(learned):
    rows = [(21, 22, 72), (21, 22, 36), (22, 21, 0), (22, 99, 50), (None, 22, 50), (22, 23, "fast")]
    table = pd.DataFrame(rows, columns=["u", "v", "speed_kph"])
    planner = learned.with_scenario(speeds=table)
    assert (planner.scenario.speeds_applied, planner.scenario.speeds_rejected) == (1, 5)
    reasons = planner.scenario.rejected["reason"].str.split().str[0].to_dict()
    assert reasons == {0: "a", 2: "speed_kph", 3: "no", 4: "no", 5: "speed_kph"}
    for depart in (None, START, "2024-09-02 03:00"):
        assert planner.route(WEST, lonlat(200, 400), depart=depart).duration_s == pytest.approx(
            20, abs=0.01
        )
    assert planner.route(WEST, lonlat(200, 400), depart=START).eta.p50_s == pytest.approx(
        20, rel=0.3
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"speeds": pd.DataFrame({"osm_way_id": [5], "speed_kph": 30})}, "none of the 1 rows"),
        ({"speeds": pd.DataFrame({"link_id": [5]})}, "needs a table with speed_kph"),
        ({"closed": [1, 10**6]}, "1000000 is not in this network"),
        ({"closed": [-1]}, "-1 is not in this network"),
        ({"closed": [1.5]}, "1.5 is not in this network"),
        ({"closed": "Main Street"}, "expected whole numbers"),
        ({"closed": {"way": 1002}}, "closed"),
        ({"closed": shapely.box(60, 24, 61, 25)}, "touches no road"),
        ({"closed": gpd.GeoSeries([FLOOD])}, "no CRS"),
        ({"slowed": [1]}, "slow_factor"),
        ({"slowed": [1], "slow_factor": 0}, "slow_factor"),
        ({"avoid": ["hills"]}, "toll, motorway or ferry"),
    ],
)
def test_a_change_that_would_do_nothing_is_refused(planner, options, words):
    with pytest.raises(ge.InputError, match=words):
        planner.with_scenario(**options)


def test_closures_that_break_up_a_small_map_leave_places_on_its_largest_part():
    nodes, ways = builders.grid(4, spacing_m=100)
    network = builders.osm_network(nodes, ways)
    across = [way for way, ends in ways.items() if max(node % 10 for node in ends) > 2]
    across = [way for way in across if ways[way][1] - ways[way][0] == 1]  # two streets are cut off
    planner = ge.Planner(network).with_scenario(closed={"osm_way_id": across})
    assert planner.route(lonlat(0, 50), lonlat(300, 50)).waypoints[1].distance_m == pytest.approx(
        200, abs=1
    )
