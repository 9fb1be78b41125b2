"""Any table that can be put on a map: a GIS layer, or rows with a link id, WKT or a position."""

from pathlib import Path
from typing import Unpack

import geopandas as gpd
import pandas as pd
import polars as pl
import shapely

from geoengine.storage import PathLike
from geoengine.tables.columns import Role, find_columns
from geoengine.tables.files import open_table, read_geometries
from geoengine.tables.geometry import in_wgs84
from geoengine.tables.numbers import parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.result import to_frame
from geoengine.tables.roles import POSITION

_ROLES = (Role("link_id"), *POSITION)


def read_features(path: PathLike, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Return a GeoDataFrame in WGS84, or a frame with lon and lat, or else with link_id."""
    layer = read_geometries(Path(path), options)
    if layer is not None:
        return in_wgs84(layer, options.get("crs"), name=str(path))

    table = open_table(path, _ROLES, options)
    found = find_columns(table.columns, _ROLES, options, table=table.name)
    rows, used = table.read(), position_columns(table, found)
    if len(used) == 1:
        shapes = shapely.from_wkt(rows[used[0]].cast(pl.String).to_numpy(), on_invalid="ignore")
        unread = pl.Series(shapely.is_missing(shapes)) & rows[used[0]].is_not_null()
        table.refuse(rows, used[0], unread, "is not a geometry in WKT")
        layer = gpd.GeoDataFrame(to_frame(table, rows, [], used), geometry=shapes, crs=4326)
        return in_wgs84(layer, options.get("crs"), name=table.name)
    if used or "link_id" not in found:
        return to_frame(table, rows, parse_positions(table, rows, found), used)
    name = found["link_id"].name
    return to_frame(table, rows, [parse_numbers(table, rows, name).alias("link_id")], [name])
