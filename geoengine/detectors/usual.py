"""The historical average, or *usual* value, by day type and slot, with smoothing and shrinkage."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from geoengine.conditions.calendar import SATURDAY
from geoengine.detectors.panel import Clock
from geoengine.jit import Floats, Ints

_WIDTHS = (0.01, 0.5, 0.8, 1.3, 2.5, 5.0)  # in slots: how much the daily curve is smoothed
_SHRINKAGES = (0.3, 1.0, 4.0)  # days of its own that a day type needs to stand half apart
_WEEKDAY_WIDTH_S = 1800
_TRIAL_DETECTORS = 12
_BLOCK_CELLS = 1_000_000
_MIXED_DAYS, _MIX_RIDGE = 30, 4.0
_GROUPS = 8  # of detectors: each takes the mix that the others show


class _Days(NamedTuple):
    """Readings by day, slot and detector."""

    values: Floats  # 0 where missing
    weight: Floats  # 0 where missing
    day_type: Ints
    period_s: int


def fit_usual(values: Floats, clock: Clock) -> tuple[Floats, Floats]:
    """Return the profile (day type, slot, detector), and each cell's usual value from other days.

    Working days share one curve and days off another, and each day type adds a smooth departure
    of its own. Odd days, such as those of a strike, count for less. Networks train on the second
    result, in which no reading has had a say about itself. A detector with no reading gets NaN.
    """
    day = clock.day - clock.day.min()
    cube = np.full((day.max() + 1, clock.per_day, values.shape[1]), np.nan, np.float32)
    cube[day, clock.slot] = values
    day_type = clock.calendar.day_types(clock.day.min() + np.arange(len(cube)))

    def days_of(columns: slice) -> _Days:
        known = (~np.isnan(cube[..., columns])).astype(np.float32)
        return _Days(np.nan_to_num(cube[..., columns]), known, day_type, clock.period_s)

    trial = days_of(slice(None, None, -(-values.shape[1] // _TRIAL_DETECTORS)))
    width = min(_WIDTHS, key=lambda each: _day_errors(trial, each, _SHRINKAGES[1]).sum())
    shrinkage = min(_SHRINKAGES, key=lambda each: _day_errors(trial, width, each).sum())

    profile, held_out = np.empty((7, *cube.shape[1:]), np.float32), np.empty_like(cube)
    size = max(_BLOCK_CELLS // cube[..., 0].size, 1)
    for columns in (slice(first, first + size) for first in range(0, values.shape[1], size)):
        days = days_of(columns)
        days = days._replace(weight=days.weight * _day_weights(days, width, shrinkage)[:, None])
        profile[..., columns] = _estimate(days, np.arange(7), width, shrinkage, own_day=True)
        held_out[..., columns] = _estimate(days, day_type, width, shrinkage, own_day=False)
    return profile, held_out[day, clock.slot]


def _estimate(
    days: _Days, wanted: Ints, width: float, shrinkage: float, *, own_day: bool
) -> Floats:
    """Return the usual curve for each `wanted` day type, or for each day from the other days."""
    counted = np.ones((len(wanted), 1)) if own_day else 1 - np.eye(len(wanted))
    same_day = wanted[:, None] == days.day_type
    working, worked = wanted[:, None] < SATURDAY, days.day_type < SATURDAY
    similarity = np.select([same_day | (working & worked), working == worked], [1, 0.05], 0.002)
    weighted = days.values * days.weight

    def totals(mix: Floats) -> tuple[Floats, Floats]:
        mix = (mix * counted).astype(np.float32)
        return np.tensordot(mix, weighted, 1), np.tensordot(mix, days.weight, 1)

    def smooth(array: Floats, slots: float) -> Floats:
        return gaussian_filter1d(array, slots, axis=1, mode="wrap", truncate=3)

    total, count = totals(similarity)
    plain, support = total / (count + 1e-12), count / (count + 0.3)
    with np.errstate(invalid="ignore"):
        mean = weighted.sum((0, 1)) / days.weight.sum((0, 1))
    broad = (smooth(total, 2 + width) + 1e-5 * mean) / (smooth(count, 2 + width) + 1e-5)
    curve = (smooth(plain * support, width) + 0.02 * broad) / (smooth(support, width) + 0.02)

    total, count = totals(same_day)
    slots = max(_WEEKDAY_WIDTH_S / days.period_s, width)
    return (curve + smooth(total - count * plain, slots) / (smooth(count, slots) + shrinkage)).clip(
        0
    )


def _day_errors(days: _Days, width: float, shrinkage: float) -> Floats:
    """Return how far each detector's day lies from the other days, summed over its readings."""
    usual = np.nan_to_num(_estimate(days, days.day_type, width, shrinkage, own_day=False))
    return (np.abs(days.values - usual) * days.weight).sum(1)


def _day_weights(days: _Days, width: float, shrinkage: float) -> Floats:
    """Return a weight for each detector's day: 1, or less if it is far odder than most."""
    readings = days.weight.sum(1)
    error = np.ma.masked_where(
        readings == 0, _day_errors(days, width, shrinkage) / (readings + 1e-9)
    )
    ratio = (1.5 * np.ma.median(error, axis=0) + 1e-9) / (error + 1e-9)
    return ratio.filled(1).clip(0.05, 1).astype(np.float32) ** 2


def similar_day_shift(values: Floats, usual: Floats, unit: Floats, clock: Clock) -> Floats:
    """Return how far each cell should lie from its usual value, going by days like its own.

    A bridge day is like a Sunday at every detector. So each day is fitted as a mix of the days
    around it, on the other detectors, and the same mix is taken of a detector's own days. `unit` is
    the size of each cell's noise.
    """
    day, width = clock.day - clock.day.min(), values.shape[1]
    cube = np.full((day.max() + 1, width, clock.per_day), np.nan, np.float32)
    cube[day, :, clock.slot] = values
    groups = [slice(first, None, _GROUPS) for first in range(min(_GROUPS, width))]
    shift = np.zeros(values.shape, np.float32)
    for today in np.unique(day[~np.isnan(values).all(1)]):
        rows = np.flatnonzero(day == today)
        others = np.argsort(np.abs(np.arange(len(cube)) - today), kind="stable")[: _MIXED_DAYS + 1]
        apart = (cube[others][..., clock.slot[rows]] - usual[rows].T) / unit[rows].T
        known = ~np.isnan(apart)
        apart[~known] = 0
        parts = [(apart[:, each] * known[0, each]).reshape(len(others), -1) for each in groups]
        grams = np.array([part @ part.T for part in parts], np.float64)
        for each, gram in zip(groups, grams.sum(0) - grams, strict=True):
            shrinkage = (
                _MIX_RIDGE * (gram[0, 0] + 1) / np.sqrt(known[0].sum()) * np.eye(len(others) - 1)
            )
            mix = np.linalg.solve(gram[1:, 1:] + shrinkage, gram[1:, 0]).astype(np.float32)
            shift[rows, each] = np.tensordot(mix, apart[1:, each], 1).T
    return shift * unit
