"""Search by the clock: Dijkstra's algorithm on the turn graph, or A* when it is given a guide.

It runs on the LEAVING side from a departure, or on the ENTERING side back from an arrival. There
is no heap. States whose priority is under a threshold are *near*, and are taken in any order; one
whose label improves afterwards is simply taken again, so the result is exact. When none is left
the threshold rises, and the *far* states are sorted out anew.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, inlined, kernel, step
from geoengine.jit.intrinsics import i64, prefetch, u32, u64
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.cch.query import straight_on
from geoengine.routing.costs import SLOT_S, TimeDependentCosts, drive_s, link_factor, slot_at
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.potentials import Bounds, Potential, bound_ticks, new_bounds
from geoengine.routing.weights import (
    MINOR_BITS,
    MINOR_MASK,
    MOST_TICKS,
    NEVER,
    TICKS_PER_S,
    Arcs,
    part_of,
)

_PLAIN_STEP, _GUIDED_STEP = 14 * TICKS_PER_S, 2 * TICKS_PER_S  # how far the threshold rises
_SLACK = TICKS_PER_S // 4  # covers the rounding in a guide's bounds
_UNSEEN, _TAKEN = (1 << 31) - 1, -(1 << 31)  # priorities
_TOUCHED, _FAR, _NEAR = range(3)
_AHEAD = 8  # near ranks


class Workspace(NamedTuple):
    """One thread's working memory, which holds a search's labels until the next search."""

    key: Ints  # int64 by rank
    parent: Ints  # int32 by rank: where its label came from; at the start, ~(the place's link)
    priority: Ints  # int32 by rank
    lists: Ints  # uint32 (3, a power of two): the ranks that are _TOUCHED, _FAR and _NEAR
    sizes: Ints  # int64 (3)
    bounds: Bounds

    @property
    def touched(self) -> Ints:
        """The ranks that have a label."""
        return self.lists[_TOUCHED, : self.sizes[_TOUCHED]]


class SearchClock(NamedTuple):
    """When a search starts, and which way it runs."""

    start_s: float  # counted from the pace's start
    side: int


def new_workspace(ranks: int, height: int) -> Workspace:
    """Return clean working memory."""
    return Workspace(
        key=np.full(ranks, NEVER),
        parent=np.empty(ranks, np.int32),
        priority=np.full(ranks, _UNSEEN, np.int32),
        lists=np.empty((3, 1 << ranks.bit_length()), np.uint32),
        sizes=np.zeros(3, np.int64),
        bounds=new_bounds(ranks, height),
    )


@inlined
def _pace_at(
    pace: TimeDependentCosts, clock: SearchClock, link: int, label: int
) -> tuple[float, float]:
    """Return a link's factor at a label's time, and for how many ticks it holds."""
    if len(pace.week_slot) == 0:
        return 1.0, np.inf
    slot, left_s = slot_at(_clock_s(clock, label), 1 - 2 * clock.side)
    return link_factor(pace, link, slot), left_s * TICKS_PER_S


@inlined
def _clock_s(clock: SearchClock, label: int) -> float:
    return clock.start_s + (1 - 2 * clock.side) * (label >> MINOR_BITS) * (1 / TICKS_PER_S)


@inlined
def _drive(
    pace: TimeDependentCosts,
    clock: SearchClock,
    link: int,
    label: int,
    key: int,
    factor: float,
    room: float,
) -> int:
    """Do the work of `advance`, given what `_pace_at` says."""
    ticks = (key >> MINOR_BITS) * factor
    if ticks > room:
        base_s = (key >> MINOR_BITS) / TICKS_PER_S
        ticks = (
            drive_s(pace, i64(link), _clock_s(clock, label), base_s, 1 - 2 * clock.side)
            * TICKS_PER_S
        )
        ticks = min(ticks, MOST_TICKS + 1) if key < NEVER else MOST_TICKS
    return label + (int(ticks + 0.5) << MINOR_BITS) + (key & MINOR_MASK)


@step
def advance(pace: TimeDependentCosts, clock: SearchClock, link: int, label: int, key: int) -> int:
    """Return a label after driving `key` on a link. With an empty pace, that is their sum."""
    factor, room = _pace_at(pace, clock, link, label)
    return _drive(pace, clock, link, label, key, factor, room)


@kernel
def path_labels(pace: TimeDependentCosts, clock: SearchClock, links: Ints, keys: Ints) -> Ints:
    """Return the labels, from 0 on, that a search along a path's `link_keys` would give."""
    labels = np.zeros(len(links) + 1, np.int64)
    for done in range(len(links)):
        row = done if clock.side == LEAVING else len(links) - 1 - done
        labels[done + 1] = min(
            advance(pace, clock, i64(links[row]), labels[done], keys[row]), NEVER
        )
    return labels


