"""Traffic analysis zones, and the desire lines between them."""

import math
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import NONE
from geoengine.network.network import Network
from geoengine.planner.places import number

ENDS = ["origin_lon", "origin_lat", "destination_lon", "destination_lat"]

_BOW = 0.12  # how far a trip's line bends to the right, as a share of its length
_RING_M = 60.0  # across the ring of a trip within a zone, where no other line gives a scale
_LINE_POINTS = 13


def grid_zones(network: Network, *, cell_m: float = 1000.0) -> gpd.GeoDataFrame:
    """Return the squares of a grid that hold a node or a bend of a road, with ids from 0."""
    west, south, _, north = network.bounds
    size = np.array([1 / math.cos(math.radians((south + north) / 2)), 1])
    size *= number(cell_m, "cell_m", 10, 1e6) / DEGREE_M
    shapes = network.graph.shapes
    cells = (np.column_stack([shapes.lon - west, shapes.lat - south]) // size).astype(np.int64)
    cells = np.unique(cells, axis=0)
    low, high = (cells * size + (west, south)).T, ((cells + 1) * size + (west, south)).T
    return gpd.GeoDataFrame({"id": range(len(cells))}, geometry=shapely.box(*low, *high), crs=4326)


def zone_points(zones: Any, zone_id: str | None) -> pd.DataFrame:
    """Return lon and lat, indexed by id, for zones or any other table of places."""
    from geoengine.tables.places import read_places

    if zone_id is not None and hasattr(zones, "iloc") and zone_id in zones:
        zones = zones.assign(id=zones[zone_id])
    elif zone_id is not None:
        raise InputError(f"zone_id: the zones have no column {zone_id!r}")
    points = read_places(zones).set_index("id")[["lon", "lat"]]
    if points.index.hasnans or not points.index.is_unique:
        bad = points.index[points.index.duplicated() | points.index.isna()][0]
        raise InputError(f"zones: each needs an id of its own, but one has {bad!r}; see zone_id")
    return points


def zone_of(zones: Any, network: Network, lon: Floats, lat: Floats) -> Ints:
    """Return the row of the first polygon that holds each position, or NONE."""
    if not isinstance(zones, gpd.GeoDataFrame) or zones.crs is None:
        raise InputError("zones: expected a GeoDataFrame of polygons, with a CRS")
    areas = zones.geometry.to_crs(4326).to_numpy()
    if (flat := np.isin(shapely.get_dimensions(areas), (0, 1))).any():
        raise InputError(f"zones: row {zones.index[flat][0]} is not a polygon")
    areas = shapely.transform(areas, lambda x, y: (network.wrap_lon(x), y), interleaved=False)
    tree = shapely.STRtree(shapely.points(network.wrap_lon(lon), lat))
    zone, point = tree.query(shapely.make_valid(areas), predicate="intersects")
    first = np.full(len(lon), len(areas))
    np.minimum.at(first, point, zone)
    return np.where(first == len(areas), NONE, first)


def desire_lines(ends: Floats, network: Network) -> np.ndarray:
    """Return a bowed line for each row of `ENDS`, so that a trip and its return lie apart.

    A trip that ends where it starts is a small ring. One with no position has no line.
    """
    east = np.cos(np.radians(network.bounds[1]))
    start, end = (network.wrap_lon(ends[:, at]) * east + 1j * ends[:, at + 1] for at in (0, 2))
    t, spans = np.linspace(0, 1, _LINE_POINTS)[:, None], np.abs(end - start)
    typical = np.median(np.append(spans[spans > 0], _RING_M / DEGREE_M / _BOW))
    ring = (start == end) * (1 - np.exp(2j * np.pi * t)) * _BOW * typical / 2
    points = (start + (end - start) * (t - 4j * _BOW * t * (1 - t)) + ring).T
    lines, known = np.full(len(ends), None), np.isfinite(ends).all(axis=1)
    lines[known] = shapely.linestrings(np.stack([points.real / east, points.imag], -1)[known])
    return lines
