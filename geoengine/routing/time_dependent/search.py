"""Time-dependent Dijkstra on the edge-based graph, or A* when it is given a potential.

It runs on the LEAVING side from a departure, or on the ENTERING side back from an arrival. The
queue is a near-far pile. States whose priority is under a threshold are *near*, and are taken in
any order; one whose label improves afterwards is simply taken again, so the result is exact. When
none is left the threshold rises, and the *far* states are split anew.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, inlined, kernel, step
from geoengine.jit.intrinsics import i64, prefetch, u32, u64
from geoengine.jit.simd import LANES
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.cch.query import same_link_weight
from geoengine.routing.driving import (
    GATED,
    SLOT_TICKS,
    SearchClock,
    TimedGraph,
    advance,
    after,
    factor_at,
    gate_of,
    rules_of,
)
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.potentials import (
    Potential,
    PotentialCache,
    new_potential_cache,
    potential_ticks,
)
from geoengine.routing.weights import MINOR_BITS, MOST_TICKS, NEVER, TICKS_PER_S, Arcs, part_of

UNSEEN, TAKEN = (1 << 31) - 1, -(1 << 31)  # priorities
TOUCHED, FAR, NEAR = range(3)

_DIJKSTRA_STEP, _A_STAR_STEP = 14 * TICKS_PER_S, 2 * TICKS_PER_S  # how far the threshold rises
_SLACK = TICKS_PER_S // 4  # covers the rounding in a potential's bounds
AHEAD = 8  # near ranks, whose data is prefetched


class Workspace(NamedTuple):
    """One thread's working memory, which holds a search's labels until the next search."""

    label: Ints  # int64 by rank
    parent: Ints  # int32 by rank: where its label came from; at the start, ~(the place's rank)
    priority: Ints  # int32 by rank
    lists: Ints  # uint32 (3, a power of two): the ranks that are TOUCHED, FAR and NEAR
    sizes: Ints  # int64 (3)
    cache: PotentialCache
    lanes: Ints  # int32 (rows, LANES): for the multi-source search, two rows a state

    @property
    def touched(self) -> Ints:
        """The ranks that have a label."""
        return self.lists[TOUCHED, : self.sizes[TOUCHED]]


def new_workspace(ranks: int, height: int) -> Workspace:
    """Return clean working memory. What is never written to costs nothing."""
    lanes = np.empty((2 * ranks + 5) * LANES, np.int32)
    aligned = -lanes.ctypes.data % 64 // lanes.itemsize
    return Workspace(
        label=np.full(ranks, NEVER),
        parent=np.empty(ranks, np.int32),
        priority=np.full(ranks, UNSEEN, np.int32),
        lists=np.empty((3, 1 << ranks.bit_length()), np.uint32),
        sizes=np.zeros(3, np.int64),
        cache=new_potential_cache(ranks, height),
        lanes=lanes[aligned : aligned - LANES].reshape(-1, LANES),
    )


@inlined
def _progress_ticks(progress: Floats, clock: SearchClock, label: int) -> int:
    """Return the most of a potential's bound that a car can have used up in a label's time."""
    if len(progress) == 0:
        return label >> MINOR_BITS
    now = clock.start + (1 - 2 * clock.side) * (label >> MINOR_BITS)
    used = _progress_at(progress, now) - _progress_at(progress, clock.start)
    return int(min(abs(used), MOST_TICKS))


@inlined
def _progress_at(progress: Floats, now: int) -> float:
    slots = now * (1 / SLOT_TICKS)
    slot = u32(min(max(int(slots), 0), len(progress) - 2))
    return progress[slot] + (slots - slot) * (progress[u32(slot + 1)] - progress[slot])


@inlined
def endpoint_arcs(arcs: Arcs, endpoints: Endpoints, row: int, side: int) -> tuple[int, int]:
    """Return the range of arcs between an endpoint and a label: its turns if LEAVING, else one."""
    if side == ENTERING:
        return i64(0), i64(1)
    rank = endpoints.rank[row]
    return i64(arcs.first[LEAVING, rank]), i64(arcs.first[LEAVING, rank + 1])


@inlined
def endpoint_arc(
    graph: TimedGraph, endpoints: Endpoints, row: int, side: int, arc: int
) -> tuple[int, int, int]:
    """Return the rank, the weight and the gate of one of `endpoint_arcs`."""
    arcs = graph.arcs
    part = part_of(arcs.link_weight[endpoints.link[row]], endpoints.share[row])
    if side == ENTERING:
        return i64(endpoints.rank[row]), part, i64(NONE)
    weight = arcs.weight[LEAVING, arc]
    gate = gate_of(graph.timetable, i64(LEAVING), arc)
    return i64(arcs.other[LEAVING, arc]), weight - part * (weight < NEVER), gate


@inlined
def along_one_link(
    graph: TimedGraph, clock: SearchClock, starts: Endpoints, start: int, goals: Endpoints, row: int
) -> int:
    """Return the label of a goal's endpoint by a path that never leaves the start's own link."""
    link, best = i64(goals.link[row]), NEVER
    for other in range(starts.first[start], starts.first[start + 1]):
        if starts.link[other] == link:
            if clock.side == LEAVING:
                weight = same_link_weight(graph.arcs, starts, other, goals, row)
            else:
                weight = same_link_weight(graph.arcs, goals, row, starts, other)
            best = min(best, advance(graph, clock, link, i64(0), weight, i64(NONE)))
    return best


@inlined
def _finish(
    graph: TimedGraph, clock: SearchClock, labels: Ints,
    starts: Endpoints, start: int, goals: Endpoints, goal: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Return a goal's best label so far, its rank, and the rank labelled next to it or NONE."""
    best = (NEVER, i64(NONE), i64(NONE))
    for row in range(goals.first[goal], goals.first[goal + 1]):
        link, own = i64(goals.link[row]), i64(goals.rank[row])
        label = along_one_link(graph, clock, starts, start, goals, row)
        best = (label, own, i64(NONE)) if label < best[0] else best
        first, stop = endpoint_arcs(graph.arcs, goals, row, 1 - clock.side)
        for arc in range(first, stop):
            rank, weight, gate = endpoint_arc(graph, goals, row, 1 - clock.side, arc)
            if labels[rank] < best[0]:
                label = advance(graph, clock, link, labels[rank], weight, gate)
                best = (label, own, rank) if label < best[0] else best
    return best


