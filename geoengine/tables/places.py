"""Places: id, lon, lat."""

from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.columns import find_columns
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_ids
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.result import to_frame
from geoengine.tables.roles import PLACES


def read_places(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read places from a text, Excel, Parquet or GIS file, or from a frame.

    Returns
    -------
    pandas.DataFrame
        id, lon and lat, then the other columns. A polygon gives a point inside it, and a blank
        position is NaN. With no id column, the id is a frame's index or the row's position.
    """
    table = open_table(source, PLACES, options, name="places")
    found = find_columns(table.columns, PLACES, options, table=table.name)
    rows = table.read(bare_ids=True)
    lon, lat = parse_positions(table, rows, found)
    used = position_columns(table, found)
    if "id" in found:
        ids, used = parse_ids(rows[found["id"].name]), [*used, found["id"].name]
    else:
        ids = pl.int_range(rows.height, eager=True)
    places = to_frame(table, rows, [ids.alias("id"), lon, lat], used)
    if isinstance(source, pd.DataFrame) and ("id" in source or "id" not in found):
        places["id"] = source["id"].array if "id" in source else source.index.to_flat_index()
    return places
