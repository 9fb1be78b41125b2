"""What can be reached from a place, or can reach it, within some times."""

from __future__ import annotations

from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.errors import InputError, OffNetworkError
from geoengine.explorable import Explorable
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import LEAVING
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.places import number, one_place
from geoengine.planner.snapped import NEEDS
from geoengine.routing.reached import reached_parts
from geoengine.routing.snapping import LINK
from geoengine.tables.crs import wgs84

if TYPE_CHECKING:
    import geopandas as gpd
    import shapely

_MOST_MINUTES = 24 * 60
_MOST_LIMITS = 200


class Isochrones(Explorable):
    """The roads within each of some times of a place, and the areas around them.

    Attributes
    ----------
    minutes
        The limits, rising.
    direction
        "from" or "to" the place.
    waypoint
        Where the place was put on the road.
    time
        The departure from the place or the arrival at it; None for all-week typical costs.
    rain, rain_mm_h
        The rain assumed, as in `Route`.
    """

    def __init__(
        self, context: PlannerContext, query: QueryOptions, place: Any, minutes: Any
    ) -> None:
        self.network, self.model = context.network, context.model
        self.minutes = _limits(minutes)
        self.direction = "from" if query.side == LEAVING else "to"
        self.time: datetime | None = None if query.time_s is None else context.moment(query.time_s)
        self.rain, self.rain_mm_h = str(query.rain), query.rain.steady_mm_h

        closed = context.closed(query)
        snapper, place = context.snapper_while(closed), one_place(place, "place", context.network)
        request = snapper.request(place, NEEDS[query.side], "place")
        requests = np.array([request])
        spots, endpoints = snapper.snap(requests, np.array([query.side]))
        if spots[0, LINK] == NONE:
            raise OffNetworkError(f"place {snapper.why_off(request)}")
        self.waypoint = snapper.waypoint(place, spots[0], *snapper.notes(requests, spots))

        time_s, limit_s = query.time_s or 0.0, 60 * self.minutes[-1]
        first_s = time_s if query.side == LEAVING else time_s - limit_s
        context.require_rain(query.rain, first_s, first_s + limit_s)
        engine, links = context.engine(query), context.router.rules.closed_links(closed)
        self._parts = reached_parts(engine, endpoints, time_s, query.side, limit_s, links)

    @cached_property
    def geometries(self) -> list[shapely.Geometry]:
        """An area in WGS84 for each of `minutes`. Each holds the smaller ones."""
        from geoengine.routing.areas import areas

        return areas(self.network.graph, self._parts, 60 * np.array(self.minutes))

    @property
    def polygons(self) -> gpd.GeoDataFrame:
        """One row for each of `minutes`, with the rain assumed and the area."""
        import geopandas as gpd

        columns = {"minutes": self.minutes, "direction": self.direction, "rain": self.rain}
        areas = gpd.array.from_shapely(self.geometries, crs=wgs84())
        return gpd.GeoDataFrame(columns | {"geometry": areas}, copy=False)

    def to_frame(self) -> gpd.GeoDataFrame:
        """Return `polygons`."""
        return self.polygons

    @property
    def links(self) -> gpd.GeoDataFrame:
        """The links reached, cut at the largest limit.

        ``start_s`` and ``end_s`` are the times, from or to the place, at the two ends of the part
        reached. ``duration_s`` is the greater, and ``minutes`` the first limit that holds it.
        """
        from geoengine.planner.frames import link_parts

        link, near, far, near_s, far_s = self._parts.within(60 * self.minutes[-1])
        band = np.array(self.minutes)[np.searchsorted(60 * np.array(self.minutes), far_s)]
        forwards = 1 if self.direction == "from" else -1
        start_s, end_s = (near_s, far_s)[::forwards]
        columns = {"start_s": start_s, "end_s": end_s, "duration_s": far_s, "minutes": band}
        start, end = (near, far)[::forwards]
        return link_parts(self.network, link, start, end, columns)

    def __repr__(self) -> str:
        limits = ", ".join(f"{each:g}" for each in self.minutes)
        place = f"({self.waypoint.lon:.5f}, {self.waypoint.lat:.5f})"
        return f"<Isochrones: {limits} min {self.direction} {place}, {self.rain}>"


def _limits(minutes: Any) -> tuple[float, ...]:
    given = minutes if np.iterable(minutes) and not isinstance(minutes, str) else [minutes]
    limits = sorted({number(each, "minutes", 0.01, _MOST_MINUTES) for each in given})
    if not 1 <= len(limits) <= _MOST_LIMITS:
        raise InputError(f"minutes: give from 1 to {_MOST_LIMITS} limits, not {len(limits)}")
    return tuple(limits)
