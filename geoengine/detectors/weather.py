"""The rain at each detector, on its clock."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from geoengine.conditions.rain import Rain, rain_grades
from geoengine.detectors.panel import Clock
from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.routing.costs import SLOT_S

_HOUR_S = 3600


def grades_before(rain: Any, clock: Clock, sites: pd.DataFrame) -> Floats:
    """Return the grade of rain as each row begins, and an hour earlier: (rows, detectors, 2).

    Each detector takes its nearest gauge. None is dry, and NaN is unknown.
    """
    if clock.timezone is None and getattr(getattr(rain, "dtypes", {}).get("time"), "tz", None):
        raise InputError("rain: its times have a zone, but the readings' have none; give timezone=")
    position = sites[["lon", "lat"]].fillna(sites[["lon", "lat"]].mean()).fillna(0)
    nodes = SimpleNamespace(lon=position["lon"].to_numpy(), lat=position["lat"].to_numpy())
    graph = SimpleNamespace(nodes=nodes, links=SimpleNamespace(tail=np.arange(len(sites))))
    weather = Rain.of(rain, SimpleNamespace(timezone=clock.timezone or "UTC", graph=graph))

    moments_s = clock.start_s + clock.period_s * np.arange(clock.count)[:, None] - [1, _HOUR_S]
    slot = moments_s // SLOT_S
    rainfall = weather.rainfall(SLOT_S * np.arange(slot.min(), slot.max() + 1))
    grades = rain_grades(rainfall.mm_h).astype(np.float32)[slot - slot.min()].transpose(0, 2, 1)
    if np.isnan(grades).all():
        raise InputError(f"rain: the {weather} does not cover these readings")
    if len(rainfall.gauge):
        return grades[:, rainfall.gauge]
    return np.broadcast_to(grades, (clock.count, len(sites), 2))
