"""Stops and vehicles, from a spreadsheet as a dispatcher types it."""

import re
from collections.abc import Sequence
from datetime import time
from typing import Unpack

import pandas as pd
import polars as pl

from geoengine.tables.columns import Role, plain, unit_in_name
from geoengine.tables.dates import TimeParser
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import as_numbers, is_missing, parse_flags, parse_ids, unit_size
from geoengine.tables.options import ReadOptions
from geoengine.tables.places import with_ids
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.roles import PLACES, POSITION, SECONDS
from geoengine.tables.table import Table
from geoengine.tables.times import with_zone
from geoengine.tables.zones import stated_zone

SIZES = ("weight_t", "height_m", "width_m", "length_m")

_LOADS = dict.fromkeys(["kg", "t", "lb", "lbs", "l", "m3", "pallets", "boxes", "parcels"], 1.0)
_METRES = {"m": 1.0, "cm": 0.01, "ft": 0.3048}
_ADDRESS = next(role for role in PLACES if role.name == "address")
_WHEN = (Role("date", "day delivery_date datum fecha 日期"), Role("timezone", "tz time_zone"))
_STOPS = (
    Role("id", "stop_id job_id order_id 编号", "stop job order name customer client 名称"),
    *POSITION,
    _ADDRESS,
    Role(
        "service_s",
        "service service_time service_duration stop_time dwell dwell_time unloading time_on_site",
        "duration minutes 服务时间",
        SECONDS,
    ),
    Role(
        "earliest",
        "earliest_time earliest_arrival window_start window_from tw_start tw_early time_from "
        "not_before ready_time 最早",
        "from open opens after start start_time von",
    ),
    Role(
        "latest",
        "latest_time latest_arrival window_end window_to tw_end tw_late time_to not_after due "
        "due_time deadline 最晚",
        "to until by close closes before end end_time bis",
    ),
    Role("window", "time_window delivery_window time_slot zeitfenster 时间窗", "slot hours time"),
    *_WHEN,
    Role("demand", "load quantity qty 需求", "weight amount parcels boxes pallets volume", _LOADS),
    Role("vehicle_id", "vehicle van truck 车辆", "driver"),
)
_VEHICLES = (
    Role("id", "vehicle_id vehicle van 车辆 编号", "name plate driver truck"),
    *(
        role._replace(loose=f"{role.loose} start_{role.name} depot_{role.name}")
        for role in POSITION
    ),
    _ADDRESS._replace(usual=f"{_ADDRESS.usual} start_address depot_address", loose="depot base"),
    Role("end_lon", "end_lng end_longitude"),
    Role("end_lat", "end_latitude"),
    Role("end_address", "end_depot end_place"),
    Role("start", "start_time shift_start starts depart 出发时间", "from earliest"),
    Role("end", "end_time shift_end ends finish back_by", "to until latest"),
    Role("shift", "working_hours", "hours"),
    *_WHEN,
    Role("capacity", "max_load payload 容量 载重", "", _LOADS),
    Role("kind", "vehicle_kind vehicle_type profile", "type"),
    Role("weight_t", "gross_weight", "weight", {"t": 1.0, "tonnes": 1.0, "kg": 0.001}),
    *(Role(size, size.removesuffix("_m"), "", _METRES) for size in SIZES[1:]),
    Role("hazmat", "hazardous dangerous_goods"),
)

# A workbook holds a time of day as one on the first day of its calendar.
_CLOCK = re.compile(
    r"(?:(?:1899-12-3[01]|190[04]-01-01)[ t])?(\d\d?)(?:[:.h]?(\d\d)(?::(\d\d)(?:\.\d+)?)?)?"
    r"\s*(?:([ap])\.?m\.?|h|uhr)?"
)
_PERIOD = re.compile(
    r"(?:(?:from|after|between)\s*)?(.*?)\s*"
    r"(?:(?:[-\u2013\u2014~至<]+|\b(?:to|until|till|and|bis|before|by)\b)\s*(.*))?"
)
_LENGTH = re.compile(r"(\d+(?:[.,]\d+)?)\s*([^\W\d]+)\.?")
_ANY_TIME = ("any", "anytime", "allday")


