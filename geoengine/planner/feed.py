"""A live feed: a planner kept current by fixes, detector readings and rain as they arrive."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pandas as pd

from geoengine.conditions.live_rain import RainReports
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S
from geoengine.detectors.stream import ReadingWindow
from geoengine.errors import InputError
from geoengine.planner.planner import Planner
from geoengine.planner.probes import Probes
from geoengine.storage import Saved
from geoengine.tables.moment import zone

if TYPE_CHECKING:
    from geoengine.detectors.monitor import Monitor, Snapshot
    from geoengine.detectors.table import Detectors

Columns: TypeAlias = Mapping[str, Sequence[Any]]

_FORECAST_S = 16 * DAY_S
_READINGS_STALE_S = 3000
_CLOCK_SLACK_S = 300


class Present(NamedTuple):
    """All that a feed knows at one moment. Ask ``planner.route(a, b, depart=..., rain=rain)``."""

    planner: Planner
    rain: Rain | None = None


class Feed:
    """Takes live data, and gives the `present`. A refused push changes nothing.

    A push takes a frame with the standard columns and zone-aware times, or a dict of lists with
    times in seconds since 1970. It only stores the rows; `present` works out what they say.
    Traffic is judged as of the newest fix or reading, so old data can be replayed; rows dated after
    `clock_s`, by default the present, are dropped. Threads may share a feed.

    Parameters
    ----------
    planner
        The usual costs. Fixes need one with a model.
    detectors
        The sites whose readings will come, with their past readings.
    monitor
        Repairs and forecasts those readings.
    """

    def __init__(
        self,
        planner: Planner,
        *,
        detectors: Detectors | None = None,
        monitor: Monitor | None = None,
    ) -> None:
        network = planner.network
        if monitor is not None:
            if detectors is None:
                raise InputError("monitor: goes with the detectors whose readings it takes")
            monitor.repairer.schema.columns(detectors)
        self.timezone, self._planner, self._monitor = network.timezone, planner, monitor
        self._probes = None if planner.model is None else Probes(network, planner.model)
        self._readings = None if detectors is None else ReadingWindow(detectors, network)
        self._reports = RainReports(network.graph.nodes.middle(), network.timezone)
        self._lock = threading.RLock()
        self._rain: tuple[Rain | None, dict[str, Any]] | None = None  # None until worked out
        self._current: tuple[Present, dict[str, dict[str, Any]]] | None = None
        self._snapshot: tuple[Any, Snapshot] | None = None

    @property
    def present(self) -> Present:
        """The planner and the rain, with all that has been pushed."""
        return self._worked_out()[0]

    @property
    def sources(self) -> dict[str, dict[str, Any]]:
        """By kind of data: the ``time`` of the newest, how many sent it, and why if ``unused``."""
        return self._worked_out()[1]

    def push_fixes(
        self, fixes: pd.DataFrame | Columns, *, clock_s: float | None = None
    ) -> dict[str, Any]:
        """Add fixes. Return the ``links`` finished and fixes ``dropped`` since the last push.

        A few fixes wait to be matched with others, until `present` is read at the latest.
        """
        if self._probes is None:
            raise InputError("fixes: need a model, to tell live speeds from usual ones")
        rows, dropped = _columns(fixes, "fixes", _clock(clock_s) + _CLOCK_SLACK_S)
        with self._lock:
            links, unusable = self._probes.add(rows)
            self._current = None
        return {"links": links, "dropped": dropped | unusable}

    def push_readings(
        self, readings: pd.DataFrame | Columns, *, clock_s: float | None = None
    ) -> dict[str, Any]:
        """Add readings, each replacing any of its detector and time. Return those ``dropped``.

        Occupancy is in percent if that of the past readings was.
        """
        if self._readings is None:
            raise InputError("readings: no detectors are known; give their sites and past readings")
        rows, dropped = _columns(readings, "readings", _clock(clock_s))
        if len(rows["time"]):
            with self._lock:
                dropped |= self._readings.add(rows)
                self._current = None
        return {"dropped": dropped}

    def push_rain(
        self, rain: pd.DataFrame | Columns, *, clock_s: float | None = None
    ) -> dict[str, Any]:
        """Add reports or forecasts, each replacing any of its gauge and time.

        Returns the rows ``dropped``, and ``notes`` on what had to be assumed.
        """
        rows, dropped = _columns(rain, "rain", _clock(clock_s) + _FORECAST_S)
        if len(rows["time"]) and not {"rain_mm_h", "rain_mm"} & set(rows):
            raise InputError("rain: needs rain_mm_h or rain_mm")
        with self._lock:
            unusable, notes = self._reports.add(rows, _clock(clock_s))
            self._current = self._rain = None
        return {"dropped": dropped | ({"impossible": unusable} if unusable else {}), "notes": notes}

    def pack(self) -> Saved:
        """Return all that has been pushed and still counts, ready to save."""
        with self._lock:
            parts = {"rain": Saved(self._reports.state(), {})}
            if self._probes:
                parts["fixes"] = self._probes.pack()
            if self._readings:
                parts["readings"] = self._readings.pack()
            return Saved({}, {}).nested(parts)

    def restore(self, saved: Saved) -> None:
        """Take up what `pack` gave, before any push. The map and the model may be newer."""
        with self._lock:
            self._reports.restore(saved.meta["rain"])
            for name, window in (("fixes", self._probes), ("readings", self._readings)):
                if window and name in saved.meta:
                    window.restore(saved.part(name))
            self._current = self._rain = None

    def _worked_out(self) -> tuple[Present, dict[str, dict[str, Any]]]:
        with self._lock:
            if self._rain is None:
                rain = self._reports.rain()
                laid = rain and Rain.of(rain, self._planner.network)
                self._rain = laid, {"rain": self._reports.summary()} if rain else {}
            if self._current is None:
                planner, sources = self._traffic(self._rain[0])
                sources |= self._rain[1]
                for source in sources.values():
                    moment = datetime.fromtimestamp(source["time_s"], zone(self.timezone))
                    source["time"] = moment.isoformat(timespec="seconds")
                self._current = Present(planner, self._rain[0]), sources
            return self._current

    def _traffic(self, rain: Rain | None) -> tuple[Planner, dict[str, dict[str, Any]]]:
        """Return the planner with the live traffic, and what that is made from."""
        probes, readings = self._probes, self._readings
        now_s = max((each.newest_s for each in (probes, readings) if each), default=-math.inf)
        if now_s == -math.inf:
            return self._planner, {}
        now, matched = pd.Timestamp(round(now_s * 1e6), unit="us", tz="UTC"), None
        sources: dict[str, dict[str, Any]] = {}
        if probes and probes.newest_s > -math.inf:
            matched = probes.passes(now_s, rain)
            sources["fixes"] = {"time_s": probes.newest_s, "vehicles": probes.reporting()}
            if matched is None:
                sources["fixes"]["unused"] = "no link has been finished in the last hours"
        if readings and readings.newest_s > -math.inf:
            detectors = readings.detectors()
            count = readings.reporting(
                readings.newest_s - _READINGS_STALE_S - detectors.clock.period_s
            )
            source = sources["readings"] = {"time_s": readings.newest_s, "detectors": count}
            try:
                if now_s - readings.newest_s > _READINGS_STALE_S:
                    raise InputError("they are far older than the newest fix")
                seen = self._monitored(detectors, now, rain, source)
                live = self._planner.with_live(matched=matched, detectors=seen, now=now, rain=rain)
            except InputError as error:
                source["unused"] = str(error)
            else:
                return live, sources
        if matched is None:
            return self._planner, sources
        return self._planner.with_live(matched=matched, now=now, rain=rain), sources

    def _monitored(
        self, detectors: Detectors, now: pd.Timestamp, rain: Rain | None, source: dict[str, Any]
    ) -> Detectors | Snapshot:
        """Return the monitor's snapshot or, with a note in `source` if it fails, the readings."""
        if (monitor := self._monitor) is None:
            return detectors
        rain = rain if all(each.uses_rain for each in monitor.forecasters.values()) else None
        inputs = detectors, rain, math.floor(detectors.clock.rows_before(now, "now"))
        if self._snapshot is None or self._snapshot[0] != inputs:
            try:
                self._snapshot = inputs, monitor.step(detectors, now, rain=rain)
            except InputError as error:
                source["note"] = f"the monitor is not used: {error}"
                return detectors
        return self._snapshot[1]


def _clock(clock_s: float | None) -> float:
    return time.time() if clock_s is None else clock_s


def _columns(
    rows: pd.DataFrame | Columns, kind: str, last_s: float
) -> tuple[Columns, dict[str, int]]:
    """Return rows as lists with None for blanks, less those from a clock that runs ahead."""
    if isinstance(rows, pd.DataFrame):
        if "time" not in rows or getattr(rows["time"].dtype, "tz", None) is None:
            raise InputError(f"{kind}: needs a column time, of times with a zone")
        rows = rows.assign(time=(rows["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
        rows = rows.astype(object).where(rows.notna(), None).to_dict("list")
    kept = [time_s is not None and time_s <= last_s for time_s in rows["time"]]
    if all(kept):
        return rows, {}
    blank = sum(time_s is None for time_s in rows["time"])
    counts = {"no time": blank, "future": kept.count(False) - blank}
    rows = {name: [*compress(column, kept)] for name, column in rows.items()}
    return rows, {cause: count for cause, count in counts.items() if count}
