"""The HMM's observations: each trip's noise, and its fixes merged to within that noise.

Fixes that lie within the noise of each other say no more about the path than their mean does.
Merging them makes dense traces quick, and keeps jitter at a standstill from looking like driving.
"""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Records, inlined
from geoengine.matching.cleaning import from_spot_m
from geoengine.matching.fixes import between_m

OBSERVATION = np.dtype(
    [
        ("lon", np.float64),
        ("lat", np.float64),
        ("time_s", np.float64),
        ("east_m", np.float64),
        ("wait_s", np.float64),  # since the last fix of the one before
        ("score", np.float64),  # of its best candidate
        ("along_m", np.float64),  # its decoded path; NaN where it was skipped
        ("first_fix", np.int32),
        ("n_fixes", np.int32),
        ("row", np.int32),  # of its first fix, before cleaning
        ("first_candidate", np.int32),
        ("n_candidates", np.int32),
        ("rival_link", np.int32),  # its likeliest other road, or -1
        ("speed_m_s", np.float32),  # in a straight line: the lower of the steps before and after
        ("peak_m_s", np.float32),  # the highest of the steps around it
        ("silence", np.float32),  # how surely fixes are missing before it, up to 1
        ("nearest_m", np.float32),  # to a road; infinite where none is near, or a ferry is nearer
        ("reach_m", np.float32),  # a path that has come this near it may have arrived
        ("noise_m", np.float32),
        ("drifts", np.float32),  # the share of its error that it has in common with its neighbours
        ("weight", np.float32),  # how much it adds to the evidence of the one before, up to 1
        ("off_m", np.float32),  # from its decoded path
        ("on_path", np.float32),  # the probability that the vehicle was on that path here
        ("is_stray", np.bool_),  # that path is beyond the search radius here
        ("is_doubtful", np.bool_),  # the next step needs a wide beam
    ],
    align=True,
)
FEWEST_PROBES, MOST_PROBES = 8, 64
_DENSE_STEP_S = 3.5  # up to this, jitter can be told from acceleration
_LEAST_MERGE_M = 14.0
_MERGE_SIGMAS = 2.0
_JITTER_M_PER_S = 5.0  # each this much jitter is averaged over one more second
_PEAK_WINDOW, _LEAST_PEAK_M_S = 3, 5.0
_SILENT_FROM, _SILENT_BY = 2.0, 4.0  # usual steps


@inlined
def robust_sigma(sample: Floats) -> float:
    """Return the standard deviation behind a sample of absolute errors, ignoring wild ones."""
    limit, sigma = np.inf, 0.0
    for _ in range(3):
        total, kept = 0.0, 0
        for value in sample:
            if value <= limit:
                total, kept = total + value, kept + 1
        sigma = math.sqrt(math.pi / 2) * total / max(kept, 1)
        limit = 3 * sigma
    return sigma


@inlined
def jitter_m(fixes: Records, sample: Floats) -> float:
    """Measure how far fixes lie from the line between their neighbours, where steps are short."""
    count = 0
    for index in range(1, len(fixes) - 1, 1 + 2 * len(fixes) // MOST_PROBES):
        before, fix, after = fixes[index - 1], fixes[index], fixes[index + 1]
        before_s, after_s = fix.time_s - before.time_s, after.time_s - fix.time_s
        if max(before_s, after_s) < _DENSE_STEP_S:
            share = before_s / (before_s + after_s)
            gain = math.sqrt(1 + share**2 + (1 - share) ** 2)
            east = fix.lon - (1 - share) * before.lon - share * after.lon
            north = fix.lat - (1 - share) * before.lat - share * after.lat
            sample[count] = abs(east) * fix.east_m / gain
            sample[count + 1] = abs(north) * DEGREE_M / gain
            count += 2
    return robust_sigma(sample[:count]) if count >= FEWEST_PROBES else np.nan


@inlined
def merge_fixes(fixes: Records, trip: Records, observations: Records) -> int:
    """Write a trip's observations, and return how many they are.

    Its two ends get observations of their own, so that its path reaches them.
    """
    start, stop = trip.first_fix + 0, trip.stop_fix + 0
    within_m = max(_LEAST_MERGE_M, _MERGE_SIGMAS * trip.noise_m)
    least_s = trip.jitter_m / _JITTER_M_PER_S if trip.jitter_m > 0 else 0.0
    ending = stop - 1
    while ending > start + 1 and fixes[stop - 1].time_s - fixes[ending - 1].time_s < least_s:
        ending -= 1
    index, size = start, 0
    while index < stop:
        obs, limit = observations[size], ending if index < ending else stop
        _merge(fixes[index:limit], least_s, within_m if index > start else -1.0, obs)
        obs.first_fix, obs.row = index, fixes[index].row
        obs.wait_s = fixes[index].time_s - fixes[max(index - 1, start)].time_s
        silence = (obs.wait_s / trip.step_s - _SILENT_FROM) / (_SILENT_BY - _SILENT_FROM)
        obs.silence = min(max(silence, 0.0), 1.0)
        obs.speed_m_s, obs.peak_m_s = np.inf, _LEAST_PEAK_M_S if trip.step_s < np.inf else np.inf
        index, size = index + obs.n_fixes, size + 1
    _note_speeds(observations[:size])
    return size


@inlined
def _merge(fixes: Records, least_s: float, within_m: float, obs: Records) -> None:
    """Average the first fixes for `least_s`, and on for as long as they stay near their mean."""
    first = fixes[0]
    lon, lat, time_s, count = first.lon, first.lat, 0.0, 1
    for fix in fixes[1:]:
        elapsed_s = fix.time_s - first.time_s
        if elapsed_s >= least_s and from_spot_m(fix, lon, lat) > within_m:
            break
        count += 1
        lon, lat = lon + (fix.lon - lon) / count, lat + (fix.lat - lat) / count
        time_s += elapsed_s
    obs.lon, obs.lat, obs.east_m = lon, lat, first.east_m
    obs.time_s, obs.n_fixes = first.time_s + time_s / count, count
    obs.along_m, obs.is_doubtful = np.nan, False


@inlined
def _note_speeds(observations: Records) -> None:
    for index in range(1, len(observations)):
        one, other = observations[index - 1], observations[index]
        speed_m_s = np.float32(between_m(one, other) / (other.time_s - one.time_s))
        one.speed_m_s, other.speed_m_s = min(one.speed_m_s, speed_m_s), speed_m_s
        for obs in observations[max(index - _PEAK_WINDOW, 0) : index + _PEAK_WINDOW + 1]:
            obs.peak_m_s = max(obs.peak_m_s, speed_m_s)
