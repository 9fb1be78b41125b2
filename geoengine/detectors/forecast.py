"""Forecast flow or speed up to an hour ahead with KNN-LSTM."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
import pandas as pd

from geoengine.detectors.basis import Sight, read_fields
from geoengine.detectors.clues import MEMORY, SHORT_MEMORY, Cells
from geoengine.detectors.knn_lstm import Plan, Predictor, fit_predictor, series_count
from geoengine.detectors.model import (
    Arrays,
    Model,
    Roster,
    choice,
    lengthened,
    pack_basis,
    pack_weights,
    unpack_basis,
    unpack_weights,
)
from geoengine.detectors.networks import Committee, ForecastNet
from geoengine.detectors.panel import Clock
from geoengine.detectors.repair import possible
from geoengine.detectors.table import Detectors
from geoengine.detectors.weather import grades_before
from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.learning.training import Schedule, pick_device, repeatable
from geoengine.storage import Saved

SCHEDULE = Schedule(
    1400, batch_size=384, learning_rate=6e-3, weight_decay=0.05, checks=14, patience=4
)
_FEWEST_ROWS = 24
_FULL_EFFORT_READINGS = 50_000  # smaller tables have less to teach, and train for fewer steps
_MOST_STEPS = 60
_HOUR_S = 3600


class Forecaster(Model):
    """Forecasts one quantity at every detector, with a range. Make one with `fit` or `load`.

    Attributes
    ----------
    quantity
        flow, speed_kph or occupancy.
    k
        How many of the nearest detectors the LSTM reads.
    errors_by_k
        The mean absolute error on validation of each K that was tried.
    ahead_min
        How far past the last reading each forecast period ends.
    """

    KIND = "detector forecast model"

    def __init__(
        self, roster: Roster, predictor: Predictor, options: dict[str, Any], facts: dict[str, Any]
    ) -> None:
        self.roster, self._predictor, self._options, self._facts = roster, predictor, options, facts
        self.quantity: str = options["quantity"]
        self.k = predictor.k
        self.errors_by_k: dict[int, float] = dict(facts["errors"])
        self.uses_rain: bool = facts["uses_rain"]
        self.ahead_min = [roster.period_s * (step + 1) / 60 for step in range(predictor.net.steps)]

    @classmethod
    def fit(
        cls,
        detectors: Detectors,
        *,
        quantity: str | None = None,
        rain: Any = None,
        form: str = "full",
        k: int | None = None,
        rank: str | None = None,
        effort: float = 1.0,
        seed: int = 0,
        device: str = "auto",
        progress: bool = False,
    ) -> Forecaster:
        """Train on valid readings. The last tenth chooses K, stops the training and sets the range.

        Parameters
        ----------
        quantity
            By default flow, or else what there is.
        rain
            The rain that fell, as `read_rain` gives it.
        form
            "full" forecasts the departure from the usual value, with more inputs beside the LSTM.
            "paper" is KNN-LSTM as published.
        k
            How many nearest detectors to read; 0 is a plain LSTM. By default the best of 1 to 6.
        rank
            What makes detectors near: their "mean", as in the paper, or their whole "series".
        effort
            Scales the number of training steps.
        """
        roster, name = Roster.of(detectors), detectors.quantity(quantity)
        rank = rank or ("series" if form == "full" else "mean")
        choice(form, ("full", "paper"), "form")
        choice(rank, ("mean", "series"), "rank")
        if k is not None and k not in range(len(roster.ids)):
            raise InputError(f"k: must be from 0 to {len(roster.ids) - 1}, not {k!r}")
        values, clock = detectors.panel.values[name], detectors.clock
        known = ~np.isnan(values)
        if known.any(1).sum() < _FEWEST_ROWS:
            raise InputError(f"forecast: needs a valid {name} at {_FEWEST_ROWS} times or more")
        size = min(known.sum() / _FULL_EFFORT_READINGS, 1) ** 0.5 * (1 if form == "full" else 0.5)
        steps = min(math.ceil(_HOUR_S / clock.period_s), _MOST_STEPS)
        with repeatable(seed, threads=1):
            predictor, errors = fit_predictor(
                values,
                clock,
                detectors.sites,
                None if rain is None else grades_before(rain, clock, detectors.sites),
                Plan(form == "full", rank, k, steps, name == "speed_kph"),
                schedule=lengthened(lengthened(SCHEDULE, effort), size),
                device=pick_device(device),
                seed=seed,
                label=f"Training {name} forecast",
                progress=progress,
            )
        options = {
            "quantity": name,
            "form": form,
            "k": k,
            "rank": rank,
            "effort": effort,
            "seed": seed,
        }
        reports = known.any(0) | np.all(
            [np.isnan(v).all(0) for v in detectors.panel.values.values()], 0
        )
        facts = {
            "errors": list(errors.items()),
            "uses_rain": rain is not None,
            "positions": detectors.sites[["lon", "lat"]].to_numpy().tolist(),
            "reports": reports.tolist(),
        }
        return cls(roster, predictor, options, facts)

    def predict(self, detectors: Detectors, *, now: Any = None, rain: Any = None) -> pd.DataFrame:
        """Forecast the next hour from the periods that are over by `now`; by default from all.

        Returns
        -------
        pandas.DataFrame
            detector_id, time (the period's start), ahead_min, forecast, p10 and p90. With no `rain`
            it is dry.
        """
        columns, clock = self.roster.columns(detectors), self.roster.clock(detectors)
        row = clock.count if now is None else math.floor(clock.rows_before(now, "now"))
        self.roster.require_unseen(clock, row)
        found = self.next_hour(self.roster.values(detectors, self.quantity), clock, row, rain)
        steps = len(self.ahead_min)
        keys = {
            "detector_id": detectors.ids.repeat(steps),
            "time": detectors.clock.part(row, row + steps).times[
                np.tile(range(steps), len(columns))
            ],
            "ahead_min": np.tile(self.ahead_min, len(columns)),
        }
        return pd.DataFrame(keys | _named(found[columns].transpose(1, 0, 2).reshape(3, -1)))

    def backtest(
        self,
        detectors: Detectors,
        *,
        start: Any = None,
        ahead_min: float | None = None,
        rain: Any = None,
    ) -> pd.DataFrame:
        """Forecast each period from `start` on, one step or `ahead_min` ahead, from the past alone.

        `start` is by default where training ended. If it is earlier, this model has seen the
        answers, so one with the same options is first trained on the readings before `start`.
        So it is if the table has detectors that are new to this model.

        Returns
        -------
        pandas.DataFrame
            detector_id, time, forecast, p10, p90 and observed.
        """
        has_newcomers = not set(Roster.of(detectors).ids) <= set(self.roster.ids)
        clock = self.roster.clock(detectors)
        if ahead_min is not None and ahead_min not in self.ahead_min:
            steps = f"{self.ahead_min[0]:g} to {self.ahead_min[-1]:g}"
            raise InputError(f"ahead_min: must be whole periods, from {steps}, not {ahead_min}")
        step = 0 if ahead_min is None else self.ahead_min.index(ahead_min)
        unseen = math.ceil(self.roster.rows_seen(clock))
        first = max(unseen if start is None else math.ceil(clock.rows_before(start, "start")), 0)
        if first >= clock.count:
            after = "that the model did not train on" if start is None else f"from {start} on"
            raise InputError(f"start: there are no readings {after}; name an earlier start")
        self._check_rain(rain)
        if first < unseen or has_newcomers:
            if first < _FEWEST_ROWS:
                raise InputError("start: leaves too few readings before it to train on")
            fresh = Forecaster.fit(detectors.part(0, first), rain=rain, **self._options)
            return fresh.backtest(detectors, start=start, ahead_min=ahead_min, rain=rain)

        columns, later = self.roster.columns(detectors), detectors.part(first, clock.count)
        origins = first - step + np.flatnonzero(later.panel.in_service)
        values = self.roster.values(detectors, self.quantity)
        found = np.full((3, later.clock.count, len(columns)), np.nan)
        for block in np.array_split(origins, 1 + len(origins) * values.shape[1] // 200_000):
            if len(block):
                every = self._from_rows(values, clock, block, rain)[..., step][:, columns]
                found[:, block + step - first] = every.transpose(2, 0, 1)
        return later.long(**_named(found), observed=later.panel.values[self.quantity])

    def next_hour(self, values: Floats, clock: Clock, row: int, rain: Any) -> Floats:
        """Return (detectors, 3, steps): the forecast, p10 and p90 of `row` and those after it."""
        if np.isnan(values[max(row - MEMORY, 0) : max(row, 0)]).all():
            time = clock.part(row, row + 1).times[0]
            raise InputError(f"now: there is no valid {self.quantity} in the hours before {time}")
        return self._from_rows(values, clock, np.array([row]), rain)[0]

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header and the arrays of the model's file."""
        basis, nearest, k, days, clues, net, stretch = self._predictor
        meta = {"roster": self.roster, "options": self._options, "facts": self._facts}
        arrays = {"nearest": nearest, "stretch": stretch} | pack_basis(basis) | pack_weights(net)
        return meta | {"k": k, "days": days, "clues": clues, "members": len(net.members)}, arrays

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        meta, nearest, stretch = saved.meta, saved.arrays["nearest"], saved.arrays["stretch"]
        roster, clues = Roster(*meta["roster"]), meta["clues"]
        series = series_count(nearest, is_full=bool(clues), has_rain=meta["facts"]["uses_rain"])
        shape = len(roster.ids), series, stretch.shape[1], clues
        net = Committee([ForecastNet(*shape) for _ in range(meta["members"])])
        unpack_weights(net, saved)
        basis = unpack_basis(saved, Sight.FORECAST, roster)
        predictor = Predictor(basis, nearest, meta["k"], meta["days"], clues, net, stretch)
        return cls(roster, predictor, meta["options"], meta["facts"])

    def _from_rows(self, values: Floats, clock: Clock, origins: Any, rain: Any) -> Floats:
        """Return (origins, detectors, 3, steps), where an origin is the first row to forecast."""
        self._check_rain(rain)
        steps, width = len(self.ahead_min), values.shape[1]
        rows = range(origins[0] - MEMORY, origins[-1] + steps)
        estimated = range(MEMORY - SHORT_MEMORY, len(rows) - steps + 1)
        fields = read_fields(self._predictor.basis, values, clock, rows, estimated=estimated)
        grades = None
        if self.uses_rain:
            sites = pd.DataFrame(self._facts["positions"], columns=["lon", "lat"])
            grades = grades_before(rain, fields.clock, sites)
        cells = Cells(np.repeat(origins - rows.start, width), np.tile(range(width), len(origins)))
        with repeatable(0, threads=1):
            found = self._predictor.forecast(fields, cells, grades).reshape(-1, width, 3, steps)
        found[:, ~np.array(self._facts["reports"])] = np.nan
        return possible(self.quantity, found)

    def _check_rain(self, rain: Any) -> None:
        if rain is not None and not self.uses_rain:
            raise InputError("rain: this model was trained without rain; give it to fit as well")

    def __repr__(self) -> str:
        return f"<Forecaster: {self.quantity} at {len(self.roster.ids):,} detectors, K = {self.k}>"


def _named(found: Floats) -> dict[str, Floats]:
    return dict(zip(("forecast", "p10", "p90"), found, strict=True))
