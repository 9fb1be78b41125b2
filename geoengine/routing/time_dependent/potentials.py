"""A* potentials from a CCH metric of lower bounds (CH-Potentials, by Strasser and Zeitz).

A bound is the exact distance to the goal in a metric whose costs are too low. It is worked out
from the bounds of a state's ancestors, and only for the states that the search touches.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen, inlined, step, subroutine
from geoengine.jit.intrinsics import i64, u32, u64
from geoengine.routing.cch.customisation import Metric
from geoengine.routing.cch.query import climb, seed
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, MOST_TICKS, Arcs

LABELS_PER_STATE = 3  # a customisation takes as long as labelling every state this often

_UNKNOWN = -(1 << 31)  # the bound of an origin's own state can be a little below 0


class Potential(NamedTuple):
    """What A* reads of a lower-bound metric. With no ranks it is zero: Dijkstra's algorithm."""

    parent: Ints
    first: Ints
    weight: Ints  # as `for_potentials` leaves it
    progress: Floats  # by slot's start: ticks of bound usable so far. Empty for one a tick.


class PotentialMetric(NamedTuple):
    """A metric of lower bounds, the arcs that it was made from, and the potential that reads it."""

    metric: Metric
    arcs: Arcs
    potential: Potential
    ticks_valid: int = MOST_TICKS  # it holds for trips that take no longer


class PotentialCache(NamedTuple):
    """The bounds found so far for one goal."""

    ticks: Ints  # int32 by rank
    known: Ints  # int32: the ranks that have one
    size: Ints  # int64 (1)
    labels: Ints  # int64 (2, height)


def new_potential_cache(ranks: int, height: int) -> PotentialCache:
    """Return clean working memory."""
    ticks, known = np.full(ranks, _UNKNOWN, np.int32), np.empty(ranks, np.int32)
    return PotentialCache(ticks, known, np.zeros(1, np.int64), np.empty((2, height), np.int64))


def for_potentials(metric: Metric) -> Metric:
    """Return what bounds need of a metric. The minor half of each weight holds the arc's ancestor.

    Bounds break no ties and unpack no paths, and one array is quicker to read than two.
    """
    none, weight = np.zeros((2, 0), np.int32), metric.weight & ~MINOR_MASK | metric.ancestor
    return frozen(
        metric._replace(weight=weight, ancestor=none, shortcut=none, halves=none.astype(np.int64))
    )


def make_potential(metric: Metric | None, progress: Floats | None = None) -> Potential:
    """Return the potential of a metric made `for_potentials`, or with None the zero potential."""
    progress = np.zeros(0) if progress is None else progress
    if metric is None:
        rows = np.zeros((2, 0), np.int32)
        return frozen(Potential(rows[0], rows, rows.astype(np.int64), progress))
    return frozen(Potential(metric.parent, metric.first, metric.weight, progress))


@step
def set_goal(
    metric: Metric, arcs: Arcs, cache: PotentialCache, goals: Endpoints, goal: int, side: int
) -> None:
    """Forget the last goal's bounds, and find those of the new one's ancestors.

    `side` is that of the A* search.
    """
    for row in range(cache.size[0]):
        cache.ticks[cache.known[row]] = _UNKNOWN
    rank = seed(metric, arcs, goals, goal, 1 - side, cache.labels)
    climb(metric, 1 - side, rank, len(metric.parent), cache.labels)
    count = 0
    while rank < len(metric.parent):
        cache.known[count] = rank
        cache.ticks[rank] = cache.labels[1 - side, metric.rank_depth[rank]] >> MINOR_BITS
        count, rank = count + 1, metric.parent[rank]
    cache.size[0] = count
    _descend(metric.first, metric.weight, cache, side, i64(0))


@inlined
def potential_ticks(potential: Potential, cache: PotentialCache, side: int, rank: int) -> int:
    """Return the bound between a rank and the goal."""
    if cache.ticks[u32(rank)] == _UNKNOWN:
        _find_bounds(potential, cache, side, rank)
    return i64(cache.ticks[u32(rank)])


@subroutine
def _find_bounds(potential: Potential, cache: PotentialCache, side: int, rank: int) -> None:
    """Find the bounds of a rank, and of those of its ancestors that have none."""
    start, above = cache.size[0], rank
    while above < len(potential.parent) and cache.ticks[above] == _UNKNOWN:
        cache.known[cache.size[0]], cache.ticks[above] = above, MOST_TICKS
        cache.size[0] += 1
        above = potential.parent[above]
    _descend(potential.first, potential.weight, cache, side, start)


@inlined
def _descend(first: Ints, weight: Ints, cache: PotentialCache, side: int, start: int) -> None:
    """Finish the bounds of the ranks known from `start` on, the highest first."""
    way = u64(side)
    for row in range(cache.size[0] - 1, start - 1, -1):
        rank = u32(cache.known[row])
        ticks = i64(cache.ticks[rank])
        for arc in range(u32(first[way, rank]), u32(first[way, rank + 1])):
            onward = cache.ticks[u32(weight[way, arc])]
            ticks = min(ticks, (weight[way, arc] >> MINOR_BITS) + onward)
        cache.ticks[rank] = ticks
