"""Newson and Krumm's route mismatch, from geometry alone, so that every engine is scored alike."""

import numpy as np
import shapely

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats
from geoengine.network.network import Network

Lines = list[Floats]  # each an array of (lon, lat)
_ON_ROAD_M = 1.5


class Scorer:
    """Lays lines onto a network's segments, by direction."""

    def __init__(self, network: Network) -> None:
        shapes = network.graph.shapes
        self._scale = DEGREE_M * np.array([np.cos(np.radians(shapes.lat.mean())), 1])
        xy = (np.column_stack([shapes.lon, shapes.lat]) * self._scale).view(complex)[:, 0]
        start = np.delete(np.arange(len(xy)), shapes.first_point[1:] - 1)
        ends = np.sort(np.column_stack([xy[start], xy[start + 1]]), axis=1)
        self._ends = np.unique(ends[ends[:, 0] != ends[:, 1]].view(float).reshape(-1, 4), axis=0)
        self._tree = shapely.STRtree(shapely.linestrings(self._ends.reshape(-1, 2, 2)))

    def wrong_m(self, truth: Lines, found: Lines) -> tuple[float, float]:
        """Return the metres wrongly added or missed, and the true metres. Repeats count."""
        (true_at, true_lost), (found_at, found_lost) = self._spans(truth), self._spans(found)
        at = np.concatenate([true_at[0], found_at[1], true_at[1], found_at[0]])
        change = np.repeat([1, -1], len(at) // 2)
        order = np.argsort(at)
        wrong = np.abs(np.cumsum(change[order]))[:-1] @ np.diff(at[order])
        return wrong + true_lost + found_lost, np.sum(true_at[1] - true_at[0]) + true_lost

    def _spans(self, lines: Lines) -> tuple[Floats, float]:
        """Return each step as a span of one long axis of all segments, and the metres on none."""
        steps = [np.hstack([line[:-1], line[1:]]) for line in map(np.asarray, lines) if len(line)]
        steps = np.vstack([np.empty((0, 4)), *steps]) * np.tile(self._scale, 2)
        middles = shapely.points((steps[:, :2] + steps[:, 2:]) / 2)
        step, segment = self._tree.query(middles, "dwithin", _ON_ROAD_M)
        ends, pair = self._ends[segment].view(complex), steps[step].view(complex)
        length = np.abs(ends[:, 1] - ends[:, 0])[:, None]
        local = (pair - ends[:, :1]) * length / (ends[:, 1:] - ends[:, :1])
        along = np.clip(local.real, 0, length)
        off = np.abs(local - along).sum(axis=1)
        best = np.lexsort((off, step))
        best = best[np.diff(step[best], prepend=-1) != 0]
        lane = 2 * segment[best] + (along[best, 1] < along[best, 0])
        lost = np.delete(steps, step[best], axis=0)
        return (np.sort(along[best], axis=1) + 1e5 * lane[:, None]).T, float(
            np.hypot(*(lost[:, 2:] - lost[:, :2]).T).sum()
        )
