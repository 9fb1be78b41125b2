import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.traveltime.model_training import select_trips
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.sources import gather
from tests.builders import along, grid, link_ids, lonlat, osm_network, trace
from tests.traveltime import town


@pytest.fixture
def street(net):
    """One trip over eight links of 30 s each."""
    enter = town.at(0, 8) + pd.to_timedelta(np.arange(8) * 30, unit="s")
    links = link_ids(net, 1, 2, 3, 4, 5, 15, 25, 35, 45)
    times = {"enter_time": enter, "exit_time": enter + pd.Timedelta(seconds=30)}
    return pd.DataFrame({"trip_id": 1, "link_id": links, "share": 1.0, "fix_gap_s": 5.0} | times)


def kept(net, table):
    evidence, left_out, *_ = gather(table, RoadTables.of(net))
    return evidence.paths.sizes.tolist(), evidence.duration_s.tolist(), dict(left_out)


@pytest.mark.parametrize(
    ("column", "usual", "odd", "cause"),
    [
        ("share", 1.0, 0.4, "partly driven"),
        ("fix_gap_s", 5.0, 400.0, "with fixes over 120 s apart"),
        ("wrong_way", False, True, "driven the wrong way"),
        ("occupied", True, False, "with no passenger"),
    ],
)
def test_a_doubtful_link_is_cut_out(net, street, column, usual, odd, cause):
    street[column] = [usual] * 2 + [odd] + [usual] * 5
    assert kept(net, street) == ([2, 5], [60, 150], {f"links {cause}": 1})


def test_a_parked_spell_is_cut_out(net, street):
    street.loc[2:, "exit_time"] += pd.Timedelta(minutes=8)
    street.loc[3:, "enter_time"] += pd.Timedelta(minutes=8)
    assert kept(net, street) == ([2, 5], [60, 150], {"links with a parked spell": 1})


def test_sparse_fixes_give_sums_over_several_links(net, street):
    evidence, *_ = gather(street.assign(fix_gap_s=90.0), RoadTables.of(net))
    first, took_s = evidence.spans()
    assert 1 < len(took_s) <= 4
    assert took_s.tolist() == (30 * np.diff(first)).tolist()


def test_overlapping_sources_count_once(net, street):
    assert kept(net, [street, street]) == ([8], [240], {"trips given twice": 1})


def test_vacant_trips_count_only_where_none_is_occupied(net, street):
    vacant = street[:3].assign(occupied=False)
    assert kept(net, vacant)[0] == [3]
    assert kept(net, [vacant, street.assign(occupied=True)])[0] == [8]


def test_row_order_does_not_matter(net, street):
    assert kept(net, street[::-1]) == kept(net, street)


def test_bad_trips_are_counted(net, street):
    trips = pd.concat([town.as_trips(street)] * 5, ignore_index=True)
    trips["duration_s"] = [240, np.nan, -5, 1, 240_000]
    assert kept(net, trips) == ([8], [240], {"trips with a missing or impossible duration_s": 4})


def test_a_match_gives_its_whole_links(net, tmp_path):
    matched = ge.match(net, trace(along([(100, 0), (700, 0)], 50), step_s=5))
    matched.save(tmp_path / "match")
    for source in (matched, tmp_path / "match"):
        evidence, *_ = gather(source, RoadTables.of(net), net)
        assert evidence.paths.links.tolist() == link_ids(net, 2, 3, 4)
        assert evidence.duration_s == pytest.approx([40], abs=1)
    with pytest.raises(ge.InputError, match="another network"):
        gather(matched, RoadTables.of(osm_network(*grid(3))))


def test_left_out_counts_only_the_dates_asked_for(net, driven):
    table = driven[driven["trip_id"] < 60].assign(
        share=lambda rows: np.where(rows.index % 9, 1, 0.5)
    )
    late = table[table.groupby("trip_id")["enter_time"].transform("min") >= town.at(3, 0)]
    found = select_trips(net, RoadTables.of(net), table, "2024-09-05", None, ())
    assert found.left_out == {"links partly driven": (late["share"] < 1).sum()}
    assert found.unwanted == 60 - late["trip_id"].nunique()


def test_the_report_says_when_no_occupied_flag_was_found(net, model, street):
    assert "No occupied flag was found" in str(model.report)
    assert gather(street.assign(occupied=True), RoadTables.of(net)).has_flag


def test_a_fare_lasts_as_long_as_it_did_when_the_clocks_change(net):
    ends = dict(zip(town.ENDS, (*lonlat(0, 0), *lonlat(800, 0)), strict=True))
    times = {"pickup_datetime": ["2024-03-31 02:58", "2024-10-27 03:30"]}
    times["dropoff_datetime"] = ["2024-03-31 04:01", "2024-10-27 03:33"]
    found = gather(pd.DataFrame(times | ends), RoadTables.of(net), net)
    assert found.evidence.duration_s.tolist() == [180]
    assert sum(found.left_out.values()) == 1


@pytest.mark.parametrize(
    "header",
    [
        "Trip Start Timestamp,Trip Seconds,Pickup Centroid Longitude,Pickup Centroid Latitude,"
        "Dropoff Centroid Longitude,Dropoff Centroid Latitude",
        "pickup_datetime,trip_time_in_secs,pickup_longitude,pickup_latitude,dropoff_longitude,"
        "dropoff_latitude",
        "starttime,tripduration,start station longitude,start station latitude,"
        "end station longitude,end station latitude",
    ],
)
def test_fares_are_read_in_their_publishers_columns(header, tmp_path):
    (tmp_path / "fares.csv").write_text(f"{header}\n2024-09-02 08:00:00,300,24.9,60.1,25.0,60.2\n")
    fares = ge.read_trips(tmp_path / "fares.csv")
    assert fares[["duration_s", *town.ENDS]].iloc[0].tolist() == [300, 24.9, 60.1, 25.0, 60.2]


def test_hourly_rain_with_offsets_is_not_taken_for_days(tmp_path):
    town.rain_table(2).to_csv(tmp_path / "rain.csv", index=False)
    assert "period_s" not in ge.read_rain(tmp_path / "rain.csv").attrs
