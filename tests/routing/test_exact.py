"""Every kind of query against plain Dijkstra, on a real map and on random towns."""

import contextlib
import copy
import math
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.routing.costs import Live
from tests.builders import START, osm_network
from tests.routing import oracle
from tests.routing.made_up import MadeUpModel

CLOSE_S = 0.01
TIMES = [
    "2024-09-02 08:13:20",
    "2024-09-08 23:57",  # across midnight and the end of the week
    "2024-03-31 02:56",  # the clocks go forward at 03:00
    "2024-10-27 03:56+03:00",  # and back at 04:00
    "2024-12-05 23:58",  # into a holiday
]


@pytest.fixture(scope="module", params=["helsinki", 1, 2, 3, 4])
def network(request):
    if request.param == "helsinki":
        return request.getfixturevalue("helsinki")
    return osm_network(*oracle.random_town(request.param))


@pytest.fixture(scope="module")
def model(network):
    return MadeUpModel(network, wild=True, holidays=["2024-12-06"])


def routes(planner, count, seed=0, **options):
    found = []
    for origin, destination in oracle.random_places(planner.network, 2 * count, seed).reshape(
        -1, 2, 2
    ):
        with contextlib.suppress(ge.NoRouteError):
            found.append(planner.route(origin, destination, **options))
    assert len(found) >= count / 2
    return found


def test_fastest_routes(network):
    graph = network.graph
    for route in routes(ge.Planner(network), 60):
        best_s = oracle.best_for(route, graph.links.cost_s, graph.turns.cost_s)
        assert route.duration_s == pytest.approx(best_s, abs=CLOSE_S)
        assert oracle.is_legal(network, route.link_ids)
        assert route.link_durations_s.sum() == route.duration_s
        length_m = graph.links.length_m[route.link_ids] @ route.link_shares
        assert route.distance_m == pytest.approx(length_m, abs=0.05)


def test_shortest_routes(network):
    graph = network.graph
    for route in routes(ge.Planner(network), 30, shortest=True):
        best_m = oracle.best_for(route, graph.links.length_m, 0 * graph.turns.cost_s)
        assert route.distance_m == pytest.approx(best_m, abs=0.05)


def test_unreachable_exactly_where_dijkstra_finds_nothing(network):
    graph, planner = network.graph, ge.Planner(network, prefer_connected=False)
    places = oracle.random_places(network, 12, seed=5)
    durations_s = planner.matrix(places).durations_s
    waypoints = [planner.nearest(place)[0] for place in places]
    for (row, column), duration_s in np.ndenumerate(durations_s):
        starts = oracle.spots(network, waypoints[row], leaving=True)
        ends = oracle.spots(network, waypoints[column], leaving=False)
        best_s = oracle.dijkstra(network, starts, ends, graph.links.cost_s, graph.turns.cost_s)
        assert row == column or math.isnan(duration_s) == (best_s == math.inf)


@pytest.mark.parametrize("depart", TIMES)
def test_routes_by_departure(network, model, depart):
    drive = oracle.clock(network, model.costs, lambda _: 3.0)
    for route in routes(ge.Planner(network, model), 8, depart=depart, rain_mm_h=3):
        best_s = oracle.best_for(route, model.costs.link_s, model.costs.turn_s, drive)
        assert route.duration_s == pytest.approx(best_s, abs=CLOSE_S)
        assert oracle.is_legal(network, route.link_ids)
        assert route.link_durations_s.sum() == route.duration_s


@pytest.mark.parametrize("arrive", TIMES)
def test_routes_by_arrival(network, model, arrive):
    planner, drive = ge.Planner(network, model), oracle.clock(network, model.costs)
    for route in routes(planner, 8, arrive=arrive):
        best_s = oracle.best_for(route, model.costs.link_s, model.costs.turn_s, drive)
        assert route.duration_s == pytest.approx(best_s, abs=2 * CLOSE_S)
        asked = pd.Timestamp(arrive)
        asked = asked if asked.tz else asked.tz_localize(network.timezone)
        assert route.arrive.timestamp() == pytest.approx(asked.timestamp(), abs=1e-3)
        assert oracle.is_legal(network, route.link_ids)
        assert route.link_durations_s.sum() == route.duration_s


