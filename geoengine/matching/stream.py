"""Online map matching: a sliding window of each vehicle's fixes, with the batch kernels.

Links before an *anchor* fix are emitted. The next window starts at the anchor, pinned to its
link, so that what follows always joins what has gone.
"""

import dataclasses
import heapq
import math
import statistics
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geoengine.errors import InputError
from geoengine.jit import Ints, Records
from geoengine.matching import status
from geoengine.matching.batch import Traces
from geoengine.matching.cleaning import LONGEST_STEP_S
from geoengine.matching.datum import check_axes, check_datum
from geoengine.matching.fixes import FIX, new_fixes, sort_fixes, stack
from geoengine.matching.frames import links_frame, read_fixes
from geoengine.matching.paths import TRAVERSAL
from geoengine.matching.pipeline import PARKED_S, MatcherSettings, match_runs, model_of
from geoengine.matching.window import OpenPath, Window
from geoengine.network.network import Network
from geoengine.network.ragged import firsts, owners
from geoengine.network.rules.vehicles import Vehicle
from geoengine.tables.traces import as_traces

_SAVED_FIELDS = ("time_s", "lon", "lat", "speed_m_s", "heading_deg", "accuracy_m", "occupied")
_DECODE_EVERY = 0.5  # of the lag
_CHECKED_FIXES = 300  # before the first path, the datum and the axes are checked on so many


@dataclasses.dataclass(slots=True)
class _Track:
    """One vehicle's fixes that are held, and how far its links have been emitted."""

    fixes: list[bytes] = dataclasses.field(default_factory=list)
    trip_ids: list[Hashable] = dataclasses.field(default_factory=list)  # by fix
    oldest_s: float = math.inf
    newest_s: float = -math.inf
    since_s: float = -math.inf  # earlier fixes are dealt with
    decoded_s: float = -math.inf
    due_s: float = math.inf  # when it may next have something to emit
    open: OpenPath | None = None


