"""Time-of-week profiles from a Gaussian basis: workdays, and weekends that start from them.

Until a weekend is seen, it is a workday with most of the morning peak and half of the evening
peak taken off. So a model that has seen only workdays stays close to what it did see.
"""

import numpy as np
import torch

from geoengine.conditions.slots import DAY_SLOTS, WEEK_SLOTS
from geoengine.jit import Floats
from geoengine.traveltime.link_loss import CURVES

KNOT_SLOTS = 3  # curves are learned by the quarter hour
DAY_KNOTS = DAY_SLOTS // KNOT_SLOTS

_PEAKS_H = ((5.5, 11.0), (16.0, 20.0))
_WEEKEND_PEAKS = (0.2, 0.5)  # how much of each is expected to remain


class Week:
    """Turns unit normal effects into curves.

    Attributes
    ----------
    design
        From effects to the log change at each knot of the week. Its first `daily` columns are the
        same on every day, and are applied before the weekend's peaks are taken off.
    """

    def __init__(self) -> None:
        hour = (np.arange(7 * DAY_KNOTS) + 0.5) * 24 / DAY_KNOTS

        def bumps(width_h: float, spread: float, days: range) -> Floats:
            centres = np.arange(0, 24, width_h) + 24 * np.array(days)[:, None]
            apart = (hour[:, None, None] - centres + 84) % 168 - 84
            return spread * np.exp(-np.minimum((apart / width_h) ** 2, 30)).sum(1)

        daily = [
            bumps(3, 0.18, range(7)),
            bumps(1, 0.09, range(7)),
            bumps(0.5, 0.06, range(7)),
        ]
        by_day = [
            bumps(8, 0.1, range(5, 7)),
            bumps(2, 0.1, range(5, 7)),
            *(bumps(3, 0.018, range(day, day + 1)) for day in range(5)),
            *(bumps(4, 0.1, range(day, day + 1)) for day in (5, 6)),
        ]
        self.design = _tensor(np.hstack(daily + by_day))
        self._daily = sum(each.shape[1] for each in daily)
        hour = hour[:DAY_KNOTS]
        self._usual = _tensor(_usual_workday(hour))
        self._flattening = _tensor(np.array([_flattening(hour, *peak) for peak in _PEAKS_H]))

    def curves(self, changes: torch.Tensor, peaks: torch.Tensor) -> torch.Tensor:
        """Return the curves at each knot of the week.

        `changes` has a column that all curves share, then one for each. `peaks` has the height of
        the four usual shapes, then how much of each peak remains at weekends.
        """
        change = 0.5 * changes[:, :1] + 0.6 * changes[:, 1:]
        daily = self.design[:DAY_KNOTS, : self._daily] @ change[: self._daily]
        workday = (self._usual @ (1 + 0.5 * peaks[:4]) + daily).clamp(-4, 4).exp()
        remains = torch.sigmoid(torch.tensor(_WEEKEND_PEAKS).logit() + 1.5 * peaks[4:])
        weekend = workday + ((1 - remains)[:, None, None] * (self._flattening @ workday)).sum(0)
        by_day = self.design[:, self._daily :] @ change[self._daily :]
        return torch.cat([workday] * 5 + [weekend] * 2) * by_day.clamp(-4, 4).exp()


def by_slot(curves: Floats) -> Floats:
    """Interpolate curves from their knots to the slots of the week."""
    knots = np.arange(len(curves)) * KNOT_SLOTS + KNOT_SLOTS // 2
    slots = np.arange(WEEK_SLOTS)
    return np.column_stack([np.interp(slots, knots, each, period=WEEK_SLOTS) for each in curves.T])


def _usual_workday(hour: Floats) -> Floats:
    """Return the log curves that learning starts from, by hour, curve and shape.

    The first curve is flat, the second is slow all day, and the others have one peak each.
    """

    def bump(centre_h: float, width_h: float, power: int = 2) -> Floats:
        return np.exp(-(((hour - centre_h) / width_h) ** power))

    day, morning, evening = bump(14, 7, 6), bump(8.5, 1.2), bump(17.8, 1.4)
    shapes = np.zeros((len(hour), CURVES, 4))
    shapes[:, :, 0] = 0.18 * day[:, None]
    shapes[:, :, 1] = np.outer(day, (-0.2, 0.2, 0, 0))
    shapes[:, 2, 2], shapes[:, 3, 3] = 0.5 * morning, 0.5 * evening
    return shapes


def _flattening(hour: Floats, start_h: float, end_h: float) -> Floats:
    """Return the matrix that gives the change from a day to one drawn straight across a peak."""
    outside = (hour < start_h) | (hour > end_h)
    same = np.eye(len(hour))
    return np.column_stack([np.interp(hour, hour[outside], each[outside]) for each in same]) - same


def _tensor(values: Floats) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