@inlined
def clear(workspace: Workspace) -> None:
    """Forget the last search."""
    for row in range(workspace.sizes[TOUCHED]):
        rank = workspace.lists[TOUCHED, row]
        workspace.label[rank], workspace.priority[rank] = NEVER, UNSEEN
    workspace.sizes[TOUCHED] = workspace.sizes[FAR] = 0


@inlined
def _seed(
    graph: TimedGraph, workspace: Workspace, clock: SearchClock, starts: Endpoints, start: int
) -> None:
    """Label the states next to a place."""
    labels, parent, priority, lists, sizes = workspace[:5]
    for row in range(starts.first[start], starts.first[start + 1]):
        first, stop = endpoint_arcs(graph.arcs, starts, row, clock.side)
        for arc in range(first, stop):
            rank, weight, gate = endpoint_arc(graph, starts, row, clock.side, arc)
            label = advance(graph, clock, i64(starts.link[row]), i64(0), weight, gate)
            if label < labels[rank]:
                lists[TOUCHED, sizes[FAR]] = lists[FAR, sizes[FAR]] = rank
                sizes[TOUCHED] = sizes[FAR] = sizes[FAR] + (labels[rank] == NEVER)
                labels[rank], parent[rank], priority[rank] = label, ~starts.rank[row], 0


@step
def search(
    graph: TimedGraph, potential: Potential, workspace: Workspace, clock: SearchClock, limit: int,
    starts: Endpoints, start: int, goals: Endpoints, first_goal: int, found: Ints,
) -> None:  # fmt: skip
    """Search from one place until every label up to `limit`, and every goal, is final.

    `found` gets a row of `_finish` for each goal from `first_goal` on. With a potential, only the
    labels that can lie on a path to its goal within the limit are final.
    """
    sizes, progress = workspace.sizes, potential.progress
    clear(workspace)
    _seed(graph, workspace, clock, starts, start)
    rise = _A_STAR_STEP if len(potential.parent) else _DIJKSTRA_STEP
    goal, threshold, last = 0, i64(1), _progress_ticks(progress, clock, limit) + _SLACK
    while True:
        lowest_left = split_far(workspace, threshold)
        if sizes[NEAR] == 0:
            threshold = max(threshold, lowest_left - rise + 1)
        else:
            _relax_near(graph, potential, workspace, clock, threshold)
        while goal < len(found):
            best = _finish(graph, clock, workspace.label, starts, start, goals, first_goal + goal)
            found[goal, 0], found[goal, 1], found[goal, 2] = best
            needed = _progress_ticks(progress, clock, best[0]) + _SLACK
            if sizes[FAR] and (best[0] >= NEVER or threshold <= needed):
                break
            goal += 1
        if goal == len(found) and (threshold > last or not sizes[FAR]):
            return
        threshold += rise


