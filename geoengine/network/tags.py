"""What OpenStreetMap tags mean for a private car. docs/networks.md states the rules.

Conditional tags (``*:conditional``) are never evaluated: the unconditional tags hold at all times.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from geoengine.network import arrays

Tags = Mapping[str, str]

# Only keys that start like this bear on `read_way`.
WAY_KEYS = (
    "access", "area", "bridge", "construction", "duration", "highway", "hov", "impassable",
    "junction", "lanes", "maxheight", "maxlength", "maxspeed", "maxweight", "maxwidth", "motor",
    "oneway", "route", "service", "smoothness", "source:maxspeed", "status", "surface", "toll",
    "tracktype", "tunnel", "vehicle",
)  # fmt: skip
ACCESS_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")

# Speeds in km/h. The figures follow OSRM's car profile.
_CLASS_KPH = {
    "motorway": 90, "motorway_link": 45, "trunk": 85, "trunk_link": 40, "primary": 65,
    "primary_link": 30, "secondary": 55, "secondary_link": 25, "tertiary": 40, "tertiary_link": 20,
    "unclassified": 25, "residential": 25, "service": 15, "living_street": 10,
}  # fmt: skip
_FERRY_KPH = {"ferry": 5, "shuttle_train": 10}
_OTHER_KPH, _UNKNOWN_KPH, _YARD_KPH, _MOVABLE_BRIDGE_KPH = 10, 30, 10, 5
_SHARE_OF_LIMIT = 0.8
_ZONE_KPH = {"urban": 50, "rural": 90, "trunk": 110, "motorway": 130, "living_street": 10}
_NATIONAL_KPH = {
    "at:rural": 100, "at:trunk": 100, "be:motorway": 120, "be-vlg:rural": 70, "by:urban": 60,
    "ch:rural": 80, "ch:trunk": 100, "ch:motorway": 120, "de:rural": 100, "de:motorway": 140,
    "dk:rural": 80, "es:motorway": 120, "fi:rural": 80, "fr:rural": 80, "gb:nsl_single": 97,
    "gb:nsl_dual": 113, "gb:nsl_restricted": 48, "gb:motorway": 113, "nl:rural": 80,
    "nl:trunk": 100, "no:rural": 80, "pl:motorway": 140, "pt:motorway": 120, "pt:trunk": 100,
    "ru:urban": 60, "ru:motorway": 110, "ru:living_street": 20,
}  # fmt: skip
_NO_LIMIT_KPH, _HIGHEST_LIMIT_KPH = 140, 200
_UNIT_KPH = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "mph": 1.609344, "knots": 1.852}
_SURFACE_KPH = {
    "surface": {
        "paving_stones": 60, "gravel": 40, "unpaved": 40, "ground": 40, "dirt": 40, "grass": 40,
        "sett": 40, "cobblestone": 30, "unhewn_cobblestone": 30, "sand": 20, "earth": 20, "mud": 10,
    },
    "tracktype": {"grade1": 60, "grade2": 40, "grade3": 30, "grade4": 25, "grade5": 20},
    "smoothness": {"bad": 40, "very_bad": 20, "horrible": 10, "very_horrible": 5},
}  # fmt: skip

_OPEN, _LIMITED, _CLOSED = 2, 1, 0
_ACCESS = {
    **dict.fromkeys(
        ["private", "destination", "delivery", "customers", "permit", "residents", "unknown"],
        _LIMITED,
    ),
    **dict.fromkeys(
        ["no", "agricultural", "forestry", "emergency", "emergency_vehicle", "psv", "bus",
         "minibus", "taxi", "share_taxi", "foot", "restricted", "military", "official"],
        _CLOSED,
    ),
}  # fmt: skip
_NEVER_ROADS = {"steps", "proposed", "construction", "abandoned", "razed", "elevator", "platform"}
_NOT_FOR_CARS = {
    "footway", "pedestrian", "path", "cycleway", "bridleway", "corridor", "busway", "bus_guideway",
}  # fmt: skip
_YARDS = {"alley", "driveway", "parking_aisle", "drive-through"}
_CAR_SIZE = {"maxheight": 2.0, "maxwidth": 1.9, "maxlength": 4.8, "maxweight": 2.0}  # m, tonnes
_SIZE_UNITS = {"": 1.0, "m": 1.0, "t": 1.0, "kg": 0.001, "st": 0.907, "lbs": 0.000454, "ft": 0.3048}
_PASSABLE_BARRIERS = {
    "no", "cattle_grid", "border_control", "toll_booth", "sally_port", "entrance", "arch",
    "height_restrictor",
}  # fmt: skip
_CONTROLS = {"traffic_signals": arrays.SIGNALS, "stop": arrays.STOP, "give_way": arrays.GIVE_WAY}
_QUANTITY = re.compile(r"(\d+(?:[.,]\d+)?)\s*([a-z/]*)", re.ASCII)
_YES, _NO = {"yes", "true", "1"}, {"no", "false", "0"}


class Direction(NamedTuple):
    """How one direction of a way is driven. A speed of 0 means that it is closed."""

    speed_kph: float
    lanes: int
    flags: int


class WayRules(NamedTuple):
    """What a way's tags say. `note` is why it is left out, or what could not be read."""

    road_class: int
    forward: Direction
    backward: Direction
    duration_s: float  # of the whole way, for ferries; 0 where not given
    note: str


