"""Road detectors: their sites and their readings, from one file or two."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Unpack, cast

import pandas as pd
import polars as pl

from geoengine.tables.columns import Role, named, plain
from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import as_ids, as_numbers, filled_down, numbers_if_lossless
from geoengine.tables.options import ReadOptions
from geoengine.tables.positions import blank_positions, parse_positions, position_columns
from geoengine.tables.readings import Layout, parse_readings
from geoengine.tables.roles import READINGS, SITES
from geoengine.tables.table import ROW, Table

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
    label: Literal["start", "end"] | None = None,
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
    label
        Whether a time starts its period, as it does unless the file shows otherwise, or ends it.
    **options
        See `ReadOptions`. The units of flow may be "veh/h", and of occupancy "%" or "share".

    Returns
    -------
    DetectorTables
        Sites (detector_id, lon, lat, and any of bearing_deg and kind), and readings (detector_id,
        the time at which each period starts, and any of flow per period, speed_kph, occupancy
        from 0 to 1, state and pct_observed). A blank is NaN.
    """
    id_columns = [id_columns] if isinstance(id_columns, str) else id_columns
    quantity = "speed_kph" if quantity == "speed" else quantity
    roles = (*READINGS, *(SITES[1:] if sites is None else ()))
    table = open_table(
        readings, roles, options if sites is None else _only(options, roles, "crs"), name="readings"
    )
    ids = _ids(table, id_columns)
    frame = parse_readings(table, ids, Layout(quantity, start, period, states, label))
    if sites is not None:
        shared = _only(options, SITES, "sheet", "header", "separator") | (sites_options or {})
        listed = open_table(sites, SITES, _only(shared, SITES), name="sites", bare_ids=True)
        places = _sites(listed, _site_ids(listed, id_columns, table.rows, ids), others=True)
    elif position_columns(table):
        ids = pl.repeat("1", table.rows.height, eager=True) if ids is None else ids
        places = _sites(table, ids, others=False)
        places.attrs = {}
    else:
        places = pd.DataFrame({"detector_id": frame["detector_id"].unique()})
        places = places.assign(lon=float("nan"), lat=float("nan"))
    table.rows = table.rows.head(1)
    frame.attrs |= to_frame(table, [], others=False, whole=False).attrs
    return DetectorTables(places, frame)


def read_sites(
    source: Source, *, id_columns: Sequence[str] | None = None, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Read one row per detector. A position that is blank, absent or (0, 0) is NaN."""
    table = open_table(source, SITES, options, name="sites", bare_ids=True)
    return _sites(table, _site_ids(table, id_columns, pl.DataFrame(), None), others=True)


def _site_ids(
    table: Table, id_columns: Sequence[str] | None, readings: pl.DataFrame, theirs: pl.Series | None
) -> pl.Series:
    """Return the sites' ids. With none, it is joined by the one column that `readings` shares."""
    if not table.rows.height:
        table.fail("lists no detectors")
    if (ids := _ids(table, id_columns)) is not None:
        return ids
    shared = [name for name in table.columns if name in readings.columns]
    if len(shared) != 1 or theirs is None:
        return table.peek("detector_id")
    keys = pl.DataFrame([readings[shared[0]].cast(pl.String), theirs.alias("\0id")]).unique()
    rows = table.rows.cast({shared[0]: pl.String}).filter(pl.col(shared[0]).is_unique())
    table.rows = rows.join(keys, on=shared[0]).sort(ROW, "\0id")
    table.report.add("notes", f"joined to the readings by {shared[0]!r}")
    return table.rows["\0id"]


def _only(options: ReadOptions, roles: Sequence[Role], *dropped: str) -> ReadOptions:
    """Return the options that concern one of the two files."""
    theirs = {role.name for role in (*READINGS, *SITES)} - {role.name for role in roles}
    kept: dict[str, Any] = {name: value for name, value in options.items() if name not in dropped}
    for name in ("columns", "units"):
        kept[name] = {k: v for k, v in (kept.get(name) or {}).items() if k not in theirs}
    return cast("ReadOptions", kept)


def _ids(table: Table, names: Sequence[str] | None) -> pl.Series | None:
    if not names and "detector_id" not in table:
        return None
    names = [
        named(table.columns, n, f"id_columns: {table.name}")
        for n in names or [table.peek("detector_id").name]
    ]
    table.use("detector_id", *names)
    parts = [as_ids(table, filled_down(table, table.rows[name])) for name in names]
    for part in parts:
        table.refuse(part, part.is_null(), "is not a detector id")
    return parts[0] if len(parts) == 1 else pl.select(pl.concat_str(parts, separator="-"))[:, 0]


def _sites(table: Table, ids: pl.Series, *, others: bool) -> pd.DataFrame:
    given = position_columns(table)
    own = [table.found[role][0] for role in ("bearing_deg", "kind") if role in table]
    rows = table.rows.with_columns(ids.alias("\0id"))
    table.rows = rows.unique(
        ["\0id", *own, *(each.name for each in given)], keep="first", maintain_order=True
    )
    is_placed = given or "lon" in table or "lat" in table
    lon, lat = parse_positions(table) if is_placed else blank_positions(table)
    unplaced = ((lon == 0) & (lat == 0)).fill_null(True)
    standard = [
        table.rows["\0id"].alias("detector_id"),
        lon.set(unplaced, None).alias("lon"),
        lat.set(unplaced, None).alias("lat"),
    ]
    if "bearing_deg" in table:
        standard.append(_bearings(table, table.take("bearing_deg").cast(pl.String)))
    if "kind" in table:
        standard.append(table.take("kind").alias("kind"))
    links = _links(table)
    sites = to_frame(table, [*standard, *links], others=others)
    sites = sites if links else sites.rename(columns={"link_id": "link_id_original"})

    places = sites.groupby("detector_id")[["lon", "lat"]]
    spread = places.transform("max") - places.transform("min")
    if (moved := spread.max(axis=1) > 1e-3).any():
        at = int(moved.argmax())
        table.fail(
            f"row {table.rows[ROW][at]}: detector {sites['detector_id'][at]} has two positions; if "
            "it takes several columns to tell detectors apart, give the id_columns option"
        )
    return sites.groupby("detector_id", sort=False, as_index=False).first()


def _links(table: Table) -> list[pl.Series]:
    """Return any links of the network. Under a name such as Link ID, text is the owner's code."""
    chosen = (table.options.get("columns") or {}).get("link_id")
    if chosen is None and "link_id" in table.columns:
        table.found["link_id"] = [chosen := "link_id"]
    if "link_id" not in table:
        return []
    ids = numbers_if_lossless(table.peek("link_id"), None)
    if not chosen and (ids.name in table.used or not ids.dtype.is_numeric()):
        return []
    table.use("link_id", ids.name)
    return [ids.alias("link_id")]


def _bearings(table: Table, text: pl.Series) -> pl.Series:
    """Read degrees or compass points. A column of direction codes, such as 1 and 2, is neither."""
    words = text.str.to_lowercase().str.replace_all("[^a-z]", "")
    points = words.replace_strict(_COMPASS, default=None, return_dtype=pl.Float64)
    is_loose = plain(text.name) in table.roles["bearing_deg"].loose.split()
    numbers = text.set(points.is_not_null(), None)
    if is_loose and cast("float", numbers.cast(pl.Float64, strict=False).max() or 0) <= 8:
        return points.alias("bearing_deg")
    degrees = as_numbers(table, numbers, small=True)
    table.refuse(text, degrees.abs() > 360, "is not a bearing in degrees")
    return points.fill_null(degrees % 360).alias("bearing_deg")
