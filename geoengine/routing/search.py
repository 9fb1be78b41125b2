"""Search by the clock: Dijkstra's algorithm on the turn graph, or A* when it is given a guide.

It runs on the LEAVING side from a departure, or on the ENTERING side back from an arrival. The
queue is a ring of buckets. States within a bucket are taken in any order, and one whose label
improves afterwards is simply queued again, so the result is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.compiled import Floats, Ints, kernel, step
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.bounds import Bounds, Guide, bound_ticks, new_bounds
from geoengine.routing.costs import SLOT_S, Pace, drive_s
from geoengine.routing.keys import (
    MINOR_BITS,
    MINOR_MASK,
    MOST_TICKS,
    NEVER,
    TICKS_PER_S,
    Arcs,
    part_of,
)
from geoengine.routing.query import straight_on
from geoengine.routing.snapping import Anchors

_BUCKETS = 1 << 14
_PLAIN_SHIFT, _GUIDED_SHIFT = 12, 10  # a bucket is 2**shift ticks wide
_NEXT, _PREVIOUS = 0, 1


class Space(NamedTuple):
    """One thread's working memory, which holds a search's labels until the next search."""

    key: Ints  # int64 by rank
    parent: Ints  # int32 by rank: where its label came from; at the start, ~(the place's link)
    ring: Ints  # int32 (ranks + buckets, 2): circular lists, each through its bucket's own row
    touched: Ints  # int32: the ranks that have a label
    count: Ints  # int64 (2): how many are touched, and how many queued
    bounds: Bounds


class Clock(NamedTuple):
    """When a search starts, and which way it runs."""

    start_s: float  # counted from the pace's start
    side: int


def new_space(ranks: int, height: int) -> Space:
    """Return clean working memory."""
    ring = np.full((ranks + _BUCKETS, 2), NONE, np.int32)
    ring[ranks:] = np.arange(ranks, len(ring))[:, None]
    parent, touched = np.empty((2, ranks), np.int32)
    count = np.zeros(2, np.int64)
    return Space(np.full(ranks, NEVER), parent, ring, touched, count, new_bounds(ranks, height))


@step
def advance(pace: Pace, clock: Clock, link: int, label: int, key: int) -> int:
    """Return a label after driving `key` on a link. With an empty pace, that is their sum."""
    if len(pace.week_slot) == 0 or key >= NEVER:
        return label + key
    sign = 1 - 2 * clock.side
    now_s = clock.start_s + sign * (label >> MINOR_BITS) * (1 / TICKS_PER_S)
    spent_s = drive_s(pace, link, now_s, (key >> MINOR_BITS) * (1 / TICKS_PER_S), sign)
    ticks = int(min(spent_s * TICKS_PER_S + 0.5, MOST_TICKS))
    return label + (ticks << MINOR_BITS) + (key & MINOR_MASK)


@kernel
def path_labels(pace: Pace, clock: Clock, links: Ints, keys: Ints) -> Ints:
    """Return the labels, from 0 on, that a search along a path's `link_keys` would give."""
    labels = np.zeros(len(links) + 1, np.int64)
    for done in range(len(links)):
        row = done if clock.side == LEAVING else len(links) - 1 - done
        labels[done + 1] = min(
            advance(pace, clock, np.int64(links[row]), labels[done], keys[row]), NEVER
        )
    return labels


@step
def _progress_ticks(progress: Floats, clock: Clock, label: int) -> int:
    """Return the most of a guide's bound that a car can have used up in a label's time."""
    ticks = min(label, NEVER) >> MINOR_BITS
    if len(progress) == 0:
        return ticks
    sign = 1 - 2 * clock.side
    slots = (clock.start_s + sign * ticks * (1 / TICKS_PER_S)) * (1 / SLOT_S)
    slot = min(max(math.floor(slots), 0), len(progress) - 2)
    return sign * int(progress[slot] + (slots - slot) * (progress[slot + 1] - progress[slot]))


@step
def _unlink(ring: Ints, rank: int) -> None:
    after, before = np.uint32(ring[rank, _NEXT]), np.uint32(ring[rank, _PREVIOUS])
    ring[before, _NEXT], ring[after, _PREVIOUS] = after, before
    ring[rank, _NEXT] = NONE


@step
def _label(space: Space, rank: int, key: int, parent: int, bucket: int) -> None:
    """Give a rank a better label, and move it to the back of a bucket."""
    ring = space.ring
    if space.key[rank] == NEVER:
        space.touched[np.uint64(space.count[0])] = rank
        space.count[0] += 1
    if ring[rank, _NEXT] == NONE:
        space.count[1] += 1
    else:
        _unlink(ring, rank)
    space.key[rank], space.parent[rank] = key, parent
    head = np.uint64(len(space.key) + (bucket & _BUCKETS - 1))
    last = np.uint32(ring[head, _PREVIOUS])
    ring[rank, _NEXT], ring[rank, _PREVIOUS] = head, last
    ring[last, _NEXT] = ring[head, _PREVIOUS] = rank


@step
def _clean(space: Space) -> None:
    for row in range(space.count[0]):
        rank = np.uint32(space.touched[row])
        space.key[rank] = NEVER
        if space.ring[rank, _NEXT] != NONE:
            _unlink(space.ring, rank)
    space.count[0] = space.count[1] = 0


