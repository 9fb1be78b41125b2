"""OSM's access hierarchy: whether, and when, tags let a vehicle use a way, a node or a turn.

The most specific key decides. At each key a conditional tag outranks the plain one, and a tag for
one direction outranks the tag for both.
"""

import math
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from itertools import product
from typing import NamedTuple

from geoengine.conditions.timed import Schedule, is_readable, resolve, split_conditional
from geoengine.network.rules.values import NO, YES, Tags, parse_count, parse_size
from geoengine.network.rules.vehicles import (
    CLOSED,
    FOOTWAYS,
    LOCAL,
    OPEN,
    STREETS,
    Vehicle,
    vehicles_of,
)

When = bool | Schedule  # True is always
LISTED = "listed"  # a key of our own: the line is known to be a road, whatever its class

_NEVER_WAYS = {"", "proposed", "construction", "abandoned", "razed", "disused", "planned"}
_NEVER_DRIVEN = {"steps", "elevator", "platform"}
_YARDS = {"driveway", "parking_aisle", "parking", "drive-through", "drive-thru"}
_CYCLE_LANES = {"track", "lane", "share_busway", "sharrow", "shared", "shared_lane"}
_CYCLEWAY_KEYS = ("cycleway", "cycleway:both", "cycleway:left", "cycleway:right")
_BUSWAY_KEYS = ("busway", "busway:both", "busway:left", "busway:right")
_LIMITS = {
    "height": ("maxheight",), "width": ("maxwidth",), "length": ("maxlength",),
    "weight": ("maxweight", "maxweightrating"), "axleload": ("maxaxleload",),
}  # fmt: skip
_CLEARANCES = {
    "height": ("maxheight:physical",), "width": ("maxwidth:physical", "width", "est_width"),
}  # fmt: skip
_SIZE_KEYS = ("max", "width", "est_width", "hazmat")
_HAZMAT_KEYS = ("hazmat", "hazmat:water", *(f"hazmat:{tunnel}" for tunnel in "BCDE"))
_GATES = {"gate", "lift_gate", "swing_gate", "sliding_gate"}
_OPEN_BARRIERS = _GATES | {
    "no", "cattle_grid", "border_control", "toll_booth", "sally_port", "entrance", "arch",
    "height_restrictor",
}  # fmt: skip
_WALLS = {"yes", "wall", "fence"}  # the only barriers that stop bikes and walkers
_ERRANDS = {"destination", "delivery", "customers"}  # as in maxweight:conditional=none @ delivery
_AND = re.compile(r"\s+and\s+", re.IGNORECASE)
_WALKER = Vehicle("walk")


class Permission(NamedTuple):
    """What tags allow one vehicle."""

    closed: tuple[When, ...] = ()  # it is closed while any of these is in force
    local: tuple[When, ...] = ()  # and closed to through traffic while any of these is
    unreadable: bool = False  # it has a condition that was not understood, and that never holds

    @property
    def is_open(self) -> bool:
        """Whether it may be used at some time."""
        return True not in self.closed

    @property
    def is_local(self) -> bool:
        """Whether it is never open to through traffic."""
        return True in self.local


FREE, _SHUT, _LOCAL_ONLY = Permission(), Permission(closed=(True,)), Permission(local=(True,))


def way_kind(tags: Tags) -> str:
    """Return what a way is: its ``highway`` value, or "ferry", "platform" and the like."""
    if (route := tags.get("route", "")) in {"ferry", "shuttle_train"}:
        return route
    if "highway" in tags:
        return tags["highway"]
    if "platform" in (tags.get("railway"), tags.get("public_transport")):
        return "platform"
    if tags.get("man_made") == "pier":
        return "pier"
    return "parking" if tags.get("amenity") == "parking" else ""


def way_permission(
    tags: Tags, side: str, vehicle: Vehicle, *, any_size: bool = False
) -> Permission:
    """Return what a way allows in one direction, "forward" or "backward"."""
    if _is_unusable(tags, vehicle):
        return _SHUT
    if vehicle.kind == "bike" and must_push(tags, side, vehicle):
        return _access(tags, side, _WALKER, OPEN)
    implied = OPEN if is_own_road(tags, vehicle) else CLOSED
    parts = [_access(tags, side, vehicle, implied), _one_way(tags, side, vehicle)]
    if vehicle.profile.network_type == "drive" and _bars_through_traffic(tags, side, vehicle):
        parts.append(_LOCAL_ONLY)
    return _joined(parts if any_size else [*parts, *_limits(tags, side, vehicle)])


