"""Distance-decay interpolation of detectors' factors along the roads, by bounded Dijkstra."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, kernel
from geoengine.network.arrays import Graph, Links
from geoengine.network.ragged import grouped

_REACH_M, _REACH_KPH = 50.0, 30.0  # a factor holds further on a faster road
_REACHES = 4  # beyond so many, a detector has no say
_PRIOR_WEIGHT = 0.35  # of a link running as usual, against a detector's own 1


class _Direction(NamedTuple):
    """The links by the node at which a walk, with the traffic or against it, enters them."""

    first: Ints
    link: Ints
    far_end: Ints  # by link


def spread(excess: Floats, link: Ints, offset_m: Floats, graph: Graph) -> tuple[Floats, Floats]:
    """Return each link's factor, the detectors' mean by nearness, and a weight from 0 to 1."""
    links, reported = graph.links, (link >= 0) & ~np.isnan(excess)
    ahead = _Direction(*grouped(links.tail, len(graph.nodes.lon)), links.head)
    behind = _Direction(*grouped(links.head, len(graph.nodes.lon)), links.tail)
    excess, offset_m = (each[reported].astype(np.float64) for each in (excess, offset_m))
    total, weight = _add_up(links, ahead, behind, link[reported], offset_m, excess)
    return 1 + total / (weight + 1e-12), weight / (weight + _PRIOR_WEIGHT)


@kernel
def _add_up(
    links: Links, ahead: _Direction, behind: _Direction, own: Ints, offset_m: Floats, excess: Floats
) -> tuple[Floats, Floats]:
    total, weight = np.zeros(len(links.tail)), np.zeros(len(links.tail))
    for detector, link in enumerate(own):
        reach_m = _REACH_M * max(links.speed_kph[link] / _REACH_KPH, 1.0) ** 1.5
        away_m, limit_m, at_m = {link: 0.0}, _REACHES * reach_m, offset_m[detector]
        _walk(behind, links.length_m, link, at_m, limit_m, away_m)
        _walk(ahead, links.length_m, link, links.length_m[link] - at_m, limit_m, away_m)
        for other, metres in away_m.items():
            if other != links.twin[link]:  # the other direction is another stream
                weight[other] += math.exp(-metres / reach_m)
                total[other] += math.exp(-metres / reach_m) * excess[detector]
    return total, weight


@kernel
def _walk(
    direction: _Direction,
    length_m: Floats,
    start: int,
    start_m: float,
    limit_m: float,
    away_m: dict[int, float],
) -> None:
    """Lower `away_m` to the distance of each link's middle, for those within the limit."""
    queue, seen = [(start_m, direction.far_end[start])], set(direction.far_end[:0])
    while queue and queue[0][0] < limit_m:
        node_m, node = heapq.heappop(queue)
        if node not in seen:
            seen.add(node)
            for link in direction.link[direction.first[node] : direction.first[node + 1]]:
                if node_m + length_m[link] / 2 < away_m.get(link, limit_m):
                    away_m[link] = node_m + length_m[link] / 2
                heapq.heappush(queue, (node_m + length_m[link], direction.far_end[link]))
