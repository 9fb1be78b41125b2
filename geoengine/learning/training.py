"""The training loop of every network, and a full-batch solver for models with a smooth loss."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from geoengine.errors import InputError
from geoengine.jit import Ints
from geoengine.progress import progress_bar


class TrainingSchedule(NamedTuple):
    """How long and how fast to train. Lengths are in steps, so the time taken is bounded."""

    steps: int = 1000
    batch_size: int = 256
    learning_rate: float = 3e-3  # the peak: it warms up, then falls along a cosine
    weight_decay: float = 0.0
    checks: int = 20  # how many times the validation loss is measured
    patience: int = 6  # checks without a new best before stopping


class Trained(NamedTuple):
    """How a training went."""

    validation_loss: float  # of the weights that were kept
    best_step: int  # 0 if the untrained weights were never beaten
    steps: int


def pick_device(device: str = "auto") -> torch.device:
    """Return the named device; "auto" is a GPU where there is one."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device: {device!r} is not available here; try 'auto'") from error


@contextmanager
def repeatable(seed: int, *, threads: int | None = None) -> Iterator[None]:
    """Seed torch inside the block, and put the caller's random state back afterwards.

    Small networks train fastest with `threads` 1, which also makes their weights the same
    whatever the number of cores.
    """
    before = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        torch.set_num_threads(threads or before)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def train(
    module: torch.nn.Module,
    batch_loss: Callable[[Ints], torch.Tensor],
    validation_loss: Callable[[], torch.Tensor | float],
    *,
    rows: int,
    schedule: TrainingSchedule,
    project: Callable[[], None] = lambda: None,
    seed: int = 0,
    label: str = "Training",
    progress: bool = False,
) -> Trained:
    """Train with AdamW and early stopping, and leave `module` at its best weights, in eval mode.

    Parameters
    ----------
    batch_loss
        The loss of some of the examples, given their numbers below `rows`.
    validation_loss
        Called in eval mode, without gradients; first of all on the untrained weights.
    project
        Called after each step, to put the weights back within their constraints.
    """
    optimiser = torch.optim.AdamW(
        module.parameters(), weight_decay=schedule.weight_decay, fused=True
    )
    batches = _batches(rows, schedule.batch_size, seed)
    stride = math.ceil(schedule.steps / schedule.checks)
    best_loss, best_step, best_state = math.inf, 0, module.state_dict()
    with progress_bar(label, total=schedule.steps, show=progress) as advance:
        for step in range(schedule.steps + 1):
            if step % stride == 0 or step == schedule.steps:
                with torch.no_grad():
                    module.eval()
                    loss = float(validation_loss())
                if loss < best_loss:
                    best_loss, best_step = loss, step
                    best_state = {key: value.clone() for key, value in module.state_dict().items()}
                if step == schedule.steps or step - best_step >= schedule.patience * stride:
                    break
                module.train()
            optimiser.param_groups[0]["lr"] = _learning_rate(step, schedule)
            optimiser.zero_grad()
            batch_loss(next(batches)).backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimiser.step()
            project()
            advance(1)
    module.load_state_dict(best_state)
    return Trained(best_loss, best_step, step)


def minimise(
    parameters: Iterable[torch.Tensor], loss: Callable[[], torch.Tensor], *, steps: int
) -> None:
    """Move `parameters` towards the minimum of a smooth loss over all the data, by L-BFGS."""
    solver = torch.optim.LBFGS(
        parameters, max_iter=steps, history_size=8, line_search_fn="strong_wolfe"
    )

    def evaluate() -> torch.Tensor:
        solver.zero_grad()
        value = loss()
        value.backward()
        return value.detach()

    solver.step(evaluate)


def _batches(rows: int, size: int, seed: int) -> Iterator[Ints]:
    generator = np.random.default_rng(seed)
    while True:
        yield from np.array_split(generator.permutation(rows), max(rows // size, 1))


def _learning_rate(step: int, schedule: TrainingSchedule) -> float:
    warmth = min(1.0, (step + 1) / (0.05 * schedule.steps))
    return schedule.learning_rate * warmth * (1 + math.cos(math.pi * step / schedule.steps)) / 2
