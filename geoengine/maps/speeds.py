"""Speeds and congestion through the week, dry and in rain.

A table of every link at every hour would not fit a page. The page gets the few weights and
curves of `Costs` instead, and multiplies them out for the moment that the reader picks.
"""

import re
from typing import TYPE_CHECKING

import numpy as np

from geoengine.conditions.calendar import SATURDAY
from geoengine.conditions.slots import DAY_SLOTS, SLOT_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.maps import colours
from geoengine.maps.packing import Numbers
from geoengine.maps.roads import MOST_LINES, link_layer, link_ranks, thinned
from geoengine.maps.scene import Bounds, Caveat, Control, Field, InfoPanel, Measure, Scene
from geoengine.network.network import Network
from geoengine.routing.costs import Costs
from geoengine.studies.learned import DAYS, UNSEEN, day_types, seen_hours

if TYPE_CHECKING:
    from geoengine.planner.planner import Planner
    from geoengine.traveltime.model import TravelTimeModel

_STEP_MIN = 15
_NIGHT_SLOTS = 5 * 3600 // SLOT_S  # midnight to five
_CONGESTION_BREAKS = (1.1, 1.25, 1.5, 2, 2.5)
_HEAVY_RAIN_MM_H = 10.0


def planner_scene(
    planner: "Planner",
    *,
    column: str | None = None,
    day: str | None = None,
    time: str | None = None,
    rain_mm_h: float | None = None,
) -> Scene:
    """Draw each direction of each road, with a slider for the time and a switch for rain.

    Parameters
    ----------
    column
        "congestion" or "speed_kph": which to show first.
    day, time
        Where the controls start, such as "Fri" or "Holiday", and "16:30". Unless given, at the
        slowest time of a working day that training saw.
    rain_mm_h
        The rain of the switch, which then starts on. Unless given it is 10, and off.
    """
    notes = [f"Scenario: {planner.scenario}."] if planner.scenario else []
    notes += ["These are the usual speeds, without the live data."] * planner.is_live
    start = _Start(column, day, time, rain_mm_h)
    return _scene(planner.network, planner.driving_costs, planner.model, start, notes)


def model_scene(
    model: "TravelTimeModel",
    *,
    network: Network | None = None,
    column: str | None = None,
    day: str | None = None,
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

    def __init__(
        self, column: str | None, day: str | None, time: str | None, mm_h: float | None
    ) -> None:
        if column not in (None, "congestion", "speed_kph"):
            raise InputError(f"column: must be congestion or speed_kph, not {column!r}")
        days = [name[:3] for name in DAYS]
        if day is not None and str(day)[:3].title() not in days:
            raise InputError(f"day: must be one of {', '.join(DAYS)}, not {day!r}")
        clock = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:\d\d)?", str(time))
        if time is not None and clock is None:
            raise InputError(f"time: write it like 08:15, not {time!r}")
        if mm_h is not None and not (isinstance(mm_h, int | float) and 0 <= mm_h <= 500):
            raise InputError(f"rain_mm_h: must be from 0 to 500, not {mm_h!r}")
        self.column, self.day = column, None if day is None else days.index(day[:3].title())
        self.step = (int(clock[1]) * 60 + int(clock[2])) // _STEP_MIN if clock else None
        self.is_wet, self.mm_h = bool(mm_h), mm_h or _HEAVY_RAIN_MM_H

    def moment(self, slowness: Floats, is_seen: Bools, types: Ints) -> tuple[int, int]:
        """Return the day and the step: those given, or else the slowest among those seen."""
        merit = slowness / (slowness.max() or 1) + 2 * (types < SATURDAY)[:, None] + 4 * is_seen
        by_day = merit.max(axis=1) if self.step is None else merit[:, self.step]
        day = int(by_day.argmax()) if self.day is None else self.day
        return day, int(merit[day].argmax()) if self.step is None else self.step


