"""A backtest on the user's own data: train on the earlier trips, and test on the later ones."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from geoengine.conditions.calendar import SATURDAY
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import slot_starts
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats
from geoengine.learning.metrics import error_scores, range_scores
from geoengine.routing.costs import tagged_costs, time_dependent_costs
from geoengine.storage import PathLike, atomic_path
from geoengine.tables.moment import to_moment
from geoengine.traveltime.eta import Etas
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.features import week_hours
from geoengine.traveltime.model import TravelTimeModel
from geoengine.traveltime.model_training import select_trips
from geoengine.traveltime.paths import drive, find_turns
from geoengine.traveltime.roads import RoadTables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from geoengine.network.network import Network

PEAK_HOURS = ((7, 10), (16, 19))  # on workdays
CHART_FORMATS = (".png", ".svg", ".pdf")

_TEST_SHARE = 0.2
_COLOURS = ("#999999", "#E69F00", "#56B4E9", "#0072B2", "#009E73", "#CC79A7")  # Okabe and Ito


class Prediction(NamedTuple):
    """One method's estimates of the test trips."""

    p50_s: Floats
    training_s: float = np.nan
    p10_s: Floats | None = None
    p90_s: Floats | None = None


@dataclass(frozen=True)
class Evaluation:
    """Each method's scores. Print it for a summary.

    Attributes
    ----------
    table
        A row per method and group of trips: trips, mae_s, mape, rmse_s, within_10, bias, cover,
        width_s and training_s. mape, within_10, bias and cover are shares.
    model
        The model that was trained on the earlier trips.
    """

    table: pd.DataFrame
    model: TravelTimeModel
    notes: tuple[str, ...]

    def __str__(self) -> str:
        seconds, share = "{:.1f}".format, "{:.1%}".format
        columns = {
            "mae_s": ("MAE s", seconds),
            "mape": ("MAPE", share),
            "rmse_s": ("RMSE s", seconds),
            "within_10": ("in 10%", share),
            "bias": ("bias", "{:+.1%}".format),
            "cover": ("cover", share),
            "width_s": ("width s", seconds),
            "training_s": ("train s", seconds),
        }
        blocks = ["\n".join(self.notes)]
        for group, rows in self.table.groupby("group", sort=False):
            text = (
                rows.set_index("method")
                .rename_axis(None)[list(columns)]
                .to_string(
                    header=[title for title, _ in columns.values()],
                    formatters=[style for _, style in columns.values()],
                    na_rep="-",
                )
            )
            blocks.append(f"{str(group).capitalize()}: {rows['trips'].iloc[0]:,} trips\n{text}")
        return "\n\n".join(blocks)

    def chart(self, path: PathLike | None = None) -> "Figure":
        """Draw the scores by group, and write them to a .png, .svg or .pdf file if one is named."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, 7), layout="constrained")
        panels = {
            "mae_s": ("Mean absolute error (s)", 1),
            "mape": ("Mean absolute percentage error (%)", 100),
            "within_10": ("Trips within 10% of the estimate (%)", 100),
            "cover": ("Trips between p10 and p90 (%); the aim is 80", 100),
        }
        methods, groups = self.table["method"].unique(), self.table["group"].unique()
        for axes, (column, (title, scale)) in zip(
            figure.subplots(2, 2).flat, panels.items(), strict=True
        ):
            scores = self.table.pivot(index="group", columns="method", values=column)
            scores = scores.loc[groups, methods].dropna(axis=1, how="all") * scale
            colours = dict(zip(methods, _COLOURS, strict=False))
            scores.plot.bar(ax=axes, color=colours, width=0.8, rot=0, legend=False, xlabel="")
            axes.set_title(title, loc="left")
            axes.spines[["top", "right"]].set_visible(False)
        figure.axes[-1].axhline(80, color="black", linewidth=0.8)
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=3,
            frameon=False,
        )
        figure.suptitle(self.notes[0])
        if path is not None:
            check_chart_path(path)
            with atomic_path(path) as draft:
                figure.savefig(draft, dpi=120)
        return figure


def check_chart_path(path: PathLike) -> None:
    """Refuse a chart's file name whose format is not known."""
    if Path(path).suffix.lower() not in CHART_FORMATS:
        raise InputError(f"{path}: the name must end in one of {', '.join(CHART_FORMATS)}")


