"""One route, and its alternatives. All but the times and the distance is made when read."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from geoengine.errors import NoRouteError, OffNetworkError
from geoengine.explorable import Explorable
from geoengine.guidance.legs import LegGeometry
from geoengine.jit import Floats, Ints
from geoengine.jit.dispatch import direct
from geoengine.network.arrays import NONE
from geoengine.network.geometry import path_points
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.reach import CAN_ARRIVE, CAN_LEAVE
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.places import Place, one_place
from geoengine.planner.snapped import Snapper, Waypoint, may_turn
from geoengine.routing.alternatives import alternatives
from geoengine.routing.engines import Engine, Trip
from geoengine.routing.paths import STAY, Path
from geoengine.routing.rules import Closed
from geoengine.routing.snapping import LINK, NODE
from geoengine.routing.weights import NEVER, TICKS_PER_S, split_weight

if TYPE_CHECKING:
    import geopandas as gpd
    import shapely

    from geoengine.traveltime.eta import Eta, SubPath

NO_ROUTE = "no legal route of under 72 hours joins them"


_ORIGIN, _DESTINATION = np.array([0]), np.array([1])  # the places of a leg's endpoints
_LEG_SIDES = np.array([LEAVING, ENTERING])
_path_points = direct(path_points)


class _Leg(NamedTuple):
    places: tuple[Place, Place]
    requests: Floats
    spots: Floats
    snapper: Snapper
    trip: Trip
    path: Path
    depart_s: float  # 0 where there is no time


class Expected(NamedTuple):
    """What `Route.expected` returns. The moments are None for all-week typical costs."""

    time_s: float
    depart: datetime | None
    arrive: datetime | None


class Route(Explorable):
    """A way from one place to another, through any via points.

    Attributes
    ----------
    duration_s
        The sum of link and turn costs: with a model, the mean time of such trips.
        A matrix cell for the same trip holds the same number.
    distance_m
        Along the roads, between the snapped places.
    """

    def __init__(self, context: PlannerContext, query: QueryOptions, legs: Sequence[_Leg]) -> None:
        self.network, self.model = context.network, context.model
        self._context, self._query, self._legs = context, query, legs
        self.duration_s, self.distance_m = split_weight(sum([leg.path.weight for leg in legs]))

    @property
    def depart(self) -> datetime | None:
        """The departure in local time, or None for all-week typical costs."""
        return self._moment(0)

    @property
    def arrive(self) -> datetime | None:
        """`duration_s` after the departure."""
        return self._moment(self.duration_s)

    def _moment(self, after_s: float) -> datetime | None:
        if self._query.time_s is None:
            return None
        return self._context.moment(self._legs[0].depart_s + after_s)

    @property
    def rain(self) -> str:
        """The rain assumed, in words."""
        return str(self._query.rain)

    @property
    def rain_mm_h(self) -> float | None:
        """The steady rain assumed, or None for a table."""
        return self._query.rain.steady_mm_h

    @cached_property
    def legs(self) -> tuple[Route, ...]:
        """The routes from each stop to the next."""
        return tuple(Route(self._context, self._query, [leg]) for leg in self._legs)

    @cached_property
    def waypoints(self) -> tuple[Waypoint, ...]:
        """Where the origin, each via point and the destination were put on the road."""
        found: list[Waypoint] = []
        for leg in self._legs:
            ends = zip(
                leg.places, leg.spots, leg.snapper.notes(leg.requests, leg.spots), strict=True
            )
            found += [leg.snapper.waypoint(*end) for end in ends][bool(found) :]
        return tuple(found)

    @property
    def wait_s(self) -> float:
        """The part of `duration_s` that is spent waiting for closed roads to open."""
        return sum([leg.path.wait_s for leg in self._legs], 0.0)

    @property
    def notes(self) -> list[str]:
        """What a driver should know: places that were moved, waits, and rules not taken in."""
        stops = ["origin", *(f"via point {at}" for at in range(1, len(self._legs))), "destination"]
        notes = [
            f"{stop} {each.note}"
            for stop, each in zip(stops, self.waypoints, strict=True)
            if each.note
        ]
        rules, links = self._context.router.rules, self.link_ids

        def roads(chosen: Ints) -> str:
            names = self.network.graph.links.name[chosen].tolist()
            said = ("an unnamed road" if at == NONE else self.network.names[at] for at in names)
            return ", ".join(dict.fromkeys(said))

        if self.wait_s:
            onto = links[np.flatnonzero(self._by_link()[1] > 0) + 1]
            notes.append(f"waits {self.wait_s / 60:.1f} min until it may enter {roads(onto)}")
        if len(unread := rules.timed.unreadable_link) and len(met := links[np.isin(links, unread)]):
            notes.append(f"a condition on {roads(met)} could not be read, and was not applied")
        if self._query.time_s is None and len(rules.closures):
            gates = np.concatenate([rules.gates_along(leg.path.ranks) for leg in self._legs])
            if len(met := links[gates != NONE]):
                notes.append(f"{roads(met)} may not be entered at all times; give a departure")
        return notes

    @property
    def link_ids(self) -> Ints:
        """The links in driving order. One with a via point on it comes once for each leg."""
        return np.concatenate([leg.path.links for leg in self._legs])

    @property
    def link_shares(self) -> Floats:
        """How much of each link is driven, from 0 to 1."""
        return np.concatenate([leg.path.shares() for leg in self._legs])

    @property
    def link_durations_s(self) -> Floats:
        """The time on each link, with the turn that follows it. They add up to `duration_s`."""
        return np.asarray(self._by_link()[0])

    def _by_link(self) -> Floats:
        """Return two rows: each link's seconds, and those of them spent waiting at its end."""
        ticks = [
            _engine(self._context, self._query, leg).drive(leg.path, leg.trip)[1]
            for leg in self._legs
        ]
        return np.hstack(ticks)[:2] / TICKS_PER_S

    @property
    def coordinates(self) -> Floats:
        """The line as an array of (lon, lat), cut at the snapped places."""
        first, *others = map(self._line, self._legs)
        return np.vstack([first, *(line[1:] for line in others)]) if others else first

    def _line(self, leg: _Leg) -> Floats:
        links, start_share, end_share = leg.path[1:4]
        if not len(links):
            return leg.spots[[0, 0], :2]
        graph = self.network.graph
        start_m = np.array([start_share * graph.links.length_m.item(links.item(0))])
        end_m = np.array([end_share * graph.links.length_m.item(links.item(-1))])
        return _path_points(graph.shapes, np.array([0, len(links)]), links, start_m, end_m)[1]

    @property
    def leg_geometry(self) -> LegGeometry:
        """The parts of links that are driven, with their times, as directions take them."""
        if len(self._legs) > 1:
            return LegGeometry.joined([leg.leg_geometry for leg in self.legs])
        path = self._legs[0].path
        if not len(path.links):
            start = self.waypoints[0]
            at_m = np.array([start.offset_m])
            return LegGeometry(np.array([start.link_id], np.int32), at_m, at_m, np.zeros(1))
        to_m = self.network.graph.links.length_m[path.links]
        from_m = np.zeros(len(to_m))
        from_m[0] = path.start_share * to_m[0]
        to_m[-1] *= path.end_share
        return LegGeometry(path.links, from_m, to_m, self.link_durations_s)

    @property
    def geometry(self) -> shapely.LineString:
        """`coordinates` as a line in WGS84."""
        import shapely

        return shapely.linestrings(self.coordinates)

    @property
    def links(self) -> gpd.GeoDataFrame:
        """One row per link in driving order, with the part driven, its times and its line."""
        from geoengine.planner.frames import link_parts, local_times

        starts = [np.zeros(len(leg.path.links)) for leg in self._legs]
        for start, leg in zip(starts, self._legs, strict=True):
            start[:1] = leg.path.start_share
        (duration_s, wait_s), start_share = self._by_link(), np.concatenate(starts)
        enter_s = np.cumsum(duration_s) - duration_s
        leg_of = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
        columns: dict[str, Any] = {"leg": leg_of, "enter_s": enter_s, "duration_s": duration_s}
        if self._query.time_s is not None:
            columns["enter_time"] = local_times(self._legs[0].depart_s + enter_s, self.network)
        if self.wait_s:
            columns["wait_s"] = wait_s
        end_share = start_share + self.link_shares
        return link_parts(self.network, self.link_ids, start_share, end_share, columns)

    @property
    def steps(self) -> gpd.GeoDataFrame:
        """Directions: one row per instruction, with its road, and the driving up to the next."""
        from geoengine.guidance.directions import Directions
        from geoengine.guidance.instructions import steps_frame

        directions = Directions(self.network, self._context.access.vehicle)
        return steps_frame([directions.steps(leg.leg_geometry) for leg in self.legs])

    @cached_property
    def eta(self) -> Eta | None:
        """The median and range of a trip between these places, given a model and a time."""
        model, trips = self._context.model, self._context.learned.trips
        if model is None or self._query.time_s is None:
            return None
        depart_s, wait_s = self._legs[0].depart_s, self.wait_s
        if trips is None:
            along = self._along[0]
            driving_s = [along.p10_s, along.p50_s, along.p90_s]
        else:
            legs = [
                (leg.trip.origins, _ORIGIN, leg.trip.destinations, _DESTINATION)
                for leg in self._legs
            ]
            driving_s = [
                (self.duration_s - wait_s) * each for each in trips.route_factors(legs, depart_s)
            ]
        least_s = self._context.least_s(self.distance_m)
        quantiles_s = [max(each, least_s) + wait_s for each in driving_s]
        subpaths = partial(self._subpaths, quantiles_s[1])
        return model.trip_eta(
            quantiles_s, self.link_ids, self.link_shares, depart_s, self._query.rain, subpaths
        )

    @cached_property
    def _along(self) -> tuple[Eta, Ints]:
        """The model's estimate along this very path, and the first row of each link that it took.

        It takes a link once, even where via points cut it into several rows.
        """
        context, links, shares = self._context, self.link_ids, self.link_shares
        assert context.model is not None
        is_new = np.ones(len(links) + 1, np.bool_)
        is_new[1:-1] = (links[1:] != links[:-1]) | (shares[1:] + shares[:-1] > 1 + 1e-9)
        rows = np.flatnonzero(is_new)
        eta = context.model.eta(
            links[rows[:-1]],
            self._legs[0].depart_s,
            share=np.minimum(np.add.reduceat(shares, rows[:-1]), 1),
            rain=self._query.rain,
            live=context.recent,
            costs=context.learned.driving_costs,
        )
        return eta, rows

    def _subpaths(self, p50_s: float) -> tuple[SubPath, ...]:
        """Share the trip's median among the sub-paths of its route."""
        (along, rows), links = self._along, self.link_ids
        scale = p50_s / along.p50_s if along.p50_s else 1.0
        spans = (rows[[part.start, part.stop]].tolist() for part in along.subpaths)
        return tuple(
            part._replace(
                start=start, stop=stop, links=tuple(links[start:stop].tolist()),
                enter_s=part.enter_s * scale, duration_s=part.duration_s * scale,
            )
            for part, (start, stop) in zip(along.subpaths, spans, strict=True)
        )  # fmt: skip

    @property
    def expected(self) -> Expected:
        """The one time, departure and arrival to show people.

        The time is the median of `eta`, or else `duration_s`. The moment asked for stays as it is.
        """
        time_s = self.duration_s if self.eta is None else self.eta.p50_s
        early_s = time_s - self.duration_s if self._query.side == ENTERING else 0.0
        return Expected(time_s, self._moment(-early_s), self._moment(time_s - early_s))

    def to_dict(self) -> dict[str, Any]:
        """Return the route as plain data for JSON, with its line as GeoJSON."""
        eta, depart, arrive, expected = self.eta, self.depart, self.arrive, self.expected
        facts = ("p10_s", "p50_s", "p90_s", "observed_share", "rain_note")
        return {
            "duration_s": self.duration_s,
            "distance_m": self.distance_m,
            "wait_s": self.wait_s,
            "notes": self.notes,
            "eta": eta
            and {fact: getattr(eta, fact) for fact in facts} | {"notes": list(eta.notes)},
            "expected": {
                "time_s": expected.time_s,
                "depart": expected.depart and expected.depart.isoformat(),
                "arrive": expected.arrive and expected.arrive.isoformat(),
            },
            "depart": depart and depart.isoformat(),
            "arrive": arrive and arrive.isoformat(),
            "rain": self.rain,
            "rain_mm_h": self.rain_mm_h,
            "waypoints": [
                dict(zip(each._fields[1:], each[1:], strict=True)) for each in self.waypoints
            ],
            "links": self.link_ids.tolist(),
            "geometry": {"type": "LineString", "coordinates": self.coordinates.round(7).tolist()},
        }

    def __repr__(self) -> str:
        when = f", leaving {self.depart:%a %Y-%m-%d %H:%M}" if self.depart else ""
        size = f"{self.expected.time_s / 60:.1f} min, {self.distance_m / 1000:.2f} km"
        return f"<Route: {size}{when}, {self.rain}>"


