"""Raw fixes against the paths that they were matched to."""

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import polars as pl
import shapely

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.maps import colours
from geoengine.maps.fields import column_field, number_measure, text_field
from geoengine.maps.geometry import segments, shapes_of
from geoengine.maps.packing import Numbers
from geoengine.maps.roads import unplaced
from geoengine.maps.scene import Bounds, Field, Geometries, InfoPanel, Layer, Measure, Scene
from geoengine.matching import status
from geoengine.network.network import Network
from geoengine.words import noun_for

if TYPE_CHECKING:
    from geoengine.matching.matched import Matched

_MOST_FIXES = 100_000
_CONFIDENCE_BREAKS = (0.5, 0.7, 0.9, 0.97)
_SURE_LAST = ("#d94a2b", "#f0902e", "#f3c54b", "#56a8d8", "#1f5fa6")
# Dark, so that no cross looks like a confidence. Each status keeps its colour on every map.
_DARK = "#000000 #7a4a12 #117733 #6f4fd1 #666666 #008b8b #8a7a00 #aa3377 #003f7f #b00020 #4d0f4d"
_COLUMNS = "vehicle_id trip_id path_id time lon lat snapped_lon snapped_lat confidence match_status"
_ROADS = ("link_id", "rival_link_id")  # older matches have no rival
_BREAKS = {
    "occupied": "a passenger got in or out",
    "gap": "a long gap between fixes",
    "parked": "the vehicle was parked",
    "no_path": "no road leads here from the fix before",
}


def matched_scene(
    matched: "Matched", *, vehicle_id: Any = None, trip_id: Any = None, max_fixes: int = 5000
) -> Scene:
    """Draw the fixes by confidence, those left out by reason, and the matched paths.

    `vehicle_id` and `trip_id` choose one or a list. Past `max_fixes`, a sample is drawn.
    """
    if not (isinstance(max_fixes, int) and 1 <= max_fixes <= _MOST_FIXES):
        raise InputError(f"max_fixes: must be from 1 to {_MOST_FIXES:,}, not {max_fixes!r}")
    fixes = _chosen(matched, vehicle_id=vehicle_id, trip_id=trip_id)
    total, used = fixes.select(pl.len(), pl.col("path_id").is_not_null().sum()).collect().row(0)
    points, notes = fixes.collect() if total <= max_fixes else _sample(fixes, total, max_fixes), []
    if points.height < total:
        notes.append(f"Showing a sample: {points.height:,} of {total:,} fixes.")
    placed = points.filter(pl.col("lon").abs() <= 360, pl.col("lat").abs() <= 90)
    if placed.height < points.height:
        notes.append(unplaced(points.height - placed.height, "fixes"))

    network, table = matched.network, placed.to_pandas()
    for name in ("lon", "snapped_lon"):
        table[name] = network.wrap_lon(table[name])
    is_used = table["snapped_lon"].notna()
    paths = matched.paths[
        matched.paths["path_id"].isin(points["path_id"].drop_nulls().unique().to_numpy())
    ]
    is_few = len(table) <= 600
    layers = [_paths(paths, matched, is_few), *_used(table[is_used], network, is_few)]
    if not is_used.all():
        layers.append(_rejected(table[~is_used], is_few))
    if len(breaks := paths[paths["split_reason"].isin(_BREAKS)]):
        layers.append(_breaks(breaks, network, is_few))
    figures = [
        (f"{total:,}", noun_for(total, "fixes")),
        (f"{used / max(total, 1):.1%}", "on a path"),
    ]
    return Scene(
        InfoPanel("GPS fixes and matched paths", _span(table), figures, notes=notes),
        layers,
        network,
        _view(table[is_used] if is_used.any() else table, is_few),
    )


def _chosen(matched: "Matched", **wanted: Any) -> pl.LazyFrame:
    fixes = matched.scan("points").select(
        *_COLUMNS.split(), pl.selectors.by_name(_ROADS, require_all=False)
    )
    for name, ids in wanted.items():
        if ids is not None:
            texts = [str(each) for each in (ids if pd.api.types.is_list_like(ids) else [ids])]
            fixes = fixes.filter(pl.col(name).cast(pl.String).is_in(texts))
            if fixes.head(1).collect().is_empty():
                raise InputError(f"{name}: no fix has {ids!r}")
    return fixes


