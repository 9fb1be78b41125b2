"""Spatial statistics of the sites: distances, an order on a square grid, and Moran's I."""

import math

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints

_MOST_FRAMES = 2000


def plane_m(sites: pd.DataFrame) -> Floats:
    """Return each site's metres east and north of the first placed one; NaN where not placed."""
    lonlat = sites[["lon", "lat"]].to_numpy(np.float64, na_value=np.nan)
    origin = lonlat[np.isnan(lonlat).any(1).argmin()]
    degrees = (lonlat - origin + 180) % 360 - 180
    return degrees * DEGREE_M * [np.cos(np.radians(origin[1])), 1]


def distances_m(sites: pd.DataFrame) -> Floats:
    """Return the distance between every two sites; infinite to itself and where not placed."""
    east, north = plane_m(sites).T.astype(np.float32)
    apart_m = np.hypot(east[:, None] - east, north[:, None] - north)
    np.fill_diagonal(apart_m, np.inf)
    return np.where(np.isnan(apart_m), np.inf, apart_m)


def grid_cells(sites: pd.DataFrame) -> tuple[Ints, int]:
    """Return each site's cell in the smallest square grid that holds them all, and its side.

    Rows run north to south, and each row west to east. Sites with no position come last.
    """
    side = math.isqrt(len(sites) - 1) + 1
    east, north = plane_m(sites).T
    band = np.argsort(np.argsort(-north, kind="stable")) // side
    return np.argsort(np.lexsort((east, band))), side


def moran_i(values: Floats, sites: pd.DataFrame, neighbours: int) -> float:
    """Return Moran's I of each frame, with weight 1 on a site's nearest `neighbours`, averaged."""
    if neighbours < 1:
        raise InputError(f"neighbours: must be at least 1, not {neighbours}")
    placed = sites[["lon", "lat"]].notna().all(axis=1).to_numpy()
    frames = values[:: 1 + len(values) // _MOST_FRAMES, placed]
    frames = frames[(~np.isnan(frames)).sum(1) >= 3]
    if not len(frames):
        return math.nan
    nearest = np.argsort(distances_m(sites[placed]))[:, : min(neighbours, placed.sum() - 1)]
    centred = frames - np.nanmean(frames, axis=1, keepdims=True)
    products = centred[:, :, None] * centred[:, nearest]
    pairs, variance = (~np.isnan(products)).sum((1, 2)), np.nanmean(centred**2, axis=1)
    usable = (pairs > 0) & (variance > 0)
    each = np.nansum(products, axis=(1, 2))[usable] / (pairs * variance)[usable]
    return float(each.mean()) if len(each) else math.nan