@inlined
def _progress_ticks(progress: Floats, clock: SearchClock, label: int) -> int:
    """Return the most of a guide's bound that a car can have used up in a label's time."""
    if len(progress) == 0:
        return label >> MINOR_BITS
    used = _progress_at(progress, _clock_s(clock, label)) - _progress_at(progress, clock.start_s)
    return int(min(abs(used), MOST_TICKS))


@inlined
def _progress_at(progress: Floats, clock_s: float) -> float:
    slots = clock_s * (1 / SLOT_S)
    slot = u32(min(max(math.floor(slots), 0), len(progress) - 2))
    return progress[slot] + (slots - slot) * (progress[u32(slot + 1)] - progress[slot])


@inlined
def _ways(arcs: Arcs, endpoints: Endpoints, row: int, side: int) -> tuple[int, int]:
    """Return the range of ways between an anchor and a label: its turns if LEAVING, else one."""
    if side == ENTERING:
        return i64(0), i64(1)
    rank = endpoints.rank[row]
    return i64(arcs.first[LEAVING, rank]), i64(arcs.first[LEAVING, rank + 1])


@inlined
def _way(arcs: Arcs, endpoints: Endpoints, row: int, side: int, way: int) -> tuple[int, int]:
    """Return the rank and the key of one of `_ways`."""
    part = part_of(arcs.link_key[endpoints.link[row]], endpoints.share[row])
    if side == ENTERING:
        return u32(endpoints.rank[row]), part
    return u32(arcs.other[LEAVING, way]), arcs.key[LEAVING, way] - part


