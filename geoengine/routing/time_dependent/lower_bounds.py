"""Lower-bound metrics for time-dependent A*: making them, and choosing among them.

A metric is made for a window as long as a long trip. It gives each link the least, over the
window, of its factor divided by the network's typical factor. In any slot, true costs are then at
least some multiple of the metric's, so its bounds hold at all times if they are used up at a rate
that follows the clock. They are tightest in its own window, and at times like it.

The first search makes one. Another is made only when loose bounds have wasted as much work
as making it takes. The route found is the same whichever is used.
"""

import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geoengine.conditions.rain_effect import rain_factor
from geoengine.conditions.slots import DAY_SLOTS, SLOT_S
from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats, Ints, frozen
from geoengine.network.arrays import Graph
from geoengine.network.hierarchy import LEAVING, Hierarchy
from geoengine.routing.cch.customisation import Metric, customise
from geoengine.routing.costs import Costs, TimeDependentCosts, scaled_costs
from geoengine.routing.time_dependent.potentials import (
    PotentialMetric,
    for_potentials,
    make_potential,
)
from geoengine.routing.weights import TICKS_PER_S, Arcs, weigh_arcs

PERIOD_SLOTS = 3  # searches that start within one period share a potential

_KEPT_BYTES = 200e6
_KEPT_AT_LEAST = 3
_CHOICES_KEPT = 1024
_LONG_TRIP = 0.45  # of the time to cross the map: how long a window is
_CRAWL_S_PER_M = 0.3  # closed and very slow links do not stretch a window further
_WINDOW_ROWS = 32  # of a longer window's slots, this many stand for it
_SAMPLE_LINKS = 256
_LABELS_PER_STATE = 3  # making a metric takes as long as labelling every state this often
_WORTH_MAKING = 1.02  # a new metric's bounds must be this much tighter
_ROUNDING_S = 2 / TICKS_PER_S  # taken off each link's bound, for the rounding of true costs


class _Sample(NamedTuple):
    """Links such as routes use, which are mostly fast ones."""

    weights: Floats
    rain_weight: float  # their mean
    crossing_s: float  # the map's diagonal at their typical speed


class _Window(NamedTuple):
    """The conditions of a window."""

    curves: Floats  # (slots, curves), over the typical factor in each slot
    rain_level: float  # the lightest
    multiple: Floats  # by slot of the week: dry costs are at least this times the metric's
    tightness: Floats  # by slot of the week: the typical ratio of a dry bound to the true cost


class _BoundingMetric(NamedTuple):
    window: _Window
    metric: Metric
    arcs: Arcs


