"""Tagged speeds: how fast each type of network's traffic goes on a way, in km/h."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from geoengine.conditions.timed import Schedule, is_readable, resolve
from geoengine.network.rules.permissions import clauses_for, cycle_lane, way_kind
from geoengine.network.rules.values import Tags, parse_maxspeed
from geoengine.network.rules.vehicles import Vehicle

# Driving. The figures follow OSRM's car profile.
_DRIVE_KPH = {
    "motorway": 90, "motorway_link": 45, "trunk": 85, "trunk_link": 40, "primary": 65,
    "primary_link": 30, "secondary": 55, "secondary_link": 25, "tertiary": 40, "tertiary_link": 20,
    "unclassified": 25, "residential": 25, "service": 15, "living_street": 10, "busway": 30,
    "winter_road": 20, "ice_road": 15, "": 30,
}  # fmt: skip
_DRIVE_CAPS = {
    "surface": {
        "cement": 80, "compacted": 80, "fine_gravel": 80, "paving_stones": 60, "metal": 60,
        "bricks": 60, "gravel": 40, "unpaved": 40, "ground": 40, "dirt": 40, "grass": 40,
        "sett": 40, "wood": 40, "grass_paver": 40, "pebblestone": 40, "cobblestone": 30,
        "unhewn_cobblestone": 30, "clay": 30, "snow": 30, "sand": 20, "earth": 20, "ice": 20,
        "mud": 10,
    },
    "tracktype": {"grade1": 60, "grade2": 40, "grade3": 30, "grade4": 25, "grade5": 20},
    "smoothness": {"bad": 40, "very_bad": 20, "horrible": 10, "very_horrible": 5},
    "service": {"alley": 10, "driveway": 10, "parking_aisle": 10, "drive-through": 10},
    "bridge": {"movable": 5},
}  # fmt: skip
_OTHER_KPH, _SHARE_OF_LIMIT = 10, 0.8

# Cycling and walking. Busy roads count as slower, which is what makes routes like quiet ways.
_BIKE_KPH = {
    "cycleway": 16, "path": 14, "track": 13, "footway": 12, "pedestrian": 10, "parking": 10,
    "steps": 2, "tertiary": 14, "secondary": 13, "primary": 11.5, "trunk": 10, "motorway": 10,
}  # fmt: skip
_BIKE_CAPS = {
    "surface": {
        "paving_stones": 14, "compacted": 13, "fine_gravel": 12, "wood": 12, "metal": 12,
        "sett": 10, "cobblestone:flattened": 10, "ground": 10, "unpaved": 9, "gravel": 8, "dirt": 8,
        "earth": 8, "cobblestone": 7, "unhewn_cobblestone": 7, "pebblestone": 6, "grass": 6,
        "grass_paver": 6, "laterite": 6, "mud": 4, "sand": 4, "woodchips": 4,
    },
    "tracktype": {"grade3": 10, "grade4": 8, "grade5": 6},
    "smoothness": {"bad": 10, "very_bad": 7, "horrible": 4, "very_horrible": 4, "impassable": 2},
}  # fmt: skip
_WALK_KPH = {
    "steps": 3, "tertiary": 4.8, "secondary": 4.6, "primary": 4.4, "trunk": 4, "motorway": 4,
}  # fmt: skip
_WALK_CAPS = {"surface": {"gravel": 4.5, "pebblestone": 4, "sand": 3, "mud": 3}}
_RIDING_KPH, _WALKING_KPH, _PUSHING_KPH = 15, 5, 4
_CALM_LIMIT_KPH = 30  # a main road with this limit is as quiet as a side street

FERRY_KPH = {"ferry": 5, "shuttle_train": 10}


class TimedLimit(NamedTuple):
    """A speed limit that holds at times, and the tagged speed under it."""

    schedule: Schedule
    limit_kph: float
    speed_kph: float


class PostedLimits(NamedTuple):
    """The limits that bind one vehicle along a way, beyond the one for all traffic."""

    own_kph: float = math.inf
    timed: tuple[TimedLimit, ...] = ()  # the first in force decides
    unreadable: bool = False


def tagged_speed_kph(tags: Tags, side: str, network_type: str, *, pushed: bool = False) -> float:
    """Return the usual speed along one direction of a way."""
    kind = way_kind(tags)
    if kind in FERRY_KPH:
        return FERRY_KPH[kind]
    limit = _limit_kph(tags, side)
    if network_type == "drive":
        usual = _SHARE_OF_LIMIT * limit if limit else _DRIVE_KPH.get(kind, _OTHER_KPH)
        return _capped(usual, tags, _DRIVE_CAPS)
    kind = kind.removesuffix("_link")
    if network_type == "walk":
        return _capped(_WALK_KPH.get(kind, _WALKING_KPH), tags, _WALK_CAPS)
    usual = _BIKE_KPH.get(kind, _RIDING_KPH)
    if lane := cycle_lane(tags):
        usual = max(usual, _BIKE_KPH["cycleway"] if lane.endswith("track") else _RIDING_KPH)
    elif tags.get("bicycle") == "designated" and kind != "steps":
        usual = _BIKE_KPH["cycleway"]
    elif limit and limit <= _CALM_LIMIT_KPH and kind in {"primary", "secondary", "tertiary"}:
        usual = _RIDING_KPH
    return _capped(min(usual, limit or usual, _PUSHING_KPH if pushed else usual), tags, _BIKE_CAPS)


def speed_limits(tags: Tags, side: str, vehicle: Vehicle) -> PostedLimits:
    """Return the limits for a kind of vehicle, and those by weight, hours and weather."""
    if not any(key.startswith("maxspeed:") for key in tags):
        return PostedLimits()
    keys = [f"maxspeed:{key}" for key in vehicle.profile.keys]
    is_motor = vehicle.profile.network_type == "drive"
    clauses = clauses_for(tags, [*keys, "maxspeed"] if is_motor else keys, side)
    clauses += [("", tags["maxspeed:wet"], "wet")] if is_motor and "maxspeed:wet" in tags else []
    own_kph, timed, unreadable = math.inf, [], False
    for key, value, condition in clauses:
        limit = parse_maxspeed(value, way_kind(tags))
        if condition is None:
            own_kph = min(own_kph, limit) if limit and key in keys else own_kph
        elif not (is_readable(condition) and (limit or value == "none")):
            unreadable = True
        elif limit and (when := resolve([(True, condition)], False, vehicle.measures)):
            if isinstance(when, Schedule):
                under = {**tags, f"maxspeed:advisory:{side}": value}
                speed_kph = tagged_speed_kph(under, side, vehicle.profile.network_type)
                timed.append(TimedLimit(when, limit, speed_kph))
            else:
                own_kph = min(own_kph, limit)
    return PostedLimits(own_kph, tuple(timed), unreadable)


def _limit_kph(tags: Tags, side: str) -> float | None:
    """Return the advised speed, or else the limit, of one direction of a way."""
    for key in ("maxspeed:advisory", "maxspeed", "source:maxspeed", "maxspeed:type"):
        value = tags.get(f"{key}:{side}") or tags.get(key)
        if value and (limit := parse_maxspeed(value, way_kind(tags))):
            return limit
    return None


def _capped(speed_kph: float, tags: Tags, caps: Mapping[str, Mapping[str, float]]) -> float:
    return min(speed_kph, *(table.get(tags.get(key, ""), speed_kph) for key, table in caps.items()))
