from datetime import timedelta

import geopandas as gpd
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geoengine as ge
from geoengine.planner import batches
from geoengine.routing.cch import rphast
from tests.builders import START, lonlat, osm_network
from tests.routing import oracle

A, B, FAR = lonlat(50, 0), lonlat(800, 730), lonlat(9000, 0)
RAIN = pd.DataFrame({"time": [START, START + timedelta(hours=1)], "rain_mm": 6.0})


@pytest.mark.parametrize("depart", [None, START])
def test_a_cell_does_not_depend_on_the_batch_its_order_or_the_threads(timed, depart):
    places, order = (
        oracle.random_places(timed.network, 300),
        np.random.default_rng(0).permutation(300),
    )
    whole = timed.matrix(places, depart=depart, threads=1)
    for rows, columns in (
        (order, order[::-1]),
        (order[:1], order),
        (order, order[:1]),
        (order[:3], order[:9]),
    ):
        part = timed.matrix(places[rows], places[columns], depart=depart, threads=3)
        assert_array_equal(part.durations_s, whole.durations_s[np.ix_(rows, columns)])
        assert_array_equal(part.distances_m, whole.distances_m[np.ix_(rows, columns)])


def test_the_sweep_compiles_to_vector_instructions():
    fresh = numba.njit(_nrt=False)(rphast.sweep_down.py_func)
    none = np.zeros(0, np.int64)
    selection = rphast.TargetSelection(none, none, none.astype(np.uint16), none, none, none, none)
    labels = np.zeros((1, 1), np.int64)
    fresh(selection, selection.arc_depth, labels, labels.astype(np.int32), labels, labels)
    assert " x i64>" in fresh.inspect_llvm(fresh.signatures[0])


def test_failures_are_nan_with_a_reason():
    nodes = {1: (0, 0), 2: (200, 0), 3: (3000, 0), 4: (3200, 0)}
    planner = ge.Planner(osm_network(nodes, {1: [1, 2], 2: [3, 4]}))
    places = pd.DataFrame(
        [lonlat(50, 0), lonlat(3050, 0), lonlat(50, 0)[::-1], (np.nan, 1), (999, 999)],
        columns=["lon", "lat"],
    )
    matrix = planner.matrix(places)
    assert np.isnan(matrix.durations_s).sum() == np.isnan(matrix.distances_m).sum() == 23
    assert matrix.reasons[0, 0] is None
    for column, words in enumerate(["no legal route", "swapped", "no position", "any road"], 1):
        assert words in matrix.reasons[0, column]
    assert matrix.reasons[2, 0].startswith("origin")
    frame = matrix.to_frame()
    assert frame["reason"].notna().equals(frame["duration_s"].isna())


def test_the_table_keeps_the_callers_ids_and_frames(planner):
    origins = pd.DataFrame({"id": ["007", "x"], "lon": [A[0], B[0]], "lat": [A[1], B[1]]})
    points = gpd.points_from_xy(*zip(B, lonlat(400, 30), strict=True))
    destinations = gpd.GeoDataFrame(geometry=points, index=["x", "007"], crs=4326).to_crs(3067)
    before = origins.copy(), destinations.copy()
    frame = planner.matrix(origins, destinations).to_frame()
    assert frame["origin_id"].tolist() == ["007", "007", "x", "x"]
    assert frame["destination_id"].tolist() == ["x", "007", "x", "007"]
    assert (frame["duration_s"] > 1).tolist() == [True, True, False, True]  # an id proves nothing
    assert origins.equals(before[0])
    assert destinations.equals(before[1])


@pytest.mark.parametrize("shape", [(0, 2), (2, 0), (0, 0)])
def test_empty_batches(timed, shape):
    matrix = timed.matrix([A] * shape[0], [B] * shape[1], depart=START)
    assert matrix.durations_s.shape == shape
    assert matrix.to_frame().empty
    assert timed.pairs([], [], depart=START).to_frame().empty


def test_several_departures_each_give_their_own_times(timed):
    times = ["2024-09-02 03:00", "2024-09-02 08:30", "2025-01-04 12:00"]
    matrix = timed.matrix([A, FAR], [B, A, B], depart=times)
    assert matrix.durations_s.shape == (3, 2, 3)
    expected_s = [timed.route(A, B, depart=time).duration_s for time in times]
    assert matrix.durations_s[:, 0, 0].tolist() == expected_s
    assert len(set(expected_s)) == 3
    frame = matrix.to_frame()
    assert frame["depart"].iloc[::6].dt.strftime("%Y-%m-%d %H:%M").tolist() == times
    assert str(frame["depart"].dt.tz) == "Europe/Helsinki"


def test_pairs_have_their_own_departures(timed):
    departs = ["2024-12-24 17:30", None, "2024-09-02 08:30"]
    table = pd.DataFrame([[*A, *B]] * 3, index=list("abc"))
    table.columns = ["origin_lon", "origin_lat", "destination_lon", "destination_lat"]
    frame = timed.pairs(table.assign(depart=departs)).to_frame()
    expected_s = [timed.route(A, B, depart=each).duration_s if each else np.nan for each in departs]
    assert_array_equal(frame["duration_s"], expected_s)
    assert frame["id"].tolist() == list("abc")
    assert frame["reason"][1] == "no departure"
    with pytest.raises(ge.InputError, match="2 origins do not pair with 1"):
        timed.pairs([A, A], [B])
    with pytest.raises(ge.InputError, match="3 departures"):
        timed.pairs([A], [B], depart=departs)


