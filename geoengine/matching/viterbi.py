"""Score every state of the hidden Markov model, and find the best chain through each trip.

A state is reached in one of three ways, which compete on cost: by a path from the key before,
by a path from an earlier key that skips those between, or by starting a new path.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Ints, Records, inlined, step
from geoengine.matching.arcs import FASTEST_M_S, Arcs
from geoengine.matching.keys import between_m
from geoengine.matching.search import RESTARTED, RESUMED, TURNED, Prices, Space, price_step, search
from geoengine.matching.weights import Weights

# A way to reach `state` from `before` at the given score.
RIVAL = np.dtype([("score", np.float64), ("state", np.int32), ("before", np.int32)])
_LONGEST_OUTLIER, _MOST_SKIPPED = 3, 24  # keys
_OFF_ROAD_SHARE = 0.85  # of the cost of a skip: a long run of lost keys is a break, not outliers
_LEAST_LOSS = 0.6  # a key that adds little is still not lost for free
_NOISE_SIGMAS = 2.0  # how much of a path's length may be noise, when judging its speed


class Lattice(NamedTuple):
    """What decoding records beside the states themselves."""

    trail: Ints  # the arcs of the states' paths
    rival: Records
    used: Ints  # entries of `trail` and of `rival`; past their lengths, they were too small
    last_state: Ints  # by trip: where its best chain ends, or -1


def new_lattice(n_trips: int, size: int) -> Lattice:
    """Return an empty lattice with room for `size` arcs and rivals."""
    return Lattice(
        np.empty(size, np.int32),
        np.empty(size, RIVAL),
        np.zeros(2, np.int64),
        np.empty(n_trips, np.int32),
    )


@step
def decode(
    arcs: Arcs,
    keys: Records,
    first_key: Ints,
    states: Records,
    pinned: Ints,
    weights: Weights,
    space: Space,
    lattice: Lattice,
) -> None:
    """Score the states of every trip. A trip starts on its `pinned` arc, unless that is -1."""
    for trip in range(len(pinned)):
        start, stop = first_key[trip], first_key[trip + 1]
        # The cost of having no path yet, and of having ended one at the state `ended`.
        unstarted, resting, ended = 0.0, np.inf, -1
        for index in range(start, stop):
            key = keys[index]
            targets = states[key.first_state : key.first_state + key.n_states]
            prices = price_step(keys[max(index - 1, start)], key, weights)
            if unstarted <= resting + prices.split:
                _restart(arcs, targets, unstarted, -1, weights)
            else:
                _restart(arcs, targets, resting + prices.split, ended, weights)
            if index == start and pinned[trip] >= 0:
                _pin(targets, pinned[trip], prices.split)
                unstarted = prices.split  # a path is under way, so a later start is a split
            if key.n_states:
                _connect(arcs, keys, start, index, states, prices, weights, space, lattice)

            best, key.score = _prune(targets, prices.beam)
            key.in_doubt = best >= 0 and arcs.arc[targets[best].arc].link < 0
            off_road = _OFF_ROAD_SHARE * max(key.trust, _LEAST_LOSS) * prices.skip
            unstarted, resting = unstarted + off_road, resting + off_road
            if key.score < resting:
                resting, ended = key.score, key.first_state + best
        lattice.last_state[trip] = ended


@inlined
def _restart(arcs: Arcs, targets: Records, cost: float, before: int, weights: Weights) -> None:
    for target in targets:
        wrong_way = weights.wrong_way * (arcs.arc[target.arc].link < 0)
        target.score, target.slack = cost + wrong_way + target.misfit, np.inf
        target.before, target.move, target.n_arcs = before, RESTARTED, 0


@inlined
def _pin(targets: Records, arc: int, otherwise: float) -> None:
    for target in targets:
        if target.arc == arc:
            target.score, target.before = 0.0, RESUMED
        else:
            target.score += otherwise


@inlined
def _best(states: Records) -> tuple[int, float]:
    best, score = -1, np.inf
    for index, state in enumerate(states):
        if state.score < score:
            best, score = index, state.score
    return best, score


@inlined
def _prune(states: Records, beam: float) -> tuple[int, float]:
    """Drop the states outside the beam, and return the best and its score."""
    best, score = _best(states)
    for state in states:
        state.score = np.inf if state.score > score + beam else state.score
    return best, score


@inlined
def _connect(
    arcs: Arcs,
    keys: Records,
    start: int,
    index: int,
    states: Records,
    usual: Prices,
    weights: Weights,
    space: Space,
    lattice: Lattice,
) -> None:
    """Improve a key's states by paths from the key before, and from earlier ones if that pays."""
    key = keys[index]
    targets = states[key.first_state : key.first_state + key.n_states]
    to_beat, lost, strayed_m = _best(targets)[1], 0.0, 0.0
    for skipped in range(min(index - start, _MOST_SKIPPED + 1)):
        earlier, after = keys[np.uint32(index - 1 - skipped)], keys[np.uint32(index - skipped)]
        lost += usual.skip * (after.trust if skipped > _LONGEST_OUTLIER else skipped > 0)
        strayed_m += between_m(earlier, after)
        base, penalty = earlier.score, lost
        if base + penalty >= to_beat:
            if base < np.inf and base + penalty >= to_beat + usual.skip:
                break
            continue
        sources = states[earlier.first_state : earlier.first_state + earlier.n_states]
        prices = price_step(earlier, key, weights) if skipped else usual
        if skipped > _LONGEST_OUTLIER:  # the trace must follow the path, not go somewhere else
            penalty += (prices.length + prices.effort) * strayed_m - prices.straight
        zero = base + penalty - prices.straight  # the score of a path that costs nothing
        search(arcs, sources, targets, key, base, to_beat + prices.beam / 2 - zero, prices, space)

        cheapest = to_beat - zero
        for slot, target in enumerate(targets):
            cheapest = min(cheapest, space.arrival[slot].cost + target.misfit)
        for slot, target in enumerate(targets):
            arrival = space.arrival[slot]
            cost = arrival.cost + target.misfit
            if cost > cheapest + prices.beam or zero + cost >= target.score:
                continue
            first_arc, first_rival = lattice.used[0], lattice.used[1]
            source, ends = sources[arrival.origin], (earlier.first_state, key.first_state + slot)
            length_m, least_s, move = _walk_back(
                arcs, source, target, arrival, ends, space, lattice
            )
            score = zero + cost + _haste(earlier, key, length_m, least_s, prices)
            score += _swerve(source, target, key, length_m, weights)
            is_invented = skipped > 1 and length_m > weights.bridge * strayed_m
            if score >= target.score or is_invented:
                lattice.used[0], lattice.used[1] = first_arc, first_rival
                continue
            target.score, target.before = score, earlier.first_state + arrival.origin
            target.first_arc, target.n_arcs = first_arc, lattice.used[0] - first_arc
            target.move = move
            for rival in lattice.rival[first_rival : lattice.used[1]]:
                rival.score += score
        to_beat = _best(targets)[1]