def test_a_rain_forecast_live_data_and_closures_together(network, model):
    rng, now_s = np.random.default_rng(0), START.timestamp()
    mm_h = rng.choice([0, 1, 8, 60], 100)
    rain = pd.DataFrame(
        {"time": START + pd.to_timedelta(5 * np.arange(1, 101), "min"), "rain_mm_h": mm_h}
    )
    live = Live(rng.lognormal(0, 0.7, len(model.costs.link_s)).astype(np.float32), now_s, 1800.0)
    lively = copy.copy(model)
    lively.live = lambda *_, **__: SimpleNamespace(factors=live)
    closed = rng.choice(len(live.factor), len(live.factor) // 30)
    planner = (
        ge.Planner(network, lively).with_live(matched=[], now=START).with_scenario(closed=closed)
    )

    link_s = model.costs.link_s.copy()
    link_s[closed] = np.inf
    access, turn_s = network.access(), model.costs.turn_s.copy()
    turn_s[access.base_turn[access.timed.banned_turn]] = 3600  # Helsinki has a ban until 18:00
    drive = oracle.clock(
        network, model.costs, lambda at: mm_h[min(int(at - now_s) // 300, 99)], live
    )
    for route in routes(planner, 20, rain=rain):
        assert route.depart == START
        best_s = oracle.best_for(route, link_s, turn_s, drive)
        assert route.duration_s == pytest.approx(best_s, abs=CLOSE_S)


@pytest.mark.parametrize("shortest", [False, True])
@pytest.mark.parametrize("depart", [None, TIMES[0]])
def test_cells_pairs_and_routes_are_equal(network, model, depart, shortest):
    planner, options = (
        ge.Planner(network, model),
        {"depart": depart, "shortest": shortest, "rain_mm_h": 2},
    )
    places = oracle.random_places(network, 10, seed=1)
    places = np.vstack([places, places[:4] + 1e-4])  # some pairs then share a road
    matrix = planner.matrix(places, **options)
    pairs = planner.pairs(places.repeat(14, 0), np.tile(places, (14, 1)), **options)
    np.testing.assert_array_equal(pairs.durations_s, matrix.durations_s.ravel())
    np.testing.assert_array_equal(pairs.distances_m, matrix.distances_m.ravel())
    for (row, column), duration_s in np.ndenumerate(matrix.durations_s):
        if not math.isnan(duration_s):
            route = planner.route(places[row], places[column], **options)
            assert (route.duration_s, route.distance_m) == (
                duration_s,
                matrix.distances_m[row, column],
            )


def test_leaving_later_never_arrives_earlier(network, model):
    origin, destination = (each.place for each in routes(ge.Planner(network), 2)[0].waypoints)
    for start in ("2024-10-27 03:45+03:00", "2024-03-31 02:45+02:00"):
        after_s = np.arange(0, 1500, 7)
        departs = [pd.Timestamp(start) + timedelta(seconds=int(each)) for each in after_s]
        pairs = ge.Planner(network, model).pairs(
            [origin] * len(departs), [destination] * len(departs), depart=departs
        )
        assert np.ptp(pairs.durations_s) > 1
        assert (np.diff(after_s + pairs.durations_s) >= 0).all()


@pytest.mark.parametrize("depart", [None, TIMES[0]])
def test_more_rain_is_never_faster(network, model, depart):
    planner, places = ge.Planner(network, model), oracle.random_places(network, 12)
    by_rain = [
        planner.matrix(places, depart=depart, rain_mm_h=mm_h).durations_s for mm_h in (0, 1, 9, 80)
    ]
    assert np.nanmin(np.diff(by_rain, axis=0)) >= 0
    assert np.nansum(by_rain[-1]) > np.nansum(by_rain[0])


@pytest.mark.parametrize("direction", ["from", "to"])
@pytest.mark.parametrize("when", [None, TIMES[0]])
def test_reached_links_have_the_times_of_routes(network, model, direction, when):
    planner = ge.Planner(network, model, prefer_connected=False)
    place = routes(ge.Planner(network), 2, seed=3)[0].waypoints[0][1:3]
    options = {"depart" if direction == "from" else "arrive": when}
    links = planner.isochrones(place, 4, direction=direction, **options).links
    assert links["duration_s"].max() == pytest.approx(240, abs=1e-6) or len(links) < 100

    # A node's time is that of the first whole link to end there, or to start there.
    node = "v" if direction == "from" else "u"
    by_node = links[links["duration_s"] < 240 - 1e-6]
    by_node = (
        by_node[by_node["offset_m"] == 0]
        if direction == "to"
        else by_node[
            np.isclose(
                by_node["offset_m"] + by_node["distance_m"],
                network.graph.links.length_m[by_node["link_id"]],
            )
        ]
    )
    by_node = by_node.groupby(node)["duration_s"].min()
    on_car_roads = network.nodes.loc[np.unique(network.links.query("car")[["u", "v"]])]
    for node_id, spot in on_car_roads.sample(20, random_state=0)[["lon", "lat"]].iterrows():
        ends = (place, spot) if direction == "from" else (spot, place)
        try:
            duration_s = planner.route(*ends, **options).duration_s
        except ge.NoRouteError:
            duration_s = math.inf
        if duration_s > 0:
            assert min(duration_s, 240) == pytest.approx(by_node.get(node_id, 240), abs=CLOSE_S)
