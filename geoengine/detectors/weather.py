"""The rain at each detector, on its clock."""

from typing import Any

import numpy as np
import pandas as pd

from geoengine.conditions.rain import Rain
from geoengine.conditions.rain_effect import rain_grades
from geoengine.conditions.slots import SLOT_S
from geoengine.detectors.panel import Clock
from geoengine.errors import InputError
from geoengine.jit import Floats

_HOUR_S = 3600


def grades_before(rain: Any, clock: Clock, sites: pd.DataFrame) -> Floats:
    """Return the grade of rain as each row begins, and an hour earlier: (rows, detectors, 2).

    Each detector takes its nearest gauge. None is dry, and NaN is unknown.
    """
    if clock.timezone is None and getattr(getattr(rain, "dtypes", {}).get("time"), "tz", None):
        raise InputError("rain: its times have a zone, but the readings' have none; give timezone=")
    position = sites[["lon", "lat"]].fillna(sites[["lon", "lat"]].mean()).fillna(0)
    weather = (
        rain
        if isinstance(rain, Rain)
        else Rain(rain if rain is not None else 0, clock.timezone or "UTC")
    )

    moments_s = clock.start_s + clock.period_s * np.arange(clock.count)[:, None] - [1, _HOUR_S]
    slot = moments_s // SLOT_S
    rainfall = weather.rainfall(SLOT_S * np.arange(slot.min(), slot.max() + 1))
    grades = rain_grades(rainfall.mm_h).astype(np.float32)[slot - slot.min()].transpose(0, 2, 1)
    if np.isnan(grades).all():
        raise InputError(f"rain: the {weather} does not cover these readings")
    return grades[:, weather.gauges_at(*position.to_numpy().T)]
