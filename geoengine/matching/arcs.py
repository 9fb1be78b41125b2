"""The edge-based graph that the matcher searches: what a vehicle can do, not what it may.

An *arc* is a link, or a one-way link driven the wrong way. Closed roads and banned turns stay
possible, at a price. Arcs that leave one node are neighbours in memory, and nodes follow the
R-tree's order.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints, Records, frozen, inlined
from geoengine.matching.fixes import FASTEST_M_S
from geoengine.matching.parameters import HmmParameters
from geoengine.network import arrays
from geoengine.network.access import Access
from geoengine.network.arrays import NONE, Graph, Tree
from geoengine.network.network import Network
from geoengine.network.ragged import grouped, owners, ranges
from geoengine.network.tree import build_tree
from geoengine.network.turns import end_bearings

# Half a cache line. A *slot* numbers the arcs that leave this one's end.
ARC = np.dtype(
    [
        ("link", np.int32),  # ~link where driven the wrong way
        ("first_onward", np.int32),  # the arc in slot 0
        ("length_m", np.float32),
        ("time_m", np.float32),  # its tagged time, as metres of this map's main roads
        ("lon", np.float32),  # of its end, from `ArcGraph.centre`
        ("lat", np.float32),
        ("n_onward", np.uint8),
        ("back", np.uint8),  # the slot of the same road in the other direction
        ("banned", np.uint8),  # bit i: the turn into slot i is illegal
        ("start_bearing", np.uint8),  # in 256ths of a circle
        ("end_bearing", np.uint8),
        ("kind", np.uint8),
        ("top_kph", np.uint8),  # the most that is plausible on such a road
        ("lanes", np.uint8),
    ],
    align=True,
)
# Bits of `kind`: the price of entering. TIMED ends at a turn that is banned at times, and STATES
# has copies in its vehicle's graph, as what may follow it depends on what came before.
PRICE, TUNNEL, FERRY, TIMED, STATES = 15, 16, 32, 64, 128
TIMED_TURN = np.dtype([("arc", np.int32), ("slot", np.int32), ("schedule", np.int32)])

_MAIN_ROAD_QUANTILE = 0.8
_FERRY_CLASS, _UNTAGGED_CLASS = map(arrays.ROAD_CLASSES.index, ("ferry", "unknown"))
_BOAT_KPH, _UNTAGGED_KPH = 80, 180


class ArcGraph(NamedTuple):
    """The matcher's view of a network, for one vehicle. The arcs' order is the same for all."""

    arc: Records
    of_link: Ints
    timed_turn: Records  # in order of arc
    centre: tuple[float, float]


@inlined
def reverse_of(arc: Records) -> int:
    """Return the arc along the same road in the other direction."""
    return arc.first_onward + arc.back


def build_arcs(network: Network, access: Access, params: HmmParameters) -> ArcGraph:
    """Return a network's arcs, priced for one vehicle."""
    graph = network.graph
    nodes, links = graph.nodes, graph.links
    n_links, one_way = len(links.tail), np.flatnonzero(links.twin == NONE)
    link = np.append(np.arange(n_links), one_way)
    wrong_way = np.arange(len(link)) >= n_links
    reverse = np.append(links.twin, one_way)
    reverse[one_way] = np.flatnonzero(wrong_way)
    head = np.append(links.head, links.tail[one_way])

    rank = _ranks_in_space(graph)
    first_out, order = grouped(rank[head[reverse]], len(rank))
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    west, south, east, north = network.bounds
    centre = ((west + east) / 2, (south + north) / 2)
    start_deg, end_deg = end_bearings(graph.shapes)
    is_ferry, is_tunnel = links.road_class == _FERRY_CLASS, links.flags & arrays.TUNNEL > 0

    arc = np.zeros(len(link), ARC)
    arc["link"] = np.where(wrong_way, ~link, link)
    arc["first_onward"] = first_out[rank[head]]
    arc["n_onward"] = np.minimum(np.diff(first_out)[rank[head]], 255)
    arc["back"] = np.minimum(position[reverse] - arc["first_onward"], 254)
    arc["length_m"], arc["lanes"] = links.length_m[link], links.lanes[link]
    arc["time_m"] = _times_m(graph, access, params)[link]
    arc["top_kph"] = _top_speeds_kph(graph, is_ferry)[link]
    arc["lon"], arc["lat"] = nodes.lon[head] - centre[0], nodes.lat[head] - centre[1]
    arc["start_bearing"] = _in_256ths(np.append(start_deg, end_deg[one_way] + 180))
    arc["end_bearing"] = _in_256ths(np.append(end_deg, start_deg[one_way] + 180))
    price = _prices(graph, access, params)[link] + round(params.wrong_way) * wrong_way
    arc["kind"] = (TUNNEL * is_tunnel + FERRY * is_ferry)[link] + np.minimum(price, PRICE)
    arc["kind"][np.flatnonzero(np.diff(access.turns.first_copy))] |= STATES
    of_link = position[:n_links]
    arc["banned"][:n_links] = _banned_bits(access, arc[:n_links], of_link)
    arc = arc.take(order)
    timed_turn = _timed_turns(access, arc, of_link)
    arc["kind"][timed_turn["arc"]] |= TIMED
    return frozen(ArcGraph(arc, of_link, timed_turn, centre))


