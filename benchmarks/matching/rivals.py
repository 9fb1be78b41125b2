"""The peers' side of the matching benchmarks: their settings, and calls to `engines`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj

from benchmarks import peers
from benchmarks.matching.tracks import Track
from geoengine.network.network import Network

FASTMM_TABLE_M = 2000.0
_SCRIPT = Path(__file__).with_name("engines.py")


class Run(NamedTuple):
    """Some tracks, and the settings to try on them."""

    tracks: list[Track]
    settings: list[dict[str, Any]]


def settings(engine: str, step_s: float, noise_m: float = 10.0) -> list[dict[str, Any]]:
    """Return an engine's settings to try, the first being the best known at 10 m of noise."""
    dense, scale = step_s < 5, max(noise_m, 10) / 10
    if engine == "fastmm":
        first = {
            "max_candidates": 8,
            "candidate_search_radius": 50 * scale,
            "gps_error": 20 * scale,
            "reverse_tolerance": (40 if dense else 0) * scale,
        }
        changes = [
            {"reverse_tolerance": 60 * scale},
            {"gps_error": 50 * scale, "max_candidates": 16},
        ]
    elif engine == "osrm":
        first = {"radius": (25 if step_s < 60 else 15) * scale**0.5, "tidy": dense}
        changes = [{"radius": max(noise_m, 8)}, {"radius": 1.5 * first["radius"]}]
    else:
        first = {
            "sigma_z": (10 if dense else 4.07) * scale,
            "beta": 3 if dense else 10,
            "turn_penalty_factor": 50 if 5 <= step_s < 60 else 0,
            "interpolation_distance": (100 if dense else 10) * scale**0.5,
            "search_radius": 50 * scale**0.7,
        }
        changes = [
            {"sigma_z": 10 * scale, "beta": 10 if dense else 30, "turn_penalty_factor": 100},
            {"sigma_z": 6 * scale, "beta": 3, "interpolation_distance": 50 * scale**0.5},
        ]
    return [first, *(first | change for change in changes)]


def run(
    engine: str, extract: Path, network: Network, runs: list[Run], *, timing: bool = False
) -> dict[str, Any]:
    """Return an engine's report on some runs: with lines, or for `timing` the best of three."""
    job: dict[str, Any] = {"engine": engine, "repeats": 3 if timing else 1, "lines": not timing}
    plane = None
    if engine == "fastmm":
        plane = _positive_plane(network)
        job |= _fastmm_links(network, plane)
    else:
        job["path"] = (peers.osrm if engine == "osrm" else peers.valhalla)(extract).path

    def rows(track: Track) -> list[list[float]]:
        xy = plane(*track.lonlat.T) if plane else track.lonlat.T
        return np.column_stack([*xy, track.seconds + 1_700_000_000]).tolist()

    job["runs"] = [{"tracks": [*map(rows, one.tracks)], "settings": one.settings} for one in runs]
    report = peers.run(_SCRIPT, job)
    if plane:
        for result in (result for results in report["runs"] for result in results):
            result["lines"] = [_unprojected(lines, plane) for lines in result["lines"]]
    return report


def _positive_plane(network: Network) -> pyproj.Proj:
    """Return the UTM zone: fastmm is a hundred times slower around a zero origin."""
    return pyproj.Proj(proj="utm", zone=int((network.bounds[0] + 180) // 6) + 1, ellps="WGS84")


def _fastmm_links(network: Network, plane: pyproj.Proj) -> dict[str, Any]:
    folder = peers.HOME / "data" / f"fastmm-{network.fingerprint}"
    folder.mkdir(parents=True, exist_ok=True)
    links, shapes = network.graph.links, network.graph.shapes
    xy = np.column_stack(plane(shapes.lon, shapes.lat))
    file = folder / "links.npz"
    np.savez(
        file, u=links.tail, v=links.head, s=links.speed_kph / 3.6, xy=xy, first=shapes.first_point
    )
    return {"links": str(file), "cache": str(folder), "table_m": FASTMM_TABLE_M}


def _unprojected(lines: list[Any], plane: pyproj.Proj) -> list[Any]:
    if not (lines := [line for line in lines if line]):
        return []
    lonlat = np.column_stack(plane(*np.vstack(lines).T, inverse=True))
    return np.split(lonlat, np.cumsum([len(line) for line in lines])[:-1])
