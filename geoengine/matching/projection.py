"""Projection of every fix onto its decoded path, smoothed over time and never backwards."""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Records, inlined, step
from geoengine.jit.dispatch import direct
from geoengine.jit.intrinsics import i64
from geoengine.matching import status
from geoengine.matching.cleaning import from_spot_m
from geoengine.matching.crossings import time_crossings
from geoengine.matching.observations import robust_sigma
from geoengine.matching.paths import end_m
from geoengine.matching.smoothing import smooth, speed_at
from geoengine.network.arrays import Shapes
from geoengine.network.geometry import point_at, segment_at

POINT = np.dtype(
    [
        ("along_m", np.float64),  # the path
        ("offset_m", np.float64),
        ("lon", np.float64),
        ("lat", np.float64),
        ("confidence", np.float64),
        ("path", np.int32),
        ("traversal", np.int32),  # its position in the path
        ("link", np.int32),
        ("rival_link", np.int32),
        ("status", np.uint8),
        ("is_stray", np.bool_),
    ],
    align=True,
)
_SHORTEST_M = 1.0  # a link touched for less at the end of a path is dropped
_NOISE_SIGMAS = 2.0  # a path no longer than this is noise
_QUEUE_SIGMAS, _LONGEST_QUEUE_M = 1.5, 7.0
_PRIOR_COUNT = 3
_TIE_BREAK = 0.01  # where a path doubles back, prefer the pass that fits the time
_JITTER_MARGIN = 1.25  # some jitter survives in the observations, and is counted twice in the total
_JUNCTION_M = 1.5  # how well a map says where one link ends and the next begins


@direct
@step
def project_fixes(
    shapes: Shapes,
    params: Records,
    fixes: Records,
    trips: Records,
    observations: Records,
    paths: Records,
    traversals: Records,
    sample: Floats,
    estimates: Records,
    points: Records,
) -> tuple[int, int]:
    """Place the fixes, and cut and time each path. A path that is too short gets no estimates.

    Return how many paths are left, and how many traversals they have.
    """
    for obs in observations:
        reason = status.OUTLIER if math.isnan(obs.along_m) else status.TOO_SHORT
        for fix in fixes[obs.first_fix : obs.first_fix + obs.n_fixes]:
            clear_point(points[fix.row], reason if obs.n_candidates else status.OFF_NETWORK)
            points[fix.row].rival_link, points[fix.row].is_stray = obs.rival_link, obs.is_stray
    size, number, n_rows = 0, 0, 0
    for path in paths:
        trip, seen = trips[path.trip], observations[path.first_obs : path.last_obs + 1]
        route = traversals[path.first_row : path.last_row + 1]
        own = estimates[size : size + _project(shapes, fixes, seen, route, estimates[size:])]
        _revise_noise(seen, sample, trip)
        smooth(own, trip.jitter_m if trip.jitter_m >= 0 else trip.noise_m, end_m(route[-1]))
        path.first_estimate, path.n_estimates = size, 0
        if own[-1].along_m - own[0].along_m >= _SHORTEST_M + _NOISE_SIGMAS * trip.noise_m:
            queue_m = min(_QUEUE_SIGMAS * trip.noise_m, _LONGEST_QUEUE_M)
            _queue_before_junctions(route, own, queue_m, params.standing_m_s)
            _cut(traversals, path, own)
            route = traversals[path.first_row : path.last_row + 1]
            _describe(shapes, route, own, trip, number, points)
            time_crossings(route, own, params.standing_m_s)
            path.n_estimates, size, number = len(own), size + len(own), number + 1
            n_rows += len(route)
    return number, n_rows


@inlined
def clear_point(point: Records, reason: int) -> None:
    """Mark a point as unused, for the given reason."""
    point.status, point.path, point.link, point.confidence = reason, -1, -1, np.nan
    point.offset_m, point.lon, point.lat = np.nan, np.nan, np.nan


@inlined
def _revise_noise(observations: Records, sample: Floats, trip: Records) -> None:
    """Correct a trip's noise by how far its observations turned out to lie from the path."""
    count = 0
    for obs in observations:
        sample[count] = obs.off_m
        count += not math.isnan(obs.along_m)
    seen_m = robust_sigma(sample[:count])
    if trip.jitter_m > 0:
        seen_m = math.sqrt(seen_m**2 + trip.jitter_m**2)
    trip.noise_m += (seen_m - trip.noise_m) * count / (count + _PRIOR_COUNT)


@inlined
def _project(
    shapes: Shapes, fixes: Records, observations: Records, route: Records, estimates: Records
) -> int:
    """Write an estimate for each fix of a path's observations, and return how many they are."""
    row, size = 0, 0
    for obs in observations:
        if math.isnan(obs.along_m):
            continue
        while row + 1 < len(route) and route[row + 1].start_m <= obs.along_m:
            row += 1
        for index in range(obs.first_fix, obs.first_fix + obs.n_fixes):
            fix, new = fixes[index], estimates[size]
            new.fix, new.row, new.time_s, new.speed_m_s = index, fix.row, fix.time_s, fix.speed_m_s
            new.along_m, new.on_path = obs.along_m, obs.on_path
            if obs.n_fixes > 1:
                away_m = from_spot_m(fix, obs.lon, obs.lat)
                guess_m = obs.along_m + math.copysign(away_m, fix.time_s - obs.time_s)
                window = (obs.along_m - 1.5 * away_m, guess_m, obs.along_m + 1.5 * away_m)
                new.along_m = _nearest_along(shapes, route, row, fix, window)
            size += 1
    return size


