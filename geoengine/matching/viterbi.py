"""Viterbi decoding with a beam: the best chain of candidates through each trip.

A candidate is reached in one of three ways, which compete on cost: by a path from the observation
before, by a path from an earlier one that skips those between, or by starting a new path.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Ints, Records, inlined, step
from geoengine.jit.dispatch import direct
from geoengine.matching.arcs import PRICE, ArcGraph
from geoengine.matching.candidates import is_fast, rows_of
from geoengine.matching.drift import add_drifted, add_pinned
from geoengine.matching.fixes import FASTEST_M_S, between_m
from geoengine.matching.transitions import (
    RESTARTED,
    RESUMED,
    TURNED,
    SearchSpace,
    TransitionCosts,
    search,
    transition_costs,
)
from geoengine.network.arrays import Shapes

# A way to reach `candidate` from `before` at the given score.
RIVAL = np.dtype([("score", np.float64), ("candidate", np.int32), ("before", np.int32)])
_LONGEST_OUTLIER, _MOST_SKIPPED = 3, 24  # observations
_OFF_ROAD_SHARE = 0.85  # of the cost of a skip: a long run of them is a break, not outliers
_LEAST_LOSS = 0.6  # an observation that adds little is still not lost for free
_WIDE_BEAM_S = 8.0  # across a longer step, a beam wide enough for drift takes too long
_NOISE_SIGMAS = 2.0  # how much of a path's length may be noise, when judging its speed


class Lattice(NamedTuple):
    """What decoding records beside the candidates themselves."""

    path_arcs: Ints  # the arcs of the candidates' paths
    rival: Records
    used: Ints  # entries of `path_arcs` and of `rival`; past their lengths, they were too small


@direct
@step
def decode(
    shapes: Shapes,
    arcs: ArcGraph,
    params: Records,
    trips: Records,
    observations: Records,
    candidates: Records,
    space: SearchSpace,
    lattice: Lattice,
) -> None:
    """Score the candidates of every trip."""
    lattice.used[0], lattice.used[1] = 0, 0
    for trip in trips:
        own = observations[trip.first_obs : trip.stop_obs]
        # The cost of having no path yet, and of having ended one at the candidate `ended`.
        unstarted, resting, ended = 0.0, np.inf, -1
        for index in range(len(own)):
            earlier, obs = own[max(index - 1, 0)], own[index]
            if index == 0 and trip.pinned >= 0:
                add_pinned(shapes, arcs.arc, trip, obs, candidates)
            elif is_fast(obs):
                has_drifted = add_drifted(shapes, arcs.arc, earlier, obs, params, candidates)
                earlier.is_doubtful |= has_drifted and obs.wait_s < _WIDE_BEAM_S
            targets, costs = candidates[rows_of(obs)], transition_costs(earlier, obs, params)
            restart = min(unstarted, resting + costs.split)
            _restart(arcs.arc, targets, restart, ended if restart < unstarted else -1)
            if index == 0 and trip.pinned >= 0:
                _pin(targets, trip.pinned, costs.split)
                unstarted = costs.split  # a path is under way, so a later start is a split
            if obs.n_candidates:
                _connect(arcs, own[: index + 1], candidates, costs, params, space, lattice)

            best, obs.score = _prune(targets, costs.beam)
            obs.is_doubtful = best >= 0 and arcs.arc[targets[best].arc].link < 0
            off_road = _OFF_ROAD_SHARE * max(obs.weight + 0.0, _LEAST_LOSS) * costs.skip
            unstarted, resting = unstarted + off_road, resting + off_road
            # A road that the fixes strayed from, and never came back to, was not driven.
            if obs.score < resting and (not targets[best].is_stray or index == len(own) - 1):
                resting, ended = obs.score, obs.first_candidate + best
        trip.last_candidate = ended


@inlined
def _restart(arcs: Records, targets: Records, cost: float, before: int) -> None:
    for target in targets:
        price = np.inf if target.is_stray else arcs[target.arc].kind & PRICE
        target.score, target.slack = cost + price + target.emission, np.inf
        target.before, target.move, target.n_arcs = before, RESTARTED, 0


@inlined
def _pin(targets: Records, arc: int, otherwise: float) -> None:
    for target in targets:
        if target.arc == arc:
            target.score, target.before = 0.0, RESUMED
        else:
            target.score += otherwise


@inlined
def _best(candidates: Records) -> tuple[int, float]:
    best, score = -1, np.inf
    for index in range(len(candidates)):
        if candidates[index].score < score:
            best, score = index, candidates[index].score
    return best, score


@inlined
def _prune(candidates: Records, beam: float) -> tuple[int, float]:
    """Drop the candidates outside the beam, and return the best and its score."""
    best, score = _best(candidates)
    for candidate in candidates:
        candidate.score = np.inf if candidate.score > score + beam else candidate.score
    return best, score


@inlined
def _connect(
    arcs: ArcGraph,
    observations: Records,
    candidates: Records,
    usual: TransitionCosts,
    params: Records,
    space: SearchSpace,
    lattice: Lattice,
) -> None:
    """Improve the last observation's candidates by paths from the one before, or earlier ones."""
    index = len(observations) - 1
    obs = observations[index]
    targets = candidates[rows_of(obs)]
    to_beat, lost, strayed_m = _best(targets)[1], 0.0, 0.0
    for skipped in range(min(index, _MOST_SKIPPED + 1)):
        earlier = observations[np.uint32(index - 1 - skipped)]
        after = observations[np.uint32(index - skipped)]
        lost += usual.skip * (after.weight if skipped > _LONGEST_OUTLIER else skipped > 0)
        strayed_m += between_m(earlier, after)
        base, penalty = earlier.score, lost
        if base + penalty >= to_beat:
            if base < np.inf and base + penalty >= to_beat + usual.skip:
                break
            continue
        sources = candidates[rows_of(earlier)]
        costs = transition_costs(earlier, obs, params) if skipped else usual
        if skipped > _LONGEST_OUTLIER:  # the trace must follow the path, not go somewhere else
            penalty += (costs.length + costs.time) * strayed_m - costs.straight
        zero = base + penalty - costs.straight  # the score of a path that costs nothing
        search(arcs, sources, targets, obs, base, to_beat + costs.beam / 2 - zero, costs, space)

        cheapest = to_beat - zero
        for slot in range(len(targets)):
            cheapest = min(cheapest, space.arrival[slot].cost + targets[slot].emission + 0.0)
        for slot in range(len(targets)):
            target, arrival = targets[slot], space.arrival[slot]
            cost = arrival.cost + target.emission
            if cost > cheapest + costs.beam or zero + cost >= target.score:
                continue
            first_arc, first_rival = lattice.used[0], lattice.used[1]
            source = sources[arrival.origin]
            ends = earlier.first_candidate, obs.first_candidate + slot
            length_m, least_s, move = _backtrack(
                arcs.arc, source, target, arrival, ends, space.label, lattice
            )
            score = zero + cost + _speed_cost(earlier, obs, length_m, least_s, costs)
            score += _lateral_cost(source, target, obs, length_m, params)
            is_invented = skipped > 1 and length_m > params.bridge * strayed_m
            if score >= target.score or is_invented:
                lattice.used[0], lattice.used[1] = first_arc, first_rival
                continue
            target.score, target.before = score, earlier.first_candidate + arrival.origin
            target.first_arc, target.n_arcs = first_arc, lattice.used[0] - first_arc
            target.move = move
            for rival in lattice.rival[first_rival : lattice.used[1]]:
                rival.score += score
        to_beat = _best(targets)[1]


