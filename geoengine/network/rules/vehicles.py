"""Vehicle profiles: each kind's access keys, roads and size, as one table."""

import dataclasses
from collections.abc import Mapping
from functools import cache, cached_property
from numbers import Real
from typing import Literal, NamedTuple, get_args

from geoengine.errors import InputError

NetworkType = Literal["drive", "bike", "walk"]

# How far a vehicle may use a road. LOCAL is to start or end a trip there, never to pass through.
CLOSED, LOCAL, OPEN = 0, 1, 2

HIGHWAYS = frozenset({"motorway", "motorway_link", "trunk", "trunk_link"})
STREETS = frozenset({
    "primary", "primary_link", "secondary", "secondary_link", "tertiary", "tertiary_link",
    "unclassified", "residential", "living_street", "service",
})  # fmt: skip
FOOTWAYS = frozenset({"footway", "pedestrian", "steps", "corridor", "elevator", "platform", "pier"})
_PATHS = FOOTWAYS | {"path", "cycleway", "bridleway", "busway", "bus_guideway"}
_MOTOR_ROADS = HIGHWAYS | STREETS | {"winter_road", "ice_road", "ferry", "shuttle_train"}
_SHARED_WAYS = STREETS | {"track", "path", "parking", "ferry"}

# What the values of an access tag allow. One of a vehicle's own keys, as in access=psv, is OPEN to
# it. Any value that is not listed is LOCAL, and is counted.
_ANY_VALUES = {
    **dict.fromkeys(["yes", "true", "permissive", "designated", "public"], OPEN),
    **dict.fromkeys(
        ["customers", "customer", "permit", "permit_holder", "license", "licence", "residents",
         "resident", "residential", "employees", "staff", "students", "members", "visitors",
         "guests", "discouraged"],
        LOCAL,
    ),
    **dict.fromkeys(["no", "agricultural", "forestry", "military", "use_sidepath"], CLOSED),
}  # fmt: skip
_MODES = [
    "psv", "bus", "minibus", "taxi", "share_taxi", "hgv", "goods", "foot", "bicycle", "horse",
    "moped", "motorcycle", "emergency", "emergency_access", "emergency_vehicle", "disabled",
]  # fmt: skip
_MOTOR_VALUES = {
    **_ANY_VALUES,
    **dict.fromkeys(["hov", "opposite", "opposite_lane"], OPEN),
    **dict.fromkeys(["private", "destination", "delivery", "unknown"], LOCAL),
    **dict.fromkeys([*_MODES, "restricted", "official"], CLOSED),
}
_ACTIVE_VALUES = {
    **_ANY_VALUES,
    **dict.fromkeys(["destination", "unknown", "official", "dismount", "opposite"], OPEN),
    **dict.fromkeys([*_MODES, "restricted"], LOCAL),
    **dict.fromkeys(["private", "delivery"], CLOSED),
}


class VehicleProfile(NamedTuple):
    """The rules of one kind of vehicle."""

    network_type: NetworkType
    keys: tuple[str, ...]  # the access keys that name it, most specific first
    roads: frozenset[str]  # the kinds of way that are open to it unless tagged otherwise
    values: Mapping[str, int] = _MOTOR_VALUES
    not_by_access: frozenset[str] = _PATHS  # ways that a plain access=yes does not open to it
    also_barred_by: tuple[str, ...] = ()  # keys that can close a road to it, but not open one
    errands: tuple[str, ...] = ()  # values that let it into ways other than its `roads`


PROFILES = {
    "car": VehicleProfile("drive", ("motorcar", "motor_vehicle", "vehicle"), _MOTOR_ROADS),
    "taxi": VehicleProfile(
        "drive",
        ("taxi", "psv", "motorcar", "motor_vehicle", "vehicle"),
        _MOTOR_ROADS,
        errands=("destination",),
    ),
    "bus": VehicleProfile(
        "drive",
        ("bus", "psv", "motorcar", "motor_vehicle", "vehicle"),
        _MOTOR_ROADS | {"busway"},
        also_barred_by=("motorcar",),
    ),
    "truck": VehicleProfile(
        "drive",
        ("hgv", "goods", "motorcar", "motor_vehicle", "vehicle"),
        _MOTOR_ROADS,
        also_barred_by=("goods", "motorcar"),
        errands=("destination", "delivery"),
    ),
    "bike": VehicleProfile(
        "bike",
        ("bicycle", "vehicle"),
        _SHARED_WAYS | {"cycleway"},
        _ACTIVE_VALUES,
        not_by_access=FOOTWAYS | {"motorway", "motorway_link"},
    ),
    "walk": VehicleProfile(
        "walk",
        ("foot",),
        _SHARED_WAYS | FOOTWAYS,
        _ACTIVE_VALUES,
        not_by_access=frozenset({"motorway", "motorway_link"}),
    ),
}

