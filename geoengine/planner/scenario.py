"""What-if changes: links closed, slowed or closed to through traffic, and one's own speeds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.conditions.timed import Schedule, during
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.network import arrays
from geoengine.network.local_access import ALWAYS, with_local_access
from geoengine.network.network import Network
from geoengine.network.reach import link_reach
from geoengine.planner.context import Learned, PlannerContext
from geoengine.planner.places import number
from geoengine.planner.selection import select_links
from geoengine.planner.snapped import Snapper
from geoengine.routing.costs import Costs, scaled_costs
from geoengine.routing.router import Router
from geoengine.routing.rules import RuleIndex, SpeedLimits
from geoengine.routing.snapping import snap_index

if TYPE_CHECKING:
    import pandas as pd

_AVOIDED_CLASSES = {"motorway": ("motorway", "motorway_link"), "ferry": ("ferry",), "toll": ()}
_PLURALS = {"motorways": "motorway", "ferries": "ferry", "tolls": "toll"}
_SLOWEST_KPH, _FASTEST_KPH = 0.1, 300.0
_SPEED_KEYS = (["link_id"], ["u", "v"], ["osm_way_id"])


@dataclass(frozen=True)
class Scenario:
    """What one call of `Planner.with_scenario` changed.

    Attributes
    ----------
    closed, slowed, no_through
        Link ids. Avoided links count as closed.
    hours
        When they apply; None is always.
    speeds_applied, speeds_rejected
        Numbers of rows of the speed table.
    rejected
        The rows rejected, with a ``reason``; None where no table was given.
    """

    closed: Ints
    slowed: Ints
    speeds_applied: int = 0
    speeds_rejected: int = 0
    rejected: pd.DataFrame | None = field(default=None, repr=False)
    no_through: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    hours: str | None = None

    def __str__(self) -> str:
        said = f"{len(self.closed):,} links closed, {len(self.slowed):,} slowed"
        if len(self.no_through):
            said += f", {len(self.no_through):,} closed to through traffic"
        if self.hours is not None:
            said += f" at {self.hours}"
        if self.rejected is not None:
            said += (
                f"; {self.speeds_applied:,} speed rows applied, {self.speeds_rejected:,} rejected"
            )
        if self.rejected is not None and self.speeds_rejected:
            said += f" (the first: {_first_reason(self.rejected)})"
        return said


class Changes(NamedTuple):
    """A scenario's options, checked. They hold for any vehicle."""

    closed: Ints
    no_through: Ints
    slowed: Ints
    slow_factor: float
    speed_link: Ints
    speed_kph: Floats
    schedule: Schedule | None  # of all but the speeds; None is always


def read_scenario(
    network: Network, *, closed: Any, no_through: Any, slowed: Any, slow_factor: float | None,
    avoid: Any, speeds: Any, hours: str | None,
) -> tuple[Changes, Scenario]:  # fmt: skip
    """Return what a scenario changes, and a report."""
    if (slowed is None) != (slow_factor is None):
        raise InputError(
            "give slowed and slow_factor together, such as slow_factor=2 for twice the time"
        )
    chosen = (
        np.flatnonzero(select_links(network, closed, "closed") | _avoided(network, avoid)),
        np.flatnonzero(select_links(network, no_through, "no_through")),
        np.flatnonzero(select_links(network, slowed, "slowed")),
    )
    if hours is not None and speeds is not None:
        raise InputError(
            "hours: speeds hold at every hour, so give them in a scenario of their own"
        )
    if hours is not None and closed is None and no_through is None and slowed is None and not avoid:
        raise InputError("hours: goes with closed, no_through, avoid or slowed")
    scenario = Scenario(chosen[0], chosen[2], no_through=chosen[1], hours=hours)
    link: Ints = np.zeros(0, np.int64)
    speed_kph: Floats = np.zeros(0)
    if speeds is not None:
        link, speed_kph, rejected = _read_speeds(network, speeds)
        applied = len(speeds) - len(rejected)
        scenario = replace(
            scenario, speeds_applied=applied, speeds_rejected=len(rejected), rejected=rejected
        )
    factor = 1.0 if slow_factor is None else number(slow_factor, "slow_factor", 0.01, 1000)
    schedule = None if hours is None else during(hours, "hours")
    return Changes(*chosen, factor, link, speed_kph, schedule), scenario


