"""Map-rule violations: what a matched path did that its vehicle was not allowed to."""

import numpy as np

from geoengine.conditions.timed import TimedRules, in_force
from geoengine.jit import Bools, Ints, Records, inlined
from geoengine.jit.intrinsics import i64
from geoengine.matching import status
from geoengine.matching.arcs import PRICE, STATES, TIMED, reverse_of
from geoengine.network.arrays import NONE, Turns
from geoengine.network.network import Network
from geoengine.network.ragged import ranges


@inlined
def flag_violations(arcs: Records, turns: Turns, restricted: Bools, route: Records) -> None:
    """Follow a path through its vehicle's own graph, and note the turns that may be banned."""
    state, before = i64(NONE), route[0]
    for traversal in route:
        came, arc, reached = arcs[before.arc], arcs[traversal.arc], i64(traversal.link)
        traversal.violation, traversal.turn = status.ALLOWED, NONE
        if arc.kind & PRICE:
            traversal.violation = status.WRONG_WAY if arc.link < 0 else status.CLOSED
            reached = i64(NONE)
        elif state != NONE and traversal.from_m == 0 and _is_in_question(came, arc, traversal.arc):
            for turn in range(turns.first_turn[state], turns.first_turn[state + 1]):
                if turns.state_link[turns.to_state[turn]] == traversal.link:
                    traversal.turn, reached = turn, i64(turns.to_state[turn])
            turns_back = reverse_of(came) == traversal.arc and not before.at_junction
            if traversal.turn == NONE and not turns_back:
                is_through = restricted[before.link] and state != before.link
                traversal.violation = status.THROUGH_TRAFFIC if is_through else status.BANNED_TURN
        state, before = reached, traversal


@inlined
def _is_in_question(came: Records, arc: Records, index: int) -> bool:
    """Return whether a turn is anything but plainly legal. Most are, and need no look-up."""
    slot = index - came.first_onward
    return bool(slot >= 8 or came.banned >> slot & 1 or (came.kind | arc.kind) & (STATES | TIMED))


def flag_timed_violations(
    network: Network, rules: TimedRules, traversals: Records
) -> list[tuple[int, Ints]]:
    """Flag what was closed or banned when it was entered. The roads are taken to be dry.

    Return each schedule that was broken, with the rows that broke it.
    """
    found = []
    for field, ids, schedules, violation in [
        ("turn", rules.banned_turn, rules.banned_schedule, status.BANNED_THEN),
        ("link", rules.closed_link, rules.closed_schedule, status.CLOSED_THEN),
    ]:
        if not len(ids):
            continue
        row, rule = _join(traversals[field], ids)
        for schedule in np.unique(schedules[rule]).tolist():
            met = row[schedules[rule] == schedule]
            met = met[~np.isnan(traversals["enter_s"][met])]
            enter_s = traversals["enter_s"][met]
            broken = met[in_force(rules.schedules[schedule], network, enter_s, wet=False)]
            if len(broken):
                traversals["violation"][broken] = violation
                found.append((schedule, broken))
    return found


def _join(values: Ints, keys: Ints) -> tuple[Ints, Ints]:
    """Return the positions of every pair of a value and a key that are equal."""
    order = np.argsort(keys, kind="stable")
    low, high = (np.searchsorted(keys[order], values, side) for side in ("left", "right"))
    return np.repeat(np.arange(len(values)), high - low), order[ranges(low, high - low)]
