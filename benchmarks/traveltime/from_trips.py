"""Real taxi trips along their known paths: Chengdu and Porto."""

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.traveltime.lightgbm_baseline import ridge_and_lightgbm
from benchmarks.traveltime.tables import Timed, show, show_scores, timed
from geoengine.learning.metrics import block_interval
from geoengine.traveltime.evaluation import Prediction, score_table


def score(
    network: ge.Network,
    fit: Timed,
    train: pd.DataFrame,
    test: pd.DataFrame,
    rain: pd.DataFrame | None,
) -> None:
    """Score a trained model along the driven paths, beside the baselines."""
    model, truth_s, trips = fit.result, test["duration_s"].to_numpy(float), pd.concat([train, test])
    seen, plan = model.predict(train, rain=rain), model.predict(test, rain=rain)
    live = model.predict(test, rain=rain, recent=trips)
    mm_h = np.append(seen["rain_mm_h"], plan["rain_mm_h"])
    baseline = timed(lambda: ridge_and_lightgbm(network, train, test, mm_h))
    to_median = np.median(train["duration_s"] / seen["duration_s"])
    predictions = {
        "Ridge on links": Prediction(baseline.result[0]),
        "LightGBM with the ridge estimate": Prediction(baseline.result[1], baseline.cpu_s),
        "Link model (`duration_s`)": Prediction(plan["duration_s"].to_numpy()),
        "Link model, scaled to the median": Prediction(plan["duration_s"].to_numpy() * to_median),
        "Sub-path LSTM": _prediction(plan, fit.cpu_s),
        "Sub-path LSTM, live": _prediction(live, fit.cpu_s),
    }
    show_scores(score_table(truth_s, predictions, {"all": np.ones(len(test), bool)}))

    third = pd.qcut(plan["duration_s"].to_numpy(), 3, labels=False)
    groups = {f"{name} third": third == at for at, name in enumerate(["short", "middle", "long"])}
    weekend = test["depart"].dt.dayofweek.to_numpy() >= 5
    groups |= {"workdays": ~weekend, "weekend": weekend}
    show_scores(score_table(truth_s, {"Planned": _prediction(plan, np.nan)}, groups))
    print(
        f"Sum of `duration_s` over the true sum: {plan['duration_s'].sum() / truth_s.sum():.3f}\n"
    )
    if rain is not None:
        _rain_effect(model, trips, np.append(seen["rain_mm_h"], plan["rain_mm_h"]))


def _prediction(predicted: pd.DataFrame, training_s: float) -> Prediction:
    p10_s, p50_s, p90_s = predicted[["p10_s", "p50_s", "p90_s"]].to_numpy().T
    return Prediction(p50_s, training_s, p10_s, p90_s)


def _rain_effect(model: ge.TravelTimeModel, trips: pd.DataFrame, mm_h: np.ndarray) -> None:
    """Regress how slow each workday hour was on whether it was wet.

    Each trip is set against its own route at noon, in dry weather.
    """
    noon = trips.assign(depart=trips["depart"].iloc[0].normalize() + pd.Timedelta(hours=12))
    excess = np.log(trips["duration_s"] / model.predict(noon)["duration_s"]).to_numpy()
    clock = trips["depart"].dt
    known = ~np.isnan(mm_h)
    table = pd.DataFrame(
        {"day": clock.day, "hour": clock.hour, "excess": excess, "wet": mm_h >= 0.1}
    )
    # Whole hours are the units: trips of one hour share their weather and their traffic.
    hours = table[known & (clock.dayofweek < 5)].groupby(["day", "hour"]).mean().reset_index()
    rows = []
    for name, controls in {
        "hour of day": ["hour"],
        "hour of day and date": ["hour", "day"],
    }.items():
        dummies = pd.get_dummies(hours[controls].astype(str))
        terms = np.column_stack([hours["wet"], dummies]).astype(float)

        def effect(chosen: np.ndarray, terms: np.ndarray = terms) -> float:
            return np.expm1(
                np.linalg.lstsq(terms[chosen], hours["excess"].to_numpy()[chosen])[0][0]
            )

        low, high = block_interval(effect, (hours["day"] * 8 + hours["hour"] // 3).to_numpy())
        rows.append([name, f"{effect(np.arange(len(hours))):+.1%}", f"{low:+.1%} to {high:+.1%}"])
    print(f"Rain on workdays ({(hours['wet'] > 0.5).sum()} wet hours of {len(hours)}):\n")
    show(["Compared within", "Extra time when wet", "95% interval"], rows)
