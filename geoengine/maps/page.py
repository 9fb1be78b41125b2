"""Scenes on a folium map, and the map as one file that needs no network."""

import html
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import folium
from branca.element import Element, MacroElement

from geoengine.errors import InputError
from geoengine.maps.packing import to_script
from geoengine.maps.roads import background
from geoengine.maps.scene import Scene, union
from geoengine.storage import PathLike, atomic_path

_SCRIPTS = ("data.js", "canvas.js", "panel.js", "page.js")


class _Verbatim(Element):
    """Markup that is never read as a template, which is what folium does with all other text."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.markup = markup

    def render(self, **_: Any) -> str:
        return self.markup


class _Scenes(MacroElement):
    """All that geoengine draws on one map. Scenes on the same tab are seen together."""

    def __init__(self) -> None:
        super().__init__()
        self.tabs: dict[str, list[Scene]] = {}
        self.title = self.note = ""

    def render(self, **_: Any) -> None:  # type: ignore[override]
        scenes = [scene for tab in self.tabs.values() for scene in tab]
        networks = {s.network.fingerprint: s.network for s in scenes if s.network is not None}
        around = union([scene.bounds for scene in scenes])
        content = {
            "title": self.title,
            "note": self.note,
            "backgrounds": [background(each, around or each.bounds) for each in networks.values()],
            "tabs": [
                {
                    "name": name,
                    "bounds": union([scene.bounds for scene in tab]),
                    "scenes": [{"panel": scene.panel, "layers": scene.layers} for scene in tab],
                }
                for name, tab in self.tabs.items()
            ],
        }
        figure: Any = self.get_root()
        figure.title = figure.title or html.escape(self.title or scenes[0].panel.title)
        code = "\n".join(map(_asset, _SCRIPTS))
        tools = f"<style>{_asset('page.css')}</style><script>(() => {{\n{code}}})();</script>"
        figure.header.add_child(_Verbatim(tools), name="geoengine")
        call = f"geoengineShow({self._parent.get_name()}, {to_script(content)});"  # type: ignore[union-attr]
        figure.script.add_child(_Verbatim(call), name=self.get_name())


class OfflineMap(folium.Map):
    """A folium map that carries its own copy of Leaflet."""

    def __init__(self) -> None:
        super().__init__(
            tiles=None, zoom_control="topright", font_size="13px", zoom_snap=0.1, max_zoom=20
        )
        self.options["max_zoom"] = 20

    def render(self, **kwargs: Any) -> None:  # type: ignore[override]
        """Write Leaflet into the page. Link folium's libraries only for layers that need them."""
        children = self._children.values()
        is_ours = all(isinstance(child, _Scenes | folium.TileLayer) for child in children)
        self.default_js = (
            [] if is_ours else [js for js in folium.Map.default_js if js[0] != "leaflet"]
        )
        self.default_css = [] if is_ours else folium.Map.default_css
        self.glyphicons_css = "" if is_ours else folium.Map.glyphicons_css
        leaflet = (
            f"<!-- Leaflet: {_asset('leaflet/LICENSE')} -->"
            f"<style>{_asset('leaflet/leaflet.css')}</style>"
            f"<script>{_asset('leaflet/leaflet.js')}</script>"
            '<link rel="icon" href="data:,">'
        )
        self.get_root().header.add_child(_Verbatim(leaflet), name="leaflet")  # type: ignore[attr-defined]
        super().render(**kwargs)

    def save(self, outfile: Any, close_file: bool = True, **kwargs: Any) -> None:
        """Write the page to a path, as `save_map` does, or to an open binary file."""
        if hasattr(outfile, "write"):
            super().save(outfile, close_file, **kwargs)
        else:
            save_map(self, outfile)


def add_scene(scene: Scene, m: folium.Map | None) -> folium.Map:
    """Draw a scene on a new map, or on an earlier one: on its first tab, if it has tabs."""
    m = OfflineMap() if m is None else m
    tabs = _scenes_of(m).tabs
    tabs.setdefault(next(iter(tabs), ""), []).append(scene)
    return m


def add_tiles(m: folium.Map, tiles: str, attr: str | None) -> None:
    """Put a tile server's map beneath the roads."""
    try:
        folium.TileLayer(tiles, attr=attr, name="Tiles", max_zoom=20, max_native_zoom=19).add_to(m)
    except ValueError as error:
        raise InputError(
            f"tiles: give a provider's name, such as OpenStreetMap, or a URL with attr ({error})"
        ) from error


def combine(maps: Mapping[str, folium.Map], *, title: str = "", note: str = "") -> folium.Map:
    """Return one page with a tab for each named map that `explore` made.

    The `title` stands above the tabs, and the `note` on all of them.
    """
    if not maps:
        raise InputError("combine: needs at least one map")
    page = OfflineMap()
    combined = _scenes_of(page)
    combined.title, combined.note = title, note
    for name, m in maps.items():
        parts = list(getattr(m, "_children", {}).values())
        if len(parts) != 1 or not isinstance(parts[0], _Scenes):
            raise InputError(
                f"combine: {name!r} must be a map from explore(); "
                "add tiles and other folium layers to the combined page"
            )
        combined.tabs[str(name)] = [scene for tab in parts[0].tabs.values() for scene in tab]
    return page


def save_map(m: folium.Map, path: PathLike) -> None:
    """Write a map to one HTML file. A failure leaves the old file.

    A map from `explore` opens with no network, and contacts nobody unless it was given tiles.
    """
    if not isinstance(m, folium.Map):
        raise InputError(
            f"save_map: takes a folium map, such as {type(m).__name__}.explore() gives"
        )
    page = m.get_root().render()
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _scenes_of(m: folium.Map) -> _Scenes:
    if not isinstance(m, folium.Map):
        raise InputError(f"m: must be a folium map, not {type(m).__name__}")
    if "geoengine" not in m._children:
        m.add_child(_Scenes(), name="geoengine")
    return m._children["geoengine"]  # type: ignore[return-value]


def _asset(name: str) -> str:
    return files("geoengine.maps").joinpath("assets", name).read_text(encoding="utf-8")
