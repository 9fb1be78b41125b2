"""Conditional restrictions, as OpenStreetMap writes them: ``no @ (Mo-Fr 07:00-10:00 AND wet)``.

`resolve` settles all that depends on the vehicle, and leaves a `Schedule` of hours and weather.
Hours are read by opening-hours-py, in local time, to the minute.
"""

import operator
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo

import numpy as np
import opening_hours

from geoengine.conditions.calendar import WEEKDAYS, Calendar, weekday_numbers, weekdays
from geoengine.conditions.slots import DAY_S, local_seconds
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints

_ALWAYS = "24/7"
_DAY_MINUTES = DAY_S // 60
_WEATHER = {"wet": True, "rain": True, "dry": False}
# Purposes and drivers that a route is never planned for.
_OTHER_USERS = {
    "agricultural", "customer", "customers", "delivery", "destination", "disabled", "doctor",
    "emergency", "female", "forestry", "permit", "permit_holder", "private", "residents",
}  # fmt: skip
_MEASURES = {"weightrating": "weight", "maxweightrating": "weight", "maxweight": "weight"}
_MEASURES |= {name: name for name in ("weight", "axleload", "height", "width", "length")}
_UNITS = {"": 1.0, "t": 1.0, "m": 1.0, "kg": 0.001, "st": 0.907, "lbs": 0.000454, "ft": 0.3048}
_COMPARISONS = {
    "<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt,
}  # fmt: skip
_MEASURE = re.compile(r"([a-z]+)\s*([<>]=?|=)\s*(\d+(?:[.,]\d+)?)\s*([a-z]*)", re.ASCII)
_CLAUSE_END = re.compile(r";(?=[^;@()]*@)")  # a semicolon may also part two rules of the hours
_HOLIDAY = re.compile(r"\bPH\b(?:\s*([+-]\d{1,2}) days?)?")
_SUN = re.compile("sunrise|sunset|dawn|dusk")
# Comments, school holidays and the like parse, but do not say when.
_UNKNOWABLE = re.compile(r'"|\bunknown\b|\bSH\b(?![ ,PH]*(?:off|closed))')
# Common slips, as a pattern and its correction.
_SLIPS = (
    ("[\u2013\u2014]", "-"),
    (r"\b(\d\d?)[:.](\d\d)(?::00)?\b", r"\1:\2"),
    (r"\b(Mo)n\b|\b(Tu)e\b|\b(We)d\b|\b(Th)u\b|\b(Fr)i\b|\b(Sa)t\b|\b(Su)n\b", r"\1\2\3\4\5\6\7"),
    (r"(?<=[a-z]) - (?=[A-Z])", "-"),
    (r"(?<=:\d\d),(?=[A-Z])", ", "),
)


class Clause(NamedTuple):
    """A verdict that applies during all of some opening hours, and in one weather or in any."""

    in_force: bool
    hours: tuple[str, ...]
    wet: bool | None


class Schedule(NamedTuple):
    """When a rule is in force. The first clause that applies decides, or else the default."""

    clauses: tuple[Clause, ...]
    default: bool

    def without_time(self, *, wet: bool) -> bool:
        """Return whether the rule counts in a question with no time, where no hours apply."""
        verdicts = (each.in_force for each in self.clauses if not each.hours and each.wet == wet)
        return next(verdicts, self.default)


_NO_IDS, _NO_SPEEDS = np.zeros(0, np.int32), np.zeros(0, np.float32)


class TimedRules(NamedTuple):
    """One vehicle's rules that hold only at times. A ``*_schedule`` indexes `schedules`."""

    schedules: tuple[Schedule, ...] = ()
    closed_link: Ints = _NO_IDS  # may not be entered
    closed_schedule: Ints = _NO_IDS
    banned_turn: Ints = _NO_IDS  # in the vehicle's own edge-based graph
    banned_schedule: Ints = _NO_IDS
    limit_link: Ints = _NO_IDS  # has another speed limit; of a link's rows the first decides
    limit_schedule: Ints = _NO_IDS
    limit_kph: Floats = _NO_SPEEDS  # as posted
    limit_speed_kph: Floats = _NO_SPEEDS  # the tagged speed under that limit
    local_link: Ints = _NO_IDS  # is closed to through traffic
    local_schedule: Ints = _NO_IDS
    unreadable_link: Ints = _NO_IDS  # has a condition that is not understood


