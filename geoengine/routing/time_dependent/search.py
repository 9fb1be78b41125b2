"""Time-dependent Dijkstra on the edge-based graph, or A* when it is given a potential.

It runs on the LEAVING side from a departure, or on the ENTERING side back from an arrival. The
queue is a near-far pile. States whose priority is under a threshold are *near*, and are taken in
any order; one whose label improves afterwards is simply taken again, so the result is exact. When
none is left the threshold rises, and the *far* states are split anew.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.conditions.slots import SLOT_S
from geoengine.jit import Floats, Ints, inlined, kernel, step
from geoengine.jit.intrinsics import i64, prefetch, u32, u64
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.cch.query import same_link_weight
from geoengine.routing.costs import TimeDependentCosts, drive_s, link_factor, slot_at
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.potentials import (
    Potential,
    PotentialCache,
    new_potential_cache,
    potential_ticks,
)
from geoengine.routing.weights import (
    MINOR_BITS,
    MINOR_MASK,
    MOST_TICKS,
    NEVER,
    TICKS_PER_S,
    Arcs,
    part_of,
)

_DIJKSTRA_STEP, _A_STAR_STEP = 14 * TICKS_PER_S, 2 * TICKS_PER_S  # how far the threshold rises
_SLACK = TICKS_PER_S // 4  # covers the rounding in a potential's bounds
_UNSEEN, _TAKEN = (1 << 31) - 1, -(1 << 31)  # priorities
_TOUCHED, _FAR, _NEAR = range(3)
_AHEAD = 8  # near ranks


class Workspace(NamedTuple):
    """One thread's working memory, which holds a search's labels until the next search."""

    weight: Ints  # int64 by rank
    parent: Ints  # int32 by rank: where its label came from; at the start, ~(the place's link)
    priority: Ints  # int32 by rank
    lists: Ints  # uint32 (3, a power of two): the ranks that are _TOUCHED, _FAR and _NEAR
    sizes: Ints  # int64 (3)
    cache: PotentialCache

    @property
    def touched(self) -> Ints:
        """The ranks that have a label."""
        return self.lists[_TOUCHED, : self.sizes[_TOUCHED]]


class SearchClock(NamedTuple):
    """When a search starts, and which way it runs."""

    start_s: float  # counted from the start of the costs
    side: int


def new_workspace(ranks: int, height: int) -> Workspace:
    """Return clean working memory."""
    return Workspace(
        weight=np.full(ranks, NEVER),
        parent=np.empty(ranks, np.int32),
        priority=np.full(ranks, _UNSEEN, np.int32),
        lists=np.empty((3, 1 << ranks.bit_length()), np.uint32),
        sizes=np.zeros(3, np.int64),
        cache=new_potential_cache(ranks, height),
    )


@inlined
def _factor_at(
    costs: TimeDependentCosts, clock: SearchClock, link: int, label: int
) -> tuple[float, float]:
    """Return a link's factor at a label's time, and for how many ticks it holds."""
    if len(costs.week_slot) == 0:
        return 1.0, np.inf
    slot, left_s = slot_at(_clock_s(clock, label), 1 - 2 * clock.side)
    return link_factor(costs, link, slot), left_s * TICKS_PER_S


@inlined
def _clock_s(clock: SearchClock, label: int) -> float:
    return clock.start_s + (1 - 2 * clock.side) * (label >> MINOR_BITS) * (1 / TICKS_PER_S)


@inlined
def _drive(
    costs: TimeDependentCosts,
    clock: SearchClock,
    link: int,
    label: int,
    weight: int,
    factor: float,
    room: float,
) -> int:
    """Do the work of `advance`, given what `_factor_at` says."""
    ticks = (weight >> MINOR_BITS) * factor
    if ticks > room:
        base_s = (weight >> MINOR_BITS) / TICKS_PER_S
        ticks = (
            drive_s(costs, i64(link), _clock_s(clock, label), base_s, 1 - 2 * clock.side)
            * TICKS_PER_S
        )
        ticks = min(ticks, MOST_TICKS + 1) if weight < NEVER else MOST_TICKS
    return label + (int(ticks + 0.5) << MINOR_BITS) + (weight & MINOR_MASK)


@step
def advance(
    costs: TimeDependentCosts, clock: SearchClock, link: int, label: int, weight: int
) -> int:
    """Return a label after driving `weight` on a link. With constant costs, that is their sum."""
    factor, room = _factor_at(costs, clock, link, label)
    return _drive(costs, clock, link, label, weight, factor, room)


@kernel
def path_labels(costs: TimeDependentCosts, clock: SearchClock, links: Ints, weights: Ints) -> Ints:
    """Return the labels, from 0 on, that a search along a path's `link_weights` would give."""
    labels = np.zeros(len(links) + 1, np.int64)
    for done in range(len(links)):
        row = done if clock.side == LEAVING else len(links) - 1 - done
        labels[done + 1] = min(
            advance(costs, clock, i64(links[row]), labels[done], weights[row]), NEVER
        )
    return labels


