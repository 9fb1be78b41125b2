"""Transition costs, by one many-to-many A* search between two observations' candidates.

Costs add up along a path, so a single search that starts from each candidate at its own score
does the work of a whole transition matrix. Where paths from two candidates meet, the loser is
noted as a *rival*, which is all that the posterior needs.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Index, Ints, Records, inlined
from geoengine.matching.arcs import ArcGraph, arcs_of
from geoengine.matching.candidates import MOST_ROADS
from geoengine.matching.observations import between_m
from geoengine.matching.parameters import HmmParameters
from geoengine.network.network import Network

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
AHEAD, TURNED, RESTARTED = -1, -2, -3  # how a candidate is reached from the one before
RESUMED = -2  # in place of the candidate before, where a stream has given that out already
Goal = tuple[float, float, float, float]  # the later observation: lon, lat, east_m and nearest_m

_QUEUE_SIZE = 1 << 16
_MOST_SEARCHES = 1 << 30  # in one space, so that the count cannot wrap
_SLIP_TAIL = 3.0
_RIVAL_MARGIN = 4.0  # dearer rivals hardly move the posterior
_COST_STEPS = 1024.0  # the queue orders costs to this fraction


class SearchSpace(NamedTuple):
    """What searches reuse."""

    label: Records  # by arc: the best path to its end
    arrival: Records  # by candidate of the later observation: the best path to it
    queue: Ints  # a binary heap of (cost << 32 | arc)
    searches: Ints  # how many so far, as an array of one
    bend: Floats  # by 256ths of a circle; 1 at right angles, and a slight fork counts too


class TransitionCosts(NamedTuple):
    """The parameters as they apply to one step."""

    length: float  # per metre
    time: float
    wrong_length: float
    turn: float
    u_turn: float
    second_u_turn: float
    speed_jump: float
    speeding: float
    banned_turn: float
    wrong_way: float
    potential: float  # per metre of straight line still to go
    straight: float  # what the straight line costs, which every path is let off
    beam: float
    skip: float
    split: float


_IDLE: WeakKeyDictionary[Network, list[SearchSpace]] = WeakKeyDictionary()


@contextmanager
def borrowed_space(network: Network) -> Iterator[SearchSpace]:
    """Lend one thread a space to search in. Fresh memory would cost more than a short trace."""
    idle = _IDLE.setdefault(network, [])
    try:
        space = idle.pop()
    except IndexError:
        space = _new_space(arcs_of(network))
    yield space
    if space.searches[0] < _MOST_SEARCHES:
        idle.append(space)


def _new_space(arcs: ArcGraph) -> SearchSpace:
    return SearchSpace(
        label=np.zeros(len(arcs.arc), LABEL),
        arrival=np.zeros(2 * MOST_ROADS, LABEL),
        queue=np.empty(_QUEUE_SIZE, np.int64),
        searches=np.zeros(1, np.int32),
        bend=np.sqrt(1 - np.cos(np.arange(256) * np.pi / 128)),
    )


@inlined
def transition_costs(earlier: Records, later: Records, params: HmmParameters) -> TransitionCosts:
    """Return the transition costs between two observations."""
    straight_m = between_m(earlier, later)
    span_m = max(straight_m, params.slow_m_s * later.wait_s)
    sparse = span_m / (span_m + params.half_sparse_m)
    dense = 1 - sparse
    per_m = 1 / (params.detour_m + params.detour_share * span_m)
    time_share = dense * params.dense_time_share + sparse * params.sparse_time_share
    split = dense * params.dense_split + sparse * params.sparse_split
    turn = dense * params.dense_turn + sparse * params.sparse_turn
    u_turn = dense * params.dense_u_turn + sparse * params.sparse_u_turn
    # Wrong-way driving gets dearer as it goes on, so a new path beside it must stay in the beam.
    beam = dense * params.dense_beam + sparse * params.sparse_beam + split * earlier.is_wrong_way
    return TransitionCosts(
        per_m * (1 - time_share),
        per_m * time_share,
        per_m * params.wrong_way_stretch,
        min(turn, per_m * params.most_turn_m),
        min(u_turn, per_m * params.most_u_turn_m),
        params.second_u_turn,
        params.speed_jump * dense**3,
        params.speeding,
        params.banned_turn,
        params.wrong_way,
        per_m
        * (params.dense_potential + sparse**3 * (params.sparse_potential - params.dense_potential)),
        per_m * straight_m,
        beam,
        params.dense_skip + sparse**2 * (params.sparse_skip - params.dense_skip),
        split,
    )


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
    now = space.searches[0]
    for number, target in enumerate(targets):
        _blank(space.arrival[number], now)
        _blank(space.label[np.uint32(target.arc)], now)
        space.label[np.uint32(target.arc)].target = number
    towards = (goal.lon - arcs.centre[0], goal.lat - arcs.centre[1], goal.east_m, goal.nearest_m)
    size = _seed(arcs, sources, targets, goal.noise_m, base, towards, costs, space)
    horizon = _horizon(targets, space.arrival, ceiling, costs.beam)

    while size and (space.queue[0] >> 32) < horizon * _COST_STEPS:
        parent, spare = np.uint32(space.queue[0]), horizon - (space.queue[0] >> 32) / _COST_STEPS
        size = _pop(space.queue, size)
        behind, came = space.label[parent], arcs.arc[parent]
        if behind.settled:
            continue
        behind.settled = True
        for slot in range(np.int64(came.n_onward)):
            index = np.uint32(came.first_onward + slot)
            arc, label = arcs.arc[index], space.label[index]
            turn = _turn(came, arc, index, slot, costs, space.bend)
            if turn > spare:
                continue
            cost = behind.cost + turn
            if label.search != now:
                _blank(label, now)
            if label.target >= 0 and cost < horizon:
                arrives = cost + _cost(arc, costs) * targets[label.target].offset_m / arc.length_m
                if _relax(space.arrival[label.target], arrives, parent, behind.origin):
                    horizon = _horizon(targets, space.arrival, ceiling, costs.beam)
            cost += _cost(arc, costs)
            estimate = cost + _potential(arc, towards, costs)
            if estimate < horizon and _relax(label, cost, parent, behind.origin):
                size = _push(space.queue, size, estimate, index)


@inlined
def _seed(
    arcs: ArcGraph,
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
    for origin, source in enumerate(sources):
        index, from_m, cost = np.uint32(source.arc), source.offset_m + 0.0, source.score - base
        for move in (AHEAD, TURNED):
            if cost == np.inf or (move == TURNED and cost > costs.beam):
                break
            arc, label = arcs.arc[index], space.label[index]
            if label.search != space.searches[0]:
                _blank(label, space.searches[0])
            per_m = _cost(arc, costs) / arc.length_m
            if label.target >= 0:
                arrives = cost + _same_arc_cost(
                    targets[label.target].offset_m - from_m, per_m, noise_m
                )
                _relax(space.arrival[label.target], arrives, move, origin)
            at_end = cost + per_m * (arc.length_m - from_m)
            if _relax(label, at_end, move, origin):
                size = _push(space.queue, size, at_end + _potential(arc, towards, costs), index)
            index, from_m = np.uint32(arc.reverse), arc.length_m - from_m
            cost += costs.u_turn + _entry(arc, arcs.arc[index], costs)
            cost += costs.second_u_turn * (source.move != AHEAD and source.before != RESUMED)
    return size


@inlined
def _horizon(targets: Records, arrival: Records, ceiling: float, beam: float) -> float:
    """Return the cost past which no path can better a target in the beam, or rival the best."""
    best, horizon = np.inf, 0.0
    for index, target in enumerate(targets):
        best = min(best, arrival[index].cost + target.emission)
    bound = min(best + beam, ceiling)
    for index, target in enumerate(targets):
        useful = max(arrival[index].cost, best + _RIVAL_MARGIN - target.emission)
        horizon = max(horizon, min(useful, bound - target.emission))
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
    return per_m * arc.length_m + costs.time * arc.time_m


@inlined
def _entry(came: Records, arc: Records, costs: TransitionCosts) -> float:
    return costs.wrong_way * ((arc.link < 0) & (came.link >= 0))


@inlined
def _turn(
    came: Records, arc: Records, index: Index, slot: int, costs: TransitionCosts, bend: Floats
) -> float:
    angle = np.uint8(arc.start_bearing - came.end_bearing)
    cost = costs.turn * bend[angle] * (came.n_onward > 2)
    cost += costs.banned_turn * ((came.banned >> min(slot, 8)) & (arc.link >= 0))
    return _entry(came, arc, costs) + (costs.u_turn if index == came.reverse else cost)


@inlined
def _same_arc_cost(ahead_m: float, per_m: float, noise_m: float) -> float:
    """Return the cost of moving along one arc. A move backwards can only be noise."""
    if ahead_m >= 0:
        return per_m * ahead_m
    return _SLIP_TAIL * math.log(1 + (ahead_m / noise_m) ** 2 / (4 * _SLIP_TAIL)) - per_m * ahead_m


@inlined
def _potential(arc: Records, towards: Goal, costs: TransitionCosts) -> float:
    lon, lat, east_m, nearest_m = towards
    straight_m = math.sqrt(((arc.lon - lon) * east_m) ** 2 + ((arc.lat - lat) * DEGREE_M) ** 2)
    return costs.potential * max(straight_m - nearest_m, 0.0)


@inlined
def _push(queue: Ints, size: int, estimate: float, arc: Index) -> int:
    """Add an arc and return the new size. A full queue takes no more, which ends the search."""
    if size == len(queue):
        return size
    item, hole = (np.int64(estimate * _COST_STEPS) << 32) | np.int64(arc), np.uint32(size)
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
