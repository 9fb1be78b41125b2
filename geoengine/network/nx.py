"""Networks from and to networkx, in the form that OSMnx uses."""

import json
from collections import Counter
from itertools import compress
from typing import Any

import geopandas as gpd
import networkx as nx
import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.network.access import Access
from geoengine.network.arrays import NONE, Graph
from geoengine.network.build import Built, Options, finish
from geoengine.network.layers import as_tags, with_crs
from geoengine.network.lines import links_from_rows
from geoengine.network.ragged import owners
from geoengine.network.restrictions import Ban
from geoengine.network.rules import tags
from geoengine.network.turns import either_way, road_counts
from geoengine.network.ways import NodeBasedGraph
from geoengine.storage import PathLike
from geoengine.tables.report import ReadReport

_SPHERE_ERROR = 1.01  # OSMnx measures on a sphere, so a length this near ours is the same length
_EDGE_NAMES = {
    "link_id": "link_id", "length_m": "length", "speed_kph": "speed_kph", "cost_s": "travel_time",
    "road_class": "highway", "name": "name", "ref": "ref", "osm_way_id": "osmid", "lanes": "lanes",
    "geometry": "geometry",
}  # fmt: skip


def to_networkx(
    arrays: Graph, access: Access, nodes: gpd.GeoDataFrame, links: gpd.GeoDataFrame
) -> nx.MultiDiGraph:
    """Return `Network.to_networkx`."""
    graph = nx.MultiDiGraph(
        crs="epsg:4326",
        simplified=True,
        network_type=access.vehicle.profile.network_type,
        banned_turns=json.dumps(access.banned),
    )
    is_driven = graph.graph["network_type"] == "drive"  # `destination` does not bind the others
    is_open, twin = access.is_open, arrays.links.twin
    is_two_way = (twin != NONE) & is_open[twin]
    nodes = nodes.rename(columns={"lon": "x", "lat": "y"})
    nodes["highway"] = nodes["signal"].map({True: "traffic_signals"})
    nodes["street_count"] = road_counts(
        arrays.nodes, arrays.links, either_way(arrays.links, is_open)
    )
    used = nodes[nodes["street_count"] > 0]
    attributes = _records(used[["x", "y", "street_count", "highway"]])
    graph.add_nodes_from(zip(used.index.tolist(), attributes, strict=True))

    edges = pd.DataFrame(links[list(_EDGE_NAMES)]).rename(columns=_EDGE_NAMES)
    edges["oneway"] = ~is_two_way
    edges["reversed"] = is_two_way & (twin < edges["link_id"])
    edges["osmid"] = edges["osmid"].fillna(edges["link_id"].where(~edges["reversed"], twin))
    edges["lanes"] = (edges["lanes"] * (1 + is_two_way)).astype("string")
    for flag in ("toll", "tunnel", "bridge"):
        edges[flag] = links[flag].map({True: "yes"})
    edges["junction"] = links["roundabout"].map({True: "roundabout"})
    edges["access"] = pd.Series(access.restricted).map(
        {True: "destination" if is_driven else "permit"}
    )
    if "pushed" in links:
        edges["bicycle"] = links["pushed"].map({True: "dismount"})
    tails, heads = _ends_apart_at_barriers(graph, arrays, access, nodes.index)
    rows = zip(tails, heads, _records(edges), strict=True)
    graph.add_edges_from(compress(rows, is_open))
    return graph


def read_graphml(path: PathLike) -> nx.MultiDiGraph:
    """Return the graph in a file that ``osmnx.save_graphml`` wrote."""
    import osmnx

    try:
        return osmnx.load_graphml(str(path))
    except (OSError, SyntaxError, ValueError, LookupError, nx.NetworkXError) as error:
        raise InputError(f"{path}: cannot be read as OSMnx's GraphML: {error}") from error


