"""Say why a position is off the network."""

from geoengine.network.nearest import links_near, new_found
from geoengine.network.network import Network


def has_road_near(network: Network, lon: float, lat: float, radius_m: float) -> bool:
    """Return whether any road passes within the radius of a position."""
    if not (abs(lat) <= 90 and abs(lon) <= 360):
        return False
    graph, lon = network.graph, float(network.wrap_lon(lon))
    return links_near(graph.tree, graph.shapes, lon, float(lat), float(radius_m), new_found(1)) > 0


def why_off_network(network: Network, lon: float, lat: float, radius_m: float) -> str:
    """Return the reason to give for a position with no road within the radius."""
    reason = f"({lon:.6g}, {lat:.6g}) is more than {radius_m:g} m from any road"
    if has_road_near(network, lat, lon, radius_m):
        return f"{reason}; it fits the map with longitude and latitude swapped (give lon, lat)"
    west, south, east, north = network.bounds
    return f"{reason}; the map covers lon {west:.4f} to {east:.4f}, lat {south:.4f} to {north:.4f}"
