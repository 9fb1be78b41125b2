"""Longitude and latitude, from whichever columns hold them, in whichever notation."""

import re

import polars as pl

from geoengine.tables.columns import plain
from geoengine.tables.crs import to_wgs84
from geoengine.tables.hemispheres import with_hemispheres
from geoengine.tables.numbers import as_numbers
from geoengine.tables.table import GEOMETRY_LAT, GEOMETRY_LON, Table

_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_IN_ONE_COLUMN = {  # "60.17, 24.94" is latitude first, as ISO 6709 and web maps write it
    "geometry": r"(?i)^\s*POINT\s*Z?\s*\(\s*(?<lon>[^\s)]+)\s+(?<lat>[^\s)]+)",
    "lon_lat": rf"^[\s(\[]*(?<lon>{_NUMBER})[\s,;]+(?<lat>{_NUMBER})[\s)\]]*$",
    "lat_lon": rf"^[\s(]*(?<lat>{_NUMBER}|\d[\d\W]*[NS])[\s,;]+"
    rf"(?<lon>{_NUMBER}|\d[\d\W]*[EW])[\s)]*$",
}
_SEXAGESIMAL = (
    r"^\s*(?<before>[-NSEW])?\s*(?<d>\d+(?:[.,]\d+)?)[°ºd:\s]*(?:(?<m>\d+(?:[.,]\d+)?)['\u2032\u2019m:\s]*"
    r"""(?:(?<s>\d+(?:[.,]\d+)?)["'\u2033\u201ds\s]*)?)?(?<after>[NSEW])?\s*$"""
)


def position_columns(table: Table, prefix: str = "") -> list[pl.Series]:
    """Return the columns that the positions come from: two, one that holds both, or none."""
    if (
        not prefix
        and GEOMETRY_LON in table.columns
        and "lon" not in (table.options.get("columns") or {})
    ):
        return [table.rows[GEOMETRY_LON], table.rows[GEOMETRY_LAT]]
    if f"{prefix}lon" in table and f"{prefix}lat" in table:
        return [table.peek(f"{prefix}lon"), table.peek(f"{prefix}lat")]
    return [table.peek(prefix + r) for r in [r for r in _IN_ONE_COLUMN if prefix + r in table][:1]]


def parse_positions(table: Table, prefix: str = "", *, strict: bool = True) -> list[pl.Series]:
    """Return the roles lon and lat, after any `prefix`, in WGS84 and with null for a blank.

    Text and values out of range are errors. If not `strict`, only a whole column of them is.
    """
    roles = [f"{prefix}lon", f"{prefix}lat"]
    given = position_columns(table, prefix) or [table.peek(role) for role in roles]
    if len(given) == 1:
        role = next(role for role in _IN_ONE_COLUMN if prefix + role in table)
        given = _split(table, table.take(prefix + role), _IN_ONE_COLUMN[role], strict=strict)
    else:
        for role, values in zip(roles, given, strict=True):
            table.use(role, values.name)
    if given[0].dtype == pl.List:
        table.fail("holds lines, where points or polygons are needed")

    crs = None if given[0].name == GEOMETRY_LON else table.options.get("crs")
    lon, lat = (
        as_numbers(table, values, strict=strict) if crs and not _is_in_degrees(values)
        else _degrees(table, values, sides, strict=strict)
        for values, sides in zip(given, ("EW", "NS"), strict=True)
    )  # fmt: skip
    if all(each.name in table.columns and each.name[0] != "\0" for each in given):
        lon, lat = with_hemispheres(table, prefix, given, [lon, lat])
    if crs is not None:
        table.report.add("notes", f"positions converted from {crs}")
        lon, lat = (pl.Series(v, nan_to_null=True) for v in to_wgs84(lon, lat, crs))
    wild_lon, wild_lat = (lon < -180) | (lon > 360), lat.abs() > 90
    wild = (wild_lon | wild_lat).drop_nulls()
    if strict or wild.sum() > wild.len() / 2:
        metres = "if these are projected coordinates, name their CRS with the crs option"
        x, y = (v.alias(r) if "\0" in v.name else v for v, r in zip(given, roles, strict=True))
        table.refuse(x, wild_lon, f"is not a longitude; {metres}")
        table.refuse(y, lat.abs() > 180, f"is not a latitude; {metres}")
        table.refuse(y, wild_lat, "is not a latitude; longitude and latitude may be swapped")
    return [lon.alias(roles[0]), lat.alias(roles[1])]


def parse_places(table: Table, prefix: str = "", *, strict: bool = True) -> list[pl.Series]:
    """Return lon and lat or, where places are given by address, two blanks and then that."""
    role = f"{prefix}address"
    if role not in table or position_columns(table, prefix):
        return parse_positions(table, prefix, strict=strict)
    text = table.peek(role).cast(pl.String)
    for notation in ("geometry",) if prefix else ("geometry", "lat_lon"):
        if text.head(99).str.contains(_IN_ONE_COLUMN[notation]).any():
            table.found[prefix + notation] = table.found[role]
    if position_columns(table, prefix) or (prefix and not text.str.contains(r"\pL").any()):
        return parse_positions(table, prefix, strict=strict)
    return [*blank_positions(table, prefix), table.take(role).alias(role)]


def blank_positions(table: Table, prefix: str = "") -> list[pl.Series]:
    """Return a lon and a lat with no values."""
    blank = pl.repeat(None, table.rows.height, dtype=pl.Float64, eager=True)
    return [blank.alias(f"{prefix}lon"), blank.alias(f"{prefix}lat")]


def _split(table: Table, values: pl.Series, pattern: str, *, strict: bool) -> list[pl.Series]:
    points = values.cast(pl.String).str.extract_groups(pattern).struct.unnest()
    unread = points["lon"].is_null() & values.is_not_null()
    if strict or unread.all():
        why = "is not like 60.17, 24.94; for longitude first, give lon_lat in the columns option"
        table.refuse(values, unread, "is not a WKT point" if "POINT" in pattern else why)
    return [points["lon"], points["lat"]]


def _is_in_degrees(values: pl.Series) -> bool:
    """Say whether a column is text such as 24°56'17"E or 24.938 E."""
    return (
        values.dtype == pl.String
        and values.head(100)
        .str.contains(r"\d[°ºd:] ?\d|^-?\d+ \d\d? \d\d?\b|^\s*[NSEW] ?\d|[\d\W][NSEW]$")
        .any()
    )


def _degrees(table: Table, values: pl.Series, sides: str, *, strict: bool) -> pl.Series:
    """Read decimal degrees, whole numbers as in latitudeE7, or minutes and seconds."""
    if not _is_in_degrees(values):
        digits = re.search(r"(lon|lng|lat|itude)e([5-7])$", plain(values.name))
        numbers = as_numbers(table, values, strict=strict, small=True)
        return numbers / 10 ** int(digits[2]) if digits else numbers
    parts = values.str.extract_groups(_SEXAGESIMAL).struct.unnest()
    d, m, s = (parts[n].str.replace(",", ".").cast(pl.Float64) for n in "dms")
    side = parts["after"].fill_null(parts["before"]).fill_null(sides[0])
    bad = values.is_not_null() & (d.is_null() | (m >= 60) | (s >= 60) | ~side.is_in([*sides, "-"]))
    if strict or bad.all():
        table.refuse(values, bad, f"is not in degrees {sides[0]} or {sides[1]}")
    degrees = (d + m.fill_null(0) / 60 + s.fill_null(0) / 3600).set(bad.fill_null(False), None)
    return degrees * (2 * (side == sides[0]).cast(pl.Int8) - 1)
