"""Snapping of detectors to their approach links, by distance and bearing."""

import numpy as np
import pandas as pd

from geoengine.network.arrays import NONE
from geoengine.network.coverage import why_off_network
from geoengine.network.nearest import Found, links_near, new_found
from geoengine.network.network import Network

ATTACHED = "attached"
_CANDIDATES = 12
_WIDEST_ANGLE_DEG = 60.0
_METRES_PER_DEGREE_OFF = 0.2
_SIDE_M = 1.5  # a site further than this from the centre line shows which side it is on


def attach(sites: pd.DataFrame, network: Network | None, radius_m: float) -> pd.DataFrame:
    """Return link_id, node_id, offset_m, distance_m and attach_status for each site."""
    rows: list[tuple[int | None, float, float, str]]
    rows = [(None, np.nan, np.nan, "no network")] * len(sites)
    if network is not None:
        found = new_found(_CANDIDATES)
        places = sites[["lon", "lat", "bearing_deg"]].to_numpy(np.float64, na_value=np.nan)
        rows = [_attach_one(network, place, radius_m, found) for place in places.tolist()]
    table = pd.DataFrame(rows, sites.index, ["link_id", "offset_m", "distance_m", "attach_status"])
    table["link_id"] = table["link_id"].astype("Int64")
    nodes = pd.Series(pd.NA, sites.index, "Int64")
    if network is not None:
        head = network.graph.links.head[table["link_id"].fillna(0).to_numpy(np.int64)]
        labels = np.array(network.node_names) if network.node_names else network.graph.nodes.label
        nodes = pd.Series(pd.array(labels[head]), sites.index).where(table["link_id"].notna())
    table.insert(1, "node_id", nodes)
    return table


def _attach_one(
    network: Network, place: list[float], radius_m: float, found: Found
) -> tuple[int | None, float, float, str]:
    lon, lat, bearing_deg = place
    if np.isnan(lon + lat):
        return None, np.nan, np.nan, "no coordinates"
    graph, wrapped = network.graph, float(network.wrap_lon(lon))
    count = links_near(graph.tree, graph.shapes, wrapped, lat, radius_m, found)
    if not count:
        return None, np.nan, np.nan, why_off_network(network, lon, lat, radius_m)

    link = found.link[:count]
    offset_m, away_m, near_lon, near_lat, east, north = (each[:count] for each in found[1:7])
    twin, length_m = graph.links.twin[link], graph.links.length_m[link]
    if np.isnan(bearing_deg):
        # Its side of the road tells the direction. On the centre line, it faces the nearer node.
        rightwards = (wrapped - near_lon) * np.cos(np.radians(lat)) * north - (
            lat - near_lat
        ) * east
        by_side = (rightwards > 0) == network.drives_left
        backwards = np.where(away_m > _SIDE_M, by_side, offset_m < length_m / 2) & (twin != NONE)
        best = 0
    else:
        angle_deg = np.abs((np.degrees(np.arctan2(east, north)) - bearing_deg + 180) % 360 - 180)
        backwards = (angle_deg > 90) & (twin != NONE)
        angle_deg = np.where(backwards, 180 - angle_deg, angle_deg)
        if angle_deg.min() > _WIDEST_ANGLE_DEG:
            why = f"no road within {radius_m:g} m runs at its bearing of {bearing_deg:g} degrees"
            return None, np.nan, np.nan, why
        cost_m = away_m + _METRES_PER_DEGREE_OFF * angle_deg
        best = int(np.where(angle_deg > _WIDEST_ANGLE_DEG, np.inf, cost_m).argmin())
    if backwards[best]:
        return int(twin[best]), length_m[best] - offset_m[best], away_m[best], ATTACHED
    return int(link[best]), offset_m[best], away_m[best], ATTACHED
