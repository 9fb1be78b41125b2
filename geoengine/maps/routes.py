"""A route by its sub-paths, several routes side by side, and one trip through the day."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.errors import InputError
from geoengine.maps import colours
from geoengine.maps.fields import number_measure, text_field
from geoengine.maps.packing import Numbers
from geoengine.maps.scene import (
    Bar,
    Caveat,
    Chart,
    ChartSeries,
    Field,
    Geometries,
    InfoPanel,
    Layer,
    Scene,
)
from geoengine.network.arrays import NONE
from geoengine.network.network import Network
from geoengine.planner.route import Route
from geoengine.studies.planning import unseen_notes
from geoengine.words import sentence

if TYPE_CHECKING:
    from geoengine.planner.profile import Profile
    from geoengine.planner.route import Alternatives
    from geoengine.planner.snapped import Waypoint

_WIDTH = 8
_TRAVEL = {
    "drive": ("Drive", "Driving time"),
    "bike": ("Ride", "Cycling time"),
    "walk": ("Walk", "Walking time"),
}
_RANGE_NOTE = "Eight trips in ten take a time within the range."


def route_scene(
    route: Route, *, compare: Route | Sequence[Route] | Mapping[str, Route] | None = None
) -> Scene:
    """Draw a route by the speed of its parts, or beside other routes to `compare` it with."""
    if compare is not None:
        return _comparison(route, compare)
    eta = route.eta
    figures = [
        (
            minutes(route.expected.time_s),
            "expected" if eta else travel_words(route.network)[1].lower(),
        )
    ]
    if eta:
        figures.append((f"{eta.p10_s / 60:.1f}\u2013{eta.p90_s / 60:.1f}", "min, 8 trips in 10"))
    figures.append((f"{route.distance_m / 1000:.1f} km", "distance"))
    notes = (
        [f"Past trips cover {eta.observed_share:.0%} of it.", *eta.notes] if eta else _unseen(route)
    )
    notes += route.notes
    panel = InfoPanel(
        _title(route), conditions(route.expected.depart, route.rain), figures, notes=notes
    )
    return Scene(panel, [*_parts(route), pins(route.waypoints)], route.network)


def alternatives_scene(routes: "Alternatives") -> Scene:
    """Draw the best route over the others."""
    names = ["Best", *(f"Alternative {place}" for place in range(1, len(routes)))]
    scene = _together(list(zip(names, routes, strict=True)), np.zeros(len(routes)))
    subtitle = conditions(routes[0].expected.depart, routes[0].rain)
    return replace(scene, panel=replace(scene.panel, subtitle=subtitle))


def profile_scene(profile: "Profile") -> Scene:
    """Draw the slowest departure's route, beside a chart of all the departures."""
    scene, times = route_scene(profile.route), profile.departures
    clock = "%H:%M" if times[0].date() == times[-1].date() else "%a %H:%M"
    labels = [time.strftime(clock) for time in times]
    if profile.eta is None:
        line = ChartSeries(Numbers(profile.durations_s / 60, 2))
    else:
        low, middle, high = (Numbers(seconds / 60, 2) for seconds in profile.eta)
        line = ChartSeries(middle, "Expected, with the range of 8 trips in 10", low=low, high=high)
    chart = Chart("Time by departure (min)", labels, [line])
    subtitle = f"Slowest departure: {scene.panel.subtitle}"
    by_time = unseen_notes(profile.route.model, [time.timestamp() for time in times], [])
    notes = list(dict.fromkeys([*map(sentence, filter(None, scene.panel.notes)), *by_time]))
    return replace(scene, panel=replace(scene.panel, subtitle=subtitle, chart=chart, notes=notes))


def travel_words(network: Network) -> tuple[str, str]:
    """Return what a trip is called on a network, and what its time is."""
    return _TRAVEL[network.network_type]


def minutes(seconds: float) -> str:
    """Write a duration for people."""
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def conditions(time: datetime | None, rain: str) -> str:
    """Say when, and in what weather."""
    return f"{_when(time)} · {weather(rain)}"


def weather(rain: str) -> str:
    """Say that a bare intensity is rain."""
    return f"rain of {rain}" if rain[:1].isdigit() else rain


