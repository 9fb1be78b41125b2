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
from geoengine.conditions.rain import Rain, RainLike
from geoengine.conditions.slots import SLOT_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.learning.metrics import error_scores, range_scores
from geoengine.routing.costs import tagged_costs
from geoengine.storage import PathLike, atomic_path
from geoengine.tables.moment import to_moment
from geoengine.traveltime.eta import Etas
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.model import TravelTimeModel, When
from geoengine.traveltime.model_training import select_trips
from geoengine.traveltime.paths import Paths, row_seconds
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.route_choice import incidence, overlap
from geoengine.traveltime.spread import quantile_s
from geoengine.traveltime.trip_routes import TripEnds, TripRouter
from geoengine.traveltime.trip_training import direct_trips

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from geoengine.network.network import Network

PEAK_HOURS = ((7, 10), (16, 19))  # on workdays
CHART_FORMATS = (".png", ".svg", ".pdf")

A_TO_B = "A to B"  # the model's own method where the route is not known

_TEST_SHARE = 0.2
_PROBABILITIES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_PRIOR_TRIPS = 20  # an hour's own pace counts for half with this many
_SECONDS, _SHARE, _CHANGE = "{:.1f}".format, "{:.1%}".format, "{:+.1%}".format
_COLUMNS = {
    "mae_s": ("MAE s", _SECONDS),
    "mape": ("MAPE", _SHARE),
    "rmse_s": ("RMSE s", _SECONDS),
    "within_10": ("in 10%", _SHARE),
    "bias": ("bias", _CHANGE),
    "sum_error": ("sum", _CHANGE),
    "cover": ("cover", _SHARE),
    "width_s": ("width s", _SECONDS),
    "overlap": ("overlap", "{:.2f}".format),
    "training_s": ("train s", _SECONDS),
}


class Prediction(NamedTuple):
    """One method's estimates of the test trips. NaN leaves a trip out."""

    p50_s: Floats
    training_s: float = np.nan
    p10_s: Floats | None = None
    p90_s: Floats | None = None
    overlap: Floats | None = None  # of the planned route with the driven one; None if that is given


@dataclass(frozen=True)
class Evaluation:
    """Each method's scores. Print it for a summary.

    Attributes
    ----------
    table
        A row per group of trips and method: route ("unknown" or "known"), trips, mae_s, mape,
        rmse_s, within_10, bias, sum_error, cover, width_s, overlap and training_s. Those that are
        not counts or seconds are shares.
    calibration
        For each method with a range, the share of trips that were on_time for each probability.
    model
        The model that was trained on the earlier trips, or else the first that was scored.
    """

    table: pd.DataFrame
    calibration: pd.DataFrame
    model: TravelTimeModel
    notes: tuple[str, ...]

    def __str__(self) -> str:
        blocks = ["\n".join(self.notes)]
        for route, of_route in self.table.groupby("route", sort=False):
            shown = of_route[list(_COLUMNS)].dropna(axis=1, how="all").columns
            titles, styles = zip(*(_COLUMNS[each] for each in shown), strict=True)
            for group, rows in of_route.groupby("group", sort=False):
                scores = rows.set_index("method").rename_axis(None)[shown]
                text = scores.to_string(header=list(titles), formatters=list(styles), na_rep="-")
                blocks.append(f"Route {route}, {group}: {rows['trips'].max():,} trips\n{text}")
        return "\n\n".join(blocks)

    def chart(self, path: PathLike | None = None) -> "Figure":
        """Draw the errors and the calibration, and write a .png, .svg or .pdf if one is named."""
        from geoengine.traveltime.evaluation_chart import draw

        figure = draw(self.table, self.calibration, self.notes[0])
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
    rain: RainLike = None,
    test_from: When | None = None,
    older: TravelTimeModel | Mapping[str, TravelTimeModel] | None = None,
    train: bool = True,
    since: When | None = None,
    until: When | None = None,
    leave_out: Iterable[When] = (),
    **options: Any,
) -> Evaluation:
    """Train on the trips that end before `test_from`, and score each method on the later ones.

    Each is first scored from the trips' ends and departures alone, and then along their paths.
    Other options are those of `TravelTimeModel.fit`.

    Parameters
    ----------
    test_from
        By default the last fifth of the trips is tested, and none that an `older` model saw.
    older
        A saved model to score as well, or several by name.
    train
        If false, only the `older` models are scored, by default on all trips later than theirs.
    """
    roads, weather, zone = RoadTables.of(network), Rain.of(rain, network), network.timezone
    saved = {"older model": older} if isinstance(older, TravelTimeModel) else dict(older or {})
    if not train and not saved:
        raise InputError("train: with no training, give a saved model to score")
    for name, model in saved.items():
        model.check_network(network, name=f"the {name}" if name == "older model" else name)
    found = select_trips(network, roads, trips, since, until, leave_out)
    evidence, depart_s = found.evidence, found.evidence.paths.depart_s
    seen_s = max((each.report.last_s for each in saved.values()), default=-np.inf)
    cut_s = _test_start_s(depart_s, test_from, seen_s, _TEST_SHARE if train else 1.0, zone)
    earlier, test = split_evidence(evidence, cut_s, zone, needs_earlier=train)

    def trained(rain: Rain | None) -> _Scored:
        start_s = time.perf_counter()
        model = TravelTimeModel.fit(network, earlier, rain=rain, **options)
        return _Scored(model, rain, time.perf_counter() - start_s)

    models = {"": trained(None if rain is None else weather)} if train else {}
    if train and rain is not None:
        models["no rain"] = trained(None)
    models |= {name: _Scored(model, weather, np.nan) for name, model in saved.items()}
    predictions = _route_unknown(network, roads, earlier, test, models)
    if not test.is_fare.all():
        predictions |= _route_known(network, roads, evidence, test, models)

    model = next(iter(models.values())).model
    groups = _groups(test.paths, model, None if rain is None else weather)
    table = score_table(test.duration_s, predictions, groups)
    start = _local(cut_s, zone)
    notes = (
        f"Trained on {len(earlier):,} trips before {start}; tested on {len(test):,} from then on"
        if train
        else f"Tested on {len(test):,} trips from {start} on",
        "Route unknown: only the ends and the departure are given. Round trips are left out.",
        "Live estimates know what had been driven by their departure; the others are plans.",
        *(f"Left out: {count:,} {cause}" for cause, count in found.left_out.items()),
    )
    return Evaluation(table, _calibration(test.duration_s, predictions), model, notes)


