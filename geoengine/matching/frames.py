"""Frames in and out: a frame of traces is matched, and the result's arrays become three tables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geoengine.jit import Floats, Ints, Records
from geoengine.matching import status
from geoengine.matching.fixes import new_fixes, sort_traces
from geoengine.matching.paths import WHOLE
from geoengine.matching.pipeline import MatcherSettings, match_runs
from geoengine.matching.summary import Summary
from geoengine.network.geometry import path_points
from geoengine.network.network import Network
from geoengine.network.ragged import firsts
from geoengine.progress import progress_bar
from geoengine.tables.crs import wgs84
from geoengine.tables.times import NAT, from_utc_ns, to_utc_ns

if TYPE_CHECKING:
    import geopandas as gpd

ADDED_COLUMNS = (
    "path_id", "link_id", "offset_m", "snapped_lon", "snapped_lat", "confidence", "rival_link_id",
    "match_status",
)  # fmt: skip
_TEXT = pd.StringDtype("pyarrow", np.nan)


def read_fixes(network: Network, traces: pd.DataFrame) -> tuple[Records, Ints]:
    """Return the fixes of a frame that has the standard columns, and their UTC nanoseconds."""
    vehicle = pd.factorize(traces["vehicle_id"].array)[0]
    time_ns = to_utc_ns(traces["time"], network.timezone, name="time", groups=vehicle)
    given: dict[str, Any] = {
        name: _numbers(traces, name) for name in ("heading_deg", "accuracy_m") if name in traces
    }
    if "speed_kph" in traces:
        given["speed_m_s"] = _numbers(traces, "speed_kph") / 3.6
    if "trip_id" in traces:
        given["trip"] = pd.factorize(traces["trip_id"].array)[0] + 1
    if "occupied" in traces:
        given["occupied"] = np.nan_to_num(_numbers(traces, "occupied"), nan=-1)
    if "valid" in traces:
        given["status"] = (_numbers(traces, "valid") == 0) * status.INVALID
    time_s = np.where(time_ns == NAT, np.nan, time_ns // 1000 / 1e6)
    return new_fixes(network, time_s, *positions(traces), vehicle=vehicle, **given), time_ns


def positions(traces: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return the longitudes and the latitudes of a frame that has the standard columns."""
    return _numbers(traces, "lon"), _numbers(traces, "lat")


def links_frame(
    network: Network, traversals: Records, n_rows: Ints, ids: dict[str, Any]
) -> pd.DataFrame:
    """Return `Matched.links` for paths of `n_rows` each, whose `ids` are arrays by path."""
    link = traversals["link"].astype(np.int64)
    wrong_way = link < 0
    np.maximum(link, ~link, out=link)
    enter_s, exit_s = traversals["enter_s"].copy(), traversals["exit_s"].copy()
    driven_m, elapsed_s = traversals["to_m"] - traversals["from_m"], exit_s - enter_s
    share = driven_m / network.graph.links.length_m[link]
    columns = {
        "link_id": link,
        "enter_time": _times(network, enter_s),
        "exit_time": _times(network, exit_s),
        "speed_kph": 3.6 * driven_m / np.where(elapsed_s > 0, elapsed_s, np.nan),
        "share": np.where(share > WHOLE, 1.0, share),
        "fix_gap_s": traversals["fix_gap_s"].copy(),
        "wrong_way": wrong_way,
        "violation": _labels(status.VIOLATIONS, traversals["violation"].copy()),
    }
    path = np.arange(len(n_rows)).repeat(n_rows)
    return pd.DataFrame(
        _with_ids({name: ids[name].take(path) for name in ids}, columns), copy=False
    )


