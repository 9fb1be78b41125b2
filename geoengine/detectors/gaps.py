"""Missingness masks for training and scoring: random, block and whole-day."""

import numpy as np

from geoengine.detectors.panel import Clock
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints

PATTERNS = ("random", "regional", "mixed", "whole-day")


def make_gaps(
    pattern: str, share: float, clock: Clock, grid: tuple[Ints, int], rng: np.random.Generator
) -> Bools:
    """Return the cells to hide: about a `share` of every frame, or of the detectors' days."""
    if pattern not in PATTERNS:
        raise InputError(f"pattern: expected one of {', '.join(PATTERNS)}, not {pattern!r}")
    if not 0 < share <= 1:
        raise InputError(f"share: must be above 0 and at most 1, not {share}")
    if pattern == "whole-day":
        day = clock.day - clock.day.min()
        return (rng.random((day.max() + 1, len(grid[0]))) < share)[day]
    regional = {"random": 0.0, "regional": 1.0, "mixed": 0.5}[pattern]
    return frame_gaps(np.full(clock.count, share), np.full(clock.count, regional), grid, rng)


def frame_gaps(
    share: Floats, regional: Floats, grid: tuple[Ints, int], rng: np.random.Generator
) -> Bools:
    """Hide a `share` of each frame: its `regional` part in a square, the rest at random."""
    place, side = grid
    in_square = share * regional
    hidden = (
        rng.random((len(share), len(place)), np.float32)
        < ((share - in_square) / np.maximum(1 - in_square, 1e-9))[:, None]
    )
    rows = np.flatnonzero(in_square)
    centre = rng.uniform(-0.5, side - 0.5, (2, len(rows), 1)).astype(np.float32)
    away = np.maximum(np.abs(place // side - centre[0]), np.abs(place % side - centre[1]))
    count = np.floor(in_square[rows] * len(place) + rng.random(len(rows)))
    hidden[rows] |= np.argsort(np.argsort(away, kind="stable")) < count[:, None]
    return hidden


def with_outages(values: Floats, grid: tuple[Ints, int], rng: np.random.Generator) -> Floats:
    """Return readings with a few wide outages, which teach a network to do without neighbours."""
    spell = np.cumsum(rng.random(len(values)) < 1 / 8)
    count = spell[-1] + 1
    share = np.where(rng.random(count) < 0.08, rng.uniform(0.4, 1.3, count).clip(max=1), 0)
    return np.where(frame_gaps(share, rng.random(count), grid, rng)[spell], np.nan, values)


def simulated_gaps(
    count: int, seen: tuple[Ints, Ints], per_day: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Return how many rows to hide before and after each of so many examples.

    Some are lone readings, some follow the long gaps `seen` in the data, and some are any length.
    """
    length = np.exp(rng.uniform(0, np.log(2 * per_day), count))
    before = (length * rng.random(count)).astype(np.int64)
    gaps, kind = np.array([before, length - before], np.int64), rng.random(count)
    gaps[:, kind > 0.15] = 0
    if len(seen[0]):
        like_seen = np.array(seen)[:, rng.integers(len(seen[0]), size=count)]
        follows = (kind > 0.3) & (like_seen.sum(0) > 5)
        gaps[:, follows] = like_seen[:, follows]
    return gaps[0], gaps[1]
