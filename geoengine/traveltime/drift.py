"""A robust local-level model of the city's pace by day: its drift, and its odd days.

Training restates each trip at the latest level, lets older trips fade, and all but ignores days
that lie far from the level, such as those of a blizzard.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded

from geoengine.conditions.slots import local_days
from geoengine.jit import Floats, Ints

HALF_LIFE_DAYS = 120.0

_DRIFT = 0.005  # the level's standard step in a day
_DAY_SPREAD = 0.02  # of a day around the level, unless the days show more
_ODD = 3.0  # standard deviations at which a day counts for half
_FEWEST_DAYS = 8  # to tell an odd day from its weekday


class Drift(NamedTuple):
    """By local day, from `first_day`."""

    timezone: str
    first_day: int
    scale: Floats  # what brings that day's times to the latest level
    usualness: Floats  # from 0 for an odd day to 1
    recency: Floats  # 1 for the average trip
    last_level: float

    def scale_at(self, time_s: Floats | Ints) -> Floats:
        """Return the `scale` of each moment."""
        return self.scale[self._day(time_s)]

    def is_usual(self, time_s: Floats | Ints) -> np.ndarray:
        """Return whether each moment's day is not odd."""
        return self.usualness[self._day(time_s)] > 0.5

    def weight_at(self, time_s: Floats | Ints) -> Floats:
        """Return how much a trip at each moment counts."""
        return (self.usualness * self.recency)[self._day(time_s)]

    def odd_days(self) -> Ints:
        """Return the days that count for under half."""
        return self.first_day + np.flatnonzero(self.usualness <= 0.5)

    def _day(self, time_s: Floats | Ints) -> Ints:
        return (local_days(time_s, self.timezone) - self.first_day).clip(0, len(self.scale) - 1)


def measure_drift(
    depart_s: Floats, error: Floats, timezone: str, *, start_spread: float | None = None
) -> Drift:
    """Smooth the daily medians of trips' log errors. The trips are in order of departure.

    With `start_spread`, the level is known to have been about 0 before the first day.
    """
    day = local_days(depart_s, timezone)
    count = np.bincount(day - day[0])
    seen, error = count > 0, error - np.median(error) * (start_spread is None)
    median = np.zeros(len(count))
    median[seen] = [np.median(each) for each in np.split(error, np.cumsum(count[seen])[:-1])]
    sampling = (1.9 * np.median(np.abs(error - np.median(error)))) ** 2 / np.maximum(count, 1)

    level: Floats = np.zeros(len(count))
    usualness, spread = np.ones(len(count)), _DAY_SPREAD
    start = np.zeros(len(count))
    if start_spread is not None:
        start[0] = start_spread**-2
        level += np.median(error) * start_spread**2 / (start_spread**2 + _DAY_SPREAD**2)
    for _ in range(8):
        if start_spread is None:
            typical = (1.48 * np.median(np.abs(median - level)[seen])) ** 2
            spread = max(typical - np.median(sampling[seen]), _DAY_SPREAD**2) ** 0.5
        if start_spread is not None or seen.sum() >= _FEWEST_DAYS:
            z = (median - level) / np.sqrt(
                (spread * (1 + (start_spread is not None))) ** 2 + sampling
            )
            usualness = np.where(seen, 1 / (1 + (z / _ODD) ** 6), 1).clip(0.01)
        noise = spread**2 if seen.sum() >= _FEWEST_DAYS else _DAY_SPREAD**2
        precision = seen * usualness / (noise + sampling)
        level = _smoothed(precision * median, precision + start)
    recency = 0.5 ** (np.arange(len(count))[::-1] / HALF_LIFE_DAYS)
    recency /= np.average(recency, weights=count)
    return Drift(
        timezone,
        int(day[0]),
        np.exp(level[-1] - level),
        usualness,
        recency,
        float(np.exp(level[-1])),
    )


def _smoothed(weighted: Floats, precision: Floats) -> Floats:
    """Return the most probable random walk behind noisy values, given each times its precision."""
    bands = np.zeros((3, len(weighted)))
    bands[0, 1:] = bands[2, :-1] = -(_DRIFT**-2)
    bands[1] = precision - bands[0] - bands[2]
    return solve_banded((1, 1), bands, weighted)
