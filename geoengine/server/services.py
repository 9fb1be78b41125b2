"""The services. Each turns a request into a call of the planner, and its result into a reply."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from geoengine.conditions.rain import Rain
from geoengine.errors import InputError, NoRouteError, OffNetworkError
from geoengine.guidance.directions import Directions
from geoengine.guidance.legs import nodes_around
from geoengine.jit import Floats
from geoengine.network.network import Network
from geoengine.planner import Place, Planner
from geoengine.planner.continue_straight import straight_through
from geoengine.planner.matrices import Matrix
from geoengine.planner.snapped import Snapped, Waypoint
from geoengine.routing.memo import Memo
from geoengine.server import limits, replies
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.options import Drawn, General, Match, Nearest, Profile, Route, Table
from geoengine.server.parsing import Request
from geoengine.server.replies import Json

Points = list[tuple[float, float]]

_SURE = 0.9  # a fix that is matched with less confidence has an alternative


class ServiceState(NamedTuple):
    """All that answers a request. Live data replaces it whole, so no answer sees half an update."""

    planner: Planner
    directions: Directions
    rain: Rain | None
    scenarios: Memo[Planner]

    @classmethod
    def of(
        cls, planner: Planner, directions: Directions, rain: Rain | None = None
    ) -> "ServiceState":
        """Return a city that has made no scenario yet."""
        return cls(planner, directions, rain, Memo(8))

    @property
    def is_live(self) -> bool:
        """Whether any live data has come."""
        return self.rain is not None or self.planner.is_live

    def planner_for(self, options: General) -> Planner:
        """Return the planner that avoids what a request excludes."""
        if not options.exclude:
            return self.planner
        avoid = frozenset(options.exclude)
        return self.scenarios.get(avoid, lambda: self.planner.with_scenario(avoid=avoid))

    def weather(self, rain_mm_h: float | None) -> dict[str, Any]:
        """Return the planner's option for a request's own rain, or else for the live rain."""
        return {"rain": self.rain} if rain_mm_h is None else {"rain_mm_h": rain_mm_h}

    def departure(self, depart: str | float | None) -> Any:
        """Return a request's departure. With live data, one that names none leaves now."""
        return "now" if depart is None and self.is_live else _moment(depart)


def answer(city: ServiceState, request: Request) -> bytes:
    """Return the JSON that answers a request, or raise `RefusalError`."""
    service, points, options = request
    try:
        return replies.to_bytes(_SERVICES[service](city, points, options))
    except RefusalError:
        raise
    except NoRouteError as error:
        raise RefusalError("NoMatch" if service == "match" else "NoRoute", str(error)) from None
    except InputError as error:
        code = "NoSegment" if isinstance(error, OffNetworkError) else "InvalidValue"
        raise RefusalError(code, str(error)) from None


def route(city: ServiceState, points: Points, options: Route) -> Json:
    """Find a route, and any alternatives."""
    at_most(options.alternatives, limits.MOST_ALTERNATIVES, "alternatives")
    stops, planner = _stops(options, len(points)), city.planner_for(options)
    places, when = _places(points, options), city.weather(options.rain_mm_h)
    if options.arrive is None:
        when["depart"] = city.departure(options.depart)
    else:
        when["depart"], when["arrive"] = _moment(options.depart), _moment(options.arrive)
    if len(places) > 2:
        if options.continue_straight is True:
            places = straight_through(planner, places, **when)
        found: Any = [planner.route(places[0], places[-1], via=places[1:-1], **when)]
    elif options.alternatives:
        found = planner.alternatives(*places, count=int(options.alternatives), **when)
    else:
        found = [planner.route(*places, **when)]
    routes = [replies.found_route(each, city.directions, options) for each in found]
    if options.skip_waypoints:
        return {"code": "Ok", "routes": routes}
    snapped = found[0].waypoints
    waypoints = [replies.waypoint(snapped[stop], options) for stop in stops]
    return {"code": "Ok", "routes": routes, "waypoints": waypoints}


