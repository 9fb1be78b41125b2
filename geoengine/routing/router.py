"""One network under one set of costs: makes and keeps the engines that answer queries."""

import copy
from functools import cached_property

import numpy as np

from geoengine.jit import frozen
from geoengine.network.arrays import Graph
from geoengine.network.hierarchy import Hierarchy
from geoengine.routing.costs import Costs, TimeDependentCosts, scaled_costs
from geoengine.routing.engines import StaticEngine, TimeDependentEngine, WorkspacePool
from geoengine.routing.memo import Memo
from geoengine.routing.time_dependent.lower_bounds import LowerBounds
from geoengine.routing.weights import weigh_arcs

_WET_KEPT = 4


class Router:
    """Threads may share it. Its answers never depend on what it has kept."""

    def __init__(
        self, graph: Graph, hierarchy: Hierarchy, costs: Costs, workspaces: WorkspacePool
    ) -> None:
        self.costs, self.workspaces = costs, workspaces
        self._graph, self._hierarchy = graph, hierarchy
        self._dry: Memo[StaticEngine] = Memo(2)
        self._wet: Memo[StaticEngine] = Memo(_WET_KEPT)
        self._lower_bounds = LowerBounds(graph, hierarchy, costs)

    @cached_property
    def is_time_dependent(self) -> bool:
        """Whether costs vary through the week."""
        return bool((self.costs.curves != 1).any())

    def static(self, rain_mm_h: float = 0.0, *, shortest: bool = False) -> StaticEngine:
        """Return the engine for all-week typical costs in steady rain."""
        kept = self._wet if rain_mm_h else self._dry
        return kept.get((rain_mm_h, shortest), self._new_static, rain_mm_h, shortest)

    def time_dependent(self, td_costs: TimeDependentCosts) -> TimeDependentEngine:
        """Return the engine for this router's costs over some days. All must share one `Live`."""
        return TimeDependentEngine(
            self._hierarchy, self.static().arcs, td_costs, self.workspaces, self._lower_bounds
        )

    def for_other_live(self) -> "Router":
        """Return a router that shares all that does not depend on live data."""
        router = copy.copy(self)
        router._lower_bounds = LowerBounds(self._graph, self._hierarchy, self.costs)
        return router

    def _new_static(self, rain_mm_h: float, shortest: bool) -> StaticEngine:
        link_s, turn_s = self.costs.link_s, self.costs.turn_s
        if rain_mm_h > 0:
            link_s, turn_s = scaled_costs(
                self._graph.turns, self.costs, self.costs.rain_factors(rain_mm_h)
            )
        length_m = self._graph.links.length_m
        arcs = weigh_arcs(self._hierarchy, link_s, turn_s, length_m, shortest=shortest)
        return StaticEngine(self._hierarchy, arcs, _constant_costs(), self.workspaces)


def _constant_costs() -> TimeDependentCosts:
    row, table = np.zeros(0, np.float32), np.zeros((0, 1), np.float32)
    gauge, week_slot = np.zeros(0, np.int32), np.zeros(0, np.int16)
    return frozen(TimeDependentCosts(table, table, row, gauge, row, week_slot, table, row, 0.0))
