"""Lines as OSRM writes them: Google's encoded polylines, and the thinned overview."""

import math

import numpy as np

from geoengine.jit import Floats, Ints, kernel

_OFFSET = 63  # each character holds five bits, and a sixth to say that more follow
_MORE = 32
_OVERVIEW_PIXELS = 1000  # a thinned line is within a pixel on a map this wide


def encode(lonlat: Floats, decimals: int) -> str:
    """Return a line as text, latitude first.

    >>> encode(np.array([[-120.2, 38.5], [-120.95, 40.7]]), 5)
    '_p~iF~ps|U_ulLnnqC'
    """
    return _encode(lonlat, 10.0**decimals).tobytes().decode()


def decode(text: str, decimals: int) -> list[tuple[float, float]]:
    """Return the (lon, lat) in a text of the characters ? to ~, or none if it is broken."""
    digits = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - _OFFSET
    ends = np.flatnonzero(digits < _MORE) + 1
    sizes = np.diff(ends, prepend=0)
    if not len(ends) or len(ends) % 2 or ends[-1] < len(digits) or sizes.max() > 7:
        return []
    shifts = 5 * (np.arange(len(digits)) - np.repeat(ends - sizes, sizes))
    codes = np.add.reduceat((digits % _MORE) << shifts, ends - sizes)
    lat, lon = ((codes >> 1 ^ -(codes & 1)).reshape(-1, 2).cumsum(axis=0) / 10**decimals).T
    return list(zip(lon.tolist(), lat.tolist(), strict=True))


@kernel
def _encode(lonlat: Floats, scale: float) -> Ints:
    text, size = np.empty(14 * len(lonlat), np.uint8), 0
    for point in range(len(lonlat)):
        for axis in (1, 0):
            step = math.floor(lonlat[point, axis] * scale + 0.5)
            if point:
                step -= math.floor(lonlat[point - 1, axis] * scale + 0.5)
            code = ~(step << 1) if step < 0 else step << 1
            while code >= _MORE:
                text[size], size, code = _OFFSET + _MORE + code % _MORE, size + 1, code >> 5
            text[size], size = _OFFSET + code, size + 1
    return text[:size]


@kernel
def thinned(lonlat: Floats) -> Floats:
    """Return the points that show the whole line on a screen, by Douglas and Peucker's method."""
    east, last = math.cos(math.radians(lonlat[0, 1])), len(lonlat) - 1
    width = (lonlat[:, 0].max() - lonlat[:, 0].min()) * east
    tolerance = (max(width, lonlat[:, 1].max() - lonlat[:, 1].min()) / _OVERVIEW_PIXELS) ** 2
    kept, ends = np.empty_like(lonlat), np.empty(len(lonlat), np.int64)
    kept[0, 0], kept[0, 1], ends[0] = lonlat[0, 0], lonlat[0, 1], last
    start, size, depth = 0, 1, 0
    while depth >= 0:
        end, farthest, most = ends[depth], 0, tolerance
        x, y = (lonlat[end, 0] - lonlat[start, 0]) * east, lonlat[end, 1] - lonlat[start, 1]
        per_length = 1 / (x * x + y * y + 1e-30)
        for point in range(start + 1, end):
            px, py = (
                (lonlat[point, 0] - lonlat[start, 0]) * east,
                lonlat[point, 1] - lonlat[start, 1],
            )
            share = min(max((px * x + py * y) * per_length, 0.0), 1.0)
            away = (px - share * x) ** 2 + (py - share * y) ** 2
            if away > most:
                farthest, most = point, away
        if farthest:
            depth += 1
            ends[depth] = farthest
        else:
            kept[size, 0], kept[size, 1] = lonlat[end, 0], lonlat[end, 1]
            start, size, depth = end, size + 1, depth - 1
    return kept[:size]
