"""How the build and single routes grow on a map ten times the size of Porto."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import osmium
from osmium.osm import mutable

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.inputs import random_pairs, timed_build
from benchmarks.routing.timing import cpu_s, print_row, spelt
from geoengine.storage import atomic_path

COLUMNS, ROWS = 5, 2
JOINS = 60  # roads across each seam
_ID_STEP = 10**11


def report(data: Path) -> None:
    """Print the table."""
    porto, tiled = data / "osm" / "porto.osm.pbf", peers.HOME / "data" / "porto-tenfold.osm.pbf"
    if not tiled.exists():
        tile(porto, tiled)
    print_row("Map", "Links", "Build", "Peak memory", "Mean route", "One route", header=True)
    for name, extract in (("Porto", porto), (f"Porto tiled {COLUMNS} x {ROWS}", tiled)):
        with tempfile.TemporaryDirectory() as folder:
            if extract == porto:  # compiles the kernels, if need be
                timed_build(extract, Path(folder, "map.net"))
            usage = timed_build(extract, Path(folder, "map.net"))
            planner = ge.Planner(ge.Network.load(Path(folder, "map.net")))
            pairs = random_pairs(planner.network, 500).lonlat
            route_s = cpu_s(lambda pair, planner=planner: planner.route(*pair).geometry, pairs)
            mean_km = np.nanmean(planner.pairs(pairs[:, 0], pairs[:, 1]).distances_m) / 1000
        links, peak = f"{len(planner.network.graph.links.tail):,}", f"{usage.peak_mb:,.0f} MB"
        print_row(name, links, spelt(usage.cpu_s), peak, f"{mean_km:.0f} km", spelt(route_s))


def tile(extract: Path, output: Path) -> None:
    """Write copies of an extract side by side, with main roads across the seams."""
    network = ge.Network.from_osm(extract)
    west, south, east, north = network.bounds
    tiles = {
        place: (index * _ID_STEP, place[0] * (east - west), place[1] * (north - south))
        for index, place in enumerate(product(range(COLUMNS), range(ROWS)))
    }
    with atomic_path(output) as draft, osmium.SimpleWriter(draft) as writer:
        for more, d_lon, d_lat in tiles.values():
            for node in osmium.FileProcessor(extract, osmium.osm.NODE):
                writer.add_node(
                    node.replace(id=node.id + more, location=(node.lon + d_lon, node.lat + d_lat))
                )
        for more, _, _ in tiles.values():
            for way in osmium.FileProcessor(extract, osmium.osm.WAY):
                writer.add_way(
                    way.replace(id=way.id + more, nodes=[n.ref + more for n in way.nodes])
                )
        for index, ends in enumerate(_joins(network, {at: each[0] for at, each in tiles.items()})):
            writer.add_way(
                mutable.Way(
                    id=len(tiles) * _ID_STEP + index, nodes=ends, tags={"highway": "primary"}
                )
            )
        for more, _, _ in tiles.values():
            for relation in osmium.FileProcessor(extract, osmium.osm.RELATION):
                members = [(each.type, each.ref + more, each.role) for each in relation.members]
                writer.add_relation(relation.replace(id=relation.id + more, members=members))


def _joins(network: ge.Network, first_id: dict[tuple[int, int], int]) -> list[list[int]]:
    """Return pairs of node ids: the outermost of neighbouring tiles, in bands along each seam."""
    graph = network.graph
    connected = np.unique(graph.links.tail[graph.turns.component == 0])
    lonlat = graph.nodes.lon[connected], graph.nodes.lat[connected]
    label, joins = graph.nodes.label[connected], []
    for axis, step in enumerate([(1, 0), (0, 1)]):
        for band in np.array_split(np.argsort(lonlat[1 - axis]), JOINS):
            last, first = (
                int(label[band[pick(lonlat[axis][band])]]) for pick in (np.argmax, np.argmin)
            )
            for (column, row), more in first_id.items():
                if (beside := (column + step[0], row + step[1])) in first_id:
                    joins.append([last + more, first + first_id[beside]])
    return joins
