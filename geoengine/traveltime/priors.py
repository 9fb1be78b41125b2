"""The link model's priors: crossed random effects that links, turns and hours share.

Each quantity is a sum of *effects*, and each effect is normal around 0 with a stated spread. A
road that nobody drove keeps the effects of its class, its street and its surroundings.
"""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from geoengine.jit import Bools, Floats, Ints
from geoengine.network import arrays
from geoengine.network.turns import road_counts
from geoengine.traveltime.roads import RoadTables

if TYPE_CHECKING:
    from geoengine.network.network import Network

Numbers = Ints | Floats

_MINOR = arrays.ROAD_CLASSES.index("unclassified")
_TURN_EDGES_DEG = (-135, -50, -20, 20, 50, 135, 179.5)


class Term(NamedTuple):
    """One effect for each distinct combination of `keys`, varying smoothly over `axes`."""

    spread: float
    keys: Sequence[Ints | Bools] = ()
    axes: Sequence[Floats] | Floats = ()  # in units of the distance between knots
    own: bool = False  # whether its effects are those of single roads or junctions
    counted: bool = False  # whether it depends on how often roads were driven

    def at(self, rows: Ints) -> "Term":
        """Return the term of some rows alone."""
        return self._replace(
            keys=[key[rows] for key in self.keys], axes=[axis[rows] for axis in self.axes]
        )


class Terms(NamedTuple):
    """The terms of each learned quantity, all in logarithms."""

    link: list[Term]  # a link's cost over its tagged cost
    turn: list[Term]  # a turn's cost over `starting_turn_s`
    mix: list[Term]  # a link's weight on each curve of the week
    rain: list[Term]  # a link's sensitivity to rain


