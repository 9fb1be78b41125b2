"""A thematic map of any table of links, points or zones."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.jit import Ints
from geoengine.maps import colours, roads
from geoengine.maps.fields import (
    as_texts,
    column_field,
    column_measure,
    is_quantity,
    label_and_unit,
    require_column,
)
from geoengine.maps.geometry import KINDS, has_opposite, shapes_of
from geoengine.maps.packing import Numbers
from geoengine.maps.scene import Caveat, Control, Field, InfoPanel, Layer, Measure, Scene
from geoengine.network.network import Network

MOST_STEPS = 2016

_MOST_VALUES = 4_000_000  # features times steps of the slider times measures
_MOST_VERTICES = 1_500_000
_MOST_FIELDS = 8
_HEADINGS = ("name", "id", "zone_id", "node_id")
_KEYS = ("node_id", "origin_id", "destination_id", "from_link_id", "to_link_id")
_NOT_IN_TOOLTIP = ("u", "v", "lon", "lat")


class FrameOptions(TypedDict, total=False):
    """How to draw a table.

    Attributes
    ----------
    column
        What gives the colour. With several, the reader switches between them.
    slider
        A column, such as the hour, that tells a feature's rows apart. Any after the first become
        switches.
    size
        A column, such as the load, that gives the width.
    tooltip
        The columns to show; the first few unless given.
    breaks, unit
        The limits between the colours, and the unit where the column's name does not end in it.
    colour, opacity
        One colour in place of a column, such as "teal" or "#008080"; and from 0 to 1.
    network
        The roads to draw beneath.
    """

    column: str | Sequence[str] | None
    slider: str | Sequence[str] | None
    size: str | None
    tooltip: Sequence[str] | None
    breaks: Sequence[float] | None
    unit: str | None
    colour: str | None
    opacity: float | None
    network: Network | None


def frame_scene(frame: pd.DataFrame, **options: Unpack[FrameOptions]) -> Scene:
    """Draw a GeoDataFrame, a table with lon and lat, or one with the link_id of a `network`."""
    measure_of = partial(column_measure, unit=options.get("unit"), breaks=options.get("breaks"))
    return table_scene(frame, options, measure_of, {})


def table_scene(
    frame: pd.DataFrame,
    options: FrameOptions,
    measure_of: Callable[[pd.Series], Measure],
    caveats: Mapping[str, str],
) -> Scene:
    """Draw a table. `caveats` has the words for the rows in which a column is false."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError("explore: takes a pandas frame; call to_pandas() first")
    if not frame.columns.is_unique:
        raise InputError("explore: the table has two columns of one name")
    columns, sliders = as_names(options.get("column")), as_names(options.get("slider"))
    network, size = options.get("network"), options.get("size")
    if not columns and any(options.get(name) is not None for name in ("slider", "breaks", "unit")):
        raise InputError("slider, breaks and unit: need a column to colour by")
    if network is not None and "link_id" in frame and "lon" not in frame:
        frame = _with_roads(frame, network)
    geometries = _geometries(frame)
    placed = np.isfinite(shapely.bounds(geometries)).all(axis=1)
    notes = [] if placed.all() else [roads.unplaced((~placed).sum(), "rows")]
    frame = pd.DataFrame(frame.select_dtypes(exclude="geometry"))[placed].reset_index(drop=True)
    geometries = geometries[placed]

    rows, controls = _rows_by_step(frame, geometries, sliders)
    first = rows.max(axis=0, initial=-1)
    ranks = _ranks(frame)[first]
    most = min(roads.MOST_LINES, _MOST_VALUES // max(len(rows) * len(columns), 1))
    kept, left_out = roads.thinned(ranks, most, "features")
    rows, first, geometries = rows[:, kept], first[kept], geometries[first[kept]]
    geometries, simplified = _simplified(geometries)

    by_step = frame.reindex(rows.ravel()) if sliders else frame.iloc[first]
    measures = [measure_of(require_column(by_step, name, "column")) for name in columns]
    style: dict[str, Any] = {
        "fields": _fields(frame, rows, by_step, options.get("tooltip"), {*sliders, *columns}),
        "measures": measures,
        "controls": controls,
        "sizes": _sizes(frame, rows, size),
        "caveats": [
            Caveat(words, Numbers(by_step[name].eq(False))) for name, words in caveats.items()
        ],
        "label": "",
        "ranked": bool(columns) and "name" in frame,
    }
    layers = _layers(geometries, ranks[kept], network, style)
    layers = [replace(layer, **_own_style(options)) for layer in layers]
    if size:
        notes.append(f"Width shows {measure_of(frame[size]).label.lower()}.")
    titles = [measure.label for measure in measures] or [layer.kind.title() for layer in layers]
    panel = InfoPanel(", ".join(titles) or "Empty table", notes=notes + left_out + simplified)
    return Scene(panel, layers, network)


def as_names(given: str | Sequence[str] | None) -> list[str]:
    """Return an option that names no column, one or several as a list."""
    return [given] if isinstance(given, str) else list(() if given is None else given)


def _own_style(options: FrameOptions) -> dict[str, Any]:
    """Return the colour and any opacity that the caller gave, checked."""
    colour, opacity = options.get("colour"), options.get("opacity")
    if colour is not None:
        from matplotlib.colors import is_color_like, to_hex

        if not is_color_like(colour) or as_names(options.get("column")):
            raise InputError(f"colour: give one, such as teal, and no column; not {colour!r:.60}")
        colour = to_hex(colour)
    if opacity is not None and not (isinstance(opacity, int | float) and 0 <= opacity <= 1):
        raise InputError(f"opacity: must be from 0 to 1, not {opacity!r:.60}")
    return {"colour": colour or ""} | ({} if opacity is None else {"opacity": opacity})


def _with_roads(frame: Any, network: Network) -> pd.DataFrame:
    """Give a table of link ids the lines, names and classes that it lacks."""
    if getattr(frame, "active_geometry_name", None):
        return frame
    links = network.links[["name", "road_class", "geometry"]]
    ids = pd.to_numeric(frame["link_id"], errors="coerce").astype("float64")
    unknown = frame["link_id"].notna() & ~ids.isin(links.index)
    if unknown.any():
        raise InputError(f"link_id: the network has no link {frame['link_id'][unknown].iloc[0]}")
    known = links.reindex(ids.fillna(-1).astype(int)).reset_index(drop=True)
    own = frame.drop(columns="geometry", errors="ignore").reset_index(drop=True)
    return known.drop(columns=own.columns, errors="ignore").join(own)


def _geometries(frame: Any) -> np.ndarray:
    """Return each row's geometry in WGS84."""
    if getattr(frame, "active_geometry_name", None):
        if frame.crs is None:
            raise InputError("explore: the table has no CRS; set one with set_crs")
        geometries = frame.geometry.to_crs(4326).to_numpy()
    elif "lon" in frame and "lat" in frame:
        geometries = shapely.points(frame[["lon", "lat"]].to_numpy(np.float64, na_value=np.nan))
    else:
        raise InputError("explore: the table needs geometry, lon and lat, or link_id and a network")
    if (np.abs(np.nan_to_num(shapely.bounds(geometries), posinf=0, neginf=0))[:, 1::2] > 90).any():
        raise InputError("explore: the table has latitudes beyond 90; check its CRS and axis order")
    return geometries


def _rows_by_step(
    frame: pd.DataFrame, geometries: np.ndarray, sliders: list[str]
) -> tuple[Ints, list[Control]]:
    """Return the row of each combination of steps and each feature, or -1, and the controls."""
    if not sliders or frame.empty:
        return np.arange(len(frame))[None], []
    steps, options = zip(
        *(as_texts(require_column(frame, name, "slider")) for name in sliders), strict=True
    )
    shape, named = [*map(len, options)], ", ".join(map(str, sliders))
    if np.isnan(steps).any() or math.prod(shape) > MOST_STEPS:
        raise InputError(f"slider: {named!r} must have no blank and up to {MOST_STEPS} values")
    if ids := [name for name in ("link_id", "street_id") if name in frame]:
        keys = frame[ids[:1]]
    else:
        keys = frame[[name for name in _KEYS if name in frame and name not in sliders]]
        keys = keys.assign(shape=shapely.to_wkb(geometries))
    feature = keys.groupby(list(keys), dropna=False, sort=False).ngroup().to_numpy()
    rows = np.full((math.prod(shape), feature.max() + 1), -1, np.int32)
    rows[np.ravel_multi_index(tuple(np.array(steps, int)), shape), feature] = np.arange(len(frame))
    if np.count_nonzero(rows >= 0) < len(frame):
        raise InputError(f"slider: a feature has several rows for one {named}; aggregate them")
    weights = (
        frame["passes"].fillna(0)
        if "passes" in frame and is_quantity(frame["passes"])
        else np.ones(len(frame))
    )
    most_rows = np.unravel_index(np.append(weights, 0)[rows].sum(axis=1).argmax(), shape)
    controls: list[Control] = []
    for name, texts, chosen in zip(sliders, options, most_rows, strict=True):
        label, unit = label_and_unit(name)
        is_slider = not controls and name not in ("mode", "weekday")
        kind: Any = "slider" if is_slider else "switch" if len(texts) <= 8 else "list"
        if frame[name].dtype.kind in "iuf":
            texts = [f"{text.removesuffix('.0')} {unit}".strip() for text in texts]
        controls.append(Control(label, kind, texts, int(chosen)))
    return rows, controls


def _ranks(frame: pd.DataFrame) -> Ints:
    if "road_class" not in frame:
        return np.full(len(frame), roads.rank_of("unknown"))
    codes, classes = pd.factorize(frame["road_class"].astype("str"), use_na_sentinel=False)
    return np.array([*map(roads.rank_of, classes)], int)[codes]


def _simplified(geometries: np.ndarray) -> tuple[np.ndarray, list[str]]:
    tolerance_m, notes = 1, []
    while shapely.get_num_coordinates(geometries).sum() > _MOST_VERTICES and tolerance_m < 10_000:
        geometries = shapely.simplify(geometries, tolerance_m / DEGREE_M)
        notes, tolerance_m = [f"Shapes are simplified to about {tolerance_m} m."], tolerance_m * 4
    return geometries, notes


def _fields(
    frame: pd.DataFrame,
    rows: Ints,
    by_step: pd.DataFrame,
    tooltip: Sequence[str] | None,
    shown: set[str],
) -> list[Field]:
    """Return the tooltip. A column that changes with the slider has a value for each step."""
    names = [tooltip] if isinstance(tooltip, str) else tooltip
    if names is None:
        others = [name for name in frame if name not in (*shown, *_NOT_IN_TOOLTIP)]
        most = int(np.clip(_MOST_VALUES // max(2 * rows.size, 1), 2, _MOST_FIELDS))
        names = sorted(others, key=lambda name: (name != "name", name not in _HEADINGS))[:most]
    fields = []
    for name in names:
        once = require_column(frame, name, "tooltip").iloc[rows.max(axis=0, initial=-1)]
        if len(rows) > 1:
            codes = as_texts(frame[name])[0]
            if (
                (rows >= 0) & (codes[rows] != codes[rows.max(axis=0)]) & ~np.isnan(codes[rows])
            ).any():
                once = by_step[name]
        fields.append(column_field(once))
    return fields


def _sizes(frame: pd.DataFrame, rows: Ints, size: str | None) -> Numbers | None:
    """Return widths by the square root of a column, taking its largest value for each feature."""
    if size is None:
        return None
    values = require_column(frame, size, "size")
    if values.dtype.kind not in "iuf":
        raise InputError(f"size: {size!r} does not hold numbers")
    amounts = np.nan_to_num(np.abs(values.to_numpy(np.float64, na_value=np.nan)), posinf=0)
    largest = np.append(amounts, 0)[rows].max(axis=0, initial=0)
    return Numbers(0.4 + 2.2 * np.sqrt(largest / (largest.max(initial=0) or 1)), 1)


def _layers(
    geometries: np.ndarray, ranks: Ints, network: Network | None, style: dict[str, Any]
) -> list[Layer]:
    """Return a layer for each kind of geometry."""
    layers: list[Layer] = []
    for dimension in np.unique(shapely.get_dimensions(geometries))[::-1].tolist():
        layer = Layer(KINDS[dimension], shapes_of(geometries, network, dimension), **style)
        if layer.kind == "lines":
            sides = roads.beside(has_opposite(geometries), network)
            layer = replace(layer, sides=sides, sizes=layer.sizes or roads.widths(ranks))
        elif layer.kind == "points":
            layer = replace(layer, size=10, casing=colours.WHITE, shrinks=len(geometries) > 500)
        elif layer.measures:
            layer = replace(layer, opacity=0.7, casing=colours.WHITE)
        else:
            layer = replace(layer, opacity=0.2)
        layers.append(layer)
    return layers
