"""Places: id, lon, lat."""

from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import parse_ids
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import parse_places
from geoengine.tables.roles import PLACES
from geoengine.tables.table import Table


def read_places(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read places from a text, Excel, Parquet, JSON or GIS file, or from a frame.

    Returns
    -------
    pandas.DataFrame
        id, lon and lat, then the other columns. A polygon gives a point inside it, and a blank
        position is NaN, as are all in a table of addresses. With no id column, the id is a
        frame's index or the row's position.
    """
    table = open_table(source, PLACES, options, name="places", bare_ids=True)
    return with_ids(table, parse_places(table), source)


def with_ids(table: Table, standard: list[pl.Series], source: Source) -> pd.DataFrame:
    """Return the ids, a caller's own where it gave a frame, and then the other columns."""
    frame = to_frame(table, [parse_ids(table, "id"), *standard])
    if isinstance(source, pd.DataFrame) and ("id" in source or "id" not in table):
        frame["id"] = source["id"].array if "id" in source else source.index.to_flat_index()
    return frame
