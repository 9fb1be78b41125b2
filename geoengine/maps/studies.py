"""A network study: its table, with the words, scales and controls that suit what it measured."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geoengine.maps import colours
from geoengine.maps.fields import number_measure, text_field
from geoengine.maps.frames import MOST_STEPS, as_names, frame_scene
from geoengine.maps.geometry import shapes_of
from geoengine.maps.roads import beside, link_shapes, name_field
from geoengine.maps.scene import Bounds, Layer, Measure, Scene, union
from geoengine.network.network import Network
from geoengine.studies.passes import listed
from geoengine.studies.result import About, Study

_MANY_FEATURES = 5000
_MOST_PAIRS = 60  # more lines than this between zones hide one another


class _Scale(NamedTuple):
    label: str
    unit: str
    stops: Sequence[str] | None = colours.WORSENING
    breaks: Sequence[float] | None = None  # by default, rounded quantiles
    is_skewed: bool = False  # a few features hold most of the total, and should stand out


_BLUES = ("#b9d6e8", "#7db4d8", "#3f8ec4", "#22468f", "#101f4d")
_DELAYS_S = (5, 10, 20, 35, 55)
_SCALES = {
    "speed_kph": _Scale("Speed", "km/h", colours.RED_TO_BLUE, (10, 15, 20, 25, 35)),
    "passes": _Scale("Passes", "count", _BLUES),
    "planning_time_index": _Scale("Planning time", "\u00d7 free flow"),
    "travel_time_index": _Scale("Mean time", "\u00d7 free flow"),
    "buffer_index": _Scale("Buffer", "\u00d7 mean time"),
    "lost_vehicle_h": _Scale("Time lost", "vehicle-hours", is_skewed=True),
    "delay_s": _Scale("Mean delay", "s", breaks=_DELAYS_S),
    "p95_delay_s": _Scale("95th percentile", "s", breaks=(10, 20, 40, 70, 110)),
    "slowdown_pct": _Scale("Extra time in rain", "%", breaks=(5, 10, 20, 35, 50)),
    "trips": _Scale("Trips", "count", _BLUES, is_skewed=True),
    "trips_before": _Scale("Before", "trips", _BLUES, is_skewed=True),
    "trips_after": _Scale("After", "trips", _BLUES, is_skewed=True),
    "trips_change": _Scale("Change", "trips", None),
    "median_duration_s": _Scale("Median time", "s"),
    "extra_s": _Scale("Extra time", "s", breaks=(1, 15, 30, 60, 180)),
    "reachable": _Scale("Within reach", "total", colours.RISING),
    "reachable_pct": _Scale("Share", "%", colours.RISING, (10, 25, 50, 75, 90)),
}
_MISSING = {
    "extra_s": "Cut off, or an end moved",
    **dict.fromkeys(("reachable", "reachable_pct"), "Off the network"),
    **dict.fromkeys(
        ("speed_kph", "passes", "lost_vehicle_h", "trips", "median_duration_s"), "None seen"
    ),
}
_NOT_IN_TOOLTIP = (
    "origin_lon",
    "origin_lat",
    "destination_lon",
    "destination_lat",
    "u",
    "v",
    "geometry",
)


def study_scene(
    study: Study,
    *,
    column: str | Sequence[str] | None = None,
    slider: str | Sequence[str] | None = None,
    size: str | None = None,
    tooltip: Sequence[str] | None = None,
    breaks: Sequence[float] | None = None,
    unit: str | None = None,
    network: Network | None = None,
) -> Scene:
    """Draw a study. The options are those of `frame_scene`, and the study chooses the rest."""
    about, frame = study.about, study
    notes: list[str] = []
    columns, sliders = as_names(column), as_names(slider)
    is_scaled = breaks is None and unit is None
    if about is not None:
        columns = (
            columns or [name for name in about.colour if name in study][: None if is_scaled else 1]
        )
        sliders = sliders or [
            name for name in about.steps if name in study and study[name].nunique() > 1
        ]
        size = size or (about.width if about.width in study else None)
        network = network or about.network
        frame, notes = _drawable_rows(study, sliders)
        listed_columns = [
            name for name in frame if name not in (*columns, *sliders, *_NOT_IN_TOOLTIP)
        ]
        tooltip = tooltip or (None if len(frame) > 100_000 else listed_columns[:8])
    scene = frame_scene(
        frame, column=columns, slider=(columns and sliders) or None, size=size, tooltip=tooltip,
        breaks=breaks, unit=unit, network=network,
    )  # fmt: skip
    if about is None:
        return scene

    layers = [
        _styled(layer, frame, about, columns if is_scaled else None) for layer in scene.layers
    ]
    if about.zones is not None:
        layers.insert(0, _zones(about.zones, about.network))
    if "is_closed" in frame and "link_id" in frame:
        layers.append(_closed(about.network, frame["link_id"][frame["is_closed"]].to_numpy()))
    totals = dict(about.totals)
    if len(study) != about.rows:
        notes.insert(0, f"Showing {len(study):,} of the study's {about.rows:,} rows.")
        totals = {}
    panel = replace(
        scene.panel,
        title=about.title,
        subtitle=about.subtitle,
        figures=[
            (f"{value:,.{int(0 < abs(value) < 10)}f}", what) for what, value in totals.items()
        ],
        notes=[
            *notes,
            *(_reworded(note, size) for note in scene.panel.notes),
            *about.notes,
            *[f"Left out: {listed(about.left_out)}"] * bool(about.left_out),
        ],
    )
    return replace(scene, panel=panel, layers=layers, view=_view(scene.layers))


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


def _styled(layer: Layer, frame: pd.DataFrame, about: About, columns: list[str] | None) -> Layer:
    if columns is not None:
        scaled = zip(layer.measures, columns, strict=True)
        layer = replace(layer, measures=[_scaled(measure, name) for measure, name in scaled])
    if layer.kind == "points":
        return replace(layer, casing=None, size=9)
    if "link_id" in frame:
        return layer
    if "from_link_id" in frame:  # a turn and its opposite share one curve
        count = np.size(layer.shapes.counts.values)
        return replace(layer, sides=beside(np.ones(count, np.bool_), about.network), shrinks=False)
    return replace(layer, sides=None, opacity=0.85, shrinks=False, size=2.5)


def _scaled(measure: Measure, name: str) -> Measure:
    if name not in _SCALES or measure.values is None or measure.breaks is None:
        return measure
    label, unit, stops, breaks, is_skewed = _SCALES[name]
    values = np.asarray(measure.values.values)
    if name == "speed_kph" and np.mean(values[~np.isnan(values)] > 55) > 0.02:
        breaks = (15, 25, 35, 50, 70)
    if is_skewed:
        breaks = _equal_shares(values) or None
    missing = _MISSING.get(name, "Too few passes")
    return number_measure(label, values, unit, breaks=breaks, stops=stops, missing=missing)


def _equal_shares(values: np.ndarray) -> list[float]:
    """Return round breaks between classes that each hold a like share of the total."""
    rising = np.sort(values[values > 0])
    if not len(rising):
        return []
    total = np.cumsum(rising)
    return colours.round_breaks(
        rising[np.searchsorted(total, np.linspace(0, 0.999, 600) * total[-1])]
    )


def _view(layers: Sequence[Layer]) -> Bounds | None:
    """Return the box to open on. A few far-flung links among thousands are left outside it."""
    if len(layers) != 1 or np.size(layers[0].shapes.counts.values) < _MANY_FEATURES:
        return union([layer.shapes.bounds for layer in layers])
    shapes = layers[0].shapes
    lon, lat = (
        np.quantile(np.asarray(axis.values), [0.02, 0.98]) for axis in (shapes.lon, shapes.lat)
    )
    return lon[0], lat[0], lon[1], lat[1]


def _reworded(note: str, size: str | None) -> str:
    is_of_width = note.startswith("Width shows") and size in _SCALES
    return f"Width shows {_SCALES[str(size)].label.lower()}." if is_of_width else note


def _zones(zones: Any, network: Network) -> Layer:
    shapes, fields = (
        shapes_of(zones.to_numpy(), network, 2),
        [text_field("Zone", "Zone " + zones.index.astype(str))],
    )
    return Layer("areas", shapes, "#dfe6ec", fields=fields, opacity=0.3, casing="#8a96a3")


def _closed(network: Network, links: np.ndarray) -> Layer:
    shapes, fields = link_shapes(network, links), [name_field(network, links)]
    return Layer(
        "lines",
        shapes,
        colours.INK,
        fields=fields,
        label="Closed",
        size=3,
        casing=colours.WHITE,
        shrinks=False,
    )
