"""One network under one set of costs: makes and keeps the engines that answer queries."""

import copy
import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geoengine.compiled import Floats, frozen
from geoengine.network.arrays import Graph
from geoengine.network.hierarchy import Hierarchy
from geoengine.routing.bounds import Mix, make_guide, mismatch, mix_at, mix_factors, progress_ticks
from geoengine.routing.costs import Costs, Pace
from geoengine.routing.engines import Compass, Spaces, Steady, Timed
from geoengine.routing.keys import TICKS_PER_S, Arcs, weigh_arcs
from geoengine.routing.memo import Memo
from geoengine.routing.metric import Metric, customise

_STEADY_KEPT = 4
_GUIDES_BYTES = 200e6  # no new guiding metric is made once those kept take this much
_GUIDES_AT_LEAST = 3
_MISMATCH = 0.03  # a worse match makes a new guiding metric; the bar rises with each one made
_ROUNDING_S = 2 / TICKS_PER_S  # taken off each link's bound, for the rounding of true costs


class Router:
    """Threads may share it. Its answers never depend on what it has kept."""

    def __init__(self, graph: Graph, hierarchy: Hierarchy, costs: Costs, spaces: Spaces) -> None:
        self.costs, self.spaces = costs, spaces
        self._graph, self._hierarchy = graph, hierarchy
        self._steady: Memo[Steady] = Memo(_STEADY_KEPT)
        self._guides = _Guides(graph, hierarchy, costs)

    @cached_property
    def follows_the_clock(self) -> bool:
        """Whether costs vary through the week."""
        return bool((self.costs.curves != 1).any())

    def steady(self, rain_mm_h: float = 0.0, *, shortest: bool = False) -> Steady:
        """Return the engine for all-week typical costs in steady rain."""
        return self._steady.get(
            (rain_mm_h, shortest), lambda: self._new_steady(rain_mm_h, shortest)
        )

    def timed(self, pace: Pace) -> Timed:
        """Return the engine for a pace made from this router's costs. All must share one `Live`."""
        return Timed(self._hierarchy, self._dry_arcs, pace, self.spaces, self._guides.compass_at)

    def for_other_live(self) -> "Router":
        """Return a router that shares all that does not depend on live data."""
        router = copy.copy(self)
        router._guides = _Guides(self._graph, self._hierarchy, self.costs)
        return router

    @cached_property
    def _dry_arcs(self) -> Arcs:
        return self.steady().arcs

    def _new_steady(self, rain_mm_h: float, shortest: bool) -> Steady:
        level = np.interp(rain_mm_h, self.costs.rain_knot_mm_h, self.costs.rain_level)
        link_s, turn_s = self.costs.link_s, self.costs.turn_s
        if level > 0:
            link_s, turn_s = scaled_costs(
                self._graph, self.costs, 1 + self.costs.rain_weight * level
            )
        length_m = self._graph.links.length_m
        arcs = weigh_arcs(self._hierarchy, link_s, turn_s, length_m, shortest=shortest)
        return Steady(self._hierarchy, arcs, _no_pace(), self.spaces)


class _Guiding(NamedTuple):
    mix: Mix
    metric: Metric
    arcs: Arcs


class _Guides:
    """The guiding metrics made so far, one for each mix that differs enough from the others."""

    def __init__(self, graph: Graph, hierarchy: Hierarchy, costs: Costs) -> None:
        self._graph, self._hierarchy, self._costs = graph, hierarchy, costs
        self._kept: list[_Guiding] = []
        self._bytes = 0
        self._lock = threading.Lock()

    def compass_at(self, pace: Pace, slot: int) -> Compass:
        """Return bounds that hold at any time of a pace, and are tight around one slot."""
        mix, weights = mix_at(pace, slot), self._rain_weights
        with self._lock:
            misses = [mismatch(mix, each.mix, weights) for each in self._kept]
            has_room = len(misses) < _GUIDES_AT_LEAST or self._bytes < _GUIDES_BYTES
            if has_room and min(misses, default=np.inf) > _MISMATCH * (1 + len(misses) / 4):
                self._kept.append(self._customise(pace, mix))
                misses.append(0)
            best = self._kept[misses.index(min(misses))]
        guide = make_guide(best.metric, progress_ticks(pace, best.mix, weights))
        return Compass(best.metric, best.arcs, guide)

    @cached_property
    def _rain_weights(self) -> tuple[float, float]:
        return float(self._costs.rain_weight.min()), float(self._costs.rain_weight.max())

    def _customise(self, pace: Pace, mix: Mix) -> _Guiding:
        link_s, turn_s = scaled_costs(self._graph, self._costs, mix_factors(pace, mix))
        link_s = np.maximum(link_s - _ROUNDING_S, 0)
        length_m = self._graph.links.length_m
        arcs = weigh_arcs(self._hierarchy, link_s, turn_s, length_m, shortest=False)
        metric = customise(self._hierarchy, arcs)

        # Bounds are never unpacked into paths, and only their ends are read from the arcs.
        metric = frozen(
            metric._replace(shortcut=_none(metric.shortcut), halves=_none(metric.halves))
        )
        arcs = frozen(arcs._replace(key=_none(arcs.key)))
        self._bytes += sum(each.nbytes for each in (metric.key, metric.ancestor, metric.depth))
        return _Guiding(mix, metric, arcs)


def _none(rows: np.ndarray) -> np.ndarray:
    return np.zeros((2, 0), rows.dtype)


def scaled_costs(graph: Graph, costs: Costs, factors: Floats) -> tuple[Floats, Floats]:
    """Return the costs of links and of turns, each times its link's factor."""
    by_turn = factors.take(graph.turns.state_link).repeat(np.diff(graph.turns.first_turn))
    return costs.link_s * factors, costs.turn_s * by_turn


def _no_pace() -> Pace:
    row, table = np.zeros(0, np.float32), np.zeros((0, 1), np.float32)
    gauge, week_slot = np.zeros(0, np.int32), np.zeros(0, np.int16)
    return frozen(Pace(table, table, row, gauge, row, week_slot, table, row, 0.0))
