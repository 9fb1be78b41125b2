"""Live rain by sample and hold: reports and forecasts that arrive a row at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geoengine.conditions.gauges import Gauges, impossible_rain, record_of
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S, SLOT_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.tables.periods import period_lengths_s

HELD_S = 3600
_KEPT_S = 2 * DAY_S
_LONGEST_PERIOD_S = DAY_S
MOST_GAUGES = 1000
_VALUE, _IS_DEPTH, _IS_FORECAST = 1, 2, 3  # the columns of a gauge's rows, after the time


class LiveRain(Rain):
    """Reported rain, which is dry wherever nothing is known."""

    def __init__(self, gauges: Gauges, timezone: str) -> None:
        super().__init__(0.0, timezone)
        self.steady_mm_h, self._gauges = None, gauges

    def _intensities(self, starts_s: Ints) -> Floats:
        return np.nan_to_num(super()._intensities(starts_s))

    def covers(self, first_s: Floats, last_s: Floats) -> Bools:  # noqa: D102
        return np.ones(np.broadcast(first_s, last_s).shape, np.bool_)

    def __str__(self) -> str:
        return f"live {super().__str__()}, held for an hour and otherwise dry"


class RainReports:
    """The recent rows of each gauge. One with no position stands at the `middle` of the map."""

    def __init__(self, middle: tuple[float, float], timezone: str) -> None:
        self._middle, self._timezone = middle, timezone
        self._rows: dict[str, dict[float, tuple[float, bool, bool]]] = {}
        self._position: dict[str, tuple[float, float]] = {}
        self._clock_s = 0.0

    def add(self, rows: Mapping[str, Sequence[Any]], clock_s: float) -> tuple[int, list[str]]:
        """Take columns with times in seconds. Return how many rows were unusable, and notes."""
        blanks, usable = [None] * len(rows["time"]), []
        names = ("time", "rain_mm_h", "rain_mm", "gauge_id", "lon", "lat")
        columns = (rows.get(name, blanks) for name in names)
        for time_s, mm_h, mm, name, lon, lat in zip(*columns, strict=True):
            value, period_s = (mm_h, SLOT_S) if mm is None else (mm, _LONGEST_PERIOD_S)
            rate = value if mm is None else mm * 3600 / period_s
            if value is None or impossible_rain(*np.array([value, rate, period_s], float)):
                continue
            is_placed = lon is not None and lat is not None
            gauge = f"id {name}" if name is not None else f"at {lon},{lat}" if is_placed else ""
            row = value, mm is not None, time_s > clock_s + SLOT_S
            usable.append((gauge, (lon, lat) if is_placed else None, time_s, row))
        touched = {gauge for gauge, *_ in usable}
        if (count := len(touched | self._rows.keys())) > MOST_GAUGES:
            raise InputError(f"rain: {count:,} gauges are over the limit of {MOST_GAUGES:,}")
        for gauge, place, time_s, row in usable:
            self._rows.setdefault(gauge, {})[time_s] = row
            if place:
                self._position[gauge] = place
        self._clock_s = clock_s
        self._forget()
        return len(blanks) - len(usable), self._notes(touched & self._rows.keys())

    def rain(self) -> LiveRain | None:
        """Return what the rows say, or None if there are none."""
        if not self._rows:
            return None
        tables = {gauge: self._table(gauge) for gauge in self._rows}
        first_s = min(table[0, 0] for table in tables.values()) - _LONGEST_PERIOD_S
        last_s = max(table[-1, 0] for table in tables.values()) + HELD_S
        starts_s = np.arange(first_s // SLOT_S * SLOT_S, last_s, SLOT_S)
        by_place: dict[tuple[float, float], list[Floats]] = {}
        for gauge, table in tables.items():
            place = self._position.get(gauge, self._middle)
            by_place.setdefault(place, []).append(_by_slot(table, starts_s))
        records = []
        for series in by_place.values():
            known = (count := np.sum(~np.isnan(series), axis=0)) > 0
            mm_h = np.nansum(series, axis=0)[known] / count[known]
            records.append(record_of(starts_s[known] + SLOT_S, np.full(len(mm_h), SLOT_S), mm_h))
        position = np.array([*by_place]) if len(by_place) > 1 else None
        return LiveRain(Gauges(tuple(records), position, ()), self._timezone)

    def summary(self) -> dict[str, Any]:
        """Return the newest report's time, the gauges, and the most that one last reported."""
        latest = []
        for table in map(self._table, self._rows):
            reports = np.flatnonzero(table[:, _IS_FORECAST] == 0)
            latest += [(table[at, 0], _intensities(table)[0][at]) for at in reports[-1:]]
        time_s = float(max(latest, default=[self._clock_s])[0])
        mm_h = max((each for at_s, each in latest if at_s > time_s - HELD_S), default=None)
        return {"time_s": time_s, "gauges": len(self._rows), "mm_h": mm_h and round(float(mm_h), 2)}

    def state(self) -> dict[str, Any]:
        """Return all that is held, as plain data."""
        rows = {gauge: self._table(gauge).tolist() for gauge in self._rows}
        return {"rows": rows, "position": self._position, "clock_s": self._clock_s}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Hold what `state` gave."""
        self._rows = {g: {r[0]: tuple(r[1:]) for r in rows} for g, rows in state["rows"].items()}
        self._position = {gauge: tuple(place) for gauge, place in state["position"].items()}
        self._clock_s = state["clock_s"]

    def _table(self, gauge: str) -> Floats:
        return np.array(
            [(time_s, *row) for time_s, row in sorted(self._rows[gauge].items())], float
        )

    def _forget(self) -> None:
        newest_s = max(map(max, self._rows.values()), default=0.0)
        first_s = min(newest_s, self._clock_s) - _KEPT_S
        for gauge, rows in list(self._rows.items()):
            if min(rows) < first_s:
                self._rows[gauge] = {
                    time_s: row for time_s, row in rows.items() if time_s >= first_s
                }
                if not self._rows[gauge]:
                    del self._rows[gauge]
                    self._position.pop(gauge, None)

    def _notes(self, gauges: set[str]) -> list[str]:
        notes = []
        if any(len(self._rows[g]) == 1 and self._table(g)[0, _IS_DEPTH] for g in gauges):
            notes.append("a gauge's first rain_mm is taken as an hour's, until its next row")
        if self._position and self._rows.keys() - self._position.keys():
            notes.append("a gauge with no lon and lat is taken to be in the middle of the map")
        return notes


def _intensities(table: Floats) -> tuple[Floats, Floats]:
    """Return the mm/h of a gauge's rows, and the length of the period that each one ends."""
    length_s = period_lengths_s(table[:, 0]) if len(table) > 1 else np.array([float(HELD_S)])
    is_depth = table[:, _IS_DEPTH] > 0
    # Two intensities that lie far apart do not show a long period.
    longest_s = np.where(is_depth | (len(table) > 2), _LONGEST_PERIOD_S, HELD_S)
    length_s = np.minimum(length_s, longest_s)
    return table[:, _VALUE] * np.where(is_depth, 3600 / length_s, 1), length_s


def _by_slot(table: Floats, starts_s: Floats) -> Floats:
    """Return a gauge's mm/h in each slot, or NaN. Where no period reaches, the last row holds."""
    time_s, (mm_h, length_s) = table[:, 0], _intensities(table)
    record, edges_s = record_of(time_s, length_s, mm_h), np.append(starts_s, starts_s[-1] + SLOT_S)
    fallen, known_s = (np.diff(np.interp(edges_s, record.time_s, each)) for each in record[1:])
    last = np.searchsorted(time_s, starts_s + SLOT_S) - 1
    held = np.where((last >= 0) & (starts_s < time_s[last] + HELD_S), mm_h[last], np.nan)
    found = np.where(known_s > 1e-3, fallen / np.maximum(known_s, 1e-3), held)
    for latest in np.flatnonzero(table[:, _IS_FORECAST] == 0)[-1:]:
        # The latest report speaks for its whole slot, and for longer than a drier forecast does.
        found = np.where(last == latest, np.fmax(found, held), found)
        found[int((time_s[latest] - starts_s[0]) // SLOT_S)] = mm_h[latest]
    return found
