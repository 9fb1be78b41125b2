"""Manoeuvre detection: the roads at each intersection of a leg, and what a driver does there."""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints, Records, frozen, inlined, step
from geoengine.jit.dispatch import direct
from geoengine.jit.intrinsics import i64
from geoengine.network.arrays import NONE, PUSHED, ROAD_CLASSES, ROUNDABOUT, Shapes, Turns
from geoengine.network.geometry import point_at
from geoengine.network.network import Network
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
OWN_MODE, BY_FERRY, PUSHING = range(3)

# What guidance knows of a link.
ROAD = np.dtype(
    [
        ("length_m", np.float64),
        ("start_arm", np.int32),  # its arm at the node that it leaves
        ("end_arm", np.int32),
        ("tail", np.int32),
        ("head", np.int32),
        ("name", np.int32),
        ("road_class", np.uint8),
        ("mode", np.uint8),
        ("is_ring", np.bool_),  # of a roundabout
        ("is_one_way", np.bool_),
    ]
)
# Where one row of a leg leads onto the next.
PASSAGE = np.dtype(
    [
        ("row", np.int64),  # the later of the two
        ("onto_row", np.int64),  # the row whose road is announced
        ("manoeuvre", np.int64),
        ("angle_deg", np.int64),  # as it is told; positive is right
        ("exit", np.int64),  # of a roundabout, counted from 1; else 0
        ("arm_in", np.int64),  # among this intersection's arms
        ("arm_out", np.int64),
        ("first_arm", np.int64),  # in the lists of bearings and of allowed arms
        ("n_arms", np.int64),
    ]
)
_FIRST_SLOW = ROAD_CLASSES.index("primary")  # before it: motorways and trunks, each with its ramps
_FIRST_LOCAL = ROAD_CLASSES.index("unclassified")
_SERVICE = ROAD_CLASSES.index("service")
_AHEAD_DEG, _CLEARLY_DEG, _SLIGHT_DEG = 40, 20, 30
_BESIDE_DEG = 60  # of two roads this close, one is on the left and one on the right
_SIGHT_M = 60.0  # which side that is, is judged so far along them
_CROSSOVER_M, _BACK_DEG = 50.0, 135


class Intersections(NamedTuple):
    """The *arms* at each node: the ends of roads, clockwise from north. A two-way road is one."""

    first_arm: Ints  # by node
    bearing_deg: Ints  # by arm: away from the node
    link: Ints  # by arm: the link that leaves by it, or else ~link of the one that arrives
    road: Records  # by link
    outside: int  # the sign of a turn off a roundabout


def index_intersections(network: Network) -> Intersections:
    """List the arms of every node."""
    links, (leaving, reaching) = network.graph.links, end_bearings(network.graph.shapes)
    one_way, count = np.flatnonzero(links.twin == NONE), len(links.twin)
    node = np.append(links.tail, links.head[one_way])
    bearing = np.rint(np.append(leaving, reaching[one_way] + 180)).astype(np.int16) % 360
    order = np.lexsort((bearing, node))
    arm = np.argsort(order)

    road = np.empty(count, ROAD)
    for field in ("length_m", "tail", "head", "name", "road_class"):
        road[field] = getattr(links, field)
    road["start_arm"], road["end_arm"] = arm[:count], arm[links.twin]
    road["end_arm"][one_way] = arm[count:]
    is_ferry = links.road_class == ROAD_CLASSES.index("ferry")
    road["mode"] = np.select([is_ferry, links.flags & PUSHED > 0], [BY_FERRY, PUSHING], OWN_MODE)
    road["is_ring"] = (links.flags & ROUNDABOUT > 0) & (network.network_type != "walk")
    road["is_one_way"] = (links.twin == NONE) | ~network.access().is_open[links.twin]
    first = firsts(np.bincount(node, minlength=len(network.graph.nodes.lon)))
    link = np.append(np.arange(count), ~one_way).astype(np.int32)[order]
    return frozen(Intersections(first, bearing[order], link, road, 1 - 2 * network.drives_left))


def find_manoeuvres(
    shapes: Shapes, turns: Turns, arms: Intersections, path: Ints, from_m: Floats, to_m: Floats
) -> tuple[Records, Ints, Bools]:
    """Return a leg's passages, then each one's arms: their bearings, and which may be taken."""
    roads = arms.road.take(np.maximum(path, ~path))
    node = np.where(path >= 0, roads["head"], roads["tail"])
    room = int((arms.first_arm[node + 1] - arms.first_arm[node]).sum())
    passages, bearing, allowed = (
        np.zeros(len(path), PASSAGE),
        np.empty(room, int),
        np.empty(room, bool),
    )
    leg = (
        np.ascontiguousarray(path, np.int32),
        np.array(to_m, float),
        np.cumsum(to_m - from_m, dtype=float),
    )
    return (
        passages[: _survey(shapes, turns, arms, *leg, passages, bearing, allowed)],
        bearing,
        allowed,
    )


