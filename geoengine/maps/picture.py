"""Scenes as a static map for a report, drawn by matplotlib: with a legend, a scale and a credit."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager, patheffects, rc_context
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Bools, Floats, Ints
from geoengine.maps import colours
from geoengine.maps.packing import Numbers
from geoengine.maps.roads import background
from geoengine.maps.scene import KIND_ORDER, Geometries, Layer, Scene, union
from geoengine.storage import PathLike, atomic_path

_WIDTH_PT, _DPI = 520, 200  # the text width of an A4 page
_PIXEL_PT = 0.7  # a layer's sizes are in a screen's pixels
_GROUND, _ROAD, _NO_VALUE, _GREY = "#f7f6f2", "#d4d2cc", "#9aa0a6", "#5b6673"
_FAINT = 0.33
_MOST_NAMES = 25
_FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei")


class _Sheet:
    """Axes in Web Mercator, whose unit is a point on the paper."""

    def __init__(self, bounds: tuple[float, float, float, float]) -> None:
        west, south, east, north = bounds
        low, high = _mercator([west, east], [south, north])
        span = 1.1 * np.maximum(high - low, 0.002)
        self.size = np.array([1, np.clip(span[1] / span[0], 0.6, 1.1)]) * _WIDTH_PT
        self._middle, self._scale = (low + high) / 2, (self.size / span).min()
        self.point_m = DEGREE_M * np.cos(np.radians((south + north) / 2)) / self._scale
        self.growth = np.clip((2.4 / (self.point_m * _PIXEL_PT)) ** 0.48, 0.25, 2.6)
        self.figure = Figure(self.size / 72, _DPI)
        self.axes: Any = self.figure.add_axes((0, 0, 1, 1), facecolor=_GROUND, xticks=[], yticks=[])
        self.axes.set(xlim=(0, self.size[0]), ylim=(0, self.size[1]))
        self.axes.spines[:].set_color(_ROAD)

    def parts(self, shapes: Geometries) -> list[Floats]:
        """Return each point, line or ring on the paper."""
        points = (_mercator(shapes.lon.values, shapes.lat.values) - self._middle) * self._scale
        ends = np.cumsum(np.asarray(shapes.counts.values, int))
        return np.split(points + self.size / 2, ends)[:-1]


def save_picture(scenes: Sequence[Scene], path: PathLike) -> None:
    """Draw stacked scenes as they open on a page, and write them as `path`'s suffix says."""
    installed = font_manager.get_font_names()
    fonts = [name for name in _FONTS if name in installed]
    with rc_context({"font.family": fonts, "font.size": 8, "text.parse_math": False}):
        bounds = union([scene.bounds for scene in scenes]) or (0, 0, 0, 0)
        sheet = _Sheet(bounds)
        networks = {scene.network for scene in scenes if scene.network is not None}
        grounds = [background(network, bounds) for network in networks]
        for roads in grounds:
            for layer in roads["cover"]:
                _draw(sheet, layer)
            _draw(sheet, Layer("lines", roads["shapes"], _ROAD, sizes=roads["sizes"]))
        layers = [layer for scene in scenes for layer in scene.layers]
        for layer in sorted(layers, key=lambda layer: KIND_ORDER[layer.kind]):
            _draw(sheet, layer)
        for roads in grounds:
            _name_streets(sheet, roads, fonts)
        _scale_and_credit(sheet)
        _caption(sheet, scenes)
        with atomic_path(path) as draft:
            sheet.figure.savefig(draft, dpi=_DPI, bbox_inches="tight")


def _mercator(lon: Any, lat: Any) -> Floats:
    north = np.degrees(np.arcsinh(np.tan(np.radians(np.clip(lat, -85, 85)))))
    return np.column_stack([np.asarray(lon, float), north])


def _opening(layer: Layer, values: Numbers) -> Floats:
    """Return values that have the controls' axes, at the controls' first positions."""
    shape = [len(control.options) for control in layer.controls]
    by_step = np.asarray(values.values, float).reshape(*shape, -1)
    return by_step[tuple(control.chosen for control in layer.controls)].round(values.decimals)


def _classes(layer: Layer) -> tuple[Ints, list[Bools]]:
    """Return each feature's class by the first measure, or -1, and where each caveat applies."""
    measure = layer.measures[0]
    if measure.opening is not None:
        values = np.round(np.asarray(measure.opening.values), measure.opening.decimals)
    else:
        values = _opening(layer, measure.values or Numbers([]))
    index = values if measure.breaks is None else np.searchsorted(measure.breaks, values, "right")
    applying = []
    for caveat in layer.caveats:
        flags = np.ravel(caveat.values.values)
        is_by_feature = len(flags) == len(values) and not caveat.by_step
        flags = flags if is_by_feature else _opening(layer, caveat.values)
        applying.append((flags > 0) & ~np.isnan(values))
    return np.where(np.isnan(values), -1, index).astype(int), applying


