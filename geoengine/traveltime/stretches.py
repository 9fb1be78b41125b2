"""k-anonymity by microaggregation: what a model may keep of past trips' paths and times.

Trips are cut where traffic parts or joins, ever more finely, until each stretch is the very same
in several trips. What is not shared even link by link is dropped. The passes along one stretch are
then grouped by time of day, and only each group's means are kept, in no order of trips.
"""

from typing import Any, NamedTuple

import numpy as np

from geoengine.conditions.calendar import SATURDAY
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_SLOTS
from geoengine.jit import Floats, Ints, read_only
from geoengine.network.ragged import owners, ranges
from geoengine.routing.costs import Costs
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.paths import Paths, first_rows, row_seconds, running
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.subpaths import EXPECTED, HOUR, LEFT, TOOK, SuffixArray, index_paths

SHARED_BY = 3
INDEXED_ROWS = 1_000_000  # the most that a model keeps

_CUTS = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.1)  # cut where less than this share of the traffic goes on


class _Stretches(NamedTuple):
    """Runs of rows. Those with one key have the same links."""

    start: Ints
    size: Ints
    key: Ints


def shared_counts(counts: Any, shared_by: int) -> Any:
    """Return counts of trips with 0 in place of those so small as to tell of single trips."""
    return np.where(counts >= shared_by, counts, 0)


def index_shared(
    roads: RoadTables, trips: Evidence, costs: Costs, rain: Rain, shared_by: int
) -> tuple[SuffixArray, Floats]:
    """Return `History.trips` and `History.past`."""
    paths, link_count = trips.paths, len(roads)
    expected_s = row_seconds(roads, paths, costs, rain)
    moment_s = trips.moments_s(trips.spread(expected_s))
    start, size, key = _stretches(paths, link_count, shared_by)
    slot = costs.calendar.week_slots(moment_s, roads.timezone)[start]
    is_off, clock = slot >= SATURDAY * DAY_SLOTS, slot % DAY_SLOTS * (24 / DAY_SLOTS)
    order = np.lexsort((clock, is_off, key))
    start, size, is_off, clock = start[order], size[order], is_off[order], clock[order]
    _, head, count = np.unique(key[order], return_index=True, return_counts=True)
    rank = np.arange(len(start)) - head.repeat(count)
    group = np.cumsum((rank % shared_by == 0) & (rank + shared_by <= count.repeat(count))) - 1

    rows, first = ranges(start, size), first_rows(size)
    kept, stretch = Paths(first, paths.links[rows], np.ones(len(rows)), clock), owners(first)
    offset = np.arange(len(rows)) - first[stretch]
    cell = first[np.searchsorted(group, group)][stretch] + offset

    def mean(by_row: Floats) -> Floats:
        return np.bincount(cell, by_row)[cell] / np.bincount(cell)[cell]

    took_s, usual_s = trips.spread(expected_s)[rows], expected_s[rows]
    took_s *= np.minimum(1, (4 * kept.sums(usual_s) + 60) / (kept.sums(took_s) + 1e-9))[stretch]
    so_far_s = running(paths.first, expected_s)
    left_s = paths.sums(expected_s)[paths.owner] - so_far_s + expected_s
    clock = mean(clock[stretch])
    midweekend = 24 * SATURDAY + 24 * (clock < 12)

    position = np.arange(len(rows)) + stretch
    past = np.zeros((len(rows) + len(size), 4), np.float32)
    past[position + 1, TOOK] = running(first, mean(took_s))
    past[position + 1, EXPECTED] = mean(so_far_s[rows])
    past[position, EXPECTED] = mean(so_far_s[rows] - usual_s)
    past[position, HOUR] = clock + np.where(
        mean(is_off[stretch].astype(float)) > 0.5, midweekend, 48
    )
    past[position, LEFT] = mean(left_s[rows])
    return index_paths(kept, link_count), read_only(past)


def _stretches(paths: Paths, link_count: int, shared_by: int) -> _Stretches:
    links, trip = paths.links.astype(np.int64), paths.owner
    is_first = np.diff(trip, prepend=-1) > 0
    before, passes = np.roll(links, 1), np.bincount(links, minlength=link_count)
    pair = np.unique(np.where(is_first, -1, before * link_count + links), return_inverse=True)[1]
    goes_on = np.where(
        is_first, -1, np.bincount(pair)[pair] / np.maximum(passes[before], passes[links])
    )
    code = np.random.default_rng(0).integers(2**62, size=link_count)

    rows, found = np.arange(len(links)), []
    for share in _CUTS:
        at = np.flatnonzero((goes_on[rows] < share) | (np.diff(rows, prepend=-2) > 1))
        size = np.diff(at, append=len(rows))
        offset = np.arange(len(rows)) - at.repeat(size)
        key = np.add.reduceat(code[links[rows]] * (2 * offset + 1), at)
        # A trip that goes round and round counts once.
        once = np.unique(key + trip[rows[at]], return_index=True)[1]
        _, which, count = np.unique(key[once], return_inverse=True, return_counts=True)
        is_shared = np.zeros(len(at), bool)
        is_shared[once] = count[which] >= shared_by
        found.append((rows[at][is_shared], size[is_shared], key[is_shared]))
        if not len(rows := rows[~is_shared.repeat(size)]):
            break
    return _Stretches(*map(np.concatenate, zip(*found, strict=True)))
