"""The effect of rain on link travel times, by stratified comparison of wet and dry passes."""

from typing import Unpack

import numpy as np
import polars as pl

from geoengine.conditions.rain import Rain, RainLike, rain_at
from geoengine.conditions.rain_effect import GRADES_MM_H
from geoengine.conditions.slots import slot_starts
from geoengine.errors import InputError
from geoengine.matching.matched import Matched
from geoengine.planner.places import number
from geoengine.studies.passes import LONG_RUNS, SECONDS, Passes, PassSelection, collected, enough
from geoengine.studies.periods import TIME, by_date
from geoengine.studies.result import About, Study
from geoengine.studies.streets import By
from geoengine.words import counted

_DRY_MM_H = GRADES_MM_H[0]


def rain_effect(
    matched: Matched,
    rain: RainLike,
    *,
    by: By = "link",
    wet_mm_h: float = 1.0,
    min_passes: int = 20,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return how much longer each link took in rain, the clearest and largest effects first.

    A wet pass is set against the dry passes of its link at the same hour, on working days or on
    days off, so rain that fell in a rush hour is not blamed for the rush.

    Parameters
    ----------
    rain
        The rain that fell, as `read_rain` gives it.
    by
        As for `reliability`.
    wet_mm_h
        The least rain that counts as wet. Dry is under 0.1 mm/h.
    min_passes
        The figures are NaN on a link with fewer wet or dry passes to compare.

    Returns
    -------
    Study
        slowdown_pct (of travel time), its standard error_pct, is_clear (it is over twice the
        error), dry_speed_kph, wet_speed_kph, the mean rain_mm_h, wet_passes and dry_passes.
    """
    wet_mm_h = number(wet_mm_h, "wet_mm_h", _DRY_MM_H, 500)
    passes = Passes(matched, **selection).grouped(by, long_runs=True)
    weather = measured_rain(rain, passes)
    cells = _cells(passes, weather, wet_mm_h)
    wet, dry = pl.col("wet_passes"), pl.col("dry_passes")
    compared = cells.filter(wet > 0, dry > 0)
    if compared.is_empty():
        raise InputError(
            f"rain: no link was driven at one hour of the day both dry and in {wet_mm_h:g} mm/h or "
            f"more; these are {passes.subtitle}, and a {weather}"
        )
    table = _effects(compared, passes, min_passes)
    causes = {
        "passes in unknown rain": cells["unknown"].sum(),
        f"passes in rain under {wet_mm_h:g} mm/h": cells["drizzle"].sum(),
        "wet passes with no dry one to compare": cells.filter(dry == 0)["wet_passes"].sum(),
    }
    wet_s, dry_s = (compared.select((wet * pl.col(s)).sum()).item() for s in ("wet_s", "dry_s"))
    about = About(
        "Where rain slows traffic",
        passes.subtitle,
        passes.network,
        colour=["slowdown_pct"],
        width="wet_passes",
        caveats={"is_clear": "Not a clear slowdown"},
        notes=[
            f"Travel time in {wet_mm_h:g} mm/h or more, against dry weather at the same hour and "
            f"on the same kind of day. Each side needs {counted(min_passes, 'passes')}.",
            *[LONG_RUNS] * (by == "street"),
        ],
        totals={"% longer in rain": 100 * (wet_s / dry_s - 1)},
        left_out=passes.left_out | {cause: int(count) for cause, count in causes.items() if count},
    )
    return passes.study(table, about)


def measured_rain(rain: RainLike, passes: Passes) -> Rain:
    """Return the rain of a table. A steady intensity tells nothing of what fell."""
    if (weather := Rain.of(rain, passes.network)).steady_mm_h is not None:
        raise InputError(f"rain: expected a table, as ge.read_rain gives, not {rain!r:.60}")
    return weather


def rain_mm_h(passes: Passes, rain: Rain) -> pl.Expr:
    """Return the rain on each selected pass, or null where it is unknown."""
    time_s = TIME.dt.epoch("s")
    span = passes.selected.select(first=time_s.min(), last=time_s.max())
    starts_s = slot_starts(*collected(span).row(0))
    rainfall = rain.rainfall(starts_s)

    def intensity(rows: pl.Series) -> pl.Series:
        link, at_s = (column.to_numpy() for column in rows.struct.unnest())
        return pl.Series(
            rain_at(rainfall, starts_s, link, at_s).astype(np.float64), nan_to_null=True
        )

    return pl.struct("link_id", time_s).map_batches(intensity, pl.Float64, is_elementwise=True)


def _cells(passes: Passes, rain: Rain, wet_mm_h: float) -> pl.DataFrame:
    """Return the wet and the dry passes' counts and times, for each link and like hour."""
    mm_h = pl.col("mm_h") + 1e-6  # a gauge's 0.1 is not under 0.1
    is_wet, is_dry = mm_h >= wet_mm_h, mm_h < _DRY_MM_H
    values = [
        mm_h.is_null().sum().alias("unknown"),
        (~is_wet & ~is_dry).sum().alias("drizzle"),
        pl.when(is_wet).then("mm_h").mean().alias("rain_mm_h"),
    ]
    for name, test in (("wet", is_wet), ("dry", is_dry)):
        seconds = pl.when(test).then(SECONDS)
        values += [
            test.sum().cast(pl.Int64).alias(f"{name}_passes"),
            seconds.mean().alias(f"{name}_s"),
            seconds.var(0).alias(f"{name}_variance"),
        ]
    strata = {"hour": TIME.dt.hour(), "is_worked": by_date(passes.network.calendar.is_working_day)}
    rows = passes.selected.with_columns(mm_h=rain_mm_h(passes, rain))
    return passes.summarise(rows, strata, *values)


def _effects(cells: pl.DataFrame, passes: Passes, min_passes: int) -> pl.DataFrame:
    """Pool each link's cells, weighting them by their wet passes."""
    wet, dry = pl.col("wet_passes"), pl.col("dry_passes")
    spread = (wet * pl.col("wet_variance") + dry * pl.col("dry_variance")).sum()
    variance = spread / (wet + dry - 2).sum() * (wet * (1 + wet / dry)).sum() / wet.sum() ** 2
    means = (
        (wet * pl.col(name)).sum().truediv(wet.sum()).alias(name)
        for name in ("wet_s", "dry_s", "rain_mm_h")
    )
    wet_s, dry_s = pl.col("wet_s"), pl.col("dry_s")
    unit, known = passes.grouping.column, enough(min_passes, "wet_passes", "dry_passes")
    slowdown_pct = known.then(100 * (wet_s / dry_s - 1))
    error_pct = known.then(100 * pl.col("variance").sqrt() / dry_s).fill_nan(None)
    return (
        cells.group_by(unit, maintain_order=True)
        .agg(*means, wet.sum(), dry.sum(), variance=variance)
        .select(
            unit,
            slowdown_pct=slowdown_pct,
            error_pct=error_pct,
            is_clear=(slowdown_pct > 2 * error_pct).fill_null(False),
            dry_speed_kph=known.then(3.6 * passes.length_m / dry_s),
            wet_speed_kph=known.then(3.6 * passes.length_m / wet_s),
            rain_mm_h="rain_mm_h",
            wet_passes=wet,
            dry_passes=dry,
        )
        .sort("is_clear", "slowdown_pct", descending=True, nulls_last=True, maintain_order=True)
    )
