"""What the detector models share: the schema of their table, their files, and weight averaging."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch

from geoengine.conditions.calendar import Calendar
from geoengine.detectors.neighbours import SOURCES, Neighbours
from geoengine.detectors.panel import Clock
from geoengine.detectors.prior import GaussianPrior, Lookahead, Scales
from geoengine.detectors.series import DetectorSeries
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.learning.training import TrainingSchedule, train
from geoengine.storage import FileFormat, PathLike, Saved, flatten

_Net = TypeVar("_Net", bound=torch.nn.Module)
_AVERAGED_SHARE = 0.1  # of the schedule's steps
_FORMAT_1_KEYS = {"roster": "schema", "facts": "metadata", "clues": "sizes"}
_FORMAT_1_ARRAYS = {
    "field": "signal",
    "habits": "free_flow",
    "stretch": "range_scale",
    ".enter.": ".stem.",
    "leave.": "head.",
    "judge.": "head.",
}


class Schema(NamedTuple):
    """The table that a model trained on."""

    ids: list[str]
    period_s: int
    timezone: str | None
    end_s: int  # when its last period ended
    calendar: dict[str, Any] | None = None  # None, in format 1, is a plain week

    @classmethod
    def of(cls, detectors: DetectorSeries) -> Schema:
        """Describe a table."""
        if not isinstance(detectors, DetectorSeries):
            raise InputError(f"detectors: expected Detectors, not {type(detectors).__name__}")
        clock = detectors.clock
        end_s = clock.start_s + clock.count * clock.period_s
        ids = detectors.ids.astype(str).tolist()
        return cls(ids, clock.period_s, clock.timezone, end_s, clock.calendar.to_dict())

    def columns(self, detectors: DetectorSeries) -> Ints:
        """Return the model's column for each detector of a table, which may lack some of them."""
        given = Schema.of(detectors)
        if given.period_s != self.period_s:
            raise InputError(
                f"the model is for readings every {self.period_s} s, and these come every "
                f"{given.period_s} s; resample them, or give their period"
            )
        place = {name: column for column, name in enumerate(self.ids)}
        if new := [name for name in given.ids if name not in place]:
            raise InputError(f"detector {new[0]} is new to the model; train it again")
        return np.array([place[name] for name in given.ids])

    def clock(self, detectors: DetectorSeries) -> Clock:
        """Return a table's clock in the model's local time, and by its calendar."""
        clock = replace(detectors.clock, calendar=Calendar(**self.calendar or {}))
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

    def values(self, detectors: DetectorSeries, quantity: str, *, repaired: bool = False) -> Floats:
        """Return the valid readings in the model's columns, with NaN for absent detectors."""
        columns, name = self.columns(detectors), detectors.quantity(quantity)
        values = detectors.shown(name) if repaired else detectors.panel.values[name]
        if np.array_equal(columns, np.arange(len(self.ids))):
            return values
        widened = np.full((len(values), len(self.ids)), np.nan)
        widened[:, columns] = values
        return widened


class DetectorModel:
    """A model that is saved as plain arrays under a JSON header. Immutable."""

    KIND: ClassVar[str]

    def save(self, path: PathLike) -> None:
        """Write the model to one file. A failure leaves the old file."""
        self._format().save(path, self.pack())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved model. A damaged or newer file raises `StorageError`."""
        return cls._format().load(path, cls.unpack)

    @classmethod
    def _format(cls) -> FileFormat:
        return FileFormat(cls.KIND, version=2, upgrades={1: _from_format_1})

    def pack(self) -> Saved:
        """Return the contents of the model's file."""
        raise NotImplementedError

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        raise NotImplementedError


def require_one_of(value: Any, allowed: tuple[Any, ...], name: str) -> None:
    """Raise unless an option has one of its allowed values."""
    if value not in allowed:
        raise InputError(f"{name}: expected one of {', '.join(map(str, allowed))}, not {value!r}")


def with_effort(schedule: TrainingSchedule, effort: float) -> TrainingSchedule:
    """Return a schedule with `effort` times the steps."""
    if not 0 < effort <= 100:
        raise InputError(f"effort: must be above 0 and at most 100, not {effort}")
    steps = math.ceil(schedule.steps * effort)
    return schedule._replace(steps=steps, checks=min(schedule.checks, 1 + steps // 50))


def _from_format_1(saved: Saved) -> Saved:
    def renamed(meta: Any) -> Any:
        if not isinstance(meta, dict):
            return meta
        return {_FORMAT_1_KEYS.get(key, key): renamed(value) for key, value in meta.items()}

    return Saved(renamed(saved.meta), saved.arrays).renamed(_FORMAT_1_ARRAYS)


def pack_weights(module: torch.nn.Module) -> dict[str, Any]:
    """Return a network's weights as arrays."""
    return {f"weights/{name}": each.cpu().numpy() for name, each in module.state_dict().items()}


def unpack_weights(module: torch.nn.Module, saved: Saved) -> None:
    """Give a network its saved weights, and make it ready to predict."""
    weights = {n: torch.tensor(each) for n, each in saved.part("weights").arrays.items()}
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError("its weights do not fit its network") from error
    module.eval()


def pack_prior(prior: GaussianPrior) -> dict[str, Any]:
    """Return a prior as arrays."""
    signals = {f"signal{place}": each for place, each in enumerate(prior.neighbours)}
    return flatten(scales=prior.scales, **signals)


def unpack_prior(saved: Saved, lookahead: Lookahead, schema: Schema) -> GaussianPrior:
    """Rebuild a prior, checking every index that a kernel will follow."""
    count, scales = len(schema.ids), saved.bundle("scales", Scales)
    signals = tuple(
        saved.bundle(f"signal{n}", Neighbours) for n in range(3 * ("signal0.lag" in saved.arrays))
    )
    is_sound = all(each.shape[-1:] == (count,) for each in scales) and all(
        source.shape == lag.shape == (count, SOURCES)
        and precision.shape == (count, SOURCES + 1, SOURCES + 1)
        and source.max() < count
        for source, lag, precision in signals
    )
    if not is_sound:
        raise ValueError("its arrays do not fit its detectors")
    return GaussianPrior(lookahead, scales, signals)


def tensors(device: torch.device, *arrays: Any) -> list[torch.Tensor]:
    """Return arrays as tensors on a device, floats as float32."""
    kinds = [np.float32 if np.asarray(each).dtype.kind in "fb" else np.int64 for each in arrays]
    plain = (np.require(each, kind, ["C", "W"]) for each, kind in zip(arrays, kinds, strict=True))
    return [torch.from_numpy(each).to(device) for each in plain]


def train_averaged(
    net: _Net,
    batch_loss: Callable[[_Net, Ints], torch.Tensor],
    validation_loss: Callable[[_Net], torch.Tensor],
    *,
    schedule: TrainingSchedule,
    **options: Any,
) -> tuple[_Net, int]:
    """Return the moving average of the weights that did best on validation, and its step.

    The options are `train`'s.
    """
    average, step = copy.deepcopy(net).requires_grad_(False), 0
    means, weights = list(average.parameters()), list(net.parameters())

    def loss(picked: Ints) -> torch.Tensor:
        nonlocal step
        step += 1
        rate = min(max(4 / step, 1 / (_AVERAGED_SHARE * schedule.steps)), 1)
        torch.optim.swa_utils.get_ema_multi_avg_fn(1 - rate)(means, weights, step)
        return batch_loss(net, picked)

    both = torch.nn.ModuleList([net, average])
    outcome = train(both, loss, lambda: validation_loss(average), schedule=schedule, **options)
    return average, outcome.best_step
