"""Paths across open squares: a greedy spanner of each square's visibility graph.

OSM draws a square as its outline. Straight paths are added between the places where other ways
enter it, round any obstacle, until no walk across is more than a tenth longer than it need be.
"""

from itertools import pairwise

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from geoengine.geodesy import metres_per_degree
from geoengine.jit import Bools, Floats, Ints
from geoengine.network.ragged import firsts, owners, ranges
from geoengine.network.ways import Ways

_STRETCH = 1.1
_SLACK_M = 3.0  # a path that saves less is not worth a link
_CORNER_M = 1.0  # outlines are this rough when corners are picked
_MOST_VERTICES = 80
_EDGE_M = 0.05  # a path may run along the outline


def cross_squares(ways: Ways, squares: list[list[int]]) -> Ways:
    """Return the ways with paths across `squares`, each given as the ways of its outline."""
    _, place, uses = np.unique(ways.label, return_inverse=True, return_counts=True)
    sizes, paths, owner = np.diff(ways.first_point), [], []
    for outline in squares:
        points = ranges(ways.first_point[outline], sizes[outline])
        places, seen_at, vertex, own_uses = np.unique(
            place[points], return_index=True, return_inverse=True, return_counts=True
        )
        is_entrance, points = uses[places] > own_uses, points[seen_at]
        if is_entrance.sum() > 1 and not np.isnan(ways.lon[points]).any():
            lonlat = np.column_stack([ways.lon[points], ways.lat[points]])
            xy = (lonlat - lonlat[0]) * metres_per_degree(lonlat[0, 1])
            found = _paths(xy, vertex, owners(firsts(sizes[outline])), is_entrance)
            paths += [points[list(pair)] for pair in found]
            owner += [outline[0]] * len(found)

    added = np.array(paths, np.int64).ravel()
    return ways._replace(
        first_point=firsts(np.append(sizes, np.full(len(owner), 2))),
        label=np.append(ways.label, ways.label[added]),
        lon=np.append(ways.lon, ways.lon[added]),
        lat=np.append(ways.lat, ways.lat[added]),
        rules=ways.rules + [ways.rules[way] for way in owner],
        labels=ways.labels + [ways.labels[way] for way in owner],
        osm_way_id=np.append(ways.osm_way_id, ways.osm_way_id[np.array(owner, np.int64)]),
    )


def _paths(xy: Floats, vertex: Ints, way: Ints, is_entrance: Bools) -> list[tuple[int, int]]:
    """Return the pairs of vertices to join. The outline's `way`s run through `vertex` in order."""
    if np.bincount(way).min() < 2:
        return []
    area = shapely.build_area(
        shapely.multilinestrings(shapely.linestrings(xy[vertex], indices=way))
    )
    chosen = np.append(np.flatnonzero(is_entrance), _corners(area, xy, is_entrance))
    chosen = chosen[:_MOST_VERTICES]
    entrances = min(int(is_entrance.sum()), _MOST_VERTICES)

    along = np.flatnonzero(way[1:] == way[:-1])
    one, other = vertex[along], vertex[along + 1]
    outline = csr_array((np.hypot(*(xy[one] - xy[other]).T), (one, other)), (len(xy),) * 2)
    known_m = shortest_path(outline, "D", directed=False, indices=chosen)[:, chosen]

    straight_m = np.hypot(*(xy[chosen, None] - xy[chosen]).T)
    one, other = np.nonzero(np.triu(straight_m < known_m - _EDGE_M))
    inside = area.buffer(_EDGE_M, quad_segs=1)
    shapely.prepare(inside)
    seen = shapely.covers(inside, shapely.linestrings(xy[chosen[np.column_stack([one, other])]]))
    is_straight = np.zeros(known_m.shape, np.bool_)
    is_straight[one[seen], other[seen]] = is_straight[other[seen], one[seen]] = True
    best_m, before = shortest_path(
        np.where(is_straight, straight_m, known_m), "FW", return_predecessors=True
    )

    joined = []
    starts, ends = np.triu_indices(entrances, 1)
    order = np.argsort(best_m[starts, ends], kind="stable")
    for start, end in zip(starts[order].tolist(), ends[order].tolist(), strict=True):
        if known_m[start, end] <= _STRETCH * best_m[start, end] + _SLACK_M:
            continue
        path = [end]
        while path[-1] != start:
            path.append(before[start, path[-1]])
        for a, b in pairwise(path):
            if is_straight[a, b] and straight_m[a, b] < known_m[a, b]:
                joined.append((chosen[a], chosen[b]))
                through_m = known_m[:, a, None] + straight_m[a, b] + known_m[b]
                known_m = np.minimum(known_m, np.minimum(through_m, through_m.T))
    return joined


def _corners(area: shapely.Geometry, xy: Floats, is_entrance: Bools) -> Ints:
    """Return the vertices that jut into an area, round which a shortest path may bend."""
    rough = shapely.orient_polygons(shapely.simplify(area, _CORNER_M))
    corners = []
    for ring in shapely.get_rings(shapely.get_parts(rough)):
        at = shapely.get_coordinates(ring)[:-1] @ np.array([1, 1j])
        turns_right = ((np.roll(at, -1) - at) * np.conj(at - np.roll(at, 1))).imag < 0
        corners += at[turns_right].tolist()
    return np.flatnonzero(np.isin(xy @ np.array([1, 1j]), corners) & ~is_entrance)
