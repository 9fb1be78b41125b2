"""Offline map matching of a frame of traces that fits in memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeAlias

import pandas as pd

from geoengine.matching.datum import check_axes, check_datum
from geoengine.matching.frames import FreshTables, positions
from geoengine.matching.matched import Matched
from geoengine.matching.pipeline import PARKED_S, MatcherSettings
from geoengine.network.network import Network
from geoengine.network.rules.vehicles import Vehicle
from geoengine.tables.traces import as_traces
from geoengine.threads import thread_count

_MANY_FIXES = 50_000  # from here on, spare threads build the tables side by side


class Trajectories(Protocol):
    """A Trajectory or a TrajectoryCollection of MovingPandas."""

    def to_point_gdf(self, return_orig_tz: bool = ...) -> pd.DataFrame: ...  # noqa: D102


Traces: TypeAlias = pd.DataFrame | Trajectories | str | os.PathLike[str]


def match(
    network: Network,
    traces: Traces,
    *,
    vehicle: Vehicle | str | None = None,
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
        A frame, GeoDataFrame, MovingPandas collection or file with vehicle_id, time, lon and lat,
        and any of trip_id, occupied, speed_kph, heading_deg, accuracy_m and valid. It is not
        changed. A trip with no times, or one time throughout, is matched in the order of its rows.
    vehicle
        Whose rules to judge by: "car" unless it is "taxi", "bus", "truck" or a `Vehicle`. Every
        road can be matched. What was not allowed needs more evidence, and is flagged in ``links``.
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
    settings = MatcherSettings.checked(network, max_gap_s, parked_s, vehicle)
    threads, frame = thread_count(threads), as_traces(traces, crs)
    if crs is None:
        check_datum(network, *positions(frame))
    tables = FreshTables(network, frame, settings, threads=threads, progress=progress)
    matched = Matched(network, tables)
    if len(frame) and not matched.summary.paths:
        check_axes(network, *positions(frame))
    if threads > 1 and len(frame) >= _MANY_FIXES:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(partial(getattr, matched), ("links", "paths", "points")))
    return matched
