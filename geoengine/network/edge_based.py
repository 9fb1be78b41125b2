"""The edge-based graph: links as vertices and legal turns as arcs, duplicated for history."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geoengine.jit import Bools, Ints, frozen
from geoengine.network import arrays
from geoengine.network.arrays import Graph, Links, Nodes, Shapes, TurnOrigins, Turns
from geoengine.network.ragged import firsts, grouped, owners, ranges
from geoengine.network.restrictions import LinkSequence
from geoengine.network.turns import (
    angles_between,
    costs_between,
    crosses_roundabout,
    either_way,
    road_counts,
)

_BLOCK_TURNS = 100_000  # whose angles are found at once, which bounds the memory


class Constraints(NamedTuple):
    """What the rules leave to one vehicle."""

    is_open: Bools  # by link: at some time
    is_local: Bools  # by link: never open to through traffic
    is_timed: Bools  # by link: closed, or closed to through traffic, at times
    node_open: Bools
    node_local: Bools
    node_timed: Bools
    banned: set[LinkSequence]  # at all times
    timed_bans: Mapping[LinkSequence, list[int]]  # their ids in `Bans`


class _EdgeList(NamedTuple):
    """States and the turns between them, in any order. All are int32."""

    state_link: Ints
    source: Ints
    target: Ints
    base: Ints  # by turn: its id among the possible turns
    timed: Ints  # by turn: an index of the groups of timed bans that it would break; 0 is none

    def take(self, turns: Bools | Ints) -> "_EdgeList":
        return _EdgeList(self.state_link, *(column[turns] for column in self[1:]))


def possible_turns(
    nodes: Nodes,
    links: Links,
    shapes: Shapes,
    blocked: Bools,
    banned: Sequence[LinkSequence],
    *,
    network_type: str,
    drives_left: bool,
) -> Turns:
    """Return every turn, with its cost, but for `blocked` nodes and `banned` pairs of links."""
    n_links = len(links.tail)
    first_out, by_tail = grouped(links.tail, len(nodes.lon))
    choices = np.diff(first_out)[links.head]
    source = np.repeat(np.arange(n_links, dtype=np.int32), choices)
    target = by_tail[ranges(first_out[links.head], choices)]
    keep = (links.twin[source] == target) | ~blocked[links.head[source]]
    pairs = [left * n_links + onto for left, onto in banned]
    keep &= ~np.isin(source * np.int64(n_links) + target, pairs)
    if network_type != "walk":
        keep &= ~crosses_roundabout(nodes, links, shapes, source, target)
    source, target = source[keep], target[keep]
    blocks = (np.array_split(each, len(source) // _BLOCK_TURNS + 1) for each in (source, target))
    angle_deg = np.concatenate(
        [angles_between(links, shapes, *each) for each in zip(*blocks, strict=True)]
    )
    return Turns(
        state_link=np.arange(n_links, dtype=np.int32),
        first_copy=np.full(n_links + 1, n_links, np.int32),
        first_turn=firsts(np.bincount(source, minlength=n_links)),
        to_state=target,
        angle_deg=angle_deg,
        cost_s=costs_between(nodes, links, source, target, angle_deg, network_type, drives_left),
        component=np.zeros(n_links, np.int32),
    )


def legal_turns(graph: Graph, constraints: Constraints) -> tuple[Turns, TurnOrigins]:
    """Return one vehicle's edge-based graph, and where each of its turns comes from."""
    links, n_links = graph.links, len(graph.links.tail)
    edges, groups = _obey_bans(_open_turns(graph, constraints), constraints)
    is_open = constraints.is_open[edges.state_link]
    component = _components(edges, is_open)
    link_component = np.full(n_links, len(component), np.int32)
    np.minimum.at(link_component, edges.state_link, component)

    left, onto = edges.state_link[edges.source], edges.state_link[edges.target]
    gated = constraints.node_local[links.head[left]] & (links.twin[left] != onto)
    public = is_open & ~constraints.is_local[edges.state_link]
    edges = _in_order(_forbid_through_traffic(edges, public, gated, component), n_links)

    turns = Turns(
        state_link=edges.state_link,
        first_copy=n_links + firsts(np.bincount(edges.state_link[n_links:], minlength=n_links)),
        first_turn=firsts(np.bincount(edges.source, minlength=len(edges.state_link))),
        to_state=edges.target,
        angle_deg=graph.turns.angle_deg[edges.base],
        cost_s=graph.turns.cost_s[edges.base],
        component=link_component,
    )
    timed = [
        (turn, ban) for turn in np.flatnonzero(edges.timed) for ban in groups[edges.timed[turn]]
    ]
    timed_turn, timed_ban = np.array(timed, np.int32).reshape(-1, 2).T
    return frozen(turns), frozen(TurnOrigins(edges.base, timed_turn, timed_ban))


