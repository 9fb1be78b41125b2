from datetime import time

import pandas as pd
import pytest
import xlsxwriter

import geoengine as ge
from tests.tours.tables import DAY, at, stops, vans


def read(**columns):
    return ge.read_stops(stops((0, 0), **columns)).iloc[0]


@pytest.mark.parametrize(
    ("text", "earliest", "latest"),
    [
        ("09:00 to 11:30", time(9), time(11, 30)),
        ("9\u201311.30", time(9), time(11, 30)),
        ("0900-1130", time(9), time(11, 30)),
        ("9h30 - 14h", time(9, 30), time(14)),
        ("2-4pm", time(14), time(16)),
        ("11 - 1 PM", time(11), time(13)),
        ("before 12:00", None, time(12)),
        ("After 14:00", time(14), None),
        ("10:15", time(10, 15), time(10, 15)),
        ("any time", None, None),
    ],
)
def test_a_window_is_read_as_it_is_typed(text, earliest, latest):
    assert read(**{"Time window": text})[["earliest", "latest"]].tolist() == [earliest, latest]


@pytest.mark.parametrize(
    "column",
    [
        {"service_s": 300}, {"Service (min)": 5}, {"service_min": "5"}, {"Service": "0:05"},
        {"service time": "5 min"}, {"duration": pd.Timedelta("5min")}, {"Minutes": 5},
    ],
)  # fmt: skip
def test_a_service_time_is_read_in_its_unit(column):
    assert read(**column)["service_s"] == 300


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"service": 5}, "minutes or in seconds"),
        ({"window": "mornings"}, "'mornings' is not a period"),
        ({"latest": "25:00"}, "25:00"),
        ({"latest": DAY}, "no time of day"),
        ({"demand": -1}, "below zero"),
        ({"window": "9-10", "latest": "10:00"}, "keep one"),
    ],
)
def test_a_doubt_is_a_question(column, message):
    with pytest.raises(ge.InputError, match=message):
        read(**column)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"earliest": at("09:00")}, {}),
        ({"earliest": at("09:00").tz_convert("UTC")}, {}),
        ({"earliest": time(9)}, {}),
        ({"earliest": pd.Timedelta("9h")}, {}),
        ({"From": "9:00", "Date": "2.9.2024"}, {"day_first": True}),
        ({"earliest": "06:00"}, {"timezone": "UTC"}),
        ({"earliest (UTC)": "06:00"}, {}),
    ],
)
def test_each_way_of_saying_when_gives_the_same_plan(plain, columns, options):
    plan = plain.tours(ge.read_stops(stops((100, 0), **columns), **options), vans())
    assert plan.stops["depart"].tolist() == [at("09:00")]


def test_a_workbook_with_real_times_of_day_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "stops.xlsx") as book:
        sheet, clock = book.add_worksheet(), book.add_format({"num_format": "hh:mm"})
        sheet.write_row(0, 0, ["Customer", "Address", "From", "To", "Service", "Phone"])
        sheet.write_row(1, 0, ["Café", "Mill Lane 4", None, None, None, "040 123"])
        sheet.write_row(1, 2, [time(9), time(11, 30), time(0, 10)], clock)
        sheet.write_row(2, 0, ["Shop", "Low Lane", "10:00"])
    table = ge.read_stops(tmp_path / "stops.xlsx")
    first = table.iloc[0][["id", "address", "earliest", "latest", "service_s", "Phone"]]
    assert first.tolist() == ["Café", "Mill Lane 4", time(9), time(11, 30), 600, "040 123"]
    assert table["earliest"][1] == time(10)
