"""Tags as a build reads them: which ways, nodes and restrictions a network keeps, and what of each.

A network stores the few tags that bear on access, so that any vehicle can be tried on them later.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from geoengine.conditions.timed import is_readable, legacy_condition, split_conditional
from geoengine.network import arrays
from geoengine.network.rules import permissions
from geoengine.network.rules.permissions import FREE, node_permission, way_kind, way_permission
from geoengine.network.rules.speeds import FERRY_KPH, speed_limits, tagged_speed_kph
from geoengine.network.rules.values import (
    NO,
    SIDES,
    YES,
    Tags,
    parse_count,
    parse_duration,
    parse_maxspeed,
)
from geoengine.network.rules.vehicles import FOOTWAYS, PROFILES, Vehicle, vehicles_of

TagSet = tuple[tuple[str, str], ...]

# Only keys that start like this bear on a way.
_ANY_KEYS = (
    "access", "area", "bridge", "construction", "duration", "ferry", "foot", "highway",
    "impassable", "junction", "lanes", "max", "motor", "oneway", "route", "service", "smoothness",
    "source:maxspeed", "status", "surface", "toll", "tracktype", "tunnel", "vehicle", "width",
    "est_width",
)  # fmt: skip
PLACE_KEYS = ("amenity", "man_made", "public_transport", "railway")
WAY_KEYS = {
    "drive": (*_ANY_KEYS, "bus", "goods", "hazmat", "hgv", "hov", "psv", "taxi"),
    "bike": (*_ANY_KEYS, *PLACE_KEYS, "bicycle", "cycleway"),
    "walk": (*_ANY_KEYS, *PLACE_KEYS, "conveying"),
}
_NOT_FOR_ACCESS = re.compile(
    r"bridge.*|duration|lanes(:forward|:backward)?|source.*|surface.*|toll.*|tracktype|tunnel.*"
    r"|maxspeed(:forward|:backward|:type|:source|:advisory)?|(?!hov).*:lanes.*|footway.*"
)
_MODE_KEYS = sorted({"access", *(key for profile in PROFILES.values() for key in profile.keys)})
_LIMIT_KEYS = (
    "maxheight", "maxheight:physical", "maxwidth", "maxwidth:physical", "maxlength", "maxweight",
    "maxweightrating", "maxaxleload", "hazmat",
)  # fmt: skip
# A node that has none of these keys means nothing.
NODE_KEYS = (
    "highway", "barrier",
    *(key + suffix for key in (*_MODE_KEYS, *_LIMIT_KEYS) for suffix in ("", ":conditional")),
)  # fmt: skip
_BARRIER_KEYS = (*NODE_KEYS, "bollard", "kerb", "locked", "sensory", "width")
NODE_TAGS = (
    *_BARRIER_KEYS,
    "crossing",
    "direction",
    "traffic_signals:direction",
)  # all that are read
RESTRICTION_TYPES = ("restriction", *(f"restriction:{key}" for key in _MODE_KEYS))

_CONTROLS = {
    "traffic_signals": arrays.SIGNALS, "stop": arrays.STOP, "give_way": arrays.GIVE_WAY,
    **dict.fromkeys(["turning_circle", "turning_loop", "mini_roundabout"], arrays.TURNING_PLACE),
}  # fmt: skip
_CLASSES = {
    **{name: name for name in arrays.ROAD_CLASSES},
    **dict.fromkeys(FOOTWAYS - {"steps", "pedestrian"}, "footway"),
    "shuttle_train": "ferry",
    "bridleway": "path",
    "": "unknown",
}
_UNKNOWN_ACCESS = "access values not understood (no through traffic)"
_UNREADABLE = "conditions not understood (never in force)"


class Direction(NamedTuple):
    """How one direction of a way is travelled. A speed of 0 means that it is left out."""

    speed_kph: float
    lanes: int
    flags: int


class WayRules(NamedTuple):
    """What a way's tags say. `notes` are why it is left out, or what could not be read."""

    road_class: int
    forward: Direction
    backward: Direction
    duration_s: float  # of the whole way, for ferries; 0 where not given
    tags: TagSet
    notes: tuple[str, ...]


class NodeRules(NamedTuple):
    """What a node's tags say."""

    control: int  # bits of `Nodes.control`
    facing: int  # the direction that a signal or sign faces: 1 forward, -1 back, 0 both
    tags: TagSet  # empty where every vehicle may pass
    notes: tuple[str, ...] = ()


_ABSENT = Direction(0.0, 0, 0)


