"""Lower bounds that guide the timed search (CH-Potentials, by Strasser and Zeitz).

A bound is the exact distance to the goal in a metric whose costs are too low. It is worked out
from the bounds of a state's ancestors, and only for the states that the search touches.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen, inlined, step
from geoengine.jit.intrinsics import i64, u32, u64
from geoengine.routing.cch.customisation import Metric
from geoengine.routing.cch.query import climb, plant
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, MOST_TICKS, Arcs

_UNKNOWN = -(1 << 31)  # the bound of an origin's own state can be a little below 0


class Potential(NamedTuple):
    """What a search reads of a guiding metric. With no ranks it guides nothing."""

    parent: Ints
    first: Ints
    key: Ints  # as `for_bounds` leaves it
    progress: Floats  # by slot's start: ticks of bound usable so far. Empty for one a tick.


class PotentialMetric(NamedTuple):
    """A metric of lower bounds, the arcs that it was made from, and the guide that reads it."""

    metric: Metric
    arcs: Arcs
    guide: Potential


class Bounds(NamedTuple):
    """The bounds found so far for one goal."""

    ticks: Ints  # int32 by rank
    known: Ints  # int32: the ranks that have one
    size: Ints  # int64 (1)
    labels: Ints  # int64 (2, height)


def new_bounds(ranks: int, height: int) -> Bounds:
    """Return clean working memory."""
    ticks, known = np.full(ranks, _UNKNOWN, np.int32), np.empty(ranks, np.int32)
    return Bounds(ticks, known, np.zeros(1, np.int64), np.empty((2, height), np.int64))


def for_bounds(metric: Metric) -> Metric:
    """Return what bounds need of a metric. The minor half of each key holds the arc's ancestor.

    Bounds break no ties and unpack no paths, and one array is quicker to read than two.
    """
    none, key = np.zeros((2, 0), np.int32), metric.key & ~MINOR_MASK | metric.ancestor
    return frozen(
        metric._replace(key=key, ancestor=none, shortcut=none, halves=none.astype(np.int64))
    )


def make_guide(metric: Metric | None, progress: Floats | None = None) -> Potential:
    """Return the guide of a metric made `for_bounds`, or with None the one that guides nothing."""
    progress = np.zeros(0) if progress is None else progress
    if metric is None:
        rows = np.zeros((2, 0), np.int32)
        return frozen(Potential(rows[0], rows, rows.astype(np.int64), progress))
    return frozen(Potential(metric.parent, metric.first, metric.key, progress))


@step
def aim(metric: Metric, arcs: Arcs, bounds: Bounds, goals: Endpoints, goal: int, side: int) -> None:
    """Forget the last goal's bounds, and find those of the new one's ancestors.

    `side` is that of the search to be guided.
    """
    for row in range(bounds.size[0]):
        bounds.ticks[bounds.known[row]] = _UNKNOWN
    rank = plant(metric, arcs, goals, goal, 1 - side, bounds.labels)
    climb(metric, 1 - side, rank, len(metric.parent), bounds.labels)
    count = 0
    while rank < len(metric.parent):
        bounds.known[count] = rank
        bounds.ticks[rank] = bounds.labels[1 - side, metric.rank_depth[rank]] >> MINOR_BITS
        count, rank = count + 1, metric.parent[rank]
    bounds.size[0] = count
    _descend(metric.first, metric.key, bounds, side, i64(0))


@step
def bound_ticks(guide: Potential, bounds: Bounds, side: int, rank: int) -> int:
    """Return the bound between a rank and the goal, finding those of its ancestors on the way."""
    start, above = bounds.size[0], rank
    while above < len(guide.parent) and bounds.ticks[above] == _UNKNOWN:
        bounds.known[bounds.size[0]], bounds.ticks[above] = above, MOST_TICKS
        bounds.size[0] += 1
        above = guide.parent[above]
    _descend(guide.first, guide.key, bounds, side, start)
    return bounds.ticks[rank]


@inlined
def _descend(first: Ints, key: Ints, bounds: Bounds, side: int, start: int) -> None:
    """Finish the bounds of the ranks known from `start` on, the highest first."""
    way = u64(side)
    for row in range(bounds.size[0] - 1, start - 1, -1):
        rank = u32(bounds.known[row])
        ticks = i64(bounds.ticks[rank])
        for arc in range(u32(first[way, rank]), u32(first[way, rank + 1])):
            onward = bounds.ticks[u32(key[way, arc])]
            ticks = min(ticks, (key[way, arc] >> MINOR_BITS) + onward)
        bounds.ticks[rank] = ticks
