"""Each job on Porto, through the public API on one thread, beside the peer that is best at it."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.inputs import porto_week_model, random_pairs, rival, timed_build
from benchmarks.routing.timing import cpu_s, print_row, spelt

JOBS = (
    "route",
    "pairs",
    "matrix",
    "timed_route",
    "timed_matrix",
    "alternatives",
    "scenario",
    "rain",
    "isochrone",
    "build",
    "compile",
    "other",
)
DEPART = "2013-07-08T08:15"
RAIN_MM_H = 6
FLOOD = shapely.Point(-8.62, 41.16).buffer(0.01)

Pair = tuple[tuple[float, ...], tuple[float, ...]]


class Row(NamedTuple):
    """One comparison, or with no peer one figure."""

    job: str
    ours_s: float
    peer: str = ""
    peer_s: float = 0.0


def report(data: Path, jobs: Sequence[str]) -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as folder:
        porto = Porto(data, Path(folder))
        print_row("Job", "geoengine", "Peer", "Peer's time", "Ratio", header=True)
        for name in jobs:
            for job, ours_s, peer, peer_s in getattr(porto, name)():
                beside = (
                    (spelt(peer_s), f"**{peer_s / ours_s:.{1 if peer_s > ours_s else 2}f}**")
                    if peer
                    else ("", "")
                )
                print_row(job, spelt(ours_s), peer, *beside)


class Porto:
    """The map and its places. Each public method is a job."""

    def __init__(self, data: Path, folder: Path) -> None:
        self._data, self._folder, self._extract = data, folder, data / "osm" / "porto.osm.pbf"
        self._network = ge.Network.from_osm(self._extract)
        self._planner = ge.Planner(self._network)
        self._many, self._nodes = random_pairs(self._network, 20_000)
        self._places = self._many[:1000]
        self._pairs = [(tuple(one), tuple(other)) for one, other in self._places.tolist()]
        self._frames = [
            pd.DataFrame({"id": range(1000), "lon": ends[:, 0], "lat": ends[:, 1]})
            for ends in self._places.transpose(1, 0, 2)
        ]

    def route(self) -> Iterator[Row]:
        """One route, with its line."""
        ours_s = cpu_s(lambda pair: self._planner.route(*pair).geometry, self._pairs)
        peer_s = rival("osrm_route", osrm=peers.osrm(self._extract, "CH").path, pairs=self._places)
        yield Row("One route from coordinates, with geometry", ours_s, "OSRM CH", peer_s)

    def pairs(self) -> Iterator[Row]:
        """Costs alone, between places already snapped."""
        ends = [self._planner.snap(self._many[:, end]) for end in (0, 1)]
        ours_s = cpu_s(lambda _: self._planner.pairs(*ends, threads=1).durations_s) / len(
            self._many
        )
        peer_s = rival("routingkit_pairs", graph=self._node_graph, node_pairs=self._nodes)
        yield Row("Cost of each of 20,000 snapped pairs", ours_s, "routingkit-cch", peer_s)

    def matrix(self) -> Iterator[Row]:
        """Durations from frames of places."""
        job = "1000 x 1000 matrix from coordinates"
        ours_s = cpu_s(lambda _: self._planner.matrix(*self._frames, threads=1).durations_s)
        peer_s = rival("osrm_matrix", osrm=peers.osrm(self._extract, "CH").path, pairs=self._places)
        yield Row(job, ours_s, "OSRM CH", peer_s)
        peer_s = rival("routingkit_matrix", graph=self._node_graph, node_pairs=self._nodes[:1000])
        yield Row(job, ours_s, "RoutingKit", peer_s)

    def timed_route(self) -> Iterator[Row]:
        """Routes at the morning peak, and then at times all over a week."""
        valhalla, pairs = peers.valhalla(self._extract).path, self._pairs[:200]
        peer_s = rival("valhalla_route", valhalla=valhalla, pairs=pairs, depart=DEPART)
        learned = ge.Planner(self._network, self._model)
        ours_s = cpu_s(lambda pair: learned.route(*pair, depart=DEPART).geometry, pairs)
        yield Row("One route by departure, with geometry", ours_s, "Valhalla", peer_s)

        times = pd.date_range(DEPART, periods=len(pairs), freq="50min").strftime("%Y-%m-%d %H:%M")
        ours_s = cpu_s(
            lambda row: learned.route(*pairs[row], depart=times[row]).geometry,
            range(len(pairs)),
            rounds=10,
        )
        yield Row("The same, at times all over a week", ours_s, "Valhalla", peer_s)

        def whole(pair: Pair) -> object:
            route = learned.route(*pair, depart=DEPART, rain_mm_h=RAIN_MM_H)
            return route.geometry, route.eta

        peer_s = rival("osrm_route", osrm=peers.osrm(self._extract, "CH").path, pairs=self._places)
        job = "One route by departure, in rain, with geometry and ETA range"
        yield Row(job, cpu_s(whole, self._pairs), "OSRM CH, untimed", peer_s)

    def timed_matrix(self) -> Iterator[Row]:
        """Our whole matrix, beside OSRM's with no time, and Valhalla's scaled from 21 rows."""
        planner, job = ge.Planner(self._network, self._model), "1000 x 1000 matrix by departure"
        options = {"depart": DEPART, "threads": 1, "progress": False}
        ours_s = cpu_s(lambda _: planner.matrix(*self._frames, **options).durations_s)
        ranges_s = cpu_s(lambda _: planner.matrix(*self._frames, eta=True, **options).eta)
        peer_s = rival("osrm_matrix", osrm=peers.osrm(self._extract, "CH").path, pairs=self._places)
        yield Row(job, ours_s, "OSRM CH, untimed", peer_s)
        yield Row("The same with ETA ranges", ranges_s, "OSRM CH, untimed", peer_s)
        valhalla = peers.valhalla(self._extract).path
        peer_s = rival(
            "valhalla_matrix", valhalla=valhalla, pairs=self._places, depart=DEPART, rows=21
        )
        yield Row(job, ours_s, "Valhalla, scaled", peer_s)

    def alternatives(self) -> Iterator[Row]:
        """Best routes with two others, each with its line."""
        planner, pairs = ge.Planner(self._network, self._model), self._pairs[:300]
        osrm = peers.osrm(self._extract, "CH").path
        peer_s = rival("osrm_route", osrm=osrm, pairs=pairs, alternatives=2)
        for job, depart in (("Two alternatives", None), ("The same by departure", DEPART)):

            def lines(pair: Pair, depart: str | None = depart) -> object:
                return [each.geometry for each in planner.alternatives(*pair, depart=depart)]

            yield Row(job, cpu_s(lines, pairs), "OSRM CH, untimed" if depart else "OSRM CH", peer_s)

    def rain(self) -> Iterator[Row]:
        """Routes with no departure as the rain changes, and by departure as live data does."""
        for count in (1, 5):
            planner = ge.Planner(self._network, self._model)

            def wet(row: int, planner: ge.Planner = planner, count: int = count) -> object:
                return planner.route(*self._pairs[row], rain_mm_h=1 + row % count).geometry

            job = "One route in steady rain" if count == 1 else "The same, five rains in turn"
            yield Row(job, cpu_s(wet, range(len(self._pairs)), rounds=4))
        rng = np.random.default_rng(0)
        ours_s = cpu_s(
            lambda pair: planner.route(*pair, rain_mm_h=rng.uniform(0, 9)), self._pairs[:20]
        )
        yield Row("The first route in a new rain", ours_s)

        traces = ge.read_traces(self._data / "gps" / "porto_taxi.csv")
        matched, middle = ge.match(self._network, traces), traces["time"].quantile(0.7)
        times = pd.date_range(middle, periods=40, freq="10s")
        posts = [planner.with_live(matched=matched, now=now).recent for now in times]
        ours_s = cpu_s(
            lambda row: planner.with_recent(posts[row]).route(*self._pairs[row]), range(40)
        )
        yield Row("The first route on new live data", ours_s)

    def scenario(self) -> Iterator[Row]:
        """From new speeds or a flood to the first route, against OSRM's customisation alone."""
        links, shapes = self._network.graph.links, self._network.graph.shapes
        link = np.random.default_rng(0).choice(len(links.tail), 1000, replace=False)
        speeds = pd.DataFrame({"link_id": link, "speed_kph": 20})
        segments = [shapes.osm_node_id[shapes.first_point[link] + end] for end in (0, 1)]
        file = self._folder / "speeds.csv"
        np.savetxt(file, np.column_stack([*segments, speeds["speed_kph"]]), "%d", ",")
        prepared = Path(peers.osrm(self._extract, "MLD").path)
        copy = shutil.copytree(prepared.parent, self._folder / "osrm") / prepared.name
        customise = ("customize", copy, "--segment-speed-file", file)
        peer_s = min(peers.osrm_tool(*customise).cpu_s for _ in range(3))
        for job, change in (
            ("1,000 speeds", {"speeds": speeds}),
            ("a flood polygon", {"closed": FLOOD}),
        ):
            ours_s = cpu_s(
                lambda each: self._planner.with_scenario(**each).route(*self._pairs[0]), [change]
            )
            yield Row(f"New weights for {job}, and a route", ours_s, "OSRM MLD", peer_s)

    def isochrone(self) -> Iterator[Row]:
        """Ten-minute polygons around random places."""
        pairs = self._pairs[:30]
        ours_s = cpu_s(lambda pair: self._planner.isochrones(pair[0], [10]).polygons, pairs)
        peer_s = rival(
            "valhalla_isochrone", valhalla=peers.valhalla(self._extract).path, pairs=pairs
        )
        yield Row("10-minute isochrone polygon", ours_s, "Valhalla", peer_s)

    def build(self) -> Iterator[Row]:
        """Both in new processes, from the extract to files that are ready to route on."""
        ours = min(timed_build(self._extract, self._folder / "built.net") for _ in range(2))
        peer_s = peers.valhalla(self._extract, fresh=True).cpu_s
        job = f"From .osm.pbf to a first route, in {ours.peak_mb:.0f} MB"
        yield Row(job, ours.cpu_s, "Valhalla", peer_s)

    def compile(self) -> Iterator[Row]:
        """First routes, less the time of later ones."""
        self._network.save(network := self._folder / "porto.net")
        command = [sys.executable, "-m", "geoengine", "route", network, *self._ends]
        cold = os.environ | {"NUMBA_CACHE_DIR": str(self._folder / "kernels")}
        taken_s = []
        for _ in range(2):
            before_s = sum(os.times()[2:4])
            subprocess.run(command, env=cold, check=True, capture_output=True)
            taken_s.append(sum(os.times()[2:4]) - before_s)
        yield Row("Compiling, at the very first route", taken_s[0] - taken_s[1])

    def other(self) -> Iterator[Row]:
        """Jobs with no peer: the command, and a second thread."""
        network, model = self._folder / "porto.net", self._folder / "porto.model"
        self._network.save(network)
        self._model.save(model)
        command = [sys.executable, "-m", "geoengine", "route", network, *self._ends]
        with_eta = [*command, "--model", model, "--depart", DEPART]
        for job, words in (("", command), (" with an ETA", with_eta)):
            yield Row(f"`geoengine route`{job}", min(peers.measure(words).cpu_s for _ in range(3)))

        learned, places = ge.Planner(self._network, self._model), self._many[:4000]
        learned.matrix(places[:2, 0], places[:50, 1], depart=DEPART)
        for threads in (1, 2):
            for job, planner, origins, depart in (
                ("4000 x 4000 matrix", self._planner, places[:, 0], None),
                ("200 x 4000 matrix by departure", learned, places[:200, 0], DEPART),
            ):
                start = time.perf_counter()
                planner.matrix(
                    origins, places[:, 1], depart=depart, threads=threads, progress=False
                )
                yield Row(f"{job}, {threads} thread(s), wall time", time.perf_counter() - start)

    @property
    def _ends(self) -> list[str]:
        ends = zip(("from", "to"), self._pairs[0], strict=True)
        return [f"--{end}={lon},{lat}" for end, (lon, lat) in ends]

    @cached_property
    def _node_graph(self) -> str:
        nodes, links, file = (
            self._network.graph.nodes,
            self._network.graph.links,
            self._folder / "graph.npz",
        )
        whole = {"tail": links.tail, "head": links.head, "cost_ms": np.rint(links.cost_s * 1000)}
        real = {"lon": nodes.lon.astype(np.float32), "lat": nodes.lat.astype(np.float32)}
        np.savez(file, **{name: each.astype(np.uint32) for name, each in whole.items()}, **real)
        return str(file)

    @cached_property
    def _model(self) -> ge.TravelTimeModel:
        return ge.TravelTimeModel.load(porto_week_model(self._network, self._data), self._network)
