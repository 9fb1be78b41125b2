"""KNN-LSTM: which detectors are nearest, what the network reads, and how it trains."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from geoengine.detectors.features import FeatureBuilder, TargetCells
from geoengine.detectors.model import tensors, train_averaged
from geoengine.detectors.networks import Ensemble, ForecastNet
from geoengine.detectors.panel import Clock
from geoengine.detectors.prior import (
    DETAIL,
    LEVEL,
    RESIDUAL,
    GaussianPrior,
    Lookahead,
    Signals,
    training_signals,
)
from geoengine.jit import Floats, Ints
from geoengine.learning.training import TrainingSchedule

WINDOW = 8  # rows that the LSTM reads
K_CHOICES = (1, 2, 3, 4, 5, 6)
_MOST_EXAMPLES, _MOST_HELD_OUT = 500_000, 16_000
_VALIDATION_SHARE = 0.1
_FEW_DAYS, _RETRAINED = 14, 3
_CHUNK = 8192
_TAIL = 0.1  # of the readings on each side of the range


class Predictor(NamedTuple):
    """A trained network, with all that it needs to make its inputs."""

    prior: GaussianPrior
    nearest: Ints  # (detectors, largest K tried)
    k: int
    days: int  # of readings that it trained on
    sizes: list[int] | None  # how many estimates and covariates; None in the paper's form
    net: Ensemble
    range_scale: Floats  # (2, steps): what makes the range hold on validation

    def forecast(self, signals: Signals, cells: TargetCells, rain: Floats | None) -> Floats:
        """Return (cells, 3, steps): the forecast, p10 and p90 from each cell's row onwards.

        `signals` must reach the last step. Nothing from a cell's own row onwards is read.
        """
        inputs, found = _InputBuilder(self, signals, rain), [np.zeros((0, 3, self.net.steps))]
        for first in range(0, len(cells.row), _CHUNK):
            chunk = TargetCells(*(each[first : first + _CHUNK] for each in cells[:2]))
            given = inputs.window(chunk, self.k), chunk.column, *inputs.features(chunk)
            with torch.inference_mode():
                output = self.net(*tensors(torch.device("cpu"), *given)).numpy().transpose(1, 0, 2)
            middle, (below, above) = output[0], output[1:] * self.range_scale[:, None]
            centre, size = inputs.scaling(chunk)
            found.append(
                np.stack([middle, middle - below, middle + above], 1) * size[:, None]
                + centre[:, None]
            )
        return np.concatenate(found)


class ForecastSpec(NamedTuple):
    """What to train."""

    form: str
    rank: str
    k: int | None
    steps: int
    is_speed: bool

    @property
    def is_full(self) -> bool:
        """Whether it has the gating head."""
        return self.form != "paper"


def fit_predictor(
    values: Floats,
    clock: Clock,
    sites: pd.DataFrame,
    rain: Floats | None,
    spec: ForecastSpec,
    **training: Any,
) -> tuple[Predictor, dict[int, float]]:
    """Train, and return the predictor with the validation error of each K that was tried."""
    shown, counts = values if spec.is_full else None, not spec.is_speed
    signals = training_signals(values, shown, clock, sites, Lookahead.FORECAST, counts=counts)
    prior, days, others = signals.prior, signals.days, values.shape[1] - 1
    tried = sorted({min(k, others) for k in (K_CHOICES if spec.k is None else [spec.k])})
    nearest = _rank(signals, spec.rank)[:, : tried[-1]]
    draft = Predictor(prior, nearest, 0, days, [] if spec.is_full else None, None, None)  # type: ignore[arg-type]
    trainer = _ForecastTrainer(_InputBuilder(draft, signals, rain, spec.steps), spec, **training)

    # The full form learns every K in one training, by reading a random number of the nearest.
    groups = [tried] if spec.is_full else [[k] for k in tried]
    trained = {k: each for group in groups for each in [trainer.train(group)] for k in group}
    errors = {k: trainer.error(net, k) for k, (net, _) in trained.items()}
    k = min(errors, key=errors.__getitem__)
    (best, steps), range_scale = trained[k], trainer.range_scale(trained[k][0], k)
    members = [best]
    if spec.is_full and days < _FEW_DAYS:  # then no day can be spared, and one network is noisy
        members += trainer.retrain(k, steps)
    net = Ensemble(members).cpu()
    return draft._replace(k=k, sizes=trainer.sizes, net=net, range_scale=range_scale), errors


def series_count(nearest: Ints, form: str, *, has_rain: bool) -> int:
    """Return how many series the LSTM reads."""
    return {"full": 3 + 2 * nearest.shape[1], "head": 0, "paper": 1 + nearest.shape[1] + has_rain}[
        form
    ]


def _rank(signals: Signals, rank: str) -> Ints:
    """Order the other detectors by the distance between their means, or their whole series."""
    if rank == "mean":
        mean = signals.prior.scales.mean
        distance = np.abs(mean[:, None] - mean)
    else:
        series = np.nan_to_num(signals.own[RESIDUAL][:: 1 + signals.values.size // 4_000_000]).clip(
            -4, 4
        )
        series /= np.linalg.norm(series, axis=0) + 1e-6
        distance = 1 - series.T @ series
    np.fill_diagonal(distance, np.inf)
    return np.argsort(distance, kind="stable")


class _InputBuilder:
    """Makes the network's inputs for cells of one stretch of signals."""

    def __init__(
        self, predictor: Predictor, signals: Signals, rain: Floats | None, steps: int | None = None
    ) -> None:
        self.predictor, self.signals, self.rain = predictor, signals, rain
        self.is_full = predictor.sizes is not None
        self._steps = np.arange(steps or predictor.net.steps)
        self._builder = FeatureBuilder(signals) if self.is_full else None
        self._top = signals.prior.scales.high + 1e-6

    def window(self, cells: TargetCells, k: int | Ints) -> Floats:
        """Return (cells, WINDOW, series), in which all but the `k` nearest are 0."""
        signals, nearest = self.signals, self.predictor.nearest
        rows = (cells.row[:, None] + np.arange(-WINDOW, 0)).clip(0)
        columns = np.column_stack([cells.column, nearest[cells.column]])
        at = rows[:, :, None] * len(nearest) + columns[:, None]
        used = (np.arange(columns.shape[1]) <= np.reshape(k, (-1, 1)))[:, None]
        if not self.is_full:
            values = signals.values.take(at)
            values = np.where(np.isnan(values), signals.usual.take(at), values)
            series = [(2 * values / self._top[columns][:, None] - 1) * used]
            if self.rain is not None:
                series.append(np.nan_to_num(self.rain[rows + 1, cells.column[:, None], :1]) / 3)
            return np.concatenate(series, axis=2)
        residual, level = signals.own[RESIDUAL].take(at), signals.own[LEVEL].take(at)
        known = ~np.isnan(level) & used
        series = [np.where(known, np.arcsinh(each), 0) for each in (residual, level)]
        return np.concatenate([*series, known[:, :, :1]], axis=2)

    def features(self, cells: TargetCells) -> tuple[Floats, ...]:
        """Return the estimates and covariates of the full form."""
        if self._builder is None:
            return ()
        estimates, covariates = self._builder.features(cells, days=self.predictor.days)
        centre, size = self.scaling(cells)
        trend = (centre[:, 1:] - centre[:, :1]) / size[:, :1]  # how the usual value goes on
        trend = trend[
            :, np.unique(np.linspace(0, trend.shape[1] - 1, 4).astype(int))[: trend.shape[1]]
        ]
        if not self.signals.prior.scales.growth.any():
            estimates = np.hstack([estimates, self._neighbour_changes(cells) / size[:, :1]])
        if self.rain is not None:
            grades = self.rain[cells.row, cells.column]
            covariates = np.hstack([covariates, np.nan_to_num(grades) / 3, np.isnan(grades[:, :1])])
        return np.hstack([estimates, trend.clip(-50, 50)]), covariates

    def _neighbour_changes(self, cells: TargetCells) -> Floats:
        """Return how far speeds at the leading sources differ and have moved: a queue travels."""
        values, row = self.signals.values, cells.row[:, None]
        by_signal = self.signals.prior.neighbours
        source = np.hstack(
            [by_signal[each].source[cells.column, :3] for each in (DETAIL, RESIDUAL)]
        )
        last, before, earlier = (values[(row - back).clip(0), source] for back in (1, 2, 4))
        own = values[(row - 1).clip(0), cells.column[:, None]]
        changes = np.hstack([last - own, last - before, last - earlier])
        return np.nan_to_num(changes) * np.tile(source >= 0, 3)

    def scaling(self, cells: TargetCells) -> tuple[Floats, Floats]:
        """Return what an output of 0 means for each cell and step, and the size of 1."""
        at = self.ahead(cells)
        if self.is_full:
            return self.signals.usual[at], self.signals.unit[at]
        half = np.broadcast_to(self._top[at[1]] / 2, at[0].shape)
        return half, half

    def ahead(self, cells: TargetCells) -> tuple[Ints, Ints]:
        """Return the index of each cell's steps."""
        rows = np.minimum(cells.row[:, None] + self._steps, len(self.signals.values) - 1)
        return rows, cells.column[:, None]


