"""Fill the gaps in detectors' readings with RU-Net."""

from __future__ import annotations

import math
import zlib
from typing import Any, Self, TypeVar

import numpy as np

from geoengine.detectors.features import MEMORY, SHORT_MEMORY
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
from geoengine.detectors.networks import RepairNet
from geoengine.detectors.panel import Clock, rows_of
from geoengine.detectors.prior import Lookahead, Signals, fit_scales, read_signals
from geoengine.detectors.ru_net import FORMS, Imputer, fit_imputer
from geoengine.detectors.series import DetectorSeries
from geoengine.detectors.space import grid_cells
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats
from geoengine.learning.training import TrainingSchedule, pick_device, repeatable
from geoengine.storage import Saved

SCHEDULE = TrainingSchedule(
    steps=1400, learning_rate=6e-3, weight_decay=0.05, checks=10, patience=4
)
_Series = TypeVar("_Series", bound=DetectorSeries)
_FEWEST_ROWS = 8
_FULL_EFFORT_READINGS = 20_000  # smaller tables have less to teach, and train for fewer steps


class Repairer(DetectorModel):
    """A trained RU-Net for each quantity. `Detectors.repair` is `fit` and `repair` in one.

    Attributes
    ----------
    past_only
        Whether it fills a gap from earlier and simultaneous readings alone.
    """

    KIND = "detector repair model"

    def __init__(
        self, schema: Schema, imputers: dict[str, Imputer], reports: dict[str, Bools], digest: int
    ) -> None:
        self.schema, self._imputers, self._reports, self._digest = schema, imputers, reports, digest
        self.quantities = list(imputers)
        self.past_only = next(iter(imputers.values())).prior.lookahead == Lookahead.LIVE

    @classmethod
    def fit(
        cls,
        detectors: DetectorSeries,
        *,
        past_only: bool = False,
        form: str = "full",
        effort: float = 1.0,
        seed: int = 0,
        device: str = "auto",
        progress: bool = False,
    ) -> Repairer:
        """Train on readings that may themselves have gaps.

        Parameters
        ----------
        past_only
            Never use a later reading, as repair that feeds a forecast or a route must not.
        form
            "full" adds the usual value and estimates from neighbours to RU-Net's six frames.
            "head" is that without RU-Net, "paper" RU-Net as published, and "unet" a plain U-Net.
        effort
            Scales the number of training steps.
        """
        require_one_of(form, FORMS, "form")
        schema, sites, place = Schema.of(detectors), detectors.sites, pick_device(device)
        panel, grid = detectors.panel, grid_cells(sites)
        reported = {name: ~np.isnan(values) for name, values in panel.values.items()}
        names = [name for name, known in reported.items() if known.any(1).sum() >= _FEWEST_ROWS]
        if not names:
            raise InputError(f"repair: needs valid readings at {_FEWEST_ROWS} times or more")
        is_silent = ~np.any([known.any(0) for known in reported.values()], axis=0)
        imputers = {}
        for name in names:
            size = min(reported[name].sum() / _FULL_EFFORT_READINGS, 1) ** 0.5
            with repeatable(seed, threads=1):
                imputers[name] = fit_imputer(
                    panel.values[name],
                    panel.clock,
                    sites,
                    grid,
                    form=form,
                    lookahead=Lookahead.LIVE if past_only else Lookahead.ARCHIVE,
                    counts=name != "speed_kph",
                    schedule=with_effort(with_effort(SCHEDULE, effort), size),
                    device=place,
                    seed=seed,
                    label=f"Training repair of {name}",
                    progress=progress,
                )
        reports = {name: reported[name].any(0) | is_silent for name in names}
        return cls(schema, imputers, reports, _digest(detectors))

    def repair(self, detectors: _Series) -> _Series:
        """Return detectors with their gaps filled. A valid reading never changes.

        A quantity that a working detector has never reported stays NaN. A `past_only` model fills
        only what comes after its training, since its weights have seen the rest.
        """
        clock, first = self.schema.clock(detectors), 0
        if self.past_only:
            first = max(math.floor(self.schema.rows_seen(clock)), 0)
        if first >= clock.count:
            raise InputError("past_only: these readings end before the model's training does")
        return self.fill(detectors, first)

    def fill(self, detectors: _Series, first: int) -> _Series:
        """Return detectors with their gaps filled from row `first` on."""
        columns, clock = self.schema.columns(detectors), self.schema.clock(detectors)
        is_training_data = not self.past_only and _digest(detectors) == self._digest
        rows = range(first - MEMORY if self.past_only else 0, clock.count)
        is_due = detectors.panel.in_service & (np.arange(clock.count) >= first)
        filled = dict(detectors.panel.values)
        for name in [name for name in self._imputers if name in filled]:
            values, usual = self.schema.values(detectors, name), None
            wanted = np.isnan(values) & is_due[:, None] & self._reports[name]
            if not wanted.any():
                continue
            if is_training_data:  # as in training, a day has no say in its own usual value
                usual = fit_scales(values, clock, counts=name != "speed_kph")[1]
            signals = read_signals(self._imputers[name].prior, values, clock, rows, usual=usual)
            whole = values.copy()
            whole[wanted] = self._estimates(
                name, signals, rows_of(wanted.astype(np.float32), rows.start, rows.stop) == 1
            )
            filled[name] = whole[:, columns]
        return detectors.with_panel(detectors.panel, filled)

    def latest(self, name: str, values: Floats, clock: Clock, row: int) -> tuple[Floats, Floats]:
        """Return one row of a quantity with its gaps filled, and its usual values."""
        rows, estimated = range(row - MEMORY, row + 1), range(MEMORY - SHORT_MEMORY, MEMORY + 1)
        signals = read_signals(self._imputers[name].prior, values, clock, rows, estimated=estimated)
        filled = values[row].copy() if 0 <= row < len(values) else np.full(values.shape[1], np.nan)
        wanted = np.zeros(signals.values.shape, bool)
        wanted[-1] = np.isnan(filled) & self._reports[name]
        if wanted.any():
            filled[wanted[-1]] = self._estimates(name, signals, wanted)
        return filled, np.where(self._reports[name], signals.usual[-1], np.nan)

    def pack(self) -> Saved:
        """Return the contents of the model's file."""
        meta: dict[str, Any] = {"schema": self.schema, "digest": self._digest}
        meta |= {"past_only": self.past_only, "quantities": list(self._imputers)}
        parts = {}
        for name, (form, prior, (place, side), days, sizes, net) in self._imputers.items():
            shape = {"form": form, "side": side, "days": days, "sizes": sizes}
            own = {"place": place, "reports": self._reports[name]}
            parts[name] = Saved(shape, own | pack_prior(prior) | pack_weights(net))
        return Saved(meta, {}).nested(parts)

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        schema, imputers, reports = Schema(*saved.meta["schema"]), {}, {}
        for name in saved.meta["quantities"]:
            meta, arrays = part = saved.part(name)
            prior = unpack_prior(
                part, Lookahead.LIVE if saved.meta["past_only"] else Lookahead.ARCHIVE, schema
            )
            net = RepairNet(len(schema.ids), meta["sizes"], meta["form"])
            unpack_weights(net, part)
            grid, reports[name] = (arrays["place"], meta["side"]), arrays["reports"]
            imputers[name] = Imputer(meta["form"], prior, grid, meta["days"], meta["sizes"], net)
        return cls(schema, imputers, reports, saved.meta["digest"])

    def _estimates(self, name: str, signals: Signals, wanted: Bools) -> Floats:
        with repeatable(0, threads=1):
            return clip_to_range(name, self._imputers[name].fill(signals, wanted))

    def __repr__(self) -> str:
        return f"<Repairer: {len(self.schema.ids):,} detectors, {', '.join(self._imputers)}>"


def clip_to_range(name: str, estimates: Floats) -> Floats:
    """Keep estimates within what a quantity can be."""
    return estimates.clip(0, 1 if name == "occupancy" else None)


def _digest(detectors: DetectorSeries) -> int:
    digest = zlib.crc32(repr(detectors.clock).encode())
    for values in detectors.panel.values.values():
        digest = zlib.crc32(np.ascontiguousarray(values).data, digest)
    return digest
