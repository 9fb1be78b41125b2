"""Schema matching for road layers: a GIS layer's own columns and codes, as OSM tags."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj

from geoengine.errors import InputError
from geoengine.network.rules import tags
from geoengine.network.rules.values import parse_maxspeed
from geoengine.tables.columns import Role, find_columns, plain, unit_in_name
from geoengine.tables.report import ReadReport
from geoengine.tables.roles import SPEED_UNITS

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".ods")
_ROLES = (
    Role("highway", "road_class fclass"),
    Role(
        "oneway",
        "is_oneway oneway_dir oneway_ind oneway_code dir_travel travel_dir dir_of_travel trafdir "
        "traffic_dir traffic_direction einbahn einbahnstrasse sens_unique sentido_unico 单行 "
        "one_way_street one_way_di one_way_direction directionality ajosuunta",
    ),
    Role("speed_kph", units=SPEED_UNITS, with_unit="speed"),
    Role("maxspeed", "speed_limit spd_limit speed_lim spd_lim posted_speed 限速", "", SPEED_UNITS),
    Role("name", "street_name st_name road_name full_name"),
    Role("osm_way_id", "osmid osm_id"),
    *map(Role, ("u", "v", "ref", "bridge", "tunnel", "layer", "access", "lanes", "toll")),
)
_ANY_KEYS = tuple({key for keys in tags.WAY_KEYS.values() for key in keys})
_OWN_KEYS = ("restricted", "roundabout", "pushed", "car", "truck", "bike", "walk", "link_id")
_ONEWAY = {
    "yes": "yes true y 1 ft forward with oneway ja oui indirection",
    "no": "no false n 0 b both tw twoway bidirectional nein non bothdirections",
    "-1": "-1 tf reverse backward against inoppositedirection",
    "closed": "closed",
    "reversible": "reversible",
    "alternating": "alternating",
}
_MPH_COUNTRIES = ("US", "GB")


class RoadLayerOptions(TypedDict, total=False):
    """How to read a layer of roads. All but one are as in `ReadOptions`.

    Attributes
    ----------
    oneway_codes
        Each of the layer's own one-way codes to "yes", "no", "-1" (against the line) or "closed".
    """

    columns: Mapping[str, str] | None
    units: Mapping[str, str] | None
    oneway_codes: Mapping[str, str] | None
    sheet: str | None
    encoding: str | None
    header: Sequence[str] | None
    separator: str | None
    decimal: str | None


def open_layer(
    lines: Any, crs: Any, options: RoadLayerOptions
) -> tuple[gpd.GeoDataFrame, ReadReport]:
    """Return a layer or its file's, with the start of its read report."""
    is_file = isinstance(lines, str | PathLike)
    is_text = is_file and Path(lines).suffix.lower() in _TEXT_SUFFIXES
    report = ReadReport.of(Path(lines).name if is_file else "lines")
    of_file = ("sheet", "encoding") * is_file + ("header", "separator", "decimal") * is_text
    usable = ("columns", "units", "oneway_codes", *of_file)
    for name in [
        name for name, value in options.items() if value is not None and name not in usable
    ]:
        raise InputError(f"{name}: is no option for this layer; it takes {', '.join(usable)}")
    own: Any = {name: value for name, value in options.items() if name in of_file}
    if is_text:
        from geoengine.tables.features import read_features

        lines, crs = read_features(lines, crs=crs, **own), None
        report.add("passed_over", *lines.attrs["report"]["passed_over"])
    elif is_file:
        from geoengine.tables.geometry import read_layer

        lines = read_layer(Path(lines), own, report, lines=True)
    lines = gpd.GeoDataFrame(geometry=lines) if isinstance(lines, gpd.GeoSeries) else lines
    if not isinstance(lines, gpd.GeoDataFrame) or lines.active_geometry_name is None:
        raise InputError(f"{report['files'][0]}: expected a GeoDataFrame of lines, or a GIS file")
    return with_crs(lines, crs, report["files"][0]), report


def with_crs(layer: gpd.GeoDataFrame, crs: Any, source: str) -> gpd.GeoDataFrame:
    """Return a layer with its own CRS, or else with `crs`."""
    try:
        layer = layer if crs is None else layer.set_crs(crs)
    except (pyproj.exceptions.CRSError, ValueError) as error:
        raise InputError(f"{source}: crs={crs!r} is unknown, or differs from its own") from error
    if layer.crs is None and len(layer):
        raise InputError(f"{source}: has no CRS; name it with the crs option")
    return layer


