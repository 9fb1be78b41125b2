"""Past trips: along known links, or as fares with two ends and two times."""

from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.dates import TimeParser
from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import parse_positions
from geoengine.tables.roles import ENDS, TRIPS
from geoengine.tables.table import Table
from geoengine.tables.times import with_zone


def read_trips(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read trips or fares from a text, Excel or Parquet file, or from a frame.

    In text, links are written like ``[4, 17, 18]`` or ``4 17 18``, and a duration is seconds or
    ``h:mm:ss`` unless its name or the units option says otherwise. A table with no links holds
    fares, and needs both ends, and a duration or an arrival. What cannot be read in a fare is left
    blank, for training to count.

    Returns
    -------
    pandas.DataFrame
        trip_id, depart, links (arrays of link_id) and perhaps duration_s, then the other columns.
        Fares have origin_lon, origin_lat, destination_lon and destination_lat in place of links,
        and arrive if that gave the duration.
    """
    table = open_table(source, TRIPS, options, name="trips")
    is_fares = "links" not in table and any(role.name in table for role in ENDS)
    if is_fares:
        table.options = {"repeated_hour": "skip", **table.options}  # no order can settle it
        ways = [
            each
            for end in ("origin_", "destination_")
            for each in parse_positions(table, end, strict=False)
        ]
    else:
        ways = [_links(table, table.take("links")).alias("links")]
    times = (
        ["depart", "arrive"]
        if is_fares and "arrive" in table and "duration_s" not in table
        else ["depart"]
    )
    parsed = [(TimeParser(table, each).parse(strict=not is_fares), table.zone) for each in times]
    standard = [parse_ids(table, "trip_id"), *(values for values, _ in parsed), *ways]
    if "duration_s" in table or (is_fares and "arrive" not in times):
        standard.append(_seconds(table, table.take("duration_s")).alias("duration_s"))
    trips = to_frame(table, standard)
    for values, stated in parsed:
        table.zone = stated
        trips[values.name] = with_zone(table, trips[values.name])
    if "arrive" in times:
        if (trips["arrive"].dt.tz is None) != (trips["depart"].dt.tz is None):
            table.fail("only one of its two times has a zone; give the timezone option")
        trips.insert(3, "duration_s", (trips["arrive"] - trips["depart"]).dt.total_seconds())
    return trips


def _links(table: Table, links: pl.Series) -> pl.Series:
    if links.dtype == pl.List and links.dtype.inner.is_integer():  # type: ignore[attr-defined]
        return links.cast(pl.List(pl.Int64)).fill_null([])
    if links.dtype == pl.List:
        links = links.cast(pl.List(pl.String)).list.join(" ")
    text = links.cast(pl.String).fill_null("").str.replace_all(r"\.0\b", "")
    is_ids = text.str.contains(r"^[\s\[({]*([0-9]{1,18}\b[\s,;|]*)*[\s\])}]*$")
    table.refuse(text, ~is_ids, "is not a list of link ids, such as [4, 17, 18]")
    return text.str.extract_all(r"\d+").cast(pl.List(pl.Int64))


def _seconds(table: Table, values: pl.Series) -> pl.Series:
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if values.dtype == pl.String and values.str.contains(":").any():
        parts = values.str.extract_groups(r"^\s*(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)\s*$")
        hours, minutes, seconds = parts.struct.unnest().cast(pl.Float64)
        table.refuse(values, hours.is_null() & values.is_not_null(), "is not h:mm:ss")
        return hours * 3600 + minutes * 60 + seconds
    return parse_numbers(table, "duration_s")
