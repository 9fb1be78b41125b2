"""A planner's own tables: pairs of places, and speeds by road."""

from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.columns import Role, find_columns, missing_column
from geoengine.tables.dates import TimeReader
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import parse_positions
from geoengine.tables.result import to_frame, with_zone
from geoengine.tables.table import ROW

_ENDS = {"origin": "origin from start o pickup", "destination": "destination dest to end d dropoff"}
_AXES = {"lon": "lon lng long longitude x", "lat": "lat latitude y"}
_PAIRS = (
    Role("id", "pair_id trip_id"),
    Role("depart", "departure depart_time departure_time start_time", "time datetime"),
    *(
        Role(
            f"{end}_{axis}",
            " ".join(f"{a}_{b} {b}_{a}" for a in ends.split() for b in axes.split()),
        )
        for end, ends in _ENDS.items()
        for axis, axes in _AXES.items()
    ),
)
_SPEEDS = (
    Role("link_id"),
    Role("osm_way_id", "way_id osmid osm_id"),
    Role("u", "from_node"),
    Role("v", "to_node"),
    Role(
        "speed_kph", "speed", units={"kph": 1.0, "kmh": 1.0, "mph": 1.609344, "ms": 3.6, "mps": 3.6}
    ),
)


def read_pairs(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read id, origin_lon, origin_lat, destination_lon, destination_lat, and any depart.

    With no id column, the id is a frame's index or the row's position.
    """
    table = open_table(source, _PAIRS, options, name="pairs")
    found = find_columns(table.columns, _PAIRS, options, table=table.name)
    for role in _PAIRS[2:]:
        if role.name not in found:
            raise missing_column(role.name, table.columns, table=table.name)
    rows = table.read()
    ids = (
        parse_ids(rows[found["id"].name]) if "id" in found else pl.int_range(len(rows), eager=True)
    )
    standard = [ids.alias("id")]
    for end in _ENDS:
        columns = {axis: found[f"{end}_{axis}"] for axis in _AXES}
        lonlat = parse_positions(table, rows, columns, strict=False)
        standard += [each.alias(f"{end}_{each.name}") for each in lonlat]
    if "depart" in found:
        standard.append(TimeReader(table, [found["depart"].name], rows).parse(rows).alias("depart"))
    pairs = to_frame(table, rows, standard, rows.columns)
    if "depart" in found:
        pairs["depart"] = with_zone(table, pairs["depart"])
    if isinstance(source, pd.DataFrame) and ("id" in source or "id" not in found):
        pairs["id"] = source["id"].array if "id" in source else source.index.to_flat_index()
    return pairs


def read_roads(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read whichever a table has of link_id, osm_way_id, u, v and speed_kph, by row number.

    A speed that cannot be read is NaN.
    """
    table = open_table(source, _SPEEDS, options, name="roads")
    found = find_columns(table.columns, _SPEEDS, options, table=table.name)
    rows = table.read()
    standard = [
        parse_ids(rows[each.name]).alias(r) for r, each in found.items() if r != "speed_kph"
    ]
    if "speed_kph" in found:
        name, scale = found["speed_kph"]
        speeds = parse_numbers(table, rows, name, strict=False, small=True) * (scale or 1)
        standard.append(speeds.alias("speed_kph"))
    frame = to_frame(table, rows, [rows[ROW].alias("row"), *standard], rows.columns)
    return frame.set_index("row")