def read_stops(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read the stops of `Planner.tours` from a file or a frame.

    Returns
    -------
    pandas.DataFrame
        id, lon and lat; whichever it has of address, service_s, demand, vehicle_id, earliest,
        latest and date; then the other columns. A window such as "09:00 to 11:30" gives earliest
        and latest, as times of day.
    """
    table = open_table(source, _STOPS, options, name="stops", bare_ids=True)
    columns = [*_place(table), *_amounts(table, "demand")]
    if "service_s" in table:
        columns.append(_service_s(table))
    if "vehicle_id" in table:
        columns.append(parse_ids(table, "vehicle_id"))
    return _frame(table, source, columns, ("earliest", "latest", "window"), "demand")


def read_vehicles(source: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read the vehicles of `Planner.tours` from a file or a frame.

    Returns
    -------
    pandas.DataFrame
        id, lon, lat and start; whichever it has of address, end_lon, end_lat, end_address, end,
        date, capacity, kind, hazmat and the sizes of a `Vehicle`; then the other columns.
    """
    table = open_table(source, _VEHICLES, options, name="vehicles", bare_ids=True)
    if "shift" not in table:
        table.peek("start")
    columns = [*_place(table), *_amounts(table, "capacity", *SIZES)]
    if "end_lon" in table or "end_lat" in table:
        columns += parse_positions(table, "end_")
    columns += [_text(table, role) for role in ("end_address", "kind") if role in table]
    if "hazmat" in table:
        columns.append(parse_flags(table, table.take("hazmat")).alias("hazmat"))
    return _frame(table, source, columns, ("start", "end", "shift"), "capacity")


def _frame(
    table: Table, source: Source, columns: list[pl.Series], period: Sequence[str], load: str
) -> pd.DataFrame:
    times = _times(table, *period)
    frame = with_ids(table, columns, source)
    for name, values in reversed(times.items()):
        if name in frame:
            frame = frame.rename(columns={name: f"{name}_original"})
        frame.insert(len(columns) + 1, name, values)
    unit = load in table and unit_in_name(table.roles[load], table.peek(load).name)
    frame.attrs["load_unit"] = (
        plain(unit) if unit else getattr(source, "attrs", {}).get("load_unit")
    )
    return frame


def _text(table: Table, role: str) -> pl.Series:
    text = table.take(role).cast(pl.String).str.strip_chars()
    return text.set(is_missing(text), None).alias(role)


def _place(table: Table) -> list[pl.Series]:
    """Return lon, lat and any address. One of the two ways of giving a place is enough."""
    address = [_text(table, "address")] if "address" in table else []
    if address and not position_columns(table):
        blank = pl.repeat(None, table.rows.height, dtype=pl.Float64, eager=True)
        return [blank.alias("lon"), blank.alias("lat"), *address]
    return [*parse_positions(table), *address]


def _amounts(table: Table, *roles: str) -> list[pl.Series]:
    columns = []
    for role in filter(table.__contains__, roles):
        numbers = as_numbers(table, table.take(role))
        table.refuse(table.peek(role), numbers < 0, "is below zero")
        size = unit_size(table, role) if role in SIZES else None
        columns.append((numbers if size is None else numbers * size).alias(role))
    return columns


def _service_s(table: Table) -> pl.Series:
    """Read lengths of time: 0:05, 5 min, or numbers whose unit the column states."""
    given = table.take("service_s")
    if given.dtype == pl.Duration:
        given = given.dt.total_seconds().cast(pl.String) + " s"
    written = pl.Series([*map(_length_s, _cells(given))], dtype=pl.Float64)
    numbers = as_numbers(
        table, given.set(written.is_not_null(), None) if written.count() else given
    )
    table.refuse(given, numbers < 0, "is below zero")
    size = unit_size(table, "service_s") if numbers.count() else 1.0
    if size is None and plain(given.name) != "minutes" and numbers.sum():
        table.fail(
            f"column {given.name!r} may be in minutes or in seconds; say which with the units "
            "option, as in service_s=min"
        )
    return written.fill_null(numbers * (60 if size is None else size)).alias("service_s")


def _length_s(text: str) -> float | None:
    if ":" in text and (clock := _time_of_day(text)):
        return 3600.0 * clock.hour + 60 * clock.minute + clock.second
    if (found := _LENGTH.fullmatch(text)) and (size := (SECONDS | {"m": 60}).get(found[2])):
        return float(found[1].replace(",", ".")) * size
    return None


def _times(table: Table, first: str, last: str, both: str) -> dict[str, pd.Series]:
    """Return the columns that say when. Each value is a date and time, a time of day, or blank."""
    times = {role: _moments(table, role) for role in (first, last) if role in table}
    if both in table and (not times or plain(table.peek(both).name) in (both, "timewindow")):
        if times:
            table.fail(f"has both a {both} and its {next(iter(times))}; keep one of them")
        given = table.take(both)
        periods = [*map(_period, _cells(given))]
        why = "is not a period such as 09:00 to 11:30, before 12:00 or after 14:00"
        table.refuse(given, pl.Series([each is None for each in periods], dtype=pl.Boolean), why)
        for side, role in enumerate((first, last)):
            times[role] = pd.Series([each and each[side] for each in periods], dtype=object)
    if "date" in table:
        times["date"] = TimeParser(table, "date", in_groups=True).parse().to_pandas()
    if any(isinstance(value, time) for values in times.values() for value in values):
        stated = stated_zone(
            table, table.peek(first if first in table else last if last in table else both).name
        )[0]
        if (zone := table.options.get("timezone") if stated is None else stated) is not None:
            zones = [zone] * table.rows.height if isinstance(zone, str) else zone.to_list()
            times["timezone"] = pd.Series(zones, dtype="str")
    return times


def _moments(table: Table, role: str) -> pd.Series:
    given = table.take(role)
    if given.dtype == pl.Duration:
        given = (pl.Series([time()]).cast(pl.Int64) + given.dt.total_nanoseconds()).cast(pl.Time)
    cells = _cells(given)
    clocks = pd.Series([*map(_time_of_day, cells)], dtype=object)
    is_dated = pl.Series([bool(cell) for cell in cells], dtype=pl.Boolean) & pl.Series(
        clocks.isna()
    )
    if not is_dated.any():
        return clocks
    table.rows = table.rows.with_columns(pl.when(is_dated).then(given).alias(given.name))
    parser = TimeParser(table, role)
    dated = with_zone(table, parser.parse().to_pandas())
    if parser.bare_dates:
        table.refuse(given, is_dated, "has no time of day")
    return dated.astype(object).where(dated.notna(), clocks) if clocks.count() else dated


def _cells(values: pl.Series) -> list[str]:
    """Return a column as plain lower-case text, with "" for a blank and for any time."""
    text = values.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    cells = text.set(is_missing(text), "").str.replace(r"^(\d+)\.0$", "$1").to_list()
    return ["" if plain(cell) in _ANY_TIME else cell for cell in cells]


def _time_of_day(text: str) -> time | None:
    """Read 9, 9:30, 9.30, 0930, 9h30 or 9:30 pm.

    >>> _time_of_day("9.30 pm"), _time_of_day("25:00")
    (datetime.time(21, 30), None)
    """
    if not (found := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second = (int(each or 0) for each in found.groups()[:3])
    if found[4] and hour <= 12:
        hour = hour % 12 + 12 * (found[4] == "p")
    if (hour, minute, second) == (24, 0, 0):
        return time(23, 59, 59)
    return time(hour, minute, second) if hour < 24 and minute < 60 and second < 60 else None


def _period(text: str) -> tuple[time | None, time | None] | None:
    """Read 9-11:30, 2 to 4 pm, before 12 or after 14:00. A time alone is an appointment."""
    if clock := _time_of_day(text):
        return clock, clock
    found = _PERIOD.fullmatch(text)
    opens, closes = found.groups("") if found else (text, "")
    first, last = _time_of_day(opens), _time_of_day(closes)
    if (opens and not first) or (closes and not last):
        return None
    later = _time_of_day(f"{opens} pm")
    if last and later and re.search(r"p\.?m", closes) and later <= last:
        first = later
    return first, last
