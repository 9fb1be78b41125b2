"""Recent trips as five-minute series, and each link's live factor by shrinkage."""

import math
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen, inlined, step
from geoengine.network.ragged import owners
from geoengine.routing.costs import Live
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.paths import first_rows
from geoengine.traveltime.roads import RoadTables

BIN_S = 300.0
BINS = 7
MEMORY_S = 3 * 3600.0  # one more, long bin reaches this far back
FADE_S = 1500.0
CITY, AREA, LINK = range(3)
TOOK, EXPECTED, PASSES = range(3)

_AREA_M = 750.0
_BIN_WEIGHT = 0.75  # of each bin against the next newer one
# A level's ratio counts for half against the wider level's at this many expected seconds.
_PRIOR_S = (6000.0, 3000.0, 400.0)
_NOISE_ROOT_S = 2.8  # how far chance moves the root of a sum of times


class PassRows(NamedTuple):
    """Passes beside what the link model expected. Rows of one link and time may be added up."""

    link: Ints
    known_s: Floats  # when the pass became known
    values: Floats  # (passes, 3): TOOK, EXPECTED and PASSES


class Log(NamedTuple):
    """Passes, listed under their link, their area and the city, each list in order of time."""

    area: Ints  # int64 by link: its area's list. The city's list is the last.
    first: Ints  # int64 by list
    known_s: Floats  # float64: when the pass became known
    totals: Floats  # float64 (entries + 1, 3): running TOOK, EXPECTED and PASSES


class Recent(NamedTuple):
    """What recent trips tell at one moment. `TravelTimeModel.live` makes it."""

    factors: Live
    log: Log | None  # None where the factors come from detectors alone


class RecentSeries(NamedTuple):
    """What was known of some sub-paths."""

    sums: Floats  # (sub-paths, 3 levels, BINS + 1, 3): the newest bin first, the long one last
    factor: Floats  # by row: its link's live factor


def pass_rows(evidence: Evidence, expected_s: Floats) -> PassRows:
    """List passes, given each row's expected seconds.

    A pass is known once its span has ended, so a trip with only a total time tells nothing
    until it is over.
    """
    paths = evidence.paths
    first, _ = evidence.spans()
    end = (first[1:] - 1)[owners(first)]
    known_s = paths.depart_s[paths.owner] + evidence.left_s[end] + evidence.delay_s[end]
    values = [evidence.spread(expected_s), expected_s, np.ones(len(end))]
    return PassRows(paths.links, known_s, np.column_stack(values))


def make_log(roads: RoadTables, passes: PassRows) -> Log:
    """Index passes by link, by area and by time."""
    known_s = passes.known_s
    area = len(roads) + roads.cells(_AREA_M)
    by_time = np.argsort(known_s, kind="stable")
    links = passes.link[by_time].astype(np.int64)
    lists = np.concatenate([links, area[links], np.full(len(links), area.max() + 1)])
    count = max(len(links), 1)
    rows = by_time[np.sort(lists * count + np.tile(np.arange(len(links)), 3)) % count]
    totals = np.zeros((len(rows) + 1, 3))
    for column, value in enumerate(passes.values.T):
        np.cumsum(value[rows], out=totals[1:, column])
    first = first_rows(np.bincount(lists, minlength=area.max() + 2))
    return frozen(Log(area, first, known_s[rows], totals))


def read_series(log: Log, links: Ints, first_row: Ints, now_s: Floats) -> RecentSeries:
    """Return what was known of each sub-path at its own `now_s`, and nothing later."""
    sums = np.zeros((len(now_s), 3, BINS + 1, 3), np.float32)
    series = RecentSeries(sums, np.ones(len(links)))
    _read_series(log, links, first_row, now_s, series)
    return series


def recent_at(log: Log, now_s: float) -> Recent:
    """Return the live factor of every link at one moment."""
    links = np.argsort(log.area, kind="stable").astype(np.int32)
    factor = np.empty(len(links), np.float32)
    factor[links] = read_series(log, links, np.array([0, len(links)]), np.array([now_s])).factor
    return Recent(Live(factor, now_s, FADE_S), log)


@step
def _read_series(
    log: Log, links: Ints, first_row: Ints, now_s: Floats, series: RecentSeries
) -> None:
    for part in range(len(now_s)):
        now, area, area_factor = now_s[part], -1, 1.0
        took, expected, _ = _add(log, len(log.first) - 2, now, series.sums[part, CITY])
        city_factor = _shrunk_ratio(took, expected, 1.0, _PRIOR_S[CITY])
        for row in range(first_row[part], first_row[part + 1]):
            link = links[row]
            if log.area[link] != area:
                area = log.area[link]
                took, expected, _ = _add(log, area, now, series.sums[part, AREA])
                area_factor = _shrunk_ratio(took, expected, city_factor, _PRIOR_S[AREA])
            took, expected, passes = _add(log, link, now, series.sums[part, LINK])
            series.factor[row] = _link_factor(took, expected, passes, area_factor)


@inlined
def _add(log: Log, key: int, now_s: float, bins: Floats) -> tuple[float, float, float]:
    """Add one list's passes to `bins`. Return three sums weighed by age."""
    low = log.first[key]
    newer = _count_known(log, low, log.first[key + 1], now_s)
    age_s = now_s - log.known_s[newer - 1] if newer > low else MEMORY_S
    took = expected = passes = 0.0
    if age_s < MEMORY_S:
        weight = 1.0
        for each in range(BINS + 1):
            back_s = (each + 1) * BIN_S if each < BINS else MEMORY_S
            older = _count_known(log, low, newer, now_s - back_s)
            for column in range(3):
                bins[each, column] += log.totals[newer, column] - log.totals[older, column]
            if each < BINS:
                took += weight * (log.totals[newer, TOOK] - log.totals[older, TOOK])
                expected += weight * (log.totals[newer, EXPECTED] - log.totals[older, EXPECTED])
                passes += weight * (log.totals[newer, PASSES] - log.totals[older, PASSES])
            newer, weight = older, weight * _BIN_WEIGHT
    return took, expected, passes


@inlined
def _count_known(log: Log, low: int, high: int, time_s: float) -> int:
    if low == high or log.known_s[high - 1] <= time_s:
        return high
    while low < high:
        middle = (low + high) // 2
        if log.known_s[middle] <= time_s:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _shrunk_ratio(took_s: float, expected_s: float, prior: float, prior_s: float) -> float:
    return (took_s + prior * prior_s) / (expected_s + prior_s)


@inlined
def _link_factor(took_s: float, expected_s: float, passes: float, prior: float) -> float:
    """Lean on the area's factor, unless several vehicles differ from it by more than chance.

    The bounds of chance do not depend on the area, so slower traffic never gives a smaller factor.
    """
    factor = _shrunk_ratio(took_s, expected_s, prior, _PRIOR_S[LINK])
    if passes > 1 and expected_s > 1e-3:
        root = math.sqrt(max(took_s, 0.0))
        low, high = max(root - _NOISE_ROOT_S, 0.0) ** 2, (root + _NOISE_ROOT_S) ** 2
        factor += (1 - 1 / passes) * (
            min(max(factor, low / expected_s), high / expected_s) - factor
        )
    return min(max(factor, 0.5), 10.0)
