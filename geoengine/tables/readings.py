"""Detector readings in any of three layouts, as one long table in standard units."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from geoengine.errors import InputError
from geoengine.jit import Ints
from geoengine.tables.columns import plain, unit_in_name
from geoengine.tables.dates import TimeParser
from geoengine.tables.moment import zone
from geoengine.tables.numbers import as_numbers, is_missing, parse_flags, unit_size
from geoengine.tables.roles import DATE_PARTS
from geoengine.tables.table import Table
from geoengine.tables.times import with_zone

QUANTITIES = ("flow", "speed_kph", "occupancy")
STATES = ("free", "slow", "congested")

_STATE_WORDS = {
    "free": "free free_flow fluid fluide 畅通 通畅",
    "slow": "slow dense heavy pré-saturé 缓行",
    "congested": "congested jammed saturé bloqué 拥堵 拥挤",
    "": "unknown inconnu indéterminé 未知",
}
_SLOT = re.compile(r"(?P<stem>[^\d:]*)(?P<number>\d{1,4})(:(?P<minute>\d\d).*)?")
_FEWEST_SLOTS = 12
_TIMING = ("time", *(role.name for role in DATE_PARTS))
_TOTALS = ("total", "sum", "mean", "average", "合计", "总计")  # columns of a wide table


class Layout(NamedTuple):
    """The options of `read_detectors` that say how to understand the cells."""

    quantity: str | None
    start: Any
    period: Any
    states: Mapping[str, str] | None
    label: str | None


def parse_readings(table: Table, ids: pl.Series | None, layout: Layout) -> pd.DataFrame:
    """Return detector_id, time and the measured columns, whichever way the rows are laid out."""
    if not table.rows.height:
        table.fail("has no readings")
    times, label = _times(table, layout)
    is_daily = layout.start is None and (times.dt.truncate("1d") == times).all()
    slots = _slot_columns(table.columns) if is_daily else {}
    names = [name for name in QUANTITIES if name in table and not slots]
    if ids is not None and not (names or slots):
        table.fail("has no flow, speed or occupancy column; name one with the columns option")
    ids = pl.repeat("1", len(times), eager=True) if ids is None else ids
    if names:
        names = [layout.quantity] if layout.quantity else names
        measured = [name for name in (*names, "pct_observed") if name in names or name in table]
        columns = [
            _without_repairs(table, _numbers(table, table.take(n), n).alias(n)) for n in measured
        ]
        if "state" in table:
            columns.append(_states(table, layout.states))
        frame = pl.DataFrame([ids.alias("detector_id"), times, *columns]).to_pandas()
    else:
        names = [_quantity(table, list(slots), layout.quantity)]
        frame = _melted(table, ids, times, slots, names[0])
    if layout.states and "state" not in frame:
        table.fail("has no state column for the states option")
    ends = label == "end"
    table.report.add("notes", f"a time {'ends' if ends else 'starts'} its period")
    if slots and table.options.get("timezone") and table.zone[0] is None:
        frame = _without_skipped_slots(frame, table)
    frame["time"] = with_zone(table, frame["time"], frame["detector_id"], ends=ends)
    if ends:
        frame["time"] -= pd.Timedelta(seconds=_period_s(table, frame))
    for name in names:
        frame[name] *= _unit_factor(table, frame, name)
    return frame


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


def share_scale(occupancy: pd.Series) -> float:
    """Return 0.01 for a percentage, which has more than a stray few over 1, and else 1."""
    is_percent = occupancy.between(1, 100, inclusive="right").sum() > 0.01 * (occupancy > 0).sum()
    return 0.01 if is_percent else 1.0


def _numbers(table: Table, text: pl.Series, quantity: str) -> pl.Series:
    """Parse a column. Among whole counts, 1.036 may well be a thousand and thirty-six."""
    if quantity == "flow" and text.dtype == pl.String and not table.decimal:
        dotted = text.str.contains(".", literal=True)
        if dotted.any() and text.filter(dotted).str.contains(r"^[1-9]\d?\.\d{3}$").all():
            why = "may have a decimal point or a thousands point; say which with the decimal option"
            table.refuse(text, dotted, why)
    return as_numbers(table, text, small=quantity != "flow")


def _without_repairs(table: Table, values: pl.Series) -> pl.Series:
    """Blank what an earlier repair filled in. It was never measured, and it saw its own future."""
    if (mark := f"{values.name}_repaired") not in table.columns:
        return values
    table.use(mark, mark)
    return values.set(parse_flags(table, table.rows[mark]).fill_null(False), None)


def _times(table: Table, layout: Layout) -> tuple[pl.Series, str | None]:
    """Return each row's time, and whether it starts or ends its period."""
    first = table.rows[table.columns[0]]
    is_timed = any(role in table for role in ("time", "date", "year", "month", "day", "hour"))
    if not is_timed and first.head(9).cast(pl.String).str.contains(r"\d[-/]\d.*\d").all():
        table.found["time"], is_timed = [first.name], True  # an index that was saved with no name
    if is_timed:
        if layout.start is not None or layout.period is not None:
            table.fail("has times of its own, so the start and period options do not apply")
        parser = TimeParser(table, in_groups=True)
        times = parser.parse()
        table.refuse(table.rows[parser.columns[0]], times.is_null(), "is not a time")
        return times, parser.label(layout.label)
    if layout.label not in (None, "start", "end"):
        table.fail(f"the label option must be start or end, not {layout.label!r}")
    if layout.start is None or layout.period is None:
        table.fail(
            "has no time column; name it with the columns option, or give the start and period "
            "options if its rows are evenly spaced"
        )
    step = pd.Timedelta(seconds=to_period_s(layout.period))
    try:
        times = pd.date_range(layout.start, periods=table.rows.height, freq=step)
    except (ValueError, TypeError):
        raise InputError(f"start: {layout.start!r} is not a date and time") from None
    return pl.Series("time", times.tz_convert("UTC") if times.tz else times), layout.label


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
    table: Table, ids: pl.Series, times: pl.Series, slots: Mapping[str, int], quantity: str
) -> pd.DataFrame:
    """Return a row for each cell, of a wide table or of one with `slots`."""
    timing = {names[0] for role, names in table.found.items() if role in _TIMING}
    cells = list(slots) or [
        name for name in table.columns if name not in timing and plain(name) not in _TOTALS
    ]
    cells = [n for n in cells if not (n.startswith("column_") and table.rows[n].is_null().all())]
    if not cells:
        table.fail("has no readings")
    table.used.update(cells)
    table.report["columns"][quantity] = f"{len(cells)} columns, {cells[0]} to {cells[-1]}"
    units = {unit_in_name(table.roles[quantity], name) for name in cells}
    if units <= set(table.roles[quantity].units or ()):
        if len(units) > 1:
            table.fail(f"its columns are in different units: {', '.join(sorted(map(str, units)))}")
        table.found[quantity] = cells[:1]
    values = np.column_stack([_numbers(table, table.rows[n], quantity).to_numpy() for n in cells])
    row, cell = np.unravel_index(np.arange(values.size), values.shape, "C" if slots else "F")
    if isinstance(table.zone[0], pl.Series):
        table.zone = table.zone[0][row], table.zone[1]
    time = pd.DatetimeIndex(times.to_pandas())[row]
    if slots:
        time += pd.to_timedelta(list(slots.values()), unit="s")[cell]
    owners = ids.to_numpy()[row] if slots else np.array(cells)[cell]
    return pd.DataFrame({"detector_id": owners, "time": time, quantity: values[row, cell]})


