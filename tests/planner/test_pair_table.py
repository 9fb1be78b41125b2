import pandas as pd
import pytest

from tests.builders import lonlat

ENDS = lonlat(50, 0), lonlat(750, 400)
NAMES = ["origin_lon", "origin_lat", "destination_lon", "destination_lat"]
TABLE = pd.DataFrame([[*ENDS[0], *ENDS[1]], [0, 0, *ENDS[1]]], ["a", "b"], NAMES)
EIGHT = "2024-09-02 08:00"


def test_the_callers_columns_come_back(timed):
    trips = timed.pairs(TABLE.assign(pickup_datetime=EIGHT, fare=[9, 4], duration_s=1)).to_frame()
    assert trips[["id", "fare", "input_duration_s"]].iloc[0].tolist() == ["a", 9, 1]
    assert trips["duration_s"][0] == pytest.approx(timed.route(*ENDS, depart=EIGHT).duration_s)


def test_one_departure_for_all_outranks_a_column_of_another_name(timed):
    trips = timed.pairs(TABLE.assign(pickup_datetime=EIGHT), depart="2024-09-02 12:00").to_frame()
    assert (trips["depart"][0].hour, trips["pickup_datetime"][0].hour) == (12, 8)


def test_a_column_of_arrivals_gives_the_departures(timed):
    trips = timed.pairs(TABLE.assign(arrive=EIGHT)).to_frame()
    arrival = trips["depart"][0] + pd.Timedelta(seconds=trips["duration_s"][0])
    assert f"{arrival.round('s'):%Y-%m-%d %H:%M:%S}" == f"{EIGHT}:00"
    assert trips["reason"].notna().tolist() == [False, True]
