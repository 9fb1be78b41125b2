"""Customisation: putting one set of weights on the hierarchy.

Both passes walk the elimination tree in order, and keep the arcs among the current state's
ancestors in a small square table indexed by depth.
"""

from typing import NamedTuple

import numpy as np

from geoengine.compiled import Ints, frozen, step
from geoengine.network.hierarchy import ENTERING, LEAVING, Hierarchy
from geoengine.routing.keys import MINOR_BITS, NEVER, Arcs


class Metric(NamedTuple):
    """The arcs that shortest paths need, between each rank and its ancestors.

    Row LEAVING holds arcs up from a rank, and row ENTERING arcs down to it.
    """

    parent: Ints  # as in the hierarchy
    rank_depth: Ints  # the hierarchy's `depth`
    height: int  # the number of depths
    first: Ints  # int32 (2, ranks + 1)
    depth: Ints  # uint16 (2, arcs): of the ancestor
    key: Ints  # int64 (2, arcs)
    ancestor: Ints  # int32 (2, arcs): its rank
    shortcut: Ints  # int32 (2, arcs): its column in `halves`
    # int64 (2, shortcuts): the ENTERING shortcut (high bits) and LEAVING shortcut (low bits) that
    # meet at the state bypassed, or for a single turn the complement of the link that it enters.
    halves: Ints


def customise(hierarchy: Hierarchy, arcs: Arcs) -> Metric:
    """Return the metric in which searches of `hierarchy` minimise the keys of `arcs`."""
    height = int(hierarchy.depth.max()) + 1
    room = (2, len(hierarchy.up_depth))  # memory that is never written to costs nothing
    draft = Metric(
        parent=hierarchy.parent,
        rank_depth=hierarchy.depth,
        height=height,
        first=np.zeros((2, len(hierarchy.link) + 1), np.int32),
        depth=np.empty(room, np.uint16),
        key=np.empty(room, np.int64),
        ancestor=np.empty(room, np.int32),
        shortcut=np.empty(room, np.int32),
        halves=np.empty(room, np.int64),
    )
    table = np.full((2, height, height), NEVER)
    _weigh_shortcuts(hierarchy, arcs, draft, table[0], table[1])
    _drop_detours(hierarchy, draft, table, np.empty(height, np.int32))

    start, stop = draft.first[:, 0].min(), draft.first[:, -1].max()
    columns = ("depth", "key", "ancestor", "shortcut")
    kept = {name: getattr(draft, name)[:, start:stop] for name in columns}
    return frozen(draft._replace(first=draft.first - start, **kept))


@step
def _weigh_shortcuts(
    hierarchy: Hierarchy, arcs: Arcs, draft: Metric, best: Ints, halves: Ints
) -> None:
    """From the leaves up, list each rank's arcs, then offer the paths through it to its ancestors.

    ``best[a, b]`` is the best path so far from the ancestor at depth a to that at depth b.
    """
    first, depth, key = draft.first, draft.depth, draft.key
    for rank in range(len(hierarchy.link)):
        here = np.int64(hierarchy.depth[rank])
        for side in range(2):
            for row in range(arcs.first[side, rank], arcs.first[side, rank + 1]):
                other = arcs.other[side, row]
                if other > rank:
                    there = np.int64(hierarchy.depth[other])
                    cell = (here, there) if side == LEAVING else (there, here)
                    if arcs.key[side, row] < best[cell]:
                        best[cell] = arcs.key[side, row]
                        halves[cell] = ~arcs.link[other if side == LEAVING else rank]

            arc = first[side, rank]
            for row in range(hierarchy.first_up[rank], hierarchy.first_up[rank + 1]):
                there = np.int64(hierarchy.up_depth[row])
                cell = (here, there) if side == LEAVING else (there, here)
                depth[side, arc], key[side, arc] = there, best[cell]
                draft.halves[side, arc] = halves[cell]
                arc += best[cell] < NEVER
                best[cell] = NEVER
            first[side, rank + 1] = arc

        for down in range(first[ENTERING, rank], first[ENTERING, rank + 1]):
            start, down_key = depth[ENTERING, down], key[ENTERING, down]
            for up in range(np.uint32(first[LEAVING, rank]), np.uint32(first[LEAVING, rank + 1])):
                end, through = depth[LEAVING, up], down_key + key[LEAVING, up]
                if through < best[start, end]:
                    best[start, end] = through
                    halves[start, end] = (down << MINOR_BITS) + np.int64(up)


@step
def _drop_detours(hierarchy: Hierarchy, draft: Metric, exact: Ints, ancestor: Ints) -> None:
    """From the roots down, find true distances, and drop the arcs that a path higher up beats.

    ``exact[LEAVING, a, b]`` is the distance from depth a to depth b, and ``exact[ENTERING]`` its
    transpose. The arcs kept are packed towards the end of their rows.
    """
    first, depth, key, up_depth = draft.first, draft.depth, draft.key, hierarchy.up_depth
    ranks = len(hierarchy.link)
    end = max(first[LEAVING, ranks], first[ENTERING, ranks])
    for rank in range(ranks - 1, -1, -1):
        here = hierarchy.depth[rank]
        ancestor[here] = rank
        ups = range(np.uint64(hierarchy.first_up[rank]), np.uint64(hierarchy.first_up[rank + 1]))
        for side in range(2):
            start, stop = first[side, rank], first[side, rank + 1]
            exact[side, here, here] = 0
            for up in ups:
                exact[side, here, up_depth[up]] = NEVER
            for arc in range(start, stop):
                via, via_key = depth[side, arc], key[side, arc]
                if via_key <= exact[side, here, via]:
                    for up in ups:
                        onward = via_key + exact[side, via, up_depth[up]]
                        exact[side, here, up_depth[up]] = min(
                            onward, exact[side, here, up_depth[up]]
                        )
            for up in ups:
                exact[1 - side, up_depth[up], here] = exact[side, here, up_depth[up]]
            for arc in range(start, stop):
                if key[side, arc] > exact[side, here, depth[side, arc]]:
                    key[side, arc] = NEVER
                draft.ancestor[side, arc] = ancestor[depth[side, arc]]

    for side in range(2):
        kept, stop = end, first[side, ranks]
        first[side, ranks] = end
        for rank in range(ranks - 1, -1, -1):
            for arc in range(stop - 1, first[side, rank] - 1, -1):
                depth[side, kept - 1], key[side, kept - 1] = depth[side, arc], key[side, arc]
                draft.ancestor[side, kept - 1] = draft.ancestor[side, arc]
                draft.shortcut[side, kept - 1] = arc
                kept -= key[side, arc] < NEVER
            stop, first[side, rank] = first[side, rank], kept
