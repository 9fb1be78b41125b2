"""Rain gauges: a table's rows as each gauge's cumulative depth, with its faults set aside."""

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.conditions.slots import DAY_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

_MISSING_CODES = (999.0, 999.9, 999.99)  # possible as a day's total, but never meant as one
_STRAY_S = 366 * DAY_S  # one or two times this far from all others are mistyped


class Record(NamedTuple):
    """One gauge's usable periods, as running totals at the start and end of each."""

    time_s: Floats
    fallen: Floats  # mm/h times seconds
    known_s: Floats


class Gauges(NamedTuple):
    """The gauges of one table."""

    records: tuple[Record, ...]
    position: Floats | None  # (lon, lat) by gauge; None for one gauge, or without coordinates
    notes: tuple[str, ...]


def read_gauges(table: Any, timezone: str | None, name: str) -> Gauges:
    """Check a table such as `read_rain` gives. Impossible values become gaps, with a warning."""
    from geoengine.tables.periods import ends_at_clock_changes, period_lengths_s
    from geoengine.tables.rain import gauge_numbers, standard_rain
    from geoengine.tables.times import NAT, to_utc_ns

    table = standard_rain(table, timezone)
    if timezone is None and table["time"].dt.tz is None:
        raise InputError(f"{name}: its times have no zone; give timezone, such as network.timezone")
    timezone = timezone or "UTC"
    column = "rain_mm" if "rain_mm" in table else "rain_mm_h"
    values, gauge = table[column].to_numpy(np.float64, na_value=np.nan), gauge_numbers(table)
    wall = ends_at_clock_changes(table["time"], timezone, gauge)
    time_ns = to_utc_ns(wall, timezone, name=f"{name}: time", groups=gauge)
    _refuse_strays(table, time_ns, (time_ns == NAT) & wall.notna().to_numpy(), name)

    records, first_rows, impossible = [], [], np.zeros(len(table), bool)
    period_s = table.attrs.get("period_s")
    for rows in _rows_by_gauge(gauge, time_ns, values, table.index, name):
        if len(rows) == 1 and period_s is None:
            raise InputError(f"{name}: one row does not show how long its period is; give two")
        end_s = time_ns[rows] / 1e9
        length_s = period_lengths_s(end_s, period_s)
        mm_h = values[rows] * (1 if column == "rain_mm_h" else 3600 / length_s)
        impossible[rows] = impossible_rain(values[rows], mm_h, length_s)
        if (usable := ~impossible[rows] & ~np.isnan(mm_h)).any():
            records.append(record_of(end_s[usable], length_s[usable], mm_h[usable]))
            first_rows.append(rows[0])
    if not records:
        raise InputError(f"{name}: has no row with a time and a possible {column}")

    notes = []
    if impossible.any():
        row = int(impossible.argmax())
        notes.append(
            f"{name}: {impossible.sum():,} impossible value(s) of {column} are taken as "
            f"unknown, the first being {values[row]:g} at {table['time'].iloc[row]}"
        )
        warnings.warn(notes[0], stacklevel=5)
    position = None
    if len(records) > 1 and {"lon", "lat"} <= set(table):
        position = table[["lon", "lat"]].iloc[first_rows].to_numpy(np.float64, na_value=np.nan)
        if np.isnan(position).any():
            raise InputError(f"{name}: some gauges have no lon and lat; give all of them or none")
    return Gauges(tuple(records), position, tuple(notes))


def _refuse_strays(table: "pd.DataFrame", time_ns: Ints, is_stray: Bools, name: str) -> None:
    """Name a row whose time lies years from the rest, or beyond what nanoseconds can hold."""
    times = np.unique(time_ns[table["time"].notna().to_numpy() & ~is_stray])
    for run in np.split(times, np.flatnonzero(np.diff(times / 1e9) > _STRAY_S) + 1):
        if len(run) <= 2 and len(times) > 2 * len(run):
            is_stray = is_stray | np.isin(time_ns, run)
    if is_stray.any():
        row = int(is_stray.argmax())
        raise InputError(
            f"{name}: the time {table['time'].iloc[row]} (index {table.index[row]}) is over a "
            "year from the other rows; correct or remove it"
        )


def _rows_by_gauge(gauge: Ints, time_ns: Ints, values: Floats, index: Any, name: str) -> list[Ints]:
    """Sort each gauge's rows by time and drop repeats, refusing those that disagree."""
    rows = np.lexsort((values, time_ns, gauge))  # blanks come last
    rows = rows[time_ns[rows] > np.iinfo(np.int64).min]
    repeats = (np.diff(time_ns[rows]) == 0) & (np.diff(gauge[rows]) == 0)
    if len(clash := np.flatnonzero(repeats & (np.diff(values[rows]) > 0))):
        one, other = index[rows[clash[0]]], index[rows[clash[0] + 1]]
        raise InputError(
            f"{name}: rows {one} and {other} give different rain for one time; "
            "if they are different gauges, add a gauge_id column"
        )
    rows = np.delete(rows, np.flatnonzero(repeats) + 1)
    return np.split(rows, np.flatnonzero(np.diff(gauge[rows])) + 1) if len(rows) else []


def impossible_rain(values: Floats, mm_h: Floats, length_s: Floats) -> Bools:
    """Flag what is negative, a missing-value code, or past the world's records for its length."""
    record_mm_h = 422 * (length_s / 3600) ** -0.525  # the envelope of Jennings (1950)
    return (mm_h < 0) | (mm_h > record_mm_h) | np.isin(values, _MISSING_CODES)


def record_of(end_s: Floats, length_s: Floats, mm_h: Floats) -> Record:
    """Return the record of periods that do not overlap, given in order."""

    def running(amount: Floats) -> Floats:
        return np.repeat(np.append(0, np.cumsum(amount)), 2)[1:-1]

    time_s = np.column_stack([end_s - length_s, end_s]).ravel()
    return Record(time_s, running(mm_h * length_s), running(length_s))
