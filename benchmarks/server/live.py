"""What live data costs: single posts, a city's fleet in real time, and a restart."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.server.feeds import READING_S, START, Client, Simulation
from benchmarks.server.servers import Porto, Server

_VEHICLES, _DETECTORS, _ROUTES_A_SECOND = 5000, 200, 100
_MORNING_S = 7 * 3600


def report(porto: Porto, minutes: int, seconds: int) -> None:
    """Print the costs after so many `minutes` of the feed, each measured for `seconds`."""
    city = Simulation(porto, _VEHICLES, _DETECTORS)
    options, now = [*city.files, "--state-dir", porto.folder / "live"], _MORNING_S + 60 * minutes
    with porto.ours(*options) as server:
        client = Client(server.port)
        for first in range(_MORNING_S, now, 20):
            client.require(
                "/live/fixes", [f for s in range(first, first + 20) for f in city.fixes(s)]
            )
            if first % READING_S == 0:
                client.require("/live/readings", city.readings(first))
        client.require("/health")

        print("\n| A post of | Posts | Median, ms | p99, ms | CPU, ms |\n|---|--:|--:|--:|--:|")
        for kind, rows in (("fixes", city.fixes(now)), ("readings", city.readings(now))):
            before_s, times_ms = (
                server.cpu_s,
                [_took_ms(client, f"/live/{kind}", [r]) for r in rows],
            )
            client.require("/health")  # the work that the posts left is counted too
            cpu_ms = 1000 * (server.cpu_s - before_s) / len(rows)
            name = {"fixes": "One fix", "readings": "One reading"}[kind]
            print(f"| {name} | {len(rows)} | {_percentiles(times_ms)} | {cpu_ms:.1f} |", flush=True)

        print("\n| The feed | Cores, with no routes | Routes | Median, ms | p99, ms |")
        print("|---|--:|--:|--:|--:|")
        for name, size in (("None", 0), ("A post a second", 500), ("A post for each fix", 1)):
            before_s, started_s = server.cpu_s, time.perf_counter()
            _feed(server, city, range(now + 1, now + 1 + seconds * bool(size)), size)
            cores = (server.cpu_s - before_s) / (time.perf_counter() - started_s) if size else 0
            now += seconds * bool(size)
            with ThreadPoolExecutor(1) as pool:
                fed = pool.submit(_feed, server, city, range(now + 1, now + 1 + seconds), size)
                times_ms = _routes(porto, server, now, seconds)
            now += seconds * bool(size)
            fed.result()
            figures = f"{cores:.2f} | {len(times_ms):,} | {_percentiles(times_ms)}"
            print(f"| {name} | {figures} |", flush=True)
        memory_mb, version = (
            server.memory_mb,
            client.require("/live/fixes", city.fixes(now + 1))["version"],
        )
        server.process.kill()
    started_s = time.perf_counter()
    with porto.ours(*options) as server:
        lost = version - Client(server.port).require("/health")["live_version"]
        took = f"{time.perf_counter() - started_s:.1f} s ({server.cpu_s:.1f} CPU s)"
    print(f"\nMemory: {memory_mb:,.0f} MB. After a kill -9: serving in {took}, {lost} posts lost.")
    print(f"Load average: {os.getloadavg()[0]:.1f}.")


def _feed(server: Server, city: Simulation, seconds: range, size: int) -> None:
    """Post each second's fixes in real time, `size` at once, and its share of the readings."""
    client, started_s = Client(server.port), time.perf_counter()
    for second in seconds if size else ():
        fixes = city.fixes(second)
        for first in range(0, len(fixes), size):
            due_s = started_s + second - seconds.start + first / len(fixes)
            time.sleep(max(due_s - time.perf_counter(), 0))
            client.require("/live/fixes", fixes[first : first + size])
        if second % READING_S < _DETECTORS:
            client.require("/live/readings", [city.readings(second)[second % READING_S]])


def _routes(porto: Porto, server: Server, now: int, seconds: int) -> list[float]:
    """Return the latencies of routes with ETAs, at a steady rate."""
    client, started_s, times_ms = Client(server.port), time.perf_counter(), []
    targets = porto.routes(f"depart={START.timestamp() + now:.0f}", seconds * _ROUTES_A_SECOND)
    for number, target in enumerate(targets):
        if (elapsed_s := time.perf_counter() - started_s) > seconds - 1:
            break
        time.sleep(max(number / _ROUTES_A_SECOND - elapsed_s, 0))
        times_ms.append(_took_ms(client, target))
    return times_ms


def _took_ms(client: Client, target: str, rows: Any = None) -> float:
    started_s = time.perf_counter()
    client.require(target, rows)
    return 1000 * (time.perf_counter() - started_s)


def _percentiles(times_ms: Iterable[float]) -> str:
    return "{:.1f} | {:.1f}".format(*np.percentile([*times_ms], [50, 99]))
