"""A fresh match's arrays as the three tables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geoengine.jit import Floats, Ints
from geoengine.matching import status
from geoengine.matching.fixes import Runs
from geoengine.matching.pipeline import Decoded
from geoengine.matching.summary import Summary
from geoengine.network.geometry import path_points
from geoengine.network.network import Network
from geoengine.network.ragged import firsts
from geoengine.tables.crs import wgs84
from geoengine.tables.times import from_utc_ns

if TYPE_CHECKING:
    import geopandas as gpd

_WHOLE = 1 - 1e-5  # the matcher keeps lengths in single precision


class FreshTables:
    """Builds each table when it is first read. `path_id` gives each submatch its id."""

    def __init__(
        self, network: Network, traces: pd.DataFrame, runs: Runs, decoded: Decoded, path_id: Ints
    ) -> None:
        self._network, self._traces = network, traces.copy(deep=False)
        self._row, self._row_statuses, self._time_ns = runs.row, runs.statuses, runs.time_ns
        self._decoded, self._path_id = decoded, path_id
        self._submatch_row = runs.row[decoded.submatch["first_fix"]]

    def points(self) -> pd.DataFrame:
        """Return the caller's rows, with their index, and where each was matched."""
        point = self._decoded.point
        path, link = self._by_row(point["path"], -1), self._by_row(point["link"], -1)
        unmatched = path < 0
        path_id = pd.arrays.IntegerArray(np.append(self._path_id, 0)[path], unmatched)
        columns = {name: self._traces[name].array for name in self._traces}
        columns["time"] = from_utc_ns(self._time_ns, self._network.timezone).array
        columns.setdefault("trip_id", path_id.copy())
        added = {
            "path_id": path_id,
            "link_id": pd.arrays.IntegerArray(link, unmatched.copy()),
            "offset_m": self._by_row(point["offset_m"], np.nan),
            "snapped_lon": self._by_row(point["lon"], np.nan),
            "snapped_lat": self._by_row(point["lat"], np.nan),
            "confidence": self._by_row(point["confidence"], np.nan),
            "match_status": _labels(status.NAMES, self._statuses()),
        }
        own = {f"input_{name}" if name in added else name: columns[name].copy() for name in columns}
        return pd.DataFrame(own | added, index=self._traces.index, copy=False)

    def links(self) -> pd.DataFrame:
        """Return each pass along a link, in driving order."""
        traversal, submatch = self._decoded.traversal, self._decoded.submatch
        link = np.maximum(traversal["link"], ~traversal["link"]).astype(np.int64)
        driven_m, elapsed_s = (
            traversal["to_m"] - traversal["from_m"],
            traversal["exit_s"] - traversal["enter_s"],
        )
        share = driven_m / self._network.graph.links.length_m[link]
        columns = {
            "link_id": link,
            "enter_time": self._times(traversal["enter_s"]),
            "exit_time": self._times(traversal["exit_s"]),
            "speed_kph": 3.6 * driven_m / np.where(elapsed_s > 0, elapsed_s, np.nan),
            "share": np.where(share > _WHOLE, 1.0, share),
            "fix_gap_s": traversal["fix_gap_s"].copy(),
            "wrong_way": traversal["link"] < 0,
        }
        of_row = np.repeat(np.arange(len(submatch)), submatch["n_rows"])
        return pd.DataFrame(self._with_ids(of_row, columns), copy=False)

    def paths(self) -> "gpd.GeoDataFrame":
        """Return each connected path, cut at its first and last fix."""
        import geopandas as gpd

        submatch = self._decoded.submatch
        columns = {
            "start_time": self._times(submatch["start_s"]),
            "end_time": self._times(submatch["end_s"]),
            "distance_m": submatch["distance_m"].copy(),
            "noise_m": submatch["noise_m"].copy(),
            "split_reason": _labels(status.SPLITS, submatch["split"]),
            "geometry": gpd.array.from_shapely(self._lines(), crs=wgs84()),
        }
        return gpd.GeoDataFrame(self._with_ids(np.arange(len(submatch)), columns), copy=False)

    def summary(self) -> Summary:
        """Return the counts and distances."""
        counts = np.bincount(self._statuses(), minlength=len(status.NAMES)).tolist()
        submatch, (trace_m, used_m) = self._decoded.submatch, self._decoded.trace_m.tolist()
        fixes = {name: count for name, count in zip(status.NAMES, counts, strict=True) if count}
        return Summary(fixes, len(submatch), float(submatch["distance_m"].sum()), trace_m, used_m)

    def _by_row(self, by_fix: Any, missing: float) -> Any:
        values = np.full(len(self._row_statuses), missing)
        values[self._row] = by_fix
        return values

    def _statuses(self) -> Ints:
        statuses = self._row_statuses.copy()
        statuses[self._row] = self._decoded.point["status"]
        return statuses

    def _times(self, seconds: Floats) -> Any:
        microseconds = np.rint(seconds * 1e6).astype(np.int64)
        return from_utc_ns(microseconds * 1000, self._network.timezone).array

    def _with_ids(self, submatch: Ints, columns: dict[str, Any]) -> dict[str, Any]:
        """Return columns between the ids of the given submatches and their occupancy."""
        row, path_id = self._submatch_row[submatch], self._path_id[submatch]
        given = {
            name: self._traces[name].array.take(row)
            for name in ("vehicle_id", "trip_id", "occupied")
            if name in self._traces
        }
        ids = {
            "vehicle_id": given.pop("vehicle_id"),
            "trip_id": given.pop("trip_id") if "trip_id" in given else path_id.copy(),
            "path_id": path_id,
        }
        return ids | columns | given

    def _lines(self) -> Any:
        """Draw each stretch between U-turns in mid-link, and join them up by submatch."""
        import shapely

        traversal, first_row = self._decoded.traversal, firsts(self._decoded.submatch["n_rows"])
        starts = np.union1d(first_row, np.flatnonzero(traversal["from_m"] > 0)).astype(np.int64)
        from_m, to_m = traversal["from_m"][starts[:-1]], traversal["to_m"][starts[1:] - 1]
        shapes = self._network.graph.shapes
        first_point, lonlat = path_points(shapes, starts, traversal["link"].copy(), from_m, to_m)
        offsets = first_point[np.searchsorted(starts, first_row)]
        return shapely.from_ragged_array(shapely.GeometryType.LINESTRING, lonlat, (offsets,))


def _labels(names: tuple[str, ...], codes: Ints) -> Any:
    return pd.array(pa.array(names, pa.large_string()).take(codes), "str")
