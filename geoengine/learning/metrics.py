"""Scores of estimates and of ranges. Rows where either side is NaN are left out."""

from collections.abc import Callable

import numpy as np

from geoengine.jit import Floats, Ints


def error_scores(truth: Floats, estimate: Floats) -> dict[str, float]:
    """Return count, mae, rmse, mape, within_10 and bias (the median relative error).

    The last three are shares, not percentages, and leave out rows whose truth is 0.

    >>> error_scores(np.array([100.0, 200.0]), np.array([105.0, 150.0]))["mae"]
    27.5
    """
    known = ~(np.isnan(truth) | np.isnan(estimate))
    truth, error = truth[known], (estimate - truth)[known]
    relative = error[truth != 0] / truth[truth != 0]
    return {
        "count": len(error),
        "mae": _mean(np.abs(error)),
        "rmse": _mean(error**2) ** 0.5,
        "mape": _mean(np.abs(relative)),
        "within_10": _mean(np.abs(relative) <= 0.1),
        "bias": float(np.median(relative)) if len(relative) else np.nan,
    }


def range_scores(truth: Floats, low: Floats, high: Floats) -> dict[str, float]:
    """Return cover, the share of the truth inside its range, and the ranges' mean width."""
    known = ~(np.isnan(truth) | np.isnan(low) | np.isnan(high))
    inside = (low <= truth) & (truth <= high)
    return {"cover": _mean(inside[known]), "width": _mean((high - low)[known])}


def block_interval(
    statistic: Callable[[Ints], float], blocks: Ints, *, draws: int = 1000, seed: int = 0
) -> tuple[float, float]:
    """Return a 95% bootstrap interval of `statistic(rows)`, drawing whole blocks of rows.

    Rows that are close in time are not independent, so make a block an hour or a day.
    """
    order = np.argsort(blocks, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)
    picks = np.random.default_rng(seed).integers(len(members), size=(draws, len(members)))
    values = [statistic(np.concatenate([members[each] for each in pick])) for pick in picks]
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(low), float(high)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
