"""What links, turns and hours share before any trip is seen: the terms of the link model.

Each quantity is a sum of *effects*, and each effect is normal around 0 with a stated spread. A
road that nobody drove keeps the effects of its class, its street and its surroundings.
"""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from geoengine.compiled import Floats, Ints
from geoengine.network import arrays
from geoengine.network.turns import road_counts
from geoengine.routing.costs import DAY_SLOTS, WEEK_SLOTS
from geoengine.traveltime.roads import Roads

if TYPE_CHECKING:
    from geoengine.network.network import Network

import collections, os, json

H0 = {
    "pw": 0.8,
    "own": 0.4,
    "hs": 0.6,
    "tk": 1.7,
    "tc": 1.7,
    "tb": 1.7,
    "tl": 1.7,
    "wall": 1.5,
    "wall1": 1.5,
    "ww": 1.5,
    "ww1": 1.5,
    "we": 1.5,
    "wd": 1.5,
}
H = collections.defaultdict(lambda: 1.0, H0 | json.loads(os.environ.get("TT", "{}")))

_MINOR = arrays.ROAD_CLASSES.index("unclassified")
_TURN_EDGES_DEG = (-135, -50, -20, 20, 50, 135, 179.5)


class Term(NamedTuple):
    """One effect for each distinct combination of `keys`, varying smoothly over `axes`."""

    spread: float
    keys: Sequence[Ints] = ()
    axes: Sequence[Floats] = ()  # in units of the distance between knots


class Terms(NamedTuple):
    """The terms of each learned quantity, all in logarithms."""

    link: list[Term]  # a link's cost over its tagged cost
    turn: list[Term]  # a turn's cost over `starting_turn_s`
    mix: list[Term]  # a link's weight on each curve of the week
    rain: list[Term]  # a link's sensitivity to rain


