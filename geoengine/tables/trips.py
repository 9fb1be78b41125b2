"""Trips along known links: trip_id, depart, links, and perhaps duration_s."""

from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.dates import TimeParser
from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.roles import TRIPS
from geoengine.tables.table import Table
from geoengine.tables.times import with_zone


def read_trips(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read trips from a text, Excel or Parquet file, or from a frame.

    In text, links are written like ``[4, 17, 18]`` or ``4 17 18``, and a duration is seconds or
    ``h:mm:ss`` unless its name or the units option says otherwise.

    Returns
    -------
    pandas.DataFrame
        trip_id, depart, links (arrays of link_id) and perhaps duration_s, then the other columns.
    """
    table = open_table(source, TRIPS, options, name="trips")
    links = _links(table, table.take("links")).alias("links")
    standard = [parse_ids(table, "trip_id"), TimeParser(table, "depart").parse(), links]
    if "duration_s" in table:
        standard.append(_seconds(table, table.take("duration_s")).alias("duration_s"))
    trips = to_frame(table, standard)
    trips["depart"] = with_zone(table, trips["depart"])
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
