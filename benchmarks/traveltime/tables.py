"""Timing, and Markdown tables."""

import os
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pandas as pd


class Timed(NamedTuple):
    """A result, and what it took."""

    result: Any
    wall_s: float
    cpu_s: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s ({self.cpu_s:.1f} CPU s, load {os.getloadavg()[0]:.1f})"


def timed(job: Callable[[], Any]) -> Timed:
    """Run a job once."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    result = job()
    return Timed(result, time.perf_counter() - wall_s, time.process_time() - cpu_s)


def show(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a Markdown table."""
    header = list(header)
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def show_scores(table: pd.DataFrame) -> None:
    """Print rows of `score_table`."""
    styles = {
        "mae_s": ("MAE s", ".1f"),
        "mape": ("MAPE", ".1%"),
        "rmse_s": ("RMSE s", ".1f"),
        "within_10": ("Within 10%", ".1%"),
        "bias": ("Median bias", "+.1%"),
        "cover": ("p10-p90 cover", ".1%"),
        "training_s": ("Training CPU s", ".1f"),
    }
    named = table["method"] + (", " + table["group"]).where(table["group"] != "all", "")
    cells = [
        ["" if pd.isna(value) else format(value, style) for value in table[column]]
        for column, (_, style) in styles.items()
    ]
    show(["Method", *(title for title, _ in styles.values())], zip(named, *cells, strict=True))