def build_from_networkx(graph: nx.Graph, options: Options, *, crs: Any) -> Built:
    """Return the graph and facts of a networkx graph."""
    if not isinstance(graph, nx.Graph) or nx.is_empty(graph):
        raise InputError("graph: expected a networkx graph with at least one edge")
    directed = graph if graph.is_directed() else graph.to_directed(as_view=True)
    tails, heads, attributes = zip(*iter(directed.edges(data=True)), strict=True)
    edges = pd.DataFrame(list(attributes), pd.RangeIndex(len(tails)))
    edges["u"], edges["v"] = pd.Series(list(tails)), pd.Series(list(heads))
    drawn = edges["geometry"] if "geometry" in edges else pd.Series(None, edges.index, object)
    edges["straight"] = drawn.isna()
    edges["geometry"] = drawn.astype(object)
    if len(straight := edges.index[edges["straight"]]):
        pairs = [(tails[row], heads[row]) for row in straight.tolist()]
        edges.loc[straight, "geometry"] = _straight_lines(graph, pairs)
    link_id = pd.Series(edges.get("link_id"), edges.index)
    if link_id.dtype.kind not in "if":  # GraphML holds ids as text, and merged edges have lists
        link_id = pd.to_numeric(link_id.astype(str), errors="coerce")
    edges["link_id"] = link_id
    edges = edges.sort_values("link_id", kind="stable")

    skipped: Counter[str] = Counter()
    layer = with_crs(gpd.GeoDataFrame(edges, crs=graph.graph.get("crs")), crs, "graph")
    layer = as_tags(layer, {}, ReadReport.of("graph"), skipped)
    controls = {
        node: tags.read_node(
            {key: value for key, value in data.items() if type(value) is str}, options.network_type
        )._replace(facing=0)
        for node, data in graph.nodes(data=True)
        if "highway" in data or "barrier" in data
    }
    roads, node_names = links_from_rows(layer, options.network_type, "graph", skipped, controls)
    banned = _banned(graph, layer["link_id"].tolist(), skipped)
    built, facts = finish(_with_given_lengths(roads, layer), banned, skipped, options)
    return built, facts | {"node_names": node_names}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row as attributes, leaving out what is missing."""
    records: list[dict[str, Any]] = [{} for _ in range(len(frame))]
    for name, column in frame.items():
        rows = np.flatnonzero(column.notna())
        for row, value in zip(rows.tolist(), column.iloc[rows].tolist(), strict=True):
            records[row][name] = value
    return records


def _ends_apart_at_barriers(
    graph: nx.MultiDiGraph, arrays: Graph, access: Access, node_ids: pd.Index
) -> list[list[Any]]:
    """Return each link's u and v, adding a node for each further side of a barrier."""
    links, ends, is_barrier = arrays.links, [], ~access.constraints().node_open
    sides: dict[Any, dict[int, Any]] = {}
    next_id = int(arrays.nodes.label.max()) + 1
    for end in (links.tail, links.head):
        ends.append(node_ids[end].tolist())
        for link in np.flatnonzero(is_barrier[end] & access.is_open).tolist():
            node, road = ends[-1][link], max(link, int(links.twin[link]))
            known = sides.setdefault(node, {road: node})
            if road not in known:
                known[road], next_id = next_id, next_id + 1
                graph.add_node(known[road], **graph.nodes[node], side_of=node)
            ends[-1][link] = known[road]
    return ends


def _straight_lines(graph: nx.Graph, pairs: list[tuple[Any, Any]]) -> Any:
    try:
        xy = {node: (float(data["x"]), float(data["y"])) for node, data in graph.nodes(data=True)}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"graph: every node needs numbers x and y ({error!r})") from error
    return shapely.linestrings([(xy[tail], xy[head]) for tail, head in pairs])


def _with_given_lengths(roads: NodeBasedGraph, layer: gpd.GeoDataFrame) -> NodeBasedGraph:
    """Stretch each edge that has no geometry to its ``length``, where that is longer."""
    if "length" not in layer:
        return roads
    links, shapes = roads.links, roads.shapes
    stretch = pd.to_numeric(layer["length"], errors="coerce").to_numpy(float) / links.length_m
    stretch = np.where(layer["straight"] & (stretch > _SPHERE_ERROR), stretch, 1.0)
    longer = links._replace(
        length_m=links.length_m * stretch, cost_s=(links.cost_s * stretch).astype(np.float32)
    )
    offset_m = shapes.offset_m * stretch[owners(shapes.first_point)]
    return roads._replace(links=longer, shapes=shapes._replace(offset_m=offset_m))


def _banned(graph: nx.Graph, link_ids: list[float], skipped: Counter[str]) -> list[Ban]:
    """Return the turn restrictions that `to_networkx` stored, where their links still exist."""
    row = {link_id: position for position, link_id in enumerate(link_ids)}
    paths = json.loads(graph.graph.get("banned_turns", "[]"))
    kept = [Ban(tuple(row[link] for link in path)) for path in paths if row.keys() >= set(path)]
    skipped["turn restrictions that fit no drivable path"] += len(paths) - len(kept)
    return kept
