"""GPS fixes as records, checked and sorted into *runs*: one vehicle's fixes under one trip id."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, Records, inlined, step
from geoengine.jit.dispatch import direct
from geoengine.matching import status
from geoengine.network.network import Network

FIX = np.dtype(
    [
        ("time_s", np.float64),  # UTC
        ("lon", np.float64),  # in the map's own range
        ("lat", np.float64),
        ("east_m", np.float64),  # metres in a degree of longitude there
        ("speed_m_s", np.float32),  # NaN where it was not reported, like the next two
        ("heading_deg", np.float32),
        ("accuracy_m", np.float32),
        ("vehicle", np.int32),  # a code, or -1 for none
        ("trip", np.int32),  # a code, less than the number of fixes plus one
        ("row", np.int32),  # its position in the caller's input
        ("pinned", np.int32),  # the arc that a run from here must start on, or -1
        ("occupied", np.int8),  # -1 where it is not known
        ("status", np.uint8),
        ("split", np.int8),  # why a run or a trip starts here, or NO_SPLIT
        ("is_timed", np.bool_),  # otherwise `time_s` is made up
    ],
    align=True,
)
FASTEST_M_S = 250 / 3.6
NO_SPLIT = -1
_AWAY_FIXES = 3  # a trip id that returns after so many fixes of another starts a new run
_UNTIMED_M_S = 8.0  # fixes with no times are decoded as if driven at a town's pace


class Runs(NamedTuple):
    """The usable fixes, by run and then by time."""

    fixes: Records
    first: Ints  # by run


@inlined
def between_m(one: Records, other: Records) -> float:
    """Return the straight distance between two fixes, or two observations."""
    east = (one.lon - other.lon) * one.east_m
    return math.sqrt(east**2 + ((one.lat - other.lat) * DEGREE_M) ** 2)


def new_fixes(
    network: Network, time_s: ArrayLike, lon: Floats, lat: Floats, **others: ArrayLike
) -> Records:
    """Return fixes in the order given, each with the status that its own values earn it.

    `others` are further fields of `FIX`.
    """
    fixes = np.zeros(len(lon), FIX)
    unreported = {"speed_m_s": np.nan, "heading_deg": np.nan, "accuracy_m": np.nan, "occupied": -1}
    with np.errstate(over="ignore"):
        for name, values in (unreported | others | {"time_s": time_s}).items():
            fixes[name] = values
    fixes["lon"], fixes["lat"] = lon, lat
    west, _, east, _ = network.bounds
    _check(fixes, (west + east) / 2)
    return fixes


@direct
@step
def _check(fixes: Records, middle_lon: float) -> None:
    """Settle each fix's status, and turn placeholders such as -1 into NaN."""
    for row in range(len(fixes)):
        fix = fixes[row]
        if fix.status != status.MATCHED:
            pass
        elif fix.vehicle < 0:
            fix.status = status.NO_VEHICLE
        elif not (abs(fix.lon) <= 360 and abs(fix.lat) <= 90):
            fix.status = status.BAD_POSITION
        elif not abs(fix.time_s) < 9e9:
            fix.status = status.BAD_TIME
        elif fix.speed_m_s > FASTEST_M_S + 1e-4:
            fix.status = status.ABSURD_SPEED
        fix.row, fix.pinned, fix.is_timed = row, -1, True
        fix.lon -= 360 * np.rint((fix.lon - middle_lon) / 360)
        fix.east_m = DEGREE_M * math.cos(math.radians(fix.lat))
        fix.speed_m_s = fix.speed_m_s if fix.speed_m_s >= 0 else np.nan
        fix.heading_deg = fix.heading_deg if 0 <= fix.heading_deg <= 360 else np.nan
        fix.accuracy_m = fix.accuracy_m if fix.accuracy_m < 1e4 else np.nan


