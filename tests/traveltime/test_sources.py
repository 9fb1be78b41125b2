import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.sources import gather
from tests.builders import along, grid, link_ids, osm_network, trace
from tests.traveltime import town


@pytest.fixture
def street(net):
    """One trip over eight links of 30 s each."""
    enter = town.at(0, 8) + pd.to_timedelta(np.arange(8) * 30, unit="s")
    links = link_ids(net, 1, 2, 3, 4, 5, 15, 25, 35, 45)
    times = {"enter_time": enter, "exit_time": enter + pd.Timedelta(seconds=30)}
    return pd.DataFrame({"trip_id": 1, "link_id": links, "share": 1.0, "fix_gap_s": 5.0} | times)


def kept(net, table):
    evidence, left_out = gather(table, RoadTables.of(net))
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
    evidence, _ = gather(street.assign(fix_gap_s=90.0), RoadTables.of(net))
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
        evidence, _ = gather(source, RoadTables.of(net), net)
        assert evidence.paths.links.tolist() == link_ids(net, 2, 3, 4)
        assert evidence.duration_s == pytest.approx([40], abs=1)
    with pytest.raises(ge.InputError, match="another network"):
        gather(matched, RoadTables.of(osm_network(*grid(3))))
