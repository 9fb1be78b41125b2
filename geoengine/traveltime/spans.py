"""Evidence as the link model's loss reads it, with like passes pooled."""

import numpy as np

from geoengine.conditions.rain import Rainfall, rain_at
from geoengine.conditions.slots import SLOT_S
from geoengine.jit import Bools, Floats, Ints
from geoengine.network.arrays import NONE
from geoengine.network.ragged import ranges
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.link_loss import Spans
from geoengine.traveltime.paths import find_turns, first_rows
from geoengine.traveltime.roads import RoadTables

NO_TURN, ILLEGAL_TURN, FIRST_TURN = range(3)  # ids of turns; pair 0 is FIRST_TURN
UNKNOWN_RAIN, DRY = range(2)  # ids of rain

_POOLED_SLOTS = 6  # like passes of one link within half an hour become one row
_RAIN_IDS_PER_ROOT = 40
_CHUNK_ROWS = 2_000_000
_TYPES = (np.int64, np.float32, np.float32, np.int32, np.int32, np.int32, np.int32, np.float32)


def lay_out(
    roads: RoadTables,
    evidence: Evidence,
    fold: Ints,
    turn_s: Floats,
    rainfall: Rainfall,
    starts_s: Ints,
) -> tuple[Spans, Ints, Floats]:
    """Return the spans, the fold of each, and the mm/h on each row of the evidence.

    `turn_s` is a first guess by id of turn, to place rows in time. Slots count from `starts_s`.
    """
    chunk = evidence.paths.first[:-1] // _CHUNK_ROWS
    parts, folds, rains = [], [], []
    for chosen in np.split(np.arange(len(evidence)), np.flatnonzero(np.diff(chunk)) + 1):
        some = evidence.take(chosen)
        links, turns = some.paths.links, find_turns(roads, some.paths)
        turn = np.where(turns.pair == NONE, NO_TURN, FIRST_TURN + turns.pair)
        turn[turns.illegal] = ILLEGAL_TURN
        moment_s = some.moments_s(some.spread(roads.links.cost_s[links] + turn_s[turn]))
        slot = np.minimum((moment_s - starts_s[0]) // SLOT_S, len(starts_s) - 1).astype(np.int64)
        mm_h = rain_at(rainfall, starts_s, links, moment_s)
        rain = np.nan_to_num(DRY + np.sqrt(mm_h) * _RAIN_IDS_PER_ROOT, nan=UNKNOWN_RAIN).round()
        first, took_s = some.spans()
        spans = Spans(first, took_s, took_s, links, turn, slot, rain, some.paths.share)
        span_fold = fold[chosen][some.paths.owner[first[:-1]]]
        single = (np.diff(first) == 1) & (some.paths.share[first[:-1]] == 1)
        pooled, pooled_fold = _pool(typed(take_spans(spans, single)), span_fold[single])
        parts += [typed(pooled), typed(take_spans(spans, ~single))]
        folds += [pooled_fold, span_fold[~single]]
        rains.append(mm_h.astype(np.float32))
    first = first_rows(np.concatenate([np.diff(part.first) for part in parts]))
    spans = Spans._make([first, *map(np.concatenate, list(zip(*parts, strict=True))[1:])])
    spans = spans._replace(took_s=spans.took_s.clip(0.05))
    return spans, np.concatenate(folds), np.concatenate(rains)


def rain_of_ids(count: int) -> Floats:
    """Return the mm/h of the ids of rain from DRY up to `count`."""
    return (np.arange(count - DRY) / _RAIN_IDS_PER_ROOT) ** 2


def take_spans(spans: Spans, keep: Bools) -> Spans:
    """Return the kept spans."""
    sizes = np.diff(spans.first)[keep]
    rows = ranges(spans.first[:-1][keep], sizes)
    by_row = (each[rows] for each in spans[3:])
    return Spans._make([first_rows(sizes), spans.took_s[keep], spans.weight[keep], *by_row])


def typed(spans: Spans) -> Spans:
    """Return spans in the types that the kernel is compiled for."""
    return Spans._make(each.astype(t, copy=False) for each, t in zip(spans, _TYPES, strict=True))


def _pool(spans: Spans, fold: Ints) -> tuple[Spans, Ints]:
    """Merge one-link spans that differ in nothing but a few minutes. Return their folds too."""
    # A real turn tells its link, and the two stand-ins do not.
    key = np.where(spans.turn < FIRST_TURN, 3 * spans.link + spans.turn, 3 * spans.turn + 2)
    for part in (spans.slot // _POOLED_SLOTS, spans.rain, fold):
        key = key.astype(np.int64) * (int(part.max(initial=0)) + 1) + part
    distinct, group, count = np.unique(key, return_inverse=True, return_counts=True)
    one = np.zeros(len(distinct), np.int64)
    one[group] = np.arange(len(group))
    took_s = np.bincount(group, spans.took_s, len(count))
    slot = np.round(np.bincount(group, spans.slot, len(count)) / count)
    by_row = (spans.link[one], spans.turn[one], slot, spans.rain[one], count)
    return Spans._make([np.arange(len(count) + 1), took_s, took_s, *by_row]), fold[one]
