import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import grid, link_ids, lonlat, osm_network
from tests.detectors.made_up import changed_from, traffic

NOW = pd.Timestamp("2024-09-05 12:00")
WEST, EAST = lonlat(10, 0), lonlat(190, 0)


@pytest.fixture(scope="module")
def planner():
    return ge.Planner(osm_network(*grid()))


@pytest.fixture(scope="module")
def calm():
    return traffic(count=3, days=4, period_min=15, jams=False)


@pytest.fixture(scope="module")
def jammed(calm):
    """The first detector, on the link from WEST to EAST, crawls in the half hour before NOW."""
    sites, readings = calm
    late = readings["time"].between(NOW - pd.Timedelta("30min"), NOW, inclusive="left")
    slowed = np.where(late & (readings["detector_id"] == "000"), 4, 1)
    speed, occupancy = readings["speed_kph"] / slowed, readings["occupancy"] * slowed
    return sites, readings.assign(speed_kph=speed, occupancy=occupancy)


@pytest.fixture(scope="module")
def monitor(calm):
    return ge.Monitor.fit(ge.Detectors(*calm).between(end="2024-09-05"), effort=0.03)


def slowdown(planner, detectors, ends=(WEST, EAST), depart=NOW, **options):
    live = planner.with_live(detectors=detectors, now=NOW, **options)
    return live.route(*ends, depart=depart).duration_s / planner.route(*ends).duration_s


def test_usual_readings_change_little(planner, calm):
    assert slowdown(planner, ge.Detectors(*calm)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("absent", [[], ["speed_kph"], ["flow", "occupancy"]])
def test_a_jam_slows_its_own_direction_and_fades(planner, jammed, absent):
    detectors = ge.Detectors(jammed[0], jammed[1].drop(columns=absent))
    assert 2.5 < slowdown(planner, detectors) < 4
    assert slowdown(planner, detectors, (EAST, WEST)) == pytest.approx(1, abs=0.01)
    assert slowdown(planner, detectors, (lonlat(10, 600), lonlat(190, 600))) == pytest.approx(1)
    assert 1.05 < slowdown(planner, detectors, depart=NOW + pd.Timedelta("1h")) < 1.4


def test_a_route_goes_round_a_jam(planner, jammed):
    (link,), ends = link_ids(planner.network, 1, 2), (lonlat(0, 90), lonlat(200, 90))
    live = planner.with_live(detectors=ge.Detectors(*jammed), now=NOW)
    assert link in planner.route(*ends).link_ids
    assert link not in live.route(*ends).link_ids


def test_rain_is_not_counted_twice(planner, jammed):
    detectors = ge.Detectors(*jammed)
    assert slowdown(planner, detectors, rain=20) < slowdown(planner, detectors)


def test_later_readings_are_never_used(planner, jammed, monitor):
    one, other = (ge.Detectors(jammed[0], r) for r in (jammed[1], changed_from(jammed[1], NOW)))
    assert slowdown(planner, one) == slowdown(planner, other)
    tables = [monitor.step(each, NOW).table for each in (one, other, one.between(end=NOW))]
    pd.testing.assert_frame_equal(
        tables[0].drop(columns="valid_share"), tables[1].drop(columns="valid_share")
    )
    np.testing.assert_array_equal(tables[0]["flow_forecast"], tables[2]["flow_forecast"])
    with pytest.raises(ge.InputError, match="had not ended"):
        slowdown(planner, monitor.step(one))
    with pytest.raises(ge.InputError, match="trained on later readings"):
        monitor.step(one, "2024-09-04")


def test_a_snapshot_repairs_forecasts_and_feeds_the_routes(planner, jammed, monitor):
    sites, readings = jammed
    lost = (readings["detector_id"] == "002") & (readings["time"] > NOW - pd.Timedelta("1h"))
    snapshot = monitor.step(ge.Detectors(sites, readings[~lost]), NOW)
    table = snapshot.table
    assert snapshot.time == NOW - pd.Timedelta("15min")
    assert (
        table["repaired"].tolist() == table["flow_observed"].isna().tolist() == [False, False, True]
    )
    assert table[["flow", "speed_kph_forecast", "state"]].notna().all(axis=None)
    assert snapshot.history["flow"].iloc[-1] == pytest.approx(table["flow"].iloc[-1], rel=1e-4)
    assert slowdown(planner, snapshot) > 2


@pytest.mark.parametrize(
    ("make", "now", "message"),
    [
        (lambda s, r: ge.Detectors(s, r), "2024-09-08", "in the hour before now"),
        (lambda s, r: ge.Detectors(s, r), "2024-09-02 12:00", "earlier day"),
        (lambda s, r: ge.Detectors(s.assign(lat=50), r), NOW, "none is on this network"),
        (lambda _, r: r, NOW, "expected Detectors"),
        (lambda *_: None, NOW, "give matched trips, detectors"),
    ],
)
def test_detectors_that_cannot_help_are_refused(planner, calm, make, now, message):
    with pytest.raises(ge.InputError, match=message):
        planner.with_live(detectors=make(*calm), now=now)


def test_the_same_readings_on_a_sunday_and_on_a_holiday_give_one_time(planner, calm):
    times = pd.date_range("2024-11-18", "2024-12-08 11:45", freq="15min")
    is_off = (times.day_of_week >= 5) | (times.normalize() == "2024-12-06")  # Independence Day
    speeds = np.where(is_off, 40.0, 20.0) + np.arange(len(times)) % 3 / 10
    readings = pd.DataFrame({"detector_id": "000", "time": times, "speed_kph": speeds})
    detectors = ge.Detectors(calm[0], readings)
    holiday, sunday = (
        planner.with_live(detectors=detectors, now=now).route(WEST, EAST).duration_s
        for now in ("2024-12-06 12:00", "2024-12-08 12:00")
    )
    assert holiday == pytest.approx(sunday, rel=1e-3)
