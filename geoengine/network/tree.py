"""Bulk-load the roads' segments into a packed Hilbert R-tree."""

import numpy as np

from geoengine.jit import Floats, Ints
from geoengine.network.arrays import FANOUT, NONE, Links, Shapes, Tree
from geoengine.network.ragged import firsts, owners

_RUN_SEGMENTS = 6
_RUN_M = 120.0
_CURVE_BITS = 16


def build_tree(links: Links, shapes: Shapes) -> Tree:
    """Return the tree over every road, cut into short runs so that boxes stay tight."""
    link, start, stop = _runs(links, shapes)
    corners = [
        pick(pick.reduceat(values, np.column_stack([start, stop]).ravel())[::2], values[stop])
        for pick in (np.minimum, np.maximum)
        for values in (shapes.lon, shapes.lat)
    ]
    outwards = np.array([-np.inf, -np.inf, np.inf, np.inf], np.float32)
    box = np.nextafter(np.column_stack(corners).astype(np.float32), outwards)
    order = np.argsort(hilbert_positions(box), kind="stable")

    levels = [box[order]]
    while len(levels) == 1 or len(levels[-1]) > 1:
        groups = np.arange(0, len(levels[-1]), FANOUT)
        low, high = levels[-1][:, :2], levels[-1][:, 2:]
        levels.append(
            np.hstack([np.minimum.reduceat(low, groups), np.maximum.reduceat(high, groups)])
        )
    first_box = firsts(np.array([len(level) for level in levels]))
    return Tree(np.vstack(levels), first_box, link[order], start[order], stop[order])


def _runs(links: Links, shapes: Shapes) -> tuple[Ints, Ints, Ints]:
    """Return the link, first point and last point of each run."""
    link = owners(shapes.first_point)
    position = np.arange(len(link)) - shapes.first_point[link]
    is_last = np.diff(link, append=-1) != 0
    new_stretch = np.diff(shapes.offset_m // _RUN_M, prepend=0) != 0
    cuts = np.flatnonzero((position % _RUN_SEGMENTS == 0) | new_stretch | is_last).astype(np.int32)
    start, stop = cuts[:-1], cuts[1:]
    twin = links.twin[link[start]]
    keep = ~is_last[start] & ((twin == NONE) | (twin > link[start]))
    return link[start[keep]], start[keep], stop[keep]


def hilbert_positions(box: Floats) -> Ints:
    """Return how far along a Hilbert curve over the map each box's centre lies."""
    centre = box[:, :2].astype(np.float64) + box[:, 2:]
    centre[:, 0] *= np.cos(np.radians(box[0, 1]))
    centre -= centre.min(axis=0)
    last = (1 << _CURVE_BITS) - 1
    x, y = (centre / max(centre.max(), 1e-12) * last).astype(np.int32).T
    position = np.zeros(len(box), np.int64)
    for bit in reversed(range(_CURVE_BITS)):
        right, up = (x >> bit) & 1, (y >> bit) & 1
        position = 4 * position + ((3 * right) ^ up)
        mirror = last * (right & (1 - up))
        x, y = np.where(up, x, y ^ mirror), np.where(up, y, x ^ mirror)
    return position
