"""Each kind of timed rule on a street with a way round, and scenarios by the hour."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from tests.builders import lonlat, osm_network
from tests.routing.made_up import MadeUpModel

A, B, ON_IT = lonlat(-100, 0), lonlat(1100, 0), lonlat(250, 0)
MONDAY = "2024-09-02 "
ZONE = shapely.box(*lonlat(200, -20), *lonlat(800, 20))


def bypassed(tags=(), *, node=(), bans=(), ring=True):
    """Market (ways 2 and 5) runs east from node 2 by 6 to 3, and the Ring goes round it."""
    nodes = {1: (-200, 0), 2: (0, 0), 6: (500, 0, dict(node)), 3: (1000, 0), 4: (1200, 0)}
    market = {"name": "Market", "maxspeed": "50"} | dict(tags)
    ways = {1: [1, 2], 2: ([2, 6], market), 5: ([6, 3], market), 3: [3, 4]}
    ways |= {4: ([2, 5, 3], {"name": "Ring"})} if ring else {}
    return osm_network(nodes | {5: (500, 900)}, ways, bans)


def takes_market(planner, depart=None, ends=(A, B), **options):
    return "Market" in set(planner.route(*ends, depart=depart, **options).links["name"])


WINDOW = "(Mo-Fr 07:00-10:30; PH off)"


@pytest.mark.parametrize(
    "rule",
    [
        {"tags": {"motor_vehicle:conditional": f"no @ {WINDOW}"}},
        {"tags": {"access:conditional": f"delivery @ {WINDOW}"}},
        {"tags": {"oneway:conditional": f"-1 @ {WINDOW}"}},
        {"tags": {"maxspeed:conditional": f"5 @ {WINDOW}"}},
        {"tags": {"maxweight:conditional": f"1 @ {WINDOW}"}},
        {"node": {"barrier": "entrance", "access:conditional": f"no @ {WINDOW}"}},
        {"bans": [({"restriction:conditional": f"no_straight_on @ {WINDOW}"}, 2, 6, 5)]},
        {"bans": [({"restriction:conditional": f"no_straight_on @ {WINDOW}"}, 1, [2], 5)]},
    ],
)
def test_a_rule_holds_in_its_hours_and_only_then(rule):
    planner = ge.Planner(bypassed(**rule))
    assert not takes_market(planner, MONDAY + "08:00")
    assert not takes_market(planner, arrive=MONDAY + "10:00")
    for depart in (None, MONDAY + "06:50", MONDAY + "10:30", "2024-12-06 08:00"):  # a holiday
        assert takes_market(planner, depart)


def test_a_road_that_opens_at_times_is_closed_with_no_time():
    tags = {"motor_vehicle": "no", "motor_vehicle:conditional": "yes @ (06:00-11:00)"}
    planner = ge.Planner(bypassed(tags))
    assert takes_market(planner, MONDAY + "07:00")
    assert not takes_market(planner, MONDAY + "12:00")
    assert not takes_market(planner)


def test_a_rule_by_weight_binds_only_the_heavy():
    network = bypassed({"vehicle:conditional": "no @ (22:00-06:00 AND weight>7.5)"})
    for weight_t, may in ((5, True), (12, False)):
        planner = ge.Planner(network, vehicle=ge.Vehicle("truck", weight_t=weight_t))
        assert takes_market(planner, MONDAY + "23:00") == may


def test_a_rule_for_the_wet_follows_the_rain():
    planner = ge.Planner(bypassed({"access:conditional": "no @ wet"}))
    time = pd.date_range(MONDAY + "07:00", periods=5, freq="h")
    rain = pd.DataFrame({"time": time, "rain_mm_h": [0, 0, 4, 0, 0]})
    assert takes_market(planner)
    assert not takes_market(planner, rain_mm_h=2)
    assert not takes_market(planner, MONDAY + "08:30", rain=rain)
    assert takes_market(planner, MONDAY + "09:30", rain=rain)


def test_a_timed_limit_sets_the_tagged_speed_and_caps_a_learned_one():
    network = bypassed(
        {"maxspeed:conditional": "10 @ (22:00-06:00); 100 @ (12:00-13:00)"}, ring=False
    )

    def kph(planner, time):
        links = planner.route(lonlat(100, 0), lonlat(400, 0), depart=MONDAY + time)
        return 3.6 * links.distance_m / links.duration_s

    tagged, learned = ge.Planner(network), ge.Planner(network, MadeUpModel(network))
    assert [kph(tagged, at) for at in ("23:00", "12:30", "15:00")] == pytest.approx(
        [8, 80, 40], 1e-3
    )
    assert kph(learned, "23:00") == pytest.approx(10, 1e-3)


def test_it_waits_where_that_arrives_first_and_says_so():
    planner = ge.Planner(bypassed({"access:conditional": "no @ (22:00-06:00)"}))
    route = planner.route(A, B, depart=MONDAY + "05:59")
    assert route.links["enter_time"][1] == pd.Timestamp(MONDAY + "06:00", tz="Europe/Helsinki")
    assert route.wait_s == route.links["wait_s"][0] > 30
    assert route.notes == [f"waits {route.wait_s / 60:.1f} min until it may enter Market"]
    assert not takes_market(planner, MONDAY + "05:50")
    assert not takes_market(planner, MONDAY + "05:59", shortest=True)
    assert not takes_market(planner, MONDAY + "21:59:30", shortest=True)


def test_to_arrive_after_the_only_road_shuts_it_leaves_before():
    planner = ge.Planner(
        bypassed({"access:conditional": "no @ (22:00-06:00)"}, ring=False), prefer_connected=False
    )
    route = planner.route(A, B, arrive=MONDAY + "23:00")
    assert f"{route.depart:%H:%M}" == "21:58"
    assert f"{route.arrive:%H:%M}" == "22:00"
    assert not route.wait_s


def test_a_wait_is_added_to_the_eta_and_not_scaled(town, learned):
    ends = lonlat(100, 0), lonlat(700, 800)
    dam = shapely.box(*lonlat(-50, 450), *lonlat(850, 550))
    shut = ge.Planner(town, learned.model, prefer_connected=False).with_scenario(
        closed=dam, hours="07:00-10:00"
    )
    route = shut.route(*ends, depart=MONDAY + "08:00")
    assert route.wait_s > 6000
    assert route.wait_s < route.eta.p10_s < route.eta.p90_s < route.wait_s + 1000
    cell = shut.matrix(ends[:1], ends[1:], depart=MONDAY + "08:00", eta=True).eta.p90_s
    assert cell == pytest.approx(route.eta.p90_s)


def test_a_condition_that_cannot_be_read_is_counted_marked_and_noted():
    network = bypassed({"access:conditional": "no @ (market days)"})
    assert set(network.links["name"][network.links["unreadable"]]) == {"Market"}
    assert any("condition" in cause for cause in network.skipped)
    (note,) = ge.Planner(network).route(A, B, depart=MONDAY + "08:00").notes
    assert note == "a condition on Market could not be read, and was not applied"


def test_a_route_with_no_time_notes_the_roads_that_shut():
    (note,) = ge.Planner(bypassed({"access:conditional": "no @ Su"})).route(A, B).notes
    assert note == "Market may not be entered at all times; give a departure"


@pytest.fixture(scope="module")
def plain():
    return ge.Planner(bypassed())


@pytest.mark.parametrize(
    "change", [{"closed": ZONE}, {"no_through": ZONE}, {"slowed": ZONE, "slow_factor": 9}]
)
def test_a_scenario_holds_in_its_hours_and_with_no_time(plain, change):
    for planner in (each := plain.with_scenario(**change, hours=WINDOW), each.with_vehicle("taxi")):
        assert [takes_market(planner, at) for at in (None, MONDAY + "08:00")] == [False, False]
        assert takes_market(planner, MONDAY + "11:00")


@pytest.mark.parametrize("hours", [None, WINDOW])
@pytest.mark.parametrize("depart", [None, MONDAY + "08:00"])
def test_a_zone_with_no_through_traffic_is_open_to_trips_that_start_or_end_in_it(
    plain, hours, depart
):
    zoned = plain.with_scenario(no_through=ZONE, hours=hours)
    places = [A, ON_IT, lonlat(750, 0), B]
    before, after = (each.matrix(places, depart=depart).durations_s for each in (plain, zoned))
    assert np.argwhere(after != before).tolist() == [[0, 3], [3, 0]]
    assert after[0, 3] == zoned.route(A, B, depart=depart).duration_s > before[0, 3]
    assert "Market" in set(zoned.isochrones(A, 5, depart=depart).links["name"])


def test_timed_slowdowns_stack(plain):
    twice = plain.with_scenario(slowed=ZONE, slow_factor=2, hours="08:00-09:00")
    both = twice.with_scenario(slowed=ZONE, slow_factor=3, hours="08:30-10:00")
    ends = ON_IT, lonlat(400, 0)
    took_s = [
        both.route(*ends, depart=at and MONDAY + at).duration_s
        for at in ("07:00", "08:10", "08:40", "09:10", None)
    ]
    assert np.array(took_s) / took_s[0] == pytest.approx([1, 2, 6, 3, 6], 1e-3)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"closed": [0], "hours": "rush hour"}, "hours: expected hours such as"),
        ({"closed": [0], "hours": 8}, "hours: expected hours such as"),
        ({"hours": "Mo"}, "hours: goes with"),
        ({"hours": "Mo", "speeds": pd.DataFrame()}, "speeds hold at every hour"),
    ],
)
def test_hours_that_cannot_be_used_are_refused(plain, options, said):
    with pytest.raises(ge.InputError, match=said):
        plain.with_scenario(**options)


@pytest.mark.parametrize("hours", [None, WINDOW])
def test_each_stop_that_a_closure_moves_is_marked(plain, hours):
    shut, depart = plain.with_scenario(closed=ZONE, hours=hours), MONDAY + "08:00"
    route = shut.route(A, B, via=[ON_IT], depart=depart)
    note = route.waypoints[1].note
    assert note.startswith("moved 2")
    assert route.notes == [f"via point 1 {note}"]
    assert shut.snap([A, ON_IT]).notes == [None, note]
    assert shut.isochrones(ON_IT, 1, depart=depart).waypoint.note == note
    frame = shut.matrix([ON_IT, A], [B], depart=[depart, MONDAY + "12:00"]).to_frame()
    assert frame["origin_note"].notna().tolist() == [True, False, hours is None, False]


def test_a_streamed_matrix_has_notes_and_waits(plain, tmp_path):
    shut, path = plain.with_scenario(closed=ZONE, hours=WINDOW), tmp_path / "od.parquet"
    shut.write_matrix([A, ON_IT], [B], path, depart=[MONDAY + "12:00", MONDAY + "10:29"])
    frame = pd.read_parquet(path)
    assert frame["origin_note"].notna().tolist() == [False, False, False, True]
    assert frame["wait_s"][2] > 0 == frame["wait_s"][0]


def test_the_command_takes_hours_and_no_through(run, plain, tmp_path):
    plain.network.save(path := tmp_path / "town.net")
    ends = "--from={},{}".format(*A), "--to={},{}".format(*B)
    options = ("route", path, *ends, "--no-through", "way:2,5", "--hours", WINDOW, "--json")
    shut, open_ = (run(*options, "--depart", MONDAY + at) for at in ("08:00", "12:00"))
    assert json.loads(shut.out)["distance_m"] > 2000 > json.loads(open_.out)["distance_m"]
    assert "4 closed to through traffic" in shut.err


def test_planners_and_their_results_pickle(learned):
    planner = learned.with_scenario(no_through={"osm_way_id": 23024}, hours=WINDOW)
    ends, when = (lonlat(0, 400), lonlat(800, 400)), {"depart": MONDAY + "08:00"}
    route, matrix = planner.route(*ends, **when), planner.matrix(ends, eta=True, **when)
    results = planner.isochrones(ends[0], 2, **when), planner.profile(*ends, MONDAY, step_min=240)
    same, *copies = pickle.loads(pickle.dumps((planner, route, matrix, *results)))
    assert same.route(*ends, **when).to_dict() == copies[0].to_dict() == route.to_dict()
    for copy, result in zip(copies[1:], (matrix, *results), strict=True):
        assert copy.to_frame().equals(result.to_frame())
