from contextlib import nullcontext
from datetime import date

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from geoengine.conditions.calendar import MIDWEEK, SUNDAY
from geoengine.conditions.slots import local_days

WEEK = [date(2024, 10, day) for day in range(14, 21)]  # Monday to Sunday


def street_at(lon, lat, **options):
    line = shapely.LineString([(lon, lat), (lon + 0.001, lat)])
    return ge.Network.from_lines(gpd.GeoDataFrame(geometry=[line], crs=4326), **options)


@pytest.mark.parametrize(
    ("weekend", "types"),
    [
        (None, [0, 1, 2, 3, 4, 5, 6]),
        ("Fri,Sat", [1, 2, 3, 4, 5, 6, 0]),
        (["sunday", "monday"], [6, 0, 1, 2, 3, 4, 5]),
        ("Fri", [2, 2, 3, 4, 6, 0, 1]),
        ("Fri,Sun", [0, 1, 2, 3, 5, 4, 6]),
    ],
)
def test_day_types_run_through_the_working_week(weekend, types):
    assert ge.Calendar(weekend=weekend).day_types(WEEK).tolist() == types


@pytest.mark.parametrize(
    ("position", "timezone", "day", "is_worked"),
    [
        ((46.7, 24.7), None, "2024-10-18", False),  # a Friday in Riyadh
        ((46.7, 24.7), None, "2024-10-20", True),
        ((-0.12, 51.5), None, "2024-04-01", False),  # Easter Monday in London
        ((-3.19, 55.95), None, "2024-04-01", True),  # but not in Edinburgh
        ((11.58, 48.14), None, "2024-11-01", False),  # All Saints' Day in Munich
        ((13.4, 52.52), None, "2024-11-01", True),  # but not in Berlin
        ((104.06, 30.66), None, "2024-10-12", True),  # a Saturday made up for in Chengdu
        ((105.85, 21.03), None, "2024-02-12", False),  # Tet in Hanoi
        ((-73.98, 40.75), "US/Eastern", "2024-07-04", False),
        ((-73.98, 40.75), None, "2024-02-12", True),  # Lincoln's Birthday, in New York only
        ((77.6, 12.97), "Asia/Calcutta", "2024-08-15", False),
        ((24.94, 60.17), "UTC", "2024-12-06", False),
        ((55.27, 25.2), None, "2019-03-03", True),  # a Sunday in Dubai, before its weekend moved
        ((55.27, 25.2), None, "2024-03-03", False),
    ],
)
def test_the_position_gives_the_calendar(position, timezone, day, is_worked):
    calendar = street_at(*position, timezone=timezone).calendar
    assert calendar.is_working_day(day).tolist() == [is_worked]


@pytest.mark.parametrize(
    ("position", "left"),
    [((105.85, 21.03), False), ((100.5, 13.75), True), ((-0.12, 51.5), True), ((-30, 0), False)],
)
def test_the_country_gives_the_side_of_the_road(position, left):
    assert street_at(*position).drives_left is left


def test_the_open_sea_has_no_holidays():
    assert street_at(-30, 0).calendar == ge.Calendar()


def test_given_dates_outrank_the_country():
    calendar = ge.Calendar("FI", holidays="2024-10-15", working_days=["2024-12-06", "2024-10-19"])
    days = ["2024-10-15", "2024-12-06", "2024-10-19"]
    assert calendar.day_types(days).tolist() == [SUNDAY, 4, MIDWEEK]
    assert calendar.is_holiday(days).tolist() == [True, False, False]


def test_a_given_weekend_keeps_the_holidays():
    calendar = ge.Calendar("FI", weekend="Mon")
    days = ["2024-10-14", "2024-10-20", "2024-12-06"]
    assert calendar.is_working_day(days).tolist() == [False, True, False]


def test_a_given_calendar_is_saved_with_the_network(tmp_path):
    calendar = ge.Calendar("gb-sct", weekend="Sun", holidays=[date(2024, 10, 15)])
    street_at(24.94, 60.17).with_calendar(calendar).save(tmp_path / "a.net")
    assert ge.Network.load(tmp_path / "a.net").calendar == calendar


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"country": "Narnia"}, "country: no holidays"),
        ({"country": "GB-XYZ"}, "country: no holidays"),
        ({"weekend": "Frigday"}, "weekend: expected days"),
        ({"weekend": []}, "one to six"),
        ({"holidays": ["soon"]}, "holidays: 'soon'"),
        ({"holidays": "2024-05-01", "working_days": "2024-05-01"}, "also given as a holiday"),
    ],
)
def test_a_bad_calendar_is_refused(options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.Calendar(**options)


@pytest.mark.parametrize("zone", ["America/St_Johns", "Pacific/Kiritimati", "Asia/Kathmandu"])
def test_local_days_and_slots_agree_with_pandas(zone):
    times = pd.date_range("2024-03-01", "2024-11-10", freq="97min", tz="UTC").tz_convert(zone)
    time_s = times.as_unit("s").asi8
    dates = times.tz_localize(None).to_numpy().astype("M8[D]")
    np.testing.assert_array_equal(local_days(time_s, zone), dates.astype(int))
    slots = times.day_of_week * 288 + times.hour * 12 + times.minute // 5
    np.testing.assert_array_equal(ge.Calendar().week_slots(time_s, zone), slots)


@pytest.mark.parametrize(
    ("across", "is_refused"),
    [((-6.97, 38.88), True), ((-9.1, 38.75), False)],  # from Elvas to Badajoz, and to Lisbon
)
def test_a_map_keeps_one_clock(across, is_refused):
    lines = [[(lon, lat), (lon, lat + 0.001)] for lon, lat in ((-7.16, 38.88), across)]
    road = gpd.GeoDataFrame(geometry=shapely.linestrings(lines), crs=4326)
    with pytest.raises(ge.InputError, match="one clock") if is_refused else nullcontext():
        ge.Network.from_lines(road)
    assert ge.Network.from_lines(road, timezone="UTC").timezone == "UTC"
