"""Customisable contraction hierarchy (CCH): the order and the metric-independent contraction.

States are *ranked* by nested dissection. Contracting them in that order joins each state's higher
neighbours to one another, and its lowest such neighbour is its parent in the *elimination tree*.
Every higher neighbour is an ancestor, so it is named by its *depth* in the tree, and a search
needs only one label for each depth.

Ranks are a postorder. All states of the open roads at a node lie on one path to the root.
"""

import numpy as np

from geoengine.jit import Bools, Ints, frozen, kernel
from geoengine.network.arrays import NONE, Graph, Hierarchy, Links, Turns
from geoengine.network.reach import link_reach

LEAVING, ENTERING = 0, 1  # the two rows of arrays that hold each turn from both of its ends

_DEAD_END_ROUNDS = 6
_TYPES = "int32 int32 int32 uint16 int64 uint16 int32 int32 int32 uint8"  # of Hierarchy's fields


def build_hierarchy(
    links: Links, turns: Turns, is_open: Bools, order: Ints | None, turn_ids: Ints
) -> Hierarchy:
    """Order and contract an edge-based graph. The same graph always gives the same hierarchy.

    `order` is each link's place in a nested dissection, such as another hierarchy's first ranks,
    or None to find one. `turn_ids` gives each turn the id that its cost goes by.
    """
    order = _dissect(links, turns, is_open) if order is None else order
    states = np.argsort(order[turns.state_link], kind="stable")
    parent, _, _ = _contract(_lowest_neighbours(links, turns.state_link[states], is_open))
    states[_postorder(parent)] = states.copy()
    link = turns.state_link[states]
    parent, first_up, up = _contract(_lowest_neighbours(links, link, is_open))
    depth = _depths(parent)

    rank = np.argsort(states).astype(np.int32)
    ends = np.stack([np.repeat(rank, np.diff(turns.first_turn)), rank[turns.to_state]])
    turn = np.argsort(ends, axis=1, kind="stable")
    first_turn = [np.cumsum(np.bincount(end + 1, minlength=len(rank) + 1)) for end in ends]
    hierarchy = frozen(
        Hierarchy(
            rank=rank,
            link=link,
            parent=parent,
            depth=depth,
            first_up=first_up,
            up_depth=depth[up],
            first_turn=np.array(first_turn, np.int32),
            turn=turn_ids[turn].astype(np.int32),
            other=np.take_along_axis(ends[::-1], turn, axis=1),
            reach=np.zeros(0, np.uint8),
        )
    )
    return frozen(hierarchy._replace(reach=link_reach(hierarchy, is_open)))


def check_hierarchy(hierarchy: Hierarchy, graph: Graph) -> None:
    """Raise ValueError if a loaded hierarchy would send a search outside its arrays."""
    rank, link, parent, depth, first_up, up_depth, first_turn, turn, other, reach = hierarchy
    states, turns = len(graph.legal.state_link), len(graph.legal.to_state)

    def require(holds: object, what: str) -> None:
        if not holds:
            raise ValueError(f"the hierarchy's {what} do not fit the graph")

    def within(array: Ints, shape: tuple[int, ...], stop: int) -> bool:
        return array.shape == shape and bool(((array >= 0) & (array < stop)).all())

    def spans(first: Ints, stop: int) -> bool:
        return within(first, (states + 1,), stop + 1) and bool((np.diff(first) >= 0).all())

    require([array.dtype.name for array in hierarchy] == _TYPES.split(), "types")
    require(within(rank, (states,), states) and link.shape == (states,), "ranks")
    require((link[rank] == graph.legal.state_link).all(), "links")
    require(within(parent, (states,), states + 1) and (parent > np.arange(states)).all(), "parents")
    require(np.array_equal(depth, np.append(depth.astype(int), -1)[parent] + 1), "depths")
    require(spans(first_up, len(up_depth)), "shortcuts")
    require((up_depth < np.repeat(depth, np.diff(first_up))).all(), "shortcuts")
    require(len(first_turn) == 2 and all(spans(first, turns) for first in first_turn), "turns")
    require(within(turn, (2, turns), len(graph.turns.to_state)), "turns")
    require(within(other, (2, turns), states), "turns")
    require(reach.shape == graph.links.tail.shape, "links")


