"""What a model keeps of its network, so that it can time paths with no network at hand."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.network.arrays import NONE, Links, Nodes
from geoengine.network.ragged import owners
from geoengine.traveltime.spread import novelty_at

if TYPE_CHECKING:
    from geoengine.network.network import Network


class LinkPairs(NamedTuple):
    """The distinct pairs of links that legal turns join. All turns of a pair cost the same."""

    key: Ints  # int64, rising: the link left, times the number of links, plus the link entered
    turn: Ints  # int32 by pair: one of its turns
    of_turn: Ints  # int32 by turn: its pair


@dataclass(frozen=True, eq=False)
class RoadTables:
    """A network's nodes, links and pairs of links, without its shapes and indexes."""

    nodes: Nodes
    links: Links
    pairs: LinkPairs
    timezone: str
    fingerprint: str

    @classmethod
    def of(cls, network: "Network") -> "RoadTables":
        """Take the roads of a network."""
        nodes, links, turns = network.graph.nodes, network.graph.links, network.graph.turns
        left = turns.state_link[owners(turns.first_turn)].astype(np.int64)
        keys = left * len(links.tail) + turns.state_link[turns.to_state]
        key, turn, of_turn = np.unique(keys, return_index=True, return_inverse=True)
        pairs = frozen(LinkPairs(key, turn.astype(np.int32), of_turn.astype(np.int32)))
        return cls(nodes, links, pairs, network.timezone, network.fingerprint)

    @property
    def graph(self) -> "RoadTables":
        """Itself: ``graph.nodes`` and ``graph.links`` then read as they do on a network."""
        return self

    def __len__(self) -> int:
        return len(self.links.tail)

    def pair_of(self, left: Ints, entered: Ints) -> Ints:
        """Return the pair that each two links form, or NONE where no legal turn joins them."""
        if not len(self.pairs.key):
            return np.full(len(left), NONE)
        keys = left.astype(np.int64) * len(self) + entered
        pair = np.minimum(np.searchsorted(self.pairs.key, keys), len(self.pairs.key) - 1)
        return np.where(self.pairs.key[pair] == keys, pair, NONE)

    def to_metres(self, lon: Floats, lat: Floats) -> Floats:
        """Return metres east and north of the map's corner: good for areas, not for lengths."""
        east = (lon - self.nodes.lon.min()) * np.cos(np.radians(self.nodes.lat.mean()))
        return np.column_stack([east, lat - self.nodes.lat.min()]) * DEGREE_M

    def cells(self, size_m: float, shift: float = 0.0) -> Ints:
        """Return each link's square of a grid, with the squares that hold links numbered from 0."""
        east, north = (self.link_m / size_m + shift).astype(np.int64).T
        return np.unique(east << 32 | north, return_inverse=True)[1]

    def novelty(self, is_driven: Bools) -> Floats:
        """Return each node's novelty, given the links that were driven. See `novelty_at`."""
        from scipy.spatial import KDTree

        seen = np.union1d(self.links.tail[is_driven], self.links.head[is_driven])
        if not len(seen):  # the ranges of so small a model are wide everywhere
            return np.zeros(len(self.node_m), np.float32)
        return novelty_at(KDTree(self.node_m[seen]).query(self.node_m)[0])

    @cached_property
    def node_m(self) -> Floats:
        """Each node's position, by `to_metres`."""
        return self.to_metres(self.nodes.lon, self.nodes.lat)

    @cached_property
    def link_m(self) -> Floats:
        """The point midway between each link's ends, by `to_metres`."""
        return (self.node_m[self.links.tail] + self.node_m[self.links.head]) / 2
