"""Turn angles and turn penalties, from one link onto the next."""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints
from geoengine.network.arrays import (
    GATE,
    GIVE_WAY,
    NONE,
    ROUNDABOUT,
    SIGNALS,
    STOP,
    Graph,
    Links,
    Nodes,
    Shapes,
)


class TurnPenalties(NamedTuple):
    """Seconds lost in turning, and at each kind of control."""

    sharpest_s: float
    u_turn_s: float
    control_s: dict[int, float]


# The figures for driving follow OSRM's car profile.
_PENALTIES = {
    "drive": TurnPenalties(7.5, 20, {SIGNALS: 2, STOP: 2, GIVE_WAY: 1, GATE: 60}),
    "bike": TurnPenalties(6, 10, {SIGNALS: 2, STOP: 2, GIVE_WAY: 1, GATE: 10}),
    "walk": TurnPenalties(0, 2, {SIGNALS: 2}),
}
_TURNING_BACK_DEG, _HAIRPIN_DEG = 120, 150  # between the two carriageways of a road; of any two
_ACROSS_TRAFFIC = 1.075
_STEEPNESS = 13.0
_SIGHT_M = 8.0  # a link's direction at a node is taken over at least this stretch


def turn_angles(graph: Graph, from_links: Ints, to_links: Ints) -> Ints:
    """Return degrees turned between pairs of links: positive is right, and 180 a U-turn."""
    return angles_between(graph.links, graph.shapes, from_links, to_links)


def angles_between(links: Links, shapes: Shapes, from_links: Ints, to_links: Ints) -> Ints:
    """Return `turn_angles` from the bundles of a graph that is still being built."""
    first, last = shapes.first_point[:-1], shapes.first_point[1:] - 1
    looking_back = _bearings(shapes, last[from_links], first[from_links])
    looking_on = _bearings(shapes, first[to_links], last[to_links])
    angle = np.clip(np.rint((looking_on - looking_back) % 360 - 180), -179, 179)
    return np.where(links.twin[from_links] == to_links, 180, angle).astype(np.int16)


def costs_between(
    nodes: Nodes,
    links: Links,
    from_links: Ints,
    to_links: Ints,
    angle_deg: Ints,
    network_type: str,
    drives_left: bool,
) -> Floats:
    """Return the tagged seconds of turning between pairs of links, through their angles."""
    node, penalties = links.head[from_links], _PENALTIES[network_type]
    at_junction = road_counts(nodes, links)[node] > 2
    is_u_turn = angle_deg == 180
    sharp = np.flatnonzero(at_junction & (np.abs(angle_deg) >= _TURNING_BACK_DEG))
    is_u_turn[sharp] |= _turns_back(links, from_links[sharp], to_links[sharp], angle_deg[sharp])
    across = ((angle_deg > 0) == drives_left) | is_u_turn
    sharpness = np.abs(angle_deg) / 180 * np.where(across, _ACROSS_TRAFFIC, 1 / _ACROSS_TRAFFIC)
    steering_s = penalties.sharpest_s / (1 + np.exp(_STEEPNESS * (0.5 - sharpness)))
    cost_s = steering_s * (is_u_turn | at_junction) + penalties.u_turn_s * is_u_turn
    return (cost_s + control_delay_s(nodes.control[node], network_type)).astype(np.float32)


def crosses_roundabout(
    nodes: Nodes, links: Links, shapes: Shapes, from_links: Ints, to_links: Ints
) -> Bools:
    """Return which turns leave a roundabout at the node of entry, by an exit that lies behind."""
    on_ring = links.flags & ROUNDABOUT > 0
    ring = np.flatnonzero(on_ring & (links.twin == NONE))
    ring_in, ring_out = np.full((2, len(nodes.lon)), NONE)
    ring_in[links.head[ring]], ring_out[links.tail[ring]] = ring, ring
    at_ring = ((ring_in != NONE) & (ring_out != NONE))[links.head] & ~on_ring
    crosses = at_ring[from_links] & ~on_ring[to_links]

    entry, node = from_links[crosses], links.head[from_links[crosses]]
    exit_deg = angles_between(links, shapes, entry, to_links[crosses]).astype(int)
    ahead_deg = angles_between(links, shapes, entry, ring_out[node]).astype(int)
    first, last = shapes.first_point[:-1], shapes.first_point[1:] - 1
    looking_back = [_bearings(shapes, last[each], first[each]) for each in (ring_in[node], entry)]
    behind_deg = (looking_back[0] - looking_back[1]) % 360 - 180
    crosses[crosses] = (exit_deg == 180) | ((exit_deg - behind_deg) * (behind_deg - ahead_deg) > 0)
    return crosses


def end_bearings(shapes: Shapes) -> tuple[Floats, Floats]:
    """Return each link's compass bearing as it leaves its start, and as it reaches its end."""
    first, last = shapes.first_point[:-1], shapes.first_point[1:] - 1
    return _bearings(shapes, first, last) % 360, (_bearings(shapes, last, first) + 180) % 360


def control_delay_s(control: Ints, network_type: str) -> Floats:
    """Return the seconds lost at signals, signs and gates, from control bits."""
    bits, delays = np.arange(256), _PENALTIES[network_type].control_s
    return np.sum([(bits & bit > 0) * float(s) for bit, s in delays.items()], axis=0)[control]


def road_counts(nodes: Nodes, links: Links, counted: Bools | bool = True) -> Ints:
    """Return how many roads meet at each node. A two-way road counts once, as its higher link."""
    once = (links.twin < np.arange(len(links.twin))) & counted
    ends = np.concatenate([links.tail[once], links.head[once]])
    return np.bincount(ends, minlength=len(nodes.lon))


def either_way(links: Links, chosen: Bools) -> Bools:
    """Return the links that are chosen, or whose twins are."""
    return chosen | (chosen[links.twin] & (links.twin != NONE))


def _turns_back(links: Links, from_links: Ints, to_links: Ints, angle_deg: Ints) -> Bools:
    """Return which sharp turns are U-turns in all but name, where two carriageways merge."""
    pair = np.stack([from_links, to_links])
    carriageways = ((links.twin[pair] == NONE) & (links.flags[pair] & ROUNDABOUT == 0)).all(axis=0)
    one_road = np.equal(*links.name[pair]) & np.equal(*links.road_class[pair])
    return carriageways & (one_road | (np.abs(angle_deg) >= _HAIRPIN_DEG))


def _bearings(shapes: Shapes, start: Ints, end: Ints) -> Floats:
    """Return the compass bearing from each `start` point along its link towards `end`."""
    sense = np.sign(end - start)
    ahead = start + sense
    near = np.arange(len(start))
    while len(near):
        seen_m = np.abs(shapes.offset_m[ahead[near]] - shapes.offset_m[start[near]])
        near = near[(seen_m < _SIGHT_M) & (np.abs(ahead[near] - end[near]) > 0)]
        ahead[near] += sense[near]
    east = (shapes.lon[ahead] - shapes.lon[start]) * np.cos(np.radians(shapes.lat[start]))
    return np.degrees(np.arctan2(east, shapes.lat[ahead] - shapes.lat[start]))