_MEASURES = ("height_m", "width_m", "length_m", "weight_t", "top_speed_kph")
_DEFAULTS = {
    "car":   (2.0, 1.9,   4.8,  2.0, None),
    "taxi":  (2.0, 1.9,   4.8,  2.0, None),
    "bus":   (3.3, 2.55, 12.0, 18.0, 100.0),
    "truck": (4.0, 2.55, 12.0, 18.0, 90.0),
}  # fmt: skip
_LARGEST = {
    "height_m": 10, "width_m": 10, "length_m": 100, "weight_t": 500, "axle_load_t": 50,
    "top_speed_kph": 300,
}  # fmt: skip
_LIGHT_TRUCK_T = 3.5  # up to this weight, signs for heavy goods vehicles do not apply
_REAR_AXLE_SHARE, _HEAVIEST_AXLE_T = 0.65, 11.5


@dataclasses.dataclass(frozen=True)
class Vehicle:
    """A kind of vehicle with its size and load. What is not given is typical of the kind.

    Parameters
    ----------
    kind
        "car", "taxi", "bus" or "truck"; on their own networks, "bike" or "walk".
    height_m, width_m, length_m, weight_t, axle_load_t
        Roads with a lower limit are closed to it. A truck of 3.5 t or less is a van, which signs
        for heavy goods vehicles do not bind.
    hazmat
        Whether it carries a hazardous load.
    top_speed_kph
        It never goes faster, whatever the road or the model.
    """

    kind: str = "car"
    _: dataclasses.KW_ONLY
    height_m: float | None = None
    width_m: float | None = None
    length_m: float | None = None
    weight_t: float | None = None
    axle_load_t: float | None = None
    hazmat: bool = False
    top_speed_kph: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kind, str) or self.kind not in PROFILES:
            raise InputError(f"vehicle: expected {_listed(PROFILES)}, not {self.kind!r:.60}")
        if self.hazmat not in (True, False):
            raise InputError(f"hazmat: expected True or False, not {self.hazmat!r:.60}")
        settled: dict[str, float | None] = dict(
            zip(_MEASURES, _DEFAULTS.get(self.kind, ()), strict=False)
        )
        for name, most in _LARGEST.items():
            if (value := getattr(self, name)) is None:
                continue
            if isinstance(value, bool) or not (
                isinstance(value, Real) and 0 < float(value) <= most
            ):
                raise InputError(f"{name}: must be above 0 and at most {most}, not {value!r:.60}")
            settled[name] = float(value)
        if weight_t := settled.get("weight_t"):
            settled.setdefault("axle_load_t", min(_REAR_AXLE_SHARE * weight_t, _HEAVIEST_AXLE_T))
        for name, value in (settled | {"hazmat": bool(self.hazmat)}).items():
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, given: "Vehicle | str") -> "Vehicle":
        """Return a vehicle as it is, or from text such as "truck,weight_t=7.5,hazmat=yes"."""
        if isinstance(given, Vehicle):
            return given
        if not isinstance(given, str):
            raise InputError(f"vehicle: expected a name or a Vehicle, not {given!r:.60}")
        kind, *settings = (part.strip() for part in given.lower().split(","))
        numbers, hazmat = {}, False
        for setting in settings:
            name, _, value = (part.strip() for part in setting.partition("="))
            if name == "hazmat" and value in {"", "yes", "true", "no", "false"}:
                hazmat = value not in {"no", "false"}
            elif name in _LARGEST and value.replace(".", "", 1).isdecimal():
                numbers[name] = float(value)
            else:
                raise InputError(
                    f"vehicle: cannot read {setting!r:.60}; give hazmat=yes, or a number for "
                    f"{_listed(_LARGEST)}, as in truck,weight_t=7.5"
                )
        return cls(kind, hazmat=hazmat, **numbers)

    @cached_property
    def profile(self) -> VehicleProfile:
        """The rules of its kind."""
        profile = PROFILES[self.kind]
        if self.kind == "truck" and (self.weight_t or 0) <= _LIGHT_TRUCK_T:
            return profile._replace(keys=profile.keys[1:], also_barred_by=())
        return profile

    @cached_property
    def measures(self) -> dict[str, float]:
        """Its size and load, under the names that OSM's limits and conditions use."""
        sizes = (self.height_m, self.width_m, self.length_m, self.weight_t, self.axle_load_t)
        names = ("height", "width", "length", "weight", "axleload")
        known = {name: size or 0.0 for name, size in zip(names, sizes, strict=True)}
        return known | {"hazmat": float(self.hazmat)}

    def __str__(self) -> str:
        usual = Vehicle(self.kind)
        derived = Vehicle(self.kind, weight_t=self.weight_t).axle_load_t == self.axle_load_t
        changed = [
            f"{name}={getattr(self, name):g}"
            for name in _LARGEST
            if getattr(self, name) != getattr(usual, name)
            and not (name == "axle_load_t" and derived)
        ]
        return ",".join([self.kind, *changed, *["hazmat=yes"] * self.hazmat])


def vehicles_of(network_type: str) -> tuple[Vehicle, ...]:
    """Return the typical vehicle of each kind that uses a type of network, the default first."""
    if network_type not in get_args(NetworkType):
        raise InputError(f"network_type: expected drive, bike or walk, not {network_type!r:.60}")
    return _typical(network_type)


@cache
def _typical(network_type: str) -> tuple[Vehicle, ...]:
    return tuple(Vehicle(kind) for kind in PROFILES if PROFILES[kind].network_type == network_type)


def _listed(names: Mapping[str, object]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}"
