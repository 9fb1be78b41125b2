"""A network's own roads: the background of every map, and the links that others colour."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geoengine.jit import Bools, Ints
from geoengine.maps.basemap import land_cover, localities
from geoengine.maps.packing import Numbers
from geoengine.maps.scene import Bounds, Field, Geometries, Layer
from geoengine.network.arrays import NONE, ROAD_CLASSES
from geoengine.network.network import Network
from geoengine.network.ragged import ranges
from geoengine.words import counted

MOST_LINES = 200_000  # in one layer

# Road classes in the groups that maps tell apart, the greatest first, with their widths.
RANKS = {
    "Motorway, trunk": 1.7,
    "Primary": 1.5,
    "Secondary": 1.3,
    "Tertiary": 1.1,
    "Local street": 0.8,
    "Path": 0.7,
    "Service, other": 0.5,
}
_RANK = {"motorway": 0, "trunk": 0, "primary": 1, "secondary": 2, "tertiary": 3}
_RANK |= dict.fromkeys(("unclassified", "residential", "living_street", "unknown"), 4)
_RANK |= dict.fromkeys(("pedestrian", "footway", "cycleway", "path", "steps"), 5)
_MOST_FAR_ROADS = 30_000  # in the background, away from the result
_MOST_NEAR_ROADS = 110_000
_MARGIN_DEG = 0.01


def rank_of(road_class: object) -> int:
    """Return the place of a road class in `RANKS`."""
    return _RANK.get(str(road_class).removesuffix("_link"), len(RANKS) - 1)


def link_ranks(network: Network) -> Ints:
    """Return each link's place in `RANKS`."""
    return np.array([*map(rank_of, ROAD_CLASSES)])[network.graph.links.road_class]


def widths(ranks: Ints) -> Numbers:
    """Return `Layer.sizes` for roads of some ranks."""
    return Numbers(np.array([*RANKS.values()])[ranks], 1)


def thinned(ranks: Ints, most: int, noun: str) -> tuple[Ints, list[str]]:
    """Return the rows of the greatest ranks that fit, or else a sample, and a note if any go."""
    if len(ranks) <= most:
        return np.arange(len(ranks)), []
    fitting = int(np.searchsorted(np.cumsum(np.bincount(ranks)), most, "right"))
    rows, how = np.flatnonzero(ranks < fitting), "the smaller road classes are left out"
    if len(rows) < most / 20:
        shuffled = np.random.default_rng(0).permutation(len(ranks))
        rows, how = np.sort(shuffled[np.argsort(ranks[shuffled], kind="stable")[:most]]), "a sample"
    return rows, [f"Showing {len(rows):,} of {len(ranks):,} {noun}: {how}."]


def unplaced(count: int, noun: str) -> str:
    """Return the note on rows that cannot be drawn."""
    return f"Left out for want of a position: {counted(count, noun)}."


def link_shapes(network: Network, links: Ints) -> Geometries:
    """Return the lines of whole links."""
    shapes = network.graph.shapes
    counts = np.diff(shapes.first_point)[links]
    points = ranges(shapes.first_point[links], counts)
    return Geometries.of(shapes.lon[points], shapes.lat[points], counts)


def name_field(network: Network, links: Ints) -> Field:
    """Return the links' road names."""
    used, codes = np.unique(network.graph.links.name[links], return_inverse=True)
    names = ["" if each == NONE else network.names[each] for each in used.tolist()]
    return Field("Road", Numbers(codes), texts=names)


def link_layer(network: Network, links: Ints, fields: Sequence[Field], **style: Any) -> Layer:
    """Return whole links, as wide as their class, with a road's two directions side by side."""
    table = network.graph.links
    about = [
        Field("Class", Numbers(table.road_class[links]), texts=ROAD_CLASSES),
        Field("Length", Numbers(table.length_m[links]), "m"),
        Field("Link id", Numbers(links, stepwise=True)),
    ]
    return Layer(
        "lines",
        link_shapes(network, links),
        fields=[name_field(network, links), *fields, *about],
        sizes=widths(link_ranks(network)[links]),
        sides=beside(table.twin[links] != NONE, network),
        covers=len(links) == len(table.twin),
        **style,
    )


def beside(has_twin: Bools, network: Network | None) -> Numbers:
    """Return `Layer.sides` that put each direction on the side where its traffic drives."""
    return Numbers(has_twin * (-0.6 if network and network.drives_left else 0.6), 1)


def background(network: Network, around: Bounds) -> dict[str, Any]:
    """Return the roads to draw beneath a result: all near it, and the greater ones elsewhere."""
    graph = network.graph
    twin = graph.links.twin
    roads = np.flatnonzero((twin == NONE) | (twin > np.arange(len(twin))))
    ranks = link_ranks(network)[roads]

    west, south, east, north = around
    reach_lon, reach_lat = east - west + 2 * _MARGIN_DEG, north - south + _MARGIN_DEG
    ends = np.stack([graph.links.tail[roads], graph.links.head[roads]])
    is_near = np.abs(graph.nodes.lon[ends] - (west + east) / 2) < reach_lon
    is_near &= np.abs(graph.nodes.lat[ends] - (south + north) / 2) < reach_lat
    near = np.flatnonzero(is_near.any(axis=0))
    kept, notes = thinned(ranks[near], _MOST_NEAR_ROADS, "background roads")
    rows = np.union1d(near[kept], thinned(ranks, _MOST_FAR_ROADS, "roads")[0])
    if len(rows) < len(roads) and not notes:
        notes = ["Smaller roads are drawn only around the result."]
    return {
        "shapes": link_shapes(network, roads[rows]),
        "ranks": Numbers(ranks[rows]),
        "sizes": widths(ranks[rows]),
        "names": name_field(network, roads[rows]),
        "cover": land_cover(network),
        "localities": localities(network),
        "notes": notes,
    }
