"""Multi-source time-dependent Dijkstra: LANES nearby origins at once, in SIMD vectors.

A state holds a label for each origin, and is scanned again whenever one of them improves. Origins
that lie close together have much the same trees, so that happens only a few times. Each lane is
worked out as `advance` would, and by `advance` itself wherever the case is a rare one.
"""

from typing import NamedTuple

import numpy as np

from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats, Ints, inlined, step
from geoengine.jit.intrinsics import i64, u32, u64
from geoengine.jit.simd import (
    LANES,
    Vector,
    any_lane,
    highest,
    load,
    lowest,
    store,
    to_floats,
    to_ints,
    where,
)
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.driving import (
    SLOT_TICKS,
    SearchClock,
    TimedGraph,
    advance,
    factor_in,
    gate_of,
)
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.search import (
    AHEAD,
    FAR,
    NEAR,
    TAKEN,
    TOUCHED,
    UNSEEN,
    Workspace,
    along_one_link,
    clear,
    endpoint_arc,
    endpoint_arcs,
    fetch_ahead,
    split_far,
)
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, MOST_TICKS, NEVER, TICKS_PER_S

LEAST_LANES = LANES // 4  # fewer origins are quicker one by one

_MOST_SPREAD = 0.2  # of the squared distance to the goals, for a full group
_NO_LABEL = MOST_TICKS
_SCRATCH, _BLANK = 0, 2  # rows that belong to no state; the second has no label in any lane
_FIRST_ROW = 4
_LAG = 1000 * TICKS_PER_S  # lanes further behind the earliest are taken in their own time
_STEP = 20 * TICKS_PER_S  # how far the threshold rises


class _Factors(NamedTuple):
    """How each lane drives one link."""

    now: Vector
    change: Vector  # the next slot's factor over this one's
    room: Vector  # the ticks left of this slot