class LowerBounds:
    """The lower-bound metrics of one set of costs and one `Live`. Threads may share it."""

    def __init__(self, graph: Graph, hierarchy: Hierarchy, costs: Costs) -> None:
        self._graph, self._hierarchy, self._costs = graph, hierarchy, costs
        self._kept: list[_BoundingMetric] = []  # the one chosen last comes last
        self._lock = threading.Lock()
        self._wasted = 0
        self._chosen: dict[tuple[int, int, int], tuple[TimeDependentCosts, PotentialMetric]] = {}

    def potential_metric(
        self, td_costs: TimeDependentCosts, period: int, side: int
    ) -> PotentialMetric:
        """Return the best bounds at hand for searches that start in a period."""
        choice = id(td_costs), period, side  # the entry holds the costs, so their id is not reused
        with self._lock:
            if choice not in self._chosen:
                if len(self._chosen) >= _CHOICES_KEPT:
                    self._chosen.clear()
                self._chosen[choice] = (
                    td_costs,
                    self._choose(td_costs, self._slots(td_costs, period, side)),
                )
            return self._chosen[choice][1]

    def charge(self, td_costs: TimeDependentCosts, period: int, side: int, wasted: int) -> None:
        """Note the states that a search labelled in vain, and make it a metric if it is time."""
        self._wasted += wasted
        if self._wasted > _LABELS_PER_STATE * len(self._hierarchy.link):
            with self._lock:
                self._wasted, slots = 0, self._slots(td_costs, period, side)
                window = self._conditions(td_costs, slots)
                best = max(self._tightness(each.window, td_costs, slots) for each in self._kept)
                if self._tightness(window, td_costs, slots) > _WORTH_MAKING * best:
                    self._make(td_costs, window)

    def _choose(self, td_costs: TimeDependentCosts, slots: Ints) -> PotentialMetric:
        if not self._kept:
            self._make(td_costs, self._conditions(td_costs, slots))
        tightness = [self._tightness(each.window, td_costs, slots) for each in self._kept]
        self._kept.append(self._kept.pop(tightness.index(max(tightness))))
        window, metric, arcs = self._kept[-1]
        multiple = window.multiple[td_costs.week_slot] * self._by_rain(
            window, td_costs.rain_level.min(axis=1)
        )
        progress = np.append(0, np.cumsum(SLOT_S * TICKS_PER_S / multiple))
        return PotentialMetric(metric, arcs, make_potential(metric, progress))

    def _slots(self, td_costs: TimeDependentCosts, period: int, side: int) -> Ints:
        """Return the slots of a long trip, in the order in which a search meets them."""
        sign = 1 if side == LEAVING else -1
        start = period * PERIOD_SLOTS + (PERIOD_SLOTS - 1) * (side != LEAVING)
        curves = td_costs.curves[td_costs.week_slot[start + sign * 2 * PERIOD_SLOTS]]
        long_s = self._sample.crossing_s * float(self._sample.weights.mean(axis=0) @ curves)
        size = min(PERIOD_SLOTS + int(_LONG_TRIP * long_s / SLOT_S) + 2, DAY_SLOTS)
        return start + sign * np.arange(size)

    @cached_property
    def _sample(self) -> _Sample:
        links, costs = self._graph.links, self._costs
        use = np.cumsum(links.length_m * links.speed_kph**3)
        chosen = np.searchsorted(use, (np.arange(_SAMPLE_LINKS) + 0.5) / _SAMPLE_LINKS * use[-1])
        s_per_m = np.minimum(costs.link_s[chosen] / links.length_m[chosen], _CRAWL_S_PER_M).mean()
        west, south, east, north = self._graph.tree.box[-1].tolist()
        lon_m, lat_m = metres_per_degree((south + north) / 2)
        across_m = np.hypot((east - west) * lon_m, (north - south) * lat_m)
        return _Sample(
            costs.weights[chosen],
            float(costs.rain_weight[chosen].mean()),
            float(across_m * s_per_m),
        )

    @cached_property
    def _rain_weights(self) -> tuple[float, float]:
        return float(self._costs.rain_weight.min()), float(self._costs.rain_weight.max())

    def _conditions(self, td_costs: TimeDependentCosts, slots: Ints) -> _Window:
        weights, week = self._sample.weights, td_costs.curves
        typical = week @ weights.mean(axis=0)
        rows = td_costs.week_slot[slots[:: len(slots) // _WINDOW_ROWS + 1]]
        curves = week[rows] / typical[rows, None]
        multiple = (week.T[:, None] / curves.T[:, :, None]).min(axis=0).max(axis=0)
        multiple = multiple.astype(np.float64) * (1 - 1e-5)  # factors are rounded to float32
        tightness = multiple * (curves @ weights.T).min(axis=0).mean() / typical
        return _Window(curves, float(td_costs.rain_level[slots].min()), multiple, tightness)

    def _by_rain(self, window: _Window, level: Floats) -> Floats:
        """Return the least ratio, over links, of the effect of some rain to that of a window's."""
        least, most = self._rain_weights
        weight = np.where(level < window.rain_level, most, least)
        return rain_factor(weight, level) / rain_factor(weight, window.rain_level)

    def _tightness(self, window: _Window, td_costs: TimeDependentCosts, slots: Ints) -> float:
        slots = slots[: 2 * len(slots) // 3]  # most trips are over by then
        tightness, level = window.tightness[td_costs.week_slot[slots]], td_costs.rain_level[slots]
        if window.rain_level or level.any():
            weight = self._sample.rain_weight
            tightness *= self._by_rain(window, level.min(axis=1)) * rain_factor(
                weight, window.rain_level
            )
            tightness /= rain_factor(weight, level.mean(axis=1))
        return float(tightness.sum())

    def _make(self, td_costs: TimeDependentCosts, window: _Window) -> None:
        factors = np.full(len(td_costs.weights), np.inf, np.float32)
        for rows in np.array_split(window.curves, 4):
            np.minimum(factors, (rows @ td_costs.weights.T).min(axis=0), out=factors)
        factors *= rain_factor(td_costs.rain_weight, np.float32(window.rain_level))
        if len(td_costs.live):  # a live delay fades, so only what speeds a link up can count
            factors *= np.minimum(td_costs.live, 1)
        link_s, turn_s = scaled_costs(self._graph.turns, self._costs, factors)
        link_s, length_m = np.maximum(link_s - _ROUNDING_S, 0), self._graph.links.length_m
        arcs = weigh_arcs(self._hierarchy, link_s, turn_s, length_m, shortest=False)
        metric = for_potentials(customise(self._hierarchy, arcs))
        ends = frozen(arcs._replace(weight=arcs.weight[:, :0].copy()))  # only links' are read
        self._kept.append(_BoundingMetric(window, metric, ends))
        size = metric.weight.nbytes + metric.depth.nbytes + ends.link_weight.nbytes
        del self._kept[: -max(int(_KEPT_BYTES / (size + 1)), _KEPT_AT_LEAST)]
        self._chosen.clear()
