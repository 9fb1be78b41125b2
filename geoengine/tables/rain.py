"""Rain records: time, and rain_mm or rain_mm_h."""

from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from geoengine.errors import InputError
from geoengine.tables.columns import find_columns, missing_column
from geoengine.tables.dates import TimeReader, time_columns
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.periods import ends_at_clock_changes, period_lengths_s
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.result import to_frame, with_zone
from geoengine.tables.roles import RAIN
from geoengine.tables.table import Table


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
    if label not in (None, "start", "end"):
        raise InputError(f"label: must be start or end, not {label!r}")
    table = open_table(source, RAIN, options, name="rain")
    found = find_columns(table.columns, RAIN, options, table=table.name)
    amounts = [role for role in ("rain_mm", "rain_mm_h") if role in found]
    if not amounts:
        raise missing_column("rain_mm or rain_mm_h", table.columns, table=table.name)
    rows = table.read()
    used = time_columns(table, rows, found)
    reader = TimeReader(table, used, rows)
    standard = [reader.parse(rows)]
    table.refuse(rows, used[0], standard[0].is_null(), "is not a time")
    for role in amounts:
        name, scale = found[role]
        rows = rows.with_columns(_without_traces(rows[name]))
        standard.append((parse_numbers(table, rows, name, small=True) * (scale or 1)).alias(role))
    if "gauge_id" in found:
        standard.append(parse_ids(rows[found["gauge_id"].name]).alias("gauge_id"))
    if position_columns(table, found):
        standard += parse_positions(table, rows, found)
    used += [found[c.name].name for c in standard if c.name in found]
    rain = to_frame(table, rows, standard, used + position_columns(table, found))

    if isinstance(source, pd.DataFrame):
        rain.attrs = dict(source.attrs)
    if reader.bare_dates:
        rain["time"] += pd.Timedelta(days=0 if label == "end" else 1)
        rain.attrs["period_s"] = 86_400.0
    elif label is not None and _is_daily(rain):
        rain.attrs["period_s"] = 86_400.0
    elif "period_s" not in rain.attrs and _is_daily(rain):
        table.fail(
            "each row is stamped at midnight, which may start or end its day; say which with "
            'label="start" or "end" (--rain-label)'
        )
    gauge = gauge_numbers(rain)
    if label != "start" and (timezone := options.get("timezone")):
        rain["time"] = ends_at_clock_changes(rain["time"], timezone, gauge)
    rain["time"] = with_zone(table, rain["time"], pd.Series(gauge))
    if label == "start" and len(rain) and not reader.bare_dates:
        rain["time"] = rain["time"].groupby(gauge).transform(lambda starts: _ends(table, starts))
    return rain


def standard_rain(frame: Any) -> pd.DataFrame:
    """Return a caller's frame as `read_rain` gives it, at no cost if it already is."""
    kinds = {n: kind.kind for n, kind in frame.dtypes.items()} if hasattr(frame, "iloc") else {}
    amount = kinds.get("rain_mm", kinds.get("rain_mm_h"))
    is_standard = kinds.get("time") == "M" and amount in ("f", "i") and "geometry" not in kinds
    if is_standard and ("period_s" in frame.attrs or not _is_daily(frame)):
        return frame
    return read_rain(frame)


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


def _without_traces(values: pl.Series) -> pl.Series:
    """Weather services write T for a trace of rain, too little to measure."""
    return (
        values.str.replace(r"(?i)^\s*(t|tr|trace|微量)\s*$", "0")
        if values.dtype == pl.String
        else values
    )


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
