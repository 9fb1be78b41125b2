"""Turn angles and turn penalties, from one link onto the next."""

import numpy as np

from geoengine.jit import Floats, Ints
from geoengine.network import arrays
from geoengine.network.arrays import Graph, Links, Nodes, Shapes

# Seconds. The figures follow OSRM's car profile.
_CONTROL_S = {arrays.SIGNALS: 2.0, arrays.STOP: 2.0, arrays.GIVE_WAY: 1.0, arrays.GATE: 60.0}
_SHARPEST_TURN_S = 7.5
_U_TURN_S = 20.0
_ACROSS_TRAFFIC = 1.075
_STEEPNESS = 13.0
_SIGHT_M = 8.0  # a link's direction at a node is taken over at least this stretch


def turn_angles(graph: Graph, from_links: Ints, to_links: Ints) -> Ints:
    """Return degrees turned between pairs of links: positive is right, and 180 a U-turn."""
    return angles_between(graph.links, graph.shapes, from_links, to_links)


def turn_costs(graph: Graph, from_links: Ints, to_links: Ints, *, drives_left: bool) -> Floats:
    """Return the tagged seconds of turning between pairs of links, whether or not it is legal."""
    angle_deg = turn_angles(graph, from_links, to_links)
    return costs_between(graph.nodes, graph.links, from_links, angle_deg, drives_left=drives_left)


def angles_between(links: Links, shapes: Shapes, from_links: Ints, to_links: Ints) -> Ints:
    """Return `turn_angles` from the bundles of a graph that is still being built."""
    first, last = shapes.first_point[:-1], shapes.first_point[1:] - 1
    looking_back = _bearings(shapes, last[from_links], first[from_links])
    looking_on = _bearings(shapes, first[to_links], last[to_links])
    angle = np.clip(np.rint((looking_on - looking_back) % 360 - 180), -179, 179)
    return np.where(links.twin[from_links] == to_links, 180, angle).astype(np.int16)


def costs_between(
    nodes: Nodes, links: Links, from_links: Ints, angle_deg: Ints, *, drives_left: bool
) -> Floats:
    """Return `turn_costs` from the bundles of a graph that is still being built."""
    node = links.head[from_links]
    is_u_turn = angle_deg == 180
    across = ((angle_deg > 0) == drives_left) | is_u_turn
    sharpness = np.abs(angle_deg) / 180 * np.where(across, _ACROSS_TRAFFIC, 1 / _ACROSS_TRAFFIC)
    steering_s = _SHARPEST_TURN_S / (1 + np.exp(_STEEPNESS * (0.5 - sharpness)))
    steers = is_u_turn | (road_counts(nodes, links)[node] > 2)
    cost_s = steering_s * steers + _U_TURN_S * is_u_turn + control_delay_s(nodes.control[node])
    return cost_s.astype(np.float32)


def end_bearings(shapes: Shapes) -> tuple[Floats, Floats]:
    """Return each link's compass bearing as it leaves its start, and as it reaches its end."""
    first, last = shapes.first_point[:-1], shapes.first_point[1:] - 1
    return _bearings(shapes, first, last) % 360, (_bearings(shapes, last, first) + 180) % 360


def control_delay_s(control: Ints) -> Floats:
    """Return the seconds lost at signals, signs and gates, from control bits."""
    bits = np.arange(256)
    return np.sum([(bits & bit > 0) * cost for bit, cost in _CONTROL_S.items()], axis=0)[control]


def road_counts(nodes: Nodes, links: Links) -> Ints:
    """Return how many roads meet at each node, a two-way road counting once."""
    once = links.twin < np.arange(len(links.twin))
    ends = np.concatenate([links.tail[once], links.head[once]])
    return np.bincount(ends, minlength=len(nodes.lon))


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
