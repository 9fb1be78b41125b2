"""The working-day calendar: weekends, public holidays and make-up working days.

Models see a date only as its *day type*. Types 0 to 4 run through the working week, `SATURDAY` is
the start of a weekend, and `SUNDAY` is its last day or a holiday. They are Monday to Sunday where
the weekend is Saturday and Sunday.
"""

from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from geoengine.conditions.slots import DAY_S, DAY_SLOTS, SLOT_S, local_seconds
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.tables.moment import to_moment

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MIDWEEK, SATURDAY, SUNDAY = 2, 5, 6

Dates = Iterable[str | date] | str | date

_THURSDAY = 3  # 1 January 1970
_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class _Year(NamedTuple):
    """One year of a country, as the holidays package has it."""

    holidays: Ints
    days_off: Ints  # weekends too


class Calendar:
    """Which dates are working days. `Network.calendar` is that of the map's position. Immutable.

    Parameters
    ----------
    country
        An ISO 3166 code, perhaps with a region: "FI", "GB-SCT". It gives the weekend, the public
        holidays and the make-up working days. With None there are only the dates given here.
    weekend
        Days such as ``["Fri", "Sat"]``, in place of the country's, or else of Saturday and Sunday.
    holidays, working_days
        Further dates that are holidays, and dates that are worked whatever else they are.

    Examples
    --------
    >>> Calendar("SA").is_working_day(["2024-09-06", "2024-09-08"]).tolist()  # Friday, Sunday
    [False, True]
    """

    def __init__(
        self,
        country: str | None = None,
        *,
        weekend: Iterable[str] | str | None = None,
        holidays: Dates = (),
        working_days: Dates = (),
    ) -> None:
        self.country = None if country is None else str(country).strip().upper()
        usual = [5, 6] if self.country is None else _public(self.country, ()).weekend
        days = sorted(usual if weekend is None else set(weekday_numbers(weekend, "weekend")))
        if not 0 < len(days) < 7:
            raise InputError("weekend: must hold from one to six days")
        self.weekend = tuple(WEEKDAYS[day] for day in days)
        self._has_own_weekend = days != sorted(usual)
        self._holidays = to_days(holidays, "holidays")
        self._working_days = to_days(working_days, "working_days")
        self._by_weekday = _types_by_weekday(days)
        if len(both := np.intersect1d(self._holidays, self._working_days)):
            raise InputError(f"working_days: {iso_dates(both)[0]} is also given as a holiday")

    def day_types(self, dates: Dates | Ints) -> Ints:
        """Return the day type of each date, which may be given in days since 1970."""
        days = _as_days(dates)
        usual = self._by_weekday[weekdays(days)]
        is_off = usual >= SATURDAY
        if self.country is not None and not self._has_own_weekend:
            is_off = np.isin(days, self._years(days).days_off)
        is_off = is_off & ~np.isin(days, self._working_days)
        types = np.where(is_off == (usual >= SATURDAY), usual, np.where(is_off, SUNDAY, MIDWEEK))
        return np.where(self.is_holiday(days), SUNDAY, types)

    def is_working_day(self, dates: Dates | Ints) -> Bools:
        """Return whether each date is worked."""
        return self.day_types(dates) < SATURDAY

    def is_holiday(self, dates: Dates | Ints) -> Bools:
        """Return whether each date is a holiday, public or given."""
        days = _as_days(dates)
        is_listed = np.isin(days, np.append(self._holidays, self._years(days).holidays))
        return is_listed & ~np.isin(days, self._working_days)

    def week_slots(self, time_s: Ints | Floats, timezone: str) -> Ints:
        """Return each moment's slot of the week: its day type, then its local time of day."""
        day, second = np.divmod(local_seconds(time_s, timezone), DAY_S)
        types = self.day_types(np.arange(day.min(), day.max() + 1))[day - day.min()]
        return (types * DAY_SLOTS + second // SLOT_S).astype(np.int16)

    def amended(self, *, holidays: Dates = (), public_holidays: bool = True) -> "Calendar":
        """Return this calendar with further holidays, and perhaps without the public ones."""
        added = to_days(holidays, "holidays")
        return Calendar(
            self.country if public_holidays else None,
            weekend=self.weekend,
            holidays=iso_dates(np.union1d(self._holidays, added)),
            working_days=iso_dates(np.setdiff1d(self._working_days, added)),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments that make this calendar, as plain data."""
        dates = {
            "holidays": iso_dates(self._holidays),
            "working_days": iso_dates(self._working_days),
        }
        return {"country": self.country, "weekend": list(self.weekend)} | dates

    def _years(self, days: Ints) -> _Year:
        if self.country is None or not days.size:
            return _Year(days.ravel()[:0], days.ravel()[:0])
        first, last = (np.datetime64(int(day), "D").item().year for day in (days.min(), days.max()))
        found = [_year(self.country, year) for year in range(first, last + 1)]
        return _Year._make(map(np.concatenate, zip(*found, strict=True)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calendar) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.country, self.weekend))

    def __str__(self) -> str:
        words = [f"weekend {' and '.join(self.weekend)}"]
        words.append(f"public holidays of {self.country}" if self.country else "no country")
        given = {"holiday": len(self._holidays), "working day": len(self._working_days)}
        words += [f"{n} {kind}{'s' * (n > 1)} given" for kind, n in given.items() if n]
        return ", ".join(words)

    def __repr__(self) -> str:
        return f"<Calendar: {self}>"


def calendar_at(lon: float, lat: float, timezone: str = "UTC") -> Calendar:
    """Return the calendar of a position. It has no country where no holidays are known."""
    from holidays import list_supported_countries

    from geoengine.conditions.country import country_at

    country = country_at(lon, lat, timezone)
    return Calendar(country if str(country)[:2] in list_supported_countries() else None)


def weekdays(days: Ints) -> Ints:
    """Return the day of the week of days since 1970. Monday is 0."""
    return (days + _THURSDAY) % 7


def weekday_numbers(names: Iterable[str] | str, option: str) -> list[int]:
    """Return days such as "Fri,Sat" or ``["friday"]`` as numbers. Monday is 0."""
    numbers = []
    for name in names.split(",") if isinstance(names, str) else names:
        start = str(name).strip().lower()
        found = [
            day for day, full in enumerate(_NAMES) if len(start) > 1 and full.startswith(start)
        ]
        if not found:
            raise InputError(f"{option}: expected days such as Fri and Sat, not {name!r:.60}")
        numbers += found
    return numbers


def to_days(dates: Dates | None, option: str, timezone: str | None = None) -> Ints:
    """Return no date, one or several as days since 1970. A time has its date in `timezone`."""
    listed = [dates] if isinstance(dates, str | date) else () if dates is None else dates
    zones = ((each, timezone or str(getattr(each, "tzinfo", None) or "UTC")) for each in listed)
    local = [to_moment(each, zone, name=option).date() for each, zone in zones]
    return np.array(local, "M8[D]").astype(np.int64)


def iso_dates(days: Ints) -> list[str]:
    """Return the distinct dates among days since 1970, in order, as text."""
    return np.unique(days).astype("M8[D]").astype(str).tolist()


def _as_days(dates: Any) -> Ints:
    is_numbers = isinstance(dates, np.ndarray) and dates.dtype.kind == "i"
    return dates if is_numbers else to_days(dates, "dates")


def _types_by_weekday(weekend: list[int]) -> Ints:
    """Spread the working days over types 0 to 4, starting after the last day of the weekend."""
    last = max(
        weekend, key=lambda day: ((day + 1) % 7 not in weekend, (day - 1) % 7 in weekend, day)
    )
    worked = [day % 7 for day in range(last + 1, last + 7) if day % 7 not in weekend]
    types = np.full(7, SATURDAY)
    types[worked], types[last] = np.linspace(0, 4, len(worked)).round(), SUNDAY
    return types


def _public(country: str, years: Iterable[int]) -> Any:
    import holidays

    code, _, region = country.partition("-")
    try:
        return holidays.country_holidays(code, subdiv=region or None, years=years)
    except NotImplementedError:
        raise InputError(
            f"country: no holidays are known for {country!r:.40}; give a code such as FI or GB-SCT"
        ) from None


@lru_cache(maxsize=256)
def _year(country: str, year: int) -> _Year:
    public = _public(country, [year])
    dates = np.arange(f"{year}", f"{year + 1}", dtype="M8[D]")
    is_off = [not public.is_working_day(each) for each in dates.tolist()]
    return _Year(np.array([*public], "M8[D]").astype(np.int64), dates[is_off].astype(np.int64))
