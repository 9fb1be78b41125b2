import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.tours.lateness import Simulation
from tests import builders
from tests.tours.tables import DAY, at, busy_morning, stops, vans


def seconds(count):
    return pd.Timedelta(seconds=count)


@pytest.mark.parametrize(("seed", "count", "rain_mm_h"), [(0, 4, 0), (1, 2, 20), (2, 1, 0)])
def test_driven_leg_by_leg_no_stop_is_late(learned, seed, count, rain_mm_h):
    asked, fleet = busy_morning(seed), vans(count, end=f"{DAY} 08:35", capacity=25)
    plan = learned.tours(asked, fleet, rain_mm_h=rain_mm_h, effort=0.2)
    assert sorted([*plan.stops["id"], *plan.unserved["id"]]) == sorted(asked["id"])
    assert len(plan.stops) >= 6 * count
    depot = builders.lonlat(0, 0)
    for tour in plan.vehicles.itertuples():
        place, clock, driving_s = depot, at("07:30"), 0
        own = plan.stops[plan.stops["vehicle_id"] == tour.id]
        for planned, stop in zip(
            own.itertuples(), asked.set_index("id").loc[own["id"]].itertuples(), strict=True
        ):
            leg = learned.route(place, stop, depart=clock, rain_mm_h=rain_mm_h)
            assert abs(leg.arrive - planned.arrive) < seconds(0.01)
            assert leg.arrive <= stop.latest
            place, clock = stop, max(leg.arrive, stop.earliest) + seconds(60)
            driving_s += leg.duration_s
        back = learned.route(place, depot, depart=clock, rain_mm_h=rain_mm_h)
        assert back.arrive <= at("08:35")
        assert tour.driving_s == pytest.approx(driving_s + back.duration_s, abs=0.01)
        assert tour.load == own["demand"].sum() <= 25


def test_a_small_round_is_the_shortest_of_all(plain):
    asked = stops(*np.random.default_rng(3).uniform(0, 600, (7, 2)))
    matrix_s = plain.matrix([*asked[["lon", "lat"]].values, builders.lonlat(0, 0)]).durations_s
    best_s = min(matrix_s[(7, *order), (*order, 7)].sum() for order in permutations(range(7)))
    assert plain.tours(asked, vans()).vehicles["driving_s"].sum() == pytest.approx(best_s, abs=0.05)


def test_a_probability_is_kept_at_every_stop_and_a_seed_gives_one_plan(learned):
    asked, options = (busy_morning(4), vans(1)), {"effort": 0.2, "probability": 0.9}
    plan = learned.tours(*asked, **options)
    assert plan.stops["on_time_probability"].min() >= 0.9
    assert (plan.stops["arrive_by"] <= plan.stops["latest"]).all()
    pd.testing.assert_frame_equal(plan.stops, learned.tours(*asked, **options).stops)


def test_the_chance_at_a_first_stop_is_that_of_its_route(learned):
    route = learned.route(builders.lonlat(0, 0), builders.lonlat(600, 500), depart=at("07:30"))
    asked = stops((600, 500), latest=route.depart + seconds(route.eta.quantile_s(0.8)))
    (chance,) = learned.tours(asked, vans(), keep_order=True).stops["on_time_probability"]
    assert chance == pytest.approx(0.8, abs=0.02)

    asked["latest"] = route.arrive + seconds(1)
    assert len(learned.tours(asked, vans()).stops) == 1
    (reason,) = learned.tours(asked, vans(), probability=0.99).unserved["reason"]
    assert "probability of making its window is 0." in reason


def test_delays_carry_on_and_add_up_on_bad_days_until_a_wait_absorbs_them():
    def margins_s(correlation, opens_s=-np.inf):
        windows_s = np.tile([-np.inf, np.inf], (9, 1))
        windows_s[7, 0] = opens_s
        ranges_s = np.tile([80.0, 100.0, 125.0], (9, 1))
        arrivals = Simulation(correlation, 9).arrivals(0, ranges_s, windows_s, np.zeros(9), 0.9)
        return arrivals.quantile_s - 100 * np.arange(1, 10)

    assert margins_s(1) == pytest.approx(25 * np.arange(1, 10), rel=0.01)
    assert margins_s(0)[8] == pytest.approx(25 * 4, rel=0.3)
    assert margins_s(1, opens_s=5000)[8] == pytest.approx(5000 + 125 - 900, abs=2)


@pytest.mark.parametrize(
    ("point", "columns", "reason"),
    [
        ((9000, 0), {}, "off the network"),
        ((-900, 50), {}, "no legal route leads to it"),
        ((600, 600), {"demand": [1, 11]}, "demand of 11 is over the greatest capacity, 10"),
        ((600, 600), {"demand": [6, 6]}, "no capacity is left"),
        (
            (600, 600),
            {"latest": [None, "07:31"]},
            "closes at 07:31, and no vehicle is there before 07:3",
        ),
        ((600, 600), {"latest": [None, "07:00"]}, "before any shift starts"),
        ((600, 600), {"earliest": [None, "12:00"]}, "back at 12:0., after its shift ends at 09:00"),
        ((600, 600), {"service_s": 3000}, "no time left"),
        ((np.nan, np.nan), {"address": [None, "Mill Lane 99"]}, "did you mean .*Mill Lane 4"),
        ((np.nan, np.nan), {}, "has no position"),
    ],
)
def test_a_stop_that_cannot_be_served_is_listed_with_the_reason(plain, point, columns, reason):
    plan = plain.tours(stops((100, 0), point, **columns), vans(end="09:00", capacity=10))
    assert (plan.stops["id"].tolist(), plan.unserved["id"].tolist()) == (["s0"], ["s1"])
    assert plan.unserved["reason"].str.contains(reason).all(), plan.unserved["reason"][0]