@direct
@step
def _survey(
    shapes: Shapes,
    turns: Turns,
    arms: Intersections,
    path: Ints,
    to_m: Floats,
    end_m: Floats,
    passages: Records,
    bearing: Ints,
    allowed: Bools,
) -> int:
    """Write the passages, and return how many they are. `end_m` counts from the leg's start."""
    count, size, entered, exits = 0, 0, NONE, 0
    for row in range(1, len(path)):
        before, after, here = path[row - 1], path[row], passages[count]
        one, other = arms.road[_unsigned(before)], arms.road[_unsigned(after)]
        is_between_nodes = to_m[row - 1] < one.length_m
        if before == after and is_between_nodes:
            continue
        arm_in = one.end_arm if before >= 0 else one.start_arm
        arm_out = other.start_arm if after >= 0 else other.end_arm
        node = one.head if before >= 0 else one.tail
        first, stop = arms.first_arm[node] + 0, arms.first_arm[node + 1] + 0
        if not first <= arm_out < stop or (arm_out == arm_in and is_between_nodes):
            first, stop, arm_out = arm_in + 0, arm_in + 1, arm_in  # it turns round there
        here.row, here.onto_row, here.first_arm, here.n_arms = row, row, size, stop - first
        here.arm_in, here.arm_out = arm_in - first, arm_out - first
        for arm in range(first, stop):
            is_legal = arm != arm_in and _is_legal(turns, _unsigned(before), arms.link[arm])
            bearing[size], allowed[size] = arms.bearing_deg[arm], is_legal or arm == arm_out
            size += 1
        links, own = arms.link[first:stop], slice(here.first_arm, size)
        _classify(shapes, arms.road, one, other, links, bearing[own], allowed[own], here)

        if one.is_ring or here.manoeuvre == ENTER_ROUNDABOUT:
            if not one.is_ring:
                entered, exits = count, 0
            exits += _exits_passed(arms, links, bearing[own], allowed[own], here, other.is_ring)
            if not other.is_ring:
                here.exit = exits + 1
                if entered != NONE:  # it is announced with the road that leaves it
                    passages[entered].exit, passages[entered].onto_row = exits + 1, row
                entered = NONE
        count += 1
    _collapse_u_turns(arms.road, path, end_m, passages[:count], bearing)
    return count


@inlined
def _unsigned(link: int) -> int:
    return i64(link if link >= 0 else ~link)


@inlined
def _turn_deg(from_deg: int, to_deg: int) -> int:
    """Return the angle turned between two arms, from -180 to 179."""
    return (to_deg - from_deg) % 360 - 180


@inlined
def _is_legal(turns: Turns, link: int, onto: int) -> bool:
    legal = False
    for turn in range(turns.first_turn[link], turns.first_turn[link + 1]):
        legal |= turns.state_link[turns.to_state[turn]] == onto
    return legal


@inlined
def _is_ramp(road: Records) -> bool:
    return bool(road.road_class < _FIRST_SLOW and road.road_class % 2 == 1)


@inlined
def _competes(rival: Records, taken: Records) -> bool:
    """Return whether a driver could mistake one road for the other: not so a much lesser one."""
    own, its = taken.road_class, rival.road_class
    return bool(
        not (own < _SERVICE <= its or own < _FIRST_LOCAL <= its)
        and not (own < _FIRST_LOCAL and own % 2 == 0 and its < _FIRST_LOCAL and its % 2 == 1)
    )


@inlined
def _classify(
    shapes: Shapes,
    roads: Records,
    one: Records,
    other: Records,
    links: Ints,
    bearing: Ints,
    allowed: Bools,
    here: Records,
) -> None:
    """Choose the instruction and its direction at one intersection."""
    angle = _turn_deg(bearing[here.arm_in], bearing[here.arm_out])
    rival, rival_deg, has_ring = NONE, 360, False  # the straightest other road that competes
    for arm in range(len(links)):
        if allowed[arm] and arm != here.arm_out:
            has_ring |= roads[links[arm]].is_ring
            own_deg = _turn_deg(bearing[here.arm_in], bearing[arm])
            if abs(own_deg) < abs(rival_deg) and _competes(roads[links[arm]], other):
                rival, rival_deg = arm, own_deg
    splits = (
        abs(angle - rival_deg) <= _BESIDE_DEG and min(abs(angle), abs(rival_deg)) <= _BESIDE_DEG
    )
    if here.arm_in == here.arm_out and not one.is_ring:
        manoeuvre, angle = CONTINUE, 180
    elif one.is_ring:
        manoeuvre = SILENT if other.is_ring else LEAVE_ROUNDABOUT
    elif other.is_ring or has_ring:
        manoeuvre = ENTER_ROUNDABOUT
    elif one.mode != other.mode:
        manoeuvre = NEW_MODE
    elif splits and _is_ramp(one) and _is_ramp(other):
        manoeuvre = FORK
    else:
        manoeuvre = _manoeuvre(one, other, angle, rival_deg, len(links))
    if manoeuvre == MERGE:
        angle = _merge_deg(shapes, roads, links, bearing, here)
    elif manoeuvre == FORK or (manoeuvre in (ON_RAMP, OFF_RAMP) and splits):
        side_deg = _side_deg(shapes, roads, links[here.arm_out], links[rival])
        is_plain = manoeuvre != FORK and angle * side_deg > 0 and abs(angle) > _SLIGHT_DEG
        angle = angle if is_plain else side_deg
    here.manoeuvre, here.angle_deg = manoeuvre, angle


