"""Dead reckoning along the graph, for a fast vehicle whose fixes drift out of the search radius."""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Records, inlined
from geoengine.jit.intrinsics import i64
from geoengine.matching.arcs import PRICE
from geoengine.matching.candidates import ahead_m, keeps_pace, rows_of, stray_cost
from geoengine.network.arrays import Shapes
from geoengine.network.geometry import segment_at

_FARTHEST_M = 250.0
_SHARPEST = 24  # 256ths of a circle; a road that bends more at a node ends there
_SLOWER = 8.0  # a road that takes twice as long seems to bend by so much more
_MOST_ARCS = 64


@inlined
def add_drifted(
    shapes: Shapes,
    arcs: Records,
    earlier: Records,
    obs: Records,
    params: Records,
    candidates: Records,
) -> bool:
    """Continue the best earlier candidate whose road `obs` lacks. Return whether one was."""
    best, new = np.inf, candidates[obs.first_candidate + obs.n_candidates]
    for source in candidates[rows_of(earlier)]:
        if source.score >= best or not keeps_pace(earlier, obs, source):
            continue
        offset_m = source.offset_m + ahead_m(earlier, obs, source)
        arc, offset_m = _straight_on(arcs, source.arc, offset_m)
        is_new = arc >= 0
        for target in candidates[rows_of(obs)]:
            is_new &= target.arc != arc
        limits_m = (params.radius_m, _FARTHEST_M)
        if is_new and _project(shapes, arcs[arc], offset_m, obs, limits_m, new):
            new.arc, new.obs, new.is_stray, best = arc, source.obs + 1, True, source.score
    if best == np.inf:
        return False
    new.emission = stray_cost(obs, new.distance_m, params)
    obs.n_candidates, obs.reach_m = obs.n_candidates + 1, new.distance_m
    return True


@inlined
def add_pinned(
    shapes: Shapes, arcs: Records, trip: Records, obs: Records, candidates: Records
) -> None:
    """Give a trip's first observation the arc that it must start on, however far off that is."""
    arc, new = arcs[trip.pinned], candidates[obs.first_candidate + obs.n_candidates]
    is_new = arc.link >= 0
    for candidate in candidates[rows_of(obs)]:
        is_new &= candidate.arc != trip.pinned
    if is_new:
        least_m, offset_m = np.inf, 0.0
        for point in range(shapes.first_point[arc.link], shapes.first_point[arc.link + 1] - 1):
            _project(shapes, arc, shapes.offset_m[point], obs, (0.0, np.inf), new)
            if new.distance_m < least_m:
                least_m, offset_m = new.distance_m + 0.0, new.offset_m + 0.0
        _project(shapes, arc, offset_m, obs, (0.0, np.inf), new)
        new.arc, new.obs, new.is_stray, new.emission = trip.pinned, trip.first_obs, True, 0.0
        obs.n_candidates += 1


@inlined
def _straight_on(arcs: Records, start: int, offset_m: float) -> tuple[int, float]:
    """Return the arc and offset so far from an arc's start, keeping to its road; -1 if it ends."""
    index = start + 0
    for _ in range(_MOST_ARCS):
        came = arcs[index]
        if offset_m <= came.length_m:
            return (-1 if came.link < 0 else index), offset_m
        index, least, offset_m = -1, np.inf, offset_m - came.length_m
        for onward in range(came.first_onward, came.first_onward + came.n_onward):
            arc = arcs[onward]
            bend = abs(i64(np.int8(arc.start_bearing - came.end_bearing)))
            rank = bend + _SLOWER * arc.time_m / arc.length_m
            if bend <= _SHARPEST and arc.kind & PRICE <= came.kind & PRICE and rank < least:
                index, least = onward, rank
        if index < 0:
            break
    return -1, offset_m


@inlined
def _project(
    shapes: Shapes,
    arc: Records,
    offset_m: float,
    obs: Records,
    limits_m: tuple[float, float],
    new: Records,
) -> bool:
    """Place a candidate beside an observation near an offset, if it is within some limits."""
    point = segment_at(shapes, i64(arc.link), offset_m)
    length_m = shapes.offset_m[point + 1] - shapes.offset_m[point]
    east = (shapes.lon[point + 1] - shapes.lon[point]) * obs.east_m / length_m
    north = (shapes.lat[point + 1] - shapes.lat[point]) * DEGREE_M / length_m
    x, y = (obs.lon - shapes.lon[point]) * obs.east_m, (obs.lat - shapes.lat[point]) * DEGREE_M
    left_m, along_m = east * y - north * x, shapes.offset_m[point] + east * x + north * y
    offset_m = min(max(along_m, shapes.offset_m[point]), shapes.offset_m[point + 1])
    distance_m = math.sqrt(left_m**2 + (along_m - offset_m) ** 2)
    if abs(left_m) < limits_m[0] or distance_m > limits_m[1]:
        return False
    new.offset_m, new.distance_m, new.left_m = min(offset_m, arc.length_m + 0.0), distance_m, left_m
    new.east, new.north = east, north
    return True
