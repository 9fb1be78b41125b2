"""Probe-vehicle link traversals (passes): filtering, and aggregation by hash partition."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.matching.matched import Matched
from geoengine.planner.places import number
from geoengine.studies.periods import TIME, window

LINK, SECONDS = pl.col("link_id"), pl.col("seconds")
COUNTS = (
    pl.len().cast(pl.Int64).alias("passes"),
    pl.col("vehicle").n_unique().cast(pl.Int64).alias("vehicles"),
)
FREE_FLOW_QUANTILE = 0.15  # of travel times: the traffic engineer's 85th-percentile speed

ROWS_AT_ONCE = 8_000_000
_LONG_GAP_S = 90.0
_FASTEST_KPH = 250.0


class Selection(TypedDict, total=False):
    """Which observations a study takes. Times are local.

    Attributes
    ----------
    since, until
        From this time, and before that one.
    days
        "weekdays", "weekends", or names such as ``["Tue", "Wed"]``.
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
        self.is_selected, self._words = window(self.network.timezone, *selected)
        self.is_vacant = pl.lit(False)
        if "occupied" in self.links.collect_schema() and not options.get("vacant"):
            is_occupied = pl.col("occupied").cast(pl.Boolean)
            if collected(self.links.select(is_occupied.any())).item():  # else it was never set
                self.is_vacant = ~is_occupied.fill_null(True)

    def count_exclusions(self, rows: pl.LazyFrame, noun: str) -> tuple[dict[str, int], str]:
        """Count the selected rows by ``exclusion``, and describe those with none, or raise."""
        span = TIME.min().alias("first"), TIME.max().alias("last")
        counts = collected(rows.filter(self.is_selected).group_by("exclusion").agg(pl.len(), *span))
        excluded = counts.drop_nulls("exclusion").sort("len", "exclusion", descending=True)
        left_out = {f"{noun} {exclusion}": count for exclusion, count, *_ in excluded.rows()}
        if len(excluded) == len(counts):
            why = listed(left_out) or "there are none in the times chosen"
            raise InputError(f"matched: has no usable {noun}: {why}")
        _, count, first, last = counts.filter(pl.col("exclusion").is_null()).row(0)
        dates = " to ".join(dict.fromkeys(f"{day.day} {day:%b %Y}" for day in (first, last)))
        return left_out, f"{count:,} {noun}, {dates}{self._words}"


class Passes(Observations):
    """Every pass along a link, in driving order.

    Attributes
    ----------
    rows
        With ``time`` of entry, ``seconds`` taken, ``vehicle``, and an ``exclusion`` or null.
    usable, selected
        The rows with no exclusion, and those of them that are selected.
    """

    def __init__(self, matched: Matched, **options: Unpack[PassSelection]) -> None:
        super().__init__(matched, options, PassSelection)
        gap_s = number(options.get("max_gap_s", _LONG_GAP_S), "max_gap_s", 0)
        self.length_m = by_link(self.network.graph.links.length_m)
        exclusion = first_exclusion(
            {
                "by vacant vehicles": self.is_vacant,
                "partly driven": pl.col("share") < 1,
                "driven the wrong way": pl.col("wrong_way"),
                f"with fixes over {gap_s:g} s apart (max_gap_s)": pl.col("fix_gap_s") > gap_s,
                "impossibly fast": pl.col("speed_kph").fill_null(np.inf) > _FASTEST_KPH,
            }
        )
        self.rows = self.links.with_columns(
            time=pl.col("enter_time"),
            seconds=seconds_between(pl.col("enter_time"), pl.col("exit_time")),
            vehicle=pl.col("vehicle_id").hash(),
            exclusion=exclusion,
        )
        self.usable = self.rows.filter(pl.col("exclusion").is_null())
        self.selected = self.usable.filter(self.is_selected)
        self.left_out, self.subtitle = self.count_exclusions(self.rows, "passes")
        self._count = collected(self.links.select(pl.len())).item()

    def summarise(
        self, rows: pl.LazyFrame, keys: Mapping[str, pl.Expr], *values: pl.Expr
    ) -> pl.DataFrame:
        """Aggregate rows by link and `keys`, in that order."""
        parts = [
            collected(part.with_columns(**keys).group_by("link_id", *keys).agg(*values))
            for part in partitions(rows, LINK, self._count)
        ]
        return pl.concat(parts).sort("link_id", *keys)

    def free_flow_s(self, usable: pl.LazyFrame) -> pl.Expr:
        """Return the ``seconds`` in free flow of each row's link, judged from `usable` rows."""
        found = self.summarise(usable, {}, SECONDS.quantile(FREE_FLOW_QUANTILE, "linear"))
        free_s: Floats = np.full(len(self.network.graph.links.tail), np.nan)
        free_s[found["link_id"]] = found["seconds"]
        return by_link(free_s)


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
    return "; ".join(f"{count:,.0f} {cause}" for cause, count in counts.items())
