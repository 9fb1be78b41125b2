"""Free-flow speed and capacity of each detector's road, from percentiles of its readings."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats

_MOST_ROWS = 4000
_FEW_VEHICLES = 3.0  # so many count for as much as the belief that the road is free
_LIGHT_OCCUPANCY = 0.05  # a loop covered less than this has no queue on it
_CRITICAL_OCCUPANCY = 0.2


class FreeFlow(NamedTuple):
    """By detector, float32; NaN for what it does not measure."""

    free_kph: Floats
    free_dwell: Floats  # occupancy per vehicle
    most_flow: Floats


def fit_free_flow(values: Mapping[str, Floats]) -> FreeFlow:
    """Learn from readings by time and detector."""
    stride = 1 + len(next(iter(values.values()))) // _MOST_ROWS
    flow, speed, occupancy = measures({name: each[::stride] for name, each in values.items()})
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns of NaN
        dwell = np.where((flow >= _FEW_VEHICLES) & (occupancy > 0), occupancy / flow, np.nan)
        free_kph = np.nanquantile(speed, 0.8, axis=0)
        found = free_kph, np.nanquantile(dwell, 0.2, axis=0), np.nanquantile(flow, 0.98, axis=0)
    return FreeFlow(*np.array(found, np.float32))


def measures(values: Mapping[str, Floats]) -> tuple[Floats, Floats, Floats]:
    """Return flow, speed and occupancy, with NaN for one that is absent."""
    absent = np.full(next(iter(values.values())).shape, np.nan)
    return (
        values.get("flow", absent),
        values.get("speed_kph", absent),
        values.get("occupancy", absent),
    )


def speed_ratio(free_flow: FreeFlow, values: Mapping[str, Floats]) -> Floats:
    """Return speed as a share of the road's free speed, up to 1; NaN where nothing tells.

    With no speed, the time that each vehicle covers the loop stands in, and failing that the
    occupancy. A few slow vehicles on an empty road are not a jam.
    """
    flow, speed, occupancy = measures(values)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = speed / free_flow.free_kph
        share = np.where(np.isnan(share), free_flow.free_dwell * flow / occupancy, share)
    share = np.where(np.isnan(share), 1 / (1 + (occupancy / _CRITICAL_OCCUPANCY) ** 4 / 2), share)
    crowding = np.where(
        np.isnan(occupancy), flow / (flow + _FEW_VEHICLES), occupancy / _LIGHT_OCCUPANCY
    )
    share = 1 - (1 - share.clip(0, 1)) * np.nan_to_num(crowding, nan=1).clip(0, 1)
    return np.where((flow == 0) & ~(occupancy > 0) & np.isnan(speed), 1, share)
