"""Detectors by their readings or state, with a chart of observed, repaired and forecast values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.maps import colours
from geoengine.maps.fields import number_measure, text_field
from geoengine.maps.packing import Numbers
from geoengine.maps.roads import thinned, unplaced
from geoengine.maps.scene import (
    Caveat,
    Chart,
    ChartSeries,
    Control,
    Field,
    Geometries,
    InfoPanel,
    Layer,
    Measure,
    Scene,
)
from geoengine.network.network import Network
from geoengine.words import noun_for

if TYPE_CHECKING:
    from geoengine.detectors.monitor import Snapshot
    from geoengine.detectors.table import Detectors

# Quantity -> its label, its unit on the page, and the factor to that unit.
_QUANTITIES = {
    "flow": ("Flow", "vehicles a period", 1),
    "speed_kph": ("Speed", "km/h", 1),
    "occupancy": ("Occupancy", "%", 100),
}
_STATE_COLOURS = {"free": "#3f8ec4", "slow": "#f2ae3c", "congested": "#a50f26"}
_FORECAST_COLOUR = "#7d2a8c"
_MOST_STEPS = 288
_MOST_DETECTORS = 2000
_MOST_CHARTS = 2


def detectors_scene(detectors: "Detectors") -> Scene:
    """Draw the last day's readings, with a slider. `Detectors.between` chooses another day."""
    sites, clock = detectors.sites, detectors.clock
    rows, notes = _placed(sites)
    steps = int(np.clip(86_400 // clock.period_s, 24, _MOST_STEPS))
    served = np.flatnonzero(detectors.panel.in_service)
    window = served[served > served[-1] - steps]
    times = clock.times[window]

    measures, charts, caveats = [], [], []
    for name in detectors.quantities:
        label, unit, scale = _QUANTITIES[name]
        shown = scale * detectors.shown(name)[window][:, rows]
        observed = scale * detectors.panel.values[name][window][:, rows]
        measures.append(number_measure(label, shown, unit, missing="No reading"))
        charts.append(_chart(name, _clock_labels(times), observed.T, shown.T))
        caveats.append(_repaired(label, observed, shown))
    fields = [Field("Valid readings", Numbers(100 * sites["valid_share"].iloc[rows]), "%")]
    most_rows = int(np.isfinite(shown).sum(axis=1).argmax())
    slider = Control("Time", "slider", times.strftime("%a %H:%M").tolist(), most_rows)
    layer = _dots(sites.iloc[rows], detectors.network, fields, measures, charts, [slider])
    layer = replace(layer, caveats=caveats)
    subtitle = f"{times[0]:%Y-%m-%d %H:%M} to {times[-1]:%Y-%m-%d %H:%M}"
    figures = [
        (f"{len(sites):,}", noun_for(len(sites), "detectors")),
        (f"{sites['valid_share'].mean():.1%}", "readings valid"),
    ]
    return Scene(InfoPanel("Detectors", subtitle, figures, notes=notes), [layer], detectors.network)


def snapshot_scene(snapshot: "Snapshot") -> Scene:
    """Draw each detector's state. Its popup charts the last hours and the forecast."""
    rows, notes = _placed(snapshot.table)
    table, history = snapshot.table.iloc[rows], snapshot.history
    measures, figures, charts, fields, caveats = [], [], [], [], []
    if table["state"].notna().any():
        state = table["state"].astype("str").map({name: i for i, name in enumerate(_STATE_COLOURS)})
        scale, names = [*_STATE_COLOURS.values()], [*_STATE_COLOURS]
        measures.append(Measure("State", scale, Numbers(state), texts=names, missing="unknown"))
        figures = [(f"{(snapshot.table['state'] == name).sum():,}", name) for name in names]

    period = pd.Timedelta(seconds=snapshot.detectors.clock.period_s)
    steps = int(np.clip(history["time"].nunique(), 1, _MOST_STEPS))
    times = pd.date_range(end=snapshot.time, periods=steps, freq=period)
    ahead = math.ceil(pd.Timedelta(minutes=snapshot.ahead_min) / period)
    labels = _clock_labels(pd.date_range(times[0], periods=steps + ahead, freq=period))

    def past(column: str) -> Floats:
        wide = history.pivot(index="detector_id", columns="time", values=column)
        known = wide.reindex(index=table["detector_id"], columns=times).astype("float64")
        return np.pad(known.to_numpy(), [(0, 0), (0, ahead)], constant_values=np.nan)

    def future(column: str, scale: float) -> Numbers:
        values = np.full((len(table), len(labels)), np.nan)
        values[:, -1] = scale * table[column]
        return Numbers(values, 1)

    for name in snapshot.quantities:
        label, unit, factor = _QUANTITIES[name]
        measures.append(number_measure(label, factor * table[name], unit, missing="No reading"))
        shown = factor * past(name)
        observed = np.where(past(f"{name}_repaired") == 1, np.nan, shown)
        caveats.append(_repaired(label, observed[:, steps - 1], shown[:, steps - 1]))
        forecast = []
        if f"{name}_forecast" in table:
            middle, low, high = (
                future(f"{name}_{end}", factor) for end in ("forecast", "p10", "p90")
            )
            forecast = [ChartSeries(middle, "Forecast", _FORECAST_COLOUR, low, high)]
            later = f"{label} in {snapshot.ahead_min:g} min"
            fields.append(Field(later, Numbers(factor * table[f"{name}_forecast"]), unit))
        charts.append(_chart(name, labels, observed, shown, forecast))
    layer = replace(_dots(table, snapshot.network, fields, measures, charts, []), caveats=caveats)
    subtitle = f"{snapshot.time:%a} {snapshot.time.day} {snapshot.time:%b %Y, %H:%M}"
    return Scene(InfoPanel("Detectors", subtitle, figures, notes=notes), [layer], snapshot.network)


def _placed(sites: pd.DataFrame) -> tuple[Ints, list[str]]:
    rows = np.flatnonzero(sites[["lon", "lat"]].notna().all(axis="columns"))
    if not len(rows):
        raise InputError("explore: no detector has a position; give a table of sites")
    kept, notes = thinned(np.zeros(len(rows), int), _MOST_DETECTORS, "detectors")
    if len(rows) < len(sites):
        notes.append(unplaced(len(sites) - len(rows), "detectors"))
    return rows[kept], [*notes, "Click a detector for its chart."]


def _repaired(label: str, observed: Floats, shown: Floats) -> Caveat:
    is_repaired = np.isnan(observed) & ~np.isnan(shown)
    return Caveat(f"{label} is repaired, not measured", Numbers(is_repaired))


def _clock_labels(times: pd.DatetimeIndex) -> list[str]:
    return times.strftime(
        "%H:%M" if times[-1] - times[0] <= pd.Timedelta(days=1) else "%m-%d"
    ).tolist()


def _chart(
    name: str, labels: list[str], observed: Floats, shown: Floats, more: Sequence[ChartSeries] = ()
) -> Chart:
    label, unit, _ = _QUANTITIES[name]
    repaired = np.where(np.isnan(observed), shown, np.nan)
    series = [ChartSeries(Numbers(observed, 1), "Observed")]
    if np.isfinite(repaired).any():
        series.append(ChartSeries(Numbers(repaired, 1), "Repaired", colours.VERMILION))
    return Chart(f"{label} ({unit})", labels, [*series, *more])


def _dots(
    sites: pd.DataFrame,
    network: Network | None,
    fields: list[Field],
    measures: list[Measure],
    charts: list[Chart],
    controls: list[Control],
) -> Layer:
    lon: Any = sites["lon"].to_numpy(np.float64)
    return Layer(
        "points",
        Geometries.of(lon if network is None else network.wrap_lon(lon), sites["lat"]),
        measures=measures,
        controls=controls,
        fields=[text_field("Detector", sites["detector_id"]), *fields],
        charts=charts[:_MOST_CHARTS],
        size=13,
        shrinks=len(sites) > 500,
        casing=colours.WHITE,
    )
