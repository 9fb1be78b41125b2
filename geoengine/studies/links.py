"""Link performance: space-mean speed, FHWA reliability indices and vehicle-hours of delay."""

from typing import Unpack

import polars as pl

from geoengine.matching.matched import Matched
from geoengine.planner.places import number
from geoengine.studies.passes import (
    COUNTS,
    FREE_FLOW,
    LONG_RUNS,
    METRES,
    SECONDS,
    Passes,
    PassSelection,
    by_link,
    enough,
    needs,
)
from geoengine.studies.periods import Fold, Period
from geoengine.studies.result import About, Study
from geoengine.studies.streets import By

TIMES = SECONDS.mean().alias("mean_s"), SECONDS.quantile(0.95, "linear").alias("p95_s")
INDICES = {
    "planning_time_index": pl.col("p95_s") / pl.col("free_flow_s"),
    "travel_time_index": pl.col("mean_s") / pl.col("free_flow_s"),
    "buffer_index": pl.col("p95_s") / pl.col("mean_s") - 1,
}
SPEED_KPH = (3.6 * METRES.sum() / SECONDS.sum()).alias("speed_kph")


def link_speeds(
    matched: Matched,
    *,
    period: Period = "1h",
    fold: Fold = None,
    by: By = "link",
    min_passes: int = 3,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return the observed speed on each link in each period in which it was driven.

    Parameters
    ----------
    period
        Such as "15min", "1h" or "1d", by the local clock. With None a link has one row.
    fold
        "day" pools the same period of every day, and "week" that of every week.
    by
        "street" gives a row to each street, where a pass is one vehicle's run along it.
    min_passes
        With fewer, the speeds are NaN.

    Returns
    -------
    Study
        speed_kph (distance over time, waits included), median_speed_kph, passes and vehicles.
    """
    passes = Passes(matched, **selection).grouped(by)
    keys, median_kph = passes.period_keys(period, fold), (3.6 * METRES / SECONDS).median()
    table = passes.summarise(
        passes.selected, keys, SPEED_KPH, median_kph.alias("median_speed_kph"), *COUNTS
    ).with_columns(enough(min_passes).then(pl.col("speed_kph", "median_speed_kph")))
    about = About(
        "Observed speeds",
        passes.subtitle,
        passes.network,
        colour=["speed_kph", "passes"],
        steps=list(keys),
        notes=[f"Speeds include the waits at junctions. {needs('A speed', min_passes)}"],
        left_out=passes.left_out,
    )
    return passes.study(table, about)


def reliability(
    matched: Matched,
    *,
    period: Period = None,
    fold: Fold = None,
    by: By = "link",
    min_passes: int = 20,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return how far each link's travel time can be relied on, by the FHWA's three indices.

    The options are as for `link_speeds`. A street's figures are those of whole runs along it.

    Returns
    -------
    Study
        travel_time_index (mean over free flow), planning_time_index (95th percentile over free
        flow), buffer_index (95th percentile over the mean, less 1), and the times behind them.
        A street's times are for run_m metres of it.
    """
    passes = Passes(matched, **selection).grouped(by, long_runs=True)
    keys, times = passes.period_keys(period, fold), pl.col("free_flow_s", "mean_s", "p95_s")
    of_street = {"run_m": passes.length_m} if by == "street" else {}
    table = (
        passes.summarise(passes.selected, keys, *TIMES, *COUNTS)
        .with_columns(free_flow_s=passes.free_flow_s(passes.usable))
        .with_columns(enough(min_passes).then(times))
        .with_columns(**INDICES, **of_street)
        .select(f"{by}_id", *keys, *INDICES, times, *of_street, "passes", "vehicles")
    )
    about = About(
        "Reliability of travel times",
        passes.subtitle,
        passes.network,
        colour=list(INDICES),
        steps=list(keys),
        notes=[
            "The planning time is enough for 19 passes in 20, and the buffer is what it adds to "
            f"the mean. {FREE_FLOW} {needs('An index', min_passes)}",
            *[LONG_RUNS] * (by == "street"),
        ],
        left_out=passes.left_out,
    )
    return passes.study(table, about)


def bottlenecks(
    matched: Matched,
    *,
    period: Period = None,
    fold: Fold = None,
    by: By = "link",
    min_passes: int = 5,
    fleet_share: float = 1.0,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return the time lost against free flow on each link, the most first.

    The options are as for `link_speeds`. The hours are those of the matched vehicles. If these are
    a known `fleet_share` of the traffic, such as 0.05, they are scaled up to all of it.

    Returns
    -------
    Study
        rank, lost_vehicle_h, lost_vehicle_h_per_km, delay_s (by the mean pass), free_flow_s,
        passes and vehicles.
    """
    share, links = number(fleet_share, "fleet_share", 1e-6, 1), Passes(matched, **selection)
    passes, free_s = links.grouped(by), links.free_flow_s(links.usable)
    keys, unit = passes.period_keys(period, fold), pl.col(f"{by}_id")
    rows = passes.selected.with_columns(delay_s=(SECONDS - free_s).clip(0), usual_s=free_s)
    means = pl.col("delay_s").mean(), pl.col("usual_s").mean().alias("free_flow_s")
    table = passes.summarise(rows, keys, *means, *COUNTS)
    lost_h = pl.col("delay_s") * pl.col("passes") / 3600 / share
    total_h = table.select(lost_h.sum()).item()
    length_m = by_link(passes.grouping.road_m(passes.driven), unit)
    table = (
        table.with_columns(enough(min_passes).then(pl.col("delay_s", "free_flow_s")))
        .sort(lost_h, descending=True, nulls_last=True, maintain_order=True)
        .select(
            unit,
            *keys,
            pl.int_range(1, pl.len() + 1).alias("rank"),
            lost_h.alias("lost_vehicle_h"),
            (1000 * lost_h / length_m).alias("lost_vehicle_h_per_km"),
            "delay_s",
            "free_flow_s",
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
        notes=[f"{scope} {FREE_FLOW} {needs('A figure', min_passes)}"],
        totals={"vehicle-hours lost": total_h},
        left_out=passes.left_out,
    )
    return passes.study(table, about)
