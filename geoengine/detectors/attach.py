"""Snapping of detectors to their approach links, by distance and bearing."""

import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats
from geoengine.network.arrays import NONE
from geoengine.network.coverage import why_off_network
from geoengine.network.nearest import Found, links_near, new_found
from geoengine.network.network import Network

ATTACHED = "attached"
_CANDIDATES = 12
_WIDEST_ANGLE_DEG = 60.0
_METRES_PER_DEGREE_OFF = 0.2
_SIDE_M = 1.5  # a site further than this from the centre line shows which side it is on
_FARTHEST_GIVEN_M = 500.0  # from a link that the sites table names
_SHIFT_M, _SHIFT_STEP_M = 400, 8  # the offsets that are tried; old datums lie within them
_FEWEST_SHIFTED, _MOST_SHIFTED = 10, 40  # sites
_ON_ROAD_M, _OFF_ROAD_M = 8.0, 30.0


def attach(sites: pd.DataFrame, network: Network | None, radius_m: float) -> pd.DataFrame:
    """Return link_id, node_id, offset_m, distance_m and attach_status for each site."""
    rows: list[tuple[int | None, float, float, str]]
    given = _given_links(sites, network)
    rows = [(link, np.nan, np.nan, "no network") for link in given]
    if network is not None:
        found = new_found(_CANDIDATES)
        places = sites[["lon", "lat", "bearing_deg"]].to_numpy(np.float64, na_value=np.nan)
        rows = [
            _attach_one(network, place, radius_m, found)
            if link is None
            else _on_link(network, link, place[0], place[1], name)
            for name, link, place in zip(sites["detector_id"], given, places.tolist(), strict=True)
        ]
        snapped = np.array([link is None for link in given], bool)
        away_m = np.array([row[2] for row in rows], np.float64)[snapped]
        if np.sum(away_m < _ON_ROAD_M) < len(away_m) / 2:
            _refuse_offset(network, places[snapped, :2], radius_m)
    table = pd.DataFrame(rows, sites.index, ["link_id", "offset_m", "distance_m", "attach_status"])
    table["link_id"] = table["link_id"].astype("Int64")
    nodes = pd.Series(pd.NA, sites.index, "Int64")
    if network is not None:
        head = network.graph.links.head[table["link_id"].fillna(0).to_numpy(np.int64)]
        labels = np.array(network.node_names) if network.node_names else network.graph.nodes.label
        nodes = pd.Series(pd.array(labels[head]), sites.index).where(table["link_id"].notna())
    table.insert(1, "node_id", nodes)
    return table


def _given_links(sites: pd.DataFrame, network: Network | None) -> list[int | None]:
    if "link_id" not in sites:
        return [None] * len(sites)
    ids = pd.to_numeric(sites["link_id"], errors="coerce").astype(float)
    count = np.inf if network is None else len(network.graph.links.tail)
    if len(bad := sites[sites["link_id"].notna() & ~((ids >= 0) & (ids < count) & (ids % 1 == 0))]):
        name, link = bad["detector_id"].iloc[0], bad["link_id"].iloc[0]
        raise InputError(
            f"sites: the link_id {link} of detector {name} is no link of the network; "
            "to attach by position, rename that column or read it with the columns option link_id="
        )
    return [None if np.isnan(each) else int(each) for each in ids]


def _on_link(
    network: Network, link: int, lon: float, lat: float, name: object
) -> tuple[int, float, float, str]:
    """Put a site on the link that it names: at the nearest point, or with no position midway."""
    length_m = float(network.graph.links.length_m[link])
    if np.isnan(lon + lat):
        return link, length_m / 2, np.nan, ATTACHED
    line, site = _line_m(network, link, np.array([network.wrap_lon(lon), lat])), shapely.Point(0, 0)
    if (away_m := line.distance(site)) > _FARTHEST_GIVEN_M:
        raise InputError(
            f"sites: detector {name} is {away_m:,.0f} m from its link_id {link}, which may be of "
            "another network; to attach by position, rename that column or read it with the "
            "columns option link_id="
        )
    return link, length_m * line.project(site, normalized=True), away_m, ATTACHED


def _line_m(network: Network, link: int, origin: Floats) -> shapely.LineString:
    """Return a link's line in metres east and north of a position."""
    shapes = network.graph.shapes
    points = slice(*shapes.first_point[link : link + 2])
    lonlat = np.column_stack([shapes.lon[points], shapes.lat[points]])
    return shapely.LineString((lonlat - origin) * metres_per_degree(origin[1]))


def _refuse_offset(network: Network, lonlat: Floats, radius_m: float) -> None:
    """Raise if one shift, longer than the radius, puts sites that are off the roads on them."""
    from scipy.spatial import KDTree

    lonlat = np.unique(lonlat[~np.isnan(lonlat).any(1)], axis=0)
    lonlat[:, 0] = network.wrap_lon(lonlat[:, 0])
    west, south, east, north = network.bounds
    lonlat = lonlat[((lonlat >= (west, south)) & (lonlat <= (east, north))).all(1)]
    if len(lonlat) < _FEWEST_SHIFTED:
        return
    steps_m = np.arange(-_SHIFT_M, _SHIFT_M + 1, _SHIFT_STEP_M)
    shifts_m, away_m = np.dstack(np.meshgrid(steps_m, steps_m)).reshape(-1, 2), []
    for site in lonlat[:: -(-len(lonlat) // _MOST_SHIFTED)]:
        reach = (_SHIFT_M + _OFF_ROAD_M) / np.array(metres_per_degree(site[1]))
        near = network.spatial_index.near(np.append(site - reach, site + reach)[None])
        lines = np.array([_line_m(network, link, site) for link in near], object)
        roads = KDTree(shapely.get_coordinates(shapely.segmentize(lines, _SHIFT_STEP_M / 2)))
        away_m.append(roads.query(shifts_m, distance_upper_bound=_OFF_ROAD_M)[0])
    mean_m, length_m = np.minimum(away_m, _OFF_ROAD_M).mean(0), np.hypot(*shifts_m.T)
    best = mean_m.argmin()
    if mean_m[best] < min(_ON_ROAD_M, mean_m[length_m <= radius_m].min() / 2):
        east_m, north_m = shifts_m[best]
        raise InputError(
            f"sites: they fit the roads only when moved {length_m[best]:.0f} m ({east_m} east, "
            f"{north_m} north), as in an old datum; name it with the crs option, such as EPSG:4202 "
            "for AGD66"
        )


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
