"""Speeds and congestion through the week, dry and in rain.

A table of every link at every hour would not fit a page. The page gets the few weights and
curves of `Costs` instead, and multiplies them out for the moment that the reader picks.
"""

import re
from typing import TYPE_CHECKING

import numpy as np

from geoengine.conditions.slots import DAY_SLOTS, SLOT_S
from geoengine.errors import InputError
from geoengine.jit import Ints
from geoengine.maps import colours
from geoengine.maps.packing import Numbers
from geoengine.maps.roads import MOST_LINES, link_layer, link_ranks, thinned
from geoengine.maps.scene import Bounds, Control, Field, InfoPanel, Measure, Scene
from geoengine.network.network import Network
from geoengine.routing.costs import Costs

if TYPE_CHECKING:
    from geoengine.planner.planner import Planner
    from geoengine.traveltime.model import TravelTimeModel

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_STEP_MIN = 15
_NIGHT_SLOTS = 5 * 3600 // SLOT_S  # midnight to five
_CONGESTION_BREAKS = (1.1, 1.25, 1.5, 2, 2.5)
_HEAVY_RAIN_MM_H = 10.0


def planner_scene(
    planner: "Planner",
    *,
    column: str | None = None,
    day: str = "Tue",
    time: str | None = None,
    rain_mm_h: float | None = None,
) -> Scene:
    """Draw each direction of each road, with a slider for the time and a switch for rain.

    Parameters
    ----------
    column
        "congestion" or "speed_kph": which to show first.
    day, time
        Where the controls start, such as "Fri" and "16:30". Unless given, at the slowest time.
    rain_mm_h
        The rain of the switch, which then starts on. Unless given it is 10, and off.
    """
    notes = [f"Scenario: {planner.scenario}."] if planner.scenario else []
    notes += ["These are the usual speeds, without the live data."] * planner.is_live
    start = _Start(column, day, time, rain_mm_h)
    return _scene(planner.network, planner.costs, planner.model, start, notes)


def model_scene(
    model: "TravelTimeModel",
    *,
    network: Network | None = None,
    column: str | None = None,
    day: str = "Tue",
    time: str | None = None,
    rain_mm_h: float | None = None,
) -> Scene:
    """Draw what `planner_scene` does, given the `network` that the model was trained on."""
    if not isinstance(network, Network):
        raise InputError("network: give the one that the model was trained on")
    model.check_network(network)
    return _scene(network, model.costs, model, _Start(column, day, time, rain_mm_h), [])


class _Start:
    """Where the controls stand when the page opens."""

    def __init__(self, column: str | None, day: str, time: str | None, mm_h: float | None) -> None:
        if column not in (None, "congestion", "speed_kph"):
            raise InputError(f"column: must be congestion or speed_kph, not {column!r}")
        if str(day)[:3].title() not in _DAYS:
            raise InputError(f"day: must be one of {', '.join(_DAYS)}, not {day!r}")
        clock = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:\d\d)?", str(time))
        if time is not None and clock is None:
            raise InputError(f"time: write it like 08:15, not {time!r}")
        if mm_h is not None and not (isinstance(mm_h, int | float) and 0 <= mm_h <= 500):
            raise InputError(f"rain_mm_h: must be from 0 to 500, not {mm_h!r}")
        self.column, self.day = column, _DAYS.index(str(day)[:3].title())
        self.step = (int(clock[1]) * 60 + int(clock[2])) // _STEP_MIN if clock else None
        self.is_wet, self.mm_h = bool(mm_h), mm_h or _HEAVY_RAIN_MM_H


def _scene(
    network: Network, costs: Costs, model: "TravelTimeModel | None", start: _Start, notes: list[str]
) -> Scene:
    links, left_out = thinned(link_ranks(network), MOST_LINES, "links")
    by_day = costs.curves.reshape(len(_DAYS), DAY_SLOTS, -1)
    curves, weights = by_day[:, :: _STEP_MIN * 60 // SLOT_S], costs.weights[links]
    passes = np.ones(len(links)) if model is None else model.observed[links]
    slowest = int((curves[start.day] @ (passes @ weights)).argmax())
    is_open = np.isfinite(costs.link_s[links])
    base_kph = 3.6 * network.graph.links.length_m[links] / np.maximum(costs.link_s[links], 1e-3)
    inputs = {
        "baseKph": Numbers(np.where(is_open, base_kph, np.nan), 2),
        "weights": Numbers(weights, 3),
        "rainWeights": Numbers(costs.rain_weight[links], 2),
        "curves": Numbers(curves, 4),
        "night": Numbers(by_day[:, :_NIGHT_SLOTS].mean(axis=(0, 1)), 4),
        "rainLevels": [0, float(costs.rain_levels(start.mm_h))],
    }
    clock = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(0, 24 * 60, _STEP_MIN)]
    controls = [
        Control("Day", "switch", _DAYS, start.day),
        Control("Time", "slider", clock, slowest if start.step is None else start.step),
        Control("Weather", "switch", ["Dry", f"Rain, {start.mm_h:g} mm/h"], int(start.is_wet)),
    ]
    is_town = not is_open.any() or np.quantile(base_kph[is_open], 0.98) < 55
    measures = [
        Measure(
            "Congestion", colours.WORSENING, unit="\u00d7 night-time travel time",
            breaks=_CONGESTION_BREAKS, missing="Closed", formula="congestion",
        ),
        Measure(
            "Speed", colours.RED_TO_BLUE, unit="km/h", missing="Closed", formula="speed", top="low",
            breaks=(10, 15, 20, 25, 35) if is_town else (15, 25, 35, 50, 70),
        ),
    ]  # fmt: skip
    if start.column == "speed_kph" or (start.column is None and model is None):
        measures.reverse()

    if model is None:
        subtitle, fields = "From the map's tags, the same at every hour", []
    else:
        subtitle, fields = "Usual for the time of week", [Field("Trips seen", Numbers(passes))]
        seen = np.mean(model.observed > 0)
        notes.append(f"Trips were seen on {seen:.0%} of the links. The pale ones are estimated.")
        notes.append(model.rain_note(start.mm_h))
    layer = link_layer(
        network,
        links,
        fields,
        measures=measures,
        controls=controls,
        inputs=inputs,
        faint=Numbers((passes == 0) & is_open),
    )
    panel = InfoPanel("Speeds and congestion", subtitle, notes=notes + left_out)
    return Scene(panel, [layer], network, _driven_area(network, links[passes > 0]))


def _driven_area(network: Network, driven: Ints) -> Bounds | None:
    """Return the box around most of the driven links, where that is a small part of the map."""
    nodes, tails = network.graph.nodes, network.graph.links.tail
    if not 0 < len(driven) < len(tails) / 2:
        return None
    places = np.column_stack([nodes.lon, nodes.lat])[tails[driven]]
    (west, south), (east, north) = np.quantile(places, [0.02, 0.98], axis=0)
    return west, south, east, north
