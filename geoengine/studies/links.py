"""Link performance: space-mean speed, FHWA reliability indices and vehicle-hours of delay."""

from datetime import timedelta
from typing import Unpack

import polars as pl

from geoengine.matching.matched import Matched
from geoengine.planner.places import number
from geoengine.studies.passes import COUNTS, SECONDS, Passes, PassSelection
from geoengine.studies.periods import Fold, period_keys
from geoengine.studies.result import About, Study, link_study

FREE_FLOW = "Free flow is the time that the fastest 15% of passes beat, at any hour."


def link_speeds(
    matched: Matched,
    *,
    period: str | timedelta | None = "1h",
    fold: Fold = None,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return the observed speed on each link in each period in which it was driven.

    Parameters
    ----------
    period
        Such as "15min", "1h" or "1d", by the local clock. With None a link has one row.
    fold
        "day" pools the same period of every day, and "week" that of every week.

    Returns
    -------
    Study
        speed_kph (distance over time, waits included), median_speed_kph, passes and vehicles.
    """
    keys, passes = period_keys(period, fold), Passes(matched, **selection)
    speed_kph = pl.col("speed_kph")
    speeds = (
        (1 / (1 / speed_kph).mean()).alias("speed_kph"),
        speed_kph.median().name.prefix("median_"),
    )
    table = passes.summarise(passes.selected, keys, *speeds, *COUNTS)
    about = About(
        "Observed speeds",
        passes.subtitle,
        passes.network,
        colour=["speed_kph", "passes"],
        steps=list(keys),
        notes=["Speeds include the waits at junctions."],
        left_out=passes.left_out,
    )
    return link_study(table.to_pandas(), about)


def reliability(
    matched: Matched,
    *,
    period: str | timedelta | None = None,
    fold: Fold = None,
    min_passes: int = 20,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return how far each link's travel time can be relied on, by the FHWA's three indices.

    `period` and `fold` are as for `link_speeds`. The indices are NaN under `min_passes`.

    Returns
    -------
    Study
        travel_time_index (mean over free flow), planning_time_index (95th percentile over free
        flow), buffer_index (95th percentile over the mean, less 1), and the times behind them.
    """
    keys, passes = period_keys(period, fold), Passes(matched, **selection)
    is_enough = pl.col("passes") >= number(min_passes, "min_passes", 1)
    times = SECONDS.mean().alias("mean_s"), SECONDS.quantile(0.95, "linear").alias("p95_s")
    mean_s, p95_s, free_s = pl.col("mean_s"), pl.col("p95_s"), pl.col("free_flow_s")
    indices = {
        "planning_time_index": p95_s / free_s,
        "travel_time_index": mean_s / free_s,
        "buffer_index": p95_s / mean_s - 1,
    }
    table = (
        passes.summarise(passes.selected, keys, *times, *COUNTS)
        .with_columns(free_flow_s=passes.free_flow_s(passes.usable))
        .with_columns(pl.when(is_enough).then(index).alias(name) for name, index in indices.items())
        .select("link_id", *keys, *indices, free_s, mean_s, p95_s, "passes", "vehicles")
    )
    about = About(
        "Reliability of travel times",
        passes.subtitle,
        passes.network,
        colour=list(indices),
        steps=list(keys),
        notes=[
            "The planning time is enough for 19 passes in 20, and the buffer is what it adds to "
            f"the mean. {FREE_FLOW} An index needs {min_passes:g} passes."
        ],
        left_out=passes.left_out,
    )
    return link_study(table.to_pandas(), about)


def bottlenecks(
    matched: Matched,
    *,
    period: str | timedelta | None = None,
    fold: Fold = None,
    fleet_share: float = 1.0,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return the time lost against free flow on each link, the most first.

    `period` and `fold` are as for `link_speeds`. The hours are those of the matched vehicles. If
    these are a known `fleet_share` of the traffic, such as 0.05, they are scaled up to all of it.

    Returns
    -------
    Study
        rank, lost_vehicle_h, lost_vehicle_h_per_km, delay_s (by the mean pass), free_flow_s,
        passes and vehicles.
    """
    keys, passes = period_keys(period, fold), Passes(matched, **selection)
    share = number(fleet_share, "fleet_share", 1e-6, 1)
    free_s = passes.free_flow_s(passes.usable)
    rows = passes.selected.with_columns(delay_s=(SECONDS - free_s).clip(0))
    lost_h = pl.col("delay_s") * pl.col("passes") / 3600 / share
    table = (
        passes.summarise(rows, keys, pl.col("delay_s").mean(), *COUNTS)
        .sort(lost_h, descending=True, maintain_order=True)
        .select(
            "link_id",
            *keys,
            pl.int_range(1, pl.len() + 1).alias("rank"),
            lost_h.alias("lost_vehicle_h"),
            (1000 * lost_h / passes.length_m).alias("lost_vehicle_h_per_km"),
            "delay_s",
            free_s.alias("free_flow_s"),
            "passes",
            "vehicles",
        )
    )
    scope = (
        f"Scaled up from {100 * share:g}% of the traffic."
        if share < 1
        else "Only the vehicles that were traced are counted."
    )
    about = About(
        "Bottlenecks",
        passes.subtitle,
        passes.network,
        colour=["lost_vehicle_h", "delay_s"],
        width="lost_vehicle_h",
        steps=list(keys),
        notes=[f"{scope} {FREE_FLOW}"],
        totals={"vehicle-hours lost": float(table["lost_vehicle_h"].sum())},
        left_out=passes.left_out,
    )
    return link_study(table.to_pandas(), about)