def evaluate(
    network: "Network",
    trips: Any,
    *,
    rain: Any = None,
    test_from: Any = None,
    older: TravelTimeModel | None = None,
    since: Any = None,
    until: Any = None,
    leave_out: Iterable[Any] = (),
    **options: Any,
) -> Evaluation:
    """Train on the trips that end before `test_from`, and score each method on the later ones.

    Unless `test_from` is given, the last fifth of the trips is tested, or with an `older` model
    no trip that it may have learned from. Other options are those of `TravelTimeModel.fit`.
    """
    roads, weather = RoadTables.of(network), Rain.of(rain, network)
    if older is not None:
        older.check_network(network, name="the older model")
    evidence, _ = select_trips(network, roads, trips, since, until, leave_out)
    cut_s = _test_start_s(evidence, test_from, older, network.timezone)
    train, test = split_evidence(evidence, cut_s, network.timezone)
    paths = test.paths

    def trained(rain: Rain | None) -> tuple[TravelTimeModel, float]:
        start_s = time.perf_counter()
        model = TravelTimeModel.fit(network, train, rain=rain, **options)
        return model, time.perf_counter() - start_s

    tagged = tagged_costs(roads.links, network.graph.turns)
    starts_s = slot_starts(paths.depart_s[0], paths.depart_s[-1])
    pace = time_dependent_costs(tagged, network.timezone, starts_s)
    model, training_s = trained(None if rain is None else weather)
    planned = model.etas(paths, rain=weather)
    predictions = {
        "tagged speeds": Prediction(
            paths.sums(drive(roads, paths, find_turns(roads, paths), tagged, pace))
        ),
        "link sums": Prediction(planned.duration_s, training_s),
    }
    if rain is not None:
        blind, blind_s = trained(None)
        predictions["sub-path LSTM, no rain"] = ranged(blind.etas(paths), blind_s)
    predictions["sub-path LSTM"] = ranged(planned, training_s)
    live = model.etas(paths, rain=weather, live=model.log(evidence, rain=weather))
    predictions["sub-path LSTM, live"] = ranged(live, training_s)
    if older is not None:
        predictions["older model"] = ranged(older.etas(paths, rain=weather), np.nan)

    hour = week_hours(time_dependent_costs(model.costs, network.timezone, starts_s), paths.depart_s)
    peak = (hour < SATURDAY * 24) & (np.digitize(hour % 24, np.ravel(PEAK_HOURS)) % 2 == 1)
    groups = {"all": np.ones(len(test), bool), "peak": peak, "off-peak": ~peak}
    if rain is not None:
        wet_mm_h = model.costs.rain_knot_mm_h[1] - 1e-6
        groups |= {"wet": planned.rain_mm_h >= wet_mm_h, "dry": planned.rain_mm_h < wet_mm_h}
    start = _local(cut_s, network.timezone)
    notes = (
        f"Trained on {len(train):,} trips before {start}, and tested on {len(test):,} from then on",
        "Live estimates know what had been driven by their departure; the others are plans.",
    )
    return Evaluation(score_table(test.duration_s, predictions, groups), model, notes)


def split_evidence(evidence: Evidence, cut_s: float, timezone: str) -> tuple[Evidence, Evidence]:
    """Return the trips that ended before a moment, and those that left from then on."""
    depart_s = evidence.paths.depart_s
    before, after = depart_s + evidence.duration_s <= cut_s, depart_s >= cut_s
    if not before.any() or not after.any():
        raise InputError(
            f"test_from: no trips lie {'after' if before.any() else 'before'} "
            f"{_local(cut_s, timezone)}; they run from {_local(depart_s[0], timezone)} "
            f"to {_local(depart_s[-1], timezone)}"
        )
    return evidence.take(np.flatnonzero(before)), evidence.take(np.flatnonzero(after))


def ranged(etas: Etas, training_s: float) -> Prediction:
    """Return a model's estimates as a method to score."""
    return Prediction(etas.p50_s, training_s, etas.p10_s, etas.p90_s)


def score_table(
    truth_s: Floats, predictions: Mapping[str, Prediction], groups: Mapping[str, Bools]
) -> pd.DataFrame:
    """Return `Evaluation.table`. Empty groups are left out."""
    rows = []
    for group, chosen in groups.items():
        for method, prediction in predictions.items() if chosen.any() else ():
            scores = error_scores(truth_s[chosen], prediction.p50_s[chosen])
            if prediction.p10_s is not None and prediction.p90_s is not None:
                scores |= range_scores(
                    truth_s[chosen], prediction.p10_s[chosen], prediction.p90_s[chosen]
                )
            rows.append(
                {"group": group, "method": method, "training_s": prediction.training_s, **scores}
            )
    names = {"count": "trips", "mae": "mae_s", "rmse": "rmse_s", "width": "width_s"}
    order = "group method trips mae_s mape rmse_s within_10 bias cover width_s training_s"
    return pd.DataFrame(rows).rename(columns=names).reindex(columns=order.split())


def _test_start_s(
    evidence: Evidence, test_from: Any, older: TravelTimeModel | None, timezone: str
) -> float:
    depart_s = evidence.paths.depart_s
    seen_s = -np.inf if older is None else older.report.last_s
    if test_from is None:
        cut_s = max(float(depart_s[int(len(depart_s) * (1 - _TEST_SHARE))]), seen_s)
    else:
        cut_s = to_moment(test_from, timezone, name="test_from").timestamp()
    # A trip that left just before the cut may end an hour after it.
    if seen_s > min(cut_s + 3600, depart_s[-1]):
        raise InputError(
            f"the older model learned from trips up to {_local(seen_s, timezone)}, so it can "
            "only be tested on later ones"
        )
    return cut_s


def _local(time_s: float, timezone: str) -> str:
    return f"{datetime.fromtimestamp(time_s, ZoneInfo(timezone)):%Y-%m-%d %H:%M}"