@inlined
def _backtrack(
    arcs: Records,
    source: Records,
    target: Records,
    label: Records,
    ends: tuple[int, int],
    labels: Records,
    lattice: Lattice,
) -> tuple[float, float, int]:
    """Note the arcs and rivals of a path. Return its length, its least time and its first move.

    `ends` holds the earlier observation's first candidate, and the target's own number.
    """
    arc, to_m, length_m, least_s = target.arc, target.offset_m + 0.0, 0.0, 0.0
    while True:
        if label.rival >= 0:
            rival = lattice.rival[min(lattice.used[1], len(lattice.rival) - 1)]
            rival.score = max(label.rival_cost - label.cost, 0.0)
            rival.before, rival.candidate = ends[0] + label.rival, ends[1]
            lattice.used[1] += 1
        if label.parent < 0:
            break
        lattice.path_arcs[min(lattice.used[0], len(lattice.path_arcs) - 1)] = arc
        lattice.used[0] += 1
        length_m, least_s = length_m + to_m, least_s + 3.6 * to_m / arcs[np.uint32(arc)].top_kph
        arc, label = label.parent, labels[np.uint32(label.parent)]
        to_m = arcs[np.uint32(arc)].length_m + 0.0
    to_m -= arcs[arc].length_m - source.offset_m if label.parent == TURNED else source.offset_m
    return length_m + to_m, least_s + 3.6 * to_m / arcs[arc].top_kph, label.parent


@inlined
def _speed_cost(
    earlier: Records, obs: Records, length_m: float, least_s: float, costs: TransitionCosts
) -> float:
    """Return the cost of a path's speed, against its roads' and against the vehicle's own pace."""
    elapsed_s, sure_m = obs.time_s - earlier.time_s, length_m - _NOISE_SIGMAS * obs.noise_m
    if sure_m <= 0:
        return 0.0
    speed_m_s = sure_m / elapsed_s
    if speed_m_s > FASTEST_M_S:
        return np.inf
    speeding = max(speed_m_s * least_s / length_m - 1, 0.0)
    jump = min(max(speed_m_s / obs.peak_m_s - 1, 0.0), 1.0)
    return costs.speeding * speeding + costs.speed_jump * jump


@inlined
def _lateral_cost(
    source: Records, target: Records, obs: Records, length_m: float, params: Records
) -> float:
    """Return the cost of a change in the sideways error, which drifts slowly on the true road."""
    if source.is_stray or target.is_stray:
        return 0.0
    memory = obs.drifts * params.lateral_memory_m / (params.lateral_memory_m + max(length_m, 0.0))
    straight = source.east * target.east + source.north * target.north
    change = (target.left_m - straight * source.left_m) / (params.lateral_m + 0.6 * obs.noise_m)
    return params.lateral * memory * straight**2 * math.log(1 + change**2)
