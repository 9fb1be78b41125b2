"""CCH range query, by PHAST on a region: the places within a time of each of many origins.

One search from a group of neighbouring origins finds the *region* that any of them reaches. No
path within the limit leaves it, so a sweep up and down the region's own part of the hierarchy gives
every origin's times at once, in a *lane* each. Unlike a matrix's sweep it keeps no distances and
stores no cells, and its work shrinks with the limit.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints, frozen, inlined, kernel, step
from geoengine.jit.intrinsics import i64, u64
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.ragged import firsts, owners
from geoengine.routing.cch.customisation import Metric
from geoengine.routing.cch.query import same_link_weight
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import MINOR_BITS, MOST_TICKS, Arcs, part_of

LANES = 128


class Targets(NamedTuple):
    """Places to add up, listed by the ranks at which routes to them end."""

    endpoints: Endpoints
    amount: Floats  # float64 by place
    tags: Ints  # int32 (2, places): an origin passes over a place with which it shares either
    first_at: Ints  # int32 by rank
    place_at: Ints  # int32


class _Region(NamedTuple):
    rank: Ints  # rising
    slot: Ints  # int32 by rank: its row here, or NONE
    ticks: Ints  # int32 (rows, lanes): from each origin to the start of the rank's link
    is_used: Ints  # uint8 (2, rows): on the way up from an origin, and down to a place


def index_targets(places: Endpoints, amount: Floats, tags: Ints, ranks: int) -> Targets:
    """List places by rank."""
    first_at = firsts(np.bincount(places.rank, minlength=ranks))
    place_at = owners(places.first)[np.argsort(places.rank, kind="stable")]
    return frozen(Targets(frozen(places), amount, tags, first_at, place_at))


@kernel
def sum_group(
    metric: Metric, arcs: Arcs, targets: Targets, origins: Endpoints, tags: Ints,
    ranks: Ints, limit: int, slot: Ints, is_listed: Bools,
) -> Floats:  # fmt: skip
    """Return one group's totals. `slot` and `is_listed` are left as they were found."""
    ticks = np.empty((len(ranks) + 1, tags.shape[1]), np.int32)  # the last row is for one place
    region = _Region(ranks, slot, ticks, np.zeros((2, len(ranks)), np.uint8))
    places, totals = np.empty(len(is_listed), np.int32), np.zeros(tags.shape[1])
    for row in range(len(ranks)):
        slot[ranks[row]] = row
        region.is_used[ENTERING, row] = (
            targets.first_at[ranks[row] + 1] > targets.first_at[ranks[row]]
        )
    beside = _list_places(targets, origins.rank, is_listed, places, i64(0))
    count = _list_places(targets, ranks, is_listed, places, beside)
    _sweep(metric, arcs, origins, region)
    _add_up(arcs, targets, origins, tags, region, places[:count], beside, limit, totals)
    for rank in ranks:
        slot[rank] = NONE
    for place in places[:count]:
        is_listed[place] = False
    return totals


@inlined
def _list_places(targets: Targets, ranks: Ints, is_listed: Bools, places: Ints, count: int) -> int:
    """Add the places at some ranks to a list, and return its new length."""
    for rank in ranks:
        for at in range(targets.first_at[rank], targets.first_at[rank + 1]):
            place = targets.place_at[at]
            if not is_listed[place]:
                places[count], is_listed[place], count = place, True, count + 1
    return count


@inlined
def _seed(arcs: Arcs, origins: Endpoints, region: _Region) -> None:
    """Label the links that follow each origin's own."""
    for lane in range(region.ticks.shape[1]):
        for endpoint in range(origins.first[lane], origins.first[lane + 1]):
            rank = origins.rank[endpoint]
            behind = part_of(arcs.link_weight[origins.link[endpoint]], origins.share[endpoint])
            for arc in range(arcs.first[LEAVING, rank], arcs.first[LEAVING, rank + 1]):
                row = region.slot[arcs.other[LEAVING, arc]]
                if row != NONE:
                    _open(region, row)
                    start = (arcs.weight[LEAVING, arc] - behind) >> MINOR_BITS
                    region.ticks[row, lane] = min(region.ticks[row, lane], start)


@step
def _sweep(metric: Metric, arcs: Arcs, origins: Endpoints, region: _Region) -> None:
    """Carry labels up from the origins, noting the ranks that places need, then down to those."""
    ranks, slot, ticks, is_used = region
    _seed(arcs, origins, region)
    for row in range(len(ranks)):
        rank = ranks[row]
        for side in range(2):
            if is_used[side, row]:
                for arc in range(metric.first[side, rank], metric.first[side, rank + 1]):
                    above = slot[metric.ancestor[side, arc]]
                    if above != NONE and side == LEAVING:
                        _open(region, above)
                        _relax(ticks, row, above, metric.weight[side, arc])
                    elif above != NONE:
                        is_used[side, above] = 1

    for row in range(len(ranks) - 1, -1, -1):
        if is_used[ENTERING, row]:
            _open(region, row)
            rank = ranks[row]
            for arc in range(metric.first[ENTERING, rank], metric.first[ENTERING, rank + 1]):
                above = slot[metric.ancestor[ENTERING, arc]]
                if above != NONE:
                    _relax(ticks, above, row, metric.weight[ENTERING, arc])


@step
def _add_up(
    arcs: Arcs, targets: Targets, origins: Endpoints, tags: Ints, region: _Region,
    places: Ints, beside: int, limit: int, totals: Floats,
) -> None:  # fmt: skip
    """Add each place to the lanes that reach it. The first `beside` share a link with an origin."""
    ends, ticks, last = targets.endpoints, region.ticks, u64(len(region.rank))
    lanes = range(u64(len(totals)))
    for row in range(len(places)):
        place = places[row]
        for lane in lanes:
            ticks[last, lane] = MOST_TICKS
        for end in range(ends.first[place], ends.first[place + 1]):
            link, there = ends.link[end], region.slot[ends.rank[end]]
            if there != NONE:
                _relax(ticks, there, last, part_of(arcs.link_weight[link], ends.share[end]))
            for lane in range(len(totals) if row < beside else 0):
                for endpoint in range(origins.first[lane], origins.first[lane + 1]):
                    ahead = same_link_weight(arcs, origins, endpoint, ends, end) >> MINOR_BITS
                    ticks[last, lane] = min(ticks[last, lane], ahead)
        amount, one, other = targets.amount[place], targets.tags[0, place], targets.tags[1, place]
        for lane in lanes:
            counts = (
                (ticks[last, lane] <= limit) & (tags[0, lane] != one) & (tags[1, lane] != other)
            )
            totals[lane] += amount if counts else 0.0


@inlined
def _open(region: _Region, row: int) -> None:
    """Give a row its first labels, unless it has some."""
    if not region.is_used[LEAVING, row]:
        region.is_used[LEAVING, row] = 1
        for lane in range(u64(region.ticks.shape[1])):
            region.ticks[u64(row), lane] = MOST_TICKS


@inlined
def _relax(ticks: Ints, source: int, target: int, weight: int) -> None:
    """Lower one row's labels to another's plus a weight's time. Two times always fit an int32."""
    time, one, other = np.int32(weight >> MINOR_BITS), u64(source), u64(target)
    for lane in range(u64(ticks.shape[1])):
        ticks[other, lane] = min(ticks[other, lane], np.int32(ticks[one, lane] + time))
