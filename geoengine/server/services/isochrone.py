"""Isochrones as GeoJSON: the areas within some minutes of a place."""

from typing import Annotated, Any, Literal

import orjson
from msgspec import Meta

from geoengine.server import replies, schemas
from geoengine.server.limits import at_most
from geoengine.server.options import (
    GeneralOptions,
    Moment,
    Points,
    SteadyRain,
    about,
    to_places,
    to_time,
)
from geoengine.server.replies import Json
from geoengine.server.services.service import Service, Workload
from geoengine.server.state import ServiceState

_MOST_AREAS, _MOST_MINUTES = 12, 240
_Minutes = Annotated[float, Meta(ge=0.01, le=_MOST_MINUTES)]


class IsochroneOptions(GeneralOptions, frozen=True, kw_only=True):
    """The areas within some minutes of a place, as GeoJSON. OSRM has no such service."""

    minutes: Annotated[
        Annotated[list[_Minutes], Meta(min_length=1)] | None,
        about("The limit of each area; by default 5, 10 and 15."),
    ] = None
    direction: Annotated[
        Literal["from", "to"] | None, about("By default `to` with `arrive`, and else `from`.")
    ] = None
    depart: Moment = None
    arrive: Moment = None
    rain_mm_h: SteadyRain = None


def isochrone(state: ServiceState, points: Points, options: IsochroneOptions) -> Json:
    """Find what can be reached from a place, or can reach it."""
    import shapely

    minutes = options.minutes or [5, 10, 15]
    at_most(len(minutes), _MOST_AREAS, "areas")
    when: dict[str, Any] = {
        name: to_time(getattr(options, name), name) for name in ("depart", "arrive")
    }
    if state.is_live and not any(when.values()):
        when["arrive" if options.direction == "to" else "depart"] = "now"
    found = state.planner_for(options).isochrones(
        to_places(points, options)[0], minutes, direction=options.direction,
        **when, **state.weather(options.rain_mm_h),
    )  # fmt: skip
    state.require_client()
    areas = shapely.orient_polygons(shapely.set_precision(found.geometries, 1e-6))
    features = [
        {
            "type": "Feature",
            "properties": {"minutes": limit, "direction": found.direction},
            "geometry": orjson.Fragment(text),
        }
        for limit, text in zip(found.minutes, shapely.to_geojson(areas), strict=True)
    ]
    reply = {"code": "Ok", "type": "FeatureCollection", "features": features, "rain": found.rain}
    if found.time:
        name = "depart" if found.direction == "from" else "arrive"
        reply[name] = found.time.isoformat(timespec="seconds")
    if not options.skip_waypoints:
        reply["waypoints"] = [replies.waypoint(found.waypoint, options)]
    return reply


SERVICE = Service(
    "isochrone", IsochroneOptions, isochrone, points=(1, 1), workload=lambda *_: Workload.LARGE,
    reply=schemas.ok(
        {"type": schemas.TEXT, "features": schemas.array({"type": "object"}), "rain": schemas.TEXT},
        depart=schemas.TEXT, arrive=schemas.TEXT, waypoints=schemas.WAYPOINTS,
    ),
)  # fmt: skip
