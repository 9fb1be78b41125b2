"""Coordinates in any reference system, or in a Chinese datum, to WGS84."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geoengine.errors import InputError

_Degrees = NDArray[np.float64]

_CHINESE_DATUMS = ("gcj02", "gcj-02", "bd09", "bd-09")

# GCJ-02 is defined on the Krasovsky ellipsoid.
_AXIS_M = 6378245.0
_ECCENTRICITY_SQUARED = 0.00669342162296594323
_BD09_FREQUENCY = np.pi * 3000 / 180


def to_wgs84(x: ArrayLike, y: ArrayLike, crs: object) -> tuple[_Degrees, _Degrees]:
    """Return longitudes and latitudes. `crs` is anything pyproj knows, "gcj02" or "bd09".

    `x` is always the easting or longitude. None means WGS84. What cannot be converted is NaN.

    >>> np.round(to_wgs84(385_000, 6_672_000, "EPSG:3067"), 3).tolist()
    [24.927, 60.169]
    """
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if crs is None:
        return x, y
    datum = crs.lower() if isinstance(crs, str) else None
    if datum in _CHINESE_DATUMS:
        forward = wgs84_to_gcj02 if datum.startswith("gcj") else wgs84_to_bd09
        lon, lat = x, y
        with np.errstate(invalid="ignore"):
            for _ in range(4):  # the shift varies slowly, so each round gains two digits or so
                shifted_lon, shifted_lat = forward(lon, lat)
                lon, lat = lon + (x - shifted_lon), lat + (y - shifted_lat)
        return lon, lat
    lon, lat = _transformer(crs if isinstance(crs, int) else str(crs)).transform(x, y)
    known = np.isfinite(lon) & np.isfinite(lat)
    return np.where(known, lon, np.nan), np.where(known, lat, np.nan)


def wgs84_to_gcj02(lon: _Degrees, lat: _Degrees) -> tuple[_Degrees, _Degrees]:
    """Shift positions as maps of China do. Those far from China stay where they are."""
    x, y = lon - 105, lat - 35

    def waves(value: _Degrees, *terms: tuple[float, float]) -> Any:
        return sum(size * np.sin(value * np.pi / period) for size, period in terms) * 2 / 3

    ripple, root = waves(x, (20, 1 / 6), (20, 1 / 2)), np.sqrt(np.abs(x))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * root + ripple
    north_m += waves(y, (20, 1), (40, 3), (160, 12), (320, 30))
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * x * y + 0.1 * root + ripple
    east_m += waves(x, (20, 1), (40, 3), (150, 12), (300, 30))

    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(np.radians(lat)) ** 2
    meridian_m = _AXIS_M * (1 - _ECCENTRICITY_SQUARED) / flattening**1.5
    parallel_m = _AXIS_M / np.sqrt(flattening) * np.cos(np.radians(lat))
    inside = (lon >= 72.004) & (lon <= 137.8347) & (lat >= 0.8293) & (lat <= 55.8271)
    return (
        lon + np.where(inside, np.degrees(east_m / parallel_m), 0),
        lat + np.where(inside, np.degrees(north_m / meridian_m), 0),
    )


def wgs84_to_bd09(lon: _Degrees, lat: _Degrees) -> tuple[_Degrees, _Degrees]:
    """Shift positions as Baidu's maps do: to GCJ-02, and then once more."""
    x, y = wgs84_to_gcj02(lon, lat)
    radius = np.hypot(x, y) + 0.00002 * np.sin(y * _BD09_FREQUENCY)
    angle = np.arctan2(y, x) + 0.000003 * np.cos(x * _BD09_FREQUENCY)
    return radius * np.cos(angle) + 0.0065, radius * np.sin(angle) + 0.006


@lru_cache(maxsize=16)
def _transformer(crs: str | int) -> Any:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"crs: {crs!r} is not known; give a code such as EPSG:3067, or gcj02 or bd09"
        ) from None


@cache
def wgs84() -> Any:
    """Return the CRS of all results. Looking it up takes as long as making a small frame."""
    import pyproj

    return pyproj.CRS(4326)
