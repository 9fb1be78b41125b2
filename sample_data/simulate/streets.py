"""The public streets of an OSM extract as directed links, with the turns that a car may take.

The rules are strict, so that any car router accepts the simulated routes: service roads and roads
with an access limit are left out, and a restriction for some hours or vehicles holds for all.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import osmium
import pyproj
import shapely
from numpy.typing import NDArray

# Metres east and north of the middle of the extract.
_PROJECTION = pyproj.Proj(proj="tmerc", lon_0=24.944, lat_0=60.172, ellps="WGS84")
RANKS = {"residential": 1, "unclassified": 1, "tertiary": 2, "secondary": 3, "primary": 4}
_ACCESS_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")


@dataclass(frozen=True)
class Road:
    """What the tags of a way say about one direction of it."""

    way_id: int
    name: str
    rank: int
    lanes: int
    speed_kph: float
    one_way: bool


@dataclass(frozen=True)
class Link:
    """One direction of a street, from one junction to the next."""

    nodes: tuple[int, ...]
    line: shapely.LineString
    road: Road


@dataclass(frozen=True)
class Streets:
    """Links, node positions in metres, signal nodes, and banned turns as triples of nodes."""

    links: list[Link]
    xy: dict[int, tuple[float, float]]
    signals: set[int]
    banned: set[tuple[int, int, int]]

    def allows(self, first: Link, second: Link) -> bool:
        """Say whether a car may go from one link straight into another. U-turns are refused."""
        before, via, after = first.nodes[-2], first.nodes[-1], second.nodes[1]
        joined = via == second.nodes[0] and before != after
        return joined and (before, via, after) not in self.banned

    def distances_m(self, nodes: Sequence[int]) -> NDArray[np.float64]:
        """Give the distance along a path of nodes to each of them."""
        steps = np.diff([self.xy[node] for node in nodes], axis=0)
        return np.concatenate([[0], np.hypot(*steps.T).cumsum()])


Segments = dict[tuple[int, int], Road]


def to_degrees(xy: NDArray[np.float64], *, decimals: int) -> dict[str, NDArray[np.float64]]:
    """Turn positions in metres into `lon` and `lat` in WGS84."""
    lon, lat = np.round(_PROJECTION(*xy.T, inverse=True), decimals)
    return {"lon": lon, "lat": lat}


def read_streets(path: Path) -> Streets:
    """Read an extract whose ways may be cut off at its edge."""
    xy: dict[int, tuple[float, float]] = {}
    signals = set()
    segments: Segments = {}
    banned = set()
    for item in osmium.FileProcessor(path):
        if isinstance(item, osmium.osm.Node):
            if "barrier" not in item.tags:
                xy[item.id] = _PROJECTION(item.lon, item.lat)
            if item.tags.get("highway") == "traffic_signals":
                signals.add(item.id)
        elif isinstance(item, osmium.osm.Way):
            segments |= {pair: road for pair, road in _segments(item) if xy.keys() >= set(pair)}
        elif isinstance(item, osmium.osm.Relation) and "restriction" in item.tags:
            banned |= _banned_turns(item, segments)
    return Streets(_join_segments(segments, xy), xy, signals, banned)


def _segments(way: osmium.osm.Way) -> list[tuple[tuple[int, int], Road]]:
    tags = dict(way.tags)
    rank = RANKS.get(tags.get("highway", "").removesuffix("_link"))
    access = next((tags[key] for key in _ACCESS_KEYS if key in tags), "yes")
    if rank is None or access != "yes":
        return []
    one_way = tags.get("oneway") == "yes"
    nodes = [node.ref for node in way.nodes]
    directions = {"forward": nodes} if one_way else {"forward": nodes, "backward": nodes[::-1]}
    found = []
    for direction, ordered in directions.items():
        even_share = max(1, int(tags.get("lanes", 1)) // len(directions))
        lanes = int(tags.get(f"lanes:{direction}", even_share))
        speed_kph = float(tags.get(f"maxspeed:{direction}", tags.get("maxspeed", 30)))
        road = Road(way.id, tags.get("name", ""), rank, lanes, speed_kph, one_way)
        found += [(pair, road) for pair in pairwise(ordered)]
    return found


def _banned_turns(relation: osmium.osm.Relation, segments: Segments) -> set[tuple[int, int, int]]:
    """Expand a restriction. All of those in the Helsinki extract go via a node."""
    member = {item.role: item.ref for item in relation.members}
    via = member["via"]
    only = relation.tags["restriction"].startswith("only_")
    befores = [a for (a, b), road in segments.items() if b == via and road.way_id == member["from"]]
    afters = [
        b for (a, b), road in segments.items() if a == via and (road.way_id == member["to"]) != only
    ]
    return {(before, via, after) for before in befores for after in afters}


def _join_segments(segments: Segments, xy: dict[int, tuple[float, float]]) -> list[Link]:
    """Chain segments through every node at which the street merely goes on."""
    ahead, behind = defaultdict(set), defaultdict(set)
    for start, end in segments:
        ahead[start].add(end)
        behind[end].add(start)

    def goes_on(node: int) -> bool:
        return len(ahead[node] | behind[node]) == 2 and len(ahead[node]) == len(behind[node])

    links = []
    for first in sorted(pair for pair in segments if not goes_on(pair[0])):
        nodes = list(first)
        while goes_on(nodes[-1]):
            nodes += ahead[nodes[-1]] - {nodes[-2]}
        metres: Counter[Road] = Counter()
        for start, end in pairwise(nodes):
            metres[segments[start, end]] += np.hypot(*np.subtract(xy[start], xy[end]))
        line = shapely.LineString([xy[node] for node in nodes])
        links.append(Link(tuple(nodes), line, metres.most_common(1)[0][0]))
    return links