def sort_fixes(fixes: Records) -> Runs:
    """Return the runs of the usable fixes. Of two at one time, the western comes first."""
    if fixes["status"].any():
        fixes = fixes.take(np.flatnonzero(fixes["status"] == status.MATCHED))
    run, latest = np.empty(len(fixes), np.int64), np.empty(fixes["trip"].max(initial=0) + 1, int)
    if not _number_runs(fixes, latest, run):
        fixes = fixes.take(np.argsort(fixes["vehicle"], kind="stable"))
        if not _number_runs(fixes, latest, run):
            fixes = fixes.take(np.lexsort((fixes["lon"], fixes["time_s"], fixes["vehicle"])))
            _number_runs(fixes, latest, run)
    if (run[1:] < run[:-1]).any():
        fixes = fixes.take(np.argsort(run, kind="stable"))
    return _runs_of(fixes)


def sort_traces(fixes: Records) -> Runs:
    """Sort whole traces. A trip with no time, or with one throughout, keeps the order of its rows.

    Such a trip's fixes get their new status in `fixes`.
    """
    runs = sort_fixes(fixes)
    time_s, sizes = runs.fixes["time_s"], np.diff(runs.first)
    is_instant = (sizes > 1) & (time_s[runs.first[:-1]] == time_s[runs.first[1:] - 1])
    is_untimed = fixes["status"] == status.BAD_TIME
    if not (is_instant.any() or is_untimed.any()):
        return runs
    trip = fixes["vehicle"].astype(np.int64) << 32 | fixes["trip"]
    is_untimed &= ~np.isin(trip, trip[~np.isnan(fixes["time_s"])])
    is_untimed[runs.fixes["row"][np.repeat(is_instant, sizes)]] = True
    fixes["status"][is_untimed] = status.MATCHED
    rows = np.flatnonzero(is_untimed)
    untimed = fixes.take(rows[np.argsort(trip[rows], kind="stable")])
    timed = runs.fixes.take(np.flatnonzero(~np.repeat(is_instant, sizes)))
    return _runs_of(stack([timed, _paced(untimed)]))


def stack(arrays: list[Records]) -> Records:
    """Concatenate as bytes: numpy would copy records field by field."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def _runs_of(fixes: Records) -> Runs:
    return Runs(fixes, np.append(np.flatnonzero(fixes["split"] != NO_SPLIT), len(fixes)))


def _paced(fixes: Records) -> Records:
    """Make each trip a run, with the times of a steady pace."""
    new_vehicle, new_trip = (np.diff(fixes[name], prepend=-1) != 0 for name in ("vehicle", "trip"))
    fixes["split"] = np.select([new_vehicle, new_trip], [status.START, status.NEW_TRIP], NO_SPLIT)
    east, north = (np.diff(fixes[axis], prepend=fixes[axis][:1]) for axis in ("lon", "lat"))
    step_ms = 100 + np.hypot(east * fixes["east_m"], north * DEGREE_M) * 1000 // _UNTIMED_M_S
    clock_ms, first = np.cumsum(step_ms), _runs_of(fixes).first
    fixes["time_s"] = (clock_ms - np.repeat(clock_ms[first[:-1]], np.diff(first))) / 1000
    fixes["speed_m_s"], fixes["is_timed"] = np.nan, False
    return fixes


@direct
@step
def _number_runs(fixes: Records, latest: Ints, run: Ints) -> bool:
    """Give each fix its run, as one vehicle's trips may overlap. Fail if they are out of order.

    `latest` is space for the position of each trip id's latest fix.
    """
    for trip in range(len(latest)):
        latest[trip] = -1
    n_runs, streak, vehicle_start = 0, 0, 0
    for index in range(len(fixes)):
        fix, before = fixes[index], fixes[max(index - 1, 0)]
        if (before.vehicle, before.time_s, before.lon) > (fix.vehicle, fix.time_s, fix.lon):
            return False
        if fix.vehicle != before.vehicle:
            vehicle_start = index
        last, changes = latest[fix.trip], fix.trip != before.trip
        if last < vehicle_start or (changes and streak >= _AWAY_FIXES):
            fix.split = status.START if index == vehicle_start else status.NEW_TRIP
            run[index] = n_runs
            n_runs += 1
        else:
            fix.split, run[index] = NO_SPLIT, run[last]
        streak = 1 if changes else streak + (fix.time_s > before.time_s)
        latest[fix.trip] = index
    return True
