"""Time-dependent arc evaluation: the label after a link and a turn, with any wait at a closure.

Every search and every timed path goes through `advance` or its parts, which is why they agree.

A turn that a timed rule bans, or that enters a closed link, has a *gate*. A vehicle that finds it
shut waits until it opens, so no vehicle overtakes one that left before it. Back from an arrival,
it passes before the gate shuts.
"""

from typing import NamedTuple

import numpy as np

from geoengine.conditions.slots import SLOT_S
from geoengine.jit import Bools, Floats, Ints, inlined, kernel, subroutine
from geoengine.jit.intrinsics import i64, u32
from geoengine.network.arrays import NONE
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.routing.costs import TimeDependentCosts, link_factor
from geoengine.routing.weights import (
    MINOR_BITS,
    MINOR_MASK,
    MOST_TICKS,
    NEVER,
    TICKS_PER_S,
    Arcs,
    part_of,
)

SLOT_TICKS = SLOT_S * TICKS_PER_S
SLOT_MINUTES = SLOT_S // 60
ALL_MINUTES = (1 << SLOT_MINUTES) - 1
GATED, LIMITED = 1, 2  # bits of `Timetable.has_rule`
# A label that has waited has at least this in its minor half, which is then no distance.
WAITED = 1 << 30

_MINUTE_TICKS = 60 * TICKS_PER_S
_MARGIN_TICKS = TICKS_PER_S  # by which a search back from an arrival beats a gate that is shutting


class Timetable(NamedTuple):
    """Timed rules over the slots of some `TimeDependentCosts`. With no rules all are empty."""

    has_rule: Ints  # uint8 by link: whether a turn from it is GATED, and its speed LIMITED
    gate: Ints  # int32 (2, arcs): a row of `minutes`, or NONE
    first_limit: Ints  # int32 by link
    limit_row: Ints  # int32 by limit: a row of `minutes`
    limit_scale: Floats  # float32 by limit: multiplies the link's factor
    limit_ticks: Floats  # float32 by limit: the least time that the link then takes
    limit_is_last: Bools  # by limit: whether, when in force, it overrides those after it
    minutes: Ints  # uint8 (dry or wet, rows, slots): a bit for each minute in force
    is_wet: Bools  # (slots, gauges)


class TimedGraph(NamedTuple):
    """What searches run on. Costs with no slots leave the arcs' weights as they are."""

    arcs: Arcs
    costs: TimeDependentCosts
    timetable: Timetable


class SearchClock(NamedTuple):
    """When a search starts, and which way it runs."""

    start: int  # in ticks from the start of the costs
    side: int


@inlined
def rules_of(timetable: Timetable, link: int) -> int:
    """Return a link's bits of `has_rule`."""
    return i64(timetable.has_rule[u32(link)]) if len(timetable.has_rule) else i64(0)


@inlined
def gate_of(timetable: Timetable, side: int, arc: int) -> int:
    """Return an arc's gate, or NONE."""
    return i64(timetable.gate[side, arc]) if len(timetable.has_rule) else i64(NONE)


@inlined
def _minutes_in_force(graph: TimedGraph, link: int, row: int, slot: int) -> int:
    minutes, gauge = graph.timetable.minutes, graph.costs.gauge
    at = min(max(slot, 0), minutes.shape[2] - 1)
    return i64(minutes[i64(graph.timetable.is_wet[at, gauge[link] if len(gauge) else 0]), row, at])


@inlined
def factor_in(graph: TimedGraph, link: int, slot: int) -> np.float32:
    """Return a link's factor in a slot, under the speed limit of its middle minute."""
    factor, timetable = np.float32(link_factor(graph.costs, link, slot)), graph.timetable
    if rules_of(timetable, link) & LIMITED:
        for limit in range(timetable.first_limit[link], timetable.first_limit[link + 1]):
            minutes = _minutes_in_force(graph, link, i64(timetable.limit_row[limit]), slot)
            if minutes >> SLOT_MINUTES // 2 & 1:
                base = np.float32(max(graph.arcs.link_weight[link] >> MINOR_BITS, 1))
                least = timetable.limit_ticks[limit] / base
                factor = max(factor * timetable.limit_scale[limit], least)
                if timetable.limit_is_last[limit]:
                    break
    return factor


@inlined
def _slot_at(clock: SearchClock, label: int) -> tuple[int, int]:
    """Return the slot that a search is in at a label, and the ticks until it leaves it."""
    if clock.side == LEAVING:
        now = clock.start + (label >> MINOR_BITS)
        return now // SLOT_TICKS, SLOT_TICKS - now % SLOT_TICKS
    now = clock.start - (label >> MINOR_BITS) - 1
    return now // SLOT_TICKS, now % SLOT_TICKS + 1


