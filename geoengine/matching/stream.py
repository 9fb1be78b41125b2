"""Online map matching: a sliding window of each vehicle's fixes, with the batch kernels.

Links before an *anchor* fix are given out. The next window starts at the anchor, pinned to its
link, so that what follows always joins what has gone.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints, Records
from geoengine.matching import status
from geoengine.matching.arcs import arcs_of
from geoengine.matching.batch import PARKED_S, checked_limits, positions
from geoengine.matching.cleaning import LONGEST_STEP_S
from geoengine.matching.datum import check_axes, check_datum
from geoengine.matching.fixes import COLUMNS, Runs, sort_fixes
from geoengine.matching.frames import FreshTables
from geoengine.matching.pipeline import Decoded, match_runs, stack
from geoengine.network.network import Network
from geoengine.network.ragged import firsts
from geoengine.tables.times import from_utc_ns
from geoengine.tables.traces import as_traces

_SETTLING_FIXES = 4  # an anchor has this many fixes after it,
_SETTLING_M = 150.0  # and this much driving, unless it has waited too long
_DECODE_EVERY = 0.5  # of the lag


class _Open(NamedTuple):
    """A vehicle's unfinished path."""

    path_id: int
    traversal: Records  # the traversal that holds the anchor, cut there, as an array of one


class _Progress(NamedTuple):
    """How far one vehicle's feed has been given out."""

    since_s: float  # earlier fixes are dealt with
    decoded_s: float
    open: _Open | None