def as_tags(
    layer: gpd.GeoDataFrame, options: RoadLayerOptions, report: ReadReport, skipped: Counter[str]
) -> gpd.GeoDataFrame:
    """Return the roads of a layer, by row number, with its columns named and coded as OSM tags."""
    source, chosen = report["files"][0], dict(options.get("columns") or {})
    if len(layer) == 0:
        raise InputError(f"{source}: holds no lines")
    layer = layer.reset_index(drop=not {"u", "v"} <= set(layer.index.names) - set(layer.columns))
    given = {str(name): layer[name] for name in layer if name != layer.geometry.name}
    given = _other_tags(given.get("other_tags")) | given
    for role in {*chosen, *(options.get("units") or {})} - {role.name for role in _ROLES}:
        known = ", ".join(role.name for role in _ROLES)
        raise InputError(f"{source}: {role!r} is not one of the standard columns: {known}")
    found = _find(given, chosen, source)
    columns = {
        name.lower(): values
        for name, values in given.items()
        if name not in found.values() and name.lower() not in (*chosen, "geometry")
    }
    tagged = gpd.GeoDataFrame(
        columns | {role: given[name] for role, name in found.items()},
        geometry=layer.geometry.values,
    )
    is_tag = {
        name: name.lower().startswith(_ANY_KEYS) or name.lower() in _OWN_KEYS for name in given
    }
    report.update(
        rows=len(layer), columns=found | {n: n for n in given if is_tag[n] and n.lower() in columns}
    )
    report.add("other_columns", *(n for n in given if n not in report["columns"].values()))

    is_geofabrik = plain(found.get("highway")) == "fclass"
    if "oneway" in tagged:
        codes = options.get("oneway_codes") or {}
        meant = _one_way(pd.Series(texts(tagged, "oneway")), codes, is_geofabrik, source)
        tagged["oneway"] = meant.replace("closed", "no")
        if (meant == "closed").any():
            tagged["access"] = np.where(meant == "closed", "no", texts(tagged, "access"))
    elif options.get("oneway_codes"):
        raise InputError(f"{source}: has no oneway column; name it with the columns option")
    _convert_speeds(tagged, found, options.get("units") or {}, report)
    limits = Counter(texts(tagged, "maxspeed"))
    unread = [v for v in limits if v not in ("", "0", "none") and parse_maxspeed(v) is None]
    report.add("passed_over", *(f"the speed limit {v!r} on {limits[v]:,} lines" for v in unread))
    if "highway" in tagged and (is_geofabrik or "other_tags" in given):
        return _osm_roads(tagged, skipped)
    return tagged


def texts(layer: pd.DataFrame, column: str) -> list[str]:
    """Return a column as tag values. Of the lists that OSMnx makes, the first item counts."""
    if column not in layer:
        return [""] * len(layer)
    values = layer[column]
    if values.dtype == object:
        values = values.map(lambda item: item[0] if isinstance(item, list | np.ndarray) else item)
    codes, distinct = pd.factorize(values)
    return np.array([*map(_text, distinct), ""], object)[codes].tolist()


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    listed = re.fullmatch(r"""\[(?:'([^']*)'|"([^"]*)"|(\w+)), .*\]""", str(value))
    return "".join(listed.groups("")) if listed else str(value).strip()


def _find(given: Mapping[str, pd.Series], chosen: Mapping[str, str], source: str) -> dict[str, str]:
    """Return the column of each role. One of any name is the oneway if it holds such codes."""
    found = find_columns(list(given), _ROLES, chosen, table=source)
    if "oneway" not in found and "oneway" not in chosen:
        coded = [name for name, values in given.items() if _holds_one_way_codes(name, values)]
        found |= {"oneway": coded} if coded else {}
    for role in ("oneway", "maxspeed", "speed_kph"):
        if len(found.get(role, ())) > 1:
            raise InputError(
                f"{source}: {' and '.join(found[role])} could each be {role}; "
                f"choose with the columns option, as in {role}={found[role][0]}"
            )
    return {role: names[0] for role, names in found.items()}


