"""What the parts share: places to route between, a timed build, and the peers' script."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import geoengine as ge
from benchmarks import peers

# Run in a new process, so that Python's start, imports and peak memory count.
_BUILD = """
import re, sys, time
from pathlib import Path
import geoengine as ge
network = ge.Network.from_osm(sys.argv[1])
network.save(sys.argv[2])
nodes, links = network.graph.nodes, network.graph.links
link = network.graph.turns.component.argmin()
ends = [(nodes.lon[node], nodes.lat[node]) for node in (links.tail[link], links.head[link])]
ge.Planner(network).route(*ends)
peak_kb = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
Path(sys.argv[2] + ".usage").write_text(f"{time.process_time()} {int(peak_kb) / 1024}")
"""


class Pairs(NamedTuple):
    """Random pairs of places along well-connected public links."""

    lonlat: np.ndarray  # (pairs, 2 ends, 2)
    nodes: np.ndarray  # (pairs, 2 ends): where those links start


def random_pairs(network: ge.Network, count: int, vehicle: str | None = None) -> Pairs:
    """Return the same pairs for the same network. Each place is mid-way along a link's segment."""
    links, shapes, rng = network.graph.links, network.graph.shapes, np.random.default_rng(0)
    access = network.access(vehicle)
    usable = (access.turns.component == 0) & ~access.restricted
    link = rng.choice(np.flatnonzero(usable), (count, 2))
    point = (shapes.first_point[link] + shapes.first_point[link + 1] - 2) // 2
    lonlat = [(degrees[point] + degrees[point + 1]) / 2 for degrees in (shapes.lon, shapes.lat)]
    return Pairs(np.stack(lonlat, axis=-1), links.tail[link])


def porto_model(network: ge.Network, data: Path) -> Path:
    """Return the file of a model learned from the Porto taxis, kept beside the peers' data."""
    file = peers.HOME / "data" / f"porto-{network.fingerprint}.model"
    try:
        ge.TravelTimeModel.load(file, network)
    except ge.StorageError:
        matched = ge.match(network, ge.read_traces(data / "gps" / "porto_taxi.csv"))
        ge.TravelTimeModel.fit(network, matched).save(file)
    return file


def porto_week_model(network: ge.Network, data: Path) -> Path:
    """Return the file of a model with real peaks, learned from the ends of weeks of taxi trips."""
    file = peers.HOME / "data" / f"porto-week-{network.fingerprint}.model"
    try:
        ge.TravelTimeModel.load(file, network)
    except ge.StorageError:
        lines = gpd.read_parquet(data / "trips" / "porto_links.parquet").to_crs(4326).geometry.array
        trips = pd.read_parquet(data / "trips" / "porto_trips.parquet")
        fares = trips[["depart", "duration_s"]].copy()
        for name, end in (("origin", 0), ("destination", -1)):
            points = shapely.get_point(lines[[links[end] for links in trips["links"]]], end)
            fares[[f"{name}_lon", f"{name}_lat"]] = shapely.get_coordinates(points)
        ge.TravelTimeModel.fit(network, fares).save(file)
    return file


def timed_build(extract: Path, output: Path) -> peers.Usage:
    """Read an extract, save its network and find a first route, in a process of its own."""
    peers.measure([sys.executable, "-c", _BUILD, extract, output])
    return peers.Usage(*map(float, Path(f"{output}.usage").read_text().split()))


def rival(job: str, **given: Any) -> Any:
    """Run a function of rivals.py in the peers' environment."""
    plain = {
        key: value.tolist() if isinstance(value, np.ndarray) else value
        for key, value in given.items()
    }
    return peers.run(Path(__file__).with_name("rivals.py"), {"job": job} | plain)
