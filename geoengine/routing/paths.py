"""A path as searches return it, and the base costs along it."""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, kernel
from geoengine.network.hierarchy import LEAVING
from geoengine.routing.weights import NEVER, Arcs, part_of


class Path(NamedTuple):
    """Links in driving order, of which the first and the last may be driven in part."""

    key: int  # time, then distance
    links: Ints  # int32; empty from a place to itself, and where there is no path
    start_share: float  # how far along the first link it starts
    end_share: float  # how far along the last link it ends

    def shares(self) -> Floats:
        """Return how much of each link is driven."""
        shares = np.ones(len(self.links))
        shares[-1:] = self.end_share
        shares[:1] -= self.start_share
        return shares


NO_PATH = Path(NEVER, np.zeros(0, np.int32), 0.0, 0.0)
STAY = NO_PATH._replace(key=0)


@kernel
def link_keys(arcs: Arcs, rank: int, links: Ints, start_share: float, end_share: float) -> Ints:
    """Return the key of each link of a path that starts at `rank`, with the turn after it."""
    keys = np.empty(len(links), np.int64)
    for row in range(len(links) - 1):
        arc = arcs.first[LEAVING, rank]
        while arcs.link[arcs.other[LEAVING, arc]] != links[row + 1]:
            arc += 1
        keys[row], rank = arcs.key[LEAVING, arc], arcs.other[LEAVING, arc]
    keys[-1] = part_of(arcs.link_key[links[-1]], end_share)
    keys[0] -= part_of(arcs.link_key[links[0]], start_share)
    return keys
