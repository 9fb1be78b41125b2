"""Shifts and time windows as seconds since 1970, from dates and from times of day."""

import math
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.tables.moment import to_moment
from geoengine.tables.zones import offset_s

Row = dict[Any, Any]

_DAY = timedelta(days=1)
_LONGEST_NIGHT_S = 16 * 3600  # 22:00 to 06:00 runs past midnight, and 11:00 to 09:00 is a slip


def shifts_and_windows(
    vehicles: pd.DataFrame, stops: pd.DataFrame, day: object, zone: str
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the vehicles' starts and ends, and the stops' earliest and latest times.

    A time of day is on its row's date, or else on `day`, or else on the one day that the tables
    name. A window that only a night shift can meet is on the day after. Blanks are infinite.
    """
    vehicle_rows, stop_rows = _rows(vehicles, "start", "end"), _rows(stops, "earliest", "latest")
    days = {_own_day(row, zone) for row in vehicle_rows} - {None}
    usual = None if day is None else to_moment(day, zone, name="day").date()
    if usual and days and usual not in days:
        raise InputError(f"day: is {usual}, but no vehicle starts on that day")
    days = days or {_own_day(row, zone) for row in stop_rows} - {None}
    usual = usual or (days.pop() if len(days) == 1 else None)

    shifts = []
    for row in vehicle_rows:
        if "opens" not in row:
            raise InputError(f"vehicle {row['id']!r}: has no start")
        shifts.append(_period(row, usual, zone, f"vehicle {row['id']!r}"))
    start_s, end_s = np.array(shifts).T
    night_end_s = np.where(np.isfinite(end_s), end_s, start_s + _LONGEST_NIGHT_S / 2)
    windows = []
    for row in stop_rows:
        window = _period(row, usual, zone, name := f"stop {row['id']!r}")
        if usual and not ((window[0] <= end_s) & (window[1] >= start_s)).any():
            after = _period(row, usual + _DAY, zone, name)
            is_met = (
                (after[0] <= night_end_s)
                & (after[1] >= start_s)
                & (after[1] - start_s < _LONGEST_NIGHT_S)
            )
            window = after if is_met.any() else window
        windows.append(window)
    earliest_s, latest_s = np.array(windows).T
    return start_s, end_s, earliest_s, latest_s


def _rows(table: pd.DataFrame, first: str, last: str) -> list[Row]:
    """Return each row's id, and those that it has of opens, closes, date and timezone."""
    names = {"id": "id", first: "opens", last: "closes", "date": "date", "timezone": "timezone"}
    rows = table[[name for name in names if name in table]].to_dict("records")
    return [{names[k]: v for k, v in row.items() if k == "id" or pd.notna(v)} for row in rows]


def _own_day(row: Row, zone: str) -> date | None:
    dated = [row[key] for key in ("opens", "date", "closes") if isinstance(row.get(key), datetime)]
    return to_moment(dated[0], zone, name=str(row["id"])).date() if dated else None


def _period(row: Row, usual: date | None, zone: str, name: str) -> tuple[float, float]:
    day = _own_day(row, zone) or usual

    def seconds(value: datetime | time, days_on: int = 0) -> float:
        if isinstance(value, datetime):
            return to_moment(value, zone, name=name).timestamp()
        if day is None:
            raise InputError(f"{name}: has a time of day and no date; give the day option")
        wall, own = datetime.combine(day + days_on * _DAY, value), row.get("timezone", zone)
        east_s = offset_s(own)
        return to_moment(wall, own if east_s is None else "UTC", name=name).timestamp() - (
            east_s or 0
        )

    # A date with no times means any time on that day.
    opens, closes = row.get("opens", "date" in row and time.min), row.get("closes")
    if "date" in row and not {"opens", "closes"} & row.keys():
        closes = time(23, 59, 59)
    first_s = seconds(opens) if opens else -math.inf
    last_s = seconds(closes) if closes else math.inf
    if (
        last_s < first_s
        and isinstance(closes, time)
        and seconds(closes, 1) - first_s <= _LONGEST_NIGHT_S
    ):
        last_s = seconds(closes, 1)
    if last_s < first_s:
        raise InputError(f"{name}: ends at {closes}, before it starts at {opens}")
    return first_s, last_s
