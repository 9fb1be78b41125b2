"""OSRM's trip service: the travelling salesman's order of some points, and its route."""

from typing import Annotated, Literal

import numpy as np

from geoengine.errors import NoRouteError, OffNetworkError
from geoengine.jit import Floats
from geoengine.server import replies, schemas
from geoengine.server.limits import RefusalError
from geoengine.server.options import DrawnOptions, Moment, Points, SteadyRain, about, to_places
from geoengine.server.replies import Json
from geoengine.server.services.service import Service, Workload
from geoengine.server.state import ServiceState

_FEW_STOPS = 10


class TripOptions(DrawnOptions, frozen=True, kw_only=True):
    """The quickest order in which to visit the points, and the route through them."""

    roundtrip: Annotated[bool, about("Return to the point at which the trip starts.")] = True
    source: Annotated[Literal["any", "first"], about("Where it starts.")] = "any"
    destination: Annotated[Literal["any", "last"], about("Where it ends.")] = "any"
    depart: Moment = None
    rain_mm_h: SteadyRain = None


def trip(state: ServiceState, points: Points, options: TripOptions) -> Json:
    """Order the points on the times at the departure, and drive them by the clock."""
    if options.waypoints is not None:
        raise RefusalError("InvalidQuery", "waypoints: a trip cannot honour this")
    if not options.roundtrip and options.source == options.destination:
        raise RefusalError(
            "NotImplemented", "roundtrip=false: needs source=first or destination=last"
        )
    planner, places = state.planner_for(options), to_places(points, options)
    when = state.weather(options.rain_mm_h) | {"depart": state.departure(options.depart)}
    matrix = planner.matrix(places, threads=1, progress=False, **when)
    for index, reason in enumerate(matrix.origins.reasons):
        if reason:
            raise OffNetworkError(f"coordinate {index} {reason}")
    order = _order(state, matrix.durations_s, options)
    visits = order + order[:1] * options.roundtrip
    if np.isnan(matrix.durations_s[visits[:-1], visits[1:]]).any():
        raise NoRouteError("no legal route visits all the coordinates")
    first, *via, last = (places[index] for index in visits)
    route = planner.route(first, last, via=via, **when)

    reply: Json = {"code": "Ok", "trips": [replies.found_route(route, state.directions, options)]}
    if not options.skip_waypoints:
        reply["waypoints"] = [
            replies.waypoint(route.waypoints[at], options)
            | {"trips_index": 0, "waypoint_index": at}
            for at in np.argsort(order).tolist()
        ]
    return reply


def _order(state: ServiceState, durations_s: Floats, options: TripOptions) -> list[int]:
    from geoengine.tours.solver import shortest_order

    first = 0 if options.source == "first" else None
    last = len(durations_s) - 1 if options.destination == "last" else None
    if options.roundtrip and None in (first, last):
        first = last = last or 0  # a round that must end at the last point starts there too
    order = shortest_order(
        durations_s, first=first, last=last, advance=lambda _: state.require_client()
    )
    if len(order) < len(durations_s):
        raise NoRouteError("no legal route visits all the coordinates")
    return order


SERVICE = Service(
    "trip", TripOptions, trip, points=(2, 1000), no_route="NoTrips",
    workload=lambda _, points, __: Workload.SMALL if len(points) <= _FEW_STOPS else Workload.LARGE,
    reply=schemas.ok({"trips": schemas.ROUTES}, waypoints=schemas.WAYPOINTS),
)  # fmt: skip