def ferry_tree(graph: Graph) -> Tree:
    """Return an R-tree of the ferries alone. Where there is none, it has no link."""
    is_ferry = graph.links.road_class == _FERRY_CLASS
    if not is_ferry.any():
        return graph.tree._replace(link=graph.tree.link[:0])
    twin = np.where(is_ferry, graph.links.twin, 0)  # a link with a lower twin is left out
    return frozen(build_tree(graph.links._replace(twin=twin), graph.shapes))


def _ranks_in_space(graph: Graph) -> Ints:
    along_curve = np.zeros(len(graph.nodes.lon), np.int64)
    for end in (graph.links.head, graph.links.tail):
        along_curve[end[graph.tree.link]] = np.arange(len(graph.tree.link))
    rank = np.empty(len(along_curve), np.int32)
    rank[np.argsort(along_curve)] = np.arange(len(rank))
    return rank


def _times_m(graph: Graph, access: Access, params: HmmParameters) -> Floats:
    links = graph.links
    weights = links.length_m * (access.is_open + 1e-9)
    main_kph = np.quantile(
        links.speed_kph, _MAIN_ROAD_QUANTILE, weights=weights, method="inverted_cdf"
    )
    factor = 1 + params.closed_stretch * (access.restricted | ~access.is_open)
    return links.length_m * np.minimum(main_kph / links.speed_kph, params.slowest) * factor


def _prices(graph: Graph, access: Access, params: HmmParameters) -> Ints:
    """Return what it costs to enter each link. One that any vehicle may use has a turn."""
    is_reserved = np.diff(graph.turns.first_turn[: len(access.is_open) + 1]) > 0
    price = np.where(is_reserved, round(params.reserved), round(params.closed))
    return np.where(access.is_open, 0, price)


def _top_speeds_kph(graph: Graph, is_ferry: Bools) -> Floats:
    least_kph = (graph.links.road_class == _UNTAGGED_CLASS) * _UNTAGGED_KPH + is_ferry * _BOAT_KPH
    return np.clip(1.4 * graph.links.speed_kph + 35, least_kph, 3.6 * FASTEST_M_S).round()


def _banned_bits(access: Access, arc: Records, of_link: Ints) -> Ints:
    """Return the bans after each link. Of a closed link's, nothing is known."""
    turns, n_links = access.turns, len(arc)
    link = owners(turns.first_turn[: n_links + 1])
    slot = of_link[turns.state_link[turns.to_state[: len(link)]]] - arc["first_onward"][link]
    legal = np.bincount(link, np.where(slot < 8, 2.0**slot, 0), n_links)
    return ~legal.astype(np.uint8) * access.is_open


def _timed_turns(access: Access, arc: Records, of_link: Ints) -> Records:
    """Return the turns that are banned at times, and those into roads that are closed at times."""
    rules, turns, reverse = access.timed, access.turns, arc["first_onward"] + arc["back"]
    state = np.searchsorted(turns.first_turn, rules.banned_turn, "right") - 1
    is_plain = state < len(of_link)  # a ban via a way binds only some who come along this link
    banned = [
        of_link[turns.state_link[ids[is_plain]]]
        for ids in (state, turns.to_state[rules.banned_turn])
    ]

    closed = of_link[rules.closed_link]
    start = arc[reverse[closed]]
    counts = start["n_onward"].astype(np.int32)
    source, target = reverse[ranges(start["first_onward"], counts)], closed.repeat(counts)
    schedule, size = rules.closed_schedule.astype(np.int64), len(rules.schedules)
    key = np.int64(size) * closed + schedule
    enters = ~np.isin(np.int64(size) * source + schedule.repeat(counts), key)

    timed = np.empty(is_plain.sum() + enters.sum(), TIMED_TURN)
    timed["arc"] = np.append(banned[0], source[enters])
    timed["slot"] = np.append(banned[1], target[enters]) - arc["first_onward"][timed["arc"]]
    timed["schedule"] = np.append(rules.banned_schedule[is_plain], schedule.repeat(counts)[enters])
    return np.sort(timed[timed["slot"] < 8], order="arc")


def _in_256ths(degrees: Floats) -> Ints:
    return np.rint(degrees * 256 / 360).astype(np.int64) % 256
