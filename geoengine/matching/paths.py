"""Viterbi backtracking, and a posterior for each observation from a max-product backward pass."""

import math

import numpy as np

from geoengine.jit import Index, Ints, Records, inlined, step
from geoengine.jit.dispatch import direct
from geoengine.matching.arcs import reverse_of
from geoengine.matching.candidates import rows_of
from geoengine.matching.transitions import RESTARTED, TURNED
from geoengine.matching.viterbi import Lattice

# One pass along one arc. It is a part of the arc at the ends of a path, and at a U-turn.
TRAVERSAL = np.dtype(
    [
        ("from_m", np.float64),
        ("to_m", np.float64),
        ("start_m", np.float64),  # along the path
        ("enter_s", np.float64),
        ("exit_s", np.float64),
        ("fix_gap_s", np.float64),
        ("arc", np.int32),
        ("link", np.int32),  # ~link where driven the wrong way
        ("turn", np.int32),  # onto it, in the vehicle's own graph, or -1
        ("at_junction", np.bool_),  # it ends at one
        ("violation", np.uint8),
    ],
    align=True,
)
PATH = np.dtype(
    [
        ("trip", np.int32),
        ("first_obs", np.int32),
        ("last_obs", np.int32),
        ("first_row", np.int32),  # of the traversals
        ("last_row", np.int32),
        ("first_estimate", np.int32),  # one for each fix on it
        ("n_estimates", np.int32),
    ]
)
WHOLE = 1 - 1e-5  # of a link, as the matcher keeps lengths in single precision
_TURNING_M = 25.0  # a U-turn this near the end of a road, or unseen for as long, was made there
_TURNING_M_S = 4.0
_DOUBT_FROM = 12.0  # a step of this cost is as likely to be wrong as right
_BLIND_S = 750.0  # and so is one this long: a few fixes say little of their own noise


@direct
@step
def read_paths(
    arcs: Records,
    params: Records,
    trips: Records,
    observations: Records,
    candidates: Records,
    lattice: Lattice,
    chain: Ints,
    paths: Records,
    traversals: Records,
) -> int:
    """Write the best paths of all trips, and where each observation lies. Return how many."""
    _backward_pass(trips, observations, candidates, lattice.rival[: lattice.used[1]])
    n_paths, n_rows = 0, 0
    for trip in range(len(trips)):
        size, last = 0, trips[trip].last_candidate
        while last >= 0:
            chain[size], last = last, candidates[last].before
            size += 1
        for position in range(size - 1, -1, -1):
            candidate = candidates[chain[position]]
            obs = observations[candidate.obs]
            if candidate.move == RESTARTED:
                path = paths[n_paths]
                path.trip, path.first_obs, path.first_row = trip, candidate.obs, n_rows
                n_rows = _add_traversal(arcs, traversals, n_rows, candidate.arc, 0.0, 0.0)
                n_paths += 1
            else:
                entered = lattice.path_arcs[candidate.first_arc :][: candidate.n_arcs]
                before = candidates[candidate.before]
                n_rows = _extend(arcs, traversals, n_rows, before, candidate, obs.wait_s, entered)
            paths[n_paths - 1].last_obs, paths[n_paths - 1].last_row = candidate.obs, n_rows - 1
            now, chain[size + position] = traversals[n_rows - 1], n_rows - 1
            obs.along_m = now.start_m + max(candidate.offset_m - now.from_m, 0.0)
            obs.off_m, obs.is_stray = abs(candidate.left_m), candidate.is_stray
        for position in range(size):
            earlier, later = min(position + 1, size - 1), max(position - 1, 0)
            nearby = traversals[chain[size + earlier] : chain[size + later] + 1]
            chosen, after = candidates[chain[position]], candidates[chain[later]]
            obs = observations[chosen.obs]
            odds = _weigh_rivals(arcs, obs, candidates, chosen, nearby, params)
            cost = max(_step_cost(candidates, chosen), _step_cost(candidates, after))
            odds += math.exp(min(cost - _DOUBT_FROM, 20.0) / 2)
            wait_s = max(obs.wait_s, observations[after.obs].wait_s)
            obs.on_path = 1 / (1 + odds + (obs.n_candidates > 2) * (wait_s / _BLIND_S) ** 2)
    return n_paths


