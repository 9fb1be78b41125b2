"""Trace cleaning and trip segmentation: speed filter, gaps and stay-point detection."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, inlined, kernel
from geoengine.matching import status
from geoengine.matching.arcs import FASTEST_M_S

_JUMP_SLACK_M = 150.0  # what noise alone may add to a step
_LONGEST_JUMP = 3  # fixes
_PARKED_M = 50.0
_GAP_STEPS = 3.0  # a gap is also this many usual steps
LONGEST_STEP_S = 1800.0
_NO_SPLIT = -1


class Fixes(NamedTuple):
    """Fixes in order of vehicle, trip and time. What was not reported is NaN."""

    time_s: Floats  # UTC
    lon: Floats
    lat: Floats
    east_m: Floats  # metres in a degree of longitude there
    speed_m_s: Floats
    heading_deg: Floats
    accuracy_m: Floats


class Limits(NamedTuple):
    """Where trips end. A NaN gap means ten minutes, or three usual steps if that is longer."""

    gap_s: float
    parked_s: float


@inlined
def apart_m(fixes: Fixes, one: int, other: int) -> float:
    """Return the distance between two fixes."""
    east = (fixes.lon[one] - fixes.lon[other]) * fixes.east_m[one]
    return math.sqrt(east**2 + ((fixes.lat[one] - fixes.lat[other]) * DEGREE_M) ** 2)


@kernel
def clean(
    fixes: Fixes, first: Ints, begins: Ints, occupied: Ints, limits: Limits
) -> tuple[Ints, Ints]:
    """Return each fix's status, and why a trip starts at it (negative where none does).

    Run ``i`` is fixes ``first[i]`` to ``first[i + 1]``, and starts for the reason ``begins[i]``.
    """
    statuses = np.zeros(len(fixes.time_s), np.uint8)
    split = np.full(len(fixes.time_s), _NO_SPLIT, np.int8)
    for run in range(len(first) - 1):
        start, stop = first[run], first[run + 1]
        _mark_repeats_and_jumps(fixes, start, stop, statuses)
        gap_s = _gap_s(fixes, start, stop) if math.isnan(limits.gap_s) else limits.gap_s
        _mark_splits(fixes, start, stop, begins[run], occupied, gap_s, statuses, split)
        _mark_parking(fixes, start, stop, limits.parked_s, statuses, split)
    return statuses, split


@inlined
def _too_far(fixes: Fixes, earlier: int, later: int) -> bool:
    reach_m = _JUMP_SLACK_M + FASTEST_M_S * (fixes.time_s[later] - fixes.time_s[earlier])
    return apart_m(fixes, earlier, later) > reach_m


@inlined
def _mark_repeats_and_jumps(fixes: Fixes, start: int, stop: int, statuses: Ints) -> None:
    """Mark a repeated time, and a fix out of reach where the trace soon comes back in reach.

    A lasting jump is left to the decoder, which splits the path there.
    """
    good = start
    for fix in range(start + 1, stop):
        if fixes.time_s[fix] == fixes.time_s[good]:
            statuses[fix] = status.DUPLICATE
            continue
        if _too_far(fixes, good, fix):
            for later in range(fix + 1, min(fix + 1 + _LONGEST_JUMP, stop)):
                nearer = apart_m(fixes, good, later) < apart_m(fixes, fix, later)
                if nearer and not _too_far(fixes, good, later):
                    statuses[fix] = status.JUMP
        if statuses[fix] == status.MATCHED:
            good = fix


@inlined
def _gap_s(fixes: Fixes, start: int, stop: int) -> float:
    """Return the longest step that is no gap; the usual step is a geometric mean of a sample."""
    logs, count = 0.0, 0
    for fix in range(start + 1, stop, 1 + (stop - start) // 16):
        step_s = fixes.time_s[fix] - fixes.time_s[fix - 1]
        if 0 < step_s < LONGEST_STEP_S:
            logs, count = logs + math.log(step_s), count + 1
    usual_s = math.exp(logs / max(count, 1))
    return min(max(_GAP_STEPS * usual_s, LONGEST_STEP_S / _GAP_STEPS), LONGEST_STEP_S)


@inlined
def _mark_splits(
    fixes: Fixes,
    start: int,
    stop: int,
    reason: int,
    occupied: Ints,
    gap_s: float,
    statuses: Ints,
    split: Ints,
) -> None:
    split[start], good = reason, start
    for fix in range(start + 1, stop):
        if statuses[fix] == status.MATCHED:
            if occupied[fix] != occupied[good]:
                split[fix] = status.OCCUPANCY
            elif fixes.time_s[fix] - fixes.time_s[good] >= gap_s:
                split[fix] = status.GAP
            good = fix


@inlined
def _mark_parking(
    fixes: Fixes, start: int, stop: int, parked_s: float, statuses: Ints, split: Ints
) -> None:
    """End a trip where the vehicle comes to stay near one spot, and start one as it leaves."""
    arrival = start
    while arrival < stop:
        last, lon, lat = _stay(fixes, arrival, stop, statuses, split)
        if fixes.time_s[last] - fixes.time_s[arrival] >= parked_s:
            stopped, leaves = arrival, last
            if arrival > start:
                stopped = _closest_approach(fixes, arrival, last, 1, lon, lat, statuses)
            if last < stop - 1:
                leaves = _closest_approach(fixes, last, stopped, -1, lon, lat, statuses)
            for fix in range(stopped + 1, leaves):
                statuses[fix] = statuses[fix] or status.PARKED
            if leaves > stopped:
                split[leaves] = status.AFTER_PARKING
        arrival = last + 1
        while arrival < stop and statuses[arrival] != status.MATCHED:
            arrival += 1


@inlined
def _from_spot_m(fixes: Fixes, fix: int, lon: float, lat: float) -> float:
    east = (fixes.lon[fix] - lon) * fixes.east_m[fix]
    return math.sqrt(east**2 + ((fixes.lat[fix] - lat) * DEGREE_M) ** 2)


@inlined
def _stay(
    fixes: Fixes, arrival: int, stop: int, statuses: Ints, split: Ints
) -> tuple[int, float, float]:
    """Return the last fix that stays near the mean of those since `arrival`, and that mean."""
    last, count, strays = arrival, 1, 0
    lon, lat = fixes.lon[arrival], fixes.lat[arrival]
    for fix in range(arrival + 1, stop):
        if split[fix] != _NO_SPLIT or strays > min(count // 2, _LONGEST_JUMP):
            break
        if statuses[fix] != status.MATCHED:
            continue
        if _from_spot_m(fixes, fix, lon, lat) > _PARKED_M:
            strays += 1
            continue
        last, count, strays = fix, count + 1, 0
        lon, lat = lon + (fixes.lon[fix] - lon) / count, lat + (fixes.lat[fix] - lat) / count
    return last, lon, lat


@inlined
def _closest_approach(
    fixes: Fixes, fix: int, limit: int, sense: int, lon: float, lat: float, statuses: Ints
) -> int:
    """Step through the fixes for as long as each is clearly nearer to the spot."""
    for onward in range(fix + sense, limit, sense):
        if statuses[onward] == status.MATCHED:
            if _from_spot_m(fixes, onward, lon, lat) > _from_spot_m(fixes, fix, lon, lat) - 1:
                break
            fix = onward
    return fix
