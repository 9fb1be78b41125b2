"""What each service takes. These structures check requests, and write the OpenAPI document."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, defstruct

_Count = Annotated[int, Meta(ge=0)]
_Positive = Annotated[float, Meta(gt=0, le=1e9)]
_Metres = Annotated[float, Meta(ge=0)]
_Bearing = tuple[Annotated[float, Meta(ge=0, le=360)], Annotated[float, Meta(ge=0, le=180)]]
Seconds = Annotated[float, Meta(ge=0, le=9e9)]  # since 1970
Annotation = Literal["nodes", "distance", "duration", "datasources", "weight", "speed"]


def _say(text: str, *examples: object) -> Meta:
    return Meta(description=text, examples=list(examples) or None)


_Moment = Annotated[
    str | Seconds | None,
    _say(
        "ISO time, local unless it has an offset; `now`; or seconds since 1970.", "2024-09-02T08:15"
    ),
]
_Rain = Annotated[
    Annotated[float, Meta(ge=0, le=500)] | None,
    _say("Steady rain. By default any live rain, or else dry.", 6),
]


class General(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The options of every service."""

    bearings: Annotated[
        list[_Bearing | None] | None, _say("By point: use only a road that heads `value,range`.")
    ] = None
    radiuses: Annotated[
        list[_Metres | Literal["unlimited"] | None] | None,
        _say("By point: the snap radius in metres, or `unlimited`. In a match, the GPS accuracy."),
    ] = None
    approaches: Annotated[
        list[Literal["unrestricted", "curb", "opposite"] | None] | None,
        _say("By point: `unrestricted`, `curb` or `opposite`."),
    ] = None
    hints: Annotated[list[str | None] | None, _say("Accepted; they cannot change an answer.")] = (
        None
    )
    generate_hints: Annotated[bool, _say("Give each waypoint a hint, which is empty.")] = True
    exclude: Annotated[
        list[Literal["toll", "motorway", "ferry"]] | None,
        _say("Any of `toll`, `motorway` and `ferry`."),
    ] = None
    snapping: Annotated[
        Literal["default", "any"], _say("`any` takes the nearest road even if it is cut off.")
    ] = "default"
    skip_waypoints: Annotated[bool, _say("Leave the waypoints out of the reply.")] = False


class Drawn(General, frozen=True, kw_only=True):
    """The options of the services that give routes."""

    steps: Annotated[bool, _say("Give turn-by-turn steps.")] = False
    annotations: Annotated[
        bool | list[Annotation],
        _say("`true`, or any of nodes, distance, duration, datasources, weight and speed."),
    ] = False
    geometries: Annotated[
        Literal["polyline", "polyline6", "geojson"], _say("How lines are written.")
    ] = "polyline"
    overview: Annotated[
        Literal["simplified", "full", "false", "by_legs", False], _say("The route's own line.")
    ] = "simplified"
    waypoints: Annotated[
        list[_Count] | None, _say("The points that end legs, the first and last among them.")
    ] = None


class Route(Drawn, frozen=True, kw_only=True):
    """The fastest route through the points in order, with its ETA if a time is given."""

    alternatives: Annotated[
        bool | _Count, _say("`true`, or how many other routes to look for between two points.")
    ] = False
    continue_straight: Annotated[
        bool | Literal["default"], _say("`true` forbids turning round at a via point.")
    ] = "default"
    depart: _Moment = None
    arrive: _Moment = None
    rain_mm_h: _Rain = None


class Table(General, frozen=True, kw_only=True):
    """The duration or distance of the fastest route from each source to each destination."""

    sources: Annotated[list[_Count] | Literal["all"], _say("`all`, or indexes of points.")] = "all"
    destinations: Annotated[list[_Count] | Literal["all"], _say("As for sources.")] = "all"
    annotations: Annotated[
        Annotated[list[Literal["duration", "distance", "eta"]], Meta(min_length=1)] | None,
        _say("Any of `duration` (the default), `distance` and `eta`."),
    ] = None
    fallback_speed: Annotated[
        Annotated[float, Meta(ge=1e-3, le=1e9)] | None,
        _say("Metres a second in a straight line, where there is no route."),
    ] = None
    fallback_coordinate: Annotated[
        Literal["input", "snapped"], _say("The ends of that straight line.")
    ] = "input"
    scale_factor: Annotated[_Positive, _say("Multiplies every time.")] = 1.0
    depart: _Moment = None
    rain_mm_h: _Rain = None


class Match(Drawn, frozen=True, kw_only=True):
    """The roads that a GPS trace drove."""

    timestamps: Annotated[
        list[_Count] | None, _say("By point: whole seconds since 1970, never decreasing.")
    ] = None
    gaps: Annotated[
        Literal["split", "ignore"], _say("Whether a long gap or stop ends a matching.")
    ] = "split"
    tidy: Annotated[bool, _say("Permits thinning the trace, which the matcher never needs.")] = (
        False
    )


class Nearest(General, frozen=True, kw_only=True):
    """The nearest point of each of the nearest roads."""

    number: Annotated[Annotated[int, Meta(ge=1)], _say("How many roads.")] = 1


class Profile(General, frozen=True, kw_only=True):
    """One trip's time for each departure of a day. OSRM has no such service."""

    day: Annotated[str, _say("A local date; by default today.", "2024-09-02")] = "now"
    step_min: Annotated[
        Annotated[float, Meta(ge=5, le=1440)], _say("Minutes between departures.")
    ] = 15.0
    rain_mm_h: _Rain = None


OPTIONS: dict[str, type[General]] = {
    "route": Route,
    "table": Table,
    "match": Match,
    "nearest": Nearest,
    "profile": Profile,
}
# A POST holds the coordinates beside the options.
BODIES = {
    service: defstruct(
        f"{service.title()}Body",
        [("coordinates", Annotated[list[tuple[float, float]], _say("Each is `[lon, lat]`.")])],
        bases=(OPTIONS[service],),
        kw_only=True,
    )
    for service in ("route", "table", "match")
}
# In a query, the separator between the elements of a list.
SEPARATORS = dict.fromkeys(("annotations", "exclude"), ",") | dict.fromkeys(
    ("bearings", "radiuses", "approaches", "hints", "waypoints", "sources", "destinations",
     "timestamps"),
    ";",
)  # fmt: skip
