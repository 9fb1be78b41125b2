"""Candidate search in the R-tree, and each candidate's emission cost."""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, Records, inlined, kernel
from geoengine.matching.arcs import ArcGraph
from geoengine.matching.cleaning import Fixes
from geoengine.matching.observations import FARTHEST_M, between_m, robust_sigma
from geoengine.matching.parameters import HmmParameters
from geoengine.network.arrays import Shapes, Tree
from geoengine.network.nearest import Found, links_near, new_found

CANDIDATE = np.dtype(
    [
        ("score", np.float64),  # the cost of the best path that ends here
        ("arc", np.int32),
        ("obs", np.int32),
        ("offset_m", np.float32),  # along the arc
        ("distance_m", np.float32),  # from the observation
        ("left_m", np.float32),  # how far the observation lies to the left
        ("east", np.float32),  # the direction of travel
        ("north", np.float32),
        ("emission", np.float32),  # the emission cost
        ("slack", np.float32),  # how much dearer than the best is the best whole path through here
        ("before", np.int32),  # the candidate before it on its best path
        ("first_arc", np.int32),  # the arcs entered since then, last first, in `Lattice.path_arcs`
        ("n_arcs", np.int32),
        ("move", np.int32),  # how it left that candidate
    ],
    align=True,
)
MOST_ROADS = 20
_LEAST_GUESS_M, _UNDERRATED = 4.0, 2.0
_NOISE_PER_NEAREST, _GUESS_WINDOW = 1.4, 8  # the radius follows the latest noise
_SPARSE_S = 8.0  # so sparse a fix gets a second, wider search rather than none
_LEAST_WEIGHT = 0.15
_LANE_M = 3.0
_MOVING_M_S = 2.0
_ACCURACY_SIGMAS = 1.5  # receivers report the radius that holds 68% of their fixes
_CROWDING_M = 40.0  # at this noise, the nearest road is only half as far as the true one


@kernel
def find_candidates(
    tree: Tree,
    shapes: Shapes,
    lanes: Ints,
    arcs: ArcGraph,
    fixes: Fixes,
    observations: Records,
    first_obs: Ints,
    noise: Records,
    params: HmmParameters,
) -> Records:
    """Return all candidates, and note in each observation its own, and its noise."""
    candidates = np.empty(2 * MOST_ROADS * len(observations), CANDIDATE)
    found, sample = new_found(MOST_ROADS), np.empty(len(observations))
    size = 0
    for trip, own in enumerate(noise):
        start, stop, first_candidate = first_obs[trip], first_obs[trip + 1], size
        heading = params.heading * _headings_are_real(fixes, observations, start, stop)
        prior_m = seen_m = max(own.total_m, _LEAST_GUESS_M)
        for attempt in range(2):  # once more, farther out, if the noise was underrated
            size, guess_m = first_candidate, prior_m
            for index in range(start, stop):
                obs = observations[index]
                is_sparse = observations[min(max(index, start + 1), stop - 1)].wait_s > _SPARSE_S
                noise_m = max(guess_m, _reported_m(fixes, obs))
                count = _roads_near(tree, shapes, obs, noise_m, is_sparse, params, found)
                obs.first_candidate, context = size, (index, index == start, heading)
                for road in range(count):
                    size = _add_road(
                        arcs, lanes, found, road, fixes, obs, context, params, candidates, size
                    )
                obs.n_candidates = size - obs.first_candidate
                if count and not attempt:
                    guess_m += (_NOISE_PER_NEAREST * obs.nearest_m - guess_m) / _GUESS_WINDOW
            seen_m = _seen_noise_m(observations[start:stop], sample)
            if seen_m < _UNDERRATED * prior_m:
                break
            prior_m = 1.3 * seen_m
        if not own.jitter_m >= 0:
            own.total_m = seen_m
        _score_distances(fixes, observations[start:stop], seen_m, own.jitter_m, params, candidates)
    return candidates[:size]


@inlined
def rows_of(obs: Records) -> slice:
    """Return where an observation's candidates are."""
    return slice(obs.first_candidate, obs.first_candidate + obs.n_candidates)


@inlined
def _roads_near(
    tree: Tree,
    shapes: Shapes,
    obs: Records,
    noise_m: float,
    is_sparse: bool,
    params: HmmParameters,
    found: Found,
) -> int:
    radius_m = min(params.radius_m + params.radius_sigmas * noise_m, FARTHEST_M)
    count = links_near(tree, shapes, obs.lon, obs.lat, radius_m, found)
    if is_sparse and not count:
        count = links_near(tree, shapes, obs.lon, obs.lat, 2 * radius_m, found)
    obs.nearest_m = found.distance_m[0] if count else np.inf
    return count


@inlined
def _seen_noise_m(observations: Records, sample: Floats) -> float:
    """Return the noise that the observations' distances from their nearest roads suggest."""
    count = 0
    for obs in observations:
        sample[count] = obs.nearest_m
        count += obs.n_candidates > 0
    seen_m = robust_sigma(sample, count)
    return seen_m * (1 + seen_m / _CROWDING_M)


