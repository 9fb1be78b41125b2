"""Viterbi backtracking, and a posterior for each observation from a max-product backward pass."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Records, inlined, kernel
from geoengine.matching.arcs import ArcGraph
from geoengine.matching.candidates import rows_of
from geoengine.matching.parameters import HmmParameters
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
        ("at_junction", np.bool_),  # it ends at one
    ],
    align=True,
)
PATH = np.dtype(
    [
        ("trip", np.int32),
        ("first_obs", np.int32),
        ("last_obs", np.int32),
        ("first_row", np.int32),
        ("last_row", np.int32),
    ]
)
_TURNING_M = 25.0  # a U-turn this near the end of a road, or unseen for as long, was made there
_TURNING_M_S = 4.0
_DOUBT_FROM = 12.0  # a step of this cost is as likely to be wrong as right
_BLIND_S = 750.0  # and so is one this long: a few fixes say little of their own noise


class DecodedPaths(NamedTuple):
    """The decoded paths, and where each observation lies on them."""

    path: Records
    traversal: Records
    along_m: Floats  # by observation: NaN where it was skipped
    off_m: Floats  # by observation: its distance from the path
    on_path: Floats  # by observation: the probability that the vehicle was on this path there


@kernel
def read_paths(
    arcs: ArcGraph,
    observations: Records,
    candidates: Records,
    lattice: Lattice,
    params: HmmParameters,
) -> DecodedPaths:
    """Return the best paths of all trips, in order."""
    _backward_pass(observations, candidates, lattice)
    path = np.empty(len(observations), PATH)
    traversal = np.empty(lattice.used[0] + 2 * len(observations), TRAVERSAL)
    along_m = np.full(len(observations), np.nan)
    off_m, on_path = np.empty(len(observations)), np.empty(len(observations))
    chain, row_of = np.empty(len(observations), np.int32), np.empty(len(observations), np.int32)
    n_paths, n_rows = 0, 0
    for trip, last in enumerate(lattice.last_candidate):
        size = 0
        while last >= 0:
            chain[size], last = last, candidates[last].before
            size += 1
        for position in range(size - 1, -1, -1):
            candidate = candidates[chain[position]]
            if candidate.move == RESTARTED:
                n_rows = _add_traversal(arcs, traversal, n_rows, candidate.arc, 0.0, 0.0)
                path[n_paths].trip, path[n_paths].first_obs = trip, candidate.obs
                path[n_paths].first_row = n_rows - 1
                n_paths += 1
            else:
                before, wait_s = candidates[candidate.before], observations[candidate.obs].wait_s
                n_rows = _extend(arcs, traversal, n_rows, before, candidate, wait_s, lattice)
            path[n_paths - 1].last_obs, path[n_paths - 1].last_row = candidate.obs, n_rows - 1
            now, row_of[position] = traversal[n_rows - 1], n_rows - 1
            along_m[candidate.obs] = now.start_m + max(candidate.offset_m - now.from_m, 0.0)
            off_m[candidate.obs] = abs(candidate.left_m)
        for position in range(size):
            nearby = traversal[
                row_of[min(position + 1, size - 1)] : row_of[max(position - 1, 0)] + 1
            ]
            candidate, after = candidates[chain[position]], candidates[chain[max(position - 1, 0)]]
            wait_s = max(observations[candidate.obs].wait_s, observations[after.obs].wait_s)
            odds = _odds_against(
                observations[candidate.obs], candidates, candidate, after, nearby, params
            )
            has_other_roads = observations[candidate.obs].n_candidates > 2
            on_path[candidate.obs] = 1 / (1 + odds + has_other_roads * (wait_s / _BLIND_S) ** 2)
    return DecodedPaths(path[:n_paths], traversal[:n_rows], along_m, off_m, on_path)


@inlined
def _add_traversal(
    arcs: ArcGraph, traversal: Records, size: int, arc: int, from_m: float, start_m: float
) -> int:
    new = traversal[size]
    new.arc, new.link, new.start_m = arc, arcs.arc[arc].link, start_m
    new.from_m, new.to_m = from_m, arcs.arc[arc].length_m
    new.at_junction = arcs.arc[arc].n_onward > 2
    return size + 1


@inlined
def end_m(traversal: Records) -> float:
    """Return how far along its path a traversal ends."""
    return traversal.start_m + traversal.to_m - traversal.from_m


@inlined
def _extend(
    arcs: ArcGraph,
    traversal: Records,
    size: int,
    before: Records,
    candidate: Records,
    wait_s: float,
    lattice: Lattice,
) -> int:
    """Add the traversals that lead from one candidate to the next, and return the new count."""
    if candidate.move == TURNED:
        last, length_m = traversal[size - 1], traversal[size - 1].to_m
        turn_m = max(before.offset_m, last.from_m)
        if candidate.n_arcs == 0:
            turn_m = max(turn_m, length_m - candidate.offset_m)
        if length_m - turn_m > _TURNING_M + _TURNING_M_S * wait_s:
            last.to_m = turn_m
        back = arcs.arc[last.arc].reverse
        size = _add_traversal(arcs, traversal, size, back, length_m - last.to_m, end_m(last))
    for row in range(candidate.first_arc + candidate.n_arcs - 1, candidate.first_arc - 1, -1):
        size = _add_traversal(
            arcs, traversal, size, lattice.path_arcs[row], 0.0, end_m(traversal[size - 1])
        )
    return size


@inlined
def _backward_pass(observations: Records, candidates: Records, lattice: Lattice) -> None:
    """Find, for each candidate, how much dearer the best path through it is."""
    for last in lattice.last_candidate:
        if last >= 0:
            obs = observations[candidates[last].obs]
            for candidate in candidates[rows_of(obs)]:
                candidate.slack = candidate.score - candidates[last].score
    row = lattice.used[1] - 1
    for index in range(len(observations) - 1, -1, -1):
        obs = observations[index]
        for candidate in candidates[rows_of(obs)]:
            if candidate.before >= 0 and candidate.slack < candidates[candidate.before].slack:
                candidates[candidate.before].slack = candidate.slack
        while row >= 0 and lattice.rival[row].candidate >= obs.first_candidate:
            rival = lattice.rival[row]
            slack = (
                candidates[rival.candidate].slack + rival.score - candidates[rival.candidate].score
            )
            if slack < candidates[rival.before].slack:
                candidates[rival.before].slack = slack
            row -= 1


@inlined
def _odds_against(
    obs: Records,
    candidates: Records,
    chosen: Records,
    after: Records,
    nearby: Records,
    params: HmmParameters,
) -> float:
    """Weigh the chosen path against those through the other roads, and against none."""
    odds = 0.0
    for candidate in candidates[rows_of(obs)]:
        if candidate.slack < np.inf:
            elsewhere = True
            for traversal in nearby:
                elsewhere &= traversal.arc != candidate.arc
            odds += math.exp(-candidate.slack / params.temperature) if elsewhere else 0.0
    cost = max(_step_cost(candidates, chosen), _step_cost(candidates, after))
    return odds + math.exp(min(cost - _DOUBT_FROM, 20.0) / 2)


@inlined
def _step_cost(candidates: Records, candidate: Records) -> float:
    if candidate.move == RESTARTED or candidates[candidate.before].obs < candidate.obs - 1:
        return candidate.emission
    return candidate.score - candidates[candidate.before].score
