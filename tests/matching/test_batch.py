"""Batches, coordinate systems and saved results."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest

import geoengine as ge
from geoengine.matching import pipeline
from geoengine.tables.crs import wgs84_to_bd09, wgs84_to_gcj02
from tests.builders import along, grid, lonlat, osm_network, trace

IDS = ["vehicle_id", "trip_id", "enter_time"]


def driven(matched):
    return matched.links.drop(columns="path_id").sort_values(IDS, ignore_index=True)


def test_result_does_not_depend_on_order_batch_or_threads(town, taxis, monkeypatch):
    whole = ge.match(town, taxis, threads=1)
    monkeypatch.setattr(pipeline, "_CHUNK_FIXES", 100)
    threaded = ge.match(town, taxis, threads=3)
    for table in ("points", "links", "paths"):
        assert getattr(threaded, table).equals(getattr(whole, table))
    assert driven(ge.match(town, taxis.sample(frac=1, random_state=0))).equals(driven(whole))
    alone = driven(ge.match(town, taxis[taxis["vehicle_id"] == "007"]))
    assert alone.equals(driven(whole).query("vehicle_id == '007'").reset_index(drop=True))


def test_lattice_that_is_too_small_is_made_again(town, taxis, monkeypatch):
    expected = ge.match(town, taxis).links
    monkeypatch.setattr(pipeline, "_ROOM_PER_FIX", 0)
    monkeypatch.setattr(pipeline, "_SPARE_ROOM", 5)
    assert ge.match(osm_network(*grid(6)), taxis).links.equals(expected)


@pytest.mark.parametrize("rows", [0, 1])
def test_too_few_fixes_give_empty_tables(town, taxis, rows):
    matched = ge.match(town, taxis.head(rows))
    assert (len(matched.points), len(matched.links), len(matched.paths)) == (rows, 0, 0)


def test_trace_outside_the_map_is_never_snapped(town, taxis):
    points = ge.match(town, taxis.assign(lon=taxis["lon"] + 1)).points
    assert set(points["match_status"]) == {"off_network"}


def test_swapped_axes_are_named(town, taxis):
    with pytest.raises(ge.OffNetworkError, match="swapped"):
        ge.match(town, taxis.rename(columns={"lon": "lat", "lat": "lon"}))


def test_projected_positions_need_their_crs(town, taxis):
    expected = ge.match(town, taxis).links["link_id"]
    x, y = pyproj.Proj(3067)(taxis["lon"], taxis["lat"])
    projected = taxis.assign(lon=x, lat=y)
    layer = gpd.GeoDataFrame(taxis.drop(columns=["lon", "lat"]), geometry=gpd.points_from_xy(x, y))
    assert ge.match(town, projected, crs=3067).links["link_id"].equals(expected)
    assert ge.match(town, layer.set_crs(3067)).links["link_id"].equals(expected)
    for unknown in (projected, layer):
        with pytest.raises(ge.InputError, match=r"(?i)crs"):
            ge.match(town, unknown)


@pytest.mark.parametrize(
    ("crs", "shift", "name"),
    [("gcj02", wgs84_to_gcj02, "GCJ-02"), ("bd09", wgs84_to_bd09, "BD-09")],
)
def test_chinese_datum_is_named_and_can_be_given(crs, shift, name):
    def in_chengdu(x, y):
        return 104.06 + np.asarray(x) / 95_800, 30.66 + np.asarray(y) / 110_860

    net = osm_network(*grid(9, 330), place=in_chengdu)
    points = along([(400, 660), (1320, 660), (1320, 1900)], 90)
    true = trace(points).assign(
        **dict(zip(("lon", "lat"), in_chengdu(*np.transpose(points)), strict=True))
    )
    given = true.assign(**dict(zip(("lon", "lat"), shift(true["lon"], true["lat"]), strict=True)))
    with pytest.raises(ge.InputError, match=name):
        ge.match(net, given)
    assert (
        ge.match(net, given, crs=crs).links["link_id"].equals(ge.match(net, true).links["link_id"])
    )


def test_trace_across_the_antimeridian():
    nodes = {1: (179.99, -16.8), 2: (180, -16.8), 3: (-180, -16.8), 4: (-179.99, -16.8)}
    net = osm_network(nodes, {1: [1, 2], 2: [3, 4]}, place=lambda x, y: (x, y))
    fixes = trace([(0, 0)] * 4, step_s=30).assign(
        lon=[179.997, 179.999, -179.999, -179.997], lat=-16.8
    )
    assert ge.match(net, fixes).paths["distance_m"].item() == pytest.approx(640, abs=1)


@pytest.mark.parametrize("option", [{"threads": 0}, {"max_gap_s": -1}, {"parked_s": np.nan}])
def test_bad_option_is_named(town, taxis, option):
    with pytest.raises(ge.InputError, match=next(iter(option))):
        ge.match(town, taxis, **option)


def test_saved_result_loads_whole(town, taxis, tmp_path):
    matched = ge.match(town, taxis.set_axis(taxis.index[::-1]))
    for _ in range(2):
        matched.save(tmp_path / "out")
    loaded = ge.Matched.load(tmp_path / "out", town)
    for table in ("points", "links", "paths"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(matched, table))
    assert loaded.summary == matched.summary
    assert loaded.scan("links").collect().equals(matched.scan("links").collect())
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_saved_result_refuses_another_network_and_damage(town, taxis, tmp_path):
    ge.match(town, taxis).save(tmp_path / "out")
    with pytest.raises(ge.InputError, match="another network"):
        ge.Matched.load(tmp_path / "out", osm_network(*grid(3)))
    (tmp_path / "out" / "links.parquet").write_bytes(b"PAR1")
    with pytest.raises(ge.StorageError, match="corrupt"):
        ge.Matched.load(tmp_path / "out", town)


def test_folder_with_other_files_is_not_replaced(town, tmp_path):
    matched = ge.match(town, trace([(50, 0), (150, 0)]))
    matched.save(tmp_path / "out")
    (tmp_path / "out" / "notes.txt").write_text(str(lonlat(0, 0)))
    with pytest.raises(ge.StorageError, match=r"notes\.txt"):
        matched.save(tmp_path / "out")
    assert (tmp_path / "out" / "notes.txt").exists()


def test_real_gcj02_traces(shared):
    net = ge.Network.from_osm(shared / "osm" / "chengdu.osm.pbf")
    trips = pd.read_json(shared / "gps" / "chengdu_taxi_gcj02.jsonl", lines=True, nrows=80)
    fixes = trips[["lngs", "lats", "time_gap"]].explode(["lngs", "lats", "time_gap"]).astype(float)
    time = pd.Timestamp("2014-08-24") + pd.to_timedelta(fixes["time_gap"], unit="s")
    traces = pd.DataFrame(
        {"vehicle_id": fixes.index, "time": time, "lon": fixes["lngs"], "lat": fixes["lats"]}
    )
    with pytest.raises(ge.InputError, match="GCJ-02"):
        ge.match(net, traces)
    assert ge.match(net, traces, crs="gcj02").summary.used_share > 0.9
