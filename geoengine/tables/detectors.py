"""Road detectors: their sites and their readings, from one file or two."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Unpack, cast

import pandas as pd
import polars as pl

from geoengine.errors import InputError
from geoengine.tables.columns import Column, Role, find_columns, missing_column, plain
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.readings import READINGS, Layout, parse_readings
from geoengine.tables.result import to_frame
from geoengine.tables.roles import POSITION
from geoengine.tables.table import ROW, Table

_ID = Role(
    "detector_id",
    "detector sensor sensor_id loop loop_id det_id channel_id counter counter_id identifiant_arc "
    "detektor 检测器 检测器编号 检测器id 设备编号 线圈编号",
    "id station station_id vds vds_id site site_id 编号",
)
_LON, _LAT, _GEOMETRY = POSITION
_PLACE = (
    _LON._replace(usual=f"{_LON.usual} nb_longitude"),
    _LAT._replace(usual=f"{_LAT.usual} nb_latitude"),
    _GEOMETRY,
    Role("lat_lon", "geo_point_2d geo_point"),
    Role("bearing_deg", "bearing heading heading_deg azimuth 方向角", "direction dir 方向"),
    Role("kind", "lane_type detector_type station_type"),
)
_COMPASS = {
    spelling: 45.0 * point
    for point, word in enumerate(
        ("north", "northeast", "east", "southeast", "south", "southwest", "west", "northwest")
    )
    for short in [word[0] + word[5:6]]
    for spelling in (word, f"{word}bound", short, f"{short}b")
}


class DetectorTables(NamedTuple):
    """What `Detectors` takes: ``Detectors(*read_detectors(...))``."""

    sites: pd.DataFrame
    readings: pd.DataFrame


def read_detectors(
    readings: Source,
    *,
    sites: "Source | None" = None,
    sites_options: ReadOptions | None = None,
    id_columns: Sequence[str] | None = None,
    quantity: str | None = None,
    start: Any = None,
    period: Any = None,
    states: Mapping[str, str] | None = None,
    **options: Unpack[ReadOptions],
) -> DetectorTables:
    """Read detectors from text, Excel, Parquet or GIS files, or from frames.

    Parameters
    ----------
    readings
        A row per detector and time (long), a column per detector (wide), or a row per detector
        and day with a column per slot. A long table with no id is one detector.
    sites, sites_options
        Their positions, unless `readings` has them, and any options for that table alone.
    id_columns
        Columns that together name a detector. Their values are joined with "-".
    quantity
        What the cells of a wide or row-per-day table hold: flow, speed_kph or occupancy. Of a long
        table, the one quantity to read.
    start, period
        The first time and the step, such as "5min", of a wide table with no time column.
    states
        Your own state labels, each to "free", "slow", "congested" or "" for unknown.
    **options
        See `ReadOptions`. The units of flow may be "veh/h", and of occupancy "%" or "share".

    Returns
    -------
    DetectorTables
        Sites (detector_id, lon, lat, and any of bearing_deg and kind), and readings (detector_id,
        time, and any of flow per period, speed_kph, occupancy from 0 to 1, state and
        pct_observed). A blank is NaN.
    """
    id_columns = [id_columns] if isinstance(id_columns, str) else id_columns
    quantity = "speed_kph" if quantity == "speed" else quantity
    roles = (_ID, *READINGS, *(_PLACE if sites is None else ()))
    own = options if sites is None else _only(options, roles, "crs")
    table = open_table(readings, roles, own, name="readings")
    # The cells of a wide table have a unit, but no column that bears their role's name.
    found = find_columns(table.columns, roles, own | {"units": None}, table=table.name)
    if quantity is None or quantity in found:
        found = find_columns(table.columns, roles, own, table=table.name)
    rows = table.read()
    ids = _ids(table, rows, found, id_columns)
    frame = parse_readings(table, rows, found, ids, Layout(quantity, start, period, states))
    if sites is not None:
        shared = _only(options, (_ID, *_PLACE), "sheet", "header", "separator") | (
            sites_options or {}
        )
        listed = open_table(sites, (_ID, *_PLACE), shared, name="sites")
        return DetectorTables(_listed_sites(listed, id_columns, rows, ids), frame)
    if position_columns(table, found) or "lat_lon" in found:
        ids = pl.repeat("1", rows.height, eager=True).alias("detector_id") if ids is None else ids
        return DetectorTables(_sites(table, rows, found, ids, others=False), frame)
    unplaced = pd.DataFrame({"detector_id": frame["detector_id"].unique()})
    return DetectorTables(unplaced.assign(lon=float("nan"), lat=float("nan")), frame)


def read_sites(
    source: Source, *, id_columns: Sequence[str] | None = None, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Read one row per detector. A position that is blank, absent or (0, 0) is NaN."""
    table = open_table(source, (_ID, *_PLACE), options, name="sites")
    return _listed_sites(table, id_columns, pl.DataFrame(), None)


