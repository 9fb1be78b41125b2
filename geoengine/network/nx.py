"""Networks from and to networkx, in the form that OSMnx uses."""

import json
from collections import Counter
from typing import Any

import geopandas as gpd
import networkx as nx
import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.network import tags
from geoengine.network.arrays import NONE, Graph
from geoengine.network.build import Built, finish
from geoengine.network.lines import links_from_rows, standard_layer
from geoengine.network.ragged import owners
from geoengine.network.restrictions import LinkSequence
from geoengine.network.ways import NodeBasedGraph

_SPHERE_ERROR = 1.01  # OSMnx measures on a sphere, so a length this near ours is the same length


def to_networkx(arrays: Graph, nodes: gpd.GeoDataFrame, links: gpd.GeoDataFrame) -> nx.MultiDiGraph:
    """Return `Network.to_networkx`."""
    bans = arrays.bans
    banned = [path.tolist() for path in np.split(bans.link, bans.first_link[1:])[:-1]]
    graph = nx.MultiDiGraph(crs="epsg:4326", simplified=True, banned_turns=json.dumps(banned))
    nodes = nodes.rename(columns={"lon": "x", "lat": "y"})
    nodes["highway"] = nodes["signal"].map({True: "traffic_signals"})
    attributes = _records(nodes[["x", "y", "street_count", "highway"]])
    graph.add_nodes_from(zip(nodes.index.tolist(), attributes, strict=True))

    edges = pd.DataFrame(links).rename(
        columns={"osm_way_id": "osmid", "road_class": "highway", "length_m": "length"}
    )
    twin = arrays.links.twin
    edges["reversed"] = (twin != NONE) & (twin < edges["link_id"])
    edges["osmid"] = edges["osmid"].fillna(edges["link_id"].where(~edges["reversed"], twin))
    edges["lanes"] = (edges["lanes"] * np.where(edges["oneway"], 1, 2)).astype("string")
    edges["travel_time"] = edges["cost_s"]
    for flag in ("toll", "tunnel", "bridge"):
        edges[flag] = edges[flag].map({True: "yes"})
    edges["junction"] = edges["roundabout"].map({True: "roundabout"})
    edges["access"] = edges["restricted"].map({True: "destination"})
    own = ["u", "v", "cost_s", "roundabout", "restricted", "signal", "component"]
    tails, heads = _ends_apart_at_barriers(graph, arrays, nodes)
    graph.add_edges_from(zip(tails, heads, _records(edges.drop(columns=own)), strict=True))
    return graph


def build_from_networkx(graph: nx.Graph, *, crs: Any, timezone: str | None) -> Built:
    """Return the graph and facts of a networkx graph."""
    if not isinstance(graph, nx.Graph) or nx.is_empty(graph):
        raise InputError("graph: expected a networkx graph with at least one edge")
    directed = graph if graph.is_directed() else graph.to_directed(as_view=True)
    edges = pd.DataFrame([data | {"u": 0, "v": 0} for *_, data in directed.edges(data=True)])
    pairs = list(iter(directed.edges()))  # the view would first count them, in a pass of its own
    edges["u"], edges["v"] = (pd.Series(list(ends)) for ends in zip(*pairs, strict=True))
    drawn = edges["geometry"] if "geometry" in edges else pd.Series(None, edges.index, object)
    edges["straight"] = drawn.isna()
    edges["geometry"] = drawn.where(drawn.notna(), _straight_lines(graph, pairs))
    # GraphML holds ids as text, and merged edges have lists of them.
    link_id = pd.Series(edges.get("link_id"), edges.index).astype(str)
    edges["link_id"] = pd.to_numeric(link_id, errors="coerce")
    edges = edges.sort_values("link_id", kind="stable")

    skipped: Counter[str] = Counter()
    layer = standard_layer(gpd.GeoDataFrame(edges, crs=graph.graph.get("crs")), crs, "graph")
    controls = {
        node: (
            tags.read_node({key: value for key, value in data.items() if type(value) is str})[0],
            0,
        )
        for node, data in graph.nodes(data=True)
        if "highway" in data or "barrier" in data
    }
    roads, node_names = links_from_rows(layer, "graph", skipped, controls)
    banned = _banned(graph, layer["link_id"].tolist(), skipped)
    built, facts = finish(_with_given_lengths(roads, layer), banned, skipped, timezone)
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
    graph: nx.MultiDiGraph, arrays: Graph, nodes: gpd.GeoDataFrame
) -> list[list[Any]]:
    """Return each link's u and v, adding a node for each further side of a barrier."""
    links = arrays.links
    ends, is_barrier = [], nodes["barrier"].to_numpy()
    sides: dict[Any, dict[int, Any]] = {}
    next_id = int(arrays.nodes.label.max()) + 1
    for end in (links.tail, links.head):
        ends.append(nodes.index[end].tolist())
        for link in np.flatnonzero(is_barrier[end]).tolist():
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


def _banned(graph: nx.Graph, link_ids: list[float], skipped: Counter[str]) -> list[LinkSequence]:
    """Return the turn restrictions that `to_networkx` stored, where their links still exist."""
    row = {link_id: position for position, link_id in enumerate(link_ids)}
    paths = json.loads(graph.graph.get("banned_turns", "[]"))
    kept = [tuple(row[link] for link in path) for path in paths if row.keys() >= set(path)]
    skipped["turn restrictions that fit no drivable path"] += len(paths) - len(kept)
    return kept
