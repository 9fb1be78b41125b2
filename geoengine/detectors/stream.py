"""A sliding window of readings: the last weeks of a table, with new ones written in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geoengine.detectors.flags import HIGHEST, flag_faults
from geoengine.detectors.live import USUAL_DAYS
from geoengine.detectors.panel import Panel
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.network.network import Network
from geoengine.storage import Saved

_FLAGGED_DAYS = 4  # the rows that the tests for faults look back over


class ReadingWindow:
    """The last five weeks of a `history` and of what follows it, attached to a `network`.

    Attributes
    ----------
    newest_s
        When the newest period that was added ends, or minus infinity.
    """

    def __init__(self, history: Detectors, network: Network) -> None:
        self._percent = history.has_percent
        if history.network is None or history.network.fingerprint != network.fingerprint:
            sites = history.sites.drop(columns=[] if history.network is None else "link_id")
            history = Detectors(
                sites, history.long(**history.panel.values), network=network,
                period=f"{history.clock.period_s}s", radius_m=history.radius_m,
            )  # fmt: skip
        if history.sites["link_id"].isna().all():
            why = history.sites["attach_status"].iloc[0]
            raise InputError(f"detectors: none is on this network: {why}")
        clock = history.clock
        self._kept, self.newest_s = (USUAL_DAYS + 1) * clock.per_day, -np.inf
        history = history.part(max(clock.count - self._kept, 0), clock.count)
        self._column = {name: at for at, name in enumerate(history.ids.astype(str))}
        self._names, self._clock, self._rows = (
            history.quantities,
            history.clock,
            history.clock.count,
        )
        self._given = np.array([history.panel.values[name] for name in self._names])
        self._valid, self._is_new = self._given.copy(), np.zeros(self._given.shape[1:], bool)
        self._latest, self._changed = history.with_panel(self._panel(self._valid)), set[int]()

    def add(self, rows: Mapping[str, Sequence[Any]]) -> dict[str, int]:
        """Take columns with times in seconds, and return the count of what was dropped, by cause.

        Occupancy is in percent if the history's was. A refusal changes nothing.
        """
        if extra := set(rows) - {"detector_id", "time", *self._names}:
            raise InputError(f"readings: the past readings have no {', '.join(sorted(extra))}")
        try:
            column = np.array([self._column[str(name)] for name in rows["detector_id"]])
        except KeyError as error:
            raise InputError(f"readings: no detector has the id {error}") from None
        blanks = [None] * len(column)
        values = np.array([rows.get(name, blanks) for name in self._names], np.float64)
        if self._percent and "occupancy" in self._names:
            values[self._names.index("occupancy")] /= 100
        highest = np.array([[HIGHEST.get(name, np.inf)] for name in self._names])
        is_impossible = (values < 0) | (values > highest)
        values[is_impossible] = np.nan
        time_s = np.array(rows["time"], np.float64)
        if self._row(time_s).max() >= self._rows + self._kept - 2 * self._clock.per_day:
            raise InputError(
                "readings: are five weeks or more after the past ones, which no longer show what "
                "is usual; give newer past readings"
            )
        counts = {
            "late": self._write(time_s, column, values),
            "impossible": is_impossible.any(0).sum(),
        }
        return {cause: int(count) for cause, count in counts.items() if count}

    def _write(self, time_s: Floats, column: Ints, values: Floats) -> int:
        """Set cells, given values by quantity, and return how many lay before the window."""
        if (stop := int(self._row(time_s).max()) + 1) > len(self._is_new):
            self._slide(stop)
        row = self._row(time_s)
        row, column, values = row[row >= 0], column[row >= 0], values[:, row >= 0]
        if len(row):
            self._given[:, row, column] = self._valid[:, row, column] = values
            self._is_new[row, column] = True
            self._rows = max(self._rows, int(row.max()) + 1)
            end_s = self._clock.start_s + (int(row.max()) + 1) * self._clock.period_s
            self.newest_s = max(self.newest_s, end_s)
            self._changed.update(column.tolist())
        return len(time_s) - len(row)

    def detectors(self) -> Detectors:
        """Return the readings with faults blanked: a new object only if there are new ones.

        It shares this window's arrays, so it holds until the next are added.
        """
        if changed := sorted(self._changed):
            first = max(self._rows - _FLAGGED_DAYS * self._clock.per_day, 0)
            recent = self._given[:, first : self._rows][..., changed]
            part = self._panel(recent)._replace(clock=self._clock.part(first, self._rows))
            flag_faults(part, self._clock.timezone)
            is_new = self._is_new[first : self._rows, changed]
            before = self._valid[:, first : self._rows][..., changed]
            self._valid[:, first : self._rows, changed] = np.where(is_new, recent, before)
            self._latest, self._changed = self._latest.with_panel(self._panel(self._valid)), set()
        return self._latest

    def reporting(self, since_s: float) -> int:
        """Return how many detectors have a valid reading from a time on."""
        recent = self._valid[:, max(int(self._row(np.array(since_s))), 0) : self._rows]
        return int((~np.isnan(recent)).any((0, 1)).sum())

    def pack(self) -> Saved:
        """Return what has been added."""
        rows = np.flatnonzero(self._is_new.any(1))
        arrays = {"time_s": self._clock.start_s + rows * self._clock.period_s}
        arrays |= {"is_new": self._is_new[rows], "values": self._given[:, rows]}
        return Saved({"ids": [*self._column], "quantities": self._names}, arrays)

    def restore(self, saved: Saved) -> None:
        """Add what `pack` gave, for the detectors and quantities that this history has too."""
        meta, arrays = saved
        row, old = np.nonzero(arrays["is_new"])
        column = np.array([self._column.get(name, -1) for name in meta["ids"]])[old]
        row, old, column = row[column >= 0], old[column >= 0], column[column >= 0]
        found = dict(zip(meta["quantities"], arrays["values"][:, row, old], strict=True))
        if len(row):
            values = np.array([found.get(name, np.full(len(row), np.nan)) for name in self._names])
            self._write(arrays["time_s"][row].astype(np.float64), column, values)

    def _row(self, time_s: Floats) -> Ints:
        return np.floor((time_s - self._clock.start_s) / self._clock.period_s + 0.5).astype(
            np.int64
        )

    def _slide(self, stop: int) -> None:
        """Make room for a day past row `stop`, and let the oldest rows go."""
        first, size = max(stop - self._kept, 0), len(self._is_new)
        padding = (0, stop + self._clock.per_day - max(size, first)), (0, 0)
        self._given, self._valid = (
            np.pad(each[:, first:], ((0, 0), *padding), constant_values=np.nan)
            for each in (self._given, self._valid)
        )
        self._is_new = np.pad(self._is_new[first:], padding)
        self._clock, self._rows = self._clock.part(first, stop), max(self._rows - first, 0)

    def _panel(self, values: Floats) -> Panel:
        values = values[:, : self._rows]
        flags, in_service = np.zeros(values.shape[1:], np.uint8), np.ones(values.shape[1], bool)
        by_name = dict(zip(self._names, values, strict=True))
        return Panel(self._clock.part(0, values.shape[1]), by_name, flags, None, in_service)
