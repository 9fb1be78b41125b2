"""Scenes on a folium map, and the map as one file that needs no network."""

import base64
import html
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import folium
from branca.element import Element, MacroElement

from geoengine.errors import InputError
from geoengine.maps.colours import DISTINCT
from geoengine.maps.packing import to_script
from geoengine.maps.roads import background
from geoengine.maps.scene import Layer, Scene, union
from geoengine.storage import PICTURE_SUFFIXES, PathLike, atomic_path

_SCRIPTS = ("data.js", "canvas.js", "panel.js", "search.js", "picture.js", "page.js")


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
        self.is_report = False  # every tab's words are shown at once

    def render(self, **_: Any) -> None:  # type: ignore[override]
        scenes = [scene for tab in self.tabs.values() for scene in tab]
        networks = {s.network.fingerprint: s.network for s in scenes if s.network is not None}
        around = union([scene.bounds for scene in scenes])
        content = {
            "title": self.title,
            "note": self.note,
            "is_report": self.is_report,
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
        """Write the libraries into the page. Link only those that icons and plugins need."""
        figure: Any = self.get_root()
        added = [each for each in _descendants(self) if not isinstance(each, _Scenes)]
        has_icons = any(isinstance(each, folium.Icon) for each in added)
        self.default_js = [js for js in folium.Map.default_js if has_icons and "marker" in js[0]]
        is_linked = has_icons or any(getattr(each, "default_js", ()) for each in added)
        self.default_css = [
            css for css in folium.Map.default_css if is_linked and css[0] != "leaflet_css"
        ]
        self.glyphicons_css = folium.Map.glyphicons_css if has_icons else ""
        libraries = (
            f"<!-- Leaflet: {_asset('leaflet/LICENSE')} -->"
            f"<style>{_asset('leaflet/leaflet.css')}</style>"
            f"<script>{_asset('leaflet/leaflet.js')}</script>"
            '<link rel="icon" href="data:,">'
        )
        if not all(isinstance(each, folium.TileLayer) for each in added):
            libraries += _for_folium_layers()
        figure.header.add_child(_Verbatim(libraries), name="leaflet")
        super().render(**kwargs)
        for each in added:  # a plugin that could not load must not take later layers with it
            if script := figure.script._children.get(each.get_name()):
                guarded = f"try {{{script.render()}\n}} catch (error) {{ console.error(error); }}"
                figure.script.add_child(_Verbatim(guarded), name=each.get_name())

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
    tab = tabs.setdefault(next(iter(tabs), ""), [])
    title = scene.panel.title
    if any(title == other.panel.title for other in tab):
        title = f"{title} {len(tab) + 1}"

    def told_apart(layer: Layer) -> Layer:
        colour = layer.colour or DISTINCT[len(tab) % len(DISTINCT)]
        return replace(layer, colour=colour, label=title if layer.label == "" else layer.label)

    panel, layers = replace(scene.panel, title=title), [*map(told_apart, scene.layers)]
    tab.append(replace(scene, panel=panel, layers=layers))
    return m


def add_tiles(m: folium.Map, tiles: str, attr: str | None) -> None:
    """Put a tile server's map beneath the roads."""
    try:
        folium.TileLayer(tiles, attr=attr, name="Tiles", max_zoom=20, max_native_zoom=19).add_to(m)
    except ValueError as error:
        raise InputError(
            f"tiles: give a provider's name, such as OpenStreetMap, or a URL with attr ({error})"
        ) from error


def combine(
    maps: Mapping[str, folium.Map], *, title: str = "", note: str = "", tabs: bool = True
) -> folium.Map:
    """Return one page with a tab for each named map that `explore` made.

    The `title` stands above the tabs, and the `note` on all of them. With ``tabs=False`` the maps'
    words follow one another as in a report, and the reader picks which is drawn.
    """
    if not maps:
        raise InputError("combine: needs at least one map")
    page = OfflineMap()
    combined = _scenes_of(page)
    combined.title, combined.note, combined.is_report = title, note, not tabs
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
    """Write a map to one HTML file, or to a picture: .png, .jpg, .pdf or .svg.

    A failure leaves the old file. A map from `explore` opens with no network, and contacts
    nobody unless it was given tiles.
    """
    if not isinstance(m, folium.Map):
        raise InputError(
            f"save_map: takes a folium map, such as {type(m).__name__}.explore() gives"
        )
    if Path(path).suffix.lower() in PICTURE_SUFFIXES:
        from geoengine.maps.picture import save_picture

        parts = list(m._children.values())
        if len(parts) != 1 or not isinstance(parts[0], _Scenes) or len(parts[0].tabs) != 1:
            raise InputError(
                f"{path}: a picture takes one map from explore(), with no tabs, tiles or folium "
                "layers; save this one as .html, and print it"
            )
        save_picture(next(iter(parts[0].tabs.values())), path)
        return
    page = m.get_root().render()
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _descendants(element: Element) -> list[Element]:
    return [each for child in element._children.values() for each in (child, *_descendants(child))]


def _for_folium_layers() -> str:
    """Return jQuery, Leaflet's images, and a plain marker for icons that cannot be fetched."""

    def image(name: str) -> str:
        data = files("geoengine.maps").joinpath("assets", "leaflet", "images", name).read_bytes()
        return f"data:image/png;base64,{base64.b64encode(data).decode()}"

    marker = image("marker-icon-2x.png")
    urls = {"iconUrl": marker, "iconRetinaUrl": marker, "shadowUrl": image("marker-shadow.png")}
    return (
        f"<!-- jQuery: {_asset('jquery/LICENSE')} --><script>{_asset('jquery/jquery.min.js')}\n"
        f"L.Icon.Default.mergeOptions({to_script(urls)}); L.Icon.Default.imagePath = '';\n"
        "L.AwesomeMarkers = { icon: () => new L.Icon.Default() };</script><style>"
        ".leaflet-container .leaflet-control-layers a.leaflet-control-layers-toggle "
        f"{{ background-image: url({image('layers-2x.png')}); background-size: 26px }}</style>"
    )


def _scenes_of(m: folium.Map) -> _Scenes:
    if not isinstance(m, folium.Map):
        raise InputError(f"m: must be a folium map, not {type(m).__name__}")
    if "geoengine" not in m._children:
        m.add_child(_Scenes(), name="geoengine")
    return m._children["geoengine"]  # type: ignore[return-value]


def _asset(name: str) -> str:
    return files("geoengine.maps").joinpath("assets", name).read_text(encoding="utf-8")
