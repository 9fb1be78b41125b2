"""The other engines' side of each job. `peers.run` runs this file in their environment."""

import json
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

cpu_s = runpy.run_path(str(Path(__file__).with_name("timing.py")))["cpu_s"]
Job = dict[str, Any]


def _osrm(job: Job, algorithm: str) -> Any:
    import osrm

    return osrm, osrm.OSRM(storage_config=job["osrm"], algorithm=algorithm, use_shared_memory=False)


def osrm_route(job: Job) -> float:
    """Time routes with their whole line, left as an encoded polyline."""
    osrm, engine = _osrm(job, "CH")
    more = {"number_of_alternatives": job.get("alternatives", 0)}

    def route(pair: Any) -> object:
        ends = [tuple(place) for place in pair]
        asked = osrm.RouteParameters(
            coordinates=ends, overview="full", generate_hints=False, **more
        )
        return engine.Route(asked)["routes"][0]["geometry"]

    return cpu_s(route, job["pairs"])


def osrm_matrix(job: Job) -> float:
    """Time a table of durations, without turning it into Python numbers."""
    osrm, engine = _osrm(job, "CH")
    origins, destinations = zip(*job["pairs"], strict=True)
    asked = osrm.TableParameters(
        coordinates=[tuple(place) for place in (*origins, *destinations)],
        sources=list(range(len(origins))),
        destinations=list(range(len(origins), 2 * len(origins))),
        generate_hints=False,
    )
    return cpu_s(lambda _: engine.Table(asked))


def osrm_paths(job: Job) -> list[Any]:
    """Return each route's duration, distance and OSM nodes, or None."""
    osrm, engine = _osrm(job, "MLD")

    def path(pair: Any) -> Any:
        ends = [tuple(place) for place in pair]
        asked = osrm.RouteParameters(coordinates=ends, annotations=["nodes"], overview="full")
        try:
            route = engine.Route(asked)["routes"][0]
        except RuntimeError:
            return None
        nodes = [int(node) for node in route["legs"][0]["annotation"]["nodes"]]
        return route["duration"], route["distance"], nodes

    return [path(pair) for pair in job["pairs"]]


def osrm_lines(job: Job) -> list[Any]:
    """Return each route's duration, distance and line, as a polyline of six decimals, or None."""
    osrm, engine = _osrm(job, "CH")

    def line(pair: Any) -> Any:
        ends = [tuple(place) for place in pair]
        asked = osrm.RouteParameters(coordinates=ends, overview="full", geometries="polyline6")
        try:
            route = engine.Route(asked)["routes"][0]
        except RuntimeError:
            return None
        return route["duration"], route["distance"], route["geometry"]

    return [line(pair) for pair in job["pairs"]]


def routingkit_pairs(job: Job) -> float:
    """Time costs between nodes, on the graph of nodes with no turns."""
    import routingkit_cch as kit

    graph = {name: column.tolist() for name, column in np.load(job["graph"]).items()}
    tail, head = graph["tail"], graph["head"]
    order = kit.compute_order_inertial(len(graph["lat"]), tail, head, graph["lat"], graph["lon"])
    query = kit.CCHQuery(kit.CCHMetric(kit.CCH(order, tail, head, True), graph["cost_ms"]))
    return cpu_s(lambda pair: query.run(*pair).distance, job["node_pairs"])


def routingkit_matrix(job: Job) -> float:
    """Time a matrix between nodes, on the graph of nodes with no turns."""
    import pyroutingkit

    graph, engine = np.load(job["graph"]), pyroutingkit.CCH()
    engine.build_topology(
        *(graph[name] for name in ("tail", "head", "lat", "lon")), len(graph["lat"])
    )
    engine.customize_weights(graph["cost_ms"])
    origins, destinations = np.array(job["node_pairs"], np.uint32).T.copy()
    return cpu_s(lambda _: engine.distances_many_to_many(origins, destinations))


def _valhalla(job: Job, **settings: Any) -> Any:
    import valhalla

    config = json.loads(Path(job["valhalla"]).read_text())
    config["thor"] |= settings
    return valhalla.Actor(config)


def _request(**fields: Any) -> str:
    def located(places: Any) -> Any:
        return [{"lon": lon, "lat": lat} for lon, lat in places]

    places = {
        key: located(fields[key]) for key in ("locations", "sources", "targets") if key in fields
    }
    return json.dumps({"costing": "auto"} | fields | places)


def valhalla_route(job: Job) -> float:
    """Time routes with no directions, with a departure or without, whichever is faster."""
    actor = _valhalla(job)

    def route(request: str) -> None:
        try:
            actor.route(request)
        except RuntimeError as error:
            if "No path" not in str(error):
                raise

    def requests(**when: Any) -> list[str]:
        options = job.get("costing", {}) | when
        return [
            _request(locations=pair, directions_type="none", **options) for pair in job["pairs"]
        ]

    departing = requests(date_time={"type": 1, "value": job["depart"]})
    return min(cpu_s(route, each, rounds=2) for each in (requests(), departing))


def valhalla_lines(job: Job) -> list[Any]:
    """Return the same as `osrm_lines`."""
    actor = _valhalla(job)

    def line(pair: Any) -> Any:
        request = _request(locations=pair, directions_type="none", **job["costing"])
        try:
            (leg,) = json.loads(actor.route(request))["trip"]["legs"]
        except RuntimeError:
            return None
        return leg["summary"]["time"], 1000 * leg["summary"]["length"], leg["shape"]

    return [line(pair) for pair in job["pairs"]]


def valhalla_matrix(job: Job) -> float:
    """Time some rows of a matrix, and scale to all of them."""
    actor = _valhalla(job, source_to_target_algorithm="timedistancematrix")
    origins, destinations = zip(*job["pairs"], strict=True)

    def rows_s(count: int) -> float:
        when = {"type": 1, "value": job["depart"]}
        request = _request(
            sources=origins[:count], targets=destinations, date_time=when, verbose=False
        )
        return cpu_s(actor.matrix, [request], rounds=2)

    # Snapping the destinations is paid once, not for each row.
    one_s, part_s = rows_s(1), rows_s(job["rows"])
    return one_s + (part_s - one_s) / (job["rows"] - 1) * (len(origins) - 1)


def valhalla_isochrone(job: Job) -> float:
    """Time ten-minute polygons."""
    options = {"contours": [{"time": 10}], "polygons": True}
    requests = [_request(locations=[origin], **options) for origin, _ in job["pairs"]]
    return cpu_s(_valhalla(job).isochrone, requests, rounds=2)


if __name__ == "__main__":
    asked = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps(globals()[asked["job"]](asked)))
