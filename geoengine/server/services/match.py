"""OSRM's match service, with a confidence for each fix."""

from itertools import pairwise
from typing import Annotated, Literal

import numpy as np

from geoengine.jit import Floats
from geoengine.network.network import Network
from geoengine.server import limits, replies, schemas
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.options import Count, DrawnOptions, Points, about, leg_ends, vehicle_size
from geoengine.server.replies import Json
from geoengine.server.services.service import Service
from geoengine.server.state import ServiceState

_SURE = 0.9  # a fix that is matched with less confidence has an alternative


class MatchOptions(DrawnOptions, frozen=True, kw_only=True):
    """The roads that a GPS trace drove."""

    timestamps: Annotated[
        list[Count] | None, about("By point: whole seconds since 1970, never decreasing.")
    ] = None
    gaps: Annotated[
        Literal["split", "ignore"], about("Whether a long gap or stop ends a matching.")
    ] = "split"
    continue_straight: Annotated[
        bool | Literal["default"], about("Accepted, as by OSRM: the fixes decide every turn.")
    ] = "default"
    alternatives: Annotated[bool | Count, about("Accepted, as by OSRM: none is found.")] = False
    tidy: Annotated[bool, about("Permits thinning the trace, which the matcher never needs.")] = (
        False
    )


def match(state: ServiceState, points: Points, options: MatchOptions) -> Json:
    """MatchOptions a trace."""
    from geoengine.planner.trace import match_trace, steps_m

    _check_match(options)
    lonlat = np.array(points)
    on_map = _within(lonlat, state.planner.network)
    at_most(round(steps_m(on_map).sum() / 1000), limits.MOST_TRACE_KM, "km of trace")
    stops, times_s = set(leg_ends(options, len(points))), options.timestamps
    drives = match_trace(
        state.planner, lonlat, times_s=times_s, accuracy_m=options.radiuses,
        split_gaps=options.gaps == "split",
    )  # fmt: skip
    matchings, tracepoints = [], list[Json | None]([None] * len(points))
    for index, drive in enumerate(drives):
        last = len(drive.fixes) - 1
        ends = [at for at, fix in enumerate(drive.fixes) if fix in stops or at in (0, last)]
        matchings.append(replies.driven_route(drive, ends, state.directions, options))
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


def _within(lonlat: Floats, network: Network) -> Floats:
    """Return the positions within a map's box, so that a stray one at (0, 0) adds no length."""
    west, south, east, north = network.bounds
    lonlat = np.column_stack([network.wrap_lon(lonlat[:, 0]), lonlat[:, 1]])
    return lonlat[((lonlat >= (west, south)) & (lonlat <= (east, north))).all(axis=1)]


def _check_match(options: MatchOptions) -> None:
    unusable = {
        "bearings": any(options.bearings or ()),
        "approaches": {"curb", "opposite"} & set(options.approaches or ()),
        "exclude": options.exclude,
        **vehicle_size(options),
        "radiuses=unlimited": "unlimited" in (options.radiuses or ()),
    }
    for name in filter(unusable.get, unusable):
        raise RefusalError("NotImplemented", f"{name}: a match cannot honour this")
    if times_s := options.timestamps:
        if max(times_s) > 9e9:
            raise RefusalError("InvalidValue", "timestamps: expected seconds, not milliseconds")
        if any(a > b for a, b in pairwise(times_s)):
            raise RefusalError("InvalidValue", "timestamps: must never decrease")


SERVICE = Service(
    "match", MatchOptions, match, points=(2, 50_000), no_route="NoMatch", uses_live=False,
    reply=schemas.ok(
        {"matchings": schemas.ROUTES},
        tracepoints=schemas.array({"anyOf": [schemas.named("Waypoint"), {"type": "null"}]}),
    ),
)  # fmt: skip
