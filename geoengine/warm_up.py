"""Ahead-of-time compilation: running each kind of job once, so that its kernels are on disk."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import geoengine as ge
from geoengine.jit import Floats
from geoengine.planner.planner import Planner
from geoengine.progress import progress_bar
from geoengine.sample import sample_file

_DEPART = "2024-09-02 08:15"
_PLACES = 40  # enough for the searches that only large matrices use


def warm_up(planner: Planner) -> None:
    """Compile and load all that a planner's questions, matching and live fixes run.

    It asks about a few places close together, so it is quick on a map of any size.
    """
    places = _nearby_places(planner)
    by_the_hour = planner
    if not planner.context.router.is_time_dependent:
        link = int(planner.snap(places[:1]).link_ids[0])
        by_the_hour = planner.with_scenario(slowed=[link], slow_factor=2, hours="00:00-12:00")
    for each, depart in ((planner, None), (by_the_hour, _DEPART)):
        eta = planner.model is not None and depart is not None
        each.matrix(places, depart=depart, eta=eta, threads=1, progress=False).to_frame()
        each.pairs(places, places[::-1], depart=depart, eta=eta, threads=1, progress=False)
        each.isochrones(places[0], 1, depart=depart).to_frame()
    planner.nearest(places[0])
    route = by_the_hour.route(places[0], places[0], depart=_DEPART)
    for end in places[1:]:
        with suppress(ge.NoRouteError):
            route, *_ = by_the_hour.alternatives(places[0], end, depart=_DEPART, count=3)
            planner.route(places[0], end).to_dict()
    _ = route.steps, route.links, route.eta and route.eta.subpaths

    lon, lat = route.coordinates.T
    time = pd.date_range(_DEPART, periods=len(lon), freq="5s", tz=planner.network.timezone)
    fixes = pd.DataFrame({"vehicle_id": "a", "time": time, "lon": lon, "lat": lat})
    with suppress(ge.InputError):
        matched, stream = ge.match(planner.network, fixes), ge.StreamMatcher(planner.network)
        stream.push(fixes)
        stream.flush()
        if planner.model is not None:
            planner.with_live(matched=matched, now=time[-1]).route(*route.waypoints).to_dict()


def compile_kernels(*, progress: bool = False) -> None:
    """Compile every kernel, by running each job on the sample. Later runs find them on disk."""
    with progress_bar("Networks", show=progress), tempfile.TemporaryDirectory() as folder:
        ge.Network.from_osm(sample_file("helsinki.osm.pbf")).save(Path(folder) / "sample.net")
        network = ge.Network.load(Path(folder) / "sample.net")
        ge.Network.from_lines(network.links[["geometry"]].head(50))
    with progress_bar("Matching", show=progress):
        matched = ge.match(network, ge.read_traces(sample_file("gps.parquet")).head(8000))
    with progress_bar("Travel times", show=progress):
        model = ge.TravelTimeModel.fit(network, matched)
    with progress_bar("Routing", show=progress):
        planner = Planner(network, model)
        warm_up(planner)
        ge.studies.accessibility(planner, _nearby_places(planner), minutes=1, depart=_DEPART)
    with progress_bar("Detectors", show=progress):
        files = sample_file("detector_sites.csv"), sample_file("detector_readings.parquet")
        detectors = ge.Detectors(*files, network=network).between("2024-08-26", "2024-08-30")
        ge.Repairer.fit(detectors, effort=0.01)
        planner.with_live(detectors=detectors, now="2024-08-29 08:00")


def _nearby_places(planner: Planner) -> Floats:
    """Return the ends of well-connected links around one of them."""
    graph, reach = planner.network.graph, planner.context.snapper.roads.reach
    best = reach == reach.max()
    nodes = np.union1d(graph.links.tail[best], graph.links.head[best])
    lonlat = np.column_stack([graph.nodes.lon[nodes], graph.nodes.lat[nodes]])
    away = np.abs(lonlat - lonlat[len(lonlat) // 2]).sum(axis=1)
    return np.resize(lonlat[np.argsort(away)[:_PLACES]], (_PLACES, 2))
