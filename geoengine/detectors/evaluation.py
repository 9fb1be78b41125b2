"""Hold-out evaluation on the last fifth of a table, beside the baselines on the same cells."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
import pandas as pd

from geoengine.conditions.rain import RainLike
from geoengine.detectors import baselines
from geoengine.detectors.forecast import Forecaster
from geoengine.detectors.free_flow import fit_free_flow, speed_ratio
from geoengine.detectors.gaps import PATTERNS, make_gaps
from geoengine.detectors.repair import Repairer
from geoengine.detectors.series import TrainingOptions
from geoengine.detectors.space import grid_cells
from geoengine.detectors.state import MODES, StateClassifier
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.learning.metrics import error_scores, range_scores
from geoengine.tables.readings import STATES

TRAINING_SHARE = 0.8
REPAIR_NAMES = {
    "full": "RU-Net",
    "head": "The same without RU-Net",
    "paper": "RU-Net as published",
    "unet": "Plain U-Net",
}
_DAMAGE_EVERY = 5  # rows: the frames before a damaged one stay as they are, as in the paper


def evaluate_repair(
    detectors: Detectors,
    *,
    quantity: str | None = None,
    patterns: Iterable[str] = PATTERNS,
    shares: Iterable[float] = (0.1, 0.3, 0.5, 0.8, 1.0),
    forms: Iterable[str] = tuple(REPAIR_NAMES),
    **options: Unpack[TrainingOptions],
) -> pd.DataFrame:
    """Hide known readings in every fifth frame, or on every second day, and score their repair.

    Returns pattern, share, method, count, mae, rmse and mape, over the hidden readings alone.
    MAPE leaves out zeros.
    """
    name, clock, cut = detectors.quantity(quantity), detectors.clock, training_rows(detectors)
    truth, grid = detectors.panel.values[name], grid_cells(detectors.sites)
    earlier = only(detectors, name, truth).part(0, cut)
    models = {form: Repairer.fit(earlier, form=form, **options) for form in forms}
    rows, scores, shares = np.arange(clock.count), [], list(shares)
    for pattern in patterns:
        is_days = pattern == "whole-day"
        damaged = (clock.day - clock.day[-1]) % 2 == 0 if is_days else rows % _DAMAGE_EVERY == 0
        for share in shares:
            hidden = make_gaps(pattern, share, clock, grid, np.random.default_rng(0))
            hidden &= (damaged & (rows >= cut))[:, None]
            shown = only(detectors, name, np.where(hidden, np.nan, truth))
            filled = {REPAIR_NAMES[f]: m.fill(shown, cut).shown(name) for f, m in models.items()}
            for method, values in (filled | simple_repairs(shown)).items():
                case = {"pattern": pattern, "share": share, "method": method}
                scores.append(case | error_scores(truth[hidden], values[hidden]))
    return pd.DataFrame(scores).drop(columns=["within_10", "bias"])


def simple_repairs(detectors: Detectors) -> dict[str, Floats]:
    """Return the first quantity as each simple method estimates it."""
    values = detectors.panel.values[detectors.quantities[0]]
    usual, pooled = (baselines.slot_means(values, detectors.clock, pooled=p) for p in (False, True))
    return {
        "Linear": baselines.interpolated(values, usual),
        "Usual value": usual,
        "Usual value + neighbours": baselines.with_neighbours(values, usual),
        "Pooled usual + neighbours": baselines.with_neighbours(values, pooled),
    }


def evaluate_forecast(
    detectors: Detectors,
    *,
    quantity: str | None = None,
    steps: Iterable[int] | None = None,
    rain: RainLike = None,
    published: bool = True,
    **options: Unpack[TrainingOptions],
) -> pd.DataFrame:
    """Score forecasts so many `steps` ahead, by default one period and one hour.

    Returns ahead_min, method, k, count, mae, rmse, mape, accuracy (1 - MAPE, which leaves out
    zeros) and the cover of the range. With `published`, the model without its LSTM, the paper's
    KNN-LSTM and a plain LSTM are scored too.
    """
    name, cut = detectors.quantity(quantity), training_rows(detectors)
    kinds: dict[str, dict[str, Any]] = {"KNN-LSTM": {}}
    if published:
        kinds |= {
            "The same without the LSTM": {"form": "head"},
            "KNN-LSTM as published": {"form": "paper"},
            "Plain LSTM": {"form": "paper", "k": 0},
        }
    models = {
        method: Forecaster.fit(detectors.part(0, cut), quantity=name, rain=rain, **kind, **options)
        for method, kind in kinds.items()
    }
    values, later = detectors.panel.values[name], detectors.part(cut, detectors.clock.count)
    usual = baselines.slot_means(values, detectors.clock, slice(cut))
    ahead_min, scores = models["KNN-LSTM"].ahead_min, []
    for step in steps or sorted({1, len(ahead_min)}):
        simple = later.long(last=baselines.last_values(values, step)[cut:], usual=usual[cut:])
        case: dict[str, Any] = {"ahead_min": ahead_min[step - 1]}
        for method, model in models.items():
            found = model.backtest(detectors, rain=rain, **case)
            truth, forecast, low, high = found[["observed", "forecast", "p10", "p90"]].to_numpy().T
            extra = {
                "method": method,
                "k": model.k,
                "cover": range_scores(truth, low, high)["cover"],
            }
            scores.append(case | extra | error_scores(truth, forecast))
        for method, column in (("Last value", "last"), ("Usual value", "usual")):
            scores.append(
                case | {"method": method} | error_scores(truth, simple[column].to_numpy())
            )
    table = pd.DataFrame(scores).astype({"k": "Int64"}).assign(accuracy=lambda t: 1 - t["mape"])
    return table[["ahead_min", "method", "k", "count", "mae", "rmse", "mape", "accuracy", "cover"]]


def evaluate_states(detectors: Detectors, **options: Unpack[TrainingOptions]) -> pd.DataFrame:
    """Score states against the readings' own: method, count, accuracy and macro_f1."""
    panel, cut = detectors.panel, training_rows(detectors)
    if panel.states is None:
        raise InputError("state: scoring needs a state column in the readings")
    earlier, later = detectors.part(0, cut), detectors.part(cut, panel.clock.count)

    def graded(model: StateClassifier, mode: str | None = None) -> Ints:
        proba = model.probabilities(panel.values, mode=mode, first=cut)
        return np.where(np.isnan(proba[..., 0]), -1, proba.argmax(2))

    found = {}
    for form, suffix in (("full", ""), ("paper", " as published")):
        model = StateClassifier.fit(earlier, form=form, **options)
        for mode in MODES:
            chosen = " (chosen)" if mode == model.mode else ""
            found[f"Network per cluster{suffix}, {mode}{chosen}"] = graded(model, mode)
        single = StateClassifier.fit(earlier, form=form, clusters=1, **options)
        found[f"Best single network{suffix}"] = graded(single)
    if detectors.quantities != ("flow",):
        unlabelled = earlier.with_panel(earlier.panel._replace(states=None))
        found["With no labels"] = graded(StateClassifier.fit(unlabelled, **options))
        speed = {n: v for n, v in panel.values.items() if n == "speed_kph"} or panel.values
        share = np.nan_to_num(
            speed_ratio(fit_free_flow({n: v[:cut] for n, v in speed.items()}), speed), nan=1
        )
        slow, jam = _best_thresholds(share[:cut], panel.states[:cut])
        found["Speed threshold"] = (share[cut:] < slow).astype(int) + (share[cut:] < jam)
    truth = panel.states[cut:]
    scored = (truth >= 0) & (next(iter(found.values())) >= 0) & later.panel.in_service[:, None]
    return pd.DataFrame(
        {"method": m} | state_scores(truth[scored], v[scored]) for m, v in found.items()
    )


