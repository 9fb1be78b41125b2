"""Projection of every fix onto its decoded path, smoothed over time and never backwards."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, Records, inlined, kernel
from geoengine.matching import status
from geoengine.matching.cleaning import Fixes
from geoengine.matching.observations import robust_sigma
from geoengine.matching.paths import DecodedPaths, end_m
from geoengine.matching.smoothing import ESTIMATE, STANDING_M_S, smooth, speed_at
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
        ("status", np.uint8),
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


class Projected(NamedTuple):
    """Where the fixes lie."""

    point: Records  # by fix
    estimate: Records  # by fix that lies on a path
    first_estimate: Ints  # by path


@kernel
def project_fixes(
    shapes: Shapes, fixes: Fixes, observations: Records, noise: Records, paths: DecodedPaths
) -> Projected:
    """Place the fixes, and cut each path at its first and last. A path too short gets none."""
    point, estimate = np.empty(len(fixes.time_s), POINT), np.empty(len(fixes.time_s), ESTIMATE)
    first_estimate = np.zeros(len(paths.path) + 1, np.int32)
    _mark_unplaced(observations, paths.along_m, point)
    for index, path in enumerate(paths.path):
        start = first_estimate[index]
        traversals = paths.traversal[path.first_row : path.last_row + 1]
        stop = _project(shapes, fixes, observations, paths, path, traversals, estimate, start)
        estimates, own = estimate[start:stop], noise[path.trip]
        _revise_noise(paths, path, own)
        smooth(estimates, own.jitter_m if own.jitter_m >= 0 else own.total_m, end_m(traversals[-1]))
        if estimates[-1].along_m - estimates[0].along_m < _SHORTEST_M + _NOISE_SIGMAS * own.total_m:
            stop = start
        else:
            _queue_before_junctions(
                traversals, estimates, min(_QUEUE_SIGMAS * own.total_m, _LONGEST_QUEUE_M)
            )
            _cut(paths.traversal, path, estimates)
            traversals = paths.traversal[path.first_row : path.last_row + 1]
            _describe(shapes, traversals, estimates, own, index, point)
        first_estimate[index + 1] = stop
    return Projected(point, estimate[: first_estimate[-1]], first_estimate)


@inlined
def _mark_unplaced(observations: Records, along_m: Floats, points: Records) -> None:
    for index, obs in enumerate(observations):
        reason = status.OUTLIER if math.isnan(along_m[index]) else status.TOO_SHORT
        for point in points[obs.first_fix : obs.first_fix + obs.n_fixes]:
            clear_point(point, reason if obs.n_candidates else status.OFF_NETWORK)


@inlined
def clear_point(point: Records, reason: int) -> None:
    """Mark a point as unused, for the given reason."""
    point.status, point.path, point.link, point.confidence = reason, -1, -1, np.nan
    point.offset_m, point.lon, point.lat = np.nan, np.nan, np.nan


@inlined
def _revise_noise(paths: DecodedPaths, path: Records, noise: Records) -> None:
    """Correct a trip's noise by how far its observations turned out to lie from the path."""
    count = 0
    for obs in range(path.first_obs, path.last_obs + 1):
        if not math.isnan(paths.along_m[obs]):
            paths.off_m[path.first_obs + count] = paths.off_m[obs]
            count += 1
    seen_m = robust_sigma(paths.off_m[path.first_obs :], count)
    if noise.jitter_m > 0:
        seen_m = math.hypot(seen_m, noise.jitter_m)
    noise.total_m += (seen_m - noise.total_m) * count / (count + _PRIOR_COUNT)


@inlined
def _project(
    shapes: Shapes,
    fixes: Fixes,
    observations: Records,
    paths: DecodedPaths,
    path: Records,
    traversals: Records,
    estimates: Records,
    size: int,
) -> int:
    """Append an estimate for each fix of the path's observations, and return the new count."""
    row = 0
    for index in range(path.first_obs, path.last_obs + 1):
        obs, obs_m = observations[index], paths.along_m[index]
        if math.isnan(obs_m):
            continue
        while row + 1 < len(traversals) and traversals[row + 1].start_m <= obs_m:
            row += 1
        for fix in range(obs.first_fix, obs.first_fix + obs.n_fixes):
            estimate = estimates[size]
            estimate.fix, estimate.time_s, estimate.speed_m_s = (
                fix,
                fixes.time_s[fix],
                fixes.speed_m_s[fix],
            )
            estimate.along_m, estimate.on_path = obs_m, paths.on_path[index]
            if obs.n_fixes > 1:
                east, north = fixes.lon[fix] - obs.lon, fixes.lat[fix] - obs.lat
                away_m = math.sqrt((east * obs.east_m) ** 2 + (north * DEGREE_M) ** 2)
                guess_m = obs_m + math.copysign(away_m, estimate.time_s - obs.time_s)
                window = (obs_m - 1.5 * away_m, guess_m, obs_m + 1.5 * away_m)
                estimate.along_m = _nearest_along(shapes, traversals, row, fixes, fix, window)
            size += 1
    return size


