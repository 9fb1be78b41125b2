import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from tests.builders import along, lonlat, trace

EASTWARD = along([(20, 0), (780, 0)], 76)  # 100 s


@pytest.fixture(scope="module")
def zones():
    halves = [shapely.box(*lonlat(x, -50), *lonlat(x + 450, 500)) for x in (-50, 400)]
    return gpd.GeoDataFrame({"name": ["west", "east"]}, geometry=halves, crs=4326).to_crs(3067)


def table(town, zones, *traces, **options):
    whole = trace(
        EASTWARD,
        vehicle_id="whole",
        **{c: traces[0][c].iloc[0] for c in ("trip_id", "occupied") if c in traces[0]},
    )
    matched = ge.match(town, pd.concat([whole, *traces], ignore_index=True))
    return ge.studies.od_table(matched, zones, zone_id="name", **options)


def rows(od, *columns):
    return od[["origin_id", "destination_id", *columns]].to_numpy().tolist()


def test_counts_and_medians(town, zones):
    slow = [trace(EASTWARD, step_s=step_s, vehicle_id=str(step_s)) for step_s in (12, 30)]
    od = table(town, zones, *slow, trace(EASTWARD[::-1]), trace(EASTWARD[:4], vehicle_id="b"))
    assert rows(od, "trips", "vehicles", "median_duration_s") == [
        ["west", "east", 3, 3, 120],
        ["west", "west", 1, 1, 30],
        ["east", "west", 1, 1, 100],
    ]
    assert od.is_valid.all()
    assert ge.studies.link_loads(ge.Planner(town), od).about.totals["trips"] == 5


@pytest.mark.parametrize(("ids", "count"), [({}, 2), ({"trip_id": 1}, 1)])
def test_a_trip_cut_by_a_gap_is_left_out(town, zones, ids, count):
    cut = trace(EASTWARD[:3] + EASTWARD[-3:], seconds=[0, 10, 20, 3000, 3010, 3020], **ids)
    od = table(town, zones, cut)
    assert (rows(od, "trips"), od.about.left_out) == (
        [["west", "east", 1]],
        {"trips cut by a gap": count},
    )


def test_a_logger_that_sleeps_between_trips_cuts_none(town, zones):
    seconds = np.append(np.arange(11), 360 + np.arange(11)) * 10
    od = table(town, zones, trace(EASTWARD + EASTWARD[::-1], seconds=seconds), period="1h")
    assert rows(od, "trips") == [["west", "east", 2], ["east", "west", 1]]
    assert od["period_start"].dt.hour.tolist() == [8, 9]


def test_a_long_stop_stays_within_its_trip(town, zones):
    stopping = trace(EASTWARD[:5] + [EASTWARD[5]] * 61 + EASTWARD[6:], trip_id=1)
    assert rows(table(town, zones, stopping), "trips", "median_duration_s") == [
        ["west", "east", 2, 400]
    ]


@pytest.mark.parametrize("way", [1, -1])
def test_a_trip_that_runs_off_the_map_is_left_out(town, zones, way):
    od = table(town, zones, trace(along([(20, 0), (1540, 0)], 76)[::way]))
    assert od.about.left_out == {"trips cut by the edge of the map": 1}


def test_vacant_trips_and_those_in_no_zone_are_left_out(town, zones):
    north = trace(along([(0, 20), (0, 780)], 76), occupied=True)
    od = table(town, zones, north, trace(EASTWARD, vehicle_id="b", occupied=False))
    assert od.about.left_out == {"trips by vacant vehicles": 1, "trips with an end in no zone": 1}


def test_bad_zones_are_refused(town, zones):
    for bad, cause in (
        (zones.assign(name="same"), "id of its own"),
        (zones.set_geometry(zones.centroid), "not a polygon"),
        (zones.set_crs(None, allow_override=True), "CRS"),
        (zones.drop(columns="name"), "no column 'name'"),
    ):
        with pytest.raises(ge.InputError, match=cause):
            table(town, bad, trace(EASTWARD))


def test_a_fleets_folder_gives_the_same_tables(town, tmp_path):
    traces = pd.concat([trace(EASTWARD, step_s=8 + at, vehicle_id=f"v{at}") for at in range(6)])
    traces.to_parquet(tmp_path / "gps.parquet")
    ge.match_files(town, [tmp_path / "gps.parquet"], tmp_path / "matched")
    fresh, saved = ge.match(town, traces), ge.Matched.load(tmp_path / "matched", town)
    zones = ge.studies.grid_zones(town, cell_m=300)
    for study in (
        ge.studies.link_speeds,
        ge.studies.junction_delays,
        lambda m: ge.studies.od_table(m, zones),
    ):
        pd.testing.assert_frame_equal(study(saved), study(fresh))
    assert not {"points", "links", "paths"} & set(vars(saved))  # none was read whole
