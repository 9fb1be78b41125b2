"""Rain's effect on travel time: a link takes ``1 + sensitivity * level`` times as long.

The *level* rises with the intensity, piecewise linearly between the starts of the *grades*.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geoengine.jit import Floats, inlined

GRADES_MM_H = (0.1, 2.0, 5.0, 10.0, 20.0, 50.0)  # where grades 1 to 6 start

# The level by mm/h. Smith et al. (2004) measured speeds 3-5% lower in rain, and the Highway
# Capacity Manual (2010) has capacity fall further as the rain grows.
PUBLISHED_MM_H = (0.0, *GRADES_MM_H)
PUBLISHED_LEVELS = (0.0, 0.015, 0.035, 0.045, 0.055, 0.07, 0.09)


def rain_grades(mm_h: Floats, grades_mm_h: Sequence[float] = GRADES_MM_H) -> Floats:
    """Return the grade of each intensity, from 0 (dry) to 6. Unknown stays NaN.

    >>> rain_grades(np.array([0, 0.1, 7, 80, np.nan])).tolist()
    [0.0, 1.0, 3.0, 6.0, nan]
    """
    grade = np.searchsorted(grades_mm_h, mm_h * (1 + 1e-6), "right")
    return np.where(np.isnan(mm_h), np.nan, grade)


@inlined
def rain_factor(sensitivity: Any, level: Any) -> Any:
    """Return how many times as long links take, for numbers or arrays."""
    return np.float32(1) + sensitivity * level
