"""RU-Net's model of one quantity: how it trains on readings with gaps, and fills them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from geoengine.detectors.averaging import train_averaged
from geoengine.detectors.basis import (
    Basis,
    Fields,
    Sight,
    fit_basis,
    fit_scales,
    read_fields,
    training_fields,
)
from geoengine.detectors.clues import Cells, Detective, last_known
from geoengine.detectors.gaps import frame_gaps, pretended_gaps, with_outages
from geoengine.detectors.model import tensors
from geoengine.detectors.networks import FRAMES, RepairNet
from geoengine.detectors.panel import Clock
from geoengine.jit import Bools, Floats, Ints
from geoengine.learning.training import Schedule

FORMS = ("full", "paper", "unet")
_BATCH_CELLS = 1536  # on the grid, of which a part are examples
_MOST_EXAMPLES = 500_000
_VALIDATE_EVERY, _VALIDATION_CELLS = 13, 30_000
_CHUNK_CELLS = 65_536
_CPU = torch.device("cpu")


class Filler(NamedTuple):
    """A trained network, with all that it needs to make its inputs."""

    form: str
    basis: Basis
    grid: tuple[Ints, int]  # each detector's place, and the grid's side
    days: int  # of readings that it trained on
    clues: list[int] | None  # how many guesses and facts; None in the paper's forms
    net: RepairNet

    def fill(self, fields: Fields, wanted: Bools) -> Floats:
        """Return an estimate of each `wanted` cell, row by row."""
        detective, rows = Detective(fields), np.flatnonzero(wanted.any(1))
        found, size = [np.zeros(0)], max(_CHUNK_CELLS // (self.grid[1] + 3) ** 2, 1)
        for chunk in (rows[first : first + size] for first in range(0, len(rows), size)):
            frame, column = np.nonzero(wanted[chunk])
            cells = Cells(chunk[frame], column)
            batch = _batch(self, fields, detective, chunk, frame, cells)
            with torch.inference_mode():
                estimate = self.net(*_on_grid(self.grid, *batch, device=_CPU)).numpy()
            centre, size_of_one = _scaling(self.form, fields, cells)
            found.append(centre + size_of_one * estimate)
        return np.concatenate(found)


class _Batch(NamedTuple):
    frames: Floats  # (frames, channels, detectors)
    frame: Ints  # by cell, in rising order
    column: Ints
    clues: tuple[Floats, ...]


class _Examples(NamedTuple):
    batch: _Batch
    first: Ints  # by frame: its first cell
    target: Floats
    weight: Floats


def fit_filler(
    values: Floats,
    clock: Clock,
    sites: pd.DataFrame,
    grid: tuple[Ints, int],
    *,
    form: str,
    sight: Sight,
    counts: bool,
    schedule: Schedule,
    device: torch.device,
    **training: Any,
) -> tuple[Filler, Floats]:
    """Train by hiding known readings. Also return each cell's usual value from other days."""
    rng = np.random.default_rng(training["seed"])
    if form == "full":
        basis, usual = fit_basis(values, clock, sites, sight, counts=counts)
        shown = with_outages(values, grid, rng)
        fields = training_fields(basis, values, shown, usual, clock, sites)
    else:
        scales, usual = fit_scales(values, clock, counts=counts)
        basis = Basis(sight, scales, ())
        fields = read_fields(basis, values, clock, range(clock.count), usual=usual)
    days = len(np.unique(clock.day[~np.isnan(values).all(1)]))
    filler = Filler(form, basis, grid, days, None, None)  # type: ignore[arg-type]

    width, padded = values.shape[1], (grid[1] + -grid[1] % 4) ** 2
    frames = max(_BATCH_CELLS // min(padded, 3 * width), 4)
    usable = np.flatnonzero(~np.isnan(values).all(1))
    # Gaps lie all through an archive, so the stretches that validate do too.
    stretch = max(min(clock.per_day // 4, len(usable) // (2 * _VALIDATE_EVERY)), 1)
    validates = np.arange(len(usable))[::-1] // stretch % _VALIDATE_EVERY == 0
    wanted = min(frames * schedule.steps, 3 * _MOST_EXAMPLES // width, 12 * len(usable))
    maker = _Maker(filler, fields, values, rng)
    examples = maker.examples(np.resize(rng.permutation(usable[~validates]), wanted))
    later = np.resize(
        rng.permutation(usable[validates]), max(_VALIDATION_CELLS // max(width, 16), 16)
    )
    held_out = maker.examples(later)
    del maker, fields

    clues = [each.shape[1] for each in examples.batch.clues] or None
    net = RepairNet(width, clues, residual=form != "unet").to(device)

    def loss(net: RepairNet, given: _Examples, picked: Ints) -> torch.Tensor:
        sizes = np.diff(given.first)[picked]
        frame = np.repeat(np.arange(len(picked)), sizes)
        cell = np.arange(len(frame)) + (given.first[picked] - sizes.cumsum() + sizes)[frame]
        all_frames, _, column, every_clue = given.batch
        chosen = tuple(each[cell] for each in every_clue)
        estimate = net(
            *_on_grid(grid, all_frames[picked], frame, column[cell], chosen, device=device)
        )
        target, weight = tensors(device, given.target[cell], given.weight[cell])
        return ((estimate - target).abs() * weight).sum() / max(len(cell), 1)

    net, _ = train_averaged(
        net,
        lambda net, picked: loss(net, examples, picked),
        lambda net: loss(net, held_out, np.arange(len(later))),
        rows=len(examples.first) - 1,
        schedule=schedule._replace(batch_size=frames),
        **training,
    )
    return filler._replace(clues=clues, net=net.cpu()), usual


class _Maker:
    """Makes training examples by hiding known readings."""

    def __init__(
        self, filler: Filler, fields: Fields, truth: Floats, rng: np.random.Generator
    ) -> None:
        self._filler, self._fields, self._truth, self._rng = filler, fields, truth, rng
        self._detective = Detective(fields)
        known = ~np.isnan(truth)
        gaps = np.flatnonzero(~known & known.any(1, keepdims=True))
        row, column = np.divmod(rng.choice(gaps, min(len(gaps), 20_000)), truth.shape[1])
        before = row - last_known(known)[row, column] - 1
        after = len(known) - 2 - row - last_known(known[::-1])[len(known) - 1 - row, column]
        self._seen = before, after

    def examples(self, rows: Ints) -> _Examples:
        filler, fields, rng = self._filler, self._fields, self._rng
        share = rng.uniform(0.1, 0.7 if filler.form == "full" else 1.1, len(rows)).clip(max=1)
        hidden = frame_gaps(share, rng.choice([0, 0.5, 1], len(rows)), filler.grid, rng)
        frame, column = np.nonzero(hidden & ~np.isnan(self._truth[rows]))
        gaps = pretended_gaps(len(frame), self._seen, fields.clock.per_day, rng)
        cells = Cells(rows[frame], column, *gaps)
        centre, size = _scaling(filler.form, fields, cells)
        return _Examples(
            _batch(filler, fields, self._detective, rows, frame, cells),
            np.searchsorted(frame, np.arange(len(rows) + 1)),
            (self._truth[cells.row, column] - centre) / size,
            size / (size.mean() if len(size) else 1),
        )


def _scaling(form: str, fields: Fields, cells: Cells) -> tuple[Floats, Floats]:
    """Return what an output of 0 means for each cell, and the size of 1."""
    if form == "full":
        return fields.usual[cells[:2]], fields.unit[cells[:2]]
    return np.zeros(len(cells.row)), np.full(len(cells.row), fields.basis.scales.high.max() + 1e-6)


def _batch(
    filler: Filler, fields: Fields, detective: Detective, rows: Ints, frame: Ints, cells: Cells
) -> _Batch:
    """Stack the six frames of each row, with the cells and their pretended gaps blanked."""
    is_full, history, week = filler.form == "full", fields.history, 7 * fields.clock.per_day
    backs = (0, 1, 2, 3, week, 2 * week)
    frames = np.empty((len(rows), FRAMES, history.shape[1]), np.float32)
    for place, back in enumerate(backs):
        row = fields.first + rows - back
        is_there = (row >= 0) & (row < len(history))
        frames[:, place] = np.where(
            is_there[:, None], history[row.clip(0, len(history) - 1)], np.nan
        )
        in_gap = np.broadcast_to(back <= np.asarray(cells.before), frame.shape)
        frames[frame[in_gap], place, cells.column[in_gap]] = np.nan
    if not is_full:
        highest = fields.basis.scales.high.max() + 1e-6
        return _Batch(np.nan_to_num(frames / highest), frame, cells.column, ())
    own_row = (rows[:, None] - np.array(backs) % week).clip(0)
    frames = np.tanh((frames - fields.usual[own_row]) / fields.unit[own_row] / 3)
    frames = np.concatenate([2 * np.nan_to_num(frames), np.isnan(frames)], axis=1, dtype=np.float32)
    return _Batch(frames, frame, cells.column, detective.clues(cells, days=filler.days))


def _on_grid(
    grid: tuple[Ints, int],
    frames: Floats,
    frame: Ints,
    column: Ints,
    clues: tuple[Floats, ...],
    *,
    device: torch.device,
) -> list[torch.Tensor]:
    """Return the arguments of `RepairNet`."""
    place, side = grid
    laid = np.zeros((len(frames), side * side, frames.shape[1]), np.float32)
    laid[:, place] = frames.transpose(0, 2, 1)
    square, *rest = tensors(device, laid, frame, place[column], column, *clues)
    return [square.unflatten(1, (side, side)).permute(0, 3, 1, 2), *rest]
