"""Map matching of one trace, as legs from fix to fix with what the planner expects each to take."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geoengine.errors import NoRouteError, OffNetworkError
from geoengine.geodesy import metres_per_degree
from geoengine.guidance.legs import LegGeometry
from geoengine.jit import Floats, Ints, Records, step
from geoengine.matching import status
from geoengine.matching.datum import check_axes, check_datum
from geoengine.matching.fixes import new_fixes, sort_traces
from geoengine.matching.paths import WHOLE
from geoengine.matching.pipeline import PARKED_S, MatcherSettings, match_runs
from geoengine.network.ragged import firsts, owners, ranges
from geoengine.planner.planner import Planner


class Drive(NamedTuple):
    """A connected part of a trace. All but `course` is by fix."""

    fixes: list[int]  # positions in the trace, in driving order
    lonlat: Floats  # on the road
    distance_m: Floats  # from the fix
    link_ids: Ints
    confidence: Floats  # the probability that it is on the right link
    along_m: Floats  # from the start of the course
    course: LegGeometry  # at all-week typical costs; the times observed are the trace's own

    def measures(self, stops: list[int]) -> tuple[Floats, Floats]:
        """Return the length and the duration of each of `legs`, without making them."""
        _, from_m, to_m, duration_s = self.course
        so_far, cuts_m = np.zeros((2, len(to_m) + 1)), self.along_m[stops]
        so_far[0, 1:], so_far[1, 1:] = to_m - from_m, duration_s
        cuts_s = np.interp(cuts_m, *so_far.cumsum(axis=1))
        return cuts_m[1:] - cuts_m[:-1], cuts_s[1:] - cuts_s[:-1]

    def legs(self, stops: list[int]) -> list[LegGeometry]:
        """Return the course between each two of some of its fixes, given by their place in it."""
        links, from_m, to_m, duration_s = self.course
        end_m, cuts_m = np.cumsum(to_m - from_m), self.along_m[stops]
        first_row = np.searchsorted(end_m[:-1], cuts_m[:-1], "right")
        counts = np.maximum(np.searchsorted(end_m[:-1], cuts_m[1:]) - first_row, 0) + 1
        first, row = firsts(counts), ranges(first_row, counts)
        leg = owners(first)
        start, stop = (
            np.clip(to_m[row] - (end_m[row] - at_m), from_m[row], to_m[row])
            for at_m in (cuts_m[leg], cuts_m[leg + 1])
        )
        share = (stop - start) / np.maximum(to_m - from_m, 1e-9)[row]
        parts = (links[row], start, stop, duration_s[row] * share)
        return [LegGeometry._make(part[a:b] for part in parts) for a, b in pairwise(first.tolist())]


def match_trace(
    planner: Planner,
    lonlat: Floats,
    *,
    times_s: Sequence[float] | None = None,
    accuracy_m: Sequence[float | None] | None = None,
    split_gaps: bool = True,
) -> list[Drive]:
    """Match one trace of the planner's vehicle, as `match` does. Raise if no fix can be used.

    `times_s` are seconds since 1970. Without `split_gaps`, no gap or stop ends a drive.
    """
    network, (lon, lat) = planner.network, lonlat.T
    check_datum(network, lon, lat)
    time_s, accuracy = (np.array(each, np.float64) for each in (times_s, accuracy_m))
    runs = sort_traces(new_fixes(network, time_s, lon, lat, accuracy_m=accuracy))
    limits = (math.nan, PARKED_S) if split_gaps else (math.inf, math.inf)
    decoded = match_runs(network, runs, MatcherSettings(*limits, planner.vehicle))
    point, fixes = decoded.point, runs.fixes
    if not len(decoded.submatch):
        check_axes(network, lon, lat)
        commonest = status.NAMES[np.bincount(point["status"], minlength=1).argmax()]
        kind = OffNetworkError if (point["status"] == status.OFF_NETWORK).all() else NoRouteError
        raise kind(f"no part of the trace matches a road; most fixes are {commonest}")

    drives, first, in_order = [], 0, fixes["row"].argsort()
    for index, n_rows in enumerate(decoded.submatch["n_rows"].tolist()):
        on_it = in_order[point["path"][in_order] == index]
        route = decoded.traversal[first : first + n_rows]
        drives.append(_drive(planner, fixes.take(on_it), point.take(on_it), route))
        first += n_rows
    return drives


def _drive(planner: Planner, fixes: Records, point: Records, route: Records) -> Drive:
    graph, costs, size = planner.network.graph, planner.driving_costs, len(route)
    course = LegGeometry(route["link"].copy(), route["from_m"].copy(), *np.empty((2, size)))
    _time_course(
        route, graph.links.length_m, graph.links.cost_s, costs.link_s, graph.turns.first_turn,
        graph.turns.state_link, graph.turns.to_state, costs.turn_s, course.to_m, course.duration_s,
    )  # fmt: skip
    along_m = np.maximum.accumulate(point["along_m"] - route["start_m"][0])
    along_m[0], along_m[-1] = 0, course.distance_m
    lonlat, (east_m, north_m) = np.empty((len(point), 2)), metres_per_degree(point["lat"].item(0))
    lonlat[:, 0], lonlat[:, 1] = lon, lat = point["lon"], point["lat"]
    distance_m = np.hypot((lon - fixes["lon"]) * east_m, (lat - fixes["lat"]) * north_m)
    rows = fixes["row"].tolist()
    return Drive(rows, lonlat, distance_m, point["link"], point["confidence"], along_m, course)


@step
def _time_course(
    route: Records,
    length_m: Floats,
    tagged_s: Floats,
    link_s: Floats,
    first_turn: Ints,
    state_link: Ints,
    to_state: Ints,
    turn_s: Floats,
    to_m: Floats,
    duration_s: Floats,
) -> None:
    """Write where each traversal ends, and its cost with the turn after it, allowed or not."""
    for row in range(len(route)):
        here = route[row]
        link = here.link if here.link >= 0 else ~here.link
        to_m[row] = length_m[link] if here.to_m > WHOLE * length_m[link] else here.to_m
        whole_s = link_s[link] if link_s[link] < np.inf else tagged_s[link]
        duration_s[row] = whole_s * (to_m[row] - here.from_m) / length_m[link]
        if here.link >= 0 and row + 1 < len(route):
            for turn in range(first_turn[link], first_turn[link + 1]):
                if state_link[to_state[turn]] == route[row + 1].link and turn_s[turn] < np.inf:
                    duration_s[row] += turn_s[turn]
