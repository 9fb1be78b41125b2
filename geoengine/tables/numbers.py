"""Numbers, their units, flags and ids, as people write them."""

import re

import polars as pl

from geoengine.tables.columns import plain, unit_in_name
from geoengine.tables.table import Table

_MISSING = r"(?i)^(|-+|\?|n/?a|#n/a|nan|null|none|nil|missing|\\n)$"
_THOUSANDS = {  # by decimal mark
    ".": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}
_NOT_A_FLOAT = r"^(-?0\d|\+|-?\d{16})|^\d+[eE]\d|[a-df-zA-DF-Z]"  # 007, +358, 12E4, Nan
_FLAGS = {
    **dict.fromkeys("1 1.0 1,0 true t yes y on 是".split(), True),  # noqa: SIM905
    **dict.fromkeys("0 0.0 0,0 false f no n off 否".split(), False),  # noqa: SIM905
}
ASSUMED = "assumed"
ROUNDED = "the workbook keeps only 15 digits of the numbers in {!r}"


def parse_numbers(
    table: Table, role: str, *, strict: bool = True, small: bool = False
) -> pl.Series:
    """Return a role's column in its standard unit. The options are those of `as_numbers`."""
    numbers = as_numbers(table, table.take(role), strict=strict, small=small).alias(role)
    return numbers if (size := unit_size(table, role)) is None else numbers * size


def as_numbers(
    table: Table, values: pl.Series, *, strict: bool = True, small: bool = False
) -> pl.Series:
    """Return a column as floats, with null for a blank, "n/a" and the like.

    Other text is an error, or null if not `strict`. 1,234 may be a decimal or a whole number: the
    rest of the table settles it, or that the column is known to be `small` (under 1,000).
    """
    if values.dtype.is_numeric() or values.dtype == pl.Null:
        return _finite(values.cast(pl.Float64))
    if values.dtype != pl.String:
        table.fail(f"column {values.name!r} holds {values.dtype} values, not numbers")
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.null_count() == values.null_count() and table.decimal != ",":
        return _finite(numbers)

    text = values.str.normalize("NFKC").str.strip_chars(" \t'°").str.replace("\u2212", "-")
    text = text.str.replace_all(r"\b[ '\u2019](\d{3})\b", "$1")
    decimal = table.decimal or _decimal_mark(table, text, small=small)
    grouped = text.str.contains(_THOUSANDS[decimal])
    if small:
        grouped &= text.str.contains(decimal, literal=True)
    text = text.str.replace_all("[.]" if decimal == "," else ",", "").zip_with(grouped, text)
    if decimal == "," or small:
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    if strict or numbers.null_count() == numbers.len():
        table.refuse(values, numbers.is_null() & ~text.str.contains(_MISSING), "is not a number")
    return _finite(numbers)


def unit_size(table: Table, role: str) -> float | pl.Series | None:
    """Return the size of a role's unit, or of each row's. None if nothing states one.

    The units option comes first, then the column's name, a column of units, the notes around the
    table, and its publisher.
    """
    units, name = table.roles[role].units or {}, table.found.get(role, [""])[0]
    sizes = {plain(unit): float(size) for unit, size in units.items()}
    given = (table.options.get("units") or {}).get(role)
    if given is None and (not units or (plain(name) == plain(role) and "_" in role)):
        return 1.0 if units else None  # the standard name ends in the standard unit
    in_name = unit_in_name(table.roles[role], name)
    if not (given or in_name) and (each := _unit_by_row(table, role, name, sizes)) is not None:
        return each
    stated = {
        "the units option": given,
        "its name": in_name,
        "the file's notes": None if given or in_name else _unit_in_notes(table, role, name),
        table.publisher.name: table.publisher.units.get(role),
    }
    for source, unit in stated.items():
        if unit is not None and plain(unit) not in sizes:
            table.fail(
                f"column {name or role!r} has the unknown unit {unit!r}; with the units option, "
                f"{role} takes: {', '.join(list(units)[:20]) or 'none'}"
            )
        if unit is not None:
            table.report["units"][role] = f"{unit} ({source})"
            return sizes[plain(unit)]
    table.report["units"].setdefault(role, f"{next(iter(units))} ({ASSUMED})")
    return None


def parse_flags(table: Table, values: pl.Series, **words: bool) -> pl.Series:
    """Return a column of yes and no, in the usual spellings and further `words`, as booleans."""
    if values.dtype == pl.Boolean:
        return values
    spellings = _FLAGS | words
    meaning = {v: spellings.get(str(v).strip().lower()) for v in values.unique().drop_nulls()}
    flags = values.replace_strict(meaning, default=None, return_dtype=pl.Boolean)
    if None in meaning.values():
        table.refuse(
            values, flags.is_null() & ~is_missing(values), "is neither yes nor no; write 1 or 0"
        )
    return flags


def parse_ids(table: Table, role: str) -> pl.Series:
    """Return a role's ids, or each row's position where no column has them."""
    ids = (
        as_ids(table, table.take(role))
        if role in table
        else pl.int_range(table.rows.height, eager=True)
    )
    return ids.alias(role)


