"""When, in what weather and by which measure a question is asked, and the engine that answers."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from geoengine.conditions.rain import Rain
from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.network import Network
from geoengine.planner.snapped import Snapper
from geoengine.routing.costs import DAY_S, slot_starts, time_dependent_costs
from geoengine.routing.engines import Engine, Shortest, TimeDependentEngine
from geoengine.routing.memo import Memo
from geoengine.routing.paths import Path
from geoengine.routing.router import Router
from geoengine.tables.moment import to_moment

if TYPE_CHECKING:
    from geoengine.traveltime.model import TravelTimeModel
    from geoengine.traveltime.recent import Recent

_DAYS_KEPT = 32


class QueryOptions(NamedTuple):
    """The conditions of one question."""

    time_s: float | None  # a departure if `side` is LEAVING, else an arrival; None is all-week
    side: int
    rain: Rain
    shortest: bool


class PlannerContext:
    """All that a planner knows: its roads, its costs, and any live data."""

    def __init__(
        self, snapper: Snapper, router: Router, model: TravelTimeModel | None, recent: Recent | None
    ) -> None:
        self.network: Network = snapper.network
        self.snapper, self.router, self.model, self.recent = snapper, router, model, recent
        self._dry = Rain.of(None, self.network)
        self._timed: Memo[TimeDependentEngine] = Memo(_DAYS_KEPT)

    def query(
        self, depart: Any, arrive: Any, rain_mm_h: Any, rain: Any, shortest: bool
    ) -> QueryOptions:
        """Check and read the options that every question shares."""
        if depart is not None and arrive is not None:
            raise InputError("give depart or arrive, not both")
        time_s: float | None
        if arrive is not None:
            time_s, side = self.seconds(arrive, "arrive"), ENTERING
        else:
            time_s, side = self.now_s if depart is None else self.seconds(depart, "depart"), LEAVING
        weather = self.weather(rain_mm_h, rain)
        if time_s is None and weather.steady_mm_h is None:
            raise InputError("rain: a table needs a time; give depart, or a steady rain_mm_h")
        return QueryOptions(time_s, side, weather, bool(shortest))

    def weather(self, rain_mm_h: Any, rain: Any) -> Rain:
        """Return the rain that either option gives."""
        if rain is None:
            return (
                self._dry
                if rain_mm_h is None
                else Rain.of(rain_mm_h, self.network, name="rain_mm_h")
            )
        if rain_mm_h is not None:
            raise InputError("give rain_mm_h or rain, not both")
        return Rain.of(rain, self.network)

    @property
    def now_s(self) -> float | None:
        """The moment of the live data, which is the departure unless one is given."""
        return None if self.recent is None else float(self.recent.factors.now_s)

    def seconds(self, value: Any, name: str) -> float:
        """Return a caller's time in seconds since 1970."""
        return to_moment(value, self.network.timezone, name=name).timestamp()

    def moment(self, time_s: float) -> datetime:
        """Return seconds since 1970 as a local time."""
        return datetime.fromtimestamp(time_s, ZoneInfo(self.network.timezone))

    def is_timed(self, query: QueryOptions) -> bool:
        """Return whether the answer depends on the time."""
        varies = self.router.follows_the_clock or self.recent is not None
        return query.time_s is not None and (varies or query.rain.steady_mm_h is None)

    def engine(self, query: QueryOptions) -> Engine:
        """Return the engine for trips that start or end on the same UTC day as `query`."""
        steady_mm_h = query.rain.steady_mm_h
        engine: Engine
        if self.is_timed(query):
            day = int((query.time_s or 0) // DAY_S)
            key = (day, query.rain if steady_mm_h is None else steady_mm_h)
            engine, steady_mm_h = self._timed.get(key, self._new_timed, day, query.rain), 0.0
        else:
            engine = self.router.steady(steady_mm_h or 0.0)
        if query.shortest:
            return Shortest(self.router.steady(steady_mm_h or 0.0, shortest=True), engine)
        return engine

    def _new_timed(self, day: int, rain: Rain) -> TimeDependentEngine:
        starts_s = slot_starts(day * DAY_S, day * DAY_S)
        pace = time_dependent_costs(
            self.router.costs,
            self.network.timezone,
            starts_s,
            rain=rain.rainfall(starts_s),
            live=None if self.recent is None else self.recent.factors,
        )
        return self.router.timed(pace)

    def require_rain(self, rain: Rain, first_s: float, last_s: float) -> None:
        """Raise if the rain is not known throughout a period."""
        if rain.steady_mm_h is None and not rain.covers(np.array(first_s), np.array(last_s)):
            raise InputError(f"rain: {rain.why_uncovered(first_s, last_s)}")

    def etas(self, paths: Sequence[Path], depart_s: Floats, rain: Rain) -> Any:
        """Return the model's `Etas` for paths."""
        from geoengine.traveltime.paths import Paths, first_rows

        assert self.model is not None
        batch = Paths(
            first_rows(np.array([len(path.links) for path in paths], np.int64)),
            np.concatenate([path.links for path in paths]),
            np.concatenate([path.shares() for path in paths]),
            np.array(depart_s, np.float64),
        )
        return self.model.etas(batch, rain=rain, live=self.recent, costs=self.router.costs)
