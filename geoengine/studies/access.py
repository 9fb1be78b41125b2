"""Cumulative-opportunity accessibility: the places within some minutes of each node, by mode."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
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
from geoengine.studies.planning import amounts, context_of, speeds_of, unseen_notes
from geoengine.studies.result import About, Study, new_study
from geoengine.threads import thread_count
from geoengine.words import noun_for

_MOST_ROWS = 30_000_000
_LONG_JOB = 300_000  # rows


def accessibility(
    planner: Planner | Mapping[str, Planner] | Sequence[Planner],
    places: Any,
    *,
    minutes: float | Iterable[float] = 10,
    weight: str | None = None,
    origins: Any = None,
    depart: str | date | Iterable[str | date] | None = None,
    rain_mm_h: float | Iterable[float] | None = None,
    exact: bool = False,
    threads: int | None = None,
) -> Study:
    """Return how many of some places can be reached in time from every node, or from `origins`.

    Parameters
    ----------
    planner
        One, or one for each mode, as in ``{"car": by_car, "walk": on_foot}``. All start from the
        same origins, which by default are the nodes of the first one's network.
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
        Points with node_id or origin_id, any mode, minutes, rain_mm_h, any depart, reachable, and
        reachable_pct of all the places. An origin that is off the network has NaN.
    """
    modes, threads = _modes(planner), thread_count(threads)
    first = next(iter(modes.values()))
    context, nodes = first.context, first.network.graph.nodes
    limits = [number(each, "minutes", 0.01, 24 * 60) for each in _each(minutes, "minutes")]
    when = itertools.product(_each(depart, "depart"), _each(rain_mm_h, "rain_mm_h"))
    queries = [context.query(time, rain_mm_h=mm_h) for time, mm_h in when]
    cases = {(q.time_s, q.rain.steady_mm_h, limit): q for q in queries for limit in limits}
    given = np.column_stack([nodes.lon, nodes.lat]) if origins is None else origins

    found, left_out, notes = [], {}, []
    for mode, each in modes.items():
        starts = _snapped(each.context, given, LEAVING, "origins")
        ends = _snapped(each.context, places, ENTERING, "places")
        if (rows := len(starts) * len(cases) * len(modes)) > _MOST_ROWS:
            raise InputError(f"the result would have {rows:,} rows; the limit is {_MOST_ROWS:,}")
        weights = np.ones(len(ends)) if weight is None else _weights(places, weight)
        counter = RangeQuery(each.context, starts, ends, weights)
        is_long = rows > _LONG_JOB and not exact
        with progress_bar("Counting places", total=len(cases), show=is_long) as advance:
            for (*_, limit), query in cases.items():
                counts = counter.within(query, 60 * limit, exact=exact, threads=threads)
                found.append(np.where(starts.located.is_off, np.nan, counts))
                advance(1)
        notes += unseen_notes(each.model, (case[0] for case in cases), (case[1] for case in cases))
        for name, snapped in (("places", ends), ("origins", starts)):
            if count := int(snapped.located.is_off.sum()):
                left_out[" ".join(f"{name} off the {mode} network".split())] = count

    if origins is None:
        frame = first.network.nodes
        ids, points = {"node_id": frame.index}, frame.geometry.array
    else:
        ids, points = {"origin_id": starts.ids}, gpd.points_from_xy(*starts.lonlat.T, crs=4326)
        points[~np.isfinite(starts.lonlat).all(axis=1)] = None
    steps = _case_table(list(cases), context)
    if not isinstance(planner, Planner):
        steps = pd.DataFrame({"mode": pd.Categorical([*modes], [*modes])}).merge(steps, how="cross")
    table = pd.DataFrame(ids).merge(steps, how="cross")
    table["reachable"] = np.transpose(found).ravel()
    table["reachable_pct"] = 100 * table["reachable"] / (weights.sum() or np.nan)

    within = f"{limits[0]:g} {noun_for(limits[0], 'minutes')}" if len(limits) == 1 else "reach"
    sources = ", ".join(
        dict.fromkeys(
            speeds_of(each).partition(" (")[0] if len(modes) > 1 else speeds_of(each)
            for each in modes.values()
        )
    )
    about = About(
        f"{str(weight or 'places').capitalize()} within {within}",
        f"{sources}, {_shared(queries, context)}{weights.sum():,.0f} in all",
        first.network,
        colour=["reachable", "reachable_pct"],
        steps=[name for name in ("depart", "minutes", "rain_mm_h", "mode") if name in table],
        notes=list(dict.fromkeys(notes)),
        left_out=left_out,
    )
    return new_study(table, points.repeat(len(steps)), about)


def _modes(given: Any) -> dict[str, Planner]:
    """Return planners by name. Those of a list are named after their vehicles."""
    if isinstance(given, list | tuple):
        names = [context_of(each) and each.vehicle.kind for each in given]
        if len(set(names)) < len(names):
            raise InputError("planner: two have one kind of vehicle, so name them in a dict")
        given = dict(zip(names, given, strict=True))
    modes = given if isinstance(given, Mapping) and given else {"": given}
    for each in modes.values():
        context_of(each)
    return {str(name): each for name, each in modes.items()}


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
