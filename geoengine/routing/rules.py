"""Timed rules laid on the arcs of an edge-based graph, and over the slots of some days."""

from typing import Any, NamedTuple

import numpy as np

from geoengine.conditions.rain import Rainfall
from geoengine.conditions.slots import DAY_S, SLOT_S, slot_starts
from geoengine.conditions.timed import Locality, in_force
from geoengine.jit import Bools, Floats, Ints, frozen, read_only
from geoengine.network.access import Access
from geoengine.network.arrays import NONE, Links, Turns
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.local_access import SearchGraph
from geoengine.network.ragged import firsts, owners
from geoengine.network.reach import link_reach
from geoengine.routing.driving import GATED, LIMITED, SLOT_MINUTES, Timetable
from geoengine.routing.memo import Memo
from geoengine.routing.weights import NEVER, TICKS_PER_S, Arcs

Closed = frozenset[int]  # the schedules of the closures and turn bans that are in force

_DAYS_KEPT = 32
_IDS, _REALS = np.zeros(0, np.int32), np.zeros(0, np.float32)
_FLAGS = np.zeros(0, np.bool_)
NO_TIMETABLE = frozen(
    Timetable(
        np.zeros(0, np.uint8), np.zeros((2, 0), np.int32), _IDS, _IDS, _REALS, _REALS, _FLAGS,
        np.zeros((2, 0, 0), np.uint8), np.zeros((0, 0), np.bool_),
    )
)  # fmt: skip


class SpeedLimits(NamedTuple):
    """Timed speed limits and slowdowns as costs, sorted by link."""

    link: Ints = _IDS
    schedule: Ints = _IDS
    scale: Floats = _REALS  # on the link's cost
    least_s: Floats = _REALS  # that the link then takes
    is_last: Bools = _FLAGS  # whether, when in force, it overrides the link's later rows

    def take(self, rows: Ints | Bools) -> "SpeedLimits":
        """Return the chosen rows."""
        return SpeedLimits._make(column[rows] for column in self)


def speed_limits(links: Links, access: Access, link_s: Floats, *, is_learned: bool) -> SpeedLimits:
    """Return a vehicle's timed limits.

    Tagged costs follow the limit up and down. Learned ones are only held to it.
    """
    timed, link = access.timed, access.timed.limit_link
    metres, scale = 3.6 * links.length_m[link], np.ones(len(link))
    if not is_learned:
        tagged_s = (
            links.cost_s[link] + metres / timed.limit_speed_kph - metres / links.speed_kph[link]
        )
        scale = np.maximum(tagged_s, metres / access.max_speed_kph[link]) / link_s[link]
    is_last = np.ones(len(link), np.bool_)
    limits = SpeedLimits(link, timed.limit_schedule, scale, metres / timed.limit_kph, is_last)
    return limits.take(np.argsort(link, kind="stable"))


