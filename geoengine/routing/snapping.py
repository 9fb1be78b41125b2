"""Snapping: from a position to the states where a search starts or ends.

Each place is snapped alone, so no answer depends on what else is in a batch.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen, inlined, kernel
from geoengine.jit.intrinsics import i64
from geoengine.network.arrays import (
    NONE,
    ROAD_CLASSES,
    TUNNEL,
    Graph,
    Hierarchy,
    Shapes,
    Tree,
    Turns,
)
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.nearest import Found, links_near, new_found
from geoengine.network.ragged import grouped
from geoengine.network.reach import OPEN

# Columns of a request. SIDE is 1 to have the place on the car's right, -1 on its left, else 0.
# BEARING is NaN for any. NEED holds the reach bits to prefer.
LON, LAT, RADIUS, BEARING, BEARING_RANGE, SIDE, NEED = range(7)
# Columns of a spot, after LON and LAT. LINK is NONE off the network, and NODE between nodes.
LINK, OFFSET, DISTANCE, NODE = range(2, 6)

AT_NODE_M = 0.2  # more than six decimal places of a degree can miss by
_ON_THE_LINE_M = 0.5  # nearer than this to a road, a place is on neither side
_NO_ROAD, _CUT_OFF, _APART, _GOOD = range(4)  # how well a road suits a place
_FIRST_RADIUS_M = 30.0
_MOST_BY_BEARING = 1024  # nearest roads that are tried for a bearing, which perhaps none has
_HALF_THE_EARTH_M = 2e7


class SnapIndex(NamedTuple):
    """What snapping needs to know of links."""

    twin: Ints
    length_m: Floats
    joins_m: Floats  # from how far it suits: a tunnel only from its line, a ferry not even then
    node: Ints  # int32 (2, links): the node that a link is LEAVING, and the one it is ENTERING
    first_at: Ints  # int32 (2, nodes + 1): the links LEAVING and ENTERING each node
    link_at: Ints  # int32 (2, links)
    first_copy: Ints
    rank: Ints
    reach: Ints


class Endpoints(NamedTuple):
    """For each place, the states that a route may start in, or those that it may end in.

    Between nodes these are the road's open directions. At a node they are all the links that
    leave it, or all that enter it, so that no turn is charged there.
    """

    first: Ints  # int64 by place
    rank: Ints  # int32
    link: Ints  # int32
    share: Floats  # float64: how far along the link the place is, from 0 to 1


def snap_index(graph: Graph, turns: Turns, hierarchy: Hierarchy) -> SnapIndex:
    """List the links at each node, and the states of each link in one edge-based graph."""
    links, node = graph.links, np.stack([graph.links.tail, graph.links.head])
    first_at, link_at = zip(*(grouped(ends, len(graph.nodes.lon)) for ends in node), strict=True)
    is_ferry, is_tunnel = links.road_class == ROAD_CLASSES.index("ferry"), links.flags & TUNNEL > 0
    return frozen(
        SnapIndex(
            twin=links.twin,
            length_m=links.length_m,
            joins_m=np.select([is_ferry, is_tunnel], [-1, _ON_THE_LINE_M], np.inf).astype(
                np.float32
            ),
            node=node,
            first_at=np.stack(first_at),
            link_at=np.stack(link_at),
            first_copy=turns.first_copy,
            rank=hierarchy.rank,
            reach=hierarchy.reach,
        )
    )


@kernel
def snap(
    tree: Tree, shapes: Shapes, roads: SnapIndex, requests: Floats, sides: Ints
) -> tuple[Floats, Ints, Ints, Ints, Floats]:
    """Return a spot for each request, then the fields of their `Endpoints`.

    `sides` says whether each place is one that routes are LEAVING or ENTERING. The road is the
    nearest of those that suit best.
    """
    spots = np.empty((len(requests), 6))
    directions = np.empty((len(requests), 2), np.int32)
    nearest = new_found(i64(1))
    for place in range(len(requests)):
        for column in range(6):
            spots[place, column] = np.nan
        spots[place, LINK] = spots[place, NODE] = directions[place, 0] = directions[place, 1] = NONE
        farthest_m = min(requests[place, RADIUS], _HALF_THE_EARTH_M)
        radius_m, found, fit = min(_FIRST_RADIUS_M, farthest_m), nearest, i64(_NO_ROAD)
        while abs(requests[place, LAT]) <= 90 and abs(requests[place, LON]) <= 540:
            lon, lat = requests[place, LON], requests[place, LAT]
            count = links_near(tree, shapes, lon, lat, radius_m, found)
            fit = _choose(
                roads, found, count, requests[place], fit, spots[place], directions[place]
            )
            if fit == _GOOD:
                break
            if count >= _MOST_BY_BEARING and not math.isnan(requests[place, BEARING]):
                break
            if count == len(found.link):
                found = new_found(4 * count)
            elif radius_m < farthest_m:
                radius_m = min(4 * radius_m, farthest_m)
            else:
                break

    first = np.empty(len(requests) + 1, np.int64)
    rank = link = np.empty(0, np.int32)
    share = np.empty(0)
    for counting in (True, False):
        _list_endpoints(roads, spots, directions, sides, Endpoints(first, rank, link, share))
        if counting:
            rank, link = np.empty(first[-1], np.int32), np.empty(first[-1], np.int32)
            share = np.empty(first[-1])
    return spots, first, rank, link, share


@inlined
def _choose(
    roads: SnapIndex, found: Found, count: int, request: Floats, best: int, spot: Floats,
    directions: Ints,
) -> int:  # fmt: skip
    """Take the nearest road found that suits better than the `best` so far, and return how well."""
    need = int(request[NEED]) | OPEN
    for row in range(count):
        link, twin = found.link[row], roads.twin[found.link[row]]
        bearing = math.degrees(math.atan2(found.east[row], found.north[row]))
        off_course = abs((bearing - request[BEARING] + 180) % 360 - 180)
        along = roads.reach[link] * (not off_course > request[BEARING_RANGE])
        against = (
            (twin != NONE) * roads.reach[twin] * (not 180 - off_course > request[BEARING_RANGE])
        )
        sided = along and against and request[SIDE] != 0 and found.distance_m[row] > _ON_THE_LINE_M
        if sided:
            east = (request[LON] - found.lon[row]) * math.cos(math.radians(request[LAT]))
            right = east * found.north[row] - (request[LAT] - found.lat[row]) * found.east[row]
            along, against = (along, 0) if right * request[SIDE] > 0 else (0, against)

        fit = _CUT_OFF if along | against else _NO_ROAD
        if along & need == need or against & need == need:
            fit = _APART if found.distance_m[row] > roads.joins_m[link] else _GOOD
        if fit > best:
            best = fit
            offset_m, left_m = found.offset_m[row], roads.length_m[link] - found.offset_m[row]
            directions[0], directions[1] = link if along else NONE, twin if against else NONE
            spot[LON], spot[LAT], spot[DISTANCE] = (
                found.lon[row],
                found.lat[row],
                found.distance_m[row],
            )
            spot[LINK], spot[OFFSET] = (link, offset_m) if along else (twin, left_m)
            at_node = min(offset_m, left_m) <= AT_NODE_M and not sided and math.isnan(off_course)
            spot[NODE] = roads.node[int(left_m < offset_m), link] if at_node else NONE
        if best == _GOOD:
            break
    return best


@inlined
def _list_endpoints(
    roads: SnapIndex, spots: Floats, directions: Ints, sides: Ints, out: Endpoints
) -> None:
    """Fill in the endpoints of every spot. Where `out` has no room, only count them."""
    size = out.first[0] = 0
    for place in range(len(spots)):
        side, node, named = sides[place], int(spots[place, NODE]), int(spots[place, LINK])
        start, stop = 0, 2
        if node != NONE:
            start, stop = roads.first_at[side, node], roads.first_at[side, node + 1]
        for row in range(start, stop):
            link = directions[place, row] if node == NONE else roads.link_at[side, row]
            if link == NONE or not roads.reach[link]:
                continue
            share = 0.0 if side == LEAVING else 1.0
            if node == NONE:
                share = min(max(spots[place, OFFSET] / roads.length_m[named], 0.0), 1.0)
                share = share if link == named else 1 - share
            copies = roads.first_copy[link + 1] - roads.first_copy[link] if side == ENTERING else 0
            for copy in range(-1, copies):
                if len(out.rank):
                    out.rank[size] = roads.rank[link if copy < 0 else roads.first_copy[link] + copy]
                    out.link[size], out.share[size] = link, share
                size += 1
        out.first[place + 1] = size