def _scene(
    network: Network, costs: Costs, model: "TravelTimeModel | None", start: _Start, notes: list[str]
) -> Scene:
    links, left_out = thinned(link_ranks(network), MOST_LINES, "links")
    by_type, types = costs.curves.reshape(7, DAY_SLOTS, -1), day_types(costs.calendar)
    curves, weights = by_type[types, :: _STEP_MIN * 60 // SLOT_S], costs.weights[links]
    passes = np.ones(len(links)) if model is None else model.observed[links]
    seen = np.ones((7, 24), np.bool_) if model is None else seen_hours(model)
    is_seen = seen[types].repeat(60 // _STEP_MIN, axis=1)
    day, step = start.moment(curves @ (passes @ weights), is_seen, types)
    night, rain = by_type[:, :_NIGHT_SLOTS].mean(axis=(0, 1)), costs.rain_factors(start.mm_h)[links]
    is_open = np.isfinite(costs.link_s[links])
    base_kph = 3.6 * network.graph.links.length_m[links] / np.maximum(costs.link_s[links], 1e-3)
    base_kph = np.where(is_open, base_kph, np.nan)
    inputs = {
        "baseKph": Numbers(base_kph, 2),
        "weights": Numbers(weights, 3),
        "rainFactors": Numbers(rain, 3),
        "curves": Numbers(curves, 4),
        "night": Numbers(night, 4),
    }
    factors = weights @ curves[day, step] * (rain if start.is_wet else 1)
    clock = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(0, 24 * 60, _STEP_MIN)]
    controls = [
        Control("Day", "switch", [name[:3] for name in DAYS], day),
        Control("Time", "slider", clock, step),
        Control("Weather", "switch", ["Dry", f"Rain, {start.mm_h:g} mm/h"], int(start.is_wet)),
    ]
    breaks, scale = colours.speed_classes(base_kph / (weights @ night))
    measures = [
        Measure(
            "Congestion", colours.WORSENING, unit="\u00d7 night-time travel time",
            breaks=_CONGESTION_BREAKS, missing="Closed", formula="congestion",
            opening=Numbers(np.where(is_open, factors / (weights @ night), np.nan), 2),
        ),
        Measure(
            "Speed", scale, unit="km/h", breaks=breaks, missing="Closed", formula="speed",
            top="low", opening=Numbers(base_kph / factors, 1),
        ),
    ]  # fmt: skip
    if start.column == "speed_kph" or (start.column is None and model is None):
        measures.reverse()

    if model is None:
        subtitle, fields = "From the map's tags, the same at every hour", []
    else:
        subtitle, fields = "Usual for the time of week", [Field("Trips seen", Numbers(passes))]
        notes.append(f"Trips were seen on {np.mean(model.observed > 0):.0%} of the links.")
        if not seen[:, : _NIGHT_SLOTS * SLOT_S // 3600].any():
            notes.append("No trip was seen at night, so congestion is against an estimate.")
        notes.append(model.rain_note(start.mm_h))
    layer = link_layer(
        network,
        links,
        fields,
        measures=measures,
        controls=controls,
        inputs=inputs,
        caveats=[
            Caveat(UNSEEN["is_road_seen"], Numbers(passes == 0)),
            Caveat(UNSEEN["is_time_seen"], Numbers(~is_seen.repeat(2, axis=1)), by_step=True),
        ],
    )
    panel = InfoPanel("Speeds and congestion", subtitle, notes=notes + left_out)
    return Scene(panel, [layer], network, driven_area(network, links[passes > 0]))


def driven_area(network: Network, driven: Ints) -> Bounds | None:
    """Return the box around most of the driven links, where that is a small part of the map."""
    nodes, tails = network.graph.nodes, network.graph.links.tail
    if not 0 < len(driven) < len(tails) / 2:
        return None
    places = np.column_stack([nodes.lon, nodes.lat])[tails[driven]]
    (west, south), (east, north) = np.quantile(places, [0.02, 0.98], axis=0)
    return west, south, east, north