class _Scored(NamedTuple):
    model: TravelTimeModel
    rain: Rain | None  # what it is told of
    training_s: float


def _route_unknown(
    network: "Network",
    roads: RoadTables,
    earlier: Evidence,
    test: Evidence,
    models: Mapping[str, _Scored],
) -> dict[str, Prediction]:
    """Plan each trip from its ends, as a `Planner` does."""
    router, driven = TripRouter(network), incidence(roads, test.paths)
    ends = router.snap(test.ends(roads), test.paths.depart_s)
    counted = np.where(direct_trips(network, roads, test), 1, np.nan)

    def overlaps(planned: Paths) -> Floats:
        return np.where(
            test.is_fare, np.nan, overlap(roads, driven, incidence(roads, planned)) * counted
        )

    predictions = {}
    for name, (model, rain, training_s) in models.items():
        weather, trips = Rain.of(rain, network), model.trip_estimator(router.hierarchy)
        duration_s, paths = router.drive(model.trip_costs, ends, weather)
        if trips is None:
            etas = model.etas(paths, rain=weather)
            found = np.array([etas.p10_s, etas.p50_s, etas.p90_s]) + 0 * duration_s
        else:
            found = duration_s * trips.factors(trips.describe(*ends.query[:4]), ends.depart_s)
        p10_s, p50_s, p90_s = found * counted
        method = f"{A_TO_B}, {name}" if name else A_TO_B
        predictions[method] = Prediction(p50_s, training_s, p10_s, p90_s, overlaps(paths))
        if len(predictions) == 1:
            predictions[f"{method}, duration_s"] = Prediction(
                duration_s * counted, overlap=overlaps(paths)
            )

    tagged = tagged_costs(roads.links, network.graph.turns)

    def tagged_s(trips: TripEnds) -> tuple[Floats, Paths]:
        paths = router.plan(tagged, trips)
        seconds = paths.sums(row_seconds(roads, paths, tagged, None))
        return np.where(seconds > 0, seconds, np.nan), paths

    test_s, paths = tagged_s(ends)
    if len(earlier):
        ratio = (
            earlier.duration_s
            / tagged_s(router.snap(earlier.ends(roads), earlier.paths.depart_s))[0]
        )
        by_hour = pd.Series(ratio).groupby(_hours(earlier.paths, network))
        trust = by_hour.count() / (by_hour.count() + _PRIOR_TRIPS)
        pace = (
            (trust * (by_hour.median() - np.nanmedian(ratio)))
            .reindex(_hours(paths, network))
            .fillna(0)
        )
        scaled_s = test_s * (np.nanmedian(ratio) + pace.to_numpy()) * counted
        predictions[f"{A_TO_B}, tagged at the hour's pace"] = Prediction(
            scaled_s, overlap=overlaps(paths)
        )
    predictions[f"{A_TO_B}, tagged speeds"] = Prediction(test_s * counted, overlap=overlaps(paths))
    return predictions


