"""CCH elimination-tree query: an origin and a destination climb the tree until they meet.

`labels` is an int64 array (2, height): the weights from the origin to the ancestor at each depth,
in row LEAVING, and from that ancestor to the destination, in row ENTERING.
"""

import numpy as np

from geoengine.jit import Ints, inlined, kernel, step, subroutine
from geoengine.jit.intrinsics import i64, u32, u64
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.cch.customisation import Metric
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, NEVER, Arcs, part_of


@inlined
def endpoint_weight(arcs: Arcs, endpoints: Endpoints, row: int, side: int) -> int:
    """Return an endpoint's label. An origin's is negative: the start of its link lies behind it."""
    part = part_of(arcs.link_weight[endpoints.link[row]], endpoints.share[row])
    return -part if side == LEAVING else part


@inlined
def seed(
    metric: Metric, arcs: Arcs, endpoints: Endpoints, place: int, side: int, labels: Ints
) -> int:
    """Start one row of `labels` afresh from a place, and return its lowest rank."""
    for depth in range(metric.height):
        labels[side, depth] = NEVER
    lowest = len(metric.parent)
    for row in range(endpoints.first[place], endpoints.first[place + 1]):
        labels[side, metric.rank_depth[endpoints.rank[row]]] = endpoint_weight(
            arcs, endpoints, row, side
        )
        lowest = min(lowest, endpoints.rank[row])
    return lowest


@inlined
def relax(metric: Metric, side: int, rank: int, label: int, labels: Ints) -> None:
    """Offer a rank's label to its ancestors."""
    row, at = u64(side), u64(rank)
    for arc in range(u32(metric.first[row, at]), u32(metric.first[row, at + u64(1)])):
        depth = metric.depth[row, arc]
        labels[row, depth] = min(labels[row, depth], label + metric.weight[row, arc])


@inlined
def climb(metric: Metric, side: int, rank: int, stop: int, labels: Ints) -> int:
    """Relax the ancestors of a rank that are below `stop`, and return the first that is not."""
    while rank < stop:
        label = labels[side, metric.rank_depth[rank]]
        if label < NEVER:
            relax(metric, side, rank, label, labels)
        rank = metric.parent[rank]
    return rank


@inlined
def _meet(metric: Metric, up: int, down: int, labels: Ints) -> tuple[int, int]:
    """Climb from the lowest rank on each side. Return the best weight, and its apex's depth."""
    while up != down:
        up = climb(metric, i64(LEAVING), up, down, labels)
        down = climb(metric, i64(ENTERING), down, up, labels)
    if up == len(metric.parent):
        return NEVER, NONE

    # Among the common ancestors no label will fall below the least of its side so far.
    best, apex, least_there, least_onward = NEVER, NONE, NEVER, NEVER
    for depth in range(metric.rank_depth[up] + 1):
        there, onward = labels[LEAVING, depth], labels[ENTERING, depth]
        least_there, least_onward = min(least_there, there), min(least_onward, onward)
        best = min(best, there + onward + 1 if onward < NEVER else NEVER)
    for depth in range(metric.rank_depth[up], -1, -1):
        there, onward = labels[LEAVING, depth], labels[ENTERING, depth]
        if onward < NEVER and there + onward < best:
            best, apex = there + onward, depth
        if there + least_onward < best and there < NEVER:
            relax(metric, i64(LEAVING), up, there, labels)
        if least_there + onward < best and onward < NEVER:
            relax(metric, i64(ENTERING), up, onward, labels)
        up = metric.parent[up]
    return best, apex


