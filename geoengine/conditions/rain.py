"""Rain as an input: a steady intensity, or gauges' records laid over the slots of the clock."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from zoneinfo import ZoneInfo

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.routing.costs import SLOT_S, Rainfall

if TYPE_CHECKING:
    import pandas as pd

GRADES_MM_H = (0.1, 2.0, 5.0, 10.0, 20.0, 50.0)  # where grades 1 to 6 start

_HEAVIEST_MM_H = 500.0
_MISSING_CODES = (999.0, 999.9, 999.99)  # possible as a day's total, but never meant as one
_CLOCK_SLACK = 1.05  # a day is 25 hours long when the clocks go back


class Located(Protocol):
    """What gauges are laid over: a time zone, and each link's position."""

    @property
    def timezone(self) -> str:
        """The zone of times that name none."""

    @property
    def graph(self) -> Any:
        """Anything with ``nodes.lon``, ``nodes.lat`` and ``links.tail``."""


class _Record(NamedTuple):
    """One gauge's usable periods, as running totals at the start and end of each."""

    time_s: Floats
    fallen: Floats  # mm/h times seconds
    known_s: Floats


def rain_grades(mm_h: Floats, grades_mm_h: Sequence[float] = GRADES_MM_H) -> Floats:
    """Return the grade of each intensity, from 0 (dry) to 6. Unknown stays NaN.

    >>> rain_grades(np.array([0, 0.1, 7, 80, np.nan])).tolist()
    [0.0, 1.0, 3.0, 6.0, nan]
    """
    return np.where(
        np.isnan(mm_h), np.nan, np.searchsorted(grades_mm_h, mm_h * (1 + 1e-6), "right")
    )