_SHUT = Direction(0.0, 0, 0)


def read_way(tags: Tags) -> WayRules:
    """Return the rules of an OSM way. Never raises, whatever the values."""
    kind = _kind(tags)
    if reason := _why_not_a_road(kind, tags):
        return WayRules(0, _SHUT, _SHUT, 0.0, reason)
    return read_road(kind, tags)


def read_road(kind: str, tags: Tags) -> WayRules:
    """Return the rules of a line that is known to be a road, of any `kind` or of none ("")."""
    forward, backward = _open_directions(kind, tags)
    one_way = forward != backward
    sides = [
        _direction(kind, tags, side, one_way=one_way) if is_open else _SHUT
        for side, is_open in [("forward", forward), ("backward", backward)]
    ]
    note = ""
    if not any(side.speed_kph for side in sides):
        note = "ways closed to cars"
    elif "maxspeed" in tags and parse_maxspeed(tags["maxspeed"], kind) is None:
        note = "maxspeed values not understood (class speed used)"
    elif any(key.endswith(":conditional") for key in tags):
        note = "conditional tags on ways (not evaluated)"
    name = kind if kind in _CLASS_KPH else "ferry" if kind in _FERRY_KPH else "other"
    timed = kind in _FERRY_KPH or tags.get("bridge") == "movable"
    duration_s = _parse_duration(tags.get("duration", "")) if timed else 0.0
    road_class = arrays.ROAD_CLASSES.index(name if kind else "unknown")
    return WayRules(road_class, sides[0], sides[1], duration_s, note)


def read_node(tags: Tags) -> tuple[int, int]:
    """Return a node's control bits, and the direction they face: 1 forward, -1 back, 0 both."""
    control = _CONTROLS.get(tags.get("highway", ""), 0)
    barrier = tags.get("barrier", "no")
    is_gate = barrier in {"gate", "lift_gate"}
    access = _access(tags, "")
    blocked = not is_gate and _blocks(barrier, tags) if access is None else access == _CLOSED
    if blocked or _too_small(tags):
        return arrays.BARRIER, 0
    if is_gate:
        return control | arrays.GATE, 0
    facing = tags.get("traffic_signals:direction", tags.get("direction", ""))
    return control, {"forward": 1, "backward": -1}.get(facing, 0)


def read_restriction(tags: Tags) -> str | None:
    """Return the restriction that binds a car, such as ``no_left_turn``, or None."""
    excepted = {value.strip() for value in tags.get("except", "").split(";")}
    keys = [f"restriction:{mode}" for mode in ACCESS_KEYS[:3]] + ["restriction"]
    value = next((tags[key] for key in keys if key in tags), "")
    if excepted.intersection(ACCESS_KEYS) or value.endswith("_on_red"):
        return None
    return value if value.startswith(("no_", "only_")) else None


def is_osm_class(kind: str) -> bool:
    """Return whether `kind` is a value of OSM's ``highway`` key that the rules know."""
    return kind in _CLASS_KPH or kind in _NOT_FOR_CARS | _NEVER_ROADS | {"track", "ferry"}


def parse_maxspeed(value: str, kind: str = "") -> float | None:
    """Return a limit in km/h, or None where it is unreadable. Of several, the first counts.

    ``none`` is believed on motorways and trunk roads only.
    """
    text = re.split("[;|]", value.strip(" ;|").lower())[0].strip()
    if text == "none":
        return _NO_LIMIT_KPH if kind in {"motorway", "trunk"} else None
    if (match := _QUANTITY.fullmatch(text)) and match[2] in _UNIT_KPH:
        limit = float(match[1].replace(",", ".")) * _UNIT_KPH[match[2]]
        return limit if 0 < limit <= _HIGHEST_LIMIT_KPH else None
    if match := re.fullmatch(r"([a-z]{2}):zone:?([1-9]\d)", text, re.ASCII):
        return int(match[2]) * (_UNIT_KPH["mph"] if match[1] in {"gb", "uk"} else 1)
    return _NATIONAL_KPH.get(text) or _ZONE_KPH.get(text.partition(":")[2])


def _kind(tags: Tags) -> str:
    route = tags.get("route", "")
    return route if route in _FERRY_KPH else tags.get("highway", "")