@inlined
def split_far(workspace: Workspace, threshold: int) -> int:
    """Move the far ranks under a threshold to the near list. Return the lowest priority left."""
    lists, sizes = workspace.lists, workspace.sizes
    near, far, lowest = u64(0), u64(0), UNSEEN
    for row in range(u64(sizes[FAR])):
        rank = lists[FAR, row]
        due = workspace.priority[rank]
        lists[NEAR, near] = lists[FAR, far] = rank
        near += u64((due > TAKEN) & (due < threshold))
        far += u64(due >= threshold)
        lowest = min(lowest, due if due >= threshold else UNSEEN)
    sizes[NEAR], sizes[FAR] = near, far
    return lowest


@inlined
def _relax_near(
    graph: TimedGraph, potential: Potential, workspace: Workspace, clock: SearchClock,
    threshold: int,
) -> None:  # fmt: skip
    """Relax the arcs of near ranks until none is left."""
    arcs, is_static = graph.arcs, len(graph.costs.week_slot) == 0
    labels, parent, priority, lists, sizes, cache, _ = workspace
    touched, far, near = u64(sizes[TOUCHED]), u64(sizes[FAR]), u64(sizes[NEAR])
    side, taken, ring = u64(clock.side), u64(0), u64(lists.shape[1] - 1)
    while taken < near:
        rank = lists[NEAR, taken & ring]
        taken += u64(1)
        if taken + u64(AHEAD) < near:
            fetch_ahead(graph, workspace, side, taken, ring)
        label, priority[rank] = labels[rank], TAKEN
        link, factor, room = i64(NONE), np.float32(1), np.float32(0)
        for arc in range(u32(arcs.first[side, rank]), u32(arcs.first[side, rank + 1])):
            other, weight = u32(arcs.other[side, arc]), arcs.weight[side, arc]
            old, new = labels[other], label + weight
            if old <= label or weight >= NEVER:
                continue
            if not is_static:
                if link == NONE or side == ENTERING:
                    link = i64(arcs.link[rank if side == LEAVING else other])
                    factor, room = factor_at(graph, clock, link, label)
                ticks = np.float32(weight >> MINOR_BITS) * factor
                if ticks > room or rules_of(graph.timetable, link) & GATED:
                    gate = gate_of(graph.timetable, clock.side, i64(arc))
                    new = advance(graph, clock, link, label, weight, gate)
                else:
                    new = after(label, ticks, weight)
            due, was = new >> MINOR_BITS, priority[other]
            if len(potential.parent) and new < old:
                left = potential_ticks(potential, cache, clock.side, i64(other))
                due = _progress_ticks(potential.progress, clock, new) + left
                new = new if left < MOST_TICKS else NEVER
            if new < old:
                due = min(due, max(was, 0))  # once near, always near
                labels[other], parent[other], priority[other] = new, rank, due
                # Written either way, and kept or not by a count, which spares three branches.
                lists[TOUCHED, touched] = lists[FAR, far] = lists[NEAR, near & ring] = other
                touched += u64(was == UNSEEN)
                far += u64(was == UNSEEN)
                near += u64((due < threshold) & ((was >= threshold) | (was == TAKEN)))
    sizes[TOUCHED], sizes[FAR] = touched, far


@inlined
def fetch_ahead(graph: TimedGraph, workspace: Workspace, side: int, taken: int, ring: int) -> None:
    """Ask for what coming ranks will read. The second stage reads what the first asked for."""
    arcs, weights = graph.arcs, graph.costs.weights
    rank = workspace.lists[NEAR, (taken + u64(AHEAD)) & ring]
    prefetch(arcs.first[side], rank)
    prefetch(arcs.link, rank)
    prefetch(workspace.label, rank)
    rank = workspace.lists[NEAR, (taken + u64(AHEAD // 2)) & ring]
    prefetch(arcs.other[side], arcs.first[side, rank])
    prefetch(arcs.weight[side], arcs.first[side, rank])
    prefetch(weights, arcs.link[rank] * weights.shape[1])


@kernel
def trace(link: Ints, parent: Ints, side: int, own: int, rank: int) -> tuple[Ints, Ints]:
    """Return the ranks and links, in driving order, of the path in a row of `search`'s result."""
    size, at = 1, rank
    while at >= 0:
        size, at = size + 1, parent[at]
    ranks, links = np.empty(size, np.int32), np.empty(size, np.int32)
    ranks[0] = own
    for done in range(1, size):
        ranks[size - done if side == LEAVING else done], rank = rank, parent[rank]
    if side == LEAVING and size > 1:
        ranks[0] = ~rank
    for row in range(size):
        links[row] = link[ranks[row]]
    return ranks, links