class Alternatives(Explorable, Sequence[Route]):
    """The best route, then others that differ from it and from one another."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self.routes, self.network = tuple(routes), routes[0].network

    @overload
    def __getitem__(self, index: int) -> Route: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Route, ...]: ...
    def __getitem__(self, index: int | slice) -> Route | tuple[Route, ...]:
        return self.routes[index]

    def __len__(self) -> int:
        return len(self.routes)

    def __repr__(self) -> str:
        return f"<Alternatives: {', '.join(map(repr, self.routes))}>"


def find_route(context: PlannerContext, query: QueryOptions, stops: Sequence[Any]) -> Route:
    """Return the best route through stops. Each leg is the best one taken alone."""
    return Route(context, query, _legal_legs(context, query, stops)[0])


def find_alternatives(
    context: PlannerContext, query: QueryOptions, stops: Sequence[Any], count: int
) -> Alternatives:
    """Return the best route between two stops, and up to `count` others."""
    (best,), asked = _legal_legs(context, query, stops)
    engine, length_m = _engine(context, asked, best), context.network.graph.links.length_m
    legs = [best]
    for path in alternatives(
        engine, best.trip, best.path, length_m, count, shortest=asked.shortest
    ):
        leg = best._replace(path=path, depart_s=_departure(context, asked, path))
        is_late = asked != query and leg.depart_s + split_weight(path.weight)[0] > (
            query.time_s or 0
        )
        if not is_late and not _closing_its_start(context, query, leg):
            legs.append(leg)
    return Alternatives([Route(context, asked, [leg]) for leg in legs])


def _legal_legs(
    context: PlannerContext, query: QueryOptions, stops: Sequence[Any]
) -> tuple[list[_Leg], QueryOptions]:
    """Return legs that start on open roads, and the question that they answer in the end."""
    closed = context.closed(query)
    while True:
        legs, asked = _find_legs(context, query, stops, closed), query
        if not context.router.rules:
            return legs, asked
        if query.side == ENTERING and any(leg.path.wait_s for leg in legs):
            # It must pass a road before that shuts, so it leaves then and arrives early.
            asked = query._replace(time_s=legs[0].depart_s, side=LEAVING)
            legs = _find_legs(context, asked, stops, closed)
        more = closed.union(*(_closing_its_start(context, query, leg) for leg in legs))
        if more == closed:
            return legs, asked
        closed = more


def _closing_its_start(context: PlannerContext, query: QueryOptions, leg: _Leg) -> Closed:
    """Return the rules in force when a leg starts, if they close its first link."""
    if query.time_s in (None, leg.depart_s) or not len(leg.path.links):
        return frozenset()
    closed = context.closed(query._replace(time_s=leg.depart_s))
    is_shut = closed and leg.path.links[0] in context.router.rules.closed_links(closed)
    return closed if is_shut else frozenset()


def _find_legs(
    context: PlannerContext, query: QueryOptions, stops: Sequence[Any], closed: Closed
) -> list[_Leg]:
    snapper = context.snapper_while(closed)
    if len(stops) == 2:
        return [_find_leg(context, query, snapper, stops, 0)]
    legs, order = [], range(len(stops) - 1)
    for index in order if query.side == LEAVING else reversed(order):
        legs.append(leg := _find_leg(context, query, snapper, stops, index))
        if query.time_s is not None:
            took_s = split_weight(leg.path.weight)[0] if query.side == LEAVING else 0
            query = query._replace(time_s=leg.depart_s + took_s)
    return legs if query.side == LEAVING else legs[::-1]


def _find_leg(
    context: PlannerContext, query: QueryOptions, snapper: Snapper, stops: Sequence[Any], index: int
) -> _Leg:
    """Return the leg from one stop to the next. A via point must be both reached and left."""
    is_first, is_last = index == 0, index == len(stops) - 2
    start_name = "origin" if is_first else f"via point {index}"
    end_name = "destination" if is_last else f"via point {index + 1}"
    start, end = (
        one_place(stops[index], start_name, context.network),
        one_place(stops[index + 1], end_name, context.network),
    )
    requests = (
        snapper.request(start, CAN_LEAVE if is_first else CAN_LEAVE | CAN_ARRIVE, start_name),
        snapper.request(end, CAN_ARRIVE if is_last else CAN_LEAVE | CAN_ARRIVE, end_name),
    )
    table = np.array(requests)
    spots, endpoints = snapper.snap(table, _LEG_SIDES)
    start_spot, end_spot = spots.tolist()
    if start_spot[LINK] == NONE:
        raise OffNetworkError(f"{start_name} {snapper.why_off(requests[0])}")
    if end_spot[LINK] == NONE:
        raise OffNetworkError(f"{end_name} {snapper.why_off(requests[1])}")

    engine, trip = (
        context.engine(query),
        Trip(endpoints, 0, endpoints, 1, query.time_s or 0.0, query.side),
    )
    stays = requests[0][:2] == requests[1][:2] and not may_turn(*requests)
    stays |= start_spot[NODE] == end_spot[NODE] != NONE
    path = STAY if stays else engine.path(trip)
    if path.weight >= NEVER:
        raise NoRouteError(
            f"{start_name} ({start.lon:.6g}, {start.lat:.6g}) to "
            f"{end_name} ({end.lon:.6g}, {end.lat:.6g}): {NO_ROUTE}"
        )
    return _Leg((start, end), table, spots, snapper, trip, path, _departure(context, query, path))


def _engine(context: PlannerContext, query: QueryOptions, leg: _Leg) -> Engine:
    return context.engine(query if query.time_s is None else query._replace(time_s=leg.trip.time_s))


def _departure(context: PlannerContext, query: QueryOptions, path: Path) -> float:
    """Return when a path is started, having checked that the rain is known until its end."""
    if query.time_s is None:
        return 0.0
    duration_s = split_weight(path.weight)[0]
    depart_s = query.time_s - duration_s * (query.side == ENTERING)
    context.require_rain(query.rain, depart_s, depart_s + duration_s)
    return depart_s
