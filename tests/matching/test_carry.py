import pandas as pd
import pytest

import geoengine as ge
from tests.builders import along, grid, osm_network, trace


@pytest.fixture(scope="module")
def newer():
    """`town` with a street more, so that every link has another id."""
    nodes, ways = grid(6)
    return osm_network(nodes | {99: (-300, 0)}, {1: [99, 1]} | ways)


@pytest.mark.parametrize("has_trips", [True, False])
def test_carried_match_is_what_matching_again_gives(town, newer, taxis, has_trips):
    traces = taxis.assign(link_id="theirs").drop(columns=[] if has_trips else "trip_id")
    options = {"max_gap_s": 15, "vehicle": "taxi"}
    carried, fresh = (
        ge.match(town, traces, **options).carry(newer),
        ge.match(newer, traces, **options),
    )
    for table in ("points", "links", "paths"):
        pd.testing.assert_frame_equal(getattr(carried, table), getattr(fresh, table))


def test_saved_match_remembers_its_options(town, newer, tmp_path):
    fixes = trace(
        along([(50, 0), (950, 0)], 100), seconds=[0, 10, 20, 30, 40, 99, 110, 120, 130, 140]
    )
    ge.match(town, fixes, max_gap_s=30).save(tmp_path / "old")
    old = ge.Matched.load(tmp_path / "old", town)
    assert len(old.carry(newer).paths) == 2
    assert len(old.carry(newer, max_gap_s=100).paths) == 1


def test_another_city_is_refused(town, taxis):
    elsewhere = osm_network({1: (9000, 0), 2: (9500, 0)}, {1: [1, 2]})
    with pytest.raises(ge.OffNetworkError, match="none of the match"):
        ge.match(town, taxis).carry(elsewhere)


def test_command_carries_a_folder_of_parts(run, town, newer, taxis, tmp_path):
    taxis.to_parquet(tmp_path / "gps.parquet")
    ge.match_files(town, tmp_path / "gps.parquet", tmp_path / "old", part_fixes=1000)
    newer.save(tmp_path / "newer.net")
    code, out, _ = run("carry", tmp_path / "old", tmp_path / "newer.net", "-o", tmp_path / "new")
    assert (code, out.count("on 90 paths")) == (0, 2)
    carried = ge.Matched.load(tmp_path / "new", newer)
    assert carried.points["link_id"].equals(ge.match(newer, taxis).points["link_id"])
    assert carried.paths["path_id"].is_unique
    assert run("carry", tmp_path / "old", tmp_path / "newer.net", "-o", tmp_path / "old").code
