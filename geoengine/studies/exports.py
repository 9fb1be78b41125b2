"""A planner's costs in other tools' formats: OSRM segment speeds, GMNS, and a pgRouting table."""

import re
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import shapely

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.network.arrays import NONE, Graph
from geoengine.network.ragged import owners
from geoengine.planner.planner import Planner
from geoengine.routing.costs import Costs, scaled_costs
from geoengine.storage import PathLike, atomic_path
from geoengine.studies.junctions import turn_kinds
from geoengine.studies.planning import context_of
from geoengine.studies.zones import zone_of, zone_points
from geoengine.tables.write import table_format, write_table

_SPAN_S = 1800.0
_FASTEST_KPH = 250
_GMNS_FASTEST_KPH = 200  # its schema's limit
_GMNS_TURNS = {"straight": "thru", "u_turn": "uturn"}
_GMNS_CONFIG = {
    "dataset_name": "geoengine",
    "short_length": "meter",
    "long_length": "kilometer",
    "speed": "kph",
    "crs": "EPSG:4326",
    "geometry_field_format": "WKT",
    "version_number": 0.96,
}
_EDGE_TYPES = {
    "id": "bigint PRIMARY KEY",
    "source": "bigint NOT NULL",
    "target": "bigint NOT NULL",
    "cost": "double precision NOT NULL",
    "reverse_cost": "double precision NOT NULL",
    "time_s": "double precision",
    "length_m": "double precision",
    "name": "text",
    "road_class": "text",
    "osm_way_id": "bigint",
    "geom": "geometry(LineString, 4326)",
}
_COPY_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": ""}


def write_osrm_speeds(
    planner: Planner,
    path: PathLike,
    *,
    depart: str | date | None = None,
    rain_mm_h: float | None = None,
) -> int:
    """Write a file for ``osrm-customize --segment-speed-file``, and return its number of rows.

    A row is two OSM node ids and whole km/h, with 0 on a closed road. The speeds are those of the
    half hour after `depart`, or else typical of the week. They take in the waits at junctions,
    beyond the penalties that OSRM adds itself.
    """
    table_format(path, (".csv",))
    costs, graph = _costs(planner, depart, rain_mm_h), planner.network.graph
    node_id, link = graph.shapes.osm_node_id, owners(graph.shapes.first_point)
    if (node_id == NONE).any():
        raise InputError(
            f"{len(np.unique(link[node_id == NONE])):,} links have points with no OSM node ids; "
            "build the network from the extract that OSRM has, or from OSMnx with simplify=False"
        )
    start = np.flatnonzero(link[:-1] == link[1:])
    speed_kph = 3.6 * graph.links.length_m / np.maximum(_moving_s(graph, costs), 1e-6)
    speed_kph = np.where(np.isinf(costs.link_s), 0, speed_kph.round().clip(1, _FASTEST_KPH))
    rows = pl.DataFrame(
        [node_id[start], node_id[start + 1], speed_kph[link[start]].astype(int)], orient="col"
    )
    with atomic_path(path) as draft:
        rows.write_csv(draft, include_header=False)
    return len(rows)


def write_gmns(
    planner: Planner,
    folder: PathLike,
    *,
    zones: pd.DataFrame | None = None,
    zone_id: str | None = None,
    depart: str | date | None = None,
    rain_mm_h: float | None = None,
) -> int:
    """Write GMNS's node, link, movement and config tables, and return the number of links.

    Lengths are in km. free_speed (km/h) and penalty are true times, and cost_s is what routes are
    found on: each for the half hour after `depart`, or else typical of the week. Closed links and
    banned turns are left out. With `zones`, as for `od_table`, each node has its zone_id, which
    tools for assignment need.
    """
    costs, network = _costs(planner, depart, rain_mm_h), planner.network
    if Path(folder).is_file():
        raise InputError(f"{folder}: is a file; name a folder for the GMNS tables")
    is_open, nodes = np.isfinite(costs.link_s), network.nodes
    links, cost_s = network.links[is_open], costs.link_s[is_open].astype(np.float64)
    true = _true_costs(planner, costs)
    speed_kph = 3.6 * links["length_m"] / np.maximum(true.link_s[is_open], 1e-6)
    tables: dict[str, Any] = {
        "node": {
            "node_id": nodes["node_id"],
            "x_coord": nodes["lon"],
            "y_coord": nodes["lat"],
            "ctrl_type": nodes["signal"].map({True: "signal"}),
        },
        "link": {
            "link_id": links["link_id"],
            "name": links["name"],
            "from_node_id": links["u"],
            "to_node_id": links["v"],
            "directed": True,
            "geometry": links.geometry.to_wkt(rounding_precision=7),
            "dir_flag": 1,
            "length": links["length_m"] / 1000,
            "facility_type": links["road_class"],
            "free_speed": speed_kph.clip(upper=_GMNS_FASTEST_KPH),
            "lanes": links["lanes"],
            "cost_s": cost_s,
            "osm_way_id": links["osm_way_id"],
        },
        "movement": _movements(planner, costs, true),
        "config": [_GMNS_CONFIG | {"id_type": "string" if network.node_names else "integer"}],
    }
    if zones is not None:
        row = zone_of(zones, network, nodes["lon"].to_numpy(), nodes["lat"].to_numpy())
        ids = zone_points(zones, zone_id).index.to_series().convert_dtypes().array
        tables["node"]["zone_id"] = ids.take(row, allow_fill=True)
        tables["zone"] = {"zone_id": ids, "boundary": zones.geometry.to_crs(4326).to_wkt().array}
    elif zone_id is not None:
        raise InputError("zone_id: names a column of the zones, so give the zones too")
    for name, columns in tables.items():
        write_table(pd.DataFrame(columns), Path(folder, f"{name}.csv"))
    return len(links)


