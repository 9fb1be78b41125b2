"""Probe-vehicle link traversals (passes): filtering, and aggregation by hash partition."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import polars as pl

from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.matching.matched import Matched
from geoengine.planner.places import number
from geoengine.studies.periods import TIME, Fold, Period, period_keys, window
from geoengine.studies.result import About, Study
from geoengine.studies.streets import Grouping
from geoengine.traveltime.passes import longest_gap_s, pass_faults
from geoengine.words import counted

LINK, SECONDS, METRES = pl.col("link_id"), pl.col("seconds"), pl.col("metres")
COUNTS = (
    pl.len().cast(pl.Int64).alias("passes"),
    pl.col("vehicle").n_unique().cast(pl.Int64).alias("vehicles"),
)
FREE_FLOW_QUANTILE = 0.15  # of travel times: the traffic engineer's 85th-percentile speed
FREE_FLOW = "Free flow is the time that the fastest 15% of passes beat, at any hour."
LONG_RUNS = "A pass is one run along a street, if it is at least half as long as the longest runs."

ROWS_AT_ONCE = 8_000_000
_ADDED_UP = ("seconds", "metres", "usual_s", "delay_s")  # over the links of a run along a street


class Selection(TypedDict, total=False):
    """Which observations a study takes. Times are local.

    Attributes
    ----------
    since, until
        From this time, and before that one.
    days
        "weekdays" (the working days of the network's calendar), "weekends" (all others),
        "holidays", or names such as ``["Tue", "Wed"]``.
    hours
        A start and an end, such as ``(7, 9.5)`` or ``(22, 5)``.
    vacant
        Also take vehicles whose ``occupied`` is false, which dawdle as they look for fares.
    """

    since: str | date | None
    until: str | date | None
    days: str | Sequence[str] | None
    hours: tuple[float, float] | None
    vacant: bool


class PassSelection(Selection, total=False):
    """A `Selection`, and `max_gap_s`: the longest step between fixes that a time may rest on."""

    max_gap_s: float


class Observations:
    """A match, and the tests of a `Selection` as expressions."""

    def __init__(self, matched: Matched, options: Mapping[str, Any], known: Any) -> None:
        if not isinstance(matched, Matched):
            raise InputError(f"matched: expected what ge.match returns, not {matched!r:.60}")
        for name in options.keys() - known.__optional_keys__:
            raise InputError(f"{name}: this study has no such option")
        self.network, self.links = matched.network, matched.scan("links")
        selected = (options.get(name) for name in ("since", "until", "days", "hours"))
        self.is_selected, self._words = window(
            self.network.timezone, self.network.calendar, *selected
        )
        self.is_vacant = pl.lit(False)
        if "occupied" in self.links.collect_schema() and not options.get("vacant"):
            is_occupied = pl.col("occupied").cast(pl.Boolean)
            if collected(self.links.select(is_occupied.any())).item():  # else it was never set
                self.is_vacant = ~is_occupied.fill_null(True)

    def period_keys(self, period: Period, fold: Fold) -> dict[str, pl.Expr]:
        """Return the columns that name a moment's period, by the network's calendar."""
        return period_keys(period, fold, self.network.calendar)

    def count_exclusions(self, rows: pl.LazyFrame, noun: str) -> tuple[dict[str, int], str]:
        """Count the selected rows by ``exclusion``, and describe those with none, or raise."""
        span = TIME.min().alias("first"), TIME.max().alias("last")
        rows = rows.filter(self.is_selected | TIME.is_null())
        counts = collected(rows.group_by("exclusion").agg(pl.len(), *span))
        excluded = counts.drop_nulls("exclusion").sort("len", "exclusion", descending=True)
        left_out = {f"{noun} {exclusion}": count for exclusion, count, *_ in excluded.rows()}
        if len(excluded) == len(counts):
            why = listed(left_out) or "there are none in the times chosen"
            why += " (max_gap_s sets how far)" * ("apart" in why)
            raise InputError(f"matched: has no usable {noun}: {why}")
        _, count, first, last = counts.filter(pl.col("exclusion").is_null()).row(0)
        dates = " to ".join(dict.fromkeys(f"{day.day} {day:%b %Y}" for day in (first, last)))
        return left_out, f"{counted(count, noun)}, {dates}{self._words}"


class Passes(Observations):
    """Every pass along a link, in driving order.

    Attributes
    ----------
    rows
        With ``time`` of entry, ``seconds`` taken, ``metres``, ``vehicle``, and an ``exclusion``
        or null.
    length_m
        That of a summary's link, or of the mean long run along its street.
    """

    def __init__(self, matched: Matched, **options: Unpack[PassSelection]) -> None:
        super().__init__(matched, options, PassSelection)
        self.grouping, self.length_m = (
            Grouping(self.network),
            by_link(self.network.graph.links.length_m),
        )
        self._long_runs: tuple[pl.Expr, pl.Expr] | None = None
        gap_s, gaps = options.get("max_gap_s"), pl.col("fix_gap_s").fill_nan(None)
        by_gap = collected(self.links.group_by(gaps.round()).len()).sort("fix_gap_s")
        self.count = int(by_gap["len"].sum())
        if gap_s is None:
            known = by_gap.drop_nulls()
            upper_half = known.filter(pl.col("len").cum_sum() >= pl.col("len").sum() / 2)
            gap_s = longest_gap_s(upper_half.item(0, 0) if len(known) else 0)
        tests = pass_faults(
            vacant=self.is_vacant,
            share=pl.col("share"),
            wrong_way=pl.col("wrong_way"),
            fix_gap_s=gaps,
            seconds=SECONDS.fill_null(0),
            length_m=METRES,
            max_gap_s=number(gap_s, "max_gap_s", 0),
        )
        self.rows = self.links.with_columns(
            time=pl.col("enter_time"),
            seconds=seconds_between(pl.col("enter_time"), pl.col("exit_time")),
            metres=self.length_m,
            vehicle=pl.col("vehicle_id").hash(),
        ).with_columns(exclusion=first_exclusion(tests))
        self.left_out, self.subtitle = self.count_exclusions(self.rows, "passes")

    @property
    def usable(self) -> pl.LazyFrame:
        """The rows with no exclusion."""
        return self.rows.filter(pl.col("exclusion").is_null())

    @property
    def selected(self) -> pl.LazyFrame:
        """The usable rows in the times chosen."""
        return self.usable.filter(self.is_selected)

    @cached_property
    def driven(self) -> Ints:
        """The links of the selected rows."""
        return np.sort(collected(self.selected.select(LINK.unique())).to_series().to_numpy())

    def grouped(self, by: str, *, long_runs: bool = False) -> Self:
        """Return passes that are summarised by link, or as each vehicle's ``run`` along a street.

        Runs cover different parts of a street. With `long_runs` the short ones are dropped, and
        the others' ``seconds`` are scaled to one usual run, so that they can be compared.
        """
        grouped = copy.copy(self)
        grouped.grouping = Grouping(self.network, by)
        if not grouped.grouping.is_street:
            return grouped
        street, path = pl.col("street_id"), pl.col("path_id")
        starts = street.ne_missing(street.shift()) | path.ne_missing(path.shift())
        rows = self.rows.with_columns(street_id=by_link(grouped.grouping.of_link))
        grouped.rows = rows.with_columns(run=starts.cum_sum())
        if long_runs:
            grouped.rows = grouped.rows.with_columns(
                usual_s=self.of_each(self.usable, SECONDS.mean())
            )
            least_m = grouped.of_each(grouped.usable, METRES.quantile(0.9) / 2)
            long = METRES.quantile(0.9) / 2 <= METRES
            usual_s = grouped.of_each(grouped.usable, pl.col("usual_s").filter(long).mean())
            grouped.length_m = grouped.of_each(grouped.usable, METRES.filter(long).mean())
            grouped._long_runs = least_m <= METRES, SECONDS * usual_s / pl.col("usual_s")
        return grouped

    def summarise(
        self, rows: pl.LazyFrame, keys: Mapping[str, pl.Expr], *values: pl.Expr
    ) -> pl.DataFrame:
        """Aggregate rows by link or street, and by `keys`, in that order."""
        unit = self.grouping.column
        parts = [
            collected(self._runs(part).with_columns(**keys).group_by(unit, *keys).agg(*values))
            for part in partitions(rows, pl.col(unit), self.count)
        ]
        return pl.concat(parts).sort(unit, *keys)

    def of_each(self, rows: pl.LazyFrame, value: pl.Expr) -> pl.Expr:
        """Aggregate `rows`, and return the result for the link or street of any other row."""
        ids, found = self.summarise(rows, {}, value.alias("value")).get_columns()
        values: Floats = np.full(len(self.grouping.of_link), np.nan)
        values[ids] = found
        return by_link(values, pl.col(self.grouping.column))

    def free_flow_s(self, usable: pl.LazyFrame) -> pl.Expr:
        """Return the ``seconds`` in free flow of each row's link or street, from `usable` rows."""
        return self.of_each(usable, SECONDS.quantile(FREE_FLOW_QUANTILE, "linear"))

    def study(self, table: pl.DataFrame, about: About) -> Study:
        """Return a summary with its roads' names and lines."""
        links = self.driven if self.grouping.is_street else np.zeros(0, np.int64)
        return self.grouping.study(table.to_pandas(), about, links)

    def _runs(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        if not self.grouping.is_street:
            return rows
        columns = rows.collect_schema()
        added = [name for name in _ADDED_UP if name in columns]
        firsts = [name for name in ("street_id", "vehicle", "mm_h") if name in columns]
        runs = rows.group_by("run").agg(pl.col(added).sum(), pl.col(firsts).first(), TIME.min())
        if self._long_runs is None:
            return runs
        is_long, scaled_s = self._long_runs
        return runs.filter(is_long).with_columns(seconds=scaled_s)


def enough(min_passes: float, *counts: str) -> Any:
    """Return the start of an expression whose ``then`` is null where there are too few passes."""
    least = number(min_passes, "min_passes", 1)
    return pl.when(pl.col(name) >= least for name in counts or ["passes"])


def needs(figure: str, min_passes: float) -> str:
    """Say how many passes a figure needs."""
    return f"{figure} needs {counted(min_passes, 'passes')}."


def partitions(rows: pl.LazyFrame, key: pl.Expr, count: int) -> Iterator[pl.LazyFrame]:
    """Cut `count` rows into parts that fit in memory, keeping those of one `key` together."""
    parts = count // ROWS_AT_ONCE + 1
    return (rows.filter(key % parts == part) if parts > 1 else rows for part in range(parts))


def collected(rows: pl.LazyFrame) -> pl.DataFrame:
    """Run a query without reading its source whole."""
    return rows.collect(engine="streaming")


def by_link(values: np.ndarray, link: pl.Expr = LINK) -> pl.Expr:
    """Return each row's entry of an array."""
    series = pl.Series(values)
    return link.map_batches(series.gather, series.dtype, is_elementwise=True)


def first_exclusion(tests: Mapping[str, pl.Expr]) -> pl.Expr:
    """Return the name of the first test that holds for each row, or null."""
    names = pl.Enum(list(tests))
    return pl.coalesce(pl.when(test).then(pl.lit(name, names)) for name, test in tests.items())


def seconds_between(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """Return the time that passed, whatever the clocks did."""
    return (end - start).dt.total_microseconds() / 1e6


def listed(counts: Mapping[str, float]) -> str:
    """Return counts by cause in words."""
    return "; ".join(counted(count, cause) for cause, count in counts.items())