def as_ids(table: Table, values: pl.Series) -> pl.Series:
    """Return ids as they were written: text stays text, with its leading zeros."""
    why = "has lost its last digits in a spreadsheet; export the file again, with the ids as text"
    if ROUNDED.format(values.name) in table.report["notes"]:
        table.refuse(values, values.str.contains(r"^\d{16,}$"), why)
    if (
        values.dtype != pl.String
        or not values.str.contains_any(["'", "=", " ", "E+", "e+", "E1"]).any()
    ):
        return values
    cut = r"^\d([.,]\d{1,9})?[eE]\+\d\d$|^\d[.,]\d{1,12}E\+?(1[3-9]|2\d)$"
    table.refuse(values, values.str.contains(cut), why)
    # Undo the two ways in which spreadsheets are told that a value is text.
    values = values.str.strip_chars().str.replace(r'^="(.*)"$', "$1")
    return values.str.replace(r"^'([-=+@\t\r])", "$1")


def filled_down(table: Table, values: pl.Series) -> pl.Series:
    """Repeat each value down its group, where it is written on the group's first row only."""
    if not table.is_text or values.null_count() < max(values.len() / 3, 1) or values[0] is None:
        return values
    if (values == values.shift()).any():
        return values
    table.report.add("notes", f"a blank in {values.name!r} repeats the value above it")
    return values.forward_fill()


def numbers_if_lossless(values: pl.Series, decimal: str | None) -> pl.Series:
    """Return a column of text as numbers, unless that would lose a word, a zero or a digit."""
    if values.dtype != pl.String:
        return values
    grouping = "." if decimal == "," else ","
    text = values.str.replace_many(["\xa0", "\u202f", "'", "\u2019"], [grouping])
    if (grouped := text.str.contains(grouping, literal=True)).any():
        if not text.filter(grouped).str.contains(_THOUSANDS[decimal or "."]).all():
            return values
        text = text.str.replace_all(grouping, "", literal=True)
    text = text.str.replace(",", ".", literal=True) if decimal == "," else text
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


def _decimal_mark(table: Table, text: pl.Series, *, small: bool) -> str:
    """Return a column's decimal mark. A comma then holds for the whole table."""
    has_comma = text.str.contains(r"^[-+\d.]*,\d") & ~text.str.contains(r",.*\.")
    if not has_comma.any():
        return "."
    if small or (has_comma & ~text.str.contains(_THOUSANDS["."])).any():
        if not text.str.contains(r"^[^,]*\.\d{1,2}$|^[^,]*\.\d{4}").any():
            table.decimal = ","
            table.report.add("format", "decimal commas")
        return ","
    if not text.str.contains(r"\.\d").any():
        why = "may have a decimal comma or a thousands comma; say which with the decimal option"
        table.refuse(text, has_comma, why)
    return "."


def _unit_by_row(table: Table, role: str, name: str, sizes: dict[str, float]) -> pl.Series | None:
    """Return the size of each row's unit, if a column such as unit or speed_unit gives them."""
    stems = (f"{plain(name)}unit", f"{plain(name)}units", "unit", "units", "uom", "metaunits")
    for values in (
        table.rows[c].cast(pl.String) for c in table.columns if name and plain(c) in stems
    ):
        listed = {unit: sizes.get(plain(unit)) for unit in values.unique().drop_nulls()}
        if any(listed.values()):
            each = values.replace_strict(listed, default=None, return_dtype=pl.Float64)
            table.refuse(values, each.is_null() & ~is_missing(table.rows[name]), "is no known unit")
            table.used.add(values.name)
            table.report["units"][role] = f"{' or '.join(sorted(listed))} (column {values.name!r})"
            return each
    return None


def _unit_in_notes(table: Table, role: str, name: str) -> str | None:
    """Return the unit that a note gives, in a clause about this column or about units."""
    units = dict(table.roles[role].units or {})
    words = "|".join(map(re.escape, filter(None, [name, role, *table.roles[role].usual.split()])))
    spelt = [
        re.sub(r"_|(?<=\d)(?=mm|in)", " ?", re.escape(u))
        for u in units
        if u not in ("in", "m", "s", "h")
    ]
    spelt += [r"(?<=[(\[])(?:in|m)(?=[)\]])|(?<!\d )(?:in|m)$"] * ("in" in units)
    pattern = re.compile(
        rf"(?i)(?<![\w/])({'|'.join(sorted(spelt, key=len, reverse=True))})(?![\w/])"
    )
    clauses = [clause for note in table.notes for clause in re.split(r"[;,] ", note)]
    for subject in (words, "unit|values|amounts|data (are |is )?in|einheit|unité|unidad(es)?"):
        about = [clause for clause in clauses if re.search(rf"(?i)\b({subject})s?\b", clause)]
        stated = [found[1] for found in map(pattern.search, about) if found]
        if len({size for unit, size in units.items() if plain(unit) in map(plain, stated)}) > 1:
            table.fail(
                f"its notes give {role} in {' and '.join(stated)}; choose with the units option"
            )
        if stated:
            return stated[0]
    return None
