"""Readings as arrays of time by detector, on an even clock. NaN is missing."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geoengine.conditions.calendar import Calendar, weekdays
from geoengine.conditions.slots import DAY_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.tables.moment import to_moment, zone
from geoengine.tables.readings import QUANTITIES, STATES, usual_step_s
from geoengine.tables.times import NAT, from_utc_ns, to_utc_ns

MOST_DETECTORS, MOST_CELLS = 10_000, 100_000_000


@dataclass(frozen=True)
class Clock:
    """Evenly spaced times, each the start of a period.

    With a `timezone`, seconds count from 1970 in UTC. With none they are read off a wall clock.
    """

    start_s: int
    period_s: int
    count: int
    timezone: str | None
    calendar: Calendar = field(default_factory=Calendar, repr=False)

    @property
    def per_day(self) -> int:
        """How many slots a day has."""
        return -(-DAY_S // self.period_s)

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        """Each row's time."""
        seconds = self.start_s + self.period_s * np.arange(self.count)
        times = from_utc_ns(seconds * 10**9, self.timezone or "UTC").as_unit("us")
        return times if self.timezone else times.tz_localize(None)

    @cached_property
    def day(self) -> Ints:
        """Each row's local date, in days since 1970."""
        return self._wall_s // DAY_S

    @cached_property
    def slot(self) -> Ints:
        """Each row's slot of the local day."""
        return self._wall_s % DAY_S // self.period_s

    @cached_property
    def day_type(self) -> Ints:
        """Each row's day type by the calendar: 0 to 4 are worked, and 6 includes holidays."""
        return self.calendar.day_types(self.day)

    def part(self, first: int, stop: int) -> "Clock":
        """Return the clock of some rows, which may lie beyond either end."""
        return replace(self, start_s=self.start_s + first * self.period_s, count=stop - first)

    def anchored(self, timezone: str, near_s: float) -> "Clock":
        """Return this clock in UTC seconds. A wall clock is read as `timezone` is at `near_s`."""
        if self.timezone:
            return self
        offset = datetime.fromtimestamp(near_s, zone(timezone)).utcoffset() or timedelta()
        return replace(self, start_s=self.start_s - int(offset.total_seconds()), timezone=timezone)

    def rows_before(self, moment: Any, name: str) -> float:
        """Return how many periods lie between the first row and a caller's time."""
        if self.timezone:
            seconds = to_moment(moment, self.timezone, name=name).timestamp()
        elif to_moment(moment, "UTC", name=name) == to_moment(moment, "Etc/GMT+1", name=name):
            raise InputError(f"{name}: has a zone, but the readings have none; give timezone=")
        else:
            seconds = to_moment(moment, "UTC", name=name).timestamp()
        return (seconds - self.start_s) / self.period_s

    @cached_property
    def _wall_s(self) -> Ints:
        return self.times.tz_localize(None).as_unit("s").asi8


class Panel(NamedTuple):
    """What the detectors reported. Every array is (rows of the clock, detectors)."""

    clock: Clock
    values: dict[str, Floats]  # float64 by quantity
    flags: Ints  # uint8 index into `flags.FLAGS`
    states: Ints | None  # int8 index into STATES, or -1
    in_service: Bools  # by row: false at hours and on weekdays that the table never covers

    def part(self, first: int, stop: int) -> "Panel":
        """Return some of the rows."""
        rows = slice(first, stop)
        return Panel(
            self.clock.part(first, stop),
            {name: values[rows] for name, values in self.values.items()},
            self.flags[rows],
            None if self.states is None else self.states[rows],
            self.in_service[rows],
        )


def rows_of(values: Floats, first: int, stop: int) -> Floats:
    """Return rows as float32, with NaN for those beyond either end."""
    rows = np.full((stop - first, values.shape[1]), np.nan, np.float32)
    low, high = np.clip([first, stop], 0, len(values))
    if high > low:
        rows[low - first : high - first] = values[low:high]
    return rows


