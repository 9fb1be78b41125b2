"""Isochrones by Dijkstra's algorithm: the parts of links within some time of a place."""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, kernel
from geoengine.jit.intrinsics import i64
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.cch.range_query import Targets, sum_group
from geoengine.routing.driving import SearchClock, TimedGraph, advance, gate_of
from geoengine.routing.engines import Engine, StaticEngine
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, NEVER, TICKS_PER_S, part_of


class ReachedParts(NamedTuple):
    """Stretches of links. The *near* end is the one closer in time to the place."""

    link: Ints
    near_share: Floats
    far_share: Floats
    near_s: Floats
    far_s: Floats

    def within(self, limit_s: float) -> "ReachedParts":
        """Return the parts cut where they pass a time."""
        kept = np.flatnonzero(self.near_s < limit_s)
        link, near, far = self.link[kept], self.near_share[kept], self.far_share[kept]
        near_s, far_s = self.near_s[kept], self.far_s[kept]
        part = (limit_s - near_s) / np.maximum(far_s - near_s, 1e-9)
        far = np.where(part < 1, near + part * (far - near), far)
        return ReachedParts(link, near, far, near_s, np.minimum(far_s, limit_s))


def reached_parts(
    engine: Engine, place: Endpoints, time_s: float, side: int, limit_s: float, closed: Ints
) -> ReachedParts:
    """Return the parts within `limit_s` from a place (side LEAVING) or to it (ENTERING).

    A link has one part, but the place's own links have one on each side of it. No trip
    to the place starts on a `closed` link.
    """
    limit = int(limit_s * TICKS_PER_S + 1) << MINOR_BITS
    graph, clock = engine.graph, engine.clock(time_s, side)
    with engine.workspaces.borrow() as workspace:
        engine.dijkstra(workspace, place, 0, time_s, side, limit=limit)
        ranks = workspace.touched
        near = _near_labels(graph, clock, engine.hierarchy.rank, ranks, workspace.label)

    if side == ENTERING:
        near[closed] = NEVER
    own, first = np.unique(place.link, return_index=True)
    link = np.flatnonzero(near < limit)
    entry = float(side == ENTERING)  # the share at which the search comes onto a link
    near_share, far_share = np.full(len(link), entry), np.full(len(link), 1 - entry)
    is_met_again = near[own] < limit  # coming round to its own link, the search stops at the place
    far_share[np.searchsorted(link, own[is_met_again])] = place.share[first][is_met_again]

    near, link = np.append(near[link], np.zeros_like(own)), np.append(link, own)
    near_share = np.append(near_share, place.share[first])
    far_share = np.append(far_share, np.full(len(own), 1 - entry))
    driven = np.abs(far_share - near_share)
    far = _far_labels(graph, clock, link, near, driven)
    near_s, far_s = ((weights >> MINOR_BITS) / TICKS_PER_S for weights in (near, far))
    return ReachedParts(
        *(each[driven > 0] for each in (link, near_share, far_share, near_s, far_s))
    )


@kernel
def _near_labels(
    graph: TimedGraph, clock: SearchClock, rank_of: Ints, ranks: Ints, labels: Ints
) -> Ints:
    """Return, by link, the label at its start from a departure, or at its end to an arrival."""
    arcs = graph.arcs
    near = np.full(len(arcs.link_weight), NEVER)
    for rank in ranks:
        if clock.side == LEAVING:
            near[arcs.link[rank]] = min(near[arcs.link[rank]], labels[rank])
            continue
        for arc in range(arcs.first[ENTERING, rank], arcs.first[ENTERING, rank + 1]):
            link = i64(arcs.link[arcs.other[ENTERING, arc]])
            if rank_of[link] == arcs.other[ENTERING, arc] and arcs.weight[ENTERING, arc] < NEVER:
                turn = arcs.weight[ENTERING, arc] - arcs.link_weight[link]
                gate = gate_of(graph.timetable, i64(ENTERING), i64(arc))
                near[link] = min(near[link], advance(graph, clock, link, labels[rank], turn, gate))
    for link in range(len(near)):
        near[link] = near[link] if arcs.link_weight[link] < NEVER else NEVER
    return near


@kernel
def _far_labels(
    graph: TimedGraph, clock: SearchClock, link: Ints, near: Ints, driven: Floats
) -> Ints:
    far = np.empty_like(near)
    for row in range(len(link)):
        weight = part_of(graph.arcs.link_weight[link[row]], driven[row])
        far[row] = advance(graph, clock, link[row], near[row], weight, i64(NONE))
    return far


def sum_within(
    engine: StaticEngine, targets: Targets, limit_s: float, groups: list[tuple[Endpoints, Ints]]
) -> list[Floats]:
    """Return the amount within reach of each origin, for groups of origins and their tags."""
    limit, found = int(limit_s * TICKS_PER_S), []
    limit_weight = limit << MINOR_BITS | MINOR_MASK
    slot = np.full(len(engine.arcs.link), NONE, np.int32)
    is_listed = np.zeros(len(targets.amount), np.bool_)
    with engine.workspaces.borrow() as workspace:
        for origins, tags in groups:
            as_one = origins._replace(first=np.array([0, len(origins.link)]))
            engine.dijkstra(workspace, as_one, 0, 0.0, LEAVING, limit=limit_weight)
            ranks = np.sort(
                workspace.touched[workspace.label.take(workspace.touched) <= limit_weight]
            )
            given = (engine.metric, engine.arcs, targets, origins, tags)
            found.append(sum_group(*given, ranks, limit, slot, is_listed))
    return found
