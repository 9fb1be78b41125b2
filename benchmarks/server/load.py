"""Bounded loads from wrk."""

import random
import signal
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.server.servers import HOST, Porto, Server

_DEPART = "depart=2013-07-01T08:15&rain_mm_h=5"
_LEAFLET = "overview=false&alternatives=true&steps=true"
_LONGEST_S = 600


class Load(NamedTuple):
    """What a load took."""

    requests: int
    failed: int
    wall_s: float
    cpu_s: float  # of the server

    @property
    def per_cpu_s(self) -> float:
        """Requests for each second that the server ran."""
        return self.requests / self.cpu_s


def run_load(
    porto: Porto,
    server: Server,
    targets: list[str],
    *,
    connections: int,
    seconds: int,
    most: int = 0,
) -> Load:
    """Send requests in turn for some seconds, or until there are `most` replies."""
    file, before_s = porto.folder / "targets.txt", server.cpu_s
    file.write_text("\n".join(targets))
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s"]
    command += ["-s", str(Path(__file__).with_name("requests.lua")), f"http://{HOST}:{server.port}"]
    command += ["--", str(file), *([str(most)] if most else [])]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as wrk:
        is_done = wrk.stderr.readline()
        while is_done and wrk.poll() is None:  # wrk misses a signal that comes as it starts
            time.sleep(0.2)
            wrk.send_signal(signal.SIGINT)
        cpu_s = server.cpu_s - before_s
        requests, failed, micros = map(int, wrk.stdout.read().split()[-3:])
    return Load(requests, failed, micros / 1e6, cpu_s)


def speed(porto: Porto, ours: Server, osrm: Server, seconds: int) -> None:
    """Print requests per CPU-second, under the same load from 8 connections."""
    jobs = {
        "Route, default options": porto.routes(),
        "Route, `overview=false`": porto.routes("overview=false"),
        "Route, full GeoJSON line": porto.routes("overview=full&geometries=geojson"),
        "Route with steps": porto.routes("steps=true"),
        "Route with annotations": porto.routes("annotations=true"),
        "Route as Leaflet asks: steps and alternatives": porto.routes(_LEAFLET),
        "Route with two alternatives": porto.routes("alternatives=2"),
        "100 x 100 table": porto.tables(100),
        "100 x 100 table with distances": porto.tables(100, "annotations=duration,distance"),
        "10 x 10 table": porto.tables(10, count=500),
        "Nearest": porto.nearests(),
        "Match of 50 fixes": porto.matches(),
        "Route by departure, in rain, with its ETA": porto.routes(_DEPART),
    }
    print("| Requests per CPU-second | geoengine | OSRM CH | Ratio | By the clock | Our errors |")
    print("|---|--:|--:|--:|--:|--:|")
    for job, targets in jobs.items():
        loads = []
        untimed = [each.removesuffix(f"?{_DEPART}") for each in targets]
        for server, asked in ((ours, targets), (osrm, untimed)):
            run_load(porto, server, asked, connections=1, seconds=_LONGEST_S, most=20)
            loads.append(run_load(porto, server, asked, connections=8, seconds=seconds))
        own, peer = loads
        by_clock = own.requests / own.wall_s / (peer.requests / peer.wall_s)
        beside = f"{peer.per_cpu_s:,.0f} | {own.per_cpu_s / peer.per_cpu_s:.1f} | {by_clock:.1f}"
        print(f"| {job} | {own.per_cpu_s:,.0f} | {beside} | {own.failed} |", flush=True)


def stall(porto: Porto, ours: Server) -> None:
    """Print how long routes take while a large table is worked on."""
    body = {"coordinates": porto.pairs[:1000].reshape(-1, 2).tolist()}
    body["annotations"] = ["duration", "distance"]

    def took_ms(target: str) -> float:
        start = time.perf_counter()
        ours.read(target)
        return 1000 * (time.perf_counter() - start)

    ours.read(porto.tables(100)[0])
    alone, routes = [took_ms(each) for each in porto.routes(count=300)], porto.routes() * 4
    with ThreadPoolExecutor(1) as pool:
        start, table = time.perf_counter(), pool.submit(ours.read, "/table/v1/driving", body)
        beside = [took_ms(each) for each in routes if not table.done()]
        size, table_s = len(table.result()), time.perf_counter() - start
    print("\n| A route's latency, ms | Routes | Median | p99 | Worst |\n|---|--:|--:|--:|--:|")
    busy = f"During a 2,000 x 2,000 table ({table_s:.1f} s, {size / 1e6:.0f} MB)"
    for name, times in (("Alone", alone), (busy, beside)):
        median, high = (
            statistics.median(times),
            statistics.quantiles(times, n=100, method="inclusive")[-1],
        )
        print(
            f"| {name} | {len(times):,} | {median:.1f} | {high:.1f} | {max(times):.1f} |",
            flush=True,
        )


def soak(porto: Porto, ours: Server, requests: int) -> None:
    """Print errors and memory through a long mixed load from 64 connections."""
    targets = [
        *porto.routes(count=3500),
        *porto.routes("steps=true&annotations=true&geometries=geojson", 150),
        *porto.routes(_LEAFLET, 10),
        *porto.routes(_DEPART, 200),
        *porto.routes("exclude=toll", 40),
        *porto.nearests("number=3", 950),
        *porto.tables(10, count=110),
        *porto.tables(100, count=10),
        *porto.matches(count=30),
    ]
    random.Random(0).shuffle(targets)
    print(
        "\n| Mixed load | Requests | Errors | Per CPU-second | Resident MB |\n|---|--:|--:|--:|--:|"
    )
    stages = [("Warm-up", len(targets)), *((f"Quarter {n}", requests // 4) for n in range(1, 5))]
    for name, most in stages:
        load = run_load(porto, ours, targets, connections=64, seconds=_LONGEST_S, most=most)
        resident_mb = ours.process.memory_info().rss / 1e6
        figures = f"{load.requests:,} | {load.failed} | {load.per_cpu_s:,.0f} | {resident_mb:.1f}"
        print(f"| {name} | {figures} |", flush=True)
