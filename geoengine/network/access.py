"""One vehicle's view of a network: the links open to it, its edge-based graph and its CCH."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from geoengine.conditions.timed import Schedule, TimedRules
from geoengine.jit import Bools, Floats, Ints, frozen, read_only
from geoengine.network.arrays import NONE, Graph, Hierarchy, TurnOrigins, Turns
from geoengine.network.hierarchy import build_hierarchy
from geoengine.network.local_access import SearchGraph, with_local_access
from geoengine.network.ragged import owners, ranges
from geoengine.network.rules.permissions import Permission, When, node_permission, way_permission
from geoengine.network.rules.speeds import PostedLimits, speed_limits
from geoengine.network.rules.values import SIDES
from geoengine.network.rules.vehicles import Vehicle

if TYPE_CHECKING:
    from geoengine.network.edge_based import Constraints


class Access:
    """What `Network.access` returns. Each part is worked out when it is first read.

    Link ids, and the turn ids that costs go by, are the network's own, whatever the vehicle.

    Parameters
    ----------
    default
        The access of the network's default vehicle, or None if this is it.
    """

    def __init__(
        self,
        graph: Graph,
        tag_sets: Sequence[Mapping[str, str]],
        vehicle: Vehicle,
        default: Access | None = None,
    ) -> None:
        self.vehicle = vehicle
        self._graph, self._tag_sets, self._default = graph, tag_sets, default

    @cached_property
    def is_open(self) -> Bools:
        """By link: whether the vehicle may use it at some time."""
        return self._by_link([each.is_open for each in self._ways])

    @cached_property
    def restricted(self) -> Bools:
        """By link: whether it is open only to trips that start or end there."""
        return self._by_link([each.is_open and each.is_local for each in self._ways])

    @cached_property
    def max_speed_kph(self) -> Floats:
        """By link: its top speed, or the limit for its kind; infinite where it has none."""
        limits = np.array([each.own_kph for each in self._speed_limits], np.float32)
        return read_only(np.minimum(limits, self.vehicle.top_speed_kph or np.inf)[self._way])

    @cached_property
    def banned(self) -> list[tuple[int, ...]]:
        """The sequences of links that it may never drive."""
        return sorted(self._bans[0])

    @property
    def turns(self) -> Turns:
        """Its edge-based graph, which holds every turn that is legal at some time."""
        return self._legal[0]

    @property
    def base_turn(self) -> Ints:
        """By turn of `turns`: the same turn in the network's ``graph.turns``."""
        return self._legal[1].base_turn

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The CCH of `turns`. Its turn ids are those of the network's ``graph.turns``."""
        default, links = self._default, self._graph.links
        if default is not None and self.turns is default.turns:
            return default.hierarchy
        order = None
        if default is not None and not (self.is_open & ~default.is_open).any():
            order = default.hierarchy.rank[: len(links.tail)]
        return build_hierarchy(links, self.turns, self.is_open, order, self.base_turn)

    @cached_property
    def search_graph(self) -> SearchGraph:
        """`turns`, `hierarchy` and `timed`, with further states for local access by the clock."""
        graph = SearchGraph(self.turns, self.base_turn, self.hierarchy, self.timed)
        return with_local_access(self._graph.links, graph, self.is_open)

    @cached_property
    def unreadable(self) -> Bools:
        """By link: whether it has a condition that is not understood, or leads on from one."""
        rules, links, bans = self._graph.rules, self._graph.links, self._graph.bans
        own = zip(self._ways, self._speed_limits, strict=True)
        marked = self._by_link([way.unreadable or speed.unreadable for way, speed in own]).copy()
        at_point = np.array([each.unreadable for each in self._points])
        marked |= at_point[rules.node][links.tail]
        marked[bans.link[bans.first_link[1:] - 1][at_point[rules.ban]]] = True
        return read_only(marked)

    @cached_property
    def timed(self) -> TimedRules:
        """Its rules that hold only at times."""
        rules, links, schedules = self._graph.rules, self._graph.links, _Schedules()
        way = np.where(self.is_open, self._way, NONE)
        leaving = np.where(self.is_open, rules.node[links.tail], NONE)
        closed = schedules.rows(way, [each.closed for each in self._ways])
        local = np.hstack([
            schedules.rows(way, [() if each.is_local else each.local for each in self._ways]),
            schedules.rows(leaving, [() if each.is_local else each.local for each in self._points]),
        ])  # fmt: skip

        turns, origins = self._legal
        at_points = [each.closed for each in self._points]
        left, onto = turns.state_link[owners(turns.first_turn)], turns.state_link[turns.to_state]
        through = np.where(links.twin[left] == onto, NONE, rules.node[links.head[left]])
        signed = schedules.rows(rules.ban[origins.timed_ban], at_points)
        signed[0] = origins.timed_turn[signed[0]]
        banned = np.hstack([schedules.rows(through, at_points), signed])

        limits = [limit for each in self._speed_limits for limit in each.timed]
        limit_link, row = _expanded(way, [len(each.timed) for each in self._speed_limits])
        limit_schedule = schedules.ids(limit.schedule for limit in limits)[row]
        speeds = np.array([limit[1:] for limit in limits], np.float32).reshape(-1, 2)[row]
        timed = TimedRules(
            schedules=tuple(schedules.known),
            closed_link=closed[0],
            closed_schedule=closed[1],
            banned_turn=banned[0],
            banned_schedule=banned[1],
            limit_link=limit_link,
            limit_schedule=limit_schedule,
            limit_kph=speeds[:, 0],
            limit_speed_kph=speeds[:, 1],
            local_link=local[0],
            local_schedule=local[1],
            unreadable_link=np.flatnonzero(self.unreadable).astype(np.int32),
        )
        return frozen(timed)

    def constraints(self) -> Constraints:
        """Return what its edge-based graph is built from."""
        from geoengine.network.edge_based import Constraints

        node = self._graph.rules.node
        return Constraints(
            self.is_open,
            self.restricted,
            self._by_link([_is_timed(each) for each in self._ways]),
            np.array([each.is_open for each in self._points])[node],
            np.array([each.is_local for each in self._points])[node],
            np.array([_is_timed(each) for each in self._points])[node],
            *self._bans,
        )

    @cached_property
    def _legal(self) -> tuple[Turns, TurnOrigins]:
        default = self._default
        if default is None or (self._ways == default._ways and self._points == default._points):
            return self._graph.legal, self._graph.origins

        from geoengine.network.edge_based import legal_turns

        return legal_turns(self._graph, self.constraints())

    @cached_property
    def _way(self) -> Ints:
        """By link: its row in `_ways` and `_speed_limits`."""
        return 2 * self._graph.rules.way + self._graph.rules.backward

    @cached_property
    def _way_tags(self) -> list[tuple[Mapping[str, str], str]]:
        """The tags and the direction of each row. One that no link has is left untagged."""
        used = np.bincount(self._way, minlength=2 * len(self._tag_sets)).tolist()
        return [
            (self._tag_sets[row // 2] if count else {}, SIDES[row % 2])
            for row, count in enumerate(used)
        ]

    @cached_property
    def _ways(self) -> list[Permission]:
        return [way_permission(*each, self.vehicle) for each in self._way_tags]

    @cached_property
    def _speed_limits(self) -> list[PostedLimits]:
        return [speed_limits(*each, self.vehicle) for each in self._way_tags]

    @cached_property
    def _points(self) -> list[Permission]:
        """By tag set: what it allows at a node or a turn."""
        rules, found = self._graph.rules, [Permission()] * len(self._tag_sets)
        for row in np.union1d(rules.node[rules.node > 0], rules.ban).tolist():
            found[row] = node_permission(self._tag_sets[row], self.vehicle)
        return found

    @cached_property
    def _bans(self) -> tuple[set[tuple[int, ...]], dict[tuple[int, ...], list[int]]]:
        """The sequences that are always banned, and the ids of the bans that are timed."""
        bans, rules = self._graph.bans, self._graph.rules
        # A sign that sends traffic into a road closed to it is a mistake in the map.
        is_usable = self.is_open | (self._default or self).is_open
        binds = (rules.instead == NONE) | is_usable[rules.instead]
        first, links, is_shut = (
            bans.first_link.tolist(),
            bans.link.tolist(),
            ~self.is_open[bans.link],
        )
        binds &= np.bincount(owners(bans.first_link), is_shut, len(binds)) == 0
        always, timed = set(), defaultdict(list)
        for ban in np.flatnonzero(binds).tolist():
            path, permission = (
                tuple(links[first[ban] : first[ban + 1]]),
                self._points[rules.ban[ban]],
            )
            if not permission.is_open or permission.is_local:
                always.add(path)
            elif permission.closed:
                timed[path].append(ban)
        return always, dict(timed)

    def _by_link(self, values: list[bool]) -> Bools:
        return read_only(np.array(values)[self._way])


class _Schedules:
    """Numbers the distinct schedules."""

    def __init__(self) -> None:
        self.known: dict[Schedule, int] = {}

    def ids(self, schedules: Iterable[Schedule]) -> Ints:
        known = self.known
        return np.array([known.setdefault(each, len(known)) for each in schedules], np.int32)

    def rows(self, rule: Ints, rules: list[tuple[When, ...]]) -> Ints:
        """Return, as two rows, each item with each schedule of its `rule`, which may be NONE."""
        timed = [[each for each in whens if isinstance(each, Schedule)] for whens in rules]
        item, row = _expanded(rule, [len(whens) for whens in timed])
        return np.stack([item, self.ids(each for whens in timed for each in whens)[row]])


def _expanded(rule: Ints, sizes: list[int]) -> tuple[Ints, Ints]:
    """Return each item once for each entry of its rule, and that entry among those of all rules."""
    size = np.array([*sizes, 0], np.int32)  # the last is for NONE
    item = np.flatnonzero(size[rule]).astype(np.int32)
    counts = size[rule[item]]
    return item.repeat(counts), ranges((np.cumsum(size) - size)[rule[item]], counts)


def _is_timed(permission: Permission) -> bool:
    return any(isinstance(each, Schedule) for each in (*permission.closed, *permission.local))
