"""Any table that can be put on a map: a GIS layer, or rows with a link id, WKT or a position."""

from pathlib import Path
from typing import Unpack

import geopandas as gpd
import pandas as pd
import polars as pl
import shapely

from geoengine.storage import PathLike
from geoengine.tables.columns import Role
from geoengine.tables.files import file_kind, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.geometry import in_wgs84, read_layer
from geoengine.tables.numbers import parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.report import ReadReport
from geoengine.tables.roles import POSITION


def read_features(path: PathLike, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Return a GeoDataFrame in WGS84, or a frame with lon and lat, or else with link_id."""
    if file_kind(Path(path)) == "GIS layer":
        layer = read_layer(Path(path), options, report := ReadReport.of(str(path)))
        report.update(rows=len(layer), other_columns=[str(n) for n in layer if n != "geometry"])
    else:
        table = open_table(path, (Role("link_id"), *POSITION), options)
        given, report = position_columns(table), table.report
        if not given and "link_id" in table:
            return to_frame(table, [parse_numbers(table, "link_id")])
        if len(given) != 1 or "geometry" not in table:
            return to_frame(table, parse_positions(table))
        text = table.take("geometry").cast(pl.String)
        shapes = shapely.from_wkt(text.to_numpy(), on_invalid="ignore")
        table.refuse(
            text,
            pl.Series(shapely.is_missing(shapes)) & text.is_not_null(),
            "is not a geometry in WKT",
        )
        layer = gpd.GeoDataFrame(to_frame(table, []), geometry=shapes, crs=4326)
    layer = in_wgs84(layer, options.get("crs"), name=str(path))
    layer.attrs["report"] = report
    return layer
