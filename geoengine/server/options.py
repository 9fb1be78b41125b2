"""The options that services share. Their types check requests and write the OpenAPI document."""

import math
import time
from datetime import UTC, datetime
from itertools import pairwise
from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from geoengine.planner import Place
from geoengine.server.limits import RefusalError

Points = list[tuple[float, float]]
Count = Annotated[int, Meta(ge=0)]
_Metres = Annotated[float, Meta(ge=0)]
_Bearing = tuple[Annotated[float, Meta(ge=0, le=360)], Annotated[float, Meta(ge=0, le=180)]]
FIRST_SECONDS = 1e9  # in 2001: a smaller number is a date or a time of day with no separators
Seconds = Annotated[float, Meta(ge=0, le=9e9)]  # since 1970
Annotation = Literal["nodes", "distance", "duration", "datasources", "weight", "speed"]


def about(text: str, *examples: object) -> Meta:
    """Return the description of an option."""
    return Meta(description=text, examples=list(examples) or None)


Moment = Annotated[
    str | Seconds | None,
    about(
        "ISO time, local unless it has an offset; `now`; or seconds since 1970.", "2024-09-02T08:15"
    ),
]
SteadyRain = Annotated[
    Annotated[float, Meta(ge=0, le=500)] | None,
    about("Steady rain. By default any live rain, or else dry.", 6),
]
_Measure = Annotated[
    Annotated[float, Meta(gt=0, le=1000)] | None,
    about("The vehicle's own, in place of its profile's."),
]
_SIZE = ("height_m", "width_m", "length_m", "weight_t", "axle_load_t", "top_speed_kph", "hazmat")
_size_of, _NO_SIZE = attrgetter(*_SIZE), (None,) * len(_SIZE)
_YEAR_S = 366 * 86_400


class GeneralOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The options of every service."""

    bearings: Annotated[
        list[_Bearing | None] | None, about("By point: use only a road that heads `value,range`.")
    ] = None
    radiuses: Annotated[
        list[_Metres | Literal["unlimited"] | None] | None,
        about("By point: the snap radius in metres, or `unlimited`. In a match, the GPS accuracy."),
    ] = None
    approaches: Annotated[
        list[Literal["unrestricted", "curb", "opposite"] | None] | None,
        about("By point: `unrestricted`, `curb` or `opposite`."),
    ] = None
    hints: Annotated[list[str | None] | None, about("Accepted; they cannot change an answer.")] = (
        None
    )
    generate_hints: Annotated[bool, about("Give each waypoint a hint, which is empty.")] = True
    exclude: Annotated[
        list[Literal["toll", "motorway", "ferry"]] | None,
        about("Any of `toll`, `motorway` and `ferry`."),
    ] = None
    snapping: Annotated[
        Literal["default", "any"], about("`any` takes the nearest road even if it is cut off.")
    ] = "default"
    skip_waypoints: Annotated[bool, about("Leave the waypoints out of the reply.")] = False
    live: Annotated[bool, about("`false` answers as if nothing had been posted.")] = True
    format: Annotated[Literal["json"], about("Only `json`.")] = "json"
    height_m: _Measure = None
    width_m: _Measure = None
    length_m: _Measure = None
    weight_t: _Measure = None
    axle_load_t: _Measure = None
    top_speed_kph: _Measure = None
    hazmat: Annotated[bool | None, about("Whether the vehicle has a hazardous load.")] = None


class DrawnOptions(GeneralOptions, frozen=True, kw_only=True):
    """The options of the services that give routes."""

    steps: Annotated[bool, about("Give turn-by-turn steps.")] = False
    annotations: Annotated[
        bool | list[Annotation],
        about("`true`, or any of nodes, distance, duration, datasources, weight and speed."),
    ] = False
    geometries: Annotated[
        Literal["polyline", "polyline6", "geojson"], about("How lines are written.")
    ] = "polyline"
    overview: Annotated[
        Literal["simplified", "full", "false", "by_legs", False], about("The route's own line.")
    ] = "simplified"
    waypoints: Annotated[
        list[Count] | None, about("The points that end legs, the first and last among them.")
    ] = None


# In a query, the separator between the elements of a list.
SEPARATORS = dict.fromkeys(("annotations", "exclude", "minutes"), ",") | dict.fromkeys(
    ("bearings", "radiuses", "approaches", "hints", "waypoints", "sources", "destinations",
     "timestamps"),
    ";",
)  # fmt: skip


def has_snapping_options(options: GeneralOptions) -> bool:
    """Return whether a request says how to put its points on the road."""
    return (
        bool(options.bearings or options.radiuses or options.approaches)
        or options.snapping == "any"
    )


def is_plain(options: GeneralOptions) -> bool:
    """Return whether a request uses its profile's own planner, and snaps in the usual way."""
    return not (options.exclude or has_snapping_options(options) or vehicle_size(options))


def vehicle_size(options: GeneralOptions) -> dict[str, Any]:
    """Return what a request says of its vehicle, as the options of `Vehicle`."""
    if (values := _size_of(options)) == _NO_SIZE:
        return {}
    return {name: value for name, value in zip(_SIZE, values, strict=True) if value is not None}


def to_time(value: str | float | None, name: str) -> str | datetime | None:
    """Return a request's time as the planner takes it. Digits such as 20240902 are refused."""
    if value is None or isinstance(value, str):
        return value
    if not FIRST_SECONDS <= value <= time.time() + _YEAR_S:
        raise RefusalError(
            "InvalidValue",
            f"{name}: {value:.0f} as seconds since 1970 is not between 2001 and a year from now; "
            "write a time like 2024-09-02T08:15",
        )
    return datetime.fromtimestamp(value, UTC)


def to_places(points: Points, options: GeneralOptions) -> list[Any]:
    """Return the points, each with its own snapping options."""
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


def leg_ends(options: DrawnOptions, count: int) -> list[int] | range:
    """Return the indexes of the points that end legs."""
    stops = options.waypoints
    if stops is None:
        return range(count)
    if stops[:1] + stops[-1:] != [0, count - 1] or any(a >= b for a, b in pairwise(stops)):
        raise RefusalError("InvalidValue", f"waypoints: must rise from 0 to {count - 1}")
    return stops
