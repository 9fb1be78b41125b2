"""The classes, colours and labels of the studies' columns, for maps, pictures and QGIS alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from geoengine.jit import Floats
from geoengine.maps import colours
from geoengine.maps.fields import column_measure, is_quantity, number_measure
from geoengine.maps.packing import Numbers
from geoengine.maps.scene import Measure
from geoengine.studies.result import About


class _Scale(NamedTuple):
    label: str
    unit: str = ""
    stops: Sequence[str] | None = colours.WORSENING
    breaks: Sequence[float] | None = None  # by default, rounded quantiles
    is_skewed: bool = False  # a few features hold most of the total, and should stand out
    missing: str = "Too few passes"


_FREE_FLOW, _NONE, _OFF = "\u00d7 free flow", "None", "Off the network"
_SCALES = {
    "speed_kph": _Scale("Speed", "km/h", None),
    "passes": _Scale("Passes", "", colours.BLUES, missing=_NONE),
    "planning_time_index": _Scale("Planning time", _FREE_FLOW),
    "travel_time_index": _Scale("Mean time", _FREE_FLOW),
    "buffer_index": _Scale("Buffer", "\u00d7 mean time"),
    "lost_vehicle_h": _Scale("Time lost", "vehicle-hours", is_skewed=True),
    "delay_s": _Scale("Mean delay", "s", breaks=(5, 10, 20, 35, 55)),
    "p95_delay_s": _Scale("95th percentile", "s", breaks=(10, 20, 40, 70, 110)),
    "slowdown_pct": _Scale("Extra time in rain", "%", breaks=(5, 10, 20, 35, 50)),
    "change_pct": _Scale("Change in time", "%", colours.DIVERGING, (-30, -15, -5, 5, 15, 30)),
    "trips": _Scale("Trips", "", colours.BLUES, is_skewed=True, missing=_NONE),
    "trips_before": _Scale("Trips before", "", colours.BLUES, is_skewed=True),
    "trips_after": _Scale("Trips after", "", colours.BLUES, is_skewed=True),
    "trips_change": _Scale("Change in trips", "", None),
    "trips_cut_off": _Scale("Trips cut off", is_skewed=True),
    "extra_vehicle_h": _Scale("Cost of closing", "vehicle-hours"),
    "median_duration_s": _Scale("Median time", "s", missing=_NONE),
    "extra_s": _Scale("Extra time", "s", breaks=(1, 15, 30, 60, 180), missing="Cut off or moved"),
    "reachable": _Scale("Within reach", "", colours.RISING, missing=_OFF),
    "reachable_pct": _Scale("Share", "%", colours.RISING, (1, 10, 25, 50, 90), missing=_OFF),
}
_OUTCOMES = ("unchanged", "slower", "end moved", "cut off", "no route before")
_ONE_SCALE = ("trips_before", "trips_after")


def study_measure(about: About, values: pd.Series) -> Measure:
    """Return a study's column in classes. A selection keeps the classes of the whole study."""
    name = str(values.name)
    if name == "outcome" and values.isin(_OUTCOMES).all():
        codes = Numbers(pd.Index(_OUTCOMES).get_indexer(values))
        return Measure("Outcome", colours.DISTINCT[: len(_OUTCOMES)], codes, texts=_OUTCOMES)
    if name not in _SCALES or not is_quantity(values):
        return column_measure(values)
    label, unit, stops, breaks, is_skewed, missing = _SCALES[name]
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    names = _ONE_SCALE if name in _ONE_SCALE else (name,)
    among = np.concatenate([about.whole.get(each, numbers) for each in names])
    if not np.isin(numbers[~np.isnan(numbers)][:10], among).all():  # the caller has changed them
        among = numbers
    if is_skewed:
        breaks = _equal_shares(among) or None
    measure = number_measure(
        label, numbers, unit, breaks=breaks, stops=stops, missing=missing, among=among
    )
    return replace(measure, top="both") if stops == colours.DIVERGING else measure


def _equal_shares(values: Floats) -> list[float]:
    """Return round breaks between classes that each hold a like share of the total."""
    rising = np.sort(values[values > 0])
    if not len(rising):
        return []
    total = np.cumsum(rising)
    return colours.round_breaks(
        rising[np.searchsorted(total, np.linspace(0, 0.999, 600) * total[-1])]
    )
