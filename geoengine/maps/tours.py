"""A plan of tours: each vehicle's line in a colour of its own, with its stops numbered."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.maps import colours
from geoengine.maps.fields import text_field
from geoengine.maps.geometry import shapes_of
from geoengine.maps.packing import Numbers
from geoengine.maps.routes import conditions, minutes
from geoengine.maps.scene import Bar, Field, Geometries, InfoPanel, Layer, Scene
from geoengine.words import counted

if TYPE_CHECKING:
    from geoengine.tours.plan import TourPlan

_MOST_PINS = 150  # more stops are drawn as dots
_UNSERVED = "#a01a4a"


def tours_scene(plan: "TourPlan", *, vehicle_id: object = None) -> Scene:
    """Draw every tour, or one vehicle's, and the stops that are not served."""
    vehicles, stops, network = plan.vehicles, plan.stops, plan.network
    chosen = [row for row, id_ in enumerate(vehicles["id"]) if vehicle_id in (None, id_, str(id_))]
    if not chosen and vehicle_id is not None:
        raise InputError(f"vehicle_id: {vehicle_id!r} has no tour in this plan")
    vehicles = vehicles.iloc[chosen]
    stops = stops[stops["vehicle_id"].isin(vehicles["id"])]
    layers, bars = [], []
    for tour, colour in zip(vehicles.itertuples(), itertools.cycle(colours.DISTINCT)):
        words = f"{counted(tour.stops, 'stops')}, {tour.start:%H:%M} to {tour.end:%H:%M}"
        bars.append(Bar(str(tour.id), colour, words, tour.driving_s))
        fields = [
            text_field("Vehicle", [tour.id]),
            text_field("Tour", [words]),
            text_field("Driving", [f"{minutes(tour.driving_s)}, {tour.distance_m / 1000:.1f} km"]),
        ]
        line, own = shapes_of([tour.geometry], network), stops[stops["vehicle_id"] == tour.id]
        layers += [
            Layer("lines", line, colour, fields=fields, size=5, shrinks=False, arrows=True),
            _stops(plan, own, colour, as_pins=len(stops) <= _MOST_PINS),
        ]
    if vehicle_id is None:
        layers += _unserved(plan)
    layers.append(_depots(plan, vehicles["id"].tolist()))
    figures = [
        (f"{len(stops):,}", "stops"),
        (minutes(vehicles["driving_s"].sum()), "driving"),
        (f"{vehicles['distance_m'].sum() / 1000:,.0f} km", "distance"),
    ]
    left = [
        f"{id_} is not served: {why}" for id_, why in plan.unserved[["id", "reason"]].values[:5]
    ]
    more = [f"{len(plan.unserved) - 5:,} more are not served"] * (len(plan.unserved) > 5)
    subtitle = conditions(vehicles["start"].min(), plan.rain) if plan.rain else ""
    notes = [*left, *more, *plan.notes, "Bars show the driving time" * bool(bars)]
    return Scene(InfoPanel("Tours", subtitle, figures, bars, notes=notes), layers, network)


def _points(plan: "TourPlan", rows: pd.DataFrame) -> Geometries:
    return Geometries.of(
        plan.network.wrap_lon(rows["lon"].to_numpy(float)), rows["lat"].to_numpy(float)
    )


def _stops(plan: "TourPlan", stops: pd.DataFrame, colour: str, *, as_pins: bool) -> Layer:
    numbers = [str(number) for number in range(1, len(stops) + 1)]
    fields = [
        text_field("Stop", stops["id"]),
        text_field(
            "Vehicle",
            [f"{id_}, stop {n}" for id_, n in zip(stops["vehicle_id"], numbers, strict=True)],
        ),
        text_field("Window", windows(stops)),
        text_field("Arrive", stops["arrive"].dt.strftime("%H:%M")),
        text_field("Leave", stops["depart"].dt.strftime("%H:%M")),
        Field("Chance of being on time", Numbers(100 * stops["on_time_probability"]), "%"),
        Field("Off the road by", Numbers(stops["snap_m"]), "m"),
    ]
    return Layer(
        "pins" if as_pins else "points", _points(plan, stops), colour, fields=fields,
        letters=numbers, size=24 if as_pins else 8, shrinks=False, casing=colours.WHITE,
    )  # fmt: skip


def windows(stops: pd.DataFrame) -> list[str]:
    """Return each stop's window in words, or "" where it has none."""
    blank = [""] * len(stops)
    opens, closes = (
        stops[name].dt.strftime("%H:%M").fillna("") if name in stops else blank
        for name in ("earliest", "latest")
    )
    return [
        f"{first} to {last}"
        if first and last
        else f"from {first}"
        if first
        else last and f"by {last}"
        for first, last in zip(opens, closes, strict=True)
    ]


def _unserved(plan: "TourPlan") -> list[Layer]:
    """Return crosses for those on the map. One that is far off would spoil the view."""
    west, south, east, north = plan.network.bounds
    left = plan.unserved
    left = left[
        plan.network.wrap_lon(left["lon"]).between(west, east) & left["lat"].between(south, north)
    ]
    fields = [text_field("Stop", left["id"]), text_field("Not served", left["reason"])]
    crosses = Layer(
        "crosses", _points(plan, left), _UNSERVED, fields=fields, label="Not served", size=14,
        shrinks=False,
    )  # fmt: skip
    return [crosses] * (len(left) > 0)


def _depots(plan: "TourPlan", ids: list[object]) -> Layer:
    ends = {plan.legs[id_][at].waypoints[at][1:3] for id_ in ids for at in (0, -1)}
    shapes = Geometries.of(*np.reshape(sorted(ends), (-1, 2)).T)
    fields = [text_field("Place", ["Depot"] * len(ends))]
    letters = ["D"] * len(ends)
    return Layer(
        "pins", shapes, colours.INK, fields=fields, letters=letters, size=24, shrinks=False
    )