@dataclass(frozen=True, eq=False)
class Rain:
    """A steady intensity, or the records of one or more gauges. Make one with `Rain.of`.

    Attributes
    ----------
    steady_mm_h
        The intensity, or None for a table.
    notes
        One line for each kind of value in the table that was not used.
    """

    steady_mm_h: float | None = 0.0
    timezone: str = "UTC"
    notes: tuple[str, ...] = ()
    _records: tuple[_Record, ...] = field(default=(), repr=False)
    _nearest: Ints | None = field(default=None, repr=False)  # by gauge: all gauges, nearest first
    _gauge: Ints = field(default_factory=lambda: np.zeros(0, np.int32), repr=False)  # by link

    @classmethod
    def of(
        cls, rain: "Rain | float | pd.DataFrame | None", network: Located, *, name: str = "rain"
    ) -> "Rain":
        """Make rain from nothing (dry), a number of mm/h, or a table such as `read_rain` gives.

        Each link takes its nearest gauge, or the next nearest while that one has a gap. Gauges
        without coordinates are averaged. Impossible values become gaps, with a warning.
        """
        if isinstance(rain, Rain):
            return rain
        if rain is None:
            return cls(0.0, network.timezone)
        if hasattr(rain, "columns"):
            return cls._from_table(rain, network, name)
        if not isinstance(rain, Real) or not 0 <= float(rain) <= _HEAVIEST_MM_H:
            raise InputError(
                f"{name}: expected a rain table or 0 to {_HEAVIEST_MM_H:g} mm/h, not {rain!r:.60}"
            )
        return cls(float(rain), network.timezone)

    @classmethod
    def _from_table(cls, table: Any, network: Located, name: str) -> "Rain":
        from geoengine.tables.times import to_utc_ns

        table = _standard(table)
        column = "rain_mm" if "rain_mm" in table else "rain_mm_h"
        values = table[column].to_numpy(np.float64, na_value=np.nan)
        keys = ["gauge_id"] if "gauge_id" in table else [c for c in ("lon", "lat") if c in table]
        gauge = table.groupby(keys, dropna=False).ngroup().to_numpy() if keys else None
        time_ns = to_utc_ns(table["time"], network.timezone, name=f"{name}: time", groups=gauge)
        gauge = np.where(time_ns == np.iinfo(np.int64).min, -1, 0 if gauge is None else gauge)
        records, first_rows, impossible = [], [], np.zeros(len(table), bool)
        for each in np.unique(gauge[gauge >= 0]):
            rows = _once_each(np.flatnonzero(gauge == each), time_ns, values, table.index, name)
            end_s = time_ns[rows] / 1e9
            length_s = _period_lengths_s(end_s, table.attrs.get("period_s"), name)
            mm_h = values[rows] * (1 if column == "rain_mm_h" else 3600 / length_s)
            impossible[rows] = _impossible(values[rows], mm_h, length_s)
            usable = ~impossible[rows] & ~np.isnan(mm_h)
            if usable.any():
                records.append(_record(end_s[usable], length_s[usable], mm_h[usable]))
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
            warnings.warn(notes[0], stacklevel=4)
        known = (None, network.timezone, tuple(notes), tuple(records))
        if len(records) == 1 or not {"lon", "lat"} <= set(table):
            return cls(*known)
        position = table[["lon", "lat"]].iloc[first_rows].to_numpy(np.float64, na_value=np.nan)
        if np.isnan(position).any():
            raise InputError(f"{name}: some gauges have no lon and lat; give all of them or none")
        return cls(*known, *_nearest_gauges(position, network.graph))

    def rainfall(self, starts_s: Ints) -> Rainfall:
        """Return the mean intensity in each of `slot_starts`; NaN where no gauge knows it."""
        if self.steady_mm_h is not None:
            return Rainfall(np.full((len(starts_s), 1), self.steady_mm_h), self._gauge)
        edges_s = np.append(starts_s, starts_s[-1] + SLOT_S)
        fallen = np.diff([np.interp(edges_s, r.time_s, r.fallen) for r in self._records]).T
        known_s = np.diff([np.interp(edges_s, r.time_s, r.known_s) for r in self._records]).T
        if self._nearest is None:
            fallen, known_s = fallen.sum(1, keepdims=True), known_s.sum(1, keepdims=True)
        measured = np.maximum(fallen, 0) / np.where(known_s > 1e-3, known_s, np.nan)
        mm_h = measured
        for others in () if self._nearest is None else self._nearest.T[1:]:
            mm_h = np.where(np.isnan(mm_h), measured[:, others], mm_h)
        return Rainfall(mm_h, self._gauge)

    @property
    def span_s(self) -> tuple[float, float]:
        """The first and the last moment that is known, in seconds since 1970."""
        if self.steady_mm_h is not None:
            return -math.inf, math.inf
        return min(r.time_s[0] for r in self._records), max(r.time_s[-1] for r in self._records)

    def covers(self, first_s: Floats, last_s: Floats) -> Bools:
        """Return whether the rain is known throughout each period. True where a time is NaN."""
        first_s, last_s = np.broadcast_arrays(first_s, last_s)
        if self.steady_mm_h is not None:
            return np.ones(first_s.shape, bool)
        start_s, end_s = self.span_s
        starts_s = np.arange(int(start_s // SLOT_S) * SLOT_S, end_s, SLOT_S).astype(np.int64)
        gaps_s = np.append(starts_s[np.isnan(self.rainfall(starts_s).mm_h[:, 0])], np.inf)
        next_gap = np.searchsorted(gaps_s[:-1], first_s - SLOT_S, "right")
        return ~((first_s < start_s) | (last_s > end_s) | (gaps_s[next_gap] < last_s))

    def why_uncovered(self, first_s: float, last_s: float) -> str:
        """Return the reason why `covers` is false for a period."""
        start_s, end_s = self.span_s
        period = f"{self._local(first_s)} to {self._local(last_s)}"
        if first_s < start_s or last_s > end_s:
            return f"the {self} does not cover {period}"
        return f"the rain table has a gap within {period}, and a gap is unknown, not dry"

    def __str__(self) -> str:
        if self.steady_mm_h is None:
            return "rain table from {} to {}".format(*map(self._local, self.span_s))
        return f"{self.steady_mm_h:g} mm/h" if self.steady_mm_h else "dry"

    def _local(self, time_s: float) -> str:
        return f"{datetime.fromtimestamp(time_s, ZoneInfo(self.timezone)):%Y-%m-%d %H:%M}"


def rain_at(rainfall: Rainfall, starts_s: Ints, links: Ints, time_s: Floats) -> Floats:
    """Return the mm/h on each link at each moment, from `Rain.rainfall` over `starts_s`."""
    slot = np.minimum((time_s - starts_s[0]) // SLOT_S, len(starts_s) - 1).astype(np.int64)
    return rainfall.mm_h[slot, rainfall.gauge[links] if len(rainfall.gauge) else 0]


def _standard(table: Any) -> "pd.DataFrame":
    """Return a caller's frame with the standard columns, reading it as a file if it lacks them."""
    kinds = (
        {name: kind.kind for name, kind in table.dtypes.items()} if hasattr(table, "iloc") else {}
    )
    amount = kinds.get("rain_mm", kinds.get("rain_mm_h"))
    if kinds.get("time") == "M" and amount in ("f", "i") and "geometry" not in kinds:
        return table
    from geoengine.tables.rain import read_rain

    return read_rain(table)


def _once_each(rows: Ints, time_ns: Ints, values: Floats, index: Any, name: str) -> Ints:
    """Sort one gauge's rows by time and drop repeats, refusing those that disagree."""
    rows = rows[np.lexsort((values[rows], time_ns[rows]))]  # blanks come last
    repeat = np.append(False, np.diff(time_ns[rows]) == 0)
    clash = np.flatnonzero(repeat[1:] & (np.diff(values[rows]) > 0))
    if len(clash):
        one, other = index[rows[clash[0]]], index[rows[clash[0] + 1]]
        raise InputError(
            f"{name}: rows {one} and {other} give different rain for one time; "
            "if they are different gauges, add a gauge_id column"
        )
    return rows[~repeat]


def _period_lengths_s(end_s: Floats, period_s: float | None, name: str) -> Floats:
    """Return how long each row's period is: the usual step, or less if the last row is nearer."""
    steps_s = np.diff(end_s)
    if period_s is None:
        if not len(steps_s):
            raise InputError(f"{name}: one row does not show how long its period is; give two")
        lengths, counts = np.unique(steps_s, return_counts=True)
        period_s = lengths[counts.argmax()]
    return np.append(period_s, np.where(steps_s > period_s * _CLOCK_SLACK, period_s, steps_s))


def _impossible(values: Floats, mm_h: Floats, length_s: Floats) -> Bools:
    """Flag what is negative, a missing-value code, or past the world's records for its length."""
    record_mm_h = 422 * (length_s / 3600) ** -0.525  # the envelope of Jennings (1950)
    return (mm_h < 0) | (mm_h > record_mm_h) | np.isin(values, _MISSING_CODES)


def _record(end_s: Floats, length_s: Floats, mm_h: Floats) -> _Record:
    def running(amount: Floats) -> Floats:
        return np.repeat(np.append(0, np.cumsum(amount)), 2)[1:-1]

    time_s = np.column_stack([end_s - length_s, end_s]).ravel()
    return _Record(time_s, running(mm_h * length_s), running(length_s))


def _nearest_gauges(position: Floats, graph: Any) -> tuple[Ints, Ints]:
    """Return each gauge's neighbours by distance, itself first, and each link's nearest gauge."""
    gauges = _on_sphere(*position.T)
    closeness = gauges @ gauges.T + np.eye(len(gauges))
    nodes = _on_sphere(graph.nodes.lon, graph.nodes.lat)
    blocks = np.array_split(nodes, len(nodes) // 10_000 + 1)
    by_node = np.concatenate([(block @ gauges.T).argmax(1) for block in blocks])
    return np.argsort(-closeness, kind="stable"), by_node[graph.links.tail].astype(np.int32)


def _on_sphere(lon: Floats, lat: Floats) -> Floats:
    lon, lat = np.radians(lon), np.radians(lat)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
