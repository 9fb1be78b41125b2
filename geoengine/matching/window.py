"""Fixed-lag decoding: which part of a window's match is settled, and how it joins what has gone."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from geoengine.jit import Floats, Records
from geoengine.matching import status
from geoengine.matching.fixes import stack
from geoengine.matching.pipeline import Decoded
from geoengine.network.ragged import firsts

_SETTLING_FIXES = 4  # an anchor has this many fixes after it,
_SETTLING_M = 150.0  # and this much driving, unless it has waited too long


class OpenPath(NamedTuple):
    """A vehicle's unfinished path."""

    path_id: int
    traversal: Records  # the one that holds the anchor, cut there, as an array of one


class Window:
    """One decoding of many vehicles' held fixes. A vehicle has the fixes `start` to `stop`.

    Attributes
    ----------
    emitted
        For each part of a path that is finished: one of its fixes, its id and its traversals.
    """

    def __init__(self, arcs: Records, time_s: Floats, decoded: Decoded, n_paths: int) -> None:
        self.time_s: list[float] = time_s.tolist()
        self.emitted: list[tuple[int, int, Records]] = []
        self.n_paths, self._arcs, self._decoded = n_paths, arcs, decoded
        self._first_row = firsts(decoded.submatch["n_rows"]).tolist()
        self._first_fix = decoded.submatch["first_fix"].tolist()
        self._is_matched = (decoded.point["status"] == status.MATCHED).tolist()
        self._path, self._along_m, self._is_stray = (
            decoded.point[name].tolist() for name in ("path", "along_m", "is_stray")
        )

    def anchor(self, start: int, stop: int, settled_s: float, overdue_s: float) -> int:
        """Return the latest of a vehicle's fixes up to which the match can be emitted."""
        time_s, path, along_m = self.time_s[start:stop], self._path, self._along_m
        anchor = start + max(sum(each <= overdue_s for each in time_s) - 1, 0)
        old = min(start + sum(each <= settled_s for each in time_s), stop - _SETTLING_FIXES)
        matched = [fix for fix in range(start, stop) if self._is_matched[fix]]
        for fix in matched[: bisect_left(matched, old)]:
            is_left = along_m[matched[-1]] - along_m[fix] >= _SETTLING_M
            if (is_left or path[fix] != path[matched[-1]]) and not self._is_stray[fix]:
                anchor = max(anchor, fix)
        after = bisect_right(matched, anchor)
        if 0 < after < len(matched) and path[matched[after - 1]] == path[matched[after]]:
            return matched[after - 1]  # never an outlier in the middle of a path
        return anchor

    def close(self, start: int, stop: int, opened: OpenPath | None) -> None:
        """Emit all of a vehicle's paths that start before the fix `stop`."""
        self._emit(self._paths(start, stop, opened))

    def emit(self, start: int, anchor: int, opened: OpenPath | None) -> OpenPath | None:
        """Emit a vehicle's paths up to the fix `anchor`. Return the one that is left open."""
        if anchor == start:
            return opened
        if not self._is_matched[anchor]:
            self.close(start, anchor, opened)
            return None
        *whole, (fix, path_id, route) = self._paths(start, anchor + 1, opened)
        point = self._decoded.point[anchor]
        row = self._first_row[point["path"]] + point["traversal"]
        route = route[: len(route) - (self._first_row[point["path"] + 1] - 1 - row)]
        last, cut = self._decoded.traversal[row], route[-1:].copy()
        to_m = last["from_m"] + point["along_m"] - last["start_m"]
        cut["to_m"], cut["exit_s"] = max(to_m, cut["from_m"][0] + 1e-3), self.time_s[anchor]
        self._emit([*whole, (fix, path_id, route[:-1])])
        return OpenPath(path_id, cut)

    def _emit(self, paths: list[tuple[int, int, Records]]) -> None:
        self.emitted += [path for path in paths if len(path[2])]

    def _paths(
        self, start: int, stop: int, opened: OpenPath | None
    ) -> list[tuple[int, int, Records]]:
        """Return the paths that start at some fixes, after or joined to the one that was open."""
        paths = [(start, opened.path_id, opened.traversal)] if opened else []
        for index in range(bisect_left(self._first_fix, start), bisect_left(self._first_fix, stop)):
            route = self._decoded.traversal[self._first_row[index] : self._first_row[index + 1]]
            if opened and self._first_fix[index] == start and self._joins(opened.traversal, route):
                paths[0] = (start, opened.path_id, self._joined(opened.traversal, route.copy()))
            else:
                paths.append((self._first_fix[index], self.n_paths, route))
                self.n_paths += 1
        return paths

    def _joins(self, before: Records, route: Records) -> bool:
        """Return whether a path starts on the link of the old anchor, or on one that follows."""
        arc, onto = self._arcs[before["arc"][0]], route["arc"][0]
        return bool(onto == before["arc"][0] or 0 <= onto - arc["first_onward"] < arc["n_onward"])

    def _joined(self, before: Records, route: Records) -> Records:
        """Put the traversal that held the old anchor in front of those that follow it."""
        old, new = before.copy()[0], route[0]
        if new["arc"] != old["arc"]:
            old["to_m"], new["from_m"] = self._arcs["length_m"][old["arc"]], 0
            return stack([old[None], route])
        new["from_m"], new["enter_s"] = old["from_m"], old["enter_s"]
        new["to_m"], new["violation"] = max(new["to_m"], old["to_m"]), old["violation"]
        new["fix_gap_s"] = max(new["fix_gap_s"], old["fix_gap_s"])
        return route