def _hours(paths: Paths, network: "Network") -> Ints:
    """Return each departure's hour of the day, plus 24 on a day off."""
    day, hour = np.divmod(
        network.calendar.week_slots(paths.depart_s, network.timezone).astype(np.int64)
        * SLOT_S
        // 3600,
        24,
    )
    return hour + 24 * (day >= SATURDAY)


def _route_known(
    network: "Network",
    roads: RoadTables,
    every: Evidence,
    test: Evidence,
    models: Mapping[str, _Scored],
) -> dict[str, Prediction]:
    """Time each driven path."""
    paths, tagged = test.paths, tagged_costs(roads.links, network.graph.turns)
    predictions = {"tagged speeds": Prediction(paths.sums(row_seconds(roads, paths, tagged, None)))}
    for name, (model, rain, training_s) in models.items():
        etas = model.etas(paths, rain=rain)
        if name:
            predictions["sub-path LSTM, no rain" if name == "no rain" else name] = ranged(
                etas, training_s
            )
            continue
        predictions["link sums"] = Prediction(etas.duration_s, training_s)
        predictions["sub-path LSTM"] = ranged(etas, training_s)
        live = model.etas(paths, rain=rain, live=model.log(every, rain=rain))
        predictions["sub-path LSTM, live"] = ranged(live, training_s)
    counted = np.where(test.is_fare, np.nan, 1)
    return {name: each._replace(p50_s=each.p50_s * counted) for name, each in predictions.items()}


def _groups(paths: Paths, model: TravelTimeModel, rain: Rain | None) -> dict[str, Bools]:
    slot = model.costs.calendar.week_slots(paths.depart_s, model.timezone).astype(np.int64)
    day, hour = np.divmod(slot * SLOT_S // 3600, 24)
    peak = (day < SATURDAY) & (np.digitize(hour, np.ravel(PEAK_HOURS)) % 2 == 1)
    groups = {"all": np.ones(len(peak), bool), "peak": peak, "off-peak": ~peak}
    if rain is not None:
        mm_h, wet_mm_h = (
            model.etas(paths, rain=rain).rain_mm_h,
            model.costs.rain_knot_mm_h[1] - 1e-6,
        )
        groups |= {"wet": mm_h >= wet_mm_h, "dry": mm_h < wet_mm_h}
    return groups


def _calibration(truth_s: Floats, predictions: Mapping[str, Prediction]) -> pd.DataFrame:
    rows = [
        (
            method,
            probability,
            (truth_s <= quantile_s(p10_s, p50_s, p90_s, probability))[p50_s > 0].mean(),
        )
        for method, (p50_s, _, p10_s, p90_s, _) in predictions.items()
        if p10_s is not None and (p50_s > 0).any()
        for probability in _PROBABILITIES
    ]
    return pd.DataFrame(rows, columns=["method", "probability", "on_time"])


def split_evidence(
    evidence: Evidence, cut_s: float, timezone: str, *, needs_earlier: bool = True
) -> tuple[Evidence, Evidence]:
    """Return the trips that ended before a moment, and those that left from then on."""
    depart_s = evidence.paths.depart_s
    before, after = depart_s + evidence.duration_s <= cut_s, depart_s >= cut_s
    if (needs_earlier and not before.any()) or not after.any():
        raise InputError(
            f"test_from: no trips lie {'before' if after.any() else 'after'} "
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
    for group, among in groups.items():
        for method, (p50_s, training_s, p10_s, p90_s, shared) in predictions.items():
            if not (chosen := among & ~np.isnan(p50_s)).any():
                continue
            scores = error_scores(truth_s[chosen], p50_s[chosen])
            scores["sum_error"] = p50_s[chosen].sum() / truth_s[chosen].sum() - 1
            if p10_s is not None and p90_s is not None:
                scores |= range_scores(truth_s[chosen], p10_s[chosen], p90_s[chosen])
            if shared is not None:
                scores["overlap"] = pd.Series(shared[chosen]).mean()
            route = "known" if shared is None else "unknown"
            rows.append(
                {"group": group, "route": route, "method": method, "training_s": training_s}
                | scores
            )
    names = {"count": "trips", "mae": "mae_s", "rmse": "rmse_s", "width": "width_s"}
    order = ["group", "route", "method", "trips", *_COLUMNS]
    return pd.DataFrame(rows).rename(columns=names).reindex(columns=order)


def _test_start_s(
    depart_s: Floats, test_from: When | None, seen_s: float, share: float, timezone: str
) -> float:
    if test_from is None:
        cut_s = max(float(depart_s[int(len(depart_s) * (1 - share))]), seen_s)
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
