"""Time windows and time-of-day binning, by the local clock."""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import polars as pl

from geoengine.conditions.calendar import WEEKDAYS, Calendar, weekday_numbers
from geoengine.errors import InputError
from geoengine.jit import Ints
from geoengine.planner.places import number
from geoengine.tables.moment import to_moment

Period = str | timedelta | None
Fold = Literal["day", "week"] | None

HOLIDAY = "Holiday"
_UNIT_MIN = {"min": 1, "h": 60, "d": 1440}
_DAY_MIN = 1440

TIME = pl.col("time")  # zone-aware and local, in every table that is sorted into periods
_MINUTE = TIME.dt.hour().cast(pl.Int32) * 60 + TIME.dt.minute()


def period_keys(period: Period, fold: Fold, calendar: Calendar) -> dict[str, pl.Expr]:
    """Return the columns that name a moment's period.

    That is ``period_start``, or when folded ``time_of_day``, with ``weekday`` for a week, in
    which holidays stand apart.
    """
    if fold not in (None, "day", "week"):
        raise InputError(f"fold: expected day or week, not {fold!r:.60}")
    if period is None:
        if fold is not None:
            raise InputError('fold: needs a period, such as period="1h"')
        return {}
    minutes = _minutes(period)
    if fold is None:
        return {"period_start": TIME.dt.truncate("1d" if minutes == _DAY_MIN else f"{minutes}m")}
    clock = [f"{at // 60:02}:{at % 60:02}" for at in range(0, _DAY_MIN, minutes)]
    keys = {"time_of_day": _labelled(_MINUTE // minutes, clock)}
    if fold == "week":
        day = pl.when(by_date(calendar.is_holiday)).then(7).otherwise(TIME.dt.weekday() - 1)
        keys["weekday"] = _labelled(day, [*WEEKDAYS, HOLIDAY])
    return keys


def window(
    timezone: str, calendar: Calendar, since: Any, until: Any, days: Any, hours: Any
) -> tuple[pl.Expr, str]:
    """Return whether a moment is selected, and the days and hours in words."""
    is_selected, words = TIME.is_not_null(), []
    if since is not None:
        is_selected &= TIME.dt.epoch("us") >= _microseconds(since, timezone, "since")
    if until is not None:
        is_selected &= TIME.dt.epoch("us") < _microseconds(until, timezone, "until")
    if days is not None:
        given = [days] if isinstance(days, str) or not isinstance(days, Iterable) else list(days)
        is_selected &= pl.any_horizontal(False, *(_is_day(each, calendar) for each in given))
        words += given
    if hours is not None:
        if not (isinstance(hours, tuple | list) and len(hours) == 2) or hours[0] == hours[1]:
            raise InputError(
                f"hours: expected a start and an end, such as (7, 9), not {hours!r:.60}"
            )
        start, end = (round(60 * number(each, "hours", 0, 24)) for each in hours)
        after, before = _MINUTE.ge(start), _MINUTE.lt(end)
        is_selected &= (after & before) if start < end else (after | before)
        words.append(f"{start // 60:02}:{start % 60:02} to {end // 60:02}:{end % 60:02}")
    return is_selected, "".join(f", {word}" for word in words)


def by_date(look_up: Callable[[Ints], np.ndarray]) -> pl.Expr:
    """Return what a method of a `Calendar` says of each moment's local date."""

    def each(dates: pl.Series) -> pl.Series:
        days = dates.drop_nulls().unique()
        return dates.replace_strict(days, look_up(days.to_numpy()), default=None, return_dtype=kind)

    kind = pl.Series(look_up(np.zeros(0, np.int64))).dtype
    return TIME.dt.date().cast(pl.Int64).map_batches(each, kind, is_elementwise=True)


def _minutes(period: object) -> int:
    minutes = period / timedelta(minutes=1) if isinstance(period, timedelta) else 0.0
    if written := re.fullmatch(r"(\d*)\s*(min|h|d)", str(period).lower()):
        minutes = int(written[1] or 1) * _UNIT_MIN[written[2]]
    if minutes < 1 or minutes % 1 or _DAY_MIN % minutes:
        raise InputError(
            f'period: expected a length that divides a day, such as "15min", "1h" or "1d", '
            f"not {period!r:.60}"
        )
    return int(minutes)


def _labelled(index: pl.Expr, labels: Iterable[str]) -> pl.Expr:
    texts = list(labels)
    return index.replace_strict(dict(enumerate(texts)), return_dtype=pl.Enum(texts))


def _is_day(given: object, calendar: Calendar) -> pl.Expr:
    name = str(given).strip().lower()
    if name in ("weekdays", "weekends"):
        return by_date(calendar.is_working_day) == (name == "weekdays")
    if name in ("holiday", "holidays"):
        return by_date(calendar.is_holiday)
    try:
        return (TIME.dt.weekday() - 1).is_in(weekday_numbers(name, "days"))
    except InputError:
        raise InputError(
            f"days: expected weekdays, weekends, holidays or names such as Mon, not {given!r:.60}"
        ) from None


def _microseconds(moment: Any, timezone: str, name: str) -> int:
    return round(to_moment(moment, timezone, name=name).timestamp() * 1e6)
