"""Small maps and traces for tests, drawn in metres east and north of one spot in Helsinki."""

import tempfile
from itertools import pairwise
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import pyproj

import geoengine as ge

ORIGIN = (24.94, 60.17)
START = pd.Timestamp("2024-09-02 08:00", tz="Europe/Helsinki")
_PLANE = pyproj.Proj(proj="aeqd", lon_0=ORIGIN[0], lat_0=ORIGIN[1], ellps="WGS84")


def lonlat(x, y):
    return _PLANE(x, y, inverse=True)


def metres(lon, lat):
    return _PLANE(lon, lat)


def osm_xml(nodes, ways, restrictions=(), place=lonlat):
    """Write OSM XML.

    nodes: {id: (x, y) or (x, y, tags)}; ways: {id: node ids, or (node ids, tags)}, residential
    unless tagged otherwise; restrictions: (kind or tags, from way, via node or [ways], to way).
    """

    def tagged(tags):
        return "".join(f"<tag k={quoteattr(k)} v={quoteattr(v)}/>" for k, v in tags.items() if v)

    rows = []
    for node, (x, y, *tags) in nodes.items():
        lon, lat = place(x, y)
        text = tagged(tags[0]) if tags else ""
        rows.append(f'<node id="{node}" lon="{lon:.7f}" lat="{lat:.7f}">{text}</node>')
    for way, spec in ways.items():
        refs, tags = spec if isinstance(spec, tuple) else (spec, {})
        text = "".join(f'<nd ref="{ref}"/>' for ref in refs)
        rows.append(f'<way id="{way}">{text}{tagged({"highway": "residential"} | tags)}</way>')
    for index, (kind, source, via, target) in enumerate(restrictions, 1):
        vias = [("way", way) for way in via] if isinstance(via, list) else [("node", via)]
        members = [("way", source, "from"), *((*one, "via") for one in vias), ("way", target, "to")]
        text = "".join(f'<member type="{t}" ref="{ref}" role="{r}"/>' for t, ref, r in members)
        tags = {"type": "restriction"} | (kind if isinstance(kind, dict) else {"restriction": kind})
        rows.append(f'<relation id="{index}">{text}{tagged(tags)}</relation>')
    return '<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6">\n{}\n</osm>'.format(
        "\n".join(rows)
    )


def osm_network(nodes, ways, restrictions=(), place=lonlat, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "map.osm"
        path.write_text(osm_xml(nodes, ways, restrictions, place), encoding="utf-8")
        return ge.Network.from_osm(path, **options)


def grid(size=4, spacing_m=200):
    """Return the nodes and two-way streets of a square grid; node 1 + 10 * row + column."""
    cells = [(row, column) for row in range(size) for column in range(size)]
    nodes = {1 + 10 * row + column: (column * spacing_m, row * spacing_m) for row, column in cells}
    pairs = [(node, node + step) for node in nodes for step in (1, 10) if node + step in nodes]
    return nodes, {1000 * a + b: [a, b] for a, b in pairs}


def link_ids(network, *nodes):
    """Return the links along a path of node ids."""
    links = network.links.set_index(["u", "v"])["link_id"].to_dict()
    return [links[pair] for pair in pairwise(nodes)]


def trace(points, *, step_s=10, seconds=None, noise_m=0, seed=0, **columns):
    """Return fixes at (x, y) points, `step_s` apart or at the given seconds after START."""
    xy = np.array(points, float) + np.random.default_rng(seed).normal(0, noise_m, (len(points), 2))
    lon, lat = lonlat(*xy.T)
    seconds = np.arange(len(xy)) * step_s if seconds is None else np.array(seconds)
    time = START + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({"vehicle_id": "car", "time": time, "lon": lon, "lat": lat} | columns)


def along(corners, spacing_m):
    """Return points at even distances along a line through (x, y) corners, both ends included."""
    xy = np.array(corners, float)
    passed = np.append(0, np.cumsum(np.hypot(*np.diff(xy, axis=0).T)))
    at = np.linspace(0, passed[-1], round(passed[-1] / spacing_m) + 1)
    return [*zip(np.interp(at, passed, xy[:, 0]), np.interp(at, passed, xy[:, 1]), strict=True)]
