"""Prediction intervals: the spread assumed before training, and its conformal calibration.

A *spread* is the logarithm of p90 over the median, or of the median over p10.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Floats, inlined

_Z90 = 1.2816
_SHARED_VARIANCE = 0.02  # relative, of any span: the driver, the day
_VARIANCE_S = 14.0  # and each second adds this many square seconds: lights, queues
_NOVEL_SPREAD = 0.45  # of a place's own pace, where no trip has been
_NEAR_M, _FAR_M = 100.0, 500.0
_BELOW_P90 = 0.905  # a little over 0.9, as days to come hold surprises that the folds did not
_PRIOR_TRIPS = 10  # calibration counts for half with this many trips


def span_variance(expected_s: Floats) -> Floats:
    """Return the variance that is assumed of a span's time, relative to its square."""
    return _SHARED_VARIANCE + _VARIANCE_S / expected_s


@inlined
def default_spread(expected_s: Any) -> Any:
    """Return the spread of city taxis' times, for numbers, arrays or tensors."""
    return _Z90 * (0.012 + 12 / (expected_s + 25)) ** 0.5


@inlined
def widened(spread: Any, novelty: Any) -> Any:
    """Return a spread that allows for ground unlike any that training saw."""
    return (spread**2 + (_NOVEL_SPREAD * novelty) ** 2) ** 0.5


def novelty_at(distance_m: Floats) -> Floats:
    """Return the *novelty* of places this far from any driven road: 0 near it, and up to 1."""
    return ((distance_m - _NEAR_M) / (_FAR_M - _NEAR_M)).clip(0, 1).astype(np.float32)


def calibrate(error: Floats, below: Floats, above: Floats, weight: Floats | None = None) -> Floats:
    """Return what puts 10%, 50% and 90% of held-out log errors below the three quantiles.

    That is a shift of the median, and a factor on the spread below it and on that above.
    """

    def quantile(values: Floats, share: float) -> float:
        return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))

    trust = len(error) / (len(error) + _PRIOR_TRIPS)
    shift = trust * quantile(error, 0.5)
    needed = [
        quantile(each, _BELOW_P90) for each in ((shift - error) / below, (error - shift) / above)
    ]
    return np.array([shift, *(trust * max(each, 0.02) + 1 - trust for each in needed)])


def quantile_s(p10_s: Any, p50_s: Any, p90_s: Any, probability: float) -> Floats:
    """Return any quantile, taking each side of the median to be log-normal."""
    if not 0 < probability < 1:
        raise InputError(f"probability: must be between 0 and 1, not {probability}")
    z = NormalDist().inv_cdf(probability) / _Z90
    side_s = p90_s if z > 0 else p10_s
    return np.asarray(p50_s * ((side_s + 1e-12) / (p50_s + 1e-12)) ** abs(z))