class StreamMatcher:
    """Takes fixes as they arrive from many vehicles, and gives out finished links.

    A link is given out `lag_s` to 1.5 `lag_s` after a vehicle leaves it, once four more fixes
    and 150 m have confirmed it. Without them it waits 2 `lag_s` + `parked_s` at most, by the
    feed's own clock. Only fixes as recent as that are held, and a vehicle is forgotten after half
    an hour of silence. Use one matcher from one thread at a time.

    Parameters
    ----------
    network, crs, max_gap_s, parked_s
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
        crs: object = None,
        max_gap_s: float | None = None,
        parked_s: float = PARKED_S,
    ) -> None:
        if not 0 < lag_s < np.inf:
            raise InputError(f"lag_s: must be a positive number of seconds, not {lag_s!r}")
        self.network, self._crs = network, crs
        self.dropped: dict[str, int] = {}
        self._limits = checked_limits(max_gap_s, parked_s)
        self._lag_s, self._longest_s = lag_s, 2 * lag_s + min(parked_s, LONGEST_STEP_S)
        self._silence_s = max(max_gap_s or LONGEST_STEP_S, self._longest_s)
        self._held = pd.DataFrame(
            {"vehicle_id": [], "time": from_utc_ns([], network.timezone), "lon": [], "lat": []}
        )
        self._progress: dict[Hashable, _Progress] = {}
        self._n_paths = 0

    @property
    def held_fixes(self) -> int:
        """How many fixes are waiting."""
        return len(self._held)

    def push(self, fixes: Any) -> pd.DataFrame:
        """Take a frame of fixes, and return the newly finished links, as in `Matched.links`.

        Fixes may come in any order, as long as they are not ``late``.
        """
        fresh = self._usable(as_traces(fixes, self._crs))
        if len(fresh) == 0:
            return self._decode(np.zeros(len(self._held), bool), -np.inf)
        held = pd.concat([self._held, fresh], ignore_index=True) if len(self._held) else fresh
        if self._crs is None and self._n_paths == 0:
            check_datum(self.network, *positions(held))
            check_axes(self.network, *positions(held))
        self._held = held
        clock_s = float(np.median(_seconds(fresh)))  # one wrong clock must not end every trip
        return self._decode(self._due(clock_s), clock_s)

    def flush(self) -> pd.DataFrame:
        """End every path at its last fix, and return the links that were still held."""
        return self._decode(np.ones(len(self._held), bool), np.inf)

    def _usable(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that are sound and not late, with zone-aware times."""
        runs = sort_fixes(self.network, frame)
        self._count(runs.statuses)
        rows = frame[[name for name in COLUMNS if name in frame]].take(runs.row)
        rows["time"] = from_utc_ns(runs.time_ns[runs.row], self.network.timezone)
        vehicle, ids = pd.factorize(rows["vehicle_id"])
        late = runs.fixes.time_s < self._known(ids)[0][vehicle]
        if late.any():
            self.dropped["late"] = self.dropped.get("late", 0) + int(late.sum())
        return rows[~late].reset_index(drop=True)

    def _count(self, statuses: Ints) -> None:
        for code, count in enumerate(np.bincount(statuses).tolist()):
            if count and code != status.MATCHED:
                self.dropped[status.NAMES[code]] = self.dropped.get(status.NAMES[code], 0) + count

    def _known(self, ids: Any) -> Floats:
        """Return the `since_s` and the `decoded_s` of some vehicles."""
        new = _Progress(-np.inf, -np.inf, None)
        return np.array([self._progress.get(one, new)[:2] for one in ids.tolist()]).reshape(-1, 2).T

    def _due(self, clock_s: float) -> Bools:
        """Mark the held fixes of the vehicles that may have something to give out."""
        vehicle, ids = pd.factorize(self._held["vehicle_id"])
        time_s = _seconds(self._held)
        oldest_s, newest_s = np.full(len(ids), np.inf), np.full(len(ids), -np.inf)
        np.minimum.at(oldest_s, vehicle, time_s)
        np.maximum.at(newest_s, vehicle, time_s)
        now_s = np.maximum(newest_s, clock_s)
        rested = now_s - self._known(ids)[1] >= _DECODE_EVERY * self._lag_s
        ripe = (now_s - oldest_s >= self._lag_s) & (newest_s > oldest_s)
        return ((rested & ripe) | (now_s - newest_s >= self._silence_s))[vehicle]

    def _decode(self, due: Bools, clock_s: float) -> pd.DataFrame:
        """Match the due fixes, give out what is settled, and hold on to the rest."""
        frame = self._held[due]
        runs = sort_fixes(self.network, frame)
        first_run = np.flatnonzero(runs.begins == status.START)
        first_fix = np.append(runs.first[first_run], len(runs.row))
        ids = frame["vehicle_id"].array.take(runs.row[first_fix[:-1]]).tolist()
        opened = [self._progress[one].open if one in self._progress else None for one in ids]
        pinned = np.full(len(runs.begins), -1, np.int32)
        pinned[first_run] = [one.traversal["arc"][0] if one else -1 for one in opened]
        decoded = match_runs(self.network, runs, self._limits, pinned=pinned)

        window = _Window(self.network, runs, decoded, self._n_paths)
        keep = np.zeros(len(runs.row), bool)
        for index, vehicle in enumerate(ids):
            start, stop = first_fix[index : index + 2].tolist()
            newest_s = runs.fixes.time_s[start:stop].max()
            now_s = max(newest_s, clock_s)
            if now_s - newest_s >= self._silence_s:
                window.emit(start, stop, opened[index])
                self._progress.pop(vehicle, None)
                continue
            anchor = window.anchor(start, stop, now_s - self._lag_s, now_s - self._longest_s)
            still_open = window.emit(start, anchor, opened[index], stays_open=True)
            self._progress[vehicle] = _Progress(runs.fixes.time_s[anchor], now_s, still_open)
            keep[anchor:stop] = True

        self._count(decoded.point["status"][~keep])
        self._held = pd.concat([self._held[~due], frame.take(runs.row[keep])], ignore_index=True)
        self._n_paths = window.n_paths
        return window.links(frame)


