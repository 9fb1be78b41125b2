"""A network, by road class or by any column of its links."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geoengine.maps.fields import column_measure, number_measure, require_column
from geoengine.maps.packing import Numbers
from geoengine.maps.roads import MOST_LINES, RANKS, link_layer, link_ranks, thinned
from geoengine.maps.scene import Caveat, Field, InfoPanel, Measure, Scene
from geoengine.network.arrays import NONE
from geoengine.network.network import Network

_CLASS_COLOURS = ("#8f1d4e", "#d55e00", "#e6a100", "#2f86bd", "#9aa4af", "#3aa57c", "#c9ced4")
_CLOSED = {"drive": "Closed to cars", "bike": "Closed to bikes", "walk": "Closed to walkers"}


def network_scene(
    network: Network, *, column: str | None = None, breaks: Sequence[float] | None = None
) -> Scene:
    """Draw every link, by its class and tagged speed or by a `column` of `Network.links`."""
    table, ranks = network.graph.links, link_ranks(network)
    links, notes = thinned(ranks, MOST_LINES, "links")
    speed = number_measure("Tagged speed", table.speed_kph[links], "km/h", breaks=breaks)
    if column in (None, "road_class"):
        classes = Measure(
            "Road class", _CLASS_COLOURS, Numbers(ranks[links]), texts=[*RANKS], top="low"
        )
        measures = [classes, replace(speed, top="high")]
    else:
        values = require_column(network.links, column, "column")
        measures = [column_measure(values.iloc[links], breaks=breaks)]
    way = table.osm_way_id[links]
    fields = [Field("OSM way id", Numbers(np.where(way == NONE, np.nan, way)))]

    length_km = (table.length_m / np.where(table.twin == NONE, 1, 2)).sum() / 1000
    figures = [(f"{length_km:,.0f} km", "of road"), (f"{len(ranks):,}", "directed links")]
    panel = InfoPanel("Road network", figures=figures, notes=notes)
    closed = Caveat(_CLOSED[network.network_type], Numbers(~network.access().is_open[links]))
    layer = link_layer(network, links, fields, measures=measures, caveats=[closed])
    return Scene(panel, [layer], network)
