"""Geodesy: lengths on the WGS84 ellipsoid, and longitudes across the 180th meridian."""

import math

import numpy as np
from numpy.typing import NDArray

DEGREE_M = 111_195.0  # on the mean sphere: within 0.6% anywhere, for thresholds and grids

_EQUATOR_M = 6378137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3
_MEAN_DIAMETER_M = 2 * 6371008.8
_SHORTEST_SEGMENT_M = 0.001  # two nodes in one spot must not make a link that divides by zero


def metres_per_degree(lat: float) -> tuple[float, float]:
    """Return the length of a degree of longitude, and of latitude, on the WGS84 ellipsoid."""
    cos = math.cos(math.radians(lat))
    curvature = 1 / (1 - _ECCENTRICITY_SQUARED * (1 - cos * cos))
    across = math.radians(_EQUATOR_M) * math.sqrt(curvature)
    return across * cos, across * curvature * (1 - _ECCENTRICITY_SQUARED)


def continuous_longitudes(lon: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return longitudes from 0 to 360 where that makes a map narrower, and else as given."""
    if len(lon) == 0 or np.ptp(lon) <= 180 or np.ptp(lon % 360) >= np.ptp(lon):
        return lon
    return lon % 360


def odometer_um(
    first_point: NDArray[np.integer], lon: NDArray[np.floating], lat: NDArray[np.floating]
) -> NDArray[np.integer]:
    """Return the distance up to each point, over many lines laid end to end.

    A step is the chord between its ends, bent to the Earth's mean radius. That is within 0.002% of
    the geodesic for a step of 1,000 km, and far quicker. Whole micrometres add up exactly, so a
    line's length does not depend on its place in the list.
    """
    sin_lat, cos_lat = np.sin(np.radians(lat)), np.cos(np.radians(lat))
    normal_m = _EQUATOR_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * sin_lat**2)
    from_axis_m, north_m = normal_m * cos_lat, normal_m * (1 - _ECCENTRICITY_SQUARED) * sin_lat
    around = 4 * from_axis_m[1:] * from_axis_m[:-1] * np.sin(np.radians(np.diff(lon)) / 2) ** 2
    chord_m = np.sqrt(np.diff(from_axis_m) ** 2 + np.diff(north_m) ** 2 + around)
    step_m = np.append(0, _MEAN_DIAMETER_M * np.arcsin(np.minimum(chord_m / _MEAN_DIAMETER_M, 1)))
    step_m[first_point[first_point < len(lon)]] = 0
    return np.cumsum(
        np.rint(np.maximum(step_m[: len(lon)], _SHORTEST_SEGMENT_M) * 1e6), dtype=np.int64
    )
