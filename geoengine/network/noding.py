"""Noding: lines meet at shared points, where one ends on another, and where they cross."""

from typing import Any

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from geoengine.jit import Floats, Ints
from geoengine.network.ragged import firsts

_Cuts = tuple[Ints, Floats, Floats]  # segment, share along it, position


def node_lines(lines: Any, level: Ints, tolerance: float) -> tuple[Ints, Ints, Floats]:
    """Return each line's points as ``first_point``, labels and positions.

    A point is added wherever another line meets the line, and points within `tolerance` (in the
    lines' own units) get one label and position. Lines on different levels cross without meeting.
    """
    xy, line = shapely.get_coordinates(lines, return_index=True)
    start = np.flatnonzero(line[:-1] == line[1:])
    ends = np.stack([xy[start], xy[start + 1]], axis=1)
    tree = shapely.STRtree(shapely.linestrings(ends))
    tips = xy[(np.diff(line, prepend=-1) != 0) | (np.diff(line, append=-1) != 0)]
    cuts: Any = _abutments(tree, ends, tips, tolerance), _crossings(tree, ends, level[line[start]])
    segment, share, added = map(np.concatenate, zip(*cuts, strict=True))

    after = np.append(np.arange(len(xy)), start[segment])
    order = np.lexsort((np.append(np.zeros(len(xy)), share), after))
    xy, line = np.vstack([xy, added])[order], line[after[order]]
    label = _clusters(xy, tolerance)
    position = xy[np.unique(label, return_index=True)[1]]
    return firsts(np.bincount(line, minlength=len(lines))), label, position[label]


def _abutments(tree: shapely.STRtree, ends: Floats, tips: Floats, tolerance: float) -> _Cuts:
    """Return where a line's tip touches the inside of a segment."""
    tip, segment = tree.query(shapely.points(tips), predicate="dwithin", distance=tolerance)
    along = ends[segment, 1] - ends[segment, 0]
    reach = ((tips[tip] - ends[segment, 0]) * along).sum(axis=1)
    squared = (along**2).sum(axis=1)
    inside = (reach > 0) & (reach < squared)
    return segment[inside], reach[inside] / squared[inside], tips[tip[inside]]


def _crossings(tree: shapely.STRtree, ends: Floats, level: Ints) -> _Cuts:
    """Return where a segment on the same level cuts the inside of a segment."""
    one, other = tree.query(tree.geometries)
    along, across = ends[one, 1] - ends[one, 0], ends[other, 1] - ends[other, 0]
    gap = ends[other, 0] - ends[one, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = _cross(gap, across) / _cross(along, across)
        other_share = _cross(gap, along) / _cross(along, across)
    cuts = (share > 0) & (share < 1) & (np.abs(other_share - 0.5) <= 0.5 + 1e-9)
    cuts &= level[one] == level[other]
    return one[cuts], share[cuts], ends[one[cuts], 0] + share[cuts, None] * along[cuts]


def _cross(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def _clusters(xy: Floats, tolerance: float) -> Ints:
    rounding = 1e-12 * np.abs(xy).max()
    pairs = KDTree(xy).query_pairs(max(tolerance, rounding), output_type="ndarray")
    near = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(xy), len(xy)))
    return connected_components(near, directed=False)[1].astype(np.int64)
