"""Train a network, and keep the running average of its weights, which is far less noisy."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from geoengine.jit import Ints
from geoengine.learning.training import Schedule, train

_Net = TypeVar("_Net", bound=torch.nn.Module)
_MEMORY = 0.1  # of the schedule's steps


def train_averaged(
    net: _Net,
    batch_loss: Callable[[_Net, Ints], torch.Tensor],
    validation_loss: Callable[[_Net], torch.Tensor],
    *,
    schedule: Schedule,
    **options: Any,
) -> tuple[_Net, int]:
    """Return the average that did best on validation, and its step. The options are `train`'s."""
    average, step = copy.deepcopy(net).requires_grad_(False), 0
    means, weights = list(average.parameters()), list(net.parameters())

    def loss(picked: Ints) -> torch.Tensor:
        nonlocal step
        step += 1
        rate = min(max(4 / step, 1 / (_MEMORY * schedule.steps)), 1)
        torch.optim.swa_utils.get_ema_multi_avg_fn(1 - rate)(means, weights, step)
        return batch_loss(net, picked)

    both = torch.nn.ModuleList([net, average])
    outcome = train(both, loss, lambda: validation_loss(average), schedule=schedule, **options)
    return average, outcome.best_step
