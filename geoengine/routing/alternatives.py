"""Alternative routes, by the plateau method.

A *plateau* is a stretch that lies both in the tree of best paths from the origin and in the tree
of best paths to the destination. The route through a long plateau has no needless local detour.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, inlined, kernel
from geoengine.jit.intrinsics import i64
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.engines import Engine, ShortestEngine, Trip, path_of
from geoengine.routing.paths import Path
from geoengine.routing.time_dependent.search import trace
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, MOST_TICKS, TICKS_PER_S

LONGEST = 1.35  # of the best route's cost
MOST_SHARED = 0.7  # of the shorter one's length, with any route already chosen
LEAST_PLATEAU = 0.08  # of the best route's cost
_MOST_TRIED = 60


class _Tree(NamedTuple):
    """A search's labels, and where each came from."""

    weight: Ints
    parent: Ints


def alternatives(
    engine: Engine, trip: Trip, best: Path, length_m: Floats, count: int
) -> list[Path]:
    """Return up to `count` routes that differ from `best` and from one another, best first."""
    if not count or len(best.links) < 2:
        return []

    def cost(path: Path) -> int:
        return (
            path.weight & MINOR_MASK
            if isinstance(engine, ShortestEngine)
            else path.weight >> MINOR_BITS
        )

    searcher = engine.finder if isinstance(engine, ShortestEngine) else engine
    chosen = [best]
    for links in _through_plateaus(searcher, trip, cost(best)):
        path = path_of(trip, 0, links)
        if len(np.unique(links)) == len(links) and all(
            shared_share(path, other, length_m) <= MOST_SHARED for other in chosen
        ):
            path = engine.drive(path, trip)
            if cost(path) <= LONGEST * cost(best):
                chosen.append(path)
        if len(chosen) > count:
            break
    return sorted(chosen[1:], key=cost)


def shared_share(one: Path, other: Path, length_m: Floats) -> float:
    """Return the share of the shorter of two paths that lies on the other."""
    driven = [length_m[path.links] * path.shares() for path in (one, other)]
    shared_m = driven[0][np.isin(one.links, other.links)].sum()
    return float(shared_m / max(min(driven[0].sum(), driven[1].sum()), 1e-9))


def _through_plateaus(engine: Engine, trip: Trip, best_ticks: int) -> Iterator[Ints]:
    """Yield the links of the routes through the best plateaus."""
    limit = min(int(LONGEST * best_ticks), MOST_TICKS - 1)
    took_s = best_ticks / TICKS_PER_S if len(engine.costs.week_slot) else 0
    depart_s = trip.time_s - took_s * (trip.side == ENTERING)
    with engine.workspaces.borrow() as out, engine.workspaces.borrow() as back:
        engine.a_star(out, trip._replace(time_s=depart_s, side=LEAVING), limit=limit << MINOR_BITS)
        arriving = trip._replace(time_s=depart_s + took_s, side=ENTERING)
        engine.a_star(back, arriving, limit=limit << MINOR_BITS)
        trees = _Tree(out.weight, out.parent), _Tree(back.weight, back.parent)
        found = _plateaus(out.touched, *trees, limit, LEAST_PLATEAU * best_ticks)
        link, ranks = engine.arcs.link, found[np.lexsort(found.T)[:_MOST_TRIED], 0].tolist()
        halves = [(trace(link, out.parent, at), trace(link, back.parent, at)) for at in ranks]
    for there, onward in halves:
        yield np.append(there[::-1], onward[1:-1])


@kernel
def _plateaus(ranks: Ints, out: _Tree, back: _Tree, limit: int, least: float) -> Ints:
    """Return a row for each plateau of `least` ticks or more: its last rank, and its score.

    The lower the score, the quicker the route through it and the longer the plateau.
    """
    found, count = np.empty((len(ranks), 2), np.int64), 0
    for last in ranks:
        total, onward = _through(out, back, i64(last)), back.parent[last]
        if total > limit or (
            onward >= 0 and out.parent[onward] == last and _through(out, back, i64(onward)) <= limit
        ):
            continue
        first, before = i64(last), i64(out.parent[last])
        while before >= 0 and back.parent[before] == first and _through(out, back, before) <= limit:
            first, before = before, i64(out.parent[before])
        plateau = (out.weight[last] >> MINOR_BITS) - (out.weight[first] >> MINOR_BITS)
        found[count, 0], found[count, 1] = last, 2 * total - plateau
        count += plateau >= least
    return found[:count]


@inlined
def _through(out: _Tree, back: _Tree, rank: int) -> int:
    return (out.weight[rank] >> MINOR_BITS) + (back.weight[rank] >> MINOR_BITS)
