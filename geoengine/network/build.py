"""Finish a network from its links: time zone, edge-based graph, R-tree and fingerprint."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np

from geoengine.conditions import country
from geoengine.errors import InputError
from geoengine.jit import frozen
from geoengine.network.arrays import Bans, Graph
from geoengine.network.edge_based import build_turns
from geoengine.network.osm import read_osm
from geoengine.network.ragged import firsts
from geoengine.network.restrictions import LinkSequence, banned_sequences
from geoengine.network.tree import build_tree
from geoengine.network.ways import NodeBasedGraph, split_ways
from geoengine.storage import PathLike
from geoengine.tables.moment import zone

Built = tuple[Graph, dict[str, Any]]


def build_from_osm(path: PathLike, timezone: str | None, *, source: str) -> Built:
    """Return the graph and facts of an OSM file, which errors call `source`."""
    skipped: Counter[str] = Counter()
    ways, restrictions = read_osm(path, skipped)
    roads = split_ways(ways, skipped)
    if len(roads.links.tail) == 0:
        hint = "; from Overpass, ask for `(._;>;); out;`" if len(ways.rules) else ""
        raise InputError(f"{source}: holds no road that a car may use, with its nodes{hint}")
    banned = banned_sequences(roads.nodes, roads.links, roads.shapes, restrictions, skipped)
    return finish(roads, banned, skipped, timezone)


def finish(
    roads: NodeBasedGraph, banned: list[LinkSequence], skipped: Counter[str], timezone: str | None
) -> Built:
    """Return the whole graph, and the facts that are saved beside it."""
    nodes, links, shapes, names = roads
    timezone = country.timezone_at(*nodes.middle()) if timezone is None else zone(timezone).key
    drives_left = country.drives_left(*nodes.middle())
    turns = build_turns(nodes, links, shapes, banned, drives_left=drives_left)
    bans = Bans(
        firsts(np.array([len(path) for path in banned], np.int64)),
        np.array([link for path in banned for link in path], np.int32),
    )
    tree = build_tree(links, shapes)
    graph = Graph(*map(frozen, (nodes, links, shapes, turns, tree, bans)))  # type: ignore[arg-type]
    return graph, {
        "names": names,
        "timezone": timezone,
        "drives_left": drives_left,
        "fingerprint": _fingerprint(graph),
        "skipped": dict(sorted((+skipped).items())),
    }


def _fingerprint(graph: Graph) -> str:
    """Return a digest of everything that link and turn ids depend on."""
    nodes, links, turns = graph.nodes, graph.links, graph.turns
    digest = hashlib.sha256()
    places = [np.rint(degrees * 1e7).astype(np.int64) for degrees in (nodes.lon, nodes.lat)]
    for array in (*places, links.tail, links.head, turns.first_turn, turns.to_state):
        digest.update(array.data)
    return digest.hexdigest()[:16]
