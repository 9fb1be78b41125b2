"""The chart of an evaluation: errors by method, and a reliability diagram of the ranges."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_BLUE, _GREY = "#0072B2", "#999999"
_LINES = (_BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")  # Okabe and Ito


def draw(table: pd.DataFrame, calibration: pd.DataFrame, title: str) -> Figure:
    """Return a row of two panels for the route unknown, and one for the route known."""
    routes = table[table["group"] == "all"].groupby("route", sort=False)
    figure = Figure(figsize=(10, 0.6 + 3.4 * len(routes)), layout="constrained")
    panels = figure.subplots(len(routes), 2, squeeze=False, width_ratios=(1.1, 1))
    for (errors, ranges), (route, scores) in zip(panels, routes, strict=True):
        colours = [_GREY if "tagged" in each else _BLUE for each in scores["method"]]
        bars = errors.barh(scores["method"], scores["mae_s"], color=colours)
        errors.bar_label(bars, fmt="{:.0f}", padding=3)
        errors.invert_yaxis()
        errors.margins(x=0.12)
        errors.set_title(f"Route {route}: mean absolute error (s)", loc="left")
        _reliability(ranges, calibration[calibration["method"].isin(scores["method"])])
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(textwrap.fill(title, 100))
    return figure


def _reliability(axes: Axes, calibration: pd.DataFrame) -> None:
    axes.plot([0, 100], [0, 100], color=_GREY, linewidth=0.8, linestyle="--", label="as promised")
    axes.set_prop_cycle(color=_LINES)
    for method, rows in calibration.groupby("method", sort=False):
        axes.plot(100 * rows["probability"], 100 * rows["on_time"], marker=".", label=method)
    axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="Probability asked for (%)")
    axes.set_title("Trips on time (%)", loc="left")
    axes.legend(frameon=False, fontsize="small", loc="upper left")