def pins(waypoints: Sequence["Waypoint"], letters: Sequence[str] | None = None) -> Layer:
    """Return markers for where places were put on the road: A, any via points, and B."""
    fields = [
        text_field("Road", [each.name for each in waypoints]),
        text_field("Place", [each.place.id for each in waypoints]),
        text_field("Note", [each.note for each in waypoints]),
        Field("Off the road by", Numbers([each.distance_m for each in waypoints]), "m"),
    ]
    shapes = Geometries.of([each.lon for each in waypoints], [each.lat for each in waypoints])
    letters = letters or ["A", *map(str, range(1, len(waypoints) - 1)), "B"]
    return Layer(
        "pins", shapes, colours.INK, fields=fields, letters=letters, size=24, shrinks=False
    )


def _when(time: datetime | None) -> str:
    return "Typical of the week" if time is None else f"{time:%a} {time.day} {time:%b %Y, %H:%M}"


def _unseen(route: Route) -> list[str]:
    """Say what training never saw, for a route that has no `Eta` to say so."""
    if route.model is None or not route.distance_m:
        return []
    metres = route.link_shares * route.network.graph.links.length_m[route.link_ids]
    share = np.average(route.model.observed[route.link_ids] > 0, weights=metres)
    return [route.model.report.roads_note(share), route.model.rain_note(route.rain_mm_h or 0)]


def _link_seconds(route: Route) -> np.ndarray:
    """Share a route's time among its links by their true times, without the drivers' likes."""
    seconds, model, links = route.link_durations_s, route.model, route.link_ids
    if model is None or not route.duration_s:
        return seconds
    seconds = seconds * model.costs.link_s[links] / model.trip_costs.link_s[links].clip(1e-6)
    return seconds * route.duration_s / (seconds.sum() or 1)


def _title(route: Route) -> str:
    start, end = (route.waypoints[at].place.id or route.waypoints[at].name for at in (0, -1))
    return f"{start} to {end}" if start and end and start != end else "Route"


def _parts(route: Route) -> list[Layer]:
    """Return the sub-paths with dots between them, or the roads where there is no estimate."""
    links, network = route.link_ids, route.network
    if not len(links):
        return []
    name = network.graph.links.name[links]
    metres = route.link_shares * network.graph.links.length_m[links]
    subpaths = route.eta.subpaths if route.eta else ()
    if subpaths:
        starts = np.array([each.start for each in subpaths])
        seconds = np.array([each.duration_s for each in subpaths])
    else:
        starts = np.flatnonzero(np.diff(name, prepend=NONE - 1))
        seconds = np.add.reduceat(_link_seconds(route), starts)
    length_m = np.add.reduceat(metres, starts)
    roads = [
        ", ".join(network.names[each] for each in dict.fromkeys(part.tolist()) if each != NONE)
        for part in np.split(name, starts[1:])
    ]
    fields = [
        text_field("Road", roads),
        Field("Time", Numbers(seconds), "s"),
        Field("Length", Numbers(length_m), "m"),
    ]
    if subpaths:
        numbered = [f"{at} of {len(starts)}" for at in range(1, len(starts) + 1)]
        past = Numbers([each.past_trips for each in subpaths])
        fields += [text_field("Sub-path", numbered), Field("Past trips", past)]

    pieces, joints = _cut(route.coordinates, np.cumsum(length_m))
    speed_kph = np.divide(3.6 * length_m, seconds, np.full(len(starts), np.nan), where=seconds > 0)
    speed = number_measure("Speed", speed_kph, "km/h")
    style: dict[str, Any] = {"size": _WIDTH, "shrinks": False, "casing": colours.INK}
    caveats = []
    if route.model is not None:
        seen_m = np.add.reduceat(metres * (route.model.observed[links] > 0), starts)
        caveats.append(
            Caveat("Estimated, as no trip was seen on most of it", Numbers(seen_m < length_m / 2))
        )
    line = Layer(
        "lines", pieces, caveats=caveats, measures=[speed], fields=fields, arrows=True, **style
    )
    dots = Layer("points", joints, colours.WHITE, label="End of a sub-path", **style)
    return [line, dots] if len(subpaths) > 1 else [line]


