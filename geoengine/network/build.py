"""Finish a network from its links: time zone, edge-based graph, R-tree and fingerprint."""

import hashlib
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geoengine.conditions import country
from geoengine.conditions.calendar import Calendar
from geoengine.errors import InputError
from geoengine.jit import frozen
from geoengine.network.access import Access
from geoengine.network.arrays import NONE, Bans, Graph, Nodes, Rules, TurnOrigins
from geoengine.network.edge_based import legal_turns, possible_turns
from geoengine.network.gazetteer import Gazetteer
from geoengine.network.osm import read_osm
from geoengine.network.osm_features import read_gazetteer
from geoengine.network.ragged import firsts
from geoengine.network.restrictions import Ban, find_bans
from geoengine.network.rules.permissions import closed_to_all
from geoengine.network.rules.vehicles import vehicles_of
from geoengine.network.tree import build_tree
from geoengine.network.ways import NodeBasedGraph, split_ways
from geoengine.storage import PathLike
from geoengine.tables.moment import zone

_MOST_ON_OTHER_CLOCKS = 0.05  # an extract takes in some roads beyond its border

Built = tuple[Graph, dict[str, Any]]
BuiltFromOsm = tuple[Graph, dict[str, Any], Gazetteer]


class Options(NamedTuple):
    """What every way of making a network takes."""

    network_type: str
    timezone: str | None
    country: str | None

    @classmethod
    def checked(cls, network_type: str, timezone: str | None, country: str | None) -> "Options":
        """Refuse a wrong option before any work is done."""
        vehicles_of(network_type)
        timezone = None if timezone is None else zone(timezone).key
        return cls(network_type, timezone, None if country is None else Calendar(country).country)


def build_from_osm(path: PathLike, options: Options, *, source: str) -> BuiltFromOsm:
    """Return the graph, facts and gazetteer of an OSM file, which errors call `source`."""
    skipped: Counter[str] = Counter()
    ways, restrictions = read_osm(path, options.network_type, skipped)
    roads, has_ways = split_ways(ways, skipped), len(ways.rules) > 0
    del ways  # a third of the memory
    if len(roads.links.tail) == 0:
        hint = "; from Overpass, ask for `(._;>;); out;`" if has_ways else ""
        raise InputError(
            f"{source}: holds no road for a {options.network_type} network, with its nodes{hint}"
        )
    bans = find_bans(roads.nodes, roads.links, roads.shapes, restrictions, skipped)
    graph, facts = finish(roads, bans, skipped, options)
    return graph, facts, read_gazetteer(Path(path), tuple(graph.tree.box[-1].tolist()))


def finish(
    roads: NodeBasedGraph, bans: list[Ban], skipped: Counter[str], options: Options
) -> Built:
    """Return the whole graph, and the facts that are saved beside it."""
    nodes, links = frozen(roads.nodes), frozen(roads.links)
    shapes, signs = frozen(roads.shapes), frozen(roads.signs)
    network_type, middle = options.network_type, roads.nodes.middle()
    timezone = options.timezone or _timezone(nodes, middle)
    drives_left = country.drives_left(*middle, options.country)
    ids = dict(roads.tag_sets)
    ban_tags = np.array([ids.setdefault(ban.tags, len(ids)) for ban in bans], np.int32)
    instead = np.array([ban.instead for ban in bans], np.int32)
    rules = frozen(Rules(roads.way_tags, roads.backward, roads.node_tags, ban_tags, instead))
    tag_sets = [dict(each) for each in ids]

    stops_all = np.zeros(len(ids), np.bool_)
    for row in np.union1d(rules.node, ban_tags).tolist():
        stops_all[row] = closed_to_all(tag_sets[row], network_type)
    absolute = [ban for ban, row in zip(bans, ban_tags, strict=True) if stops_all[row]]
    pairs = [ban.path for ban in absolute if len(ban.path) == 2 and ban.instead == NONE]
    turns = possible_turns(
        nodes, links, shapes, stops_all[rules.node], pairs,
        network_type=network_type, drives_left=drives_left,
    )  # fmt: skip
    paths = Bans(
        firsts(np.array([len(ban.path) for ban in bans], np.int64)),
        np.array([link for ban in bans for link in ban.path], np.int32),
    )
    tree, origins = frozen(build_tree(links, shapes)), TurnOrigins(*np.zeros((3, 0), np.int32))
    graph = Graph(nodes, links, shapes, turns, tree, frozen(paths), signs, rules, turns, origins)
    default = Access(graph, tag_sets, vehicles_of(network_type)[0])
    legal, origins = legal_turns(graph, default.constraints())
    turns = frozen(turns._replace(component=legal.component))
    graph = graph._replace(turns=turns, legal=legal, origins=origins)

    facts = {
        "network_type": network_type,
        "names": roads.names,
        "tag_sets": tag_sets,
        "timezone": timezone,
        "drives_left": drives_left,
        "fingerprint": _fingerprint(graph, network_type),
        "skipped": dict(sorted((+skipped).items())),
    }
    if options.country is not None:
        facts["calendar"] = Calendar(options.country).to_dict()
    return graph, facts


def _timezone(nodes: Nodes, middle: tuple[float, float]) -> str:
    """Return the zone of a map's middle, refusing a map of which much keeps another clock."""
    own, every = country.timezone_at(*middle), slice(None, None, len(nodes.lon) // 200 + 1)
    zones = Counter(map(country.timezone_at, nodes.lon[every].tolist(), nodes.lat[every].tolist()))
    seasons = [datetime(datetime.now().year, month, 1) for month in (1, 7)]
    others = [
        name
        for name in zones
        if not name.startswith("Etc/")  # the open sea
        and any(zone(name).utcoffset(day) != zone(own).utcoffset(day) for day in seasons)
    ]
    count = sum(zones[name] for name in others)
    if count > 1 and (share := count / zones.total()) > _MOST_ON_OTHER_CLOCKS:  # a road needs two
        raise InputError(
            f"timezone: {share:.0%} of this map lies in {' and '.join(sorted(others))}, whose "
            f"clock differs from {own}, and a network has one clock; build each side apart, or "
            "name the zone that all times are in (--timezone)"
        )
    return own


def _fingerprint(graph: Graph, network_type: str) -> str:
    """Return a digest of everything that link and turn ids depend on."""
    nodes, links, turns = graph.nodes, graph.links, graph.turns
    digest = hashlib.sha256(network_type.encode())
    places = [np.rint(degrees * 1e7).astype(np.int64) for degrees in (nodes.lon, nodes.lat)]
    for array in (*places, links.tail, links.head, turns.first_turn, turns.to_state):
        digest.update(array.data)
    return digest.hexdigest()[:16]
