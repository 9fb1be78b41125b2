"""Ridge regression under any smooth loss, by preconditioned L-BFGS."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from geoengine.jit import Floats

# From each row's estimate to its loss, and the slope of that.
Loss = Callable[[Floats], tuple[Floats, Floats]]


def ridge(design: Any, loss: Loss, weight: Floats, curvature: Floats, *, steps: int) -> Floats:
    """Return the most probable unit normal effects of a matrix or a linear operator.

    `curvature` is that of the loss by effect. It shapes only the solver's path, so may be rough.
    """
    scale = (1 + curvature) ** -0.5

    def objective(free: Floats) -> tuple[float, Floats]:
        effects = free * scale
        value, slope = loss(design @ effects)
        gradient = design.T @ (weight * slope) + effects
        return float(weight @ value + effects @ effects / 2), gradient * scale

    options = {"maxiter": steps, "maxcor": 5}
    start = np.zeros(len(scale))
    return (
        scale * optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    )


def absolute_loss(truth: Floats, precision: Floats) -> Loss:
    """Return the absolute error in units of 1 / `precision`, smoothed near 0. It fits medians."""

    def loss(estimate: Floats) -> tuple[Floats, Floats]:
        miss = (estimate - truth) * precision
        smooth = np.sqrt(miss**2 + 0.2)
        return smooth, miss / smooth * precision

    return loss
