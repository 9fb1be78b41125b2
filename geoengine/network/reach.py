"""Which links lead to the well-connected part of a network, and which are reached from it."""

import numpy as np

from geoengine.compiled import Bools, Ints
from geoengine.network.arrays import Turns

# Bits of a link's reach. A closed link has none.
OPEN = 1
CAN_LEAVE = 2  # a car here can drive to a well-connected part
CAN_ARRIVE = 4  # a car can drive here from a well-connected part

WELL_CONNECTED_STATES = 1000


def link_reach(turns: Turns, is_open: Bools) -> Ints:
    """Return each link's reach bits (uint8) when only the open links may be driven.

    A strongly connected component is well connected if it is the largest, or has at least
    WELL_CONNECTED_STATES states.
    """
    from scipy import sparse
    from scipy.sparse import csgraph

    count = len(turns.state_link)
    state_open = is_open[turns.state_link]
    usable = state_open[turns.to_state] & np.repeat(state_open, np.diff(turns.first_turn))
    first = np.append(0, np.cumsum(usable))[turns.first_turn].astype(np.int32)
    forward = sparse.csr_array((np.ones(first[-1]), turns.to_state[usable], first), (count, count))
    components, component = csgraph.connected_components(forward, connection="strong")
    size = np.bincount(component, state_open, components)
    member = np.empty(components, np.int64)
    member[component] = np.arange(count)
    seeds = member[size >= min(size.max(), WELL_CONNECTED_STATES)]

    def flood(arcs: sparse.csr_array) -> Bools:
        reached = np.zeros(count, np.bool_)
        reached[seeds] = True
        if size.max() > 1:  # with no cycle anywhere, every open state is a seed already
            for seed in seeds:
                reached[csgraph.breadth_first_order(arcs, seed, return_predecessors=False)] = True
        return reached

    reach = np.where(flood(forward.T.tocsr())[: len(is_open)], OPEN | CAN_LEAVE, OPEN)
    reach[turns.state_link[flood(forward)]] |= CAN_ARRIVE
    return (reach * is_open).astype(np.uint8)