@inlined
def _nearest_along(
    shapes: Shapes,
    traversals: Records,
    row: int,
    fixes: Fixes,
    fix: int,
    window: tuple[float, float, float],
) -> float:
    """Return the distance along the path of its nearest point to a fix, within a window."""
    low_m, guess_m, high_m = window
    lon, lat, east_m = fixes.lon[fix], fixes.lat[fix], fixes.east_m[fix]
    best_m, best = guess_m, np.inf
    while row > 0 and traversals[row].start_m > low_m:
        row -= 1
    for traversal in traversals[row:]:
        if traversal.start_m > high_m:
            break
        link, sense = max(traversal.link, ~traversal.link), 1.0 if traversal.link >= 0 else -1.0
        zero_m = traversal.start_m - sense * _link_offset_m(shapes, traversal, traversal.start_m)
        one = sense * (max(low_m, traversal.start_m) - zero_m)
        other = sense * (min(high_m, end_m(traversal)) - zero_m)
        from_m, to_m = min(one, other), max(one, other)
        for point in range(segment_at(shapes, link, from_m), shapes.first_point[link + 1] - 1):
            start_m, length_m = shapes.offset_m[point], shapes.offset_m[point + 1]
            if start_m > to_m:
                break
            length_m -= start_m
            x, y = (lon - shapes.lon[point]) * east_m, (lat - shapes.lat[point]) * DEGREE_M
            dx = (shapes.lon[point + 1] - shapes.lon[point]) * east_m
            dy = (shapes.lat[point + 1] - shapes.lat[point]) * DEGREE_M
            share = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
            offset_m = min(max(start_m + share * length_m, from_m), to_m)
            share, along_m = (offset_m - start_m) / length_m, zero_m + sense * offset_m
            cost = (x - share * dx) ** 2 + (y - share * dy) ** 2
            cost += _TIE_BREAK * (along_m - guess_m) ** 2
            if cost < best:
                best_m, best = along_m, cost
    return best_m


@inlined
def _link_offset_m(shapes: Shapes, traversal: Records, along_m: float) -> float:
    """Return the offset from the start of the whole link, whichever way it is driven."""
    link = max(traversal.link, ~traversal.link)
    length_m = shapes.offset_m[shapes.first_point[link + 1] - 1]
    offset_m = min(max(traversal.from_m + along_m - traversal.start_m, 0.0), length_m)
    return offset_m if traversal.link >= 0 else length_m - offset_m


@inlined
def _queue_before_junctions(traversals: Records, estimates: Records, within_m: float) -> None:
    """Move a vehicle that seems to stand just past a junction back to it: cars wait in front."""
    row, latest_m = len(traversals) - 1, np.inf
    for index in range(len(estimates) - 2, -1, -1):
        estimate = estimates[index]
        while row > 0 and traversals[row].start_m >= estimate.along_m:
            row -= 1
        is_past = (
            row > 0
            and traversals[row - 1].at_junction
            and estimate.along_m < traversals[row].start_m + within_m
        )
        if is_past and speed_at(estimates, index) < STANDING_M_S:
            latest_m = min(latest_m, traversals[row].start_m - 1e-3)
        estimate.along_m = min(estimate.along_m, latest_m)


@inlined
def _cut(traversals: Records, path: Records, estimates: Records) -> None:
    """Cut a path at its first and last estimate, leaving out links that are barely touched."""
    from_m, to_m = estimates[0].along_m, estimates[-1].along_m
    while (
        path.first_row < path.last_row and end_m(traversals[path.first_row]) < from_m + _SHORTEST_M
    ):
        path.first_row += 1
    while path.last_row > path.first_row and traversals[path.last_row].start_m > to_m - _SHORTEST_M:
        path.last_row -= 1
    first, last = traversals[path.first_row], traversals[path.last_row]
    to_m = min(max(to_m, last.start_m + 1e-3), end_m(last))
    from_m = max(min(from_m, to_m - 1e-3), first.start_m)
    last.to_m -= end_m(last) - to_m
    first.from_m, first.start_m = first.from_m + from_m - first.start_m, from_m
    for estimate in estimates:
        estimate.along_m = min(max(estimate.along_m, from_m), to_m)


@inlined
def _describe(
    shapes: Shapes,
    traversals: Records,
    estimates: Records,
    noise: Records,
    path: int,
    points: Records,
) -> None:
    """Give each estimate's fix its link, position and confidence."""
    drift = 0.0  # the variance that smoothing cannot remove
    if noise.jitter_m >= 0:
        drift = max(noise.total_m**2 - _JITTER_MARGIN * noise.jitter_m**2, 0.0)
    row = 0
    for estimate in estimates:
        while row + 1 < len(traversals) and end_m(traversals[row]) < estimate.along_m:
            row += 1
        traversal, point = traversals[row], points[estimate.fix]
        point.status, point.path, point.link = (
            status.MATCHED,
            path,
            max(traversal.link, ~traversal.link),
        )
        point.traversal, point.offset_m = row, _link_offset_m(shapes, traversal, estimate.along_m)
        point.along_m = estimate.along_m
        point.lon, point.lat = point_at(shapes, point.link, point.offset_m)

        # The path may be right while the fix belongs to the link before or after.
        sigma_m = math.sqrt(estimate.variance + drift + _JUNCTION_M**2)
        offset_m = traversal.from_m + estimate.along_m - traversal.start_m
        length_m = shapes.offset_m[shapes.first_point[point.link + 1] - 1]
        on_link = 1 - _tail(offset_m / sigma_m) - _tail((length_m - offset_m) / sigma_m)
        point.confidence = estimate.on_path * max(on_link, 0.0)


@inlined
def _tail(sigmas: float) -> float:
    """Return the chance that an error exceeds so many sigmas on one side: a logistic tail."""
    return 1 / (1 + math.exp(1.7 * sigmas)) if sigmas < 6 else 0.0