class Locality(Protocol):
    """Where hours are told, as a `Network` has it. The calendar is read only for holidays."""

    timezone: str

    @property
    def calendar(self) -> Calendar: ...  # noqa: D102
    @property
    def bounds(self) -> tuple[float, float, float, float]: ...  # noqa: D102


def split_conditional(text: str) -> list[tuple[str, str]]:
    """Return the values and conditions of a conditional tag, the last first, as it prevails.

    A part with no value and condition gives ``("", "")``, which is not readable.

    >>> split_conditional("no @ (Tu 06:00-17:00; Sa); yes @ delivery")
    [('yes', 'delivery'), ('no', 'Tu 06:00-17:00; Sa')]
    """
    parts = (part.partition("@") for part in reversed(_CLAUSE_END.split(text.strip("; "))))
    return [(value.strip(), when.strip("() ")) if at else ("", "") for value, at, when in parts]


def legacy_condition(tags: Mapping[str, str]) -> str:
    """Return what the old day_on, day_off, hour_on and hour_off say, or "" if there are none."""
    days = [tags.get(f"day_{end}") or tags.get(f"date_{end}") for end in ("on", "off")]
    try:
        named = [WEEKDAYS[day][:2] for day in weekday_numbers(filter(None, days), "day_on")]
    except InputError:
        named = [day for day in days if day]
    on, off = (re.findall(r"[^\s;,-]+", tags.get(f"hour_{end}", "")) for end in ("on", "off"))
    if not off and "-" in tags.get("hour_on", ""):  # whole spans in the one tag
        on, off = on[::2], on[1::2]
    if len(on) != len(off):
        return "hour_on and hour_off do not pair"
    clock = [[f"{at}:00" if at.isdecimal() else at for at in ends] for ends in (on, off)]
    return f"{'-'.join(named)} {','.join(map('-'.join, zip(*clock, strict=True)))}".strip()


def is_readable(condition: str) -> bool:
    """Return whether all of a condition is understood."""
    return all(_read_term(term, {}) is not None for term in _terms(condition))


def resolve(
    clauses: Iterable[tuple[bool, str]], default: bool, measures: Mapping[str, float]
) -> bool | Schedule:
    """Return when a rule binds one vehicle: always, never, or on a schedule.

    `clauses` say whether the rule is in force under a condition, and the first that holds decides.
    One that cannot be read never holds. `measures` has the vehicle's weight and axleload in tonnes,
    its height, width and length in metres, and hazmat.
    """
    timed = []
    for verdict, condition in clauses:
        terms = [_read_term(term, measures) for term in _terms(condition)]
        weather = {_WEATHER[term] for term in terms if term in _WEATHER}
        if not all(terms) or len(weather) > 1:
            continue
        hours = tuple(term for term in terms if isinstance(term, str) and term not in _WEATHER)
        if not hours and not weather:
            default = verdict
            break
        timed.append(Clause(verdict, hours, weather.pop() if weather else None))
    while timed and timed[-1].in_force == default:
        timed.pop()
    return Schedule(tuple(timed), default) if timed else default


def during(hours: str, name: str) -> Schedule | None:
    """Return the schedule of a caller's hours, or None for always. It counts with no time too."""
    when = resolve([(True, hours)], False, {}) if isinstance(hours, str) else False
    if when is False or _MEASURE.search(hours):
        raise InputError(f"{name}: expected hours such as 'Mo-Fr 07:30-19:30', not {hours!r:.60}")
    if when is True or not when.clauses[0].hours:
        return None if when is True else when
    return Schedule((*when.clauses, Clause(False, (_ALWAYS,), None)), True)


