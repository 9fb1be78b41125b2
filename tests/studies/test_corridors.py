import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import START, grid, link_ids, lonlat, osm_network
from tests.studies.made_up import drive, matched

A, B = lonlat(100, 3), lonlat(700, -3)  # half way along the first and the last block


@pytest.fixture(scope="module")
def named():
    """The grid, where its southern and its northern street have one name."""
    nodes, ways = grid(5)
    for way in (1002, 2003, 3004, 4005, 41042, 42043):
        ways[way] = (ways[way], {"name": "High Street"})
    return osm_network(nodes, ways)


@pytest.fixture(scope="module")
def delays():
    """Forty cars' times on four links, where each is held up at one signal."""
    seconds = np.random.default_rng(0).uniform(18, 22, (40, 4))
    seconds[np.arange(40), np.arange(40) % 4] += 60
    return seconds


@pytest.fixture(scope="module")
def seen(named, delays):
    through = [
        drive(named, [11, 1, 2, 3, 4, 5], [9, *each], vehicle=f"v{at}")
        for at, each in enumerate(delays)
    ]
    others = [
        drive(named, [1, 2, 12, 13, 3, 4, 5], 50),
        drive(named, [5, 4, 3, 2, 1], 200),
        drive(named, [2, 3, 13], 200),
        drive(named, [1, 2, 3, 4, 5], 200, share=[0.3, 1, 1, 1]),
    ]
    return matched(named, *through, *others)


def test_a_corridors_times_are_those_of_whole_runs(seen, delays):
    found, seconds = ge.studies.corridor(seen, A, B), delays @ [0.5, 1, 1, 0.5]
    (row,) = found.itertuples()
    assert (row.passes, row.length_m) == pytest.approx((40, 600), 1e-3)
    assert row.mean_s == pytest.approx(seconds.mean(), 1e-3)
    p15, p95 = np.quantile(seconds, [0.15, 0.95])
    assert row.planning_time_index == pytest.approx(p95 / p15, 1e-3)
    assert sorted(found.traversals["duration_s"]) == pytest.approx(sorted(seconds), 1e-3)
    assert found.about.left_out == {"passes by another route": 1, "passes partly driven": 1}


def test_a_corridor_between_nodes_in_one_link_and_by_another_road(seen, delays):
    whole = ge.studies.corridor(seen, lonlat(0, 0), lonlat(800, 0))
    assert whole["mean_s"].tolist() == pytest.approx([delays.sum(axis=1).mean()], 1e-3)
    beside = ge.studies.corridor(seen, lonlat(195, 0), lonlat(395, 0), min_passes=1)
    assert beside["passes"].tolist() == [42]  # with the car that started at the junction
    block = ge.studies.corridor(seen, lonlat(640, 0), lonlat(760, 0), hours=(8, 9))
    assert block["length_m"].tolist() == pytest.approx([120], 1e-2)
    round_about = ge.studies.corridor(seen, A, B, via=lonlat(300, 200), min_passes=1)
    assert round_about[["passes", "length_m", "mean_s"]].iloc[0].tolist() == pytest.approx(
        [1, 1000, 250], 1e-3
    )
    assert ge.studies.corridor(seen, B, A)["mean_s"].isna().all()  # one pass is no fact


def test_speed_along_a_corridor_by_time_of_day(named):
    drives = [
        drive(named, [1, 2, 3, 4, 5], [20, 20, s, 20], at=at)
        for s, at in ((20, "2024-09-02 03:00"), (72, START))
    ]
    found = ge.studies.corridor(
        matched(named, *drives * 3), A, B, period="1h", fold="day", min_passes=3
    )
    assert found["mean_s"].tolist() == pytest.approx([60, 112], 1e-3)
    slow = found.speeds.query("speed_kph < 30")
    assert slow[["time_of_day", "from_m", "to_m"]].round().to_numpy().tolist() == [
        ["08:00", 300, 500]
    ]
    cells = found.chart().axes[0].collections[0].get_array()
    assert (cells.shape, cells.count(), round(cells[2, 8])) == ((4, 24), 8, 10)


@pytest.mark.parametrize(
    ("ends", "cause"),
    [
        ((A, A), "90 m or more"),
        ((A[::-1], B), "origin: no road"),
        ((B, lonlat(300, 200)), "no vehicle drove"),
    ],
)
def test_bad_corridors_are_refused(seen, ends, cause):
    with pytest.raises(ge.InputError, match=cause):
        ge.studies.corridor(seen, *ends)


def test_a_streets_index_is_not_the_mean_of_its_links(named, delays):
    runs = [drive(named, [1, 2, 3, 4, 5], each) for each in delays]
    seen = matched(named, *runs, drive(named, [12, 2, 3, 13], 300))  # crosses it, and is left out
    street = ge.studies.reliability(seen, by="street").query("name == 'High Street'").iloc[0]
    p15, p95 = np.quantile(delays.sum(axis=1), [0.15, 0.95])
    assert [street.planning_time_index, street.passes, street.run_m] == pytest.approx(
        [p95 / p15, 40, 800], 1e-3
    )
    assert ge.studies.reliability(seen)["planning_time_index"].min() > 3 > 1.1 > p95 / p15


def test_streets_add_up_their_links(named, seen):
    by_link, by_street = (
        ge.studies.bottlenecks(seen, by=by, min_passes=1) for by in ("link", "street")
    )
    assert by_street["name"].tolist()[0] == "High Street"
    assert by_street["lost_vehicle_h"][0] == pytest.approx(
        by_link.dropna(subset="name")["lost_vehicle_h"].sum()
    )
    assert by_street["length_m"][0] == pytest.approx(800, 1e-3)
    two = matched(
        named, drive(named, [1, 2, 3], 20), drive(named, [3, 2], 50), drive(named, [41, 42], 20)
    )
    speeds = ge.studies.link_speeds(two, by="street", min_passes=1)
    assert speeds["name"].tolist() == ["High Street"] * 2  # 800 m apart
    assert speeds[["speed_kph", "passes"]].round().to_numpy().tolist() == [[24, 2], [36, 1]]


def test_a_trip_counts_once_on_a_street(named):
    od = pd.DataFrame([[*A, *B, 5]], columns=[*ge.studies.zones.ENDS, "trips"])
    planner = ge.Planner(named)
    (row,) = ge.studies.link_loads(planner, od, by="street").itertuples()
    assert (row.name, row.trips, row.vehicle_km) == ("High Street", 5, pytest.approx(3, 1e-3))
    impact = ge.studies.closure_impact(planner, od, closed=link_ids(named, 2, 3), by="street")
    assert impact.query("is_closed")[["name", "trips_change"]].to_numpy().tolist() == [
        ["High Street", 0]
    ]
    assert (impact.query("not is_closed")["trips_change"] == 5).all()
