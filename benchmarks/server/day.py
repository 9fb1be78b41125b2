"""A soak: one simulated day, sped up, with reloads, kills and stalled clients. Two workers."""

import itertools
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil

from benchmarks.server.feeds import READING_S, START, Client, Simulation
from benchmarks.server.servers import HOST, Porto, Server

_VEHICLES, _DETECTORS, _POST_S, _STALLED = 50, 50, 60, 300
_HALF_SENT = b"POST /table/v1/driving HTTP/1.1\r\ncontent-length: 999\r\n\r\n{"


class Day:
    """The counts of the day so far."""

    def __init__(self, porto: Porto) -> None:
        self._porto, self._city = porto, Simulation(porto, _VEHICLES, _DETECTORS)
        self._model = porto.model.read_bytes()
        self._counts, self._version, self._now = Counter[str](), 0, 0

    def report(self) -> None:
        """Print a row for each six hours. The whole server is killed at noon."""
        columns = ("Requests", "Errors", "Cut by a kill", "Posts", "Posts lost", "Reloads")
        columns += ("Refused", "Workers killed", "Stalled clients")
        print(
            f"\n| Hours | {' | '.join(columns)} | Memory, MB |\n|---|{'--:|' * (len(columns) + 1)}"
        )
        options = [*self._city.files, "--workers", 2, "--state-dir", self._porto.folder / "day"]
        for noon in (0, 12):
            with self._porto.ours(*options) as server:
                held = Client(server.port).require("/health")["live_version"]
                lost = max(self._version - held, 0)
                for first in (noon, noon + 6):
                    self._counts, lost = Counter({"Posts lost": lost}), 0
                    self._quarter(server, first)
                    figures = " | ".join(f"{self._counts[name]:,}" for name in columns)
                    print(
                        f"| {first} to {first + 6} | {figures} | {server.memory_mb:,.0f} |",
                        flush=True,
                    )
                server.process.kill()

    def _quarter(self, server: Server, first: int) -> None:
        done, killing = threading.Event(), threading.Event()
        with ThreadPoolExecutor(2) as pool, ExitStack() as stalled:
            jobs = [pool.submit(self._ask, server, done, killing)]
            try:
                for hour in range(first, first + 6):
                    killing.clear()
                    if hour % 6 in (1, 2):
                        jobs.append(pool.submit(self._reload, server, is_damaged=hour % 6 == 2))
                    elif hour % 6 == 3:
                        jobs[-1].result()
                        killing.set()
                        psutil.Process(Client(server.port).require("/health")["worker"]).kill()
                        self._counts["Workers killed"] += 1
                    elif hour % 6 == 4:
                        for number in range(_STALLED):
                            client = stalled.enter_context(
                                socket.create_connection((HOST, server.port))
                            )
                            client.sendall(_HALF_SENT[: number % len(_HALF_SENT)])
                        self._counts["Stalled clients"] += _STALLED
                    self._post_hour(server, hour)
                self._reload(server, is_damaged=False)  # it waits for the new worker too
            finally:
                done.set()
            for job in jobs:
                job.result()

    def _post_hour(self, server: Server, hour: int) -> None:
        client, city = Client(server.port), self._city
        for now in range(3600 * hour + _POST_S, 3600 * hour + 3601, _POST_S):
            posts = {"fixes": [fix for s in range(now - _POST_S, now) for fix in city.fixes(s)]}
            if now % READING_S == 0:
                posts["readings"] = city.readings(now)
            if now % 900 == 0:
                posts["rain"] = [{"time": START.timestamp() + now, "rain_mm": hour % 5 // 3}]
            for kind, rows in posts.items():
                version = client.require(f"/live/{kind}", rows)["version"]
                self._counts.update({"Posts": 1, "Posts lost": max(self._version + 1 - version, 0)})
                self._version, self._now = version, now

    def _ask(self, server: Server, done: threading.Event, killing: threading.Event) -> None:
        porto, client = self._porto, Client(server.port)
        routes, others = (
            porto.routes(),
            [*porto.nearests(count=40), *porto.tables(5), *porto.matches(count=10)],
        )
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            route = f"{routes[number % len(routes)]}?depart={START.timestamp() + self._now:.0f}"
            code = client.send(route if number % 5 else others[number // 5 % len(others)])["code"]
            is_cut = code == "Broken" and killing.is_set()
            self._counts.update(
                {"Requests": 1, "Cut by a kill" if is_cut else "Errors": code != "Ok"}
            )
            time.sleep(0.005)

    def _reload(self, server: Server, *, is_damaged: bool) -> None:
        self._porto.model.write_bytes(self._model[: -1 if is_damaged else None])
        is_taken = Client(server.port).send("/reload", post=True)["code"] == "Ok"
        self._porto.model.write_bytes(self._model)
        self._counts.update(
            {"Reloads" if is_taken else "Refused": 1, "Errors": is_taken == is_damaged}
        )
