"""Parsers for the values of OSM tags: speeds, sizes, durations and counts. None ever raises."""

import re
from collections.abc import Mapping
from unicodedata import normalize

Tags = Mapping[str, str]

SIDES = ("forward", "backward")
YES, NO = frozenset({"yes", "true", "1"}), frozenset({"no", "false", "0"})

_ZONE_KPH = {"urban": 50, "rural": 90, "trunk": 110, "motorway": 130, "living_street": 10}
_NATIONAL_KPH = {
    "at:rural": 100, "at:trunk": 100, "be:motorway": 120, "be-vlg:rural": 70, "by:urban": 60,
    "ch:rural": 80, "ch:trunk": 100, "ch:motorway": 120, "de:rural": 100, "de:motorway": 140,
    "dk:rural": 80, "es:motorway": 120, "fi:rural": 80, "fr:rural": 80, "gb:nsl_single": 97,
    "gb:nsl_dual": 113, "gb:nsl_restricted": 48, "gb:motorway": 113, "nl:rural": 80,
    "nl:trunk": 100, "no:rural": 80, "pl:motorway": 140, "pt:motorway": 120, "pt:trunk": 100,
    "ru:urban": 60, "ru:motorway": 110, "ru:living_street": 20,
}  # fmt: skip
_NO_LIMIT_KPH, _HIGHEST_LIMIT_KPH = 140, 200
_UNIT_KPH = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "mph": 1.609344, "knots": 1.852}
_SIZE_UNITS = {
    "": 1.0, "m": 1.0, "cm": 0.01, "ft": 0.3048, "t": 1.0, "kg": 0.001, "st": 0.907, "lt": 1.016,
    "lbs": 0.000454,
}  # fmt: skip
_QUANTITY = re.compile(r"(\d+(?:[.,]\d+)?)\s*([a-z/]*)", re.ASCII)


def parse_maxspeed(value: str, kind: str = "") -> float | None:
    """Return a limit in km/h, or None where it is unreadable. Of several, the first counts.

    ``none`` is believed on motorways and trunk roads only.
    """
    text = re.split("[;|]", normalize("NFKC", value).strip(" ;|").lower())[0].strip()
    if text == "none":
        return _NO_LIMIT_KPH if kind in {"motorway", "trunk"} else None
    if (match := _QUANTITY.fullmatch(text)) and match[2] in _UNIT_KPH:
        limit = float(match[1].replace(",", ".")) * _UNIT_KPH[match[2]]
        return limit if 0 < limit <= _HIGHEST_LIMIT_KPH else None
    if match := re.fullmatch(r"([a-z]{2}):zone:?([1-9]\d)", text, re.ASCII):
        return int(match[2]) * (_UNIT_KPH["mph"] if match[1] in {"gb", "uk"} else 1)
    return _NATIONAL_KPH.get(text) or _ZONE_KPH.get(text.partition(":")[2])


def parse_size(value: str) -> float:
    """Return metres or tonnes, or 0 where the value is unreadable. Of several, the least counts."""
    if ";" in value:
        return min(filter(None, map(parse_size, value.split(";"))), default=0.0)
    if match := re.fullmatch(
        r"(\d{1,3})'\s*(?:(\d{1,2}(?:\.\d+)?)(?:\"|'')?)?", value.strip(), re.ASCII
    ):
        return int(match[1]) * 0.3048 + float(match[2] or 0) * 0.0254
    match = _QUANTITY.fullmatch(value.strip().lower())
    return float(match[1].replace(",", ".")) * _SIZE_UNITS.get(match[2], 0.0) if match else 0.0


def parse_duration(value: str) -> float:
    """Return the seconds in ``mm``, ``hh:mm``, ``hh:mm:ss`` or ``PT1H30M``, or else 0."""
    clock = r"(?:(\d{1,3}):)?(\d{1,4})(?::(\d\d))?"
    iso = r"PT(?:(\d{1,3})H)?(?:(\d{1,4})M)?(?:(\d{1,5})S)?"
    match = re.fullmatch(iso if value.startswith("P") else clock, value.strip(), re.ASCII)
    hours, minutes, seconds = (int(part or 0) for part in match.groups()) if match else (0, 0, 0)
    return float(3600 * hours + 60 * minutes + seconds)


def parse_count(value: str) -> int:
    """Return the whole number that a value starts with, or else 0."""
    match = re.match(r"\d{1,2}", value, re.ASCII)
    return int(match[0]) if match else 0
