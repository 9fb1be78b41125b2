"""A suffix array of past trips, and the greedy split of a route into sub-paths that they share.

The index is a suffix array: every position of every past path, sorted by the links that follow.
The past trips along any run of links are then one range of it, found by bisection.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen, inlined, step
from geoengine.network.arrays import NONE
from geoengine.traveltime.paths import Paths

LONGEST = 32  # links in a sub-path; a power of two
RULES = ("at_least", "exactly")


class SuffixArray(NamedTuple):
    """Past paths, end to end, sorted for search. All int32."""

    text: Ints  # by position: a link, or NONE after each path
    order: Ints  # the positions that hold links, sorted by the LONGEST links from there on
    first: Ints  # by link: the range of `order` that starts with it


class SubPaths(NamedTuple):
    """Sub-paths of many paths. Each has the past trips ``order[low:high]``. All int64."""

    first: Ints  # by path: its sub-paths
    first_row: Ints  # by sub-path: its rows in the paths
    low: Ints
    high: Ints


def index_paths(paths: Paths, link_count: int) -> SuffixArray:
    """Index past paths. Row ``r`` of path ``p`` gets position ``r + p``."""
    return index_text(np.insert(paths.links, paths.first[1:], NONE), link_count)


def index_text(text: Ints, link_count: int) -> SuffixArray:
    """Index paths that are already laid end to end, by doubling the length that is sorted."""
    rank = text.astype(np.int64) + 1
    known = 1
    while known < LONGEST:
        # Pack as many further ranks into a key as fit.
        base, key, length = int(rank.max(initial=0)) + 1, rank, known
        while length < LONGEST and base ** (length // known + 1) < 2**63:
            key = key * base
            key[:-length] += rank[length:]
            length += known
        order = np.argsort(key)
        rank[order] = np.cumsum(np.diff(key[order], prepend=0) != 0)
        rank[text == NONE] = 0
        known = length
    # Ties go by position, so the result does not depend on the sorting algorithm.
    order = np.sort(rank * len(text) + np.arange(len(text))) % len(text)
    order = order[text[order] != NONE]
    first = np.concatenate([[0], np.cumsum(np.bincount(text[order], minlength=link_count))])
    return frozen(
        SuffixArray(*(each.astype(np.int32, copy=False) for each in (text, order, first)))
    )


def split(index: SuffixArray, paths: Paths, *, rule: str = RULES[0]) -> SubPaths:
    """Split each path greedily.

    From the first link, N(x) is the number of past trips that follow the path for at least (or
    for exactly) x links. The x with the largest x * N(x), the longer on a tie, is a sub-path, and
    the next starts after it. A run of links that nobody drove is one sub-path.
    """
    rows = len(paths.links)
    sizes = (len(paths.first), rows + 1, rows, rows)
    found = SubPaths(*(np.zeros(size, np.int64) for size in sizes))
    _split(index, paths.first, paths.links, rule == "exactly", found)
    count = found.first[-1]
    return SubPaths(
        found.first, found.first_row[: count + 1], found.low[:count], found.high[:count]
    )


@step
def _split(index: SuffixArray, first: Ints, links: Ints, exactly: bool, found: SubPaths) -> None:
    count = 0
    for path in range(len(first) - 1):
        row, end = first[path], first[path + 1]
        while row < end:
            length, low, high = _best_run(index, links, row, min(end - row, LONGEST), exactly)
            row += length
            found.first_row[count + 1], found.low[count], found.high[count] = row, low, high
            count += 1
        found.first[path + 1] = count


@inlined
def _best_run(
    index: SuffixArray, links: Ints, row: int, longest: int, exactly: bool
) -> tuple[int, int, int]:
    """Return the length of the sub-path that starts at `row`, and its range of the index."""
    low, high = index.first[links[row]], index.first[links[row] + 1]
    best, best_score, length = (1, low, high), 0, 1
    if low == high:
        while length < longest:
            if index.first[links[row + length]] < index.first[links[row + length] + 1]:
                break
            length += 1
        return length, low, high
    while low < high and (high - low) * longest >= best_score:
        next_low = next_high = low
        if length < longest:
            link = links[row + length]
            next_low = _bisect(index, low, high, length, link)
            next_high = _bisect(index, next_low, high, length, link + 1)
        score = length * (high - low - exactly * (next_high - next_low))
        if score >= best_score:
            best, best_score = (length, low, high), score
        low, high, length = next_low, next_high, length + 1
    return best


@inlined
def _bisect(index: SuffixArray, low: int, high: int, depth: int, link: int) -> int:
    """Return the first entry of a range whose link at `depth` is not below `link`."""
    if low == high or index.text[index.order[low] + depth] >= link:
        return low
    if index.text[index.order[high - 1] + depth] < link:
        return high
    while low < high:
        middle = (low + high) // 2
        if index.text[index.order[middle] + depth] < link:
            low = middle + 1
        else:
            high = middle
    return low


_SAMPLED = 192  # past trips read for one sub-path
_NEAR_H = 1.0
_ALIKE = 0.3  # of a trip's time: how far two trips' ends may differ for them to be alike

# Columns of `past`, by position: seconds taken and expected so far, the hour of the week, and
# seconds still expected. `usual_sums` takes the last three of each sub-path too.
TOOK, EXPECTED, HOUR, LEFT = range(4)


@step
def usual_sums(
    index: SuffixArray, past: Floats, parts: SubPaths, own: Floats, sums: Floats
) -> None:
    """Add up how long past trips took on each sub-path, and how long the link model expected.

    `sums` is (sub-paths, 3, 2): over all trips, over those at about the same time of day, and
    over those that had come as far and had as far to go, which are mostly the same journey.
    """
    for part in range(len(own)):
        length = parts.first_row[part + 1] - parts.first_row[part]
        count = parts.high[part] - parts.low[part]
        sampled, weekend = min(count, _SAMPLED), _weekend(own[part, HOUR])
        per_s = 1 / (_ALIKE * (own[part, EXPECTED] + own[part, LEFT]))
        for each in range(sampled):
            start = index.order[parts.low[part] + each * count // sampled]
            expected_s = past[start + length, EXPECTED] - past[start, EXPECTED]
            took_s = min(past[start + length, TOOK] - past[start, TOOK], 4 * expected_s + 60)
            days = (past[start, HOUR] - own[part, HOUR]) * (1 / 24)
            near = max(1 - abs(days - np.rint(days)) * (24 / _NEAR_H), 0.0)
            near *= 1 - 0.8 * abs(weekend - _weekend(np.float64(past[start, HOUR])))
            apart_s = abs(past[start, EXPECTED] - own[part, EXPECTED])
            apart_s += abs(past[start, LEFT] - own[part, LEFT])
            for kind, weight in enumerate((1.0, near, max(1 - apart_s * per_s, 0.0))):
                sums[part, kind, TOOK] += weight * took_s
                sums[part, kind, EXPECTED] += weight * expected_s


@inlined
def _weekend(hour: float) -> float:
    """Return 1 from Saturday morning to Sunday evening, 0 on workdays, and a slope between."""
    return min(max((24 - abs(hour - 144)) / 4, 0.0), 1.0)
