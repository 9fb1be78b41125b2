"""The last step of every reader: standard columns first, the user's others after, in pandas."""

from collections.abc import Iterable, Sequence

import pandas as pd
import polars as pl

from geoengine.tables.numbers import numbers_if_lossless
from geoengine.tables.table import Table
from geoengine.tables.times import from_utc_ns, to_utc_ns


def to_frame(
    table: Table,
    rows: pl.DataFrame,
    standard: Sequence[pl.Series],
    used: Iterable[str],
    *,
    whole: bool = True,
) -> pd.DataFrame:
    """Return the `standard` columns, followed by those of `rows` that were not `used`.

    Where `rows` is the `whole` of a text file, its other columns become numbers if they can,
    and those with neither a name nor a value are dropped.
    """
    used, taken = set(used), [column.name for column in standard]
    others = [rows[name] for name in rows.columns if name not in used and name[0] != "\0"]
    if whole and table.typed_by_hand:
        samples = [rows[name].head(100) for name in used if rows.schema.get(name) == pl.String]
        has_commas = any(sample.str.contains(r"^-?\d+,\d+$").any() for sample in samples)
        decimal = table.options.get("decimal") or ("," if has_commas else ".")
        others = [
            numbers_if_lossless(column, decimal)
            for column in others
            if not (column.name.startswith("column_") and column.is_null().all())
        ]
    others = [c.alias(f"{c.name}_original") if c.name in taken else c for c in others]
    frame = pl.DataFrame([*standard, *others]).to_pandas()
    for column in standard:  # pandas would make floats or objects of these
        if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
            frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True).astype(
                "boolean" if column.dtype == pl.Boolean else "Int64"
            )
    return frame


def with_zone(table: Table, times: pd.Series, groups: "pd.Series | None" = None) -> pd.Series:
    """Put times in the zone that the timezone option names, if it names one."""
    timezone = table.options.get("timezone")
    if not timezone:
        return times
    repeated_hour = table.options.get("repeated_hour")
    utc = to_utc_ns(times, timezone, name=table.name, groups=groups, repeated_hour=repeated_hour)
    return pd.Series(from_utc_ns(utc, timezone).as_unit(times.dt.unit), index=times.index)
