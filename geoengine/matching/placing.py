"""Place every fix along its decoded path: project, smooth over time, and never go backwards."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, Records, inlined, kernel
from geoengine.matching import status
from geoengine.matching.cleaning import Fixes
from geoengine.matching.keys import spread
from geoengine.matching.paths import Paths, end_m
from geoengine.matching.smoothing import MARK, STANDING_M_S, smooth, speed_at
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
        ("leg", np.int32),  # its position in the path
        ("link", np.int32),
        ("status", np.uint8),
    ],
    align=True,
)
_SHORTEST_M = 1.0  # a link touched for less at the end of a path is dropped
_NOISE_SIGMAS = 2.0  # a path no longer than this is noise
_QUEUE_SIGMAS, _LONGEST_QUEUE_M = 1.5, 7.0
_PRIOR_KEYS = 3
_TIE_BREAK = 0.01  # where a path doubles back, prefer the pass that fits the time
_JITTER_MARGIN = 1.25  # some jitter survives in the keys, and is counted twice in the total
_JUNCTION_M = 1.5  # how well a map says where one link ends and the next begins


class Placed(NamedTuple):
    """Where the fixes lie. Path ``i`` has the marks ``first_mark[i]`` to ``first_mark[i + 1]``."""

    point: Records  # by fix
    mark: Records  # by fix that lies on a path
    first_mark: Ints


@kernel
def place(shapes: Shapes, fixes: Fixes, keys: Records, noise: Records, paths: Paths) -> Placed:
    """Place the fixes, and cut each path at its first and last. A path too short gets no marks."""
    point, mark = np.empty(len(fixes.time_s), POINT), np.empty(len(fixes.time_s), MARK)
    first_mark = np.zeros(len(paths.path) + 1, np.int32)
    _mark_unplaced(keys, paths.along_m, point)
    for index, path in enumerate(paths.path):
        start = first_mark[index]
        legs = paths.leg[path.first_leg : path.last_leg + 1]
        stop = _project(shapes, fixes, keys, paths, path, legs, mark, start)
        marks, own = mark[start:stop], noise[path.trip]
        _revise_noise(paths, path, own)
        smooth(marks, own.jitter_m if own.jitter_m >= 0 else own.total_m, end_m(legs[-1]))
        if marks[-1].along_m - marks[0].along_m < _SHORTEST_M + _NOISE_SIGMAS * own.total_m:
            stop = start
        else:
            _queue_before_junctions(legs, marks, min(_QUEUE_SIGMAS * own.total_m, _LONGEST_QUEUE_M))
            _cut(paths.leg, path, marks)
            legs = paths.leg[path.first_leg : path.last_leg + 1]
            _describe(shapes, legs, marks, own, index, point)
        first_mark[index + 1] = stop
    return Placed(point, mark[: first_mark[-1]], first_mark)


@inlined
def _mark_unplaced(keys: Records, along_m: Floats, points: Records) -> None:
    for index, key in enumerate(keys):
        reason = status.OUTLIER if math.isnan(along_m[index]) else status.TOO_SHORT
        for point in points[key.first_fix : key.first_fix + key.n_fixes]:
            clear_point(point, reason if key.n_states else status.OFF_NETWORK)


@inlined
def clear_point(point: Records, reason: int) -> None:
    """Mark a point as unused, for the given reason."""
    point.status, point.path, point.link, point.confidence = reason, -1, -1, np.nan
    point.offset_m, point.lon, point.lat = np.nan, np.nan, np.nan


@inlined
def _revise_noise(paths: Paths, path: Records, noise: Records) -> None:
    """Correct a trip's noise by how far its keys turned out to lie from the path."""
    count = 0
    for key in range(path.first_key, path.last_key + 1):
        if not math.isnan(paths.along_m[key]):
            paths.off_m[path.first_key + count] = paths.off_m[key]
            count += 1
    seen_m = spread(paths.off_m[path.first_key :], count)
    if noise.jitter_m > 0:
        seen_m = math.hypot(seen_m, noise.jitter_m)
    noise.total_m += (seen_m - noise.total_m) * count / (count + _PRIOR_KEYS)


@inlined
def _project(
    shapes: Shapes,
    fixes: Fixes,
    keys: Records,
    paths: Paths,
    path: Records,
    legs: Records,
    marks: Records,
    size: int,
) -> int:
    """Append a mark for each fix of the path's keys, and return the new count."""
    row = 0
    for index in range(path.first_key, path.last_key + 1):
        key, key_m = keys[index], paths.along_m[index]
        if math.isnan(key_m):
            continue
        while row + 1 < len(legs) and legs[row + 1].start_m <= key_m:
            row += 1
        for fix in range(key.first_fix, key.first_fix + key.n_fixes):
            mark = marks[size]
            mark.fix, mark.time_s, mark.speed_m_s = fix, fixes.time_s[fix], fixes.speed_m_s[fix]
            mark.along_m, mark.on_path = key_m, paths.on_path[index]
            if key.n_fixes > 1:
                east, north = fixes.lon[fix] - key.lon, fixes.lat[fix] - key.lat
                away_m = math.sqrt((east * key.east_m) ** 2 + (north * DEGREE_M) ** 2)
                guess_m = key_m + math.copysign(away_m, mark.time_s - key.time_s)
                window = (key_m - 1.5 * away_m, guess_m, key_m + 1.5 * away_m)
                mark.along_m = _nearest_along(shapes, legs, row, fixes, fix, window)
            size += 1
    return size