@inlined
def _add_traversal(
    arcs: Records, traversals: Records, size: int, arc: Index, from_m: float, start_m: float
) -> int:
    new = traversals[size]
    new.arc, new.link, new.start_m = arc, arcs[arc].link, start_m
    new.from_m, new.to_m = from_m, arcs[arc].length_m
    new.at_junction = arcs[arc].n_onward > 2
    return size + 1


@inlined
def end_m(traversal: Records) -> float:
    """Return how far along its path a traversal ends."""
    return traversal.start_m + traversal.to_m - traversal.from_m


@inlined
def _extend(
    arcs: Records,
    traversals: Records,
    size: int,
    before: Records,
    candidate: Records,
    wait_s: float,
    entered: Ints,
) -> int:
    """Add the traversals that lead from one candidate to the next, and return the new count."""
    if candidate.move == TURNED:
        last, length_m = traversals[size - 1], traversals[size - 1].to_m
        turn_m = max(before.offset_m + 0.0, last.from_m)
        if candidate.n_arcs == 0:
            turn_m = max(turn_m, length_m - candidate.offset_m)
        if length_m - turn_m > _TURNING_M + _TURNING_M_S * wait_s:
            last.to_m = turn_m
        back = np.int32(reverse_of(arcs[last.arc]))
        size = _add_traversal(arcs, traversals, size, back, length_m - last.to_m, end_m(last))
    for row in range(len(entered) - 1, -1, -1):
        size = _add_traversal(
            arcs, traversals, size, entered[row], 0.0, end_m(traversals[size - 1])
        )
    return size


@inlined
def _backward_pass(
    trips: Records, observations: Records, candidates: Records, rivals: Records
) -> None:
    """Find, for each candidate, how much dearer the best path through it is."""
    for trip in trips:
        if trip.last_candidate >= 0:
            last = candidates[trip.last_candidate]
            for candidate in candidates[rows_of(observations[last.obs])]:
                candidate.slack = candidate.score - last.score
    row = len(rivals) - 1
    for index in range(len(observations) - 1, -1, -1):
        obs = observations[index]
        for candidate in candidates[rows_of(obs)]:
            if candidate.before >= 0 and candidate.slack < candidates[candidate.before].slack:
                candidates[candidate.before].slack = candidate.slack
        while row >= 0 and rivals[row].candidate >= obs.first_candidate:
            before, reached = candidates[rivals[row].before], candidates[rivals[row].candidate]
            slack = reached.slack + rivals[row].score - reached.score
            before.slack = slack if slack < before.slack else before.slack
            row -= 1


@inlined
def _weigh_rivals(
    arcs: Records,
    obs: Records,
    candidates: Records,
    chosen: Records,
    nearby: Records,
    params: Records,
) -> float:
    """Return the odds of the paths through other roads against the chosen, and note the best."""
    odds, least, obs.rival_link = 0.0, np.inf, -1
    for candidate in candidates[rows_of(obs)]:
        if candidate.slack < np.inf:
            is_elsewhere = True
            for traversal in nearby:
                is_elsewhere &= traversal.arc != candidate.arc
            if is_elsewhere:
                odds += math.exp(-candidate.slack / params.temperature)
                arc = arcs[candidate.arc]
                if candidate.slack < least and reverse_of(arc) != chosen.arc:
                    least, obs.rival_link = candidate.slack, arc.link ^ (arc.link >> 31)
    return odds


@inlined
def _step_cost(candidates: Records, candidate: Records) -> float:
    if candidate.move == RESTARTED or candidates[candidate.before].obs < candidate.obs - 1:
        return candidate.emission
    return candidate.score - candidates[candidate.before].score
