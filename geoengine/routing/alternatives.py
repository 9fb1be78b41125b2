"""Alternative routes, by the plateau method on via states from the CCH's separators.

A *plateau* is a stretch that lies both in the tree of best paths from the origin and in the tree
of best paths to the destination. The route through a long plateau has no needless local detour.
Neither tree is searched: the distances of any state come from two lazy potentials. Any route that
leaves the best one far behind crosses a separator that the best one crosses too, so only those
separators' states are tried.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, inlined, kernel, step
from geoengine.jit.dispatch import direct
from geoengine.jit.intrinsics import i64
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.engines import Engine, Trip, path_of
from geoengine.routing.paths import Path
from geoengine.routing.snapping import Endpoints
from geoengine.routing.time_dependent.potentials import (
    Potential,
    PotentialCache,
    PotentialMetric,
    potential_ticks,
    set_goal,
)
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, MOST_TICKS, NEVER, Arcs

LONGEST = 1.35  # of the best route's cost
MOST_SHARED = 0.7  # of the shorter one's length, with any route already chosen
LEAST_PLATEAU = 0.08  # of the best route's cost

_MOST_TRIED = 60
_MOST_LINKS = 50_000  # of a route
_SAMPLES = 8  # states of the best route, whose ancestors are the separators
_TIE = 2  # ticks


class _Trees(NamedTuple):
    """Both trees of one trip. Side LEAVING leads on to the destination, ENTERING to the origin."""

    arcs: Arcs
    potential: Potential
    caches: tuple[PotentialCache, PotentialCache]
    ends: tuple[Endpoints, Endpoints]
    places: tuple[int, int]


def alternatives(
    engine: Engine, trip: Trip, best: Path, length_m: Floats, count: int, *, shortest: bool
) -> list[Path]:
    """Return up to `count` routes that differ from `best` and from one another, best first."""

    def cost(path: Path) -> int:
        return path.weight & MINOR_MASK if shortest else path.weight >> MINOR_BITS

    chosen, is_blocked = [best], False
    for tight in (False, True):
        if len(chosen) > count or len(best.links) < 2 or tight > is_blocked:
            break
        for path in _via_plateaus(engine, trip, best, engine.potential_metric(trip, tight=tight)):
            if all(shared_share(path, other, length_m) <= MOST_SHARED for other in chosen):
                path = engine.drive(path, trip)[0]
                is_blocked |= path.wait_s > best.wait_s or path.weight >= NEVER
                may_wait = not shortest and trip.side == LEAVING
                if path.weight < NEVER and (may_wait or not path.wait_s):
                    chosen += [path] * (cost(path) <= LONGEST * cost(best))
            if len(chosen) > count:
                break
    return sorted(chosen[1:], key=cost)


def shared_share(one: Path, other: Path, length_m: Floats) -> float:
    """Return the share of the shorter of two paths that lies on the other."""
    driven = [length_m[path.links] * path.shares() for path in (one, other)]
    is_on_other = np.zeros(len(length_m), np.bool_)
    is_on_other[other.links] = True
    shared_m = driven[0] @ is_on_other[one.links]
    return float(shared_m / max(min(driven[0].sum(), driven[1].sum()), 1e-9))


def _via_plateaus(
    engine: Engine, trip: Trip, best: Path, bounding: PotentialMetric
) -> Iterator[Path]:
    """Yield the routes through the best plateaus, as yet with no weight."""
    with engine.workspaces.borrow() as one, engine.workspaces.borrow() as other:
        ends, places = (trip.destinations, trip.origins), (trip.destination, trip.origin)
        trees = _Trees(bounding.arcs, bounding.potential, (one.cache, other.cache), ends, places)
        for side in (LEAVING, ENTERING):
            _set_goal(*bounding[:2], trees.caches[side], ends[side], places[side], side)
        found, room = _find_plateaus(trees, best.ranks), np.empty((2, _MOST_LINKS), np.int32)
        for via in found[np.lexsort(found.T)[:_MOST_TRIED], 0].tolist():
            back, onward = _walk_both(trees, via, room)
            ranks = np.concatenate([room[ENTERING, :back][:0:-1], room[LEAVING, :onward]])
            links = bounding.arcs.link[ranks]
            if back and onward and len(set(links.tolist())) == len(links) > 1:
                yield path_of(trip, 0, ranks, links)


@kernel
def _plateaus(trees: _Trees, best: Ints) -> Ints:
    """Return a row for each long plateau: a rank on it, and a score. The lowest is the best."""
    least, cache = MOST_TICKS, trees.caches[LEAVING]
    for sample in range(_SAMPLES + 1):
        least = min(least, _through(trees, i64(best[sample * (len(best) - 1) // _SAMPLES])))
    vias = cache.known[: cache.size[0]].copy()
    found, totals, count = np.empty((len(vias), 2), np.int64), np.empty(len(vias), np.int64), 0
    for via in vias:
        total = _through(trees, i64(via))
        is_new = 0 < least <= total + _TIE <= min(LONGEST * least, MOST_TICKS - 1)
        for row in range(count if is_new else 0):
            is_new &= abs(totals[row] - total) > _TIE or not _is_on(trees, found[row, 0], i64(via))
        if is_new:
            plateau = _follow(trees, i64(LEAVING), i64(via), i64(NONE))[0]
            plateau += _follow(trees, i64(ENTERING), i64(via), i64(NONE))[0]
            found[count, 0], found[count, 1], totals[count] = via, 2 * total - plateau, total
            count += plateau >= LEAST_PLATEAU * least
    return found[:count]


@inlined
def _through(trees: _Trees, rank: int) -> int:
    """Return the cost of the best route through a state."""
    onward = potential_ticks(trees.potential, trees.caches[LEAVING], i64(LEAVING), rank)
    return onward + potential_ticks(trees.potential, trees.caches[ENTERING], i64(ENTERING), rank)


@step
def _next(trees: _Trees, side: int, rank: int) -> tuple[int, int]:
    """Return the next state in a tree and the arc's ticks, or NONE at the trip's end."""
    arcs, ends, place = trees.arcs, trees.ends[side], trees.places[side]
    best, least = (i64(NONE), i64(0)), i64(2 * MOST_TICKS)
    for row in range(ends.first[place], ends.first[place + 1]):
        if ends.rank[row] == rank:
            return best
    for arc in range(arcs.first[side, rank], arcs.first[side, rank + 1]):
        other, ticks = i64(arcs.other[side, arc]), arcs.weight[side, arc] >> MINOR_BITS
        left = ticks + potential_ticks(trees.potential, trees.caches[side], side, other)
        if left < least:
            best, least = (other, ticks), left
    return best


@step
def _follow(trees: _Trees, side: int, rank: int, stop: int) -> tuple[int, bool]:
    """Walk along a plateau to its end or to `stop`. Return the ticks, and whether it got there."""
    behind, walked = trees.caches[1 - side], i64(0)
    start = potential_ticks(trees.potential, behind, 1 - side, rank)
    for _ in range(_MOST_LINKS):
        rank, ticks = _next(trees, side, rank)
        if rank == NONE:
            break
        if potential_ticks(trees.potential, behind, 1 - side, rank) < start + walked + ticks - _TIE:
            break
        walked += ticks
        if rank == stop:
            return walked, True
    return walked, False


@inlined
def _is_on(trees: _Trees, via: int, rank: int) -> bool:
    """Return whether a state is on the plateau of another."""
    onward = trees.caches[LEAVING].ticks
    return _follow(trees, i64(onward[rank] > onward[via]), via, rank)[1]


@step
def _walk_trees(trees: _Trees, via: int, ranks: Ints) -> tuple[int, int]:
    """List the states from one back to the origin, and on. Return how many, or 0 for too many."""
    back = onward = 0
    for side in range(2):
        size, rank = 0, via
        while rank != NONE and size < ranks.shape[1]:
            ranks[side, size], size, rank = rank, size + 1, _next(trees, side, rank)[0]
        onward, back = back, size * (rank == NONE)
    return back, onward


_set_goal, _find_plateaus, _walk_both = direct(set_goal), direct(_plateaus), direct(_walk_trees)
