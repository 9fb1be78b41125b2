"""Time zones: columns of wall-clock times to and from UTC nanoseconds, as kernels see them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geoengine.errors import InputError
from geoengine.tables.moment import zone
from geoengine.tables.options import RepeatedHour
from geoengine.tables.periods import ends_at_clock_changes
from geoengine.tables.publishers import STANDARD_TIME

if TYPE_CHECKING:
    from geoengine.tables.table import Table

NAT = np.iinfo(np.int64).min
NO_ZONE = "none stated, so the network's local time"

_MINUTE_NS = 60 * 10**9
_NEIGHBOUR_NS = 15 * _MINUTE_NS  # a time this close to a repeated hour tells which side it is on


def to_utc_ns(
    values: Any,
    timezone: str,
    *,
    name: str,
    groups: ArrayLike | None = None,
    repeated_hour: RepeatedHour | None = None,
) -> NDArray[np.int64]:
    """Return times as nanoseconds since 1970 in UTC, with `NAT` for a missing one.

    Parameters
    ----------
    values
        Datetimes, or text and epoch numbers as a file would hold them.
    timezone
        The zone of times that have none.
    name
        What messages call the values.
    groups
        The vehicle or gauge of each row. A local time that occurs twice, as the clocks go back,
        is settled by the order of its own group's rows.
    repeated_hour
        What such a time is where the order does not settle it: an error, unless given.
    """
    times = getattr(values, "array", values)
    if getattr(getattr(times, "dtype", None), "kind", None) != "M" or not hasattr(times, "asi8"):
        times = _as_datetimes(values, timezone, name)
    stamps = _nanoseconds(times)
    if times.tz is not None:
        return stamps

    wall = pd.DatetimeIndex(stamps.view("M8[ns]"))
    utc = wall.tz_localize(zone(timezone), ambiguous="NaT", nonexistent="NaT").asi8
    doubtful = np.flatnonzero((utc == NAT) & (stamps != NAT))
    if len(doubtful):
        utc = utc.copy()
        utc[doubtful] = _clock_changes(wall, doubtful, timezone, name, groups, repeated_hour)
    return utc


def from_utc_ns(array: ArrayLike, timezone: str) -> pd.DatetimeIndex:
    """Return UTC nanoseconds as zone-aware times in `timezone`."""
    stamps = np.asarray(array, np.int64)
    return pd.DatetimeIndex(stamps, dtype=pd.DatetimeTZDtype("ns", zone(timezone)))


def with_zone(
    table: "Table", times: pd.Series, groups: ArrayLike | None = None, *, ends: bool = False
) -> pd.Series:
    """Give a table's times the zone that it states, or else that of the timezone option, if any.

    `groups` is as for `to_utc_ns`. `ends` says that each time ends a period.
    """
    option, (stated, source) = table.options.get("timezone"), table.zone
    if times.dt.tz is not None:
        table.report.add("timezone", "as each time states")
        return times.dt.tz_convert(zone(option)) if option else times
    if stated is None and not option:
        table.report.add("timezone", *[NO_ZONE] * bool(times.count()))
        return times
    if stated is None or isinstance(stated, str):
        rows_by_zone = {stated: slice(None)}
    else:
        rows_by_zone = times.groupby(stated.to_numpy()).indices
    owners = np.zeros(len(times)) if groups is None else pd.Series(groups).array
    utc, named = np.empty(len(times), np.int64), "UTC"
    for own, rows in rows_by_zone.items():
        wall, named = _in_named_zone(table, times.iloc[rows], own or option)
        table.report.add(
            "timezone", f"{own} ({source})" if own else f"{option} (the timezone option)"
        )
        wall = ends_at_clock_changes(wall, named, owners[rows]) if ends else wall
        repeated = table.options.get("repeated_hour")
        utc[rows] = to_utc_ns(
            wall, named, name=table.name, groups=owners[rows], repeated_hour=repeated
        )
    shown = option or (named if len(rows_by_zone) == 1 else "UTC")
    return pd.Series(from_utc_ns(utc, shown).as_unit(times.dt.unit), index=times.index)


def from_standard_time(wall: pd.Series, timezone: str) -> pd.Series:
    """Give their zone to the times of a clock that stays on a zone's winter time all year."""
    local = zone(timezone)
    east = {
        year: min(pd.Timestamp(int(year), month, 1, tzinfo=local).utcoffset() for month in (1, 7))
        for year in wall.dt.year.dropna().unique()
    }
    utc = (wall - pd.to_timedelta(wall.dt.year.map(east))).astype(wall.dtype)
    return utc.dt.tz_localize("UTC").dt.tz_convert(local)


