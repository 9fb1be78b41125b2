"""Arrival times along a tour as distributions, by Monte Carlo simulation with a Gaussian copula.

Each leg's time is log-normal on either side of its median, with a longer tail past its p90. All
legs share one draw, so that on a bad day each is slow. A delay carries on until a wait absorbs it.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats

# Both were chosen on the sample's validation days. A tour's legs share their hours and driver,
# so they have more in common than the trips of one day, whose correlation a model measures.
TOUR_CORRELATION = 0.3
_TAIL = 0.9  # puts p99 at 3.3 standard scores, in place of 2.3

_DAYS = 2000
_Z90 = NormalDist().inv_cdf(0.9)


class Arrivals(NamedTuple):
    """By leg."""

    on_time: Floats  # the chance of arriving by the deadline
    quantile_s: Floats  # the time by which it arrives with the probability asked for


class Simulation:
    """The same simulated days for every tour, so that a tour always gets the same chances."""

    def __init__(self, correlation: float, most_legs: int) -> None:
        normal = np.array([NormalDist().inv_cdf((day + 0.5) / _DAYS) for day in range(_DAYS)])
        own = np.random.default_rng(0).permuted(np.tile(normal, (most_legs, 1)), axis=1)
        scores = np.sqrt(correlation) * normal + np.sqrt(1 - correlation) * own
        self._scores = scores + _TAIL * (scores - _Z90).clip(0) ** 2

    def arrivals(
        self,
        start_s: float,
        ranges_s: Floats,
        windows_s: Floats,
        service_s: Floats,
        probability: float,
    ) -> Arrivals:
        """Drive legs with (p10, p50, p90) to stops with (earliest, latest) and service times."""
        low, middle, high = np.log(ranges_s + 1e-9).T[:, :, None]
        scores = self._scores[: len(ranges_s)] / _Z90
        arrive_s = np.exp(middle + scores * np.where(scores > 0, high - middle, middle - low))
        depart_s = np.full(_DAYS, start_s)
        for leg, earliest_s in enumerate(windows_s[:, 0]):
            arrive_s[leg] += depart_s
            depart_s = np.maximum(arrive_s[leg], earliest_s) + service_s[leg]
        return Arrivals(
            (arrive_s <= windows_s[:, 1:]).mean(axis=1),
            np.quantile(arrive_s, probability, axis=1, method="inverted_cdf"),
        )
