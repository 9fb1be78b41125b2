import numpy as np
import pytest
import rtree
import shapely

from geoengine.network.coverage import why_off_network
from geoengine.network.geometry import path_points, point_at
from geoengine.network.nearest import links_near, new_found
from tests.builders import grid, link_ids, lonlat, metres, osm_network


@pytest.mark.parametrize("most", [1, 5, 500])
def test_nearest_roads_agree_with_brute_force(helsinki, most):
    graph, found = helsinki.graph, new_found(most)
    roads = helsinki.links[(graph.links.twin < 0) | (graph.links.twin > helsinki.links["link_id"])]
    lines = shapely.transform(roads.geometry.values, metres, interleaved=False)
    west, south, east, north = helsinki.bounds
    for lon, lat in np.random.default_rng(0).uniform((west, south), (east, north), (40, 2)):
        away = np.sort(shapely.distance(lines, shapely.Point(metres(lon, lat))))
        count = links_near(graph.tree, graph.shapes, lon, lat, 120.0, found)
        assert found.distance_m[:count] == pytest.approx(away[away <= 120][:most], abs=0.01)
        for row in range(count):
            place = point_at(graph.shapes, found.link[row], found.offset_m[row])
            assert place == pytest.approx((found.lon[row], found.lat[row]), abs=1e-9)


def test_packed_tree_finds_the_roads_that_rtree_does(helsinki):
    graph, found = helsinki.graph, new_found(500)
    roads = helsinki.links[(graph.links.twin < 0) | (graph.links.twin > helsinki.links["link_id"])]
    lines = shapely.transform(roads.geometry, metres, interleaved=False)
    lines = dict(zip(roads["link_id"], lines, strict=True))
    oracle = rtree.Index((link, line.bounds, None) for link, line in lines.items())
    for x, y in np.random.default_rng(1).uniform(-600, 600, (40, 2)):
        boxed = oracle.intersection((x - 90, y - 90, x + 90, y + 90))
        expected = {link for link in boxed if lines[link].dwithin(shapely.Point(x, y), 90)}
        count = links_near(graph.tree, graph.shapes, *lonlat(x, y), 90.0, found)
        assert set(found.link[:count].tolist()) == expected


def test_roads_touching_areas_agree_with_a_scan(helsinki):
    links, twin = helsinki.links, helsinki.graph.links.twin
    areas = np.array([shapely.Point(lonlat(x, x)).buffer(0.002) for x in (-400, 300, 9e4)])
    touches = links.intersects(shapely.union_all(areas)) & ((twin < 0) | (twin > links["link_id"]))
    assert helsinki.spatial_index.touching(areas).tolist() == links["link_id"][touches].tolist()
    assert len(helsinki.spatial_index.touching(areas[2:])) == 0
    assert len(helsinki.spatial_index.touching(np.array([shapely.Polygon()]))) == 0


def test_nan_finds_nothing(helsinki):
    graph = helsinki.graph
    assert links_near(graph.tree, graph.shapes, np.nan, 60.17, 1e9, new_found(3)) == 0


def test_paths_are_cut_at_their_offsets_in_either_direction():
    net = osm_network(*grid())
    east, north = link_ids(net, 1, 2, 12)
    links, first = np.array([east, north, ~east], np.int32), np.array([0, 2, 2, 3])
    first_point, points = path_points(
        net.graph.shapes, first, links, np.array([50.0, 0, 10]), np.array([30.0, 0, 60])
    )
    assert first_point.tolist() == [0, 3, 3, 5]
    expected = [(50, 0), (200, 0), (200, 30), (190, 0), (140, 0)]
    assert np.transpose(metres(*points.T)) == pytest.approx(np.array(expected), abs=0.02)


def test_swapped_position_is_called_swapped(helsinki):
    lon, lat = lonlat(0, 0)
    assert "swapped" in why_off_network(helsinki, lat, lon, 500)
    assert "the map covers" in why_off_network(helsinki, 10, 10, 500)