@step
def _ways(arcs: Arcs, anchors: Anchors, row: int, side: int) -> tuple[int, int]:
    """Return the range of ways between an anchor and a label: its turns if LEAVING, else one."""
    if side == ENTERING:
        return np.int64(0), np.int64(1)
    rank = anchors.rank[row]
    return np.int64(arcs.first[LEAVING, rank]), np.int64(arcs.first[LEAVING, rank + 1])


@step
def _way(arcs: Arcs, anchors: Anchors, row: int, side: int, way: int) -> tuple[int, int]:
    """Return the rank and the key of one of `_ways`."""
    part = part_of(arcs.link_key[anchors.link[row]], anchors.share[row])
    if side == ENTERING:
        return np.uint32(anchors.rank[row]), part
    return np.uint32(arcs.other[LEAVING, way]), arcs.key[LEAVING, way] - part


@step
def _finish(
    arcs: Arcs, pace: Pace, clock: Clock, labels: Ints,
    starts: Anchors, start: int, goals: Anchors, goal: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Return a goal's best key so far, its link, and the rank labelled next to it or NONE."""
    best = (NEVER, np.int64(NONE), np.int64(NONE))
    for row in range(goals.first[goal], goals.first[goal + 1]):
        link = np.int64(goals.link[row])
        for other in range(starts.first[start], starts.first[start + 1]):
            if starts.link[other] == link:
                if clock.side == LEAVING:
                    key = straight_on(arcs, starts, other, goals, row)
                else:
                    key = straight_on(arcs, goals, row, starts, other)
                key = advance(pace, clock, link, np.int64(0), key)
                best = (key, link, np.int64(NONE)) if key < best[0] else best
        first, stop = _ways(arcs, goals, row, 1 - clock.side)
        for way in range(first, stop):
            rank, key = _way(arcs, goals, row, 1 - clock.side, way)
            if labels[rank] < NEVER:
                key = advance(pace, clock, link, labels[rank], key)
                best = (key, link, np.int64(rank)) if key < best[0] else best
    return best


@step
def search(
    arcs: Arcs, pace: Pace, guide: Guide, space: Space, clock: Clock, limit: int,
    starts: Anchors, start: int, goals: Anchors, first_goal: int, found: Ints,
) -> None:  # fmt: skip
    """Search from one place until every label up to `limit`, and every goal, is final.

    `found` gets a row of `_finish` for each goal from `first_goal` on. With a guide, only the
    labels that can lie on a path to its goal within the limit are final.
    """
    _clean(space)
    shift = _GUIDED_SHIFT if len(guide.parent) else _PLAIN_SHIFT
    bucket = _progress_ticks(guide.progress, clock, np.int64(0)) >> shift
    for row in range(starts.first[start], starts.first[start + 1]):
        link = np.int64(starts.link[row])
        first, stop = _ways(arcs, starts, row, clock.side)
        for way in range(first, stop):
            rank, key = _way(arcs, starts, row, clock.side, way)
            key = advance(pace, clock, link, np.int64(0), key)
            if key < space.key[rank]:
                _label(space, rank, key, ~link, bucket)

    goal, last = 0, _progress_ticks(guide.progress, clock, limit) >> shift
    while space.count[1]:
        # One bucket more than the labels need covers the rounding in a guide's bounds.
        while bucket > last + 1:
            if goal == len(found):
                break
            key = _finish(arcs, pace, clock, space.key, starts, start, goals, first_goal + goal)[0]
            if key >= NEVER or bucket <= (_progress_ticks(guide.progress, clock, key) >> shift) + 1:
                break
            goal += 1
        if goal == len(found) and bucket > last + 1:
            break
        bucket = _empty_bucket(arcs, pace, guide, space, clock, bucket, shift)

    for goal in range(len(found)):
        best = _finish(arcs, pace, clock, space.key, starts, start, goals, first_goal + goal)
        found[goal, 0], found[goal, 1], found[goal, 2] = best


@step
def _empty_bucket(
    arcs: Arcs, pace: Pace, guide: Guide, space: Space, clock: Clock, bucket: int, shift: int
) -> int:
    """Relax the arcs of the ranks in a bucket, and return the next bucket that holds any."""
    ring, side = space.ring, np.uint64(clock.side)
    head = np.uint32(len(space.key) + (bucket & _BUCKETS - 1))
    while ring[head, _NEXT] != head:
        rank = np.uint32(ring[head, _NEXT])
        _unlink(ring, rank)
        space.count[1] -= 1
        label = space.key[rank]
        for arc in range(np.uint32(arcs.first[side, rank]), np.uint32(arcs.first[side, rank + 1])):
            other = np.uint32(arcs.other[side, arc])
            if space.key[other] <= label:
                continue
            link = np.int64(arcs.link[rank if side == LEAVING else other])
            key = advance(pace, clock, link, label, arcs.key[side, arc])
            if key < space.key[other]:
                ticks = key >> MINOR_BITS
                if len(guide.parent):
                    left = bound_ticks(guide, space.bounds, clock.side, np.int64(other))
                    if left >= MOST_TICKS:
                        continue
                    ticks = _progress_ticks(guide.progress, clock, key) + left
                ahead = min(max((ticks >> shift) - bucket, 0), _BUCKETS - 1)
                _label(space, other, key, np.int64(rank), bucket + ahead)

    while space.count[1] and ring[head, _NEXT] == head:
        bucket += 1
        head = np.uint32(len(space.key) + (bucket & _BUCKETS - 1))
    return bucket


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
