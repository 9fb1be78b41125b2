"""Candidate search in the R-tree, and each candidate's emission cost."""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Records, inlined, step
from geoengine.jit.dispatch import direct
from geoengine.jit.intrinsics import prefetch
from geoengine.matching.arcs import FERRY, TUNNEL, ArcGraph, reverse_of
from geoengine.matching.fixes import between_m
from geoengine.matching.observations import (
    FEWEST_PROBES,
    MOST_PROBES,
    jitter_m,
    merge_fixes,
    robust_sigma,
)
from geoengine.network.arrays import Shapes, Tree
from geoengine.network.nearest import Found, links_near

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
        ("emission", np.float32),
        ("slack", np.float32),  # how much dearer than the best is the best whole path through here
        ("before", np.int32),  # the candidate before it on its best path
        ("first_arc", np.int32),  # the arcs entered since then, last first, in `Lattice.path_arcs`
        ("n_arcs", np.int32),
        ("move", np.int32),  # how it left that candidate
        ("is_stray", np.bool_),  # beyond the search radius, so that no path starts or breaks here
    ],
    align=True,
)
MOST_ROADS, _MOST_FERRIES = 20, 4
MOST_CANDIDATES = 2 * (MOST_ROADS + _MOST_FERRIES) + 1  # one is for `drift`
_FAST_M_S, _LONGEST_FAST_STEP_S = 14.0, 15.0

_FARTHEST_M = 120.0  # a fix farther than this from any road says nothing about the noise
_SPARSE_S, _USUAL_NOISE_M = 8.0, 8.0
_LEAST_GUESS_M, _UNDERRATED = 4.0, 2.0
_NOISE_PER_NEAREST, _GUESS_WINDOW = 1.4, 8  # the radius follows the latest noise
_LEAST_WEIGHT = 0.15
_LANE_M = 3.0
_MOVING_M_S = 2.0
_ACCURACY_SIGMAS = 1.5  # receivers report the radius that holds 68% of their fixes
_CROWDING_M = 40.0  # at this noise, the nearest road is only half as far as the true one
# A boat may stray from its line by a share of the crossing, within limits. That is scored as if a
# car were so many metres from its road, at the least and at the limit.
_BOAT_SHARE, _LEAST_BOAT_M, _MOST_BOAT_M = 0.3, 200.0, 5000.0
_BOAT_AS_M, _FAR_BOAT_AS_M = 10.0, 22.0