class _Window:
    """One decoding of many vehicles' held fixes, and the traversals given out from it."""

    def __init__(self, network: Network, runs: Runs, decoded: Decoded, n_paths: int) -> None:
        self.network, self.runs, self.decoded, self.n_paths = network, runs, decoded, n_paths
        self._first_row = firsts(decoded.submatch["n_rows"])
        self._submatch_fix = decoded.submatch["first_fix"].copy()
        self._matched = decoded.point["status"] == status.MATCHED
        self._emitted: list[
            tuple[int, int, Records]
        ] = []  # a fix of the path, its id, and traversals

    def anchor(self, start: int, stop: int, settled_s: float, overdue_s: float) -> int:
        """Return the latest of a vehicle's fixes up to which the match can be given out."""
        point, time_s = self.decoded.point[start:stop], self.runs.fixes.time_s[start:stop]
        anchor = max(int(np.count_nonzero(time_s <= overdue_s)) - 1, 0)
        old = min(int(np.count_nonzero(time_s <= settled_s)), stop - start - _SETTLING_FIXES)
        matched = np.flatnonzero(self._matched[start:stop])
        if len(matched):
            last = point[matched[-1]]
            ahead_m = last["along_m"] - point["along_m"][matched]
            confirmed = (ahead_m >= _SETTLING_M) | (point["path"][matched] != last["path"])
            anchor = int(matched[confirmed & (matched < old)].max(initial=anchor))
            within = matched[matched <= anchor]
            onward = matched[matched > anchor]
            if (
                len(within)
                and len(onward)
                and point["path"][within[-1]] == point["path"][onward[0]]
            ):
                anchor = int(within[-1])  # never anchor on an outlier in the middle of a path
        return start + anchor

    def emit(
        self, start: int, anchor: int, opened: _Open | None, *, stays_open: bool = False
    ) -> _Open | None:
        """Emit a vehicle's traversals from fix `start` to `anchor`. Return the path left open."""
        at = self.decoded.point[anchor] if stays_open and self._matched[anchor] else None
        first, last = np.searchsorted(
            self._submatch_fix, [start, anchor + (at is not None)]
        ).tolist()
        if stays_open and anchor == start:
            return opened
        if opened and not (first < last and self._continues(opened, first, start)):
            self._emitted.append((start, opened.path_id, opened.traversal))
            opened = None
        for submatch in range(first, last):
            traversals = self.decoded.traversal[
                self._first_row[submatch] : self._first_row[submatch + 1]
            ].copy()
            is_open = at is not None and submatch == at["path"]
            if at is not None and is_open:
                traversals = traversals[: at["traversal"] + 1]
                traversals["to_m"][-1] = (
                    traversals["from_m"][-1] + at["along_m"] - traversals["start_m"][-1]
                )
                traversals["exit_s"][-1] = self.runs.fixes.time_s[anchor]
            path_id = opened.path_id if opened else self.n_paths
            self.n_paths += opened is None
            traversals, opened = (
                self._joined(opened.traversal, traversals) if opened else traversals,
                None,
            )
            self._emitted.append(
                (self._submatch_fix[submatch], path_id, traversals[: len(traversals) - is_open])
            )
            if is_open:
                return _Open(path_id, traversals[-1:].copy())
        return None

    def links(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return all that was given out, as a table."""
        submatch = np.zeros(len(self._emitted), self.decoded.submatch.dtype)
        submatch["first_fix"] = [fix for fix, _, _ in self._emitted]
        submatch["n_rows"] = [len(traversals) for _, _, traversals in self._emitted]
        path_id = np.array([path_id for _, path_id, _ in self._emitted], np.int64)
        traversal = stack(
            [self.decoded.traversal[:0], *(traversals for _, _, traversals in self._emitted)]
        )
        given = self.decoded._replace(traversal=traversal, submatch=submatch)
        return FreshTables(self.network, frame, self.runs, given, path_id).links()

    def _continues(self, opened: _Open, submatch: int, start: int) -> bool:
        """Return whether a submatch starts at the old anchor, on its link or the next."""
        arc, first = (
            arcs_of(self.network).arc[opened.traversal["arc"][0]],
            self._first_row[submatch],
        )
        onto = self.decoded.traversal["arc"][first]
        joins = (
            onto == opened.traversal["arc"][0] or 0 <= onto - arc["first_onward"] < arc["n_onward"]
        )
        return bool(joins and self._submatch_fix[submatch] == start)

    def _joined(self, before: Records, traversals: Records) -> Records:
        """Put the traversal that held the old anchor in front of those that follow it."""
        arc, before = before["arc"][0], before.copy()
        if traversals["arc"][0] != arc:
            before["to_m"], traversals["from_m"][0] = arcs_of(self.network).arc["length_m"][arc], 0
            return stack([before, traversals])
        traversals["from_m"][0], traversals["enter_s"][0] = (
            before["from_m"][0],
            before["enter_s"][0],
        )
        traversals["to_m"][0] = max(traversals["to_m"][0], before["to_m"][0])
        traversals["fix_gap_s"][0] = max(traversals["fix_gap_s"][0], before["fix_gap_s"][0])
        return traversals


def _seconds(frame: pd.DataFrame) -> Floats:
    return frame["time"].array.asi8 // 1000 / 1e6
