"""Turn a frame of traces into sorted arrays, setting aside the rows that cannot be used."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, kernel, read_only
from geoengine.matching import status
from geoengine.matching.arcs import FASTEST_M_S
from geoengine.matching.cleaning import Fixes
from geoengine.network.network import Network
from geoengine.tables.times import NAT, to_utc_ns

COLUMNS = (
    "vehicle_id", "time", "lon", "lat", "trip_id", "occupied", "speed_kph", "heading_deg",
    "accuracy_m", "valid",
)  # fmt: skip
_AWAY_FIXES = 3  # a trip id that returns after so many fixes of another starts a new run


class Runs(NamedTuple):
    """The usable rows, sorted into *runs*: one vehicle's fixes under one trip id, in time order."""

    fixes: Fixes
    row: Ints  # by fix: its position in the caller's frame
    occupied: Ints  # by fix
    first: Ints  # by run
    begins: Ints  # by run: why it starts
    statuses: Ints  # by row of the frame: why it is not among the fixes, or 0
    time_ns: Ints  # by row of the frame


def sort_fixes(network: Network, traces: pd.DataFrame) -> Runs:
    """Return the runs of a standard frame. Of two fixes at one time, the western comes first."""
    vehicle = _codes(traces["vehicle_id"])
    time_ns = read_only(to_utc_ns(traces["time"], network.timezone, name="time", groups=vehicle))
    lon, lat = _numbers(traces, "lon"), _numbers(traces, "lat")
    speed_m_s = _numbers(traces, "speed_kph") / 3.6
    statuses = np.zeros(len(traces), np.uint8)
    statuses[speed_m_s > FASTEST_M_S] = status.ABSURD_SPEED
    statuses[~((np.abs(lon) <= 360) & (np.abs(lat) <= 90))] = status.BAD_POSITION
    statuses[time_ns == NAT] = status.BAD_TIME
    statuses[vehicle < 0] = status.NO_VEHICLE
    if "valid" in traces:
        statuses[_numbers(traces, "valid") == 0] = status.INVALID

    row: Ints = np.flatnonzero(statuses == 0)
    trip = _codes(traces["trip_id"]) + 1 if "trip_id" in traces else np.zeros(len(traces), np.int64)
    if not _in_order(row, vehicle, time_ns, lon):
        row = row[np.argsort(vehicle[row], kind="stable")]
        if not _in_order(row, vehicle, time_ns, lon):
            row = row[np.lexsort((lon[row], time_ns[row], vehicle[row]))]
    row, first, begins = _group_runs(row, vehicle, trip, time_ns)

    occupied = np.zeros(len(row), np.int8)
    if "occupied" in traces:
        occupied[:] = np.nan_to_num(_numbers(traces, "occupied")[row], nan=-1)
    heading_deg, accuracy_m = _numbers(traces, "heading_deg"), _numbers(traces, "accuracy_m")
    west, _, east, _ = network.bounds
    fixes = _gather(row, time_ns, lon, lat, speed_m_s, heading_deg, accuracy_m, (west + east) / 2)
    return Runs(fixes, row, occupied, first, begins, statuses, time_ns)


def _numbers(traces: pd.DataFrame, column: str) -> Floats:
    if column not in traces:
        return read_only(np.full(len(traces), np.nan))
    return read_only(traces[column].to_numpy(np.float64, na_value=np.nan))


def _codes(ids: pd.Series) -> Ints:
    """Return a code for each id, in order of first appearance, with -1 for a missing one."""
    return pd.factorize(ids.array)[0].astype(np.int64)


@kernel
def _in_order(row: Ints, vehicle: Ints, time_ns: Ints, lon: Floats) -> bool:
    for index in range(1, len(row)):
        one, other = row[index - 1], row[index]
        if (vehicle[one], time_ns[one], lon[one]) > (vehicle[other], time_ns[other], lon[other]):
            return False
    return True


@kernel
def _group_runs(row: Ints, vehicle: Ints, trip: Ints, time_ns: Ints) -> tuple[Ints, Ints, Ints]:
    """Regroup rows in order of vehicle and time by run, as one vehicle's trips may overlap.

    Return the rows, the first of each run, and why each run begins.
    """
    latest = np.full(len(trip) + 2, -1)  # by trip id: the position of its latest fix
    run, begins = np.empty(len(row), np.int64), np.empty(len(row), np.int8)
    first = np.zeros(len(row) + 2, np.int64)
    n_runs, streak, vehicle_start = 0, 0, 0
    for index in range(len(row)):
        here, before = row[index], row[max(index - 1, 0)]
        if vehicle[here] != vehicle[before]:
            vehicle_start = index
        last, changes = latest[trip[here]], trip[here] != trip[before]
        if last < vehicle_start or (changes and streak >= _AWAY_FIXES):
            run[index] = n_runs
            begins[n_runs] = status.START if index == vehicle_start else status.NEW_TRIP
            n_runs += 1
        else:
            run[index] = run[last]
        streak = 1 if changes else streak + (time_ns[here] > time_ns[before])
        latest[trip[here]] = index
        first[run[index] + 2] += 1

    for index in range(n_runs):
        first[index + 2] += first[index + 1]
    grouped = np.empty(len(row), np.int64)
    for index in range(len(row)):
        grouped[first[run[index] + 1]] = row[index]
        first[run[index] + 1] += 1
    return grouped, first[: n_runs + 1], begins[:n_runs]


@kernel
def _gather(
    row: Ints,
    time_ns: Ints,
    lon: Floats,
    lat: Floats,
    speed_m_s: Floats,
    heading_deg: Floats,
    accuracy_m: Floats,
    middle_lon: float,
) -> Fixes:
    """Copy the rows out, with longitudes in the map's range and placeholders such as -1 as NaN."""
    out = np.empty((7, len(row)))
    fixes = Fixes(out[0], out[1], out[2], out[3], out[4], out[5], out[6])
    for fix, source in enumerate(row):
        fixes.time_s[fix] = time_ns[source] // 1000 / 1e6
        fixes.lon[fix] = lon[source] - 360 * np.rint((lon[source] - middle_lon) / 360)
        fixes.lat[fix] = lat[source]
        fixes.east_m[fix] = DEGREE_M * np.cos(np.radians(lat[source]))
        fixes.speed_m_s[fix] = speed_m_s[source] if speed_m_s[source] >= 0 else np.nan
        fixes.heading_deg[fix] = heading_deg[source] if 0 <= heading_deg[source] <= 360 else np.nan
        fixes.accuracy_m[fix] = accuracy_m[source] if accuracy_m[source] < 1e4 else np.nan
    return fixes
