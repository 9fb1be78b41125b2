"""Time-dependent costs, FIFO by the flow-speed model: a link or turn by clock and weather.

Time is cut into five-minute *slots*. In a slot, a link takes its base cost times its *factor*::

    (weights[link] . curves[slot of the week])
    * (1 + rain_weight[link] * rain level)
    * (1 + (live factor[link] - 1) * fade)

A turn takes the factor of the link that it leaves. A car that is still on a link when a slot ends
drives the rest at the next slot's factor. So whatever the factors are, no car overtakes one that
left before it, and a larger factor never gives an earlier arrival.

Times are seconds since 1970 in UTC.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from geoengine.conditions.calendar import Calendar
from geoengine.conditions.rain import Rainfall
from geoengine.conditions.rain_effect import PUBLISHED_LEVELS, PUBLISHED_MM_H, rain_factor
from geoengine.conditions.slots import LONGEST_TRIP_S, SLOT_S, WEEK_SLOTS
from geoengine.jit import Floats, Ints, frozen, inlined, kernel, step
from geoengine.jit.intrinsics import i64, u32
from geoengine.network.arrays import Links, Turns

_FADED = 1e-3  # below this share, live factors are dropped


class Costs(NamedTuple):
    """Base costs, and how they vary through the week and in rain."""

    link_s: Floats  # float32 by link: all-week typical, dry
    turn_s: Floats  # float32 by turn of `Graph.turns`
    weights: Floats  # float32 (links, curves), never negative; each row sums to 1
    curves: Floats  # float32 (WEEK_SLOTS, curves), positive: mid-slot, by day type and local time
    rain_weight: Floats  # float32 by link, never negative
    rain_knot_mm_h: Floats  # float32, rising from 0
    rain_level: Floats  # float32 by knot: 0 when dry, never falling; linear between, flat beyond
    calendar: Calendar  # which day of the curves each date takes

    def rain_levels(self, mm_h: Floats | float) -> Floats:
        """Return the level of each intensity."""
        return np.asarray(np.interp(mm_h, self.rain_knot_mm_h, self.rain_level))

    def with_flat_curve(self) -> "Costs":
        """Return the same costs, with a last curve that is 1 all week."""
        if (self.curves[:, -1] == 1).all():
            return self
        curves = np.pad(self.curves, ((0, 0), (0, 1)), constant_values=1)
        return self._replace(weights=np.pad(self.weights, ((0, 0), (0, 1))), curves=curves)

    def rain_factors(self, mm_h: Floats | float) -> Floats:
        """Return how many times as long each link takes in one intensity, or in its own."""
        return rain_factor(self.rain_weight, self.rain_levels(mm_h))


class Live(NamedTuple):
    """How far each link is from its usual cost at one moment."""

    factor: Floats  # float32 by link, positive; 1 is usual
    now_s: float
    fade_s: float  # the effect falls to 1/e this long from `now_s`


class TimeDependentCosts(NamedTuple):
    """Every link's factor over a stretch of time, in the form that kernels take."""

    weights: Floats
    curves: Floats
    rain_weight: Floats
    gauge: Ints  # int32 by link; empty with one gauge
    live: Floats  # float32 by link; empty with no live data
    week_slot: Ints  # int16 by slot
    rain_level: Floats  # float32 (slots, gauges)
    fade: Floats  # float32 by slot
    start_s: float  # when slot 0 starts


_ROW, _TABLE = np.zeros(0, np.float32), np.zeros((0, 1), np.float32)
CONSTANT_COSTS = frozen(  # with no slots
    TimeDependentCosts(
        _TABLE, _TABLE, _ROW, np.zeros(0, np.int32), _ROW, np.zeros(0, np.int16), _TABLE, _ROW, 0.0
    )
)


def tagged_costs(links: Links, turns: Turns) -> Costs:
    """Return the costs that the map's tags give: the same at every hour, with rain as published."""
    count = len(links.cost_s)
    return frozen(
        Costs(
            link_s=links.cost_s,
            turn_s=turns.cost_s,
            weights=np.ones((count, 1), np.float32),
            curves=np.ones((WEEK_SLOTS, 1), np.float32),
            rain_weight=np.ones(count, np.float32),
            rain_knot_mm_h=np.array(PUBLISHED_MM_H, np.float32),
            rain_level=np.array(PUBLISHED_LEVELS, np.float32),
            calendar=Calendar(),
        )
    )


def scaled_costs(turns: Turns, costs: Costs, factors: Floats) -> tuple[Floats, Floats]:
    """Return the base costs of links and of turns, each times its link's factor."""
    by_turn = factors.take(turns.state_link).repeat(np.diff(turns.first_turn))
    return costs.link_s * factors, costs.turn_s * by_turn


