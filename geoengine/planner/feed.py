"""A planner that is kept current by fixes, detector readings and rain as they arrive."""

from __future__ import annotations

import copy
import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from geoengine.conditions.rain import Rain, Rainfall
from geoengine.conditions.slots import DAY_S, SLOT_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.planner.planner import Planner
from geoengine.traveltime.recent import MEMORY_S

if TYPE_CHECKING:
    from geoengine.detectors.monitor import Monitor
    from geoengine.detectors.table import Detectors
    from geoengine.matching.stream import StreamMatcher

RAIN_HELD_S = 3600
_LONGEST_RAIN_STEP_S = 6 * 3600
_RAIN_KEPT_S = 2 * DAY_S
_FORECAST_S = 16 * DAY_S
_READINGS_KEPT_S = 35 * DAY_S
_READINGS_STALE_S = 3000
_CLOCK_SLACK_S = 300


class HeldRain(Rain):
    """Reported rain. A gauge's last report holds for an hour, and other unknown times are dry."""

    def rainfall(self, starts_s: Ints) -> Rainfall:  # noqa: D102
        before_s = starts_s[0] + np.arange(-RAIN_HELD_S, 0, SLOT_S)
        mm_h, gauge = super().rainfall(np.append(before_s, starts_s))
        held = pd.DataFrame(mm_h).ffill(limit=len(before_s)).fillna(0.0)
        return Rainfall(held.to_numpy(copy=True)[len(before_s) :], gauge)

    def covers(self, first_s: Floats, last_s: Floats) -> Bools:  # noqa: D102
        return np.ones(np.broadcast(first_s, last_s).shape, np.bool_)

    def __str__(self) -> str:
        return f"live {super().__str__()}, held for an hour and otherwise dry"


class Present(NamedTuple):
    """All that a feed knows at one moment. Ask ``planner.route(a, b, depart=..., rain=rain)``."""

    planner: Planner
    rain: Rain | None = None


