"""Probe vehicles in a sliding window: their fixes, matched as a stream, and their recent passes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from geoengine.conditions.rain import Rain
from geoengine.errors import InputError
from geoengine.jit import Ints
from geoengine.matching.stream import StreamMatcher
from geoengine.network.network import Network
from geoengine.storage import Saved
from geoengine.traveltime.model import TravelTimeModel
from geoengine.traveltime.recent import MEMORY_S

BATCH_ROWS = 20  # so many fixes in one push are worth matching at once
_MOST_QUEUED = 5000
_REPORTING_S = 600
_NUMBERS = ("lon", "lat", "occupied", "speed_kph", "heading_deg", "accuracy_m")
_TIMES = ("enter_time", "exit_time")


class Probes:
    """What a fleet has driven in the last hours.

    Attributes
    ----------
    newest_s
        The time of the newest fix, or minus infinity.
    """

    def __init__(self, network: Network, model: TravelTimeModel) -> None:
        self._network, self._model, self._stream = network, model, StreamMatcher(network)
        self._links: list[pd.DataFrame] = []  # float columns, with times in seconds
        self._heard_s: dict[str, float] = {}  # by vehicle
        self._queued = self._finished = 0
        self.newest_s = -math.inf

    def add(self, fixes: Mapping[str, Sequence[Any]]) -> tuple[int, dict[str, int]]:
        """Take columns with times in seconds. Count the links finished and the fixes dropped."""
        if not len(fixes["time"]):
            return 0, {}
        if missing := {"vehicle_id", "lon", "lat"} - set(fixes):
            raise InputError(f"fixes: need {' and '.join(sorted(missing))}")
        vehicle_ids, time_s = _as_text(fixes["vehicle_id"]), fixes["time"]
        more: dict[str, Any] = {n: np.array(fixes[n], float) for n in _NUMBERS if n in fixes}
        if "trip_id" in fixes:
            more["trip_ids"] = _as_text(fixes["trip_id"])
        self._stream.push_arrays(vehicle_ids, time_s, **more)
        self._heard_s.update(zip(map(str, vehicle_ids), time_s, strict=True))
        self.newest_s, self._queued = max(self.newest_s, *time_s), self._queued + len(time_s)
        if len(time_s) >= BATCH_ROWS or self._queued >= _MOST_QUEUED:
            self._match()
        counts = self._finished, self._stream.dropped
        self._finished, self._stream.dropped = 0, {}
        return counts

    def reporting(self) -> int:
        """Return how many vehicles sent a fix in the ten minutes up to the newest."""
        since_s = self.newest_s - _REPORTING_S
        self._heard_s = {name: at_s for name, at_s in self._heard_s.items() if at_s >= since_s}
        return len(self._heard_s)

    def passes(self, now_s: float, rain: Rain | None) -> Any:  # noqa: ARG002
        """Return what `Planner.with_live` takes as matched trips, or None if there are none."""
        self._match()
        if not self._links:
            return None
        links = pd.concat(self._links, ignore_index=True)
        links = links[links["exit_time"] >= now_s - MEMORY_S]
        self._links = [links] if len(links) else []
        return _timed(links) if len(links) else None

    def pack(self, rain: Rain | None) -> Saved:
        """Return all that is held."""
        self.passes(self.newest_s, rain)
        arrays = {
            f"links.{n}": each.to_numpy() for links in self._links for n, each in links.items()
        }
        if arrays:
            arrays["link_key"] = _link_keys(self._network)[arrays["links.link_id"].astype(np.int64)]
        newest_s = self.newest_s if self._heard_s else None
        meta = {
            "network": self._network.fingerprint,
            "heard_s": self._heard_s,
            "newest_s": newest_s,
        }
        held, about = self._stream.state()
        return Saved(meta, arrays).nested({"stream": Saved(about, held)})

    def restore(self, saved: Saved) -> None:
        """Hold what `pack` gave. On a newer map, the passes of links that have changed are lost."""
        meta, arrays = saved
        self._heard_s, self.newest_s = dict(meta["heard_s"]), meta["newest_s"] or -math.inf
        self._stream.restore(saved.part("stream").arrays, meta["stream"])
        if "link_key" in arrays:
            links = pd.DataFrame({n[6:]: a for n, a in arrays.items() if n.startswith("links.")})
            if meta["network"] != self._network.fingerprint:
                links["link_id"] = _links_with(arrays["link_key"], self._network)
            self._links = [links[links["link_id"] >= 0]]

    def _match(self) -> None:
        self._queued = 0
        if (links := self._stream.advance()) is not None and len(links):
            self._finished += len(links)
            numbers = links.drop(columns=["vehicle_id", "trip_id"], errors="ignore")
            numbers = numbers.select_dtypes(["number", "bool", "boolean"])
            seconds = {n: (links[n] - pd.Timestamp(0, tz="UTC")).dt.total_seconds() for n in _TIMES}
            self._links.append(numbers.astype(np.float64).assign(**seconds))


def _as_text(ids: Sequence[Any]) -> list[str | None]:
    return [None if each is None else str(each) for each in ids]


def _timed(links: pd.DataFrame) -> pd.DataFrame:
    times = {n: pd.to_datetime((links[n] * 1e6).round(), unit="us", utc=True) for n in _TIMES}
    return links.assign(**times)


def _link_keys(network: Network) -> Ints:
    """Return a number for each link that is the same on any map with its ends and its length."""
    nodes, links = network.graph.nodes, network.graph.links
    ends = [
        np.round(axis[end], 6)
        for end in (links.tail, links.head)
        for axis in (nodes.lon, nodes.lat)
    ]
    table = pd.DataFrame(np.column_stack([*ends, links.length_m.round()]))
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _links_with(keys: Ints, network: Network) -> Ints:
    """Return the link that has each key, or -1."""
    known, link = np.unique(_link_keys(network), return_index=True)
    at = np.searchsorted(known, keys).clip(max=len(known) - 1)
    return np.where(known[at] == keys, link[at], -1)
