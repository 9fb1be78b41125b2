"""The edge-based graph that the matcher searches: what a vehicle can do, not what it may.

An *arc* is a link, or a one-way link driven the wrong way. Banned turns stay possible, at a
price. ArcGraph that leave one node are neighbours in memory, and nodes follow the R-tree's order.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from geoengine.jit import Floats, Ints, Records, frozen
from geoengine.network import arrays
from geoengine.network.arrays import NONE, Graph
from geoengine.network.network import Network
from geoengine.network.ragged import firsts, owners
from geoengine.network.turns import end_bearings

ARC = np.dtype(
    [
        ("link", np.int32),  # ~link where driven the wrong way
        ("reverse", np.int32),  # the arc along the same road in the other direction
        ("first_onward", np.int32),  # the first arc that leaves its end
        ("length_m", np.float32),
        ("time_m", np.float32),  # its tagged time, as metres of this map's main roads
        ("lon", np.float32),  # of its end, from `ArcGraph.centre`
        ("lat", np.float32),
        ("n_onward", np.uint8),
        ("banned", np.uint8),  # bit i: the turn onto the i-th onward arc is illegal
        ("start_bearing", np.uint8),  # in 256ths of a circle
        ("end_bearing", np.uint8),
    ],
    align=True,
)
FASTEST_M_S = 250 / 3.6
_MAIN_ROAD_QUANTILE = 0.8
_RESTRICTED_FACTOR = 1.5


class ArcGraph(NamedTuple):
    """The matcher's view of a network."""

    arc: Records
    of_link: Ints
    top_speed_m_s: Floats  # by arc: the most that is plausible on such a road
    centre: tuple[float, float]


_BUILT: WeakKeyDictionary[Network, ArcGraph] = WeakKeyDictionary()


def arcs_of(network: Network) -> ArcGraph:
    """Return a network's arcs, which are built once and live as long as it does."""
    if network not in _BUILT:
        _BUILT[network] = _build(network)
    return _BUILT[network]


def _build(network: Network) -> ArcGraph:
    nodes, links = network.graph.nodes, network.graph.links
    n_links, one_way = len(links.tail), np.flatnonzero(links.twin == NONE)
    link = np.append(np.arange(n_links), one_way)
    wrong_way = np.arange(len(link)) >= n_links
    reverse = np.append(links.twin, one_way)
    reverse[one_way] = np.flatnonzero(wrong_way)
    tail, head = (
        np.append(links.tail, links.head[one_way]),
        np.append(links.head, links.tail[one_way]),
    )

    rank = _ranks_in_space(network.graph)
    order = np.argsort(rank[tail], kind="stable")
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    first_out = firsts(np.bincount(rank[tail], minlength=len(rank)))
    west, south, east, north = network.bounds
    centre = ((west + east) / 2, (south + north) / 2)
    start_deg, end_deg = end_bearings(network.graph.shapes)

    arc = np.zeros(len(link), ARC)
    arc["link"] = np.where(wrong_way, ~link, link)
    arc["reverse"] = position[reverse]
    arc["first_onward"] = first_out[rank[head]]
    arc["n_onward"] = np.minimum(np.diff(first_out)[rank[head]], 255)
    arc["length_m"] = links.length_m[link]
    arc["time_m"] = _times_m(network.graph)[link]
    arc["lon"], arc["lat"] = nodes.lon[head] - centre[0], nodes.lat[head] - centre[1]
    arc["start_bearing"] = _in_256ths(np.append(start_deg, end_deg[one_way] + 180))
    arc["end_bearing"] = _in_256ths(np.append(end_deg, start_deg[one_way] + 180))
    arc["banned"][:n_links] = _banned_bits(network.graph, arc[:n_links], position)
    top_m_s = _top_speeds_m_s(network.graph)[link[order]]
    return frozen(ArcGraph(arc[order], position[:n_links], top_m_s, centre))


def _ranks_in_space(graph: Graph) -> Ints:
    along_curve = np.zeros(len(graph.nodes.lon), np.int64)
    for end in (graph.links.head, graph.links.tail):
        along_curve[end[graph.tree.link]] = np.arange(len(graph.tree.link))
    rank = np.empty(len(along_curve), np.int32)
    rank[np.argsort(along_curve)] = np.arange(len(rank))
    return rank


def _times_m(graph: Graph) -> Floats:
    links = graph.links
    main_kph = np.quantile(
        links.speed_kph, _MAIN_ROAD_QUANTILE, weights=links.length_m, method="inverted_cdf"
    )
    private = np.where(links.flags & arrays.RESTRICTED, _RESTRICTED_FACTOR, 1.0)
    return links.length_m * main_kph / links.speed_kph * private


def _top_speeds_m_s(graph: Graph) -> Floats:
    untagged = graph.links.road_class == arrays.ROAD_CLASSES.index("unknown")
    top_kph = np.maximum(1.4 * graph.links.speed_kph + 35, untagged * 180)
    return np.minimum(top_kph / 3.6, FASTEST_M_S).astype(np.float32)


def _banned_bits(graph: Graph, arc: Records, position: Ints) -> Ints:
    turns, n_links = graph.legal, len(arc)
    link = owners(turns.first_turn[: n_links + 1])
    onto = turns.state_link[turns.to_state[: len(link)]]
    slot = position[onto] - arc["first_onward"][link]
    legal = np.bincount(link, np.where(slot < 8, 2.0**slot, 0), n_links)
    return ~legal.astype(np.uint8)


def _in_256ths(degrees: Floats) -> Ints:
    return np.rint(degrees * 256 / 360).astype(np.int64) % 256