def table(city: ServiceState, points: Points, options: Table) -> Json:
    """Find the trips from each source to each destination."""
    rows, columns = (_indexes(options, name, len(points)) for name in ("sources", "destinations"))
    wanted, depart = options.annotations or ["duration"], city.departure(options.depart)
    at_most(len(rows) * len(columns), limits.MOST_CELLS, "cells")
    if depart is not None:
        at_most(len(rows), limits.MOST_TIMED_SOURCES, "sources with a departure")
    if "eta" in wanted:
        at_most(len(rows) * len(columns), limits.MOST_ETA_CELLS, "cells with an ETA")
    planner, places = city.planner_for(options), _places(points, options)
    sources = _snapped(planner, places, rows, "origin")
    destinations = _snapped(planner, places, columns, "destination")
    matrix = planner.matrix(
        sources, destinations, depart=depart, eta="eta" in wanted, threads=1, progress=False,
        **city.weather(options.rain_mm_h),
    )  # fmt: skip

    reply: Json = {"code": "Ok", "rain": matrix.rain}
    if options.fallback_speed:
        reply["fallback_speed_cells"] = _fall_back(matrix, options)
    if "duration" in wanted:
        reply["durations"] = replies.grid(matrix.durations_s * options.scale_factor, 2)
    if "distance" in wanted:
        reply["distances"] = replies.grid(matrix.distances_m, 1)
    if matrix.eta is not None:
        ranges = matrix.eta._asdict().items()
        reply["eta"] = {name: replies.grid(s * options.scale_factor, 2) for name, s in ranges}
    for moment in matrix.departures:
        reply["depart"] = moment.isoformat(timespec="seconds")
    if not options.skip_waypoints:
        reply["sources"] = replies.snapped_waypoints(sources, city.directions, options)
        reply["destinations"] = replies.snapped_waypoints(destinations, city.directions, options)
    return reply


def match(city: ServiceState, points: Points, options: Match) -> Json:
    """Match a trace."""
    from geoengine.planner.trace import match_trace, steps_m

    _check_match(options)
    lonlat = np.array(points)
    on_map = _within(lonlat, city.planner.network)
    at_most(round(steps_m(on_map).sum() / 1000), limits.MOST_TRACE_KM, "km of trace")
    stops, times_s = set(_stops(options, len(points))), options.timestamps
    drives = match_trace(
        city.planner, lonlat, times_s=times_s, accuracy_m=options.radiuses,
        split_gaps=options.gaps == "split",
    )  # fmt: skip
    matchings, tracepoints = [], list[Json | None]([None] * len(points))
    for index, drive in enumerate(drives):
        last = len(drive.fixes) - 1
        ends = [at for at, fix in enumerate(drive.fixes) if fix in stops or at in (0, last)]
        matchings.append(replies.driven_route(drive, ends, city.directions, options))
        numbers = {at: number for number, at in enumerate(ends)}
        for at, (fix, sure) in enumerate(zip(drive.fixes, drive.confidence, strict=True)):
            tracepoints[fix] = replies.waypoint(drive.waypoints[at], options) | {
                "matchings_index": index,
                "waypoint_index": numbers.get(at),
                "alternatives_count": int(sure < _SURE),
                "confidence": round(sure * 1e4) / 1e4,
            }
    if options.skip_waypoints:
        return {"code": "Ok", "matchings": matchings}
    return {"code": "Ok", "matchings": matchings, "tracepoints": tracepoints}


def nearest(city: ServiceState, points: Points, options: Nearest) -> Json:
    """Find the nearest roads."""
    at_most(options.number, limits.MOST_NEAREST, "results")
    planner, (place,) = city.planner_for(options), _places(points, options)
    found: list[Waypoint]
    if not isinstance(place, Place) or (place.bearing_deg is None and place.approach == "any"):
        found = planner.nearest(place, count=options.number)
    elif options.number == 1:
        found = [planner.route(place, place).waypoints[0]]
    else:
        raise RefusalError("NotImplemented", "bearings and approaches: only with number=1")
    waypoints = [
        replies.waypoint(each, options)
        | {"nodes": nodes_around(planner.network, each.link_id, each.offset_m)}
        for each in found
    ]
    return {"code": "Ok"} if options.skip_waypoints else {"code": "Ok", "waypoints": waypoints}


def profile(city: ServiceState, points: Points, options: Profile) -> Json:
    """Time a trip for each departure of a day."""
    origin, destination = _places(points, options)
    found = city.planner_for(options).profile(
        origin, destination, options.day, step_min=options.step_min,
        **city.weather(options.rain_mm_h),
    )  # fmt: skip
    reply: Json = {
        "code": "Ok",
        "departures": [each.isoformat(timespec="seconds") for each in found.departures],
        "durations": found.durations_s.round(2),
        "distances": found.distances_m.round(1),
        "rain": found.rain,
    }
    if found.eta is not None:
        reply["eta"] = {name: each.round(2) for name, each in found.eta._asdict().items()}
    if not options.skip_waypoints:
        reply["waypoints"] = [replies.waypoint(each, options) for each in found.route.waypoints]
    return reply


