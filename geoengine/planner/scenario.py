"""What-if changes to costs: closed and slowed links, roads to avoid, and one's own speeds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.network import arrays
from geoengine.network.network import Network
from geoengine.planner.places import number
from geoengine.planner.selection import select_links
from geoengine.routing.costs import Costs, scaled_costs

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
    closed, slowed
        Link ids. Avoided links count as closed.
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

    def __str__(self) -> str:
        said = f"{len(self.closed):,} links closed, {len(self.slowed):,} slowed"
        if self.rejected is not None:
            said += (
                f"; {self.speeds_applied:,} speed rows applied, {self.speeds_rejected:,} rejected"
            )
        if self.rejected is not None and self.speeds_rejected:
            said += f" (the first: {_first_reason(self.rejected)})"
        return said


def change_costs(
    network: Network,
    costs: Costs,
    *,
    closed: Any,
    slowed: Any,
    factor: Any,
    avoid: Any,
    speeds: Any,
) -> tuple[Costs, Scenario]:
    """Return the costs under a scenario, and a report. What is closed already stays closed."""
    if (slowed is None) != (factor is None):
        raise InputError(
            "give slowed and slow_factor together, such as slow_factor=2 for twice the time"
        )
    is_closed = select_links(network, closed, "closed") | _avoided(network, avoid)
    is_slowed = select_links(network, slowed, "slowed")
    report: dict[str, Any] = {}
    was_closed = np.isinf(costs.link_s)

    if speeds is not None:
        link, speed_kph, rejected = _read_speeds(network, speeds)
        costs = _with_speeds(network, costs, link, speed_kph)
        applied = len(speeds) - len(rejected)
        report = {"speeds_applied": applied, "speeds_rejected": len(rejected), "rejected": rejected}
    if slowed is not None:
        factors = np.where(is_slowed, number(factor, "slow_factor", 0.01, 1000), 1)
        link_s, turn_s = scaled_costs(network.graph.turns, costs, factors.astype(np.float32))
        costs = costs._replace(link_s=link_s, turn_s=turn_s)
    costs = costs._replace(
        link_s=np.where(is_closed | was_closed, np.float32(np.inf), costs.link_s)
    )
    return frozen(costs), Scenario(np.flatnonzero(is_closed), np.flatnonzero(is_slowed), **report)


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