def _sample(fixes: pl.LazyFrame, total: int, most: int) -> pl.DataFrame:
    """Return whole paths, and the same share of the fixes that are on none."""
    counts = (
        fixes.group_by("path_id").len().drop_nulls().sort("path_id").collect(engine="streaming")
    )
    counts = counts[np.random.default_rng(0).permutation(counts.height)]
    room = most * int(counts["len"].sum()) / total
    paths = counts.head(max(1, int((counts["len"].cum_sum() <= room).sum())))["path_id"]
    stride = -(-total // most)
    stray = pl.col("path_id").is_null() & (pl.col("row").hash() % stride == 0)
    kept = fixes.with_row_index("row").filter(pl.col("path_id").is_in(paths.implode()) | stray)
    return kept.collect(engine="streaming").head(most)


def _view(table: pd.DataFrame, is_few: bool) -> Bounds | None:
    """Return the box around a few fixes, or around the bulk of many."""
    cut = 0 if is_few else 0.02
    (west, south), (east, north) = table[["lon", "lat"]].quantile([cut, 1 - cut]).to_numpy()
    return (west, south, east, north) if len(table) else None


def _span(table: pd.DataFrame) -> str:
    times = table["time"].dropna()
    if times.empty:
        return ""
    first, last = (f"{time.day} {time:%b %Y}" for time in (times.min(), times.max()))
    return first if first == last else f"{first} to {last}"


def _paths(paths: Any, matched: "Matched", is_few: bool) -> Layer:
    names = ("vehicle_id", "trip_id", "start_time", "end_time", "distance_m")
    return Layer(
        "lines",
        shapes_of(paths.geometry, matched.network),
        "#44505e",
        fields=[column_field(paths[name]) for name in names],
        label="Matched path",
        size=5 if is_few else 2.5,
        arrows=is_few,
        shrinks=not is_few,
    )


def _fix_fields(table: pd.DataFrame) -> list[Field]:
    return [text_field("Vehicle", table["vehicle_id"]), text_field("Time", table["time"])]


def _used(table: pd.DataFrame, network: Network, is_few: bool) -> list[Layer]:
    raw, snapped = table[["lon", "lat"]], table[["snapped_lon", "snapped_lat"]]
    confidence = number_measure(
        "Confidence", 100 * table["confidence"], "%",
        breaks=[round(100 * each) for each in _CONFIDENCE_BREAKS], stops=_SURE_LAST,
    )  # fmt: skip
    dots = Layer(
        "points",
        Geometries.of(table["lon"], table["lat"]),
        measures=[replace(confidence, top="low")],
        fields=[*_fix_fields(table), *_road_fields(table, network)],
        size=10 if is_few else 6,
        shrinks=not is_few,
        casing=colours.WHITE if is_few else None,
    )
    return [Layer("lines", segments(raw, snapped), "#8a949f", size=1), dots]


def _road_fields(table: pd.DataFrame, network: Network) -> list[Field]:
    """Return each fix's road, how far off it lies, and the likeliest other road."""
    names = network.links["name"].fillna("Unnamed")

    def road(label: str, links: pd.Series) -> Field:
        codes, ids = pd.factorize(links.astype("Int64"))
        texts = [f"{names.iat[each]} (link {each})" for each in ids]
        return Field(label, Numbers(np.where(codes < 0, np.nan, codes)), texts=texts)

    east = (table["lon"] - table["snapped_lon"]) * np.cos(np.radians(table["lat"]))
    off_m = DEGREE_M * np.hypot(east, table["lat"] - table["snapped_lat"])
    fields = [road("Road", table["link_id"]), Field("Off the road by", Numbers(off_m), "m")]
    if "rival_link_id" in table:
        fields.append(
            road(
                "Rival road",
                table["rival_link_id"].where(table["rival_link_id"] != table["link_id"]),
            )
        )
    return [
        *fields,
        text_field("Status", table["match_status"].astype("str").str.replace("_", " ")),
    ]


def _breaks(paths: Any, network: Network, is_few: bool) -> Layer:
    """Return a ring where each path starts again after a break, with the reason."""
    starts = shapely.get_point(paths.geometry.to_numpy(), 0)
    fields = [
        text_field("Vehicle", paths["vehicle_id"]),
        text_field("Path breaks because", paths["split_reason"].astype("str").map(_BREAKS)),
        text_field("Starts again", paths["start_time"]),
    ]
    return Layer(
        "points",
        shapes_of(starts, network, 0),
        colours.WHITE,
        fields=fields,
        label="Break in a path",
        size=12 if is_few else 6,
        shrinks=False,
        casing=colours.INK,
    )


def _rejected(table: pd.DataFrame, is_few: bool) -> Layer:
    names = status.NAMES[1:]
    codes = pd.Index(names).get_indexer(table["match_status"].astype("str"))
    scale = list(itertools.islice(itertools.cycle(_DARK.split()), len(names)))
    texts = [name.replace("_", " ") for name in names]
    return Layer(
        "crosses",
        Geometries.of(table["lon"], table["lat"]),
        measures=[Measure("Left out", scale, Numbers(codes), texts=texts)],
        fields=_fix_fields(table),
        size=9,
        shrinks=not is_few,
    )
