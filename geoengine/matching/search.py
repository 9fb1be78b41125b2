"""One A* search from all the states of one key to all the states of a later key.

Path costs add up along a path, so a single search that starts from each state at its own score
does the work of a whole Viterbi transition matrix. Where paths from two states meet, the loser is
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
from geoengine.matching.arcs import Arcs, arcs_of
from geoengine.matching.candidates import MOST_ROADS
from geoengine.matching.keys import between_m
from geoengine.matching.weights import Weights
from geoengine.network.network import Network

LABEL = np.dtype(
    [
        ("search", np.int32),  # the label is blank unless this is the current search
        ("cost", np.float32),
        ("parent", np.int32),  # the arc before, or AHEAD or TURNED where the path starts
        ("rival_cost", np.float32),
        ("origin", np.int8),  # which state of the earlier key the path starts from
        ("rival", np.int8),
        ("target", np.int8),  # which state of the later key lies on this arc, or -1
        ("settled", np.bool_),
    ],
    align=True,
)
AHEAD, TURNED, RESTARTED = -1, -2, -3  # how a state is reached from the one before
RESUMED = -2  # in place of the state before, where a stream has given that out already
Aim = tuple[float, float, float, float]  # the later key: lon, lat, east_m and nearest_m

_QUEUE_SIZE = 1 << 16
_MOST_SEARCHES = 1 << 30  # in one space, so that the count cannot wrap
_SLIP_TAIL = 3.0
_RIVAL_MARGIN = 4.0  # dearer rivals hardly move the posterior
_COST_STEPS = 1024.0  # the queue orders costs to this fraction


class Space(NamedTuple):
    """What searches reuse."""

    label: Records  # by arc: the best path to its end
    arrival: Records  # by state of the later key: the best path to it
    queue: Ints  # a binary heap of (cost << 32 | arc)
    searches: Ints  # how many so far, as an array of one
    bend: Floats  # by 256ths of a circle; 1 at right angles, and a slight fork counts too


class Prices(NamedTuple):
    """The weights as they apply to one step."""

    length: float  # per metre
    effort: float
    wrong_length: float
    turn: float
    u_turn: float
    second_u_turn: float
    hurry: float
    speeding: float
    banned_turn: float
    wrong_way: float
    aim: float  # per metre of straight line still to go
    straight: float  # what the straight line costs, which every path is let off
    beam: float
    skip: float
    split: float


_IDLE: WeakKeyDictionary[Network, list[Space]] = WeakKeyDictionary()


@contextmanager
def borrowed_space(network: Network) -> Iterator[Space]:
    """Lend one thread a space to search in. Fresh memory would cost more than a short trace."""
    idle = _IDLE.setdefault(network, [])
    try:
        space = idle.pop()
    except IndexError:
        space = _new_space(arcs_of(network))
    yield space
    if space.searches[0] < _MOST_SEARCHES:
        idle.append(space)


def _new_space(arcs: Arcs) -> Space:
    return Space(
        label=np.zeros(len(arcs.arc), LABEL),
        arrival=np.zeros(2 * MOST_ROADS, LABEL),
        queue=np.empty(_QUEUE_SIZE, np.int64),
        searches=np.zeros(1, np.int32),
        bend=np.sqrt(1 - np.cos(np.arange(256) * np.pi / 128)),
    )


@inlined
def price_step(earlier: Records, later: Records, weights: Weights) -> Prices:
    """Return the prices between two keys."""
    straight_m = between_m(earlier, later)
    span_m = max(straight_m, weights.slow_m_s * later.wait_s)
    sparse = span_m / (span_m + weights.half_sparse_m)
    dense = 1 - sparse
    per_m = 1 / (weights.detour_m + weights.detour_share * span_m)
    time_share = dense * weights.dense_time_share + sparse * weights.sparse_time_share
    split = dense * weights.dense_split + sparse * weights.sparse_split
    turn = dense * weights.dense_turn + sparse * weights.sparse_turn
    u_turn = dense * weights.dense_u_turn + sparse * weights.sparse_u_turn
    # Wrong-way driving gets dearer as it goes on, so a new path beside it must stay in the beam.
    beam = dense * weights.dense_beam + sparse * weights.sparse_beam + split * earlier.in_doubt
    return Prices(
        per_m * (1 - time_share),
        per_m * time_share,
        per_m * weights.wrong_way_stretch,
        min(turn, per_m * weights.most_turn_m),
        min(u_turn, per_m * weights.most_u_turn_m),
        weights.second_u_turn,
        weights.hurry * dense**3,
        weights.speeding,
        weights.banned_turn,
        weights.wrong_way,
        per_m * (weights.dense_aim + sparse**3 * (weights.sparse_aim - weights.dense_aim)),
        per_m * straight_m,
        beam,
        weights.dense_skip + sparse**2 * (weights.sparse_skip - weights.dense_skip),
        split,
    )


@inlined
def search(
    arcs: Arcs,
    sources: Records,
    targets: Records,
    goal: Records,
    base: float,
    ceiling: float,
    prices: Prices,
    space: Space,
) -> None:
    """Fill `space.arrival` with the best path to each target, within the beam.

    Costs count from `base`, and leave out the target's misfit. Nothing dearer than `ceiling`,
    misfit included, is of interest.
    """
    space.searches[0] += 1
    now = space.searches[0]
    for number, target in enumerate(targets):
        _blank(space.arrival[number], now)
        _blank(space.label[np.uint32(target.arc)], now)
        space.label[np.uint32(target.arc)].target = number
    aim = (goal.lon - arcs.centre[0], goal.lat - arcs.centre[1], goal.east_m, goal.nearest_m)
    size = _seed(arcs, sources, targets, goal.noise_m, base, aim, prices, space)
    horizon = _horizon(targets, space.arrival, ceiling, prices.beam)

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
            turn = _turn(came, arc, index, slot, prices, space.bend)
            if turn > spare:
                continue
            cost = behind.cost + turn
            if label.search != now:
                _blank(label, now)
            if label.target >= 0 and cost < horizon:
                arrives = cost + _cost(arc, prices) * targets[label.target].offset_m / arc.length_m
                if _offer(space.arrival[label.target], arrives, parent, behind.origin):
                    horizon = _horizon(targets, space.arrival, ceiling, prices.beam)
            cost += _cost(arc, prices)
            estimate = cost + _still_to_go(arc, aim, prices)
            if estimate < horizon and _offer(label, cost, parent, behind.origin):
                size = _push(space.queue, size, estimate, index)


@inlined
def _seed(
    arcs: Arcs,
    sources: Records,
    targets: Records,
    noise_m: float,
    base: float,
    aim: Aim,
    prices: Prices,
    space: Space,
) -> int:
    """Queue the end of each source's arc, ahead and after a U-turn. Return the queue's size."""
    size = 0
    for origin, source in enumerate(sources):
        index, from_m, cost = np.uint32(source.arc), source.offset_m + 0.0, source.score - base
        for move in (AHEAD, TURNED):
            if cost == np.inf or (move == TURNED and cost > prices.beam):
                break
            arc, label = arcs.arc[index], space.label[index]
            if label.search != space.searches[0]:
                _blank(label, space.searches[0])
            per_m = _cost(arc, prices) / arc.length_m
            if label.target >= 0:
                arrives = cost + _slide(targets[label.target].offset_m - from_m, per_m, noise_m)
                _offer(space.arrival[label.target], arrives, move, origin)
            at_end = cost + per_m * (arc.length_m - from_m)
            if _offer(label, at_end, move, origin):
                size = _push(space.queue, size, at_end + _still_to_go(arc, aim, prices), index)
            index, from_m = np.uint32(arc.reverse), arc.length_m - from_m
            cost += prices.u_turn + _entry(arc, arcs.arc[index], prices)
            cost += prices.second_u_turn * (source.move != AHEAD and source.before != RESUMED)
    return size


@inlined
def _horizon(targets: Records, arrival: Records, ceiling: float, beam: float) -> float:
    """Return the cost past which no path can better a target in the beam, or rival the best."""
    best, horizon = np.inf, 0.0
    for index, target in enumerate(targets):
        best = min(best, arrival[index].cost + target.misfit)
    bound = min(best + beam, ceiling)
    for index, target in enumerate(targets):
        useful = max(arrival[index].cost, best + _RIVAL_MARGIN - target.misfit)
        horizon = max(horizon, min(useful, bound - target.misfit))
    return horizon


@inlined
def _blank(label: Records, now: int) -> None:
    label.search, label.cost, label.rival_cost = now, np.inf, np.inf
    label.origin, label.rival, label.target, label.settled = -1, -1, -1, False


@inlined
def _offer(label: Records, cost: float, parent: Index, origin: int) -> bool:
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
def _cost(arc: Records, prices: Prices) -> float:
    per_m = prices.length + prices.wrong_length * (arc.link < 0)
    return per_m * arc.length_m + prices.effort * arc.effort_m


@inlined
def _entry(came: Records, arc: Records, prices: Prices) -> float:
    return prices.wrong_way * ((arc.link < 0) & (came.link >= 0))


@inlined
def _turn(
    came: Records, arc: Records, index: Index, slot: int, prices: Prices, bend: Floats
) -> float:
    angle = np.uint8(arc.start_bearing - came.end_bearing)
    cost = prices.turn * bend[angle] * (came.n_onward > 2)
    cost += prices.banned_turn * ((came.banned >> min(slot, 8)) & (arc.link >= 0))
    return _entry(came, arc, prices) + (prices.u_turn if index == came.reverse else cost)


@inlined
def _slide(ahead_m: float, per_m: float, noise_m: float) -> float:
    """Return the cost of moving along one arc. A move backwards can only be noise."""
    if ahead_m >= 0:
        return per_m * ahead_m
    return _SLIP_TAIL * math.log(1 + (ahead_m / noise_m) ** 2 / (4 * _SLIP_TAIL)) - per_m * ahead_m


@inlined
def _still_to_go(arc: Records, aim: Aim, prices: Prices) -> float:
    lon, lat, east_m, nearest_m = aim
    straight_m = math.sqrt(((arc.lon - lon) * east_m) ** 2 + ((arc.lat - lat) * DEGREE_M) ** 2)
    return prices.aim * max(straight_m - nearest_m, 0.0)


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