class Feed:
    """Takes live data, and gives a new `present` for each push. A refused push changes nothing.

    Frames have the standard columns and zone-aware times. Traffic is judged as of the newest fix
    or reading, so old data can be replayed; rows dated after `clock_s`, by default the present,
    are dropped. Push from one thread at a time. Any thread may read `present`.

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
        self.present = Present(planner)
        self._planner, self._monitor, self._history = planner, monitor, detectors
        self._stream: StreamMatcher | None = None
        self._tables: dict[str, pd.DataFrame] = {}
        self._detectors: Detectors | None = None
        self._now_s = -np.inf

    def push_fixes(self, fixes: pd.DataFrame, *, clock_s: float | None = None) -> dict[str, Any]:
        """Match fixes, and return the number of finished ``links`` and the fixes ``dropped``."""
        from geoengine.matching.stream import StreamMatcher

        if self._planner.model is None:
            raise InputError("fixes: need a model, to tell live speeds from usual ones")
        fixes, dropped = _not_after(fixes, _clock(clock_s) + _CLOCK_SLACK_S)
        network = self._planner.network
        stream = copy.deepcopy(self._stream, {id(network): network}) or StreamMatcher(network)
        stream.dropped = {}
        links = stream.push(fixes)
        now_s = max(self._now_s, _newest_s(fixes))
        kept = _since(self._with("links", links), "exit_time", now_s - MEMORY_S)
        self._publish(self._tables | {"links": kept}, self._detectors, self.present.rain, now_s)
        self._stream = stream
        return {"links": len(links), "dropped": dropped | stream.dropped}

    def push_readings(
        self, readings: pd.DataFrame, *, clock_s: float | None = None
    ) -> dict[str, Any]:
        """Add readings, each replacing any of its detector and time. Return those ``dropped``."""
        from geoengine.detectors.table import Detectors

        if (history := self._history) is None:
            raise InputError("readings: no detectors are known; give their sites and past readings")
        readings, dropped = _not_after(readings, _clock(clock_s))
        readings = readings.assign(detector_id=readings["detector_id"].astype(str))
        if len(unknown := readings[~readings["detector_id"].isin(history.ids.astype(str))]):
            raise InputError(f"readings: no detector has the id {unknown['detector_id'].iloc[0]!r}")
        if extra := set(readings) - {"detector_id", "time", *history.quantities}:
            raise InputError(f"readings: the past readings have no {', '.join(sorted(extra))}")
        if len(readings):
            past = self._tables.get("readings")
            if past is None:
                past = history.long(**history.panel.values).astype({"detector_id": str})
            table = pd.concat([past, readings], ignore_index=True)
            table = table.drop_duplicates(["detector_id", "time"], keep="last")
            table = _since(table, "time", _newest_s(table) - _READINGS_KEPT_S)
            period = f"{history.clock.period_s}s"
            detectors = Detectors(
                history.sites, table, network=self._planner.network, period=period
            )
            now_s = max(self._now_s, _newest_s(readings) + history.clock.period_s)
            self._publish(self._tables | {"readings": table}, detectors, self.present.rain, now_s)
        return {"dropped": dropped}

    def push_rain(self, rain: pd.DataFrame, *, clock_s: float | None = None) -> dict[str, Any]:
        """Add reports or forecasts, each replacing any of its gauge and time.

        Returns the rows ``dropped``, and ``notes`` on values that were taken as unknown.
        """
        clock_s = _clock(clock_s)
        rain, dropped = _not_after(rain, clock_s + _FORECAST_S)
        if not len(rain):
            return {"dropped": dropped, "notes": []}
        if set(self._tables.get("rain", rain)) != set(rain):
            raise InputError(
                f"rain: earlier rows had {', '.join(self._tables['rain'])}; keep to those"
            )
        table = self._with("rain", rain)
        gauge = ["gauge_id"] if "gauge_id" in table else [c for c in ("lon", "lat") if c in table]
        table = table.drop_duplicates([*gauge, "time"], keep="last")
        table = _since(table, "time", min(_newest_s(table), clock_s) - _RAIN_KEPT_S)
        if "rain_mm_h" in table:  # even a lone intensity has a meaning, unlike a lone depth
            steps_s = np.diff(np.unique(_seconds(table["time"])))
            usual_s = np.median(steps_s) if len(steps_s) else 0
            table.attrs = {"period_s": float(np.clip(usual_s, RAIN_HELD_S, _LONGEST_RAIN_STEP_S))}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            known = HeldRain.of(table, self._planner.network)
        self._publish(self._tables | {"rain": table}, self._detectors, known, self._now_s)
        return {"dropped": dropped, "notes": list(known.notes)}

    def _publish(
        self,
        tables: dict[str, pd.DataFrame],
        detectors: Detectors | None,
        rain: Rain | None,
        now_s: float,
    ) -> None:
        """Work out the new present in full, and only then keep anything."""
        planner, live = self._planner, dict[str, Any]()
        if len(tables.get("links", ())):
            live["matched"] = tables["links"].sort_values("path_id", kind="stable")
        if (
            detectors is not None
            and now_s - _newest_s(tables["readings"]) > _READINGS_STALE_S + detectors.clock.period_s
        ):
            detectors = None
        if live or detectors is not None:
            now = pd.Timestamp(round(now_s * 1e6), unit="us", tz="UTC")
            if detectors is not None:
                live["detectors"] = self._monitored(detectors, now, tables.get("rain"))
            planner = planner.with_live(**live, now=now, rain=rain)
        self._tables, self._detectors, self._now_s = tables, detectors, now_s
        self.present = Present(planner, rain)

    def _monitored(self, detectors: Detectors, now: pd.Timestamp, rain: Any) -> Any:
        if (monitor := self._monitor) is None:
            return detectors
        reads_rain = all(each.uses_rain for each in monitor.forecasters.values())
        if reads_rain and rain is not None:
            with suppress(InputError):  # where the reports do not reach, it forecasts as if dry
                return monitor.step(detectors, now, rain=rain)
        return monitor.step(detectors, now)

    def _with(self, name: str, rows: pd.DataFrame) -> pd.DataFrame:
        parts = [part for part in (self._tables.get(name), rows) if part is not None and len(part)]
        return pd.concat(parts or [rows], ignore_index=True)


def _clock(clock_s: float | None) -> float:
    return time.time() if clock_s is None else clock_s


def _seconds(times: pd.Series) -> Floats:
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _newest_s(table: pd.DataFrame) -> float:
    return float(np.nanmax(_seconds(table["time"]), initial=-np.inf))


def _since(table: pd.DataFrame, column: str, first_s: float) -> pd.DataFrame:
    return table[_seconds(table[column]) >= first_s]


def _not_after(table: pd.DataFrame, last_s: float) -> tuple[pd.DataFrame, dict[str, int]]:
    """Leave out, and count, rows from a clock that runs ahead."""
    ahead = _seconds(table["time"]) > last_s
    return table[~ahead], {"future": int(ahead.sum())} if ahead.any() else {}