@inlined
def _nearest_along(
    shapes: Shapes, route: Records, row: int, fix: Records, window: tuple[float, float, float]
) -> float:
    """Return the distance along the path of its nearest point to a fix, within a window."""
    low_m, guess_m, high_m = window
    lons, lats, offsets_m = shapes.lon, shapes.lat, shapes.offset_m
    best_m, best = guess_m, np.inf
    while row > 0 and route[row].start_m > low_m:
        row -= 1
    for traversal in route[row:]:
        if traversal.start_m > high_m:
            break
        link, sense = _link_of(traversal), 1.0 if traversal.link >= 0 else -1.0
        zero_m = traversal.start_m - sense * _link_offset_m(shapes, traversal, traversal.start_m)
        one = sense * (max(low_m, traversal.start_m) - zero_m)
        other = sense * (min(high_m, end_m(traversal)) - zero_m)
        from_m, to_m = min(one, other), max(one, other)
        for point in range(segment_at(shapes, link, from_m), shapes.first_point[link + 1] - 1):
            start_m, length_m = offsets_m[point], offsets_m[point + 1] - offsets_m[point]
            if start_m > to_m:
                break
            x, y = (fix.lon - lons[point]) * fix.east_m, (fix.lat - lats[point]) * DEGREE_M
            dx = (lons[point + 1] - lons[point]) * fix.east_m
            dy = (lats[point + 1] - lats[point]) * DEGREE_M
            share = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
            offset_m = min(max(start_m + share * length_m, from_m), to_m)
            share, along_m = (offset_m - start_m) / length_m, zero_m + sense * offset_m
            cost = (x - share * dx) ** 2 + (y - share * dy) ** 2
            cost += _TIE_BREAK * (along_m - guess_m) ** 2
            if cost < best:
                best_m, best = along_m, cost
    return best_m


@inlined
def _link_of(traversal: Records) -> int:
    return i64(traversal.link if traversal.link >= 0 else ~traversal.link)


@inlined
def _link_offset_m(shapes: Shapes, traversal: Records, along_m: float) -> float:
    """Return the offset from the start of the whole link, whichever way it is driven."""
    length_m = shapes.offset_m[shapes.first_point[_link_of(traversal) + 1] - 1]
    offset_m = min(max(traversal.from_m + along_m - traversal.start_m, 0.0), length_m)
    return offset_m if traversal.link >= 0 else length_m - offset_m


@inlined
def _queue_before_junctions(
    route: Records, estimates: Records, within_m: float, standing_m_s: float
) -> None:
    """Move a vehicle that seems to stand just past a junction back to it: cars wait in front."""
    row, latest_m = len(route) - 1, np.inf
    for index in range(len(estimates) - 2, -1, -1):
        estimate = estimates[index]
        while row > 0 and route[row].start_m >= estimate.along_m:
            row -= 1
        is_past = row > 0 and estimate.along_m < route[row].start_m + within_m
        if is_past and route[row - 1].at_junction and speed_at(estimates, index) < standing_m_s:
            latest_m = min(latest_m, route[row].start_m - 1e-3)
        estimate.along_m = min(estimate.along_m, latest_m)


@inlined
def _cut(traversals: Records, path: Records, estimates: Records) -> None:
    """Cut a path at its first and last estimate, leaving out links that are barely touched."""
    from_m, to_m = estimates[0].along_m, estimates[-1].along_m
    start, end = path.first_row + 0, path.last_row + 0
    while start < end and end_m(traversals[start]) < from_m + _SHORTEST_M:
        start += 1
    while end > start and traversals[end].start_m > to_m - _SHORTEST_M:
        end -= 1
    path.first_row, path.last_row, first, last = start, end, traversals[start], traversals[end]
    to_m = min(max(to_m, last.start_m + 1e-3), end_m(last))
    from_m = max(min(from_m, to_m - 1e-3), first.start_m)
    last.to_m -= end_m(last) - to_m
    first.from_m, first.start_m = first.from_m + from_m - first.start_m, from_m
    for estimate in estimates:
        estimate.along_m = min(max(estimate.along_m, from_m), to_m)


@inlined
def _describe(
    shapes: Shapes, route: Records, estimates: Records, trip: Records, path: int, points: Records
) -> None:
    """Give each estimate's fix its link, position and confidence."""
    drift = 0.0  # the variance that smoothing cannot remove
    if trip.jitter_m >= 0:
        drift = max(trip.noise_m**2 - _JITTER_MARGIN * trip.jitter_m**2, 0.0)
    row = 0
    for estimate in estimates:
        while row + 1 < len(route) and end_m(route[row]) < estimate.along_m:
            row += 1
        traversal, point, link = route[row], points[estimate.row], _link_of(route[row])
        point.status, point.path, point.link, point.traversal = status.MATCHED, path, link, row
        point.along_m = estimate.along_m
        point.offset_m = _link_offset_m(shapes, traversal, estimate.along_m)
        point.lon, point.lat = point_at(shapes, link, point.offset_m)

        # The path may be right while the fix belongs to the link before or after.
        sigma_m = math.sqrt(estimate.variance + drift + _JUNCTION_M**2)
        offset_m = traversal.from_m + estimate.along_m - traversal.start_m
        length_m = shapes.offset_m[shapes.first_point[link + 1] - 1]
        on_link = 1 - _tail(offset_m / sigma_m) - _tail((length_m - offset_m) / sigma_m)
        point.confidence = estimate.on_path * max(on_link, 0.0)


@inlined
def _tail(sigmas: float) -> float:
    """Return the chance that an error exceeds so many sigmas on one side: a logistic tail."""
    return 1 / (1 + math.exp(1.7 * sigmas)) if sigmas < 6 else 0.0
