"""Isochrone polygons, by a distance transform and contouring.

SnapIndex are drawn on a grid, reached or not, and each empty cell takes the time of the road
nearest to it, as a place there would when snapped. The outline is then traced around the cells in
time.
"""

from typing import NamedTuple

import contourpy
import numpy as np
import shapely

from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats, Ints, kernel, step
from geoengine.jit.intrinsics import u32
from geoengine.network.arrays import FANOUT, Graph, Shapes, Tree
from geoengine.network.geometry import point_at
from geoengine.routing.reached import ReachedParts

_CELLS_ACROSS = 320
_SMALLEST_CELL_M = 10.0
_MARGIN_M = 150.0  # how far from a road an area extends, unless that is under two cells
_SMALLEST_HOLE_CELLS = 12
_UNREACHED_S = 1e9
_STRAIGHT, _DIAGONAL = 2, 3  # steps between cells, in half cells


class Grid(NamedTuple):
    """Cell (row, column) has its centre at ``west + column * d_lon, south + row * d_lat``."""

    west: float
    south: float
    d_lon: float
    d_lat: float
    cell_m: float
    seconds: Floats  # float32 (rows, columns); infinite where no road is near


def areas(graph: Graph, parts: ReachedParts, limits_s: Floats) -> list[shapely.Geometry]:
    """Return, for each limit, the area that holds all the road reached within it."""
    within = [parts.within(limit_s) for limit_s in limits_s]
    widest = max(within, key=lambda each: each.far_s.max(initial=0))
    if not len(widest.link):
        return [shapely.MultiPolygon() for _ in within]
    grid, margin = _lay_grid(graph, widest)

    _draw(graph.shapes, _unreached(graph, _links_around(graph.tree, grid), widest), grid)
    _draw(graph.shapes, widest, grid)
    _spread(grid.seconds, np.where(grid.seconds < np.inf, np.int16(0), np.int16(margin + 1)))
    return [_outline(grid, grid.seconds <= limit_s) for limit_s in limits_s]


def _lay_grid(graph: Graph, parts: ReachedParts) -> tuple[Grid, int]:
    """Return an empty grid around the parts, and the margin in half cells."""
    west, south, east, north = _extent(graph.shapes, parts)
    lon_m, lat_m = metres_per_degree((south + north) / 2)
    across_m = max((east - west) * lon_m, (north - south) * lat_m)
    cell_m = max(across_m / _CELLS_ACROSS, _SMALLEST_CELL_M)
    margin = max(round(_MARGIN_M / cell_m), 2)
    d_lon, d_lat, border = cell_m / lon_m, cell_m / lat_m, margin + 3
    shape = (int((north - south) / d_lat) + 2 * border, int((east - west) / d_lon) + 2 * border)
    seconds = np.full(shape, np.inf, np.float32)
    grid = Grid(west - border * d_lon, south - border * d_lat, d_lon, d_lat, cell_m, seconds)
    return grid, margin * _STRAIGHT


def _links_around(tree: Tree, grid: Grid) -> Ints:
    """Return the links in those of the tree's lowest groups of boxes that meet the grid."""
    west, south, east, north = tree.box[tree.first_box[1] : tree.first_box[2]].T
    rows, columns = grid.seconds.shape
    near = (east >= grid.west) & (west <= grid.west + columns * grid.d_lon)
    near &= (north >= grid.south) & (south <= grid.south + rows * grid.d_lat)
    return tree.link[np.repeat(near, FANOUT)[: len(tree.link)]]


def _unreached(graph: Graph, links: Ints, reached: ReachedParts) -> ReachedParts:
    """Return whole parts for those of `links` that are not wholly reached in either direction."""
    is_left = np.zeros(len(graph.links.twin) + 1, np.bool_)  # the extra one is for "no twin"
    is_left[links] = True
    whole = reached.link[np.abs(reached.far_share - reached.near_share) == 1]
    is_left[whole] = is_left[graph.links.twin[whole]] = False
    link = np.flatnonzero(is_left[:-1])
    never_s = np.full(len(link), _UNREACHED_S)
    return ReachedParts(link, np.zeros(len(link)), np.ones(len(link)), never_s, never_s)


