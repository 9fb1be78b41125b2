"""Read the best chains out of a decoded lattice, as paths with a posterior for each key."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Records, inlined, kernel
from geoengine.matching.arcs import Arcs
from geoengine.matching.search import RESTARTED, TURNED
from geoengine.matching.viterbi import Lattice
from geoengine.matching.weights import Weights

# One pass along one arc. It is a part of the arc at the ends of a path, and at a U-turn.
LEG = np.dtype(
    [
        ("from_m", np.float64),
        ("to_m", np.float64),
        ("start_m", np.float64),  # along the path
        ("enter_s", np.float64),
        ("exit_s", np.float64),
        ("fix_gap_s", np.float64),
        ("arc", np.int32),
        ("link", np.int32),  # ~link where driven the wrong way
        ("at_junction", np.bool_),  # it ends at one
    ],
    align=True,
)
PATH = np.dtype(
    [
        ("trip", np.int32),
        ("first_key", np.int32),
        ("last_key", np.int32),
        ("first_leg", np.int32),
        ("last_leg", np.int32),
    ]
)
_TURNING_M = 25.0  # a U-turn this near the end of a road, or unseen for as long, was made there
_TURNING_M_S = 4.0
_DOUBT_FROM = 12.0  # a step of this cost is as likely to be wrong as right
_BLIND_S = 750.0  # and so is one this long: a few fixes say little of their own noise


class Paths(NamedTuple):
    """The decoded paths, and where each key lies on them."""

    path: Records
    leg: Records
    along_m: Floats  # by key: NaN where it was skipped
    off_m: Floats  # by key: its distance from the path
    on_path: Floats  # by key: the probability that the vehicle was on this path there


@kernel
def read_paths(
    arcs: Arcs, keys: Records, states: Records, lattice: Lattice, weights: Weights
) -> Paths:
    """Return the best paths of all trips, in order."""
    _spread_slack(keys, states, lattice)
    path = np.empty(len(keys), PATH)
    leg = np.empty(lattice.used[0] + 2 * len(keys), LEG)
    along_m, off_m, on_path = np.full(len(keys), np.nan), np.empty(len(keys)), np.empty(len(keys))
    chain, leg_of = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    n_paths, n_legs = 0, 0
    for trip, last in enumerate(lattice.last_state):
        size = 0
        while last >= 0:
            chain[size], last = last, states[last].before
            size += 1
        for place in range(size - 1, -1, -1):
            state = states[chain[place]]
            if state.move == RESTARTED:
                n_legs = _add_leg(arcs, leg, n_legs, state.arc, 0.0, 0.0)
                path[n_paths].trip, path[n_paths].first_key = trip, state.key
                path[n_paths].first_leg = n_legs - 1
                n_paths += 1
            else:
                wait_s = keys[state.key].wait_s
                n_legs = _extend(arcs, leg, n_legs, states[state.before], state, wait_s, lattice)
            path[n_paths - 1].last_key, path[n_paths - 1].last_leg = state.key, n_legs - 1
            now, leg_of[place] = leg[n_legs - 1], n_legs - 1
            along_m[state.key] = now.start_m + max(state.offset_m - now.from_m, 0.0)
            off_m[state.key] = abs(state.left_m)
        for place in range(size):
            nearby = leg[leg_of[min(place + 1, size - 1)] : leg_of[max(place - 1, 0)] + 1]
            state, after = states[chain[place]], states[chain[max(place - 1, 0)]]
            wait_s = max(keys[state.key].wait_s, keys[after.key].wait_s)
            odds = _odds_against(keys[state.key], states, state, after, nearby, weights)
            has_other_roads = keys[state.key].n_states > 2
            on_path[state.key] = 1 / (1 + odds + has_other_roads * (wait_s / _BLIND_S) ** 2)
    return Paths(path[:n_paths], leg[:n_legs], along_m, off_m, on_path)


@inlined
def _add_leg(arcs: Arcs, leg: Records, size: int, arc: int, from_m: float, start_m: float) -> int:
    new = leg[size]
    new.arc, new.link, new.start_m = arc, arcs.arc[arc].link, start_m
    new.from_m, new.to_m = from_m, arcs.arc[arc].length_m
    new.at_junction = arcs.arc[arc].n_onward > 2
    return size + 1


@inlined
def end_m(leg: Records) -> float:
    """Return how far along its path a leg ends."""
    return leg.start_m + leg.to_m - leg.from_m


@inlined
def _extend(
    arcs: Arcs,
    leg: Records,
    size: int,
    before: Records,
    state: Records,
    wait_s: float,
    lattice: Lattice,
) -> int:
    """Add the legs that lead from one state to the next, and return the new count."""
    if state.move == TURNED:
        last, length_m = leg[size - 1], leg[size - 1].to_m
        turn_m = max(before.offset_m, last.from_m)
        if state.n_arcs == 0:
            turn_m = max(turn_m, length_m - state.offset_m)
        if length_m - turn_m > _TURNING_M + _TURNING_M_S * wait_s:
            last.to_m = turn_m
        back = arcs.arc[last.arc].reverse
        size = _add_leg(arcs, leg, size, back, length_m - last.to_m, end_m(last))
    for row in range(state.first_arc + state.n_arcs - 1, state.first_arc - 1, -1):
        size = _add_leg(arcs, leg, size, lattice.trail[row], 0.0, end_m(leg[size - 1]))
    return size


@inlined
def _spread_slack(keys: Records, states: Records, lattice: Lattice) -> None:
    """Work backwards to find, for each state, how much dearer the best path through it is."""
    for last in lattice.last_state:
        if last >= 0:
            key = keys[states[last].key]
            for state in states[key.first_state : key.first_state + key.n_states]:
                state.slack = state.score - states[last].score
    row = lattice.used[1] - 1
    for index in range(len(keys) - 1, -1, -1):
        key = keys[index]
        for state in states[key.first_state : key.first_state + key.n_states]:
            if state.before >= 0 and state.slack < states[state.before].slack:
                states[state.before].slack = state.slack
        while row >= 0 and lattice.rival[row].state >= key.first_state:
            rival = lattice.rival[row]
            slack = states[rival.state].slack + rival.score - states[rival.state].score
            if slack < states[rival.before].slack:
                states[rival.before].slack = slack
            row -= 1


@inlined
def _odds_against(
    key: Records,
    states: Records,
    chosen: Records,
    after: Records,
    nearby: Records,
    weights: Weights,
) -> float:
    """Weigh the chosen path against those through the key's other roads, and against none."""
    odds = 0.0
    for state in states[key.first_state : key.first_state + key.n_states]:
        if state.slack < np.inf:
            elsewhere = True
            for leg in nearby:
                elsewhere &= leg.arc != state.arc
            odds += math.exp(-state.slack / weights.temperature) if elsewhere else 0.0
    cost = max(_step_cost(states, chosen), _step_cost(states, after))
    return odds + math.exp(min(cost - _DOUBT_FROM, 20.0) / 2)


@inlined
def _step_cost(states: Records, state: Records) -> float:
    if state.move == RESTARTED or states[state.before].key < state.key - 1:
        return state.misfit
    return state.score - states[state.before].score
