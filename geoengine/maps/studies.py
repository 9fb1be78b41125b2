"""A network study: its table, with the words, scales and controls that suit what it measured."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import shapely

from geoengine.maps import colours
from geoengine.maps.fields import column_measure, text_field
from geoengine.maps.frames import MOST_STEPS, FrameOptions, as_names, frame_scene, table_scene
from geoengine.maps.geometry import shapes_of
from geoengine.maps.packing import Numbers
from geoengine.maps.roads import beside, link_shapes, name_field
from geoengine.maps.scales import study_measure
from geoengine.maps.scene import Bounds, Geometries, Layer, Scene, union
from geoengine.network.network import Network
from geoengine.studies.corridors import Corridor
from geoengine.studies.passes import listed
from geoengine.studies.result import About, Study
from geoengine.words import noun_for, rounded

_MANY_FEATURES = 5000
_MOST_PAIRS = 60  # more lines than this between zones hide one another
_MOST_MARKS = 20
_ENDS = ("origin_lon", "origin_lat", "destination_lon", "destination_lat")
_NOT_IN_TOOLTIP = (*_ENDS, "u", "v", "geometry", "from_name", "to_name", "street_id")


def study_scene(study: Study, **options: Unpack[FrameOptions]) -> Scene:
    """Draw a study. The options are those of any table, and the study chooses the rest."""
    if study.about is None:
        return frame_scene(study, **options)
    about: About = study.about
    breaks, unit = options.get("breaks"), options.get("unit")
    is_scaled = breaks is None and unit is None
    own_columns = [name for name in about.colour if name in study and not options.get("colour")]
    columns = as_names(options.get("column")) or own_columns[: None if is_scaled else 1]
    own_steps = [name for name in about.steps if name in study and study[name].nunique() > 1]
    sliders = as_names(options.get("slider")) or own_steps
    frame, notes = _drawable_rows(_with_names(study), sliders)
    caveats = {name: words for name, words in about.caveats.items() if name in frame}
    others = [
        name for name in frame if name not in (*columns, *sliders, *caveats, *_NOT_IN_TOOLTIP)
    ]
    others.sort(key=lambda name: (name != "name", name == "link_id"))
    chosen: FrameOptions = {
        "column": columns,
        "slider": (columns and sliders) or None,
        "size": options.get("size") or (about.width if about.width in study else None),
        "tooltip": options.get("tooltip") or others[: 3 if len(frame) > 100_000 else 9],
        "network": options.get("network") or about.network,
    }
    measure_of = (
        partial(study_measure, about)
        if is_scaled
        else partial(column_measure, unit=unit, breaks=breaks)
    )
    scene = table_scene(frame, options | chosen, measure_of, caveats)

    layers, view = [_styled(layer, frame, about) for layer in scene.layers], _view(scene.layers)
    if about.zones is not None:
        layers.insert(0, _zones(about.zones, about.network))
    if len(about.closed):
        layers += _closed(about.network, np.asarray(about.closed))
        if "trips_change" in study:  # open on the closure and the main diversions
            change = study["trips_change"].abs()
            diversions = shapes_of(
                study.geometry.to_crs(4326)[change > change.max() / 10], about.network
            )
            view = union([diversions.bounds, layers[-2].shapes.bounds])
    totals = dict(about.totals)
    if len(study) != about.rows:
        notes.insert(0, f"Showing {len(study):,} of the study's {about.rows:,} rows.")
        totals = {}
    left_out = [f"Left out: {listed(about.left_out)}"] * bool(about.left_out)
    panel = replace(
        scene.panel,
        title=about.title,
        subtitle=about.subtitle,
        figures=[(rounded(value), noun_for(value, what)) for what, value in totals.items()],
        notes=[*notes, *scene.panel.notes, *about.notes, *left_out],
    )
    return replace(scene, panel=panel, layers=layers, view=view)


def corridor_scene(corridor: Corridor, **options: Unpack[FrameOptions]) -> Scene:
    """Draw a corridor's speeds through the day, or else a column of its own table."""
    if corridor.speeds is None or not set(as_names(options.get("column"))) <= set(corridor.speeds):
        return study_scene(corridor, **options)
    scene = study_scene(corridor.speeds, **options)
    pieces = corridor.speeds.drop_duplicates("link_id")
    edges_km = Numbers(np.append(pieces["from_m"], pieces["to_m"].iloc[-1]) / 1000, 3)
    style: dict[str, Any] = {"size": 8, "sizes": None, "shrinks": False, "casing": colours.INK}
    line = replace(scene.layers[0], distances_km=edges_km, arrows=True, **style)
    ends = Geometries.of(*shapely.get_coordinates(pieces.geometry)[[0, -1]].T)
    return replace(scene, layers=[line, Layer("pins", ends, colours.INK, letters=["A", "B"])])


