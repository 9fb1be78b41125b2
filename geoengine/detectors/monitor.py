"""Nowcasting: repair, forecast and state at one moment, from the readings that had arrived."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from geoengine.conditions.rain import RainLike
from geoengine.detectors.forecast import Forecaster
from geoengine.detectors.model import DetectorModel
from geoengine.detectors.panel import rows_of
from geoengine.detectors.repair import Repairer
from geoengine.detectors.series import TrainingOptions
from geoengine.detectors.state import LOOK_BACK, StateClassifier, likeliest
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.jit import Floats
from geoengine.storage import Saved
from geoengine.tables.readings import STATES

_HISTORY_S = 6 * 3600


class Monitor(DetectorModel):
    """Repair from the past alone, forecasts and states, for readings as they arrive.

    Attributes
    ----------
    repairer, forecasters, classifier
        The models: a forecaster for each quantity, and no classifier where there is only flow.
    """

    KIND = "detector monitor"

    def __init__(
        self, repairer: Repairer, forecasters: list[Forecaster], classifier: StateClassifier | None
    ) -> None:
        if not repairer.past_only:
            raise InputError("repairer: reads later readings; train it with past_only=True")
        self.repairer, self.classifier = repairer, classifier
        self.forecasters = {each.quantity: each for each in forecasters}
        if any(
            each.schema.ids != repairer.schema.ids for each in [*forecasters, classifier] if each
        ):
            raise InputError("the models were trained on different detectors")

    @classmethod
    def fit(
        cls,
        detectors: Detectors,
        *,
        forecast: list[str] | None = None,
        rain: RainLike = None,
        **options: Unpack[TrainingOptions],
    ) -> Monitor:
        """Train each model, to `forecast` some quantities; by default flow and speed, if measured.

        The options are effort, seed, device and progress, as for each model's own `fit`.
        """
        repairer = Repairer.fit(detectors, past_only=True, **options)
        names = forecast or [n for n in repairer.quantities if n != "occupancy"] or ["occupancy"]
        forecasters = [Forecaster.fit(detectors, quantity=n, rain=rain, **options) for n in names]
        has_states = detectors.quantities != ("flow",) or detectors.panel.states is not None
        return cls(
            repairer, forecasters, StateClassifier.fit(detectors, **options) if has_states else None
        )

    def step(
        self, detectors: Detectors, now: Any = None, *, ahead_min: float = 15, rain: RainLike = None
    ) -> Snapshot:
        """Return the last period that is over by `now`, or else the latest, and what comes next.

        The forecast is of the period in which a time `ahead_min` later falls.
        """
        schema = self.repairer.schema
        columns, clock = schema.columns(detectors), schema.clock(detectors)
        row = (clock.count if now is None else math.floor(clock.rows_before(now, "now"))) - 1
        schema.require_unseen(clock, row + 1)
        if not 0 < ahead_min <= 60:
            raise InputError(f"ahead_min: must be above 0 and at most 60, not {ahead_min}")
        found: dict[str, Any] = {}
        recent, repaired = {}, np.zeros(len(schema.ids), bool)
        for name in self.repairer.quantities:
            values = schema.values(detectors, name)
            if forecaster := self.forecasters.get(name):
                hour = forecaster.next_hour(values, clock, row + 1, rain)
                ahead = hour[
                    ..., min(math.ceil(60 * ahead_min / clock.period_s), hour.shape[2]) - 1
                ]
                found |= {
                    f"{name}_{n}": ahead[:, at] for at, n in enumerate(("forecast", "p10", "p90"))
                }
            recent[name] = rows_of(values, row - LOOK_BACK, row + 1).astype(np.float64)
            observed = values[row] if 0 <= row < clock.count else recent[name][-1].copy()
            recent[name][-1], usual = self.repairer.latest(name, values, clock, row)
            found |= {name: recent[name][-1], f"{name}_observed": observed, f"{name}_usual": usual}
            repaired |= np.isnan(observed) & ~np.isnan(found[name])
        proba: Floats = np.full((len(schema.ids), 3), np.nan)
        if self.classifier is not None:
            proba = self.classifier.probabilities(recent, first=LOOK_BACK)[0]
        states = {f"p_{state}": proba[:, at] for at, state in enumerate(STATES)}
        every = {
            "state": likeliest(proba),
            **states,
            **dict(sorted(found.items())),
            "repaired": repaired,
        }
        return Snapshot(self, detectors, row, ahead_min, {n: v[columns] for n, v in every.items()})

    def pack(self) -> Saved:
        """Return the contents of the model's file."""
        models = {"repair": self.repairer, "state": self.classifier, **self.forecasters}
        parts = {name: model.pack() for name, model in models.items() if model is not None}
        return Saved({"forecast": list(self.forecasters)}, {}).nested(parts)

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        return cls(
            Repairer.unpack(saved.part("repair")),
            [Forecaster.unpack(saved.part(name)) for name in saved.meta["forecast"]],
            StateClassifier.unpack(saved.part("state")) if "state" in saved.meta else None,
        )


class Snapshot(Explorable):
    """Every detector in one period. `Planner.with_live` takes it, and `explore` draws it.

    Attributes
    ----------
    time
        The start of the period.
    row
        That period's row of the detectors' clock.
    ahead_min
        How far past its end the forecasts look.
    columns
        The arrays that `table` adds to the sites.
    """

    def __init__(
        self,
        monitor: Monitor,
        detectors: Detectors,
        row: int,
        ahead_min: float,
        found: dict[str, Any],
    ) -> None:
        self._monitor, self.row, self.columns = monitor, row, found
        self.detectors, self.network = detectors, detectors.network
        self.quantities = tuple(monitor.repairer.quantities)
        self.time = detectors.clock.part(row, row + 1).times[0]
        self.ahead_min = ahead_min

    @property
    def table(self) -> pd.DataFrame:
        """The sites, each with its state and probabilities, and with these for each quantity.

        For flow: flow (gaps repaired), flow_observed, flow_usual and, if it is forecast,
        flow_forecast, flow_p10 and flow_p90.
        """
        sites = self.detectors.sites.drop(columns=list(self.columns), errors="ignore")
        return pd.concat([sites, pd.DataFrame(self.columns)], axis=1)

    @cached_property
    def history(self) -> pd.DataFrame:
        """The readings of the last six hours, each repaired from its own past."""
        stop = min(self.row + 1, self.detectors.clock.count)
        first = max(stop - max(_HISTORY_S // self.detectors.clock.period_s, 1), 0)
        filled = self._monitor.repairer.fill(self.detectors.part(0, stop), first)
        return filled.part(first, stop).readings

    def summary(self) -> str:
        """Count the detectors in each state, and those that were repaired."""
        counts = pd.Series(self.columns["state"]).value_counts(sort=False)
        states = [f"{count:,} {state}" for state, count in counts.items() if counts.any()]
        facts = ", ".join([*states, f"{self.columns['repaired'].sum():,} repaired"])
        return f"{len(self.detectors.ids):,} detectors at {self.time:%Y-%m-%d %H:%M}: {facts}"

    def __repr__(self) -> str:
        return f"<Snapshot: {self.summary()}>"