def road_terms(network: "Network", roads: Roads, passes: Floats, pair_passes: Floats) -> Terms:
    """Return the terms of a network, given how often each link and pair of links was driven."""
    links, link = roads.links, np.arange(len(roads))
    kind, minor = links.road_class, links.road_class >= _MINOR
    road = np.where(links.twin == arrays.NONE, link, np.minimum(link, links.twin))
    street = np.where(links.name == arrays.NONE, -1 - road, links.name)
    east, north = (roads.node_m[links.head] - roads.node_m[links.tail]).T
    heading = np.round(np.arctan2(east, north) / (np.pi / 2)).astype(np.int64) % 4
    busy = _busyness(passes)
    length, speed = np.log(links.length_m.clip(10, 2000)), np.log(links.speed_kph)

    def around(metres: float) -> Floats:
        return roads.link_m.T / metres

    link_terms = [
        Term(1.0),
        Term(0.15 * H["class"], [kind]),
        Term(0.05 * H["tags"], [links.lanes.clip(0, 5)]),
        Term(0.08 * H["tags"], [links.flags]),
        Term(0.05 * H["tags"], [links.twin == arrays.NONE, minor]),
        Term(0.15 * H["speed"], [], [speed * 2]),
        Term(0.1 * H["length"], [], [length]),
        Term(0.1 * H["busy"], [], [busy]),
        Term(0.05 * H["busyk"], [kind], [busy / 2, length / 2]),
        Term(0.1 * H["a4"], [], around(4000)),
        Term(0.1 * H["a1"], [], around(1200)),
        Term(0.1 * H["a3"], [], around(350)),
        Term(0.1 * H["ak"], [kind], around(2500)),
        Term(0.1 * H["street"], [street, kind]),
        Term(0.15 * H["sd"], [street, heading], around(800)),
        Term(0.1 * H["road"], [road]),
        Term(0.2 * H["link"], [link]),
    ]
    mix_terms = [
        Term(0.5 * H["mc"], [kind]),
        Term(0.5 * H["mc"], [], [busy]),
        Term(0.5 * H["ma"], [], around(3000)),
        Term(0.5 * H["ma1"], [], around(800)),
        Term(0.5 * H["mh"], [heading], around(2500)),
        Term(0.5 * H["ms"], [street, heading], around(1500)),
        Term(0.7 * H["ml"], [link]),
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
        Term(0.3 * H["tk"], [bend]),
        Term(0.3 * H["tk"], [arms, signals > 0]),
        Term(0.2 * H["tk"], [bend, arms]),
        Term(0.3 * H["tc"], [kind[left], kind[entered]]),
        Term(0.3 * H["tc"], [rank[left], other[node] // len(roads), arms]),
        Term(0.3 * H["tb"], [], [_busyness(crossing, passes), busy[left] / 2]),
        Term(0.2 * H["tb"], [], [chosen]),
        Term(0.2 * H["tl"], [], [length[left], length[entered]]),
        Term(0.2 * H["ta"], [], roads.node_m[node].T / 2000),
        Term(0.4 * H["tn"], [node]),
        Term(0.4 * H["tf"], [left]),
        Term(0.4 * H["tp"], [np.arange(len(left))]),
    ]
    return Terms(link_terms, turn_terms, mix_terms, rain_terms)


def starting_turn_s(network: "Network", roads: Roads) -> Floats:
    """Return each pair's tagged cost, plus a little so that a free turn can learn a delay."""
    node = roads.links.head[roads.pairs.key // len(roads)]
    is_junction = road_counts(roads.nodes, roads.links)[node] > 2
    tagged_s = network.graph.turns.cost_s[roads.pairs.turn]
    return (tagged_s + np.where(is_junction, 1.5, 0.3)).astype(np.float32)


def design(terms: Sequence[Term], count: int, seen: Ints) -> sparse.csr_array:
    """Return the matrix from unit normal effects to values, with the effects that `seen` have."""
    columns, values, width = [], [], 0
    for term in terms:
        group = np.zeros(count, np.int64)
        for key in term.keys:
            group = group * (int(key.max()) - int(key.min()) + 1) + (key - np.int64(key.min()))
        knots, weights = _knots(group, term.axes)
        used = np.unique(knots[:, seen])
        column = np.searchsorted(used, knots).clip(0, max(len(used) - 1, 0))
        columns.append((column + width).astype(np.int32))
        values.append((term.spread * weights * (used[column] == knots)).astype(np.float32))
        width += len(used)
    column, value = np.concatenate(columns).T, np.concatenate(values).T
    first = np.arange(count + 1) * column.shape[1]
    matrix = sparse.csr_array((value.ravel(), column.ravel(), first), shape=(count, width))
    matrix.eliminate_zeros()
    return matrix


def week_design() -> Floats:
    """Return the matrix from unit normal effects to a smooth curve over the slots of the week."""
    hour = (np.arange(WEEK_SLOTS) + 0.5) * 24 / DAY_SLOTS

    def bumps(width_h: float, spread: float, days: Sequence[int]) -> Floats:
        centres = np.arange(0, 24, width_h) + 24 * np.array(days)[:, None]
        apart = (hour[:, None, None] - centres + 84) % 168 - 84
        return spread * np.exp(-((apart / width_h) ** 2)).sum(1)

    workdays, weekend = range(5), (5, 6)
    blocks = [
        bumps(3, 0.1 * H["wall"], range(7)),
        bumps(1, 0.05 * H["wall1"], range(7)),
        bumps(2, 0.07 * H["ww"], workdays),
        bumps(0.5, 0.04 * H["ww1"], workdays),
        bumps(2, 0.07 * H["we"], weekend),
        *(bumps(3, 0.03 * H["wd"], [day]) for day in range(7)),
    ]
    return np.hstack(blocks).astype(np.float32)


def usual_weeks() -> Floats:
    """Return the log curves that learning starts from: flat, daytime, morning and evening peak."""
    hour = (np.arange(WEEK_SLOTS) + 0.5) * 24 / DAY_SLOTS
    workday, hour = hour < 5 * 24, hour % 24

    def bump(centre_h: float, width_h: float, power: int = 2) -> Floats:
        return np.exp(-(((hour - centre_h) / width_h) ** power))

    day = np.where(workday, bump(14, 7, 6), 0.7 * bump(15.5, 6, 6))
    morning, evening = workday * bump(8.5, 1.2), np.where(workday, 1, 0.3) * bump(17.8, 1.4)
    curves = [0 * day, 0.4 * day, 0.15 * day + 0.5 * morning, 0.15 * day + 0.5 * evening]
    return np.column_stack(curves).astype(np.float32)


def _busyness(passes: Floats, all_passes: Floats | None = None) -> Floats:
    """Return the log of passes over those of a busy link, so that it means the same in any log."""
    all_passes = passes if all_passes is None else all_passes
    return np.log((passes + 2) / (np.average(all_passes, weights=all_passes) + 2)).clip(-6, 2)


def _knots(group: Ints, axes: Sequence[Floats]) -> tuple[Ints, Floats]:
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
