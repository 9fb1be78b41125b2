"""The scene description: what a map shows, as data that the page's scripts read by name."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from geoengine.maps.colours import BLUE
from geoengine.maps.packing import Numbers
from geoengine.network.network import Network

Bounds = tuple[float, float, float, float]  # west, south, east, north

KIND_ORDER = {"areas": 0, "lines": 1, "points": 2, "crosses": 2, "pins": 3}  # from the bottom up

_DEGREE_DECIMALS = 6  # a tenth of a metre


@dataclass(frozen=True)
class Geometries:
    """Points, lines or rings end to end, with the number of points in each."""

    counts: Numbers
    lon: Numbers
    lat: Numbers
    owner: Numbers | None = None  # each one's feature, where a feature may have several

    @classmethod
    def of(
        cls,
        lon: ArrayLike,
        lat: ArrayLike,
        counts: ArrayLike | None = None,
        owner: ArrayLike | None = None,
    ) -> "Geometries":
        """Make shapes from degrees. With no `counts` they are points."""
        return cls(
            Numbers(np.ones(np.size(lon)) if counts is None else counts),
            Numbers(lon, _DEGREE_DECIMALS, stepwise=True),
            Numbers(lat, _DEGREE_DECIMALS, stepwise=True),
            None if owner is None else Numbers(owner, stepwise=True),
        )

    @property
    def bounds(self) -> Bounds | None:
        """The box around them, if there are any."""
        lon, lat = np.asarray(self.lon.values), np.asarray(self.lat.values)
        return (lon.min(), lat.min(), lon.max(), lat.max()) if lon.size else None


@dataclass(frozen=True)
class Field:
    """A line of each feature's tooltip: a number, or an index into `texts`."""

    label: str
    values: Numbers
    unit: str = ""
    texts: Sequence[str] | None = None


@dataclass(frozen=True)
class Measure:
    """What colours the features: numbers cut at `breaks`, or indexes into `texts`.

    `values` has an axis for each of the layer's controls, and last one for its features. In its
    place, `formula` names a function in assets/data.js, and `opening` has the values at the
    controls' first positions. Those are for pictures, and stay out of the page.
    """

    label: str
    colours: Sequence[str]
    values: Numbers | None = None
    unit: str = ""
    breaks: Sequence[float] | None = None
    texts: Sequence[str] | None = None
    missing: str = "No value"
    formula: str | None = None
    legend: bool = True
    top: Literal["high", "low", "both"] = "high"  # the end that is ranked first, and drawn on top
    opening: Numbers | None = field(default=None, repr=False)

    def class_labels(self, unit: str = "") -> list[str]:
        """Return what each colour stands for."""
        if not self.breaks:
            return list(self.texts or ["all"])
        cuts = [f"{cut:,.8g}" for cut in self.breaks]
        between = [f"{low} to {high}{unit}" for low, high in itertools.pairwise(cuts)]
        return [f"under {cuts[0]}{unit}", *between, f"{cuts[-1]}{unit} or more"]


@dataclass(frozen=True)
class Caveat:
    """Why some figures are not plain facts. Their features are drawn pale, and tooltips say so.

    `values` is 1 where it applies. It is shaped as a measure's, or has only the features' axis, or
    with `by_step` only the controls' axes.
    """

    label: str
    values: Numbers
    by_step: bool = False


@dataclass(frozen=True)
class Control:
    """A choice that the reader makes on the page."""

    label: str
    kind: Literal["slider", "switch", "list"]
    options: Sequence[str]
    chosen: int = 0


@dataclass(frozen=True)
class ChartSeries:
    """A line of a chart, with any band around it. A lone value is drawn as a dot."""

    values: Numbers
    label: str | None = None
    colour: str = BLUE
    low: Numbers | None = None
    high: Numbers | None = None


@dataclass(frozen=True)
class Chart:
    """Lines over labelled steps. In a layer, each series has a row of steps for each feature."""

    title: str
    labels: Sequence[str]
    series: Sequence[ChartSeries]


@dataclass(frozen=True)
class Layer:
    """Features of one kind, in one `colour` or by the reader's choice of `measures`."""

    kind: Literal["lines", "areas", "points", "crosses", "pins"]
    shapes: Geometries
    colour: str = "#333333"  # with "", the page picks one
    measures: Sequence[Measure] = ()
    controls: Sequence[Control] = ()
    fields: Sequence[Field] = ()  # the first is the tooltip's heading
    charts: Sequence[Chart] = ()  # in popups
    label: str | None = None  # the legend's entry for a layer of one colour; "" is the title
    size: float = 3  # pixels across, in a street-level view
    sizes: Numbers | None = None  # a factor for each feature
    sides: Numbers | None = None  # how many of its widths a line lies to the right
    shrinks: bool = True  # as the reader zooms out
    casing: str | None = None  # the colour of an outline
    covers: bool = False  # it holds every road, so the background need not be drawn
    arrows: bool = False
    opacity: float = 1
    caveats: Sequence[Caveat] = ()
    ranked: bool = False  # list the top of the scale, by the names in the first field
    distances_km: Numbers | None = None  # of features that lie end to end: draws a space-time chart
    letters: Sequence[str] | None = None  # on pins
    hubs: Geometries | None = None  # one for each option of the first control, with rays
    inputs: dict[str, Any] | None = None  # of a measure's formula


@dataclass(frozen=True)
class Bar:
    """A quantity in the panel, with any range."""

    label: str
    colour: str
    text: str
    value: float
    low: float | None = None
    high: float | None = None
    most: float | None = None  # the value that fills the panel, unless another bar's is larger


@dataclass(frozen=True)
class InfoPanel:
    """The words beside the map."""

    title: str
    subtitle: str = ""
    figures: Sequence[tuple[str, str]] = ()  # a value, and what it is
    bars: Sequence[Bar] = ()
    chart: Chart | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Scene:
    """One result: its layers from the bottom up, and the network to draw beneath them."""

    panel: InfoPanel
    layers: Sequence[Layer]
    network: Network | None = field(default=None, repr=False)
    view: Bounds | None = None  # to open on, where that is not all of the layers

    @property
    def bounds(self) -> Bounds | None:
        """The opening view."""
        shapes = [s for each in self.layers for s in (each.shapes, each.hubs) if s]
        whole = self.network.bounds if self.network else None
        return self.view or union([each.bounds for each in shapes]) or whole


def union(boxes: Sequence[Bounds | None]) -> Bounds | None:
    """Return the box around some boxes."""
    known = np.array([box for box in boxes if box is not None]).reshape(-1, 4)
    return (*known[:, :2].min(0).tolist(), *known[:, 2:].max(0).tolist()) if len(known) else None
