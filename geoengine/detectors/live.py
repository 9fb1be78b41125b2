"""Travel-time ratios from detectors as link factors, decaying with distance and with age.

A detector's *factor* is how many times longer than usual its vehicles take. Nothing here trains a
network, or reads a period that had not ended by the moment in question.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geoengine.conditions.calendar import SATURDAY, Calendar
from geoengine.conditions.rain import Rain, RainLike
from geoengine.conditions.slots import DAY_S, SLOT_S
from geoengine.detectors.attach import attach
from geoengine.detectors.free_flow import measures
from geoengine.detectors.panel import rows_of
from geoengine.detectors.spread import spread
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.network.network import Network
from geoengine.routing.costs import Costs, Live
from geoengine.traveltime.recent import FADE_S, Recent

_STALE_S = 3600.0
_CARRIED_S = 900.0  # how long a gap is bridged by the last reading
USUAL_DAYS, _USUAL_WITHIN_S = 35, 1200
_FEW_VEHICLES = 3.0  # so many count for as much as the usual factor
_SLOWEST, _FASTEST = 8.0, 0.5
_CRAWL_KPH = 3.0


def with_detectors(
    recent: Recent | None, source: Any, network: Network, costs: Costs, now_s: float, rain: RainLike
) -> Recent:
    """Add what `Detectors`, or a monitor's `Snapshot`, say to what `recent` trips do.

    The costs allow for the `rain` already, so what it explains is not counted again.
    """
    calendar = costs.calendar if (costs.curves != 1).any() else network.calendar
    factor, weight = _link_factors(source, network, calendar, now_s)
    rainfall = Rain.of(rain, network).rainfall(np.array([int(now_s // SLOT_S - 1) * SLOT_S]))
    mm_h = rainfall.filled(0).mm_h[0, rainfall.gauge if len(rainfall.gauge) else 0]
    factor /= costs.rain_factors(mm_h)
    rest = 1.0 if recent is None else recent.factors.factor
    joined = (weight * factor + (1 - weight) * rest).astype(np.float32)
    return Recent(Live(joined, now_s, FADE_S), None if recent is None else recent.log)


def _link_factors(
    source: Any, network: Network, calendar: Calendar, now_s: float
) -> tuple[Floats, Floats]:
    """Return each link's factor, and its weight, from 0 to 1."""
    detectors = getattr(source, "detectors", source)
    if not isinstance(detectors, Detectors):
        raise InputError(f"detectors: expected Detectors or a Snapshot, not {source!r:.60}")
    clock = detectors.clock.anchored(network.timezone, now_s)
    row = math.floor((now_s - clock.start_s) / clock.period_s) - 1
    if source is not detectors and source.row > row:
        raise InputError(f"detectors: the snapshot of {source.time} had not ended by now")
    row = min(row, clock.count - 1 if source is detectors else source.row)
    age_s = now_s - clock.start_s - (row + 1) * clock.period_s
    if row < 0 or age_s > max(_STALE_S, clock.period_s):
        raise InputError(f"detectors: none has a reading in the hour before now: {detectors}")

    usual = _usual_rows(detectors, calendar, row)
    if source is detectors:
        excess = _carried_excess(detectors, row, usual)
    else:
        excess = _forecast_excess(source, calendar, usual)
    return spread(excess * math.exp(-age_s / FADE_S), *_places(detectors, network), network.graph)


