"""A path as searches return it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints
from geoengine.routing.weights import NEVER


class Path(NamedTuple):
    """Links in driving order, of which the first and the last may be driven in part."""

    weight: int  # time, then distance
    links: Ints  # int32; empty from a place to itself, and where there is no path
    start_share: float  # how far along the first link it starts
    end_share: float  # how far along the last link it ends
    ranks: Ints  # int32: the state of each link
    wait_s: float = 0.0  # at roads that are closed when it gets there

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
    waits_s: Floats  # by path

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "PathBatch":
        """Return paths end to end."""
        first = np.cumsum([0, *(len(path.links) for path in paths)])
        links = np.concatenate([NO_PATH.links, *(path.links for path in paths)])
        driven, share = np.diff(first) > 0, np.ones(len(links))
        share[first[1:][driven] - 1] = np.array([path.end_share for path in paths])[driven]
        share[first[:-1][driven]] -= np.array([path.start_share for path in paths])[driven]
        weights = np.array([path.weight for path in paths], np.int64)
        return cls(weights, first, links, share, np.array([path.wait_s for path in paths], float))


NO_PATH = Path(NEVER, np.zeros(0, np.int32), 0.0, 0.0, np.zeros(0, np.int32))
STAY = NO_PATH._replace(weight=0)
