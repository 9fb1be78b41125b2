"""The LSTM's features, by sub-path. Nothing here depends on the rain of the trip itself."""

from typing import NamedTuple

import numpy as np

from geoengine.conditions.slots import SLOT_S
from geoengine.jit import Floats, Ints
from geoengine.network.ragged import owners
from geoengine.routing.costs import Costs, TimeDependentCosts
from geoengine.traveltime import recent
from geoengine.traveltime.paths import Paths, running
from geoengine.traveltime.recent import BINS, Log
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.subpaths import (
    SubPaths,
    SuffixArray,
    split,
    usual_sums,
)

CHANNELS = 7
STATIC_FEATURES = 24
# All channels but the first, and this many static features, come from live traffic. Each is 0 in
# usual traffic, and never falls as traffic slows.
LIVE_FEATURES = 4

_PRIOR_S = np.array([3000, 1000, 200], np.float32)[:, None]  # by level
_SERIES_FADE_S = 3600.0
_PLACE_M = 250.0
_PLACE_TRIPS = 12  # a place's mean counts for half with this many trips


class History(NamedTuple):
    """What is kept of the training trips."""

    costs: Costs
    trips: SuffixArray
    past: Floats  # float32 (positions, 4), as `usual_sums` reads it
    passes: Ints  # int32 by link
    ends: Floats  # float32 (links, 2): how much longer trips took that start, or end, near each
    novelty: Floats  # float32 by node: see `novelty_at`


class Features(NamedTuple):
    """The network's inputs, by sub-path. All float32."""

    window: Floats  # (sub-paths, BINS, CHANNELS), oldest first
    static: Floats  # (sub-paths, STATIC_FEATURES)
    expected_s: Floats  # the link model's usual dry time

    def in_usual_traffic(self) -> "Features":
        """Return these features with nothing live."""
        window, static = self.window.copy(), self.static.copy()
        window[:, :, 1:] = static[:, :LIVE_FEATURES] = 0
        return Features(window, static, self.expected_s)


def week_hours(timed: TimeDependentCosts, time_s: Floats) -> Floats:
    """Return the hours since local Monday 00:00."""
    slot, part = np.divmod((time_s - timed.start_s) / SLOT_S, 1)
    slot = np.minimum(slot.astype(np.int64), len(timed.week_slot) - 1)
    return (timed.week_slot[slot] + part) * (SLOT_S / 3600)


def mean_near(roads: RoadTables, links: Ints, values: Floats, shared_by: int) -> Floats:
    """Return for every link how far the values on and around it lie above the mean of all."""
    places = [np.arange(len(roads)), *(roads.cells(_PLACE_M, shift) for shift in (0, 1 / 3, 2 / 3))]
    values, near = values - values.mean(), np.zeros(len(roads))
    for place in places:
        sums, counts = (np.bincount(place[links], each, len(roads)) for each in (values, None))
        near += (sums * (counts >= shared_by) / (counts + _PLACE_TRIPS))[place] / len(places)
    return near


def subpath_features(
    roads: RoadTables,
    history: History,
    paths: Paths,
    row_s: Floats,
    timed: TimeDependentCosts,
    *,
    rule: str,
    log: Log | None = None,
    now_s: Floats | None = None,
) -> tuple[SubPaths, Features, Floats]:
    """Split paths, none of them empty, and describe each sub-path as of the time it is entered.

    `row_s` and `timed` are the link model's when dry. With a `log`, each path's window holds what
    was known at its `now_s`, and otherwise usual values. The last result is each row's live factor.
    """
    parts = split(history.trips, paths, rule=rule)
    path, starts = owners(parts.first), parts.first_row[:-1]
    row_s = np.maximum(row_s, 1e-6)
    enter_s = paths.depart_s[paths.owner] + running(paths.first, row_s) - row_s
    always, at_this_hour, alike = _usual_log_ratios(
        history, paths, parts, row_s, week_hours(timed, enter_s[starts])
    )

    row_m = roads.links.length_m[paths.links] * paths.share + 1e-6
    seen_m = row_m * (history.passes[paths.links] > 0)
    by_row = np.column_stack([row_s, row_m, seen_m, history.costs.weights[paths.links]])
    by_row[:, 3:] *= row_s[:, None]
    by_part = np.add.reduceat(by_row, starts)
    part_s, part_m, part_seen_m = by_part[:, :3].T
    trip_s, trip_m, trip_seen_m = np.add.reduceat(by_part[:, :3], parts.first[:-1])[path].T
    first, last = paths.first[:-1], paths.first[1:] - 1

    window = np.zeros((len(path), BINS, CHANNELS), np.float32)
    pace_of_bins = _usual_pace(timed, by_part[:, 3:] / part_s[:, None], enter_s[starts])
    window[:, :, 0] = pace_of_bins[:, :-1] - pace_of_bins[:, -1:] + at_this_hour[:, None]
    static = np.zeros((len(path), STATIC_FEATURES), np.float32)
    static.T[LIVE_FEATURES:] = [
        always,
        at_this_hour,
        alike,
        history.ends[paths.links[first], 0][path] * 300 / (trip_s + 300),
        history.ends[paths.links[last], 1][path] * 300 / (trip_s + 300),
        np.log1p(parts.high - parts.low),
        pace_of_bins[:, -1],
        np.log(part_s + 5),
        np.log(part_s / part_m),
        part_seen_m / part_m,
        starts == first[path],
        parts.first_row[1:] > last[path],
        np.log(trip_s + 20),
        100 / (trip_s + 100),
        np.log(trip_s / trip_m),
        trip_seen_m / trip_m,
        *_directness(roads, paths)[:, path],
        row_s[first][path] / (trip_s + 60),
        row_s[last][path] / (trip_s + 60),
    ]

    factor = np.ones(len(row_s))
    if log is not None and now_s is not None:
        series = recent.read_series(log, paths.links, parts.first_row, now_s[path])
        lead_s = np.abs(enter_s - now_s[paths.owner])
        factor += (series.factor - 1) * np.exp(-lead_s / recent.FADE_S)
        live_s = np.add.reduceat(row_s * factor, starts)
        fade = np.exp(-lead_s[starts] / _SERIES_FADE_S).astype(np.float32)
        _add_live(series, fade, np.log(live_s / part_s), window, static)
    return parts, Features(window, static, part_s.astype(np.float32)), factor


