"""OSRM's match service, with a confidence for each fix."""

from itertools import chain, pairwise
from typing import Annotated, Literal, cast

import numpy as np

from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats
from geoengine.network.network import Network
from geoengine.server import limits, replies, schemas
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.options import Count, DrawnOptions, Points, about, leg_ends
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
    """Match a trace."""
    from geoengine.planner.trace import match_trace

    _check_match(options)
    planner, directions = state.planner_for(options), state.directions
    lonlat = np.fromiter(chain.from_iterable(points), np.float64).reshape(-1, 2)
    at_most(round(_length_m(lonlat, planner.network) / 1000), limits.MOST_TRACE_KM, "km of trace")
    stops, times_s = set(leg_ends(options, len(points))), options.timestamps
    drives = match_trace(
        planner, lonlat, times_s=times_s, accuracy_m=cast("list[float] | None", options.radiuses),
        split_gaps=options.gaps == "split",
    )  # fmt: skip
    matchings, tracepoints = [], list[Json | None]([None] * len(points))
    for index, drive in enumerate(drives):
        stops.update((drive.fixes[0], drive.fixes[-1]))
        ends = [at for at, fix in enumerate(drive.fixes) if fix in stops]
        matchings.append(replies.driven_route(drive, ends, directions, options))
        number, placed = 0, replies.tracepoints(drive, directions, options)
        for fix, point, sure in zip(
            drive.fixes, placed, drive.confidence.round(4).tolist(), strict=True
        ):
            point["matchings_index"] = index
            point["waypoint_index"] = number if fix in stops else None
            point["alternatives_count"], point["confidence"] = int(sure < _SURE), sure
            tracepoints[fix], number = point, number + (fix in stops)
    if options.skip_waypoints:
        return {"code": "Ok", "matchings": matchings}
    return {"code": "Ok", "matchings": matchings, "tracepoints": tracepoints}


def _length_m(lonlat: Floats, network: Network) -> float:
    """Return a trace's length within a map's box, so that a stray fix at (0, 0) adds none."""
    west, south, east, north = network.bounds
    lon, lat = network.wrap_lon(lonlat[:, 0]), lonlat[:, 1]
    east_m, north_m = metres_per_degree((south + north) / 2)
    place = (lon * east_m + lat * north_m * 1j)[
        (west <= lon) & (lon <= east) & (south <= lat) & (lat <= north)
    ]
    return float(np.abs(place[1:] - place[:-1]).sum())


def _check_match(options: MatchOptions) -> None:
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


SERVICE = Service(
    "match", MatchOptions, match, points=(2, 50_000), no_route="NoMatch", uses_live=False,
    reply=schemas.ok(
        {"matchings": schemas.ROUTES},
        tracepoints=schemas.array({"anyOf": [schemas.named("Waypoint"), {"type": "null"}]}),
    ),
)  # fmt: skip
