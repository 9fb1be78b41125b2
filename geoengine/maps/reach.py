"""Maps of isochrones, travel-time matrices and origin-destination pairs."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.maps import colours, roads
from geoengine.maps.fields import column_field, number_measure, text_field
from geoengine.maps.geometry import segments, shapes_of
from geoengine.maps.packing import Numbers
from geoengine.maps.routes import conditions, minutes, pins, travel_words, weather
from geoengine.maps.scene import (
    Caveat,
    Control,
    Field,
    Geometries,
    InfoPanel,
    Layer,
    Measure,
    Scene,
)
from geoengine.network.network import Network
from geoengine.studies.learned import UNSEEN
from geoengine.studies.planning import unseen_notes
from geoengine.words import noun_for

if TYPE_CHECKING:
    from geoengine.planner.isochrones import Isochrones
    from geoengine.planner.matrices import Matrix, Pairs
    from geoengine.planner.snapped import Snapped

_MOST_CELLS = 2_000_000
_MOST_PLACES = 50_000
_MOST_PAIRS = 20_000
_NEAR_TO_FAR = ("#f2b134", "#e8703a", "#c23a63", "#7d2a8c", "#33307f")


def isochrones_scene(isochrones: "Isochrones") -> Scene:
    """Draw the band of each limit, and the roads reached in it."""
    network, limits, links = isochrones.network, isochrones.minutes, isochrones.links
    bands = [f"{low:g}\u2013{high:g}" for low, high in zip((0, *limits), limits, strict=False)]
    scale, (trip, time) = colours.ramp(_NEAR_TO_FAR, len(limits)), travel_words(network)

    def by_band(band: Ints, *, legend: bool) -> list[Measure]:
        return [Measure(trip, scale, Numbers(band), "min", texts=bands, legend=legend, top="low")]

    areas = np.array(isochrones.geometries, object)
    rings = shapely.difference(areas, [shapely.Polygon(), *areas[:-1]])
    zones = by_band(np.arange(len(limits)), legend=True)
    area_layer = Layer("areas", shapes_of(rings, network, 2), measures=zones, opacity=0.24)

    ranks = roads.link_ranks(network)[links["link_id"]]
    kept, notes = roads.thinned(ranks, roads.MOST_LINES, "links")
    links = links.iloc[kept]
    reached = Field("Reached in", Numbers(links["duration_s"] / 60, 1), "min")
    road_layer = Layer(
        "lines",
        shapes_of(links.geometry, network),
        measures=by_band(np.searchsorted(limits, links["minutes"]), legend=False),
        fields=[text_field("Road", links["name"]), reached],
        sizes=roads.widths(ranks[kept]),
    )
    if isochrones.model is not None:
        is_unseen = isochrones.model.observed[links["link_id"]] == 0
        road_layer = replace(
            road_layer, caveats=[Caveat(UNSEEN["is_road_seen"], Numbers(is_unseen))]
        )
    notes += _unseen(isochrones, [isochrones.time])
    place = isochrones.waypoint.place.id or isochrones.waypoint.name or "the marker"
    title = f"{time} {isochrones.direction} {place}"
    panel = InfoPanel(title, conditions(isochrones.time, isochrones.rain), notes=notes)
    pin = pins([isochrones.waypoint], ["A" if isochrones.direction == "from" else "B"])
    return Scene(panel, [area_layer, road_layer, pin], network)


def matrix_scene(matrix: "Matrix", *, origin: object = None) -> Scene:
    """Draw the destinations by their time from one origin, which the reader can change.

    `origin` is the id of the one shown first.
    """
    ids, departures = [str(each) for each in matrix.origins.ids], matrix.departures
    if origin is not None and str(origin) not in ids:
        raise InputError(f"origin: the matrix has no origin {origin!r}")
    starts, ends = _positions(matrix.origins, matrix), _positions(matrix.destinations, matrix)
    steps = max(len(departures), 1)
    seconds = _seconds(matrix).reshape(steps, len(starts), len(ends))
    columns, notes = _sample(_placed(ends), min(_MOST_PLACES, _MOST_CELLS // steps), "destinations")
    most = max(_MOST_CELLS // max(steps * len(columns), 1), 1)
    rows, more_notes = _sample(_placed(starts), most, "origins")
    reaches = np.isfinite(seconds[0][np.ix_(rows, columns)]).any(axis=1)
    if not len(rows) or not len(columns):
        raise InputError("explore: the matrix has no origin or no destination with a position")
    first = rows[reaches.argmax()] if origin is None else ids.index(str(origin))
    rows = np.union1d(rows, [first]) if _placed(starts)[first] else rows

    chosen = min(int(np.searchsorted(rows, first)), len(rows) - 1)
    controls = [Control("From", "list", [ids[row] for row in rows], chosen)]
    if steps > 1:
        controls.append(Control("Leaving", "slider", [f"{t:%a %H:%M}" for t in departures]))
    shown = np.ix_(np.arange(steps), rows, columns)
    distances_km = matrix.distances_m.reshape(seconds.shape)[shown].swapaxes(0, 1) / 1000
    layer = Layer(
        "points",
        Geometries.of(*ends[columns].T),
        measures=[_time_measure(seconds[shown].swapaxes(0, 1), matrix.network)],
        controls=controls,
        fields=[
            text_field("To", pd.Series(matrix.destinations.ids).iloc[columns]),
            Field("Distance", Numbers(distances_km, 1), "km"),
            text_field(
                "Reason", pd.Series(matrix.destinations.reasons, dtype=object).iloc[columns]
            ),
        ],
        hubs=Geometries.of(*starts[rows].T),
        size=15 if len(columns) <= 300 else 9,
        shrinks=len(columns) > 3000,
        casing=colours.WHITE,
    )
    when = conditions(departures[0] if departures else None, matrix.rain)
    panel = InfoPanel(
        "Travel times",
        when if steps == 1 else weather(matrix.rain),
        _figures(seconds),
        notes=[*notes, *more_notes, *_unseen(matrix, departures)],
    )
    return Scene(panel, [layer], matrix.network)


def pairs_scene(pairs: "Pairs") -> Scene:
    """Draw a straight line for each pair, coloured by its time."""
    starts, ends = _positions(pairs.origins, pairs), _positions(pairs.destinations, pairs)
    rows, notes = _sample(_placed(starts) & _placed(ends), _MOST_PAIRS, "pairs")
    table, seconds = pairs.to_frame().iloc[rows], _seconds(pairs)
    shown = [
        name for name in ("id", "origin_id", "destination_id", "depart", "reason") if name in table
    ]
    fields = [*(column_field(table[name]) for name in shown), column_field(table["distance_m"])]
    times = table["depart"].dropna().unique() if "depart" in table else ()
    few = len(rows) <= 200
    lines = Layer(
        "lines",
        segments(starts[rows], ends[rows]),
        measures=[_time_measure(seconds[rows], pairs.network)],
        fields=fields,
        size=4 if few else 1,
        shrinks=False,
        arrows=few,
        opacity=0.85,
    )
    dots = Layer(
        "points",
        Geometries.of(*ends[rows].T),
        colours.INK,
        label="Destination",
        size=7 if few else 3,
    )
    panel = InfoPanel(
        "Travel times", weather(pairs.rain), _figures(seconds), notes=notes + _unseen(pairs, times)
    )
    return Scene(panel, [lines, dots], pairs.network)


def _unseen(result: "Matrix | Pairs | Isochrones", times: Iterable[datetime | None]) -> list[str]:
    times_s = [time.timestamp() for time in times if time]
    return unseen_notes(result.model, times_s, [result.rain_mm_h])


def _seconds(trips: "Matrix | Pairs") -> Floats:
    return trips.durations_s if trips.eta is None else trips.eta.p50_s


def _time_measure(seconds: Floats, network: Network) -> Measure:
    trip, _ = travel_words(network)
    return number_measure(trip, seconds / 60, "min", stops=_NEAR_TO_FAR, missing="No route")


def _figures(seconds: Floats) -> list[tuple[str, str]]:
    known = seconds[np.isfinite(seconds)]
    figures = [(f"{seconds.size:,}", noun_for(seconds.size, "trips"))]
    figures += [(minutes(float(np.median(known))), "median")] if known.size else []
    return figures + [(f"{seconds.size - known.size:,}", "no route")] * (known.size < seconds.size)


def _positions(places: "Snapped", trips: "Matrix | Pairs") -> Floats:
    lon, lat = np.asarray(places.lonlat).T
    return np.column_stack([trips.network.wrap_lon(lon), lat])


def _placed(lonlat: Floats) -> np.ndarray:
    return (np.abs(lonlat[:, 0]) <= 540) & (np.abs(lonlat[:, 1]) <= 90)


def _sample(placed: np.ndarray, most: int, noun: str) -> tuple[Ints, list[str]]:
    rows = np.flatnonzero(placed)
    kept, notes = roads.thinned(np.zeros(len(rows), int), most, noun)
    if not placed.all():
        notes.append(roads.unplaced((~placed).sum(), noun))
    return rows[kept], notes
