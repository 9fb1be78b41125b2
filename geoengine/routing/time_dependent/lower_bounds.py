"""Lower-bound metrics for time-dependent A*: making them, and choosing among them.

A metric is made for a window as long as a long trip. It gives each link the least, over the
window, of its factor divided by the network's typical factor. In any slot, true costs are then at
least some multiple of the metric's, so its bounds hold at all times, in any rain and with any live
data, if they are used up at a rate that follows the clock. They are tightest in its own window,
and at times like it. A metric may also leave out the roads that are closed throughout its window,
and then holds only for as long as they are.

The first search makes one. Another is made only when loose bounds have wasted as much work as
making it takes. The route found is the same whichever is used.
"""

import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geoengine.conditions.rain_effect import rain_factor
from geoengine.conditions.slots import DAY_SLOTS, SLOT_S
from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import Graph, Hierarchy
from geoengine.network.hierarchy import LEAVING
from geoengine.routing.cch.customisation import Metric, customise
from geoengine.routing.costs import Costs, TimeDependentCosts, scaled_costs
from geoengine.routing.driving import ALL_MINUTES, SLOT_TICKS, TimedGraph
from geoengine.routing.rules import Closed, RuleIndex
from geoengine.routing.time_dependent.potentials import (
    LABELS_PER_STATE,
    PotentialMetric,
    for_potentials,
    make_potential,
)
from geoengine.routing.weights import TICKS_PER_S, Arcs, weigh_arcs

PERIOD_SLOTS = 3  # searches that start within one period share a potential

_KEPT_BYTES = 300e6
_KEPT_AT_LEAST = 3
_LONG_TRIP = 0.55  # of the time to cross the map: how long a window is
_CRAWL_S_PER_M = 0.3  # closed and very slow links do not stretch a window further
_WINDOW_ROWS = 32  # of a longer window's slots, this many stand for it
_SAMPLE_LINKS = 256
_WORTH_MAKING = 1.02  # a new metric's bounds must be this much tighter
_WORTH_MAKING_LIVE = 1.15  # live data soon leaves it behind
_OPEN_ROADS = 0.95  # how tight bounds count as that know of none of the closures
_FADES = (0.0, 0.5, 1.0)
_ROUNDING_S = 2 / TICKS_PER_S  # taken off each link's bound, for the rounding of true costs


class _Sample(NamedTuple):
    """Links such as routes use, which are mostly fast ones."""

    link: Ints
    weights: Floats
    rain_weight: float  # their mean
    crossing_s: float  # the map's diagonal at their typical speed


class _Window(NamedTuple):
    """The conditions that a metric is made for."""

    curves: Floats  # (slots, curves), over the typical factor in each slot
    rain_level: float  # the lightest
    multiple: Floats  # by slot of the week: dry costs are at least this times the metric's
    tightness: Floats  # by slot of the week: the typical ratio of a dry bound to the true cost
    live: Floats | None  # by link: its live factor, but at most the typical one
    closed: Closed


class _BoundingMetric(NamedTuple):
    window: _Window
    metric: Metric
    arcs: Arcs
    is_borrowed: bool = False


