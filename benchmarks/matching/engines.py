"""Runs in the peers' environment: match tracks with one engine, under each of some settings.

Times are CPU seconds: of building the requests and matching, and of reading the lines out.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Engine = tuple[Callable[[Any, dict], Any], Callable[[Any], list]]


def open_fastmm(job: dict) -> Engine:
    """Load our links, in projected metres, and the table of distances."""
    import fastmm

    links = np.load(job["links"])
    points = np.split(links["xy"], links["first"][1:-1])
    network = fastmm.Network()
    for link, (u, v, speed) in enumerate(zip(*(links[k].tolist() for k in "uvs"), strict=True)):
        line = list(map(tuple, points[link].tolist()))
        network.add_edge(link, source=u, target=v, geom=line, speed=speed)
    network.finalize()
    mode = fastmm.TransitionMode.SHORTEST
    matcher = fastmm.FastMapMatch(network, mode, job["table_m"], cache_dir=Path(job["cache"]))

    def match(track: list, setting: dict) -> Any:
        return matcher.match(fastmm.Trajectory.from_xyt_tuples(list(map(tuple, track))), **setting)

    def lines(result: Any, _keep_alive: Any = network) -> list:
        parts = [part for part in result.subtrajectories if part.error_code.name == "SUCCESS"]
        edges = [edge for part in parts for step in part.segments for edge in step.edges]
        return [[(p.x, p.y) for p in edge.points] for edge in edges if not edge.reversed]

    return match, lines


def open_osrm(job: dict) -> Engine:
    """Load prepared MLD data."""
    import osrm

    engine = osrm.OSRM(storage_config=job["path"], algorithm="MLD", use_shared_memory=False)

    def match(track: list, setting: dict) -> Any:
        request = osrm.MatchParameters(
            coordinates=[(lon, lat) for lon, lat, _ in track],
            timestamps=[int(seconds) for _, _, seconds in track],
            radiuses=[setting["radius"]] * len(track),
            gaps="ignore",
            tidy=setting["tidy"],
            geometries="geojson",
            overview="full",
            generate_hints=False,
        )
        return engine.Match(request)

    def lines(result: Any) -> list:
        return [[list(p) for p in one["geometry"]["coordinates"]] for one in result["matchings"]]

    return match, lines


def open_valhalla(job: dict) -> Engine:
    """Load prepared tiles, once for each `sigma_z` and `beta`, which live in the configuration."""
    import valhalla
    from valhalla.utils import decode_polyline

    actors = {}

    def match(track: list, setting: dict) -> Any:
        fixed = {name: setting[name] for name in ("sigma_z", "beta")}
        if str(fixed) not in actors:
            config = json.loads(Path(job["path"]).read_text())
            config["meili"]["default"] |= fixed | {"max_search_radius": 200}
            config["service_limits"]["trace"]["max_search_radius"] = 200
            actors[str(fixed)] = valhalla.Actor(config)
        wanted = ["shape", "edge.begin_shape_index", "edge.end_shape_index"]
        request = {
            "shape": [{"lon": lon, "lat": lat, "time": seconds} for lon, lat, seconds in track],
            "costing": "auto",
            "shape_match": "map_snap",
            "trace_options": {name: setting[name] for name in setting.keys() - fixed.keys()},
            "filters": {"attributes": wanted, "action": "include"},
        }
        return actors[str(fixed)].trace_attributes(request)

    def lines(result: Any) -> list:
        return [
            shape[edge["begin_shape_index"] : edge["end_shape_index"] + 1]
            for part in [result, *result.get("alternate_paths", [])]
            for shape in [decode_polyline(part["shape"])]
            for edge in part["edges"]
        ]

    return match, lines


def main(job: dict) -> dict:
    """Return the start-up's cost, and the seconds and lines of each run."""
    start = time.process_time()
    opener = {"fastmm": open_fastmm, "osrm": open_osrm, "valhalla": open_valhalla}[job["engine"]]
    match, lines = opener(job)

    def attempt(track: list, setting: dict) -> Any:
        try:
            return match(track, setting)
        except RuntimeError:  # no match
            return None

    attempt(job["runs"][0]["tracks"][0], job["runs"][0]["settings"][0])
    report = {
        "start_s": time.process_time() - start,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "runs": [],
    }
    for run in job["runs"]:
        report["runs"].append([])
        for setting in run["settings"]:
            seconds = []
            for _ in range(job["repeats"]):
                start = time.process_time()
                results = [attempt(track, setting) for track in run["tracks"]]
                seconds.append(time.process_time() - start)
            start = time.process_time()
            found = [lines(one) if one else [] for one in results]
            times = {"seconds": min(seconds), "reading_s": time.process_time() - start}
            report["runs"][-1].append(times | {"lines": found if job["lines"] else []})
    return report


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(main(json.loads(Path(sys.argv[1]).read_text()))))
