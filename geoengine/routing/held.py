"""Costs that follow the clock, held still for a while, so that the hierarchy can answer."""

import math

import numpy as np

from geoengine.jit import Floats, kernel
from geoengine.routing.costs import SLOT_S, Pace, link_factor


@kernel
def mean_factors(pace: Pace, start_s: float, span_s: float) -> Floats:
    """Return each link's mean factor over a positive span of time."""
    factors = np.zeros(len(pace.rain_weight), np.float32)
    first, last = (start_s - pace.start_s) / SLOT_S, (start_s + span_s - pace.start_s) / SLOT_S
    for slot in range(math.floor(first), math.ceil(last)):
        share = (min(slot + 1, last) - max(slot, first)) / (last - first)
        for link in range(len(factors)):
            factors[link] += share * link_factor(pace, link, slot)
    return factors
