from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.conditions import timed

MILAN = SimpleNamespace(
    timezone="Europe/Rome",
    calendar=ge.Calendar("IT", holidays="2024-09-04"),
    bounds=(9.1, 45.4, 9.3, 45.5),
)


def holds(condition, when, *, wet=False, **measures):
    rule = timed.resolve([(True, condition)], False, measures)
    time_s = np.array([pd.Timestamp(when, tz=MILAN.timezone).timestamp()])
    return rule if isinstance(rule, bool) else timed.in_force(rule, MILAN, time_s, wet=wet)[0]


@pytest.mark.parametrize(
    ("condition", "inside", "outside"),
    [
        ("22:00-06:00", "2024-09-03 05:59:59", "2024-09-03 06:00"),
        ("Mo-Fr 7:00-10:32", "2024-09-02 10:31", "2024-09-02 10:32"),
        ("Mon - Fri 07.00-09.00,Sa 10:30:00-12:30:00", "2024-09-07 11:00", "2024-09-07 08:00"),
        ("Mo-Fr; PH off", "2024-08-14 12:00", "2024-08-15 12:00"),
        ("Su,PH", "2024-09-04 12:00", "2024-09-05 12:00"),  # a holiday of the calendar's own
        ("PH 22:00-06:00", "2024-08-16 05:00", "2024-08-15 05:00"),
        ("PH -1 day", "2024-08-14 12:00", "2024-08-15 12:00"),
        ("2016 Apr 25 - 2016 Sep 26", "2016-09-26 23:00", "2024-05-01"),
        ("Su 03:00-04:00", "2024-03-31 03:00", "2024-03-31 01:59"),  # the clocks go forward
        ("sunset-sunrise", "2024-12-20 17:00", "2024-06-20 21:00"),
        ("Mo-Fr AND Jun-Aug", "2024-08-30", "2024-09-02"),
    ],
)
def test_hours(condition, inside, outside):
    assert holds(condition, inside)
    assert not holds(condition, outside)


def test_weight_and_weather_join_hours():
    condition = "7:30-19:00 AND weight>7.5 AND wet"
    assert holds(condition, "2024-09-02 08:00", weight=12, wet=True)
    assert not holds(condition, "2024-09-02 08:00", weight=7.5, wet=True)
    assert not holds(condition, "2024-09-02 08:00", weight=12)
    assert not holds(condition, "2024-09-02 20:00", weight=12, wet=True)


def test_what_always_holds_is_not_timed():
    assert timed.resolve([(True, "Mo-Su 00:00-24:00")], False, {}) is True
    assert timed.resolve([(True, "weight > 3500 kg")], False, {"weight": 4}) is True
    assert timed.resolve([(False, "delivery"), (True, "Mo")], True, {}) is True


def test_the_last_clause_of_a_tag_prevails():
    clauses = timed.split_conditional("no @ (Mo-Fr; Su); yes @ (12:00-13:00)")
    rule = timed.resolve([(value == "no", when) for value, when in clauses], False, {})
    noon_s = pd.Timestamp("2024-09-02 12:00", tz=MILAN.timezone).timestamp()
    assert timed.in_force(rule, MILAN, noon_s + np.array([-1, 0]), wet=False).tolist() == [1, 0]


@pytest.mark.parametrize("condition", ["", "snow", '"on market days"', "SH", "Mo AND stay<2h"])
def test_what_does_not_say_when_is_unreadable(condition):
    assert not timed.is_readable(condition)
    assert timed.resolve([(True, condition)], False, {}) is False


@pytest.mark.parametrize(
    ("tags", "inside", "outside"),
    [
        ({"hour_on": "20", "hour_off": "6"}, "2024-09-02 05:00", "2024-09-02 07:00"),
        ({"day_on": "monday", "day_off": "Friday"}, "2024-09-06 23:00", "2024-09-07"),
        ({"hour_on": "7.00;17.00", "hour_off": "9:00:00;19"}, "2024-09-02 18", "2024-09-02 12"),
        ({"hour_on": "07:30-09:30,17:30-19:30"}, "2024-09-02 18:00", "2024-09-02 12:00"),
    ],
)
def test_old_tags(tags, inside, outside):
    assert holds(timed.legacy_condition(tags), inside)
    assert not holds(timed.legacy_condition(tags), outside)
