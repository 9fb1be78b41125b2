"""The matcher finds the path that was driven, on maps where other matchers go astray."""

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import along, grid, link_ids, metres, osm_network, trace

ONE_WAY = {"oneway": "yes", "highway": "primary"}


def nodes_of(matched):
    links = matched.network.links.iloc[matched.links["link_id"]]
    return [links["u"].iloc[0], *links["v"]]


def ways_of(matched):
    return set(matched.network.links["osm_way_id"].iloc[matched.links["link_id"]])


def dual_carriageway():
    nodes = {n: (100 * (n - 1), 0) for n in range(1, 8)} | {
        n + 10: (100 * (n - 1), 12) for n in range(1, 8)
    }
    ways = {1: ([*range(1, 8)], ONE_WAY), 2: ([*range(17, 10, -1)], ONE_WAY)}
    return osm_network(nodes, ways | {10 + n: [n, n + 10] for n in range(1, 8)})


@pytest.mark.parametrize(("step_s", "noise_m"), [(1, 0), (1, 8), (1, 25), (5, 8), (12, 8), (20, 3)])
def test_route_is_found_at_any_rate_without_tuning(town, step_s, noise_m):
    points = along([(80, 0), (400, 0), (400, 600), (900, 600)], 10 * step_s)
    matched = ge.match(town, trace(points, step_s=step_s, noise_m=noise_m))
    assert nodes_of(matched) == [1, 2, 3, 13, 23, 33, 34, 35, 36]
    assert matched.paths["distance_m"].item() == pytest.approx(1420, abs=3 * noise_m + 0.1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("step_s", [1, 10])
def test_standstill_adds_time_and_no_length(step_s, seed):
    before, after = (
        along([(40, 0), (290, 0)], 10 * step_s),
        along([(290, 0), (560, 0)], 10 * step_s),
    )
    fixes = trace(before + [(290, 3)] * (90 // step_s) + after, step_s=step_s, noise_m=7, seed=seed)
    matched = ge.match(dual_carriageway(), fixes)
    assert nodes_of(matched) == [1, 2, 3, 4, 5, 6, 7]
    assert matched.paths["distance_m"].item() == pytest.approx(520, abs=25)


def test_a_walk_off_the_map_is_not_bridged_by_a_road_far_from_it():
    corners = {1: (-600, 0), 2: (0, 0), 3: (0, 400), 4: (250, 400), 5: (250, 0), 6: (850, 0)}
    network = osm_network(corners, {1: [1, 2], 2: [2, 3, 4, 5], 3: [5, 6]})
    fixes = trace(along([(-500, 0), (750, 0)], 1.5), step_s=1)
    paths = ge.match(network, fixes).paths
    assert paths["split_reason"].tolist() == ["start", "no_path"]
    assert paths["distance_m"].sum() < 1100


def test_one_backward_fix_makes_no_u_turn(town):
    matched = ge.match(town, trace([(x, 0) for x in (30, 80, 120, 100, 150, 230, 300)], step_s=5))
    assert nodes_of(matched) == [1, 2, 3]


@pytest.mark.parametrize("step_s", [1, 8])
def test_true_u_turn_at_a_junction_survives(town, step_s):
    points = along([(50, 0), (400, 0), (50, 0)], 7 * step_s)
    assert nodes_of(ge.match(town, trace(points, step_s=step_s, noise_m=4))) == [1, 2, 3, 2, 1]


def test_u_turn_in_mid_link_is_cut_where_it_was_made(town):
    matched = ge.match(town, trace(along([(50, 0), (300, 0), (50, 0)], 5), step_s=1))
    assert nodes_of(matched) == [1, 2, 3, 2, 1]
    assert matched.links["share"].tolist() == pytest.approx([0.75, 0.5, 0.5, 0.75], abs=0.08)
    assert max(metres(*matched.paths.geometry[0].xy)[0]) == pytest.approx(300, abs=15)


@pytest.mark.parametrize("step_s", [1, 5, 10])
@pytest.mark.parametrize("away_m", [15, 25, 40, 60, 150])
def test_one_stray_fix_makes_no_spur(away_m, step_s):
    nodes = {1: (0, 0), 2: (400, 0), 3: (800, 0), 4: (400, away_m + 5)}
    points = [(x, away_m * (x == 400)) for x in range(100, 701, 10 * step_s)]
    net = osm_network(nodes, {1: [1, 2, 3], 2: [2, 4]})
    assert nodes_of(ge.match(net, trace(points, step_s=step_s, noise_m=3))) == [1, 2, 3]


def test_second_lap_repeats_the_links(town):
    lap = [(200, 0), (200, 200), (0, 200), (0, 0)]
    matched = ge.match(town, trace(along([(50, 0), *lap, *lap, (100, 0)], 40), step_s=4, noise_m=4))
    assert nodes_of(matched) == [1, 2, 12, 11, 1, 2, 12, 11, 1, 2]


def test_trace_that_leaves_the_map_keeps_its_good_pieces(town):
    points = along([(200, 500), (200, -1500), (800, -1500), (800, 500)], 100)
    matched = ge.match(town, trace(points))
    assert matched.paths["distance_m"].tolist() == pytest.approx([500, 500], abs=1)
    assert matched.paths["split_reason"].tolist() == ["start", "no_path"]
    outside = np.array(points)[:, 1] < -90
    assert set(matched.points["match_status"][outside]) == {"off_network"}
    assert matched.summary.used_share == pytest.approx(1000 / 4600, abs=0.01)


def test_step_that_no_road_can_make_splits_the_trip():
    net = osm_network({1: (0, 0), 2: (500, 0), 3: (600, 0), 4: (1100, 0)}, {1: [1, 2], 2: [3, 4]})
    matched = ge.match(net, trace([(x, 0) for x in range(40, 1100, 80)]))
    assert matched.links.groupby("trip_id")["link_id"].agg(list).tolist() == [[0], [2]]


def test_wild_fix_is_skipped_without_a_detour_or_a_break(town):
    points = [(x, 0) for x in range(50, 1000, 100)]
    points[4] = (450, 400)
    matched = ge.match(town, trace(points))
    assert nodes_of(matched) == [1, 2, 3, 4, 5, 6]
    assert matched.points["match_status"][4] == "outlier"


def test_roads_outside_the_main_component_are_matched():
    nodes, ways = grid()
    net = osm_network(nodes | {90: (-900, 0), 91: (-200, 0)}, ways | {7: ([90, 91], ONE_WAY)})
    assert ways_of(ge.match(net, trace([(-800, 0), (-600, 0), (-400, 0)]))) == {7}


def test_one_fix_a_minute_works_on_a_motorway():
    nodes = {n: (500 * n, 40 * (n % 2)) for n in range(1, 30)}
    net = osm_network(nodes, {n: ([n, n + 1], {"highway": "motorway"}) for n in range(1, 29)})
    matched = ge.match(net, trace([(750 + 2500 * n, 20) for n in range(6)], step_s=60))
    assert nodes_of(matched) == [*range(1, 28)]


def test_wrong_way_driving_is_matched_and_flagged():
    nodes, ways = grid()
    net = osm_network(nodes, ways | {2003: ([3, 2], {"oneway": "yes"})})
    matched = ge.match(net, trace(along([(50, 0), (550, 0)], 50), step_s=5, noise_m=3))
    assert matched.links["link_id"][1] == link_ids(net, 3, 2)[0]
    assert matched.links["wrong_way"].tolist() == [False, True, False]
    assert matched.paths["distance_m"].item() == pytest.approx(500, abs=10)
    assert np.diff(metres(*matched.paths.geometry[0].xy)[0]).min() >= 0
    assert (
        np.diff(matched.points.query("link_id == @matched.links.link_id[1]")["offset_m"]).max() < 0
    )


def test_biased_fixes_stay_on_the_legal_carriageway():
    fixes = trace(along([(30, 10), (570, 10)], 10), step_s=1, noise_m=1)
    assert ways_of(ge.match(dual_carriageway(), fixes)) == {1}


def test_banned_turn_that_was_driven_is_matched():
    net = osm_network(*grid(), [("no_left_turn", 1002, 2, 2012)])
    assert nodes_of(ge.match(net, trace(along([(20, 0), (200, 0), (200, 150)], 60)))) == [1, 2, 12]


def viaduct():
    nodes = {1: (0, 0), 2: (2000, 0), 3: (0, 8), 4: (2000, 8)}
    return osm_network(nodes, {1: ([1, 2], {"highway": "motorway"}), 2: [3, 4]})


def test_speed_tells_the_viaduct_from_the_street_below():
    fixes = trace([(x, 6) for x in range(100, 2000, 300)], speed_kph=108.0)
    assert ways_of(ge.match(viaduct(), fixes)) == {1}


def test_ramps_tell_the_street_from_the_viaduct_above():
    nodes = {1: (0, 0), 2: (2000, 0), 3: (500, 8), 4: (1500, 8), 5: (500, 400), 6: (1500, 400)}
    net = osm_network(nodes, {1: ([1, 2], {"highway": "motorway"}), 2: [5, 3, 4, 6]})
    fixes = trace(along([(500, 300), (500, 2), (1500, 2), (1500, 300)], 80), noise_m=3)
    assert ways_of(ge.match(net, fixes)) == {2}


def test_sparse_fixes_prefer_the_main_road():
    nodes = {1: (0, 0), 2: (300, 0), 3: (700, 60), 4: (700, -20), 5: (1100, 0), 6: (1400, 0)}
    main, minor = {"highway": "primary"}, {"highway": "service"}
    net = osm_network(nodes, {1: ([1, 2, 3, 5, 6], main), 2: ([2, 4, 5], minor)})
    assert ways_of(ge.match(net, trace([(150, 0), (1250, 0)], step_s=120))) == {1}


def test_accurate_fixes_in_the_outer_lane_of_a_wide_road():
    nodes = {1: (0, 0), 2: (900, 0), 3: (0, -17), 4: (900, -17)}
    net = osm_network(nodes, {1: ([1, 2], ONE_WAY | {"lanes": "5"}), 2: [3, 4]})
    assert ways_of(ge.match(net, trace([(x, -9) for x in range(100, 900, 100)]))) == {1}


@pytest.mark.parametrize(("heading", "middle"), [(90, 12), (0, 2)])
def test_heading_settles_which_way_round_the_block(town, heading, middle):
    # The middle fix is as near to the street going east as to the one going north.
    points = (
        [(-0, 20), (190, 190), (380, 200)] if middle == 12 else [(20, 0), (190, 190), (380, 200)]
    )
    headings = [0 if middle == 12 else 90, heading, 90]
    matched = ge.match(town, trace(points, step_s=40, heading_deg=headings, speed_kph=30.0))
    link = town.links.iloc[matched.points["link_id"][1]]
    assert (link.u, link.v) == ((11, 12) if heading == 90 else (2, 12))


def test_headings_that_are_always_zero_are_not_believed(town):
    fixes = trace(along([(50, 0), (750, 0)], 50), step_s=5, noise_m=5, heading_deg=0.0)
    assert nodes_of(ge.match(town, fixes)) == [1, 2, 3, 4, 5]


def test_reported_accuracy_widens_the_search(town):
    points = [(50, 0), (150, 0), (250, -70), (350, 0), (450, 0)]
    plain, told = trace(points), trace(points, accuracy_m=[5, 5, 90, 5, 5.0])
    assert ge.match(town, plain).points["match_status"][2] != "matched"
    assert ge.match(town, told).points["match_status"][2] == "matched"


@pytest.mark.parametrize("noise_m", [3, 10, 25])
def test_noise_is_estimated(town, noise_m):
    fixes = trace(along([(0, 0), (1000, 0), (1000, 1000)], 10), step_s=1, noise_m=noise_m)
    assert ge.match(town, fixes).paths["noise_m"].item() == pytest.approx(noise_m, rel=0.35)


def test_path_is_cut_at_the_first_and_last_fix(town):
    matched = ge.match(town, trace([(150, 4), (250, 4), (350, 4), (430, 4)]))
    x, _ = metres(*matched.paths.geometry[0].xy)
    assert list(x) == pytest.approx([150, 200, 400, 430], abs=1)
    assert matched.links["share"].tolist() == pytest.approx([0.25, 1, 0.15], abs=0.01)
    assert matched.points["offset_m"].tolist() == pytest.approx([150, 50, 150, 30], abs=2)


def test_links_that_are_only_touched_are_left_out(town):
    assert nodes_of(ge.match(town, trace([(200, 0), (300, 0), (400, 0)]))) == [2, 3]


def test_confidence_is_high_on_a_lone_road_and_shared_between_twins():
    fixes = trace([(300, 4), (900, 4), (1500, 4)], step_s=120)
    lone = osm_network({1: (0, 0), 2: (2000, 0)}, {1: [1, 2]})
    twins = osm_network({1: (0, 0), 2: (2000, 0), 3: (0, 8), 4: (2000, 8)}, {1: [1, 2], 2: [3, 4]})
    assert ge.match(lone, fixes).points["confidence"].min() > 0.95
    assert ge.match(twins, fixes).points["confidence"].tolist() == pytest.approx([0.5] * 3, abs=0.1)


def test_impossible_speed_lowers_confidence():
    net = osm_network({1: (0, 0), 2: (4000, 0)}, {1: [1, 2]})
    points = [(100 + 600 * n, 0) for n in range(5)]
    usual, flying = (ge.match(net, trace(points, step_s=s)).points["confidence"] for s in (80, 10))
    assert flying.max() < 0.9 < usual.min()


def test_confidence_is_calibrated(town):
    rng, frames, truth = np.random.default_rng(1), [], []
    eastward = np.array(link_ids(town, 21, 22, 23, 24, 25, 26))
    for vehicle in range(300):
        x = np.cumsum(rng.uniform(20, 120, 8))
        frames.append(trace([(at, 400) for at in x], noise_m=12, seed=vehicle, vehicle_id=vehicle))
        truth += eastward[(x // 200).astype(int)].tolist()
    points = ge.match(town, pd.concat(frames)).points
    points = points.assign(right=points["link_id"] == truth).dropna()
    assert points["confidence"].between(0, 1).all()
    for low, high in [(0.4, 0.8), (0.8, 0.97), (0.97, 1)]:
        band = points[points["confidence"].between(low, high)]
        assert band["right"].mean() == pytest.approx(band["confidence"].mean(), abs=0.08)
