"""The observed origin-destination (OD) matrix."""

from datetime import timedelta
from typing import Any, Unpack

import numpy as np
import pandas as pd
import polars as pl

from geoengine.geodesy import DEGREE_M
from geoengine.matching.matched import Matched
from geoengine.network.arrays import NONE
from geoengine.studies.passes import (
    Observations,
    Selection,
    collected,
    first_exclusion,
    partitions,
    seconds_between,
)
from geoengine.studies.periods import TIME, Fold, Period
from geoengine.studies.result import About, Study, new_study
from geoengine.studies.zones import ENDS, desire_lines, zone_of, zone_points

_MOVED_M = 250.0  # farther than a car park or a bad fix accounts for
_LONG_GAP = timedelta(minutes=10)
_START, _END = ("origin_lon", "origin_lat"), ("destination_lon", "destination_lat")


def od_table(
    matched: Matched,
    zones: Any,
    *,
    zone_id: str | None = None,
    period: Period = None,
    fold: Fold = None,
    **selection: Unpack[Selection],
) -> Study:
    """Return the trips that were seen between each two zones, the busiest first.

    A trip is one of the traces' own, or where they have no ``trip_id`` a matched path. One that a
    gap in the trace or the edge of the map cuts is left out, as its true ends are unknown.

    Parameters
    ----------
    zones
        A GeoDataFrame of polygons in any CRS, such as `grid_zones` gives.
    zone_id
        The column that names a zone. By default it is the id, or else the index.
    period, fold
        As for `link_speeds`. A trip counts in the period in which it starts.

    Returns
    -------
    Study
        origin_id, destination_id, trips, vehicles, median_duration_s, median_distance_m, and a
        point in each of the two zones, which makes it a table that `link_loads` takes.
    """
    seen = Observations(matched, selection, Selection)
    keys, network = seen.period_keys(period, fold), seen.network
    zone_of(zones, network, np.zeros(0), np.zeros(0))  # refuse bad zones before the long work
    points = zone_points(zones, zone_id)
    trips = _trips(_paths(matched), seen.is_vacant)
    lon, lat = np.vstack([trips.select(_START), trips.select(_END)]).T
    origin, destination = np.split(zone_of(zones, network, lon, lat), 2)
    exclusions = {
        "by vacant vehicles": pl.col("is_vacant"),
        "with no times": TIME.is_null(),
        "cut by the edge of the map": pl.col("leaves_map"),
        "cut by a gap": pl.col("is_cut"),
        "with an end in no zone": pl.min_horizontal("origin", "destination") == NONE,
    }
    rows = trips.lazy().with_columns(origin=origin, destination=destination)
    rows = rows.with_columns(exclusion=first_exclusion(exclusions))
    left_out, subtitle = seen.count_exclusions(rows, "trips")
    found = (
        rows.filter(seen.is_selected, pl.col("exclusion").is_null())
        .with_columns(**keys)
        .group_by("origin", "destination", *keys)
        .agg(
            pl.col("duration_s", "distance_m").median().name.prefix("median_"),
            trips=pl.len().cast(pl.Int64),
            vehicles=pl.col("vehicle").n_unique().cast(pl.Int64),
        )
        .sort(-pl.col("trips"), "origin", "destination", *keys)
        .collect()
    )
    starts, ends = (
        points.iloc[found["origin"].to_numpy()],
        points.iloc[found["destination"].to_numpy()],
    )
    table = pd.concat(
        [
            pd.DataFrame({"origin_id": starts.index, "destination_id": ends.index}),
            found.select(*keys, "trips", "vehicles", "^median_.*$").to_pandas(),
            pd.DataFrame(np.hstack([starts, ends]), columns=ENDS),
        ],
        axis=1,
    )
    about = About(
        "Trips between zones",
        subtitle,
        network,
        colour=["trips", "median_duration_s"],
        width="trips",
        steps=list(keys),
        notes=["A line bends to the right of its direction. A ring is trips within one zone."],
        left_out=left_out,
        zones=zones.geometry.to_crs(4326).set_axis(points.index),
    )
    return new_study(table, desire_lines(table[ENDS].to_numpy(), network), about)


