"""The signs of degrees whose hemisphere is in a column of its own, or in their column's name."""

import re

import polars as pl

from geoengine.tables.columns import plain
from geoengine.tables.table import Table

_SIDES = {"lon": ("e|east", "w|west"), "lat": ("n|north", "s|south")}
_TEXT = (pl.String, pl.Categorical, pl.Enum)


def with_hemispheres(
    table: Table, prefix: str, given: list[pl.Series], degrees: list[pl.Series]
) -> list[pl.Series]:
    """Return the `degrees` of the columns `given`, negative to the west and south."""
    chosen, signed = table.options.get("columns") or {}, []
    listed = [name for axis in _SIDES for name in table.found.get(f"{prefix}{axis}_hemisphere", ())]
    following = dict(zip(table.columns, table.columns[1:], strict=False))
    beside = [following.get(values.name, values.name) for values in given]
    if all(_signs(table, n, axis).count() for n, axis in zip(beside, _SIDES, strict=True)):
        listed += beside  # as in NMEA, whatever they are called
    for axis, values, numbers in zip(_SIDES, given, degrees, strict=True):
        role = f"{prefix}{axis}_hemisphere"
        names = table.found.get(role, []) if role in chosen else listed
        name = next((n for n in names if _signs(table, n, axis).count()), None)
        if chosen.get(role) and not name and names != [values.name] and numbers.count():
            table.fail(f"column {names[0]!r} holds no hemisphere, which is N or S, or E or W")
        if chosen.get(role) == "" or not (name or _names_side(values.name, _SIDES[axis][1])):
            signed.append(numbers)
        elif table.options.get("crs") and (numbers.abs() > 360).any():
            signed.append(numbers)  # projected, so the CRS has the hemisphere
        elif name:
            signed.append(_by_column(table, role, table.rows[name], axis, numbers))
        else:
            signed.append(_by_name(table, role, values, axis, numbers))
    return signed


def _signs(table: Table, name: str, axis: str) -> pl.Series:
    """Return 1 for east or north, -1 for west or south, and null for anything else."""
    text = table.rows[name]
    words = zip(_SIDES[axis], (1, -1), strict=True)
    signs = {word: sign for side, sign in words for word in side.split("|")}
    letters = rf"(?i)^\s*({'|'.join(signs)})\s*$"
    if text.dtype not in _TEXT or not text.drop_nulls()[:999].cast(str).str.contains(letters).any():
        return pl.Series(dtype=pl.Int8)
    lower = text.cast(str).str.strip_chars().str.to_lowercase()
    return lower.replace_strict(signs, default=None)


def _names_side(name: str, side: str) -> bool:
    return bool(re.search(rf"(?i)([^a-z']|deg)({side})(?![a-z\d])", name))


def _by_column(
    table: Table, role: str, text: pl.Series, axis: str, degrees: pl.Series
) -> pl.Series:
    signs = _signs(table, text.name, axis)
    is_minus, ask = signs < 0, f"if it is no hemisphere, give the columns option as {role}="
    table.refuse(text, (signs > 0) & (degrees < 0), f"is beside negative degrees; {ask}")
    if is_minus.any():
        table.refuse(text, signs.is_null() & (degrees > 0), f"leaves the sign open; {ask}")
    is_said = role in (table.options.get("columns") or {})
    if plain(text.name) in ("ns", "ew") and not is_said and (signs > 0).any():
        why = f"may be a direction of travel; {ask}, and else as {role}={text.name}"
        table.refuse(text, is_minus & (degrees > 2), why)
    table.use(role, text.name)
    return (degrees.abs() * signs).fill_null(degrees)


def _by_name(
    table: Table, role: str, values: pl.Series, axis: str, degrees: pl.Series
) -> pl.Series:
    """Negate degrees west or south, unless they have their own letters, or all have a minus."""
    (plus, minus), name = _SIDES[axis], values.name
    if role not in (table.options.get("columns") or {}):
        is_legend = _names_side(name, plus) or re.search(r"(?i)neg|minus|[( ]-|-\)", name)
        has_letters = (
            values.dtype == pl.String and values.str.contains(r"^\s*[NSEW]|[NSEW]\s*$").any()
        )
        if is_legend or has_letters or not (degrees > 0).any():
            return degrees
        unit = rf"(?i)([°º(\[]|deg(rees?)?)[ _]*({minus})[)\] ]*$"
        if (degrees < 0).any() or not re.search(unit, name):
            table.fail(
                f"column {name!r} may count degrees {minus[2:]} as positive; if so give the "
                f"columns option as {role.removesuffix('_hemisphere')}={name} and again as "
                f"{role}={name}, and if not as {role}="
            )
    table.report.add("notes", f"{name!r} is in degrees {minus[2:]}")
    return -degrees
