"""Alternative routes, by the plateau method on via states from the CCH's separators.

A *plateau* is a stretch that lies both in the tree of best paths from the origin and in the tree
of best paths to the destination. The route through a long plateau has no needless local detour.
Neither tree is searched: the distances of any state come from two lazy potentials. A route that
leaves the best one far behind nearly always crosses a separator that the best one crosses too, so
those separators' states are tried first, and on a long trip no others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints, inlined, kernel, step, subroutine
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

# Slower routes are looked for only if need be, and last of all among the states around the best.
_STRETCHES = (1.08, 1.14, 1.22, LONGEST, None)
_MOST_TRIED = 20  # within each
_FEW_LINKS = 60  # a route of no more may cross no separator
_MOST_AROUND = 2000  # states
_TIE = 2  # ticks


class _Tree(NamedTuple):
    """The best paths on to the destination (side LEAVING), or back to the origin (ENTERING)."""

    arcs: Arcs
    potential: Potential
    cache: PotentialCache
    root: Ints  # the ranks of that place
    side: int


def alternatives(
    engine: Engine, trip: Trip, best: Path, length_m: Floats, count: int, *, shortest: bool
) -> list[Path]:
    """Return up to `count` routes that differ from `best` and from one another, best first."""

    def cost(path: Path) -> int:
        return path.weight & MINOR_MASK if shortest else path.weight >> MINOR_BITS

    if not count or len(best.links) < 2:
        return []
    chosen, may_wait = [best], not shortest and trip.side == LEAVING
    on_chosen = np.zeros(len(length_m), np.uint8)  # by link: a bit for each route
    on_chosen[best.links], lengths_m = 1, [_driven_m(best, length_m).sum()]
    for tight in (False, True):
        is_blocked, bounding = False, engine.potential_metric(trip, tight=tight)
        for found in _via_plateaus(engine, trip, best, bounding):
            driven_m = _driven_m(found, length_m)
            by_bits = np.bincount(on_chosen.take(found.links), driven_m).tolist()
            own_m = sum(by_bits)
            if any(
                sum(metres for bits, metres in enumerate(by_bits) if bits >> route & 1)
                > MOST_SHARED * min(own_m, other_m)
                for route, other_m in enumerate(lengths_m)
            ) or len(set(found.links.tolist())) < len(driven_m):
                continue
            path = engine.drive(found, trip)[0]
            is_blocked |= path.wait_s > best.wait_s or path.weight >= NEVER
            is_fit = path.weight < NEVER and cost(path) <= LONGEST * cost(best)
            if is_fit and (may_wait or not path.wait_s):
                on_chosen[path.links] |= 1 << len(chosen)
                chosen.append(path)
                lengths_m.append(own_m)
            if len(chosen) > count:
                break
        if len(chosen) > count or not is_blocked:
            break
    return sorted(chosen[1:], key=cost)


def _driven_m(path: Path, length_m: Floats) -> Floats:
    driven_m = length_m.take(path.links)
    driven_m[0] *= 1 - path.start_share
    driven_m[-1] *= path.end_share
    return driven_m


def _via_plateaus(
    engine: Engine, trip: Trip, best: Path, bounding: PotentialMetric
) -> Iterator[Path]:
    """Yield the routes through the best plateaus, as yet with no weight."""

    def tree(cache: PotentialCache, ends: Endpoints, place: int, side: int) -> _Tree:
        _set_goal(bounding.metric, bounding.arcs, cache, ends, place, side)
        root = ends.rank[ends.first[place] : ends.first[place + 1]]
        return _Tree(bounding.arcs, bounding.potential, cache, root, side)

    with engine.workspaces.borrow() as one, engine.workspaces.borrow() as other:
        onward = tree(one.cache, trip.destinations, trip.destination, LEAVING)
        back = tree(other.cache, trip.origins, trip.origin, ENTERING)
        least, is_seen = _find_least(onward, back, best.ranks), np.zeros(len(one.label), np.bool_)
        separators = one.cache.known[: one.cache.size[0]]
        for stretch in _STRETCHES if least > 0 else ():
            most, vias = min(int((stretch or LONGEST) * least), MOST_TICKS - 1), separators
            if stretch is None and len(best.ranks) <= _FEW_LINKS:
                own = np.append(best.ranks, back.root)
                vias = _find_around(onward, back, own, most, np.zeros_like(is_seen))
            found = _find_plateaus(onward, back, vias, most, LEAST_PLATEAU * least, is_seen)
            for via in found[np.lexsort(found.T)[:_MOST_TRIED], 0].tolist():
                there = other.parent[: _walk_tree(back, via, other.parent)]
                rest = one.parent[: _walk_tree(onward, via, one.parent)]
                if len(there) and len(rest) and len(ranks := np.append(there[:0:-1], rest)) > 1:
                    yield path_of(trip, 0, ranks, bounding.arcs.link[ranks])


@step
def _least_ticks(onward: _Tree, back: _Tree, best: Ints) -> int:
    """Return the best route's time, from three of its states. Their ancestors become known."""
    least = MOST_TICKS
    for row in (0, len(best) // 2, len(best) - 1):
        least = min(least, _ticks(onward, i64(best[row])) + _ticks(back, i64(best[row])))
    return least


@kernel
def _states_around(onward: _Tree, back: _Tree, best: Ints, most: int, is_listed: Bools) -> Ints:
    """List, breadth first from a route, the states through which a route takes at `most`."""
    ranks, arcs = np.empty(_MOST_AROUND, np.int32), onward.arcs
    size, row = len(best), 0
    for at in range(size):
        ranks[at], is_listed[best[at]] = best[at], True
    while row < size:
        for arc in range(arcs.first[LEAVING, ranks[row]], arcs.first[LEAVING, ranks[row] + 1]):
            rank = i64(arcs.other[LEAVING, arc])
            if not is_listed[rank] and size < len(ranks):
                ranks[size], is_listed[rank] = rank, True
                size += _ticks(onward, rank) + _ticks(back, rank) <= most
        row += 1
    return ranks[:size]


@kernel
def _plateaus(
    onward: _Tree, back: _Tree, vias: Ints, most: int, least_plateau: float, is_seen: Bools
) -> Ints:
    """Return a row for each new long plateau: a rank on it, and a score. The lowest is the best."""
    found, count = np.empty((len(vias), 2), np.int64), 0
    for row in range(len(vias)):
        via = i64(vias[row])
        total = _ticks(onward, via) + _ticks(back, via)
        if total <= most and not is_seen[via]:
            plateau = _follow(onward, back, via, is_seen) + _follow(back, onward, via, is_seen)
            found[count, 0], found[count, 1] = via, 2 * total - plateau
            count += plateau >= least_plateau
    return found[:count]


@inlined
def _ticks(tree: _Tree, rank: int) -> int:
    """Return the time between a state and a tree's root."""
    return potential_ticks(tree.potential, tree.cache, tree.side, rank)


@inlined
def _is_root(tree: _Tree, rank: int) -> bool:
    found = False
    for row in range(len(tree.root)):
        found |= tree.root[row] == rank
    return found


@inlined
def _towards_root(tree: _Tree, rank: int) -> int:
    """Return a state's parent in a tree, or NONE at its root."""
    if _is_root(tree, rank):
        return i64(NONE)
    arcs, side, own = tree.arcs, tree.side, _ticks(tree, rank)
    for arc in range(arcs.first[side, rank], arcs.first[side, rank + 1]):
        other, left = i64(arcs.other[side, arc]), own - (arcs.weight[side, arc] >> MINOR_BITS)
        if _ticks(tree, other) <= left + _TIE:
            return other
    return i64(NONE)


@subroutine
def _follow(ahead: _Tree, behind: _Tree, via: int, is_seen: Bools) -> int:
    """Mark a plateau from a state to one of its ends, and return the ticks between them."""
    total, last = _ticks(ahead, via) + _ticks(behind, via), via
    is_seen[via], rank = True, _towards_root(ahead, via)
    while rank != NONE and _ticks(ahead, rank) + _ticks(behind, rank) >= total - _TIE:
        last, was_seen, is_seen[rank] = rank, is_seen[rank], True
        rank = i64(NONE) if was_seen else _towards_root(ahead, rank)
    return _ticks(ahead, via) - _ticks(ahead, last)


@step
def _walk(tree: _Tree, rank: int, ranks: Ints) -> int:
    """List the states from one to a tree's root. Return how many, or 0 if it leads to none."""
    size = 0
    while rank != NONE and size < len(ranks):
        ranks[size], size, rank = rank, size + 1, _towards_root(tree, rank)
    return size * _is_root(tree, i64(ranks[size - 1]))


_set_goal, _find_least, _find_around = (
    direct(set_goal),
    direct(_least_ticks),
    direct(_states_around),
)
_find_plateaus, _walk_tree = direct(_plateaus), direct(_walk)