def lay_out(
    readings: pd.DataFrame, column: Ints, ids: pd.Index, timezone: str | None, period_s: int | None
) -> Panel:
    """Put long readings on a clock, given each row's detector. Nothing is flagged yet.

    A time between two slots goes to the nearer, and several in one slot are averaged.
    """
    if len(ids) > MOST_DETECTORS:
        raise InputError(
            f"readings: {len(ids):,} detectors are over the limit of {MOST_DETECTORS:,}"
        )
    times_s = _seconds(readings["time"], timezone, column)
    if (skipped := times_s == NAT).any():
        readings, column, times_s = readings[~skipped], column[~skipped], times_s[~skipped]
    if not len(times_s):
        raise InputError("readings: has no row with a time")
    clock = _clock(times_s, column, len(ids), timezone, period_s)
    row = (times_s - clock.start_s + clock.period_s // 2) // clock.period_s
    cell, shape = row * len(ids) + column, (clock.count, len(ids))
    listed = np.zeros(shape, bool)
    listed.flat[cell] = True
    if period_s is None:
        _refuse_other_periods(listed, ids, clock)

    values = {}
    for name in [name for name in (*QUANTITIES, "pct_observed") if name in readings]:
        given = readings[name].to_numpy(np.float64, na_value=np.nan)
        values[name] = np.full(shape, np.nan)
        if listed.sum() == len(cell):
            values[name].reshape(-1)[cell] = given
        else:
            merged = _merged(readings, name, cell, times_s)
            values[name].reshape(-1)[merged.index] = merged
    states = None
    if "state" in readings:
        states = np.full(shape, -1, np.int8)
        states.reshape(-1)[cell] = pd.Index(STATES).get_indexer(readings["state"])
    return Panel(clock, values, np.zeros(shape, np.uint8), states, _in_service(clock, listed))


def _seconds(times: pd.Series, timezone: str | None, column: Ints) -> Ints:
    """Return whole seconds, with NAT for a blank and for a time that the clocks skip."""
    if timezone and times.dt.tz is None:
        earlier = np.ones(len(times), bool)
        local = times.dt.tz_localize(timezone, ambiguous=earlier, nonexistent="NaT")
        times = times.where(local.notna())
    stamps = to_utc_ns(
        times, timezone or "UTC", name="readings", groups=column, repeated_hour="earlier"
    )
    return np.where(stamps == NAT, NAT, stamps // 10**9)


def _clock(
    times_s: Ints, column: Ints, width: int, timezone: str | None, period_s: int | None
) -> Clock:
    period_s = period_s or usual_step_s(times_s, column)
    if period_s is None:
        raise InputError("readings: no detector has two times, so give the period, as in '5min'")
    if period_s > DAY_S:
        raise InputError("readings: are more than a day apart; the longest period is 24 h")
    phases_s, counts = np.unique(
        times_s[:: 1 + len(times_s) // 99_991] % period_s, return_counts=True
    )
    phase_s = int(phases_s[counts.argmax()]) if counts.max() > counts.sum() / 2 else 0
    first, last = (np.array([times_s.min(), times_s.max()]) - phase_s + period_s // 2) // period_s
    clock = Clock(int(first) * period_s + phase_s, period_s, int(last - first) + 1, timezone)
    if clock.count * width > min(MOST_CELLS, max(200 * len(times_s), 100_000)):
        span = " to ".join(
            str(np.datetime64(int(s), "s"))[:10] for s in (times_s.min(), times_s.max())
        )
        raise InputError(
            f"readings: {width:,} detectors every {period_s} s from {span} are over the limit of "
            f"{MOST_CELLS:,} cells, or 200 for each row; look for a stray date, or use fewer days"
        )
    return clock


def _refuse_other_periods(listed: Bools, ids: pd.Index, clock: Clock) -> None:
    """Refuse counts over a longer period, which would pass for short ones with gaps between."""
    for column in np.flatnonzero(~(listed[1:] & listed[:-1]).any(0) & (listed.sum(0) >= 24)):
        steps = np.diff(np.flatnonzero(listed[:, column]))
        if np.mean(steps == steps.min()) > 0.8:
            raise InputError(
                f"readings: detector {ids[column]} reports every {steps.min() * clock.period_s} s, "
                f"and others every {clock.period_s} s; give each period its own table"
            )


def _merged(readings: pd.DataFrame, name: str, cell: Ints, times_s: Ints) -> pd.Series:
    """Return the mean of each cell's rows, refusing two values for the very same time."""
    given = readings[name].to_numpy(np.float64, na_value=np.nan)
    rows = pd.DataFrame({"cell": cell, "time_s": times_s, "value": given}).dropna()
    rows = rows.drop_duplicates()
    if (twice := rows.duplicated(["cell", "time_s"])).any():
        row = readings.iloc[twice.idxmax()]
        raise InputError(
            f"readings: detector {row['detector_id']} has two values of {name} at {row['time']}; "
            "if they are different detectors or lanes, give the id_columns option, and if the "
            "clocks go back then, the timezone option"
        )
    return rows.groupby("cell")["value"].mean()


def _in_service(clock: Clock, listed: Bools) -> Bools:
    """Leave out the hours and weekdays that never have a row, unless chance could explain it."""
    in_service, has_rows = np.ones(clock.count, bool), listed.any(1)
    day_has_rows = np.isin(clock.day, clock.day[has_rows])
    for key, seen, each in (
        (clock.slot, has_rows, 1),
        (weekdays(clock.day), day_has_rows, clock.per_day),
    ):
        unused = np.bincount(key, seen) == 0
        absence = max(1 - np.mean(seen, where=~unused[key]), 0.005)
        in_service &= ~(unused & (absence ** (np.bincount(key) / each) < 1e-6))[key]
    return in_service
