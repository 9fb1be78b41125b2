"""Rain records: time, and rain_mm or rain_mm_h."""

from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from geoengine.tables.dates import TimeParser
from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import as_ids, as_numbers, filled_down, unit_size
from geoengine.tables.options import ReadOptions
from geoengine.tables.periods import period_label, period_lengths_s
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.publishers import STANDARD_TIME
from geoengine.tables.roles import RAIN
from geoengine.tables.table import Table
from geoengine.tables.times import from_standard_time, with_zone

_NOAA_UNITS = {  # its files name no unit, but each is written in its own way
    r"^\s*\d+\.\d\d$": ("inches", 25.4),
    r"^\s*\d+\.\d$": ("mm", 1.0),
    r"^\s*\d+$": ("tenths", 0.1),
}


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
    label = period_label(label, times.columns[-1], table.publisher.label)
    if table.publisher.name == "NOAA LCD":
        _keep_routine_reports(table, times.parse())
    standard = [times.parse(), *(_amounts(table, role) for role in amounts), *_gauges(table)]
    table.refuse(table.rows[times.columns[0]], standard[0].is_null(), "is not a time")
    rain = to_frame(table, standard)
    rain.attrs = getattr(source, "attrs", {}) | rain.attrs

    stamps = table.rows[times.columns[-1]].head(999).cast(pl.String)
    is_daily = _is_daily(rain) or (
        len(rain) > 1 and stamps.str.contains(r"[T ]00:00(:00(\.0+)?)?[-+]").all()
    )
    if is_daily and not (label or times.bare_dates or "period_s" in rain.attrs):
        table.fail(
            "each row is stamped at midnight, which may start or end its day; say which with "
            'label="start" or "end" (--rain-label)'
        )
    if is_daily or times.bare_dates:
        rain.attrs["period_s"] = 86_400.0
    if times.bare_dates and label != "end":
        rain["time"] += pd.Timedelta(days=1)
    starts, gauge = label == "start" and not times.bare_dates, gauge_numbers(rain)
    table.report.add(
        "notes",
        "a date is its day"
        if times.bare_dates and label != "end"
        else f"a time {label or 'end'}s its period",
    )
    if (
        isinstance(table.zone[0], str)
        and table.zone[0] == STANDARD_TIME
        and not options.get("timezone")
    ):
        table.report.add("timezone", f"{STANDARD_TIME} ({table.zone[1]})")
        rain.attrs["standard_time"] = True
        if "lon" in rain and rain["lon"].count():
            import tzfpy

            rain = standard_rain(rain, tzfpy.get_tz(*rain[["lon", "lat"]].dropna().iloc[0]))
    else:
        rain["time"] = with_zone(table, rain["time"], gauge, ends=not starts)
    if starts and len(rain):
        rain["time"] = rain["time"].groupby(gauge).transform(lambda each: _ends(table, each))
    if table.publisher.name == "ERA5" and "rain_mm" in rain:
        rain["rain_mm"] = _without_daily_accumulation(table, rain, gauge)
    return rain


def standard_rain(frame: Any, timezone: str | None) -> pd.DataFrame:
    """Return a caller's frame as `read_rain` gives it, at no cost if it already is.

    Times that are in local standard time take the winter offset of `timezone`.
    """
    kinds = {n: kind.kind for n, kind in frame.dtypes.items()} if hasattr(frame, "iloc") else {}
    amount = kinds.get("rain_mm", kinds.get("rain_mm_h"))
    is_standard = (
        kinds.get("time") == "M"
        and amount in ("f", "i")
        and not {"geometry", "timezone"} & kinds.keys()
    )
    if not (is_standard and ("period_s" in frame.attrs or not _is_daily(frame))):
        frame = read_rain(frame)
    if timezone and frame.attrs.get("standard_time") and frame["time"].dt.tz is None:
        return frame.assign(
            time=from_standard_time(frame["time"], timezone).dt.tz_convert(timezone)
        )
    return frame


def gauge_numbers(rain: pd.DataFrame) -> NDArray[np.int64]:
    """Return the gauge of each row, numbered from 0 by its id or else by its position."""
    keys = ["gauge_id"] if "gauge_id" in rain else [c for c in ("lon", "lat") if c in rain]
    if not keys:
        return np.zeros(len(rain), np.int64)
    return rain.groupby(keys, dropna=False).ngroup().to_numpy()


