import geopandas
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def readings(table):
    readings, states = table("detector_readings.parquet"), table("truth/detector_states.parquet")
    assert readings[["detector_id", "time"]].equals(states[["detector_id", "time"]])
    return readings.assign(state=states["state"])


@pytest.fixture(scope="module")
def flows(readings):
    return readings.pivot(index="time", columns="detector_id", values="flow")


def test_64_detectors_report_every_5_minutes_for_five_weeks(table, flows):
    starts = pd.date_range("2024-07-29", periods=35 * 288, freq="5min", tz="Europe/Helsinki")
    assert flows.index.tolist() == starts.tolist()
    assert flows.columns.tolist() == table("detector_sites.csv")["detector_id"].tolist()
    assert len(flows.columns) >= 64


def test_sites_lie_on_the_roads(table, helsinki):
    sites = table("detector_sites.csv")
    points = geopandas.GeoSeries.from_xy(sites["lon"], sites["lat"], crs=4326).to_crs(3067)
    assert points.distance(helsinki.links.to_crs(3067).union_all()).max() < 0.5


def test_readings_are_possible_and_only_an_empty_road_has_no_speed(readings):
    working = readings.dropna(subset="flow")
    assert working["occupancy"].between(0, 1).all()
    assert working["speed_kph"].dropna().between(0, 60).all()
    assert working["speed_kph"].isna().equals(working["flow"] == 0)


def test_outages_take_a_few_percent_and_some_whole_days(flows):
    assert 0.01 < flows.isna().mean(axis=None) < 0.06
    assert flows.isna().resample("D").min().sum(axis=None) >= 5


def test_weekdays_have_a_morning_peak_and_weekends_none(flows):
    mornings = flows.between_time("07:30", "08:30").mean(axis=1).resample("D").mean()
    weekdays = mornings[mornings.index.day_of_week < 5]
    assert weekdays.min() > 2 * mornings.drop(weekdays.index).max()
    assert weekdays.std() > 0.02 * weekdays.mean()


def test_all_three_states_occur_and_show_in_the_readings(readings):
    by_state = readings.groupby("state")
    order = ["free", "slow", "congested"]
    assert (by_state.size()[order] > 0.01 * len(readings)).all()
    assert by_state["occupancy"].mean()[order].is_monotonic_increasing
    assert by_state["speed_kph"].mean()[order].is_monotonic_decreasing


def test_jams_have_cleared_every_evening(readings):
    evenings = readings[readings["time"].dt.hour == 20]
    assert (evenings["state"] == "congested").groupby(
        evenings["time"].dt.day_of_year
    ).mean().max() < 0.02


def test_a_lane_closes_for_30_minutes_on_every_second_day(table):
    closures = table("truth/closures.csv")
    assert len(closures) == 18
    assert closures["lane_blocked"].sum() == 16
    assert set(closures["end"] - closures["start"]) == {pd.Timedelta(minutes=30)}
    assert set(np.diff(closures["start"].dt.day_of_year)) == {2}


def test_closures_slow_the_link_of_their_detector(table, readings):
    pairs = table("truth/closures.csv").merge(readings, on="detector_id")
    during = pairs[pairs["time"].between(pairs["start"], pairs["end"] - pd.Timedelta(minutes=5))]
    assert (during["state"] != "free").groupby(during["start"]).mean().min() > 0.5
