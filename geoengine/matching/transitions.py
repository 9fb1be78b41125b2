"""Transition costs, by one many-to-many A* search between two observations' candidates.

Costs add up along a path, so a single search that starts from each candidate at its own score
does the work of a whole transition matrix. Where paths from two candidates meet, the loser is
noted as a *rival*, which is all that the posterior needs.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Bools, Index, Ints, Records, inlined
from geoengine.jit.intrinsics import i64, prefetch
from geoengine.matching.arcs import PRICE, TIMED, TUNNEL, ArcGraph, reverse_of
from geoengine.matching.candidates import MOST_CANDIDATES
from geoengine.matching.fixes import between_m

LABEL = np.dtype(
    [
        ("search", np.int32),  # the label is blank unless this is the current search
        ("cost", np.float32),
        ("parent", np.int32),  # the arc before, or AHEAD or TURNED where the path starts
        ("rival_cost", np.float32),
        ("origin", np.int8),  # which candidate of the earlier observation the path starts from
        ("rival", np.int8),
        ("target", np.int8),  # which candidate of the later observation lies on this arc, or -1
        ("settled", np.bool_),
    ],
    align=True,
)
# What an angle costs as a turn and as a corner at speed, each 1 at right angles.
ANGLE = np.dtype([(name, np.float32) for name in ("turn", "corner")])
AHEAD, TURNED, RESTARTED = -1, -2, -3  # how a candidate is reached from the one before
RESUMED = -2  # in place of the candidate before, where a stream has given that out already
Goal = tuple[float, float, float, float]  # the later observation: lon, lat, east_m and reach_m

_QUEUE_SIZE = 1 << 16
_FREE_DEG, _MOST_CORNER = 30.0, 20.0  # a bend that can be taken at any speed; a cost
_ACCELERATION, _SPARE_SPEED = 2.5, 1.1  # m/s^2; the top speed, over the highest seen
_SLIP_TAIL = 3.0
_RIVAL_MARGIN = 4.0  # dearer rivals hardly move the posterior
_COST_STEPS = 1024.0  # the queue orders costs to this fraction


class SearchSpace(NamedTuple):
    """What searches reuse."""

    label: Records  # by arc: the best path to its end
    arrival: Records  # by candidate of the later observation: the best path to it
    queue: Ints  # a binary heap of (cost << 32 | arc)
    searches: Ints  # how many so far, as an array of one
    angle: Records  # by 256ths of a circle
    in_force: Bools  # by fix and schedule: the timed rules to charge for; or no rows


class TransitionCosts(NamedTuple):
    """The parameters as they apply to one step."""

    length: float  # per metre
    time: float
    wrong_length: float
    tunnel: float  # the share that is let off
    turn: float
    corner: float
    u_turn: float
    second_u_turn: float
    speed_jump: float
    speeding: float
    banned_turn: float
    potential: float  # per metre of straight line still to go
    straight: float  # what the straight line costs, which every path is let off
    beam: float
    skip: float
    split: float


def new_space(arcs: ArcGraph) -> SearchSpace:
    """Return a space for one thread to search in."""
    angle, radians = np.empty(256, ANGLE), np.arange(256) * np.pi / 128
    angle["turn"] = np.sqrt(1 - np.cos(radians))  # a slight fork counts too
    degrees = np.degrees(np.minimum(radians, 2 * np.pi - radians))
    angle["corner"] = np.clip((degrees - _FREE_DEG) / (90 - _FREE_DEG), 0, 1.5)
    return SearchSpace(
        label=np.zeros(len(arcs.arc), LABEL),
        arrival=np.zeros(MOST_CANDIDATES, LABEL),
        queue=np.empty(_QUEUE_SIZE, np.int64),
        searches=np.zeros(1, np.int32),
        angle=angle,
        in_force=np.zeros((0, 0), np.bool_),
    )


@inlined
def transition_costs(earlier: Records, later: Records, params: Records) -> TransitionCosts:
    """Return the transition costs between two observations."""
    straight_m = between_m(earlier, later)
    span_m = max(straight_m, params.slow_m_s * later.wait_s)
    sparse = span_m / (span_m + params.half_sparse_m)
    dense = 1 - sparse
    per_m = 1 / (params.detour_m + params.detour_share * span_m)
    time_share = dense * params.dense_time_share + sparse * params.sparse_time_share
    turn = dense * params.dense_turn + sparse * params.sparse_turn
    u_turn = dense * params.dense_u_turn + sparse * params.sparse_u_turn
    corner, tunnel = _corner_cost(earlier, later, params), params.silence * later.silence
    split = dense * params.dense_split + sparse * params.sparse_split + corner
    # Driving the wrong way, or beside the road, gets dearer as it goes on. Both it and a new path
    # must stay in the beam.
    beam = dense * params.dense_beam + sparse * params.sparse_beam + split * earlier.is_doubtful
    potential = params.dense_potential
    potential += sparse**3 * (params.sparse_potential - params.dense_potential)
    return TransitionCosts(
        per_m * (1 - time_share),
        per_m * time_share,
        per_m * params.wrong_way_stretch,
        tunnel,
        min(turn, per_m * params.most_turn_m),
        corner,
        min(u_turn, per_m * params.most_u_turn_m) + corner,
        params.second_u_turn,
        params.speed_jump * dense**3,
        params.speeding,
        params.banned_turn,
        per_m * potential * (1 - tunnel),
        per_m * straight_m,
        beam,
        params.dense_skip + sparse**2 * (params.sparse_skip - params.dense_skip),
        split,
    )


@inlined
def _corner_cost(earlier: Records, later: Records, params: Records) -> float:
    """Return the cost of a right angle at the lowest speed that a step can have dipped to.

    The vehicle brakes from its top speed and regains it, and must still keep up its mean.
    """
    mean_m_s, elapsed_s = min(earlier.speed_m_s, later.speed_m_s), later.time_s - earlier.time_s
    if mean_m_s < params.corner_m_s or later.peak_m_s == np.inf:
        return 0.0
    top_m_s = _SPARE_SPEED * later.peak_m_s
    least_m_s = top_m_s - math.sqrt(2 * _ACCELERATION * (top_m_s - mean_m_s) * elapsed_s)
    excess = (max(min(least_m_s, mean_m_s + 0.0), 0.0) / params.corner_m_s) ** 2 - 1
    return min(params.corner * excess, _MOST_CORNER) if excess > 0 and elapsed_s > 0 else 0.0


@inlined
def search(
    arcs: ArcGraph,
    sources: Records,
    targets: Records,
    goal: Records,
    base: float,
    ceiling: float,
    costs: TransitionCosts,
    space: SearchSpace,
) -> None:
    """Fill `space.arrival` with the best path to each target, within the beam.

    Costs count from `base`, and leave out the target's emission cost. Nothing dearer than
    `ceiling`, with that cost, is of interest.
    """
    space.searches[0] += 1
    now, labels, queue = space.searches[0], space.label, space.queue
    _mark_targets(arcs.arc, targets, space, now)
    towards = (goal.lon - arcs.centre[0], goal.lat - arcs.centre[1], goal.east_m, goal.reach_m)
    size = _seed(arcs.arc, sources, targets, goal.noise_m, base, towards, costs, space)
    horizon = _horizon(targets, space.arrival, ceiling, costs.beam)

    while size and (queue[0] >> 32) < horizon * _COST_STEPS:
        parent, spare = np.uint32(queue[0]), horizon - (queue[0] >> 32) / _COST_STEPS
        size = _pop(queue, size)
        behind, came = labels[parent], arcs.arc[parent]
        if behind.settled:
            continue
        behind.settled, banned = True, came.banned + 0
        if came.kind & TIMED and len(space.in_force):
            banned |= _banned_then(arcs.timed_turn, parent, space.in_force[goal.row])
        for slot in range(i64(came.n_onward)):
            index = np.uint32(came.first_onward + slot)
            arc, label = arcs.arc[index], labels[index]
            turn = _turn(came, arc, slot, banned, costs, space.angle)
            if turn > spare:
                continue
            cost = behind.cost + turn
            if label.search != now:
                if arc.n_onward == 1:  # a dead end with no target on it
                    continue
                _blank(label, now)
            if label.target >= 0 and cost < horizon:
                arrives = cost + _cost(arc, costs) * targets[label.target].offset_m / arc.length_m
                if _relax(space.arrival[label.target], arrives, parent, behind.origin):
                    horizon = _horizon(targets, space.arrival, ceiling, costs.beam)
            cost += _cost(arc, costs)
            estimate = cost + _potential(arc, towards, costs)
            if estimate < horizon and _relax(label, cost, parent, behind.origin):
                size = _push(queue, size, estimate, index)
                prefetch(labels, arc.first_onward)
                prefetch(arcs.arc, arc.first_onward)
                prefetch(arcs.arc, arc.first_onward + 2)


@inlined
def _mark_targets(arcs: Records, targets: Records, space: SearchSpace, now: int) -> None:
    for target in targets:  # so that a dead end is searched, if the way back from it is wanted
        _blank(space.label[np.uint32(reverse_of(arcs[np.uint32(target.arc)]))], now)
    for number in range(len(targets)):
        label = space.label[np.uint32(targets[number].arc)]
        _blank(space.arrival[number], now)
        _blank(label, now)
        label.target = number


@inlined
def _banned_then(timed_turns: Records, arc: Index, in_force: Bools) -> int:
    """Return the bits of the slots after an arc that timed rules ban."""
    low, high, banned = 0, len(timed_turns), 0
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if timed_turns[middle].arc < arc else (low, middle)
    while low < len(timed_turns) and timed_turns[low].arc == arc:
        banned |= in_force[timed_turns[low].schedule] << timed_turns[low].slot
        low += 1
    return banned


@inlined
def _seed(
    arcs: Records,
    sources: Records,
    targets: Records,
    noise_m: float,
    base: float,
    towards: Goal,
    costs: TransitionCosts,
    space: SearchSpace,
) -> int:
    """Queue the end of each source's arc, ahead and after a U-turn. Return the queue's size."""
    size = 0
    for origin in range(len(sources)):
        source = sources[origin]
        index, from_m, cost = np.uint32(source.arc), source.offset_m + 0.0, source.score - base
        for move in (AHEAD, TURNED):
            if cost == np.inf or (move == TURNED and cost > costs.beam):
                break
            arc, label = arcs[index], space.label[index]
            if label.search != space.searches[0]:
                _blank(label, space.searches[0])
            per_m = _cost(arc, costs) / arc.length_m
            if label.target >= 0:
                ahead_m = targets[label.target].offset_m - from_m
                along = _same_arc_cost(ahead_m, per_m, noise_m)
                _relax(space.arrival[label.target], cost + along, move, origin)
            at_end = cost + per_m * (arc.length_m - from_m)
            if _relax(label, at_end, move, origin):
                size = _push(space.queue, size, at_end + _potential(arc, towards, costs), index)
            index, from_m = np.uint32(reverse_of(arc)), arc.length_m - from_m
            cost += costs.u_turn + _entry(arc, arcs[index])
            cost += costs.second_u_turn * (source.move != AHEAD and source.before != RESUMED)
    return size


@inlined
def _horizon(targets: Records, arrival: Records, ceiling: float, beam: float) -> float:
    """Return the cost past which no path can better a target in the beam, or rival the best."""
    best, horizon = np.inf, 0.0
    for index in range(len(targets)):
        best = min(best, arrival[index].cost + targets[index].emission + 0.0)
    bound = min(best + beam, ceiling)
    for index in range(len(targets)):
        emission = targets[index].emission
        useful = max(arrival[index].cost + 0.0, best + _RIVAL_MARGIN - emission)
        horizon = max(horizon, min(useful, bound - emission))
    return horizon


@inlined
def _blank(label: Records, now: int) -> None:
    label.search, label.cost, label.rival_cost = now, np.inf, np.inf
    label.origin, label.rival, label.target, label.settled = -1, -1, -1, False


@inlined
def _relax(label: Records, cost: float, parent: Index, origin: int) -> bool:
    """Keep a path if it is the best to here, or else the best from another origin."""
    if cost < label.cost and not label.settled:
        if origin != label.origin:
            label.rival, label.rival_cost = label.origin, label.cost
        label.cost, label.parent, label.origin = cost, parent, origin
        return True
    if origin != label.origin and cost < label.rival_cost:
        label.rival, label.rival_cost = origin, cost
    return False


@inlined
def _cost(arc: Records, costs: TransitionCosts) -> float:
    per_m = costs.length + costs.wrong_length * (arc.link < 0)
    cost = per_m * arc.length_m + costs.time * arc.time_m
    return cost * (1 - costs.tunnel) if arc.kind & TUNNEL else cost


@inlined
def _entry(came: Records, arc: Records) -> int:
    """Return the price of entering a road that is less allowed than the one before."""
    return max(i64(arc.kind & PRICE) - i64(came.kind & PRICE), 0)


@inlined
def _turn(
    came: Records, arc: Records, slot: int, banned: int, costs: TransitionCosts, angles: Records
) -> float:
    angle = angles[np.uint8(arc.start_bearing - came.end_bearing)]
    cost = costs.turn * angle.turn * (came.n_onward > 2) + costs.corner * angle.corner
    cost += costs.banned_turn * ((banned >> min(slot, 8)) & (arc.kind & PRICE == 0))
    return _entry(came, arc) + (costs.u_turn if slot == came.back else cost)


@inlined
def _same_arc_cost(ahead_m: float, per_m: float, noise_m: float) -> float:
    """Return the cost of moving along one arc. A move backwards can only be noise."""
    if ahead_m >= 0:
        return per_m * ahead_m
    return _SLIP_TAIL * math.log(1 + (ahead_m / noise_m) ** 2 / (4 * _SLIP_TAIL)) - per_m * ahead_m


@inlined
def _potential(arc: Records, towards: Goal, costs: TransitionCosts) -> float:
    lon, lat, east_m, reach_m = towards
    straight_m = math.sqrt(((arc.lon - lon) * east_m) ** 2 + ((arc.lat - lat) * DEGREE_M) ** 2)
    return costs.potential * max(straight_m - reach_m, 0.0)


@inlined
def _push(queue: Ints, size: int, estimate: float, arc: Index) -> int:
    """Add an arc and return the new size. A full queue takes no more, which ends the search."""
    if size == len(queue):
        return size
    item, hole = (i64(estimate * _COST_STEPS) << 32) | i64(arc), np.uint32(size)
    while hole > 0 and queue[np.uint32((hole - 1) >> 1)] > item:
        above = np.uint32((hole - 1) >> 1)
        queue[hole], hole = queue[above], above
    queue[hole] = item
    return size + 1


@inlined
def _pop(queue: Ints, size: int) -> int:
    """Remove the cheapest arc and return the new size."""
    size -= 1
    item, hole = queue[size], np.uint32(0)
    while 2 * hole + 1 < size:
        left = np.uint32(2 * hole + 1)
        child = np.uint32(left + (queue[np.uint32(left + 1)] < queue[left]))
        if queue[child] >= item:
            break
        queue[hole], hole = queue[child], child
    queue[hole] = item
    return size
