"""Probe vehicles in a sliding window: their fixes, matched as a stream, and their recent passes.

The newest passes are kept as they were matched. In a large feed, older ones are added up by link
and by time, so that memory and work stop growing with the fleet.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import slot_starts
from geoengine.errors import InputError
from geoengine.jit import Bools, Ints
from geoengine.matching.stream import StreamMatcher
from geoengine.network.network import Network
from geoengine.routing.costs import path_times, time_dependent_costs
from geoengine.storage import Saved, flatten
from geoengine.traveltime.model import TravelTimeModel
from geoengine.traveltime.recent import BIN_S, BINS, EXPECTED, MEMORY_S, PASSES, TOOK, PassRows

BATCH_ROWS = 20  # so many fixes in one push are worth matching at once
_MOST_QUEUED = 5000
_MOST_WHOLE = 10_000  # passes; beyond that, the older half is added up
_OLD_BUCKET_S = 1800.0
_LONG_STAY_S, _JAM_S = 120.0, 900.0  # long stays are kept whole for a time: two of them make a jam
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
        self._sums = PassRows(np.zeros(0, np.int32), np.zeros(0), np.zeros((0, 3)))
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

    def passes(self, now_s: float, rain: Rain | None) -> PassRows | None:
        """Return the passes that still count at a time, or None if there are none."""
        self._match()
        self._fold(now_s, rain)
        parts = [self._model.passes(_timed(links), rain=rain) for links in self._links]
        parts.append(self._scaled(self._sums, rain, 1))
        passes = PassRows._make(map(np.concatenate, zip(*parts, strict=True)))
        return passes if len(passes.link) else None

    def pack(self) -> Saved:
        """Return all that is held."""
        links = pd.concat(self._links) if self._links else pd.DataFrame({"link_id": []})
        arrays = flatten(sums=self._sums) | {f"links.{n}": c.to_numpy() for n, c in links.items()}
        arrays["sums_key"] = self._keys[self._sums.link]
        arrays["links_key"] = self._keys[links["link_id"].to_numpy(np.int64)]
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
        links = pd.DataFrame({n[6:]: a for n, a in arrays.items() if n.startswith("links.")})
        sums = saved.bundle("sums", PassRows)
        if meta["network"] != self._network.fingerprint:
            links["link_id"] = self._links_with(arrays["links_key"])
            sums = sums._replace(link=self._links_with(arrays["sums_key"]))
        links = links[links["link_id"] >= 0]
        self._links, self._sums = [links] if len(links) else [], _rows(sums, sums.link >= 0)

    def _fold(self, now_s: float, rain: Rain | None) -> None:
        """Forget what is too old, and add up the older passes if there are many."""
        sums = _rows(self._sums, self._sums.known_s >= now_s - MEMORY_S)
        if self._links:
            links = pd.concat(self._links, ignore_index=True)
            links = links[links["exit_time"] >= now_s - MEMORY_S]
            if len(links) > _MOST_WHOLE:
                is_old = np.arange(len(links)) < len(links) - _MOST_WHOLE // 2
                is_long = links["exit_time"] - links["enter_time"] > _LONG_STAY_S
                is_old &= ~(is_long & (links["exit_time"] > now_s - _JAM_S)).to_numpy()
                old = self._scaled(self._model.passes(_timed(links[is_old]), rain=rain), rain, -1)
                both = PassRows._make(map(np.concatenate, zip(sums, old, strict=True)))
                links, sums = links[~is_old], _added_up(both, now_s)
            self._links = [links] if len(links) else []
        self._sums = sums

    def _scaled(self, passes: PassRows, rain: Rain | None, power: int) -> PassRows:
        """Multiply or divide the expected seconds by the links' usual times.

        Sums are held divided, so that they follow later reports of rain, and a newer model.
        """
        link, time_s, values = passes
        if not len(link):
            return passes
        midway_s = time_s - values[:, TOOK] / values[:, PASSES] / 2
        costs, starts_s = self._model.costs, slot_starts(midway_s.min(), midway_s.max())
        rainfall = Rain.of(rain, self._network).rainfall(starts_s)
        timed = time_dependent_costs(costs, self._network.timezone, starts_s, rain=rainfall)
        first, link_s = np.arange(len(link) + 1), costs.link_s[link].astype(np.float64)
        _, usual_s = path_times(timed, first, link.astype(np.int32), link_s, 0 * link_s, midway_s)
        values = values.copy()
        values[:, EXPECTED] *= (usual_s + 1e-3) ** power
        return PassRows(link, time_s, values)

    @cached_property
    def _keys(self) -> Ints:
        """A number for each link, which is the same on any map with its ends and its length."""
        nodes, links = self._network.graph.nodes, self._network.graph.links
        ends = [
            axis[end].round(6)
            for end in (links.tail, links.head)
            for axis in (nodes.lon, nodes.lat)
        ]
        table = pd.DataFrame(np.column_stack([*ends, links.length_m.round()]))
        return pd.util.hash_pandas_object(table, index=False).to_numpy()

    def _links_with(self, keys: Ints) -> Ints:
        """Return the link that has each key, or -1."""
        known, link = np.unique(self._keys, return_index=True)
        at = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[at] == keys, link[at], -1).astype(np.int32)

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


def _rows(passes: PassRows, chosen: Bools) -> PassRows:
    return passes if chosen.all() else PassRows._make(each[chosen] for each in passes)


def _added_up(passes: PassRows, now_s: float) -> PassRows:
    """Return a row for each link and bucket of time, at the mean time of its passes."""
    link, time_s, values = passes
    is_old = time_s < now_s - (BINS + 1) * BIN_S
    start_s = time_s - time_s % np.where(is_old, _OLD_BUCKET_S, BIN_S)
    bucket = 2 * (start_s // BIN_S).astype(np.int64) + is_old
    keys, group = np.unique(bucket << 32 | link, return_inverse=True)
    sums: Any = np.column_stack([np.bincount(group, each) for each in values.T])
    known_s = np.bincount(group, time_s * values[:, PASSES]) / sums[:, PASSES]
    return PassRows((keys & 0xFFFFFFFF).astype(np.int32), known_s, sums)
