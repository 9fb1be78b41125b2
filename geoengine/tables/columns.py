"""Which of a table's columns plays which role, and in what unit."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from geoengine.errors import InputError
from geoengine.tables.options import ReadOptions

_BRACKETS = re.compile(r"[(\[].*[)\]]")


class Role(NamedTuple):
    """A standard column, and what people call it. Case, accents and punctuation do not count.

    Attributes
    ----------
    name
        The standard name. A column of this name always wins.
    usual, loose
        Other names, separated by spaces. A loose one counts only if no usual one is there.
    units
        Each unit that may end the name, with its size in the standard unit.
    with_unit
        Names that count only when one of those units ends them.
    """

    name: str
    usual: str = ""
    loose: str = ""
    units: Mapping[str, float] | None = None
    with_unit: str = ""


class Column(NamedTuple):
    """The user's name for a column, and its unit's size. The size is None where none is stated."""

    name: str
    scale: float | None = None


@lru_cache(maxsize=4096)
def plain(name: object) -> str:
    """Reduce a name to its lower-case letters and digits.

    >>> plain(" Débit (veh/h)")
    'debitvehh'
    """
    return "".join(c for c in unicodedata.normalize("NFKD", str(name)).casefold() if c.isalnum())


def known_names(roles: Iterable[Role], options: ReadOptions) -> set[str]:
    """Return, in `plain` form, every name that one of the `roles` may go by."""
    chosen = {plain(name) for name in (options.get("columns") or {}).values()}
    return chosen.union(*(tier for role in roles for tier in _tiers(role))) - {""}


def is_known(name: object, known: set[str]) -> bool:
    """Say whether a name is among the `known_names`, with or without what it has in brackets."""
    return not known.isdisjoint(_keys(name))


def find_columns(
    names: Sequence[str], roles: Sequence[Role], options: ReadOptions, *, table: str
) -> dict[str, Column]:
    """Return the column of each role that has one. Two equal candidates are an error."""
    chosen, units = options.get("columns") or {}, options.get("units") or {}
    for role_name in [*chosen, *units]:
        if role_name not in [role.name for role in roles]:
            known = ", ".join(role.name for role in roles)
            raise InputError(f"{table}: {role_name!r} is not one of the standard columns: {known}")

    found = {role: _named(names, name, table) for role, name in chosen.items() if name}
    for tier in range(3):
        for role in roles:
            if role.name in found or role.name in chosen:
                continue
            keys = _tiers(role)[tier]
            fits = [name for name in names if name not in found.values() and keys & _keys(name)]
            is_twice = any(re.fullmatch(rf"{role.name} \(\d+\)", name) for name in fits)
            if len(fits) > 1 and (is_twice or role.name not in fits):
                raise InputError(
                    f"{table}: both {fits[0]!r} and {fits[1]!r} could be {role.name}; "
                    f"choose with the columns option, as in {role.name}={fits[0]}"
                )
            if fits:
                found[role.name] = role.name if role.name in fits else fits[0]

    for role_name in units.keys() - found.keys():
        raise InputError(f"{table}: the units option names {role_name}, which it does not have")
    return {
        role.name: Column(name, _scale(role, name, units.get(role.name), table))
        for role in roles
        if (name := found.get(role.name))
    }


def missing_column(role: str, names: Sequence[str], *, table: str) -> InputError:
    """Return the error for a role that no column plays."""
    shown = ", ".join(repr(name[:30]) for name in names[:12]) + (", ..." * (len(names) > 12))
    return InputError(
        f"{table}: has no {role} column among [{shown}]; name it with the columns option, "
        "or give the header option if the file has no header row"
    )


def _keys(name: object) -> set[str]:
    text = unicodedata.normalize("NFKC", str(name))
    return {plain(text), plain(_BRACKETS.sub("", text))}


def _tiers(role: Role) -> tuple[set[str], set[str], set[str]]:
    endings = ["", *filter(None, map(plain, role.units or ()))]
    usual, loose = (
        {plain(name) + ending for name in names.split() for ending in endings}
        for names in (role.usual, role.loose)
    )
    usual |= {plain(name) + end for name in role.with_unit.split() for end in endings[1:]}
    return {plain(role.name)}, usual, loose


def _named(names: Sequence[str], wanted: str, table: str) -> str:
    fits = [wanted] if wanted in names else [n for n in names if plain(wanted) in _keys(n)]
    if len(fits) != 1:
        raise InputError(f"{table}: has no column {wanted!r}, only {', '.join(names[:30])}")
    return fits[0]


def _scale(role: Role, name: str, unit: str | None, table: str) -> float | None:
    sizes = {plain(spelling): size for spelling, size in (role.units or {}).items()}
    if unit is None:
        if plain(name) == plain(role.name):
            return 1.0
        stems = [plain(stem) for stem in f"{role.usual} {role.loose} {role.with_unit}".split()]
        stated = [end for end in sizes if end and plain(name) in [stem + end for stem in stems]]
        bracketed = _BRACKETS.search(unicodedata.normalize("NFKC", name))
        if not (sizes and (stated or bracketed)):
            return None
        unit = stated[0] if stated or not bracketed else bracketed.group()
    if plain(unit) not in sizes:
        raise InputError(
            f"{table}: column {name!r} has the unknown unit {unit!r}; with the units option, "
            f"{role.name} takes: {', '.join(role.units or ['none'])}"
        )
    return sizes[plain(unit)]
