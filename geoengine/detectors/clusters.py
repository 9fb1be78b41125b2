"""Fuzzy C-means (Bezdek 1981), with a fuzziness of 2."""

import numpy as np

from geoengine.jit import Floats

_MOST_ROUNDS = 60
_SETTLED = 1e-4


def fuzzy_c_means(points: Floats, count: int) -> Floats:
    """Return `count` centres. They start evenly spread along the first axis, so runs agree."""
    groups = np.array_split(points[np.argsort(points[:, 0], kind="stable")], count)
    centres = np.array([group.mean(0) for group in groups])
    for _ in range(_MOST_ROUNDS):
        weight = memberships(points, centres) ** 2
        centres, before = weight.T @ points / weight.sum(0)[:, None], centres
        if np.abs(centres - before).max() < _SETTLED:
            break
    return centres


def memberships(points: Floats, centres: Floats) -> Floats:
    """Return how far each point belongs to each centre. A row sums to 1.

    >>> memberships(np.array([[1.0]]), np.array([[0.0], [3.0]])).round(2).tolist()
    [[0.8, 0.2]]
    """
    squared = sum((axis[:, None] - at) ** 2 for axis, at in zip(points.T, centres.T, strict=True))
    closeness = np.reciprocal(squared + 1e-12)
    return closeness / closeness.sum(1, keepdims=True)
