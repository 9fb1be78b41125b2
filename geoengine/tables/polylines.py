"""Traces with a whole trip in each row, unrolled to a fix in each row."""

from collections.abc import Mapping

import polars as pl

from geoengine.tables.columns import Column
from geoengine.tables.positions import position_columns
from geoengine.tables.table import Table

ELAPSED = "\0elapsed"  # seconds from the time of the row's trip to the fix

# The Porto taxi data gave this form its POLYLINE column, and has a fix every 15 s.
_POLYLINE_STEP_S = 15.0


def holds_trips(table: Table, rows: pl.DataFrame, found: Mapping[str, Column]) -> bool:
    """Say whether the positions are lists."""
    names = position_columns(table, found)
    if not names:
        return False
    first = rows[names[0]].head(100)
    return first.dtype == pl.List or (
        first.dtype == pl.String and first.str.contains(r"^\s*\[").any()
    )


def unroll(
    table: Table, rows: pl.DataFrame, found: Mapping[str, Column], step_s: float | None
) -> tuple[pl.DataFrame, dict[str, Column]]:
    """Return one row for each fix, and the columns of each role among them.

    A trip with no fix keeps one row, with no position. Times are a list beside the positions,
    or the trip's start with a list of elapsed seconds or a step.
    """
    names, found = position_columns(table, found), dict(found)
    for name in names:
        if rows[name].dtype == pl.String:
            rows = rows.with_columns(_decode(table, rows, name, pairs=len(names) == 1))
    if len(names) == 1:
        pairs = pl.col(names[0])
        rows = rows.with_columns(
            pairs.list.eval(pl.element().list.get(1, null_on_oob=True)).alias("\0lat"),
            pairs.list.eval(pl.element().list.get(0, null_on_oob=True)),
        )
        found |= {"lon": Column(names[0]), "lat": Column("\0lat")}

    count = rows[names[0]].list.len().fill_null(0)
    lists = [
        name
        for name, kind in rows.schema.items()
        if kind == pl.List and (rows[name].list.len().fill_null(0) == count).all()
    ]
    for name in names[1:]:
        uneven = rows[name].list.len().fill_null(0) != count
        table.refuse(rows, name, uneven, "does not have one latitude for each longitude")
    if "elapsed_s" in found and found["elapsed_s"].name in lists:
        rows = rows.rename({found.pop("elapsed_s").name: ELAPSED})
        lists = [name if name in rows.columns else ELAPSED for name in lists]
    elif "time" not in found or found["time"].name not in lists:
        if step_s is None and names[0].lower() != "polyline":
            table.fail(
                "has a trip in each row; give the seconds between fixes as the step_s option"
            )
        steps = pl.int_ranges(count, eager=True).cast(pl.List(pl.Float64))
        rows = rows.with_columns((steps * (step_s or _POLYLINE_STEP_S)).alias(ELAPSED))
        lists.append(ELAPSED)
    elif step_s is not None:
        table.fail("gives the time of each fix, so the step_s option does not apply")
    if "trip_id" not in found:
        rows = rows.with_columns(pl.col("\0row").cast(pl.Int64).alias("\0trip"))
        found["trip_id"] = Column("\0trip")
    filled = [pl.when(count > 0).then(pl.col(name)) for name in lists]
    return rows.with_columns(filled).explode(lists, keep_nulls=True), found


def _decode(table: Table, rows: pl.DataFrame, name: str, *, pairs: bool) -> pl.Series:
    number = r"\s*-?\d+(\.\d+)?([eE][-+]?\d+)?\s*"
    item = rf"\s*\[{number}(,{number})+\]\s*" if pairs else number
    is_list = rows[name].str.contains(rf"^\s*\[({item}(,{item})*|\s*)\]\s*$")
    table.refuse(
        rows, name, ~is_list, f"is not a list of {'[lon, lat] pairs' if pairs else 'numbers'}"
    )
    kind = pl.List(pl.List(pl.Float64)) if pairs else pl.List(pl.Float64)
    return table.collect(rows.lazy().select(pl.col(name).str.json_decode(kind))).to_series()
