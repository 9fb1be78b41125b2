"""Fault detection by range, spike and run-length tests. A faulty reading becomes missing."""

import numpy as np

from geoengine.conditions.slots import DAY_S
from geoengine.detectors.panel import Clock, Panel
from geoengine.jit import Bools, Floats

FLAGS = ("", "missing", "impossible", "stuck", "clock change", "not observed")
VALID, MISSING, IMPOSSIBLE, STUCK, CLOCK_CHANGE, NOT_OBSERVED = range(len(FLAGS))

_MOST_FLOW_PER_HOUR = 60_000  # over twenty full lanes
HIGHEST = {"speed_kph": 250.0, "occupancy": 1.0}
_ERROR_CODES = (255, 999, 9999, 32767, 65535, 99999)
_SPIKE = 10  # times a detector's own 99th percentile
_STUCK_AFTER_S = {"flow": 2 * 3600, "speed_kph": 6 * 3600, "occupancy": 6 * 3600}
_FEWEST_REPEATS = 6
_CHANCE = 1e-9  # of a run, at the detector's own rate of repeats, below which it is a fault
_MISSED_VEHICLES = 200  # that would usually pass, for a run of zeros to be a fault
_DEAD_AFTER_S = 3 * DAY_S


def flag_faults(panel: Panel, local_zone: str | None) -> Panel:
    """Blank the faulty values of a new panel in place, and return it with each cell's flag.

    `local_zone` is where the detectors stand, if that is known.
    """
    values, flags, clock = panel.values, panel.flags, panel.clock

    def blank(names: list[str], faulty: Bools, flag: int) -> None:
        flags[faulty] = flag
        for name in names:
            values[name][faulty] = np.nan

    observed = values.pop("pct_observed", None)
    blanks = [np.isnan(each) for each in values.values()]
    flags[np.all(blanks, axis=0)] = MISSING
    for each in blanks:  # what a detector never measures is not missing
        flags[each & ~each.all(0)] = MISSING
    if observed is not None:
        blank(list(values), observed == 0, NOT_OBSERVED)
    for name, each in values.items():
        blank([name], _impossible(name, each, clock), IMPOSSIBLE)
    if "speed_kph" in values and "flow" in values:  # no vehicle, so no speed: 0 is a placeholder
        values["speed_kph"][(values["flow"] == 0) & (values["speed_kph"] == 0)] = np.nan
        flags[(values["flow"] == 0) & (flags == MISSING)] = VALID
    if "flow" in values and local_zone:
        blank(list(values), _false_zeros(values["flow"], clock, local_zone), CLOCK_CHANGE)
    for name, each in values.items():
        stuck = np.column_stack([_stuck(name, series, clock) for series in each.T])
        blank(list(values) if name == "flow" else [name], stuck, STUCK)
    return panel


def _impossible(name: str, values: Floats, clock: Clock) -> Bools:
    if name != "flow":
        return (values < 0) | (values > HIGHEST[name])
    some = np.sort(np.nan_to_num(values[:: 1 + len(values) // 2000], nan=-np.inf), axis=0)
    known = np.isfinite(some).sum(0)
    high = some[len(some) - 1 - known // 100, np.arange(some.shape[1])].clip(0)
    # Some operators give hourly rates without saying so, so a detector's habit raises the limit.
    most = np.maximum(
        _MOST_FLOW_PER_HOUR * clock.period_s / 3600, np.where(known > 99, 3 * high, 0)
    )
    is_code = (values > 2 * high + 20) & np.isin(values, _ERROR_CODES)
    return (values < 0) | (values > most) | is_code | (values > _SPIKE * high + 500)


def _false_zeros(flow: Floats, clock: Clock, zone: str) -> Bools:
    """Find zeros in the hour that the clocks skip, allowing for slots labelled by their end."""
    if clock.timezone:
        offsets_s = clock.times.tz_localize(None).as_unit("s").asi8 - clock.times.as_unit("s").asi8
        skipped, before = np.zeros(clock.count, bool), np.append(np.diff(offsets_s) > 0, False)
    else:
        earlier = np.ones(clock.count, bool)
        skipped = clock.times.tz_localize(zone, ambiguous=earlier, nonexistent="NaT").isna()
        before = np.append(skipped[1:] & ~skipped[:-1], False)
    false = (flow == 0) & skipped[:, None]
    for row in np.flatnonzero(before):
        false[row] = (flow[row] == 0) & ((flow[row] == 0).sum() > (flow[row] > 0).sum())
    return false


def _stuck(name: str, series: Floats, clock: Clock) -> Bools:
    """Find runs of one value that are too long for this detector to have made by chance."""
    stuck, rows = np.zeros(len(series), bool), np.flatnonzero(~np.isnan(series))
    known = series[rows]
    first = np.flatnonzero(np.append(True, known[1:] != known[:-1])[: len(known)])
    length = np.diff(first, append=len(known))
    is_long = length >= max(_FEWEST_REPEATS, _STUCK_AFTER_S[name] / clock.period_s)
    if not is_long.any():
        return stuck
    value, others = known[first], length[~is_long & (known[first] != 0)]
    repeat_rate = ((others - 1).sum() + 1) / (others.sum() + 2)
    if name == "flow":  # small counts repeat more often
        repeat_rate = np.maximum(repeat_rate, 0.4 / np.sqrt(np.maximum(value, 1)))
    is_fault = (value != 0) & ((length - 1) * np.log(repeat_rate) < np.log(_CHANCE))
    if name == "flow":
        slot, sound = clock.slot[rows], np.repeat(~is_long, length)
        usual = np.bincount(slot, known * sound) / np.maximum(np.bincount(slot, sound), 1)
        days_seen = np.bincount(slot, sound) / np.maximum(np.bincount(slot), 1)
        missed = np.add.reduceat(np.where(days_seen >= 0.5, usual, 0)[slot], first)
        is_fault |= (value == 0) & (missed > _MISSED_VEHICLES)
    is_fault |= (value == 0) & (length * clock.period_s >= _DEAD_AFTER_S)
    stuck[rows] = np.repeat(is_long & is_fault, length)
    return stuck
