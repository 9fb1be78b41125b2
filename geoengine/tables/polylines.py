"""Traces with a whole trip in each row, unrolled to a fix in each row."""

import polars as pl

from geoengine.tables.positions import position_columns
from geoengine.tables.table import ROW, Table

ELAPSED = "\0elapsed"  # seconds from the time of the row's trip to the fix

# The Porto taxi data gave this form its POLYLINE column, and has a fix every 15 s.
_POLYLINE_STEP_S = 15.0


def holds_trips(table: Table) -> bool:
    """Say whether the positions are lists."""
    return any(
        first.dtype == pl.List
        or (first.dtype == pl.String and first.head(100).str.contains(r"^\s*\[").any())
        for first in position_columns(table)[: "lon_lat" not in table]
    )


def unroll(table: Table, step_s: float | None) -> None:
    """Give a table one row for each fix. A trip with no fix keeps one row, with no position.

    Times are a list beside the positions, or the trip's start with a list of elapsed seconds or a
    step. A trip may also have none.
    """
    given = position_columns(table)
    lon, *lat = (_decoded(table, each, pairs=len(given) == 1) for each in given)
    if not lat:
        lon, *lat = (lon.list.eval(pl.element().list.get(at, null_on_oob=True)) for at in (0, 1))
        table.found = table.found | {"lon": [lon.name], "lat": ["\0lat"]}
        lat = [lat[0].alias("\0lat")]
    count = lon.list.len().fill_null(0)
    table.refuse(
        lat[0],
        lat[0].list.len().fill_null(0) != count,
        "does not have one latitude for each longitude",
    )
    rows = table.rows.with_columns(lon, *lat)
    if "fix_times" in table and (times := table.peek("fix_times")).dtype == pl.List(pl.List):
        rows = rows.with_columns(times.list.eval(pl.element().explode()))  # of a line in parts
    lists = [
        c.name for c in rows if c.dtype == pl.List and (c.list.len().fill_null(0) == count).all()
    ]
    beside = {role for role, names in table.found.items() if names[0] in lists}
    if "fix_times" in beside and "time" not in (table.options.get("columns") or {}):
        table.found = table.found | {"time": table.found["fix_times"]}
    if beside & {"elapsed_s", "time", "fix_times"}:
        if step_s is not None:
            table.fail("gives the time of each fix, so the step_s option does not apply")
        if "elapsed_s" in beside:
            rows = rows.with_columns(table.take("elapsed_s").alias(ELAPSED))
    elif step_s or any(table.peek(r).count() for r in ("time", "date") if r in table):
        if step_s is None and lon.name.lower() != "polyline":
            table.fail(
                "has a trip in each row; give the seconds between fixes as the step_s option"
            )
        steps = pl.int_ranges(count, eager=True).cast(pl.List(pl.Float64))
        rows = rows.with_columns((steps * float(step_s or _POLYLINE_STEP_S)).alias(ELAPSED))
        table.report.add(
            "notes", f"a trip in each row, with a fix every {step_s or _POLYLINE_STEP_S:g} s"
        )
    lists += [ELAPSED] * (ELAPSED in rows.columns)
    if "trip_id" not in table:
        rows = rows.with_columns(pl.col(ROW).cast(pl.Int64).alias("\0trip"))
        table.found = table.found | {"trip_id": ["\0trip"]}
    filled = [pl.when(count > 0).then(pl.col(name)) for name in lists]
    table.rows = rows.with_columns(filled).explode(lists, keep_nulls=True)


def _decoded(table: Table, values: pl.Series, *, pairs: bool) -> pl.Series:
    if values.dtype != pl.String:
        return values
    number = r"\s*-?\d+(\.\d+)?([eE][-+]?\d+)?\s*"
    item = rf"\s*\[{number}(,{number})+\]\s*" if pairs else number
    is_list = values.str.contains(rf"^\s*\[({item}(,{item})*|\s*)\]\s*$")
    table.refuse(values, ~is_list, f"is not a list of {'[lon, lat] pairs' if pairs else 'numbers'}")
    kind = pl.List(pl.List(pl.Float64)) if pairs else pl.List(pl.Float64)
    return table.collect(
        values.to_frame().lazy().select(pl.first().str.json_decode(kind))
    ).to_series()
