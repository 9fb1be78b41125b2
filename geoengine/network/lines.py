"""Make a network from a GIS layer of lines."""

import re
from collections import Counter
from functools import cache
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.jit import Bools, Floats, Ints
from geoengine.network.arrays import NONE
from geoengine.network.build import Built, Options, finish
from geoengine.network.layers import RoadLayerOptions, as_tags, open_layer, texts
from geoengine.network.noding import node_lines
from geoengine.network.ragged import firsts, owners, ranges
from geoengine.network.rules import tags
from geoengine.network.rules.permissions import LISTED
from geoengine.network.rules.values import parse_maxspeed
from geoengine.network.ways import Labels, NodeBasedGraph, Stretches, Ways, make_links, split_ways

# Shapefiles of OSM write T and F for yes and no.
_SPELLINGS = {"true": "yes", "t": "yes", "y": "yes", "false": "no", "f": "no", "n": "no"}
# Columns of `Network.links`, and the tags that they stand for.
_OWN_COLUMNS = {
    "car": "motorcar", "truck": "hgv", "bike": "bicycle", "walk": "foot",
    "max_height_m": "maxheight", "max_width_m": "maxwidth", "max_length_m": "maxlength",
    "max_weight_t": "maxweight",
}  # fmt: skip


def build_from_lines(
    lines: Any, options: Options, read: RoadLayerOptions, *, crs: Any, tolerance_m: float
) -> Built:
    """Return the graph and facts of a layer or its file."""
    if not 0 <= tolerance_m < np.inf:
        raise InputError(f"tolerance_m: must be 0 or more, not {tolerance_m}")
    skipped: Counter[str] = Counter()
    layer, report = open_layer(lines, crs, read)
    layer, source = as_tags(layer, read, report, skipped), report["files"][0]
    if {"u", "v"} <= set(layer.columns):
        roads, node_names = links_from_rows(layer, options.network_type, source, skipped)
    else:
        roads, node_names = (
            _links_from_meetings(layer, options.network_type, tolerance_m, source, skipped),
            None,
        )
    graph, facts = finish(roads, [], skipped, options)
    return graph, facts | {"node_names": node_names, "read": str(report)}


def links_from_rows(
    layer: gpd.GeoDataFrame,
    network_type: str,
    source: str,
    skipped: Counter[str],
    controls: dict[Any, tags.NodeRules] | None = None,
) -> tuple[NodeBasedGraph, list[str] | None]:
    """Return one link for each row, and the nodes' names where they are not integers."""
    lines = np.array(layer.geometry.values)
    several = shapely.get_type_id(lines) == shapely.GeometryType.MULTILINESTRING
    lines[several] = shapely.line_merge(lines[several], directed=True)
    _require(_are_lines(lines), source, "is not one unbroken line")
    _require(layer[["u", "v"]].notna().all(axis=1).to_numpy(), source, "lacks u or v")
    ends, node_ids = pd.factorize(pd.concat([layer["u"], layer["v"]]))
    numbered = pd.api.types.is_numeric_dtype(node_ids) and bool((node_ids % 1 == 0).all())
    labels = np.asarray(node_ids, np.int64) if numbered else np.arange(len(node_ids))
    tail, head = ends.reshape(2, -1)

    first, xy = firsts(shapely.get_num_points(lines)), shapely.get_coordinates(lines)
    backwards = _drawn_backwards(xy[np.append(first[:-1], first[1:] - 1)], tail, head)
    xy = xy[
        ranges(np.where(backwards, first[1:] - 1, first[:-1]), np.diff(first), 1 - 2 * backwards)
    ]
    label = np.full(first[-1], NONE, np.int64)
    label[first[:-1]], label[first[1:] - 1] = labels[tail], labels[head]
    ways = _ways(layer, network_type, first, label, xy, source, skipped)
    label_of = dict(zip(node_ids.tolist(), labels.tolist(), strict=True))
    known = {label_of[node]: value for node, value in (controls or {}).items() if node in label_of}
    twin = _twins(ways, tail, head)
    stretches = Stretches(np.arange(len(lines)), first[:-1], first[1:] - 1, twin)
    roads = make_links(ways._replace(controls=known), stretches)
    return roads, None if numbered else [str(node) for node in node_ids]