def _in_named_zone(table: "Table", wall: pd.Series, stated: str | None) -> tuple[pd.Series, str]:
    """Return times with the IANA name of their zone. An offset or standard time becomes UTC."""
    from geoengine.tables.zones import offset_s

    if stated == STANDARD_TIME and (local := table.options.get("timezone")):
        return from_standard_time(wall, local), "UTC"
    if not stated or stated == STANDARD_TIME:
        table.fail(f"has times in {stated or 'no zone'}; give the timezone option")
    east_s = offset_s(stated)
    return (wall, stated) if east_s is None else (wall - pd.Timedelta(seconds=east_s), "UTC")


def _as_datetimes(values: Any, timezone: str, name: str) -> Any:
    column = values.to_pandas() if hasattr(values, "to_pandas") else pd.Series(values)
    if hasattr(column.array, "asi8") and column.dtype.kind == "M":
        return column.array

    from geoengine.tables.columns import Role
    from geoengine.tables.dates import TimeParser
    from geoengine.tables.files import open_table

    table = open_table(column.to_frame("time"), [Role("time")], {"timezone": timezone}, name=name)
    return TimeParser(table).parse().to_pandas().array


def _nanoseconds(times: Any) -> NDArray[np.int64]:
    """Rescale to nanoseconds. Years that do not fit, which are placeholders, become `NAT`."""
    stamps = times.asi8
    scale = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[times.unit]
    limit = 9 * 10**18 // scale
    return np.where((stamps > -limit) & (stamps < limit), stamps * scale, NAT)


def _clock_changes(
    wall: pd.DatetimeIndex,
    rows: NDArray[np.intp],
    timezone: str,
    name: str,
    groups: ArrayLike | None,
    repeated_hour: RepeatedHour | None,
) -> NDArray[np.int64]:
    """Return the UTC times of `rows`, whose wall-clock times are skipped or repeated."""
    if repeated_hour not in (None, "earlier", "later", "skip"):
        raise InputError(f"repeated_hour: must be earlier, later or skip, not {repeated_hour!r}")
    readings = [
        wall[rows].tz_localize(timezone, ambiguous=np.full(len(rows), dst), nonexistent="NaT").asi8
        for dst in (True, False)
    ]
    earlier, later = np.minimum(*readings), np.maximum(*readings)
    if (earlier == NAT).any() and repeated_hour != "skip":
        raise InputError(
            f"{name}: {wall[rows[earlier == NAT][0]]} does not occur in {timezone}, as the clocks "
            "go forward; give the timezone option: UTC, another zone, or an offset such as UTC-5 "
            "for a clock that keeps standard time all year"
        )

    owners = np.zeros(len(wall), int) if groups is None else pd.factorize(pd.Series(groups))[0]
    stamps = wall.asi8
    near = np.flatnonzero(wall.normalize().isin(wall[rows].normalize()))
    side = np.full(len(wall), -1)
    day_of_owner = pd.Series(near).groupby([owners[near], wall[near].normalize()])
    is_doubtful = np.zeros(len(wall), bool)
    is_doubtful[rows] = True
    for positions in day_of_owner.indices.values():
        own = near[positions]
        if is_doubtful[own].any():
            side[own[is_doubtful[own]]] = _sides(stamps[own], is_doubtful[own])

    unsettled = {"earlier": earlier, "later": later}.get(str(repeated_hour), NAT)
    if repeated_hour is None and (side[rows] < 0).any():
        raise InputError(
            f"{name}: {wall[rows[side[rows] < 0][0]]} occurs twice in {timezone}, as the clocks go "
            "back, and the rows around it do not say which is meant; write the UTC offset, or "
            "read it with the options timezone and repeated_hour (earlier, later or skip)"
        )
    return np.select([side[rows] == 0, side[rows] == 1], [earlier, later], unsettled)


def _sides(stamps: NDArray[np.int64], doubtful: NDArray[np.bool_]) -> NDArray[np.int64] | int:
    """Say if each doubtful time of one vehicle's day is the first (0), second (1) or unknown."""
    inside, outside = stamps[doubtful], stamps[~doubtful]
    if (np.diff(outside) < 0).any() or (
        len(outside) and np.ptp(np.flatnonzero(doubtful)) >= len(inside)
    ):
        return -1  # the rows are not in order of time
    steps = np.diff(inside)
    hourly = len(inside) == 2 and not (np.diff(np.unique(stamps)) < 60 * _MINUTE_NS).any()
    rewinds = np.flatnonzero(steps <= 0 if hourly else steps < 0)
    if len(rewinds) == 1 and (hourly or steps[rewinds[0]] < -_NEIGHBOUR_NS):
        return (np.arange(len(inside)) > rewinds[0]).astype(np.int64)
    leads_in = ((outside < inside[0]) & (outside > inside[0] - _NEIGHBOUR_NS)).any()
    leads_out = ((outside > inside[-1]) & (outside < inside[-1] + _NEIGHBOUR_NS)).any()
    return -1 if len(rewinds) or leads_in == leads_out else int(leads_out)