class StreamMatcher:
    """Takes fixes as they arrive from many vehicles, and gives out finished links.

    A link is given out `lag_s` to 1.5 `lag_s` after a vehicle leaves it, once four more fixes
    and 150 m have confirmed it. Without them it waits 2 `lag_s` + `parked_s` at most, by the
    feed's own clock. Only fixes as recent as that are held, and a vehicle is forgotten after half
    an hour of silence. A push that is refused changes nothing. Use one matcher from one thread at
    a time.

    Parameters
    ----------
    network, vehicle, crs, max_gap_s, parked_s
        As for `match`.
    lag_s
        How long a decision waits for later evidence.

    Attributes
    ----------
    dropped
        Counts of the fixes that could not be used, by reason. A fix is ``late`` if its vehicle's
        links up to that time had been given out.
    """

    def __init__(
        self,
        network: Network,
        *,
        lag_s: float = 60.0,
        vehicle: Vehicle | str | None = None,
        crs: object = None,
        max_gap_s: float | None = None,
        parked_s: float = PARKED_S,
    ) -> None:
        if not 0 < lag_s < np.inf:
            raise InputError(f"lag_s: must be a positive number of seconds, not {lag_s!r}")
        self._settings = MatcherSettings.checked(network, max_gap_s, parked_s, vehicle)
        self.network, self._crs = network, crs
        self.dropped: dict[str, int] = {}
        self._lag_s, self._longest_s = lag_s, 2 * lag_s + min(parked_s, LONGEST_STEP_S)
        self._silence_s = max(max_gap_s or LONGEST_STEP_S, self._longest_s)
        self._tracks: dict[Hashable, _Track] = {}
        self._agenda: list[tuple[float, int, Hashable]] = []  # a heap; some entries are outdated
        self._due: dict[Hashable, None] = {}  # the vehicles that are due by their own clocks
        self._fresh_s: list[float] = []  # the times that came since the last advance
        self._first_places: list[tuple[float, float]] = []
        self._columns: set[str] = set()  # which of trip_id and occupied the feed has
        self._n_paths = self._n_entries = 0

    @property
    def held_fixes(self) -> int:
        """How many fixes are waiting."""
        return sum(len(track.fixes) for track in self._tracks.values())

    def push(self, fixes: Traces) -> pd.DataFrame:
        """Take a frame of fixes, and return the newly finished links, as in `Matched.links`.

        Fixes may come in any order, as long as they are not ``late``.
        """
        frame = as_traces(fixes, self._crs)
        trip_ids = None
        if "trip_id" in frame:
            trip_ids = frame["trip_id"].to_numpy(object, na_value=None).tolist()
        self._hold(read_fixes(self.network, frame)[0], frame["vehicle_id"].tolist(), trip_ids)
        self._columns |= {"occupied"}.intersection(frame.columns)
        links = self.advance()
        return self._no_links.copy(deep=False) if links is None else links

    def push_arrays(
        self,
        vehicle_ids: Sequence[Hashable],
        time_s: ArrayLike,
        lon: ArrayLike,
        lat: ArrayLike,
        *,
        trip_ids: Sequence[Hashable] | None = None,
        occupied: ArrayLike | None = None,
        speed_kph: ArrayLike = math.nan,
        heading_deg: ArrayLike = math.nan,
        accuracy_m: ArrayLike = math.nan,
    ) -> None:
        """Take fixes in UTC seconds and WGS84, with no frame, and leave matching to `advance`.

        What is not known is NaN, or None for an id.
        """
        try:
            flags = -1 if occupied is None else np.nan_to_num(np.asarray(occupied, float), nan=-1)
            fixes = new_fixes(
                self.network, time_s, np.full(len(vehicle_ids), lon, float), np.asarray(lat, float),
                vehicle=[-(each is None) for each in vehicle_ids],
                occupied=flags, speed_m_s=np.asarray(speed_kph, float) / 3.6,
                heading_deg=heading_deg, accuracy_m=accuracy_m,
            )  # fmt: skip
            if trip_ids is not None and len(trip_ids) != len(fixes):
                raise ValueError("trip_ids has another length")
            hash((*vehicle_ids, *(() if trip_ids is None else trip_ids)))
        except (TypeError, ValueError) as error:
            raise InputError(f"fixes: expected a value for each vehicle id: {error}") from error
        self._hold(fixes, vehicle_ids, trip_ids)
        if occupied is not None:
            self._columns.add("occupied")

    def advance(self) -> pd.DataFrame | None:
        """Match the vehicles that are due, and return any newly finished links, or else None."""
        if not self._fresh_s:
            return None
        # One wrong clock among many must not end every trip.
        clock_s, self._fresh_s = statistics.median(self._fresh_s), []
        while self._agenda and self._agenda[0][0] <= clock_s:
            vehicle = heapq.heappop(self._agenda)[2]
            if vehicle in self._tracks and self._tracks[vehicle].due_s <= clock_s:
                self._due[vehicle] = None
        return self._decode(list(self._due), clock_s) if self._due else None

    def flush(self) -> pd.DataFrame:
        """End every path at its last fix, and return the links that were still held."""
        links = self._decode(list(self._tracks), math.inf)
        self._agenda, self._fresh_s = [], []
        return self._no_links.copy(deep=False) if links is None else links

    def state(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Return all that is held, for `restore`: plain arrays, and plain data for JSON."""
        tracks = self._tracks.values()
        fixes = np.frombuffer(b"".join(fix for track in tracks for fix in track.fixes), FIX)
        opened = np.frombuffer(
            b"".join(t.open.traversal.tobytes() for t in tracks if t.open), TRAVERSAL
        )
        arrays = {f"fix_{name}": fixes[name].copy() for name in _SAVED_FIELDS}
        arrays |= {f"open_{name}": opened[name].copy() for name in TRAVERSAL.names or ()}
        arrays["clocks"] = np.array([(t.since_s, t.decoded_s) for t in tracks]).reshape(-1, 2)
        arrays["path_id"] = np.array([t.open.path_id if t.open else -1 for t in tracks], np.int64)
        arrays["fresh_s"] = np.array(self._fresh_s, float)
        return arrays, {
            "network": self.network.fingerprint,
            "vehicle_ids": list(self._tracks),
            "trip_ids": [list(track.trip_ids) for track in tracks],
            "columns": sorted(self._columns),
            "paths": self._n_paths,
            "dropped": dict(self.dropped),
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]], meta: Mapping[str, Any]) -> Self:
        """Take up a `state`. On another network, the fixes that were held start new paths."""
        given = {name: arrays[f"fix_{name}"] for name in _SAVED_FIELDS}
        fixes = iter(_as_bytes(new_fixes(self.network, **given)))
        opened = np.zeros(len(arrays["open_arc"]), TRAVERSAL)
        for name in TRAVERSAL.names or ():
            opened[name] = arrays[f"open_{name}"]
        is_same, rows = meta["network"] == self.network.fingerprint, iter(opened[:, None])
        self._tracks, self._agenda, self._due = {}, [], {}
        for vehicle, trip_ids, (since_s, decoded_s), path_id in zip(
            meta["vehicle_ids"],
            meta["trip_ids"],
            arrays["clocks"].tolist(),
            arrays["path_id"].tolist(),
            strict=True,
        ):
            track = _Track([next(fixes) for _ in trip_ids], list(trip_ids))
            track.since_s, track.decoded_s = since_s, decoded_s
            time_s = np.frombuffer(b"".join(track.fixes), FIX)["time_s"].tolist()
            track.oldest_s, track.newest_s = min(time_s), max(time_s)
            track.open = OpenPath(path_id, next(rows)) if is_same and path_id >= 0 else None
            self._tracks[vehicle] = track
            self._schedule(vehicle, track)
        self._columns, self._n_paths = set(meta["columns"]), meta["paths"]
        self._fresh_s, self.dropped = arrays["fresh_s"].tolist(), dict(meta["dropped"])
        return self

    @cached_property
    def _no_links(self) -> pd.DataFrame:
        return self._links(np.zeros(0, TRAVERSAL), np.zeros(0, int), [], [], [], [])

    def _hold(
        self, fixes: Records, vehicle_ids: Sequence[Hashable], trip_ids: Sequence[Hashable] | None
    ) -> None:
        """Keep the fixes that are sound and not late."""
        if self._crs is None and self._n_paths == 0 and len(self._first_places) < _CHECKED_FIXES:
            places = self._first_places + fixes[["lon", "lat"]].tolist()
            check_datum(self.network, *np.reshape(places, (-1, 2)).T)
            check_axes(self.network, *np.reshape(places, (-1, 2)).T)
            self._first_places = places[:_CHECKED_FIXES]
        if trip_ids is not None:
            self._columns.add("trip_id")
        for fix, reason, time_s, vehicle, trip_id in zip(
            _as_bytes(fixes), fixes["status"].tolist(), fixes["time_s"].tolist(), vehicle_ids,
            [None] * len(fixes) if trip_ids is None else trip_ids, strict=True,
        ):  # fmt: skip
            track = self._tracks.get(vehicle) or _Track()
            if reason != status.MATCHED or time_s < track.since_s:
                self._drop(status.NAMES[reason] if reason else "late", 1)
                continue
            self._tracks[vehicle] = track
            track.fixes.append(fix)
            track.trip_ids.append(trip_id)
            track.oldest_s, track.newest_s = (
                min(track.oldest_s, time_s),
                max(track.newest_s, time_s),
            )
            self._fresh_s.append(time_s)
            self._schedule(vehicle, track)

    def _drop(self, reason: str, count: int) -> None:
        self.dropped[reason] = self.dropped.get(reason, 0) + count

    def _schedule(self, vehicle: Hashable, track: _Track) -> None:
        """Note when a vehicle is next due: with fixes older than the lag, or after long silence."""
        due_s = track.newest_s + self._silence_s
        if track.newest_s > track.oldest_s:
            rested_s = track.decoded_s + _DECODE_EVERY * self._lag_s
            due_s = min(due_s, max(rested_s, track.oldest_s + self._lag_s))
        if due_s <= track.newest_s:
            self._due[vehicle] = None
        elif due_s != track.due_s:
            self._n_entries += 1
            heapq.heappush(self._agenda, (due_s, self._n_entries, vehicle))
        track.due_s = due_s

    def _decode(self, vehicles: list[Hashable], clock_s: float) -> pd.DataFrame | None:
        """Match some vehicles' fixes, emit what is settled, and hold on to the rest."""
        tracks = [self._tracks[vehicle] for vehicle in vehicles]
        held = [fix for track in tracks for fix in track.fixes]
        trip_ids = [trip_id for track in tracks for trip_id in track.trip_ids]
        codes = {trip_id: code for code, trip_id in enumerate(dict.fromkeys(trip_ids))}
        first = firsts(np.array([len(track.fixes) for track in tracks], int))
        fixes = np.frombuffer(bytearray().join(held), FIX)
        fixes["vehicle"], fixes["row"] = owners(first), np.arange(len(fixes))
        fixes["trip"] = [codes[trip_id] for trip_id in trip_ids]
        runs = sort_fixes(fixes)
        pinned = [track.open.traversal["arc"][0] if track.open else -1 for track in tracks]
        runs.fixes["pinned"][first[:-1]] = pinned
        decoded = match_runs(self.network, runs, self._settings)

        arcs = model_of(self.network, self._settings.vehicle).arcs.arc
        window = Window(arcs, runs.fixes["time_s"], decoded, self._n_paths)
        rows, is_done = runs.fixes["row"].tolist(), np.ones(len(fixes), np.bool_)
        self._due = {}
        for vehicle, track, (start, stop) in zip(
            vehicles, tracks, pairwise(first.tolist()), strict=True
        ):
            now_s = max(track.newest_s, clock_s)
            if now_s >= track.newest_s + self._silence_s:
                window.close(start, stop, track.open)
                del self._tracks[vehicle]
                continue
            anchor = window.anchor(start, stop, now_s - self._lag_s, now_s - self._longest_s)
            track.open = window.emit(start, anchor, track.open)
            track.fixes = [held[row] for row in rows[anchor:stop]]
            track.trip_ids = [trip_ids[row] for row in rows[anchor:stop]]
            time_s = window.time_s[anchor:stop]
            track.since_s, track.oldest_s, track.newest_s = time_s[0], min(time_s), max(time_s)
            track.decoded_s, track.due_s, is_done[anchor:stop] = now_s, math.inf, False
            self._schedule(vehicle, track)
        for reason, count in Counter(decoded.point["status"][is_done].tolist()).items():
            if reason != status.MATCHED:
                self._drop(status.NAMES[reason], count)
        self._n_paths = window.n_paths
        if not window.emitted:
            return None
        fix, path_ids, traversals = map(list, zip(*window.emitted, strict=True))
        return self._links(
            stack(traversals),
            np.array([len(each) for each in traversals]),
            path_ids,
            [vehicles[index] for index in runs.fixes["vehicle"][fix].tolist()],
            [trip_ids[rows[index]] for index in fix],
            runs.fixes["occupied"][fix].tolist(),
        )

    def _links(
        self,
        traversals: Records,
        n_rows: Ints,
        path_ids: list[int],
        vehicle_ids: list[Hashable],
        trip_ids: list[Hashable],
        occupied: list[int],
    ) -> pd.DataFrame:
        ids = {"vehicle_id": pd.Index(vehicle_ids).array, "path_id": np.array(path_ids, np.int64)}
        if "trip_id" in self._columns:
            ids["trip_id"] = pd.Index(trip_ids).array
        if "occupied" in self._columns:
            flags = np.array(occupied, np.int8)
            is_known = flags >= 0
            ids["occupied"] = (
                flags > 0 if is_known.all() else pd.arrays.BooleanArray(flags > 0, ~is_known)
            )
        return links_frame(self.network, traversals, n_rows, ids)


def _as_bytes(fixes: Records) -> list[bytes]:
    return fixes.view(f"V{FIX.itemsize}").tolist()