def read_way(tags: Tags, network_type: str, *, directed: bool = False) -> WayRules:
    """Return the rules of a way. Never raises, whatever the values.

    A `directed` line is kept as drawn, even if it is closed, and the other direction is not.
    """
    kept = _access_tags(tags, network_type)
    flags, notes = _directions(kept, network_type, directed)
    if flags == (None, None):
        return WayRules(0, _ABSENT, _ABSENT, 0.0, (), notes)
    tags = _as_built(tags)
    kind, one_way = way_kind(tags), any(permissions.drawn_one_way(tags, side) for side in SIDES)
    forward, backward = (
        _ABSENT if bits is None else _direction(tags, side, network_type, bits, one_way=one_way)
        for side, bits in zip(SIDES, flags, strict=True)
    )
    if network_type == "drive" and parse_maxspeed(tags.get("maxspeed", "1"), kind) is None:
        notes += ("maxspeed values not understood (class speed used)",)
    has_timetable = kind in FERRY_KPH or tags.get("bridge") == "movable"
    duration_s = parse_duration(tags.get("duration", "")) if has_timetable else 0.0
    road_class = arrays.ROAD_CLASSES.index(_CLASSES.get(kind, "other"))
    return WayRules(road_class, forward, backward, duration_s, kept, notes)


def read_node(tags: Tags, network_type: str) -> NodeRules:
    """Return the rules of a node."""
    control = _CONTROLS.get(tags.get("highway", ""), 0) | arrays.GATE * permissions.is_gate(tags)
    direction = tags.get("traffic_signals:direction", tags.get("direction", ""))
    facing = {"forward": 1, "backward": -1}.get(direction, 0)
    if "barrier" not in tags and ("crossing" in tags or tags.get("highway") == "crossing"):
        return NodeRules(control, facing, ())  # its access tags are for those who cross the road
    kept = tuple(sorted((key, tags[key]) for key in _BARRIER_KEYS if key in tags))
    bits, notes = _passage(kept, network_type)
    facing = 0 if (control | bits) & ~(arrays.SIGNALS | arrays.STOP | arrays.GIVE_WAY) else facing
    return NodeRules(control | bits, facing, kept if bits else (), notes)


def read_restriction(tags: Tags, network_type: str) -> tuple[list[tuple[str, TagSet]], set[str]]:
    """Return each sign of a relation, such as ``no_left_turn``, with whom it binds as access tags.

    So ``restriction=no_u_turn`` with ``except=psv`` gives ``vehicle=no`` and ``psv=yes``. Also
    return the notes on what could not be read.
    """
    hours, signed = legacy_condition(tags), {}
    for key, text in tags.items():
        if match := re.fullmatch(r"restriction(?::(?!conditional)(\w+))?(:conditional)?", key):
            mode = match[1] or tags.get("type", "").partition(":")[2] or "vehicle"
            if match[2] or hours:
                clauses = split_conditional(text) if match[2] else [(text, hours)]
                signed[f"{mode}:conditional"] = clauses[::-1]
            if not (match[2] or (hours and is_readable(hours))):
                signed[mode] = [(text, "")]

    modes = {key for vehicle in vehicles_of(network_type) for key in vehicle.profile.keys}
    excepted = modes.intersection(re.split(r"\s*[;,]\s*", tags.get("except", "").strip()))
    binding = [value for key in signed if key.split(":")[0] in modes for value, _ in signed[key]]
    found = []
    for sign in sorted(set(binding)):
        if sign.startswith(("no_", "only_")) and not sign.endswith("_on_red"):
            access = {key: _as_access(key, clauses, sign) for key, clauses in signed.items()}
            found.append((sign, tuple(sorted((access | dict.fromkeys(excepted, "yes")).items()))))
    notes = {note for _, access in found for note in _passage(access, network_type)[1]}
    return found, notes | {_UNREADABLE} if "" in binding else notes


def is_osm_class(kind: str) -> bool:
    """Return whether `kind` is a value of OSM's ``highway`` key that the rules know."""
    others = {"bridleway", "bus_guideway", "proposed", "construction", "abandoned", "razed"}
    return kind in others or any(kind in profile.roads for profile in PROFILES.values())


def _as_access(key: str, clauses: list[tuple[str, str]], sign: str) -> str:
    values = [("no" if value == sign else "yes" if value else "", when) for value, when in clauses]
    if key.endswith(":conditional"):
        return "; ".join(f"{value} @ ({when})" for value, when in values)
    return values[0][0]


def _access_tags(tags: Tags, network_type: str) -> TagSet:
    """Return the tags that bear on access. A speed that changes needs all that it depends on."""
    if any(key.startswith("maxspeed") and key.endswith((":conditional", ":wet")) for key in tags):
        return tuple(sorted(tags.items()))
    needless = "foot" if network_type == "drive" and "route" not in tags else ""
    return tuple(sorted(item for item in tags.items() if item[0] != needless and _bears(item[0])))


