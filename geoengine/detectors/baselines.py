"""Baselines: historical average, linear interpolation, neighbour regression and persistence."""

import numpy as np

from geoengine.conditions.calendar import SATURDAY
from geoengine.detectors.features import last_known
from geoengine.detectors.panel import Clock, rows_of
from geoengine.jit import Floats

_NEIGHBOURS = 4


def slot_means(
    values: Floats, clock: Clock, rows: slice = slice(None), *, pooled: bool = False
) -> Floats:
    """Return each cell's usual value: the mean of its slot and day type over `rows`.

    If `pooled`, or with under three weeks, it is the mean over working days or days off.
    """
    known, zeroed = ~np.isnan(values[rows]), np.nan_to_num(values[rows])
    usual = np.full(values.shape, zeroed.sum() / max(known.sum(), 1))
    keys = [0 * clock.slot, clock.slot, 2 * clock.slot + (clock.day_type >= SATURDAY)]
    if not pooled and len(known) >= 21 * clock.per_day:
        keys.append(7 * clock.slot + clock.day_type)
    for key in keys:
        total, count = np.zeros((2, key.max() + 1, values.shape[1]))
        np.add.at(total, key[rows], zeroed)
        np.add.at(count, key[rows], known)
        usual = np.where(count[key] > 0, total[key] / count[key].clip(1), usual)
    return usual


def interpolated(values: Floats, usual: Floats) -> Floats:
    """Join the readings on either side of each gap with a straight line."""
    filled, rows = usual.copy(), np.arange(len(values))
    for column, series in enumerate(values.T):
        if (known := ~np.isnan(series)).any():
            filled[:, column] = np.interp(rows, rows[known], series[known])
    return filled


def with_neighbours(values: Floats, usual: Floats) -> Floats:
    """Add to the usual value the mean residual of the four best correlated detectors."""
    residual, known = np.nan_to_num(values - usual), ~np.isnan(values)
    size = np.sqrt((residual**2).sum(0) / known.sum(0).clip(1)) + 1e-9
    standard = residual / size
    similarity = standard.T @ standard / (1.0 * known.T @ known).clip(1)
    np.fill_diagonal(similarity, -np.inf)
    best = np.argsort(-similarity)[:, : min(_NEIGHBOURS, len(size) - 1)]
    total = sum(standard[:, each] for each in best.T)
    count = sum((known[:, each] for each in best.T), np.zeros(values.shape))
    mean = total / count.clip(1)
    slope = (mean * residual).sum(0) / ((mean**2 * known).sum(0) + 1e-9)
    return (usual + slope * mean).clip(0)


def last_values(values: Floats, steps: int) -> Floats:
    """Return the latest reading that is at least `steps` rows old."""
    row = last_known(~np.isnan(values))
    held = np.where(row < 0, np.nan, np.take_along_axis(values, row.clip(0), axis=0))
    return rows_of(held, -steps, len(values) - steps)
