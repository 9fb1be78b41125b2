"""GPS traces: vehicle_id, time, lon, lat, and what else the receiver reports."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from geoengine.tables.columns import known_names, role_of
from geoengine.tables.options import ReadOptions
from geoengine.tables.roles import TRACES

if TYPE_CHECKING:
    from geoengine.tables.files import Source

_KINDS = {
    "vehicle_id": "iufOUb",
    "time": "M",
    "lon": "f",
    "lat": "f",
    "trip_id": "iufOUb",
    "occupied": "b",
    "speed_kph": "f",
    "heading_deg": "f",
    "accuracy_m": "f",
    "valid": "b",
}
_REQUIRED = {"vehicle_id", "time", "lon", "lat"}


def read_traces(
    source: "Source", *, step_s: float | None = None, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Read GPS fixes from a text, Excel, Parquet, GPX or GIS file, in the file's order.

    Parameters
    ----------
    source
        A file with a fix in each row, or a trip in each row as a list of positions.
    step_s
        The seconds between the fixes of such a list. For a POLYLINE column it is 15.
    **options
        See `ReadOptions`.

    Returns
    -------
    pandas.DataFrame
        vehicle_id, time, lon and lat; any of trip_id, occupied, speed_kph, heading_deg,
        accuracy_m and valid; then the file's other columns. A single time or position that
        cannot be read is NaT or NaN, as are all times of a file with none. A file with no
        vehicle column is one vehicle.
    """
    from geoengine.tables.fixes import read_fixes

    return next(read_fixes(source, options, step_s=step_s, chunk_rows=None))


def scan_traces(
    source: "Source",
    *,
    step_s: float | None = None,
    chunk_rows: int = 500_000,
    **options: Unpack[ReadOptions],
) -> Iterator[pd.DataFrame]:
    """Yield what `read_traces` returns, about `chunk_rows` rows at a time.

    Memory is bounded for CSV and Parquet files. The other columns of a text file stay text, so
    that all chunks have the same types.
    """
    from geoengine.tables.fixes import read_fixes

    return read_fixes(source, options, step_s=step_s, chunk_rows=chunk_rows)


def as_traces(frame: Any, crs: object = None) -> pd.DataFrame:
    """Give a frame or GeoDataFrame the standard columns, keeping its rows and its index.

    A frame that has them already is returned as it is. A file is read, and a MovingPandas
    trajectory or collection gives its points.
    """
    if hasattr(frame, "to_point_gdf"):
        parts = getattr(frame, "trajectories", [frame])
        frame = pd.concat(
            part.to_point_gdf(return_orig_tz=True).assign(vehicle_id=part.id) for part in parts
        )
    if not isinstance(frame, pd.DataFrame):
        return read_traces(frame, crs=crs)
    if crs is None and type(frame) is pd.DataFrame and _is_standard(frame):
        return frame
    from geoengine.tables.fixes import standardise

    return standardise(frame, crs)


def _kind(dtype: Any) -> str:
    """Return numpy's letter for a type, or "?" for times and numbers that numpy does not hold."""
    is_native = isinstance(dtype, np.dtype | pd.DatetimeTZDtype)
    return dtype.kind if is_native or dtype.kind not in "Mf" else "?"


def _is_standard(frame: pd.DataFrame) -> bool:
    kinds = dict(zip(frame.columns, map(_kind, frame.dtypes), strict=True))
    if not kinds.keys() >= _REQUIRED or len(kinds) < frame.shape[1]:
        return False
    if _may_play_a_role(tuple(kinds)):
        return False
    return all(kind in _KINDS[name] for name, kind in kinds.items() if name in _KINDS)


@lru_cache(maxsize=64)
def _may_play_a_role(names: tuple[object, ...]) -> bool:
    """Say whether some other column is an absent standard one by another name."""
    absent = [
        role
        for role in TRACES
        if role.name in (*_KINDS, "timezone") and role.name not in _KINDS.keys() & names
    ]
    known = known_names(absent)
    return any(role_of(name, known) for name in names)
