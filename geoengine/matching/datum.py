"""Datum and axis checks: refuse traces that fit the map only when read another way."""

import numpy as np

from geoengine.errors import InputError, OffNetworkError
from geoengine.jit import Floats, kernel
from geoengine.network.arrays import Shapes, Tree
from geoengine.network.nearest import links_near, new_found
from geoengine.network.network import Network
from geoengine.tables.crs import to_wgs84

_SAMPLE = 300
_NEAR_M = 200.0
_DATUMS = {"gcj02": "GCJ-02", "bd09": "BD-09"}
_CHINA = (72.0, 17.0, 138.0, 56.0)
_FEWEST_PLACES = 8
_SUSPECT_M = 12.0  # a median distance from the roads below this needs no explaining
_SAME_PLACE = 3  # decimals of a degree


def check_datum(network: Network, lon: Floats, lat: Floats, *, name: str = "traces") -> None:
    """Raise if, on a map of China, positions lie far better on its roads as GCJ-02 or BD-09."""
    west, south, east, north = network.bounds
    if east < _CHINA[0] or north < _CHINA[1] or west > _CHINA[2] or south > _CHINA[3]:
        return
    lon, lat = _sample(lon, lat)
    inside = (lon > west - 0.02) & (lon < east + 0.02) & (lat > south - 0.02) & (lat < north + 0.02)
    lon, lat = lon[inside], lat[inside]
    if len(lon) < _FEWEST_PLACES or np.median(given := _away_m(network, lon, lat)) < _SUSPECT_M:
        return
    shifted = {crs: _away_m(network, *to_wgs84(lon, lat, crs)) for crs in _DATUMS}
    crs = min(shifted, key=lambda name: float(shifted[name].mean()))
    if shifted[crs].mean() < given.mean() / 2 and np.median(shifted[crs]) < _SUSPECT_M:
        raise InputError(
            f"{name}: positions look like {_DATUMS[crs]}, not WGS84: they lie a median of "
            f"{np.median(given):.0f} m from a road as given and {np.median(shifted[crs]):.0f} m "
            f"once shifted; pass crs={crs!r} (--crs {crs})"
        )


def check_axes(network: Network, lon: Floats, lat: Floats, *, name: str = "traces") -> None:
    """Raise if most positions are off the map because they are swapped, or are not degrees."""
    lon, lat = _sample(lon, lat)
    if len(lon) == 0 or np.median(_away_m(network, lon, lat)) < _NEAR_M:
        return
    if np.median(_away_m(network, lat, lon)) < _NEAR_M:
        raise OffNetworkError(
            f"{name}: the fixes are far from any road, but fit the map with longitude and latitude "
            "swapped; exchange the two columns"
        )
    if np.median(np.maximum(np.abs(lon), np.abs(lat))) > 360:
        raise InputError(
            f"{name}: positions such as ({lon[0]:.10g}, {lat[0]:.10g}) are not degrees; name their "
            "coordinate system with crs= (--crs)"
        )


def _sample(lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
    """Return some distinct places, so that one parked vehicle cannot outvote the rest."""
    stride = 1 + len(lon) // _SAMPLE
    places = lon[::stride] + 1j * lat[::stride]
    places = places[np.isfinite(places)]
    places = places[np.unique(places.round(_SAME_PLACE), return_index=True)[1]]
    return places.real.copy(), places.imag.copy()


def _away_m(network: Network, lon: Floats, lat: Floats) -> Floats:
    return _nearest_m(network.graph.tree, network.graph.shapes, network.wrap_lon(lon), lat)


@kernel
def _nearest_m(tree: Tree, shapes: Shapes, lon: Floats, lat: Floats) -> Floats:
    away_m, found = np.full(len(lon), _NEAR_M), new_found(1)
    for row in range(len(lon)):
        if links_near(tree, shapes, lon[row], lat[row], _NEAR_M, found):
            away_m[row] = found.distance_m[0]
    return away_m
