"""Parts of links as GeoDataFrames. Only reading a result's table imports this."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geoengine.jit import Floats, Ints
from geoengine.network import arrays
from geoengine.network.geometry import path_points
from geoengine.network.network import Network
from geoengine.network.ragged import owners


def link_parts(
    network: Network, link: Ints, start_share: Floats, end_share: Floats, columns: dict[str, Any]
) -> gpd.GeoDataFrame:
    """Return a row for each part of a link: what the link is, `columns`, and the part's line."""
    links, nodes, link = network.graph.links, network.graph.nodes, link.astype(np.int32)
    start_m, end_m = start_share * links.length_m[link], end_share * links.length_m[link]
    first, lonlat = path_points(
        network.graph.shapes, np.arange(len(link) + 1), link, start_m, end_m
    )
    lines = shapely.linestrings(lonlat, indices=owners(first)) if len(link) else []
    u, v, way = nodes.label[links.tail[link]], nodes.label[links.head[link]], links.osm_way_id[link]
    if network.node_names is not None:
        u, v = (np.array([network.node_names[x] for x in ends], object) for ends in (u, v))
    names = [None if each < 0 else network.names[each] for each in links.name[link].tolist()]
    facts = {
        "link_id": link.astype(np.int64),
        "u": u,
        "v": v,
        "name": pd.array(names, "str"),
        "road_class": pd.array(arrays.ROAD_CLASSES, "str").take(links.road_class[link]),
        "osm_way_id": pd.arrays.IntegerArray(way, way == arrays.NONE),
        "offset_m": start_m,
        "distance_m": end_m - start_m,
        "share": end_share - start_share,
    }
    return gpd.GeoDataFrame(facts | columns, geometry=lines, crs=4326)


def local_times(times_s: Floats, network: Network) -> pd.DatetimeIndex:
    """Return seconds since 1970 in the network's zone, to the microsecond. NaN gives NaT."""
    micros = np.rint(np.asarray(times_s) * 1e6).astype("timedelta64[us]") + np.datetime64(0, "us")
    return pd.DatetimeIndex(micros, tz="UTC").tz_convert(network.timezone)