def write_pgrouting(
    planner: Planner,
    path: PathLike,
    *,
    table: str = "edges",
    depart: str | date | None = None,
    rain_mm_h: float | None = None,
) -> int:
    """Write a .sql file with which psql makes an edge `table`, and return its number of rows.

    A row is one open link: id, source, target, cost in seconds, a reverse_cost of -1, and the true
    time_s. It has no turns. The costs are as for `write_gmns`. Loading fails if the table exists.
    """
    table_format(path, (".sql",))
    if not re.fullmatch(r"([a-z_][a-z0-9_]*\.)?[a-z_][a-z0-9_]*", str(table)):
        raise InputError(
            f"table: expected a lower-case name such as roads.edges, not {table!r:.60}"
        )
    costs, network = _costs(planner, depart, rain_mm_h), planner.network
    is_open, graph = np.isfinite(costs.link_s), network.graph
    links = network.links[is_open]
    rows = pl.from_pandas(links[["length_m", "name", "road_class", "osm_way_id"]]).with_columns(
        pl.col("name").cast(pl.String).str.replace_many(_COPY_ESCAPES),
        id=np.flatnonzero(is_open),
        source=graph.nodes.label[graph.links.tail[is_open]],
        target=graph.nodes.label[graph.links.head[is_open]],
        cost=costs.link_s[is_open].astype(np.float64),
        reverse_cost=-1,
        time_s=_true_costs(planner, costs).link_s[is_open].astype(np.float64),
        geom=pl.Series(
            shapely.to_wkb(
                shapely.set_srid(links.geometry.to_numpy(), 4326), hex=True, include_srid=True
            ).tolist(),
            dtype=pl.String,
        ),
    )
    name = ".".join(f'"{part}"' for part in table.split("."))
    columns = ",\n".join(f"    {column} {kind}" for column, kind in _EDGE_TYPES.items())
    data = rows.select(*_EDGE_TYPES).write_csv(
        include_header=False, separator="\t", null_value="\\N", quote_style="never"
    )
    indexes = "".join(
        f"CREATE INDEX ON {name} {on};\n" for on in ("(source)", "(target)", "USING gist (geom)")
    )
    script = (
        "\\set ON_ERROR_STOP on\nSET client_encoding = 'UTF8';\nBEGIN;\n"
        f"CREATE TABLE {name} (\n{columns}\n);\n"
        f"COPY {name} FROM stdin;\n{data}\\.\n{indexes}COMMIT;\n"
    )
    with atomic_path(path) as draft:
        draft.write_bytes(script.encode())
    return len(rows)


def _costs(planner: Planner, depart: str | date | None, rain_mm_h: float | None) -> Costs:
    context = context_of(planner)
    return context.mean_costs(context.query(depart, rain_mm_h=rain_mm_h), _SPAN_S)


def _true_costs(planner: Planner, costs: Costs) -> Costs:
    """Return `costs` without the drivers' likes: the true times, at the same hour and rain."""
    typical, is_open = planner.costs.link_s, np.isfinite(costs.link_s)
    factors = np.divide(costs.link_s, typical, np.ones_like(typical), where=is_open & (typical > 0))
    link_s, turn_s = scaled_costs(planner.network.graph.turns, planner.driving_costs, factors)
    return costs._replace(link_s=link_s, turn_s=turn_s)


def _movements(planner: Planner, costs: Costs, true: Costs) -> pd.DataFrame:
    """Return the turns that may follow each link, wherever the route came from."""
    network, access = planner.network, planner.context.access
    turns, count = access.turns, len(costs.link_s)
    turn_s = costs.turn_s[access.base_turn]
    inbound = owners(turns.first_turn[: count + 1])
    turn = np.arange(len(inbound))
    outbound = turns.state_link[turns.to_state[turn]]
    table = pd.DataFrame(
        {
            "node_id": network.links["v"].array[inbound],
            "ib_link_id": inbound,
            "ob_link_id": outbound,
            "type": pd.Series(turn_kinds(turns.angle_deg[turn])).replace(_GMNS_TURNS),
            "penalty": true.turn_s[access.base_turn[turn]].astype(np.float64),
            "cost_s": turn_s[turn].astype(np.float64),
        }
    )
    is_open = np.isfinite(costs.link_s[inbound] + costs.link_s[outbound] + turn_s[turn])
    return table[is_open].reset_index(drop=True).reset_index(names="mvmt_id")


def _moving_s(graph: Graph, costs: Costs) -> Floats:
    """Return each link's time, with what going straight on from it costs beyond the tagged turn."""
    turns, count = graph.turns, len(costs.link_s)
    link = owners(turns.first_turn[: count + 1])
    straightest = np.lexsort((np.abs(turns.angle_deg[: len(link)]), link))
    straightest = straightest[np.diff(link, prepend=-1) > 0]
    wait_s = np.zeros(count)
    wait_s[link[straightest]] = costs.turn_s[straightest] - turns.cost_s[straightest]
    return np.maximum(costs.link_s + wait_s, costs.link_s / 2)
