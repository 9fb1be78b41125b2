"""Splits by time. Nothing here shuffles."""

from collections.abc import Sequence

import numpy as np

from geoengine.jit import Floats, Ints


def split_by_time(times: Floats | Ints, shares: Sequence[float] = (0.8, 0.1, 0.1)) -> list[Ints]:
    """Return the rows of each part, earliest part first. Rows with equal times stay together.

    >>> [part.tolist() for part in split_by_time(np.array([40, 10, 30, 20]), (0.75, 0.25))]
    [[1, 3, 2], [0]]
    """
    order = np.argsort(times, kind="stable")
    ordered = times[order]
    cuts = np.round(np.cumsum(shares)[:-1] / sum(shares) * len(order)).astype(np.int64)
    cuts = [np.searchsorted(ordered, ordered[cut]) if cut < len(order) else cut for cut in cuts]
    return np.split(order, cuts)


def folds_by_time(times: Floats | Ints, days: Ints, folds: int) -> Ints:
    """Deal whole days out to `folds` folds in turn, and return each row's fold.

    Where the days are too few or too uneven for that, equal runs of time are dealt instead.
    """
    fold = np.unique(days, return_inverse=True)[1] % folds
    if np.bincount(fold, minlength=folds).min() >= 0.5 * len(fold) / folds:
        return fold
    for run, rows in enumerate(split_by_time(times, [1] * 2 * folds)):
        fold[rows] = run % folds
    return fold