def _with_names(study: pd.DataFrame) -> pd.DataFrame:
    """Name turns and pairs of zones, so that they can be ranked."""
    for start, end in (("from_name", "to_name"), ("origin_id", "destination_id")):
        if start in study and end in study and "name" not in study:
            one, other = (study[name].astype("str").fillna("unnamed") for name in (start, end))
            return study.assign(name=one + " \u2192 " + other)
    return study


def _drawable_rows(study: pd.DataFrame, sliders: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Keep the latest periods that fit a slider, and the busiest lines between zones."""
    notes = []
    if sliders == ["period_start"] and (count := study["period_start"].nunique()) > MOST_STEPS:
        study = study[study["period_start"].rank(method="dense") > count - MOST_STEPS]
        notes.append(f"Showing the last {MOST_STEPS:,} of {count:,} periods.")
    if "outcome" in study and (is_changed := study["outcome"] != "unchanged").any():
        study = study[is_changed]
        notes += [] if is_changed.all() else ["Unchanged trips are not drawn."]
    if (
        "trips" in study
        and ("destination_id" in study or "outcome" in study)
        and len(study) > _MOST_PAIRS
    ):
        weight = study["trips"] * (study["extra_s"].fillna(np.inf) if "extra_s" in study else 1)
        pair = pd.factorize(study.geometry.to_wkb(), use_na_sentinel=False)[0]
        rank = weight.groupby(pair).sum().rank(method="first", ascending=False).to_numpy()
        if len(rank) > _MOST_PAIRS:
            which = "most affected" if "extra_s" in study else "busiest"
            notes.append(f"Showing the {_MOST_PAIRS} {which} of {len(rank):,} pairs.")
            study = study[rank[pair] <= _MOST_PAIRS]
    return study, notes


def _styled(layer: Layer, frame: pd.DataFrame, about: About) -> Layer:
    if layer.kind == "points":
        return replace(layer, casing=None, size=9)
    if "link_id" in frame or "street_id" in frame:
        is_few = np.size(layer.shapes.counts.values) <= 100
        layer = replace(layer, shrinks=False, size=3) if is_few else layer
        return layer if "link_id" in frame else replace(layer, sides=None)
    if "from_link_id" in frame:  # a turn and its opposite share one curve
        count = np.size(layer.shapes.counts.values)
        return replace(layer, sides=beside(np.ones(count, np.bool_), about.network), shrinks=False)
    return replace(layer, sides=None, opacity=min(layer.opacity, 0.85), shrinks=False, size=2.5)


def _view(layers: Sequence[Layer]) -> Bounds | None:
    """Return the box to open on. Among many features, it holds the bulk of those with values."""
    if len(layers) != 1 or np.size(layers[0].shapes.counts.values) < _MANY_FEATURES:
        return union([layer.shapes.bounds for layer in layers])
    shapes, measures = layers[0].shapes, layers[0].measures
    lonlat = np.column_stack([shapes.lon.values, shapes.lat.values])
    if measures and measures[0].values and shapes.owner:
        steps = math.prod(len(control.options) for control in layers[0].controls)
        has_value = np.isfinite(np.reshape(measures[0].values.values, (steps, -1))).any(axis=0)
        kept = has_value[np.repeat(shapes.owner.values, np.asarray(shapes.counts.values, int))]
        lonlat = lonlat[kept] if kept.any() else lonlat
    (west, south), (east, north) = np.quantile(lonlat, [0.02, 0.98], axis=0)
    return west, south, east, north


def _zones(zones: Any, network: Network) -> Layer:
    shapes, fields = (
        shapes_of(zones.to_numpy(), network, 2),
        [text_field("Zone", "Zone " + zones.index.astype(str))],
    )
    return Layer("areas", shapes, "#dfe6ec", fields=fields, opacity=0.3, casing="#8a96a3")


def _closed(network: Network, links: np.ndarray) -> list[Layer]:
    """Return the closed roads, with a mark on each stretch that shows at any zoom."""
    names = [name_field(network, links), text_field("Closed", ["yes"] * len(links))]
    style: dict[str, Any] = {"casing": colours.WHITE, "shrinks": False}
    roads = Layer("lines", link_shapes(network, links), colours.INK, fields=names, size=7, **style)
    lines = network.links.geometry.to_numpy()[links]
    stretches = shapely.get_parts(shapely.union_all(shapely.buffer(lines, 0.0005)))[:_MOST_MARKS]
    middles = shapes_of(shapely.point_on_surface(stretches), network, 0)
    marks = Layer("pins", middles, colours.INK, letters=["\u00d7"] * len(stretches))
    return [replace(roads, label="Closed (\u00d7)"), marks]
