"""Lower bounds that guide the timed search (CH-Potentials, by Strasser and Zeitz).

A bound is the exact distance to the goal in a metric customised for one mix of the daily curves.
In any slot, true costs are at least some multiple of that metric's, so the bound holds at all
times if it is used up at a rate that follows the clock. The nearer the mix is to that of the trip,
the fewer states are searched. The route found is the same whichever mix is used.
"""

from typing import NamedTuple

import numpy as np

from geoengine.compiled import Floats, Ints, frozen, step
from geoengine.routing.costs import SLOT_S, Pace
from geoengine.routing.keys import MINOR_BITS, MOST_TICKS, TICKS_PER_S, Arcs
from geoengine.routing.metric import Metric
from geoengine.routing.query import climb, plant
from geoengine.routing.snapping import Anchors

_UNKNOWN = -(1 << 31)  # the bound of an origin's own state can be a little below 0


class Mix(NamedTuple):
    """The conditions that a guiding metric is customised for."""

    curves: Floats  # one value for each daily curve
    rain_level: float


class Guide(NamedTuple):
    """What a search reads of a guiding metric. With no ranks it guides nothing."""

    parent: Ints
    first: Ints
    ancestor: Ints
    key: Ints
    progress: Floats  # by slot's start: ticks of bound usable so far. Empty for one a tick.


class Bounds(NamedTuple):
    """The bounds found so far for one goal."""

    ticks: Ints  # int32 by rank
    known: Ints  # int32: the ranks that have one
    count: Ints  # int64 (1)
    labels: Ints  # int64 (2, height)


def new_bounds(ranks: int, height: int) -> Bounds:
    """Return clean working memory."""
    ticks, known = np.full(ranks, _UNKNOWN, np.int32), np.empty(ranks, np.int32)
    return Bounds(ticks, known, np.zeros(1, np.int64), np.empty((2, height), np.int64))


def make_guide(metric: Metric | None, progress: Floats | None = None) -> Guide:
    """Return the guide of a metric, or with None the one that guides nothing."""
    progress = np.zeros(0) if progress is None else progress
    if metric is None:
        rows = np.zeros((2, 0), np.int32)
        return frozen(Guide(rows[0], rows, rows, rows.astype(np.int64), progress))
    return frozen(Guide(metric.parent, metric.first, metric.ancestor, metric.key, progress))


def mix_at(pace: Pace, slot: int) -> Mix:
    """Return the conditions in one slot, with the lightest of its gauges' rain."""
    return Mix(pace.curves[pace.week_slot[slot]], float(pace.rain_level[slot].min()))


def mix_factors(pace: Pace, mix: Mix) -> Floats:
    """Return each link's factor in a mix. Of live factors, only those that speed a link count."""
    factors = (pace.weights @ mix.curves) * (1 + pace.rain_weight * np.float32(mix.rain_level))
    return factors * np.minimum(pace.live, 1) if len(pace.live) else factors


def mismatch(one: Mix, other: Mix, rain_weights: tuple[float, float]) -> float:
    """Return the most by which the ratio of a link's factors in two mixes varies among links."""
    by_curve = one.curves / other.curves
    by_rain = [(1 + each * one.rain_level) / (1 + each * other.rain_level) for each in rain_weights]
    return float(by_curve.max() / by_curve.min() * max(by_rain) / min(by_rain)) - 1


def progress_ticks(pace: Pace, mix: Mix, rain_weights: tuple[float, float]) -> Floats:
    """Return a guide's `progress`, given the least and the greatest of the links' rain weights."""
    level = pace.rain_level.min(axis=1).astype(np.float64)
    by_rain = [(1 + each * level) / (1 + each * mix.rain_level) for each in rain_weights]
    least = (pace.curves / mix.curves).min(axis=1)[pace.week_slot] * np.minimum(*by_rain)
    least *= 1 - 1e-5  # factors are rounded to float32
    return np.append(0, np.cumsum(SLOT_S * TICKS_PER_S / least))


@step
def aim(metric: Metric, arcs: Arcs, bounds: Bounds, goals: Anchors, goal: int, side: int) -> None:
    """Forget the last goal's bounds, and find those of the new one's ancestors.

    `side` is that of the search to be guided.
    """
    for row in range(bounds.count[0]):
        bounds.ticks[bounds.known[row]] = _UNKNOWN
    rank = plant(metric, arcs, goals, goal, 1 - side, bounds.labels)
    climb(metric, 1 - side, rank, len(metric.parent), bounds.labels)
    count = 0
    while rank < len(metric.parent):
        bounds.known[count] = rank
        bounds.ticks[rank] = bounds.labels[1 - side, metric.rank_depth[rank]] >> MINOR_BITS
        count, rank = count + 1, metric.parent[rank]
    bounds.count[0] = count
    _descend(metric.first, metric.ancestor, metric.key, bounds, side, np.int64(0))


@step
def bound_ticks(guide: Guide, bounds: Bounds, side: int, rank: int) -> int:
    """Return the bound between a rank and the goal, finding those of its ancestors on the way."""
    start, above = bounds.count[0], rank
    while above < len(guide.parent) and bounds.ticks[above] == _UNKNOWN:
        bounds.known[bounds.count[0]], bounds.ticks[above] = above, MOST_TICKS
        bounds.count[0] += 1
        above = guide.parent[above]
    _descend(guide.first, guide.ancestor, guide.key, bounds, side, start)
    return bounds.ticks[rank]


@step
def _descend(first: Ints, ancestor: Ints, key: Ints, bounds: Bounds, side: int, start: int) -> None:
    """Finish the bounds of the ranks known from `start` on, the highest first."""
    way = np.uint64(side)
    for row in range(bounds.count[0] - 1, start - 1, -1):
        rank = np.uint32(bounds.known[row])
        ticks = np.int64(bounds.ticks[rank])
        for arc in range(np.uint32(first[way, rank]), np.uint32(first[way, rank + 1])):
            onward = bounds.ticks[np.uint32(ancestor[way, arc])]
            ticks = min(ticks, (key[way, arc] >> MINOR_BITS) + onward)
        bounds.ticks[rank] = ticks
