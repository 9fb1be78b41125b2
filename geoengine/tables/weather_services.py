"""What the rain rows of NOAA, ERA5 and Open-Meteo mean."""

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from geoengine.tables.table import Table

_NOISE_MM = 0.005
_NOAA_UNITS = {  # its files name no unit, but each is written in its own way
    r"^\s*\d+\.\d\d$": ("inches", 25.4),
    r"^\s*\d+\.\d$": ("mm", 1.0),
    r"^\s*\d+$": ("tenths", 0.1),
}


def noaa_unit(table: Table, role: str) -> float:
    """Return the size of the unit, which shows in how the values are written."""
    text = table.peek(role).cast(pl.String).str.strip_chars_end("s* ")
    wet = text.filter(text.str.contains("^[^-]*[1-9]") & ~text.str.contains(r"^\s*9[9.]{4,}$"))
    is_archive = f"{text.name}_ATTRIBUTES" in table.columns  # which alone has tenths
    for pattern, (unit, size) in list(_NOAA_UNITS.items())[: 2 + is_archive]:
        if wet.str.contains(pattern).all() and not (len(wet) and wet.str.ends_with(".0").all()):
            table.report["units"][role] = f"{unit} (NOAA's way of writing them)"
            return size
    return table.fail(
        f"column {text.name!r} may be in inches, millimetres or tenths of one, as NOAA publishes "
        "all three; say which with the units option: rain_mm=in, mm or tenths"
    )


def keep_routine_reports(table: Table, times: pl.Series) -> None:
    """Keep each hour's last routine report. The others hold running totals, or a whole day's."""
    station = table.peek("gauge_id") if "gauge_id" in table else None
    named = table.rows.select(pl.col("^REPORT_?T(YPE|PYE)$"))  # older files misspell it
    kinds = next(iter(named), pl.repeat("FM-15", len(times), eager=True))
    is_routine = kinds.cast(pl.String).str.strip_chars().eq_missing("FM-15")
    hours = pl.DataFrame({"hour": times.dt.truncate("1h"), "station": station, "kind": is_routine})
    kept = is_routine & hours.to_struct().is_last_distinct()
    table.rows, table.report["rows"] = table.rows.filter(kept), kept.sum()
    table.report.add("passed_over", f"{(~kept).sum():,} reports other than each hour's last FM-15")


def without_accumulation(table: Table, rain: pd.DataFrame, gauge: NDArray[np.int64]) -> pd.Series:
    """Return each hour's depth, where ERA5-Land gives the depth since midnight in UTC."""
    depth = rain["rain_mm"].clip(lower=0)  # packed values fall a hair below zero
    time = rain["time"].dt.tz_convert("UTC").sort_values()
    day = (time - pd.Timedelta(seconds=1)).dt.floor("D")
    rise = depth[time.index].groupby([gauge[time.index], day]).diff()
    stays = (depth > 0.05) & (rise.abs() < _NOISE_MM)
    if rise.min() < -_NOISE_MM or not rise.max() > _NOISE_MM or stays.sum() < 4:
        return depth
    table.report.add("notes", "the depths are totals since midnight, so their differences are used")
    return rise.clip(lower=0).fillna(depth.where(time - day <= pd.Timedelta(hours=1)))


def open_meteo_rows(reply: pl.LazyFrame) -> pl.LazyFrame | None:
    """Return the finest series in Open-Meteo's JSON as a table, and None for any other JSON."""
    for series in ("minutely_15", "hourly", "daily"):
        if f"{series}_units" in reply.collect_schema():
            units = reply.collect()[f"{series}_units"][0]
            rows = reply.select("latitude", "longitude", "utc_offset_seconds", series).unnest(
                series
            )
            return rows.explode(list(units)).rename(
                {name: f"{name} ({unit})" for name, unit in units.items()}
            )
    return None


def listed_positions(table: Table, ids: pl.Series) -> list[pl.Series]:
    """Return each row's lon and lat from any list of locations above the table, as Open-Meteo's."""
    name = table.peek("gauge_id").name
    listed = [each for each in table.metadata if {name, "longitude", "latitude"} <= each.keys()]
    if not listed:
        return []
    places = (
        pl.DataFrame(listed).unique(name).select(gauge_id=name, lon="longitude", lat="latitude")
    )
    rows = ids.to_frame().join(places, "gauge_id", "left", maintain_order="left")
    return rows.drop("gauge_id").cast(pl.Float64, strict=False).get_columns()