def changed(context: PlannerContext, changes: Changes) -> PlannerContext:
    """Return a context under a scenario. What is closed already stays closed."""
    network, old = context.network, context.router
    costs, snapper = _changed_costs(network, old.costs, changes), context.open_roads
    rules, is_open = _changed_rules(context, changes), np.isfinite(costs.link_s)
    if len(changes.no_through):
        index = snap_index(network.graph, rules.graph.turns, rules.graph.hierarchy)
        snapper = Snapper(network, context.access, index, snapper.defaults)
    if (is_open != (snapper.roads.reach > 0)).any():
        snapper = snapper.with_reach(link_reach(rules.graph.hierarchy, is_open))
    is_slower = changes.slow_factor >= 1 and not len(changes.speed_link)
    router = Router(
        network.graph, costs, rules, old if is_slower and not len(changes.no_through) else None
    )
    trips = context.learned.trips
    if trips is not None and (len(changes.no_through) or len(changes.speed_link)):
        link_s = 3.6 * network.graph.links.length_m[changes.speed_link] / changes.speed_kph
        trips = trips.changed(rules.graph.hierarchy, changes.speed_link, link_s)
    learned = Learned(trips, partial(_changed_driving_costs, network, context.learned, changes))
    return PlannerContext(snapper, router, context.model, context.recent, learned)


def _changed_driving_costs(network: Network, learned: Learned, changes: Changes) -> Costs:
    return frozen(_changed_costs(network, learned.driving_costs, changes))


def _changed_costs(network: Network, costs: Costs, changes: Changes) -> Costs:
    if changes.schedule is not None:
        return costs
    is_closed = np.isinf(costs.link_s)
    is_closed[changes.closed] = True
    if len(changes.speed_link):
        costs = _with_speeds(network, costs, changes.speed_link, changes.speed_kph)
    if len(changes.slowed):
        factors = np.ones(len(is_closed), np.float32)
        factors[changes.slowed] = changes.slow_factor
        link_s, turn_s = scaled_costs(network.graph.turns, costs, factors)
        costs = costs._replace(link_s=link_s, turn_s=turn_s)
    return costs._replace(link_s=np.where(is_closed, np.float32(np.inf), costs.link_s))


def _changed_rules(context: PlannerContext, changes: Changes) -> RuleIndex:
    rules, network = context.router.rules, context.network
    timed, limits = rules.timed, rules.limits
    if changes.schedule is None and not len(changes.no_through) and not len(changes.speed_link):
        return rules
    row = ALWAYS if changes.schedule is None else len(timed.schedules)
    limits = limits.take(~np.isin(limits.link, changes.speed_link))
    if changes.schedule is not None:
        timed = timed._replace(
            schedules=(*timed.schedules, changes.schedule),
            closed_link=np.append(timed.closed_link, changes.closed),
            closed_schedule=np.append(timed.closed_schedule, np.full(len(changes.closed), row)),
        )
        slow = np.broadcast_arrays(changes.slowed, row, changes.slow_factor, 0.0, False)
        limits = SpeedLimits._make(map(np.append, slow, limits))
        limits = limits.take(np.argsort(limits.link, kind="stable"))
    zone = changes.no_through
    timed = timed._replace(local_link=zone, local_schedule=np.full(len(zone), row))
    graph = rules.graph._replace(timed=timed)
    return RuleIndex(
        with_local_access(network.graph.links, graph, context.access.is_open), limits, network
    )


def _avoided(network: Network, avoid: Any) -> Bools:
    links = network.graph.links
    avoided = np.zeros(len(links.tail), np.bool_)
    listed = avoid if np.iterable(avoid) and not isinstance(avoid, str) else [avoid]
    for given in () if avoid is None else listed:
        kind = _PLURALS.get(str(given), str(given))
        if kind not in _AVOIDED_CLASSES:
            raise InputError(f"avoid: expected toll, motorway or ferry, not {given!r}")
        avoided |= links.flags & arrays.TOLL * (kind == "toll") > 0
        for name in _AVOIDED_CLASSES[kind]:
            avoided |= links.road_class == arrays.ROAD_CLASSES.index(name)
    return avoided


