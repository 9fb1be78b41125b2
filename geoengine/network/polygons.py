"""Polygon assembly from OSM ways, which an extract may have cut short."""

import numpy as np
import shapely

_PROBE_DEG = 1e-6  # how far beside a coastline the sea is looked for


def area_within(lines: list[shapely.Geometry]) -> shapely.Geometry:
    """Return the area that lines enclose, having joined their loose ends, the nearest first."""
    if len(lines) == 1 and lines[0].is_ring and len(lines[0].coords) > 3:
        return shapely.polygons(shapely.get_coordinates(lines[0]))
    merged = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(lines)))
    loose = merged[~shapely.is_closed(merged)]
    ends = shapely.get_coordinates([shapely.get_point(loose, 0), shapely.get_point(loose, -1)])
    first, second = np.triu_indices(len(ends), 1)
    joins, joined = [], set[int]()
    for pair in np.argsort(np.hypot(*(ends[first] - ends[second]).T), kind="stable"):
        if joined.isdisjoint(both := [first[pair], second[pair]]):
            joins.append(shapely.linestrings(ends[both]))
            joined.update(both)
    return shapely.build_area(shapely.union_all([*merged, *joins]))


def sea(
    coastlines: list[shapely.Geometry], bounds: tuple[float, float, float, float]
) -> shapely.Geometry:
    """Return the sea around a map. It lies to the right of a coastline.

    Loose ends run on to the map's frame, which then falls into faces of sea and of land. A face
    with coastlines that disagree, as where a piece is missing, is left as land.
    """
    merged = shapely.get_parts(
        shapely.line_merge(shapely.MultiLineString(coastlines), directed=True)
    )
    frame, loose = shapely.box(*bounds), merged[~shapely.is_closed(merged)]
    ends = np.concatenate([shapely.get_point(loose, 0), shapely.get_point(loose, -1)])
    outer = frame.buffer(10 * _PROBE_DEG, join_style="mitre").exterior
    extensions = shapely.shortest_line(ends[shapely.intersects(frame, ends)], outer)
    edges = shapely.union_all([frame.exterior, *merged, *extensions])
    faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(edges)))

    points, line = shapely.get_coordinates(merged, return_index=True)
    is_segment = line[1:] == line[:-1]
    start, step = points[:-1][is_segment], np.diff(points, axis=0)[is_segment]
    right = step[:, ::-1] * (1, -1) * _PROBE_DEG / np.hypot(*step.T).clip(1e-12)[:, None]
    wet, dry = (
        np.bincount(
            shapely.STRtree(shapely.points(start + step / 2 + side)).query(faces, "contains")[0],
            minlength=len(faces),
        )
        for side in (right, -right)
    )
    return shapely.union_all(faces[wet > 4 * dry])