def state_scores(truth: Ints, found: Ints) -> dict[str, float]:
    """Return count, accuracy, and the mean F1 of the states that occur on either side."""
    hits, either = (
        np.array(
            [
                combine(truth == state, found == state, dtype=int).sum()
                for state in range(len(STATES))
            ]
        )
        for combine in (np.multiply, np.add)
    )
    f1 = 2 * hits[either > 0] / either[either > 0]
    return {"count": len(truth), "accuracy": hits.sum() / max(len(truth), 1), "macro_f1": f1.mean()}


def training_rows(detectors: Detectors) -> int:
    """Return how many rows come before the scored part."""
    return int(TRAINING_SHARE * detectors.clock.count)


def only(detectors: Detectors, name: str, values: Floats) -> Detectors:
    """Return detectors with these values of one quantity, and no other."""
    return detectors.with_panel(detectors.panel._replace(values={name: values}))


def _best_thresholds(share: Floats, states: Ints) -> tuple[float, float]:
    """Return the shares of free speed that give the best macro-F1 on training readings."""
    some = np.flatnonzero(states >= 0)[:: 1 + states.size // 50_000]
    share, states, cuts = share.ravel()[some], states.ravel()[some], np.arange(0.05, 1, 0.05)
    return max(
        ((slow, jam) for slow in cuts for jam in cuts if jam <= slow),
        key=lambda at: state_scores(states, (share < at[0]).astype(int) + (share < at[1]))[
            "macro_f1"
        ],
    )