@inlined
def _reported_m(fixes: Fixes, obs: Records) -> float:
    accuracy_m = fixes.accuracy_m[obs.first_fix + obs.n_fixes // 2]
    return accuracy_m / _ACCURACY_SIGMAS if accuracy_m > 0 else 0.0


@inlined
def _headings_are_real(fixes: Fixes, observations: Records, start: int, stop: int) -> bool:
    """Check headings against the direction of travel: some receivers always write 0."""
    agreement, count = 0.0, 0
    for index in range(start, stop - 1, 1 + (stop - start) // 16):
        here, there = observations[index], observations[index + 1]
        angle = math.radians(fixes.heading_deg[here.first_fix])
        if not math.isnan(angle) and between_m(here, there) > 0:
            east, north = (there.lon - here.lon) * here.east_m, (there.lat - here.lat) * DEGREE_M
            agreement += (east * math.sin(angle) + north * math.cos(angle)) / between_m(here, there)
            count += 1
    return count == 0 or agreement > 0.3 * count


@inlined
def _add_road(
    arcs: ArcGraph,
    lanes: Ints,
    found: Found,
    road: int,
    fixes: Fixes,
    obs: Records,
    context: tuple[int, bool, float],
    params: HmmParameters,
    candidates: Records,
    size: int,
) -> int:
    """Add a candidate for each direction of a road, scored on all but distance. Return the size.

    `context` is the observation's index, whether it starts a trip, and the weight of its heading.
    """
    index, starts_trip, heading = context
    link, offset_m = found.link[road], found.offset_m[road]
    forward = arcs.of_link[link]
    backward, length_m = arcs.arc[forward].reverse, arcs.arc[forward].length_m
    beyond = arcs.arc[backward if offset_m == 0 else forward]
    at_end = offset_m == 0 or offset_m >= length_m * (1 - 1e-6)
    if at_end and beyond.n_onward == 2 and _continues_nearer(arcs, beyond, found, road):
        return size

    fix = obs.first_fix + obs.n_fixes // 2
    speed_m_s, angle = fixes.speed_m_s[fix], math.radians(fixes.heading_deg[fix])
    left_m = found.east[road] * (obs.lat - found.lat[road]) * DEGREE_M
    left_m -= found.north[road] * (obs.lon - found.lon[road]) * obs.east_m
    along = 0.0
    if math.isnan(angle) or speed_m_s < _MOVING_M_S:
        heading = 0.0
    else:
        along = found.east[road] * math.sin(angle) + found.north[road] * math.cos(angle)
    for arc, sense in ((forward, 1.0), (backward, -1.0)):
        candidate = candidates[np.uint32(size)]
        candidate.arc, candidate.obs = arc, index
        candidate.offset_m = offset_m if sense > 0 else max(length_m - offset_m, 0.0)
        if at_end and candidate.offset_m < length_m / 2 and not starts_trip:
            continue  # the ends of the arcs that lead here stand for this place
        candidate.distance_m = max(
            found.distance_m[road] - _LANE_M / 2 * max(lanes[link] - 1, 0), 0
        )
        candidate.east, candidate.north = sense * found.east[road], sense * found.north[road]
        candidate.left_m = sense * left_m
        candidate.emission = heading * min(1 - sense * along, 1.5)
        if speed_m_s > arcs.top_speed_m_s[arc]:
            candidate.emission += params.speeding * (speed_m_s / arcs.top_speed_m_s[arc] - 1)
        if arcs.arc[arc].link < 0:
            candidate.emission += params.wrong_way_fix
        size += 1
    return size


@inlined
def _continues_nearer(arcs: ArcGraph, arriving: Records, found: Found, road: int) -> bool:
    """Return whether the road goes on, past a node that is no junction, to a nearer point."""
    onward = arcs.arc[arriving.first_onward + (arriving.first_onward == arriving.reverse)]
    one, other = onward.link, arcs.arc[onward.reverse].link
    for nearer in range(road):  # noqa: SIM110 (numba has no generators)
        if found.link[nearer] == one or found.link[nearer] == other:
            return True
    return False


@inlined
def _score_distances(
    fixes: Fixes,
    observations: Records,
    seen_m: float,
    jitter_m: float,
    params: HmmParameters,
    candidates: Records,
) -> None:
    """Settle the noise of one trip's observations, and add each candidate's distance cost."""
    drifts = max(1 - jitter_m / (seen_m + 1e-9), 0.0) if jitter_m >= 0 else 0.5
    independent_m = params.independent_m + drifts * params.drift_m
    for index, obs in enumerate(observations):
        variance = max(params.noise_gain * seen_m, _reported_m(fixes, obs)) ** 2
        if jitter_m > 0:
            variance = max(variance, jitter_m**2 / obs.n_fixes)
        variance += params.noise_floor_m**2
        obs.noise_m, obs.drifts = math.sqrt(variance), drifts
        spacing_m = between_m(obs, observations[index - 1]) if index else np.inf
        obs.weight = min(_LEAST_WEIGHT + spacing_m / independent_m, 1.0)
        scale = np.float32(1 / (params.tail * variance))
        for row in range(obs.first_candidate, obs.first_candidate + obs.n_candidates):
            candidate = candidates[np.uint32(row)]
            emission = math.log(np.float32(1) + scale * candidate.distance_m * candidate.distance_m)
            candidate.emission = obs.weight * (
                candidate.emission + (params.tail + 1) / 2 * emission
            )
