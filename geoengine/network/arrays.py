"""The road graph as adjacency arrays in named bundles, with dense ids. Kernels take these.

A *link* is one direction of a road between two nodes, and its id is its row. An *offset* is
metres from the start of the whole link. A ``first_*`` array has one more entry than it has
owners: owner ``i`` holds rows ``first[i]`` to ``first[i + 1]``.

Longitudes are continuous across a network, so east of the 180th meridian they run on past 180.
"""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints

ROAD_CLASSES = (
    "motorway",
    "motorway_link",
    "trunk",
    "trunk_link",
    "primary",
    "primary_link",
    "secondary",
    "secondary_link",
    "tertiary",
    "tertiary_link",
    "unclassified",
    "residential",
    "living_street",
    "service",
    "ferry",
    "other",
    "unknown",
    "busway",
    "track",
    "pedestrian",
    "footway",
    "cycleway",
    "path",
    "steps",
)

# Bits of `Links.flags`.
TOLL = 1
ROUNDABOUT = 2
RESTRICTED = 4  # private or destination-only, for the default vehicle: a car, a bike or a walker
TUNNEL = 8
BRIDGE = 16
SIGNAL = 32  # has traffic signals along it or at its end
PUSHED = 64  # a bike is wheeled here

# Bits of `Nodes.control`.
SIGNALS = 1
STOP = 2
GIVE_WAY = 4
GATE = 8
BARRIER = 16  # the default vehicle cannot pass
TURNING_PLACE = 32  # a turning circle or a mini-roundabout
CHECKPOINT = 64  # not every vehicle may pass at all times

NONE = -1  # no such link, name, state or OSM id
FANOUT = 8  # children of an R-tree box


class Nodes(NamedTuple):
    """Where links end."""

    lon: Floats  # float64
    lat: Floats  # float64
    label: Ints  # int64: the OSM node id, or the caller's own id
    control: Ints  # uint8 bits

    def middle(self) -> tuple[float, float]:
        """Return the position of the node nearest the middle of the map."""
        node = np.argmin(np.hypot(self.lon - np.median(self.lon), self.lat - np.median(self.lat)))
        return float(self.lon[node]), float(self.lat[node])


class Links(NamedTuple):
    """Directed links, in the order of their ids."""

    tail: Ints  # int32 node
    head: Ints  # int32 node
    twin: Ints  # int32: the same road in the other direction, or NONE
    length_m: Floats  # float64, on the WGS84 ellipsoid; always positive
    speed_kph: Floats  # float32, from tags
    cost_s: Floats  # float32: length over tagged speed, plus signals and gates along the link
    road_class: Ints  # uint8 index into ROAD_CLASSES
    lanes: Ints  # uint8, in this direction; 0 where unknown
    flags: Ints  # uint8 bits
    name: Ints  # int32 index into the network's names, or NONE
    osm_way_id: Ints  # int64, or NONE


class Shapes(NamedTuple):
    """Each link's points in driving order, both end nodes included."""

    first_point: Ints  # int32 by link
    lon: Floats  # float64
    lat: Floats  # float64
    offset_m: Floats  # float64: 0 at a link's first point, and its length at the last
    osm_node_id: Ints  # int64, or NONE


class Turns(NamedTuple):
    """An edge-based graph: *states* joined by turns.

    State ``i`` is link ``i`` for every link, and a route starts in such a state. Further states
    are copies of links that remember how they were reached: part-way through a via-way
    restriction, or inside a destination-only area. A route may end in any state of its last link.
    """

    state_link: Ints  # int32 by state
    first_copy: Ints  # int32 by link: its further states are first_copy[i] to first_copy[i + 1]
    first_turn: Ints  # int32 by state
    to_state: Ints  # int32 by turn; no two turns of one state lead to the same link
    angle_deg: Ints  # int16 by turn: 0 is straight on, positive is right, 180 is a U-turn
    cost_s: Floats  # float32 by turn
    component: Ints  # int32 by link: its strongly connected component; 0 is the largest


class Tree(NamedTuple):
    """A packed Hilbert R-tree over short runs of segments. A two-way road is in it once.

    Level 0 holds one box for each run, and each box of a level above covers FANOUT boxes of the
    level below. The last box is the root.
    """

    box: Floats  # float32 (boxes, 4): west, south, east, north, rounded outwards
    first_box: Ints  # int32 by level
    link: Ints  # int32 by run: the lower id, where the link has a twin
    start: Ints  # int32 by run: its first point in `Shapes`
    stop: Ints  # int32 by run: its last point


class Bans(NamedTuple):
    """Turn restrictions, as sequences of links that may not be driven one after the other."""

    first_link: Ints  # int32 by ban
    link: Ints  # int32


class Signs(NamedTuple):
    """What directions quote, by link: int32 indexes into the network's names, or NONE."""

    ref: Ints
    destination: Ints  # such as "A7, A8: Genova, Torino"
    junction: Ints  # the name of the roundabout that it is part of


class Rules(NamedTuple):
    """The tags that decide access, as int32 indexes into the network's tag sets. Set 0 is empty."""

    way: Ints  # by link
    backward: Bools  # by link: whether it runs against its way
    node: Ints  # by node
    ban: Ints  # by ban: whom it binds, and when
    instead: Ints  # int32 by ban: the link that an only_* sign prescribes, or NONE


class TurnOrigins(NamedTuple):
    """Where the turns of one vehicle's edge-based graph come from."""

    base_turn: Ints  # int32 by turn: the same turn in `Graph.turns`
    timed_turn: Ints  # int32: each turn that completes a timed ban, once for each such ban
    timed_ban: Ints  # int32: that ban


class Hierarchy(NamedTuple):
    """A CCH's elimination tree and shortcuts, and the edge-based graph renumbered by rank."""

    rank: Ints  # int32 by state
    link: Ints  # int32 by rank
    parent: Ints  # int32 by rank; a root's parent is the number of states
    depth: Ints  # uint16 by rank; 0 at a root
    first_up: Ints  # int64 by rank
    up_depth: Ints  # uint16: each rank's higher neighbours, lowest first
    first_turn: Ints  # int32 (2, ranks + 1): the turns LEAVING and ENTERING each rank
    turn: Ints  # int32 (2, turns): the turn's id in `Graph.turns`
    other: Ints  # int32 (2, turns): the rank at the turn's other end
    reach: Ints  # uint8 by link: see `link_reach`


class Graph(NamedTuple):
    """Every bundle of one network."""

    nodes: Nodes
    links: Links
    shapes: Shapes
    turns: Turns  # those that any vehicle may make, which costs go by; `component` is of `legal`
    tree: Tree
    bans: Bans
    signs: Signs
    rules: Rules
    legal: Turns  # the default vehicle's, which its routes are searched on
    origins: TurnOrigins  # of `legal`