@inlined
def _walk_back(
    arcs: Arcs,
    source: Records,
    target: Records,
    label: Records,
    ends: tuple[int, int],
    space: Space,
    lattice: Lattice,
) -> tuple[float, float, int]:
    """Note the arcs and rivals of a path. Return its length, its least time and its first move.

    `ends` holds the earlier key's first state, and the target's own number.
    """
    arc, to_m, length_m, least_s = target.arc, target.offset_m + 0.0, 0.0, 0.0
    while True:
        if label.rival >= 0:
            rival = lattice.rival[min(lattice.used[1], len(lattice.rival) - 1)]
            rival.score = max(label.rival_cost - label.cost, 0.0)
            rival.before, rival.state = ends[0] + label.rival, ends[1]
            lattice.used[1] += 1
        if label.parent < 0:
            break
        lattice.trail[min(lattice.used[0], len(lattice.trail) - 1)] = arc
        lattice.used[0] += 1
        length_m, least_s = length_m + to_m, least_s + to_m / arcs.top_speed_m_s[np.uint32(arc)]
        arc, label = label.parent, space.label[np.uint32(label.parent)]
        to_m = arcs.arc[np.uint32(arc)].length_m + 0.0
    to_m -= arcs.arc[arc].length_m - source.offset_m if label.parent == TURNED else source.offset_m
    return length_m + to_m, least_s + to_m / arcs.top_speed_m_s[arc], label.parent


@inlined
def _haste(
    earlier: Records, key: Records, length_m: float, least_s: float, prices: Prices
) -> float:
    """Return the cost of a path's speed, against its roads' and against the vehicle's own pace."""
    elapsed_s, sure_m = key.time_s - earlier.time_s, length_m - _NOISE_SIGMAS * key.noise_m
    if sure_m <= 0:
        return 0.0
    speed_m_s = sure_m / elapsed_s
    if speed_m_s > FASTEST_M_S:
        return np.inf
    speeding = max(speed_m_s * least_s / length_m - 1, 0.0)
    return prices.speeding * speeding + prices.hurry * min(max(speed_m_s / key.pace_m_s - 1, 0), 1)


@inlined
def _swerve(
    source: Records, target: Records, key: Records, length_m: float, weights: Weights
) -> float:
    """Return the cost of a change in the sideways error, which drifts slowly on the true road."""
    memory = key.drifts * weights.swerve_memory_m / (weights.swerve_memory_m + max(length_m, 0.0))
    straight = source.east * target.east + source.north * target.north
    change = (target.left_m - straight * source.left_m) / (weights.swerve_m + 0.6 * key.noise_m)
    return weights.swerve * memory * straight**2 * math.log(1 + change**2)