def _usual_log_ratios(
    history: History, paths: Paths, parts: SubPaths, row_s: Floats, hour: Floats
) -> Floats:
    """Return how much longer than expected past trips took, for each kind of `usual_sums`."""
    so_far_s = running(paths.first, row_s)
    before_s = (so_far_s - row_s)[parts.first_row[:-1]]
    left_s = np.repeat(so_far_s[paths.first[1:] - 1], np.diff(parts.first)) - before_s
    own, sums = np.column_stack([before_s, before_s, hour, left_s]), np.zeros((len(hour), 3, 2))
    usual_sums(history.trips, history.past, parts, own, sums)
    return _log_ratio(sums[..., 0], sums[..., 1], 400).T


def _add_live(
    series: recent.RecentSeries, fade: Floats, shift: Floats, window: Floats, static: Floats
) -> None:
    """Fill in what is live. It is all 0 where nothing was seen, and fades to 0 with time."""
    took_s, expected_s = series.sums[..., recent.TOOK], series.sums[..., recent.EXPECTED]
    channels = [_log_ratio(took_s, expected_s, _PRIOR_S * each) for each in (1, 5)]
    by_bin = np.concatenate(channels, 1).transpose(0, 2, 1)
    window[:, :, 1:] = by_bin[:, BINS - 1 :: -1] * fade[:, None, None]
    hours = _log_ratio(took_s.sum(2), expected_s.sum(2), 2 * _PRIOR_S.T)
    static[:, 1:LIVE_FEATURES] = hours * fade[:, None]
    static[:, 0] = shift


def _directness(roads: RoadTables, paths: Paths) -> Floats:
    """Return the metres gained on the destination, net, and those lost, per metre driven."""
    place = roads.node_m.view(np.complex128)[:, 0]
    tail, head = place[roads.links.tail[paths.links]], place[roads.links.head[paths.links]]
    goal = np.repeat(head[paths.first[1:] - 1], paths.sizes)
    gained_m = np.abs(tail - goal) - np.abs(head - goal)
    by_row = [gained_m, np.maximum(-gained_m, 0), roads.links.length_m[paths.links]]
    sums = np.add.reduceat(by_row, paths.first[:-1], axis=1)
    return sums[:2] / sums[2]


def _usual_pace(timed: TimeDependentCosts, weights: Floats, enter_s: Floats) -> Floats:
    """Return the log of the link model's factor in the bins before each entry, and at it."""
    slot, part = np.divmod((enter_s - timed.start_s) / SLOT_S - 0.5, 1)
    slots = np.minimum(slot.astype(np.int64), len(timed.week_slot) - 2)[:, None]
    curves = timed.curves.take(timed.week_slot[slots + np.arange(-BINS, 2)], axis=0)
    level = np.log(np.einsum("psk,pk->ps", curves, weights.astype(np.float32)))
    return level[:, :-1] + np.diff(level) * part[:, None]


def _log_ratio(took_s: Floats, expected_s: Floats, prior_s: float | Floats) -> Floats:
    """Return the log of taken over expected time, drawn towards 0 where little was seen."""
    return np.log((took_s + prior_s) / (expected_s + prior_s))