def _draw(sheet: _Sheet, layer: Layer) -> None:
    parts, owner = sheet.parts(layer.shapes), layer.shapes.owner
    if not parts:
        return
    feature = np.arange(len(parts)) if owner is None else np.asarray(owner.values, int)
    colour, alpha = np.full(len(parts), layer.colour), np.full(len(parts), float(layer.opacity))
    order = np.arange(len(parts))
    if layer.measures:
        measure, (classes, applying) = layer.measures[0], _classes(layer)
        classes, is_faint = classes[feature], np.any([*applying, classes < 0], axis=0)[feature]
        colour = np.array([*measure.colours, _NO_VALUE])[classes]
        alpha[is_faint & (classes >= 0)] = _FAINT
        middle = (len(measure.colours) - 1) / 2
        level = {"high": classes, "low": -classes, "both": abs(classes - middle)}[measure.top]
        order = np.lexsort((level, ~is_faint))
    size = np.full(len(parts), layer.size * _PIXEL_PT * (sheet.growth if layer.shrinks else 1))
    size *= 1 if layer.sizes is None else np.asarray(layer.sizes.values)[feature]

    axes, style = sheet.axes, {"zorder": 1, "rasterized": len(parts) > 20_000}
    if layer.kind == "areas":
        firsts = np.flatnonzero(np.diff(feature, prepend=-1))
        areas = [_area(parts[a:b]) for a, b in zip(firsts, [*firsts[1:], None], strict=True)]
        edges = layer.casing or colour[firsts]
        filled = PathCollection(areas, facecolors=colour[firsts], edgecolors=edges, **style)
        axes.add_collection(filled, autolim=False).set(alpha=layer.opacity, linewidth=0.7)
    elif layer.kind == "lines":
        shift = size * (0 if layer.sides is None else np.asarray(layer.sides.values)[feature])
        lines = [_shifted(parts[at], shift[at]) for at in order]
        strokes = [(layer.casing, size[order] + 2, 1)] if layer.casing else []
        for ink, width, opacity in [*strokes, (colour[order], size[order], alpha[order])]:
            drawn = LineCollection(lines, colors=ink, linewidths=width, capstyle="round", **style)
            axes.add_collection(drawn, autolim=False).set_alpha(opacity)
    elif layer.kind == "pins":
        _pins(axes, parts, layer.letters or ())
    else:
        x, y = np.concatenate(parts)[order].T
        look = (
            {"marker": "x"} if layer.kind == "crosses" else {"edgecolors": layer.casing or "none"}
        )
        axes.scatter(
            x,
            y,
            np.maximum(size[order], 1.5) ** 2,
            colour[order],
            alpha=alpha[order],
            **look,
            **style,
        )
    if layer.hubs is not None:
        _pins(axes, [sheet.parts(layer.hubs)[layer.controls[0].chosen]], "A")


def _area(rings: list[Floats]) -> Path:
    """Return rings as one path, with those inside an earlier one turned round to make holes."""
    paths: list[Path] = []
    for ring in rings:
        is_hole = sum(each.contains_point(ring[0]) for each in paths) % 2 == 1
        is_clockwise = np.sum(np.diff(ring[:, 0]) * (ring[1:, 1] + ring[:-1, 1])) > 0
        paths.append(Path(ring if is_hole == is_clockwise else ring[::-1], closed=True))
    return Path.make_compound_path(*paths)


def _shifted(line: Floats, right: float) -> Floats:
    if not right:
        return line
    along = np.vstack([line[1:], line[-1:]]) - np.vstack([line[:1], line[:-1]])
    return line + right * along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-9)[:, None]


def _pins(axes: Any, points: list[Floats], letters: Sequence[str]) -> None:
    disc = {"boxstyle": "circle,pad=0.25", "facecolor": colours.INK, "edgecolor": "white"}
    for point, letter in zip(points, letters, strict=True):
        axes.text(
            *point[0],
            letter,
            c="white",
            ha="center",
            va="center",
            weight="bold",
            bbox=disc,
            clip_on=True,
            zorder=4,
        )