def test_a_plan_that_serves_nothing_is_whole(plain, tmp_path):
    plan = plain.tours(stops((9000, 0)), vans())
    assert (len(plan.stops), len(plan.vehicles), len(plan.to_frame())) == (0, 0, 1)
    plan.save_sheets(tmp_path / "sheets.html")
    assert "not served" in plan.explore().get_root().render()


def test_a_stop_that_is_moved_or_respelt_is_pointed_out(plain):
    plan = plain.tours(stops((300, 900), (np.nan, np.nan), address=[None, "Mil Lane 4"]), vans())
    assert "Moved to reach a road: s0 by 300 m" in plan.notes
    assert "Found under another spelling: 'Mil Lane 4' as Mill Lane 4" in plan.notes


def test_kinds_named_vehicles_and_other_ends_are_kept(plain):
    end_lon, end_lat = builders.lonlat(600, 600)
    fleet = vans(
        3,
        kind=["truck", "Van", "truck"],
        end_lon=[None, None, end_lon],
        end_lat=[None, None, end_lat],
    )
    plan = plain.tours(stops((1390, 0), (100, 0), vehicle_id=[None, "v2"]), fleet)
    assert dict(plan.stops[["id", "vehicle_id"]].values) == {"s0": "v1", "s1": "v2"}
    assert plan.vehicles.geometry.iloc[1].coords[-1] == pytest.approx((end_lon, end_lat), abs=1e-6)


def test_a_vehicle_cost_spares_a_vehicle(plain):
    asked, fleet = stops((100, 0), (500, 600)), vans(2)
    fleet.loc[1, ["lon", "lat"]] = builders.lonlat(600, 600)
    assert [len(plain.tours(asked, fleet, vehicle_cost_s=s).vehicles) for s in (0, 3600)] == [2, 1]


def test_a_fixed_order_is_timed_and_not_changed(plain):
    asked = stops((600, 600), (9000, 0), (0, 100), (600, 500), service_s=600, latest="07:50")
    plan = plain.tours(asked, vans(), keep_order=True)
    assert (plan.stops["id"].tolist(), plan.unserved["id"].tolist()) == (["s0", "s2", "s3"], ["s1"])
    assert (plan.stops["late_s"] > 0).tolist() == [False, False, True]
    tour = plan.vehicles.iloc[0]
    assert (tour["end"] - tour["start"]).total_seconds() == pytest.approx(tour["driving_s"] + 1800)
    assert pickle.loads(pickle.dumps(plan)).notes[0].startswith("Late: s3 by")


def test_a_plan_can_be_timed_again(learned):
    plan = learned.tours(busy_morning(5, 8), vans(2), effort=0.2)
    again = learned.tours(plan.stops, vans(2), keep_order=True)
    assert again.stops[["id", "arrive"]].equals(plan.stops[["id", "arrive"]])


def test_a_night_shift_serves_windows_after_midnight(plain):
    asked = stops((100, 0), (200, 0), window=["23:30-00:30", "1:00 to 2:00"])
    plan = plain.tours(asked, vans(start="22:00", end="06:00"), day=DAY)
    assert plan.stops["depart"].tolist() == [at("23:30"), at("01:00") + pd.Timedelta(days=1)]


@pytest.mark.parametrize(
    ("asked", "fleet", "options", "message"),
    [
        ({}, {"start": "08:00"}, {}, "give the day option"),
        ({}, {}, {"day": "2024-09-03"}, "no vehicle starts on that day"),
        ({"earliest": "11:00", "latest": "09:00"}, {}, {}, "stop 's0': ends at 09:00"),
        ({"earliest": "2204-09-02 09:00"}, {}, {}, "31 days"),
        ({"id": "a"}, {}, {}, "'a' is given twice"),
        ({"vehicle_id": "x"}, {}, {}, "'x' is not among the vehicles"),
        ({"load (kg)": 1}, {"capacity (t)": 1}, {}, "use one unit"),
        ({}, {"lon": 0}, {}, "vehicle 'v0': its start"),
        ({}, {"kind": "sledge"}, {}, "vehicle 'v0': .*sledge"),
        ({}, {}, {"probability": 0.9}, "needs a model"),
        ({}, {}, {"keep_order": True}, "needs a vehicle_id"),
    ],
)
def test_what_cannot_be_meant_is_refused(plain, asked, fleet, options, message):
    with pytest.raises(ge.InputError, match=message):
        plain.tours(stops((100, 0), (200, 0), **asked), vans(2, **fleet), **options)
