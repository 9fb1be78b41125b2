"""Noding, by a plane sweep: lines meet at shared points, where one ends on another, or crosses."""

from typing import Any

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from geoengine.jit import Floats, Ints, kernel
from geoengine.network.ragged import firsts, grouped, ranges

_STRIP_SEGMENTS = 4  # a strip of the plane sweep is as high as this many mean segments
_Cuts = tuple[Ints, Floats, Floats]  # segment, share along it, position


def node_lines(lines: Any, level: Ints, tolerance: float) -> tuple[Ints, Ints, Floats]:
    """Return each line's points as ``first_point``, labels and positions.

    A point is added wherever another line meets the line, and points within `tolerance` (in the
    lines' own units) get one label and position. Lines on different levels cross without meeting.
    """
    xy, line = shapely.get_coordinates(lines, return_index=True)
    start = np.flatnonzero(line[:-1] == line[1:])
    ends = np.stack([xy[start], xy[start + 1]], axis=1)
    is_tip = (np.diff(line, prepend=-1) != 0) | (np.diff(line, append=-1) != 0)
    one, other = _nearby_segments(ends, tolerance)
    is_level = level[line[start[one]]] == level[line[start[other]]]
    cuts = [_crossings(ends, one[is_level], other[is_level])]
    for point in (start[other], start[other] + 1):
        cuts.append(_abutments(ends, one[is_tip[point]], xy[point[is_tip[point]]], tolerance))
    segment, share, added = map(np.concatenate, zip(*cuts, strict=True))

    order = np.lexsort((share, segment))
    after = start[segment[order]]
    xy, line = np.insert(xy, after + 1, added[order], 0), np.insert(line, after + 1, line[after])
    label = _clusters(xy, tolerance)
    position = xy[np.unique(label, return_index=True)[1]]
    return firsts(np.bincount(line, minlength=len(lines))), label, position[label]


def _nearby_segments(ends: Floats, tolerance: float) -> tuple[Ints, Ints]:
    """Return the pairs of segments whose boxes lie within `tolerance`, in both orders."""
    low, high = np.minimum(ends[:, 0], ends[:, 1]), np.maximum(ends[:, 0], ends[:, 1]) + tolerance
    height = _STRIP_SEGMENTS * (high - low).mean() or 1.0
    first, last = (
        ((y - low[:, 1].min()) // height).astype(np.int64) for y in (low[:, 1], high[:, 1])
    )
    by_west = np.argsort(low[:, 0])
    counts = (last - first + 1)[by_west]
    strip_first, rows = grouped(ranges(first[by_west], counts), last.max() + 1)
    segment = by_west.repeat(counts)[rows]
    pairs = segment[_sweep(strip_first, first[segment], low[segment], high[segment])]
    return pairs.ravel(), pairs[:, ::-1].ravel()


@kernel
def _sweep(strip_first: Ints, lowest_strip: Ints, low: Floats, high: Floats) -> Ints:
    """Sweep each strip's boxes from west to east. A pair counts in the first strip with both."""
    found = []
    for strip in range(len(strip_first) - 1):
        for one in range(strip_first[strip], strip_first[strip + 1]):
            for other in range(one + 1, strip_first[strip + 1]):
                if low[other, 0] > high[one, 0]:
                    break
                meet = low[other, 1] <= high[one, 1] and low[one, 1] <= high[other, 1]
                if meet and max(lowest_strip[one], lowest_strip[other]) == strip:
                    found.append(one)
                    found.append(other)
    return np.array(found).reshape(-1, 2)


def _abutments(ends: Floats, segment: Ints, tips: Floats, tolerance: float) -> _Cuts:
    """Return where a line's tip touches the inside of the segment that it is paired with."""
    along, apart = ends[segment, 1] - ends[segment, 0], tips - ends[segment, 0]
    reach, squared = np.einsum("ij,ij->i", apart, along), np.einsum("ij,ij->i", along, along)
    touches = (
        (reach > 0) & (reach < squared) & (_cross(apart, along) ** 2 <= tolerance**2 * squared)
    )
    return segment[touches], reach[touches] / squared[touches], tips[touches]


def _crossings(ends: Floats, one: Ints, other: Ints) -> _Cuts:
    """Return where the other segment of a pair cuts the inside of the one."""
    vector = ends[:, 1] - ends[:, 0]
    along, across = vector.take(one, 0), vector.take(other, 0)
    gap = ends[:, 0].take(other, 0) - ends[:, 0].take(one, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = _cross(gap, across) / _cross(along, across)
        other_share = _cross(gap, along) / _cross(along, across)
    cuts = (share > 0) & (share < 1) & (np.abs(other_share - 0.5) <= 0.5 + 1e-9)
    return one[cuts], share[cuts], ends[one[cuts], 0] + share[cuts, None] * along[cuts]


def _cross(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def _clusters(xy: Floats, tolerance: float) -> Ints:
    rounding = 1e-12 * np.abs(xy).max()
    pairs = KDTree(xy, balanced_tree=False, compact_nodes=False).query_pairs(
        max(tolerance, rounding), output_type="ndarray"
    )
    near = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(xy), len(xy)))
    return connected_components(near, directed=False)[1].astype(np.int64)
