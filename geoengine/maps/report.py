"""One page on a match or a model: coverage, the worst roads, peaks, rain, and how far to trust."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import folium
import numpy as np
import pandas as pd
import polars as pl

from geoengine.conditions.calendar import SATURDAY
from geoengine.conditions.rain import RainLike
from geoengine.conditions.slots import DAY_SLOTS
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.maps import colours, roads
from geoengine.maps.fields import number_measure
from geoengine.maps.matches import matched_scene
from geoengine.maps.packing import Numbers
from geoengine.maps.page import add_scene, combine
from geoengine.maps.scene import Bar, Chart, ChartSeries, InfoPanel, Scene
from geoengine.maps.speeds import driven_area, model_scene
from geoengine.maps.studies import study_scene
from geoengine.matching.matched import Matched
from geoengine.network.network import Network
from geoengine.studies import bottlenecks, link_speeds, rain_effect
from geoengine.studies.learned import seen_hours
from geoengine.studies.links import SPEED_KPH
from geoengine.studies.passes import COUNTS, Passes, collected, enough, listed
from geoengine.studies.periods import TIME, by_date
from geoengine.studies.rain import measured_rain
from geoengine.words import counted, noun_for, sentence

if TYPE_CHECKING:
    from geoengine.traveltime.model import TravelTimeModel

_WELL_SEEN = 20  # passes on a link
_PASSES_AN_HOUR = 200  # over the whole network, for a point of the chart
_LONG_STREET_M = 300
_KINDS_OF_DAY = ("Working days", "Days off")
_HOURS = [f"{hour:02}:00" for hour in range(24)]
_TRUST = "How far to trust it"


def report(
    source: "Matched | TravelTimeModel",
    *,
    network: Network | None = None,
    rain: RainLike = None,
    title: str | None = None,
    note: str = "",
) -> folium.Map:
    """Return one page on a match, with the `rain` that fell, or on a model, with its `network`.

    It tells of coverage, the worst streets, the peaks, rain, and how far to trust the figures.
    """
    if isinstance(source, Matched):
        scenes = _of_match(source, rain)
    elif not hasattr(source, "check_network"):
        raise InputError(f"report: expected a match or a model, not {source!r:.60}")
    elif rain is not None:
        raise InputError("rain: is for a match; a model holds the rain that it was trained with")
    elif not isinstance(network, Network):
        raise InputError("network: give the one that the model was trained on")
    else:
        scenes = _of_model(source, network)
    usual = "Report on matched traces" if isinstance(source, Matched) else "Report on a model"
    maps = {scene.panel.title: add_scene(scene, None) for scene in scenes}
    return combine(maps, title=usual if title is None else title, note=note, tabs=False)


def _of_match(matched: Matched, rain: RainLike) -> list[Scene]:
    passes, network = Passes(matched), matched.network
    counts = passes.summarise(passes.usable, {}, pl.len())
    seen = np.zeros(len(network.graph.links.tail))
    seen[counts["link_id"]] = counts["len"]

    is_off = ~by_date(network.calendar.is_working_day)
    hourly = passes.usable.group_by(is_off=is_off.cast(pl.Int8), hour=TIME.dt.hour())
    found = collected(hourly.agg(SPEED_KPH, COUNTS[0]))
    found = found.with_columns(enough(_PASSES_AN_HOUR).then("speed_kph"))
    speed_kph = np.full((2, 24), np.nan)
    speed_kph[found["is_off"], found["hour"]] = found["speed_kph"]
    days = "weekdays" if 0 in found["is_off"] else "weekends"
    by_hour = study_scene(
        link_speeds(matched, fold="day", by="street", days=days), column="speed_kph"
    )

    if rain is None:
        wet = _words("Rain", network, "No rain table was given, so rain's effect is not known.")
    else:
        rain = measured_rain(rain, passes)
        try:
            wet = _titled(study_scene(rain_effect(matched, rain, by="street")), "Rain")
        except InputError as error:
            wet = _words(
                "Rain", network, f"Its effect is not known: {str(error).partition(': ')[2]}."
            )
    return [
        _coverage(network, seen, passes.subtitle),
        _titled(study_scene(bottlenecks(matched, by="street")), "The worst streets"),
        _peaks(by_hour, speed_kph),
        wet,
        _match_trust(matched, passes),
    ]


def _match_trust(matched: Matched, passes: Passes) -> Scene:
    dates = TIME.dt.date().n_unique().alias("days")
    days, vehicles = collected(passes.usable.select(dates, COUNTS[1])).row(0)
    summary, scene = matched.summary, matched_scene(matched)
    figures = [
        (f"{days:,}", noun_for(days, "days")),
        (f"{vehicles:,}", noun_for(vehicles, "vehicles")),
        (f"{summary.used_share:.0%}", "of the distance matched"),
    ]
    notes = [
        "The figures are those of these vehicles on these days, and not of all traffic.",
        *["With under a week of days, one odd day can set any of them."] * (days < 7),
        "Time between two fixes is shared among the links between, so trust streets before links.",
        *[f"Fixes not used: {summary.unused.replace('_', ' ')}."] * bool(summary.unused),
        *[f"Not timed: {listed(passes.left_out)}."] * bool(passes.left_out),
    ]
    return _titled(scene, _TRUST, figures=figures, notes=[*notes, *scene.panel.notes])


def _of_model(model: "TravelTimeModel", network: Network) -> list[Scene]:
    week = model_scene(model, network=network, column="speed_kph")
    costs, seen, facts = model.costs, model.observed, model.report
    by_slot = costs.curves @ ((seen * costs.link_s) @ costs.weights)
    times_s = by_slot.reshape(7, 24, DAY_SLOTS // 24).mean(axis=2)
    is_seen, driven_m = seen_hours(model), seen @ network.graph.links.length_m
    speed_kph = np.array(
        [
            3.6 * driven_m / pd.DataFrame(np.where(is_seen, times_s, np.nan)[days]).mean()
            for days in (slice(SATURDAY), slice(SATURDAY, None))
        ]
    )
    kind, hour = np.unravel_index(np.nan_to_num(speed_kph, nan=np.inf).argmin(), speed_kph.shape)
    days = ("weekdays", "weekends")[kind]
    streets = model.link_speeds(
        network, days=days, hours=(hour, hour + 1), period=None, by="street"
    )
    streets = streets[(streets["passes"] >= _WELL_SEEN) & (streets["length_m"] >= _LONG_STREET_M)]
    rule = f"Streets of {_LONG_STREET_M} m or more on which {_WELL_SEEN} trips were seen."
    worst = _titled(study_scene(streets), "The slowest streets at the peak", notes=[rule])

    trust = _words(
        _TRUST,
        network,
        *str(facts).splitlines(),
        "This page shows what was learned. The evaluate command scores it on later trips.",
    )
    subtitle = f"{counted(facts.trips, 'trips')}, {facts.first_day} to {facts.last_day}"
    return [
        _coverage(network, seen, subtitle),
        worst,
        _peaks(week, speed_kph),
        _model_rain(model, network),
        trust,
    ]


def _model_rain(model: "TravelTimeModel", network: Network) -> Scene:
    costs, hours = model.costs, model.report.rain_hours
    driven_s, bars = model.observed * costs.link_s, []
    for mm_h, seen in zip(costs.rain_knot_mm_h[1:].tolist(), hours[1:], strict=False):
        extra = float(np.average(costs.rain_factors(mm_h), weights=driven_s)) - 1
        text = f"{extra:+.1%}, {counted(seen, 'hours')} seen"
        colour = colours.OTHER if model.rain_note(mm_h) else colours.BLUE
        bars.append(Bar(f"{mm_h:.3g} mm/h", colour, text, extra))
    notes = ["Grey bars lean on published figures, since training saw too little such rain."]
    notes *= any(bar.colour == colours.OTHER for bar in bars)
    return Scene(InfoPanel("Rain", "Extra travel time", bars=bars, notes=notes), [], network)


def _coverage(network: Network, seen: Floats | Ints, subtitle: str) -> Scene:
    """Draw the passes on each link, with the share of each class of road that has enough."""
    length_m = network.graph.links.length_m * (network.access().is_open | (seen > 0))
    ranks, is_well_seen = roads.link_ranks(network), seen >= _WELL_SEEN
    bars = []
    for rank, name in enumerate(roads.RANKS):
        if total_m := length_m[ranks == rank].sum():
            share = length_m[(ranks == rank) & is_well_seen].sum() / total_m
            bars.append(
                Bar(name, colours.BLUE, f"{share:.0%} of {total_m / 1000:,.0f} km", share, most=1)
            )
    links = np.flatnonzero(seen)
    kept, notes = roads.thinned(ranks[links], roads.MOST_LINES, "links")
    measure = number_measure(
        "Passes", seen[links[kept]], "", breaks=(5, 20, 100, 1000), stops=colours.BLUES
    )
    figures = [
        (f"{np.average(seen > 0, weights=length_m):.0%}", "of the length driven"),
        (f"{np.average(is_well_seen, weights=length_m):.0%}", f"has {_WELL_SEEN} passes or more"),
    ]
    notes.append(f"The bars are the length with {_WELL_SEEN} passes, each direction counted.")
    panel = InfoPanel("Coverage", subtitle, figures, bars, notes=notes)
    layer = roads.link_layer(network, links[kept], [], measures=[measure])
    return Scene(panel, [layer], network, driven_area(network, links))


def _peaks(scene: Scene, speed_kph: Floats) -> Scene:
    """Give a map of speeds the mean speed by hour, on working days and on days off."""
    series, figures = [], []
    for name, colour, speeds in zip(_KINDS_OF_DAY, colours.DISTINCT, speed_kph, strict=False):
        if np.isfinite(speeds).any():
            series.append(ChartSeries(Numbers(speeds, 1), name, colour))
            hour = int(np.nanargmin(speeds))
            figures.append((f"{speeds[hour]:.0f} km/h", f"at {_HOURS[hour]}, {name.lower()}"))
    chart = Chart("Mean speed (km/h)", _HOURS, series) if series else None
    notes = ["The chart leaves out hours with too few trips.", *scene.panel.notes]
    layers = [replace(layer, ranked=False) for layer in scene.layers]
    return _titled(
        replace(scene, layers=layers), "Peaks", figures=figures, chart=chart, notes=notes
    )


def _titled(scene: Scene, title: str, **changes: Any) -> Scene:
    panel = replace(scene.panel, title=title, **changes)
    return replace(scene, panel=replace(panel, notes=[*map(sentence, filter(None, panel.notes))]))


def _words(title: str, network: Network, *notes: str) -> Scene:
    return _titled(Scene(InfoPanel(title), [], network), title, notes=notes)
