"""A planner's speeds as the segment-speed file that OSRM loads."""

from typing import Any

import numpy as np
import polars as pl

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.network.arrays import NONE, Graph
from geoengine.network.ragged import owners
from geoengine.planner.planner import Planner
from geoengine.routing.costs import Costs
from geoengine.storage import PathLike, atomic_path
from geoengine.studies.planning import context_of
from geoengine.tables.write import table_format

_HELD_S = 1800.0
_FASTEST_KPH = 250


def write_osrm_speeds(
    planner: Planner, path: PathLike, *, depart: Any = None, rain_mm_h: float | None = None
) -> int:
    """Write a file for ``osrm-customize --segment-speed-file``, and return its number of rows.

    A row is two OSM node ids and whole km/h, with 0 on a closed road. The speeds are those of the
    half hour after `depart`, or else typical of the week. They take in the waits at junctions,
    beyond the penalties that OSRM adds itself.
    """
    context = context_of(planner)
    table_format(path, (".csv",))
    graph = context.network.graph
    node_id, link = graph.shapes.osm_node_id, owners(graph.shapes.first_point)
    start = np.flatnonzero((link[:-1] == link[1:]) & (node_id[:-1] != NONE) & (node_id[1:] != NONE))
    if not len(start):
        raise InputError("the network has no OSM node ids; build it from the extract that OSRM has")
    costs = context.mean_costs(context.query(depart, None, rain_mm_h, None, False), _HELD_S)
    speed_kph = 3.6 * graph.links.length_m / np.maximum(_moving_s(graph, costs), 1e-6)
    speed_kph = np.where(np.isinf(costs.link_s), 0, speed_kph.round().clip(1, _FASTEST_KPH))
    rows = pl.DataFrame(
        {
            "from": node_id[start],
            "to": node_id[start + 1],
            "kph": speed_kph[link[start]].astype(int),
        }
    )
    with atomic_path(path) as draft:
        rows.write_csv(draft, include_header=False)
    return len(rows)


def _moving_s(graph: Graph, costs: Costs) -> Floats:
    """Return each link's time, with what going straight on from it costs beyond the tagged turn."""
    turns, count = graph.turns, len(costs.link_s)
    link = owners(turns.first_turn[: count + 1])
    straightest = np.lexsort((np.abs(turns.angle_deg[: len(link)]), link))
    straightest = straightest[np.diff(link, prepend=-1) > 0]
    wait_s = np.zeros(count)
    wait_s[link[straightest]] = costs.turn_s[straightest] - turns.cost_s[straightest]
    return np.maximum(costs.link_s + wait_s, costs.link_s / 2)