def _listed_sites(
    table: Table, id_columns: Sequence[str] | None, readings: pl.DataFrame, theirs: pl.Series | None
) -> pd.DataFrame:
    """Read a table of sites. One with no ids is joined by the one column that `readings` shares."""
    found = find_columns(table.columns, (_ID, *_PLACE), table.options, table=table.name)
    rows = table.read(bare_ids=True)
    if not rows.height:
        table.fail("lists no detectors")
    ids = _ids(table, rows, found, id_columns)
    if ids is None:
        shared = [name for name in table.columns if name in readings.columns]
        if len(shared) != 1 or theirs is None:
            raise missing_column("detector_id", table.columns, table=table.name)
        keys = pl.DataFrame([readings[shared[0]].cast(pl.String), theirs.alias("\0id")]).unique()
        rows = rows.cast({shared[0]: pl.String}).filter(pl.col(shared[0]).is_unique())
        rows = rows.join(keys, on=shared[0]).sort(ROW, "\0id")
        ids = rows["\0id"]
    return _sites(table, rows, found, ids, others=True)


def _only(options: ReadOptions, roles: Sequence[Role], *dropped: str) -> ReadOptions:
    """Return the options that concern one of the two files."""
    mine = {role.name for role in roles}
    theirs = {role.name for role in (*READINGS, *_PLACE)} - mine
    kept: dict[str, Any] = {name: value for name, value in options.items() if name not in dropped}
    for name in ("columns", "units"):
        kept[name] = {k: v for k, v in (kept.get(name) or {}).items() if k not in theirs}
    return cast("ReadOptions", kept)


def _ids(
    table: Table, rows: pl.DataFrame, found: Mapping[str, Column], names: Sequence[str] | None
) -> pl.Series | None:
    if not names and "detector_id" not in found:
        return None
    by_plain = {plain(name): name for name in table.columns}
    parts = []
    for wanted in names or [found["detector_id"].name]:
        name = wanted if wanted in table.columns else by_plain.get(plain(wanted))
        if name is None:
            raise InputError(f"id_columns: {table.name} has no column {wanted!r}")
        table.refuse(rows, name, rows[name].is_null(), "is not a detector id")
        parts.append(parse_ids(rows[name]))
    ids = parts[0] if len(parts) == 1 else pl.select(pl.concat_str(parts, separator="-"))[:, 0]
    return ids.alias("detector_id")


def _sites(
    table: Table, rows: pl.DataFrame, found: Mapping[str, Column], ids: pl.Series, *, others: bool
) -> pd.DataFrame:
    used = [found[role.name].name for role in (_ID, *_PLACE) if role.name in found]
    used += position_columns(table, found)
    rows = rows.with_columns(ids.alias("\0id"))
    rows = rows.unique(["\0id", *used], keep="first", maintain_order=True)
    lon, lat = _positions(table, rows, found)
    unplaced = ((lon == 0) & (lat == 0)).fill_null(True)
    standard = [rows["\0id"].alias("detector_id"), lon.set(unplaced, None), lat.set(unplaced, None)]
    if "bearing_deg" in found:
        standard.append(_bearings(table, rows, found["bearing_deg"].name))
    if "kind" in found:
        standard.append(rows[found["kind"].name].alias("kind"))
    sites = to_frame(table, rows, standard, used if others else rows.columns)

    places = sites.groupby("detector_id")[["lon", "lat"]]
    spread = places.transform("max") - places.transform("min")
    if (moved := spread.max(axis=1) > 1e-3).any():
        at = int(moved.argmax())
        table.fail(
            f"row {rows[ROW][at]}: detector {sites['detector_id'][at]} has two positions; if it "
            "takes several columns to tell detectors apart, give the id_columns option"
        )
    return sites.groupby("detector_id", sort=False, as_index=False).first()


def _positions(
    table: Table, rows: pl.DataFrame, found: Mapping[str, Column]
) -> tuple[pl.Series, pl.Series]:
    if "lat_lon" in found and not position_columns(table, found):
        pair = rows[found["lat_lon"].name].str.split_exact(",", 1).struct.unnest()
        rows = rows.with_columns(lat=pair[:, 0], lon=pair[:, 1])
        found = {"lon": Column("lon"), "lat": Column("lat")}
    if position_columns(table, found) or "lon" in found or "lat" in found:
        return parse_positions(table, rows, found)
    blank = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
    return blank.alias("lon"), blank.alias("lat")


def _bearings(table: Table, rows: pl.DataFrame, name: str) -> pl.Series:
    """Read degrees or compass points. A column of direction codes, such as 1 and 2, is neither."""
    text = rows[name].cast(pl.String)
    words = text.str.to_lowercase().str.replace_all("[^a-z]", "")
    points = words.replace_strict(_COMPASS, default=None, return_dtype=pl.Float64)
    is_loose = plain(name) in _PLACE[4].loose.split()
    numbers = rows.with_columns(text.set(points.is_not_null(), None))
    if is_loose and cast("float", numbers[name].cast(pl.Float64, strict=False).max() or 0) <= 8:
        return points.alias("bearing_deg")
    degrees = parse_numbers(table, numbers, name, small=True)
    table.refuse(rows, name, degrees.abs() > 360, "is not a bearing in degrees")
    return points.fill_null(degrees % 360).alias("bearing_deg")
