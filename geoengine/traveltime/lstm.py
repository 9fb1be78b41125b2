"""The LSTM that all sub-paths share, and how its outputs become a trip's median and range.

It is written once, over `xp`: torch while it learns, and numpy afterwards, so that an ETA does
not wait for torch to be imported.

It is a monotone network: its cell state is never negative, and neither is any weight on the way
from a live feature to the median. So slower live traffic never shortens an estimate.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from geoengine.jit import Floats
from geoengine.traveltime.features import CHANNELS, LIVE_FEATURES, STATIC_FEATURES
from geoengine.traveltime.spread import default_spread

Array = Any  # a numpy array or a torch tensor

_DENSE, _FREE = 48, 32  # units of the dense layer, and those of them that see nothing live
_MOST_DAMPING, _DAMPED = 0.7, 0.5  # of a live change, up to this logarithm
_SELDOM = 0.02
# Outputs: the sub-path's mean, then its say in the trip's median and its lower and upper spread.
# Each is a logarithm, bounded by this much either way.
_BOUNDS = (0.6, 0.3, 1.5, 1.5)


class LstmWeights(NamedTuple):
    """The network's weights. All float32."""

    input_gates: Array  # (CHANNELS, 4 * hidden)
    hidden_gates: Array  # (hidden, 4 * hidden)
    gate_bias: Array
    hidden_dense: Array  # (hidden, dense)
    static_dense: Array  # (STATIC_FEATURES, dense)
    dense_bias: Array
    dense_out: Array  # (dense, outputs)
    static_out: Array  # (STATIC_FEATURES, outputs)
    out_bias: Array
    damping: Array  # (1): how much of a small change by the live factors is not believed
    bounds: Array  # by output; not learned
    cell_offset: Array  # (1), added to the cell gate; not learned. 1 keeps the cell positive.


class Scaling(NamedTuple):
    """The low, high, mean and spread of each input in training: (4, inputs), float32."""

    window: Floats
    static: Floats


class Correction(NamedTuple):
    """The trained network."""

    weights: LstmWeights
    scaling: Scaling
    calibration: Floats  # a shift of the median, and factors on the spread below and above


class HeadOutput(NamedTuple):
    """What the network says, in logarithms: by sub-path, then by trip."""

    part: Array  # the sub-path's mean time over the link model's
    median: Array  # the trip's median over the link model's time
    below: Array  # from p10 up to the median
    above: Array  # from the median up to p90


def new_weights(hidden_size: int, seed: int) -> LstmWeights:
    """Return weights that change nothing yet: every output is 0."""
    generator = np.random.default_rng(seed)

    def random(rows: int, columns: int) -> Floats:
        return generator.normal(0, 0.6 / rows**0.5, (rows, columns))

    weights = LstmWeights(
        random(CHANNELS, 4 * hidden_size),
        random(hidden_size, 4 * hidden_size) / 2,
        np.repeat([0, 0, 0, -0.5], hidden_size),
        random(hidden_size, _DENSE),
        random(STATIC_FEATURES, _DENSE),
        np.zeros(_DENSE),
        np.zeros((_DENSE, len(_BOUNDS))),
        np.zeros((STATIC_FEATURES, len(_BOUNDS))),
        np.zeros(len(_BOUNDS)),
        np.zeros(1),
        np.array(_BOUNDS),
        np.ones(1),
    )
    return LstmWeights(*(each.astype(np.float32) for each in weights))


def constraints(weights: LstmWeights) -> list[tuple[Array, float]]:
    """Return views of the weights that keep the network monotone, each from 0 to its limit."""
    return [
        (weights.input_gates[1:], np.inf),
        (weights.hidden_gates, np.inf),
        (weights.hidden_dense[:, :_FREE], 0),
        (weights.hidden_dense[:, _FREE:], np.inf),
        (weights.static_dense[:LIVE_FEATURES, :_FREE], 0),
        (weights.static_dense[:LIVE_FEATURES, _FREE:], np.inf),
        (weights.dense_out[_FREE:, :2], np.inf),
        (weights.static_out[:LIVE_FEATURES, :2], np.inf),
        (weights.damping, _MOST_DAMPING),
    ]


def damped(weights: LstmWeights, live_change: Array) -> Array:
    """Return what to add to a trip's log median, given the log change by its live factors."""
    return -weights.damping * live_change.clip(-_DAMPED, _DAMPED)


def measure(values: Floats, planned: slice) -> Floats:
    """Return one field of `Scaling` from the training inputs.

    The `planned` ones are winsorised, so that what was seldom seen is not extrapolated to.
    """
    values = values.reshape(-1, values.shape[-1])
    spread = np.maximum(values.std(0, dtype=np.float64), 0.03)
    mean = values.mean(0, dtype=np.float64)
    scaling = np.array([values.min(0), values.max(0), mean, spread], np.float32)
    scaling[:2, planned] = np.quantile(values[:, planned], [_SELDOM, 1 - _SELDOM], axis=0)
    return scaling


def scaled(values: Floats, scaling: Floats) -> Floats:
    """Standardise inputs, first holding them to the range seen in training."""
    low, high, mean, spread = scaling
    return (np.minimum(np.maximum(values, low), high) - mean) / spread


def forward(xp: Any, weights: LstmWeights, window: Array, static: Array) -> Array:
    """Return the bounded outputs for each sub-path, from scaled inputs.

    Sub-paths run along the last axis inside, which keeps each gate contiguous.
    """
    size = len(weights.hidden_gates)
    hidden = cell = None
    for inputs in xp.moveaxis(window, 0, -1):
        gates = weights.input_gates.T @ inputs + weights.gate_bias[:, None]
        if hidden is not None:
            gates = gates + weights.hidden_gates.T @ hidden
        # A sigmoid is a shifted tanh, so one call serves all four gates.
        input_gate, forget_gate, output_gate, cell_gate = xp.tanh(gates).reshape(4, size, -1)
        added = (1 + input_gate) * (cell_gate + weights.cell_offset)
        cell = 0.5 * (added if cell is None else added + (1 + forget_gate) * cell)
        hidden = (0.5 + 0.5 * output_gate) * xp.tanh(cell)
    mixed = hidden.T @ weights.hidden_dense + static @ weights.static_dense  # type: ignore[union-attr]
    dense = xp.tanh(mixed + weights.dense_bias)
    outputs = dense @ weights.dense_out + static @ weights.static_out + weights.out_bias
    return weights.bounds * xp.tanh(0.2 * outputs)


def output_head(
    xp: Any, outputs: Array, link_model_s: Array, sum_by_trip: Callable[[Array], Array]
) -> HeadOutput:
    """Add up sub-paths: the trip's time is the sum of their corrected times."""
    part, *others = outputs.T
    by_part = [link_model_s * each for each in (xp.ones_like(part), xp.exp(part), *others)]
    sums = sum_by_trip(xp.stack(by_part, 1))
    trip_s = sums[:, 0]
    mean, skew, below, above = (sums[:, 1:] / trip_s[:, None]).T
    spread = default_spread(trip_s)
    return HeadOutput(part, xp.log(mean) + skew, spread * xp.exp(below), spread * xp.exp(above))
