"""What the service formats, checked without it."""

import numpy as np
import pytest
import shapely

import geoengine as ge
from geoengine.guidance.directions import Directions
from geoengine.planner.trace import match_trace
from geoengine.server.polylines import decode, encode, thinned
from tests import builders


@pytest.fixture(scope="module")
def routes(helsinki):
    planner, graph = ge.Planner(helsinki), helsinki.graph
    generator = np.random.default_rng(0)
    nodes = generator.choice(graph.links.tail[graph.turns.component == 0], (40, 3))
    stops = np.stack([graph.nodes.lon[nodes], graph.nodes.lat[nodes]], axis=-1)
    stops[20:] += generator.normal(0, 1e-4, stops[20:].shape)
    return [planner.route(a, b, via=[via]) for a, via, b in stops]


def test_steps_add_up_to_the_route(helsinki, routes):
    directions = Directions(helsinki)
    for route in routes:
        steps = directions.steps(route.leg_geometry)
        assert sum(step.duration_s for step in steps) == pytest.approx(route.duration_s, abs=0.01)
        assert sum(step.distance_m for step in steps) == pytest.approx(route.distance_m, abs=0.3)
        line = np.vstack([steps[0].coordinates[:1], *(step.coordinates[1:] for step in steps[:-1])])
        assert np.allclose(line, route.coordinates, rtol=0, atol=1e-9)
        assert all(step.direction for step in steps[1:-1])
        for junction in (each for step in steps[:-1] for each in step.junctions):
            assert junction.allowed[junction.arm_out]
            assert junction.bearings_deg == sorted(junction.bearings_deg)


def test_segments_join_the_maps_own_nodes(helsinki, routes):
    shapes = helsinki.graph.shapes
    position = dict(zip(shapes.osm_node_id, zip(shapes.lon, shapes.lat, strict=True), strict=True))
    for leg in (leg for route in routes for leg in route.legs):
        segments = leg.leg_geometry.segments(helsinki)
        assert segments.duration_s.sum() == pytest.approx(leg.duration_s, abs=0.01)
        passed = [position[node] for node in segments.osm_node_id[1:-1]]
        assert np.allclose(passed, leg.coordinates[1:-1], rtol=0, atol=1e-9)


def test_via_points_on_the_way_leave_the_eta_as_it_is(planner):
    a, *via, b = (builders.lonlat(0, y) for y in (30, 250, 350, 570))
    direct, cut = (planner.route(a, b, via=each, depart=builders.START) for each in (None, via))
    assert cut.eta.p50_s == pytest.approx(direct.eta.p50_s)
    assert [link for part in cut.eta.subpaths for link in part.links] == cut.link_ids.tolist()
    assert cut.eta.subpaths[-1].stop == len(cut.link_ids) == len(direct.link_ids) + 2


def test_ramps_forks_and_merges():
    fast, ramp = (
        {"highway": "motorway", "name": "Ring"},
        {"highway": "motorway_link", "oneway": "yes"},
    )
    nodes = {1: (0, -300), 2: (0, -100), 3: (0, 100), 4: (300, 0), 5: (100, 10), 6: (900, 0)}
    nodes |= {7: (1500, 0), 8: (1100, -60), 9: (1300, -80), 10: (1300, -200)}
    ways = {1: [1, 2, 3], 2: ([2, 4], ramp), 3: ([5, 4, 6, 7], fast), 4: ([6, 8, 9], ramp)}
    network = builders.osm_network(nodes, ways | {5: ([8, 10], ramp)})
    planner = ge.Planner(network, prefer_connected=False)
    route = planner.route(builders.lonlat(0, -250), builders.lonlat(1200, -130))
    steps = Directions(network).steps(route.leg_geometry)
    assert [step[:2] for step in steps[1:-1]] == [
        ("on ramp", "right"),
        ("merge", "slight left"),
        ("off ramp", "slight right"),
        ("fork", "slight right"),
    ]


def test_a_trace_that_drives_the_wrong_way_has_its_nodes_in_the_order_driven():
    nodes = {node: (0, 100 * node) for node in range(1, 7)}
    network = builders.osm_network(
        nodes, {1: [1, 2], 2: ([5, 4, 3, 2], {"oneway": "yes"}), 3: [5, 6]}
    )
    fixes = np.array([builders.lonlat(0, y) for y in range(130, 600, 40)])
    (drive,) = match_trace(ge.Planner(network), fixes, times_s=4 * np.arange(len(fixes)))
    whole, part = drive.course, drive.legs([0, 5, 11])[1]
    assert whole.segments(network).osm_node_id.tolist() == [1, 2, 3, 4, 5, 6]
    assert part.segments(network).osm_node_id.tolist() == [3, 4, 5, 6]
    assert [step.manoeuvre for step in Directions(network).steps(whole)] == ["depart", "arrive"]


def test_polylines_are_googles_and_thinning_stays_near_the_line(routes):
    line = [(-120.2, 38.5), (-120.95, 40.7), (-126.453, 43.252)]
    assert encode(np.array(line), 5) == "_p~iF~ps|U_ulLnnqC_mqNvxq`@"
    assert decode("_p~iF~ps|U_ulLnnqC_mqNvxq`@", 5) == line
    for route in routes:
        full, thin = route.coordinates, thinned(route.coordinates)
        assert len(thin) < len(full)
        away = shapely.distance(shapely.points(full), shapely.linestrings(thin)).max()
        assert away < np.ptp(full, axis=0).max() / 400
