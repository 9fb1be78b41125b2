"""Range queries: how much of some places lies within a time of each of many origins."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geoengine.jit import Floats, Ints
from geoengine.network.tree import hilbert_positions
from geoengine.planner.batches import Job, matrix_blocks
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.snapped import Located, Snapped
from geoengine.routing.cch.range_query import LANES, index_targets
from geoengine.routing.engines import StaticEngine
from geoengine.routing.memo import Memo
from geoengine.routing.reached import sum_within
from geoengine.routing.snapping import Endpoints

_GROUPS_AT_ONCE = 16  # a thread's piece of work


class RangeQuery:
    """Origins, and places with an amount each, ready for any time and limit."""

    def __init__(
        self, context: PlannerContext, origins: Snapped, places: Snapped, amounts: Floats
    ) -> None:
        self._context, self._snapped, self._amounts = context, (origins, places), amounts
        self._groups: Memo[_Groups] = Memo(2)

    def within(self, query: QueryOptions, limit_s: float, *, exact: bool, threads: int) -> Floats:
        """Return the amount within reach of each origin.

        Unless `exact`, each link keeps its mean cost over `limit_s` from the departure.
        """
        context = self._context
        if exact and context.is_time_dependent(query):
            job = Job.checked(context, query, False, None, threads, None)
            blocks = matrix_blocks(job, *self._snapped, np.array(query.time_s))
            return np.concatenate(
                [(each.durations_s <= limit_s) @ self._amounts for each in blocks]
            )
        starts, ends = (context.at_times(each, query, None) for each in self._snapped)
        ranks = len(context.router.hierarchy.link)
        groups = self._groups.get(
            context.closed(query),
            lambda: _Groups(starts.located, ends.located, self._amounts, ranks),
        )
        return groups.within(context.mean_engine(query, limit_s), limit_s, threads)


class _Groups:
    """Origins in compact groups, and places by rank."""

    def __init__(self, starts: Located, ends: Located, amounts: Floats, ranks: int) -> None:
        tags, place_tags, self._at_home = _coinciding(starts, ends, amounts)
        self._targets = index_targets(ends.endpoints, amounts, place_tags, ranks)
        rows = np.flatnonzero(~starts.is_off)
        boxes = np.tile(starts.requests[rows, :2], 2)
        self._rows = rows[np.argsort(hilbert_positions(boxes))] if len(rows) else rows
        endpoints, groups = starts.take(self._rows).endpoints, []
        for start in range(0, len(rows), LANES):
            first = endpoints.first[start : start + LANES + 1]
            columns: list[Any] = [column[first[0] : first[-1]] for column in endpoints[1:]]
            own = tags.take(self._rows[start : start + LANES], 1)
            groups.append((Endpoints(first - first[0], *columns), own))
        self._work = [
            groups[at : at + _GROUPS_AT_ONCE] for at in range(0, len(groups), _GROUPS_AT_ONCE)
        ]

    def within(self, engine: StaticEngine, limit_s: float, threads: int) -> Floats:
        totals = self._at_home.copy()
        with ThreadPoolExecutor(threads) as pool:
            found = pool.map(partial(sum_within, engine, self._targets, limit_s), self._work)
            totals[self._rows] += np.concatenate([group for piece in found for group in piece])
        return totals


def _coinciding(origins: Located, places: Located, amounts: Floats) -> tuple[Ints, Ints, Floats]:
    """Tag origins and places by node and by position, and add up the places that need no drive."""
    count = len(origins.requests)
    both = (each.identity(np.arange(len(each.requests))) for each in (origins, places))
    node, lon, lat = map(np.concatenate, zip(*both, strict=True))
    tags = np.stack([pd.factorize(values)[0] for values in (node, lon + 1j * lat)])
    tags = np.where(tags < 0, len(node) + np.arange(len(node)), tags)  # a blank equals nothing

    def shared(tag: Ints) -> Floats:
        return np.bincount(tag[count:], amounts, 2 * len(node)).astype(np.float64)[tag[:count]]

    at_home = shared(tags[0]) + shared(tags[1]) - shared(pd.factorize(tags[0] << 32 | tags[1])[0])
    return tags[:, :count].astype(np.int32), tags[:, count:].astype(np.int32), at_home
