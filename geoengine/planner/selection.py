"""Choosing links by id, by OSM way, or by the shapes that they touch."""

from typing import Any

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Bools, Ints
from geoengine.network.arrays import NONE
from geoengine.network.network import Network


def select_links(network: Network, given: Any, name: str) -> Bools:
    """Return which links are chosen. Naming a link, a way or an area that has none is an error.

    `given` is None, link ids, a table or dict with ``link_id`` or ``osm_way_id``, or geometry.
    """
    links = network.graph.links
    if given is None:
        return np.zeros(len(links.tail), np.bool_)
    keys = set(given) if isinstance(given, dict) else set(getattr(given, "columns", ()))
    if "link_id" not in keys and "osm_way_id" in keys:
        return _with_ids(links.osm_way_id, given["osm_way_id"], f"{name}: osm_way_id")
    if not keys and getattr(given, "name", None) == "osm_way_id":
        return _with_ids(links.osm_way_id, given, f"{name}: osm_way_id")
    if "link_id" in keys:
        given = given["link_id"]
    elif (shapes := _shapes(given, name)) is not None:
        return _touching(network, shapes, name)
    return _with_ids(np.arange(len(links.tail)), given, f"{name}: link_id")


def _with_ids(known: Ints, given: Any, name: str) -> Bools:
    ids = np.array(list(given) if np.iterable(given) and not isinstance(given, str) else [given])
    if ids.ndim != 1 or ids.dtype.kind not in "iuf":
        raise InputError(f"{name}: expected whole numbers, not {given!r:.60}")
    unknown = ids[~np.isin(ids, known) | (ids == NONE)]
    if len(unknown):
        more = f", nor are {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        raise InputError(f"{name}: {unknown[0]} is not in this network{more}")
    return np.isin(known, ids)


def _shapes(given: Any, name: str) -> list[Any] | None:
    """Return the shapely geometries that were given, in WGS84, or None if they are none."""
    if hasattr(given, "to_crs"):
        if given.crs is None:
            raise InputError(f"{name}: has no CRS; give it one with set_crs")
        return list(given.geometry.to_crs(4326))
    if hasattr(given, "geom_type"):
        return [given]
    if (
        isinstance(given, list | tuple | np.ndarray)
        and len(given)
        and hasattr(given[0], "geom_type")
    ):
        return list(given)
    return None


def _touching(network: Network, shapes: list[Any], name: str) -> Bools:
    import shapely

    def wrapped(lonlat: Any) -> Any:
        return np.column_stack([network.wrap_lon(lonlat[:, 0]), lonlat[:, 1]])

    graph = network.graph
    chosen = np.zeros(len(graph.links.tail) + 1, np.bool_)  # the extra one is for "no twin"
    if not shapes:
        return chosen[:-1]
    areas = shapely.make_valid(shapely.transform(np.array(shapes, object), wrapped))
    west, south, east, north = shapely.total_bounds(areas)
    near = network.spatial_index.touching(areas)
    if not len(near):
        raise InputError(
            f"{name}: touches no road; it spans lon {west:.4f} to {east:.4f}, lat {south:.4f} to "
            "{:.4f}, and the map lon {:.4f} to {:.4f}, lat {:.4f} to {:.4f}".format(
                north, *(network.bounds[index] for index in (0, 2, 1, 3))
            )
        )
    chosen[near] = chosen[graph.links.twin[near]] = True
    return chosen[:-1]