@inlined
def _nearest_along(
    shapes: Shapes,
    legs: Records,
    row: int,
    fixes: Fixes,
    fix: int,
    window: tuple[float, float, float],
) -> float:
    """Return the distance along the path of its nearest point to a fix, within a window."""
    low_m, guess_m, high_m = window
    lon, lat, east_m = fixes.lon[fix], fixes.lat[fix], fixes.east_m[fix]
    best_m, best = guess_m, np.inf
    while row > 0 and legs[row].start_m > low_m:
        row -= 1
    for leg in legs[row:]:
        if leg.start_m > high_m:
            break
        link, sense = max(leg.link, ~leg.link), 1.0 if leg.link >= 0 else -1.0
        zero_m = leg.start_m - sense * _link_offset_m(shapes, leg, leg.start_m)
        one = sense * (max(low_m, leg.start_m) - zero_m)
        other = sense * (min(high_m, end_m(leg)) - zero_m)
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
def _link_offset_m(shapes: Shapes, leg: Records, along_m: float) -> float:
    """Return the offset from the start of the whole link, whichever way it is driven."""
    link = max(leg.link, ~leg.link)
    length_m = shapes.offset_m[shapes.first_point[link + 1] - 1]
    offset_m = min(max(leg.from_m + along_m - leg.start_m, 0.0), length_m)
    return offset_m if leg.link >= 0 else length_m - offset_m


@inlined
def _queue_before_junctions(legs: Records, marks: Records, within_m: float) -> None:
    """Move a vehicle that seems to stand just past a junction back to it: cars wait in front."""
    row, latest_m = len(legs) - 1, np.inf
    for index in range(len(marks) - 2, -1, -1):
        mark = marks[index]
        while row > 0 and legs[row].start_m >= mark.along_m:
            row -= 1
        is_past = (
            row > 0 and legs[row - 1].at_junction and mark.along_m < legs[row].start_m + within_m
        )
        if is_past and speed_at(marks, index) < STANDING_M_S:
            latest_m = min(latest_m, legs[row].start_m - 1e-3)
        mark.along_m = min(mark.along_m, latest_m)


@inlined
def _cut(legs: Records, path: Records, marks: Records) -> None:
    """Cut a path at its first and last mark, leaving out links that are barely touched."""
    from_m, to_m = marks[0].along_m, marks[-1].along_m
    while path.first_leg < path.last_leg and end_m(legs[path.first_leg]) < from_m + _SHORTEST_M:
        path.first_leg += 1
    while path.last_leg > path.first_leg and legs[path.last_leg].start_m > to_m - _SHORTEST_M:
        path.last_leg -= 1
    first, last = legs[path.first_leg], legs[path.last_leg]
    to_m = min(max(to_m, last.start_m + 1e-3), end_m(last))
    from_m = max(min(from_m, to_m - 1e-3), first.start_m)
    last.to_m -= end_m(last) - to_m
    first.from_m, first.start_m = first.from_m + from_m - first.start_m, from_m
    for mark in marks:
        mark.along_m = min(max(mark.along_m, from_m), to_m)


@inlined
def _describe(
    shapes: Shapes, legs: Records, marks: Records, noise: Records, path: int, points: Records
) -> None:
    """Give each mark's fix its link, position and confidence."""
    drift = 0.0  # the variance that smoothing cannot remove
    if noise.jitter_m >= 0:
        drift = max(noise.total_m**2 - _JITTER_MARGIN * noise.jitter_m**2, 0.0)
    row = 0
    for mark in marks:
        while row + 1 < len(legs) and end_m(legs[row]) < mark.along_m:
            row += 1
        leg, point = legs[row], points[mark.fix]
        point.status, point.path, point.link = status.MATCHED, path, max(leg.link, ~leg.link)
        point.leg, point.offset_m = row, _link_offset_m(shapes, leg, mark.along_m)
        point.along_m = mark.along_m
        point.lon, point.lat = point_at(shapes, point.link, point.offset_m)

        # The path may be right while the fix belongs to the link before or after.
        sigma_m = math.sqrt(mark.variance + drift + _JUNCTION_M**2)
        offset_m = leg.from_m + mark.along_m - leg.start_m
        length_m = shapes.offset_m[shapes.first_point[point.link + 1] - 1]
        on_link = 1 - _tail(offset_m / sigma_m) - _tail((length_m - offset_m) / sigma_m)
        point.confidence = mark.on_path * max(on_link, 0.0)


@inlined
def _tail(sigmas: float) -> float:
    """Return the chance that an error exceeds so many sigmas on one side: a logistic tail."""
    return 1 / (1 + math.exp(1.7 * sigmas)) if sigmas < 6 else 0.0
