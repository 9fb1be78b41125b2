"""Before against after: a stratified log ratio, a jackknife over days, and Benjamini-Hochberg."""

from collections.abc import Mapping
from datetime import date
from typing import Unpack

import numpy as np
import polars as pl

from geoengine.conditions.calendar import SATURDAY
from geoengine.conditions.rain import RainLike
from geoengine.conditions.rain_effect import GRADES_MM_H
from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.matching.matched import Matched
from geoengine.planner.places import number
from geoengine.studies.passes import SECONDS, Passes, PassSelection, collected, enough, partitions
from geoengine.studies.periods import TIME, Fold, Period, by_date
from geoengine.studies.rain import measured_rain, rain_mm_h
from geoengine.studies.result import About, Study
from geoengine.studies.streets import By
from geoengine.words import counted

_SIDES = ("before", "after")
_STRATUM = ("link_id", "hour", "day_type", "rain")
_RAIN_FROM_MM_H = (GRADES_MM_H[0], GRADES_MM_H[2])  # light, and heavy
_LEAST_DAYS = 2  # on each side
_PRIOR_DAYS, _LEAST_FOR_PRIOR = 4, 30  # what the other links count for, if there are so many


def compare(
    before: Matched,
    after: Matched | None = None,
    *,
    split: str | date | None = None,
    rain: RainLike = None,
    period: Period = None,
    fold: Fold = None,
    by: By = "link",
    min_passes: int = 20,
    false_discovery_rate: float = 0.05,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return how each link's travel time changed, the clear and the largest changes first.

    Passes are compared at like hours, on like days and, given the `rain`, in like weather. The
    intervals resample whole days, since a day's passes share its traffic.

    Parameters
    ----------
    before, after, split
        Two matches on one network; or one, and the time at which "after" starts.
    period, fold, by
        As for `link_speeds`. A period needs a fold.
    min_passes
        The change is NaN with fewer passes to compare on either side.
    false_discovery_rate
        The share of the clear changes that may be chance.

    Returns
    -------
    Study
        change_pct of the typical (geometric mean) time, its 95% interval low_pct to high_pct,
        is_clear, and the passes and days on each side. An interval needs two days of each.
    """
    rate = number(false_discovery_rate, "false_discovery_rate", 1e-6, 0.5)
    sides = [each.grouped(by) for each in _sides(before, after, split, selection)]
    keys, grouping = sides[0].period_keys(period, fold), sides[0].grouping
    if "period_start" in keys:
        raise InputError('period: before and after share no dates, so give fold="day" or "week"')
    rows = pl.concat(_rows(passes, side, keys, rain) for side, passes in enumerate(sides))
    groups = [grouping.column, *keys]
    parts = partitions(rows, pl.col(grouping.column), sides[0].count + sides[1].count)
    found, unmatched = zip(*(_estimates(part, groups) for part in parts), strict=True)
    table = pl.concat(found)
    if table.is_empty():
        raise InputError(
            "after: no link was driven at a like hour, kind of day and rain both before "
            f"({sides[0].subtitle}) and after ({sides[1].subtitle})"
        )
    overall = table.select((pl.col("change") * pl.col("weight")).sum() / pl.col("weight").sum())
    table = _tested(table, groups, min_passes, rate)

    clear = table.filter("is_clear")["change_pct"]
    weather = "and in like rain" if rain is not None else "but not in like rain: none was given"
    left_out = {
        f"{cause} {name}": count
        for name, passes in zip(_SIDES, sides, strict=True)
        for cause, count in passes.left_out.items()
    }
    about = About(
        "Change in travel time",
        f"Before: {sides[0].subtitle}. After: {sides[1].subtitle}",
        grouping.network,
        colour=["change_pct"],
        steps=list(keys),
        notes=[
            f"Compared at like hours and on like days, {weather}. Up to {rate:.0%} of the clear "
            f"changes may be chance. Each side needs {counted(min_passes, 'passes')}, and "
            f"{_LEAST_DAYS} days for a clear change."
        ],
        totals={
            "clearly slower": float((clear > 0).sum()),
            "clearly faster": float((clear < 0).sum()),
            "compared": float(table["change_pct"].count()),
            "% change overall": 100 * float(np.expm1(overall.item())),
        },
        left_out=left_out
        | ({"passes with none alike to compare": sum(unmatched)} if any(unmatched) else {}),
        caveats={"is_clear": "Not a clear change"},
    )
    return sides[0].study(table, about)


def _sides(
    before: Matched, after: Matched | None, split: str | date | None, selection: PassSelection
) -> tuple[Passes, Passes]:
    if (after is None) == (split is None):
        raise InputError("give two matches, or one and the time to split it at")
    earlier, later = selection.copy(), selection.copy()
    if split is not None:
        earlier["until"] = later["since"] = split
    sides = Passes(before, **earlier), Passes(before if after is None else after, **later)
    if sides[0].network.fingerprint != sides[1].network.fingerprint:
        raise InputError("after: was matched on another network; carry one match to the other's")
    return sides


def _rows(passes: Passes, side: int, keys: Mapping[str, pl.Expr], rain: RainLike) -> pl.LazyFrame:
    """Return one side's passes with their stratum, day and log time."""
    wetness = pl.lit(0)
    if rain is not None:
        mm_h = rain_mm_h(passes, measured_rain(rain, passes)) + 1e-6
        wetness = pl.sum_horizontal((mm_h >= each for each in _RAIN_FROM_MM_H), ignore_nulls=False)
    is_street = passes.grouping.is_street
    return passes.selected.select(
        *{"link_id", passes.grouping.column},
        **keys,
        hour=TIME.dt.hour(),
        day_type=by_date(passes.network.calendar.day_types).clip(SATURDAY - 1),
        rain=wetness,
        day=TIME.dt.date(),
        side=pl.lit(side),
        log_s=SECONDS.log(),
        run=pl.col("run") if is_street else pl.lit(0),
    )


def _estimates(rows: pl.LazyFrame, groups: list[str]) -> tuple[pl.DataFrame, int]:
    """Return each group's change in log time with two variances, and the passes with no like.

    A stratum's difference of means is weighted by its precision, and by its link's time.
    """
    stratum, log_s = list(dict.fromkeys([*groups, *_STRATUM])), pl.col("log_s")
    sums = [f"{kind}_{name}" for name in _SIDES for kind in ("n", "sum", "squares")]
    parts = (pl.lit(1.0), log_s, log_s**2)
    values = ((part * (pl.col("side") == side)).sum() for side in (0, 1) for part in parts)
    cells = collected(rows.group_by(*stratum, "day").agg(**dict(zip(sums, values, strict=True))))
    strata = cells.group_by(stratum).agg(pl.col(sums).sum()).drop_nulls("rain")
    n_before, n_after = pl.col("n_before"), pl.col("n_after")
    link_s = (pl.col("sum_before").sum() / n_before.sum()).exp().over("link_id")
    strata = strata.filter(n_before > 0, n_after > 0).with_columns(link_s=link_s)
    unmatched = [each.select((n_before + n_after).sum()).item() for each in (cells, strata)]

    weight = pl.col("link_s") * n_before * n_after / (n_before + n_after)
    means = [pl.col(f"sum_{name}") / pl.col(f"n_{name}") for name in _SIDES]
    terms = {"weight": weight.fill_nan(0), "total": (weight * (means[1] - means[0]))}
    terms["total"] = pl.when(n_before > 0, n_after > 0).then(terms["total"]).otherwise(0)
    strata = strata.with_columns(**terms)
    scatter = pl.sum_horizontal(
        pl.col(f"squares_{n}") - pl.col(f"sum_{n}") * m for n, m in zip(_SIDES, means, strict=True)
    )
    pass_variance = scatter.sum() / (n_before + n_after - 2).sum()
    by_link = strata.group_by(*dict.fromkeys([*groups, "link_id"])).agg(
        pl.col("weight", "total").sum(),
        noise=(pass_variance * (pl.col("weight") * pl.col("link_s")).sum()).fill_nan(0),
    )
    whole = by_link.group_by(groups).agg(pl.col("weight", "total", "noise").sum())

    # The jackknife: take each day out of its strata, and see what becomes of the estimate.
    cells = cells.join(strata, stratum, suffix="_all")
    days = (
        cells.with_columns(has_before=n_before > 0, has_after=n_after > 0)
        .with_columns((pl.col(f"{name}_all") - pl.col(name)).alias(name) for name in sums)
        .group_by(*groups, "day")
        .agg(
            *((term - pl.col(name)).sum().alias(f"{name}_less") for name, term in terms.items()),
            pl.col("has_before", "has_after").any(),
        )
        .join(whole, groups)
    )
    change = pl.col("total") / pl.col("weight")
    left = pl.col("weight") + pl.col("weight_less")
    without_day = (pl.col("total") + pl.col("total_less")) / left
    found = days.group_by(groups).agg(
        change=change.first(),
        weight=pl.col("weight").first(),
        day_variance=((without_day - change) ** 2).sum() * (1 - 1 / pl.len()),
        pass_variance=(pl.col("noise") / pl.col("weight") ** 2).first(),
        days=pl.len(),
        **{f"days_{name}": pl.col(f"has_{name}").sum().cast(pl.Int64) for name in _SIDES},
    )
    return found.join(_pass_counts(rows, strata, stratum, groups), groups), round(
        unmatched[0] - unmatched[1]
    )


def _pass_counts(
    rows: pl.LazyFrame, strata: pl.DataFrame, stratum: list[str], groups: list[str]
) -> pl.DataFrame:
    """Count the passes that were compared. On a street, one run over several links is one pass."""
    if groups[0] == "link_id":
        counts = [pl.col(f"n_{name}").sum() for name in _SIDES]
        found = strata.group_by(groups).agg(counts)
    else:
        runs = {
            f"n_{name}": pl.when(pl.col("side") == side).then("run").drop_nulls().n_unique()
            for side, name in enumerate(_SIDES)
        }
        found = collected(rows.join(strata.lazy(), stratum, "semi").group_by(groups).agg(**runs))
    return found.select(
        *groups, **{f"passes_{name}": pl.col(f"n_{name}").cast(pl.Int64) for name in _SIDES}
    )


def _tested(table: pl.DataFrame, groups: list[str], min_passes: int, rate: float) -> pl.DataFrame:
    """Return the changes in percent with their intervals, and mark those that are clear."""
    from scipy import stats

    has_days = pl.min_horizontal("days_before", "days_after") >= _LEAST_DAYS
    table = table.with_columns(enough(min_passes, "passes_before", "passes_after").then("change"))
    is_tested = table.select(has_days & pl.col("change").is_not_null()).to_series().to_numpy()
    change = table["change"].to_numpy()
    error, freedom, p_value = np.full((3, len(table)), np.nan)
    if is_tested.any():
        error[is_tested], freedom[is_tested] = _moderated(table.filter(is_tested))
        p_value = 2 * stats.t.sf(np.abs(change) / error, freedom)
        p_value[is_tested] = stats.false_discovery_control(p_value[is_tested])
    margin = stats.t.ppf(0.975, freedom) * error
    percents = {"change_pct": change, "low_pct": change - margin, "high_pct": change + margin}
    return table.select(
        *groups,
        *(
            pl.Series(name, 100 * np.expm1(each), nan_to_null=True)
            for name, each in percents.items()
        ),
        pl.Series("is_clear", p_value <= rate),
        "^passes_.*$",
        "^days_.*$",
    ).sort(~pl.col("is_clear"), -pl.col("change_pct").abs(), *groups, nulls_last=True)


def _moderated(table: pl.DataFrame) -> tuple[Floats, Floats]:
    """Return standard errors and their degrees of freedom, by empirical Bayes as in limma.

    A few days say little of their own spread, so each link's is drawn towards what all links show.
    It is never taken to be less than that of independent passes.
    """
    by_days, by_passes = table["day_variance"].to_numpy(), table["pass_variance"].to_numpy()
    own = np.maximum(table["days"].to_numpy() - 2.0, 1)
    borrowed = _PRIOR_DAYS * (len(table) >= _LEAST_FOR_PRIOR)
    prior = by_passes + np.median(np.maximum(by_days - by_passes, 0)) + 1e-18
    prior *= np.minimum(by_days / prior, 5).mean()
    variance = (own * by_days + borrowed * prior) / (own + borrowed)
    return np.sqrt(np.maximum(variance, by_passes)).clip(1e-9), own + borrowed
