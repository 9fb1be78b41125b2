"""The two servers, each on one core's worth of threads, and the requests that they are sent."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.inputs import porto_model, random_pairs

HOST = "127.0.0.1"


class Server(NamedTuple):
    """A running server."""

    process: psutil.Process
    port: int

    @property
    def cpu_s(self) -> float:
        """The time of all its processes so far."""
        return sum(sum(each.cpu_times()[:2]) for each in [self.process, *self.process.children()])

    @property
    def memory_mb(self) -> float:
        """The proportional set size of all its processes, which counts shared pages once."""
        processes = [self.process, *self.process.children()]
        return sum(each.memory_full_info().pss for each in processes) / 1e6

    def read(self, target: str, body: Any = None) -> bytes:
        """Return the reply to a GET, or to a POST of `body`."""
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=300)) as connection:
            connection.request("POST" if body else "GET", target, body and json.dumps(body))
            return connection.getresponse().read()


class Porto:
    """The map, and random places on it."""

    def __init__(self, data: Path, folder: Path) -> None:
        extract = data / "osm" / "porto.osm.pbf"
        network = ge.Network.from_osm(extract)
        network.save(folder / "porto.net")
        self.extract, self.folder, self.model = extract, folder, folder / "porto.model"
        shutil.copy(porto_model(network, data), self.model)
        self.planner, self.pairs = ge.Planner(network), random_pairs(network, 5000).lonlat

    def routes(self, query: str = "", count: int = 5000) -> list[str]:
        """Return requests for routes between random places."""
        return [target("route", pair, query) for pair in self.pairs[:count]]

    def tables(self, size: int, query: str = "", count: int = 20) -> list[str]:
        """Return requests for square tables."""
        places = self.pairs.reshape(-1, size, 2)[:count]
        return [target("table", each, query) for each in places]

    def nearests(self, query: str = "", count: int = 5000) -> list[str]:
        """Return requests for the roads near places."""
        return [target("nearest", pair[:1] + 1e-4, query) for pair in self.pairs[:count]]

    def matches(self, query: str = "", count: int = 50) -> list[str]:
        """Return requests to match simulated traces: 50 points of a route, with 4 m of noise."""
        generator, targets = np.random.default_rng(0), []
        for pair in self.pairs[:count]:
            line = self.planner.route(*pair).geometry
            along = np.linspace(0, min(line.length, 0.04), 50)
            points = np.array([line.interpolate(at).coords[0] for at in along])
            times = ";".join(str(1_700_000_000 + 8 * index) for index in range(50))
            noisy = points + generator.normal(0, 4e-5, points.shape)
            targets.append(target("match", noisy, f"timestamps={times}{'&' * bool(query)}{query}"))
        return targets

    def ours(self, *options: Any) -> AbstractContextManager[Server]:
        """Run our server, by default with one worker."""
        command = [sys.executable, "-m", "geoengine", "serve", self.folder / "porto.net"]
        return running([*command, "--model", self.model, *options])

    def osrm(self) -> AbstractContextManager[Server]:
        """Run OSRM on its contraction hierarchy, with one thread and no log of requests."""
        command = [peers.package_file("osrm/bin/osrm-routed"), peers.osrm(self.extract, "CH").path]
        return running([*command, "--ip", HOST, "--threads", 1, "--verbosity", "ERROR"])


def target(service: str, places: np.ndarray, query: str = "") -> str:
    """Return the URL of a request."""
    points = ";".join(f"{lon:.6f},{lat:.6f}" for lon, lat in places)
    return f"/{service}/v1/driving/{points}{'?' * bool(query)}{query}"


@contextmanager
def running(command: list[Any]) -> Iterator[Server]:
    """Start a server on a free port, and stop it after the block."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"DISABLE_ACCESS_LOGGING": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    words = [*map(str, command), "--port", str(port)]
    with psutil.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | quiet) as process:
        try:
            for _ in range(1500):
                if process.poll() is not None:
                    break
                with suppress(psutil.Error):
                    if any(each.status == "LISTEN" for each in process.net_connections()):
                        break
                time.sleep(0.2)
            if process.poll() is not None:
                raise SystemExit(f"{' '.join(words)} did not start")
            yield Server(process, port)
        finally:
            with suppress(psutil.Error):
                process.terminate()
