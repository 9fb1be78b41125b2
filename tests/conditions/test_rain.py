from datetime import date

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.conditions.rain import Rain, rain_at
from geoengine.conditions.rain_effect import rain_grades
from geoengine.conditions.slots import slot_starts
from tests.builders import link_ids, lonlat
from tests.traveltime.town import at, network


@pytest.fixture(scope="module")
def net():
    return network()


def table(hours, amounts, column="rain_mm", **others):
    return pd.DataFrame({"time": [at(0, hour) for hour in hours], column: amounts} | others)


def mm_h(net, rain, hours, link=0):
    time_s = np.array([at(0, hour).timestamp() for hour in hours])
    starts_s = slot_starts(time_s.min(), time_s.max())
    rainfall = Rain.of(rain, net).rainfall(starts_s)
    return rain_at(rainfall, starts_s, np.full(len(hours), link), time_s).tolist()


def same(values):
    return pytest.approx(values, nan_ok=True, abs=1e-6)


def test_grades_start_at_their_thresholds():
    values = np.array([0, 0.09, 0.1, 2, 5, 10, 20, 49, 50, np.nan])
    assert rain_grades(values).tolist() == same([0, 0, 1, 2, 3, 4, 5, 5, 6, np.nan])


def test_a_label_ends_its_period(net):
    assert mm_h(net, table([1, 2, 3], [0, 4, 0]), [0.5, 1.5, 2.5]) == same([0, 4, 0])


def test_depths_become_intensities(net):
    assert mm_h(net, table([1, 1.25, 1.5], [0, 1, 0]), [1.1]) == same([4])
    assert mm_h(net, table([1, 1.25, 1.5], [0, 1, 0], "rain_mm_h"), [1.1]) == same([1])


@pytest.mark.parametrize("days", [["2024-09-02"], [date(2024, 9, 2)]])
def test_a_bare_date_is_that_days_total(net, days):
    daily = pd.DataFrame({"time": days, "rain_mm": [48.0]})
    assert mm_h(net, daily, [-1, 0.1, 23.9, 25]) == same([np.nan, 2, 2, np.nan])


def test_missing_rows_and_blanks_are_unknown(net):
    rain = table([1, 2, 3, 4, 7], [1, 1, np.nan, 1, 1])
    assert mm_h(net, rain, [1.5, 2.5, 3.5, 5, 6.5]) == same([1, np.nan, 1, np.nan, 1])
    first_s = np.array([at(0, hour).timestamp() for hour in (-1, 0, 1.5, 3, 6.5)])
    assert Rain.of(rain, net).covers(first_s, first_s + 3600).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("value", [999990, -1, 999.9, np.inf])
def test_an_impossible_value_is_reported_and_not_used(net, value):
    with pytest.warns(UserWarning, match="1 impossible value"):
        assert mm_h(net, table([1, 2, 3], [1, value, 1]), [0.5, 1.5]) == same([1, np.nan])


def test_a_link_takes_the_nearest_gauge_that_has_a_reading(net):
    lon, lat = lonlat(np.repeat([0, 800], 2), np.zeros(4))
    rain = table([1, 2] * 2, [1, np.nan, 5, 7], gauge_id=list("wwee"), lon=lon, lat=lat)
    west, east = link_ids(net, 1, 2)[0], link_ids(net, 5, 4)[0]
    assert mm_h(net, rain, [0.5, 1.5], west) == same([1, 7])
    assert mm_h(net, rain, [0.5, 1.5], east) == same([5, 7])


def test_gauges_without_coordinates_are_averaged(net):
    rain = table([1, 2] * 2, [1, np.nan, 5, 7], gauge_id=list("wwee"))
    assert mm_h(net, rain, [0.5, 1.5]) == same([3, 7])


@pytest.mark.parametrize(
    ("rain", "message"),
    [
        (-1, "0 to 500"),
        (np.nan, "0 to 500"),
        ("heavy", "expected a rain table"),
        (table([1], [2.0]), "how long its period"),
        (table([1, 1, 2], [2, 3, 0]), "gauge_id"),
        (table([1, 2], [np.nan, np.nan]), "no row"),
    ],
)
def test_bad_rain_is_refused(net, rain, message):
    with pytest.raises(ge.InputError, match=message):
        Rain.of(rain, net)


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ([1, 2, 3, 4, 10, 16], {3.5: 12, 4.5: 2, 15: 2}),  # hourly, then six-hourly
        ([1, 2, 3, 4, 6, 12, 18], {5: 6, 7: 2}),  # with a shorter step between
        ([6, 12, 13, 14, 15, 18, 21, 24, 25, 26], {12.5: 12, 16: 4, 25.5: 12}),
        ([0, 6, 12, 13, 14, 15, 16], {-3: 2, 8: 2, 12.5: 12}),
        ([1, 2, 3, 5, 7, 8, 9], {3.5: np.nan, 4.5: 12, 5.5: np.nan}),  # two rows are missing
        ([0, 6, 12, 24, 30, 31, 32, 33, 34, 35], {14: np.nan, 20: 2}),
    ],
)
def test_the_step_may_change(net, hours, expected):
    assert mm_h(net, table(hours, 12.0), [*expected]) == same([*expected.values()])


