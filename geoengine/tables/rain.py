"""Rain records: time, and rain_mm or rain_mm_h."""

from typing import Literal, Unpack

import pandas as pd
import polars as pl

from geoengine.errors import InputError
from geoengine.tables.columns import find_columns, missing_column
from geoengine.tables.dates import TimeReader, time_columns
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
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
        bare date means that day.
    **options
        See `ReadOptions`.

    Returns
    -------
    pandas.DataFrame
        time (the end of each period), rain_mm or rain_mm_h (NaN where blank), and any of
        gauge_id, lon and lat. Bare dates set ``attrs["period_s"]`` to a day.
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
    rain["time"] = with_zone(table, rain["time"], rain.get("gauge_id"))
    if label == "start" and len(rain) and not reader.bare_dates:
        rain["time"] += _periods(table, rain)
    return rain


def _without_traces(values: pl.Series) -> pl.Series:
    """Weather services write T for a trace of rain, too little to measure."""
    return (
        values.str.replace(r"(?i)^\s*(t|tr|trace|微量)\s*$", "0")
        if values.dtype == pl.String
        else values
    )


def _periods(table: Table, rain: pd.DataFrame) -> pd.Series:
    """Return each row's period: the usual step between the times of its gauge."""

    def usual_step(times: pd.Series) -> pd.Timedelta:
        if times.dt.tz is None and times.duplicated().any():  # the next hour is then not one later
            twice = times[times.duplicated()].iloc[0]
            table.fail(f"{twice} occurs twice; if the clocks go back, give the timezone option")
        steps = times.drop_duplicates().sort_values().diff().dropna()
        if steps.empty:
            table.fail("a gauge has one time only, so the period that it starts is unknown")
        return steps.mode().iloc[0]

    gauge = [rain[name] for name in ("gauge_id", "lon", "lat") if name in rain]
    groups = gauge or pd.Series(0, rain.index)
    return rain["time"].groupby(groups, dropna=False).transform(usual_step)