class LowerBounds:
    """The lower-bound metrics of one set of costs and rules. Threads may share it.

    It starts with those of a `base` whose costs are nowhere higher.

    Attributes
    ----------
    version
        Rises with each new metric.
    """

    def __init__(
        self, graph: Graph, hierarchy: Hierarchy, costs: Costs, rules: RuleIndex,
        base: "LowerBounds | None",
    ) -> None:  # fmt: skip
        self._graph, self._hierarchy, self._costs, self._rules = graph, hierarchy, costs, rules
        self._base = base
        self._kept: list[_BoundingMetric] = []  # the one chosen last comes last
        self._lock = threading.Lock()
        self._wasted = self.version = 0

    def choose(self, graph: TimedGraph, period: int, side: int, all_open: bool) -> PotentialMetric:
        """Return the best bounds at hand for searches that start in a period."""
        costs, slots = graph.costs, self._slots(graph.costs, period, side)
        window, metric, arcs, _ = self._best(graph, slots, all_open=all_open)[1]
        multiple = window.multiple[costs.week_slot] * self._by_live(window, costs, costs.fade)
        multiple *= self._by_rain(window, costs.rain_level.min(axis=1))
        potential = make_potential(metric, np.append(0, np.cumsum(SLOT_TICKS / multiple)))
        if not window.closed:
            return PotentialMetric(metric, arcs, potential)
        ahead = graph.timetable.minutes[:, list(window.closed), slots[0] :: slots[1] - slots[0]]
        shut_slots = np.append((ahead == ALL_MINUTES).all(axis=(0, 1)), False).argmin()
        return PotentialMetric(metric, arcs, potential, int(shut_slots - PERIOD_SLOTS) * SLOT_TICKS)

    def charge(self, graph: TimedGraph, period: int, side: int, wasted: int) -> None:
        """Note the states that a search labelled in vain, and `tighten` if it is time."""
        self._wasted += wasted
        if self._wasted > LABELS_PER_STATE * len(self._hierarchy.link):
            self._wasted = 0
            self.tighten(graph, period, side)

    def tighten(self, graph: TimedGraph, period: int, side: int) -> None:
        """Make a metric for a period, if it would be much better than any at hand."""
        slots = self._slots(graph.costs, period, side)
        window = self._window(graph.costs, slots, self._closed(graph, slots))
        worth = _WORTH_MAKING if window.live is None else _WORTH_MAKING_LIVE
        best = self._best(graph, slots, all_open=False)[0]
        if self._tightness(window, graph.costs, slots) > worth * best:
            with self._lock:
                self._make(graph.costs, window)

    def _best(
        self, graph: TimedGraph, slots: Ints, *, all_open: bool
    ) -> tuple[float, _BoundingMetric]:
        """Return the tightest metric that holds throughout some slots, and its tightness."""
        closed = frozenset() if all_open else self._closed(graph, slots)

        def tightness(each: _BoundingMetric) -> float:
            unknown = len(closed - each.window.closed) / max(len(closed), 1) + each.is_borrowed
            return self._tightness(each.window, graph.costs, slots) * _OPEN_ROADS**unknown

        with self._lock:
            usable = [each for each in self._kept if each.window.closed <= closed]
            if self._base is not None:
                borrowed = self._base._best(graph, slots, all_open=True)[1]
                usable.append(borrowed._replace(is_borrowed=True))
            if not usable:
                usable.append(
                    self._make(graph.costs, self._window(graph.costs, slots, frozenset()))
                )
            best = max(usable, key=tightness)
            self._kept.sort(key=lambda each: each is best)
            return tightness(best), best

    def _closed(self, graph: TimedGraph, slots: Ints) -> Closed:
        """Return what is closed throughout some slots, whatever the weather."""
        rows = self._rules.closures
        minutes = graph.timetable.minutes[:, rows[:, None], slots] if len(rows) else None
        is_shut = [] if minutes is None else (minutes == ALL_MINUTES).all(axis=(0, 2))
        return frozenset(rows[is_shut].tolist())

    def _slots(self, costs: TimeDependentCosts, period: int, side: int) -> Ints:
        """Return the slots of a long trip, in the order in which a search meets them."""
        sign = 1 if side == LEAVING else -1
        start = period * PERIOD_SLOTS + (PERIOD_SLOTS - 1) * (side != LEAVING)
        curves = costs.curves[costs.week_slot[start + sign * 2 * PERIOD_SLOTS]]
        long_s = self._sample.crossing_s * float(self._sample.weights.mean(axis=0) @ curves)
        size = min(PERIOD_SLOTS + int(_LONG_TRIP * long_s / SLOT_S) + 2, DAY_SLOTS)
        return start + sign * np.arange(size)

    @cached_property
    def _sample(self) -> _Sample:
        if self._base is not None:
            return self._base._sample
        links, costs = self._graph.links, self._costs
        use = np.cumsum(links.length_m * links.speed_kph**3)
        chosen = np.searchsorted(use, (np.arange(_SAMPLE_LINKS) + 0.5) / _SAMPLE_LINKS * use[-1])
        s_per_m = np.minimum(costs.link_s[chosen] / links.length_m[chosen], _CRAWL_S_PER_M).mean()
        west, south, east, north = self._graph.tree.box[-1].tolist()
        lon_m, lat_m = metres_per_degree((south + north) / 2)
        across_m = np.hypot((east - west) * lon_m, (north - south) * lat_m)
        rain_weight = float(costs.rain_weight[chosen].mean())
        return _Sample(chosen, costs.weights[chosen], rain_weight, float(across_m * s_per_m))

    @cached_property
    def _rain_weights(self) -> tuple[float, float]:
        return float(self._costs.rain_weight.min()), float(self._costs.rain_weight.max())

    def _window(self, costs: TimeDependentCosts, slots: Ints, closed: Closed) -> _Window:
        weights, week = self._sample.weights, costs.curves
        typical = week @ weights.mean(axis=0)
        rows = costs.week_slot[slots[:: len(slots) // _WINDOW_ROWS + 1]]
        curves = week[rows] / typical[rows, None]
        multiple = (week.T[:, None] / curves.T[:, :, None]).min(axis=0).max(axis=0)
        multiple = multiple.astype(np.float64) * (1 - 1e-5)  # factors are rounded to float32
        tightness = multiple * (curves @ weights.T).min(axis=0).mean() / typical
        live = None
        if fade := costs.fade[slots].max():
            live = 1 + (np.minimum(costs.live, np.median(costs.live[self._sample.link])) - 1) * fade
        return _Window(
            curves, float(costs.rain_level[slots].min()), multiple, tightness, live, closed
        )

    def _by_rain(self, window: _Window, level: Floats) -> Floats:
        """Return the least ratio, over links, of the effect of some rain to that of a window's."""
        least, most = self._rain_weights
        weight = np.where(level < window.rain_level, most, least)
        return rain_factor(weight, level) / rain_factor(weight, window.rain_level)

    def _by_live(self, window: _Window, costs: TimeDependentCosts, fade: Floats) -> Floats:
        """Return the like ratio for live factors. It is concave in the fade, so chords bound it."""
        live = costs.live if len(costs.live) else np.ones(1, np.float32)
        if window.live is None:
            return 1 + (live.min() - 1) * fade.astype(np.float64)
        ratios = [((1 + (live - 1) * each) / window.live).min() for each in _FADES]
        return np.asarray(np.interp(fade, _FADES, ratios))

    def _tightness(self, window: _Window, costs: TimeDependentCosts, slots: Ints) -> float:
        slots = slots[: 2 * len(slots) // 3]  # most trips are over by then
        tightness, level = window.tightness[costs.week_slot[slots]], costs.rain_level[slots]
        if window.rain_level or level.any():
            weight = self._sample.rain_weight
            tightness *= self._by_rain(window, level.min(axis=1)) * rain_factor(
                weight, window.rain_level
            )
            tightness /= rain_factor(weight, level.mean(axis=1))
        if len(costs.live) or window.live is not None:
            tightness *= self._by_live(window, costs, costs.fade[slots])
            tightness *= 1 if window.live is None else window.live[self._sample.link].mean()
        return float(tightness.sum())

    def _make(self, costs: TimeDependentCosts, window: _Window) -> _BoundingMetric:
        factors = np.full(len(costs.weights), np.inf, np.float32)
        for rows in np.array_split(window.curves, 4):
            np.minimum(factors, (rows @ costs.weights.T).min(axis=0), out=factors)
        factors *= rain_factor(costs.rain_weight, np.float32(window.rain_level))
        limits, by_limit = self._rules.limits, np.ones_like(factors)
        np.multiply.at(by_limit, limits.link, np.minimum(limits.scale, 1))
        factors *= by_limit if window.live is None else by_limit * window.live
        link_s, turn_s = scaled_costs(self._graph.turns, self._costs, factors)
        link_s, length_m = np.maximum(link_s - _ROUNDING_S, 0), self._graph.links.length_m
        arcs = weigh_arcs(self._hierarchy, link_s, turn_s, length_m, shortest=False)
        arcs = self._rules.closing(arcs, window.closed)
        made = _BoundingMetric(window, for_potentials(customise(self._hierarchy, arcs)), arcs)
        if window.live is not None:
            self._kept = [each for each in self._kept if each.window.live is None]
        size = made.metric.weight.nbytes + made.metric.depth.nbytes + arcs.weight.nbytes
        self._kept = [*self._kept, made][-max(int(_KEPT_BYTES / (size + 1)), _KEPT_AT_LEAST) :]
        self.version += 1
        return made
