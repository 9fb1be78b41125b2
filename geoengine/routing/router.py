"""One edge-based graph under one set of costs and rules: makes and keeps its engines."""

from functools import cached_property
from typing import Any

import numpy as np

from geoengine.conditions.rain import Rainfall
from geoengine.conditions.slots import DAY_S, slot_starts
from geoengine.jit import Floats, frozen
from geoengine.network.arrays import Graph
from geoengine.routing.cch.customisation import Metric
from geoengine.routing.costs import Costs, Live, scaled_costs, time_dependent_costs
from geoengine.routing.driving import TimedGraph
from geoengine.routing.engines import StaticEngine, WorkspacePool
from geoengine.routing.memo import Memo
from geoengine.routing.rules import Closed, RuleIndex
from geoengine.routing.time_dependent.lower_bounds import LowerBounds
from geoengine.routing.timed_engines import TimeDependentEngine
from geoengine.routing.weights import Arcs, weigh_arcs

_KEPT_ARCS = 10_000_000  # in all its static engines, at 16 bytes each
_KEPT_METRICS = 2_400_000  # arcs in all that are customised, at about 100 bytes each
_EXACT_S = 1900  # 2**23 ticks, less a turn


class Router:
    """Threads may share it. Its durations and distances never depend on what it has kept.

    Parameters
    ----------
    base
        A router on the same graph whose costs are nowhere higher. Its metrics serve as this one's
        A* potentials until there has been enough work to pay for a customisation.
    """

    def __init__(
        self, graph: Graph, costs: Costs, rules: RuleIndex, base: "Router | None" = None
    ) -> None:
        self.hierarchy = hierarchy = frozen(rules.graph.hierarchy)
        self.costs, self.rules = frozen(costs), rules
        self._graph = graph
        self._base: Router | None = base and (base._base or base)
        self.workspaces: WorkspacePool = base.workspaces if base else WorkspacePool(hierarchy)
        arcs = hierarchy.other.shape[1] + 1
        self._plain: Memo[StaticEngine] = Memo(4)
        self._variants: Memo[StaticEngine] = Memo(min(max(_KEPT_ARCS // arcs, 6), 64))
        self._metrics: Memo[Metric] = Memo(min(max(_KEPT_METRICS // arcs, 4), 64))
        self._lower_bounds: LowerBounds = LowerBounds(
            graph,
            self.hierarchy,
            self.costs,
            rules,
            self._base._lower_bounds if self._base else None,
        )
        self._untimed = [rules.closed(None, wet=wet) for wet in (False, True)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Router, (self._graph, self.costs, self.rules)

    @cached_property
    def is_time_dependent(self) -> bool:
        """Whether costs or rules vary through the week."""
        return bool(self.rules or (self.costs.curves != 1).any())

    def static(
        self, rain_mm_h: float = 0.0, *, shortest: bool = False, closed: Closed | None = None
    ) -> StaticEngine:
        """Return the engine for all-week typical costs in steady rain.

        By default the rules that count with no time are `closed`.
        """
        closed = self._untimed[rain_mm_h > 0] if closed is None else closed
        key = rain_mm_h, shortest, closed
        if not rain_mm_h and (closed == self._untimed[0] or not closed):
            return self._plain.get(key, self._new_static, *key, self._base, None)
        return self._variants.get(key, self._new_static, *key, self._base or self, self._metrics)

    def time_dependent(
        self, day: int, timezone: str, rain: Rainfall, live: Live | None
    ) -> TimeDependentEngine:
        """Return the engine for trips that start or end on a UTC day."""
        starts_s = slot_starts(day * DAY_S, day * DAY_S)
        costs = time_dependent_costs(self.costs, timezone, starts_s, rain=rain, live=live)
        graph = TimedGraph(self._open_arcs, costs, self.rules.timetable(day, rain))
        is_still = self.rules and self._is_flat and live is None and not (rain.mm_h > 0).any()
        return TimeDependentEngine(
            self.hierarchy, graph, self.workspaces, self._lower_bounds,
            self._stand_in if is_still else None,
        )  # fmt: skip

    def scaled(self, factors: Floats | None, closed: Closed, *, shortest: bool = False) -> Arcs:
        """Return the arcs with each link's costs times a factor, and some gates shut."""
        link_s, turn_s = self.costs.link_s, self.costs.turn_s
        if factors is not None:
            link_s, turn_s = scaled_costs(self._graph.turns, self.costs, factors)
        length_m = self._graph.links.length_m
        arcs = weigh_arcs(self.hierarchy, link_s, turn_s, length_m, shortest=shortest)
        return self.rules.closing(arcs, closed)

    @cached_property
    def _is_flat(self) -> bool:
        """Whether every factor is 1, and no link so long that a float32 would round its ticks."""
        weights, link_s = self.costs.weights, self.costs.link_s
        is_short = (link_s[np.isfinite(link_s)] < _EXACT_S).all()
        return bool(
            is_short and (self.costs.curves == 1).all() and (weights.max(axis=1) == 1).all()
        )

    def _stand_in(self, time_s: float, shortest: bool) -> tuple[StaticEngine, float]:
        closed = self.rules.closed(time_s, wet=False)
        return self.static(shortest=shortest, closed=closed), self.rules.unchanged_s(time_s)

    @cached_property
    def _open_arcs(self) -> Arcs:
        return self.scaled(None, frozenset())

    def _new_static(
        self, rain_mm_h: float, shortest: bool, closed: Closed,
        lender: "Router | None", metrics: Memo[Metric] | None,
    ) -> StaticEngine:  # fmt: skip
        factors = None
        if rain_mm_h > 0 or len(self.rules.limits.link):
            factors = self.costs.rain_factors(rain_mm_h)
            factors = self.rules.limited(factors, self.costs.link_s, None, wet=rain_mm_h > 0)
        arcs, base = self.scaled(factors, closed, shortest=shortest), None
        if lender is not None:
            usual = lender._untimed[0]
            base = lender.static(
                shortest=shortest, closed=usual if usual <= closed else frozenset()
            )
        return StaticEngine(self.hierarchy, arcs, self.workspaces, base, metrics)
