"""OSRM's table service, with a departure, rain and ETAs."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from geoengine.errors import OffNetworkError
from geoengine.jit import Floats
from geoengine.planner import Place, Planner
from geoengine.planner.matrices import Matrix
from geoengine.planner.snapped import Snapped
from geoengine.server import limits, replies, schemas
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.options import (
    Count,
    GeneralOptions,
    Moment,
    Points,
    SteadyRain,
    about,
    to_places,
)
from geoengine.server.replies import Json
from geoengine.server.services.service import SOME_POINTS, Service, Workload, by_points
from geoengine.server.state import ServiceState

_SOME_CELLS = 40_000
_BLOCK_ROWS = 256  # between blocks, a table whose client has left is given up


class TableOptions(GeneralOptions, frozen=True, kw_only=True):
    """The duration or distance of the fastest route from each source to each destination."""

    sources: Annotated[list[Count] | Literal["all"], about("`all`, or indexes of points.")] = "all"
    destinations: Annotated[list[Count] | Literal["all"], about("As for sources.")] = "all"
    annotations: Annotated[
        Annotated[list[Literal["duration", "distance", "eta"]], Meta(min_length=1)] | bool | None,
        about("Any of `duration` (the default), `distance` and `eta`; `true` is the first two."),
    ] = None
    fallback_speed: Annotated[
        Annotated[float, Meta(ge=1e-3, le=1e9)] | None,
        about("Metres a second in a straight line, where there is no route."),
    ] = None
    fallback_coordinate: Annotated[
        Literal["input", "snapped"], about("The ends of that straight line.")
    ] = "input"
    scale_factor: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)], about("Multiplies every time.")
    ] = 1.0
    depart: Moment = None
    rain_mm_h: SteadyRain = None


def table(state: ServiceState, points: Points, options: TableOptions) -> Json:
    """Find the trips from each source to each destination."""
    rows, columns = (_indexes(options, name, len(points)) for name in ("sources", "destinations"))
    wanted = ["duration", "distance"] if options.annotations is True else options.annotations
    wanted, depart = wanted or ["duration"], state.departure(options.depart)
    at_most(len(rows) * len(columns), limits.MOST_CELLS, "cells")
    if depart is not None:
        at_most(len(rows), limits.MOST_TIMED_SOURCES, "sources with a departure")
    if "eta" in wanted:
        at_most(len(rows) * len(columns), limits.MOST_ETA_CELLS, "cells with an ETA")
    planner, places = state.planner_for(options), to_places(points, options)
    sources = _snapped(planner, places, rows, "origin", options)
    destinations = _snapped(planner, places, columns, "destination", options)
    depart = datetime.now(UTC) if depart == "now" else depart  # the same for every block
    reply: Json = {"code": "Ok"}
    for first in range(0, len(rows), _BLOCK_ROWS):
        state.require_client()
        block = sources if len(rows) <= _BLOCK_ROWS else sources[first : first + _BLOCK_ROWS]
        matrix = planner.matrix(
            block, destinations, depart=depart, eta="eta" in wanted, threads=1, progress=False,
            **state.weather(options.rain_mm_h),
        )  # fmt: skip
        if options.fallback_speed:
            cells = _fall_back(matrix, options) + np.array([first, 0])
            reply.setdefault("fallback_speed_cells", []).extend(cells.tolist())
        _add_rows(reply, matrix, wanted, options.scale_factor)

    reply["rain"] = matrix.rain
    for moment in matrix.departures:
        reply["depart"] = moment.isoformat(timespec="seconds")
    if not options.skip_waypoints:
        reply["sources"] = replies.snapped_waypoints(sources, state.directions, options)
        reply["destinations"] = replies.snapped_waypoints(destinations, state.directions, options)
    return reply


def _add_rows(reply: Json, matrix: Matrix, wanted: Sequence[str], scale: float) -> None:
    if "duration" in wanted:
        reply.setdefault("durations", []).extend(replies.grid(matrix.durations_s * scale, 2))
    if "distance" in wanted:
        reply.setdefault("distances", []).extend(replies.grid(matrix.distances_m, 1))
    for name, times_s in matrix.eta._asdict().items() if matrix.eta else ():
        reply.setdefault("eta", {}).setdefault(name, []).extend(replies.grid(times_s * scale, 2))


def _indexes(options: TableOptions, name: str, count: int) -> list[int] | range:
    indexes = getattr(options, name)
    if indexes == "all":
        return range(count)
    at_most(len(indexes), SERVICE.points[1], name)
    if not indexes or max(indexes) >= count:
        raise RefusalError("InvalidOptions", f"{name}: expected indexes from 0 to {count - 1}")
    return indexes


def _snapped(
    planner: Planner,
    places: list[Any],
    indexes: list[int] | range,
    role: Any,
    options: TableOptions,
) -> Snapped:
    chosen = [places[index] for index in indexes]
    snapped = planner.snap(chosen if isinstance(chosen[0], Place) else np.array(chosen), role=role)
    if len(off := np.flatnonzero(snapped.link_ids < 0)) and not options.fallback_speed:
        raise OffNetworkError(f"coordinate {indexes[off[0]]} {snapped[off[:1]].reasons[0]}")
    return snapped


def _fall_back(matrix: Matrix, options: TableOptions) -> Any:
    """Fill the cells that have no route from the straight line, and return which they are."""
    import pyproj

    row, column = np.nonzero(np.isnan(matrix.durations_s))
    starts, stops = _ends(matrix.origins, options)[row], _ends(matrix.destinations, options)[column]
    apart_m = np.array(pyproj.Geod(ellps="WGS84").inv(*starts.T.tolist(), *stops.T.tolist())[2])
    matrix.distances_m[row, column] = apart_m
    matrix.durations_s[row, column] = apart_m / options.fallback_speed
    return np.column_stack([row, column])


def _ends(places: Snapped, options: TableOptions) -> Floats:
    is_snapped = (places.link_ids >= 0) & (options.fallback_coordinate == "snapped")
    return np.where(is_snapped[:, None], places.snapped_lonlat, places.lonlat)


def _workload(state: ServiceState, points: Points, options: TableOptions) -> Workload:
    rows, columns = (
        len(points if each == "all" else each) for each in (options.sources, options.destinations)
    )
    is_timed = options.depart is not None or state.is_live
    if rows * columns > (SOME_POINTS if is_timed else _SOME_CELLS):
        return Workload.LARGE
    return by_points(state, points, options)


_GRID = schemas.array(schemas.AMOUNTS)
SERVICE = Service(
    "table", TableOptions, table, points=(2, 10_000), workload=_workload,
    reply=schemas.ok(
        {"rain": schemas.TEXT}, durations=_GRID, distances=_GRID, eta=schemas.eta(_GRID),
        sources=schemas.WAYPOINTS, destinations=schemas.WAYPOINTS, depart=schemas.TEXT,
        fallback_speed_cells=_GRID,
    ),
)  # fmt: skip
