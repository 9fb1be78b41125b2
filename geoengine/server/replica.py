"""A worker's replica of what the coordinator publishes: the dataset, and the live data."""

import logging
import os
import pickle
import signal
from contextlib import suppress
from typing import Any

from geoengine.server.coordinator import Channel, free_old_files, in_background
from geoengine.server.dataset import Dataset, Files
from geoengine.server.limits import RefusalError
from geoengine.server.parsing import from_url
from geoengine.server.state import LiveData, ServiceState
from geoengine.warm_up import warm_up

_FIRST_REQUESTS = (
    ("route", b"steps=true&annotations=true"),
    ("route", b"depart=now"),
    ("nearest", b""),
    ("match", b"steps=true"),
)


class Replica:
    """Ready to serve once it is made. Call `catch_up` from one thread at a time.

    Attributes
    ----------
    states
        What answers requests, by profile.
    """

    def __init__(self, channel: Channel, snap_radius_m: float) -> None:
        self.counters, self._snap_radius_m = channel.counters, snap_radius_m
        self._call, follow = channel.connect(), channel.connect()
        self._datasets: dict[int, Dataset] = {}
        self._parts: dict[str, Any] = {}
        self._numbers: dict[str, int] = {}
        follow("report_loaded", -1, None)
        self.catch_up(eagerly=True)
        follow("report_loaded", self._generation, None)
        in_background(self._follow_reloads, follow, self._generation)

    @property
    def is_behind(self) -> bool:
        """Whether an answer now would miss a reload, or a post that was promised."""
        counters = self.counters
        return counters.promised > self._version or counters.generation > self._generation

    @property
    def has_news(self) -> bool:
        """Whether there is anything newer to take up."""
        counters = self.counters
        return counters.published > self._version or counters.generation > self._generation

    def catch_up(self, *, eagerly: bool = False) -> None:
        """Take up what is promised or, `eagerly`, what is published, and find its first route."""
        files, version, parts = self._call("current", self._numbers, not eagerly)
        dataset = self._datasets.get(files.generation) or self._load(files)
        for name, (number, data) in (parts or {}).items():
            self._numbers[name], self._parts[name] = number, pickle.loads(data)
        live = None if parts is None else LiveData(version, **self._parts)
        states = ServiceState.by_profile(dataset, live)
        if eagerly and live and live.sources:
            _ask(states[dataset.profiles[0]], "route", b"")
        self.states, self.dataset = states, dataset
        self._generation, self._version = files.generation, version
        for older in [each for each in list(self._datasets) if each < files.generation]:
            del self._datasets[older]
            in_background(free_old_files)

    def _load(self, files: Files) -> Dataset:
        """Load files, and make the kernels and indexes that first requests would wait for."""
        dataset = Dataset(files, self._snap_radius_m)
        for profile, state in ServiceState.by_profile(dataset, None).items():
            if profile in ("car", "bike", "walk"):
                warm_up(state.planner)
                for name, query in _FIRST_REQUESTS:
                    _ask(state, name, query)
                dataset.warm |= {(profile, False), (profile, True)}
        self._datasets[files.generation] = dataset
        return dataset

    def _follow_reloads(self, call: Any, generation: int) -> None:
        with suppress(RefusalError):
            while True:
                files, error = call("newer_files", generation), None
                try:
                    self._load(files)
                except Exception as fault:
                    logging.getLogger(__name__).exception("A worker cannot load the new files")
                    error = f"a worker cannot load the files: {fault}"
                generation = files.generation
                call("report_loaded", generation, error)
        os.kill(os.getpid(), signal.SIGTERM)  # the coordinator was killed: give up the port


def _ask(state: ServiceState, name: str, query: bytes) -> None:
    points = state.dataset.examples[state.profile][: 1 if name == "nearest" else 2]
    with suppress(RefusalError):
        request = from_url(name, ";".join(f"{lon},{lat}" for lon, lat in points), query)
        request.service.answer(state, request.points, request.options)