def _usual_rows(detectors: Detectors, calendar: Calendar, row: int) -> dict[str, Floats]:
    """Return the readings around this time of day on earlier days of the same kind."""
    first = max(row - USUAL_DAYS * detectors.clock.per_day, 0)
    past = replace(detectors.clock.part(first, row + 1), calendar=calendar)
    apart_s = (past.slot - past.slot[-1]) * past.period_s
    near = np.abs((apart_s + DAY_S // 2) % DAY_S - DAY_S // 2) <= _USUAL_WITHIN_S
    near &= np.arange(past.count) < past.count - past.per_day // 2
    kind, is_off = np.maximum(past.day_type, SATURDAY - 1), past.day_type >= SATURDAY
    choices = (near & (kind == kind[-1]), near & (is_off == is_off[-1]), near)
    for chosen in choices:
        rows = first + np.flatnonzero(chosen)
        found = {name: values[rows] for name, values in detectors.panel.values.items()}
        if any(not np.isnan(each).all() for each in found.values()):
            return found
    raise InputError("detectors: needs readings of an earlier day too, to know what is usual now")


def _excess(latest: Mapping[str, Floats], usual: Mapping[str, Floats]) -> Floats:
    """Return each detector's factor less 1; NaN where it is unknown.

    Speed is timed by the vehicles that pass, and so misses a queue that stands. The time that each
    covers the loop overstates one. The factor is the geometric mean of the two.
    """
    (flow, speed, occupancy), (flows, speeds, occupancies) = measures(latest), measures(usual)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns of NaN
        by_speed = (
            1 / np.maximum(speed, _CRAWL_KPH) / np.nanmean(1 / speeds.clip(_CRAWL_KPH), axis=0)
        )
        by_speed = 1 + (by_speed - 1) * np.nan_to_num(flow / (flow + _FEW_VEHICLES), nan=1)
        dwell = np.nansum(occupancies + 0 * flows, 0) / np.nansum(flows + 0 * occupancies, 0)
        by_dwell = (occupancy / dwell + _FEW_VEHICLES) / (flow + _FEW_VEHICLES)
        by_cover = np.sqrt((occupancy + 0.1) / (np.nanmean(occupancies, axis=0) + 0.1))
        by_dwell = np.where(np.isnan(flow), by_cover, by_dwell)
        factor = np.exp(np.nanmean(np.log([by_speed, by_dwell.clip(0.1, 2 * _SLOWEST)]), axis=0))
        # With counts alone, the Bureau of Public Roads' curve, taking the usual flow as 80% full.
        load = 0.8 * (flow + 20) / (np.nanmean(flows, axis=0) + 20)
        by_flow = (1 + 0.15 * load.clip(max=1.3) ** 4) / (1 + 0.15 * 0.8**4)
    return np.where(np.isnan(factor), by_flow, factor).clip(_FASTEST, _SLOWEST) - 1


def _carried_excess(detectors: Detectors, row: int, usual: Mapping[str, Floats]) -> Floats:
    """Return the latest excess, bridging a short gap with the reading before it, faded."""
    excess, period_s = np.full(len(detectors.ids), np.nan), detectors.clock.period_s
    for back in range(1 + min(int(_CARRIED_S // period_s), 15)):
        values = {
            n: rows_of(v, row - back, row - back + 1)[0] for n, v in detectors.panel.values.items()
        }
        older = _excess(values, usual) * math.exp(-back * period_s / FADE_S)
        excess = np.where(np.isnan(excess), older, excess)
    return excess


def _forecast_excess(snapshot: Any, calendar: Calendar, usual: Mapping[str, Floats]) -> Floats:
    """Return the excess whose fading best fits both the repaired readings and the forecast."""
    found = snapshot.columns
    excess = _excess({name: found[name] for name in snapshot.quantities}, usual)
    forecast = {n: found[f"{n}_forecast"] for n in snapshot.quantities if f"{n}_forecast" in found}
    if list(forecast) == ["flow"] and len(snapshot.quantities) > 1:
        return excess
    row = snapshot.row + math.ceil(60 * snapshot.ahead_min / snapshot.detectors.clock.period_s)
    later = _excess(forecast, _usual_rows(snapshot.detectors, calendar, row))
    fade = math.exp(-60 * snapshot.ahead_min / FADE_S)
    return np.where(np.isnan(later), excess, (excess + fade * later) / (1 + fade**2))


def _places(detectors: Detectors, network: Network) -> tuple[Ints, Floats]:
    """Return each detector's link on this network, or -1, and its offset."""
    sites = detectors.sites
    if detectors.network is None:
        sites = attach(sites, network, detectors.radius_m)
    elif detectors.network.fingerprint != network.fingerprint:
        sites = attach(sites.drop(columns="link_id"), network, detectors.radius_m)
    if sites["link_id"].isna().all():
        raise InputError(f"detectors: none is on this network: {sites['attach_status'].iloc[0]}")
    return sites["link_id"].to_numpy(np.int64, na_value=-1), sites["offset_m"].to_numpy()