@inlined
def factor_at(
    graph: TimedGraph, clock: SearchClock, link: int, label: int
) -> tuple[np.float32, np.float32]:
    """Return a link's factor at a label's time, and for how many ticks it holds."""
    slot, room = _slot_at(clock, label)
    return factor_in(graph, link, slot), np.float32(room)


@inlined
def after(label: int, ticks: np.float32, weight: int) -> int:
    """Return a label after an arc's `weight` that took some ticks."""
    return label + (int(ticks + np.float32(0.5)) << MINOR_BITS) + (weight & MINOR_MASK)


@inlined
def _drive(graph: TimedGraph, clock: SearchClock, link: int, label: int, weight: int) -> int:
    """Return a label after driving `weight`, each part at the factor of its own slot."""
    slot, left = _slot_at(clock, label)
    ticks, room, factor = np.float32(weight >> MINOR_BITS), np.float32(0), np.float32(1)
    while ticks > room:
        if room > MOST_TICKS:
            return NEVER
        before, factor = factor, factor_in(graph, link, slot)
        ticks = room + (ticks - room) * (factor / before)
        slot, room, left = slot + 1 - 2 * clock.side, room + np.float32(left), SLOT_TICKS
    return min(after(label, min(ticks, np.float32(MOST_TICKS)), weight), NEVER)


@inlined
def _wait(graph: TimedGraph, clock: SearchClock, link: int, label: int, gate: int) -> int:
    """Return the label at which a gate at the end of a link is passed."""
    ticks, sign = label >> MINOR_BITS, 1 - 2 * clock.side
    now = clock.start + sign * ticks
    minute = first = now // _MINUTE_TICKS
    if clock.side == ENTERING:
        soon = (now + _MARGIN_TICKS) // _MINUTE_TICKS
        minutes = _minutes_in_force(graph, link, gate, soon // SLOT_MINUTES)
        minute = first = soon if minutes >> soon % SLOT_MINUTES & 1 else first
    while abs(minute - first) * _MINUTE_TICKS <= MOST_TICKS:
        minutes = _minutes_in_force(graph, link, gate, minute // SLOT_MINUTES)
        if not minutes >> minute % SLOT_MINUTES & 1:
            break
        at_edge = minute % SLOT_MINUTES == (SLOT_MINUTES - 1) * clock.side
        minute += sign * (SLOT_MINUTES if at_edge and minutes == ALL_MINUTES else 1)
    if minute == first:
        return label
    passed = minute * _MINUTE_TICKS + clock.side * (_MINUTE_TICKS - _MARGIN_TICKS - 1)
    # Of the labels that wait for one opening, the earliest must stay the least.
    waited = min(sign * (passed - clock.start), MOST_TICKS + 1) << MINOR_BITS
    return min(waited + WAITED + ticks // 2, NEVER)


@subroutine
def advance(
    graph: TimedGraph, clock: SearchClock, link: int, label: int, weight: int, gate: int
) -> int:
    """Return a label after `weight` on a link, and the gate at its end unless that is NONE."""
    if len(graph.costs.week_slot) == 0 or max(label, weight) >= NEVER:
        return min(label + weight, NEVER)
    for stage in range(2):
        if stage == clock.side:
            label = _drive(graph, clock, link, label, weight)
        elif gate != NONE and label < NEVER:
            label = _wait(graph, clock, link, label, gate)
    return label


@kernel
def drive_path(
    graph: TimedGraph, clock: SearchClock, ranks: Ints, start_share: float, end_share: float
) -> tuple[int, Ints]:
    """Return a path's weight, and rows by link: its ticks, those spent waiting, and its gate.

    A link's time holds the turn after it, and any wait there.
    """
    arcs, last = graph.arcs, len(ranks) - 1
    ticks, label, length = np.zeros((3, len(ranks)), np.int64), i64(0), i64(0)
    for done in range(len(ranks)):
        row = done if clock.side == LEAVING else last - done
        link, gate = i64(arcs.link[ranks[row]]), i64(NONE)
        weight = part_of(arcs.link_weight[link], end_share)
        if row < last:
            arc = i64(arcs.first[LEAVING, ranks[row]])
            while arcs.other[LEAVING, arc] != ranks[row + 1]:
                arc += 1
            weight, gate = arcs.weight[LEAVING, arc], gate_of(graph.timetable, i64(LEAVING), arc)
        if row == 0 and weight < NEVER:
            weight -= part_of(arcs.link_weight[link], start_share)
        reached = advance(graph, clock, link, label, weight, gate)
        if reached >= NEVER:
            return NEVER, ticks
        if reached & WAITED:
            unhindered = advance(graph, clock, link, label, weight, i64(NONE))
            ticks[1, row] = max((reached >> MINOR_BITS) - (unhindered >> MINOR_BITS), 0)
        ticks[0, row], ticks[2, row] = (reached - label) >> MINOR_BITS, gate
        label, length = reached & ~MINOR_MASK, length + (weight & MINOR_MASK)
    return label + length, ticks