def node_permission(tags: Tags, vehicle: Vehicle) -> Permission:
    """Return whether a vehicle may pass a node. An access tag outranks the kind of barrier."""
    implied = CLOSED if _blocks(tags, vehicle) else LOCAL if tags.get("locked") in YES else OPEN
    level_of = partial(_access_level, vehicle)
    access = _decide(tags, (*vehicle.profile.keys, "access"), "", level_of, implied, vehicle)
    return _joined([access, *_limits(tags, "", vehicle)])


def closed_to_all(tags: Tags, network_type: str) -> bool:
    """Return whether no vehicle of any size may ever pass a node or make a turn."""
    depends = any(key.startswith(_SIZE_KEYS) or key.endswith(":conditional") for key in tags)
    depends |= "hgv" in tags or "goods" in tags  # a van is not bound as a truck is
    vehicles = vehicles_of(network_type)
    return not (depends or any(node_permission(tags, each).is_open for each in vehicles))


def must_push(tags: Tags, side: str, bike: Vehicle) -> bool:
    """Return whether a bike may not be ridden along a way, but may be wheeled."""
    if (tags.get(f"bicycle:{side}") or tags.get("bicycle")) == "dismount":
        return True
    plain = {key: value for key, value in tags.items() if not key.endswith(":conditional")}
    if not _access(plain, side, bike, OPEN).is_open:
        return False
    rideable = _access(plain, side, bike, OPEN if is_own_road(tags, bike) else CLOSED).is_open
    if _one_way(plain, side, bike).is_open:
        if rideable:
            return False
    elif _is_implied_one_way(tags):
        return False
    implied = OPEN if rideable or is_own_road(tags, _WALKER) else CLOSED
    return _access(plain, side, _WALKER, implied).is_open


def is_own_road(tags: Tags, vehicle: Vehicle) -> bool:
    """Return whether a way is open to a vehicle when no access tag speaks of it."""
    kind = way_kind(tags)
    if LISTED in tags or (vehicle.kind == "bike" and cycle_lane(tags)):
        return True
    if vehicle.profile.network_type != "drive":
        return kind in vehicle.profile.roads and tags.get("motorroad") not in YES
    if kind == "ferry" and tags.get("highway") not in STREETS:
        return "foot" not in tags and tags.get("ferry") != "footway"  # else it is for passengers
    return kind in vehicle.profile.roads


def least_limit(tags: Tags, measure: str) -> float:
    """Return the lowest limit for all traffic on "height", "weight" or the like, or else NaN."""
    names = (*_LIMITS[measure], *_CLEARANCES.get(measure, ())[:1])
    return min(filter(None, (parse_size(tags.get(name, "")) for name in names)), default=math.nan)


def cycle_lane(tags: Tags) -> str:
    """Return the kind of cycle lane or track along a road, or ""."""
    values = (tags.get(key, "") for key in _CYCLEWAY_KEYS)
    return next((one for one in values if one in _CYCLE_LANES or one.startswith("opposite")), "")


def is_gate(tags: Tags) -> bool:
    """Return whether a node is a gate that a driver must stop to open."""
    return tags.get("barrier") in _GATES and tags.get("access") not in YES


def drawn_one_way(tags: Tags, side: str) -> bool:
    """Return whether a direction is against the flow of a way's general traffic."""
    return _one_way_level(side, "oneway", tags.get("oneway", "")) == CLOSED or (
        side == "backward" and "oneway" not in tags and _is_implied_one_way(tags)
    )


def unknown_access(tags: Tags, vehicle: Vehicle) -> bool:
    """Return whether an access tag that binds a vehicle has a value of no known meaning."""
    profile = vehicle.profile
    items = (item for key in (*profile.keys, "access") if key in tags for item in _items(tags[key]))
    return any(item not in profile.values and item not in profile.keys for item in items)


def clauses_for(tags: Tags, keys: Iterable[str], side: str) -> list[tuple[str, str, str | None]]:
    """Return (key, value, condition) for each tag, the most specific first. None is always."""
    found: list[tuple[str, str, str | None]] = []
    names = _tag_names(tuple(keys), side)
    for name in sorted(tags.keys() & names.keys(), key=names.__getitem__):
        key, text = names[name][1], tags[name]
        if name.endswith(":conditional"):
            found += [(key, value, condition) for value, condition in split_conditional(text)]
        else:
            found.append((key, text, None))
    return found


