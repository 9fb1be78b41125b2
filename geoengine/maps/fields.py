"""A table's columns as tooltip fields and as measures, labelled by their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.maps import colours
from geoengine.maps.packing import Numbers
from geoengine.maps.scene import Field, Measure

_UNITS = {
    "_vehicle_h_per_km": "vehicle-hours per km",
    "_kph": "km/h",
    "_mm_h": "mm/h",
    "_mm": "mm",
    "_km": "km",
    "_m": "m",
    "_s": "s",
    "_min": "min",
    "_vehicle_h": "vehicle-hours",
    "_h": "h",
    "_deg": "°",
    "_pct": "%",
}
_NAMED = {
    "minutes": ("Within", "min"),
    "depart": ("Leaving", ""),
    "period_start": ("Period", ""),
    "time_of_day": ("Time", ""),
    "weekday": ("Day", ""),
    "lost_vehicle_h": ("Time lost", "vehicle-hours"),
    "lost_vehicle_h_per_km": ("Time lost", "vehicle-hours per km"),
    "low_pct": ("95% interval from", "%"),
    "high_pct": ("95% interval to", "%"),
    "vehicle_km": ("Distance driven", "vehicle-km"),
}
_IDS = ("id", "u", "v", "component")
_LONGEST_TEXT = 200
_SIGNIFICANT_DIGITS = 3


def label_and_unit(column: object) -> tuple[str, str]:
    """Read a column's name.

    >>> label_and_unit("mean_speed_kph")
    ('Mean speed', 'km/h')
    """
    name = str(column).removeprefix("is_").replace("p95_", "95th_percentile_")
    if name in _NAMED:
        return _NAMED[name]
    suffix = next((suffix for suffix in _UNITS if name.endswith(suffix)), "")
    words = name.removesuffix(suffix).replace("_", " ").replace("osm ", "OSM ")
    return words[:1].upper() + words[1:], _UNITS.get(suffix, "")


def is_quantity(values: pd.Series) -> bool:
    """Say whether a column measures something, as opposed to naming it."""
    return values.dtype.kind in "iuf" and str(values.name).rpartition("_")[2].lower() not in _IDS


def as_numbers(values: Any) -> Numbers:
    """Return floats with enough decimals to tell the typical ones apart."""
    floats = pd.Series(np.ravel(values)).to_numpy(np.float64, na_value=np.nan)
    sizes = np.abs(floats[np.isfinite(floats) & (floats != 0)])
    if (sizes % 1 == 0).all():
        return Numbers(floats)
    spread = np.subtract(*np.quantile(sizes, [0.9, 0.1])) or np.inf
    typical = min(np.median(sizes), 10 * spread)
    decimals = int(np.clip(_SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(typical)), 0, 12))
    digits = decimals + 1 + int(np.floor(np.log10(np.median(sizes))))
    return Numbers(floats, decimals, digits=max(digits, _SIGNIFICANT_DIGITS))


def as_texts(values: Any) -> tuple[np.ndarray, list[str]]:
    """Return each value's index into a list of texts, in their natural order. Missing is NaN."""
    column = pd.Series(values)
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    codes, distinct = pd.factorize(column, sort=True)
    if column.dtype.kind == "M":
        texts = distinct.strftime("%a %Y-%m-%d %H:%M:%S").str.removesuffix(":00").tolist()
    elif column.dtype.kind == "b":
        texts = ["yes" if value else "no" for value in distinct]
    else:
        texts = [str(value)[:_LONGEST_TEXT] for value in distinct.tolist()]
    return np.where(codes < 0, np.nan, codes), texts


def text_field(label: str, values: Any) -> Field:
    """Return values that are shown as they are written."""
    codes, texts = as_texts(values)
    return Field(label, Numbers(codes), texts=texts)


def column_field(values: pd.Series) -> Field:
    """Return a column as a field. Its name gives the label and the unit."""
    label, unit = label_and_unit(values.name)
    if is_quantity(values):
        return Field(label, as_numbers(values.astype("float64")), unit)
    if values.dtype.kind in "iu" and not (values.abs() > 2**50).any():
        return Field(label, Numbers(values.astype("float64")))
    return text_field(label, values)


def number_measure(
    label: str,
    values: Any,
    unit: str,
    *,
    breaks: Sequence[float] | None = None,
    stops: Sequence[str] | None = None,
    missing: str = "No value",
    among: Floats | None = None,
) -> Measure:
    """Return numbers in classes, which are fitted to them or to a wider set that they are `among`.

    Speeds run from red to blue, and changes part at zero.
    """
    numbers = as_numbers(values)
    shown = np.round(np.asarray(numbers.values if among is None else among), numbers.decimals)
    shown = shown[np.isfinite(shown)]
    is_speed = unit == "km/h"
    top: Any = "low" if is_speed else "high"
    if breaks is None and stops is None and (shown < 0).any() and (shown > 0).any():
        steps = colours.round_breaks(np.abs(shown[shown != 0]))[::2] or [np.abs(shown).max()]
        breaks = [*(-step for step in reversed(steps)), *steps]
        stops, top = colours.DIVERGING[:: -1 if is_speed else 1], "both"
    elif breaks is None and stops is None and is_speed:
        breaks, stops = colours.speed_classes(shown)
    breaks = colours.round_breaks(shown) if breaks is None else _checked(breaks)
    stops = stops or (colours.RED_TO_BLUE if is_speed else colours.RISING)
    scale = colours.ramp(stops, len(breaks) + 1)
    return Measure(label, scale, numbers, unit, breaks, missing=missing, top=top)


def text_measure(label: str, values: Any) -> Measure:
    """Return categories. Past the number of distinct colours, the rarest are lumped together."""
    codes, texts = as_texts(values)
    known, most = ~np.isnan(codes), len(colours.DISTINCT)
    if len(texts) <= most:
        return Measure(label, colours.DISTINCT[: len(texts)], Numbers(codes), texts=texts)
    counts = np.bincount(codes[known].astype(int))
    common = np.sort(np.argsort(-counts, kind="stable")[:most])
    recoded = np.full(len(texts), most)
    recoded[common] = np.arange(most)
    codes[known] = recoded[codes[known].astype(int)]
    names = [*(texts[each] for each in common), f"{len(texts) - most:,} others"]
    return Measure(label, [*colours.DISTINCT, colours.OTHER], Numbers(codes), texts=names)


def _checked(breaks: Sequence[float]) -> list[float]:
    cuts = pd.to_numeric(pd.Series(breaks), errors="coerce").to_numpy(np.float64)
    if not (np.isfinite(cuts).all() and (np.diff(cuts) > 0).all() and len(cuts) <= 20):
        raise InputError(f"breaks: must be up to 20 rising numbers, not {breaks!r:.60}")
    return cuts.tolist()


def column_measure(
    values: pd.Series, *, unit: str | None = None, breaks: Sequence[float] | None = None
) -> Measure:
    """Return a column as numbers or as categories. Its name gives the label and the unit."""
    label, named_unit = label_and_unit(values.name)
    if is_quantity(values):
        return number_measure(label, values.astype("float64"), unit or named_unit, breaks=breaks)
    if breaks is not None:
        raise InputError(f"breaks: {values.name!r} does not hold quantities")
    return text_measure(label, values)


def require_column(frame: pd.DataFrame, name: object, option: str) -> pd.Series:
    """Return the column that an option names."""
    if name not in frame.columns:
        raise InputError(
            f"{option}: there is no {name!r}, only {', '.join(map(str, frame.columns))}"
        )
    return frame[name]
