"""OSRM's nearest service."""

from typing import Annotated

from msgspec import Meta

from geoengine.guidance.legs import nodes_around
from geoengine.planner import Place
from geoengine.planner.snapped import Waypoint
from geoengine.server import limits, replies, schemas
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.options import GeneralOptions, Points, about, is_plain, to_places
from geoengine.server.replies import Json
from geoengine.server.services.service import SOME_POINTS, Service, Workload
from geoengine.server.state import ServiceState


class NearestOptions(GeneralOptions, frozen=True, kw_only=True):
    """The nearest point of each of the nearest roads."""

    number: Annotated[Annotated[int, Meta(ge=1)], about("How many roads.")] = 1


def nearest(state: ServiceState, points: Points, options: NearestOptions) -> Json:
    """Find the nearest roads."""
    at_most(options.number, limits.MOST_NEAREST, "results")
    planner, (place,) = state.planner_for(options), to_places(points, options)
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


def _workload(_state: ServiceState, _points: Points, options: NearestOptions) -> Workload:
    return Workload.QUICK if is_plain(options) and options.number <= SOME_POINTS else Workload.SMALL


SERVICE = Service(
    "nearest", NearestOptions, nearest, points=(1, 1), workload=_workload, uses_live=False,
    reply=schemas.ok({}, waypoints=schemas.WAYPOINTS),
)  # fmt: skip
