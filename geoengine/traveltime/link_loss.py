"""The robust gamma deviance of the link model, and its gradient, compiled."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.conditions.rain_effect import rain_factor
from geoengine.jit import Floats, Ints, inlined, step

CURVES = 4

_OUTLIER, _GROSS_ROOT = 2.0, 2.7


class Spans(NamedTuple):
    """Observed times of runs of rows. Ids are renumbered to those that occur."""

    first: Ints  # int64
    took_s: Floats  # float32 by span
    weight: Floats  # float32 by span: one over the relative variance of its time
    link: Ints  # int32 by row
    turn: Ints  # int32 by row
    slot: Ints  # int32 by row
    rain: Ints  # int32 by row
    passes: Floats  # float32 by row: how many like passes it stands for


class CostFactors(NamedTuple):
    """The factors of `routing.costs` by the ids of `Spans`, or the gradient by each. float32."""

    link_s: Floats
    turn_s: Floats
    weights: Floats  # (links, CURVES)
    curves: Floats  # (slots, CURVES)
    rain_weight: Floats
    rain_level: Floats


@step
def gamma_loss(spans: Spans, at: CostFactors, gradient: CostFactors) -> float:
    """Return the loss, and add its gradient to `gradient`.

    The loss is the gamma deviance, whose best fit is the mean time. Past two standard
    deviations it grows only as its root, and past five as its logarithm, so that a trip with a long
    stop in it moves little.
    """
    loss = 0.0
    for span in range(len(spans.took_s)):
        expected_s = 0.0
        for row in range(spans.first[span], spans.first[span + 1]):
            base_s, clock, wet = _factors(spans, at, row)
            expected_s += spans.passes[row] * base_s * clock * wet
        ratio = spans.took_s[span] / expected_s
        deviance = 2 * spans.weight[span] * (ratio - 1 - math.log(ratio))
        root = math.sqrt(1 + deviance / _OUTLIER**2)
        gross = max(root / _GROSS_ROOT, 1.0)
        loss += _OUTLIER**2 * (root / gross * (1 + math.log(gross)) - 1)

        slope = np.float32(spans.weight[span] * (1 - ratio) / (expected_s * root * gross))
        for row in range(spans.first[span], spans.first[span + 1]):
            base_s, clock, wet = _factors(spans, at, row)
            link, slot, rain = spans.link[row], spans.slot[row], spans.rain[row]
            pull = slope * spans.passes[row]
            gradient.link_s[link] += pull * clock * wet
            gradient.turn_s[spans.turn[row]] += pull * clock * wet
            for curve in range(CURVES):
                gradient.weights[link, curve] += pull * base_s * wet * at.curves[slot, curve]
                gradient.curves[slot, curve] += pull * base_s * wet * at.weights[link, curve]
            if at.rain_level[rain] > 0:
                gradient.rain_weight[link] += pull * base_s * clock * at.rain_level[rain]
                gradient.rain_level[rain] += pull * base_s * clock * at.rain_weight[link]
    return loss


@inlined
def _factors(spans: Spans, at: CostFactors, row: int) -> tuple[np.float32, np.float32, np.float32]:
    link = spans.link[row]
    clock = np.float32(0)
    for curve in range(CURVES):
        clock += at.weights[link, curve] * at.curves[spans.slot[row], curve]
    wet = rain_factor(at.rain_weight[link], at.rain_level[spans.rain[row]])
    return at.link_s[link] + at.turn_s[spans.turn[row]], clock, wet
