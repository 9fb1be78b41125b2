"""Continue straight: via points that are driven through, with no turning round."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from geoengine.errors import NoRouteError
from geoengine.network.arrays import NONE
from geoengine.network.geometry import segment_at
from geoengine.planner.places import Place, one_place
from geoengine.planner.planner import Planner

_ONE_WAY_DEG = 89.0  # a range of bearings that holds only one direction of a road


def straight_through(planner: Planner, stops: Sequence[Any], **when: Any) -> list[Place]:
    """Return stops whose via points each have a bearing, so that a route keeps its direction there.

    In turn, each takes the direction that is quicker from the stop before it to the one after.
    `when` holds the time and rain options of `Planner.route`.
    """
    places, graph = (
        [one_place(each, "stop", planner.network) for each in stops],
        planner.network.graph,
    )
    snapped = planner.route(places[0], places[-1], via=places[1:-1], **when).waypoints
    for at in range(1, len(places) - 1):
        place, link = places[at], snapped[at].link_id
        if place.bearing_deg is not None and place.bearing_range_deg <= _ONE_WAY_DEG:
            continue
        point = segment_at(graph.shapes, link, snapped[at].offset_m)
        (lon, to_lon), (lat, to_lat) = (axis[point : point + 2] for axis in graph.shapes[1:3])
        heading = math.degrees(
            math.atan2((to_lon - lon) * math.cos(math.radians(lat)), to_lat - lat)
        )
        has_choice = graph.links.twin[link] != NONE and place.approach == "any"
        timed = []
        for bearing in (heading, heading + 180)[: 1 + has_choice]:
            via = place._replace(bearing_deg=bearing, bearing_range_deg=_ONE_WAY_DEG)
            with suppress(NoRouteError):
                route = planner.route(places[at - 1], places[at + 1], via=[via], **when)
                timed.append((route.duration_s, via))
        if not timed:
            raise NoRouteError(f"via point {at}: no legal route passes it without turning round")
        places[at] = min(timed, key=lambda each: each[0])[1]
    return places
