"""CCH customisation, basic and then perfect: putting one set of weights on the hierarchy.

Both passes walk the elimination tree in order, and keep the arcs among the current state's
ancestors in a small square table indexed by depth.
"""

from typing import Any, NamedTuple

import numpy as np

from geoengine.jit import Ints, frozen, inlined, step
from geoengine.jit.intrinsics import i64, u32, u64
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING, Hierarchy
from geoengine.routing.weights import MINOR_BITS, NEVER, Arcs


class Metric(NamedTuple):
    """The arcs that shortest paths need, between each rank and its ancestors.

    Row LEAVING holds arcs up from a rank, and row ENTERING arcs down to it.
    """

    parent: Ints  # as in the hierarchy
    rank_depth: Ints  # the hierarchy's `depth`
    height: int  # the number of depths
    first: Ints  # int32 (2, ranks + 1)
    depth: Ints  # uint16 (2, arcs): of the ancestor
    weight: Ints  # int64 (2, arcs)
    ancestor: Ints  # int32 (2, arcs): its rank
    shortcut: Ints  # int32 (2, arcs): its column in `halves`
    # int64 (2, shortcuts): the ENTERING shortcut (high bits) and LEAVING shortcut (low bits) that
    # meet at the state bypassed, or for a single turn the complement of the rank that it enters.
    halves: Ints


def customise(hierarchy: Hierarchy, arcs: Arcs) -> Metric:
    """Return the metric in which searches of `hierarchy` minimise the weights of `arcs`."""
    height = int(hierarchy.depth.max()) + 1
    room = (2, len(hierarchy.up_depth))  # memory that is never written to costs nothing
    draft = Metric(
        parent=hierarchy.parent,
        rank_depth=hierarchy.depth,
        height=height,
        first=np.zeros((2, len(hierarchy.link) + 1), np.int32),
        depth=np.empty(room, np.uint16),
        weight=np.empty(room, np.int64),
        ancestor=np.empty(room, np.int32),
        shortcut=np.empty((2, 0), np.int32),
        halves=np.empty(room, np.int64),
    )
    table = np.full((2, height, height), NEVER)
    _basic_customisation(hierarchy, arcs, draft, table[0], table[1])
    counts = np.zeros_like(draft.first)
    _perfect_customisation(hierarchy, draft, table, np.empty(height, np.int32), counts)
    first = np.cumsum(counts, axis=1, dtype=np.int32)
    size = (2, first[:, -1].max() + 1)  # a dropped arc is written too, and then written over
    columns = ("depth", "weight", "ancestor", "shortcut")
    kept: dict[str, Any] = {name: np.zeros(size, getattr(draft, name).dtype) for name in columns}
    metric = draft._replace(first=first, **kept)
    _pack(draft, metric)
    return frozen(metric)


@step
def _basic_customisation(
    hierarchy: Hierarchy, arcs: Arcs, draft: Metric, best: Ints, halves: Ints
) -> None:
    """From the leaves up, list each rank's arcs, then offer the paths through it to its ancestors.

    ``best[a, b]`` is the best path so far from the ancestor at depth a to that at depth b.
    """
    first, depth, weight = draft.first, draft.depth, draft.weight
    for rank in range(u32(len(hierarchy.link))):
        here, after = hierarchy.depth[rank], u32(rank + 1)
        for side in range(u32(2)):
            for row in _span(arcs.first[side, rank], arcs.first[side, after]):
                other = u32(arcs.other[side, row])
                if other > rank:
                    there = hierarchy.depth[other]
                    cell = (here, there) if side == LEAVING else (there, here)
                    if arcs.weight[side, row] < best[cell]:
                        best[cell] = arcs.weight[side, row]
                        halves[cell] = ~i64(other if side == LEAVING else rank)

            arc = u64(first[side, rank])
            for row in _span(hierarchy.first_up[rank], hierarchy.first_up[after]):
                there = hierarchy.up_depth[row]
                cell = (here, there) if side == LEAVING else (there, here)
                found, best[cell] = best[cell], NEVER
                depth[side, arc], weight[side, arc], draft.halves[side, arc] = (
                    there,
                    found,
                    halves[cell],
                )
                arc += u64(found < NEVER)
            first[side, after] = arc

        for down in _span(first[ENTERING, rank], first[ENTERING, after]):
            start, down_weight = depth[ENTERING, down], weight[ENTERING, down]
            for up in _span(first[LEAVING, rank], first[LEAVING, after]):
                end, through = depth[LEAVING, up], down_weight + weight[LEAVING, up]
                if through < best[start, end]:
                    best[start, end] = through
                    halves[start, end] = (i64(down) << MINOR_BITS) + i64(up)


@step
def _perfect_customisation(
    hierarchy: Hierarchy, draft: Metric, exact: Ints, ancestor: Ints, counts: Ints
) -> None:
    """From the roots down, find true distances, and drop the arcs that a path higher up beats.

    ``exact[LEAVING, a, b]`` is the distance from depth a to depth b, and ``exact[ENTERING]`` its
    transpose. A dropped arc's ancestor is NONE, and ``counts[side, rank + 1]`` are kept.
    """
    first, depth, weight, up_depth = draft.first, draft.depth, draft.weight, hierarchy.up_depth
    ranks = len(hierarchy.link)
    for back in range(ranks):
        rank, after = u32(ranks - 1 - back), u32(ranks - back)
        here, ups = (
            hierarchy.depth[rank],
            _span(hierarchy.first_up[rank], hierarchy.first_up[after]),
        )
        ancestor[here] = rank
        is_leaf = rank == 0 or hierarchy.parent[rank - 1] != rank
        for side in range(u32(2)):
            own = _span(first[side, rank], first[side, after])
            exact[side, here, here] = 0
            for up in ups:
                exact[side, here, up_depth[up]] = NEVER
            for arc in own:
                via, via_weight = depth[side, arc], weight[side, arc]
                if via_weight <= exact[side, here, via]:
                    for up in ups:
                        there = up_depth[up]
                        onward = via_weight + exact[side, via, there]
                        exact[side, here, there] = min(onward, exact[side, here, there])
            if not is_leaf:
                for up in ups:
                    exact[u32(1 - side), up_depth[up], here] = exact[side, here, up_depth[up]]
            for arc in own:
                is_beaten = weight[side, arc] > exact[side, here, depth[side, arc]]
                draft.ancestor[side, arc] = NONE if is_beaten else ancestor[depth[side, arc]]
                counts[side, after] += not is_beaten


@step
def _pack(draft: Metric, metric: Metric) -> None:
    """Copy the arcs that are not dropped."""
    for side in range(u32(2)):
        kept = u64(0)
        for arc in _span(0, draft.first[side, -1]):
            metric.depth[side, kept] = draft.depth[side, arc]
            metric.weight[side, kept] = draft.weight[side, arc]
            metric.ancestor[side, kept] = draft.ancestor[side, arc]
            metric.shortcut[side, kept] = arc
            kept += u64(draft.ancestor[side, arc] != NONE)


@inlined
def _span(start: int, stop: int) -> range:
    """Return a range whose numbers the compiler knows not to be negative."""
    return range(u64(start), u64(stop))
