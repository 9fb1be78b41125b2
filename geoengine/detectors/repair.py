"""Fill the gaps in detectors' readings with RU-Net."""

from __future__ import annotations

import math
import zlib
from typing import Any, Self

import numpy as np

from geoengine.detectors.basis import Fields, Sight, fit_scales, read_fields
from geoengine.detectors.clues import MEMORY, SHORT_MEMORY
from geoengine.detectors.filler import FORMS, Filler, fit_filler
from geoengine.detectors.model import (
    Arrays,
    Model,
    Roster,
    choice,
    lengthened,
    pack_basis,
    pack_weights,
    part_of,
    unpack_basis,
    unpack_weights,
    within,
)
from geoengine.detectors.networks import RepairNet
from geoengine.detectors.panel import Clock, rows_of
from geoengine.detectors.space import grid_cells
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats
from geoengine.learning.training import Schedule, pick_device, repeatable
from geoengine.storage import Saved

SCHEDULE = Schedule(steps=1400, learning_rate=6e-3, weight_decay=0.05, checks=10, patience=4)
_FEWEST_ROWS = 8
_FULL_EFFORT_READINGS = 20_000  # smaller tables have less to teach, and train for fewer steps


class Repairer(Model):
    """A trained RU-Net for each quantity. `Detectors.repair` is `fit` and `repair` in one.

    Attributes
    ----------
    past_only
        Whether it fills a gap from earlier and simultaneous readings alone.
    """

    KIND = "detector repair model"

    def __init__(
        self, roster: Roster, fillers: dict[str, Filler], reports: dict[str, Bools], digest: int
    ) -> None:
        self.roster, self._fillers, self._reports, self._digest = roster, fillers, reports, digest
        self.quantities = list(fillers)
        self.past_only = next(iter(fillers.values())).basis.sight == Sight.LIVE

    @classmethod
    def fit(
        cls,
        detectors: Detectors,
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
            "paper" is RU-Net as published, and "unet" a plain U-Net.
        effort
            Scales the number of training steps.
        """
        choice(form, FORMS, "form")
        roster, sites, place = Roster.of(detectors), detectors.sites, pick_device(device)
        panel, grid = detectors.panel, grid_cells(sites)
        heard = {name: ~np.isnan(values) for name, values in panel.values.items()}
        names = [name for name, known in heard.items() if known.any(1).sum() >= _FEWEST_ROWS]
        if not names:
            raise InputError(f"repair: needs valid readings at {_FEWEST_ROWS} times or more")
        is_silent = ~np.any([known.any(0) for known in heard.values()], axis=0)
        fillers = {}
        for name in names:
            size = min(heard[name].sum() / _FULL_EFFORT_READINGS, 1) ** 0.5
            with repeatable(seed, threads=1):
                fillers[name], _ = fit_filler(
                    panel.values[name],
                    panel.clock,
                    sites,
                    grid,
                    form=form,
                    sight=Sight.LIVE if past_only else Sight.ARCHIVE,
                    counts=name != "speed_kph",
                    schedule=lengthened(lengthened(SCHEDULE, effort), size),
                    device=place,
                    seed=seed,
                    label=f"Training repair of {name}",
                    progress=progress,
                )
        reports = {name: heard[name].any(0) | is_silent for name in names}
        return cls(roster, fillers, reports, _digest(detectors))

    def repair(self, detectors: Detectors) -> Detectors:
        """Return detectors with their gaps filled. A valid reading never changes.

        A quantity that a working detector has never reported stays NaN. A `past_only` model fills
        only what comes after its training, since its weights have seen the rest.
        """
        clock, first = self.roster.clock(detectors), 0
        if self.past_only:
            first = max(math.floor(self.roster.rows_seen(clock)), 0)
        if first >= clock.count:
            raise InputError("past_only: these readings end before the model's training does")
        return self.fill(detectors, first)

    def fill(self, detectors: Detectors, first: int) -> Detectors:
        """Return detectors with their gaps filled from row `first` on."""
        columns, clock = self.roster.columns(detectors), self.roster.clock(detectors)
        is_training_data = not self.past_only and _digest(detectors) == self._digest
        rows = range(first - MEMORY if self.past_only else 0, clock.count)
        is_due = detectors.panel.in_service & (np.arange(clock.count) >= first)
        filled = dict(detectors.panel.values)
        for name in [name for name in self._fillers if name in filled]:
            values, usual = self.roster.values(detectors, name), None
            wanted = np.isnan(values) & is_due[:, None] & self._reports[name]
            if not wanted.any():
                continue
            if is_training_data:  # as in training, a day has no say in its own usual value
                usual = fit_scales(values, clock, counts=name != "speed_kph")[1]
            fields = read_fields(self._fillers[name].basis, values, clock, rows, usual=usual)
            whole = values.copy()
            whole[wanted] = self._estimates(
                name, fields, rows_of(wanted.astype(np.float32), rows.start, rows.stop) == 1
            )
            filled[name] = whole[:, columns]
        return detectors.with_panel(detectors.panel, filled)

    def latest(self, name: str, values: Floats, clock: Clock, row: int) -> tuple[Floats, Floats]:
        """Return one row of a quantity with its gaps filled, and its usual values."""
        rows, estimated = range(row - MEMORY, row + 1), range(MEMORY - SHORT_MEMORY, MEMORY + 1)
        fields = read_fields(self._fillers[name].basis, values, clock, rows, estimated=estimated)
        filled = values[row].copy() if 0 <= row < len(values) else np.full(values.shape[1], np.nan)
        wanted = np.zeros(fields.values.shape, bool)
        wanted[-1] = np.isnan(filled) & self._reports[name]
        if wanted.any():
            filled[wanted[-1]] = self._estimates(name, fields, wanted)
        return filled, np.where(self._reports[name], fields.usual[-1], np.nan)

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header and the arrays of the model's file."""
        meta: dict[str, Any] = {"roster": self.roster, "digest": self._digest}
        meta |= {"past_only": self.past_only, "quantities": list(self._fillers)}
        arrays: Arrays = {}
        for name, (form, basis, (place, side), days, clues, net) in self._fillers.items():
            meta[name] = {"form": form, "side": side, "days": days, "clues": clues}
            own = {"place": place, "reports": self._reports[name]}
            arrays |= within(name, own | pack_basis(basis) | pack_weights(net))
        return meta, arrays

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        roster, fillers, reports = Roster(*saved.meta["roster"]), {}, {}
        for name in saved.meta["quantities"]:
            meta, arrays = part = part_of(saved, name)
            basis = unpack_basis(
                part, Sight.LIVE if saved.meta["past_only"] else Sight.ARCHIVE, roster
            )
            net = RepairNet(len(roster.ids), meta["clues"], residual=meta["form"] != "unet")
            unpack_weights(net, part)
            grid, reports[name] = (arrays["place"], meta["side"]), arrays["reports"]
            fillers[name] = Filler(meta["form"], basis, grid, meta["days"], meta["clues"], net)
        return cls(roster, fillers, reports, saved.meta["digest"])

    def _estimates(self, name: str, fields: Fields, wanted: Bools) -> Floats:
        with repeatable(0, threads=1):
            return possible(name, self._fillers[name].fill(fields, wanted))

    def __repr__(self) -> str:
        return f"<Repairer: {len(self.roster.ids):,} detectors, {', '.join(self._fillers)}>"


def possible(name: str, estimates: Floats) -> Floats:
    """Keep estimates within what a quantity can be."""
    return estimates.clip(0, 1 if name == "occupancy" else None)


def _digest(detectors: Detectors) -> int:
    digest = zlib.crc32(repr(detectors.clock).encode())
    for values in detectors.panel.values.values():
        digest = zlib.crc32(np.ascontiguousarray(values).data, digest)
    return digest