def test_trips_past_a_rain_table_are_blank(timed):
    matrix = timed.matrix([A], [lonlat(100, 0), B], depart="2024-09-02 08:59", rain=RAIN)
    assert np.isnan(matrix.durations_s).tolist() == [[False, True]]
    assert "does not cover" in matrix.reasons[0, 1]
    with pytest.raises(ge.InputError, match="does not cover"):
        timed.matrix([A], [B], depart="2024-09-03 08:00", rain=RAIN)
    pairs = timed.pairs([A, A], [B, B], depart=[START, START + timedelta(days=1)], rain=RAIN)
    assert np.isnan(pairs.durations_s).tolist() == [False, True]


@pytest.mark.parametrize("columns", [2, 12])
def test_etas_and_quantiles_equal_those_of_routes(learned, columns):
    places, options = (
        [FAR, *oracle.random_places(learned.network, columns)],
        {"depart": START, "rain_mm_h": 4},
    )
    matrix = learned.matrix([A, places[1]], places, quantile=0.8, **options)
    etas = [learned.route(A, place, **options).eta for place in places[1:]]
    assert_allclose(matrix.eta.p50_s[0, 1:], [eta.p50_s for eta in etas], rtol=1e-5)
    assert_allclose(matrix.quantile_s[0, 1:], [eta.quantile_s(0.8) for eta in etas], rtol=1e-5)
    assert np.isnan(matrix.eta.p50_s[0, 0])
    assert matrix.eta.p50_s[1, 1] == 0
    assert_array_equal(
        matrix.durations_s, learned.matrix([A, places[1]], places, **options).durations_s
    )
    pairs = learned.pairs([A] * len(places), places, eta=True, **options)
    assert_allclose(pairs.to_frame()["p90_s"], matrix.eta.p90_s[0], rtol=1e-5)


def test_an_eta_that_cannot_be_given_is_refused(planner, learned):
    with pytest.raises(ge.InputError, match="eta: needs a model and a departure"):
        planner.matrix([A], depart=START, eta=True)
    with pytest.raises(ge.InputError, match="quantile: needs"):
        learned.matrix([A], quantile=0.9)


@pytest.mark.parametrize("name", ["od.csv", "od.parquet"])
def test_a_streamed_matrix_equals_the_whole(timed, tmp_path, monkeypatch, capsys, name):
    monkeypatch.setattr(batches, "_STREAMED_CELLS", 100)
    places, times = [*oracle.random_places(timed.network, 70), FAR], [START, "2024-09-03 12:00"]
    counts = timed.write_matrix(places, places[-9:], tmp_path / name, depart=times)
    assert "100%" in capsys.readouterr().err
    written = (pd.read_csv if "csv" in name else pd.read_parquet)(tmp_path / name)
    whole = timed.matrix(places, places[-9:], depart=times).to_frame()
    assert counts == {"trips": len(whole), "missing": whole["duration_s"].isna().sum()}
    for column in ("origin_id", "destination_id", "duration_s", "distance_m"):
        assert_allclose(written[column], whole[column], rtol=1e-12)
    assert written["reason"].dropna().tolist() == whole["reason"].dropna().tolist()


def test_a_matrix_too_large_for_memory_is_refused(planner):
    with pytest.raises(ge.InputError, match="write_matrix"):
        planner.matrix(np.tile(A, (20_000, 1)))


def test_a_profile_covers_a_local_day_however_long(learned):
    for day, hours in (("2024-09-02", 24), ("2024-03-31", 23), ("2024-10-27", 25)):
        profile = learned.profile(A, B, day, step_min=60)
        assert len(profile.departures) == len(profile.to_frame()) == hours
        assert (
            profile.durations_s[9] == learned.route(A, B, depart=profile.departures[9]).duration_s
        )
        assert profile.route.duration_s == profile.durations_s.max()
    with pytest.raises(ge.InputError, match="does not cover"):
        learned.profile(A, B, "2024-09-02", rain=RAIN)
    assert len(learned.profile(A, B, ("2024-09-02 07:30", START), rain=RAIN).departures) == 3


def test_the_latest_departure_is_the_last_that_is_on_time(planner, learned):
    def spare_s(depart, probability):
        eta = learned.route(A, B, depart=depart).eta
        return START.timestamp() - depart.timestamp() - eta.quantile_s(probability)

    departs = {
        p: learned.latest_departure(A, B, arrive=START, probability=p).depart for p in (0.5, 0.95)
    }
    assert departs[0.95] < departs[0.5]
    for probability, depart in departs.items():
        assert (
            spare_s(depart + timedelta(seconds=10), probability) < 0 <= spare_s(depart, probability)
        )
    profile = learned.profile(A, B, "2024-09-02", step_min=360)
    assert profile.latest_departure(START, probability=0.95).depart == departs[0.95]
    with pytest.raises(ge.InputError, match="probability: needs a model"):
        planner.latest_departure(A, B, arrive=START)
