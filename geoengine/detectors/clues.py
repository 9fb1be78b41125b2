"""What a network is told about one cell: many simple estimates of it, and how good each is.

Nothing here reads the cell's own value, so a known cell can be a training example. Nothing reads
past the basis's sight.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from geoengine.detectors.basis import DETAIL, LEVEL, RESIDUAL, Fields, Sight
from geoengine.jit import Bools, Floats, Ints

MEMORY = 96  # rows that a live estimate or a forecast looks back
SHORT_MEMORY = 8  # of those, the rows that are also estimated from other detectors
_NEAREST = 3  # known readings used on each side


class Cells(NamedTuple):
    """Cells of `Fields`, each with a gap in its own detector's readings that is to be pretended."""

    row: Ints
    column: Ints
    before: Ints | int = 0  # rows before it that count as missing
    after: Ints | int = 0


class Clues(NamedTuple):
    """Float32 inputs, a row for each cell."""

    guesses: Floats  # each a residual, 0 where there is none; the first is the best untrained
    facts: Floats


class Detective:
    """Gathers the clues of cells from one stretch of fields."""

    def __init__(self, fields: Fields) -> None:
        self._fields, self._sight = fields, fields.basis.sight
        self._length, self._width = fields.values.shape
        self._known = ~np.isnan(fields.values)
        residual, level = fields.own[RESIDUAL], fields.own[LEVEL]
        to_residual = fields.basis.scales.spread / fields.unit
        # A *surprise* is what the other detectors did not explain.
        surprises = (
            residual - fields.expected[RESIDUAL],
            (level - fields.expected[LEVEL]) * to_residual,
        )
        self._series = [np.where(self._known, each, 0) for each in (residual, *surprises)]

    def clues(self, cells: Cells, *, days: int) -> Clues:
        """Return the clues of cells, for a model that trained on so many `days`."""
        guesses, facts = self._from_others(cells)
        for side in (-1, 1) if self._sight == Sight.ARCHIVE else (-1,):
            edge = cells.row + side * (1 + (cells.before if side < 0 else cells.after))
            for more in self._nearest(cells, edge, side), self._averages(cells, edge, side, days):
                guesses += more[0]
                facts += more[1]
        more = self._from_the_calendar(cells)
        guesses, facts = guesses + more[0], facts + more[1]
        return Clues(_side_by_side(guesses), _side_by_side(facts))

    def weeks_ago(self, cells: Cells, days: int) -> Floats:
        """Return the readings whole `days` before cells, as residuals of the cells themselves."""
        fields, back = self._fields, days * self._fields.clock.per_day
        row = fields.first + cells.row - back
        is_there = (row >= 0) & (row < len(fields.history)) & (back > cells.before)
        values = fields.history[row.clip(0, len(fields.history) - 1), cells.column]
        return self._as_residual(np.where(is_there, values, np.nan), cells)

    def _from_others(self, cells: Cells) -> tuple[list[Floats], list[Floats]]:
        fields, scales = self._fields, self._fields.basis.scales
        row, column = cells.row, cells.column
        lags = (0, -1, 1, -2, 2) if self._sight == Sight.ARCHIVE else (0, -1, -2)
        guesses = [
            self._at(fields.expected[field], row + lag, column)
            for field in (RESIDUAL, DETAIL)
            for lag in lags
        ]
        level = fields.expected[LEVEL, row, column] * scales.spread[column] + scales.mean[column]
        guesses.append(self._as_residual(level, cells))
        facts = [np.log(fields.variance[field, row, column] + 1e-3) / 2 for field in range(3)]
        total, count = self._everyone
        for lag in self._sight.lags:
            at = (row + lag).clip(0, self._length - 1)
            others = count[at] - self._known[at, column]
            guesses.append((total[at] - self._series[0][at, column].clip(-4, 4)) / (others + 0.5))
        facts.append(others / self._width)
        return guesses, facts

    def _nearest(self, cells: Cells, edge: Ints, side: int) -> tuple[list[Floats], list[Floats]]:
        """Describe the nearest known readings on one side, from row `edge` outwards."""
        guesses: list[Floats] = []
        facts: list[Floats] = []
        column = cells.column
        nearest = self._last_known if side < 0 else self._next_known
        is_archive = self._sight == Sight.ARCHIVE
        for _ in range(_NEAREST):
            inside = (edge >= 0) & (edge < self._length)
            row = np.where(inside, self._at(nearest, edge, column), -1)
            away = np.abs(row - cells.row)
            found = (row >= 0) & (is_archive | (away <= MEMORY))
            near = found & (is_archive | (away <= SHORT_MEMORY))
            residual, *surprises = (self._at(each, row, column) for each in self._series)
            value = self._as_residual(self._at(self._fields.values, row, column), cells)
            guesses += [residual * found, *(each * near for each in surprises)]
            guesses.append(value * (found & (away <= 2 * SHORT_MEMORY)))
            facts += [found / np.maximum(away, 1), found / np.maximum(away, 1) ** 0.3]
            edge = np.where(found, row + side, -1)
        return guesses, facts

    def _averages(
        self, cells: Cells, edge: Ints, side: int, days: int
    ) -> tuple[list[Floats], list[Floats]]:
        """Average the residuals and surprises on one side, over spans of several lengths."""
        spans, day = [SHORT_MEMORY, 24, MEMORY], self._fields.clock.per_day
        # Other days' usual values include the cell's own day: long spans would give it away.
        if self._sight == Sight.ARCHIVE:
            spans = [6, 24, day, *[2 * day] * (days >= 21), *[8 * day] * (days >= 60)]
        guesses, facts = [], []
        near = (edge + (side < 0)).clip(0, self._length) * self._width + cells.column
        for span in spans:
            far = (cells.row + side * span + (side > 0)).clip(0, self._length)
            far = (np.minimum if side < 0 else np.maximum)(far * self._width + cells.column, near)
            count, size, *totals = (side * (self._running[far] - self._running[near])).T
            has_surprises = self._sight == Sight.ARCHIVE or span <= SHORT_MEMORY
            guesses += [each / (count + 1) for each in totals[: 3 if has_surprises else 1]]
            facts += [count / span, np.log((size + 1) / (count + 1))]
        return guesses, facts

    def _from_the_calendar(self, cells: Cells) -> tuple[list[Floats], list[Floats]]:
        fields, scales, column = self._fields, self._fields.basis.scales, cells.column
        guesses = [self.weeks_ago(cells, days) for days in (1, 7, 14)]
        facts = [np.isnan(each) for each in guesses]
        if not fields.basis.scales.growth.any():  # a speed tends to its free value
            guesses += [
                self._as_residual(each[column], cells) for each in (scales.mean, scales.high)
            ]
        usual, unit = fields.usual[cells.row, column], fields.unit[cells.row, column]
        if self._sight == Sight.ARCHIVE:
            guesses.append(fields.shift[cells.row, column] / unit)
        angle = 2 * np.pi * fields.clock.slot[cells.row] / fields.clock.per_day
        weekday = fields.clock.weekday[cells.row]
        facts += [wave(times * angle) for times in (1, 2, 3) for wave in (np.sin, np.cos)]
        facts += [weekday == 4, weekday == 5, weekday == 6]
        facts += [(usual - scales.mean[column]) / scales.spread[column], np.log1p(usual / unit) - 2]
        return guesses, facts

    def _as_residual(self, values: Floats, cells: Cells) -> Floats:
        usual, unit = (
            self._at(each, *cells[:2]) for each in (self._fields.usual, self._fields.unit)
        )
        return (values - usual) / unit

    def _at(self, array: Floats | Ints, row: Ints, column: Ints) -> Floats:
        return array.take(row.clip(0, self._length - 1) * self._width + column)

    @cached_property
    def _everyone(self) -> tuple[Floats, Ints]:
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
