import random
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.tables.moment import to_moment
from geoengine.tables.times import NAT, from_utc_ns, to_utc_ns

ZONE = "Europe/Helsinki"


def utc(values, **options):
    times = from_utc_ns(to_utc_ns(values, ZONE, name="time", **options), "UTC")
    return times.strftime("%m-%d %H:%M").tolist()


def read(times, name="time", **options):
    return ge.read_rain(pd.DataFrame({name: times, "rain_mm": 0.0}), **options).time


@pytest.mark.parametrize(
    "value",
    [
        "2024-09-13 20:05:00",
        "2024-09-13T20:05",
        "2024-09-13T17:05:00.000Z",
        "2024-09-13 17:05:00 UTC",
        "2024-09-13T12:35:00-04:30",
        "2024-09-13 19:05:00+02",
        "2024/9/13 20:05",
        "13.09.2024 20.05.00",
        "13/09/2024, 20:05",
        "9/13/2024 8:05 PM",
        "9/13/24 8:05\u202fpm",
        "13 Sep 2024 20:05",
        "13-SEP-24 20:05",
        "Fri, September 13th, 2024 8:05 p.m.",
        "2024年9月13日 20时05分",
        "2024/9/13 下午8:05:00",
        "20240913T200500",
        20240913200500,
        202409132005,
        1726247100,
        1726247100.25,
        "1726247100000",
        1726247100000000000,
        np.datetime64("2024-09-13T20:05"),
        datetime(2024, 9, 13, 17, 5, tzinfo=UTC),
    ],
)
def test_spellings_of_one_time(value):
    assert utc([value]) == ["09-13 17:05"]


def test_midnight_and_noon():
    times = ["2024-09-13 24:00", "2024-09-13 12:00 AM", "2024-09-13 12:00 PM"]
    assert utc(times) == ["09-13 21:00", "09-12 21:00", "09-13 09:00"]


def test_times_with_and_without_a_zone_in_one_column():
    assert utc(["2024-09-13 08:00Z", "2024-09-13 08:00"]) == ["09-13 08:00", "09-13 05:00"]
    with pytest.raises(ge.InputError, match="timezone option"):
        read(["2024-09-13 08:00Z", "2024-09-13 08:00"])


def test_missing_and_placeholder_times_are_nat():
    times = pd.Series(np.array(["NaT", "9999-12-31"], "M8[s]"))
    assert to_utc_ns(times, ZONE, name="time").tolist() == [NAT, NAT]


def test_the_rest_of_the_file_settles_day_or_month_first():
    assert read(["01/02/2024 08:00", "13/02/2024 08:00"])[0].month == 2
    assert read(["01/02/2024 08:00", "01/13/2024 08:00"])[0].month == 1
    assert read(["01/02/2024 08:00"], day_first=True)[0].month == 2
    assert read(["24/09/02 08:00"], time_format="%y/%m/%d %H:%M")[0].day == 2


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2024 08:00", "02/02/2024 08:00"], "01/02/2024.*day_first"),
        (["13/02/2024 08:00", "02/13/2024 08:00"], "mixes day-first and month-first"),
        (["24/09/02 08:00", "24/09/03 08:00"], "time_format"),
        (["23-12-31 08:00", "24-01-01 08:00"], "time_format"),
        ([45548.5], "excel"),
        (["2024-09-13 08:00", "2024-02-30 08:00"], "row 1.*2024-02-30"),
        (["2024-09-13 08:00 EST"], "is not a date and time"),
    ],
)
def test_a_doubtful_time_is_never_guessed(times, cause):
    with pytest.raises(ge.InputError, match=cause):
        read(times)


def test_periods_are_told_from_offsets():
    ends = read([f"2024-09-13 0{hour}:00-0{hour + 1}:00" for hour in range(6)])
    assert (ends.dt.tz, ends.dt.hour.tolist()) == (None, [1, 2, 3, 4, 5, 6])
    assert read([f"2024-09-13 0{hour}:00-05:00" for hour in range(3, 7)])[0].hour == 8
    assert read([f"2024-09-13 18:00-0{west}:00" for west in range(4, 8)])[0].hour == 22


def test_spreadsheet_serial_numbers():
    assert read([45548.3334722], time_format="excel")[0].round("s") == pd.Timestamp(
        "2024-09-13 8:00:12"
    )


def test_a_zone_in_the_columns_name():
    assert read(["2024-09-13 08:00"], "time_utc")[0] == pd.Timestamp("2024-09-13 08:00Z")
    assert read(["2024-09-13 08:00"], "Time (UTC+8)")[0] == pd.Timestamp("2024-09-13 00:00Z")
    with pytest.raises(ge.InputError, match="names a zone"):
        read(["2024-09-13 08:00"], "Time (EST)")


def autumn(*clocks):
    return pd.to_datetime([f"2024-10-27 {clock}" for clock in clocks])


def test_row_order_settles_the_repeated_hour():
    assert utc(autumn("02:00", "03:00", "03:00", "04:00"))[1:3] == ["10-27 00:00", "10-27 01:00"]
    assert utc(autumn("03:59", "03:00")) == ["10-27 00:59", "10-27 01:00"]
    both = autumn("02:59", "03:58", "03:01", "04:00")
    assert utc(both, groups=list("abab"))[1:3] == ["10-27 01:58", "10-27 00:01"]


def test_an_unsettled_repeated_hour_needs_the_option():
    with pytest.raises(ge.InputError, match=r"occurs twice.*repeated_hour"):
        utc(autumn("03:10", "03:11"))
    assert utc(autumn("03:10"), repeated_hour="later") == ["10-27 01:10"]
    assert to_utc_ns(autumn("03:10"), ZONE, name="time", repeated_hour="skip")[0] == NAT


def test_a_skipped_hour_suggests_another_zone():
    with pytest.raises(ge.InputError, match=r"does not occur.*timezone option"):
        utc(["2024-03-31 03:30"])


def test_mangled_times_give_a_time_or_our_error():
    generator = random.Random(0)
    seeds = ["2024-09-13T20:05:00.5+03:00", "13/09/2024 8:05 PM", "1726247100", "13 Sep 2024"]
    for _ in range(120):
        text = list(generator.choice(seeds))
        for _ in range(generator.randint(1, 3)):
            text[generator.randrange(len(text))] = generator.choice([*"0199-:/ .e+٣", "", "9999"])
        for parse in (
            lambda t: to_utc_ns([t], ZONE, name="t"),
            lambda t: to_moment(t, ZONE, name="t"),
        ):
            try:
                parse("".join(text))
            except ge.InputError as error:
                assert "\n" not in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    "value",
    ["2024-09-02 0:00", "2024-09-01T21:00Z", date(2024, 9, 2), pd.Timestamp("2024-09-02")],
)
def test_one_moment(value):
    assert to_moment(value, ZONE, name="depart").isoformat() == "2024-09-02T00:00:00+03:00"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2024 08:00", "write it like"),
        (pd.NaT, "write it like"),
        ("2024-03-31 03:30", "does not occur"),
        ("2024-10-27 03:30", r"occurs twice.*\+03:00 or .*\+02:00"),
    ],
)
def test_a_bad_moment_names_the_option(value, cause):
    with pytest.raises(ge.InputError, match=f"^depart: .*{cause}"):
        to_moment(value, ZONE, name="depart")
