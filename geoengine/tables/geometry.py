"""GIS layers and GeoDataFrames as plain columns."""

import json
import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from geoengine.errors import InputError
from geoengine.tables.crs import to_wgs84
from geoengine.tables.options import ReadOptions
from geoengine.tables.report import ReadReport
from geoengine.tables.table import GEOMETRY_LAT, GEOMETRY_LON, errors_reported

_FOURTH_COORDINATE = rb'"coordinates"\s*:[\s\[]*(?:[^\[\],]+,){3}'
_EARLIEST_EPOCH = 4e8  # a smaller fourth coordinate may be a distance along the line


def read_layer(
    path: Path,
    options: ReadOptions,
    report: ReadReport,
    *,
    lines: bool = False,
    times: bool = False,
) -> gpd.GeoDataFrame:
    """Read the named layer of a GIS file, or its only one with geometry, or with `lines`.

    With `times`, epoch times that are the fourth coordinate of GeoJSON lines become fix_times.
    """
    with errors_reported(str(path), RuntimeError, ValueError, shapely.errors.ShapelyError):
        if path.suffix.lower().endswith(("parquet", ".pq")):
            return gpd.read_parquet(path)
        kinds = dict(pyogrio.list_layers(path))
        fits = [name for name, kind in kinds.items() if kind] or list(kinds)
        fits = [name for name in fits if lines and "Line" in str(kinds[name])] or fits
        if not options.get("sheet") and len(fits) > 1:
            raise InputError(f"{path}: has the layers {fits}; choose with the sheet option")
        layer = options.get("sheet") or next(iter(fits), None)
        report.add(
            "passed_over", *(f"layer {n!r}" for n in kinds if n not in (layer, "layer_styles"))
        )
        encoding = options.get("encoding")
        if path.suffix.lower().endswith("json") and re.search(
            _FOURTH_COORDINATE, path.read_bytes()
        ):
            if times and (timed := _with_fix_times(path)):
                report.add("notes", "fix_times are the lines' fourth coordinate")
                return pyogrio.read_dataframe(timed, datetime_as_string=True)
            report.add("passed_over", "the fourth coordinate of each position")
        return pyogrio.read_dataframe(path, layer=layer, encoding=encoding, datetime_as_string=True)


def _with_fix_times(path: Path) -> bytes | None:
    """Move the times to a property, as GDAL would drop them. None unless every line has them."""
    document = json.loads(path.read_bytes())
    for feature in document.get("features", [document]):
        shape = feature.get("geometry") or {}
        lines = shape.get("coordinates", [])
        parts = {"LineString": [lines], "MultiLineString": lines}.get(shape.get("type", ""), [])
        points = [point for part in parts for point in part]
        if not points or any(len(p) < 4 or float(p[3] or 0) < _EARLIEST_EPOCH for p in points):
            return None
        times = [float(point.pop(3)) for point in points]
        feature["properties"] = {"fix_times": times} | (feature.get("properties") or {})
    return json.dumps(document).encode()


def in_wgs84(frame: gpd.GeoDataFrame, crs: object, *, name: str) -> gpd.GeoDataFrame:
    """Return a layer in WGS84.

    `crs` overrides nothing but WGS84, which is how files label coordinates of unknown kind.
    """
    if not getattr(frame, "active_geometry_name", None):
        raise InputError(f"{name}: has no geometry")
    if frame.crs is None and crs is None:
        raise InputError(f"{name}: has no CRS; set one, or name it with the crs option")
    is_labelled = frame.crs is not None and not frame.crs.equals(4326, ignore_axis_order=True)
    if crs is not None and is_labelled and not frame.crs.equals(crs, ignore_axis_order=True):
        raise InputError(f"{name}: is in {frame.crs.name}, but the crs option says {crs}")
    if crs is None and not is_labelled:
        return frame
    shapes = shapely.transform(
        frame.geometry.to_numpy(), lambda x, y: to_wgs84(x, y, crs or frame.crs), interleaved=False
    )
    return frame.set_geometry(shapes).set_crs(4326, allow_override=True)


def flatten(frame: gpd.GeoDataFrame, crs: object, *, name: str) -> pd.DataFrame:
    """Replace the geometry with WGS84 columns: lists for lines, and else a point of each shape."""
    shapes = in_wgs84(frame, crs, name=name).geometry.to_numpy()
    is_lines = len(shapes) > 0 and shapely.get_dimensions(shapes).max() == 1
    points, owner = shapely.get_coordinates(
        shapes if is_lines else shapely.point_on_surface(shapes), return_index=True
    )
    flat = pd.DataFrame(frame.drop(columns=frame.active_geometry_name))
    for column, values in zip((GEOMETRY_LON, GEOMETRY_LAT), points.T, strict=True):
        if is_lines:
            parts = np.split(values, np.searchsorted(owner, np.arange(1, len(shapes))))
            flat[column] = pd.Series(parts, index=flat.index, dtype=object)
        else:
            flat[column] = pd.Series(values, owner).reindex(range(len(shapes))).to_numpy()
    return flat