def road_terms(
    network: "Network", roads: RoadTables, passes: Numbers, pair_passes: Numbers
) -> Terms:
    """Return the terms of a network, given how often each link and pair of links was driven."""
    links, link = roads.links, np.arange(len(roads))
    kind, minor = links.road_class, links.road_class >= _MINOR
    road = np.where(links.twin == arrays.NONE, link, np.minimum(link, links.twin))
    street = np.where(links.name == arrays.NONE, -1 - road, links.name)
    east, north = (roads.node_m[links.head] - roads.node_m[links.tail]).T
    heading = np.round(np.arctan2(east, north) / (np.pi / 2)).astype(np.int64) % 4
    busy = _busyness(passes, passes)
    length, speed = np.log(links.length_m.clip(10, 2000)), np.log(links.speed_kph)

    def around(metres: float) -> Floats:
        return roads.link_m.T / metres

    link_terms = [
        Term(1.0),
        Term(0.15, [kind]),
        Term(0.05, [links.lanes.clip(0, 5)]),
        Term(0.08, [links.flags]),
        Term(0.05, [links.twin == arrays.NONE, minor]),
        Term(0.15, [], [speed * 2]),
        Term(0.1, [], [length]),
        Term(0.1, [], [busy], counted=True),
        Term(0.05, [kind], [busy / 2, length / 2], counted=True),
        Term(0.1, [], around(4000)),
        Term(0.1, [], around(1200)),
        Term(0.1, [], around(350)),
        Term(0.1, [kind], around(2500)),
        Term(0.1, [street, kind]),
        Term(0.15, [street, heading], around(800)),
        Term(0.1, [road], own=True),
        Term(0.2, [link], own=True),
    ]
    mix_terms = [
        Term(0.9, [kind]),
        Term(0.9, [], [busy]),
        Term(0.8, [], around(3000)),
        Term(0.5, [], around(800)),
        Term(0.5, [heading], around(2500)),
        Term(0.5, [street, heading], around(1500)),
        Term(0.7, [link]),
    ]
    rain_terms = [Term(0.3, [kind]), Term(0.3, [], around(1500)), Term(0.5, [link])]

    left, entered = np.divmod(roads.pairs.key, len(roads))
    node, turns = links.head[left], network.graph.turns
    bend = np.digitize(turns.angle_deg[roads.pairs.turn], _TURN_EDGES_DEG)
    arms = road_counts(roads.nodes, links).clip(2, 5)[node]
    signals = (roads.nodes.control[node] & arrays.SIGNALS) | (links.flags[left] & arrays.SIGNAL)
    crossing = np.bincount(links.head, passes, len(roads.nodes.lon))[node] - passes[left]
    chosen = np.log((pair_passes + 0.5) / (passes[left] + 1.5))
    rank = np.minimum(kind // 2, 5)
    other = np.full(len(roads.nodes.lon), 5 * len(roads) + len(roads))
    np.minimum.at(other, links.head, rank.astype(np.int64) * len(roads) + link)
    turn_terms = [
        Term(1.0),
        Term(0.75, [bend]),
        Term(0.75, [arms, signals > 0]),
        Term(0.5, [bend, arms]),
        Term(0.75, [kind[left], kind[entered]]),
        Term(0.75, [rank[left], other[node] // len(roads), arms]),
        Term(0.75, [], [_busyness(crossing, passes), busy[left] / 2], counted=True),
        Term(0.5, [], [chosen], counted=True),
        Term(0.5, [], [length[left], length[entered]]),
        Term(0.2, [], roads.node_m[node].T / 2000),
        Term(0.4, [node], own=True),
        Term(0.4, [left], own=True),
        Term(0.4, [np.arange(len(left))], own=True),
    ]
    return Terms(link_terms, turn_terms, mix_terms, rain_terms)


def starting_turn_s(network: "Network", roads: RoadTables) -> Floats:
    """Return each pair's tagged cost, plus a little so that a free turn can learn a delay."""
    node = roads.links.head[roads.pairs.key // len(roads)]
    is_junction = road_counts(roads.nodes, roads.links)[node] > 2
    tagged_s = network.graph.turns.cost_s[roads.pairs.turn]
    return (tagged_s + np.where(is_junction, 1.5, 0.3)).astype(np.float32)


def design(terms: Sequence[Term], count: int, seen: Ints) -> sparse.csr_array:
    """Return the matrix from unit normal effects to values, with the effects that `seen` have."""
    if not len(seen):
        return sparse.csr_array((count, 1), dtype=np.float32)
    columns, values, width = [], [], 0
    for term in terms:
        group = np.zeros(count, np.int64)
        for key in term.keys:
            group = group * (int(key.max()) - int(key.min()) + 1) + (key - np.int64(key.min()))
        knots, weights = _knots(group, term.axes)
        used = np.unique(knots[:, seen])
        column = np.searchsorted(used, knots).clip(0, len(used) - 1)
        columns.append((column + width).astype(np.int32))
        values.append((term.spread * weights * (used[column] == knots)).astype(np.float32))
        width += len(used)
    column, value = np.concatenate(columns).T, np.concatenate(values).T
    first = np.arange(count + 1) * column.shape[1]
    matrix = sparse.csr_array((value.ravel(), column.ravel(), first), shape=(count, width))
    matrix.eliminate_zeros()
    return matrix


def positive(change: Any) -> Any:
    """Return exp(change) near 0, but growing only linearly, so that effects never compound."""
    change = change.clip(-100, 100)
    return change + (1 + change * change) ** 0.5


def _busyness(passes: Numbers, all_passes: Numbers) -> Floats:
    """Return the log of passes over those of a busy link, so that it means the same in any log."""
    return np.log((passes + 2) / (np.average(all_passes, weights=all_passes) + 2)).clip(-6, 2)


def _knots(group: Ints, axes: Sequence[Floats] | Floats) -> tuple[Ints, Floats]:
    """Return the knots around each row, and its weights on them: (corners, rows) each."""
    knots, weights = [], []
    cells = [np.divmod(axis - axis.min(), 1) for axis in axes]
    for corner in product((0, 1), repeat=len(axes)):
        knot, weight = group, np.ones(len(group))
        for (cell, part), side in zip(cells, corner, strict=True):
            knot = knot * (int(cell.max()) + 2) + cell.astype(np.int64) + side
            weight = weight * (part if side else 1 - part)
        knots.append(knot)
        weights.append(weight)
    return np.array(knots), np.array(weights) / np.linalg.norm(weights, axis=0)
