"""Download a place or a box from Nominatim and Overpass, at the servers of OSMnx's settings.

OSMnx's own graphs drop turn restrictions, and its client caches for good and retries without end.
So we send our own requests, and read the reply as an OSM file.
"""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import osmium
import osmnx as ox
import requests
import shapely
from osmnx import _http, _overpass

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.network.build import BuiltFromOsm, Options, build_from_osm
from geoengine.network.osm import scratch_writer
from geoengine.network.osm_features import OVERPASS_FILTERS

_QUERY = (
    '{settings};(way["highway"](poly:"{area}");way["route"~"^(ferry|shuttle_train)$"](poly:"{area}");'
    "{more})->.roads;"
    '(.roads;node(w.roads);rel(bw.roads)["type"~"^restriction"];'
    "({features})->.features;.features;.features >;);out;"
)
_FOR_BIKES_AND_WALKERS = (
    'way["railway"="platform"]', 'way["public_transport"="platform"]', 'way["man_made"="pier"]',
    'way["amenity"="parking"]',
)  # fmt: skip
_SQUARES = 'rel["highway"~"^(pedestrian|footway)$"]'
_MOST_KM2 = 100_000  # 40 of OSMnx's queries to a shared server
_WAITS_S = (5, 15, 30)  # before each further try of a busy server
_FAILURES = (requests.RequestException, LookupError, TypeError, ValueError)


def build_from_place(query: str | list[str], options: Options) -> BuiltFromOsm:
    """Return the graph and facts of the roads in a named place, or in several."""
    try:
        area = shapely.union_all(
            list(map(_boundary, query if isinstance(query, list) else [query]))
        )
    except _FAILURES as error:
        raise InputError(f"place {query!r}: cannot be found: {error}") from error
    return _build_from_area(area, f"place {query!r}", options)


def build_from_bbox(bbox: tuple[float, float, float, float], options: Options) -> BuiltFromOsm:
    """Return the graph and facts of the roads in a box."""
    if len(bbox) != 4 or not (-180 <= bbox[0] < bbox[2] <= 180 and -90 <= bbox[1] < bbox[3] <= 90):
        raise InputError(f"bbox: expected (west, south, east, north) in degrees, not {bbox}")
    return _build_from_area(shapely.box(*bbox), f"bbox {bbox}", options)


def _build_from_area(area: shapely.Geometry, source: str, options: Options) -> BuiltFromOsm:
    area_km2 = area.area * (DEGREE_M / 1000) ** 2 * math.cos(math.radians(area.centroid.y))
    if area_km2 > _MOST_KM2:
        raise InputError(
            f"{source}: covers {area_km2:,.0f} km2, and the limit for a download is {_MOST_KM2:,}; "
            "build from an .osm.pbf extract instead"
        )
    elements: dict[tuple[str, int], dict[str, Any]] = {}
    try:
        for part in _overpass._make_overpass_polygon_coord_strs(area):
            more = () if options.network_type == "drive" else _FOR_BIKES_AND_WALKERS
            features = (*OVERPASS_FILTERS, _SQUARES) if more else OVERPASS_FILTERS
            query = _QUERY.format(
                settings=_overpass._make_overpass_settings(),
                area=part,
                more="".join(f'{each}(poly:"{part}");' for each in more),
                features="".join(f'{each}(poly:"{part}");' for each in features),
            )
            reply = _request("POST", ox.settings.overpass_url, "interpreter", data={"data": query})
            if "error" in reply.get("remark", ""):  # a time-out still answers 200, with a part
                raise ValueError(reply["remark"])
            elements |= {(item["type"], item["id"]): item for item in reply.get("elements", [])}
    except _FAILURES as error:
        raise InputError(f"{source}: cannot be downloaded: {error}") from error

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "area.osm.pbf"
        with scratch_writer(path) as writer:
            for key in sorted(elements):
                _write(writer, elements[key])
        return build_from_osm(path, options, source=source)


def _boundary(place: str | dict[str, str]) -> shapely.Geometry:
    """Return the most important area of that name."""
    time.sleep(1)  # as Nominatim's usage policy asks
    wanted = place if isinstance(place, dict) else {"q": place}
    fixed = {"format": "json", "polygon_geojson": 1, "limit": 50, "key": ox.settings.nominatim_key}
    found = _request("GET", ox.settings.nominatim_url, "search", params=wanted | fixed)
    areas = [each for each in found if each["geojson"]["type"].endswith("Polygon")]
    if not areas:
        raise ValueError(f"Nominatim knows no area called {place!r}")
    return shapely.geometry.shape(
        max(areas, key=lambda each: each.get("importance") or 0)["geojson"]
    )


def _request(method: str, server: str, path: str, **content: Any) -> Any:
    """Return a server's JSON, trying a few times more while it is busy."""
    content |= {"headers": _http._get_http_headers(), "timeout": ox.settings.requests_timeout}
    for wait_s in (*_WAITS_S, None):
        reply = requests.request(
            method, f"{server.rstrip('/')}/{path}", **content, **ox.settings.requests_kwargs
        )
        if reply.status_code not in (429, 504) or wait_s is None:
            break
        time.sleep(wait_s)
    reply.raise_for_status()
    return reply.json()


def _write(writer: osmium.SimpleWriter, item: dict[str, Any]) -> None:
    common = {"id": item["id"], "tags": item.get("tags", {})}
    make = osmium.osm.mutable
    if item["type"] == "node":
        writer.add_node(make.Node(location=(item["lon"], item["lat"]), **common))
    elif item["type"] == "way":
        writer.add_way(make.Way(nodes=item["nodes"], **common))
    else:
        members = [(one["type"][0], one["ref"], one["role"]) for one in item["members"]]
        writer.add_relation(make.Relation(members=members, **common))