def _without_skipped_slots(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Put a row per day on the clock: it has slots for a skipped hour, and one repeated hour."""
    if frame["time"].dt.tz is not None:
        return frame
    earlier = np.full(len(frame), table.options.get("repeated_hour") != "later")
    times = frame["time"].dt.tz_localize(
        zone(str(table.options["timezone"])), earlier, nonexistent="NaT"
    )
    return frame.assign(time=times)[times.notna()].reset_index(drop=True)


def _unit_factor(table: Table, frame: pd.DataFrame, name: str) -> Any:
    """Return what turns a quantity into its standard unit."""
    size = unit_size(table, name)
    if name == "occupancy":
        if size is None:
            size = share_scale(frame[name])
            table.report["units"][name] = f"{'share' if size == 1 else '%'} (its values)"
        frame.attrs["occupancy_scale"] = float(np.min(np.asarray(size)))
    factor = np.asarray(1.0 if size is None else size)
    if name == "flow" and (factor > 1).any():
        return np.where(factor > 1, _period_s(table, frame) / factor, 1)
    return factor


def _period_s(table: Table, frame: pd.DataFrame) -> int:
    times_s = frame["time"].dt.as_unit("s").astype("int64").to_numpy()
    period_s = usual_step_s(times_s, pd.factorize(frame["detector_id"])[0])
    return period_s or table.fail("has one time only, so the length of its period is unknown")


def _states(table: Table, given: Mapping[str, str] | None) -> pl.Series:
    meaning = {plain(w): state for state, words in _STATE_WORDS.items() for w in words.split()}
    for label, state in (given or {}).items():
        if state not in _STATE_WORDS:
            raise InputError(f"states: {label} must be {', '.join(STATES)} or '', not {state!r}")
        meaning[plain(label)] = state
    labels = table.take("state").cast(pl.String).str.strip_suffix(".0")
    known = {label: meaning.get(plain(label)) for label in labels.unique().drop_nulls()}
    states = labels.replace_strict(known, default=None, return_dtype=pl.String)
    why = "is not free, slow or congested; say what it means with the states option"
    table.refuse(labels, states.is_null() & ~is_missing(labels), why)
    return states.replace("", None).alias("state")