def _name_streets(sheet: _Sheet, roads: dict[str, Any], fonts: list[str]) -> None:
    """Name the longest and greatest roads in view, where a font has the letters."""
    letters = {
        code
        for name in fonts
        for code in font_manager.get_font(font_manager.findfont(name)).get_charmap()
    }
    ends = np.array([part[[0, -1]] for part in sheet.parts(roads["shapes"])])
    middle, chord = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    merit = np.hypot(*chord.T) / (2 + roads["ranks"].values)
    merit *= (np.abs(middle - sheet.size / 2) < sheet.size / 2 - 35).all(axis=1)
    written: dict[str, Any] = {}
    halo = [patheffects.withStroke(linewidth=2, foreground=_GROUND)]
    for road in np.argsort(-merit)[: min(200, np.count_nonzero(merit > 2))]:
        name = roads["names"].texts[roads["names"].values.values[road]]
        if name in written or not 0 < len(name) <= 40 or not letters.issuperset(map(ord, name)):
            continue
        angle = (np.degrees(np.arctan2(*chord[road, ::-1])) + 90) % 180 - 90
        text = sheet.axes.text(
            *middle[road], f"{name}\n", size=6, c="#4b535c", ha="center", va="center",
            linespacing=2, rotation=angle, rotation_mode="anchor", path_effects=halo, clip_on=True,
        )  # fmt: skip
        box = text.get_window_extent()
        if len(written) >= _MOST_NAMES or box.count_overlaps(list(written.values())):
            text.remove()
        else:
            written[name] = box


def _scale_and_credit(sheet: _Sheet) -> None:
    most_m = 100 * sheet.point_m
    power = 10 ** np.floor(np.log10(most_m))
    length_m = power * max(multiple for multiple in (1, 2, 5) if multiple * power <= most_m)
    end, axes = 10 + length_m / sheet.point_m, sheet.axes
    axes.fill_between([0, sheet.size[0]], 0, 15, color="white", alpha=0.8, linewidth=0, zorder=5)
    axes.plot([10, end], [7, 7], c=colours.INK, linewidth=2, solid_capstyle="butt", zorder=6)
    words = f"{length_m:g} m" if length_m < 1000 else f"{length_m / 1000:g} km"
    style: dict[str, Any] = {"va": "center", "size": 7, "zorder": 6}
    axes.text(end + 4, 7, words, **style)
    axes.text(
        sheet.size[0] - 5, 7, "\u00a9 OpenStreetMap contributors", ha="right", c=_GREY, **style
    )


def _caption(sheet: _Sheet, scenes: Sequence[Scene]) -> None:
    """Write each scene's words and legends beneath the map."""
    top = -2.0

    def write(text: str, size: float = 8, **style: Any) -> None:
        nonlocal top
        for line in textwrap.wrap(text, int(1.75 * _WIDTH_PT / size)):
            top -= 1.45 * size
            sheet.axes.text(0, top, line, size=size, **style)

    for scene in scenes:
        panel = scene.panel
        write(panel.title, 12, weight="bold")
        write(panel.subtitle, c=_GREY)
        write(" \u00b7 ".join(" ".join(figure) for figure in panel.figures))
        for bar in panel.bars:
            write(f"{bar.label}: {bar.text}", c=bar.colour, weight="bold")
        for layer in scene.layers:
            heading, keys = _legend(layer)
            if keys:
                write(heading, weight="bold")
                columns = _WIDTH_PT // (40 + 5 * max(len(key.get_label()) for key in keys))
                legend = sheet.figure.legend(
                    handles=keys, loc="upper left", bbox_to_anchor=(0, (top - 2) / sheet.size[1]),
                    bbox_transform=sheet.axes.transAxes, ncols=max(columns, 1), frameon=False,
                    borderaxespad=0, columnspacing=1.2, handlelength=1.5,
                )  # fmt: skip
                top -= legend.get_window_extent().height * 72 / _DPI
        write(" ".join(panel.notes), 7, c=_GREY)
        top -= 4


def _legend(layer: Layer) -> tuple[str, list[Any]]:
    """Return a layer's heading, and a key for each of its classes."""

    def key(colour: str, label: str, alpha: float = 1) -> Line2D:
        marker = {"lines": "", "areas": "s", "crosses": "x"}.get(layer.kind, "o")
        edge = colours.INK if colour == colours.WHITE else colour
        width = 0 if marker else 4
        return Line2D([], [], lw=width, c=colour, mec=edge, marker=marker, alpha=alpha, label=label)

    if not layer.measures:
        return "", [key(layer.colour, layer.label)] if layer.label else []
    measure, (classes, applying) = layer.measures[0], _classes(layer)
    if not measure.legend:
        return "", []
    labels = measure.class_labels()
    keys = [
        key(colour, label)
        for at, (colour, label) in enumerate(zip(measure.colours, labels, strict=False))
        if measure.breaks is not None or at in classes
    ]
    keys += [key(_NO_VALUE, measure.missing)] * (-1 in classes)
    caveats = [each for each, at in zip(layer.caveats, applying, strict=True) if at.any()]
    keys += [
        key(measure.colours[-1], f"Pale: {each.label[0].lower()}{each.label[1:]}", _FAINT)
        for each in caveats
    ]
    choices = [f"{each.label}: {each.options[each.chosen]}" for each in layer.controls]
    heading = f"{measure.label} ({measure.unit})" if measure.unit else measure.label
    return " \u00b7 ".join([heading, *choices]), keys
