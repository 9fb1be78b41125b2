"""Lengths on the WGS84 ellipsoid, and longitudes that do not jump at the 180th meridian."""

import numpy as np
import pyproj

from geoengine.compiled import Floats, Ints
from geoengine.network.arrays import Shapes
from geoengine.network.ragged import owners

_SHORTEST_SEGMENT_M = 0.001  # two nodes in one spot must not make a link that divides by zero


def continuous_longitudes(lon: Floats) -> Floats:
    """Return longitudes from 0 to 360 where that makes a map narrower, and else as given."""
    if len(lon) == 0 or np.ptp(lon) <= 180 or np.ptp(lon % 360) >= np.ptp(lon):
        return lon
    return lon % 360


def measure_shapes(first_point: Ints, lon: Floats, lat: Floats, osm_node_id: Ints) -> Shapes:
    """Return shapes with the geodesic offset of each point."""
    step_m = np.zeros(len(lon))
    step_m[1:] = pyproj.Geod(ellps="WGS84").inv(lon[:-1], lat[:-1], lon[1:], lat[1:])[2]
    # Whole micrometres add up exactly, so a link's length does not depend on its place in line.
    step_um = np.rint(np.maximum(step_m, _SHORTEST_SEGMENT_M) * 1e6).astype(np.int64)
    step_um[first_point[:-1]] = 0
    total_um = np.cumsum(step_um)
    offset_m = (total_um - total_um[first_point[owners(first_point)]]) / 1e6
    return Shapes(first_point, lon, lat, offset_m, osm_node_id)
