"""`compare` where nothing changed, and where a slowdown was planted."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.routing.timing import print_row
from benchmarks.studies.sample import SAMPLE, SPLIT
from benchmarks.traveltime.from_gps import chicago_match

SLOWDOWN, PLANTED_SHARE = 1.25, 0.1


def report(sample: ge.Matched, data: Path) -> None:
    """Split the simulated sample, and the real Chicago shuttles, at their middle dates."""
    names = (
        "Links compared",
        "Placebo: marked",
        "Interval holds 0",
        "Planted: found",
        "Others marked",
    )
    print_row("Traces", *names, "Median planted change", header=True)
    _row("Simulated sample, given its rain", sample, SPLIT, ge.read_rain(SAMPLE / "rain.csv"))
    _row("The same, with no rain given", sample, SPLIT, None)
    _row("Chicago shuttles", chicago_match(data), "2011-04-16", None)


def _row(name: str, matched: ge.Matched, split: str, rain: pd.DataFrame | None) -> None:
    placebo = ge.studies.compare(matched, split=split, rain=rain).dropna(subset="low_pct")
    planted = placebo["link_id"].sample(frac=PLANTED_SHARE, random_state=0)
    links = matched.links.copy()
    is_after = links["enter_time"] >= pd.Timestamp(split, tz=matched.network.timezone)
    factor = np.where(is_after & links["link_id"].isin(planted), SLOWDOWN, 1)
    links["exit_time"] = links["enter_time"] + (links["exit_time"] - links["enter_time"]) * factor
    slowed = ge.Matched(matched.network, SimpleNamespace(links=lambda: links))
    found = ge.studies.compare(slowed, split=split, rain=rain)
    is_planted = found["link_id"].isin(planted)
    print_row(
        name,
        f"{len(placebo):,}",
        placebo["is_clear"].sum(),
        f"{((placebo['low_pct'] < 0) & (placebo['high_pct'] > 0)).mean():.1%}",
        f"{found['is_clear'][is_planted].sum()} of {len(planted)}",
        found["is_clear"][~is_planted].sum(),
        f"{found['change_pct'][is_planted].median():+.1f}%",
    )
