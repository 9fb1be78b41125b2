"""Trace cleaning and trip segmentation: speed filter, gaps and stay-point detection."""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Ints, Records, inlined, step
from geoengine.jit.dispatch import direct
from geoengine.matching import status
from geoengine.matching.fixes import FASTEST_M_S, NO_SPLIT, between_m

# The stages fill this in as they go. A stop is one past the last.
TRIP = np.dtype(
    [
        ("step_s", np.float64),  # the usual one between its fixes; infinite if they have no times
        ("noise_m", np.float64),
        ("jitter_m", np.float64),  # the noise that changes from one fix to the next, or NaN
        ("first_fix", np.int32),
        ("stop_fix", np.int32),
        ("first_obs", np.int32),
        ("stop_obs", np.int32),
        ("pinned", np.int32),
        ("last_candidate", np.int32),  # where its best chain ends, or -1
    ]
)
LONGEST_STEP_S = 1800.0
_JUMP_SLACK_M = 150.0  # what noise alone may add to a step
_LONGEST_JUMP = 3  # fixes
_PARKED_M = 50.0
_GAP_STEPS = 3.0  # a gap is also this many usual steps


@direct
@step
def clean(
    fixes: Records, first: Ints, gap_s: float, parked_s: float, kept: Records, trips: Records
) -> int:
    """Mark what is wrong with some runs' fixes, and copy the rest. Return how many trips they make.

    A NaN `gap_s` means ten minutes, or three usual steps if that is longer. A kept fix's `row` is
    its position in `fixes`.
    """
    n_kept, n_trips = 0, 0
    for index in range(len(first) - 1):
        run, step_s = fixes[first[index] : first[index + 1]], np.inf
        if run[0].is_timed:
            step_s = _usual_step_s(run)
            usual_gap_s = min(max(_GAP_STEPS * step_s, LONGEST_STEP_S / _GAP_STEPS), LONGEST_STEP_S)
            _mark_repeats_and_jumps(run)
            _mark_splits(run, usual_gap_s if math.isnan(gap_s) else gap_s)
            _mark_parking(run, parked_s)
        else:
            _mark_splits(run, step_s)
        for row in range(first[index], first[index + 1]):
            fix = fixes[row]
            if fix.status != status.MATCHED:
                continue
            if fix.split != NO_SPLIT:
                trip = trips[n_trips]
                trip.first_fix, trip.step_s, trip.pinned = n_kept, step_s, fix.pinned
                n_trips += 1
            kept[n_kept] = fix
            kept[n_kept].row = row
            n_kept += 1
            trips[n_trips - 1].stop_fix = n_kept
    return n_trips


@inlined
def _too_far(earlier: Records, later: Records) -> bool:
    return between_m(earlier, later) > _JUMP_SLACK_M + FASTEST_M_S * (later.time_s - earlier.time_s)


@inlined
def _mark_repeats_and_jumps(run: Records) -> None:
    """Mark a repeated time, and a fix out of reach where the trace soon comes back in reach.

    A lasting jump is left to the decoder, which splits the path there.
    """
    good = run[0]
    for index in range(1, len(run)):
        fix = run[index]
        if fix.time_s == good.time_s:
            fix.status = status.DUPLICATE
        elif _too_far(good, fix):
            for later in run[index + 1 : index + 1 + _LONGEST_JUMP]:
                if between_m(good, later) < between_m(fix, later) and not _too_far(good, later):
                    fix.status = status.JUMP
        if fix.status == status.MATCHED:
            good = fix


@inlined
def _usual_step_s(run: Records) -> float:
    """Return the geometric mean of a sample of the steps."""
    logs, count = 0.0, 0
    for index in range(1, len(run), 1 + len(run) // 16):
        step_s = run[index].time_s - run[index - 1].time_s
        if 0 < step_s < LONGEST_STEP_S:
            logs, count = logs + math.log(step_s), count + 1
    return math.exp(logs / max(count, 1))


@inlined
def _mark_splits(run: Records, gap_s: float) -> None:
    good = run[0]
    for fix in run[1:]:
        if fix.status == status.MATCHED:
            if fix.occupied != good.occupied:
                fix.split = status.OCCUPANCY
            elif fix.time_s - good.time_s >= gap_s:
                fix.split = status.GAP
            good = fix


@inlined
def _mark_parking(run: Records, parked_s: float) -> None:
    """End a trip where the vehicle comes to stay near one spot, and start one as it leaves."""
    arrival = 0
    while arrival < len(run):
        last, lon, lat = _stay(run[arrival:])
        last += arrival
        if run[last].time_s - run[arrival].time_s >= parked_s:
            stopped, leaves = arrival, last
            if arrival > 0:
                stopped = _closest_approach(run, stopped, last, lon, lat)
            if last < len(run) - 1:
                leaves = _closest_approach(run, last, stopped, lon, lat)
            for fix in run[stopped + 1 : leaves]:
                fix.status = fix.status or status.PARKED
            if leaves > stopped:
                run[leaves].split = status.AFTER_PARKING
        arrival = last + 1
        while arrival < len(run) and run[arrival].status != status.MATCHED:
            arrival += 1


@inlined
def from_spot_m(fix: Records, lon: float, lat: float) -> float:
    """Return the straight distance from a fix to a position."""
    return math.sqrt(((fix.lon - lon) * fix.east_m) ** 2 + ((fix.lat - lat) * DEGREE_M) ** 2)


@inlined
def _stay(fixes: Records) -> tuple[int, float, float]:
    """Return the last fix that stays near the mean of those before it, and that mean."""
    last, count, strays = 0, 1, 0
    lon, lat = fixes[0].lon, fixes[0].lat
    for index in range(1, len(fixes)):
        fix = fixes[index]
        if fix.split != NO_SPLIT or strays > min(count // 2, _LONGEST_JUMP):
            break
        if fix.status != status.MATCHED:
            continue
        if from_spot_m(fix, lon, lat) > _PARKED_M:
            strays += 1
            continue
        last, count, strays = index, count + 1, 0
        lon, lat = lon + (fix.lon - lon) / count, lat + (fix.lat - lat) / count
    return last, lon, lat


@inlined
def _closest_approach(run: Records, index: int, limit: int, lon: float, lat: float) -> int:
    """Step towards the fix `limit` for as long as each is clearly nearer to the spot."""
    sense = 1 if limit >= index else -1
    for onward in range(index + sense, limit, sense):
        if run[onward].status == status.MATCHED:
            if from_spot_m(run[onward], lon, lat) > from_spot_m(run[index], lon, lat) - 1:
                break
            index = onward
    return index
