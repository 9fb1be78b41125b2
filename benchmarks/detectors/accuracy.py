"""Repair, forecasts and states on the real sets and the simulated sample."""

from pathlib import Path

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.detectors import sets
from benchmarks.detectors.rivals import lightgbm_forecast, lrtc_tnn
from benchmarks.detectors.tables import show_frame
from benchmarks.traveltime.tables import timed
from geoengine.detectors import evaluation
from geoengine.detectors.gaps import make_gaps
from geoengine.detectors.space import grid_cells
from geoengine.learning.metrics import error_scores


def repair(data: Path, names: list[str] | None) -> None:
    """Hide 30% of each whole set, train on what is left, and score what was hidden."""
    rows = []
    for name in names or [*sets.REAL_SETS, "Hangzhou"]:
        detectors = sets.load(name, data)
        (quantity, truth), grid = *detectors.panel.values.items(), grid_cells(detectors.sites)
        for pattern in ("random", "whole-day"):
            hidden = make_gaps(pattern, 0.3, detectors.clock, grid, np.random.default_rng(0))
            shown = evaluation.only(detectors, quantity, np.where(hidden, np.nan, truth))
            repaired, filled = timed(shown.repair), evaluation.simple_repairs(shown)
            if name == "Hangzhou":
                filled["LRTC-TNN"] = _completed(shown)
            filled["Without RU-Net"] = shown.repair(form="head").shown(quantity)
            filled["RU-Net"] = repaired.result.shown(quantity)
            scores = {
                method: error_scores(truth[hidden] / _unit(name), values[hidden] / _unit(name))
                for method, values in filled.items()
            }
            errors = {method: each["mae"] for method, each in scores.items()}
            change = errors["RU-Net"] / min(list(errors.values())[:-2]) - 1
            case = {"set": name, "gaps": pattern, "Moran's I": detectors.moran_i()}
            rows.append(case | errors | {"change": change, "time": str(repaired)})
            if name == "Hangzhou":
                table = pd.DataFrame(scores).T.rename_axis("method").reset_index()[-3:]
                show_frame(f"Hangzhou, {pattern}", table[["method", "mae", "rmse", "mape"]])
    show_frame("MAE with 30% hidden", pd.DataFrame(rows))


def gaps(data: Path, names: list[str] | None) -> None:
    """Score RU-Net's forms on each pattern of gap, from 10% to 100% missing."""
    for name in names or ["Melbourne"]:
        scores = evaluation.evaluate_repair(sets.load(name, data))
        for score in ("mae", "rmse", "mape"):
            table = scores.pivot_table(score, ["pattern", "share"], "method", sort=False)
            table *= 100 if score == "mape" else 1 / _unit(name)
            show_frame(f"{name}: {score.upper()}", table.reset_index())


def forecast(data: Path, names: list[str] | None) -> None:
    """Score the last fifth: counts 15 and 60 minutes ahead, and speeds 5 to 15, pooled."""
    for name in names or sets.REAL_SETS:
        detectors, is_speed = sets.load(name, data), name == "Los-loop"
        (values,), cut = detectors.panel.values.values(), evaluation.training_rows(detectors)
        steps = (1, 2, 3) if is_speed else (1, 4)
        table = evaluation.evaluate_forecast(detectors, steps=steps)
        for step in steps if is_speed else steps[:1]:
            found = lightgbm_forecast(values, detectors.clock, cut, step, squared=is_speed)
            scores = error_scores(values[cut:].ravel(), found.ravel())
            case = {"ahead_min": step * detectors.clock.period_s / 60, "method": "LightGBM"}
            row = pd.DataFrame([case | scores | {"accuracy": 1 - scores["mape"]}])
            table = pd.concat([table, row])[table.columns]
        if is_speed:
            table = table.assign(rmse=table["rmse"] ** 2).drop(columns=["ahead_min", "count"])
            table = table.groupby("method", sort=False, as_index=False).mean()
            table = table.assign(
                mae=table["mae"] / _unit(name), rmse=table["rmse"] ** 0.5 / _unit(name)
            )
        else:
            table = table.sort_values("ahead_min", kind="stable").drop(columns="count")
        show_frame(name, table.astype({"k": "Int64"}))


def state() -> None:
    """Score the last of the sample's five weeks against its simulated truth."""
    detectors = sets.sample(labelled=True)
    show_frame("Simulated sample", evaluation.evaluate_states(detectors))
    truth = detectors.panel.states[evaluation.training_rows(detectors) :]
    print(f"Always answering free scores {np.mean(truth == 0):.1%}.\n")


def diagram(data: Path, chart: Path | None) -> None:
    """Describe, and perhaps draw, the states derived on I-405 in the plane of flow and speed."""
    detectors = sets.load("PeMS I-405", data)
    found = ge.StateClassifier.fit(detectors).predict(detectors)
    rows = detectors.readings.assign(state=found["state"]).dropna(subset="state")
    rows = rows.merge(detectors.sites[["detector_id", "lanes"]])
    rows["mph"], rows["flow"] = (
        rows["speed_kph"] / sets.KPH_PER_MPH,
        12 * rows["flow"] / rows["lanes"],
    )
    groups = rows.groupby("state")
    table = {
        "share": groups.size() / len(rows),
        **{f"mph, p{p}": groups["mph"].quantile(p / 100) for p in (5, 50, 95)},
        "median veh/h/lane": groups["flow"].median(),
        "median occupancy": groups["occupancy"].median(),
        "correlation of flow and speed": groups.apply(lambda g: g["flow"].corr(g["mph"])),
    }
    show_frame("PeMS I-405, no labels", pd.DataFrame(table).reset_index())
    if chart:
        from matplotlib.figure import Figure

        axes = Figure(figsize=(6, 4), layout="tight").subplots()
        for (name, each), colour in zip(groups, ("#1b9e77", "#e6ab02", "#b2182b"), strict=True):
            axes.plot(each["flow"], each["mph"], ".", ms=1, alpha=0.3, color=colour)
            axes.plot([], [], "o", color=colour, label=name)
        axes.set(xlabel="Vehicles per hour and lane", ylabel="mph", title="PeMS I-405, no labels")
        axes.legend()
        axes.figure.savefig(chart, dpi=110)


def _unit(name: str) -> float:
    return sets.KPH_PER_MPH if name == "Los-loop" else 1.0


def _completed(detectors: ge.Detectors) -> np.ndarray:
    values, in_service = detectors.panel.values["flow"].copy(), detectors.panel.in_service
    days = len(np.unique(detectors.clock.day))
    tensor = lrtc_tnn(values[in_service].T.reshape(values.shape[1], days, -1))
    values[in_service] = tensor.reshape(values.shape[1], -1).T
    return values
