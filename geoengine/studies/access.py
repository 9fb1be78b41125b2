"""Accessibility: how many places lie within some minutes of each node."""

import itertools
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.places import number
from geoengine.planner.planner import Planner
from geoengine.planner.range_query import RangeQuery
from geoengine.planner.snapped import Snapped
from geoengine.progress import progress_bar
from geoengine.studies.planning import amounts, context_of, speeds_of
from geoengine.studies.result import About, Study, new_study
from geoengine.threads import thread_count

_MOST_ROWS = 30_000_000
_LONG_JOB = 300_000  # rows


def accessibility(
    planner: Planner,
    places: Any,
    *,
    minutes: Any = 10,
    weight: str | None = None,
    origins: Any = None,
    depart: Any = None,
    rain_mm_h: Any = None,
    exact: bool = False,
    threads: int | None = None,
) -> Study:
    """Return how many of some places can be reached in time from every node, or from `origins`.

    Parameters
    ----------
    places, origins, threads
        As for `Planner.matrix`.
    minutes, depart, rain_mm_h
        One value or a list of each. An origin has a row for every combination.
    weight
        A column of `places`, such as jobs, to add up in place of counting them.
    exact
        Follow the clock along each route, as `Planner.matrix` does. Otherwise each road keeps its
        mean cost over the `minutes` after a departure, which is hundreds of times quicker.

    Returns
    -------
    Study
        Points with node_id or origin_id, minutes, rain_mm_h, any depart, reachable, and
        reachable_pct of all the places. An origin that is off the network has NaN.
    """
    context, network = context_of(planner), planner.network
    limits = [number(each, "minutes", 0.01, 24 * 60) for each in _each(minutes, "minutes")]
    when = itertools.product(_each(depart, "depart"), _each(rain_mm_h, "rain_mm_h"))
    queries = [context.query(time, None, mm_h, None, False) for time, mm_h in when]
    cases = {
        (query.time_s, query.rain.steady_mm_h, limit): query
        for query in queries
        for limit in limits
    }
    threads = thread_count(threads)
    everywhere = np.column_stack([network.graph.nodes.lon, network.graph.nodes.lat])
    starts = _snapped(context, everywhere if origins is None else origins, LEAVING, "origins")
    ends = _snapped(context, places, ENTERING, "places")
    if (rows := len(starts) * len(cases)) > _MOST_ROWS:
        raise InputError(f"the result would have {rows:,} rows; the limit is {_MOST_ROWS:,}")
    weights = np.ones(len(ends)) if weight is None else _weights(places, weight)
    if origins is None:
        nodes = network.nodes
        ids, points = {"node_id": nodes.index}, nodes.geometry.array
    else:
        ids, points = {"origin_id": starts.ids}, gpd.points_from_xy(*starts.lonlat.T, crs=4326)
        points[~np.isfinite(starts.lonlat).all(axis=1)] = None
    table = pd.DataFrame(ids).merge(_case_table(list(cases), context), how="cross")

    counter, found = RangeQuery(context, starts, ends, weights), []
    with progress_bar(
        "Counting places", total=len(cases), show=rows > _LONG_JOB and not exact
    ) as advance:
        for (*_, limit), query in cases.items():
            found.append(counter.within(query, 60 * limit, exact=exact, threads=threads))
            advance(1)
    table["reachable"] = np.where(starts.located.is_off, np.nan, found).T.ravel()
    table["reachable_pct"] = 100 * table["reachable"] / (weights.sum() or np.nan)

    off = {"places": ends.located.is_off.sum(), "origins": starts.located.is_off.sum()}
    within = f"{limits[0]:g} minutes" if len(limits) == 1 else "reach"
    about = About(
        f"{str(weight or 'places').capitalize()} within {within}",
        f"{speeds_of(planner)}, {_shared(queries, context)}{weights.sum():,.0f} in all",
        network,
        colour=["reachable", "reachable_pct"],
        steps=[name for name in ("depart", "minutes", "rain_mm_h") if name in table],
        left_out={f"{name} off the network": int(count) for name, count in off.items() if count},
    )
    return new_study(table, points.repeat(len(cases)), about)


def _snapped(context: PlannerContext, given: Any, side: int, name: str) -> Snapped:
    snapped = context.snapper.many(given, side, name)
    if snapped.located.is_off.all():
        why = f"; the first {snapped[0].reasons[0]}" if len(snapped) else ""
        raise InputError(f"{name}: none is on the network{why}")
    return snapped


def _each(given: Any, name: str) -> list[Any]:
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not values:
        raise InputError(f"{name}: is empty")
    return values


def _weights(places: Any, column: str) -> Floats:
    if column not in getattr(places, "columns", ()):
        raise InputError(f"weight: the places have no column {column!r}")
    return amounts(places[column], f"places: {column}")


def _case_table(cases: list[tuple[Any, ...]], context: PlannerContext) -> pd.DataFrame:
    table = pd.DataFrame(cases, columns=["depart", "rain_mm_h", "minutes"])
    if table["depart"].isna().all():
        return table.drop(columns="depart")
    if table["depart"].isna().any():
        raise InputError("depart: has a blank")
    return table.assign(depart=pd.to_datetime([*map(context.moment, table["depart"])]))


def _shared(queries: list[QueryOptions], context: PlannerContext) -> str:
    """Return the time and the rain in words, where every case has the same."""
    times, rains = {query.time_s for query in queries}, {str(query.rain) for query in queries}
    words = [*rains] if len(rains) == 1 else []
    if len(times) == 1 and queries[0].time_s is not None:
        words.insert(0, f"{context.moment(queries[0].time_s):%a %Y-%m-%d %H:%M}")
    return "".join(f"{word}, " for word in words)
