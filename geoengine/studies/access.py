"""Accessibility: how many places lie within some minutes of each node."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.planner.batches import Job, matrix_blocks
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.places import number
from geoengine.planner.planner import Planner
from geoengine.planner.snapped import Located, Snapped
from geoengine.progress import progress_bar
from geoengine.routing.cch.range_query import LANES, index_targets, weigh_within
from geoengine.routing.engines import StaticEngine
from geoengine.routing.router import Router
from geoengine.routing.snapping import Endpoints
from geoengine.studies.planning import amounts, held_costs, outlook_of, speeds_of
from geoengine.studies.result import About, Study, new_study

_MOST_ROWS = 30_000_000
_GROUPS_AT_ONCE = 16  # a thread's piece of work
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
    context, network = outlook_of(planner), planner.network
    limits = [number(each, "minutes", 0.01, 24 * 60) for each in _each(minutes, "minutes")]
    when = itertools.product(_each(depart, "depart"), _each(rain_mm_h, "rain_mm_h"))
    asks = [context.query(time, None, mm_h, None, False) for time, mm_h in when]
    cases = {
        (query.time_s, query.rain.steady_mm_h, limit): query for query in asks for limit in limits
    }
    job = Job.checked(context, asks[0], False, None, threads, None)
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

    counter, found = _Counter(context, starts.located, points, ends.located, weights), []
    with progress_bar(
        "Counting places", total=len(cases), show=rows > _LONG_JOB and not exact
    ) as advance:
        for (*_, limit), query in cases.items():
            if exact and context.is_timed(query):
                blocks = matrix_blocks(
                    job._replace(query=query), starts, ends, np.array(query.time_s)
                )
                found.append(
                    np.concatenate([(each.durations_s <= 60 * limit) @ weights for each in blocks])
                )
            else:
                found.append(
                    counter.count(_held_engine(context, query, 60 * limit), 60 * limit, job.threads)
                )
            advance(1)
    table["reachable"] = np.where(starts.located.is_off, np.nan, found).T.ravel()
    table["reachable_pct"] = 100 * table["reachable"] / (weights.sum() or np.nan)

    off = {"places": ends.located.is_off.sum(), "origins": starts.located.is_off.sum()}
    within = f"{limits[0]:g} minutes" if len(limits) == 1 else "reach"
    about = About(
        f"{str(weight or 'places').capitalize()} within {within}",
        f"{speeds_of(planner)}, {_shared(asks, context)}{weights.sum():,.0f} in all",
        network,
        colour=["reachable", "reachable_pct"],
        steps=[name for name in ("depart", "minutes", "rain_mm_h") if name in table],
        left_out={f"{name} off the network": int(count) for name, count in off.items() if count},
    )
    return new_study(table, points.repeat(len(cases)), about)


class _Counter:
    """Origins in compact groups and places by rank, ready for any steady costs."""

    def __init__(
        self,
        context: PlannerContext,
        origins: Located,
        points: Any,
        places: Located,
        weights: Floats,
    ) -> None:
        tags, place_tags, self._at_home = _coinciding(origins, places, weights)
        ranks = len(context.network.hierarchy.link)
        self._targets = index_targets(places.endpoints, weights, place_tags, ranks)
        rows = np.flatnonzero(~origins.is_off)
        self._rows = rows[np.argsort(gpd.GeoSeries(points[rows]).hilbert_distance().to_numpy())]
        endpoints, groups = origins.take(self._rows).endpoints, []
        for start in range(0, len(rows), LANES):
            first = endpoints.first[start : start + LANES + 1]
            columns: list[Any] = [column[first[0] : first[-1]] for column in endpoints[1:]]
            own = tags.take(self._rows[start : start + LANES], 1)
            groups.append((Endpoints(first - first[0], *columns), own))
        self._work = [
            groups[at : at + _GROUPS_AT_ONCE] for at in range(0, len(groups), _GROUPS_AT_ONCE)
        ]

    def count(self, engine: StaticEngine, limit_s: float, threads: int) -> Floats:
        """Return the weight within reach of each origin."""
        totals = self._at_home.copy()
        with ThreadPoolExecutor(threads) as pool:
            found = pool.map(partial(weigh_within, engine, self._targets, limit_s), self._work)
            totals[self._rows] += np.concatenate([group for piece in found for group in piece])
        return totals


def _coinciding(origins: Located, places: Located, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """Tag origins and places by node and by position, and weigh the places that need no drive."""
    count = len(origins.requests)
    both = (each.identity(np.arange(len(each.requests))) for each in (origins, places))
    node, lon, lat = map(np.concatenate, zip(*both, strict=True))
    tags = np.stack([pd.factorize(values)[0] for values in (node, lon + 1j * lat)])
    tags = np.where(tags < 0, len(node) + np.arange(len(node)), tags)  # a blank equals nothing

    def shared(tag: Ints) -> Floats:
        return np.bincount(tag[count:], weights, 2 * len(node)).astype(np.float64)[tag[:count]]

    at_home = shared(tags[0]) + shared(tags[1]) - shared(pd.factorize(tags[0] << 32 | tags[1])[0])
    return tags[:, :count].astype(np.int32), tags[:, count:].astype(np.int32), at_home


def _held_engine(context: PlannerContext, query: QueryOptions, span_s: float) -> StaticEngine:
    if not context.is_timed(query):
        return context.router.steady(query.rain.steady_mm_h or 0.0)
    network, costs = context.network, held_costs(context, query, span_s)
    return Router(network.graph, network.hierarchy, costs, context.router.spaces).steady()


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


def _shared(asks: list[QueryOptions], context: PlannerContext) -> str:
    """Return the time and the rain in words, where every case has the same."""
    times, rains = {query.time_s for query in asks}, {str(query.rain) for query in asks}
    words = [*rains] if len(rains) == 1 else []
    if len(times) == 1 and asks[0].time_s is not None:
        words.insert(0, f"{context.moment(asks[0].time_s):%a %Y-%m-%d %H:%M}")
    return "".join(f"{word}, " for word in words)
