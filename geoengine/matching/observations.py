"""The HMM's observations: each trip's noise, and its fixes merged to within that noise.

Fixes that lie within the noise of each other say no more about the path than their mean does.
Merging them makes dense traces quick, and keeps jitter at a standstill from looking like driving.
"""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, Records, inlined, kernel
from geoengine.matching.cleaning import Fixes
from geoengine.network.arrays import Shapes, Tree
from geoengine.network.nearest import Found, links_near, new_found

OBSERVATION = np.dtype(
    [
        ("lon", np.float64),
        ("lat", np.float64),
        ("time_s", np.float64),
        ("east_m", np.float64),
        ("wait_s", np.float64),  # since the last fix of the observation before
        ("score", np.float64),  # of its best candidate
        ("first_fix", np.int32),
        ("n_fixes", np.int32),
        ("first_candidate", np.int32),
        ("n_candidates", np.int32),
        ("nearest_m", np.float32),  # to any road; infinite where none is near
        ("noise_m", np.float32),
        ("drifts", np.float32),  # the share of its error that it has in common with its neighbours
        ("weight", np.float32),  # how much it adds to the evidence of the one before, up to 1
        ("peak_m_s", np.float32),  # the highest straight-line speed around it
        ("is_wrong_way", np.bool_),  # its best candidate drives the wrong way
    ],
    align=True,
)
NOISE = np.dtype([("total_m", np.float64), ("jitter_m", np.float64)])  # by trip

FARTHEST_M = 120.0  # a fix farther than this from any road says nothing about the noise
_DENSE_STEP_S = 3.5  # up to this, jitter can be told from acceleration
_MERGING_STEP_S, _USUAL_NOISE_M = 8.0, 8.0  # sparser trips have too few fixes to merge to probe
_LEAST_MERGE_M = 14.0
_MERGE_SIGMAS = 2.0
_JITTER_M_PER_S = 5.0  # each this much jitter is averaged over one more second
_PEAK_WINDOW, _LEAST_PEAK_M_S = 3, 5.0
_FEWEST_PROBES, _MOST_PROBES = 8, 64


@kernel
def estimate_noise(tree: Tree, shapes: Shapes, fixes: Fixes, first: Ints) -> Records:
    """Return each trip's total noise, and the part that changes from one fix to the next.

    Of sparse trips this is a first guess, which their candidates will correct.
    """
    noise = np.empty(len(first) - 1, NOISE)
    found, sample = new_found(1), np.empty(_MOST_PROBES)
    for trip in range(len(noise)):
        start, stop = first[trip], first[trip + 1]
        jitter_m = _jitter_m(fixes, start, stop, sample)
        off_road_m = _USUAL_NOISE_M
        if fixes.time_s[stop - 1] - fixes.time_s[start] < _MERGING_STEP_S * (stop - start):
            off_road_m = _off_road_m(tree, shapes, fixes, start, stop, found, sample)
        noise[trip].jitter_m, noise[trip].total_m = jitter_m, max(off_road_m, jitter_m)
    return noise


@inlined
def robust_sigma(sample: Floats, count: int) -> float:
    """Return the standard deviation behind a sample of absolute errors, ignoring wild ones."""
    limit, sigma = np.inf, 0.0
    for _ in range(3):
        total, kept = 0.0, 0
        for value in sample[:count]:
            if value <= limit:
                total, kept = total + value, kept + 1
        sigma = math.sqrt(math.pi / 2) * total / max(kept, 1)
        limit = 3 * sigma
    return sigma