def _links_from_meetings(
    layer: gpd.GeoDataFrame,
    network_type: str,
    tolerance_m: float,
    source: str,
    skipped: Counter[str],
) -> NodeBasedGraph:
    blank = layer.geometry.is_empty | layer.geometry.isna()
    skipped["rows with no geometry"] += int(blank.sum())
    _require(blank | layer.geom_type.str.endswith("LineString"), source, "is not a line")
    layer = layer[~blank].explode()
    if layer.empty:
        raise InputError(f"{source}: holds no line for a {network_type} network")
    lines = np.array(layer.geometry.values)
    _to_lonlat(layer, firsts(shapely.get_num_points(lines)), shapely.get_coordinates(lines), source)
    unit_m = DEGREE_M if layer.crs.is_geographic else layer.crs.axis_info[0].unit_conversion_factor
    first, label, xy = node_lines(lines, _levels(layer), tolerance_m / unit_m)
    roads = split_ways(_ways(layer, network_type, first, label, xy, source, skipped), skipped)
    if len(roads.links.tail) == 0:
        raise InputError(f"{source}: holds no line for a {network_type} network")
    return roads._replace(
        nodes=roads.nodes._replace(label=np.arange(len(roads.nodes.lon))),
        shapes=roads.shapes._replace(osm_node_id=np.full(len(roads.shapes.lon), NONE, np.int64)),
    )


def _ways(
    layer: gpd.GeoDataFrame,
    network_type: str,
    first: Ints,
    label: Ints,
    xy: Floats,
    source: str,
    skipped: Counter[str],
) -> Ways:
    rules = _rules(layer, network_type, source)
    skipped.update(note for rule in rules for note in rule.notes)
    way_id = pd.Series(layer.get("osm_way_id", NONE), layer.index)
    if way_id.dtype.kind not in "iuf":
        way_id = pd.to_numeric(pd.Series(texts(layer, "osm_way_id")), errors="coerce")
    labels_of = cache(lambda name, ref: Labels(name or ref, ref))
    labels = list(map(labels_of, texts(layer, "name"), texts(layer, "ref")))
    lon, lat = _to_lonlat(layer, first, xy, source)
    osm_way_id = way_id.fillna(NONE).to_numpy(np.int64)
    return Ways(first, label, lon, lat, rules, labels, osm_way_id, {}, network_type)


def _to_lonlat(layer: gpd.GeoDataFrame, first: Ints, xy: Floats, source: str) -> Floats:
    lon, lat = pyproj.Transformer.from_crs(layer.crs, 4326, always_xy=True).transform(*xy.T)
    bad = np.flatnonzero(~((np.abs(lon) <= 360) & (np.abs(lat) <= 90)))
    if len(bad):
        row, (x, y) = layer.index[owners(first)[bad[0]]], xy[bad[0]]
        raise InputError(f"{source}: row {row}: ({x:g}, {y:g}) is no place in {layer.crs.name}")
    return np.array([lon, lat])


def _rules(layer: gpd.GeoDataFrame, network_type: str, source: str) -> list[tags.WayRules]:
    """Read each row's columns as OSM tags. A row with u and v is kept, in its one direction."""
    directed = {"u", "v"} <= set(layer.columns)
    keys = [
        key
        for key in layer.columns
        if key.startswith(tags.WAY_KEYS[network_type]) and key not in _OWN_COLUMNS
    ]
    keys += [
        key
        for key in ("speed_kph", "restricted", "roundabout", "pushed", *_OWN_COLUMNS)
        if key in layer
    ]
    rows = list(zip(*(texts(layer, key) for key in keys), strict=True)) or [()] * len(layer)
    known = {}
    for values, row in dict(zip(rows[::-1], layer.index[::-1], strict=True)).items():
        given = {key: value.lower() for key, value in zip(keys, values, strict=True) if value}
        try:
            known[values] = _read_row(given, network_type, directed=directed)
        except ValueError as error:
            raise InputError(f"{source}: row {row}: {error}") from error
    return [known[values] for values in rows]


