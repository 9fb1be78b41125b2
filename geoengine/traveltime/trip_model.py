"""What a model knows of trips from A to B, as against given paths, and its estimates of them."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from geoengine.conditions.slots import DAY_S, slot_starts
from geoengine.jit import Floats, Ints, frozen
from geoengine.network.arrays import Hierarchy
from geoengine.routing.costs import Costs
from geoengine.routing.engines import StaticEngine
from geoengine.routing.memo import Memo
from geoengine.routing.snapping import Endpoints
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.trip_correction import (
    Sites,
    TripCorrection,
    describe_trips,
    joined_legs,
    trip_factors,
)
from geoengine.traveltime.trip_routes import usual_engine

_PERIODS_KEPT = 32


class TripModel(NamedTuple):
    """Both sets of costs have the true ones' curves and rain, but not their base or weights."""

    costs: Costs  # to search on: they hold the drivers' likes, and add up to the trip's mean time
    expected: Costs  # to add up along the usual route: they predict a single trip better
    correction: TripCorrection


def sites_of(roads: RoadTables, novelty: Floats) -> Sites:
    """Return what `describe_trips` needs of a map."""
    links, nodes = roads.links, roads.nodes
    return frozen(Sites(links.tail, links.head, nodes.lon, nodes.lat, novelty))


class TripEstimator:
    """Turns the durations that searches find into medians and ranges. Threads may share it.

    `hierarchy` is that of the graph on which the places are snapped.
    """

    def __init__(
        self, model: TripModel, roads: RoadTables, novelty: Floats, hierarchy: Hierarchy
    ) -> None:
        self._model, self._timezone, self._hierarchy = model, roads.timezone, hierarchy
        self._sites = sites_of(roads, novelty)
        self._clocks: Memo[tuple[Ints, int]] = Memo(_PERIODS_KEPT)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "engine"}

    def changed(self, hierarchy: Hierarchy, link: Ints, link_s: Floats) -> "TripEstimator":
        """Return an estimator on another graph, or with some links' times given by a user.

        Those hold none of the drivers' likes, so the factors must not take any out.
        """

        def given(costs: Costs) -> Costs:
            base_s = costs.link_s.copy()
            base_s[link] = link_s
            return costs._replace(link_s=base_s)

        other, (costs, expected, correction) = copy.copy(self), self._model
        other._model = TripModel(given(costs), given(expected), correction)
        other._hierarchy = hierarchy
        return other

    @cached_property
    def engine(self) -> StaticEngine:
        """The engine of usual routes, whose weights `describe` takes."""
        return usual_engine(self._hierarchy, self._model.costs, self._model.expected)

    def describe(
        self, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
        usual: Ints | None = None,
    ) -> Floats:  # fmt: skip
        """Return a row for each pair of places. Their `usual` weights are found unless given."""
        pairs = origins, origin, destinations, destination
        if usual is None:
            usual = self.engine.pair_weights(*pairs, np.zeros(len(origin)))
        return describe_trips(self._sites, *pairs, usual)

    def route_factors(
        self, legs: Sequence[tuple[Endpoints, Ints, Endpoints, Ints]], depart_s: float
    ) -> list[float]:
        """Return `factors` for one trip through any via points, given each leg's one pair."""
        rows = [self.describe(*leg) for leg in legs]
        trip = rows[0] if len(rows) == 1 else joined_legs(np.vstack(rows))
        day = int(depart_s // DAY_S)
        week_slot, start_s = self._clocks.get((day, day), self._clock, day, day)
        clock_s = np.array([depart_s - start_s])
        return trip_factors(self._model.correction, trip, week_slot, clock_s)[:, 0].tolist()

    def factors(self, trips: Floats, depart_s: Floats) -> Floats:
        """Return p10, p50 and p90 over the duration, (3, trips), for rows of `describe`."""
        days = int(depart_s.min() // DAY_S), int(depart_s.max() // DAY_S)
        week_slot, start_s = self._clocks.get(days, self._clock, *days)
        return trip_factors(self._model.correction, trips, week_slot, depart_s - start_s)

    def _clock(self, first_day: int, last_day: int) -> tuple[Ints, int]:
        starts_s = slot_starts(first_day * DAY_S, last_day * DAY_S)
        return self._model.costs.calendar.week_slots(starts_s, self._timezone), int(starts_s[0])
