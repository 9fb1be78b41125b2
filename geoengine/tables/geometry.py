"""GIS layers and GeoDataFrames as plain columns."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from geoengine.errors import InputError
from geoengine.tables.crs import to_wgs84
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import GEOMETRY_LAT, GEOMETRY_LON
from geoengine.tables.table import unreadable


def read_layer(path: Path, options: ReadOptions) -> gpd.GeoDataFrame:
    """Read the one layer of a GIS file, or the named one."""
    layer, encoding = options.get("sheet"), options.get("encoding")
    try:
        layers = [name for name, _ in pyogrio.list_layers(path)]
        if path.suffix.lower() == ".gpx" and layer is None:
            return _read_gpx(path)
        if layer is None and len(layers) > 1:
            raise InputError(f"{path}: has the layers {layers}; choose with the sheet option")
        return pyogrio.read_dataframe(path, layer=layer, encoding=encoding, datetime_as_string=True)
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        raise unreadable(str(path), error) from error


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


def _read_gpx(path: Path) -> gpd.GeoDataFrame:
    """Read the track points, or the waypoints of a file with no track. A track is a vehicle."""
    points = pyogrio.read_dataframe(path, layer="track_points", datetime_as_string=True)
    if points.empty:
        points = pyogrio.read_dataframe(path, layer="waypoints", datetime_as_string=True)
        if points.empty:
            raise InputError(f"{path}: has no track and no waypoint; a planned route is neither")
        return points.dropna(axis="columns", how="all")
    points = points.rename(columns={"time": "time_utc"})  # as the format defines it
    names = pyogrio.read_dataframe(path, layer="tracks", read_geometry=False)["name"]
    unnamed = path.stem if len(names) == 1 else path.stem + "-" + (names.index + 1).astype(str)
    names = names.where(names.notna(), unnamed)
    names = names.mask(names.duplicated(keep=False), names + "-" + (names.index + 1).astype(str))
    if (points["fix"] == "none").any():
        points["valid"] = points["fix"] != "none"
    points["vehicle_id"] = names.to_numpy()[points["track_fid"]]
    points = points.drop(columns=["track_fid", "track_seg_id", "track_seg_point_id"])
    return points.rename(columns={"speed": "speed_mps"}).dropna(axis="columns", how="all")
