"""One trip across many departures, and the latest departure that arrives on time."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.jit import Floats
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.planner.batches import Job, find_pairs
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.matrices import Pairs
from geoengine.planner.places import Place, number
from geoengine.planner.route import Route, find_route

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.planner.context import When

_STEP_S = 10  # the latest departure is a multiple of this
_TRIED = 31  # departures tried at once


class Profile(Explorable):
    """The time that one trip takes at each departure.

    Attributes
    ----------
    departures
        Local times.
    durations_s, distances_m, eta
        As in `Matrix`, by departure. `eta` is None without a model.
    route
        The route at the slowest departure.
    rain, rain_mm_h
        The rain assumed, as in `Route`.
    """

    def __init__(
        self, context: PlannerContext, query: QueryOptions, stops: list[Place], times_s: Floats
    ) -> None:
        self.network, self._context, self._query, self._stops = (
            context.network,
            context,
            query,
            stops,
        )
        for time_s in times_s[[0, -1]].tolist():  # says what is wrong, if anything is
            find_route(context, query._replace(time_s=time_s), stops)
        context.require_rain(query.rain, times_s[0], times_s[-1])

        self._pairs = pairs = _at_times(context, query, stops, times_s, None)
        self.departures: list[datetime] = [context.moment(each) for each in times_s.tolist()]
        self.durations_s, self.distances_m, self.eta = (
            pairs.durations_s,
            pairs.distances_m,
            pairs.eta,
        )
        self.rain, self.rain_mm_h = pairs.rain, pairs.rain_mm_h
        slowest_s = float(times_s[np.nanargmax(self.durations_s)])
        self.route = find_route(context, query._replace(time_s=slowest_s), stops)

    def latest_departure(self, arrive: When, *, probability: float | None = None) -> Route:
        """Return `Planner.latest_departure` for this trip and rain."""
        query = self._query._replace(time_s=self._context.seconds(arrive, "arrive"), side=ENTERING)
        return latest_departure(self._context, query, self._stops, probability)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per departure."""
        return self._pairs.to_frame().filter(
            regex="^(depart|p.0_s|duration_s|distance_m|rain|note)$"
        )

    def __repr__(self) -> str:
        least, most = np.nanmin(self.durations_s) / 60, np.nanmax(self.durations_s) / 60
        span = f"{least:.1f} to {most:.1f} min"
        return f"<Profile: {len(self.departures)} departures, {span}, {self.rain}>"


def latest_departure(
    context: PlannerContext, query: QueryOptions, stops: list[Place], probability: Any
) -> Route:
    """Return the route of the latest departure that arrives in time with a probability."""
    typical = find_route(context, query, stops)
    if probability is None:
        return typical
    probability = number(probability, "probability", 0.01, 0.99)
    if typical.eta is None or query.time_s is None:
        raise InputError("probability: needs a model, which knows how much trips vary")

    arrive_s, query = query.time_s, query._replace(side=LEAVING)
    centre_s, best_s = arrive_s - typical.eta.quantile_s(probability), None
    times_s = _STEP_S * (centre_s // _STEP_S + np.arange(_TRIED) - _TRIED // 2)
    while True:
        took_s = _at_times(context, query, stops, times_s, probability).quantile_s
        assert took_s is not None
        in_time = np.flatnonzero(times_s + took_s <= arrive_s)
        if len(in_time):
            best_s = float(times_s[in_time[-1]])
        elif best_s is None:
            context.require_rain(query.rain, times_s[0], arrive_s)
        if best_s is not None and best_s < times_s[-1]:
            return find_route(context, query._replace(time_s=best_s), stops)
        times_s = times_s + (_TRIED - 1) * (_STEP_S if len(in_time) else -_STEP_S)


def _at_times(
    context: PlannerContext,
    query: QueryOptions,
    stops: list[Place],
    times_s: Floats,
    quantile: float | None,
) -> Pairs:
    job = Job.checked(context, query, context.model is not None, quantile, 1, progress=False)
    again = np.zeros(len(times_s), np.int64)
    origins = context.open_roads.many(stops[:1], LEAVING, "origin")[again]
    destinations = context.open_roads.many(stops[1:], ENTERING, "destination")[again]
    return find_pairs(job, origins, destinations, times_s)
