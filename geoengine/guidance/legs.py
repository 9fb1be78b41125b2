"""Leg geometry: what is driven between two stops, link by link and segment by segment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats, Ints
from geoengine.network.geometry import path_points, segment_at
from geoengine.network.network import Network
from geoengine.network.ragged import owners, ranges


class Segments(NamedTuple):
    """The straight pieces of a leg's line."""

    distance_m: Floats
    duration_s: Floats  # a link's time, with the turn after it, is spread by length
    osm_node_id: Ints  # one longer: from the node before the start to the one after the end


class LegGeometry(NamedTuple):
    """Parts of links in driving order. There is one at least, which may have no length."""

    links: Ints  # int32; ~link where a one-way link is driven the wrong way
    from_m: Floats  # counted in the direction driven
    to_m: Floats
    duration_s: Floats  # with the turn that follows

    @classmethod
    def joined(cls, legs: Sequence[LegGeometry]) -> LegGeometry:
        """Return legs that follow one another as one."""
        driven = [each for each in legs if each.distance_m > 0] or legs[:1]
        return cls._make(np.concatenate(column) for column in zip(*driven, strict=True))

    @property
    def distance_m(self) -> float:
        """The length driven."""
        return float((self.to_m - self.from_m).sum())

    def line(self, network: Network) -> tuple[Floats, Ints]:
        """Return each point's (lon, lat), and the point where each link starts, then the last."""
        rows = np.arange(len(self.links) + 1)
        first, lonlat = path_points(network.graph.shapes, rows, self.links, self.from_m, self.to_m)
        kept = np.ones(len(lonlat), np.bool_)
        kept[first[1:-1]] = False
        return lonlat[kept], first - rows

    def segments(self, network: Network) -> Segments:
        """Return a row for each two neighbouring points of `line`."""
        lonlat, first = self.line(network)
        row = owners(first)
        drawn_m = np.hypot(*(np.diff(lonlat, axis=0) * metres_per_degree(lonlat[0, 1])).T) + 1e-9
        share = drawn_m / np.add.reduceat(drawn_m, first[:-1])[row]

        shapes, forward = network.graph.shapes, self.links >= 0
        link = np.maximum(self.links, ~self.links)
        low, high = shapes.first_point[link], shapes.first_point[link + 1] - 1
        start, sense = np.where(forward, low, high), np.where(forward, 1, -1)
        for at in np.flatnonzero(self.from_m > 0):
            from_m = self.from_m[at]
            offset_m = from_m if forward[at] else shapes.offset_m[high[at]] - from_m
            start[at] = segment_at(shapes, int(link[at]), offset_m) + (not forward[at])
        passed = ranges(np.ones(len(link), np.int64), np.diff(first))
        ends = np.clip(start[row] + sense[row] * passed, low[row], high[row])
        return Segments(
            share * (self.to_m - self.from_m)[row],
            share * self.duration_s[row],
            shapes.osm_node_id[np.append(start[0], ends)],
        )


def nodes_around(network: Network, link: int, offset_m: float) -> list[int]:
    """Return the OSM ids of the nodes around a point of a link; -1 on a map that has none."""
    shapes = network.graph.shapes
    point = segment_at(shapes, link, offset_m)
    return shapes.osm_node_id[point : point + 2].tolist()