def _is_daily(rain: pd.DataFrame) -> bool:
    """Return whether there are several times, all at one zone's midnight."""
    times = pd.DatetimeIndex(rain["time"].dropna().unique())
    return len(times) > 1 and bool(times.is_normalized)


def _amounts(table: Table, role: str) -> pl.Series:
    """Read depths or intensities. Weather services write T for a trace, and -999 or M for none."""
    values, size = table.take(role), unit_size(table, role)
    if size is None and table.publisher.name.startswith("NOAA"):
        size = _noaa_unit(table, values.cast(pl.String).str.strip_chars_end("s* "), role)
    if values.dtype == pl.String:
        values = values.str.replace(r"(?i)^\s*(ts?|tr|trace|微量)\s*$", "0").str.replace(
            r"^[M*]$|s$", ""
        )
    numbers = as_numbers(table, values, small=True)
    if (unknown := numbers.is_in([-999.0, -9999.0]).fill_null(False)).any():
        table.report.add("notes", f"{unknown.sum():,} values such as -999 are unknown")
    return (numbers.set(unknown, None) * (1.0 if size is None else size)).alias(role)


def _noaa_unit(table: Table, text: pl.Series, role: str) -> float:
    wet = text.filter(text.str.contains("^[^-]*[1-9]"))
    is_archive = f"{text.name}_ATTRIBUTES" in table.columns  # which alone has tenths
    for pattern, (unit, size) in list(_NOAA_UNITS.items())[: 2 + is_archive]:
        if wet.str.contains(pattern).all() and not (len(wet) and wet.str.ends_with(".0").all()):
            table.report["units"][role] = f"{unit} (NOAA's way of writing them)"
            return size
    return table.fail(
        f"column {text.name!r} may be in inches, millimetres or tenths of one, as NOAA publishes "
        "all three; say which with the units option: rain_mm=in, mm or tenths"
    )


def _keep_routine_reports(table: Table, times: pl.Series) -> None:
    """Keep each hour's last routine report. The others hold running totals, or a whole day's."""
    station = table.peek("gauge_id") if "gauge_id" in table else None
    is_routine = table.rows["REPORT_TYPE"].cast(pl.String).str.strip_chars().eq_missing("FM-15")
    hours = pl.DataFrame({"hour": times.dt.truncate("1h"), "station": station, "kind": is_routine})
    kept = is_routine & hours.to_struct().is_last_distinct()
    table.rows, table.report["rows"] = table.rows.filter(kept), kept.sum()
    table.report.add("passed_over", f"{(~kept).sum():,} reports other than each hour's last FM-15")


def _without_daily_accumulation(
    table: Table, rain: pd.DataFrame, gauge: NDArray[np.int64]
) -> pd.Series:
    """Return each period's depth, where ERA5-Land gives the depth since midnight in UTC."""
    depth = rain["rain_mm"].clip(lower=0)  # packed values fall a hair below zero
    day = (rain["time"].dt.tz_convert("UTC") - pd.Timedelta(seconds=1)).dt.floor("D")
    order = rain["time"].sort_values().index
    rise = depth[order].groupby([pd.Series(gauge)[order], day[order]]).diff().sort_index()
    if (rise < -0.005).any() or ((depth > 0.05) & (rise.abs() < 0.005)).sum() < 3:
        return depth
    table.report.add("notes", "the depths are totals since midnight, so their differences are used")
    return rise.clip(lower=0).fillna(
        depth.where(rain["time"].dt.tz_convert("UTC") - day <= pd.Timedelta(hours=1))
    )


def _gauges(table: Table) -> list[pl.Series]:
    """Return any ids and positions. Open-Meteo lists the positions of several above its table."""
    ids = [
        as_ids(table, filled_down(table, table.take(r))).alias(r)
        for r in ["gauge_id"]
        if r in table
    ]
    if position_columns(table):
        return [*ids, *parse_positions(table)]
    name = table.peek("gauge_id").name if ids else ""
    listed = {
        each[name]: each
        for each in table.metadata
        if {name, "longitude", "latitude"} <= each.keys()
    }
    return ids + [
        ids[0]
        .replace_strict({key: each[axis] for key, each in listed.items()}, default=None)
        .cast(pl.Float64, strict=False)
        .alias(axis[:3])
        for axis in ("longitude", "latitude")
        if listed
    ]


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