def _read_row(given: dict[str, str], network_type: str, *, directed: bool) -> tags.WayRules:
    row = {key: _SPELLINGS.get(value, value) for key, value in given.items()}
    for column, key in _OWN_COLUMNS.items():
        if column in row:
            row.setdefault(key, row.pop(column))
    if row.pop("restricted", "") == "yes":
        opened = [
            key
            for key in ("motorcar", "taxi", "bus", "hgv", "bicycle", "foot")
            if row.get(key) == "yes"
        ]
        row = {"access": "customers"} | row | dict.fromkeys(opened, "customers")
    if row.pop("pushed", "") == "yes":
        row["bicycle"] = "dismount"
    if row.pop("roundabout", "") == "yes":
        row.setdefault("junction", "roundabout")
    if not tags.is_osm_class(row.get("highway", "")):  # a layer's own classes say nothing of speed
        row = {key: value for key, value in row.items() if key != "highway"}
    if directed or row.get("highway", "ferry") == "ferry":
        row[LISTED] = "yes"
    if directed:
        oneway = "no" if row.get("oneway") == "no" else "yes"
        row = {key: row[key] for key in row if not key.startswith("oneway")} | {"oneway": oneway}
    given_kph = row.pop("speed_kph", None)
    rules = tags.read_way(row, network_type, directed=directed)
    if given_kph is None:
        return rules
    if not (speed_kph := parse_maxspeed(given_kph)):
        raise ValueError(f"speed_kph is {given_kph!r}; expected above 0 and at most 200")
    forward, backward = (
        side._replace(speed_kph=speed_kph) if side.speed_kph else side
        for side in (rules.forward, rules.backward)
    )
    return rules._replace(forward=forward, backward=backward)


def _levels(layer: gpd.GeoDataFrame) -> Ints:
    """Return a number for each line; two cross at grade only if their numbers are equal."""
    level = np.zeros(len(layer), np.int64)
    for column in layer.columns.intersection(["layer", "bridge", "tunnel"]):
        values = [_SPELLINGS.get(text.lower(), text) for text in texts(layer, column)]
        if column == "layer":  # CAD exports use this name for other things
            values = [value if re.fullmatch(r"-?\d", value) else "" for value in values]
        codes, distinct = pd.factorize(pd.Series(values).replace(["no", "0"], ""))
        level = level * len(distinct) + codes
    return level


def _drawn_backwards(xy: Floats, tail: Ints, head: Ints) -> Bools:
    """Find rows drawn from v to u, from their starts and ends: a node lies where most lines end."""
    start, end = pd.factorize(xy[:, 0] + 1j * xy[:, 1])[0].reshape(2, -1)
    claims = np.array([[tail, start], [head, end], [tail, end], [head, start]])
    codes = pd.factorize((claims[:, 0] * len(xy) + claims[:, 1]).ravel())[0]
    votes = np.bincount(codes)[codes].reshape(4, -1)
    return votes[2] + votes[3] > votes[0] + votes[1]


def _twins(ways: Ways, tail: Ints, head: Ints) -> Ints:
    """Pair the rows that run along the same points in opposite directions."""
    first = ways.first_point
    spot = np.rint(ways.lon * 1e7).astype(np.int64) * 2**31 + np.rint(ways.lat * 1e7).astype(int)
    is_loop = tail == head
    rows = pd.DataFrame(
        {
            "low": np.minimum(tail, head),
            "high": np.maximum(tail, head),
            "points": np.add.reduceat(spot, first[:-1]),
            "forward": np.where(is_loop, spot[first[:-1] + 1] < spot[first[1:] - 2], tail < head),
        }
    )
    rows["repeat"] = rows.groupby(list(rows.columns)).cumcount()
    rows = rows.reset_index()
    same = ["low", "high", "points", "repeat"]
    pairs = rows[rows["forward"]].merge(rows[~rows["forward"]], on=same)
    twin = np.full(len(tail), NONE)
    twin[pairs["index_x"]], twin[pairs["index_y"]] = pairs["index_y"], pairs["index_x"]
    return twin


def _are_lines(lines: Any) -> Bools:
    is_line = shapely.get_type_id(lines) == shapely.GeometryType.LINESTRING
    return is_line & ~shapely.is_empty(lines)


def _require(holds: Bools, source: str, fault: str) -> None:
    if not holds.all():
        raise InputError(f"{source}: row {np.argmin(holds)} {fault}")
