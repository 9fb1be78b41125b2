"""A report on a network: its size, its islands, and what its source held that was left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from geoengine.conditions.calendar import Calendar
from geoengine.network.access import Access
from geoengine.network.arrays import NONE, Graph


@dataclass(frozen=True)
class Health:
    """What `Network.info` returns. Printing it gives the report.

    An *island* is a group of links that cannot be both reached from, and left for, the main part
    of the network: a gated estate, or a one-way road cut by the edge of the map. Turns, islands
    and rules are those of the default `vehicle`.
    """

    links: int
    nodes: int
    turns: int
    banned_turns: int
    road_km: float  # a two-way road counts once
    bounds: tuple[float, float, float, float]
    timezone: str
    islands: int
    island_links: int
    largest_island_links: int
    skipped: dict[str, int]
    fingerprint: str
    network_type: str
    vehicle: str
    closed_links: int
    restricted_links: int  # closed to through traffic
    timed_links: int
    timed_turns: int
    country: str | None
    weekend: tuple[str, ...]
    read: str  # the read report of a GIS layer

    def __str__(self) -> str:
        west, south, east, north = self.bounds
        rows = [
            ("size", f"{self.links:,} links, {self.nodes:,} nodes, {self.road_km:,.1f} km of road"),
            (
                "access",
                f"{self.network_type} network; for {self.vehicle}, {self.closed_links:,} links are "
                f"closed and {self.restricted_links:,} are closed to through traffic",
            ),
            ("timed rules", f"on {self.timed_links:,} links and {self.timed_turns:,} turns"),
            ("turns", f"{self.turns:,} legal, {self.banned_turns:,} banned"),
            ("bounds", f"lon {west:.4f} to {east:.4f}, lat {south:.4f} to {north:.4f}"),
            ("time zone", self.timezone),
            ("calendar", f"{self.country or 'no country'}; weekend {', '.join(self.weekend)}"),
            (
                "islands",
                f"{self.islands:,}, with {self.island_links:,} links "
                f"({self.island_links / self.links:.1%}); the largest has "
                f"{self.largest_island_links:,}",
            ),
            *(("skipped", f"{count:,} {cause}") for cause, count in self.skipped.items()),
            *([] if self.skipped else [("skipped", "nothing")]),
            ("fingerprint", self.fingerprint),
        ]
        lines = [f"{label:<12}{text}" for label, text in rows]
        return "\n".join([*lines, *self.read.splitlines()])


def check_health(graph: Graph, facts: dict[str, Any], access: Access, calendar: Calendar) -> Health:
    """Return `Network.info`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes, links, turns, timed = graph.nodes, graph.links, access.turns, access.timed
    cut_off = (turns.component != 0) & access.is_open
    ends = (links.tail[cut_off], links.head[cut_off])
    touching = coo_array((np.ones(cut_off.sum()), ends), (len(nodes.lon),) * 2)
    island = connected_components(touching, directed=False)[1][ends[0]]
    sizes = np.unique(island, return_counts=True)[1]
    return Health(
        links=len(links.tail),
        nodes=len(nodes.lon),
        turns=len(turns.to_state),
        banned_turns=len(access.banned),
        network_type=facts["network_type"],
        vehicle=access.vehicle.kind,
        closed_links=int((~access.is_open).sum()),
        restricted_links=int(access.restricted.sum()),
        timed_links=len(np.unique([*timed.closed_link, *timed.local_link, *timed.limit_link])),
        timed_turns=len(np.unique(access.base_turn[timed.banned_turn])),
        country=calendar.country,
        weekend=calendar.weekend,
        road_km=float(np.where(links.twin == NONE, 1, 0.5) @ links.length_m / 1000),
        bounds=tuple(graph.tree.box[-1].tolist()),
        timezone=facts["timezone"],
        islands=len(sizes),
        island_links=int(sizes.sum()),
        largest_island_links=int(sizes.max(initial=0)),
        skipped=facts["skipped"],
        read=facts.get("read", ""),
        fingerprint=facts["fingerprint"],
    )
