from datetime import date

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.conditions.rain import Rain, rain_at, rain_grades
from geoengine.routing.costs import slot_starts
from tests.builders import link_ids, lonlat
from tests.traveltime.town import at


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
