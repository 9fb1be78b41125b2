"""The planner's context: query options, and the engine that answers each kind of query."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S, SLOT_S, slot_starts
from geoengine.errors import InputError
from geoengine.jit import Floats, frozen
from geoengine.network.access import Access
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.network import Network
from geoengine.planner.places import Snapping
from geoengine.planner.snapped import Snapped, Snapper
from geoengine.planner.vehicle_costs import vehicle_costs
from geoengine.routing.costs import Costs, mean_factors, scaled_costs, tagged_costs
from geoengine.routing.engines import Engine, StaticEngine
from geoengine.routing.memo import Memo
from geoengine.routing.paths import PathBatch
from geoengine.routing.router import Router
from geoengine.routing.rules import Closed, RuleIndex, speed_limits
from geoengine.routing.snapping import snap_index
from geoengine.routing.timed_engines import ShortestEngine, TimeDependentEngine
from geoengine.tables.moment import to_moment

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.traveltime.eta import Etas
    from geoengine.traveltime.model import TravelTimeModel
    from geoengine.traveltime.recent import Recent
    from geoengine.traveltime.trip_model import TripEstimator

    When: TypeAlias = str | date | datetime | np.datetime64
    Weather: TypeAlias = Rain | pd.DataFrame

_DAYS_KEPT = 32


class QueryOptions(NamedTuple):
    """The conditions of one question."""

    time_s: float | None  # a departure if `side` is LEAVING, else an arrival; None is all-week
    side: int
    rain: Rain
    shortest: bool


class Learned:
    """What a planner's model says beyond the costs that it searches, each part made when needed."""

    def __init__(self, trips: TripEstimator | None, driving_costs: Callable[[], Costs]) -> None:
        self.trips, self._driving_costs = trips, driving_costs

    @cached_property
    def driving_costs(self) -> Costs:
        """See `Planner.driving_costs`."""
        return self._driving_costs()


