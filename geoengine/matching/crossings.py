"""Node crossing times, from a trapezoidal speed profile between each two fixes.

The vehicle is taken to change from its speed at the first fix to a cruising speed, and from that
to its speed at the second. If it stood still at one fix, as at a red light, the spare time was
spent standing there, and crossings are worked out from the other fix.
"""

import math
from typing import NamedTuple

from geoengine.jit import Records, inlined
from geoengine.matching.paths import end_m
from geoengine.matching.smoothing import speed_at

_ACCELERATION = 1.5  # m/s^2
_CREEP = 3.0  # times the speed that counts as standing
_SLOWEST = 0.4  # of the mean speed; a slower cruise would really be a stop at some unknown place


class SpeedProfile(NamedTuple):
    """How the stretch between two estimates was driven."""

    length_m: float
    start_m_s: float
    cruise_m_s: float
    end_m_s: float
    acceleration: float


@inlined
def time_crossings(traversals: Records, estimates: Records, standing_m_s: float) -> None:
    """Set each traversal's entry and exit times, and the longest step that they rest on."""
    row = 0
    traversals[0].enter_s, traversals[0].fix_gap_s = estimates[0].time_s, 0.0
    for index in range(len(estimates) - 1):
        one, other = estimates[index], estimates[index + 1]
        elapsed_s = other.time_s - one.time_s
        traversals[row].fix_gap_s = max(traversals[row].fix_gap_s, elapsed_s)
        is_last = index == len(estimates) - 2
        if row + 1 == len(traversals) or not (end_m(traversals[row]) < other.along_m or is_last):
            continue
        length_m = max(other.along_m - one.along_m, 1e-6)
        start_m_s, end_m_s = speed_at(estimates, index), speed_at(estimates, index + 1)
        profile, wait_s, stretch = _fit(length_m, elapsed_s, start_m_s, end_m_s, standing_m_s)
        while row + 1 < len(traversals) and (end_m(traversals[row]) < other.along_m or is_last):
            at_m = min(max(end_m(traversals[row]) - one.along_m, 0.0), length_m)
            crossed_s = one.time_s + min(wait_s + stretch * _seconds_to(profile, at_m), elapsed_s)
            traversals[row].exit_s = max(crossed_s, traversals[row].enter_s)
            traversals[row + 1].enter_s, traversals[row + 1].fix_gap_s = (
                traversals[row].exit_s,
                elapsed_s,
            )
            row += 1
    traversals[row].exit_s = estimates[-1].time_s


@inlined
def _fit(
    length_m: float, elapsed_s: float, start_m_s: float, end_m_s: float, standing_m_s: float
) -> tuple[SpeedProfile, float, float]:
    """Return a profile, the seconds stood before it starts, and the factor on its times."""
    cruise = mean_m_s = length_m / elapsed_s
    acceleration = max(  # enough to reach the end speed, and to cover the distance, in time
        _ACCELERATION,
        abs(end_m_s**2 - start_m_s**2) / (2 * length_m),
        abs(end_m_s - start_m_s) / elapsed_s,
        3 * (2 * mean_m_s - start_m_s - end_m_s) / elapsed_s,
    )
    for _ in range(4):  # Newton's method on the distance covered
        up, down = cruise - start_m_s, cruise - end_m_s
        covered_m = cruise * elapsed_s - (up * abs(up) + down * abs(down)) / (2 * acceleration)
        cruising_s = max(elapsed_s - (abs(up) + abs(down)) / acceleration, elapsed_s / 4)
        cruise += (length_m - covered_m) / cruising_s
        cruise = min(max(cruise, _SLOWEST * mean_m_s), 2 * mean_m_s)

    stood_before, stands_after = start_m_s < standing_m_s, end_m_s < standing_m_s
    if stood_before or stands_after:
        cruise = max(max(cruise, _CREEP * standing_m_s), max(start_m_s, end_m_s))
    profile = SpeedProfile(length_m, start_m_s, cruise, end_m_s, acceleration)
    driving_s = _seconds_to(profile, length_m)
    if driving_s > elapsed_s or not (stood_before or stands_after):
        return profile, 0.0, elapsed_s / driving_s
    return profile, (elapsed_s - driving_s) * stood_before / (stood_before + stands_after), 1.0


@inlined
def _seconds_to(profile: SpeedProfile, at_m: float) -> float:
    """Return the time to a point: up to cruising speed, on at that speed, and down to the last."""
    length_m, start, cruise, end, acceleration = profile
    first_m = abs(cruise**2 - start**2) / (2 * acceleration)
    last_m = abs(cruise**2 - end**2) / (2 * acceleration)
    fit = min(length_m / (first_m + last_m + 1e-9), 1.0)
    first_m, last_m = fit * first_m, fit * last_m
    cruising_m = min(max(at_m, first_m), length_m - last_m) - first_m
    return (
        _ramp_s(start, cruise, first_m, min(at_m, first_m))
        + cruising_m / cruise
        + _ramp_s(cruise, end, last_m, at_m - (length_m - last_m))
    )


@inlined
def _ramp_s(start: float, end: float, length_m: float, at_m: float) -> float:
    """Return the time to a point of a stretch over which speed changes evenly."""
    if at_m <= 0 or length_m <= 0:
        return 0.0
    reached = math.sqrt(max(start**2 + (end**2 - start**2) * at_m / length_m, 0.0))
    return 2 * at_m / (start + reached)
