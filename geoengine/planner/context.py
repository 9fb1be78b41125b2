"""The planner's context: query options, and the engine that answers each kind of query."""

from __future__ import annotations

from datetime import date, datetime
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S, slot_starts
from geoengine.errors import InputError
from geoengine.jit import Floats, frozen
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.network import Network
from geoengine.planner.snapped import Snapper
from geoengine.routing.costs import Costs, mean_factors, scaled_costs, time_dependent_costs
from geoengine.routing.engines import Engine, ShortestEngine, StaticEngine, TimeDependentEngine
from geoengine.routing.memo import Memo
from geoengine.routing.paths import PathBatch
from geoengine.routing.router import Router
from geoengine.tables.moment import to_moment

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.traveltime.eta import Etas
    from geoengine.traveltime.model import TravelTimeModel
    from geoengine.traveltime.recent import Recent

    When: TypeAlias = str | date | datetime | np.datetime64
    Weather: TypeAlias = Rain | pd.DataFrame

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
        self.access = snapper.access
        self.snapper, self.router, self.model, self.recent = snapper, router, model, recent
        self._dry = Rain.of(None, self.network)
        self._time_dependent: Memo[TimeDependentEngine] = Memo(_DAYS_KEPT)

    def query(
        self,
        depart: When | None = None,
        arrive: When | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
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

    def weather(self, rain_mm_h: float | None, rain: Weather | None) -> Rain:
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

    def seconds(self, value: When, name: str) -> float:
        """Return a caller's time in seconds since 1970."""
        return to_moment(value, self.network.timezone, name=name).timestamp()

    def moment(self, time_s: float) -> datetime:
        """Return seconds since 1970 as a local time."""
        return datetime.fromtimestamp(time_s, ZoneInfo(self.network.timezone))

    def is_time_dependent(self, query: QueryOptions) -> bool:
        """Return whether the answer depends on the time."""
        varies = self.router.is_time_dependent or self.recent is not None
        return query.time_s is not None and (varies or query.rain.steady_mm_h is None)

    def engine(self, query: QueryOptions) -> Engine:
        """Return the engine for trips that start or end on the same UTC day as `query`."""
        steady_mm_h = query.rain.steady_mm_h
        engine: Engine
        if self.is_time_dependent(query):
            day = int((query.time_s or 0) // DAY_S)
            key = (day, query.rain if steady_mm_h is None else steady_mm_h)
            engine, steady_mm_h = (
                self._time_dependent.get(key, self._new_time_dependent, day, query.rain),
                0.0,
            )
        else:
            engine = self.router.static(steady_mm_h or 0.0)
        if query.shortest:
            return ShortestEngine(self.router.static(steady_mm_h or 0.0, shortest=True), engine)
        return engine

    def _new_time_dependent(self, day: int, rain: Rain) -> TimeDependentEngine:
        starts_s = slot_starts(day * DAY_S, day * DAY_S)
        td_costs = time_dependent_costs(
            self.router.costs,
            self.network.timezone,
            starts_s,
            rain=rain.rainfall(starts_s),
            live=None if self.recent is None else self.recent.factors,
        )
        return self.router.time_dependent(td_costs)

    def mean_costs(self, query: QueryOptions, span_s: float) -> Costs:
        """Return costs whose base is the mean over a span from a departure, its rain included."""
        costs = self.router.costs
        if self.is_time_dependent(query):
            start_s = float(query.time_s or 0)
            factors = mean_factors(self.engine(query).costs, start_s, float(span_s))
        else:
            factors = costs.rain_factors(query.rain.steady_mm_h or 0)
        link_s, turn_s = scaled_costs(self.network.graph.turns, costs, factors)
        return frozen(costs._replace(link_s=link_s, turn_s=turn_s))

    def mean_engine(self, query: QueryOptions, span_s: float) -> StaticEngine:
        """Return the static engine on `mean_costs`."""
        if not self.is_time_dependent(query):
            return self.router.static(query.rain.steady_mm_h or 0.0)
        network, costs = self.network, self.mean_costs(query, span_s)
        return Router(network.graph, self.access.hierarchy, costs, self.router.workspaces).static()

    def require_rain(self, rain: Rain, first_s: float, last_s: float) -> None:
        """Raise if the rain is not known throughout a period."""
        if rain.steady_mm_h is None and not rain.covers(np.array(first_s), np.array(last_s)):
            raise InputError(f"rain: {rain.why_uncovered(first_s, last_s)}")

    def etas(self, paths: PathBatch, depart_s: Floats, rain: Rain) -> Etas:
        """Return the model's `Etas` for paths."""
        from geoengine.traveltime.paths import Paths

        assert self.model is not None
        batch = Paths(*paths[1:], np.array(depart_s, np.float64))
        return self.model.etas(batch, rain=rain, live=self.recent, costs=self.router.costs)