def _paths(matched: Matched) -> pl.DataFrame:
    """Return each vehicle's paths in order, with their ends, and whether they run off the map."""
    vehicle = pl.col("vehicle_id").hash().alias("vehicle")
    points, paths = matched.scan("points"), matched.scan("paths")
    labels = [name for name in ("trip_id", "occupied") if name in paths.collect_schema()]
    fixes = points.filter(pl.col("match_status") == "matched")
    snapped = pl.col("snapped_lon"), pl.col("snapped_lat")
    ends = {name: axis.min_by(TIME) for name, axis in zip(_START, snapped, strict=True)}
    ends |= {name: axis.max_by(TIME) for name, axis in zip(_END, snapped, strict=True)}
    parts = partitions(fixes, pl.col("path_id"), sum(matched.summary.fixes.values()))
    columns = "path_id", "start_time", "end_time", "distance_m", "split_reason"
    table = (
        collected(paths.select(vehicle, *labels, *columns))
        .join(
            pl.concat(collected(part.group_by("path_id").agg(**ends)) for part in parts), "path_id"
        )
        .sort("vehicle", "start_time", "path_id")
    )
    off = points.filter(pl.col("match_status") == "off_network")
    off_network = collected(off.select(vehicle, "time", "lon", "lat", *labels))
    return table.with_columns(
        leaves_map=pl.col("path_id").is_in(_off_the_map(table, off_network, labels))
    )


def _off_the_map(paths: pl.DataFrame, off_network: pl.DataFrame, labels: list[str]) -> list[int]:
    """Return the paths whose trace, just before or after them, lies well off the network."""
    same_trip = [pl.col(name).eq(pl.col(f"{name}_right")).fill_null(True) for name in labels]
    found = []
    for way, moment, place in (("forward", "start_time", _START), ("backward", "end_time", _END)):
        near = off_network.sort("time").join_asof(
            paths.sort(moment),
            left_on="time",
            right_on=moment,
            by="vehicle",
            strategy="forward" if way == "forward" else "backward",
            tolerance=_LONG_GAP,
            check_sortedness=False,
        )
        is_far = _metres(*map(pl.col, ("lon", "lat", *place))) > _MOVED_M
        found += near.filter(is_far, *same_trip)["path_id"].unique().to_list()
    return found


def _trips(paths: pl.DataFrame, is_vacant: pl.Expr) -> pl.DataFrame:
    """Join the paths of one trip, and mark the trips on either side of a break in the trace."""
    reason = pl.col("split_reason").cast(pl.String)
    is_next = pl.col("vehicle").eq_missing(pl.col("vehicle").shift())
    goes_on = is_next & pl.col("trip_id").eq_missing(pl.col("trip_id").shift())
    goes_on &= reason.is_in(["gap", "parked", "no_path"])
    moved = _metres(*(pl.col(axis).shift() for axis in _END), *map(pl.col, _START)) > _MOVED_M
    is_long_gap = pl.col("start_time") - pl.col("end_time").shift() > _LONG_GAP
    is_break = is_next & (
        (reason == "no_path")
        | ((reason == "gap") & (moved | goes_on))
        | ((reason == "occupied") & moved & is_long_gap)
    )
    return (
        paths.with_columns(
            trip=(~goes_on).cum_sum(),
            is_cut=is_break | is_break.shift(-1, fill_value=False),
            is_vacant=is_vacant,
        )
        .group_by("trip", maintain_order=True)
        .agg(
            pl.col("vehicle", *_START).first(),
            pl.col(*_END).last(),
            pl.col("distance_m").sum(),
            pl.col("is_vacant", "leaves_map", "is_cut").any(),
            time=pl.col("start_time").first(),
            duration_s=seconds_between(pl.col("start_time").first(), pl.col("end_time").last()),
        )
    )


def _metres(lon: pl.Expr, lat: pl.Expr, other_lon: pl.Expr, other_lat: pl.Expr) -> pl.Expr:
    east = ((lon - other_lon + 180) % 360 - 180) * lat.radians().cos()
    return (east**2 + (lat - other_lat) ** 2).sqrt() * DEGREE_M
