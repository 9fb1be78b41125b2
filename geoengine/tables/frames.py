"""Between polars, in which tables are parsed, and the pandas frames that users give and get."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from geoengine.tables.numbers import numbers_if_lossless
from geoengine.tables.table import Table, refuse_forked

if TYPE_CHECKING:
    import pandas as pd

_DECIMAL_POINT = r"^-?(\d+\.(\d\d?|\d{4,})|(0|\d{4,})\.\d+)$"


def to_frame(
    table: Table, standard: Sequence[pl.Series], *, others: bool = True, whole: bool = True
) -> "pd.DataFrame":
    """Return the `standard` columns, then any `others` that were not used, with the read report.

    Where the rows are the `whole` of a text file, its other columns become numbers if they can,
    and those with neither a name nor a value are dropped.
    """
    for role in (
        (table.options.get("units") or {}).keys()
        - table.found.keys()
        - table.report["units"].keys()
    ):
        table.fail(f"the units option names {role}, which it does not have")
    rest = [
        column for column in table.rows if column.name not in table.used and column.name[0] != "\0"
    ]
    if whole and table.is_text:
        rest = [c for c in rest if not (c.name.startswith("column_") and c.is_null().all())]
        _refuse_unclear_points(table, rest * others)
        rest = [numbers_if_lossless(column, table.decimal) for column in rest] if others else rest
    table.report.add("other_columns", *(column.name for column in rest))
    taken = [column.name for column in standard]
    rest = [c.alias(f"{c.name}_original") if c.name in taken else c for c in rest if others]
    frame = pl.DataFrame([*standard, *rest]).to_pandas()
    for column in standard:  # pandas would make floats or objects of these
        if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
            frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True).astype(
                "boolean" if column.dtype == pl.Boolean else "Int64"
            )
    frame.attrs["report"] = table.report
    return frame


def from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """Convert a frame, whatever its columns hold."""
    refuse_forked()
    names = distinct_names(frame.columns)
    return pl.DataFrame([_from_column(frame.iloc[:, i]).alias(n) for i, n in enumerate(names)])


def distinct_names(names: Sequence[object]) -> list[str]:
    """Put each name on one line, and number those that are blank or repeated."""
    seen: dict[str, None] = {}
    for place, raw in enumerate(names, 1):
        name = " ".join(("" if raw is None else str(raw)).splitlines()).strip().strip('"')
        name = name or f"column_{place}"
        seen[f"{name} ({place})" if name in seen else name] = None
    return list(seen)


def _refuse_unclear_points(table: Table, columns: list[pl.Series]) -> None:
    """Ask about 1.200 in a table split at semicolons, where no value shows its decimal mark."""
    has_degrees = any(role.endswith("lon") for role in table.found) and not table.options.get(
        "crs"
    )  # which show the mark
    if table.decimal or has_degrees or "split at ';'" not in table.report["format"]:
        return
    shown = table.rows.head(999).select(pl.col(pl.String).str.contains(_DECIMAL_POINT).any())
    for values in [] if any(shown.row(0)) else columns:
        why = "may have a decimal point or a thousands point; say which with the decimal option"
        table.refuse(values, values.str.contains(r"^[1-9]\d{0,2}\.\d{3}$"), why)


def _from_column(values: "pd.Series") -> pl.Series:
    import pandas as pd

    if isinstance(values.dtype, pd.DatetimeTZDtype):  # polars takes no fixed offset as a zone
        values = values.dt.tz_convert(getattr(values.dtype.tz, "key", None) or "UTC")
    elif isinstance(values.dtype, pd.CategoricalDtype):
        return _from_column(pd.Series(values.to_numpy()))
    elif isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype):
        values = values.astype("str")
    elif values.dtype == object:
        if any(map(pd.api.types.is_list_like, values.dropna()[:1])):
            with contextlib.suppress(ValueError, TypeError):
                return pl.Series(values)
        values = values.astype("str")  # mixed values, which are parsed as a file's would be
    return pl.Series(values)
