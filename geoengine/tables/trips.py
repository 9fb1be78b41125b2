"""Trips along known links: trip_id, depart, links, and perhaps duration_s."""

from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.columns import find_columns, missing_column
from geoengine.tables.dates import TimeReader, time_columns
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.result import to_frame, with_zone
from geoengine.tables.roles import TRIPS
from geoengine.tables.table import Table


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
    found = find_columns(table.columns, TRIPS, options, table=table.name)
    if "links" not in found:
        raise missing_column("links", table.columns, table=table.name)
    rows = table.read()
    used = time_columns(table, rows, found, "depart")
    numbered = pl.int_range(rows.height, eager=True)
    standard = {
        "trip_id": parse_ids(rows[found["trip_id"].name]) if "trip_id" in found else numbered,
        "depart": TimeReader(table, used, rows).parse(rows),
        "links": _links(table, rows, found["links"].name),
    }
    if "duration_s" in found:
        standard["duration_s"] = _seconds(table, rows, *found["duration_s"])
    used += [found[role].name for role in standard if role in found]
    trips = to_frame(table, rows, [column.alias(n) for n, column in standard.items()], used)
    trips["depart"] = with_zone(table, trips["depart"])
    return trips


def _links(table: Table, rows: pl.DataFrame, column: str) -> pl.Series:
    links = rows[column]
    if links.dtype == pl.List and links.dtype.inner.is_integer():  # type: ignore[attr-defined]
        return links.cast(pl.List(pl.Int64)).fill_null([])
    if links.dtype == pl.List:
        links = links.cast(pl.List(pl.String)).list.join(" ")
    text = links.cast(pl.String).fill_null("").str.replace_all(r"\.0\b", "")
    is_ids = text.str.contains(r"^[\s\[({]*([0-9]{1,18}\b[\s,;|]*)*[\s\])}]*$")
    table.refuse(rows, column, ~is_ids, "is not a list of link ids, such as [4, 17, 18]")
    return text.str.extract_all(r"\d+").cast(pl.List(pl.Int64))


def _seconds(table: Table, rows: pl.DataFrame, column: str, scale: float | None) -> pl.Series:
    values = rows[column]
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if values.dtype == pl.String and values.str.contains(":").any():
        parts = values.str.extract_groups(r"^\s*(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)\s*$")
        hours, minutes, seconds = parts.struct.unnest().cast(pl.Float64)
        table.refuse(rows, column, hours.is_null() & values.is_not_null(), "is not h:mm:ss")
        return hours * 3600 + minutes * 60 + seconds
    return parse_numbers(table, rows, column) * (scale or 1)
