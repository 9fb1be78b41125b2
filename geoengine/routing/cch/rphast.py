"""RPHAST (restricted PHAST) on a CCH metric: many origins to many destinations.

Each origin climbs the elimination tree. One sweep down the part of the tree that leads to the
destinations then serves up to LANES origins at once, with vector instructions.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Ints, kernel, step
from geoengine.jit.intrinsics import i64, u64
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.cch.customisation import Metric
from geoengine.routing.cch.query import climb, endpoint_weight, pair_weights, seed
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import NEVER, Arcs

LANES = 128
_ARRIVED_CELLS = 1 << 20  # with very many destinations, fewer lanes keep the memory small


class TargetSelection(NamedTuple):
    """The ranks from which arcs lead down to some destinations, highest first, and those arcs."""

    rank: Ints
    first_arc: Ints
    arc_depth: Ints
    arc_weight: Ints
    first_end: Ints  # the destinations' endpoints at each rank
    end_place: Ints
    end_weight: Ints


def select_targets(metric: Metric, arcs: Arcs, destinations: Endpoints) -> TargetSelection:
    """Gather what sweeps to these destinations read, so that they read it in order."""
    order = np.argsort(destinations.rank, kind="stable")
    ends = destinations.rank[order]
    rank = _ranks_above(metric, ends)[::-1].copy()
    start, stop = metric.first[ENTERING, rank], metric.first[ENTERING, rank + 1]
    first_arc = np.append(0, np.cumsum(stop - start))
    rows = np.arange(first_arc[-1]) + np.repeat(start - first_arc[:-1], stop - start)
    place = np.repeat(np.arange(len(destinations.first) - 1), np.diff(destinations.first))
    return TargetSelection(
        rank=rank,
        first_arc=first_arc,
        arc_depth=metric.depth[ENTERING].take(rows),
        arc_weight=metric.weight[ENTERING].take(rows),
        first_end=np.append(0, len(ends) - np.searchsorted(ends, rank)),
        end_place=place[order[::-1]],
        end_weight=_end_weights(arcs, destinations)[order[::-1]],
    )


def rphast_weights(
    metric: Metric, arcs: Arcs, origins: Endpoints, rows: Ints,
    destinations: Endpoints, selection: TargetSelection, weights: Ints,
) -> None:  # fmt: skip
    """Fill `weights` with one row for each of the origins `rows`, and a column per destination."""
    if _sweep(metric, arcs, origins, rows, selection, weights) < 0:
        row, column = np.divmod(np.flatnonzero(weights < 0), weights.shape[1])
        weights[row, column] = pair_weights(metric, arcs, origins, rows[row], destinations, column)


@kernel
def _end_weights(arcs: Arcs, destinations: Endpoints) -> Ints:
    weights = np.empty(len(destinations.rank), np.int64)
    for row in range(len(weights)):
        weights[row] = endpoint_weight(arcs, destinations, row, i64(ENTERING))
    return weights


@kernel
def _ranks_above(metric: Metric, ends: Ints) -> Ints:
    """Return, in order, the ranks from which arcs lead down to any of the sorted `ends`."""
    needed = np.zeros(metric.height, np.bool_)
    ranks, count = np.empty(len(metric.parent), np.int64), 0
    for end in range(len(ends)):
        rank, stop = ends[end], ends[end + 1] if end + 1 < len(ends) else len(metric.parent)
        needed[metric.rank_depth[rank]] = True
        while rank < stop:  # the rest of its ancestors are the next end's too
            if needed[metric.rank_depth[rank]]:
                needed[metric.rank_depth[rank]] = False
                ranks[count], count = rank, count + 1
                for arc in range(metric.first[ENTERING, rank], metric.first[ENTERING, rank + 1]):
                    needed[metric.depth[ENTERING, arc]] = True
            rank = metric.parent[rank]
    return ranks[:count]


@kernel
def _sweep(
    metric: Metric,
    arcs: Arcs,
    origins: Endpoints,
    rows: Ints,
    selection: TargetSelection,
    weights: Ints,
) -> int:
    """Fill `weights`, and return the lowest of them."""
    width = min(LANES, len(rows), _ARRIVED_CELLS // weights.shape[1] + 1)
    labels = np.empty((2, metric.height), np.int64)
    climbed = np.empty((metric.height, width), np.int64)
    ancestor = np.empty((metric.height, width), np.int32)
    swept, arrived = np.empty_like(climbed), np.empty((weights.shape[1], width), np.int64)
    top, lowest, side = len(metric.parent), 0, i64(LEAVING)
    for start in range(0, len(rows), width):
        lanes = min(width, len(rows) - start)
        ancestor.fill(top)
        for lane in range(lanes):
            rank = seed(metric, arcs, origins, rows[start + lane], side, labels)
            climb(metric, side, rank, top, labels)
            while rank < top:
                depth = metric.rank_depth[rank]
                climbed[depth, lane], ancestor[depth, lane] = labels[side, depth], rank
                rank = metric.parent[rank]
        arrived.fill(NEVER)
        sweep_down(selection, metric.rank_depth, climbed, ancestor, swept, arrived)
        for block in range(0, len(arrived), 8):  # a cache line of `weights` at a time
            for lane in range(lanes):
                for place in range(block, min(block + 8, len(arrived))):
                    weights[start + lane, place] = arrived[place, lane]
                    lowest = min(lowest, arrived[place, lane])
    return lowest


@step
def sweep_down(
    selection: TargetSelection,
    rank_depth: Ints,
    climbed: Ints,
    ancestor: Ints,
    swept: Ints,
    arrived: Ints,
) -> None:
    """Sweep once. `swept` holds, by depth and lane, the labels of the current rank's ancestors."""
    lanes = range(u64(swept.shape[1]))
    for row in range(len(selection.rank)):
        rank = selection.rank[row]
        here = rank_depth[rank]
        for lane in lanes:
            label = climbed[here, lane]
            swept[here, lane] = label if ancestor[here, lane] == rank else NEVER
        last = selection.first_arc[row + 1] - 1
        for arc in range(selection.first_arc[row], last + 1, 2):  # two a pass halves the stores
            one, one_weight = selection.arc_depth[arc], selection.arc_weight[arc]
            two, two_weight = (
                selection.arc_depth[min(arc + 1, last)],
                selection.arc_weight[min(arc + 1, last)],
            )
            for lane in lanes:
                through = min(swept[one, lane] + one_weight, swept[two, lane] + two_weight)
                swept[here, lane] = min(swept[here, lane], through)
        for end in range(selection.first_end[row], selection.first_end[row + 1]):
            place, weight = u64(selection.end_place[end]), selection.end_weight[end]
            for lane in lanes:
                arrived[place, lane] = min(arrived[place, lane], swept[here, lane] + weight)
