"""The neural networks: RU-Net, the LSTM, the BP network, and a gating head over estimates."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

FRAMES = 6  # the damaged frame, the three before it, and the same slot one and two weeks earlier
_EMBEDDING = 12


class UNet(nn.Module):
    """A U-Net of three levels over a square grid of any size.

    RU-Net, which `residual` selects, has residual blocks and adds its mirrored levels. The plain
    U-Net has neither, and concatenates them.
    """

    def __init__(self, inputs: int, outputs: int, width: int, *, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        widths = (width, 2 * width, 4 * width)
        self.stem = nn.Conv2d(inputs, width, 1)
        self.down = nn.ModuleList(nn.Conv2d(each, 2 * each, 2, stride=2) for each in widths[:-1])
        self.up = nn.ModuleList(nn.Conv2d(2 * each, each, 1) for each in widths[:-1])
        self.encode = nn.ModuleList(_Block(each, each, residual=residual) for each in widths)
        self.decode = nn.ModuleList(
            _Block(each if residual else 2 * each, each, residual=residual) for each in widths[:-1]
        )
        self.head = nn.Conv2d(width, outputs, 1)

    def forward(self, frames: Tensor) -> Tensor:
        """Map (batch, inputs, side, side) to (batch, outputs, side, side)."""
        side = frames.shape[-1]
        grid = self.stem(functional.pad(frames, (0, -side % 4, 0, -side % 4)))
        levels = []
        for level, down in enumerate(self.down):
            levels.append(self.encode[level](grid))
            grid = down(levels[-1])
        grid = self.encode[-1](grid)
        for level in reversed(range(len(levels))):
            grid = functional.interpolate(self.up[level](grid), scale_factor=2)
            grid = grid + levels[level] if self.residual else torch.cat([grid, levels[level]], 1)
            grid = self.decode[level](grid)
        return self.head(grid)[..., :side, :side]


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.wide, self.mix = (
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.Conv2d(outputs, outputs, 1),
        )

    def forward(self, grid: Tensor) -> Tensor:
        change = self.mix(self.wide(grid).relu())
        return grid + change if self.residual else change.relu()


class GatingHead(nn.Module):
    """Weighs estimates by what else is known of a cell, giving several weighted sums.

    Estimates are sums of estimates, so they scale with a surge that training never saw.
    """

    def __init__(
        self,
        estimates: int,
        covariates: int,
        detectors: int,
        *,
        width: int,
        sums: int = 1,
        extras: int = 0,
    ) -> None:
        super().__init__()
        self.sums, self.extras = sums, extras
        self.embedding = nn.Embedding(detectors, _EMBEDDING)
        self.first = nn.Linear(estimates + covariates + _EMBEDDING, width)
        self.second = nn.Linear(width, width)
        self.weights = nn.Linear(width, sums * estimates + sums + extras)
        self.linear = nn.Linear(estimates, sums, bias=False)
        nn.init.normal_(self.embedding.weight, std=0.1)
        for each in (self.weights.weight, self.weights.bias, self.linear.weight):
            nn.init.zeros_(each)

    def forward(
        self, estimates: Tensor, covariates: Tensor, column: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the sums and the extra outputs, a row for each cell."""
        squashed = estimates / (1 + estimates.abs()).sqrt()
        hidden = functional.silu(
            self.first(torch.cat([squashed, covariates, self.embedding(column)], 1))
        )
        hidden = hidden + functional.silu(self.second(hidden))
        widths = [self.sums * estimates.shape[1], self.sums, self.extras]
        weights, offsets, extras = self.weights(hidden).split(widths, dim=1)
        weighted = (weights.unflatten(1, (self.sums, -1)) * estimates[:, None]).sum(2)
        return self.linear(estimates) + 0.1 * weighted + offsets, extras


class RepairNet(nn.Module):
    """RU-Net over the frames. With `sizes`, its output is one more input to a `GatingHead`."""

    def __init__(self, detectors: int, sizes: list[int] | None, form: str) -> None:
        super().__init__()
        self.unet, self.head = None, None
        if sizes is None:
            self.unet = UNet(FRAMES, 1, 16, residual=form != "unet")
        else:
            self.unet = UNet(2 * FRAMES, 4, 8, residual=True) if form == "full" else None
            self.head = GatingHead(sizes[0], sizes[1] + 4 * (form == "full"), detectors, width=96)

    def forward(
        self, frames: Tensor, frame: Tensor, place: Tensor, column: Tensor, *features: Tensor
    ) -> Tensor:
        """Estimate cells, given each one's frame of the batch, place on the grid, and detector."""
        seen = [] if self.unet is None else [self.unet(frames).flatten(2)[frame, :, place]]
        if self.head is None:
            return seen[0][:, 0]
        estimates, covariates = features[0], torch.cat([features[1], *seen], 1)
        return estimates[:, 0] + self.head(estimates, covariates, column)[0][:, 0]


class ForecastNet(nn.Module):
    """Two LSTM layers over a detector and its K nearest. With `sizes`, they feed a `GatingHead`."""

    def __init__(self, detectors: int, series: int, steps: int, sizes: list[int] | None) -> None:
        super().__init__()
        self.steps, hidden = steps, 32 if sizes is None else 16 * (series > 0)
        self.lstm = nn.LSTM(series, hidden, num_layers=2, batch_first=True) if series else None
        self.head: nn.Module
        if sizes is None:
            self.head = nn.Linear(hidden, 3 * steps)
        else:
            estimates, covariates = sizes[0], sizes[1] + hidden
            self.head = GatingHead(
                estimates, covariates, detectors, width=96, sums=steps, extras=2 * steps
            )

    def forward(self, window: Tensor, column: Tensor, *features: Tensor) -> Tensor:
        """Return (cells, 3, steps): the forecast, and how far its range reaches below and above."""
        state = window[:, -1, :0] if self.lstm is None else self.lstm(window)[0][:, -1]
        if features:
            middle, reach = self.head(features[0], torch.cat([features[1], state], 1), column)
            reach = functional.softplus(reach + 1)
        else:
            middle, reach = self.head(state).split([self.steps, 2 * self.steps], dim=1)
            reach = functional.softplus(reach - 2)
        return torch.cat([middle, reach], 1).unflatten(1, (3, self.steps))


class Ensemble(nn.Module):
    """The mean of several networks' forecasts."""

    def __init__(self, members: list[ForecastNet]) -> None:
        super().__init__()
        self.members, self.steps = nn.ModuleList(members), members[0].steps

    def forward(self, *inputs: Tensor) -> Tensor:
        """Take and return what a `ForecastNet` does."""
        return torch.stack([member(*inputs) for member in self.members]).mean(0)


class StateNet(nn.Module):
    """A back-propagation network with the hidden layers of `shape`, giving a logit for each state.

    Given a number of `detectors`, it also learns each one's ways.
    """

    def __init__(self, inputs: int, shape: list[int], detectors: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(detectors, shape[0]) if detectors else None
        sizes = [inputs, *shape, 3]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        if self.embedding is not None:
            nn.init.zeros_(self.embedding.weight)

    def forward(self, inputs: Tensor, column: Tensor) -> Tensor:
        """Map (readings, inputs) to (readings, 3)."""
        hidden = self.layers[0](inputs)
        if self.embedding is not None:
            hidden = hidden + self.embedding(column)
        for layer in list(self.layers)[1:]:
            hidden = layer(hidden.tanh())
        return hidden