def _dissect(links: Links, turns: Turns, is_open: Bools) -> Ints:
    """Return each link's place in a nested-dissection order of the roads. Twins share one.

    Closed roads come first, then dead ends from their tips inwards: neither adds a shortcut.
    """
    ids = np.arange(len(links.tail))
    lower_twin = np.where(links.twin == NONE, ids, np.minimum(ids, links.twin))
    states = np.bincount(lower_twin[turns.state_link], is_open[turns.state_link], len(ids))
    rest, dead_ends = np.flatnonzero(states), [np.flatnonzero((lower_twin == ids) & (states == 0))]
    for _ in range(_DEAD_END_ROUNDS):
        ends = np.stack([links.tail[rest], links.head[rest]])
        is_tip = (np.bincount(ends.ravel())[ends] == 1).any(axis=0)
        dead_ends.append(rest[is_tip])
        rest = rest[~is_tip]
    order = np.concatenate(
        [*dead_ends, rest[_metis_order(links, rest, states[rest].astype(np.int64))]]
    )
    place = np.empty_like(ids)
    place[order] = np.arange(len(order))
    return place[lower_twin]


def _metis_order(links: Links, roads: Ints, states: Ints) -> Ints:
    """Return the order in which to contract roads of so many `states`, as positions in `roads`."""
    import pymetis
    from scipy import sparse

    if len(roads) < 3:
        return np.arange(len(roads))
    rows, nodes = np.tile(np.arange(len(roads)), 2), np.append(links.tail[roads], links.head[roads])
    at_node = sparse.csr_array((np.ones(len(rows), np.bool_), (rows, nodes)))
    meeting = at_node @ at_node.T
    meeting.setdiag(False)
    meeting.eliminate_zeros()
    if meeting.nnz == 0:
        return np.arange(len(roads))
    order, _ = pymetis.nested_dissection(
        pymetis.CSRAdjacency(meeting.indptr.astype(np.int64), meeting.indices.astype(np.int64)),
        vweights=states,
        options=pymetis.Options(seed=1),
    )
    return np.asarray(order)


def _lowest_neighbours(links: Links, link: Ints, is_open: Bools) -> Ints:
    """Return, by rank, the lowest rank at each of its two nodes.

    These edges are enough: contracting the lowest state at a node joins all the others there. A
    closed link's states stand alone.
    """
    nodes = np.stack([links.tail[link], links.head[link]], axis=1)
    lowest, rank = (
        np.full(nodes.max() + 1, len(link), np.int32),
        np.arange(len(link), dtype=np.int32),
    )
    joined = is_open[link]
    np.minimum.at(lowest, nodes[joined].ravel(), rank[joined].repeat(2))
    return np.where(joined[:, None], lowest[nodes], rank[:, None])


def _contract(lower: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each rank's parent, and its higher neighbours as (first, ranks)."""
    parent = np.full(len(lower), len(lower), np.int32)
    first = np.zeros(len(lower) + 1, np.int64)
    _add_shortcuts(lower, parent, np.full_like(parent, NONE), first[1:], np.empty(0, np.int32))
    first = np.cumsum(first)
    up = np.empty(first[-1], np.int32)
    _add_shortcuts(lower, parent, np.full_like(parent, NONE), first.copy(), up)
    return parent, first, up


@kernel
def _add_shortcuts(lower: Ints, parent: Ints, joined: Ints, cursor: Ints, up: Ints) -> None:
    """Join each rank to the tree paths from its lower neighbours. An empty `up` only counts."""
    for high in range(len(lower)):
        joined[high] = high
        for end in range(2):
            low = lower[high, end]
            while joined[low] != high:
                joined[low] = high
                if len(up):
                    up[cursor[low]] = high
                cursor[low] += 1
                if parent[low] == len(lower):
                    parent[low] = high
                low = parent[low]


@kernel
def _postorder(parent: Ints) -> Ints:
    """Return new ranks in which each subtree is a run that ends at its root."""
    size, next_free = np.empty(len(parent) + 1, np.int32), np.empty(len(parent) + 1, np.int32)
    size.fill(1)
    for child in range(len(parent)):
        size[parent[child]] += size[child]
    rank, next_free[-1] = np.empty_like(parent), len(parent) - 1
    for child in range(len(parent) - 1, -1, -1):
        rank[child] = next_free[parent[child]]
        next_free[parent[child]] -= size[child]
        next_free[child] = rank[child] - 1
    return rank


def _depths(parent: Ints) -> Ints:
    """Count each rank's ancestors, doubling the distance climbed in every round."""
    root = len(parent)
    above = np.append(parent, root)
    depth = (above != root).astype(np.uint16)
    while (above != root).any():
        depth, above = depth + depth[above], above[above]
    return depth[:root]
