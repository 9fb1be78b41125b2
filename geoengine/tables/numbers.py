"""Numbers, flags and ids as people write them."""

import polars as pl

from geoengine.tables.table import Table

_MISSING = r"(?i)^(|-+|\?|n/?a|#n/a|nan|null|none|nil|missing|\\n)$"
_THOUSANDS = {
    ".": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}
_NOT_A_FLOAT = r"^(-?0\d|\+|-?\d{16})|^\d+[eE]\d|[a-df-zA-DF-Z]"  # 007, +358, 12E4, Nan
_FLAGS = {
    **dict.fromkeys("1 1.0 1,0 true t yes y on 是".split(), True),  # noqa: SIM905
    **dict.fromkeys("0 0.0 0,0 false f no n off 否".split(), False),  # noqa: SIM905
}


def parse_numbers(
    table: Table, rows: pl.DataFrame, column: str, *, strict: bool = True, small: bool = False
) -> pl.Series:
    """Return a column as floats, with null for a blank, "n/a" and the like.

    Other text is an error, or null if not `strict`. 1,234 may be a decimal or a whole number:
    the other values settle it, or that the column is known to be `small` (under 1,000).
    """
    values = rows[column]
    if values.dtype.is_numeric() or values.dtype == pl.Null:
        return _finite(values.cast(pl.Float64))
    if values.dtype != pl.String:
        table.fail(f"column {column!r} holds {values.dtype} values, not numbers")
    numbers = values.cast(pl.Float64, strict=False)
    decimal = table.options.get("decimal")
    if numbers.null_count() == values.null_count() and decimal != ",":
        return _finite(numbers)

    text = values.str.normalize("NFKC").str.strip_chars(" \t'°").str.replace("\u2212", "-")
    text = text.str.replace_all(r"\b[ '\u2019](\d{3})\b", "$1")
    decimal = decimal or _decimal_mark(table, rows, column, text, small=small)
    grouping = "." if decimal == "," else ","
    grouped = text.str.contains(_THOUSANDS[decimal])
    if small:
        grouped &= text.str.contains(decimal, literal=True)
    text = text.str.replace_all(grouping, "", literal=True).zip_with(grouped, text)
    if decimal == "," or small:
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    bad = numbers.is_null() & ~text.str.contains(_MISSING)
    if strict or numbers.null_count() == numbers.len():
        table.refuse(rows, column, bad, "is not a number")
    return _finite(numbers)


def parse_flags(table: Table, rows: pl.DataFrame, column: str, **words: bool) -> pl.Series:
    """Return a column of yes and no, in the usual spellings and further `words`, as booleans."""
    if rows[column].dtype == pl.Boolean:
        return rows[column]
    spellings = _FLAGS | words
    meaning = {
        value: spellings.get(str(value).strip().lower())
        for value in rows[column].unique().drop_nulls()
    }
    flags = rows[column].replace_strict(meaning, default=None, return_dtype=pl.Boolean)
    if None in meaning.values():
        bad = flags.is_null() & ~is_missing(rows[column])
        table.refuse(rows, column, bad, "is neither yes nor no; write 1 or 0")
    return flags


def parse_ids(values: pl.Series) -> pl.Series:
    """Return ids as they were written: text stays text, with its leading zeros."""
    if values.dtype != pl.String or not values.str.contains_any(["'", "=", " "]).any():
        return values
    # Undo the two ways in which spreadsheets are told that a value is text.
    values = values.str.strip_chars().str.replace(r'^="(.*)"$', "$1")
    return values.str.replace(r"^'([-=+@\t\r])", "$1")


def numbers_if_lossless(values: pl.Series, decimal: str) -> pl.Series:
    """Return a column of text as numbers, unless that would lose a word, a zero or a digit."""
    if values.dtype != pl.String or (
        decimal == "," and values.str.contains(".", literal=True).any()
    ):
        return values
    text = values if decimal == "." else values.str.replace(",", ".", literal=True)
    for kind, lossy in ((pl.Int64, r"^(-?0\d|\+)"), (pl.Float64, _NOT_A_FLOAT)):
        numbers = text.cast(kind, strict=False)
        if numbers.null_count() == text.null_count():
            return values if text.str.contains(lossy).any() else numbers
    return values


def is_missing(values: pl.Series) -> pl.Series:
    """Say which values are blank, or a usual way of writing that there is none."""
    return values.cast(pl.String).str.strip_chars().str.contains(_MISSING).fill_null(True)


def _finite(numbers: pl.Series) -> pl.Series:
    finite = numbers.is_finite()
    return numbers if finite.all() else numbers.set(~finite.fill_null(False), None)


def _decimal_mark(
    table: Table, rows: pl.DataFrame, column: str, text: pl.Series, *, small: bool
) -> str:
    has_comma = text.str.contains(r"^[-+\d.]*,\d") & ~text.str.contains(r",.*\.")
    if not has_comma.any():
        return "."
    if small or (has_comma & ~text.str.contains(_THOUSANDS["."])).any():
        return ","
    if not text.str.contains(r"\.\d").any():
        why = "may have a decimal comma or a thousands comma; say which with the decimal option"
        table.refuse(rows, column, has_comma, why)
    return "."
