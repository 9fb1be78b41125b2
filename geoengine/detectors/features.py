"""Feature building for one cell: many simple estimates of it, and covariates that weigh them.

Nothing here reads the cell's own value, so a known cell can be a training example. Nothing reads
past the prior's lookahead.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from geoengine.conditions.calendar import SATURDAY, SUNDAY
from geoengine.detectors.prior import DETAIL, LEVEL, RESIDUAL, Lookahead, Signals
from geoengine.jit import Bools, Floats, Ints

MEMORY = 96  # rows that a live estimate or a forecast looks back
SHORT_MEMORY = 8  # of those, the rows that are also estimated from other detectors
_NEAREST = 3  # known readings used on each side


class TargetCells(NamedTuple):
    """Cells to estimate, each perhaps with a simulated gap in its own detector's readings."""

    row: Ints
    column: Ints
    before: Ints | int = 0  # rows before it that count as missing
    after: Ints | int = 0


class CellFeatures(NamedTuple):
    """Float32 inputs, a row for each cell."""

    estimates: Floats  # each a residual, 0 where there is none; the first is the best untrained
    covariates: Floats


class FeatureBuilder:
    """Gathers the features of cells from one stretch of signals."""

    def __init__(self, signals: Signals) -> None:
        self._signals, self._lookahead = signals, signals.prior.lookahead
        self._length, self._width = signals.values.shape
        self._known = ~np.isnan(signals.values)
        residual, level = signals.own[RESIDUAL], signals.own[LEVEL]
        to_residual = signals.prior.scales.spread / signals.unit
        # An *innovation* is what the other detectors did not explain.
        innovations = (
            residual - signals.expected[RESIDUAL],
            (level - signals.expected[LEVEL]) * to_residual,
        )
        self._series = [np.where(self._known, each, 0) for each in (residual, *innovations)]

    def features(self, cells: TargetCells, *, days: int) -> CellFeatures:
        """Return the features of cells, for a model that trained on so many `days`."""
        estimates, covariates = self._from_others(cells)
        for side in (-1, 1) if self._lookahead == Lookahead.ARCHIVE else (-1,):
            edge = cells.row + side * (1 + (cells.before if side < 0 else cells.after))
            for more in self._nearest(cells, edge, side), self._averages(cells, edge, side, days):
                estimates += more[0]
                covariates += more[1]
        more = self._from_the_calendar(cells)
        estimates, covariates = estimates + more[0], covariates + more[1]
        return CellFeatures(_side_by_side(estimates), _side_by_side(covariates))

    def weeks_ago(self, cells: TargetCells, days: int) -> Floats:
        """Return the readings whole `days` before cells, as residuals of the cells themselves."""
        signals, back = self._signals, days * self._signals.clock.per_day
        row = signals.first + cells.row - back
        is_there = (row >= 0) & (row < len(signals.history)) & (back > cells.before)
        if days % 7 == 0:  # a holiday tells nothing of the same day in another week
            clock = signals.clock
            is_there &= (clock.calendar.day_types(clock.day - days) == clock.day_type)[cells.row]
        values = signals.history[row.clip(0, len(signals.history) - 1), cells.column]
        return self._as_residual(np.where(is_there, values, np.nan), cells)

    def _from_others(self, cells: TargetCells) -> tuple[list[Floats], list[Floats]]:
        signals, scales = self._signals, self._signals.prior.scales
        row, column = cells.row, cells.column
        lags = (0, -1, 1, -2, 2) if self._lookahead == Lookahead.ARCHIVE else (0, -1, -2)
        estimates = [
            self._at(signals.expected[signal], row + lag, column)
            for signal in (RESIDUAL, DETAIL)
            for lag in lags
        ]
        level = signals.expected[LEVEL, row, column] * scales.spread[column] + scales.mean[column]
        estimates.append(self._as_residual(level, cells))
        covariates = [
            np.log(signals.variance[signal, row, column] + 1e-3) / 2 for signal in range(3)
        ]
        total, count = self._row_totals
        for lag in self._lookahead.lags:
            at = (row + lag).clip(0, self._length - 1)
            others = count[at] - self._known[at, column]
            estimates.append((total[at] - self._series[0][at, column].clip(-4, 4)) / (others + 0.5))
        covariates.append(others / self._width)
        return estimates, covariates

    def _nearest(
        self, cells: TargetCells, edge: Ints, side: int
    ) -> tuple[list[Floats], list[Floats]]:
        """Describe the nearest known readings on one side, from row `edge` outwards."""
        estimates: list[Floats] = []
        covariates: list[Floats] = []
        column = cells.column
        nearest = self._last_known if side < 0 else self._next_known
        is_archive = self._lookahead == Lookahead.ARCHIVE
        for _ in range(_NEAREST):
            inside = (edge >= 0) & (edge < self._length)
            row = np.where(inside, self._at(nearest, edge, column), -1)
            away = np.abs(row - cells.row)
            found = (row >= 0) & (is_archive | (away <= MEMORY))
            near = found & (is_archive | (away <= SHORT_MEMORY))
            residual, *innovations = (self._at(each, row, column) for each in self._series)
            value = self._as_residual(self._at(self._signals.values, row, column), cells)
            estimates += [residual * found, *(each * near for each in innovations)]
            estimates.append(value * (found & (away <= 2 * SHORT_MEMORY)))
            covariates += [found / np.maximum(away, 1), found / np.maximum(away, 1) ** 0.3]
            edge = np.where(found, row + side, -1)
        return estimates, covariates

    def _averages(
        self, cells: TargetCells, edge: Ints, side: int, days: int
    ) -> tuple[list[Floats], list[Floats]]:
        """Average the residuals and innovations on one side, over spans of several lengths."""
        spans, day = [SHORT_MEMORY, 24, MEMORY], self._signals.clock.per_day
        # Other days' usual values include the cell's own day: long spans would give it away.
        if self._lookahead == Lookahead.ARCHIVE:
            spans = [6, 24, day, *[2 * day] * (days >= 21), *[8 * day] * (days >= 60)]
        estimates, covariates = [], []
        near = (edge + (side < 0)).clip(0, self._length) * self._width + cells.column
        for span in spans:
            far = (cells.row + side * span + (side > 0)).clip(0, self._length)
            far = (np.minimum if side < 0 else np.maximum)(far * self._width + cells.column, near)
            count, size, *totals = (side * (self._running[far] - self._running[near])).T
            has_innovations = self._lookahead == Lookahead.ARCHIVE or span <= SHORT_MEMORY
            estimates += [each / (count + 1) for each in totals[: 3 if has_innovations else 1]]
            covariates += [count / span, np.log((size + 1) / (count + 1))]
        return estimates, covariates

    def _from_the_calendar(self, cells: TargetCells) -> tuple[list[Floats], list[Floats]]:
        signals, scales, column = self._signals, self._signals.prior.scales, cells.column
        estimates = [self.weeks_ago(cells, days) for days in (1, 7, 14)]
        covariates = [np.isnan(each) for each in estimates]
        if not signals.prior.scales.growth.any():  # a speed tends to its free value
            estimates += [
                self._as_residual(each[column], cells) for each in (scales.mean, scales.high)
            ]
        usual, unit = signals.usual[cells.row, column], signals.unit[cells.row, column]
        if self._lookahead == Lookahead.ARCHIVE:
            estimates.append(signals.shift[cells.row, column] / unit)
        angle = 2 * np.pi * signals.clock.slot[cells.row] / signals.clock.per_day
        day_type = signals.clock.day_type[cells.row]
        covariates += [wave(times * angle) for times in (1, 2, 3) for wave in (np.sin, np.cos)]
        covariates += [day_type == each for each in (SATURDAY - 1, SATURDAY, SUNDAY)]
        covariates += [
            (usual - scales.mean[column]) / scales.spread[column],
            np.log1p(usual / unit) - 2,
        ]
        return estimates, covariates

    def _as_residual(self, values: Floats, cells: TargetCells) -> Floats:
        usual, unit = (
            self._at(each, *cells[:2]) for each in (self._signals.usual, self._signals.unit)
        )
        return (values - usual) / unit

    def _at(self, array: Floats | Ints, row: Ints, column: Ints) -> Floats:
        return array.take(row.clip(0, self._length - 1) * self._width + column)

    @cached_property
    def _row_totals(self) -> tuple[Floats, Ints]:
        return self._series[0].clip(-4, 4).sum(1), self._known.sum(1)

    @cached_property
    def _running(self) -> Floats:
        """Running totals by (row + 1) * width + column: readings, their sizes, and each series."""
        running = np.zeros((self._length + 1, self._width, 5), np.float32)
        for place, each in enumerate([self._known, np.abs(self._series[0]), *self._series]):
            running[1:, :, place] = each
        running.clip(-20, 20, out=running)
        return np.cumsum(running, axis=0, out=running).reshape(-1, 5)

    @cached_property
    def _last_known(self) -> Ints:
        return last_known(self._known)

    @cached_property
    def _next_known(self) -> Ints:
        backwards = last_known(self._known[::-1])[::-1]
        return np.where(backwards < 0, -1, self._length - 1 - backwards)


def _side_by_side(columns: list[Floats]) -> Floats:
    table = np.array(columns, np.float32).clip(-50, 50)
    table[np.isnan(table)] = 0
    return np.ascontiguousarray(table.T)


def last_known(known: Bools) -> Ints:
    """Return for each cell the latest row up to its own that is known, or -1."""
    return np.maximum.accumulate(
        np.where(known, np.arange(len(known), dtype=np.int32)[:, None], -1)
    )
