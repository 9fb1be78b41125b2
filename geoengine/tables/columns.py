"""Schema matching: which of a table's columns plays which role, and the unit in its name."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from geoengine.errors import InputError

_BRACKETS = re.compile(r"[(\[].*[)\]]")
_ZONE_AFTER = re.compile(r"[ ,_](?:(?:UTC|GMT) ?[-+][\d:]+|[ECMP][SD]T|[CE]ES?T)$")
_WORD_START = re.compile(r"(?<![^\W_])\S|(?<=[a-z])[A-Z]")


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


@lru_cache(maxsize=4096)
def plain(name: object) -> str:
    """Reduce a name to its lower-case letters and digits.

    >>> plain(" Débit (veh/h)")
    'debitvehh'
    """
    text = unicodedata.normalize("NFKD", str(name)).casefold().replace("%", "pct")
    return "".join(filter(str.isalnum, text))


def known_names(roles: Iterable[Role], chosen: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the role of every name, in `plain` form, that one of the `roles` may go by."""
    known = {name: role.name for role in roles for tier in _tiers(role) for name in tier}
    return known | {plain(name): role for role, name in (chosen or {}).items() if plain(name)}


def role_of(name: object, known: Mapping[str, str]) -> str | None:
    """Look a name up in the `known_names`, with and without what it has in brackets."""
    return next((known[key] for key in _keys(name) if key in known), None)


def find_columns(
    names: Sequence[str], roles: Sequence[Role], chosen: Mapping[str, str], *, table: str
) -> dict[str, list[str]]:
    """Return the column of each role that has one, or several that fit it equally well."""
    found = {role: [named(names, name, table)] for role, name in chosen.items() if name}
    open_roles = {role.name: _tiers(role) for role in roles if role.name not in chosen}
    free = {name: _keys(name) for name in names if [name] not in found.values()}
    for tier in range(3):
        for role, tiers in open_roles.items():
            fits = [name for name, keys in free.items() if not tiers[tier].isdisjoint(keys)]
            if fits and role not in found:
                is_twice = any(re.fullmatch(rf"{role} \(\d+\)", name) for name in fits)
                found[role] = [role] if role in fits and not is_twice else fits
                del free[found[role][0]]
    return found


def named(names: Sequence[str], wanted: str, table: str) -> str:
    """Return the column that the user means by `wanted`."""
    fits = [wanted] if wanted in names else [n for n in names if plain(wanted) in _keys(n)]
    if len(fits) != 1:
        raise InputError(f"{table}: has no column {wanted!r}, only {', '.join(names[:30])}")
    return fits[0]


def unit_in_name(role: Role, name: str) -> str | None:
    """Return the unit that a column's name gives or, failing that, what it has in brackets.

    >>> unit_in_name(Role("speed_kph", units={"mph": 1.6}), "avgSpeedMph")
    'mph'
    """
    units = {plain(unit): unit for unit in role.units or ()}
    name = unicodedata.normalize("NFKC", name)
    stems = [plain(stem) for stem in f"{role.usual} {role.loose} {role.with_unit}".split()]
    bracketed = _BRACKETS.search(name)
    if bracketed and plain(bracketed.group()) in units:
        return units[plain(bracketed.group())]
    bare = _BRACKETS.sub("", name)
    ends = [plain(bare).removeprefix(stem) for stem in stems]
    ends += [plain(bare[word.start() :]) for word in _WORD_START.finditer(bare)]
    ends += [word for word in re.findall(r"[a-z]{3,}", bare.lower()) if word != "min"]
    if stated := [end for end in ends if end and end in units]:
        return units[max(stated, key=len)]
    return bracketed.group() if bracketed else None


def _keys(name: object) -> tuple[str, str]:
    text = unicodedata.normalize("NFKC", str(name))
    return plain(text), plain(_ZONE_AFTER.sub("", _BRACKETS.sub("", text)))


def _tiers(role: Role) -> tuple[set[str], set[str], set[str]]:
    endings = ["", *filter(None, map(plain, role.units or ()))]
    usual, loose = (
        {plain(name) + ending for name in names.split() for ending in endings}
        for names in (role.usual, role.loose)
    )
    usual |= {plain(name) + end for name in role.with_unit.split() for end in endings[1:]}
    return {plain(role.name)}, usual, loose