class PlannerContext:
    """All that a planner knows: its roads, its costs, and any live data."""

    def __init__(
        self,
        snapper: Snapper,
        router: Router,
        model: TravelTimeModel | None,
        recent: Recent | None,
        learned: Learned,
    ) -> None:
        self.learned = learned
        self.network: Network = snapper.network
        self.access, self.router, self.model, self.recent = snapper.access, router, model, recent
        self.open_roads = snapper  # those that are open at some time
        self._dry = Rain.of(None, self.network)
        self._time_dependent: Memo[TimeDependentEngine] = Memo(_DAYS_KEPT)

    @classmethod
    def of(
        cls, network: Network, access: Access, model: TravelTimeModel | None, defaults: Snapping
    ) -> PlannerContext:
        """Return the context of one vehicle, with no scenario and no live data."""
        graph, searched = network.graph, access.search_graph
        usual = tagged_costs(graph.links, graph.turns) if model is None else model.trip_costs
        costs = vehicle_costs(usual, access, graph.links.length_m)
        limits = speed_limits(graph.links, access, costs.link_s, is_learned=model is not None)
        index = snap_index(graph, searched.turns, searched.hierarchy)
        router = Router(graph, costs, RuleIndex(searched, limits, network))
        learned = Learned(
            None if model is None else model.trip_estimator(searched.hierarchy),
            partial(vehicle_costs, model.costs if model else usual, access, graph.links.length_m),
        )
        return cls(Snapper(network, access, index, defaults), router, model, None, learned)

    def with_recent(self, recent: Recent | None) -> PlannerContext:
        """Return this context with other live data. All that it has made and kept is shared."""
        return PlannerContext(self.open_roads, self.router, self.model, recent, self.learned)

    @property
    def snapper(self) -> Snapper:
        """Puts places on the roads that are open in a question with no time."""
        return self.snapper_while(self.router.rules.closed(None, wet=False))

    def snapper_while(self, closed: Closed) -> Snapper:
        """Return the snapper for the roads that some closures leave open."""
        return self.open_roads.while_closed(self.router.rules, closed)

    def closed(self, query: QueryOptions) -> Closed:
        """Return the closures and turn bans that are in force at a question's time."""
        rules = self.router.rules
        return rules.closed(query.time_s, wet=self._is_wet(query)) if rules else frozenset()

    def at_times(self, places: Snapped, query: QueryOptions, times_s: Floats | None) -> Snapped:
        """Return places on the roads that are open at a question's time, or each at its own."""
        if times_s is None or not times_s.size or not len(self.router.rules.closures):
            return places.by([self.snapper_while(self.closed(query))])
        minutes, which = np.unique(
            np.nan_to_num(times_s, nan=query.time_s or 0) // 60, return_inverse=True
        )
        closed = [self.closed(query._replace(time_s=60 * each)) for each in minutes.tolist()]
        distinct = {each: row for row, each in enumerate(dict.fromkeys(closed))}
        which = np.array([distinct[each] for each in closed])[which]
        return places.by([self.snapper_while(each) for each in distinct], which)

    def _is_wet(self, query: QueryOptions) -> bool:
        """Return whether it rains anywhere at a question's time."""
        if query.rain.steady_mm_h is not None:
            return query.rain.steady_mm_h > 0
        time_s = query.time_s or 0.0
        starts_s = slot_starts(time_s, time_s)
        return bool(
            (query.rain.rainfall(starts_s).mm_h[int(time_s - starts_s[0]) // SLOT_S] > 0).any()
        )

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
        steady_mm_h, router = query.rain.steady_mm_h, self.router
        engine: Engine
        if self.is_time_dependent(query):
            day = int((query.time_s or 0) // DAY_S)
            key = (day, query.rain if steady_mm_h is None else steady_mm_h)
            engine = self._time_dependent.get(key, self._new_time_dependent, day, query.rain)
            steady_mm_h = 0.0
        else:
            engine = router.static(steady_mm_h or 0.0)
        if not query.shortest:
            return engine
        return ShortestEngine(
            lambda closed: router.static(steady_mm_h or 0.0, shortest=True, closed=closed),
            engine,
            router.rules,
            lambda time_s: self.closed(query._replace(time_s=time_s)),
        )

    def _new_time_dependent(self, day: int, rain: Rain) -> TimeDependentEngine:
        rainfall = rain.rainfall(slot_starts(day * DAY_S, day * DAY_S))
        live = None if self.recent is None else self.recent.factors
        return self.router.time_dependent(day, self.network.timezone, rainfall, live)

    def mean_costs(self, query: QueryOptions, span_s: float) -> Costs:
        """Return costs whose base is the mean over a span from a departure, its rain included.

        The speed limits and the closed links are those of the departure.
        """
        costs, factors = self.router.costs, self._mean_factors(query, span_s)
        link_s, turn_s = scaled_costs(self.network.graph.turns, costs, factors)
        link_s[self.router.rules.closed_links(self.closed(query))] = np.inf
        return frozen(costs._replace(link_s=link_s, turn_s=turn_s))

    def mean_engine(self, query: QueryOptions, span_s: float) -> StaticEngine:
        """Return the static engine on `mean_costs`, with the turn bans of the departure too."""
        router = self.router
        if not self.is_time_dependent(query):
            return router.static(query.rain.steady_mm_h or 0.0)
        arcs = router.scaled(self._mean_factors(query, span_s), self.closed(query))
        return StaticEngine(router.hierarchy, arcs, router.workspaces)

    def _mean_factors(self, query: QueryOptions, span_s: float) -> Floats:
        costs, rules = self.router.costs, self.router.rules
        if self.is_time_dependent(query):
            start_s = float(query.time_s or 0)
            factors = mean_factors(self.engine(query).graph.costs, start_s, float(span_s))
        else:
            factors = costs.rain_factors(query.rain.steady_mm_h or 0)
        return rules.limited(factors, costs.link_s, query.time_s, wet=self._is_wet(query))

    def require_rain(self, rain: Rain, first_s: float, last_s: float) -> None:
        """Raise if the rain is not known throughout a period."""
        if rain.steady_mm_h is None and not rain.covers(np.array(first_s), np.array(last_s)):
            raise InputError(f"rain: {rain.why_uncovered(first_s, last_s)}")

    def least_s(self, distance_m: Any) -> Any:
        """Return the time under which no estimate may fall, for the vehicle's top speed."""
        return 3.6 * distance_m / (self.access.vehicle.top_speed_kph or np.inf)

    def etas(self, paths: PathBatch, depart_s: Floats, rain: Rain) -> Etas:
        """Return the model's `Etas` along these very paths."""
        from geoengine.traveltime.paths import Paths

        assert self.model is not None
        batch = Paths(*paths[1:4], np.array(depart_s, np.float64))
        return self.model.etas(batch, rain=rain, live=self.recent, costs=self.learned.driving_costs)