@cache
def _tag_names(keys: tuple[str, ...], side: str) -> dict[str, tuple[int, str]]:
    """Return the tags that speak for some keys, each with its precedence and its key."""
    sides = (f":{side}", "") if side else ("",)
    forms = product(keys, sides, (":conditional", ""))
    return {"".join(form): (precedence, form[0]) for precedence, form in enumerate(forms)}


def _decide(
    tags: Tags,
    keys: Iterable[str],
    side: str,
    level_of: Callable[[str, str], int | None],
    default: int,
    vehicle: Vehicle,
) -> Permission:
    """Apply one family of keys. `level_of` gives None for a tag that is not for the vehicle."""
    timed, unreadable = [], False
    for key, value, condition in clauses_for(tags, keys, side):
        if condition is not None and not value:
            unreadable = True
        elif (level := level_of(key, value)) is None:
            continue
        elif condition is None:
            default = level
            break
        else:
            timed.append((level, condition))
    if not (timed or unreadable):
        return (_SHUT, _LOCAL_ONLY, FREE)[default]

    clauses = [one for clause in timed if (one := _for_purpose(*clause, default, vehicle))]
    closed, local = (
        resolve(
            [(level <= most, when) for level, when in clauses], default <= most, vehicle.measures
        )
        for most in (CLOSED, LOCAL)
    )
    is_ever_local = LOCAL in (default, *(level for level, _ in clauses))
    return Permission(
        closed=(closed,) if closed else (),
        local=(local,) if local and is_ever_local else (),
        unreadable=unreadable or not all(is_readable(when) for _, when in clauses),
    )


def _for_purpose(
    level: int, condition: str, default: int, vehicle: Vehicle
) -> tuple[int, str] | None:
    """Settle the part of a condition that names who is meant. None is a clause for others."""
    rest, profile = [], vehicle.profile
    for part in _AND.split(condition):
        words = _items(part.strip("() @"))
        if not words or not words <= profile.values.keys() | set(profile.keys):
            rest.append(part)
        elif words.isdisjoint(profile.keys):
            level = min(level, LOCAL)
            if words.isdisjoint(_ERRANDS) or level <= default:
                return None
    return level, " AND ".join(rest) or "24/7"


def _joined(parts: list[Permission]) -> Permission:
    parts = [part for part in parts if part is not FREE]
    if len(parts) < 2:
        return parts[0] if parts else FREE
    closed, local, unreadable = zip(*parts, strict=True)
    return Permission(sum(closed, ()), sum(local, ()), any(unreadable))


@lru_cache(maxsize=4096)
def _items(value: str) -> frozenset[str]:
    return frozenset(item.strip() for item in re.split("[;,]", value.lower())) - {""}


def _access_level(vehicle: Vehicle, key: str, value: str) -> int | None:
    """Return what one access tag allows. In a list, the most permissive value counts."""
    profile = vehicle.profile
    is_own = {*profile.keys} - {*profile.also_barred_by}
    is_own |= {"official"} if key not in {"access", "motorcar"} else set()
    levels = [OPEN if item in is_own else profile.values.get(item, LOCAL) for item in _items(value)]
    level = max(levels, default=None)
    return None if level == OPEN and key in profile.also_barred_by else level


def _access(tags: Tags, side: str, vehicle: Vehicle, implied: int) -> Permission:
    """Return what a way's access tags allow, where with none it would be `implied`."""
    profile = vehicle.profile

    def level_of(key: str, value: str) -> int | None:
        level = _access_level(vehicle, key, value)
        if implied == OPEN or not level:
            return level
        items = _items(value)
        if level == LOCAL:
            is_let_in = profile.network_type != "drive" or not items.isdisjoint(profile.errands)
            return LOCAL if is_let_in and (key != "access" or "delivery" in items) else CLOSED
        is_for_others = key == "access" and way_kind(tags) in profile.not_by_access
        return None if is_for_others and items.isdisjoint(profile.keys) else level

    return _decide(tags, (*profile.keys, "access"), side, level_of, implied, vehicle)


def _is_unusable(tags: Tags, vehicle: Vehicle) -> bool:
    kind = way_kind(tags)
    if (kind in _NEVER_WAYS and LISTED not in tags) or tags.get("impassable") in YES:
        return True
    if tags.get("status") == "impassable":
        return True
    is_built = tags.get("construction", "no") in {"no", "widening", "minor"}
    if vehicle.profile.network_type != "drive":
        return not is_built and vehicle.kind == "bike"
    return (
        not is_built
        or (kind in _NEVER_DRIVEN and LISTED not in tags)
        or tags.get("area") in YES
        or tags.get("smoothness") == "impassable"
        or tags.get("service") == "emergency_access"
    )


