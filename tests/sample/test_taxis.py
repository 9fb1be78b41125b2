from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest

from geoengine.network.ragged import owners

SECOND = pd.Timedelta(seconds=1)


@pytest.fixture(scope="module")
def gps(table):
    return table("gps.parquet")


@pytest.fixture(scope="module")
def checked(gps, table, metres):
    """The fixes whose true position is known, with their error."""
    truth = table("truth/fixes.parquet")
    seen = gps[gps["trip_id"].isin(truth["trip_id"].unique())].drop_duplicates()
    both = truth.merge(seen, on=["trip_id", "time"], suffixes=("_true", ""), validate="1:1")
    assert len(both) == len(truth) == len(seen)
    return both.assign(true=metres(truth), error=metres(both) - metres(truth))


@pytest.fixture(scope="module")
def passes(table):
    passes = table("truth/corridor_passes.parquet")
    took_s = (passes["exit_time"] - passes["enter_time"]) / SECOND
    return pd.Series(took_s.to_numpy(), passes["enter_time"]).sort_index()


def test_about_two_million_fixes_span_the_last_ten_days(gps):
    assert len(gps) == pytest.approx(2e6, rel=0.1)
    assert gps["time"].min().floor("D") == pd.Timestamp("2024-08-23", tz="Europe/Helsinki")
    assert gps["time"].max().ceil("D") == pd.Timestamp("2024-09-02", tz="Europe/Helsinki")
    assert gps.notna().all(axis=None)


def test_fixes_are_12_s_apart_but_for_some_duplicates(gps):
    steps_s = gps["time"].diff()[gps["trip_id"].diff() == 0] / SECOND
    assert set(steps_s.unique()) == {0, 12}
    assert 0.001 < (steps_s == 0).mean() < 0.01


def test_a_taxi_drives_one_trip_at_a_time(gps):
    same_taxi = gps["vehicle_id"] == gps["vehicle_id"].shift()
    rests = gps["time"].diff()[same_taxi & (gps["trip_id"].diff() != 0)]
    assert rests.min() > 600 * SECOND


def test_noise_is_a_few_metres_unbiased_and_drifts(checked):
    error = checked.loc[~checked["is_outlier"], "error"].to_numpy()
    assert 4 < np.median(abs(error)) < 9
    assert abs(error.mean()) < 0.3
    assert np.corrcoef(error.real[1:], error.real[:-1])[0, 1] > 0.5


def test_a_few_fixes_are_far_off(checked):
    assert 0.001 < checked["is_outlier"].mean() < 0.01
    assert checked.loc[checked["is_outlier"], "error"].abs().median() > 100


def test_speeds_and_headings_agree_with_the_movement(checked):
    same_trip = (checked["trip_id"].diff() == 0).to_numpy()[1:]
    moves = np.diff(checked["true"])[same_trip]
    ends = checked.iloc[1:][same_trip]
    assert abs(moves).mean() / 12 * 3.6 == pytest.approx(ends["speed_kph"].mean(), rel=0.06)
    facing = np.exp(1j * np.radians(90 - ends["heading_deg"].to_numpy()))
    assert np.median(abs(np.angle(moves * facing.conj(), deg=True))[abs(moves) > 50]) < 8


def test_true_routes_are_legal_on_the_network(table, helsinki):
    shapes, turns = helsinki.graph.shapes, helsinki.graph.turns
    points = list(zip(owners(shapes.first_point), shapes.osm_node_id, strict=True))
    link_of = {(a, b): link for (link, a), (other, b) in pairwise(points) if link == other}
    sources, targets = owners(turns.first_turn), turns.to_state
    legal = set(zip(turns.state_link[sources], turns.state_link[targets], strict=True))
    routes = table("truth/routes.parquet").groupby("trip_id")["osm_node_id"].agg(tuple)
    assert len(routes) > 3000
    for nodes in set(routes):
        links = [link for link, _ in groupby(link_of[pair] for pair in pairwise(nodes))]
        assert legal.issuperset(pairwise(links))


def test_crossing_times_never_run_backwards(table):
    crossed = table("truth/routes.parquet").dropna()
    assert crossed["time"].diff()[crossed["trip_id"].diff() == 0].min() >= 0 * SECOND


def test_a_taxi_is_at_the_node_at_its_crossing_time(table, checked, metres):
    crossed = table("truth/routes.parquet").dropna().merge(table("truth/nodes.csv"))
    crossed["node"] = metres(crossed)
    both = crossed.merge(checked, on=["trip_id", "time"])
    assert len(both) > 1000
    assert (both["node"] - both["true"]).abs().max() < 2


def test_the_corridor_is_driven_in_most_daytime_bins(passes):
    counts = passes.resample("5min").count().between_time("06:00", "21:55")
    assert (counts > 0).mean() > 0.9


def test_the_corridor_queues_in_weekday_peaks_and_clears_again(passes):
    weekdays = passes[passes.index.day_of_week < 5]
    by_hour = weekdays.groupby(weekdays.index.hour).mean()
    assert min(by_hour[8], by_hour[16]) > 1.3 * by_hour[3]
    assert by_hour[20] < 1.15 * by_hour[3]


def test_heavy_rain_slows_the_corridor_in_light_traffic(table, passes):
    light = passes.between_time("19:00", "06:00")
    rain_mm = table("rain.csv").set_index("time")["rain_mm"][light.index.ceil("h")].to_numpy()
    assert light[rain_mm >= 50].mean() > 1.1 * light[rain_mm == 0].mean()