def _holds_one_way_codes(name: str, values: pd.Series) -> bool:
    """Say whether a column's few values are such as FT and TF, or a direction's B, F and T."""
    codes = set(values.iloc[:: 1 + len(values) // 20_000].dropna().astype(str).str.lower())
    codes = {plain(code) for code in codes} - {""} if len(codes) <= 8 else set()
    if re.search("(?i)dir|flow|sens|richtung", name) and ":" not in name:
        return bool(codes & {"ft", "tf", "forward", "oneway", "doublesens"}) or (
            {"b"} < codes <= {"b", "f", "t", "n"}
        )
    return codes >= {"ft", "tf"} or codes >= {"oneway", "twoway"}


def _other_tags(hstore: pd.Series | None) -> dict[str, pd.Series]:
    """Return the tags that bear on a road, of those that GDAL's OSM driver packs together."""
    if hstore is None:
        return {}
    pairs = (
        hstore.dropna().astype(str).str.extractall(r'"([^"]+)"=>"((?:[^"\\]|\\.)*)"').droplevel(-1)
    )
    pairs = pairs[pairs[0].str.startswith((*_ANY_KEYS, "layer", "ref"))]
    return {str(key): values.reindex(hstore.index) for key, values in pairs.groupby(0)[1]}


def _one_way(
    values: pd.Series, given: Mapping[str, str], is_geofabrik: bool, source: str
) -> pd.Series:
    """Return what each one-way code means. T, F and N depend on the codes beside them."""
    codes = values.str.lower().str.replace(r"(?<=\w)[-_ ]", "", regex=True)
    present = set(codes.unique())
    meaning = {code: meant for meant, each in _ONEWAY.items() for code in each.split()} | {"": ""}
    if is_geofabrik or "b" in present:  # the open direction: from the line's start, or to it
        meaning |= {"f": "yes", "t": "-1"}
    elif present == {"t", "f"} or present == {"f"}:
        meaning |= {"t": "yes", "f": "no"}
    if present & {"ft", "tf"}:  # in ArcGIS, N is neither way; where all rows have a code, who knows
        meaning.pop("n")
        meaning |= {"n": "closed"} if present & {"", "b", "both", "tw"} else {}
    for code, meant in given.items():
        if str(meant) not in _ONEWAY:
            raise InputError(f"oneway_codes: {code} must be yes, no, -1 or closed, not {meant!r}")
        meaning[re.sub(r"(?<=\w)[-_ ]", "", str(code).lower())] = str(meant)
    meant = codes.map(meaning)
    if meant.hasnans:
        row = int(meant.isna().argmax())
        raise InputError(
            f"{source}: row {row}: oneway is {values[row]!r}, whose meaning is not clear; say with "
            f"the oneway_codes option (--oneway-codes {values[row]}=yes, no, -1 or closed)"
        )
    return meant


def _convert_speeds(
    layer: gpd.GeoDataFrame, found: Mapping[str, str], units: Mapping[str, str], report: ReadReport
) -> None:
    """Turn bare numbers into km/h. A limit that is not OSM's is in its country's unit."""
    sizes = {plain(unit): size for unit, size in SPEED_UNITS.items()}
    for role in _ROLES[2:4]:
        name, unit = found.get(role.name), units.get(role.name)
        if name is None and unit is not None:
            raise InputError(
                f"{report['files'][0]}: the units option names {role.name}, which it does not have"
            )
        if name is None or (unit is None and name.lower() == role.name):
            continue
        unit = unit or unit_in_name(role, name) or _local_unit(layer)
        if plain(unit) not in sizes:
            raise InputError(
                f"{name}: has the unknown unit {unit!r}; the units option takes km/h or mph"
            )
        report["units"][role.name] = unit
        text = pd.Series(texts(layer, role.name), layer.index).str.normalize("NFKC")
        numbers = pd.to_numeric(text, errors="coerce")
        converted = (numbers * sizes[plain(unit)]).round(3).where(numbers > 0)
        layer[role.name] = converted.astype(object).where(numbers.notna(), layer[role.name])


def _local_unit(layer: gpd.GeoDataFrame) -> str:
    from geoengine.conditions.country import country_at

    point = layer.geometry.dropna().head(1).representative_point().to_crs(4326).iloc[0]
    return "mph" if str(country_at(point.x, point.y)).startswith(_MPH_COUNTRIES) else "km/h"


def _osm_roads(layer: gpd.GeoDataFrame, skipped: Counter[str]) -> gpd.GeoDataFrame:
    """Undo Geofabrik's classes of track, and leave out the lines of OSM that are no roads."""
    kind = pd.Series(texts(layer, "highway")).replace("unknown", "road")
    grade = kind.str.extract(r"^track_(grade\d)$")[0]
    if grade.notna().any():
        layer["tracktype"] = grade
    layer["highway"] = kind = kind.mask(grade.notna(), "track")
    if {"u", "v"} <= set(layer.columns):  # its rows are its link ids
        return layer
    is_road = kind.map({each: tags.is_osm_class(each) for each in set(kind)})
    is_road |= np.isin(texts(layer, "route"), ("ferry", "shuttle_train"))
    skipped["lines that are no roads"] += int((~is_road).sum())
    return layer[is_road]