def _bars_through_traffic(tags: Tags, side: str, vehicle: Vehicle) -> bool:
    """Return whether a road is part of a car park or a drive, or only for full cars."""
    lanes = tags.get(f"hov:lanes:{side}") or tags.get("hov:lanes", "")
    for_full_cars = tags.get("hov") == "designated" or set(lanes.split("|")) == {"designated"}
    return tags.get("service") in _YARDS or (for_full_cars and "psv" not in vehicle.profile.keys)


def _one_way(tags: Tags, side: str, vehicle: Vehicle) -> Permission:
    keys = [f"oneway:{key}" for key in vehicle.profile.keys]
    if vehicle.kind == "walk":
        against = tags.get("conveying") in {"forward", "backward"} - {side}
        implied = against and way_kind(tags) in FOOTWAYS and tags.get("oneway") not in NO
    elif _has_contraflow(tags, vehicle):
        implied = False
    else:
        keys.append("oneway")
        implied = side == "backward" and _is_implied_one_way(tags)
    return _decide(
        tags, keys, "", partial(_one_way_level, side), CLOSED if implied else OPEN, vehicle
    )


def _one_way_level(side: str, _key: str, value: str) -> int | None:
    if value in YES or value in {"-1", "reverse"}:
        return OPEN if (value in YES) == (side == "forward") else CLOSED
    return CLOSED if value == "reversible" else OPEN if value in NO else None


def _is_implied_one_way(tags: Tags) -> bool:
    return tags.get("highway") == "motorway" or tags.get("junction") in {"roundabout", "circular"}


def _has_contraflow(tags: Tags, vehicle: Vehicle) -> bool:
    """Return whether a one-way street has a lane that takes this vehicle the other way."""
    if vehicle.kind in {"car", "truck"}:
        return False
    against = "forward" if tags.get("oneway") == "-1" else "backward"
    own = {"bike": ["bicycle"], "bus": ["bus", "psv"], "taxi": ["taxi", "psv"]}[vehicle.kind]
    lanes = {"bike": _CYCLEWAY_KEYS, "bus": _BUSWAY_KEYS, "taxi": ()}[vehicle.kind]
    return (
        any(tags.get(key, "").startswith("opposite") for key in (*own, *lanes))
        or any(tags.get(f"{key}:oneway") in {"-1", "no"} for key in lanes)
        or any(tags.get(f"{key}:{against}") in {"yes", "designated"} for key in own)
        or any(parse_count(tags.get(f"lanes:{key}:{against}", "")) for key in own)
    )


def _limits(tags: Tags, side: str, vehicle: Vehicle) -> list[Permission]:
    """Return what limits of size, weight and load allow."""
    if not any(key.startswith(_SIZE_KEYS) for key in tags):
        return []
    found, modes = [], [f":{key}" for key in vehicle.profile.keys]
    for measure, names in _LIMITS.items():
        fits = partial(_limit_level, vehicle.measures[measure])
        for name in names:
            keys = [name + mode for mode in (*modes, "")]
            found.append(_decide(tags, keys, side, fits, OPEN, vehicle))
    for measure, names in _CLEARANCES.items():
        room = next(filter(None, (parse_size(tags.get(name, "")) for name in names)), None)
        found += [_SHUT] if room and room <= vehicle.measures[measure] else []
    level_of = partial(_access_level, vehicle)
    hazmat_keys = _HAZMAT_KEYS if vehicle.hazmat else ()
    return found + [_decide(tags, [key], side, level_of, OPEN, vehicle) for key in hazmat_keys]


def _limit_level(size: float, _key: str, value: str) -> int:
    return CLOSED if 0 < parse_size(value) < size else OPEN


def _blocks(tags: Tags, vehicle: Vehicle) -> bool:
    barrier = tags.get("barrier", "no")
    if tags.get("sensory") in {"audible", "audio"}:
        return False
    if vehicle.profile.network_type != "drive":
        return barrier in _WALLS
    if barrier == "kerb":
        return tags.get("kerb") not in {"lowered", "flush"} and tags.get("highway") != "crossing"
    if barrier in {"bus_trap", "sump_buster"}:
        return vehicle.kind != "bus"
    return barrier not in _OPEN_BARRIERS and tags.get("bollard") != "rising"
