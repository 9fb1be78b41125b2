"""Offline map matching of a frame of traces that fits in memory."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.matching.cleaning import Limits
from geoengine.matching.datum import check_axes, check_datum
from geoengine.matching.fixes import sort_fixes
from geoengine.matching.frames import FreshTables
from geoengine.matching.matched import Matched
from geoengine.matching.pipeline import match_runs
from geoengine.network.network import Network
from geoengine.progress import progress_bar
from geoengine.tables.traces import as_traces
from geoengine.threads import thread_count

PARKED_S = 300.0
_MANY_FIXES = 50_000  # from here on, spare threads build the tables side by side


def match(
    network: Network,
    traces: Any,
    *,
    crs: object = None,
    max_gap_s: float | None = None,
    parked_s: float = PARKED_S,
    threads: int | None = None,
    progress: bool = False,
) -> Matched:
    """Find the paths that GPS traces drove, and when they crossed each node.

    The noise is estimated from each trip, and nothing needs tuning to the sampling rate. A trip's
    result does not depend on the other trips, on the order of the rows or on `threads`.

    Parameters
    ----------
    network
        The roads.
    traces
        A frame, GeoDataFrame or file with vehicle_id, time, lon and lat, and any of trip_id,
        occupied, speed_kph, heading_deg, accuracy_m and valid. It is not changed.
    crs
        The system of the positions, if not WGS84: any CRS, "gcj02" or "bd09".
    max_gap_s
        A step this long ends a trip. By default ten minutes, or three of the vehicle's usual
        steps if that is longer, up to half an hour.
    parked_s
        Staying this long within 50 m ends a trip.
    threads
        By default, one for each core.
    progress
        Whether to draw a progress bar.

    Returns
    -------
    Matched
        Every input row comes back in ``points``, with a reason if it was not used.

    Raises
    ------
    InputError
        If the traces fit the map only with their axes swapped, or in a Chinese datum.
    """
    limits, threads = checked_limits(max_gap_s, parked_s), thread_count(threads)
    if not isinstance(network, Network):
        raise InputError(f"network: expected a Network, not {type(network).__name__}")
    frame = as_traces(traces, crs)
    if crs is None:
        check_datum(network, *positions(frame))
    matched = match_frame(network, frame, limits, threads=threads, progress=progress)
    if len(frame) and not matched.summary.paths:
        check_axes(network, *positions(frame))
    return matched


def match_frame(
    network: Network,
    frame: pd.DataFrame,
    limits: Limits,
    *,
    threads: int,
    progress: bool = False,
    first_path: int = 0,
) -> Matched:
    """Match a frame that has the standard columns, with options that are already checked."""
    runs = sort_fixes(network, frame)
    with progress_bar("Matching", total=len(runs.row), show=progress) as advance:
        decoded = match_runs(network, runs, limits, threads=threads, advance=advance)
    path_id = first_path + np.arange(len(decoded.submatch))
    matched = Matched(network, FreshTables(network, frame, runs, decoded, path_id))
    if threads > 1 and len(frame) >= _MANY_FIXES:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(partial(getattr, matched), ("links", "paths", "points")))
    return matched


def positions(frame: pd.DataFrame) -> list[Any]:
    """Return the longitudes and the latitudes of a frame that has the standard columns."""
    return [frame[axis].to_numpy(np.float64, na_value=np.nan) for axis in ("lon", "lat")]


def checked_limits(max_gap_s: float | None, parked_s: float) -> Limits:
    """Return the options that split trips, or raise if one is no positive number."""
    for name, value in [
        ("max_gap_s", 1 if max_gap_s is None else max_gap_s),
        ("parked_s", parked_s),
    ]:
        if not isinstance(value, int | float | np.number) or not value > 0:
            raise InputError(f"{name}: must be a positive number of seconds, not {value!r}")
    return Limits(math.nan if max_gap_s is None else float(max_gap_s), float(parked_s))
