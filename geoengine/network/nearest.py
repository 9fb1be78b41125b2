"""k-nearest-neighbour search of the packed R-tree, in metres that are true at the position."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats, Index, Ints, inlined, kernel, step
from geoengine.network.arrays import FANOUT, Shapes, Tree

_LEVEL_SHIFT = 32
_DEEPEST_TREE = 12  # levels: enough for 2**31 runs


class Found(NamedTuple):
    """Space for the nearest point of each road near a position, nearest first."""

    link: Ints
    offset_m: Floats
    distance_m: Floats
    lon: Floats
    lat: Floats
    east: Floats  # the link's direction at that point, as a unit vector
    north: Floats
    stack: Ints  # the walk's boxes still to open, as level << 32 | position in the level


@kernel
def new_found(size: int) -> Found:
    """Return space for the `size` nearest roads."""
    rows = np.empty((6, size))
    stack = np.empty(_DEEPEST_TREE * FANOUT, np.int64)
    link = np.empty(size, np.int32)
    return Found(link, rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], stack)


inlined(metres_per_degree)  # lets kernels call it


@step
def links_near(
    tree: Tree, shapes: Shapes, lon: float, lat: float, radius_m: float, found: Found
) -> int:
    """Fill `found` with the nearest roads within the radius, and return how many there are.

    A two-way road comes once, as its lower link id. A NaN position finds nothing.
    """
    x_scale, y_scale = metres_per_degree(lat)
    lon_per_m, lat_per_m = 1 / x_scale, 1 / y_scale
    count, depth = 0, 1
    found.stack[0] = (len(tree.first_box) - 2) << _LEVEL_SHIFT
    while depth:
        depth -= 1
        level, position = found.stack[depth] >> _LEVEL_SHIFT, np.uint32(found.stack[depth])
        if level > 0:
            wide, high = radius_m * lon_per_m, radius_m * lat_per_m
            window = (lon - wide, lat - high, lon + wide, lat + high)
            depth = _open(tree, level - 1, position * FANOUT, window, found.stack, depth)
            continue
        point, share, distance_m = _nearest_on_run(
            shapes, tree.start[position], tree.stop[position], lon, lat, x_scale, y_scale
        )
        if distance_m <= radius_m:
            count = _insert(found, count, tree.link[position], point, share, distance_m)
            if count == len(found.link):
                radius_m = found.distance_m[count - 1]
    _describe(shapes, found, count, x_scale, y_scale)
    return count


@inlined
def _open(
    tree: Tree, level: int, first: Index, window: tuple[float, ...], stack: Ints, depth: int
) -> int:
    """Stack the boxes of one parent that meet the window, without branching. Return the depth."""
    west, south, east, north = window
    base = tree.first_box[level]
    for child in range(first, min(first + FANOUT, tree.first_box[level + 1] - base)):
        row = np.uint32(base + child)
        stack[np.uint32(depth)] = (level << _LEVEL_SHIFT) | child
        depth += (
            (tree.box[row, 0] <= east)
            & (tree.box[row, 1] <= north)
            & (tree.box[row, 2] >= west)
            & (tree.box[row, 3] >= south)
        )
    return depth


@inlined
def _nearest_on_run(
    shapes: Shapes, start: int, stop: int, lon: float, lat: float, x_scale: float, y_scale: float
) -> tuple[int, float, float]:
    """Return the nearest segment's first point, the share along it, and the distance."""
    best_point, best_share, best_squared = start, 0.0, np.inf
    x, y = (shapes.lon[start] - lon) * x_scale, (shapes.lat[start] - lat) * y_scale
    for point in range(start, stop):
        end = np.uint32(point + 1)
        next_x, next_y = (shapes.lon[end] - lon) * x_scale, (shapes.lat[end] - lat) * y_scale
        dx, dy = next_x - x, next_y - y
        share = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
        squared = (x + share * dx) ** 2 + (y + share * dy) ** 2
        if squared < best_squared:
            best_point, best_share, best_squared = point, share, squared
        x, y = next_x, next_y
    return best_point, best_share, math.sqrt(best_squared)


@inlined
def _insert(found: Found, count: int, link: int, point: int, share: float, away_m: float) -> int:
    """Keep a road's nearest point in order of distance, then of link. Return the new count.

    Until `_describe` runs, `lon` holds the segment's first point and `lat` the share along it.
    """
    row = 0
    while row < count and found.link[row] != link:
        row += 1
    if row == len(found.link):
        row -= 1
    if row < count and (found.distance_m[row], found.link[row]) <= (away_m, link):
        return count
    count = max(count, row + 1)
    while row > 0 and (found.distance_m[row - 1], found.link[row - 1]) > (away_m, link):
        found.link[row], found.distance_m[row] = found.link[row - 1], found.distance_m[row - 1]
        found.lon[row], found.lat[row] = found.lon[row - 1], found.lat[row - 1]
        row -= 1
    found.link[row], found.distance_m[row] = link, away_m
    found.lon[row], found.lat[row] = point, share
    return count


@inlined
def _describe(shapes: Shapes, found: Found, count: int, x_scale: float, y_scale: float) -> None:
    """Turn each kept segment and share into an offset, a position and a direction."""
    for row in range(count):
        point, share = int(found.lon[row]), found.lat[row]
        d_lon = shapes.lon[point + 1] - shapes.lon[point]
        d_lat = shapes.lat[point + 1] - shapes.lat[point]
        start_m, end_m = shapes.offset_m[point], shapes.offset_m[point + 1]
        found.offset_m[row] = min((1 - share) * start_m + share * end_m, end_m)
        found.lon[row] = shapes.lon[point] + share * d_lon
        found.lat[row] = shapes.lat[point] + share * d_lat
        found.east[row] = d_lon * x_scale / (end_m - start_m)
        found.north[row] = d_lat * y_scale / (end_m - start_m)
