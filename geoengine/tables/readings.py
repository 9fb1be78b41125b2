"""Detector readings in any of three layouts, as one long table in standard units."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from geoengine.errors import InputError
from geoengine.jit import Ints
from geoengine.tables.columns import Column, Role, missing_column, plain
from geoengine.tables.dates import TimeReader, time_columns
from geoengine.tables.numbers import is_missing, parse_flags, parse_numbers
from geoengine.tables.result import with_zone
from geoengine.tables.roles import SPEED_UNITS, TIME
from geoengine.tables.table import Table

QUANTITIES = ("flow", "speed_kph", "occupancy")
STATES = ("free", "slow", "congested")

_HOURLY = 3600.0  # as the size of a unit of flow: it is a rate over this many seconds
_FLOW_UNITS = {
    **dict.fromkeys(("veh", "vehicles", "veh/period", "辆"), 1.0),
    **{f"veh/{minutes}min": 60.0 * minutes for minutes in (5, 10, 15, 30)},
    **dict.fromkeys(("veh/h", "veh/hr", "veh/hour", "vph", "per_hour", "horaire"), _HOURLY),
    "veh/min": 60.0,
}
_SHARES = {"%": 0.01, "percent": 0.01, "pct": 0.01, "share": 1.0, "fraction": 1.0}
READINGS = (
    TIME[0]._replace(usual=f"{TIME[0].usual} date_et_heure_de_comptage start_time interval_start"),
    *TIME[1:],
    Role(
        "flow",
        "volume total_flow total_volume traffic_volume traffic_flow vehicle_count débit intensity "
        "流量 交通量 车流量",
        "count counts vehicles vol q",
        _FLOW_UNITS,
    ),
    Role(
        "speed_kph",
        "speed avg_speed average_speed mean_speed vitesse geschwindigkeit 速度 车速 平均速度",
        "spd v",
        SPEED_UNITS,
    ),
    Role(
        "occupancy", "occupancy occ avg_occupancy taux_d'occupation 占有率 时间占有率", "", _SHARES
    ),
    Role("state", "traffic_state etat_trafic 交通状态 状态"),
    Role("pct_observed", "percent_observed observed_pct"),
)
_STATE_WORDS = {
    "free": "free free_flow fluid fluide 畅通 通畅",
    "slow": "slow dense heavy pré-saturé 缓行",
    "congested": "congested jammed saturé bloqué 拥堵 拥挤",
    "": "unknown inconnu indéterminé 未知",
}
_SLOT = re.compile(r"(?P<stem>[^\d:]*)(?P<number>\d{1,4})(:(?P<minute>\d\d).*)?")
_FEWEST_SLOTS = 12
_TOTALS = ("total", "sum", "mean", "average", "合计", "总计")  # columns of a wide table


class Layout(NamedTuple):
    """The options of `read_detectors` that say how to understand the cells."""

    quantity: str | None
    start: Any
    period: Any
    states: Mapping[str, str] | None


def parse_readings(
    table: Table,
    rows: pl.DataFrame,
    found: Mapping[str, Column],
    ids: pl.Series | None,
    layout: Layout,
) -> pd.DataFrame:
    """Return detector_id, time and the measured columns, whichever way `rows` are laid out."""
    if not rows.height:
        table.fail("has no readings")
    times, timed_by = _times(table, rows, found, layout)
    is_daily = bool(timed_by) and (times.dt.truncate("1d") == times).all()
    slots = _slot_columns(table.columns) if is_daily else {}
    is_long = not slots and any(name in found for name in QUANTITIES)
    if is_long and layout.quantity not in (None, *found):
        raise missing_column(str(layout.quantity), table.columns, table=table.name)
    if is_long:
        names = [layout.quantity] if layout.quantity else QUANTITIES
        names = [name for name in (*names, "pct_observed") if name in found]
        ids = pl.repeat("1", rows.height, eager=True) if ids is None else ids
        columns = [_numbers(table, rows, found[n].name, n).alias(n) for n in names]
        columns = [_without_repairs(table, rows, column) for column in columns]
        if "state" in found:
            columns.append(_states(table, rows, found["state"].name, layout.states))
        frame = pl.DataFrame([ids.alias("detector_id"), times, *columns]).to_pandas()
        sizes = {name: _stated_size(table, name, found[name]) for name in names}
    else:
        if ids is not None and not slots:
            table.fail("has no flow, speed or occupancy column; name one with the columns option")
        cells = list(slots) or [
            n for n in table.columns if n not in timed_by and plain(n) not in _TOTALS
        ]
        quantity = _quantity(table, cells if slots else [], layout.quantity)
        frame = _melted(table, rows, cells, ids, times, slots, quantity)
        sizes = {quantity: _stated_size(table, quantity, None)}
    if layout.states and "state" not in frame:
        table.fail("has no state column for the states option")
    if table.options.get("timezone"):
        frame = _without_skipped_slots(frame, table) if slots else frame
        frame["time"] = with_zone(table, frame["time"], frame["detector_id"])
    return frame.assign(**{n: _in_standard_units(table, frame, n, s) for n, s in sizes.items()})


def to_period_s(period: Any, name: str = "period") -> int:
    """Return a length of time, given as a timedelta or as text such as "15min", in seconds."""
    try:
        if isinstance(period, int | float) or str(period).isdigit():
            raise ValueError
        seconds = pd.Timedelta(period).total_seconds()
        if not (1 <= seconds <= 86_400 and seconds == int(seconds)):
            raise ValueError
    except (ValueError, TypeError):
        raise InputError(f"{name}: expected 1s to 24h, such as '15min', not {period!r}") from None
    return int(seconds)


def usual_step_s(times_s: Ints, detector: Ints) -> int | None:
    """Return the commonest step between one detector's readings; None if none has two."""
    some = np.flatnonzero(detector % (1 + len(detector) // 500_000) == 0)
    order = some[np.lexsort((times_s[some], detector[some]))]
    steps_s = np.diff(times_s[order])[np.diff(detector[order]) == 0]
    steps_s = steps_s[steps_s > 0]
    if not len(steps_s):
        return None
    if np.median(steps_s) > 100 and np.mean(steps_s % 30 == 0) < 0.9:  # clocks that jitter
        steps_s = np.maximum(np.rint(steps_s / 60), 1).astype(np.int64) * 60
    lengths_s, counts = np.unique(steps_s, return_counts=True)
    commonest_s = lengths_s[counts.argmax()]
    # Where most readings are missing, a step of two periods can be the commonest by chance.
    divides = (commonest_s % lengths_s == 0) & (counts >= counts.max() / 2)
    return int(lengths_s[divides][0])


def as_share(occupancy: pd.Series) -> pd.Series:
    """Return occupancy from 0 to 1. It is a percentage if more than a stray few are over 1."""
    is_percent = occupancy.between(1, 100, inclusive="right").sum() > 0.01 * (occupancy > 0).sum()
    return occupancy / 100 if is_percent else occupancy


def _numbers(table: Table, rows: pl.DataFrame, column: str, quantity: str) -> pl.Series:
    """Parse a column. Among whole counts, 1.036 may well be a thousand and thirty-six."""
    text = rows[column]
    if quantity == "flow" and text.dtype == pl.String and not table.options.get("decimal"):
        dotted = text.str.contains(".", literal=True)
        if dotted.any() and text.filter(dotted).str.contains(r"^[1-9]\d?\.\d{3}$").all():
            why = "may have a decimal point or a thousands point; say which with the decimal option"
            table.refuse(rows, column, dotted, why)
    return parse_numbers(table, rows, column, small=quantity != "flow")


def _without_repairs(table: Table, rows: pl.DataFrame, values: pl.Series) -> pl.Series:
    """Blank what an earlier repair filled in. It was never measured, and it saw its own future."""
    mark = f"{values.name}_repaired"
    if mark not in table.columns:
        return values
    return values.set(parse_flags(table, rows, mark).fill_null(False), None)


def _times(
    table: Table, rows: pl.DataFrame, found: Mapping[str, Column], layout: Layout
) -> tuple[pl.Series, list[str]]:
    """Return each row's time, and the columns that gave it."""
    is_timed = any(role.name in found for role in TIME)
    first = table.columns[0]
    if not is_timed and rows[first].head(9).cast(pl.String).str.contains(r"\d[-/]\d.*\d").all():
        found, is_timed = {"time": Column(first)}, True  # an index that was saved with no name
    if is_timed:
        if layout.start is not None or layout.period is not None:
            table.fail("has times of its own, so the start and period options do not apply")
        used = time_columns(table, rows, found)
        times = TimeReader(table, used, rows).parse(rows)
        table.refuse(rows, used[0], times.is_null(), "is not a time")
        return times, used + [found[role.name].name for role in TIME if role.name in found]
    if layout.start is None or layout.period is None:
        table.fail(
            "has no time column; name it with the columns option, or give the start and period "
            "options if its rows are evenly spaced"
        )
    step = pd.Timedelta(seconds=to_period_s(layout.period))
    try:
        times = pd.date_range(layout.start, periods=rows.height, freq=step)
    except (ValueError, TypeError):
        raise InputError(f"start: {layout.start!r} is not a date and time") from None
    return pl.Series("time", times.tz_convert("UTC") if times.tz else times), []


def _slot_columns(names: list[str]) -> dict[str, int]:
    """Return the second of the day at which each of a run of columns such as V00 or 0:15 starts."""
    runs: dict[str, dict[str, re.Match[str]]] = {}
    for name in names:
        if parts := _SLOT.fullmatch(name):
            runs.setdefault(parts["stem"].lower(), {})[name] = parts
    run = max(runs.values(), key=len, default={})
    if len(run) < _FEWEST_SLOTS:
        return {}
    if all(parts["minute"] for parts in run.values()):
        starts_s = {n: 3600 * int(p["number"]) + 60 * int(p["minute"]) for n, p in run.items()}
        ends_the_day = max(starts_s.values()) == 86_400  # then each label ends its slot
        return {n: s - ends_the_day * min(starts_s.values()) for n, s in starts_s.items()}
    numbers = {name: int(parts["number"]) for name, parts in run.items()}
    first = min(numbers.values())
    if first > 1 or 1440 % len(run) or max(numbers.values()) != first + len(run) - 1:
        return {}
    return {name: (number - first) * 86_400 // len(run) for name, number in numbers.items()}


def _quantity(table: Table, slots: list[str], given: str | None) -> str:
    if given is None and slots and re.fullmatch(r"(v|vol|volume|count|flow)\d+", plain(slots[0])):
        return "flow"
    if given not in QUANTITIES:
        table.fail(
            "has no flow, speed or occupancy column; name one with the columns option or, if it "
            "has a column per detector or per slot, say what they hold with the quantity option: "
            + ", ".join(QUANTITIES)
        )
    return str(given)


def _melted(
    table: Table,
    rows: pl.DataFrame,
    cells: list[str],
    ids: pl.Series | None,
    times: pl.Series,
    slots: Mapping[str, int],
    quantity: str,
) -> pd.DataFrame:
    """Return a row for each cell, of a wide table or of one with `slots`."""
    cells = [n for n in cells if not (n.startswith("column_") and rows[n].is_null().all())]
    values = np.column_stack([_numbers(table, rows, name, quantity).to_numpy() for name in cells])
    stamps = pd.DatetimeIndex(times.to_pandas())
    if not slots:
        detector, time = (
            np.repeat(cells, rows.height),
            stamps[np.tile(range(len(stamps)), len(cells))],
        )
        return pd.DataFrame({"detector_id": detector, "time": time, quantity: values.T.ravel()})
    offsets = pd.to_timedelta(np.tile(list(slots.values()), rows.height), unit="s")
    detector = np.repeat(["1"] * rows.height if ids is None else ids.to_numpy(), len(cells))
    time = stamps.normalize().repeat(len(cells)) + offsets
    return pd.DataFrame({"detector_id": detector, "time": time, quantity: values.ravel()})


def _without_skipped_slots(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Put a row per day on the clock: it has slots for a skipped hour, and one repeated hour."""
    if frame["time"].dt.tz is not None:
        return frame
    earlier = np.full(len(frame), table.options.get("repeated_hour") != "later")
    times = frame["time"].dt.tz_localize(table.options["timezone"], earlier, nonexistent="NaT")
    return frame.assign(time=times)[times.notna()].reset_index(drop=True)


def _stated_size(table: Table, name: str, column: Column | None) -> float | None:
    """Return the size of the unit that an option or the column's name states, if either does."""
    unit = (table.options.get("units") or {}).get(name)
    if column is not None and name == "occupancy" and unit is None:
        if "%" in column.name:
            return 0.01
        return None if plain(column.name) == name else column.scale
    if column is not None or unit is None:
        return column and column.scale
    units = next(role.units for role in READINGS if role.name == name) or {}
    if unit.lower() not in units:
        table.fail(f"the units of {name} may be {', '.join(units)}, not {unit!r}")
    return units[unit.lower()]


def _in_standard_units(
    table: Table, frame: pd.DataFrame, name: str, size: float | None
) -> pd.Series:
    if name == "occupancy" and size is None:
        return as_share(frame[name])
    if name != "flow" or size in (None, 1.0):
        return frame[name] * (size or 1)
    times_s = frame["time"].dt.as_unit("s").astype("int64").to_numpy()
    period_s = usual_step_s(times_s, pd.factorize(frame["detector_id"])[0])
    if period_s is None:
        table.fail("has one time only, so a rate of flow cannot be turned into a count")
    return frame[name] * period_s / size


def _states(
    table: Table, rows: pl.DataFrame, column: str, given: Mapping[str, str] | None
) -> pl.Series:
    meaning = {plain(w): state for state, words in _STATE_WORDS.items() for w in words.split()}
    for label, state in (given or {}).items():
        if state not in _STATE_WORDS:
            raise InputError(f"states: {label} must be {', '.join(STATES)} or '', not {state!r}")
        meaning[plain(label)] = state
    labels = rows[column].cast(pl.String).str.strip_suffix(".0")
    known = {label: meaning.get(plain(label)) for label in labels.unique().drop_nulls()}
    states = labels.replace_strict(known, default=None, return_dtype=pl.String)
    why = "is not free, slow or congested; say what it means with the states option"
    table.refuse(rows, column, states.is_null() & ~is_missing(labels), why)
    return states.replace("", None).alias("state")