@step
def _extent(shapes: Shapes, parts: ReachedParts) -> tuple[float, float, float, float]:
    west, south, east, north = np.inf, np.inf, -np.inf, -np.inf
    for row, link in enumerate(parts.link):
        first, stop = u32(shapes.first_point[link]), u32(shapes.first_point[link + 1])
        low_m = shapes.offset_m[stop - 1] * min(parts.near_share[row], parts.far_share[row])
        high_m = shapes.offset_m[stop - 1] * max(parts.near_share[row], parts.far_share[row])
        for point in range(first, stop):
            lon, lat = shapes.lon[point], shapes.lat[point]
            if not low_m <= shapes.offset_m[point] <= high_m:
                lon, lat = point_at(shapes, link, min(max(shapes.offset_m[point], low_m), high_m))
            west, south, east, north = (
                min(west, lon),
                min(south, lat),
                max(east, lon),
                max(north, lat),
            )
    return west, south, east, north


@step
def _draw(shapes: Shapes, parts: ReachedParts, grid: Grid) -> None:
    """Give each cell the least time of the parts that pass through it."""
    rows, columns = grid.seconds.shape
    per_lon, per_lat = 1 / grid.d_lon, 1 / grid.d_lat
    for index, link in enumerate(parts.link):
        point, last = (
            u32(shapes.first_point[link]),
            u32(shapes.first_point[link + 1] - 1),
        )
        after = u32(point + 1)
        start_m, start_s = shapes.offset_m[last] * parts.near_share[index], parts.near_s[index]
        end_m, end_s = shapes.offset_m[last] * parts.far_share[index], parts.far_s[index]
        if start_m > end_m:
            start_m, start_s, end_m, end_s = end_m, end_s, start_m, start_s
        steps = int(1.5 * (end_m - start_m) / grid.cell_m) + 1
        for sample in range(steps + 1):
            along = sample / steps
            at_m = start_m + along * (end_m - start_m)
            while after < last and shapes.offset_m[after] < at_m:
                point, after = after, u32(after + 1)
            before_m = shapes.offset_m[point]
            part = (at_m - before_m) / (shapes.offset_m[after] - before_m)
            lon = shapes.lon[point] + part * (shapes.lon[after] - shapes.lon[point])
            lat = shapes.lat[point] + part * (shapes.lat[after] - shapes.lat[point])
            row, column = (
                (lat - grid.south) * per_lat + 0.5,
                (lon - grid.west) * per_lon + 0.5,
            )
            if 0 <= row < rows and 0 <= column < columns:
                cell = u32(row), u32(column)
                at_s = min(start_s + along * (end_s - start_s), max(start_s, end_s))
                grid.seconds[cell] = min(grid.seconds[cell], at_s)


@kernel
def _spread(seconds: Floats, away: Ints) -> None:
    """Give each cell the time of the nearest drawn cell, if it is nearer than `away` says."""
    rows, columns = seconds.shape
    for sign in (1, -1):
        for down in range(1, rows - 1):
            row = down if sign > 0 else rows - 1 - down
            for across in range(1, columns - 1):
                column = across if sign > 0 else columns - 1 - across
                here = u32(row), u32(column)
                best, best_s = away[here] + 0, seconds[here]
                for up, left in ((0, 1), (1, 0), (1, 1), (1, -1)):
                    there = u32(row - sign * up), u32(column - sign * left)
                    through = away[there] + (_DIAGONAL if up and left else _STRAIGHT)
                    best_s = seconds[there] if through < best else best_s
                    best = min(through, best)
                away[here], seconds[here] = best, best_s


def _outline(grid: Grid, inside: np.ndarray) -> shapely.Geometry:
    """Trace around the cells inside, far enough out to hold their corners."""
    tracer = contourpy.contour_generator(z=inside, fill_type="OuterOffset")
    scale, corner = np.array([grid.d_lon, grid.d_lat]), np.array([grid.west, grid.south])
    polygons = []
    for points, offsets in zip(*tracer.filled(0.01, 2), strict=True):
        ring = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        rings = shapely.linearrings(points * scale + corner, indices=ring)
        holes = rings[1:]
        is_large = shapely.area(shapely.polygons(holes)) > _SMALLEST_HOLE_CELLS * scale.prod()
        polygons.append(shapely.Polygon(rings[0], holes[is_large].tolist()))
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