class FreshTables:
    """Matches a frame that has the standard columns, and builds each table when it is read."""

    def __init__(
        self,
        network: Network,
        traces: pd.DataFrame,
        settings: MatcherSettings,
        *,
        threads: int,
        progress: bool = False,
        first_path: int = 0,
    ) -> None:
        self._network, self._traces, self._settings = network, traces.copy(deep=False), settings
        fixes, self._time_ns = read_fixes(network, traces)
        runs = sort_traces(fixes)
        with progress_bar("Matching", total=len(runs.fixes), show=progress) as advance:
            decoded = match_runs(network, runs, settings, threads=threads, advance=advance)
        self._decoded, self._first_path = decoded, first_path
        self._row, self._statuses = runs.fixes["row"].astype(np.intp), fixes["status"].copy()
        self._statuses[self._row] = decoded.point["status"]

    def points(self) -> pd.DataFrame:
        """Return the caller's rows, with their index, and where each was matched."""
        path = self._by_row("path", -1)
        path_id = pd.arrays.IntegerArray(path + self._first_path, path < 0)
        link, rival = self._by_row("link", -1), self._by_row("rival_link", -1)
        added = (
            path_id,
            pd.arrays.IntegerArray(link, path < 0),
            *(self._by_row(name, np.nan) for name in ("offset_m", "lon", "lat", "confidence")),
            pd.arrays.IntegerArray(np.where(rival < 0, link, rival), path < 0),
            _labels(status.NAMES, self._statuses),
        )
        columns = {name: column.array for name, column in self._traces.items()}
        columns["time"] = from_utc_ns(self._time_ns, self._network.timezone).array
        columns.setdefault("trip_id", path_id)
        own = {
            f"input_{name}" if name in ADDED_COLUMNS else name: column.copy()
            for name, column in columns.items()
        }
        own |= zip(ADDED_COLUMNS, added, strict=True)
        return pd.DataFrame(own, index=self._traces.index, copy=False)

    def links(self) -> pd.DataFrame:
        """Return each pass along a link, in driving order."""
        decoded = self._decoded
        return links_frame(
            self._network, decoded.traversal, decoded.submatch["n_rows"], self._ids()
        )

    def paths(self) -> "gpd.GeoDataFrame":
        """Return each connected path, cut at its first and last fix."""
        import geopandas as gpd

        submatch = self._decoded.submatch
        columns = {
            "start_time": _times(self._network, submatch["start_s"]),
            "end_time": _times(self._network, submatch["end_s"]),
            "distance_m": submatch["distance_m"].copy(),
            "noise_m": submatch["noise_m"].copy(),
            "split_reason": _labels(status.SPLITS, submatch["split"].copy()),
            "geometry": gpd.array.GeometryArray(self._lines(), crs=wgs84()),
        }
        columns = _with_ids(self._ids(), columns)
        # Given the names at once, GeoPandas spends longer on checks than all the rest takes.
        frame = gpd.GeoDataFrame(dict(enumerate(columns.values())), copy=False)
        frame.columns = list(columns)
        frame.set_geometry("geometry", inplace=True)
        return frame

    def summary(self) -> Summary:
        """Return the counts and distances."""
        _, traversal, submatch, trace_m = self._decoded
        is_assumed = self._traces["time"].dt.tz is None and self._traces["time"].count()
        return Summary(
            _counts(status.NAMES, self._statuses),
            len(submatch),
            float(submatch["distance_m"].sum()),
            float(trace_m[0]),
            float(trace_m[1]),
            violations=_counts(status.VIOLATIONS, traversal["violation"]),
            untimed_paths=int(np.isnan(submatch["start_s"]).sum()),
            read=f"times with no zone were taken as {self._network.timezone}" if is_assumed else "",
        )

    def options(self) -> dict[str, Any]:
        """Return the options that it was matched with."""
        return self._settings.options()

    def _by_row(self, field: str, missing: float) -> Any:
        values = np.full(len(self._statuses), missing)
        values[self._row] = self._decoded.point[field]
        return values

    def _ids(self) -> dict[str, Any]:
        """Return each path's ids and occupancy."""
        row, names = self._row[self._decoded.submatch["first_fix"]], self._traces.columns
        ids = {
            name: self._traces[name].array.take(row)
            for name in ("vehicle_id", "trip_id", "occupied")
            if name in names
        }
        return ids | {"path_id": self._first_path + np.arange(len(row))}

    def _lines(self) -> Any:
        """Draw each stretch between U-turns in mid-link, and join them up by submatch."""
        import shapely

        traversal, first_row = self._decoded.traversal, firsts(self._decoded.submatch["n_rows"])
        is_start = np.append(traversal["from_m"] > 0, True)
        is_start[first_row] = True
        starts = np.flatnonzero(is_start)
        from_m, to_m = traversal["from_m"][starts[:-1]], traversal["to_m"][starts[1:] - 1]
        shapes = self._network.graph.shapes
        first_point, lonlat = path_points(shapes, starts, traversal["link"].copy(), from_m, to_m)
        offsets = first_point[np.searchsorted(starts, first_row)]
        return shapely.from_ragged_array(shapely.GeometryType.LINESTRING, lonlat, (offsets,))


def _numbers(traces: pd.DataFrame, column: str) -> Floats:
    return traces[column].to_numpy(np.float64, na_value=np.nan)


def _with_ids(ids: dict[str, Any], columns: dict[str, Any]) -> dict[str, Any]:
    """Return columns between their paths' ids and their occupancy."""
    trip_id = ids["trip_id"] if "trip_id" in ids else ids["path_id"].copy()
    leading = {"vehicle_id": ids["vehicle_id"], "trip_id": trip_id, "path_id": ids["path_id"]}
    return leading | columns | ids


def _times(network: Network, seconds: Floats) -> Any:
    with np.errstate(invalid="ignore"):
        stamps = np.rint(seconds * 1e6).astype(np.int64) * 1000
    stamps[np.isnan(seconds)] = NAT
    return from_utc_ns(stamps, network.timezone).array


def _labels(names: tuple[str, ...], codes: Ints) -> Any:
    return pd.arrays.ArrowStringArray(pa.array(names, pa.large_string()).take(codes), dtype=_TEXT)


def _counts(names: tuple[str, ...], codes: Ints) -> dict[str, int]:
    counts = np.bincount(codes, minlength=len(names)).tolist()
    return {name: count for name, count in zip(names, counts, strict=True) if name and count}
