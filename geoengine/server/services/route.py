"""OSRM's route service, with a departure or an arrival, rain and an ETA."""

from typing import Annotated, Any, Literal

from geoengine.planner.continue_straight import straight_through
from geoengine.server import limits, replies, schemas
from geoengine.server.limits import at_most
from geoengine.server.options import (
    Count,
    DrawnOptions,
    Moment,
    Points,
    SteadyRain,
    about,
    is_plain,
    leg_ends,
    to_places,
    to_time,
)
from geoengine.server.replies import Json
from geoengine.server.services.service import FEW_POINTS, Service, Workload, by_points
from geoengine.server.state import ServiceState


class RouteOptions(DrawnOptions, frozen=True, kw_only=True):
    """The fastest route through the points in order, with its ETA if a time is given."""

    alternatives: Annotated[
        bool | Count, about("`true`, or how many other routes to look for between two points.")
    ] = False
    continue_straight: Annotated[
        bool | Literal["default"], about("`true` forbids turning round at a via point.")
    ] = "default"
    depart: Moment = None
    arrive: Moment = None
    rain_mm_h: SteadyRain = None


def route(state: ServiceState, points: Points, options: RouteOptions) -> Json:
    """Find a route, and any alternatives."""
    at_most(options.alternatives, limits.MOST_ALTERNATIVES, "alternatives")
    stops, planner = leg_ends(options, len(points)), state.planner_for(options)
    places, when = to_places(points, options), state.weather(options.rain_mm_h)
    if options.arrive is None:
        when["depart"] = state.departure(options.depart)
    else:
        when["depart"], when["arrive"] = (
            to_time(options.depart, "depart"),
            to_time(options.arrive, "arrive"),
        )
    if len(places) > 2:
        if options.continue_straight is True:
            places = straight_through(planner, places, **when)
        found: Any = [planner.route(places[0], places[-1], via=places[1:-1], **when)]
    elif options.alternatives:
        found = planner.alternatives(*places, count=int(options.alternatives), **when)
    else:
        found = [planner.route(*places, **when)]
    routes = [replies.found_route(each, state.directions, options) for each in found]
    if options.skip_waypoints:
        return {"code": "Ok", "routes": routes}
    snapped = found[0].waypoints
    waypoints = [replies.waypoint(snapped[stop], options) for stop in stops]
    return {"code": "Ok", "routes": routes, "waypoints": waypoints}


def _workload(state: ServiceState, points: Points, options: RouteOptions) -> Workload:
    is_timed = state.is_live or options.depart is not None or options.arrive is not None
    # A new rain with no time needs new indexes, and a search by the clock grows with the map.
    is_quick = state.dataset.is_city if is_timed else options.rain_mm_h is None
    if is_quick and len(points) <= FEW_POINTS and is_plain(options) and not options.alternatives:
        return Workload.QUICK
    return by_points(state, points, options)


SERVICE = Service(
    "route", RouteOptions, route, points=(2, 1000), workload=_workload,
    reply=schemas.ok({"routes": schemas.ROUTES}, waypoints=schemas.WAYPOINTS),
)  # fmt: skip
