"""Score every state of the hidden Markov model, and find the best chain through each trip.

A state is reached in one of three ways, which compete on cost: by a path from the key before,
by a path from an earlier key that skips those between, or by starting a new path.
"""

from typing import NamedTuple

import numpy as np

from geoengine.compiled import Ints, Records, inlined, step
from geoengine.matching.arcs import FASTEST_M_S, Arcs
from geoengine.matching.keys import between_m
from geoengine.matching.search import RESTARTED, TURNED, Prices, Space, price_step, search
from geoengine.matching.weights import Weights

# A way to reach `state` from `before` at the given score.
RIVAL = np.dtype([("score", np.float64), ("state", np.int32), ("before", np.int32)])
_LONGEST_OUTLIER, _MOST_SKIPPED = 3, 24  # keys
_OFF_ROAD_SHARE = 0.85  # of the cost of a skip: a long run of lost keys is a break, not outliers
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
            if key.n_states:
                _connect(arcs, keys, start, index, states, prices, weights, space, lattice)

            best, key.score = _prune(targets, prices.beam)
            unstarted += _OFF_ROAD_SHARE * key.trust * prices.skip
            resting += _OFF_ROAD_SHARE * key.trust * prices.skip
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
        target.score = 0.0 if target.arc == arc else target.score + otherwise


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
    """Improve one key's states by paths from the key before, and from earlier ones if it may pay."""
    key = keys[index]
    targets = states[key.first_state : key.first_state + key.n_states]
    to_beat, lost, strayed_m = _best(targets)[1], 0.0, 0.0
    for skipped in range(min(index - start, _MOST_SKIPPED + 1)):
        earlier, after = keys[np.uint32(index - 1 - skipped)], keys[np.uint32(index - skipped)]
        lost += after.trust * usual.skip * (skipped > 0)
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
            cost = space.arrival[slot].cost + target.misfit
            if cost <= cheapest + prices.beam and zero + cost < target.score:
                _accept(arcs, earlier, key, states, slot, zero + cost, prices, space, lattice)
        to_beat = _best(targets)[1]


@inlined
def _accept(
    arcs: Arcs,
    earlier: Records,
    key: Records,
    states: Records,
    slot: int,
    score: float,
    prices: Prices,
    space: Space,
    lattice: Lattice,
) -> None:
    """Walk the path to one state back, noting its arcs and rivals. Keep it if its speed allows."""
    state, label = states[key.first_state + slot], space.arrival[slot]
    first_arc, first_rival = lattice.used[0], lattice.used[1]
    before = earlier.first_state + label.origin
    arc, to_m, length_m, least_s = state.arc, state.offset_m + 0.0, 0.0, 0.0
    while True:
        if label.rival >= 0:
            lost_by = max(label.rival_cost - label.cost, 0.0)
            _note_rival(lattice, key.first_state + slot, earlier.first_state + label.rival, lost_by)
        if label.parent < 0:
            break
        lattice.trail[min(lattice.used[0], len(lattice.trail) - 1)] = arc
        lattice.used[0] += 1
        length_m, least_s = length_m + to_m, least_s + to_m / arcs.top_speed_m_s[arc]
        arc, label = label.parent, space.label[label.parent]
        to_m = arcs.arc[arc].length_m + 0.0
    from_m = states[before].offset_m + 0.0
    to_m -= arcs.arc[arc].length_m - from_m if label.parent == TURNED else from_m
    length_m, least_s = length_m + to_m, least_s + to_m / arcs.top_speed_m_s[arc]

    elapsed_s, sure_m = key.time_s - earlier.time_s, length_m - _NOISE_SIGMAS * key.noise_m
    if sure_m > 0:
        score += prices.speeding * max(least_s * sure_m / length_m / elapsed_s - 1, 0.0)
        score += prices.hurry * min(max(sure_m / elapsed_s / key.pace_m_s - 1, 0.0), 1.0)
    if score >= state.score or sure_m > FASTEST_M_S * elapsed_s:
        lattice.used[0], lattice.used[1] = first_arc, first_rival
        return
    state.score, state.before, state.move = score, before, label.parent
    state.first_arc, state.n_arcs = first_arc, lattice.used[0] - first_arc
    for rival in lattice.rival[first_rival : lattice.used[1]]:
        rival.score += score


@inlined
def _note_rival(lattice: Lattice, state: int, before: int, score: float) -> None:
    rival = lattice.rival[min(lattice.used[1], len(lattice.rival) - 1)]
    rival.score, rival.state, rival.before = score, state, before
    lattice.used[1] += 1
