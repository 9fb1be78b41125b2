"""Training the LSTM by quantile regression, and the conformal calibration of its ranges."""

from typing import NamedTuple

import numpy as np
import torch

from geoengine.jit import Bools, Floats, Ints
from geoengine.learning.splits import split_by_time
from geoengine.learning.training import TrainingSchedule, pick_device, train
from geoengine.network.ragged import owners, ranges
from geoengine.traveltime import lstm
from geoengine.traveltime.features import LIVE_FEATURES
from geoengine.traveltime.paths import first_rows
from geoengine.traveltime.spread import calibrate, span_variance

_FEWEST_TRIPS = 400  # with fewer, the network stays as it starts, and only the ranges are fitted
_BATCH_PARTS = 1024
_STEPS = 600
_MOST_CHECKED = 2000


class Examples(NamedTuple):
    """Trips and their sub-paths."""

    size: Ints  # by trip: how many sub-paths it has
    depart_s: Floats
    live: Bools  # whether its window holds recent trips
    truth: Floats  # the log of its time over the link model's
    live_change: Floats  # the log of what the live factors made of the link model's time
    window: Floats  # by sub-path, from here on
    static: Floats
    expected_s: Floats
    ratio: Floats  # its time over the link model's; NaN where only a longer span's is known


def train_lstm(
    examples: Examples, *, hidden_size: int, seed: int, device: str, progress: bool
) -> lstm.Correction:
    """Train on the earlier examples, stop by the latest, and calibrate on all of them."""
    scaling = lstm.Scaling(
        lstm.measure(examples.window, slice(1)),
        lstm.measure(examples.static, slice(LIVE_FEATURES, None)),
    )
    examples = examples._replace(
        window=lstm.scaled(examples.window, scaling.window),
        static=lstm.scaled(examples.static, scaling.static),
    )
    trainer = _Trainer(examples, lstm.new_weights(hidden_size, seed), pick_device(device))
    if len(np.unique(examples.depart_s[~examples.live])) >= _FEWEST_TRIPS:
        earlier, later = split_by_time(examples.depart_s, (0.85, 0.15))
        later = later[:: len(later) // _MOST_CHECKED + 1]
        batch_size = max(int(_BATCH_PARTS / examples.size.mean()), 16)
        steps = min(_STEPS, 10 * len(earlier) // batch_size + 20)
        train(
            trainer,
            lambda rows: trainer.loss(earlier[rows]),
            lambda: trainer.loss(later),
            rows=len(earlier),
            schedule=TrainingSchedule(steps, batch_size, 4e-3, 0.5, checks=6),
            project=trainer.project,
            seed=seed,
            label="Training the LSTM",
            progress=progress,
        )
    weights = lstm.LstmWeights(*(each.detach().cpu().numpy() for each in trainer.weights))
    return lstm.Correction(weights, scaling, trainer.calibration())


class _Trainer(torch.nn.Module):
    def __init__(self, examples: Examples, start: lstm.LstmWeights, device: torch.device) -> None:
        super().__init__()
        *learned, bounds, offset = (torch.from_numpy(each).to(device) for each in start)
        self.learned = torch.nn.ParameterList(learned)
        self.weights = lstm.LstmWeights._make([*self.learned, bounds, offset])
        self.project()
        self._examples, self._first, self._device = examples, first_rows(examples.size), device

    def project(self) -> None:
        """Put the weights back among those of a monotone network."""
        with torch.no_grad():
            for each, most in lstm.constraints(self.weights):
                each.clamp_(0, most)

    def _on_device(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self._device)

    def head(self, trips: Ints) -> tuple[lstm.HeadOutput, Ints]:
        """Return what the network says of some trips, and the numbers of their sub-paths."""
        examples, put = self._examples, self._on_device
        parts = ranges(self._first[trips], examples.size[trips])
        trip = put(owners(first_rows(examples.size[trips])).astype(np.int64))

        def sum_by_trip(values: torch.Tensor) -> torch.Tensor:
            return values.new_zeros(len(trips), values.shape[1]).index_add(0, trip, values)

        window, static = put(examples.window[parts]), put(examples.static[parts])
        outputs = lstm.forward(torch, self.weights, window, static)
        return lstm.output_head(torch, outputs, put(examples.expected_s[parts]), sum_by_trip), parts

    def loss(self, trips: Ints) -> torch.Tensor:
        """Return the pinball loss of the three quantiles, plus the deviance of timed sub-paths."""
        head, parts = self.head(trips)
        examples, put = self._examples, self._on_device
        expected_s, ratio = examples.expected_s[parts], examples.ratio[parts]
        trip_s = np.add.reduceat(expected_s, first_rows(examples.size[trips])[:-1])
        median = head.median + lstm.damped(self.weights, put(examples.live_change[trips]))
        error = put(examples.truth[trips]) - median
        # The ends of the range do not pull on the median.
        low, high = error.detach() + head.below, error.detach() - head.above
        sides = 0.1 * low + (-low).relu() - 0.1 * high + high.relu()
        pinball = error.abs() + sides * put(~examples.live[trips])  # a live range is the plan's
        loss = (pinball * put(span_variance(trip_s) ** -0.5)).sum()

        weight = np.where(np.isnan(ratio), 0, 1 / span_variance(expected_s))
        deviance = put(np.nan_to_num(ratio)) * (-head.part).exp() + head.part
        return (loss + (deviance * put(weight)).sum()) / len(trips)

    def calibration(self) -> Floats:
        """Return what puts 10%, 50% and 90% of the planned trips below the three quantiles."""
        trips = np.flatnonzero(~self._examples.live)
        with torch.no_grad():
            chunks = np.array_split(trips, len(trips) // 500 + 1)
            heads = [torch.stack(self.head(chunk)[0][1:]) for chunk in chunks]
        median, below, above = torch.cat(heads, 1).cpu().numpy()
        return calibrate(self._examples.truth[trips] - median, below, above).astype(np.float32)