def _open_turns(graph: Graph, constraints: Constraints) -> _EdgeList:
    """Keep the turns between open links, but not through a barrier.

    A U-turn needs a junction, a turning circle, or a place from which no public road leads on.
    """
    nodes, links, n_links = graph.nodes, graph.links, len(graph.links.tail)
    source, target = owners(graph.turns.first_turn), graph.turns.to_state
    is_open, is_local = constraints.is_open, constraints.is_local
    node, u_turn = links.head[source], links.twin[source] == target
    onward = ~u_turn & constraints.node_open[node] & is_open[target]

    doubtful = (is_local[target] & ~is_local[source]) | constraints.is_timed[target]
    doubtful |= (constraints.node_local | constraints.node_timed)[node]
    leads_on = np.bincount(source, onward & ~doubtful, n_links) > 0
    has_room = road_counts(nodes, links, either_way(links, is_open)) > 2
    has_room |= nodes.control & arrays.TURNING_PLACE > 0
    keep = is_open[source] & (
        onward | (u_turn & is_open[target] & (has_room[node] | ~leads_on[source]))
    )
    base = np.flatnonzero(keep).astype(np.int32)
    return _EdgeList(graph.turns.state_link, source[keep], target[keep], base, np.zeros_like(base))


def _obey_bans(edges: _EdgeList, constraints: Constraints) -> tuple[_EdgeList, list[list[int]]]:
    """Remove banned sequences, with one state for each start of one that is two links or more.

    The last turn of a timed ban stays, and is marked. Also return the groups that marks index.
    """
    n_links, banned, timed = len(edges.state_link), constraints.banned, constraints.timed_bans
    starts = sorted({path[:size] for path in (*banned, *timed) for size in range(1, len(path))})
    longer = [start for start in starts if len(start) > 1]
    state_of = {start: n_links + index for index, start in enumerate(longer)}
    first_turn = firsts(np.bincount(edges.source, minlength=n_links))

    added, groups = [], [list[int]()]
    for start in starts:
        for turn in range(first_turn[start[-1]], first_turn[start[-1] + 1]):
            link = int(edges.target[turn])
            endings = [(*start[skip:], link) for skip in range(len(start))]
            if banned.isdisjoint(endings):
                target = next((state_of[end] for end in endings if end in state_of), link)
                if broken := [ban for end in endings for ban in timed.get(end, ())]:
                    groups.append(broken)
                mark = len(groups) - 1 if broken else 0
                added.append((state_of.get(start, start[0]), target, edges.base[turn], mark))

    untouched = edges.take(~np.isin(edges.source, [start[0] for start in starts]))
    state_link = np.append(edges.state_link, np.array([start[-1] for start in longer], np.int32))
    columns = np.array(added, np.int32).reshape(-1, 4).T
    return _EdgeList(state_link, *map(np.append, untouched[1:], columns)), groups


def _components(edges: _EdgeList, counted: Bools) -> Ints:
    """Return each state's strongly connected component, by falling number of `counted` states."""
    size = len(edges.state_link)
    arcs = coo_array((np.ones(len(edges.source)), (edges.source, edges.target)), (size, size))
    _, label = connected_components(arcs, connection="strong")
    by_size = np.argsort(-np.bincount(label, counted), kind="stable")
    return np.argsort(by_size)[label].astype(np.int32)


def _forbid_through_traffic(
    edges: _EdgeList, public: Bools, gated: Bools, component: Ints
) -> _EdgeList:
    """Let a route use private roads, and turns through private gates, only at its start and end.

    A component's *core* is its largest part that `public` states alone connect. The rest lies on or
    behind private roads, and gets a second state, "entered from the core", with no turn back.
    A penalty would do the same, but would end up in the route's duration.
    """
    state_link, source, target = edges[:3]
    public_part = _components(edges.take(public[source] & public[target] & ~gated), public)
    largest = np.full(component.max() + 1, len(state_link))
    np.minimum.at(largest, component[public], public_part[public])
    core = public_part == largest[component]
    behind = ~core & (largest[component] < len(state_link))

    entered = np.where(behind, len(state_link) + np.cumsum(behind) - 1, np.arange(len(behind)))
    entered = entered.astype(np.int32)
    same = component[source] == component[target]
    first = edges._replace(target=np.where(same & core[source], entered[target], target))
    second = edges._replace(source=entered[source], target=np.where(same, entered[target], target))
    first = first.take(~(gated & same & core[source] & core[target]))
    second = second.take(behind[source] & ~(same & core[target]))
    return _EdgeList(
        np.append(state_link, state_link[behind]), *map(np.append, first[1:], second[1:])
    )


def _in_order(edges: _EdgeList, n_links: int) -> _EdgeList:
    """Sort the extra states by link, and the turns by state."""
    copies = n_links + np.argsort(edges.state_link[n_links:], kind="stable")
    old = np.append(np.arange(n_links), copies)
    new = np.argsort(old).astype(np.int32)
    source, target = new[edges.source], new[edges.target]
    edges = _EdgeList(edges.state_link[old], source, target, *edges[3:])
    return edges.take(np.argsort(source.astype(np.int64) * len(old) + target))