def nearby_groups(origins: Floats, goals: Floats) -> list[Ints]:
    """Split the rows of origins, given as (lon, lat), by halving along the longer side.

    A group of LEAST_LANES or more is compact, beside its distance to the goals.
    """
    latitude = float(np.median(np.nan_to_num(origins[:, 1])))
    places = np.vstack([origins, goals]).clip(-540, 540) * metres_per_degree(latitude)
    is_known = np.isfinite(places).all(axis=1)
    places[~is_known] = np.median(places[is_known], axis=0) if is_known.any() else 0
    ends = places[len(origins) :][:: len(goals) // 256 + 1]

    def split(rows: Ints) -> list[Ints]:
        if len(rows) < LEAST_LANES:
            return [rows]
        spread = places[rows].var(axis=0)
        reach = np.median(np.square(ends - places[rows].mean(axis=0)).sum(axis=1))
        if len(rows) <= LANES and spread.sum() <= _MOST_SPREAD * len(rows) / LANES * reach:
            return [rows]
        rows = rows[np.argsort(places[rows, spread.argmax()])]
        half = -(-len(rows) // LANES) // 2 * LANES or len(rows) // 2
        return split(rows[:half]) + split(rows[half:])

    return split(np.arange(len(origins)))


@step
def search_from_many(
    graph: TimedGraph, workspace: Workspace, clock: SearchClock,
    origins: Endpoints, rows: Ints, goals: Endpoints, weights: Ints,
) -> None:  # fmt: skip
    """Fill `weights` with the labels of every goal from some `rows` of origins, LANES at most.

    A state's rows of ``workspace.lanes`` are named by its entry of ``workspace.parent``.
    """
    labels = workspace.lanes
    clear(workspace)
    store(labels, _BLANK, _NO_LABEL)
    store(labels, _BLANK + 1, 0)
    for lane in range(LANES):
        _seed(graph, workspace, labels, clock, origins, rows[min(lane, len(rows) - 1)], lane)
    # Once every goal has a label, none that is later than the latest can matter.
    goal, threshold, latest = 0, i64(1), load(labels, _BLANK + 1)
    while workspace.sizes[FAR]:
        lowest_left = split_far(workspace, threshold)
        if workspace.sizes[NEAR] == 0:
            threshold = max(threshold, lowest_left - _STEP + 1)
        else:
            limit = latest if goal == weights.shape[1] else load(labels, _BLANK) - 1
            _relax_near(graph, workspace, labels, clock, threshold, limit)
        while goal < weights.shape[1]:
            ticks = _finish(graph, workspace, labels, clock, goals, i64(goal))[0]
            if goals.first[goal] < goals.first[goal + 1]:
                if highest(ticks) == _NO_LABEL:
                    break
                latest = where(ticks > latest, ticks, latest)
            goal += 1
        threshold += _STEP

    for goal in range(weights.shape[1]):
        ticks, length = _finish(graph, workspace, labels, clock, goals, goal)
        store(labels, _SCRATCH, ticks)
        store(labels, _SCRATCH + 1, length)
        for lane in range(len(rows)):
            weight = _label_in(labels, i64(_SCRATCH), lane)
            for end in range(goals.first[goal], goals.first[goal + 1]):
                weight = min(weight, along_one_link(graph, clock, origins, rows[lane], goals, end))
            weights[lane, goal] = weight


@inlined
def _label_in(labels: Ints, row: int, lane: int) -> int:
    ticks = i64(labels[row, lane])
    return (ticks << MINOR_BITS) + labels[row + 1, lane] if ticks < _NO_LABEL else NEVER


@inlined
def _set_label(labels: Ints, row: int, lane: int, label: int) -> None:
    labels[row, lane] = label >> MINOR_BITS
    labels[row + 1, lane] = label & MINOR_MASK if label >> MINOR_BITS < _NO_LABEL else 0


@inlined
def _row_of(workspace: Workspace, rank: int) -> int:
    return i64(_BLANK if workspace.priority[rank] == UNSEEN else workspace.parent[rank])


@inlined
def _seed(
    graph: TimedGraph, workspace: Workspace, labels: Ints, clock: SearchClock,
    origins: Endpoints, origin: int, lane: int,
) -> None:  # fmt: skip
    """Label the states next to one lane's origin."""
    _, row_of, priority, lists, sizes = workspace[:5]
    for end in range(origins.first[origin], origins.first[origin + 1]):
        first, stop = endpoint_arcs(graph.arcs, origins, end, i64(LEAVING))
        for arc in range(first, stop):
            rank, weight, gate = endpoint_arc(graph, origins, end, i64(LEAVING), arc)
            if priority[rank] == UNSEEN:
                row_of[rank], priority[rank] = _FIRST_ROW + 2 * sizes[FAR], 0
                lists[TOUCHED, sizes[FAR]] = lists[FAR, sizes[FAR]] = rank
                sizes[TOUCHED] = sizes[FAR] = sizes[FAR] + 1
                store(labels, row_of[rank], _NO_LABEL)
                store(labels, row_of[rank] + 1, 0)
            row = i64(row_of[rank])
            label = advance(graph, clock, i64(origins.link[end]), i64(0), weight, gate)
            _set_label(labels, row, lane, min(label, _label_in(labels, row, lane)))


@inlined
def _factors(
    graph: TimedGraph, clock: SearchClock, link: int, ticks: Vector, is_live: Vector
) -> _Factors:
    """Look up each slot that the live lanes are in once, with the slot after it."""
    first = (clock.start + lowest(where(is_live, ticks, _NO_LABEL))) // SLOT_TICKS
    last = (clock.start + highest(where(is_live, ticks, 0))) // SLOT_TICKS
    factor = factor_in(graph, link, first)
    now = change = to_floats(ticks * 0) + np.float32(1)
    end = ticks
    for slot in range(first, last + 1):
        start, onward = slot * SLOT_TICKS - clock.start, factor_in(graph, link, slot + 1)
        is_in = ticks >= start
        now, change = where(is_in, factor, now), where(is_in, onward / factor, change)
        end, factor = where(is_in, start + SLOT_TICKS, end), onward
    return _Factors(now, change, to_floats(end - ticks))


@inlined
def _advance(
    graph: TimedGraph, labels: Ints, clock: SearchClock, link: int, row: int, is_live: Vector,
    factors: _Factors, weight: int, gate: int,
) -> tuple[Vector, Vector]:  # fmt: skip
    """Return the ticks and lengths of the live lanes of a row after an arc."""
    now, change, room = factors
    took = np.float32(weight >> MINOR_BITS) * now
    onward = room + np.float32(SLOT_TICKS)
    took = where(took > room, room + (took - room) * change, took)
    if gate != NONE or any_lane((took > onward) & is_live):
        for lane in range(LANES):
            label = advance(graph, clock, link, _label_in(labels, row, lane), weight, gate)
            _set_label(labels, i64(_SCRATCH), lane, label)
        ticks, length = load(labels, _SCRATCH), load(labels, _SCRATCH + 1)
    else:
        ticks = load(labels, row) + to_ints(where(is_live, took, 0) + np.float32(0.5))
        length = load(labels, row + 1) + (weight & MINOR_MASK)
    return where(is_live, ticks, _NO_LABEL + 1), length


@inlined
def _is_less(ticks: Vector, length: Vector, old_ticks: Vector, old_length: Vector) -> Vector:
    return (ticks < old_ticks) | (ticks == old_ticks) & (length < old_length)


@inlined
def _relax_near(
    graph: TimedGraph, workspace: Workspace, labels: Ints, clock: SearchClock, threshold: int,
    limit: Vector,
) -> None:  # fmt: skip
    """Relax the arcs of near ranks until none is left.

    A state is due with its earliest lane, but no sooner than _LAG before the lanes that improved.
    `listed` holds this threshold for the states that were seen to be in the far list since it rose.
    """
    arcs, side = graph.arcs, u64(LEAVING)
    listed, row_of, priority, lists, sizes = workspace[:5]
    touched, far, near = u64(sizes[TOUCHED]), u64(sizes[FAR]), u64(sizes[NEAR])
    taken, ring = u64(0), u64(lists.shape[1] - 1)
    while taken < near:
        rank = lists[NEAR, taken & ring]
        taken += u64(1)
        if taken + u64(AHEAD) < near:
            fetch_ahead(graph, workspace, side, taken, ring)
        row, link, priority[rank] = i64(row_of[rank]), i64(arcs.link[rank]), TAKEN
        is_live = load(labels, row) < limit + 1
        if not any_lane(is_live):
            continue
        factors = _factors(graph, clock, link, load(labels, row), is_live)
        for arc in range(u32(arcs.first[side, rank]), u32(arcs.first[side, rank + 1])):
            other, weight = i64(arcs.other[side, arc]), arcs.weight[side, arc]
            if weight >= NEVER:
                continue
            gate = gate_of(graph.timetable, i64(LEAVING), i64(arc))
            ticks, length = _advance(
                graph, labels, clock, link, row, is_live, factors, weight, gate
            )
            there, was = _row_of(workspace, other), priority[other]
            old_ticks, old_length = load(labels, there), load(labels, there + 1)
            is_better = _is_less(ticks, length, old_ticks, old_length)
            if any_lane(is_better):
                there = _FIRST_ROW + 2 * i64(touched) if was == UNSEEN else there
                ticks = where(is_better, ticks, old_ticks)
                store(labels, there, ticks)
                store(labels, there + 1, where(is_better, length, old_length))
                due = max(i64(lowest(ticks)), lowest(where(is_better, ticks, _NO_LABEL)) - _LAG)
                due = due if was == TAKEN else min(due, was)
                is_listed = listed[other] == threshold or threshold <= was < UNSEEN
                row_of[other], priority[other] = there, due
                lists[TOUCHED, touched] = lists[FAR, far] = lists[NEAR, near & ring] = other
                touched += u64(was == UNSEEN)
                far += u64(not is_listed and due >= threshold)
                listed[other] = threshold if is_listed or due >= threshold else NEVER
                near += u64((due < threshold) & ((was >= threshold) | (was == TAKEN)))
    sizes[TOUCHED], sizes[FAR] = touched, far


@inlined
def _finish(
    graph: TimedGraph, workspace: Workspace, labels: Ints, clock: SearchClock,
    goals: Endpoints, goal: int,
) -> tuple[Vector, Vector]:  # fmt: skip
    """Return a goal's best ticks and lengths so far."""
    best_ticks, best_length = load(labels, _BLANK), load(labels, _BLANK + 1)
    for end in range(goals.first[goal], goals.first[goal + 1]):
        rank, weight, gate = endpoint_arc(graph, goals, end, i64(ENTERING), i64(0))
        row, link = _row_of(workspace, rank), i64(goals.link[end])
        is_live = load(labels, row) < _NO_LABEL
        factors = _factors(graph, clock, link, load(labels, row), is_live)
        ticks, length = _advance(graph, labels, clock, link, row, is_live, factors, weight, gate)
        is_better = _is_less(ticks, length, best_ticks, best_length)
        best_ticks = where(is_better, ticks, best_ticks)
        best_length = where(is_better, length, best_length)
    return best_ticks, best_length
