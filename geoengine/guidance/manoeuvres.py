"""Manoeuvre detection: the roads at each intersection of a leg, and what a driver does there."""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints, Records, frozen, inlined, kernel
from geoengine.network.arrays import NONE, ROAD_CLASSES, ROUNDABOUT, Graph, Links, Turns
from geoengine.network.ragged import firsts
from geoengine.network.turns import end_bearings

# What a driver is told. The words are those of OSRM and of its translations.
MANOEUVRES = (
    "", "turn", "continue", "new name", "end of road", "fork", "merge", "on ramp", "off ramp",
    "roundabout", "exit roundabout", "notification",
)  # fmt: skip
(
    SILENT, TURN, CONTINUE, NEW_NAME, END_OF_ROAD, FORK, MERGE, ON_RAMP, OFF_RAMP,
    ENTER_ROUNDABOUT, LEAVE_ROUNDABOUT, NEW_MODE,
) = range(len(MANOEUVRES))  # fmt: skip

# Where one row of a leg leads onto the next.
PASSAGE = np.dtype(
    [
        ("row", np.int64),  # the later of the two
        ("manoeuvre", np.int64),
        ("angle_deg", np.int64),  # positive is right; at a fork or a merge, only its sign counts
        ("exit", np.int64),  # of a roundabout, counted from 1; else 0
        ("arm_in", np.int64),  # among this junction's arms
        ("arm_out", np.int64),
        ("first_arm", np.int64),  # in the arrays that `find_manoeuvres` returns
        ("n_arms", np.int64),
    ]
)
FERRY = ROAD_CLASSES.index("ferry")
_FIRST_SLOW = ROAD_CLASSES.index("primary")  # before it: motorways and trunks, each with its ramps
_FIRST_LOCAL = ROAD_CLASSES.index("unclassified")
_SERVICE = ROAD_CLASSES.index("service")
_AHEAD_DEG = 40
_CLEARLY_DEG = 20


class Intersections(NamedTuple):
    """The ends of roads at each node, clockwise from north. A two-way road is one arm."""

    first: Ints  # by node
    bearing_deg: Ints  # away from the node
    link: Ints  # the link that leaves by the arm, or NONE
    of_start: Ints  # by link: its arm at the node that it leaves
    of_end: Ints


def index_intersections(graph: Graph) -> Intersections:
    """List the arms of every node."""
    links, (leaving, reaching) = graph.links, end_bearings(graph.shapes)
    one_way, count = np.flatnonzero(links.twin == NONE), len(links.twin)
    node = np.append(links.tail, links.head[one_way])
    bearing = np.rint(np.append(leaving, reaching[one_way] + 180)).astype(np.int16) % 360
    order = np.lexsort((bearing, node))
    place = np.argsort(order).astype(np.int32)
    of_end = place[links.twin]
    of_end[one_way] = place[count:]
    first = firsts(np.bincount(node, minlength=len(graph.nodes.lon)))
    link = np.where(order < count, order, NONE).astype(np.int32)
    return frozen(Intersections(first, bearing[order], link, place[:count], of_end))


