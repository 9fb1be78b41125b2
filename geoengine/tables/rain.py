"""Rain records: time, and rain_mm or rain_mm_h."""

import re
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from geoengine.tables import weather_services
from geoengine.tables.dates import TimeParser
from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import as_ids, as_numbers, filled_down, unit_size
from geoengine.tables.options import ReadOptions
from geoengine.tables.periods import period_lengths_s
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.publishers import STANDARD_TIME
from geoengine.tables.roles import RAIN
from geoengine.tables.table import Table
from geoengine.tables.times import from_standard_time, with_zone

_UNKNOWN = (-99.0, -99.9, -999.0, -999.9, -9999.0, 999.9, 999.99, 9999.0, 9999.9, 99999.0)


def read_rain(
    source: Source, *, label: Literal["start", "end"] | None = None, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Read rain from a text, Excel, Parquet or GIS file, or from a frame.

    Parameters
    ----------
    source
        Depths or intensities, at any regular period, from one gauge or several.
    label
        Whether a row's time starts or ends its period. Unless given it ends it, except that a
        bare date means that day. Daily rows stamped at midnight need it.
    **options
        See `ReadOptions`.

    Returns
    -------
    pandas.DataFrame
        time (the end of each period), rain_mm or rain_mm_h (NaN where blank), and any of
        gauge_id, lon and lat. Daily rows set ``attrs["period_s"]`` to a day.
    """
    table = open_table(source, RAIN, options, name="rain")
    amounts = [role for role in ("rain_mm", "rain_mm_h") if role in table] or ["rain_mm"]
    table.peek(amounts[0])
    times = TimeParser(table, in_groups=True)
    stamps = times.label(label)
    if table.publisher.name == "NOAA LCD":
        weather_services.keep_routine_reports(table, times.parse())
    standard = [times.parse(), *(_amounts(table, role) for role in amounts), *_gauges(table)]
    table.refuse(table.rows[times.columns[0]], standard[0].is_null(), "is not a time")
    rain = to_frame(table, standard)
    rain.attrs = getattr(source, "attrs", {}) | rain.attrs
    if times.bare_dates or _is_daily(rain["time"]) or _is_local_midnight(table, times, source):
        if not (stamps or times.bare_dates or "period_s" in rain.attrs):
            table.fail(
                "each row is stamped at midnight, which may start or end its day; say which with "
                'label="start" or "end" (--rain-label)'
            )
        rain.attrs["period_s"] = 86_400.0
    rain["time"] = _period_ends(table, rain, times, stamps)
    if table.publisher.name == "ERA5" and "rain_mm" in rain:
        rain["rain_mm"] = weather_services.without_accumulation(table, rain, gauge_numbers(rain))
    return rain


def standard_rain(frame: Any, timezone: str | None) -> pd.DataFrame:
    """Return a caller's frame as `read_rain` gives it, at no cost if it already is.

    Times that are in local standard time take the winter offset of `timezone`.
    """
    kinds = {n: kind.kind for n, kind in frame.dtypes.items()} if hasattr(frame, "iloc") else {}
    amount = kinds.get("rain_mm", kinds.get("rain_mm_h"))
    is_plain = not {"geometry", "timezone"} & kinds.keys()
    is_standard = is_plain and kinds.get("time") == "M" and amount in ("f", "i")
    if not (is_standard and ("period_s" in frame.attrs or not _is_daily(frame["time"]))):
        frame = read_rain(frame)
    if timezone and frame.attrs.get("standard_time") and frame["time"].dt.tz is None:
        return frame.assign(time=from_standard_time(frame["time"], timezone))
    return frame


def gauge_numbers(rain: pd.DataFrame) -> NDArray[np.int64]:
    """Return the gauge of each row, numbered from 0 by its id or else by its position."""
    keys = ["gauge_id"] if "gauge_id" in rain else [c for c in ("lon", "lat") if c in rain]
    if not keys:
        return np.zeros(len(rain), np.int64)
    return rain.groupby(keys, dropna=False).ngroup().to_numpy()


def _period_ends(
    table: Table, rain: pd.DataFrame, times: TimeParser, label: str | None
) -> pd.Series:
    """Return when each row's period ends."""
    if times.bare_dates and label != "end":
        table.report.add("notes", "a date is its whole day")
        return _zoned(table, rain, rain["time"] + pd.Timedelta(days=1), ends=True)
    table.report.add("notes", f"a time {label or 'end'}s its period")
    stamps = _zoned(table, rain, rain["time"], ends=label != "start")
    if label != "start" or rain.empty:
        return stamps
    return stamps.groupby(gauge_numbers(rain)).transform(lambda starts: _ends(table, starts))


def _zoned(table: Table, rain: pd.DataFrame, stamps: pd.Series, *, ends: bool) -> pd.Series:
    """Give times their zone. Standard time is that of the gauges' place, or later the network's."""
    stated, source = table.zone
    if not isinstance(stated, str) or stated != STANDARD_TIME or table.options.get("timezone"):
        return with_zone(table, stamps, gauge_numbers(rain), ends=ends)
    table.report.add("timezone", f"{stated} ({source})")
    rain.attrs["standard_time"] = True
    if "lon" not in rain or not rain["lon"].count():
        return stamps
    import tzfpy

    return from_standard_time(stamps, tzfpy.get_tz(*rain[["lon", "lat"]].dropna().iloc[0]))


def _is_daily(stamps: Any) -> bool:
    """Return whether there are several times, all at one zone's midnight."""
    times = pd.DatetimeIndex(stamps.dropna().unique())
    return len(times) > 1 and bool(times.is_normalized)


def _is_local_midnight(table: Table, times: TimeParser, source: Source) -> bool:
    """Return the same by the offsets that were given, since parsing leaves such times in UTC."""
    if isinstance(source, pd.DataFrame):
        given = source.get(times.columns[-1], source.index)
        if given.dtype.kind == "M":
            return _is_daily(given)
    text = table.rows[times.columns[-1]].cast(pl.String)
    return len(text) > 1 and text.str.contains(r"[^\d:]00:00(:00(\.0+)?)? ?(UTC|GMT)?[-+]").all()


def _amounts(table: Table, role: str) -> pl.Series:
    """Read depths or intensities. Weather services write T for a trace, and -999 or M for none."""
    values, size = table.take(role), unit_size(table, role)
    if size is None and table.publisher.name.startswith("NOAA"):
        size = weather_services.noaa_unit(table, role)
    size = _inches_in_name(table, role, values.name) if size is None else size
    if values.dtype == pl.String:
        values = values.str.replace(r"(?i)^\s*(ts?|tr|trace|微量)\s*$", "0")
        values = values.str.replace(r"^[M*]$|s$", "")  # s marks a suspect value
    numbers = as_numbers(table, values, small=True)
    codes = [*_UNKNOWN, *[99.99] * table.publisher.name.startswith("NOAA")]
    if (unknown := numbers.is_in(codes).fill_null(False)).any():
        table.report.add("notes", f"{unknown.sum():,} values such as -999 are unknown")
    return (numbers.set(unknown, None) * (1.0 if size is None else size)).alias(role)


def _inches_in_name(table: Table, role: str, name: str) -> float | None:
    """Know the inches of airports and home stations. In rain_in_1h, "in" may be a mere word."""
    unit = "in" if role == "rain_mm" else "in/h"
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).lower().split()
    if re.search(r"^p\d\di$|precipi$|[a-z](rain|precip)in$|inch", name.lower()):
        table.report["units"][role] = f"{unit} (its name)"
        return 25.4
    if {"in", "ins", "cm"} & set(words) and "mm" not in words:
        table.fail(
            f"column {name!r} may name a unit; say which with the units option, "
            f"such as {role}={unit} or {role}={unit.replace('in', 'mm')}"
        )
    return None


def _gauges(table: Table) -> list[pl.Series]:
    """Return any ids and positions."""
    positions = parse_positions(table) if position_columns(table) else []
    if "gauge_id" not in table:
        return positions
    ids = as_ids(table, filled_down(table, table.take("gauge_id"))).alias("gauge_id")
    return [ids, *(positions or weather_services.listed_positions(table, ids))]


def _ends(table: Table, starts: pd.Series) -> pd.Series:
    """Return when the periods end that one gauge's times start."""
    if starts.dt.tz is None and starts.duplicated().any():  # the next hour is then not one later
        twice = starts[starts.duplicated()].iloc[0]
        table.fail(f"{twice} occurs twice; if the clocks go back, give the timezone option")
    before_s, row = np.unique((starts.min() - starts).dt.total_seconds(), return_inverse=True)
    if len(before_s) == 1:
        table.fail("a gauge has one time only, so the period that it starts is unknown")
    lengths = pd.to_timedelta(period_lengths_s(before_s)[row], unit="s")  # time runs backwards
    return (starts + lengths).astype(starts.dtype)
