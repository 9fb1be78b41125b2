"""A model's speed profiles as a table: the learned speed of each link by time of day."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import polars as pl

from geoengine.conditions.calendar import SUNDAY, WEEKDAYS, Calendar
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S, DAY_SLOTS, SLOT_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Ints
from geoengine.network.network import Network
from geoengine.studies.periods import HOLIDAY, Fold, Period, period_keys, window
from geoengine.studies.result import About, Study
from geoengine.studies.streets import By, Grouping

if TYPE_CHECKING:
    from geoengine.traveltime.model import TravelTimeModel

DAYS = (*WEEKDAYS, HOLIDAY)
UNSEEN = {
    "is_road_seen": "Estimated, as no trip was seen on this road",
    "is_time_seen": "Estimated, as no trip was seen on such a day at this hour",
}

_MONDAY = 4  # 5 January 1970
_MOST_ROWS = 30_000_000


def day_types(calendar: Calendar) -> Ints:
    """Return the day type of each of `DAYS` in an ordinary week."""
    return np.append(Calendar(weekend=calendar.weekend).day_types(_MONDAY + np.arange(7)), SUNDAY)


def seen_hours(model: "TravelTimeModel") -> Bools:
    """Return whether training saw trips, by day type and hour."""
    return np.array(
        [[not model.report.time_note(day, hour) for hour in range(24)] for day in range(7)]
    )


def learned_speeds(
    model: "TravelTimeModel",
    network: Network,
    *,
    days: str | Sequence[str] | None,
    hours: tuple[float, float] | None,
    period: Period,
    fold: Fold,
    by: By,
    rain_mm_h: float | None,
) -> Study:
    """Return `TravelTimeModel.link_speeds`."""
    if not isinstance(network, Network):
        raise InputError("network: give the one that the model was trained on")
    model.check_network(network)
    if fold is None:
        raise InputError("fold: a model knows no dates, so give day or week")
    costs, grouping = model.costs, Grouping(network, by)
    rain = Rain.of(rain_mm_h, network, name="rain_mm_h")
    periods, words = _periods(costs.calendar, days, hours, period, fold)
    slots = [np.array(each) for each in periods["slot"]]
    ids = np.unique(grouping.of_link)
    if (rows := len(ids) * len(slots)) > _MOST_ROWS:
        raise InputError(f"the result would have {rows:,} rows; the limit is {_MOST_ROWS:,}")

    link_s = costs.link_s * costs.rain_factors(rain.steady_mm_h or 0)
    length_m = network.graph.links.length_m
    passes = model.observed.astype(float)
    is_seen = grouping.sums(passes) > 0
    weight = np.where(is_seen[grouping.of_link], passes, 1)  # a street is as it was driven
    times_s = (
        grouping.sums(weight * link_s * (costs.weights @ costs.curves[each].mean(axis=0)))[ids]
        for each in slots
    )
    speed_kph = (
        3.6
        * grouping.sums(weight * length_m)[ids, None]
        / np.maximum(np.column_stack(list(times_s)), 1e-3)
    )
    most_passes = np.zeros(len(passes), np.int64)
    np.maximum.at(most_passes, grouping.of_link, model.observed)

    seen = seen_hours(model).ravel()
    keys = periods.drop("slot").to_pandas()
    table = keys.iloc[np.tile(np.arange(len(slots)), len(ids))] if keys.shape[1] else pd.DataFrame()
    table = table.reset_index(drop=True).assign(
        **{grouping.column: ids.repeat(len(slots))},
        speed_kph=speed_kph.ravel(),
        passes=most_passes[ids].repeat(len(slots)),
        is_road_seen=is_seen[ids].repeat(len(slots)),
        is_time_seen=np.tile([seen[each * SLOT_S // 3600].any() for each in slots], len(ids)),
    )
    about = About(
        "Learned speeds",
        f"From trips of {model.report.first_day} to {model.report.last_day}{words}, {rain}",
        network,
        colour=["speed_kph"],
        steps=list(keys),
        notes=[
            "Speed is along the link, without the wait to turn off it.",
            model.rain_note(rain.steady_mm_h or 0),
        ],
        caveats=UNSEEN,
    )
    return grouping.study(table, about, np.arange(len(passes)))


def _periods(
    calendar: Calendar,
    days: str | Sequence[str] | None,
    hours: tuple[float, float] | None,
    period: Period,
    fold: Fold,
) -> tuple[pl.DataFrame, str]:
    """Return each period's keys and its list of week ``slot``, and the days and hours in words.

    They are chosen from an ordinary week and one holiday, as a study chooses its passes.
    """
    holiday = np.datetime64(_MONDAY + 7, "D").astype(str)
    week = Calendar(weekend=calendar.weekend, holidays=[holiday])
    slot = (day_types(calendar)[:, None] * DAY_SLOTS + np.arange(DAY_SLOTS)).ravel()
    time = pl.from_epoch(pl.Series(_MONDAY * DAY_S + SLOT_S * np.arange(len(slot))), "s")
    is_selected, words = window("UTC", week, None, None, days, hours)
    keys = period_keys(period, fold, week) if period else {}
    if "holiday" not in words.lower() and not (days is None and "weekday" in keys):
        time, slot = time[: 7 * DAY_SLOTS], slot[: 7 * DAY_SLOTS]
    chosen = pl.DataFrame({"time": time, "slot": slot}).filter(is_selected)
    if chosen.is_empty():
        raise InputError("days, hours: choose no time of the week")
    if not keys:
        return chosen.select(pl.col("slot").implode()), words
    return chosen.with_columns(**keys).group_by(*keys).agg("slot").sort(*keys), words