def test_start_labels_follow_a_step_that_changes(net):
    rain = ge.read_rain(table([0, 1, 2, 3, 9, 15], 12.0), label="start")
    assert mm_h(net, rain, [0.5, 2.5, 4, 20]) == same([12, 12, 2, 2])


@pytest.mark.parametrize("stamp", ["2024-09-0{} 00:00:00", "2024-09-0{}T00:00"])
def test_daily_totals_at_midnight_are_a_question(net, stamp):
    daily = pd.DataFrame({"time": [stamp.format(day) for day in (2, 3, 4)], "rain_mm": [48, 24, 0]})
    with pytest.raises(ge.InputError, match="may start or end its day"):
        Rain.of(daily.assign(time=pd.to_datetime(daily["time"])), net)
    with pytest.raises(ge.InputError, match="may start or end its day"):
        Rain.of(daily, net)
    assert mm_h(net, ge.read_rain(daily, label="start"), [12, 36]) == same([2, 1])
    assert mm_h(net, ge.read_rain(daily, label="end"), [12, 36]) == same([1, 0])


@pytest.mark.parametrize("options", [{}, {"timezone": "Europe/Helsinki"}])
@pytest.mark.parametrize(
    ("day", "hours"),
    [
        ("2024-03-31", [2, 3, 5, 6]),  # the clocks go from 03:00 to 04:00
        ("2024-03-31", [2, 4, 5, 6]),
        ("2024-10-27", [2, 3, 4, 4, 5]),  # and from 04:00 to 03:00
        ("2024-10-27", [2, 3, 3, 4, 5]),
    ],
)
def test_an_hour_may_end_as_the_clocks_change(net, day, hours, options):
    rows = {"time": [f"{day} 0{hour}:00" for hour in hours], "rain_mm": np.arange(len(hours))}
    rain = Rain.of(ge.read_rain(pd.DataFrame(rows), **options), net)
    starts_s = int(pd.Timestamp(f"{day} 01:00", tz=net.timezone).timestamp()) + 300 * np.arange(60)
    assert rain.rainfall(starts_s).mm_h[6::12, 0][: len(hours)].tolist() == same(rows["rain_mm"])


def test_a_clock_that_never_changes_is_not_taken_for_local_time(net):
    rain = pd.DataFrame({"time": pd.date_range("2024-03-31", periods=6, freq="h"), "rain_mm": 0})
    with pytest.raises(ge.InputError, match="does not occur"):
        Rain.of(rain, net)


@pytest.mark.parametrize("year", [2204, 2042, 1924, 3024])
def test_a_mistyped_year_is_named(net, year):
    times = [f"{year if hour == 3 else 2024}-09-02 0{hour}:00" for hour in range(1, 6)]
    with pytest.raises(ge.InputError, match=f"{year}-09-02 03:00"):
        Rain.of(pd.DataFrame({"time": np.array(times, "M8[s]"), "rain_mm": 1.0}), net)


def test_a_frame_is_read_once_and_again_when_it_changes(net):
    rain = table([1, 2] * 2, [1.0, 1, 3, 3], gauge_id=list("wwee"))
    assert Rain.of(rain, net) is Rain.of(rain, net)
    rain.loc[0, "rain_mm"] = 5
    assert mm_h(net, rain, [0.5]) == same([4])
    rain.loc[2:, "time"] += pd.Timedelta(hours=2)
    assert mm_h(net, rain, [0.5, 2.5]) == same([5, 3])
    before = Rain.of(rain, net)
    rain.loc[2:, "gauge_id"] = "w"
    assert Rain.of(rain, net) is not before


def test_one_rain_serves_any_network(net, helsinki):
    lon, lat = lonlat(np.repeat([0, 800], 2), np.zeros(4))
    frame = table([1, 2] * 2, [1, 1, 5, 5], lon=lon, lat=lat)
    east = int(helsinki.graph.nodes.lon[helsinki.graph.links.tail].argmax())
    assert mm_h(helsinki, Rain.of(ge.Rain(frame), net), [1], east) == same([5])


def test_times_with_no_zone_need_one():
    frame = pd.DataFrame({"time": pd.date_range("2024-09-02", periods=3, freq="h"), "rain_mm": 1})
    with pytest.raises(ge.InputError, match="give timezone"):
        ge.Rain(frame)


@pytest.mark.parametrize("seed", range(5))
def test_a_period_is_covered_if_each_of_its_slots_is_known(net, seed):
    random = np.random.default_rng(seed)
    lon, lat = lonlat(np.repeat([0, 400, 800], 48), np.zeros(144))
    amounts = np.where(random.random(144) < 0.6, np.nan, 1)
    rain = Rain.of(table([*range(1, 49)] * 3, amounts, lon=lon, lat=lat), net)
    starts_s = int(at(0, -1).timestamp()) + 300 * np.arange(600)
    known = ~np.isnan(rain.rainfall(starts_s).mm_h)
    assert (known.all(1) == known.any(1)).all()
    expected = [known[slot : slot + 9].all() for slot in range(590)]
    assert rain.covers(starts_s[:590] + 1.0, starts_s[8:598] + 1.0).tolist() == expected