def _why_not_a_road(kind: str, tags: Tags) -> str:
    if kind not in _CLASS_KPH:
        # `access=yes` on a footpath invites walkers, not cars.
        keys = ACCESS_KEYS[:3] if kind in _NOT_FOR_CARS else ACCESS_KEYS
        if not kind or kind in _NEVER_ROADS or not any(key in tags for key in keys):
            return "ways that are not roads for cars"
    unusable = (
        tags.get("area") == "yes"
        or tags.get("construction", "no") not in {"no", "widening", "minor"}
        or tags.get("impassable") == "yes"
        or "impassable" in (tags.get("status"), tags.get("smoothness"))
        or tags.get("oneway") == "reversible"
        or tags.get("service") == "emergency_access"
        or _too_small(tags)
    )
    return "ways closed to cars" if unusable else ""


def _open_directions(kind: str, tags: Tags) -> tuple[bool, bool]:
    keys = [f"oneway:{mode}" for mode in ACCESS_KEYS[:3]] + ["oneway"]
    value = next((tags[key] for key in keys if key in tags), "")
    if value in {"-1", "reverse"}:
        return False, True
    implied = kind == "motorway" or tags.get("junction") in {"roundabout", "circular"}
    return True, not (value in _YES or (implied and value not in _NO))


def _access(tags: Tags, side: str) -> int | None:
    """Return the verdict of the most specific access key; in a list, the most permissive wins."""
    for key in ACCESS_KEYS:
        if value := tags.get(f"{key}:{side}") or tags.get(key):
            return max(_ACCESS.get(item.strip(), _OPEN) for item in value.strip("; ").split(";"))
    return None


def _direction(kind: str, tags: Tags, side: str, *, one_way: bool) -> Direction:
    access = _access(tags, side)
    if access == _CLOSED:
        return _SHUT
    bits = {
        arrays.RESTRICTED: access == _LIMITED or tags.get("hov") == "designated",
        arrays.TOLL: tags.get("toll:motorcar", tags.get("toll")) in _YES,
        arrays.ROUNDABOUT: tags.get("junction") in {"roundabout", "circular"},
        arrays.TUNNEL: tags.get("tunnel", "no") not in _NO,
        arrays.BRIDGE: tags.get("bridge", "no") not in _NO,
    }
    lanes = _count(tags.get(f"lanes:{side}", ""))
    if not lanes:
        total = _count(tags.get("lanes", ""))
        lanes = total if one_way else (total + 1) // 2
    flags = sum(bit for bit, is_set in bits.items() if is_set)
    return Direction(_speed_kph(kind, tags, side), lanes, flags)


def _speed_kph(kind: str, tags: Tags, side: str) -> float:
    if kind in _FERRY_KPH:
        return _FERRY_KPH[kind]
    speed: float = _CLASS_KPH.get(kind, _OTHER_KPH if kind else _UNKNOWN_KPH)
    for key in ("maxspeed:advisory", "maxspeed", "source:maxspeed", "maxspeed:type"):
        value = tags.get(f"{key}:{side}") or tags.get(key)
        if value and (limit := parse_maxspeed(value, kind)):
            speed = _SHARE_OF_LIMIT * limit
            break
    caps = [table.get(tags.get(key, ""), speed) for key, table in _SURFACE_KPH.items()]
    if tags.get("service") in _YARDS:
        caps.append(_YARD_KPH)
    if tags.get("bridge") == "movable":
        caps.append(_MOVABLE_BRIDGE_KPH)
    return min(speed, *caps)


def _blocks(barrier: str, tags: Tags) -> bool:
    if barrier == "kerb":
        return tags.get("kerb") not in {"lowered", "flush"} and tags.get("highway") != "crossing"
    return not (
        barrier in _PASSABLE_BARRIERS
        or tags.get("bollard") == "rising"
        or tags.get("sensory") in {"audible", "audio"}
    )


def _too_small(tags: Tags) -> bool:
    return any(0 < _parse_size(tags[key]) < size for key, size in _CAR_SIZE.items() if key in tags)


def _parse_size(value: str) -> float:
    """Return metres or tonnes, or 0 where the value is unreadable."""
    if match := re.fullmatch(r"(\d{1,3})'\s*(?:(\d{1,2})\")?", value.strip(), re.ASCII):
        return int(match[1]) * 0.3048 + int(match[2] or 0) * 0.0254
    match = _QUANTITY.fullmatch(value.strip().lower())
    return float(match[1].replace(",", ".")) * _SIZE_UNITS.get(match[2], 0.0) if match else 0.0


def _parse_duration(value: str) -> float:
    """Return the seconds in ``mm``, ``hh:mm``, ``hh:mm:ss`` or ``PT1H30M``, or else 0."""
    clock = r"(?:(\d{1,3}):)?(\d{1,4})(?::(\d\d))?"
    iso = r"PT(?:(\d{1,3})H)?(?:(\d{1,4})M)?(?:(\d{1,5})S)?"
    match = re.fullmatch(iso if value.startswith("P") else clock, value.strip(), re.ASCII)
    hours, minutes, seconds = (int(part or 0) for part in match.groups()) if match else (0, 0, 0)
    return float(3600 * hours + 60 * minutes + seconds)


def _count(value: str) -> int:
    match = re.match(r"\d{1,2}", value, re.ASCII)
    return int(match[0]) if match else 0
