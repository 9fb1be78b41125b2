"""The edge-based graph: links as vertices and legal turns as arcs, duplicated for history."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geoengine.jit import Bools, Ints
from geoengine.network import arrays
from geoengine.network.arrays import Links, Nodes, Shapes, Turns
from geoengine.network.ragged import firsts, grouped, ranges
from geoengine.network.restrictions import LinkSequence
from geoengine.network.turns import angles_between, costs_between, road_counts


class _EdgeList(NamedTuple):
    """States and the turns between them, in any order."""

    state_link: Ints
    source: Ints
    target: Ints


def build_turns(
    nodes: Nodes, links: Links, shapes: Shapes, banned: list[LinkSequence], *, drives_left: bool
) -> Turns:
    """Return the graph of legal turns."""
    n_links = len(links.tail)
    edges = _obey_bans(_physical_turns(nodes, links), banned)
    component = _components(edges, np.ones(len(edges.source), bool))
    link_component = np.full(n_links, len(component), np.int32)
    np.minimum.at(link_component, edges.state_link, component)
    restricted = links.flags[edges.state_link] & arrays.RESTRICTED > 0
    edges = _forbid_through_traffic(edges, restricted, component)

    state_link, source, target = _in_order(edges, n_links)
    from_links, to_links = state_link[source], state_link[target]
    angle_deg = angles_between(links, shapes, from_links, to_links)
    return Turns(
        state_link=state_link,
        first_copy=n_links + firsts(np.bincount(state_link[n_links:], minlength=n_links)),
        first_turn=firsts(np.bincount(source, minlength=len(state_link))),
        to_state=target,
        angle_deg=angle_deg,
        cost_s=costs_between(nodes, links, from_links, angle_deg, drives_left=drives_left),
        component=link_component,
    )


def _physical_turns(nodes: Nodes, links: Links) -> _EdgeList:
    """Join each link to those that leave its end, but not through a barrier.

    A U-turn needs a junction, or a place from which no public road leads on.
    """
    n_links = len(links.tail)
    first_out, by_tail = grouped(links.tail, len(nodes.lon))
    choices = np.diff(first_out)[links.head]
    source = np.repeat(np.arange(n_links), choices)
    target = by_tail[ranges(first_out[links.head], choices)]

    u_turn = links.twin[source] == target
    onward = ~u_turn & (nodes.control[links.head[source]] & arrays.BARRIER == 0)
    private = links.flags & arrays.RESTRICTED > 0
    leads_on = np.bincount(source, onward & (private[source] | ~private[target]), n_links) > 0
    may_turn_back = ~leads_on | (road_counts(nodes, links)[links.head] > 2)
    keep = onward | (u_turn & may_turn_back[source])
    return _EdgeList(np.arange(n_links), source[keep], target[keep])


def _obey_bans(edges: _EdgeList, banned: list[LinkSequence]) -> _EdgeList:
    """Remove banned sequences, with one state for each start of one that is two links or more."""
    n_links, forbidden = len(edges.state_link), set(banned)
    starts = sorted({path[:size] for path in banned for size in range(1, len(path))})
    longer = [start for start in starts if len(start) > 1]
    state_of = {start: n_links + index for index, start in enumerate(longer)}
    first_turn = np.searchsorted(edges.source, np.arange(n_links + 1))

    added = []
    for start in starts:
        for link in edges.target[first_turn[start[-1]] : first_turn[start[-1] + 1]].tolist():
            endings = [(*start[skip:], link) for skip in range(len(start))]
            if forbidden.isdisjoint(endings):
                target = next((state_of[end] for end in endings if end in state_of), link)
                added.append((state_of.get(start, start[0]), target))

    source, target = np.array(added, np.int64).reshape(-1, 2).T
    untouched = ~np.isin(edges.source, [start[0] for start in starts])
    return _EdgeList(
        np.append(edges.state_link, np.array([start[-1] for start in longer], np.int64)),
        np.append(edges.source[untouched], source),
        np.append(edges.target[untouched], target),
    )


def _components(edges: _EdgeList, used: Bools) -> Ints:
    """Return each state's strongly connected component over the used turns, largest first."""
    size = len(edges.state_link)
    arcs = coo_array((np.ones(used.sum()), (edges.source[used], edges.target[used])), (size, size))
    _, label = connected_components(arcs, connection="strong")
    return np.argsort(np.argsort(-np.bincount(label), kind="stable"))[label].astype(np.int32)


def _forbid_through_traffic(edges: _EdgeList, restricted: Bools, component: Ints) -> _EdgeList:
    """Let a route use destination-only roads at its start and at its end, and nowhere else.

    A component's *core* is its largest part that public roads alone connect. The rest lies on or
    behind restricted roads, and gets a second state, "entered from the core", with no turn back.
    A penalty would do the same, but would end up in the route's duration.
    """
    state_link, source, target = edges
    public_part = _components(edges, ~restricted[source] & ~restricted[target])
    largest = np.full(component.max() + 1, len(state_link))
    np.minimum.at(largest, component[~restricted], public_part[~restricted])
    core = public_part == largest[component]
    behind = ~core & (largest[component] < len(state_link))

    entered = np.where(behind, len(state_link) + np.cumsum(behind) - 1, np.arange(len(behind)))
    same = component[source] == component[target]
    enters = same & core[source] & behind[target]
    copied = behind[source] & ~(same & core[target])
    return _EdgeList(
        np.append(state_link, state_link[behind]),
        np.append(source, entered[source[copied]]),
        np.append(
            np.where(enters, entered[target], target),
            np.where(same, entered[target], target)[copied],
        ),
    )


def _in_order(edges: _EdgeList, n_links: int) -> _EdgeList:
    """Sort the extra states by link, and the turns by state."""
    copies = n_links + np.argsort(edges.state_link[n_links:], kind="stable")
    old = np.append(np.arange(n_links), copies)
    new = np.argsort(old).astype(np.int32)
    source, target = new[edges.source], new[edges.target]
    order = np.argsort(source.astype(np.int64) * len(old) + target)
    return _EdgeList(edges.state_link[old].astype(np.int32), source[order], target[order])
