"""Gaussian conditioning: each detector estimated from whichever others are reporting.

A detector and a few *sources* (another detector, some rows earlier or later) are taken to be
jointly normal. Their covariance is learned by expectation-maximisation, so gaps do not bias it,
and an estimate is the conditional mean given the sources that are present.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen, inlined, read_only, step

SOURCES = 10
_CANDIDATES = 32
_TAIL = 5.0  # Student's degrees of freedom: wild rows count for less
_FEWEST_ROWS, _MOST_CELLS = 1500, 450_000  # how much of a long table is learned from


class Neighbours(NamedTuple):
    """Each detector's sources, best first."""

    source: Ints  # int64 (detectors, SOURCES): a column, or -1 for none
    lag: Ints  # int64, alike: the source's row less the detector's
    precision: Floats  # float64 (detectors, SOURCES + 1, SOURCES + 1), the detector itself first


def choose_sources(
    signal: Floats, rows: Ints, lags: tuple[int, ...], affinity: Floats
) -> tuple[Ints, Ints]:
    """Pick each detector's sources one at a time, each adding most to those before it.

    `affinity` weighs each pair of detectors, and is 0 for a pair that must not be used.
    """
    rows, width = _thinned(rows, 4 * _MOST_CELLS // signal.shape[1]), signal.shape[1]
    shifted = [signal[np.clip(rows + lag, 0, len(signal) - 1)].T for lag in (0, *lags)]
    series = np.nan_to_num(np.concatenate(shifted)).clip(-4, 4)
    series /= np.linalg.norm(series, axis=1, keepdims=True) + 1e-6
    own, others = series[:width], series[width:]
    count = min(_CANDIDATES, len(others))
    candidate, weight = np.empty((width, count), np.int64), np.empty((width, count))
    cross, gram = np.empty((width, count)), np.empty((width, count, count))
    for block in np.array_split(np.arange(width), -(-width // 256)):
        for column, correlation in zip(block, own[block] @ others.T, strict=True):
            favour = np.tile(affinity[column], len(lags))
            best = np.argpartition(-np.abs(correlation) * favour, count - 1)[:count]
            candidate[column], weight[column], cross[column] = best, favour[best], correlation[best]
            chosen = others[best]
            gram[column] = chosen @ chosen.T + 0.15 * np.eye(count)

    every, picks = np.arange(width), np.full((width, SOURCES), -1)
    for place in range(min(SOURCES, count)):
        gain = weight * np.abs(cross) / np.sqrt(gram.diagonal(0, 1, 2).clip(1e-9))
        best = gain.argmax(1)
        picks[:, place] = np.where(gain[every, best] > 0, candidate[every, best], -1)
        explained = gram[every, best] / gram[every, best, best, None].clip(1e-9)
        cross -= explained * cross[every, best, None]
        gram -= explained[:, :, None] * gram[every, best, None]
        weight[every, best] = 0
    return np.where(picks < 0, -1, picks % width), np.array(lags)[picks.clip(0) // width]


def fit_neighbours(signal: Floats, rows: Ints, source: Ints, lag: Ints) -> Neighbours:
    """Learn how each detector varies with its sources in some `rows` of a signal of mean 0."""
    rows = _thinned(rows, _MOST_CELLS // signal.shape[1])
    identity = np.eye(SOURCES + 1)
    covariance = np.tile(identity, (signal.shape[1], 1, 1))
    missing = np.isnan(signal[rows])
    count = (~missing).sum(0)[:, None, None]
    for _ in range(2 + round(12 * min(missing.sum() / max(missing.size, 1), 0.5))):
        scatter = np.zeros_like(covariance)
        _run(Neighbours(source, lag, np.linalg.inv(covariance)), signal, rows, scatter)
        covariance = (scatter + 0.05 * identity) / (count + 0.05)
    covariance += covariance * identity * (20 / (count + 1))
    return Neighbours(source, lag, np.linalg.inv(covariance))


def estimate(neighbours: Neighbours, signal: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Return the estimate of every detector in `rows` from its sources alone, and its variance."""
    return _run(neighbours, signal, rows, np.zeros((0, 0, 0)))


def _thinned(rows: Ints, most: int) -> Ints:
    most = max(most, _FEWEST_ROWS)
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _run(
    neighbours: Neighbours, signal: Floats, rows: Ints, scatter: Floats
) -> tuple[Floats, Floats]:
    mean, variance = np.zeros((2, len(rows), signal.shape[1]), np.float32)
    workspace = np.empty(SOURCES + 1), np.empty(SOURCES + 1, np.int64), np.empty((SOURCES + 1,) * 2)
    signal, rows = read_only(np.asarray(signal, np.float32)), read_only(np.asarray(rows, np.int64))
    _condition(frozen(neighbours), signal, rows, mean, variance, scatter, *workspace)
    return mean, variance


@step
def _condition(
    neighbours: Neighbours,
    signal: Floats,
    rows: Ints,
    mean: Floats,
    variance: Floats,
    scatter: Floats,
    values: Floats,
    gaps: Ints,
    posterior: Floats,
) -> None:
    """Fill `mean` and `variance`; or, given a `scatter` to add to, take one expectation step."""
    is_learning = len(scatter) > 0
    for at in range(len(rows)):
        for column in range(signal.shape[1]):
            values[0] = signal[rows[at], column] if is_learning else np.nan
            if is_learning and np.isnan(values[0]):
                continue
            for place in range(SOURCES):
                other, row = (
                    neighbours.source[column, place],
                    rows[at] + neighbours.lag[column, place],
                )
                is_there = other >= 0 and 0 <= row < len(signal)
                values[place + 1] = signal[row, other] if is_there else np.nan
            count = _complete(neighbours.precision, column, values, gaps, posterior)
            if is_learning:
                _add_scatter(neighbours.precision, column, values, gaps, count, posterior, scatter)
            else:
                mean[at, column], variance[at, column] = values[0], posterior[0, 0]


@inlined
def _complete(precision: Floats, column: int, values: Floats, gaps: Ints, posterior: Floats) -> int:
    """Replace NaNs by their conditional means. List them in `gaps`, with covariance `posterior`."""
    count = 0
    for place in range(SOURCES + 1):
        if np.isnan(values[place]):
            values[place], gaps[count] = 0.0, place
            count += 1
    for one in range(count):
        for other in range(count):
            posterior[one, other] = precision[column, gaps[one], gaps[other]]
    _invert(posterior, count)
    if count > SOURCES:
        return count
    for one in range(count):  # the last column is free to hold the gradient of the known values
        posterior[one, SOURCES] = 0.0
        for place in range(SOURCES + 1):
            posterior[one, SOURCES] += precision[column, gaps[one], place] * values[place]
    for one in range(count):
        for other in range(count):
            values[gaps[one]] -= posterior[one, other] * posterior[other, SOURCES]
    return count


@inlined
def _invert(matrix: Floats, count: int) -> None:
    """Invert the top left of a positive definite matrix in place, by Gauss-Jordan."""
    for pivot in range(count):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for other in range(count):
            matrix[pivot, other] *= scale
        for one in range(count):
            if one != pivot:
                factor, matrix[one, pivot] = matrix[one, pivot], 0.0
                for other in range(count):
                    matrix[one, other] -= factor * matrix[pivot, other]


@inlined
def _add_scatter(
    precision: Floats,
    column: int,
    values: Floats,
    gaps: Ints,
    count: int,
    posterior: Floats,
    scatter: Floats,
) -> None:
    mahalanobis = 0.0
    for one in range(SOURCES + 1):
        gradient = 0.0
        for other in range(SOURCES + 1):
            gradient += precision[column, one, other] * values[other]
        mahalanobis += gradient * values[one]
    weight = (_TAIL + SOURCES + 1 - count) / (_TAIL + mahalanobis)
    for one in range(SOURCES + 1):
        weighted = weight * values[one]
        for other in range(SOURCES + 1):
            scatter[column, one, other] += weighted * values[other]
    for one in range(count):
        for other in range(count):
            scatter[column, gaps[one], gaps[other]] += posterior[one, other]