@lru_cache(maxsize=1024)
def _bears(key: str) -> bool:
    return not _NOT_FOR_ACCESS.fullmatch(key)


def _as_built(tags: Tags) -> Tags:
    """Return the tags that a road under construction will have."""
    if tags.get("highway") == "construction":
        return {**tags, "highway": tags.get("construction", "construction")}
    return tags


@lru_cache(maxsize=1 << 16)
def _directions(
    kept: TagSet, network_type: str, directed: bool
) -> tuple[tuple[int | None, ...], tuple[str, ...]]:
    """Return the access flags of each direction, or None where it is left out, and the notes."""
    tags, vehicles = dict(kept), vehicles_of(network_type)
    notes: tuple[str, ...] = ()
    is_kept = [
        any(way_permission(tags, side, vehicle, any_size=True).is_open for vehicle in vehicles)
        for side in SIDES
    ]
    if directed:
        is_kept = [True, False]
    elif not any(is_kept):
        if not _may_well_be_used(_as_built(tags), vehicles[0]):
            users = {"drive": "motor vehicles", "bike": "bikes", "walk": "walkers"}[network_type]
            return (None, None), (f"ways that are not roads for {users}",)
        both = tags.get("oneway") == "reversible" or network_type == "walk"
        is_kept = [both or not permissions.drawn_one_way(tags, side) for side in SIDES]
    if any(permissions.unknown_access(tags, vehicle) for vehicle in vehicles):
        notes += (_UNKNOWN_ACCESS,)
    if any(key.endswith(":conditional") for key in tags) and any(
        way_permission(tags, side, vehicle).unreadable
        or speed_limits(tags, side, vehicle).unreadable
        for side in SIDES
        for vehicle in vehicles
    ):
        notes += (_UNREADABLE,)
    flags = [
        _flags(tags, side, vehicles[0]) if is_kept[n] else None for n, side in enumerate(SIDES)
    ]
    return tuple(flags), notes


def _may_well_be_used(tags: Tags, vehicle: Vehicle) -> bool:
    """Return whether a closed way stays on the map, because traces do run along such ways."""
    is_line = way_kind(tags) not in {*FERRY_KPH, "parking"} and tags.get("area") not in YES
    return is_line and permissions.is_own_road(tags, vehicle)


def _flags(tags: Tags, side: str, vehicle: Vehicle) -> int:
    permission = way_permission(tags, side, vehicle)
    pushed = vehicle.kind == "bike" and permissions.must_push(tags, side, vehicle)
    return permission.is_open * (arrays.RESTRICTED * permission.is_local | arrays.PUSHED * pushed)


def _direction(tags: Tags, side: str, network_type: str, flags: int, *, one_way: bool) -> Direction:
    bits = {
        arrays.TOLL: network_type == "drive" and tags.get("toll:motorcar", tags.get("toll")) in YES,
        arrays.ROUNDABOUT: tags.get("junction") in {"roundabout", "circular"},
        arrays.TUNNEL: tags.get("tunnel", "no") not in NO,
        arrays.BRIDGE: tags.get("bridge", "no") not in NO,
    }
    lanes = parse_count(tags.get(f"lanes:{side}", ""))
    if not lanes and not permissions.drawn_one_way(tags, side):
        total = parse_count(tags.get("lanes", ""))
        lanes = total if one_way else (total + 1) // 2
    speed_kph = tagged_speed_kph(tags, side, network_type, pushed=flags & arrays.PUSHED > 0)
    return Direction(speed_kph, lanes, flags | sum(bit for bit, is_set in bits.items() if is_set))


@lru_cache(maxsize=1 << 12)
def _passage(kept: TagSet, network_type: str) -> tuple[int, tuple[str, ...]]:
    """Return the control bits and the notes that the access tags of a node give."""
    tags, vehicles = dict(kept), vehicles_of(network_type)
    found = [node_permission(tags, vehicle) for vehicle in vehicles]
    has_limit = any(key.startswith(_LIMIT_KEYS) or key.endswith(":conditional") for key in tags)
    has_limit |= "width" in tags and "barrier" in tags
    is_ruled = has_limit or any(each != FREE for each in found)
    notes = [_UNREADABLE] * any(each.unreadable for each in found)
    notes += [_UNKNOWN_ACCESS] * any(permissions.unknown_access(tags, each) for each in vehicles)
    return arrays.CHECKPOINT * is_ruled | arrays.BARRIER * (not found[0].is_open), tuple(notes)
