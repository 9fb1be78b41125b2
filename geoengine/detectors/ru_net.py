"""RU-Net imputation of one quantity, trained by masking known readings."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from geoengine.detectors.features import FeatureBuilder, TargetCells, last_known
from geoengine.detectors.gaps import frame_gaps, simulated_gaps, with_outages
from geoengine.detectors.model import tensors, train_averaged
from geoengine.detectors.networks import FRAMES, RepairNet
from geoengine.detectors.panel import Clock
from geoengine.detectors.prior import (
    GaussianPrior,
    Lookahead,
    Signals,
    training_signals,
)
from geoengine.jit import Bools, Floats, Ints
from geoengine.learning.training import TrainingSchedule

FORMS = ("full", "head", "paper", "unet")
_WITH_HEAD = FORMS[:2]
_BATCH_CELLS = 1536  # on the grid, of which a part are examples
_MOST_EXAMPLES = 500_000
_VALIDATE_EVERY, _VALIDATION_CELLS = 13, 30_000
_CHUNK_CELLS = 65_536
_CPU = torch.device("cpu")


class Imputer(NamedTuple):
    """A trained network, with all that it needs to make its inputs."""

    form: str
    prior: GaussianPrior
    grid: tuple[Ints, int]  # each detector's place, and the grid's side
    days: int  # of readings that it trained on
    sizes: list[int] | None  # how many estimates and covariates; None in the paper's forms
    net: RepairNet

    def fill(self, signals: Signals, wanted: Bools) -> Floats:
        """Return an estimate of each `wanted` cell, row by row."""
        builder, rows = FeatureBuilder(signals), np.flatnonzero(wanted.any(1))
        found, size = [np.zeros(0)], max(_CHUNK_CELLS // (self.grid[1] + 3) ** 2, 1)
        for chunk in (rows[first : first + size] for first in range(0, len(rows), size)):
            frame, column = np.nonzero(wanted[chunk])
            cells = TargetCells(chunk[frame], column)
            batch = _batch(self, signals, builder, chunk, frame, cells)
            with torch.inference_mode():
                estimate = self.net(*_on_grid(self.grid, *batch, device=_CPU)).numpy()
            centre, size_of_one = _scaling(self.form, signals, cells)
            found.append(centre + size_of_one * estimate)
        return np.concatenate(found)


class _FrameBatch(NamedTuple):
    frames: Floats  # (frames, channels, detectors)
    frame: Ints  # by cell, in rising order
    column: Ints
    features: tuple[Floats, ...]


class _FrameExamples(NamedTuple):
    batch: _FrameBatch
    first: Ints  # by frame: its first cell
    target: Floats
    weight: Floats


def fit_imputer(
    values: Floats,
    clock: Clock,
    sites: pd.DataFrame,
    grid: tuple[Ints, int],
    *,
    form: str,
    lookahead: Lookahead,
    counts: bool,
    schedule: TrainingSchedule,
    device: torch.device,
    **training: Any,
) -> Imputer:
    """Train by hiding known readings."""
    rng = np.random.default_rng(training["seed"])
    shown = with_outages(values, grid, rng) if form in _WITH_HEAD else None
    signals = training_signals(values, shown, clock, sites, lookahead, counts=counts)
    imputer = Imputer(form, signals.prior, grid, signals.days, None, None)  # type: ignore[arg-type]

    width, padded = values.shape[1], (grid[1] + -grid[1] % 4) ** 2
    frames = max(_BATCH_CELLS // min(padded, 3 * width), 4)
    usable = np.flatnonzero(~np.isnan(values).all(1))
    # Gaps lie all through an archive, so the stretches that validate do too.
    stretch = max(min(clock.per_day // 4, len(usable) // (2 * _VALIDATE_EVERY)), 1)
    validates = np.arange(len(usable))[::-1] // stretch % _VALIDATE_EVERY == 0
    wanted = min(frames * schedule.steps, 3 * _MOST_EXAMPLES // width, 12 * len(usable))
    sampler = _Sampler(imputer, signals, values, rng)
    examples = sampler.examples(np.resize(rng.permutation(usable[~validates]), wanted))
    later = np.resize(
        rng.permutation(usable[validates]), max(_VALIDATION_CELLS // max(width, 16), 16)
    )
    held_out = sampler.examples(later)
    del sampler, signals

    sizes = [each.shape[1] for each in examples.batch.features] or None
    net = RepairNet(width, sizes, form).to(device)

    def loss(net: RepairNet, given: _FrameExamples, picked: Ints) -> torch.Tensor:
        counts = np.diff(given.first)[picked]
        frame = np.repeat(np.arange(len(picked)), counts)
        cell = np.arange(len(frame)) + (given.first[picked] - counts.cumsum() + counts)[frame]
        all_frames, _, column, all_features = given.batch
        chosen = tuple(each[cell] for each in all_features)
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
    return imputer._replace(sizes=sizes, net=net.cpu())


class _Sampler:
    """Makes training examples by hiding known readings."""

    def __init__(
        self, imputer: Imputer, signals: Signals, truth: Floats, rng: np.random.Generator
    ) -> None:
        self._filler, self._signals, self._truth, self._rng = imputer, signals, truth, rng
        self._builder = FeatureBuilder(signals)
        known = ~np.isnan(truth)
        gaps = np.flatnonzero(~known & known.any(1, keepdims=True))
        row, column = np.divmod(rng.choice(gaps, min(len(gaps), 20_000)), truth.shape[1])
        before = row - last_known(known)[row, column] - 1
        after = len(known) - 2 - row - last_known(known[::-1])[len(known) - 1 - row, column]
        self._seen = before, after

    def examples(self, rows: Ints) -> _FrameExamples:
        imputer, signals, rng = self._filler, self._signals, self._rng
        share = rng.uniform(0.1, 0.7 if imputer.form in _WITH_HEAD else 1.1, len(rows)).clip(max=1)
        hidden = frame_gaps(share, rng.choice([0, 0.5, 1], len(rows)), imputer.grid, rng)
        frame, column = np.nonzero(hidden & ~np.isnan(self._truth[rows]))
        gaps = simulated_gaps(len(frame), self._seen, signals.clock.per_day, rng)
        cells = TargetCells(rows[frame], column, *gaps)
        centre, size = _scaling(imputer.form, signals, cells)
        return _FrameExamples(
            _batch(imputer, signals, self._builder, rows, frame, cells),
            np.searchsorted(frame, np.arange(len(rows) + 1)),
            (self._truth[cells.row, column] - centre) / size,
            size / (size.mean() if len(size) else 1),
        )


def _scaling(form: str, signals: Signals, cells: TargetCells) -> tuple[Floats, Floats]:
    """Return what an output of 0 means for each cell, and the size of 1."""
    if form in _WITH_HEAD:
        return signals.usual[cells[:2]], signals.unit[cells[:2]]
    return np.zeros(len(cells.row)), np.full(len(cells.row), signals.prior.scales.high.max() + 1e-6)


def _batch(
    imputer: Imputer,
    signals: Signals,
    builder: FeatureBuilder,
    rows: Ints,
    frame: Ints,
    cells: TargetCells,
) -> _FrameBatch:
    """Stack the six frames of each row, with the cells and their simulated gaps blanked."""
    is_full, history, week = imputer.form in _WITH_HEAD, signals.history, 7 * signals.clock.per_day
    backs = (0, 1, 2, 3, week, 2 * week)
    frames = np.empty((len(rows), FRAMES, history.shape[1]), np.float32)
    for place, back in enumerate(backs):
        row = signals.first + rows - back
        is_there = (row >= 0) & (row < len(history))
        frames[:, place] = np.where(
            is_there[:, None], history[row.clip(0, len(history) - 1)], np.nan
        )
        in_gap = np.broadcast_to(back <= np.asarray(cells.before), frame.shape)
        frames[frame[in_gap], place, cells.column[in_gap]] = np.nan
    if not is_full:
        highest = signals.prior.scales.high.max() + 1e-6
        return _FrameBatch(np.nan_to_num(frames / highest), frame, cells.column, ())
    own_row = (rows[:, None] - np.array(backs) % week).clip(0)
    frames = np.tanh((frames - signals.usual[own_row]) / signals.unit[own_row] / 3)
    frames = np.concatenate([2 * np.nan_to_num(frames), np.isnan(frames)], axis=1, dtype=np.float32)
    return _FrameBatch(frames, frame, cells.column, builder.features(cells, days=imputer.days))


def _on_grid(
    grid: tuple[Ints, int],
    frames: Floats,
    frame: Ints,
    column: Ints,
    features: tuple[Floats, ...],
    *,
    device: torch.device,
) -> list[torch.Tensor]:
    """Return the arguments of `RepairNet`."""
    place, side = grid
    laid = np.zeros((len(frames), side * side, frames.shape[1]), np.float32)
    laid[:, place] = frames.transpose(0, 2, 1)
    square, *rest = tensors(device, laid, frame, place[column], column, *features)
    return [square.unflatten(1, (side, side)).permute(0, 3, 1, 2), *rest]