@inlined
def _manoeuvre(one: Records, other: Records, angle: int, rival_deg: int, n_arms: int) -> int:
    """Choose the instruction, given the angle to the straightest other road that competes."""
    if n_arms > 2 and _is_ramp(other) and not _is_ramp(one):
        return OFF_RAMP if one.road_class < _FIRST_SLOW else ON_RAMP
    is_joining = _is_ramp(one) and not _is_ramp(other) and other.road_class < _FIRST_SLOW
    if n_arms > 2 and is_joining and abs(angle) < 90:
        return MERGE
    same_name, is_named = one.name == other.name, other.name != NONE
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


@inlined
def _sight_line(shapes: Shapes, roads: Records, link: int) -> tuple[float, float]:
    """Return the degrees east and north from a node to a point some way along one of its arms."""
    index = _unsigned(link)
    length_m = roads[index].length_m
    lon, lat = point_at(shapes, index, 0.0 if link >= 0 else length_m)
    far_lon, far_lat = point_at(shapes, index, _SIGHT_M if link >= 0 else length_m - _SIGHT_M)
    return far_lon - lon, far_lat - lat


@inlined
def _side_deg(shapes: Shapes, roads: Records, link: int, rival: int) -> int:
    """Return a slight turn to the right if one arm leaves a node to the right of another."""
    (east, north), (x, y) = _sight_line(shapes, roads, link), _sight_line(shapes, roads, rival)
    return _SLIGHT_DEG if east * y > north * x else -_SLIGHT_DEG


@inlined
def _merge_deg(shapes: Shapes, roads: Records, links: Ints, bearing: Ints, here: Records) -> int:
    """Return a slight turn towards the road that a ramp joins: the one most in line behind."""
    main, least_deg = 0, 360
    for arm in range(len(links)):
        own_deg = abs(_turn_deg(bearing[arm], bearing[here.arm_out]))
        if arm != here.arm_in and own_deg < least_deg:
            main, least_deg = arm, own_deg
    return _side_deg(shapes, roads, links[here.arm_in], links[main])


@inlined
def _exits_passed(
    arms: Intersections, links: Ints, bearing: Ints, allowed: Bools, here: Records, stays_on: bool
) -> int:
    """Count a roundabout's exits at one node, before the one taken. Driveways do not count."""
    taken_deg, count = _turn_deg(bearing[here.arm_in], bearing[here.arm_out]), 0
    for arm in range(len(links)):
        if allowed[arm] and arm != here.arm_out:
            road, own_deg = arms.road[links[arm]], _turn_deg(bearing[here.arm_in], bearing[arm])
            is_before = stays_on or arms.outside * (own_deg - taken_deg) > 0
            count += is_before and not road.is_ring and road.road_class != _SERVICE
    return count


@inlined
def _collapse_u_turns(
    roads: Records, path: Ints, end_m: Floats, passages: Records, bearing: Ints
) -> None:
    """Tell the turns from one carriageway of a road onto the other as one U-turn."""
    for index in range(len(passages)):
        start = passages[index]
        one = roads[_unsigned(path[start.row - 1])]
        if start.manoeuvre in (SILENT, NEW_NAME) or start.angle_deg == 180 or one.is_ring:
            continue
        for later in range(index, len(passages)):
            end = passages[later]
            other = roads[_unsigned(path[end.row])]
            if other.is_ring or end_m[end.row - 1] - end_m[start.row - 1] > _CROSSOVER_M:
                break
            is_dual = one.is_one_way and other.is_one_way and one.name == other.name
            arms_deg = bearing[start.first_arm + start.arm_in], bearing[end.first_arm + end.arm_out]
            if is_dual and abs(_turn_deg(arms_deg[0], arms_deg[1])) >= _BACK_DEG:
                for passed in passages[index : later + 1]:
                    passed.manoeuvre = SILENT
                start.manoeuvre, start.angle_deg, start.onto_row = CONTINUE, 180, end.row
                break