@direct
@step
def find_candidates(
    tree: Tree,
    ferries: Tree,
    shapes: Shapes,
    arcs: ArcGraph,
    params: Records,
    fixes: Records,
    trips: Records,
    found: Found,
    sample: Floats,
    observations: Records,
    candidates: Records,
) -> int:
    """Write each trip's noise, its observations and their candidates. Count the observations.

    Return -1 if the candidates do not fit.
    """
    n_observations, size = 0, 0
    for trip in trips:
        _guess_noise(tree, shapes, arcs, fixes[trip.first_fix : trip.stop_fix], found, sample, trip)
        trip.first_obs, first_candidate = n_observations, size
        n_observations += merge_fixes(fixes, trip, observations[n_observations:])
        trip.stop_obs, own = n_observations, observations[trip.first_obs : n_observations]
        heading = params.heading * _headings_are_real(fixes, own)
        prior_m = seen_m = max(trip.noise_m, _LEAST_GUESS_M)
        for attempt in range(2):  # once more, farther out, if the noise was underrated
            size, guess_m = first_candidate, prior_m
            for index in range(len(own)):
                if size + MOST_CANDIDATES > len(candidates):
                    return -1
                obs = own[index]
                fix = fixes[obs.first_fix + obs.n_fixes // 2]
                obs.noise_m = max(guess_m, _reported_m(fix))
                is_sparse = own[min(max(index, 1), len(own) - 1)].wait_s > _SPARSE_S
                obs.first_candidate, obs.n_candidates = size, 0
                context = (trip.first_obs + index, index == 0, heading)
                count = _roads_near(tree, shapes, arcs, obs, is_sparse, params, found)
                _add_roads(arcs, found, count, fix, obs, context, params, candidates)
                if len(ferries.link) and index:
                    count = _ferries_near(ferries, shapes, arcs, obs, candidates, found)
                    _add_roads(arcs, found, count, fix, obs, context, params, candidates)
                size += obs.n_candidates + (is_fast(obs) or index == 0)
                if obs.nearest_m < np.inf and not attempt:
                    guess_m += (_NOISE_PER_NEAREST * obs.nearest_m - guess_m) / _GUESS_WINDOW
            seen_m = _seen_noise_m(own, sample)
            if seen_m < _UNDERRATED * prior_m:
                break
            prior_m = 1.3 * seen_m
        if not trip.jitter_m >= 0:
            trip.noise_m = seen_m
        _score_distances(fixes, own, seen_m, trip.jitter_m, params, candidates)
    return n_observations


@inlined
def rows_of(obs: Records) -> slice:
    """Return where an observation's candidates are."""
    return slice(obs.first_candidate, obs.first_candidate + obs.n_candidates)


@inlined
def is_fast(obs: Records) -> bool:
    """Return whether an observation is of a vehicle that is seen too fast to leave its road."""
    return obs.speed_m_s > _FAST_M_S and 0 < obs.wait_s <= _LONGEST_FAST_STEP_S


@inlined
def ahead_m(earlier: Records, obs: Records, candidate: Records) -> float:
    """Return how far the step between two observations goes in a candidate's direction."""
    east_m, north_m = (obs.lon - earlier.lon) * obs.east_m, (obs.lat - earlier.lat) * DEGREE_M
    return east_m * candidate.east + north_m * candidate.north


@inlined
def keeps_pace(earlier: Records, obs: Records, candidate: Records) -> bool:
    """Return whether a step is fast along a candidate's road, and not just across it."""
    return ahead_m(earlier, obs, candidate) > _FAST_M_S * (obs.time_s - earlier.time_s)


@inlined
def stray_cost(obs: Records, distance_m: float, params: Records) -> float:
    """Return the most that a fast observation's distance costs: by time, not by number of fixes."""
    return params.stray * obs.wait_s * obs.n_fixes * (1 + distance_m / params.stray_m)


@inlined
def _is_ferry(arcs: ArcGraph, link: int) -> bool:
    return arcs.arc[arcs.of_link[link]].kind & FERRY > 0


@inlined
def _guess_noise(
    tree: Tree,
    shapes: Shapes,
    arcs: ArcGraph,
    fixes: Records,
    found: Found,
    sample: Floats,
    trip: Records,
) -> None:
    """Measure how far some of the fixes lie from a road. Sparse trips have too few to merge."""
    trip.jitter_m, trip.noise_m = jitter_m(fixes, sample), _USUAL_NOISE_M
    if fixes[-1].time_s - fixes[0].time_s < _SPARSE_S * len(fixes):
        probes, count = min(min(max(len(fixes) // 16, FEWEST_PROBES), MOST_PROBES), len(fixes)), 0
        for probe in range(probes):
            fix = fixes[(2 * probe + 1) * len(fixes) // (2 * probes)]
            # Most fixes are close to a road, and a small search is much the quicker.
            for radius_m in (_FARTHEST_M / 8, _FARTHEST_M / 3, _FARTHEST_M):
                if links_near(tree, shapes, fix.lon, fix.lat, radius_m, found):
                    sample[count] = found.distance_m[0]
                    count += not _is_ferry(arcs, found.link[0])
                    break
        trip.noise_m = robust_sigma(sample[:count])
    if trip.jitter_m > trip.noise_m:
        trip.noise_m = trip.jitter_m


@inlined
def _roads_near(
    tree: Tree,
    shapes: Shapes,
    arcs: ArcGraph,
    obs: Records,
    is_sparse: bool,
    params: Records,
    found: Found,
) -> int:
    """Find the roads within the radius. A sparse fix gets a wider search rather than none."""
    radius_m = min(params.radius_m + params.radius_sigmas * obs.noise_m, _FARTHEST_M)
    count = links_near(tree, shapes, obs.lon, obs.lat, radius_m, found)
    if is_sparse and not count:
        count = links_near(tree, shapes, obs.lon, obs.lat, 2 * radius_m, found)
    obs.reach_m = found.distance_m[0] if count else 0.0
    obs.nearest_m = obs.reach_m if count and not _is_ferry(arcs, found.link[0]) else np.inf
    return count


@inlined
def _boat_radius_m(arc: Records) -> float:
    return min(max(_BOAT_SHARE * arc.length_m, _LEAST_BOAT_M), _MOST_BOAT_M)


@inlined
def _ferries_near(
    ferries: Tree, shapes: Shapes, arcs: ArcGraph, obs: Records, candidates: Records, found: Found
) -> int:
    """Find the ferries that a boat may have strayed from. One to pass over gets link -1."""
    count = min(links_near(ferries, shapes, obs.lon, obs.lat, _MOST_BOAT_M, found), _MOST_FERRIES)
    for road in range(count):
        index = arcs.of_link[found.link[road]]
        arc = arcs.arc[index]
        is_near = found.distance_m[road] < _boat_radius_m(arc)
        is_wanted = is_near and 1 < found.offset_m[road] < arc.length_m - 1
        for candidate in candidates[rows_of(obs)]:
            is_wanted &= candidate.arc != index
        if not is_wanted:
            found.link[road] = -1
        elif obs.nearest_m > _FAR_BOAT_AS_M:
            obs.reach_m = max(found.distance_m[road], obs.reach_m)
    return -count


@inlined
def _seen_noise_m(observations: Records, sample: Floats) -> float:
    """Return the noise that the observations' distances from their nearest roads suggest."""
    count = 0
    for obs in observations:
        sample[count] = obs.nearest_m
        count += obs.nearest_m < np.inf
    seen_m = robust_sigma(sample[:count])
    return seen_m * (1 + seen_m / _CROWDING_M)


@inlined
def _reported_m(fix: Records) -> float:
    return fix.accuracy_m / _ACCURACY_SIGMAS if fix.accuracy_m > 0 else 0.0


@inlined
def _headings_are_real(fixes: Records, observations: Records) -> bool:
    """Check headings against the direction of travel: some receivers always write 0."""
    agreement, count = 0.0, 0
    for index in range(0, len(observations) - 1, 1 + len(observations) // 16):
        here, there = observations[index], observations[index + 1]
        angle, apart_m = math.radians(fixes[here.first_fix].heading_deg), between_m(here, there)
        if not math.isnan(angle) and apart_m > 0:
            east, north = (there.lon - here.lon) * here.east_m, (there.lat - here.lat) * DEGREE_M
            agreement += (east * math.sin(angle) + north * math.cos(angle)) / apart_m
            count += 1
    return count == 0 or agreement > 0.3 * count


@inlined
def _add_roads(
    arcs: ArcGraph,
    found: Found,
    count: int,
    fix: Records,
    obs: Records,
    context: tuple[int, bool, float],
    params: Records,
    candidates: Records,
) -> None:
    """Add a candidate for each direction of each road found, scored on all but its distance.

    A negative `count` is of stray ferries. `context` is the observation's index, whether it
    starts a trip, and the weight of its heading.
    """
    index, starts_trip, heading = context
    heading_east, heading_north = 0.0, 0.0
    if math.isnan(fix.heading_deg) or fix.speed_m_s < _MOVING_M_S:
        heading = 0.0
    else:
        angle = math.radians(fix.heading_deg)
        heading_east, heading_north = math.sin(angle), math.cos(angle)
    for link in found.link[: abs(count)]:
        prefetch(arcs.arc, arcs.of_link[max(link, 0)])
    for road in range(abs(count)):
        if found.link[road] < 0:
            continue
        number, offset_m = arcs.of_link[found.link[road]] + 0, found.offset_m[road]
        arc, east, north = arcs.arc[number], found.east[road], found.north[road]
        at_end = offset_m == 0 or offset_m >= arc.length_m * (1 - 1e-6)
        if at_end and _continues_nearer(arcs, arc, offset_m, found.link[:road]):
            continue
        distance_m = max(found.distance_m[road] - _LANE_M / 2 * max(arc.lanes - 1, 0), 0.0)
        left_m = east * (obs.lat - found.lat[road]) * DEGREE_M
        left_m -= north * (obs.lon - found.lon[road]) * obs.east_m
        if arc.kind & FERRY:
            share = distance_m / _boat_radius_m(arc)
            distance_m = min(distance_m, _BOAT_AS_M + share * (_FAR_BOAT_AS_M - _BOAT_AS_M))
            left_m = 0.0
        for _ in range(2):
            # At a node, the ends of the arcs that lead there stand for the place.
            if starts_trip or not at_end or offset_m > arc.length_m / 2:
                new = candidates[np.uint32(obs.first_candidate + obs.n_candidates)]
                new.arc, new.obs, new.offset_m, new.is_stray = number, index, offset_m, count < 0
                new.distance_m, new.left_m, new.east, new.north = distance_m, left_m, east, north
                turned = min(1 - east * heading_east - north * heading_north, 1.5)
                new.emission = heading * turned + _road_cost(arc, fix, params)
                obs.n_candidates += 1
            number, offset_m = reverse_of(arc), max(arc.length_m - offset_m, 0.0)
            arc, east, north, left_m = arcs.arc[number], -east, -north, -left_m


@inlined
def _road_cost(arc: Records, fix: Records, params: Records) -> float:
    """Return what it costs to get a fix, with its reported speed, from such a road."""
    speeding = 3.6 * fix.speed_m_s / arc.top_kph - 1
    cost = params.wrong_way_fix * (arc.link < 0) + params.tunnel_fix * (arc.kind & TUNNEL > 0)
    return cost + params.speeding * speeding if speeding > 0 else cost


@inlined
def _continues_nearer(arcs: ArcGraph, arc: Records, offset_m: float, nearer: Records) -> bool:
    """Return whether a road goes on from its end, past no junction, as one of some links."""
    arriving = arcs.arc[reverse_of(arc)] if offset_m == 0 else arc
    if arriving.n_onward != 2:
        return False
    onward = arcs.arc[arriving.first_onward + 1 - arriving.back]
    one, other, goes_on = onward.link, arcs.arc[reverse_of(onward)].link, False
    for link in nearer:
        goes_on |= (link == one) | (link == other)
    return goes_on


@inlined
def _score_distances(
    fixes: Records,
    observations: Records,
    seen_m: float,
    jitter_m: float,
    params: Records,
    candidates: Records,
) -> None:
    """Settle the noise of one trip's observations, and add each candidate's distance cost."""
    drifts = max(1 - jitter_m / (seen_m + 1e-9), 0.0) if jitter_m >= 0 else 0.5
    independent_m = params.independent_m + drifts * params.drift_m
    for index in range(len(observations)):
        obs = observations[index]
        reported_m = _reported_m(fixes[obs.first_fix + obs.n_fixes // 2])
        variance = max(params.noise_gain * seen_m, reported_m) ** 2
        if jitter_m > 0:
            variance = max(variance, jitter_m**2 / obs.n_fixes)
        variance += params.noise_floor_m**2
        obs.noise_m, obs.drifts = math.sqrt(variance), drifts
        spacing_m = between_m(obs, observations[index - 1]) if index else np.inf
        obs.weight = min(_LEAST_WEIGHT + spacing_m / independent_m, 1.0)
        scale = np.float32(1 / (params.tail * variance))
        for candidate in candidates[rows_of(obs)]:
            cost = math.log(np.float32(1) + scale * candidate.distance_m * candidate.distance_m)
            cost *= obs.weight * (params.tail + 1) / 2
            if is_fast(obs) and keeps_pace(observations[index - 1], obs, candidate):
                cost = min(cost, stray_cost(obs, candidate.distance_m, params))
            candidate.emission = obs.weight * candidate.emission + cost