_SERVICES: dict[str, Callable[[ServiceState, Points, Any], Json]] = {
    each.__name__: each for each in (route, table, match, nearest, profile)
}


def has_snapping_options(options: General) -> bool:
    """Return whether a request says how to put its points on the road."""
    return (
        bool(options.bearings or options.radiuses or options.approaches)
        or options.snapping == "any"
    )


def _moment(value: str | float | None) -> str | datetime | None:
    return value if value is None or isinstance(value, str) else datetime.fromtimestamp(value, UTC)


def _places(points: Points, options: General) -> list[Any]:
    if not has_snapping_options(options):
        return points
    blanks = [None] * len(points)
    return [
        Place(
            *point,
            approach="any" if approach in (None, "unrestricted") else str(approach),
            bearing_deg=bearing[0] if bearing else None,
            bearing_range_deg=bearing[1] if bearing else 0.0,
            snap_radius_m=math.inf if isinstance(radius, str) else radius,
            prefer_connected=False if options.snapping == "any" else None,
        )
        for point, approach, bearing, radius in zip(
            points,
            options.approaches or blanks,
            options.bearings or blanks,
            options.radiuses or blanks,
            strict=True,
        )
    ]


def _stops(options: Drawn, count: int) -> list[int] | range:
    stops = options.waypoints
    if stops is None:
        return range(count)
    if stops[:1] + stops[-1:] != [0, count - 1] or any(a >= b for a, b in pairwise(stops)):
        raise RefusalError("InvalidValue", f"waypoints: must rise from 0 to {count - 1}")
    return stops


def _indexes(options: Table, name: str, count: int) -> list[int] | range:
    indexes = getattr(options, name)
    if indexes == "all":
        return range(count)
    at_most(len(indexes), limits.MOST_POINTS["table"], name)
    if not indexes or max(indexes) >= count:
        raise RefusalError("InvalidOptions", f"{name}: expected indexes from 0 to {count - 1}")
    return indexes


def _snapped(planner: Planner, places: list[Any], indexes: list[int] | range, role: Any) -> Snapped:
    chosen = [places[index] for index in indexes]
    snapped = planner.snap(chosen if isinstance(chosen[0], Place) else np.array(chosen), role=role)
    if len(off := np.flatnonzero(snapped.link_ids < 0)):
        raise OffNetworkError(f"coordinate {indexes[off[0]]} {snapped[off[:1]].reasons[0]}")
    return snapped


def _fall_back(matrix: Matrix, options: Table) -> Any:
    """Fill the cells that have no route from the straight line, and return which they are."""
    import pyproj

    row, column = np.nonzero(np.isnan(matrix.durations_s))
    ends = "lonlat" if options.fallback_coordinate == "input" else "snapped_lonlat"
    starts, stops = getattr(matrix.origins, ends)[row], getattr(matrix.destinations, ends)[column]
    apart_m = np.array(pyproj.Geod(ellps="WGS84").inv(*starts.T.tolist(), *stops.T.tolist())[2])
    matrix.distances_m[row, column] = apart_m
    matrix.durations_s[row, column] = apart_m / options.fallback_speed
    return np.column_stack([row, column])


def _within(lonlat: Floats, network: Network) -> Floats:
    """Return the positions within a map's box, so that a stray one at (0, 0) adds no length."""
    west, south, east, north = network.bounds
    lonlat = np.column_stack([network.wrap_lon(lonlat[:, 0]), lonlat[:, 1]])
    return lonlat[((lonlat >= (west, south)) & (lonlat <= (east, north))).all(axis=1)]


def _check_match(options: Match) -> None:
    unusable = {
        "bearings": any(options.bearings or ()),
        "approaches": {"curb", "opposite"} & set(options.approaches or ()),
        "exclude": options.exclude,
        "radiuses=unlimited": "unlimited" in (options.radiuses or ()),
    }
    for name in filter(unusable.get, unusable):
        raise RefusalError("NotImplemented", f"{name}: a match cannot honour this")
    if times_s := options.timestamps:
        if max(times_s) > 9e9:
            raise RefusalError("InvalidValue", "timestamps: expected seconds, not milliseconds")
        if any(a > b for a, b in pairwise(times_s)):
            raise RefusalError("InvalidValue", "timestamps: must never decrease")
