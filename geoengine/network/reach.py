"""Strongly connected components: which links lead to a large one, and are reached from one."""

import numpy as np

from geoengine.jit import Bools, Ints, kernel
from geoengine.network.arrays import Hierarchy
from geoengine.network.ragged import ranges

# Bits of a link's reach. A closed link has none.
OPEN = 1
CAN_LEAVE = 2  # a car here can drive to a well-connected part
CAN_ARRIVE = 4  # a car can drive here from a well-connected part

WELL_CONNECTED_STATES = 1000

_CLOSED, _UNSEEN = -2, -1


def link_reach(hierarchy: Hierarchy, is_open: Bools) -> Ints:
    """Return each link's reach bits (uint8) when only the open links may be driven.

    A strongly connected component is well connected if it is the largest, or has at least
    WELL_CONNECTED_STATES states. On a small map that is scattered before any closure, all are.
    """
    leaving, entering = zip(hierarchy.first_turn, hierarchy.other, strict=True)
    blank = _blank(hierarchy, is_open)
    component, size = _components(hierarchy, blank)
    least = min(size.max(), WELL_CONNECTED_STATES)
    if least < WELL_CONNECTED_STATES:
        ever_open = hierarchy.reach > 0 if len(hierarchy.reach) else is_open
        largest = _components(hierarchy, _blank(hierarchy, ever_open))[1].max()
        least = 1 if largest <= min(ever_open.sum() / 2, WELL_CONNECTED_STATES) else least
    is_large = size >= max(least, 1)
    is_core = (component >= 0) & is_large.take(component, mode="clip")
    fringe = np.flatnonzero(~is_core & (blank == _UNSEEN)).astype(np.int32)

    def joined(towards: tuple[Ints, Ints], away: tuple[Ints, Ints]) -> Bools:
        """Return the core, and the rest that `towards` arcs lead from to the core."""
        first, other = towards
        counts = first[fringe + 1] - first[fringe]
        seeds = fringe.repeat(counts)[is_core[other[ranges(first[fringe], counts)]]]
        found = is_core.copy()
        found[_depth_first(*away, seeds, np.where(is_core, np.int32(0), blank))] = True
        return found

    can_leave = joined(leaving, entering).take(hierarchy.rank[: len(is_open)])
    reach = np.where(can_leave, np.uint8(OPEN | CAN_LEAVE), np.uint8(OPEN))
    reach[hierarchy.link[joined(entering, leaving)]] |= CAN_ARRIVE
    return reach * is_open


def _blank(hierarchy: Hierarchy, is_open: Bools) -> Ints:
    """Return, by rank, the marks that a search starts from."""
    return np.where(is_open.take(hierarchy.link), np.int32(_UNSEEN), np.int32(_CLOSED))


def _components(hierarchy: Hierarchy, blank: Ints) -> tuple[Ints, Ints]:
    """Return each rank's component, by Kosaraju's two passes, and each component's size."""
    leaving, entering = zip(hierarchy.first_turn, hierarchy.other, strict=True)
    finished = _depth_first(*leaving, np.arange(len(blank), dtype=np.int32), blank.copy())
    component = blank.copy()
    _depth_first(*entering, finished[::-1].copy(), component)
    return component, np.bincount(component[finished], minlength=1)


@kernel
def _depth_first(first: Ints, other: Ints, seeds: Ints, found_from: Ints) -> Ints:
    """Go depth first from each seed through what is _UNSEEN, and mark it with that seed.

    Return the ranks met, in the order in which they were finished.
    """
    path, cursor, finished = (
        np.empty_like(found_from),
        np.empty_like(first),
        np.empty_like(found_from),
    )
    count = 0
    for seed in seeds:
        if found_from[seed] != _UNSEEN:
            continue
        depth, path[0], cursor[0], found_from[seed] = 0, seed, first[seed], seed
        while depth >= 0:
            top = np.uint32(depth)
            if cursor[top] == first[np.uint32(path[top] + 1)]:
                finished[count], count, depth = path[top], count + 1, depth - 1
                continue
            rank = np.uint32(other[np.uint32(cursor[top])])
            cursor[top] += 1
            if found_from[rank] == _UNSEEN:
                depth += 1
                path[depth], cursor[depth], found_from[rank] = rank, first[rank], seed
    return finished[:count]
