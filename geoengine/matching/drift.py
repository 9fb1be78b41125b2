"""Dead reckoning along the graph, for a fast vehicle whose fixes drift out of the search radius."""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Records, inlined
from geoengine.matching.arcs import PRICE
from geoengine.matching.candidates import FAST_M_S, rows_of, stray_cost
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
    east_m, north_m = (obs.lon - earlier.lon) * obs.east_m, (obs.lat - earlier.lat) * DEGREE_M
    least_m, best = FAST_M_S * (obs.time_s - earlier.time_s), np.inf
    new = candidates[obs.first_candidate + obs.n_candidates]
    for source in candidates[rows_of(earlier)]:
        ahead_m = east_m * source.east + north_m * source.north
        if source.score >= best or ahead_m < least_m:
            continue
        arc, offset_m = _straight_on(arcs, source.arc, source.offset_m + ahead_m)
        is_new = arc >= 0
        for target in candidates[rows_of(obs)]:
            is_new &= target.arc != arc
        if is_new and _project(shapes, arcs[arc], offset_m, obs, params.radius_m, new):
            new.arc, new.obs, new.is_stray, best = arc, source.obs + 1, True, source.score
    if best == np.inf:
        return False
    new.emission = stray_cost(obs, new.distance_m, params)
    obs.n_candidates, obs.reach_m = obs.n_candidates + 1, new.distance_m
    return True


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
            bend = abs(np.int64(np.int8(arc.start_bearing - came.end_bearing)))
            rank = bend + _SLOWER * arc.time_m / arc.length_m
            if bend <= _SHARPEST and arc.kind & PRICE <= came.kind & PRICE and rank < least:
                index, least = onward, rank
        if index < 0:
            break
    return -1, offset_m


@inlined
def _project(
    shapes: Shapes, arc: Records, offset_m: float, obs: Records, least_m: float, new: Records
) -> bool:
    """Place a candidate beside an observation near an offset, if it is neither near nor far."""
    point = segment_at(shapes, np.int64(arc.link), offset_m)
    length_m = shapes.offset_m[point + 1] - shapes.offset_m[point]
    east = (shapes.lon[point + 1] - shapes.lon[point]) * obs.east_m / length_m
    north = (shapes.lat[point + 1] - shapes.lat[point]) * DEGREE_M / length_m
    x, y = (obs.lon - shapes.lon[point]) * obs.east_m, (obs.lat - shapes.lat[point]) * DEGREE_M
    left_m, along_m = east * y - north * x, shapes.offset_m[point] + east * x + north * y
    offset_m = min(max(along_m, 0.0), arc.length_m + 0.0)
    distance_m = math.sqrt(left_m**2 + (along_m - offset_m) ** 2)
    if abs(left_m) < least_m or distance_m > _FARTHEST_M:
        return False
    new.offset_m, new.distance_m, new.left_m = offset_m, distance_m, left_m
    new.east, new.north = east, north
    return True
