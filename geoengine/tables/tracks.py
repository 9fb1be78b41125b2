"""GPS tracks in XML: GPX with its extensions, and the gx:Track of KML, whose times GDAL drops."""

import zipfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

from geoengine.errors import InputError
from geoengine.tables.report import ReadReport

_NAMES = {"time": "time_utc", "speed": "speed_mps"}  # as the formats define them


def read_tracks(path: Path, report: ReadReport) -> pl.DataFrame:
    """Return as text the points of a file's tracks, or else of its routes, or its waypoints.

    Each track is a vehicle, called by its name or else after the file.
    """
    root = ElementTree.fromstring(read_xml(path))
    marks = [
        mark for mark in root.iterfind(".//{*}Placemark") if mark.find(".//{*}coord") is not None
    ]
    kinds = {
        "tracks": marks or root.findall("{*}trk"),
        "routes": root.findall("{*}rte"),
        "waypoints": root.findall("{*}wpt"),
        "other placemarks": [m for m in root.iterfind(".//{*}Placemark") if m not in marks],
    }
    if not (present := [kind for kind, elements in kinds.items() if elements]):
        raise InputError(f"{path}: has no track and no waypoint")
    report.add("passed_over", *(f"{len(kinds[kind]):,} {kind}" for kind in present[1:]))
    tracks = kinds[present[0]]
    if present[0] == "waypoints":
        return pl.DataFrame(list(map(_fields, tracks)), infer_schema_length=None)

    names = [(track.findtext("{*}name") or "").strip() or path.stem for track in tracks]
    counts, points = Counter(names), []
    for number, (name, track) in enumerate(zip(names, tracks, strict=True), 1):
        is_unnamed = name == path.stem and len(tracks) > 1
        vehicle = {"vehicle_id": f"{name}-{number}" if counts[name] > 1 or is_unnamed else name}
        points += [point | (vehicle if names != [path.stem] else {}) for point in _points(track)]
    rows = pl.DataFrame(points, infer_schema_length=None)
    if rows.is_empty():
        raise InputError(f"{path}: is empty")
    if "fix" in rows.columns and (rows["fix"] == "none").any():
        rows = rows.with_columns(valid=pl.col("fix").ne_missing("none").cast(pl.String))
    return rows.rename(_NAMES, strict=False)


def read_xml(path: Path) -> bytes:
    """Return a file's bytes, or those of the KML in a KMZ."""
    if path.suffix.lower() != ".kmz":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return archive.read(min(archive.namelist(), key=lambda name: not name.endswith(".kml")))


def _points(track: ElementTree.Element) -> list[dict[str, str]]:
    points = [_fields(point) for point in track.iterfind(".//*[@lat]")]
    times = (when.text or "" for when in track.iterfind(".//{*}Track/{*}when"))
    for coord in track.iterfind(".//{*}coord"):
        position = zip(("lon", "lat", "ele"), (coord.text or "").split(), strict=False)
        points.append(dict(position, time=next(times, "")))
    return points


def _fields(point: ElementTree.Element) -> dict[str, str]:
    leaves = [leaf for leaf in point.iter() if leaf.text and leaf.text.strip()]
    return {
        leaf.tag.rpartition("}")[2].lower(): str(leaf.text).strip() for leaf in leaves
    } | point.attrib
