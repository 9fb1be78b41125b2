"""A travel-time profile: one trip's time for each departure of a day."""

from typing import Annotated

from msgspec import Meta

from geoengine.server import replies, schemas
from geoengine.server.options import GeneralOptions, Points, SteadyRain, about, to_places
from geoengine.server.replies import Json
from geoengine.server.services.service import Service
from geoengine.server.state import ServiceState


class ProfileOptions(GeneralOptions, frozen=True, kw_only=True):
    """One trip's time for each departure of a day. OSRM has no such service."""

    day: Annotated[str, about("A local date; by default today.", "2024-09-02")] = "now"
    step_min: Annotated[
        Annotated[float, Meta(ge=5, le=1440)], about("Minutes between departures.")
    ] = 15.0
    rain_mm_h: SteadyRain = None


def profile(state: ServiceState, points: Points, options: ProfileOptions) -> Json:
    """Time a trip for each departure of a day."""
    origin, destination = to_places(points, options)
    found = state.planner_for(options).profile(
        origin, destination, options.day, step_min=options.step_min,
        **state.weather(options.rain_mm_h),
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


SERVICE = Service(
    "profile", ProfileOptions, profile, points=(2, 2),
    reply=schemas.ok(
        {"departures": schemas.array(schemas.TEXT), "rain": schemas.TEXT}
        | dict.fromkeys(("durations", "distances"), schemas.AMOUNTS),
        eta=schemas.eta(schemas.AMOUNTS), waypoints=schemas.WAYPOINTS,
    ),
)  # fmt: skip