class _WindowExamples(NamedTuple):
    cells: TargetCells
    features: tuple[Floats, ...]
    target: Floats  # (cells, steps), 0 where unknown
    size: Floats  # of an error of 1, against the average; 0 where unknown


class _ForecastTrainer:
    """Earlier examples to train on, and later ones to validate on."""

    def __init__(
        self,
        inputs: _InputBuilder,
        spec: ForecastSpec,
        *,
        schedule: TrainingSchedule,
        device: torch.device,
        **training: Any,
    ) -> None:
        self._inputs, self._spec, self._schedule = inputs, spec, schedule
        self._device, self._training = device, training
        self._rng, values = np.random.default_rng(training["seed"]), inputs.signals.values
        known = np.flatnonzero(~np.isnan(values[1:])) + values.shape[1]
        cut = known[int(len(known) * (1 - _VALIDATION_SHARE))] // values.shape[1]
        earlier, later = np.split(known, [np.searchsorted(known, cut * values.shape[1])])
        self._unit = float(
            inputs.scaling(TargetCells(*np.divmod(known[::97], values.shape[1])))[1].mean()
        )
        most = min(_MOST_EXAMPLES, schedule.steps * schedule.batch_size)
        self._every = partial(self._examples, known, most, len(values))
        self._earlier = self._examples(earlier if len(earlier) else later, most, cut)
        self._later = self._examples(later, min(_MOST_HELD_OUT, 1000 + most // 8), len(values))
        self.sizes = [each.shape[1] for each in self._later.features] or None

    def retrain(self, k: int, steps: int) -> list[ForecastNet]:
        """Return more networks, trained on every example for as long as validation found best."""
        steps = max(steps, self._schedule.steps // 2, 1)
        self._earlier, self._schedule = (
            self._every(),
            self._schedule._replace(steps=steps, checks=1),
        )
        return [self.train([k], run)[0] for run in range(1, 1 + _RETRAINED)]

    def train(self, ks: list[int], run: int = 0) -> tuple[ForecastNet, int]:
        inputs, count = self._inputs, len(self._inputs.predictor.nearest)
        series = series_count(
            inputs.predictor.nearest, self._spec.form, has_rain=inputs.rain is not None
        )
        net = ForecastNet(count, series, self._spec.steps, self.sizes).to(self._device)
        own = {"seed": self._training["seed"] + run}
        if run:
            own["label"] = f"  and network {run + 1} of {_RETRAINED + 1}"
        return train_averaged(
            net,
            lambda net, rows: self._loss(net, self._earlier, rows, self._rng.choice(ks, len(rows))),
            lambda net: self._loss(net, self._later, slice(None), ks[-1]),
            rows=len(self._earlier.target),
            schedule=self._schedule,
            **self._training | own,
        )

    def error(self, net: ForecastNet, k: int) -> float:
        """Return the mean absolute error on validation, over every step."""
        miss, _ = self._on_validation(net, k)
        size = self._later.size
        return float((np.abs(miss) * size).sum() / (size > 0).sum() * self._unit)

    def range_scale(self, net: ForecastNet, k: int) -> Floats:
        """Return the factors on the range that leave a tenth of validation beyond each end."""
        miss, reach = self._on_validation(net, k)
        known, range_scale = self._later.size > 0, np.ones((2, self._spec.steps), np.float32)
        for step in np.flatnonzero(known.sum(0) >= 30):
            shares = miss[:, step, None] * [-1, 1] / (reach[:, :, step] + 1e-6)
            range_scale[:, step] = np.quantile(shares[known[:, step]], 1 - _TAIL, axis=0)
        return range_scale.clip(0.3, 5)

    def _examples(self, flat: Ints, most: int, stop: int) -> _WindowExamples:
        inputs, values = self._inputs, self._inputs.signals.values
        cells = TargetCells(
            *np.divmod(
                np.sort(self._rng.choice(flat, min(most, len(flat)), replace=False)),
                values.shape[1],
            )
        )
        centre, size = inputs.scaling(cells)
        target = (values[inputs.ahead(cells)] - centre) / size
        known = ~np.isnan(target) & (
            cells.row[:, None] + np.arange(self._spec.steps) < max(stop, 2)
        )
        return _WindowExamples(
            cells, inputs.features(cells), np.where(known, target, 0), size * known / self._unit
        )

    def _output(
        self, net: ForecastNet, given: _WindowExamples, picked: Any, k: Any
    ) -> torch.Tensor:
        cells = TargetCells(given.cells.row[picked], given.cells.column[picked])
        features = (each[picked] for each in given.features)
        return net(*tensors(self._device, self._inputs.window(cells, k), cells.column, *features))

    def _on_validation(self, net: ForecastNet, k: int) -> tuple[Floats, Floats]:
        with torch.no_grad():
            output = self._output(net, self._later, slice(None), k).cpu().numpy()
        return self._later.target - output[:, 0], output[:, 1:]

    def _loss(self, net: ForecastNet, given: _WindowExamples, picked: Any, k: Any) -> torch.Tensor:
        """Score counts by absolute error and speeds by squared error; near steps count most."""
        middle, below, above = self._output(net, given, picked, k).unbind(1)
        nearness = np.arange(1, self._spec.steps + 1) ** -1.0
        target, size, weight = tensors(
            self._device, given.target[picked], given.size[picked], nearness / nearness.sum()
        )
        miss = (target - middle) * size
        loss = miss**2 / 2 if self._spec.is_speed else miss.abs()
        for beyond in (-miss.detach() - below * size, miss.detach() - above * size):
            loss = loss + 0.3 * (beyond.relu() - _TAIL * beyond)
        return (loss * weight).sum(1).mean()