@subroutine
def _search(
    metric: Metric, arcs: Arcs, origins: Endpoints, origin: int, row: int, turn: int,
    destinations: Endpoints, destination: int, labels: Ints,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Search from all of an origin's endpoints, or else from past one `turn` of the endpoint `row`.

    Return the weight, the depth of the apex, and the lowest rank on each side.
    """
    up = seed(metric, arcs, origins, origin, i64(LEAVING), labels)
    down = seed(metric, arcs, destinations, destination, i64(ENTERING), labels)
    if turn != NONE:
        start = labels[LEAVING, metric.rank_depth[origins.rank[row]]]
        for depth in range(metric.height):
            labels[LEAVING, depth] = NEVER
        up = arcs.other[LEAVING, turn]
        labels[LEAVING, metric.rank_depth[up]] = start + arcs.weight[LEAVING, turn]
    weight, apex = _meet(metric, up, down, labels)
    return weight, apex, up, down


@inlined
def same_link_weight(
    arcs: Arcs, origins: Endpoints, row: int, destinations: Endpoints, end: int
) -> int:
    """Return the weight from one endpoint to another ahead on the same link, else NEVER."""
    link = origins.link[row]
    if link != destinations.link[end] or origins.share[row] > destinations.share[end]:
        return NEVER
    weight = arcs.link_weight[link]
    return part_of(weight, destinations.share[end]) - part_of(weight, origins.share[row])


@inlined
def _search_loop(
    metric: Metric, arcs: Arcs, origins: Endpoints, origin: int,
    destinations: Endpoints, destination: int, labels: Ints,
) -> tuple[int, int, int]:  # fmt: skip
    """Try each way out of an origin alone. Return the weight, the endpoint, and its turn or NONE.

    A plain search gives a negative weight when the destination is behind the origin on one link.
    """
    best = (NEVER, i64(NONE), i64(NONE))
    for row in range(origins.first[origin], origins.first[origin + 1]):
        for end in range(destinations.first[destination], destinations.first[destination + 1]):
            weight = same_link_weight(arcs, origins, row, destinations, end)
            best = (weight, row, i64(NONE)) if weight < best[0] else best
        rank = origins.rank[row]
        for turn in range(arcs.first[LEAVING, rank], i64(arcs.first[LEAVING, rank + 1])):
            weight = _search(
                metric, arcs, origins, origin, row, turn, destinations, destination, labels
            )[0]
            best = (weight, row, turn) if weight < best[0] else best
    return best


@kernel
def pair_weights(
    metric: Metric, arcs: Arcs, origins: Endpoints, origin: Ints,
    destinations: Endpoints, destination: Ints,
) -> Ints:  # fmt: skip
    """Return the weight from place ``origin[i]`` to place ``destination[i]``, for each i."""
    labels, weights, none = (
        np.empty((2, metric.height), np.int64),
        np.empty_like(origin),
        i64(NONE),
    )
    for pair in range(len(weights)):
        start, end = origin[pair], destination[pair]
        weight = _search(metric, arcs, origins, start, none, none, destinations, end, labels)[0]
        if weight < 0:
            weight = _search_loop(metric, arcs, origins, start, destinations, end, labels)[0]
        weights[pair] = weight
    return weights


@kernel
def best_path(
    metric: Metric, arcs: Arcs, origins: Endpoints, origin: int,
    destinations: Endpoints, destination: int,
) -> tuple[int, Ints, float, float, Ints]:  # fmt: skip
    """Return the first fields of the best `Path`."""
    labels = np.empty((2, metric.height), np.int64)
    row = turn = i64(NONE)
    weight, apex, up, down = _search(
        metric, arcs, origins, origin, row, turn, destinations, destination, labels
    )
    if weight < 0:
        weight, row, turn = _search_loop(
            metric, arcs, origins, origin, destinations, destination, labels
        )
        apex = NONE
        if turn != NONE:
            _, apex, up, down = _search(
                metric, arcs, origins, origin, row, turn, destinations, destination, labels
            )

    ranks, size = np.empty(1024, np.int32), i64(0)
    if weight >= NEVER:
        return NEVER, ranks[:0], 0.0, 0.0, ranks[:0]
    scratch = np.empty((2, 3 * metric.height + 2), np.int64)
    while True:
        size = i64(row != NONE)
        ranks[0] = origins.rank[row]
        if apex != NONE:
            size = _unpack(metric, labels, apex, up, down, scratch, ranks, size)
        if size <= len(ranks):
            break
        ranks = np.empty(size, np.int32)
    links = np.empty(size, np.int32)
    for at in range(size):
        links[at] = arcs.link[ranks[at]]
    start, end = (
        share_on(origins, origin, i64(links[0])),
        share_on(destinations, destination, i64(links[-1])),
    )
    return weight, links, start, end, ranks[:size]


@step
def share_on(endpoints: Endpoints, place: int, link: int) -> float:
    """Return how far along one of its links a place is."""
    row = endpoints.first[place]
    while endpoints.link[row] != link:
        row += 1
    return endpoints.share[row]


@inlined
def _unpack(
    metric: Metric, labels: Ints, apex: int, up: int, down: int,
    scratch: Ints, ranks: Ints, size: int,
) -> int:  # fmt: skip
    """Append the ranks of the path over an apex, as far as there is room. Return the full size."""
    ancestors, stack = scratch[0], scratch[1]
    descent, _ = _walk_down(metric, i64(ENTERING), labels, apex, down, ancestors, stack)
    for low in range(descent // 2):
        stack[low], stack[descent - 1 - low] = stack[descent - 1 - low], stack[low]
    ascent, start = _walk_down(metric, i64(LEAVING), labels, apex, up, ancestors, stack[descent:])
    ranks[size] = start
    size, top = size + 1, descent + ascent
    while top:
        top -= 1
        halves = stack[top]
        while halves >= 0:
            stack[top] = metric.halves[LEAVING, halves & MINOR_MASK]
            halves = metric.halves[ENTERING, halves >> MINOR_BITS]
            top += 1
        if size < len(ranks):
            ranks[size] = ~halves
        size += 1
    return size


@inlined
def _walk_down(
    metric: Metric, side: int, labels: Ints, apex: int, lowest: int, ancestors: Ints, halves: Ints
) -> tuple[int, int]:
    """List the halves of the arcs that gave the apex its label, from the apex down.

    Return their number, and the rank at which they end.
    """
    rank, bottom = lowest, i64(metric.rank_depth[lowest])
    for depth in range(bottom, apex - 1, -1):
        ancestors[depth], rank = rank, metric.parent[rank]
    count, reached = 0, apex
    for depth in range(apex + 1, bottom + 1):
        if labels[side, depth] < labels[side, reached]:
            rank = ancestors[depth]
            arc, stop = metric.first[side, rank], metric.first[side, rank + 1] - 1
            while arc < stop and metric.depth[side, arc] > reached:
                arc += 1
            if (
                arc <= stop
                and metric.depth[side, arc] == reached
                and labels[side, depth] + metric.weight[side, arc] == labels[side, reached]
            ):
                halves[count] = metric.halves[side, metric.shortcut[side, arc]]
                count, reached = count + 1, depth
    return count, ancestors[reached]