@step
def _finish(
    arcs: Arcs, pace: TimeDependentCosts, clock: SearchClock, labels: Ints,
    starts: Endpoints, start: int, goals: Endpoints, goal: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Return a goal's best key so far, its link, and the rank labelled next to it or NONE."""
    best = (NEVER, i64(NONE), i64(NONE))
    for row in range(goals.first[goal], goals.first[goal + 1]):
        link = i64(goals.link[row])
        for other in range(starts.first[start], starts.first[start + 1]):
            if starts.link[other] == link:
                if clock.side == LEAVING:
                    key = straight_on(arcs, starts, other, goals, row)
                else:
                    key = straight_on(arcs, goals, row, starts, other)
                key = advance(pace, clock, link, i64(0), key)
                best = (key, link, i64(NONE)) if key < best[0] else best
        first, stop = _ways(arcs, goals, row, 1 - clock.side)
        for way in range(first, stop):
            rank, key = _way(arcs, goals, row, 1 - clock.side, way)
            if labels[rank] < NEVER:
                key = advance(pace, clock, link, labels[rank], key)
                best = (key, link, i64(rank)) if key < best[0] else best
    return best


@step
def search(
    arcs: Arcs, pace: TimeDependentCosts, guide: Potential,
    space: Workspace, clock: SearchClock, limit: int,
    starts: Endpoints, start: int, goals: Endpoints, first_goal: int, found: Ints,
) -> None:  # fmt: skip
    """Search from one place until every label up to `limit`, and every goal, is final.

    `found` gets a row of `_finish` for each goal from `first_goal` on. With a guide, only the
    labels that can lie on a path to its goal within the limit are final.
    """
    lists, sizes = space.lists, space.sizes
    for row in range(sizes[_TOUCHED]):
        space.key[lists[_TOUCHED, row]], space.priority[lists[_TOUCHED, row]] = NEVER, _UNSEEN
    size = 0
    for row in range(starts.first[start], starts.first[start + 1]):
        link = i64(starts.link[row])
        first, stop = _ways(arcs, starts, row, clock.side)
        for way in range(first, stop):
            rank, key = _way(arcs, starts, row, clock.side, way)
            key = advance(pace, clock, link, i64(0), key)
            if key < space.key[rank]:
                lists[_TOUCHED, size] = lists[_FAR, size] = rank
                size += space.key[rank] == NEVER
                space.key[rank], space.parent[rank], space.priority[rank] = key, ~link, 0
    sizes[_TOUCHED] = sizes[_FAR] = size

    rise = _GUIDED_STEP if len(guide.parent) else _PLAIN_STEP
    goal, threshold, last = 0, i64(1), _progress_ticks(guide.progress, clock, limit) + _SLACK
    while sizes[_FAR]:
        lowest_left = _sort_out(space.priority, lists, sizes, threshold)
        if sizes[_NEAR] == 0:
            threshold = max(threshold, lowest_left - rise + 1)
        else:
            _take_near(arcs, pace, guide, space, clock, threshold)
        while goal < len(found):
            key = _finish(arcs, pace, clock, space.key, starts, start, goals, first_goal + goal)[0]
            if key >= NEVER or threshold <= _progress_ticks(guide.progress, clock, key) + _SLACK:
                break
            goal += 1
        if goal == len(found) and threshold > last:
            break
        threshold += rise

    for goal in range(len(found)):
        best = _finish(arcs, pace, clock, space.key, starts, start, goals, first_goal + goal)
        found[goal, 0], found[goal, 1], found[goal, 2] = best


@inlined
def _sort_out(priority: Ints, lists: Ints, sizes: Ints, threshold: int) -> int:
    """Move the far ranks under a threshold to the near list. Return the lowest priority left."""
    near, far, lowest = u64(0), u64(0), _UNSEEN
    for row in range(u64(sizes[_FAR])):
        rank = lists[_FAR, row]
        due = priority[rank]
        lists[_NEAR, near] = lists[_FAR, far] = rank
        near += u64((due > _TAKEN) & (due < threshold))
        far += u64(due >= threshold)
        lowest = min(lowest, due if due >= threshold else _UNSEEN)
    sizes[_NEAR], sizes[_FAR] = near, far
    return lowest


@inlined
def _take_near(
    arcs: Arcs,
    pace: TimeDependentCosts,
    guide: Potential,
    space: Workspace,
    clock: SearchClock,
    threshold: int,
) -> None:
    """Relax the arcs of near ranks until none is left."""
    key, parent, priority, lists, sizes, bounds = space
    touched, far, near = u64(sizes[_TOUCHED]), u64(sizes[_FAR]), u64(sizes[_NEAR])
    side, taken, ring = u64(clock.side), u64(0), u64(lists.shape[1] - 1)
    while taken < near:
        rank = lists[_NEAR, taken & ring]
        taken += u64(1)
        if taken + u64(_AHEAD) < near:
            _fetch_ahead(arcs, pace, space, side, taken, ring)
        label, priority[rank] = key[rank], _TAKEN
        link, factor, room = i64(NONE), 1.0, 0.0
        for arc in range(u32(arcs.first[side, rank]), u32(arcs.first[side, rank + 1])):
            other = u32(arcs.other[side, arc])
            old = key[other]
            if old <= label:
                continue
            if link == NONE or side == ENTERING:
                link = i64(arcs.link[rank if side == LEAVING else other])
                factor, room = _pace_at(pace, clock, link, label)
            new = _drive(pace, clock, link, label, arcs.key[side, arc], factor, room)
            due, was = new >> MINOR_BITS, priority[other]
            if len(guide.parent) and new < old:
                left = bound_ticks(guide, bounds, clock.side, i64(other))
                due = _progress_ticks(guide.progress, clock, new) + left
                new = new if left < MOST_TICKS else NEVER
            if new < old:
                due = min(due, max(was, 0))  # once near, always near
                key[other], parent[other], priority[other] = new, rank, due
                # Written either way, and kept or not by a count, which spares three branches.
                lists[_TOUCHED, touched] = lists[_FAR, far] = lists[_NEAR, near & ring] = other
                touched += u64(was == _UNSEEN)
                far += u64(was == _UNSEEN)
                near += u64((due < threshold) & ((was >= threshold) | (was == _TAKEN)))
    sizes[_TOUCHED], sizes[_FAR] = touched, far


@inlined
def _fetch_ahead(
    arcs: Arcs, pace: TimeDependentCosts, space: Workspace, side: int, taken: int, ring: int
) -> None:
    """Ask for what coming ranks will read. The second stage reads what the first asked for."""
    rank = space.lists[_NEAR, (taken + u64(_AHEAD)) & ring]
    prefetch(arcs.first[side], rank)
    prefetch(arcs.link, rank)
    prefetch(space.key, rank)
    rank = space.lists[_NEAR, (taken + u64(_AHEAD // 2)) & ring]
    prefetch(arcs.other[side], arcs.first[side, rank])
    prefetch(arcs.key[side], arcs.first[side, rank])
    prefetch(pace.weights, arcs.link[rank] * pace.weights.shape[1])


@kernel
def trace(link: Ints, parent: Ints, rank: int) -> Ints:
    """Return the links from a labelled rank back to the start, ending with the start's own link."""
    size, at = 1, rank
    while at >= 0:
        size, at = size + 1, parent[at]
    links = np.empty(size, np.int32)
    for row in range(size - 1):
        links[row], rank = link[rank], parent[rank]
    links[size - 1] = ~rank
    return links
