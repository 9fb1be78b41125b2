"""One vehicle's trace as drives from fix to fix, with what the planner expects each to take."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from geoengine.errors import NoRouteError, OffNetworkError
from geoengine.geodesy import DEGREE_M, metres_per_degree
from geoengine.guidance.legs import LegGeometry
from geoengine.jit import Floats, Ints, Records
from geoengine.matching import status
from geoengine.matching.datum import check_axes, check_datum
from geoengine.matching.fixes import new_fixes, sort_traces
from geoengine.matching.pipeline import PARKED_S, MatcherSettings, match_runs
from geoengine.network.arrays import NONE
from geoengine.network.ragged import firsts, owners, ranges
from geoengine.planner.places import Place
from geoengine.planner.planner import Planner
from geoengine.planner.snapped import Waypoint


class Drive(NamedTuple):
    """A connected part of a trace."""

    fixes: list[int]  # positions in the trace, in driving order
    waypoints: list[Waypoint]  # by fix
    confidence: list[float]  # by fix: the probability that it is on the right link
    along_m: list[float]  # by fix: from the start of the geometry
    course: LegGeometry  # at all-week typical costs; the times observed are the trace's own

    def measures(self, stops: list[int]) -> tuple[Floats, Floats]:
        """Return the length and the duration of each of `legs`, without making them."""
        _, from_m, to_m, duration_s = self.course
        cuts_m = np.array(self.along_m)[stops]
        so_far_m, so_far_s = (np.cumsum(np.append(0, each)) for each in (to_m - from_m, duration_s))
        return np.diff(cuts_m), np.diff(np.interp(cuts_m, so_far_m, so_far_s))

    def legs(self, stops: list[int]) -> list[LegGeometry]:
        """Return the geometry between each two of some of its fixes, given by their place in it."""
        links, from_m, to_m, duration_s = self.course
        end_m = np.cumsum(to_m - from_m)
        cuts_m = np.array(self.along_m)[stops]
        first_row = np.searchsorted(end_m[:-1], cuts_m[:-1], "right")
        counts = np.maximum(np.searchsorted(end_m[:-1], cuts_m[1:]) - first_row, 0) + 1
        first, row = firsts(counts), ranges(first_row, counts)
        traversal = owners(first)
        start, stop = (
            np.clip(to_m[row] - (end_m[row] - at_m), from_m[row], to_m[row])
            for at_m in (cuts_m[traversal], cuts_m[traversal + 1])
        )
        share = (stop - start) / np.maximum(to_m - from_m, 1e-9)[row]
        parts = (links[row], start, stop, duration_s[row] * share)
        return [LegGeometry._make(part[a:b] for part in parts) for a, b in pairwise(first.tolist())]


def steps_m(lonlat: Floats) -> Floats:
    """Return the straight distance from each position to the next."""
    east, north = ((np.diff(lonlat, axis=0) + 180) % 360 - 180).T
    return DEGREE_M * np.hypot(east * np.cos(np.radians(lonlat[1:, 1])), north)


def match_trace(
    planner: Planner,
    lonlat: Floats,
    *,
    times_s: Any = None,
    accuracy_m: Any = None,
    split_gaps: bool = True,
) -> list[Drive]:
    """Match one vehicle's fixes as `match` does. Raise if none can be used.

    `times_s` are seconds since 1970. Without `split_gaps`, no gap or stop ends a drive.
    """
    network, (lon, lat) = planner.network, lonlat.T
    fixes = new_fixes(
        network, np.nan if times_s is None else times_s, lon, lat,
        accuracy_m=np.nan if accuracy_m is None else np.array(accuracy_m, np.float64),
    )  # fmt: skip
    check_datum(network, lon, lat)
    limits = (math.nan, PARKED_S) if split_gaps else (math.inf, math.inf)
    runs = sort_traces(fixes)
    point, traversal, submatch, _ = match_runs(
        network, runs, MatcherSettings(*limits, planner.vehicle)
    )
    if not len(submatch):
        check_axes(network, lon, lat)
        commonest = status.NAMES[np.bincount(point["status"], minlength=1).argmax()]
        kind = OffNetworkError if (point["status"] == status.OFF_NETWORK).all() else NoRouteError
        raise kind(f"no part of the trace matches a road; most fixes are {commonest}")

    drives, first_row = [], firsts(submatch["n_rows"])
    for index, (first, stop) in enumerate(pairwise(first_row.tolist())):
        on_it = np.flatnonzero(point["path"] == index)
        on_it = on_it[np.argsort(runs.fixes["row"][on_it])]
        drives.append(
            _drive(planner, lonlat, runs.fixes["row"][on_it], point[on_it], traversal[first:stop])
        )
    return drives


def _drive(
    planner: Planner, lonlat: Floats, fixes: Ints, point: Records, traversal: Records
) -> Drive:
    network, links = planner.network, traversal["link"].copy()
    from_m, to_m = traversal["from_m"].copy(), traversal["to_m"].copy()
    length_m = network.graph.links.length_m[np.maximum(links, ~links)]
    to_m = np.where(to_m > length_m * (1 - 1e-5), length_m, to_m)  # matched in single precision
    geometry = LegGeometry(
        links, from_m, to_m, _typical_s(planner, links, (to_m - from_m) / length_m)
    )
    along_m = np.maximum.accumulate(point["along_m"] - traversal["start_m"][0])
    along_m[0], along_m[-1] = 0, geometry.distance_m

    given = lonlat[fixes]
    apart = (np.column_stack([point["lon"], point["lat"]]) - given + 180) % 360 - 180
    distance_m = np.hypot(*(apart * metres_per_degree(given[0, 1])).T)
    names = network.graph.links.name[point["link"]].tolist()
    columns = (given, point["lon"], point["lat"], distance_m, point["link"], point["offset_m"])
    waypoints = [
        Waypoint(
            Place(*place), lon, lat, away_m, link, at_m, None if n == NONE else network.names[n]
        )
        for n, place, lon, lat, away_m, link, at_m in zip(
            names, *(column.tolist() for column in columns), strict=True
        )
    ]
    return Drive(
        fixes.tolist(), waypoints, point["confidence"].tolist(), along_m.tolist(), geometry
    )


def _typical_s(planner: Planner, signed: Ints, share: Floats) -> Floats:
    """Return the cost of each part of a link with the turn after it. A banned turn is free."""
    turns, costs, link = (
        planner.network.graph.turns,
        planner.driving_costs,
        np.maximum(signed, ~signed),
    )
    counts = turns.first_turn[link[:-1] + 1] - turns.first_turn[link[:-1]]
    turn, row = ranges(turns.first_turn[link[:-1]], counts), owners(firsts(counts))
    taken = (turns.state_link[turns.to_state[turn]] == signed[row + 1]) & (signed[row] >= 0)
    turn_s = np.bincount(row[taken], costs.turn_s[turn[taken]], len(link))
    link_s, tagged_s = costs.link_s[link], planner.network.graph.links.cost_s[link]
    return np.where(link_s < np.inf, link_s, tagged_s) * share + turn_s
