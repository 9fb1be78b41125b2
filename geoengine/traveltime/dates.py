"""Dates as days since 1970: those that a user names, and a country's public holidays."""

from datetime import date
from importlib.resources import files
from typing import Any

import holidays
import numpy as np

from geoengine.jit import Ints
from geoengine.tables.moment import to_moment

_YEARS_AHEAD = 20


def to_days(dates: Any, timezone: str, name: str) -> Ints:
    """Return no date, one or several as days since 1970."""
    dates = [dates] if isinstance(dates, str | date) else () if dates is None else dates
    local = [to_moment(each, timezone, name=name).date() for each in dates]
    return np.unique(np.array(local, "M8[D]").astype(np.int64))


def public_holidays(timezone: str, first_day: int, last_day: int) -> Ints:
    """Return the nationwide holidays of a time zone's country, and those of the next 20 years.

    There are none for a zone such as UTC, or a country that the holidays package does not know.
    """
    table = files("tzdata").joinpath("zoneinfo", "zone.tab").read_text(encoding="utf-8")
    rows = (line.split("\t") for line in table.splitlines() if not line.startswith("#"))
    country = next((row[0] for row in rows if row[2] == timezone), "")
    first, last = (np.datetime64(day, "D").item().year for day in (first_day, last_day))
    try:
        dates = holidays.country_holidays(country, years=range(first, last + _YEARS_AHEAD + 1))
    except NotImplementedError:
        return np.zeros(0, np.int64)
    return np.array(sorted(dates), "M8[D]").astype(np.int64)