def _with_speeds(network: Network, costs: Costs, link: Ints, speed_kph: Floats) -> Costs:
    """Give links speeds that hold at every hour, by moving their weight to a flat curve."""
    link_s = costs.link_s.copy()
    link_s[link] = network.graph.links.length_m[link] / (speed_kph / 3.6)
    costs = costs.with_flat_curve()
    weights = costs.weights.copy()
    weights[link] = 0
    weights[link, -1] = 1
    return costs._replace(link_s=link_s, weights=weights)


def _read_speeds(network: Network, speeds: Any) -> tuple[Ints, Floats, pd.DataFrame]:
    """Return the links that a table names, their speeds, and the rows that cannot be used."""
    import pandas as pd

    columns = set(getattr(speeds, "columns", ()))
    keys = next((keys for keys in _SPEED_KEYS if set(keys) <= columns), None)
    if keys is None or "speed_kph" not in columns:
        raise InputError(
            "speeds: needs a table with speed_kph, and link_id, u and v, or osm_way_id"
        )
    table = pd.DataFrame(speeds if hasattr(speeds, "iloc") else speeds.to_pandas())
    speed_kph = pd.to_numeric(table["speed_kph"], errors="coerce").to_numpy(float, na_value=np.nan)
    is_possible = (speed_kph >= _SLOWEST_KPH) & (speed_kph <= _FASTEST_KPH)

    # Number the distinct keys of the links and of the rows together.
    links, nodes = network.graph.links, network.graph.nodes
    known = {"link_id": np.arange(len(links.tail)), "osm_way_id": links.osm_way_id}
    known |= {"u": nodes.label[links.tail], "v": nodes.label[links.head]}
    key, is_named = np.zeros(len(links.tail) + len(table), np.int64), np.ones(len(table), np.bool_)
    for column in keys:
        ids = _ids(table[column], network.node_names if column in "uv" else None)
        is_named &= ids.notna().to_numpy() & (
            column in "uv" or (ids >= 0).to_numpy(bool, na_value=False)
        )
        codes, distinct = pd.factorize(
            np.append(known[column], ids.to_numpy(np.int64, na_value=-1))
        )
        key = key * len(distinct) + codes
    link_key, row_key = np.split(pd.factorize(key)[0], [len(links.tail)])

    is_known = is_named & (row_key <= link_key.max())
    usable = np.flatnonzero(is_known & is_possible)
    row_of_key = np.full(link_key.max() + 1, -1)
    np.maximum.at(row_of_key, row_key[usable], usable)
    reason = np.full(len(table), "", object)
    reason[usable[row_of_key[row_key[usable]] != usable]] = "a later row names the same road"
    reason[~is_possible] = f"speed_kph is not from {_SLOWEST_KPH:g} to {_FASTEST_KPH:g}"
    reason[~is_known] = f"no link has this {' and '.join(keys)}"
    rejected = table.assign(reason=reason)[reason != ""]
    if not len(usable):
        why = f"; the first: {_first_reason(rejected)}" if len(table) else ""
        raise InputError(f"speeds: none of the {len(table):,} rows applies{why}")
    link = np.flatnonzero(row_of_key[link_key] >= 0)
    return link, speed_kph[row_of_key[link_key[link]]], rejected


def _ids(given: pd.Series, node_names: list[str] | None) -> pd.Series:
    """Return a column as whole numbers, with a blank for whatever is not one."""
    import pandas as pd

    if node_names is not None:
        given = given.astype("str").map({name: label for label, name in enumerate(node_names)})
    numbers = pd.to_numeric(given, errors="coerce")
    if numbers.dtype.kind == "f":
        numbers = numbers.where((numbers % 1 == 0) & (numbers.abs() < 2**62))
    return numbers.astype("Int64")


def _first_reason(rejected: pd.DataFrame) -> str:
    return f"row {rejected.index[0]}: {rejected['reason'].iloc[0]}"
