"""What the three detector models share: the detectors that they know, and their files."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from geoengine.detectors.basis import Basis, Scales, Sight
from geoengine.detectors.neighbours import SOURCES, Neighbours
from geoengine.detectors.panel import Clock
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.learning.training import Schedule
from geoengine.storage import FileFormat, PathLike, Saved, flatten

VERSION = 1
Arrays = dict[str, Any]


class Roster(NamedTuple):
    """The table that a model trained on."""

    ids: list[str]
    period_s: int
    timezone: str | None
    end_s: int  # when its last period ended

    @classmethod
    def of(cls, detectors: Detectors) -> Roster:
        """Describe a table."""
        if not isinstance(detectors, Detectors):
            raise InputError(f"detectors: expected Detectors, not {type(detectors).__name__}")
        clock = detectors.clock
        end_s = clock.start_s + clock.count * clock.period_s
        return cls(detectors.ids.astype(str).tolist(), clock.period_s, clock.timezone, end_s)

    def columns(self, detectors: Detectors) -> Ints:
        """Return the model's column for each detector of a table, which may lack some of them."""
        given = Roster.of(detectors)
        if given.period_s != self.period_s:
            raise InputError(
                f"the model is for readings every {self.period_s} s, and these come every "
                f"{given.period_s} s; resample them, or give their period"
            )
        place = {name: column for column, name in enumerate(self.ids)}
        if new := [name for name in given.ids if name not in place]:
            raise InputError(f"detector {new[0]} is new to the model; train it again")
        return np.array([place[name] for name in given.ids])

    def clock(self, detectors: Detectors) -> Clock:
        """Return a table's clock in the model's local time."""
        clock = detectors.clock
        return replace(clock, timezone=self.timezone) if self.timezone and clock.timezone else clock

    def rows_seen(self, clock: Clock) -> float:
        """Return how many rows of a clock lie within the training. Either may lack a zone."""
        end = Clock(self.end_s, self.period_s, 0, self.timezone)
        if timezone := self.timezone or clock.timezone:
            end, clock = (each.anchored(timezone, self.end_s) for each in (end, clock))
        return (end.start_s - clock.start_s) / clock.period_s

    def require_unseen(self, clock: Clock, row: int) -> None:
        """Raise if the model trained on `row` of a clock, which is meant to be its future."""
        if row < self.rows_seen(clock):
            raise InputError(
                "now: the model trained on later readings; fit it on detectors.between(end=now)"
            )

    def values(self, detectors: Detectors, quantity: str, *, repaired: bool = False) -> Floats:
        """Return the valid readings in the model's columns, with NaN for absent detectors."""
        columns, name = self.columns(detectors), detectors.quantity(quantity)
        values = detectors.shown(name) if repaired else detectors.panel.values[name]
        if np.array_equal(columns, np.arange(len(self.ids))):
            return values
        widened = np.full((len(values), len(self.ids)), np.nan)
        widened[:, columns] = values
        return widened


class Model:
    """A model that is saved as plain arrays under a JSON header. Immutable."""

    KIND: ClassVar[str]

    def save(self, path: PathLike) -> None:
        """Write the model to one file. A failure leaves the old file."""
        FileFormat(self.KIND, VERSION).save(path, Saved(*self.pack()))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved model. A damaged or newer file raises `StorageError`."""
        return FileFormat(cls.KIND, VERSION).load(path, cls.unpack)

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header and the arrays of the model's file."""
        raise NotImplementedError

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        raise NotImplementedError


def choice(value: Any, allowed: tuple[Any, ...], name: str) -> None:
    """Raise unless an option has one of its allowed values."""
    if value not in allowed:
        raise InputError(f"{name}: expected one of {', '.join(map(str, allowed))}, not {value!r}")


def lengthened(schedule: Schedule, effort: float) -> Schedule:
    """Return a schedule with `effort` times the steps."""
    if not 0 < effort <= 100:
        raise InputError(f"effort: must be above 0 and at most 100, not {effort}")
    steps = math.ceil(schedule.steps * effort)
    return schedule._replace(steps=steps, checks=min(schedule.checks, 1 + steps // 50))


def within(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    """Name arrays as parts of `prefix`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def part_of(saved: Saved, prefix: str) -> Saved:
    """Return the arrays that `within` named, and the header's entry of that name if it has one."""
    arrays = {
        n[len(prefix) + 1 :]: a for n, a in saved.arrays.items() if n.startswith(f"{prefix}/")
    }
    return Saved(saved.meta.get(prefix, {}), arrays)


def pack_weights(module: torch.nn.Module) -> Arrays:
    """Return a network's weights as arrays."""
    return within("weights", {n: each.cpu().numpy() for n, each in module.state_dict().items()})


def unpack_weights(module: torch.nn.Module, saved: Saved) -> None:
    """Give a network its saved weights, and make it ready to predict."""
    weights = {n: torch.tensor(each) for n, each in part_of(saved, "weights").arrays.items()}
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError("its weights do not fit its network") from error
    module.eval()


def pack_basis(basis: Basis) -> Arrays:
    """Return a basis as arrays."""
    fields = {f"field{place}": each for place, each in enumerate(basis.neighbours)}
    return flatten(scales=basis.scales, **fields)


def unpack_basis(saved: Saved, sight: Sight, roster: Roster) -> Basis:
    """Rebuild a basis, checking every index that a kernel will follow."""
    count, scales = len(roster.ids), saved.bundle("scales", Scales)
    fields = tuple(
        saved.bundle(f"field{n}", Neighbours) for n in range(3 * ("field0.lag" in saved.arrays))
    )
    is_sound = all(each.shape[-1:] == (count,) for each in scales) and all(
        source.shape == lag.shape == (count, SOURCES)
        and precision.shape == (count, SOURCES + 1, SOURCES + 1)
        and source.max() < count
        for source, lag, precision in fields
    )
    if not is_sound:
        raise ValueError("its arrays do not fit its detectors")
    return Basis(sight, scales, fields)


def tensors(device: torch.device, *arrays: Any) -> list[torch.Tensor]:
    """Return arrays as tensors on a device, floats as float32."""
    kinds = [np.float32 if np.asarray(each).dtype.kind in "fb" else np.int64 for each in arrays]
    plain = (np.require(each, kind, ["C", "W"]) for each, kind in zip(arrays, kinds, strict=True))
    return [torch.from_numpy(each).to(device) for each in plain]