@inlined
def _progress_ticks(progress: Floats, clock: SearchClock, label: int) -> int:
    """Return the most of a potential's bound that a car can have used up in a label's time."""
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
def _endpoint_arcs(arcs: Arcs, endpoints: Endpoints, row: int, side: int) -> tuple[int, int]:
    """Return the range of ways between an endpoint and a label: its turns if LEAVING, else one."""
    if side == ENTERING:
        return i64(0), i64(1)
    rank = endpoints.rank[row]
    return i64(arcs.first[LEAVING, rank]), i64(arcs.first[LEAVING, rank + 1])


@inlined
def _endpoint_arc(
    arcs: Arcs, endpoints: Endpoints, row: int, side: int, way: int
) -> tuple[int, int]:
    """Return the rank and the weight of one of `_endpoint_arcs`."""
    part = part_of(arcs.link_weight[endpoints.link[row]], endpoints.share[row])
    if side == ENTERING:
        return u32(endpoints.rank[row]), part
    return u32(arcs.other[LEAVING, way]), arcs.weight[LEAVING, way] - part


@step
def _finish(
    arcs: Arcs, costs: TimeDependentCosts, clock: SearchClock, labels: Ints,
    starts: Endpoints, start: int, goals: Endpoints, goal: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Return a goal's best weight so far, its link, and the rank labelled next to it or NONE."""
    best = (NEVER, i64(NONE), i64(NONE))
    for row in range(goals.first[goal], goals.first[goal + 1]):
        link = i64(goals.link[row])
        for other in range(starts.first[start], starts.first[start + 1]):
            if starts.link[other] == link:
                if clock.side == LEAVING:
                    weight = same_link_weight(arcs, starts, other, goals, row)
                else:
                    weight = same_link_weight(arcs, goals, row, starts, other)
                weight = advance(costs, clock, link, i64(0), weight)
                best = (weight, link, i64(NONE)) if weight < best[0] else best
        first, stop = _endpoint_arcs(arcs, goals, row, 1 - clock.side)
        for way in range(first, stop):
            rank, weight = _endpoint_arc(arcs, goals, row, 1 - clock.side, way)
            if labels[rank] < NEVER:
                weight = advance(costs, clock, link, labels[rank], weight)
                best = (weight, link, i64(rank)) if weight < best[0] else best
    return best


@step
def search(
    arcs: Arcs, costs: TimeDependentCosts, potential: Potential,
    workspace: Workspace, clock: SearchClock, limit: int,
    starts: Endpoints, start: int, goals: Endpoints, first_goal: int, found: Ints,
) -> None:  # fmt: skip
    """Search from one place until every label up to `limit`, and every goal, is final.

    `found` gets a row of `_finish` for each goal from `first_goal` on. With a potential, only the
    labels that can lie on a path to its goal within the limit are final.
    """
    lists, sizes = workspace.lists, workspace.sizes
    for row in range(sizes[_TOUCHED]):
        workspace.weight[lists[_TOUCHED, row]], workspace.priority[lists[_TOUCHED, row]] = (
            NEVER,
            _UNSEEN,
        )
    size = 0
    for row in range(starts.first[start], starts.first[start + 1]):
        link = i64(starts.link[row])
        first, stop = _endpoint_arcs(arcs, starts, row, clock.side)
        for way in range(first, stop):
            rank, weight = _endpoint_arc(arcs, starts, row, clock.side, way)
            weight = advance(costs, clock, link, i64(0), weight)
            if weight < workspace.weight[rank]:
                lists[_TOUCHED, size] = lists[_FAR, size] = rank
                size += workspace.weight[rank] == NEVER
                workspace.weight[rank], workspace.parent[rank], workspace.priority[rank] = (
                    weight,
                    ~link,
                    0,
                )
    sizes[_TOUCHED] = sizes[_FAR] = size

    rise = _A_STAR_STEP if len(potential.parent) else _DIJKSTRA_STEP
    goal, threshold, last = 0, i64(1), _progress_ticks(potential.progress, clock, limit) + _SLACK
    while sizes[_FAR]:
        lowest_left = _split_far(workspace.priority, lists, sizes, threshold)
        if sizes[_NEAR] == 0:
            threshold = max(threshold, lowest_left - rise + 1)
        else:
            _relax_near(arcs, costs, potential, workspace, clock, threshold)
        while goal < len(found):
            weight = _finish(
                arcs, costs, clock, workspace.weight, starts, start, goals, first_goal + goal
            )[0]
            if (
                weight >= NEVER
                or threshold <= _progress_ticks(potential.progress, clock, weight) + _SLACK
            ):
                break
            goal += 1
        if goal == len(found) and threshold > last:
            break
        threshold += rise

    for goal in range(len(found)):
        best = _finish(
            arcs, costs, clock, workspace.weight, starts, start, goals, first_goal + goal
        )
        found[goal, 0], found[goal, 1], found[goal, 2] = best


@inlined
def _split_far(priority: Ints, lists: Ints, sizes: Ints, threshold: int) -> int:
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
def _relax_near(
    arcs: Arcs,
    costs: TimeDependentCosts,
    potential: Potential,
    workspace: Workspace,
    clock: SearchClock,
    threshold: int,
) -> None:
    """Relax the arcs of near ranks until none is left."""
    weight, parent, priority, lists, sizes, cache = workspace
    touched, far, near = u64(sizes[_TOUCHED]), u64(sizes[_FAR]), u64(sizes[_NEAR])
    side, taken, ring = u64(clock.side), u64(0), u64(lists.shape[1] - 1)
    while taken < near:
        rank = lists[_NEAR, taken & ring]
        taken += u64(1)
        if taken + u64(_AHEAD) < near:
            _fetch_ahead(arcs, costs, workspace, side, taken, ring)
        label, priority[rank] = weight[rank], _TAKEN
        link, factor, room = i64(NONE), 1.0, 0.0
        for arc in range(u32(arcs.first[side, rank]), u32(arcs.first[side, rank + 1])):
            other = u32(arcs.other[side, arc])
            old = weight[other]
            if old <= label:
                continue
            if link == NONE or side == ENTERING:
                link = i64(arcs.link[rank if side == LEAVING else other])
                factor, room = _factor_at(costs, clock, link, label)
            new = _drive(costs, clock, link, label, arcs.weight[side, arc], factor, room)
            due, was = new >> MINOR_BITS, priority[other]
            if len(potential.parent) and new < old:
                left = potential_ticks(potential, cache, clock.side, i64(other))
                due = _progress_ticks(potential.progress, clock, new) + left
                new = new if left < MOST_TICKS else NEVER
            if new < old:
                due = min(due, max(was, 0))  # once near, always near
                weight[other], parent[other], priority[other] = new, rank, due
                # Written either way, and kept or not by a count, which spares three branches.
                lists[_TOUCHED, touched] = lists[_FAR, far] = lists[_NEAR, near & ring] = other
                touched += u64(was == _UNSEEN)
                far += u64(was == _UNSEEN)
                near += u64((due < threshold) & ((was >= threshold) | (was == _TAKEN)))
    sizes[_TOUCHED], sizes[_FAR] = touched, far


@inlined
def _fetch_ahead(
    arcs: Arcs, costs: TimeDependentCosts, workspace: Workspace, side: int, taken: int, ring: int
) -> None:
    """Ask for what coming ranks will read. The second stage reads what the first asked for."""
    rank = workspace.lists[_NEAR, (taken + u64(_AHEAD)) & ring]
    prefetch(arcs.first[side], rank)
    prefetch(arcs.link, rank)
    prefetch(workspace.weight, rank)
    rank = workspace.lists[_NEAR, (taken + u64(_AHEAD // 2)) & ring]
    prefetch(arcs.other[side], arcs.first[side, rank])
    prefetch(arcs.weight[side], arcs.first[side, rank])
    prefetch(costs.weights, arcs.link[rank] * costs.weights.shape[1])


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
