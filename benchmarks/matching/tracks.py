"""Tracks with known routes: the real ones of Kubička et al., and simulated ones."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import osmium
import pandas as pd
import shapely
from scipy.signal import lfilter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from shapely.ops import substring

from benchmarks.matching.mismatch import Lines
from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import ROAD_CLASSES, SIGNAL
from geoengine.network.geometry import path_points, point_at
from geoengine.network.network import Network

_EPOCH_S = 1_700_000_000
_USUAL_KPH = {"drive": 40, "bike": 14, "walk": 5}
_DRIFT_S = 30.0
_END_REACH_M = 600.0


class Track(NamedTuple):
    """Fixes, and the route between the first and the last."""

    seconds: Floats
    lonlat: Floats
    truth: Lines
    true_link: Ints | None = None  # by fix


class RealTrack(NamedTuple):
    """A track at 1 s, with its own map."""

    name: str
    track: Track
    nodes: Floats
    arcs: Ints

    def network(self) -> Network:
        """Return the map, with one untagged link for each arc."""
        lines = shapely.linestrings(self.nodes[self.arcs])
        ends = {"u": self.arcs[:, 0], "v": self.arcs[:, 1]}
        return Network.from_lines(gpd.GeoDataFrame(ends, geometry=lines, crs=4326))

    def write_osm(self, path: Path) -> None:
        """Write the map for the peers, as roads of one class."""
        arcs = set(map(tuple, (self.arcs + 1).tolist()))
        with osmium.SimpleWriter(path, overwrite=True) as writer:
            for node, place in enumerate(self.nodes.tolist(), 1):
                writer.add_node(osmium.osm.mutable.Node(id=node, location=tuple(place)))
            roads = [(u, v) for u, v in sorted(arcs) if u < v or (v, u) not in arcs]
            for way, (u, v) in enumerate(roads, 1):
                tags = {"highway": "secondary", "oneway": "no" if (v, u) in arcs else "yes"}
                writer.add_way(osmium.osm.mutable.Way(id=way, nodes=[u, v], tags=tags))


class Drive(NamedTuple):
    """A simulated trip: its links, and when it was how far along them."""

    links: Ints
    start_m: Floats  # by link
    knot_s: Floats
    knot_m: Floats


def real_tracks(archive: Path) -> Iterator[RealTrack]:
    """Yield the tracks in the order of their names."""
    with zipfile.ZipFile(archive) as files:
        for name in sorted({Path(member).stem for member in files.namelist()}):
            fixes, nodes, arcs, route = (
                pd.read_csv(files.open(f"{name}/{name}.{kind}"), sep="\t", header=None).to_numpy()
                for kind in ("track", "nodes", "arcs", "route")
            )
            driven = arcs[route[:, 0]]
            breaks = np.flatnonzero(driven[1:, 0] != driven[:-1, 1]) + 1
            lines = [nodes[np.append(part[:, 0], part[-1, 1])] for part in np.split(driven, breaks)]
            lines[0] = _cut_start(lines[0], fixes[0, :2])
            lines[-1] = _cut_start(lines[-1][::-1], fixes[-1, :2])[::-1]
            yield RealTrack(name, Track(np.rint(fixes[:, 2]), fixes[:, :2], lines), nodes, arcs)


def thinned(track: Track, step_s: float) -> Track:
    """Keep the first fix of each period, and the last fix of all."""
    period = (track.seconds - track.seconds[0]) // step_s
    keep = np.diff(period, prepend=-1) > 0
    keep[-1] = True
    return Track(track.seconds[keep], track.lonlat[keep], track.truth)


def as_frame(tracks: list[Track]) -> pd.DataFrame:
    """Return tracks as traces, each of a vehicle of its own."""
    lon, lat = np.vstack([track.lonlat for track in tracks]).T.copy()
    seconds = _EPOCH_S + np.concatenate([track.seconds for track in tracks]).astype(np.int64)
    vehicle = np.repeat(np.arange(len(tracks)), [len(track.seconds) for track in tracks])
    time = pd.to_datetime(seconds, unit="s", utc=True)
    return pd.DataFrame({"vehicle_id": vehicle, "time": time, "lon": lon, "lat": lat})


def simulate_drives(
    network: Network,
    count: int,
    *,
    length_km: tuple[float, float],
    seed: int,
    vehicle: str | None = None,
) -> list[Drive]:
    """Drive through a random via point. Each driver has tastes of their own, and meets stops."""
    rng, links = np.random.default_rng(seed), network.graph.links
    turns = network.access(vehicle).turns
    usual_kph = _USUAL_KPH[network.network_type]
    is_street = (links.road_class < ROAD_CLASSES.index("service")) | (
        network.network_type != "drive"
    )
    streets = np.flatnonzero((turns.component == 0) & is_street)
    onto = turns.state_link[turns.to_state]
    drives: list[Drive] = []
    while len(drives) < count:
        taste = rng.lognormal(0, 0.2, 1009)[links.osm_way_id % 1009]
        pace = (usual_kph / links.speed_kph) ** rng.uniform(0.5, 1) * 3.6 / usual_kph
        cost = (links.length_m * pace * taste)[onto] + turns.cost_s
        graph = csr_array((cost, turns.to_state, turns.first_turn))
        states = [int(rng.choice(streets))]
        for _ in range(2):
            budget_s = rng.uniform(*length_km) * 1800 / usual_kph
            seconds, before = dijkstra(
                graph, indices=states[-1], limit=budget_s, return_predecessors=True
            )
            far = streets[np.isfinite(seconds[streets]) & (seconds[streets] > budget_s / 2)]
            leg = [int(rng.choice(far))] if len(far) else [states[-1]]
            while leg[-1] != states[-1]:
                leg.append(int(before[leg[-1]]))
            states += leg[-2::-1]
        path = turns.state_link[states]
        if length_km[0] <= links.length_m[path].sum() / 1000 <= length_km[1]:
            drives.append(_timed(network, path, rng))
    return drives


def observe(
    network: Network, drives: list[Drive], step_s: int, noise_m: float, *, drifting: bool, seed: int
) -> list[Track]:
    """Sample drives, with noise on each axis that is independent or has a memory of 30 s."""
    rng, shapes, tracks = np.random.default_rng(seed), network.graph.shapes, []
    memory = np.exp(-step_s / _DRIFT_S) if drifting else 0.0
    for drive in drives:
        seconds = np.arange(rng.integers(10), drive.knot_s[-1], step_s, dtype=float)
        if len(seconds) < 2:
            continue
        along_m = np.interp(seconds, drive.knot_s, drive.knot_m)
        row = np.searchsorted(drive.start_m, along_m, side="right") - 1
        link, offset_m = drive.links[row], along_m - drive.start_m[row]
        lonlat = np.array(
            [point_at(shapes, *at) for at in zip(link.tolist(), offset_m, strict=True)]
        )
        shocks = rng.normal(0, noise_m, lonlat.shape)
        shocks[1:] *= np.sqrt(1 - memory**2)
        error_m = lfilter([1], [1, -memory], shocks, axis=0)
        driven = drive.links[row[0] : row[-1] + 1]
        ends = np.array([0, len(driven)]), driven, offset_m[:1], offset_m[-1:]
        truth = [path_points(shapes, *ends)[1]]
        tracks.append(Track(seconds, lonlat + error_m / _scale(lonlat), truth, link))
    return tracks


def _timed(network: Network, path: Ints, rng: np.random.Generator) -> Drive:
    links = network.graph.links
    length_m = links.length_m[path]
    speed_m_s = (
        links.speed_kph[path] / 3.6 * rng.uniform(0.7, 1.1) * rng.lognormal(0, 0.1, len(path))
    )
    stops = rng.random(len(path)) < np.where(links.flags[path] & SIGNAL, 0.4, 0.03)
    wait_s = stops * rng.uniform(5, 40, len(path))
    steps_m = np.column_stack([0.9 * length_m, 0 * length_m, 0.1 * length_m])
    steps_s = steps_m / speed_m_s[:, None] + wait_s[:, None] * [0, 1, 0]
    knots = (np.append(0, np.cumsum(steps)) for steps in (steps_s, steps_m))
    return Drive(path, np.cumsum(length_m) - length_m, *knots)


def _scale(lonlat: Floats) -> Floats:
    return DEGREE_M * np.array([np.cos(np.radians(lonlat[0, 1])), 1])


def _cut_start(line: Floats, fix: Floats) -> Floats:
    """Start a route at the point nearest to a fix, within its first arc or 600 m."""
    scale = _scale(line)
    whole = shapely.LineString(line * scale)
    reach_m = max(_END_REACH_M, float(np.hypot(*((line[1] - line[0]) * scale))))
    start_m = substring(whole, 0, reach_m).project(shapely.Point(fix * scale))
    return shapely.get_coordinates(substring(whole, start_m, whole.length)) / scale
