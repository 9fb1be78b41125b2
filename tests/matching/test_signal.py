"""Fixes that fall silent, stray or drift."""

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import along, osm_network, trace


def ways(matched):
    return set(matched.network.links["osm_way_id"].iloc[matched.links["link_id"]])


def tunnel(aside_m):
    nodes = {1: (-900, 0), 2: (0, 0), 3: (1500, 0), 4: (2400, 0), 5: (750, aside_m)}
    main = {"highway": "primary"}
    return osm_network(nodes, {1: ([1, 2, 3, 4], main), 2: ([2, 5, 3], main | {"tunnel": "yes"})})


@pytest.mark.parametrize("step_s", [1, 5, 15])
@pytest.mark.parametrize("aside_m", [5, 300])
def test_silence_speaks_for_the_tunnel_and_fixes_for_the_street(step_s, aside_m):
    points = np.array(along([(-800, 0), (2300, 0)], 13 * step_s))
    fixes, network = trace(points, step_s=step_s, noise_m=3), tunnel(aside_m)
    assert ways(ge.match(network, fixes)) == {1}
    assert 2 in ways(ge.match(network, fixes[(points[:, 0] < 0) | (points[:, 0] > 1500)]))


@pytest.mark.parametrize("step_s", [1, 10, 60])
@pytest.mark.parametrize("stray_m", [60, 500])
def test_boat_may_stray_from_its_line(step_s, stray_m):
    nodes = {1: (-900, 0), 2: (0, 0), 3: (2500, 0), 4: (3400, 0)}
    ferry = {"highway": "", "route": "ferry", "motorcar": "yes"}
    network = osm_network(nodes, {1: [1, 2], 2: ([2, 3], ferry), 3: [3, 4]})
    corners = [(-800, 0), (0, 0), (600, stray_m), (1900, stray_m), (2500, 0), (3300, 0)]
    matched = ge.match(network, trace(along(corners, 6 * step_s), step_s=step_s, noise_m=3))
    assert matched.paths["distance_m"].tolist() == pytest.approx([4100], abs=15)
    assert matched.paths["noise_m"].item() < 20


def test_unmapped_quay_is_not_a_ferry():
    ferry = {"highway": "", "route": "ferry", "motorcar": "yes"}
    network = osm_network({1: (0, 0), 2: (2500, 0)}, {1: ([1, 2], ferry)})
    assert ge.match(network, trace(along([(500, 300), (1500, 300)], 50))).summary.paths == 0


def motorway(tags, side_m):
    """Way 1 runs east, and has a road `side_m` to the north, joined to it every 250 m."""
    nodes = {n: (250 * n, 0) for n in range(1, 26)} | {
        n + 50: (250 * n, side_m) for n in range(1, 26)
    }
    links = {100 + n: [n, n + 50] for n in range(1, 26)}
    return osm_network(
        nodes, {1: ([*range(1, 26)], tags), 2: ([*range(51, 76)], {"highway": "primary"})} | links
    )


@pytest.mark.parametrize("step_s", [1, 3, 6])
@pytest.mark.parametrize(("drift_m", "side_m"), [(150, 150), (150, 70), (40, 40)])
def test_fast_trace_that_drifts_stays_on_its_road(step_s, drift_m, side_m):
    x = np.arange(400, 6000, 28.0 * step_s)
    y = np.interp(x, [2000, 2600, 3300, 3900], [0, drift_m, drift_m, 0])
    fixes = trace(np.c_[x, y], step_s=step_s, noise_m=2)
    matched = ge.match(motorway({"highway": "motorway"}, side_m), fixes)
    assert (ways(matched), len(matched.paths)) == ({1}, 1)


def test_unmapped_road_that_veers_off_is_not_the_motorway():
    network = osm_network({1: (0, 0), 2: (9000, 0)}, {1: ([1, 2], {"highway": "motorway"})})
    corners = [(500, 0), (2000, 0), (4000, 600), (6000, 0), (7500, 0)]
    paths = ge.match(network, trace(along(corners, 28), step_s=1, noise_m=2)).paths
    assert paths["distance_m"].tolist() == pytest.approx([1700, 1700], abs=200)


@pytest.mark.parametrize("case", ["ferry", "motorway"])
def test_stream_keeps_a_path_whole_while_its_fixes_stray(case):
    tags = (
        {"highway": "", "route": "ferry", "motorcar": "yes"}
        if case == "ferry"
        else {"highway": case}
    )
    network = osm_network({1: (0, 0), 2: (6000, 0)}, {1: ([1, 2], tags)})
    corners = [(100, 0), (1000, 0), (1600, 150), (4000, 150), (4600, 0), (5900, 0)]
    fixes = trace(along(corners, 10 if case == "ferry" else 56), step_s=2, noise_m=2)
    stream = ge.StreamMatcher(network, lag_s=20)
    given = [stream.push(rows) for _, rows in fixes.groupby(fixes.index // 10)]
    assert pd.concat([*given, stream.flush()])["share"].tolist() == pytest.approx([0.97], abs=0.01)


def test_side_road_that_is_taken_at_a_possible_speed_is_matched():
    corners = [(400, 0), (2000, 0), (2000, 70), (4000, 70)]
    points = np.array(along(corners, 1))
    to_corner_m = np.abs(np.arange(len(points)) - 1635)
    clock_s = np.cumsum(1 / np.clip(np.sqrt(36 + 4 * np.maximum(to_corner_m - 35, 0)), 0, 28))
    fixes = trace(points[np.searchsorted(clock_s, np.arange(clock_s[-1]))], step_s=1, noise_m=2)
    assert ways(ge.match(motorway({"highway": "motorway"}, 70), fixes)) == {1, 108, 2}
