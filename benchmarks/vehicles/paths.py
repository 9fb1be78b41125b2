"""Our paths beside a peer's, and whether the peer's keeps to the links that we hold open."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

import geoengine as ge
from benchmarks.routing.inputs import rival
from benchmarks.routing.timing import print_row
from benchmarks.vehicles.trips import DEPART, Trips
from geoengine.geodesy import metres_per_degree
from geoengine.network.ragged import owners
from geoengine.server.polylines import decode

_SAME_STREET_M = 20.0  # so a pavement counts as its street
_SAME_POINT_M = 0.2


class Verdict(NamedTuple):
    """One pair that both route."""

    overlap: float  # the share of our length that runs along the peer's path
    length_ratio: float  # ours over the peer's
    time_ratio: float
    obstacle: str  # the first thing on the peer's path that we do not allow
    ends: str


def report(cases: Sequence[Trips], worst: int) -> None:
    """Print the table, and then the worst disagreements."""
    print_row(
        "Vehicle", "City", "Peer", "Both route", "Mean overlap", "Length: p5, p50, p95, max",
        "Time: p5, p50, p95", "Peer's path on our open links", header=True,
    )  # fmt: skip
    verdicts = [list(compare(trips)) for trips in cases]
    for trips, found in zip(cases, verdicts, strict=True):
        overlap, length, time = np.array([each[:3] for each in found]).T
        print_row(
            *trips.labels,
            "Valhalla" if trips.is_truck else "OSRM",
            len(found),
            f"{overlap.mean():.0%}",
            ", ".join(f"{each:.2f}" for each in np.percentile(length, [5, 50, 95, 100])),
            ", ".join(f"{each:.2f}" for each in np.percentile(time, [5, 50, 95])),
            f"{np.mean([not each.obstacle for each in found]):.1%}",
        )
    for trips, found in zip(cases, verdicts, strict=True) if worst else ():
        print("\n{}, {}:".format(*trips.labels))
        for obstacle, count in Counter(filter(None, (v.obstacle for v in found))).most_common(
            worst
        ):
            print(f"- {count} of the peer's paths meet {obstacle}")
        for each in sorted(found, key=lambda each: -abs(np.log(each.length_ratio)))[:worst]:
            print(
                f"- {each.ends}: length {each.length_ratio:.2f}, time {each.time_ratio:.2f}",
                each.obstacle,
            )


def compare(trips: Trips) -> Iterator[Verdict]:
    """Yield a verdict on each pair that both engines route."""
    planner, scale = trips.planner, np.array(metres_per_degree(trips.pairs[0, 0, 1]))
    obstacles = _Obstacles(planner, scale)
    job = "valhalla_lines" if trips.is_truck else "osrm_lines"
    for pair, theirs in zip(
        trips.pairs, rival(job, **trips.peer(), pairs=trips.pairs), strict=True
    ):
        try:
            route = planner.route(*pair, depart=DEPART)
        except ge.NoRouteError:
            continue
        if theirs is None or not (route.duration_s and theirs[0]):
            continue
        duration_s, distance_m, encoded = theirs
        their_xy = np.array(decode(encoded, 6)) * scale
        xy, line = shapely.get_coordinates(route.geometry) * scale, shapely.LineString(their_xy)
        shapely.prepare(line)
        is_along = shapely.dwithin(line, shapely.points((xy[1:] + xy[:-1]) / 2), _SAME_STREET_M)
        yield Verdict(
            np.average(is_along, weights=np.hypot(*np.diff(xy, axis=0).T)),
            route.distance_m / distance_m,
            route.duration_s / duration_s,
            obstacles.first(their_xy),
            " to ".join(f"{lon:.6f},{lat:.6f}" for lon, lat in pair),
        )


class _Obstacles:
    """Lays a line on a network's points, and finds where the planner's vehicle may not follow."""

    def __init__(self, planner: ge.Planner, scale: np.ndarray) -> None:
        graph, self._scale = planner.network.graph, scale
        xy = np.column_stack([graph.shapes.lon, graph.shapes.lat]) * scale
        places, point = np.unique(xy, axis=0, return_inverse=True)
        self._places = KDTree(places)
        # Points that the peer's six decimals cannot tell apart count as one.
        self._same = np.arange(len(places) + 1)
        for low, high in sorted(self._places.query_pairs(2 * _SAME_POINT_M)):
            self._same[high] = self._same[low]
        point = self._same[point]
        link, is_open = owners(graph.shapes.first_point), planner.context.access.is_open
        at = np.flatnonzero(link[1:] == link[:-1])
        at = at[np.argsort(is_open[link[at]], kind="stable")]  # of two links, an open one counts
        closed_way = np.where(is_open, 0, graph.links.osm_way_id)[link[at]].tolist()
        steps = zip(point[at].tolist(), point[at + 1].tolist(), strict=True)
        self._closed_way = dict(zip(steps, closed_way, strict=True))

    def first(self, xy: np.ndarray) -> str:
        xy = xy[1:-1]  # its ends lie between points
        _, point = self._places.query(xy, distance_upper_bound=_SAME_POINT_M)
        for (one, other), (lon, lat) in zip(
            pairwise(self._same[point].tolist()), xy / self._scale, strict=False
        ):
            if one != other and (way := self._closed_way.get((one, other))) != 0:
                return f"closed way {way}" if way else f"no link at {lon:.6f},{lat:.6f}"
        return ""
