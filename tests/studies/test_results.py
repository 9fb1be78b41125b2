import json

import geopandas as gpd
import pandas as pd
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

import geoengine as ge
from geoengine.tables.features import read_features
from tests.builders import START, along, lonlat, trace

STUDIES = [
    "speeds",
    "reliability",
    "bottlenecks",
    "rain",
    "junctions",
    "od",
    "access",
    "loads",
    "closure",
    "pairs",
]


@pytest.fixture(scope="module")
def studies(town):
    day = pd.Timedelta("1D")
    drives = [
        trace(along([(20, 0), (780, 0)], 76), step_s=10 + at, vehicle_id=f"v{at}")
        for at in range(4)
    ]
    traces = pd.concat(each.assign(time=each["time"] + at * day) for at, each in enumerate(drives))
    rain = pd.DataFrame(
        {"time": pd.date_range(START, periods=5, freq="D"), "rain_mm_h": [0, 0, 0, 5, 5]}
    )
    matched, planner = ge.match(town, traces), ge.Planner(town)
    od = ge.studies.od_table(matched, ge.studies.grid_zones(town, cell_m=200), period="1d")
    closed = shapely.Point(lonlat(500, 100)).buffer(0.001)
    made = [
        ge.studies.link_speeds(matched, fold="week"),
        ge.studies.reliability(matched),
        ge.studies.bottlenecks(matched, period="1h"),
        ge.studies.rain_effect(matched, rain, min_passes=2),
        ge.studies.junction_delays(matched, period="1d"),
        od,
        ge.studies.accessibility(
            planner, [lonlat(0, 0)], minutes=[1, 2], rain_mm_h=[0, 9], depart=START
        ),
        ge.studies.link_loads(planner, od),
        ge.studies.closure_impact(planner, od, closed=closed),
        ge.studies.closure_impact(planner, od, closed=closed, by="pair"),
    ]
    return dict(zip(STUDIES, made, strict=True))


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_draws_its_own_map_even_after_a_selection(studies, name):
    study = studies[name]
    for part in (study, study.head(1).to_crs(3067), study.head(0)):
        page = part.explore().get_root().render()
        assert study.about.title in page
        assert "<script src" not in page


def test_a_map_needs_none_of_the_studys_own_columns(studies):
    speeds = studies["speeds"].query("weekday == 'Mon'")
    for other in (speeds[["length_m", "geometry"]], speeds.merge(pd.DataFrame({"u": [2]}))):
        assert "<script src" not in other.explore("length_m").get_root().render()
        assert "<script src" not in other.explore().get_root().render()


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".csv"])
@pytest.mark.parametrize("name", ["speeds", "od", "access", "pairs"])
def test_gdal_reads_each_format_with_its_crs(studies, name, suffix, tmp_path):
    study, path = studies[name], tmp_path / f"study{suffix}"
    study.to_crs(3067).save(path)
    read = pyogrio.read_dataframe(path, layer=0)
    assert read.crs.to_epsg() == (3067 if suffix == ".gpkg" else 4326)
    assert read.to_crs(4326).geom_equals_exact(study.geometry, 1e-6).all()
    assert set(study) <= set(read)
    assert len(read_features(path).geometry) == len(study)


def test_geoparquet_keeps_the_crs_and_the_types(studies, tmp_path):
    studies["od"].save(tmp_path / "od.parquet")
    facts = json.loads(pq.read_metadata(tmp_path / "od.parquet").metadata[b"geo"])
    assert facts["columns"]["geometry"]["crs"]["id"] == {"authority": "EPSG", "code": 4326}
    pd.testing.assert_frame_equal(
        gpd.read_parquet(tmp_path / "od.parquet"), studies["od"], check_frame_type=False
    )
