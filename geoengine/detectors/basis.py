"""The closed-form part of a model of one quantity, and the arrays that it makes of readings.

Three *fields* describe a reading. Its *residual* is its distance from the usual value, in units of
that detector's noise. Its *detail* is the residual less those of the rows beside it. Its *level*
is the reading itself, standardised. Each field is also estimated from other detectors.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from geoengine.detectors.neighbours import Neighbours, choose_sources, estimate, fit_neighbours
from geoengine.detectors.panel import Clock, rows_of
from geoengine.detectors.space import distances_m
from geoengine.detectors.usual import fit_usual, like_other_days
from geoengine.jit import Floats, Ints

RESIDUAL, DETAIL, LEVEL = range(3)
_FOLDS = 3
_FEWEST_TO_MIX_DAYS = 16  # detectors: with fewer, one's own day would show in its neighbours' mix
_NEAR, _NEAR_FAVOUR = 8, 1.4


class Sight(IntEnum):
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

    profile: Floats  # (weekday, slot, detector)
    mean: Floats
    spread: Floats
    high: Floats  # its 80th percentile
    noise: Floats
    growth: Floats  # the noise's variance is times 1 + growth * usual, as that of a count is

    def usual(self, clock: Clock) -> Floats:
        """Return the usual value at each time."""
        return self.profile[clock.weekday, clock.slot]

    def unit(self, usual: Floats) -> Floats:
        """Return the size of a residual of 1."""
        return self.noise * np.sqrt(1 + self.growth * usual)


class Basis(NamedTuple):
    """What is learned of one quantity before any network trains."""

    sight: Sight
    scales: Scales
    neighbours: tuple[Neighbours, ...]  # by field


class Fields(NamedTuple):
    """A stretch of rows as a basis sees it. Arrays are (rows, detectors), float32."""

    basis: Basis
    clock: Clock
    history: Floats  # every reading that there is, as given
    first: int  # the row of `history` at which this stretch starts
    values: Floats
    usual: Floats
    shift: Floats  # the part of `usual` that is due to what kind of day it has been
    unit: Floats
    own: tuple[Floats, ...]  # by field
    expected: Floats  # (field, rows, detectors): from other detectors alone
    variance: Floats  # of `expected`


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


def fit_basis(
    values: Floats, clock: Clock, sites: pd.DataFrame, sight: Sight, *, counts: bool
) -> tuple[Basis, Floats]:
    """Learn a basis from every row. Also return each cell's usual value from other days."""
    scales, usual = fit_scales(values, clock, counts=counts)
    blank = _fields(Basis(sight, scales, ()), clock, values, 0, usual)
    rows = np.flatnonzero(~np.isnan(values).all(1))
    return Basis(sight, scales, _fit_fields(blank, rows, sites)), usual


def read_fields(
    basis: Basis,
    history: Floats,
    clock: Clock,
    rows: range,
    *,
    usual: Floats | None = None,
    estimated: range | None = None,
) -> Fields:
    """Return the fields of `rows` of a history; those past its ends are gaps.

    `estimated` counts from the first of them, and names those to estimate from other detectors.
    """
    stretch = clock.part(rows.start, rows.stop)
    usual = basis.scales.usual(stretch) if usual is None else usual
    fields = _fields(basis, stretch, history, rows.start, usual)
    _estimate_fields(fields, basis.neighbours, np.array(estimated or range(len(rows))))
    return fields


def training_fields(
    basis: Basis, values: Floats, shown: Floats, usual: Floats, clock: Clock, sites: pd.DataFrame
) -> Fields:
    """Return the fields of the readings `shown`, each day estimated by sources fitted without it.

    A network that trained on in-sample estimates would trust them too much.
    """
    whole, fields = _fields(basis, clock, values, 0, usual), _fields(basis, clock, shown, 0, usual)
    has_data = ~np.isnan(values).all(1)
    fold = np.arange(clock.count) // max(min(clock.per_day, clock.count // 6), 1) % _FOLDS
    for each in range(_FOLDS):
        neighbours = _fit_fields(whole, np.flatnonzero(has_data & (fold != each)), sites)
        _estimate_fields(fields, neighbours, np.flatnonzero(fold == each))
    return fields


def _fields(basis: Basis, clock: Clock, history: Floats, first: int, usual: Floats) -> Fields:
    scales, values = basis.scales, rows_of(history, first, first + clock.count)
    shift = np.zeros_like(usual)
    if basis.sight == Sight.ARCHIVE and values.shape[1] >= _FEWEST_TO_MIX_DAYS:
        shift = like_other_days(values, usual, scales.unit(usual), clock).clip(-usual)
    usual = usual + shift
    unit = scales.unit(usual)
    residual = (values - usual) / unit
    weights = {-2: 1, -1: 2, 1: 2, 2: 1} if basis.sight == Sight.ARCHIVE else {-3: 1, -2: 2, -1: 4}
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
    return Fields(basis, clock, history, first, values, usual, shift, unit, own, expected, variance)


def _fit_fields(fields: Fields, rows: Ints, sites: pd.DataFrame) -> tuple[Neighbours, ...]:
    affinity, lags = _affinity(sites), fields.basis.sight.lags
    sources = [
        choose_sources(fields.own[each], rows, lags, affinity) for each in (RESIDUAL, DETAIL)
    ]
    # Levels all share the daily cycle, so their correlations do not show the neighbours.
    return tuple(
        fit_neighbours(field, rows, *chosen)
        for field, chosen in zip(fields.own, [*sources, sources[RESIDUAL]], strict=True)
    )


def _estimate_fields(fields: Fields, neighbours: tuple[Neighbours, ...], rows: Ints) -> None:
    for each, sources in enumerate(neighbours):
        found = estimate(sources, fields.own[each], rows)
        fields.expected[each, rows], fields.variance[each, rows] = found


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