@kernel
def find_manoeuvres(
    links: Links, turns: Turns, arms: Intersections, path: Ints, to_m: Floats
) -> tuple[Records, Ints, Bools]:
    """Return a leg's passages, then each one's arms: their bearings, and which may be taken."""
    room = 0
    for signed in path:
        node = links.head[signed] if signed >= 0 else links.tail[~signed]
        room += arms.first[node + 1] - arms.first[node] + 2
    passages = np.empty(len(path), PASSAGE)
    bearing, allowed = np.empty(room, np.int64), np.empty(room, np.bool_)
    count, size, entered, exits = 0, 0, NONE, 0
    for row in range(1, len(path)):
        before, after, here = path[row - 1], path[row], passages[count]
        one, other = max(before, ~before), max(after, ~after)
        turns_back = after == ~before or (before >= 0 and after >= 0 and after == links.twin[one])
        if before == after and to_m[row - 1] < links.length_m[one]:
            continue
        arm_in = arms.of_end[one] if before >= 0 else arms.of_start[one]
        arm_out = arms.of_start[other] if after >= 0 else arms.of_end[other]
        node = links.head[one] if before >= 0 else links.tail[one]
        first, stop = arms.first[node], arms.first[node + 1]
        if not first <= arm_out < stop or (turns_back and to_m[row - 1] < links.length_m[one]):
            first, stop, arm_out = arm_in, arm_in + 1, arm_in  # it turns round between nodes
        here.row, here.first_arm, here.n_arms, here.exit = row, size, stop - first, 0
        here.arm_in, here.arm_out = arm_in - first, arm_out - first

        heading, rival_deg, leads_off = arms.bearing_deg[arm_in] + 180, 360, False
        for arm in range(first, stop):
            onto, angle = arms.link[arm], (arms.bearing_deg[arm] - heading + 180) % 360 - 180
            bearing[size] = arms.bearing_deg[arm]
            allowed[size] = arm == arm_out or (arm != arm_in and _is_legal(turns, one, onto))
            if allowed[size] and arm != arm_out:
                leads_off |= not links.flags[onto] & ROUNDABOUT
                if abs(angle) < abs(rival_deg) and _competes(links, onto, other):
                    rival_deg = angle
            size += 1
        angle = (arms.bearing_deg[arm_out] - heading + 180) % 360 - 180
        here.manoeuvre = _manoeuvre(links, one, other, angle, rival_deg, stop - first)
        here.angle_deg = angle - rival_deg if here.manoeuvre == FORK else angle
        if arm_out == arm_in:
            here.manoeuvre, here.angle_deg = CONTINUE, 180

        if here.manoeuvre == ENTER_ROUNDABOUT:
            entered, exits = count, 0
        elif here.manoeuvre == LEAVE_ROUNDABOUT:
            here.exit = exits + 1
            if entered != NONE:
                passages[entered].exit, entered = exits + 1, NONE
        else:
            exits += leads_off and links.flags[one] & ROUNDABOUT != 0
        count += 1
    return passages[:count], bearing[:size], allowed[:size]


@inlined
def _is_legal(turns: Turns, link: int, onto: int) -> bool:
    legal = False
    for turn in range(turns.first_turn[link], turns.first_turn[link + 1]):
        legal |= turns.state_link[turns.to_state[turn]] == onto
    return legal


@inlined
def _competes(links: Links, rival: int, taken: int) -> bool:
    """Return whether a driver could mistake one road for the other: not so a much lesser one."""
    own, its = links.road_class[taken], links.road_class[rival]
    return bool(
        not (own < _SERVICE <= its or own < _FIRST_LOCAL <= its)
        and not (own < _FIRST_LOCAL and own % 2 == 0 and its < _FIRST_LOCAL and its % 2 == 1)
    )


@inlined
def _manoeuvre(links: Links, one: int, other: int, angle: int, rival_deg: int, n_arms: int) -> int:
    """Choose the instruction, given the angle to the straightest other road that competes."""
    was, now = links.road_class[one], links.road_class[other]
    was_round, is_round = links.flags[one] & ROUNDABOUT, links.flags[other] & ROUNDABOUT
    if was_round or is_round:
        return SILENT if was_round == is_round else ENTER_ROUNDABOUT + (was_round != 0)
    if (was == FERRY) != (now == FERRY):
        return NEW_MODE
    was_ramp, is_ramp = was < _FIRST_SLOW and was % 2 == 1, now < _FIRST_SLOW and now % 2 == 1
    if n_arms > 2 and is_ramp and not was_ramp:
        return OFF_RAMP if was < _FIRST_SLOW else ON_RAMP
    if n_arms > 2 and was_ramp and not is_ramp and now < _FIRST_SLOW and abs(angle) < 90:
        return MERGE
    same_name = links.name[one] == links.name[other]
    is_named = links.name[other] != NONE
    is_straightest = abs(rival_deg) > abs(angle) + _CLEARLY_DEG
    if n_arms <= 2 or (is_straightest and (abs(angle) <= _AHEAD_DEG or (same_name and is_named))):
        if n_arms > 2 and abs(angle) > 2 * _AHEAD_DEG and rival_deg != 360:
            return CONTINUE
        return NEW_NAME if is_named and not same_name else SILENT
    if abs(angle) <= _AHEAD_DEG and abs(rival_deg) <= _AHEAD_DEG:
        return FORK
    if n_arms == 3 and rival_deg != 360 and abs(rival_deg) > _AHEAD_DEG and rival_deg * angle < 0:
        return END_OF_ROAD
    return CONTINUE if same_name and is_named else TURN
