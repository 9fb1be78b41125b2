"""A network's arrays as the tables that users see."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geoengine.network import arrays
from geoengine.network.access import Access
from geoengine.network.arrays import Graph, Turns
from geoengine.network.ragged import owners
from geoengine.network.rules.permissions import least_limit
from geoengine.network.turns import road_counts

LINK_FLAGS = {
    "toll": arrays.TOLL,
    "roundabout": arrays.ROUNDABOUT,
    "restricted": arrays.RESTRICTED,
    "tunnel": arrays.TUNNEL,
    "bridge": arrays.BRIDGE,
    "signal": arrays.SIGNAL,
}
_LIMIT_COLUMNS = {
    "max_height_m": "height", "max_width_m": "width", "max_length_m": "length",
    "max_weight_t": "weight",
}  # fmt: skip


def links_frame(graph: Graph, facts: dict[str, Any], accesses: list[Access]) -> gpd.GeoDataFrame:
    """Return `Network.links`, given the access of each kind of vehicle, the default first."""
    links, shapes, is_open = graph.links, graph.shapes, accesses[0].is_open
    node_id = _node_ids(graph, facts.get("node_names"))
    texts = pd.array([*facts["names"], None], "str")
    tag_sets, tags = facts["tag_sets"], graph.rules.way
    by_type: dict[str, Any] = {}
    if facts["network_type"] == "drive":
        for name, measure in _LIMIT_COLUMNS.items():
            by_type[name] = np.array([least_limit(each, measure) for each in tag_sets])[tags]
    elif facts["network_type"] == "bike":
        by_type["pushed"] = links.flags & arrays.PUSHED > 0
    columns = {
        "link_id": np.arange(len(links.tail)),
        "u": node_id[links.tail],
        "v": node_id[links.head],
        "length_m": links.length_m,
        "speed_kph": links.speed_kph.astype(np.float64).round(4),
        "cost_s": links.cost_s.astype(np.float64),
        "road_class": pd.array(arrays.ROAD_CLASSES, "str").take(links.road_class),
        "name": texts.take(links.name),
        "ref": texts.take(graph.signs.ref),
        "osm_way_id": pd.arrays.IntegerArray(links.osm_way_id, links.osm_way_id == arrays.NONE),
        "oneway": (links.twin == arrays.NONE) | (is_open & ~is_open[links.twin]),
        "lanes": pd.arrays.IntegerArray(links.lanes, links.lanes == 0),
        **{name: links.flags & bit > 0 for name, bit in LINK_FLAGS.items()},
        **{access.vehicle.kind: access.is_open for access in accesses},
        **by_type,
        "conditional": pd.array([_conditions(each) for each in tag_sets], "str").take(tags),
        "unreadable": np.any([access.unreadable for access in accesses], axis=0),
        "component": graph.turns.component,
    }
    lines = shapely.linestrings(shapes.lon, shapes.lat, indices=owners(shapes.first_point))
    return gpd.GeoDataFrame(columns, geometry=lines, crs=4326)


def nodes_frame(graph: Graph, node_names: list[str] | None) -> gpd.GeoDataFrame:
    """Return `Network.nodes`."""
    nodes, node_id = graph.nodes, _node_ids(graph, node_names)
    columns = {
        "node_id": node_id,
        "lon": nodes.lon,
        "lat": nodes.lat,
        "street_count": road_counts(nodes, graph.links),
        "signal": nodes.control & arrays.SIGNALS > 0,
        "barrier": nodes.control & arrays.BARRIER > 0,
    }
    points = shapely.points(nodes.lon, nodes.lat)
    return gpd.GeoDataFrame(columns, geometry=points, index=node_id, crs=4326)


def turns_frame(turns: Turns) -> pd.DataFrame:
    """Return `Network.turns`."""
    from_state = owners(turns.first_turn)
    return pd.DataFrame(
        {
            "from_link": turns.state_link[from_state],
            "to_link": turns.state_link[turns.to_state],
            "angle_deg": turns.angle_deg,
            "cost_s": turns.cost_s.astype(np.float64),
            "from_state": from_state,
            "to_state": turns.to_state,
        }
    )


def _conditions(tags: dict[str, str]) -> str | None:
    found = [f"{key}={value}" for key, value in tags.items() if key.endswith(":conditional")]
    return " | ".join(found) or None


def _node_ids(graph: Graph, node_names: list[str] | None) -> NDArray[Any]:
    label = graph.nodes.label
    return label if node_names is None else np.array(node_names, object)[label]