def in_force(schedule: Schedule, place: Locality, time_s: Floats | Ints, *, wet: bool) -> Bools:
    """Return whether a rule is in force at each of some moments."""
    day, minute = np.divmod(local_seconds(time_s, place.timezone) // 60, _DAY_MINUTES)
    days, row = np.unique(day, return_inverse=True)
    table = np.full((len(days), _DAY_MINUTES), schedule.default)
    for clause in reversed(schedule.clauses):
        if clause.wet in (None, wet):
            applies = np.ones_like(table)
            for hours in clause.hours:
                applies &= _open_minutes(hours, place, days)
            table[applies] = clause.in_force
    return table[row, minute]


def _terms(condition: str) -> list[str]:
    return [term.strip("(); ") for term in re.split(r"\s+AND\s+", condition, flags=re.IGNORECASE)]


def _read_term(term: str, measures: Mapping[str, float]) -> bool | str | None:
    """Return whether a term holds for a vehicle, or its weather or hours. None is unreadable."""
    word = term.lower()
    if word in _WEATHER:
        return word
    if word == "hazmat":
        return bool(measures.get(word))
    if _OTHER_USERS.issuperset(re.split(r"\s*[;,]\s*", word)):
        return False
    if (match := _MEASURE.fullmatch(word)) and match[1] in _MEASURES and match[4] in _UNITS:
        limit = float(match[3].replace(",", ".")) * _UNITS[match[4]]
        return bool(_COMPARISONS[match[2]](measures.get(_MEASURES[match[1]], 0.0), limit))
    return _read_hours(term)


@lru_cache(maxsize=4096)
def _read_hours(text: str) -> bool | str | None:
    for slip, correction in _SLIPS:
        text = re.sub(slip, correction, text)
    if _UNKNOWABLE.search(text) or not opening_hours.validate(text):
        return None
    hours = opening_hours.OpeningHours(text)
    return str(hours.normalize()) == _ALWAYS or str(hours)


def _open_minutes(hours: str, place: Locality, days: Ints) -> Bools:
    """Return, by local date and minute, whether opening hours hold."""
    sun = None
    if _SUN.search(hours):
        west, south, east, north = place.bounds
        sun = place.timezone, (south + north) / 2, ((west + east) / 2 + 180) % 360 - 180
    table = np.zeros((len(days), _DAY_MINUTES), np.bool_)
    for row, day in enumerate(days.tolist()):
        table[row] = _minutes_of_day(_with_holidays(hours, place, day), day, sun)
    return table


def _with_holidays(hours: str, place: Locality, day: int) -> str:
    """Put weekdays in place of PH, where the calendar has a holiday on a date or on its eve.

    The library takes no calendar. Told no country, it finds no other holiday.
    """

    def named(match: re.Match[str]) -> str:
        dates = np.array([day - 1, day])
        found = weekdays(dates[place.calendar.is_holiday(dates - int(match[1] or 0))])
        return ",".join(WEEKDAYS[weekday][:2] for weekday in found) or match[0]

    return _HOLIDAY.sub(named, hours)


@lru_cache(maxsize=8192)
def _minutes_of_day(hours: str, day: int, sun: tuple[str, float, float] | None) -> Bools:
    if sun is None:
        parsed = opening_hours.OpeningHours(hours)
    else:
        parsed = opening_hours.OpeningHours(hours, ZoneInfo(sun[0]), None, sun[1:], False)
    midnight, minute = datetime.fromisoformat(str(np.datetime64(day, "D"))), timedelta(minutes=1)
    minutes = np.zeros(_DAY_MINUTES, np.bool_)
    for *span, state, _ in parsed.intervals(midnight, midnight + timedelta(days=1)):
        start, stop = ((each.replace(tzinfo=None) - midnight) // minute for each in span)
        minutes[max(start, 0) : stop] = state == opening_hours.State.OPEN
    return minutes
