"""Shapely geometries as the shapes of a layer."""

from typing import Any, Literal

import numpy as np
import shapely

from geoengine.jit import Bools
from geoengine.maps.scene import Geometries
from geoengine.network.network import Network

Kind = Literal["points", "lines", "areas"]
KINDS: tuple[Kind, ...] = ("points", "lines", "areas")  # by dimension


def shapes_of(geometries: Any, network: Network | None, dimension: int = 1) -> Geometries:
    """Return the points, lines or rings in WGS84 geometries, each owned by its geometry."""
    parts, owner = np.asarray(geometries, object), np.arange(len(geometries))
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, whole = shapely.get_parts(parts, return_index=True)
        owner = owner[whole]
    kept = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
    parts, owner = parts[kept], owner[kept]
    if dimension == 2:
        parts, whole = shapely.get_rings(parts, return_index=True)
        owner = owner[whole]
    lon, lat = shapely.get_coordinates(parts).T
    lon = lon if network is None else network.wrap_lon(lon)
    return Geometries.of(lon, lat, shapely.get_num_coordinates(parts), owner)


def segments(starts: Any, ends: Any) -> Geometries:
    """Return straight lines between two arrays of (lon, lat)."""
    lon, lat = np.hstack([starts, ends]).reshape(-1, 2).T
    return Geometries.of(lon, lat, np.full(len(starts), 2))


def has_opposite(lines: Any) -> Bools:
    """Say which lines have another that runs between the same ends the other way."""
    points = shapely.get_coordinates(lines) @ np.array([1, 1j])
    last = np.cumsum(shapely.get_num_coordinates(lines)) - 1
    start, end = points[np.append(0, last[:-1] + 1)], points[last]
    _, node = np.unique(np.round([start, end], 6), return_inverse=True)
    tail, head = node.reshape(2, -1).astype(np.int64)
    return np.isin(head << 32 | tail, tail << 32 | head) & (tail != head)
