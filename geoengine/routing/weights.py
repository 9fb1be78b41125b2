"""Weights: what searches add up and compare.

A weight is one int64 holding two whole numbers, the measure to minimise in its *major* half and the
one that breaks ties in its *minor* half. For fastest routes these are time and distance, and for
shortest routes the reverse. Whole numbers add up to the same sum in any order, so every algorithm
gives the same duration and the same distance.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, frozen, inlined
from geoengine.network.hierarchy import ENTERING, LEAVING, Hierarchy

TICKS_PER_S = 4096
TICKS_PER_M = 256
MINOR_BITS = 32
MINOR_MASK = (1 << MINOR_BITS) - 1
NEVER = (1 << 62) - 1  # no path within 72 hours, or 4,194 km. Twice this still fits an int64.
MOST_TICKS = NEVER >> MINOR_BITS


class Arcs(NamedTuple):
    """The edge-based graph by rank. An arc weighs the link that it leaves, and the turn.

    So a search's label is the cost up to, or from, the *start* of a state's link.
    """

    first: Ints  # int32 (2, ranks + 1): the arcs LEAVING and ENTERING each rank
    other: Ints  # int32 (2, arcs): the rank at the other end
    weight: Ints  # int64 (2, arcs); NEVER out of a closed link
    link: Ints  # int32 by rank
    link_weight: Ints  # int64 by link


def weigh_arcs(
    hierarchy: Hierarchy, link_s: Floats, turn_s: Floats, length_m: Floats, *, shortest: bool
) -> Arcs:
    """Pack costs and lengths into weights. A link of infinite cost is closed."""
    time, turn = _ticks(link_s, TICKS_PER_S), _ticks(turn_s, TICKS_PER_S)
    length = np.maximum(_ticks(length_m, TICKS_PER_M), 1)
    link_weight = length << MINOR_BITS | time if shortest else time << MINOR_BITS | length
    link_weight[time == MOST_TICKS] = NEVER
    by_rank = link_weight.take(hierarchy.link)
    weight = (turn if shortest else turn << MINOR_BITS).take(hierarchy.turn)
    weight[LEAVING] += by_rank.repeat(np.diff(hierarchy.first_turn[LEAVING]))
    weight[ENTERING] += by_rank.take(hierarchy.other[ENTERING])
    np.minimum(weight, NEVER, out=weight)
    return frozen(Arcs(hierarchy.first_turn, hierarchy.other, weight, hierarchy.link, link_weight))


def _ticks(values: Floats, ticks_per_unit: int) -> Ints:
    ticks = np.rint(np.multiply(values, ticks_per_unit, dtype=np.float64))
    return np.minimum(ticks, MOST_TICKS, out=ticks).astype(np.int64)


def split_weight(weight: int) -> tuple[float, float]:
    """Return the seconds and the metres in a weight of time, then distance."""
    return (weight >> MINOR_BITS) / TICKS_PER_S, (weight & MINOR_MASK) / TICKS_PER_M


def weight_seconds(weights: Ints) -> Floats:
    """Return the durations in weights of time, then distance, with NaN for NEVER."""
    return _half(weights, 1, TICKS_PER_S)


def weight_metres(weights: Ints) -> Floats:
    """Return the distances in weights of time, then distance, with NaN for NEVER."""
    return _half(weights, 0, TICKS_PER_M)


def _half(weights: Ints, half: int, ticks_per_unit: int) -> Floats:
    halves = np.ascontiguousarray(weights, "<i8").reshape(-1).view("<u4").reshape(*weights.shape, 2)
    values = halves[..., half] * (1 / ticks_per_unit)
    values[weights >= NEVER] = np.nan
    return values


def swap_halves(weights: Ints) -> Ints:
    """Turn weights of distance, then time, into weights of time, then distance."""
    time = weights & MINOR_MASK
    return np.where(time < MOST_TICKS, time << MINOR_BITS | weights >> MINOR_BITS, NEVER)


@inlined
def part_of(weight: int, share: float) -> int:
    """Return the weight of the first `share` of a link."""
    major = int((weight >> MINOR_BITS) * share + 0.5)
    return (major << MINOR_BITS) + int((weight & MINOR_MASK) * share + 0.5)
