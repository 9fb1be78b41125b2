"""Lengths on the WGS84 ellipsoid, and longitudes that do not jump at the 180th meridian."""

import numpy as np
import pyproj

from geoengine.compiled import Floats, Ints

_SHORTEST_SEGMENT_M = 0.001  # two nodes in one spot must not make a link that divides by zero


def continuous_longitudes(lon: Floats) -> Floats:
    """Return longitudes from 0 to 360 where that makes a map narrower, and else as given."""
    if len(lon) == 0 or np.ptp(lon) <= 180 or np.ptp(lon % 360) >= np.ptp(lon):
        return lon
    return lon % 360


def odometer_um(first_point: Ints, lon: Floats, lat: Floats) -> Ints:
    """Return the geodesic distance up to each point, over many lines laid end to end.

    Whole micrometres add up exactly, so a line's length does not depend on its place in the list.
    """
    step_m = np.zeros(len(lon))
    end = np.delete(np.arange(len(lon) + 1), first_point)
    step_m[end] = pyproj.Geod(ellps="WGS84").inv(lon[end - 1], lat[end - 1], lon[end], lat[end])[2]
    return np.cumsum(np.rint(np.maximum(step_m, _SHORTEST_SEGMENT_M) * 1e6).astype(np.int64))