class RuleIndex:
    """One vehicle's timed rules, as searches and snapping need them. Threads may share it.

    Attributes
    ----------
    graph
        The edge-based graph that they lie on.
    closures
        The schedules that close a link or ban a turn.
    gates
        By gate: the schedules any of which shuts it. The first are the schedules themselves.
    """

    def __init__(self, graph: SearchGraph, limits: SpeedLimits, place: Locality) -> None:
        self.graph, self.limits, self._place = graph, limits, place
        self.timed = timed = graph.timed
        self._hierarchy = frozen(graph.hierarchy)
        self.gates = [frozenset([row]) for row in range(len(timed.schedules))]
        self.closures = np.union1d(timed.closed_schedule, timed.banned_schedule)
        self._without_time = [
            frozenset(row for row, each in enumerate(timed.schedules) if each.without_time(wet=wet))
            for wet in (False, True)
        ]
        self._untimed = [each.intersection(self.closures.tolist()) for each in self._without_time]
        self._minutes: Memo[Ints] = Memo(_DAYS_KEPT)
        self._gate, self._gated = NO_TIMETABLE.gate, (_IDS, _IDS)
        self._timetable = self._lay_on_arcs(graph.turns) if self else NO_TIMETABLE

    def __reduce__(self) -> tuple[Any, ...]:
        return RuleIndex, (self.graph, self.limits, self._place)

    def __bool__(self) -> bool:
        return bool(len(self.closures) or len(self.limits.link))

    def closed(self, time_s: float | None, *, wet: bool) -> Closed:
        """Return what is closed at a moment, or in a question with no time."""
        if time_s is None or not len(self.closures):
            return self._untimed[wet]
        return frozenset(self.closures[self._in_force(self.closures, time_s, wet)].tolist())

    def unchanged_s(self, time_s: float) -> float:
        """Return for how long, when dry, the same roads stay closed and no speed limit applies."""
        limits = np.unique(self.limits.schedule)
        if self._without_time[0].intersection(limits.tolist()):
            return 0.0
        minutes, slot, minute = self._around(time_s)
        if minutes[0, limits, slot].any():
            return 0.0
        bits = minutes[0, np.append(self.closures, limits), slot:, None] >> np.arange(SLOT_MINUTES)
        holds = (bits & 1).reshape(len(bits), -1)[:, minute:]
        now = np.append(holds[: len(self.closures), 0], np.zeros(len(limits)))
        changes = np.append((holds != now[:, None]).any(axis=0), True)
        # A limit goes by the middle of its slot.
        return 60.0 * (int(changes.argmax()) - SLOT_MINUTES * bool(len(limits))) - time_s % 60

    def closed_links(self, closed: Closed) -> Ints:
        """Return the links that may not be entered."""
        return self.timed.closed_link[np.isin(self.timed.closed_schedule, list(closed))]

    def gates_along(self, ranks: Ints) -> Ints:
        """Return the gate by which a path enters each of its states, or NONE."""
        gates, hierarchy = np.full(len(ranks), NONE), self._hierarchy
        for row in np.flatnonzero(self._timetable.has_rule[hierarchy.link[ranks[:-1]]] & GATED):
            arcs = slice(*hierarchy.first_turn[LEAVING, ranks[row] : ranks[row] + 2])
            gates[row + 1] = self._gate[LEAVING, arcs][
                hierarchy.other[LEAVING, arcs] == ranks[row + 1]
            ][0]
        return gates

    def closing(self, arcs: Arcs, closed: Closed) -> Arcs:
        """Return arcs without those whose gates are shut."""
        if not closed:
            return arcs
        weight = arcs.weight.copy()
        weight[self._shut(closed)] = NEVER
        return frozen(arcs._replace(weight=weight))

    def reach(self, is_open: Bools, closed: Closed) -> Ints:
        """Return `link_reach` while some rules are in force."""
        hierarchy, is_open = self._hierarchy, is_open.copy()
        is_open[self.closed_links(closed)] = False
        other = hierarchy.other.copy()
        for side, arc in enumerate(self._shut(closed)[1].reshape(2, -1)):  # each becomes a loop
            other[side, arc] = np.searchsorted(hierarchy.first_turn[side], arc, "right") - 1
        return link_reach(frozen(hierarchy._replace(other=other)), is_open)

    def limited(
        self, factors: Floats, link_s: Floats, time_s: float | None, *, wet: bool
    ) -> Floats:
        """Return links' factors under the speed limits of a moment, or of no time."""
        limits = self.limits.take(self._in_force(self.limits.schedule, time_s, wet))
        factors = factors.copy()
        while len(limits.link):
            link, row = np.unique(limits.link, return_index=True)
            least = limits.least_s[row] / link_s[link]
            factors[link] = np.maximum(factors[link] * limits.scale[row], least)
            is_left = ~np.isin(limits.link, link[limits.is_last[row]])
            is_left[row] = False
            limits = limits.take(is_left)
        return factors

    def timetable(self, day: int, rain: Rainfall) -> Timetable:
        """Return the rules over the `slot_starts` of a UTC day."""
        if not self:
            return NO_TIMETABLE
        minutes = self._minutes.get(day, self._new_minutes, day)
        return self._timetable._replace(minutes=minutes, is_wet=read_only(rain.mm_h > 0))

    def _in_force(self, rows: Ints, time_s: float | None, wet: bool) -> Bools:
        if time_s is None:
            return np.array([row in self._without_time[wet] for row in rows.tolist()], np.bool_)
        minutes, slot, minute = self._around(time_s)
        return minutes[int(wet), :, slot].take(rows) & 1 << minute > 0

    def _around(self, time_s: float) -> tuple[Ints, int, int]:
        """Return `Timetable.minutes` around a moment, its slot there, and its minute of that."""
        day, minute = int(time_s // DAY_S), int(time_s % DAY_S // 60)
        minutes = self._minutes.get(day, self._new_minutes, day)
        slot = (minutes.shape[2] - DAY_S // SLOT_S) // 2 + minute // SLOT_MINUTES
        return minutes, slot, minute % SLOT_MINUTES

    def _new_minutes(self, day: int) -> Ints:
        """Return `Timetable.minutes`. The day is in the middle of its slots."""
        time_s = slot_starts(day * DAY_S, day * DAY_S)[:, None] + np.arange(0, SLOT_S, 60)
        minutes = np.zeros((2, len(self.gates), len(time_s)), np.uint8)
        for row, schedule in enumerate(self.timed.schedules):
            for wet in range(1 + any(each.wet is not None for each in schedule.clauses)):
                holds = in_force(schedule, self._place, time_s.ravel(), wet=bool(wet))
                minutes[wet:, row] = holds.reshape(time_s.shape) @ (1 << np.arange(SLOT_MINUTES))
        for row in range(len(self.timed.schedules), len(self.gates)):
            minutes[:, row] = np.bitwise_or.reduce(minutes[:, list(self.gates[row])], axis=1)
        return read_only(minutes)

    def _shut(self, closed: Closed) -> tuple[Ints, Ints]:
        """Return the sides and the arcs whose gates are shut: first LEAVING, then ENTERING."""
        side, arc = self._gated
        is_shut = np.array([not closed.isdisjoint(gate) for gate in self.gates], np.bool_)
        chosen = is_shut[self._gate[side, arc]]
        return side[chosen], arc[chosen]

    def _lay_on_arcs(self, turns: Turns) -> Timetable:
        timed, hierarchy, links = self.timed, self._hierarchy, len(turns.first_copy) - 1
        by_turn, onto = (
            np.full(len(turns.to_state), NONE, np.int32),
            turns.state_link[turns.to_state],
        )
        near = np.flatnonzero(np.isin(onto, timed.closed_link, kind="table"))
        known = {gate: row for row, gate in enumerate(self.gates)}
        for schedule in self.closures.tolist():
            entering = near[np.isin(onto[near], self.closed_links(frozenset([schedule])))]
            turn = np.append(entering, timed.banned_turn[timed.banned_schedule == schedule])
            before = by_turn[turn]
            for old in np.unique(before).tolist():
                gate = frozenset([schedule]).union(() if old == NONE else self.gates[old])
                by_turn[turn[before == old]] = known.setdefault(gate, len(known))
            self.gates = list(known)

        # The arcs of a rank keep the order of their turns, on both sides.
        turn = np.flatnonzero(by_turn != NONE)
        state = owners(turns.first_turn)[turn]
        source, target = hierarchy.rank[state], hierarchy.rank[turns.to_state[turn]]
        leaving = hierarchy.first_turn[LEAVING, source] + turn - turns.first_turn[state]
        entering = hierarchy.first_turn[ENTERING, target]
        while (is_other := hierarchy.other[ENTERING, entering] != source).any():
            entering = entering + is_other
        self._gated = np.repeat([LEAVING, ENTERING], len(turn)), np.append(leaving, entering)
        self._gate = np.full(hierarchy.other.shape, NONE, np.int32)
        self._gate[self._gated] = np.tile(by_turn[turn], 2)

        has_rule, limits = np.zeros(links, np.uint8), self.limits
        has_rule[turns.state_link[state]] = GATED
        has_rule[limits.link] |= LIMITED
        return frozen(
            NO_TIMETABLE._replace(
                has_rule=has_rule,
                gate=self._gate,
                first_limit=firsts(np.bincount(limits.link, minlength=links)).astype(np.int32),
                limit_row=limits.schedule.astype(np.int32),
                limit_scale=limits.scale.astype(np.float32),
                limit_is_last=limits.is_last,
                limit_ticks=(limits.least_s * TICKS_PER_S).astype(np.float32),
            )
        )