def time_dependent_costs(
    costs: Costs,
    timezone: str,
    starts_s: Ints,
    *,
    rain: float | Rainfall = 0.0,
    live: Live | None = None,
) -> TimeDependentCosts:
    """Lay `costs` over the slots of `slot_starts`, in steady rain (mm/h) or in `Rainfall`.

    A gap in the rain costs nothing here, so callers refuse the trips that meet one, or fill it.
    """
    if not isinstance(rain, Rainfall):
        rain = Rainfall(np.full((len(starts_s), 1), rain), np.zeros(0, np.int32))
    level = costs.rain_levels(rain.filled(0).mm_h)
    fade = np.zeros(len(starts_s), np.float32)
    if live is not None:
        fade[:] = np.exp(-np.abs(starts_s + SLOT_S / 2 - live.now_s) / live.fade_s)
        fade[fade < _FADED] = 0
    return frozen(
        TimeDependentCosts(
            weights=np.asarray(costs.weights, np.float32),
            curves=np.asarray(costs.curves, np.float32),
            rain_weight=np.asarray(costs.rain_weight, np.float32),
            gauge=np.asarray(rain.gauge, np.int32),
            live=np.asarray(() if live is None else live.factor, np.float32),
            week_slot=_week_slots(costs.calendar, timezone, int(starts_s[0]), len(starts_s)),
            rain_level=level.astype(np.float32),
            fade=fade,
            start_s=float(starts_s[0]),
        )
    )


@lru_cache(maxsize=64)
def _week_slots(calendar: Calendar, timezone: str, first_s: int, count: int) -> Ints:
    return calendar.week_slots(first_s + SLOT_S * np.arange(count), timezone)


@inlined
def link_factor(costs: TimeDependentCosts, link: int, slot: int) -> float:
    """Return a link's factor in one slot. The end slots go on for ever."""
    row, at = u32(link), u32(min(max(slot, 0), len(costs.week_slot) - 1))
    factor = np.float32(0)
    for curve in range(u32(costs.weights.shape[1])):
        factor += costs.weights[row, curve] * costs.curves[np.uint16(costs.week_slot[at]), curve]
    level = costs.rain_level[at, costs.gauge[row] if len(costs.gauge) else 0]
    if level > 0:
        factor *= rain_factor(costs.rain_weight[row], level)
    if costs.fade[at] > 0:
        factor += factor * (costs.live[row] - np.float32(1)) * costs.fade[at]
    return float(factor)


@inlined
def slot_at(clock_s: float, sign: int) -> tuple[int, float]:
    """Return the slot of a time, and how long is left of it going forwards (1) or back (-1)."""
    slot = math.floor(clock_s * (1 / SLOT_S))
    return slot, (slot + 1) * SLOT_S - clock_s if sign > 0 else clock_s - slot * SLOT_S


@step
def drive_s(
    costs: TimeDependentCosts, link: int, clock_s: float, base_s: float, sign: int
) -> float:
    """Return how long it takes to drive `base_s` of base cost on a link.

    The drive starts at `clock_s`, counted from ``costs.start_s``, if `sign` is 1, and ends then
    if it is -1.
    """
    slot, left_s = slot_at(clock_s, sign)
    spent_s = 0.0
    while True:
        factor = link_factor(costs, link, slot)
        if not base_s * factor > left_s or spent_s > LONGEST_TRIP_S:
            return spent_s + base_s * factor
        base_s -= left_s / factor
        spent_s += left_s
        slot += sign
        left_s = SLOT_S


@kernel
def path_times(
    costs: TimeDependentCosts,
    first: Ints,
    links: Ints,
    link_s: Floats,
    turn_s: Floats,
    depart_s: Floats,
) -> tuple[Floats, Floats]:
    """Drive many paths, and return when each link is entered and left, in seconds from departure.

    Path ``i`` is rows ``first[i]`` to ``first[i + 1]`` and leaves at ``depart_s[i]``. Each row has
    its link, the base cost of the part driven, and the base cost of the turn that follows (0 on a
    last link). A link is left before that turn, and the next is entered after it.

    To compile once, pass writable arrays: `first` int64, `links` int32 and the rest float64.
    """
    enter_s = np.empty(len(links))
    exit_s = np.empty(len(links))
    _drive_paths(costs, first, links, link_s, turn_s, depart_s, enter_s, exit_s)
    return enter_s, exit_s


@step
def _drive_paths(
    costs: TimeDependentCosts,
    first: Ints,
    links: Ints,
    link_s: Floats,
    turn_s: Floats,
    depart_s: Floats,
    enter_s: Floats,
    exit_s: Floats,
) -> None:
    for path in range(len(depart_s)):
        clock_s = depart_s[path] - costs.start_s
        spent_s = 0.0
        for row in range(first[path], first[path + 1]):
            link, enter_s[row] = i64(links[row]), spent_s
            spent_s += drive_s(costs, link, clock_s + spent_s, link_s[row], i64(1))
            exit_s[row] = spent_s
            spent_s += drive_s(costs, link, clock_s + spent_s, turn_s[row], i64(1))


@kernel
def mean_factors(costs: TimeDependentCosts, start_s: float, span_s: float) -> Floats:
    """Return each link's mean factor over a positive span of time."""
    factors = np.zeros(len(costs.rain_weight), np.float32)
    first, last = (start_s - costs.start_s) / SLOT_S, (start_s + span_s - costs.start_s) / SLOT_S
    for slot in range(math.floor(first), math.ceil(last)):
        share = (min(slot + 1, last) - max(slot, first)) / (last - first)
        for link in range(len(factors)):
            factors[link] += share * link_factor(costs, link, slot)
    return factors
