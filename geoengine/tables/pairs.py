"""A planner's own tables: pairs of places, and speeds by road."""

import re
from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.columns import Role
from geoengine.tables.dates import TimeParser
from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import is_missing, parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.places import with_ids
from geoengine.tables.positions import parse_places
from geoengine.tables.roles import PAIRS, SPEEDS
from geoengine.tables.table import ROW
from geoengine.tables.times import with_zone

_NAMED_ENDS = (
    Role("origin_address", "from_address start_address pickup_address", "origin from"),
    Role("destination_address", "to_address end_address dropoff_address", "destination to"),
)
_ZONE_PAIRS = (
    Role("origin_id", "origin_zone from_zone from_id o_zone_id", "origin from"),
    Role("destination_id", "destination_zone to_zone to_id d_zone_id", "destination to"),
)


def read_pairs(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read id, origin_lon, origin_lat, destination_lon, destination_lat, then the other columns.

    After the positions comes any depart or, failing that, any arrive. The id is as for places.
    An end may be a name, in origin_address or destination_address.
    """
    table = open_table(source, (*PAIRS, *_NAMED_ENDS), options, name="pairs", bare_ids=True)
    standard = [
        *parse_places(table, "origin_", strict=False),
        *parse_places(table, "destination_", strict=False),
    ]
    role = "arrive" if "arrive" in table and "depart" not in table else "depart"
    has_clock = (
        "date" in table
        and table.peek("date").head(99).cast(pl.String).str.contains(r"[1-9]\d?:|:\d?[1-9]").any()
    )
    if role not in table and not (has_clock or {"date", "hour"} <= table.found.keys()):
        if table.is_text:
            table.refuse_unnamed("depart", _may_be_departures)
        return with_ids(table, standard, source)
    times = TimeParser(table, role).parse()
    if role == "depart" and "arrive" in table:
        why = "has no departure beside it; put trips by arrival in a table of their own"
        table.refuse(table.peek("arrive"), times.is_null() & ~is_missing(table.peek("arrive")), why)
    pairs = with_ids(table, [*standard, times], source)
    pairs[role] = with_zone(table, pairs[role])
    return pairs


def _may_be_departures(text: pl.Series) -> bool:
    is_timed = text.head(9).str.contains(r"\d[-/.]\d+[-/.]\d+[ T]+\d\d?:\d\d").any()
    return is_timed and not re.search("(?i)created|updated|modified|edited", text.name)


def read_zone_pairs(
    source: Source, counts: str = "trips", **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Read origin_id and destination_id, which name zones, the `counts`, then any others."""
    table = open_table(source, (*_ZONE_PAIRS, Role(counts)), options, name="pairs", bare_ids=True)
    if not all(role.name in table for role in _ZONE_PAIRS):
        table.fail(
            "needs origin_id and destination_id to go with the zones; see the columns option"
        )
    ids = [parse_ids(table, role.name) for role in _ZONE_PAIRS]
    return to_frame(table, [*ids, parse_numbers(table, counts)] if counts in table else ids)


def read_roads(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read whichever a table has of link_id, osm_way_id, u, v and speed_kph, by row number.

    A speed that cannot be read is NaN.
    """
    table = open_table(source, SPEEDS, options, name="roads", bare_ids=True)
    standard = [parse_ids(table, role.name) for role in SPEEDS[:-1] if role.name in table]
    if "speed_kph" in table:
        standard.append(parse_numbers(table, "speed_kph", strict=False, small=True))
    return to_frame(table, [table.rows[ROW].alias("row"), *standard], others=False).set_index("row")
