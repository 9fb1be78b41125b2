"""Longitude and latitude, from whichever columns hold them."""

from collections.abc import Mapping

import polars as pl

from geoengine.tables.columns import Column, missing_column
from geoengine.tables.crs import to_wgs84
from geoengine.tables.numbers import parse_numbers
from geoengine.tables.table import Table

# Where a GIS layer's geometry goes, already in WGS84. It outranks any other column.
GEOMETRY_LON, GEOMETRY_LAT = "\0east", "\0north"

_WKT_POINT = r"(?i)^\s*POINT\s*Z?\s*\(\s*(?<lon>[^\s)]+)\s+(?<lat>[^\s)]+)"


def position_columns(table: Table, found: Mapping[str, Column]) -> list[str]:
    """Return the columns that the positions come from: two, one of WKT points, or none."""
    if GEOMETRY_LON in table.columns and "lon" not in (table.options.get("columns") or {}):
        return [GEOMETRY_LON, GEOMETRY_LAT]
    if "lon" in found and "lat" in found:
        return [found["lon"].name, found["lat"].name]
    return [found["geometry"].name] if "geometry" in found else []


def parse_positions(
    table: Table, rows: pl.DataFrame, found: Mapping[str, Column], *, strict: bool = True
) -> tuple[pl.Series, pl.Series]:
    """Return WGS84 `lon` and `lat`, with null for a blank.

    Text and values out of range are errors. If not `strict`, only a whole column of them is.
    """
    names = position_columns(table, found)
    if not names:
        raise missing_column("lat" if "lon" in found else "lon", table.columns, table=table.name)
    if len(names) == 1:
        points = rows[names[0]].cast(pl.String).str.extract_groups(_WKT_POINT).struct.unnest()
        unread = points["lon"].is_null() & rows[names[0]].is_not_null()
        if strict or unread.all():
            table.refuse(rows, names[0], unread, "is not a WKT point")
        rows, names = rows.with_columns(points), ["lon", "lat"]
    if rows[names[0]].dtype == pl.List:
        table.fail("holds lines, where points or polygons are needed")

    crs = None if names[0] == GEOMETRY_LON else table.options.get("crs")
    lon, lat = (parse_numbers(table, rows, name, strict=strict, small=not crs) for name in names)
    if crs is not None:
        lon, lat = (pl.Series(v, nan_to_null=True) for v in to_wgs84(lon, lat, crs))
    wild_lon, wild_lat = (lon < -180) | (lon > 360), lat.abs() > 90
    wild = (wild_lon | wild_lat).drop_nulls()
    if strict or wild.sum() > wild.len() / 2:
        metres = "if these are projected coordinates, name their CRS with the crs option"
        swapped = "longitude and latitude may be swapped"
        shown = rows.with_columns(lon.alias("lon"), lat.alias("lat")) if "\0" in names[0] else rows
        names = ["lon", "lat"] if "\0" in names[0] else names
        table.refuse(shown, names[0], wild_lon, f"is not a longitude; {metres}")
        table.refuse(shown, names[1], lat.abs() > 180, f"is not a latitude; {metres}")
        table.refuse(shown, names[1], wild_lat, f"is not a latitude; {swapped}")
    return lon.alias("lon"), lat.alias("lat")
