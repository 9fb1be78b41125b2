"""Any result on a map."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, Unpack, get_args

import folium

from geoengine.errors import InputError
from geoengine.explorable import LayerOptions, MapOptions
from geoengine.maps.page import add_scene, add_tiles
from geoengine.maps.scene import Scene
from geoengine.words import sentence

# A result's class -> the module and function that make its scene. Each is imported when needed.
_SCENES = {
    "Network": "networks.network_scene",
    "Matched": "matches.matched_scene",
    "Route": "routes.route_scene",
    "Alternatives": "routes.alternatives_scene",
    "Profile": "routes.profile_scene",
    "Isochrones": "reach.isochrones_scene",
    "Matrix": "reach.matrix_scene",
    "Pairs": "reach.pairs_scene",
    "TourPlan": "tours.tours_scene",
    "Planner": "speeds.planner_scene",
    "TravelTimeModel": "speeds.model_scene",
    "Detectors": "detectors.detectors_scene",
    "Snapshot": "detectors.snapshot_scene",
    "Corridor": "studies.corridor_scene",
    "Study": "studies.study_scene",
    "DataFrame": "frames.frame_scene",
}


def explore(
    result: object,
    *,
    column: str | Sequence[str] | None = None,
    m: folium.Map | None = None,
    title: str | None = None,
    subtitle: str | None = None,
    note: str | None = None,
    tiles: str | None = None,
    attr: str | None = None,
    **options: Unpack[LayerOptions],
) -> folium.Map:
    """Return a map of a result or a GeoDataFrame, with a title, a legend and tooltips.

    Parameters
    ----------
    m
        An earlier map to draw on.
    title, subtitle, note
        Words for the panel, in place of the usual title and subtitle.
    tiles, attr
        A tile provider's name, or a URL and its credit. Without them the page contacts nobody.
    column, **options
        Those of this kind of result, which docs/maps.md lists.
    """
    known = options_of(result)
    given: dict[str, Any] = {**options} if column is None else {**options, "column": column}
    for name in given.keys() - known:
        common = list(MapOptions.__annotations__)
        raise InputError(f"{name}: no such option; this map takes {', '.join(known + common)}")
    if attr is not None and tiles is None:
        raise InputError("attr: is the credit for tiles, so it needs the tiles option")

    scene = _scene_function(result)(result, **given)
    panel = replace(
        scene.panel,
        title=scene.panel.title if title is None else str(title),
        subtitle=scene.panel.subtitle if subtitle is None else str(subtitle),
        notes=[*map(sentence, filter(None, scene.panel.notes)), *filter(None, [note])],
    )
    m = add_scene(replace(scene, panel=panel), m)
    if tiles is not None:
        add_tiles(m, tiles, attr)
    return m


def options_of(result: object) -> list[str]:
    """Return the options that are particular to one result's map."""
    _, *options = inspect.signature(_scene_function(result)).parameters.values()
    if options and options[0].kind == options[0].VAR_KEYWORD:
        return list(get_args(options[0].annotation)[0].__annotations__)
    return [option.name for option in options]


def _scene_function(result: object) -> Callable[..., Scene]:
    for kind in type(result).__mro__:
        if kind.__name__ in _SCENES:
            module, function = _SCENES[kind.__name__].split(".")
            return getattr(import_module(f"geoengine.maps.{module}"), function)
    raise InputError(
        f"explore: cannot draw a {type(result).__name__}; give a result or a GeoDataFrame"
    )
