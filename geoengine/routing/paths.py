"""A path as searches return it, and the base costs along it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, kernel
from geoengine.network.hierarchy import LEAVING
from geoengine.routing.weights import NEVER, Arcs, part_of


class Path(NamedTuple):
    """Links in driving order, of which the first and the last may be driven in part."""

    weight: int  # time, then distance
    links: Ints  # int32; empty from a place to itself, and where there is no path
    start_share: float  # how far along the first link it starts
    end_share: float  # how far along the last link it ends

    def shares(self) -> Floats:
        """Return how much of each link is driven."""
        shares = np.ones(len(self.links))
        shares[-1:] = self.end_share
        shares[:1] -= self.start_share
        return shares


class PathBatch(NamedTuple):
    """Many paths. Path ``i`` is rows ``first[i]`` to ``first[i + 1]``, and has none if NEVER."""

    weights: Ints  # int64 by path
    first: Ints  # int64 by path
    links: Ints  # int32 by row
    share: Floats  # float64 by row: how much of the link is driven

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "PathBatch":
        """Return paths end to end."""
        first = np.cumsum([0, *(len(path.links) for path in paths)])
        links = np.concatenate([NO_PATH.links, *(path.links for path in paths)])
        driven, share = np.diff(first) > 0, np.ones(len(links))
        share[first[1:][driven] - 1] = np.array([path.end_share for path in paths])[driven]
        share[first[:-1][driven]] -= np.array([path.start_share for path in paths])[driven]
        return cls(np.array([path.weight for path in paths], np.int64), first, links, share)


NO_PATH = Path(NEVER, np.zeros(0, np.int32), 0.0, 0.0)
STAY = NO_PATH._replace(weight=0)


@kernel
def link_weights(arcs: Arcs, rank: int, links: Ints, start_share: float, end_share: float) -> Ints:
    """Return the weight of each link of a path that starts at `rank`, with the turn after it."""
    weights = np.empty(len(links), np.int64)
    for row in range(len(links) - 1):
        arc = arcs.first[LEAVING, rank]
        while arcs.link[arcs.other[LEAVING, arc]] != links[row + 1]:
            arc += 1
        weights[row], rank = arcs.weight[LEAVING, arc], arcs.other[LEAVING, arc]
    weights[-1] = part_of(arcs.link_weight[links[-1]], end_share)
    weights[0] -= part_of(arcs.link_weight[links[0]], start_share)
    return weights
