"""Seasonal decomposition with a Gaussian prior: the closed-form part of a model of one quantity.

Three *signals* describe a reading. Its *residual* is its distance from the usual value, in units of
that detector's noise. Its *detail* is the residual less those of the rows beside it. Its *level*
is the reading itself, standardised. Each signal is also estimated from other detectors.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from geoengine.detectors.neighbours import Neighbours, choose_sources, estimate, fit_neighbours
from geoengine.detectors.panel import Clock, rows_of
from geoengine.detectors.space import distances_m
from geoengine.detectors.usual import fit_usual, similar_day_shift
from geoengine.jit import Floats, Ints

RESIDUAL, DETAIL, LEVEL = range(3)
_FOLDS = 3
_FEWEST_TO_MIX_DAYS = 16  # detectors: with fewer, one's own day would show in its neighbours' mix
_NEAR, _NEAR_FAVOUR = 8, 1.4


class Lookahead(IntEnum):
    """The latest row of other detectors that an estimate may use, counted from its own."""

    FORECAST = -1
    LIVE = 0
    ARCHIVE = 1

    @property
    def lags(self) -> tuple[int, ...]:
        """The rows from which sources are chosen."""
        return {-1: (-1, -2), 0: (0, -1), 1: (0, -1, 1)}[self]


class Scales(NamedTuple):
    """How each detector usually reads. All are float32, and by detector unless stated."""

    profile: Floats  # (day type, slot, detector)
    mean: Floats
    spread: Floats
    high: Floats  # its 80th percentile
    noise: Floats
    growth: Floats  # the noise's variance is times 1 + growth * usual, as that of a count is

    def usual(self, clock: Clock) -> Floats:
        """Return the usual value at each time."""
        return self.profile[clock.day_type, clock.slot]

    def unit(self, usual: Floats) -> Floats:
        """Return the size of a residual of 1."""
        return self.noise * np.sqrt(1 + self.growth * usual)


class GaussianPrior(NamedTuple):
    """What is learned of one quantity before any network trains."""

    lookahead: Lookahead
    scales: Scales
    neighbours: tuple[Neighbours, ...]  # by signal


class Signals(NamedTuple):
    """A stretch of rows as a prior sees it. Arrays are (rows, detectors), float32."""

    prior: GaussianPrior
    clock: Clock
    history: Floats  # every reading that there is, as given
    first: int  # the row of `history` at which this stretch starts
    values: Floats
    usual: Floats
    shift: Floats  # the part of `usual` that is due to what kind of day it has been
    unit: Floats
    own: tuple[Floats, ...]  # by signal
    expected: Floats  # (signal, rows, detectors): from other detectors alone
    variance: Floats  # of `expected`

    @property
    def days(self) -> int:
        """How many days have readings."""
        return len(np.unique(self.clock.day[~np.isnan(self.values).all(1)]))


def fit_scales(values: Floats, clock: Clock, *, counts: bool) -> tuple[Scales, Floats]:
    """Return the scales, and each cell's usual value from other days.

    A detector with no reading takes the average of the rest.
    """
    profile, usual = fit_usual(values, clock)
    silent = np.isnan(profile[0, 0])
    for each in (profile, usual) if silent.any() else ():
        each[..., silent] = each[..., ~silent].mean(-1, keepdims=True)
    rows = np.flatnonzero(~np.isnan(values).all(1))
    rows = np.random.default_rng(0).permutation(rows)[:4000]
    unseen = np.isnan(values[rows]).all(0)
    some = np.where(unseen, usual[rows], values[rows])
    mean, least = np.nanmean(some, axis=0), 0.01 * np.nanmean(some) + 1e-6
    growth = counts / (0.1 * mean + 1)
    noise = 1.4 * np.nanmean(np.abs(some - usual[rows]) / np.sqrt(1 + growth * usual[rows]), axis=0)
    spread, high = np.nanstd(some, axis=0) + least, np.nanquantile(some, 0.8, axis=0)
    noise = np.maximum(noise, np.maximum(least * 0.2, 0.01 * mean))
    return Scales(profile, *np.array([mean, spread, high, noise, growth], np.float32)), usual


def read_signals(
    prior: GaussianPrior,
    history: Floats,
    clock: Clock,
    rows: range,
    *,
    usual: Floats | None = None,
    estimated: range | None = None,
) -> Signals:
    """Return the signals of `rows` of a history; those past its ends are gaps.

    `estimated` counts from the first of them, and names those to estimate from other detectors.
    """
    stretch = clock.part(rows.start, rows.stop)
    usual = prior.scales.usual(stretch) if usual is None else usual
    signals = _signals(prior, stretch, history, rows.start, usual)
    _estimate_signals(signals, prior.neighbours, np.array(estimated or range(len(rows))))
    return signals


def training_signals(
    values: Floats,
    shown: Floats | None,
    clock: Clock,
    sites: pd.DataFrame,
    lookahead: Lookahead,
    *,
    counts: bool,
) -> Signals:
    """Fit a prior, and return the signals of the readings `shown`; with None, only its scales.

    Each day is estimated by sources fitted without it, as a network that trained on in-sample
    estimates would lean on them too much.
    """
    scales, usual = fit_scales(values, clock, counts=counts)
    whole = _signals(GaussianPrior(lookahead, scales, ()), clock, values, 0, usual)
    if shown is None:
        return whole
    has_data = ~np.isnan(values).all(1)
    prior = whole.prior._replace(neighbours=_fit_signals(whole, np.flatnonzero(has_data), sites))
    signals = _signals(prior, clock, shown, 0, usual)
    fold = np.arange(clock.count) // max(min(clock.per_day, clock.count // 6), 1) % _FOLDS
    for each in range(_FOLDS):
        neighbours = _fit_signals(whole, np.flatnonzero(has_data & (fold != each)), sites)
        _estimate_signals(signals, neighbours, np.flatnonzero(fold == each))
    return signals


def _signals(
    prior: GaussianPrior, clock: Clock, history: Floats, first: int, usual: Floats
) -> Signals:
    scales, values = prior.scales, rows_of(history, first, first + clock.count)
    shift = np.zeros_like(usual)
    if prior.lookahead == Lookahead.ARCHIVE and values.shape[1] >= _FEWEST_TO_MIX_DAYS:
        shift = similar_day_shift(values, usual, scales.unit(usual), clock).clip(-usual)
    usual = usual + shift
    unit = scales.unit(usual)
    residual = (values - usual) / unit
    weights = (
        {-2: 1, -1: 2, 1: 2, 2: 1}
        if prior.lookahead == Lookahead.ARCHIVE
        else {-3: 1, -2: 2, -1: 4}
    )
    padded = rows_of(residual, -3, len(values) + 3)
    known = ~np.isnan(padded)
    padded[~known] = 0
    total, count = (
        sum(np.float32(weight) * each[3 + lag :][: len(values)] for lag, weight in weights.items())
        for each in (padded, known)
    )
    with np.errstate(invalid="ignore"):
        own = (residual, residual - total / count, (values - scales.mean) / scales.spread)
    expected, variance = np.zeros((2, 3, *values.shape), np.float32)
    return Signals(
        prior, clock, history, first, values, usual, shift, unit, own, expected, variance
    )


def _fit_signals(signals: Signals, rows: Ints, sites: pd.DataFrame) -> tuple[Neighbours, ...]:
    affinity, lags = _affinity(sites), signals.prior.lookahead.lags
    sources = [
        choose_sources(signals.own[each], rows, lags, affinity) for each in (RESIDUAL, DETAIL)
    ]
    # Levels all share the daily cycle, so their correlations do not show the neighbours.
    return tuple(
        fit_neighbours(signal, rows, *chosen)
        for signal, chosen in zip(signals.own, [*sources, sources[RESIDUAL]], strict=True)
    )


def _estimate_signals(signals: Signals, neighbours: tuple[Neighbours, ...], rows: Ints) -> None:
    for each, sources in enumerate(neighbours):
        found = estimate(sources, signals.own[each], rows)
        signals.expected[each, rows], signals.variance[each, rows] = found


def _affinity(sites: pd.DataFrame) -> Floats:
    """Favour near detectors as sources, and rule out itself and those of another kind."""
    apart_m = distances_m(sites)
    nearest = min(_NEAR, len(sites)) - 1
    is_near = np.isfinite(apart_m) & (apart_m <= np.partition(apart_m, nearest)[:, [nearest]])
    affinity = np.where(is_near, np.float32(_NEAR_FAVOUR), np.float32(1))
    if "kind" in sites:
        kind = pd.factorize(sites["kind"])[0]
        affinity *= kind[:, None] == kind
    np.fill_diagonal(affinity, 0)
    return affinity
