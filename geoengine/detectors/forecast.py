"""Forecast flow or speed up to an hour ahead with KNN-LSTM."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
import pandas as pd

from geoengine.conditions.rain import Rain, RainLike
from geoengine.conditions.rain_effect import rain_grades
from geoengine.conditions.slots import SLOT_S
from geoengine.detectors.features import MEMORY, SHORT_MEMORY, TargetCells
from geoengine.detectors.knn_lstm import ForecastSpec, Predictor, fit_predictor, series_count
from geoengine.detectors.model import (
    DetectorModel,
    Schema,
    pack_prior,
    pack_weights,
    require_one_of,
    unpack_prior,
    unpack_weights,
    with_effort,
)
from geoengine.detectors.networks import Ensemble, ForecastNet
from geoengine.detectors.panel import Clock
from geoengine.detectors.prior import Lookahead, read_signals
from geoengine.detectors.repair import clip_to_range
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.learning.training import TrainingSchedule, pick_device, repeatable
from geoengine.storage import Saved

SCHEDULE = TrainingSchedule(
    1400, batch_size=384, learning_rate=6e-3, weight_decay=0.05, checks=14, patience=4
)
_FEWEST_ROWS = 24
_FULL_EFFORT_READINGS = 50_000  # smaller tables have less to teach, and train for fewer steps
_MOST_STEPS = 60
_HOUR_S = 3600


class Forecaster(DetectorModel):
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
        self,
        schema: Schema,
        predictor: Predictor,
        options: dict[str, Any],
        metadata: dict[str, Any],
    ) -> None:
        self.schema, self._predictor, self._options, self._metadata = (
            schema,
            predictor,
            options,
            metadata,
        )
        self.quantity: str = options["quantity"]
        self.k = predictor.k
        self.errors_by_k: dict[int, float] = dict(metadata["errors"])
        self.uses_rain: bool = metadata["uses_rain"]
        self.ahead_min = [schema.period_s * (step + 1) / 60 for step in range(predictor.net.steps)]

    @classmethod
    def fit(
        cls,
        detectors: Detectors,
        *,
        quantity: str | None = None,
        rain: RainLike = None,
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
            "head" is that without the LSTM, and "paper" is KNN-LSTM as published.
        k
            How many nearest detectors to read; 0 is a plain LSTM. By default the best of 1 to 6.
        rank
            What makes detectors near: their "mean", as in the paper, or their whole "series".
        effort
            Scales the number of training steps.
        """
        schema, name = Schema.of(detectors), detectors.quantity(quantity)
        rank = rank or ("mean" if form == "paper" else "series")
        require_one_of(form, ("full", "paper", "head"), "form")
        require_one_of(rank, ("mean", "series"), "rank")
        if form == "head" and k:
            raise InputError("k: is for the LSTM, which the form head leaves out")
        k = 0 if form == "head" else k
        if k is not None and k not in range(len(schema.ids)):
            raise InputError(f"k: must be from 0 to {len(schema.ids) - 1}, not {k!r}")
        values, clock = detectors.panel.values[name], detectors.clock
        known = ~np.isnan(values)
        if known.any(1).sum() < _FEWEST_ROWS:
            raise InputError(f"forecast: needs a valid {name} at {_FEWEST_ROWS} times or more")
        size = min(known.sum() / _FULL_EFFORT_READINGS, 1) ** 0.5 * (0.5 if form == "paper" else 1)
        steps = min(math.ceil(_HOUR_S / clock.period_s), _MOST_STEPS)
        with repeatable(seed, threads=1):
            predictor, errors = fit_predictor(
                values,
                clock,
                detectors.sites,
                None if rain is None else _grades_before(rain, clock, detectors.sites),
                ForecastSpec(form, rank, k, steps, name == "speed_kph"),
                schedule=with_effort(with_effort(SCHEDULE, effort), size),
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
        metadata = {
            "errors": list(errors.items()),
            "uses_rain": rain is not None,
            "positions": detectors.sites[["lon", "lat"]].to_numpy().tolist(),
            "reports": reports.tolist(),
        }
        return cls(schema, predictor, options, metadata)

    def predict(
        self, detectors: Detectors, *, now: Any = None, rain: RainLike = None
    ) -> pd.DataFrame:
        """Forecast the next hour from the periods that are over by `now`; by default from all.

        Returns
        -------
        pandas.DataFrame
            detector_id, time (the period's start), ahead_min, forecast, p10 and p90. With no `rain`
            it is dry.
        """
        columns, clock = self.schema.columns(detectors), self.schema.clock(detectors)
        row = clock.count if now is None else math.floor(clock.rows_before(now, "now"))
        self.schema.require_unseen(clock, row)
        found = self.next_hour(self.schema.values(detectors, self.quantity), clock, row, rain)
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
        rain: RainLike = None,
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
        has_newcomers = not set(Schema.of(detectors).ids) <= set(self.schema.ids)
        clock = self.schema.clock(detectors)
        if ahead_min is not None and ahead_min not in self.ahead_min:
            steps = f"{self.ahead_min[0]:g} to {self.ahead_min[-1]:g}"
            raise InputError(f"ahead_min: must be whole periods, from {steps}, not {ahead_min}")
        step = 0 if ahead_min is None else self.ahead_min.index(ahead_min)
        unseen = math.ceil(self.schema.rows_seen(clock))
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

        columns, later = self.schema.columns(detectors), detectors.part(first, clock.count)
        origins = first - step + np.flatnonzero(later.panel.in_service)
        values = self.schema.values(detectors, self.quantity)
        found = np.full((3, later.clock.count, len(columns)), np.nan)
        for block in np.array_split(origins, 1 + len(origins) * values.shape[1] // 200_000):
            if len(block):
                every = self._from_rows(values, clock, block, rain)[..., step][:, columns]
                found[:, block + step - first] = every.transpose(2, 0, 1)
        return later.long(**_named(found), observed=later.panel.values[self.quantity])

    def next_hour(self, values: Floats, clock: Clock, row: int, rain: RainLike) -> Floats:
        """Return (detectors, 3, steps): the forecast, p10 and p90 of `row` and those after it."""
        if np.isnan(values[max(row - MEMORY, 0) : max(row, 0)]).all():
            time = clock.part(row, row + 1).times[0]
            raise InputError(f"now: there is no valid {self.quantity} in the hours before {time}")
        return self._from_rows(values, clock, np.array([row]), rain)[0]

    def pack(self) -> Saved:
        """Return the contents of the model's file."""
        prior, nearest, k, days, sizes, net, range_scale = self._predictor
        meta = {"schema": self.schema, "options": self._options, "metadata": self._metadata}
        arrays = (
            {"nearest": nearest, "range_scale": range_scale} | pack_prior(prior) | pack_weights(net)
        )
        shape = {"k": k, "days": days, "sizes": sizes, "members": len(net.members)}
        return Saved(meta | shape, arrays)

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        meta, nearest, range_scale = (
            saved.meta,
            saved.arrays["nearest"],
            saved.arrays["range_scale"],
        )
        schema, sizes = Schema(*meta["schema"]), meta["sizes"]
        series = series_count(
            nearest, meta["options"]["form"], has_rain=meta["metadata"]["uses_rain"]
        )
        shape = len(schema.ids), series, range_scale.shape[1], sizes
        net = Ensemble([ForecastNet(*shape) for _ in range(meta["members"])])
        unpack_weights(net, saved)
        prior = unpack_prior(saved, Lookahead.FORECAST, schema)
        predictor = Predictor(prior, nearest, meta["k"], meta["days"], sizes, net, range_scale)
        return cls(schema, predictor, meta["options"], meta["metadata"])

    def _from_rows(self, values: Floats, clock: Clock, origins: Any, rain: RainLike) -> Floats:
        """Return (origins, detectors, 3, steps), where an origin is the first row to forecast."""
        self._check_rain(rain)
        steps, width = len(self.ahead_min), values.shape[1]
        rows = range(origins[0] - MEMORY, origins[-1] + steps)
        estimated = range(MEMORY - SHORT_MEMORY, len(rows) - steps + 1)
        signals = read_signals(self._predictor.prior, values, clock, rows, estimated=estimated)
        grades = None
        if self.uses_rain:
            sites = pd.DataFrame(self._metadata["positions"], columns=["lon", "lat"])
            grades = _grades_before(rain, signals.clock, sites)
        cells = TargetCells(
            np.repeat(origins - rows.start, width), np.tile(range(width), len(origins))
        )
        with repeatable(0, threads=1):
            found = self._predictor.forecast(signals, cells, grades).reshape(-1, width, 3, steps)
        found[:, ~np.array(self._metadata["reports"])] = np.nan
        return clip_to_range(self.quantity, found)

    def _check_rain(self, rain: RainLike) -> None:
        if rain is not None and not self.uses_rain:
            raise InputError("rain: this model was trained without rain; give it to fit as well")

    def __repr__(self) -> str:
        return f"<Forecaster: {self.quantity} at {len(self.schema.ids):,} detectors, K = {self.k}>"


def _named(found: Floats) -> dict[str, Floats]:
    return dict(zip(("forecast", "p10", "p90"), found, strict=True))


def _grades_before(rain: RainLike, clock: Clock, sites: pd.DataFrame) -> Floats:
    """Return the grade of rain as each row begins, and an hour earlier: (rows, detectors, 2).

    Each detector takes its nearest gauge. None is dry, and NaN is unknown.
    """
    if clock.timezone is None and getattr(getattr(rain, "dtypes", {}).get("time"), "tz", None):
        raise InputError("rain: its times have a zone, but the readings' have none; give timezone=")
    position = sites[["lon", "lat"]].fillna(sites[["lon", "lat"]].mean()).fillna(0)
    if not isinstance(rain, Rain):
        rain = Rain(0 if rain is None else rain, clock.timezone or "UTC")

    moments_s = clock.start_s + clock.period_s * np.arange(clock.count)[:, None] - [1, _HOUR_S]
    slot = moments_s // SLOT_S
    rainfall = rain.rainfall(SLOT_S * np.arange(slot.min(), slot.max() + 1))
    grades = rain_grades(rainfall.mm_h).astype(np.float32)[slot - slot.min()].transpose(0, 2, 1)
    if np.isnan(grades).all():
        raise InputError(f"rain: the {rain} does not cover these readings")
    return grades[:, rain.gauges_at(*position.to_numpy().T)]
