"""Linear referencing: positions along links, and the lines of paths."""

import numpy as np

from geoengine.jit import Floats, Ints, inlined, kernel, step
from geoengine.network.arrays import Shapes


@step
def segment_at(shapes: Shapes, link: int, offset_m: float) -> int:
    """Return the first point of the link's segment that holds an offset."""
    low, high = shapes.first_point[link] + 0, shapes.first_point[link + 1] - 1
    while high - low > 1:
        middle = (low + high) // 2
        if shapes.offset_m[middle] <= offset_m:
            low = middle
        else:
            high = middle
    return low


@step
def point_at(shapes: Shapes, link: int, offset_m: float) -> tuple[float, float]:
    """Return the longitude and latitude at an offset, which is clipped to the link."""
    point = segment_at(shapes, link, offset_m)
    start_m, end_m = shapes.offset_m[point], shapes.offset_m[point + 1]
    share = min(max((offset_m - start_m) / (end_m - start_m), 0.0), 1.0)
    return (
        (1 - share) * shapes.lon[point] + share * shapes.lon[point + 1],
        (1 - share) * shapes.lat[point] + share * shapes.lat[point + 1],
    )


@kernel
def path_points(
    shapes: Shapes, first: Ints, links: Ints, start_m: Floats, end_m: Floats
) -> tuple[Ints, Floats]:
    """Return the lines of many paths, as ``first_point`` and an array of (lon, lat).

    Path ``i`` runs along ``links[first[i]:first[i + 1]]``, from offset ``start_m[i]`` on its first
    link to ``end_m[i]`` on its last. It gets two points at least, or none if it has no link. A
    link written ``~link`` is driven backwards, with offsets counted from its far end.
    """
    most = 2 * len(start_m)
    for link in links:
        most += shapes.first_point[max(link, ~link) + 1] - shapes.first_point[max(link, ~link)]
    lonlat = np.empty((most, 2))
    first_point = np.zeros(len(first), np.int64)
    size = 0
    for path in range(len(first) - 1):
        for row in range(first[path], first[path + 1]):
            from_m = start_m[path] if row == first[path] else -1.0
            to_m = end_m[path] if row == first[path + 1] - 1 else np.inf
            size = _append_link(shapes, links[row], from_m, to_m, lonlat, size)
        first_point[path + 1] = size
    return first_point, lonlat[:size]


@inlined
def _append_link(
    shapes: Shapes, signed_link: int, from_m: float, to_m: float, lonlat: Floats, size: int
) -> int:
    """Append one link's points between two offsets; a negative `from_m` continues a line."""
    link, forward = max(signed_link, ~signed_link), signed_link >= 0
    first, last = shapes.first_point[link], shapes.first_point[link + 1] - 1
    length_m = shapes.offset_m[last]
    if from_m >= 0:
        lonlat[size, 0], lonlat[size, 1] = point_at(
            shapes, link, from_m if forward else length_m - from_m
        )
        size += 1
    for index in range(1, last - first):
        point = first + index if forward else last - index
        along_m = shapes.offset_m[point] if forward else length_m - shapes.offset_m[point]
        if from_m < along_m < to_m:
            lonlat[size, 0], lonlat[size, 1] = shapes.lon[point], shapes.lat[point]
            size += 1
    lonlat[size, 0], lonlat[size, 1] = point_at(shapes, link, to_m if forward else length_m - to_m)
    return size + 1
