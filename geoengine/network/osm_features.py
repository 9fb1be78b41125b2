"""Read an OSM file's addresses, named places, water and parks into a gazetteer.

As with the roads, osmium filters the file and writes OPL, whose lines are split here.
"""

import re
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np
import osmium
import shapely

from geoengine.jit import Floats, Ints
from geoengine.network.gazetteer import Gazetteer
from geoengine.network.osm import read_opl, unescape
from geoengine.network.osm_xml import deleted_objects
from geoengine.network.polygons import area_within, sea

Bounds = tuple[float, float, float, float]

# Keys that make a named object a place. The first that it has gives its kind.
_PLACE_KEYS = (
    "place", "aeroway", "railway", "amenity", "tourism", "shop", "leisure", "office", "historic",
    "building",
)  # fmt: skip
_ONLY_KINDS = {"railway": ("station", "halt"), "aeroway": ("aerodrome", "terminal")}
_WATER = (("natural", "water"), ("waterway", "riverbank"), ("waterway", "dock"))
_PARK = (("leisure", "park"), ("landuse", "forest"), ("natural", "wood"))
_RIVERS = ("river", "canal")
_TAG = re.compile(
    r"[T,](addr:(?:housenumber|street|place|postcode|city)|name(?::en)?|natural|waterway|landuse"
    rf"|tunnel|{'|'.join(_PLACE_KEYS)})=([^,]*)"
)
_POINT = re.compile(r"x(-?[\d.]+)y(-?[\d.]+)")
_MEMBER_WAY = re.compile(r"[M,]w(\d+)@")
_SIMPLIFY_DEG = 2e-5  # about 2 m
_MARGIN_DEG = 0.02  # of water and parks around the roads

# The same objects, as statements of an Overpass query.
OVERPASS_FILTERS = (
    'nw["addr:housenumber"]',
    f'nw["name"][~"^({"|".join(_PLACE_KEYS)})$"~"."]',
    'way["natural"="coastline"]',
    f'way["waterway"~"^({"|".join(_RIVERS)})$"]',
    *(f'wr["{key}"="{value}"]' for key, value in (*_WATER, *_PARK)),
)


def read_gazetteer(path: Path, bounds: Bounds) -> Gazetteer:
    """Return the gazetteer of a file whose roads lie within `bounds`."""
    features = _Features(bounds)
    deleted = set() if path.suffix.lower() == ".pbf" else deleted_objects(path)
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    keep, kinds = osmium.filter, osmium.osm
    wanted = keep.KeyFilter("addr:housenumber", "natural", "waterway", "landuse", *_PLACE_KEYS)

    for key, text, lon, lat in read_opl(path, kinds.NODE, locations, wanted):
        if key not in deleted and (tags := _tags(text)):
            features.add_point(tags, f"{lon}{lat}")
    relations = [
        (_tags(text), _MEMBER_WAY.findall(members))
        for key, text, members in read_opl(path, kinds.RELATION, wanted)
        if key not in deleted and "type=multipolygon" in text
    ]
    for key, text, nodes in read_opl(path, kinds.WAY, wanted, locations):
        if key not in deleted and (tags := _tags(text)):
            features.add_ways(tags, [nodes])
    if members := {int(way) for _, ways in relations for way in ways}:
        found = read_opl(path, kinds.WAY, keep.IdFilter(members), locations)
        nodes_of = {key[1:]: nodes for key, _, nodes in found}
        for tags, ways in relations:
            features.add_ways(tags, [nodes_of[way] for way in ways if way in nodes_of])
    return features.gazetteer()


def _tags(text: str) -> dict[str, str]:
    """Return the tags that matter here, still escaped."""
    return dict(_TAG.findall(text))


def _kind(tags: dict[str, str]) -> str | None:
    for key in _PLACE_KEYS:
        value = tags.get(key)
        if value and value in _ONLY_KINDS.get(key, (value,)):
            return key if value == "yes" or key == "building" else value
    return None


class _Features:
    """A gazetteer in the making."""

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._text_id: defaultdict[str, int] = defaultdict(lambda: len(self._text_id), {"": 0})
        self._address, self._address_lonlat = array("i"), array("d")
        self._place, self._place_lonlat = array("i"), array("d")
        self._coast: list[shapely.Geometry] = []
        self._water: list[shapely.Geometry] = []
        self._parks: list[shapely.Geometry] = []

    def add_point(self, tags: dict[str, str], nodes: str) -> None:
        """Note any address and name of an object, at the middle of its nodes."""
        street = tags.get("addr:street") or tags.get("addr:place")
        number = street and tags.get("addr:housenumber")
        kind = "name" in tags and _kind(tags)
        if not (number or kind) or not (points := _POINT.findall(nodes)):
            return
        lonlat = [
            (min(map(float, axis)) + max(map(float, axis))) / 2
            for axis in zip(*points, strict=True)
        ]
        text_id = self._text_id
        if street and number:
            fields = street, number, tags.get("addr:postcode", ""), tags.get("addr:city", "")
            self._address.extend([text_id[each] for each in fields])
            self._address_lonlat.extend(lonlat)
        if kind:
            for name in dict.fromkeys((tags["name"], tags.get("name:en", tags["name"]))):
                self._place.extend((text_id[name], text_id[kind]))
                self._place_lonlat.extend(lonlat)

    def add_ways(self, tags: dict[str, str], ways: list[str]) -> None:
        """Note a way, or the ways of a multipolygon."""
        self.add_point(tags, "".join(ways))
        if tags.get("natural") == "coastline":
            self._coast += self._lines(ways)
        elif tags.get("waterway") in _RIVERS and tags.get("tunnel", "no") == "no":
            self._water += self._lines(ways)
        elif not tags.items().isdisjoint(_WATER):
            self._water.append(area_within(self._lines(ways)))
        elif not tags.items().isdisjoint(_PARK):
            self._parks.append(area_within(self._lines(ways)))

    def gazetteer(self) -> Gazetteer:
        """Return the arrays."""
        texts = "\0".join(unescape(text).replace("\0", "") for text in self._text_id)
        return Gazetteer(
            np.frombuffer(texts.encode(errors="replace"), np.uint8),
            np.array(self._address, np.int32).reshape(-1, 4),
            self._wrapped(np.array(self._address_lonlat).reshape(-1, 2)),
            np.array(self._place, np.int32).reshape(-1, 2),
            self._wrapped(np.array(self._place_lonlat).reshape(-1, 2)),
            self._packed([sea(self._coast, self._bounds), *self._water]),
            self._packed(self._parks),
        )

    def _lines(self, ways: list[str]) -> list[shapely.Geometry]:
        found = (np.array(_POINT.findall(nodes), np.float64) for nodes in ways)
        return [shapely.linestrings(self._wrapped(each)) for each in found if len(each) > 1]

    def _wrapped(self, lonlat: Floats) -> Floats:
        """Count longitudes on past 180, as a network across that meridian does."""
        west, _, east, _ = self._bounds
        lonlat[:, 0] += 360.0 * (lonlat[:, 0] < (west + east) / 2 - 180)
        return lonlat

    def _packed(self, shapes: list[shapely.Geometry]) -> Ints:
        frame = shapely.box(*self._bounds).buffer(_MARGIN_DEG, join_style="mitre")
        near = shapely.intersection(np.array(shapes, object), frame)
        parts = shapely.simplify(shapely.get_parts(near), _SIMPLIFY_DEG)
        parts = parts[shapely.length(parts) > 0]
        return np.frombuffer(shapely.GeometryCollection(parts.tolist()).wkb, np.uint8)