@inlined
def _jitter_m(fixes: Fixes, start: int, stop: int, sample: Floats) -> float:
    """Measure how far fixes lie from the line between their neighbours, where steps are short."""
    count = 0
    for fix in range(start + 1, stop - 1, 1 + 2 * (stop - start) // len(sample)):
        before_s = fixes.time_s[fix] - fixes.time_s[fix - 1]
        after_s = fixes.time_s[fix + 1] - fixes.time_s[fix]
        if max(before_s, after_s) < _DENSE_STEP_S:
            share = before_s / (before_s + after_s)
            gain = math.sqrt(1 + share**2 + (1 - share) ** 2)
            for degrees, metres in ((fixes.lon, fixes.east_m[fix]), (fixes.lat, DEGREE_M)):
                expected = (1 - share) * degrees[fix - 1] + share * degrees[fix + 1]
                sample[count] = abs(degrees[fix] - expected) * metres / gain
                count += 1
    return robust_sigma(sample, count) if count >= _FEWEST_PROBES else np.nan


@inlined
def _off_road_m(
    tree: Tree, shapes: Shapes, fixes: Fixes, start: int, stop: int, found: Found, sample: Floats
) -> float:
    """Measure how far a sample of the fixes lies from the nearest road."""
    probes = min(max((stop - start) // 16, _FEWEST_PROBES), _MOST_PROBES, stop - start)
    count = 0
    for probe in range(probes):
        fix = start + (2 * probe + 1) * (stop - start) // (2 * probes)
        lon, lat = fixes.lon[fix], fixes.lat[fix]
        # Most fixes are close to a road, and a small search is much the quicker.
        for radius_m in (FARTHEST_M / 8, FARTHEST_M):
            if links_near(tree, shapes, lon, lat, radius_m, found):
                sample[count] = found.distance_m[0]
                count += 1
                break
    return robust_sigma(sample, count)


@kernel
def merge_fixes(fixes: Fixes, first: Ints, noise: Records) -> tuple[Records, Ints]:
    """Return the observations, and the first observation of each trip.

    The two ends of a trip get observations of their own, so that its path reaches them.
    """
    observations = np.empty(len(fixes.time_s), OBSERVATION)
    first_obs = np.zeros(len(first), np.int32)
    size = 0
    for trip in range(len(noise)):
        start, stop = first[trip], first[trip + 1]
        within_m = max(_LEAST_MERGE_M, _MERGE_SIGMAS * noise[trip].total_m)
        least_s = noise[trip].jitter_m / _JITTER_M_PER_S if noise[trip].jitter_m > 0 else 0.0
        ending = stop - 1
        while ending > start + 1 and fixes.time_s[stop - 1] - fixes.time_s[ending - 1] < least_s:
            ending -= 1
        fix = start
        while fix < stop:
            limit = ending if fix < ending else stop
            _merge(
                fixes, fix, limit, least_s, within_m if fix > start else -1.0, observations[size]
            )
            observations[size].wait_s = fixes.time_s[fix] - fixes.time_s[max(fix - 1, start)]
            fix += observations[size].n_fixes
            size += 1
        first_obs[trip + 1] = size
        _note_peak_speeds(observations[first_obs[trip] : size])
    return observations[:size], first_obs


@inlined
def _merge(
    fixes: Fixes, start: int, limit: int, least_s: float, within_m: float, obs: Records
) -> None:
    """Average fixes for `least_s`, and on for as long as they stay near their mean."""
    lon, lat, time_s, east_m = fixes.lon[start], fixes.lat[start], 0.0, fixes.east_m[start]
    count = 1
    for fix in range(start + 1, limit):
        d_lon, d_lat = fixes.lon[fix] - lon, fixes.lat[fix] - lat
        elapsed_s = fixes.time_s[fix] - fixes.time_s[start]
        away_m = math.sqrt((d_lon * east_m) ** 2 + (d_lat * DEGREE_M) ** 2)
        if elapsed_s >= least_s and away_m > within_m:
            break
        count += 1
        lon, lat, time_s = lon + d_lon / count, lat + d_lat / count, time_s + elapsed_s
    obs.lon, obs.lat, obs.east_m = lon, lat, east_m
    obs.time_s = fixes.time_s[start] + time_s / count
    obs.first_fix, obs.n_fixes, obs.is_wrong_way = start, count, False


@inlined
def _note_peak_speeds(observations: Records) -> None:
    for obs in observations:
        obs.peak_m_s = _LEAST_PEAK_M_S
    for index in range(1, len(observations)):
        one, other = observations[index - 1], observations[index]
        speed_m_s = between_m(one, other) / (other.time_s - one.time_s)
        for obs in observations[max(index - _PEAK_WINDOW, 0) : index + _PEAK_WINDOW + 1]:
            obs.peak_m_s = max(obs.peak_m_s, speed_m_s)


@inlined
def between_m(one: Records, other: Records) -> float:
    """Return the straight distance between two observations."""
    east = (one.lon - other.lon) * one.east_m
    return math.sqrt(east**2 + ((one.lat - other.lat) * DEGREE_M) ** 2)