def _cut(line: np.ndarray, ends_m: np.ndarray) -> tuple[Geometries, Geometries]:
    """Cut a line into pieces that end at some distances along it. Also return the joints."""
    steps = np.diff(line, axis=0)
    steps[:, 0] *= np.cos(np.radians(line[1:, 1]))
    passed = np.append(0, np.cumsum(np.hypot(*steps.T)))
    cuts = np.append(0, ends_m * passed[-1] / (ends_m[-1] or 1))
    pieces = [
        np.concatenate([[start], passed[(passed > start) & (passed < end)], [end]])
        for start, end in itertools.pairwise(cuts)
    ]

    def place(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.interp(along, passed, line[:, 0]), np.interp(along, passed, line[:, 1])

    lines = Geometries.of(*place(np.concatenate(pieces)), [len(piece) for piece in pieces])
    return lines, Geometries.of(*place(cuts[1:-1]))


def _comparison(route: Route, compare: Route | Sequence[Route] | Mapping[str, Route]) -> Scene:
    """Draw routes side by side, each named by what sets it apart."""
    given = compare.values() if isinstance(compare, Mapping) else compare
    routes = [route, *(given if np.iterable(given) else [given])]
    if not all(isinstance(each, Route) for each in routes) or len(routes) > len(colours.DISTINCT):
        raise InputError(f"compare: give up to {len(colours.DISTINCT) - 1} other routes")
    facts = [
        [_when(each.expected.depart) for each in routes],
        [weather(each.rain) for each in routes],
    ]
    varying = [fact for fact in facts if len(set(fact)) > 1]
    names = [" · ".join(own) for own in zip(*varying, strict=True)]
    names = [name[0].upper() + name[1:] for name in names]
    names = names or [f"Route {place}" for place in range(1, len(routes) + 1)]
    if isinstance(compare, Mapping):
        names[1:] = map(str, compare)
    sides = (np.arange(len(routes)) - (len(routes) - 1) / 2) * 1.1
    scene = _together(list(zip(names, routes, strict=True)), sides)
    subtitle = " · ".join(fact[0] for fact in facts if fact not in varying)
    return replace(scene, panel=replace(scene.panel, subtitle=subtitle))


def _together(named: Sequence[tuple[str, Route]], sides: np.ndarray) -> Scene:
    first = named[0][1]
    layers, bars, notes = [], [], []
    for (name, route), colour, side in zip(named, itertools.cycle(colours.DISTINCT), sides):
        eta, seconds, line = route.eta, route.expected.time_s, route.coordinates
        text = minutes(seconds)
        if route is not first and first.expected.time_s > 0:
            text += f" ({seconds / first.expected.time_s - 1:+.0%})"
        span = (eta.p10_s, eta.p90_s) if eta else (None, None)
        bars.append(Bar(name, colour, f"{text}, {route.distance_m / 1000:.1f} km", seconds, *span))
        notes += [_RANGE_NOTE, *eta.notes] if eta else _unseen(route)
        notes += route.notes
        fields = [text_field("Route", [name]), text_field("Time", [text])]
        if eta:
            fields.append(
                text_field("8 trips in 10", [f"{minutes(eta.p10_s)} to {minutes(eta.p90_s)}"])
            )
        fields.append(Field("Distance", Numbers([route.distance_m / 1000], 2), "km"))
        layer = Layer(
            "lines",
            Geometries.of(line[:, 0], line[:, 1], [len(line)]),
            colour,
            fields=fields,
            arrows=True,
        )
        style: dict[str, Any] = {
            "sides": Numbers([side], 2),
            "size": _WIDTH - 1,
            "shrinks": False,
            "casing": colours.WHITE,
        }
        layers.append(replace(layer, **style))
    stops = {tuple(each[1:3] for each in route.waypoints): route.waypoints for _, route in named}
    panel = InfoPanel(_title(first), bars=bars, notes=list(dict.fromkeys(notes)))
    return Scene(panel, [*layers[::-1], *map(pins, stops.values())], first.network)
