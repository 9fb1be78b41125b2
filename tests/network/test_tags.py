import random

import pytest

import geoengine as ge
from geoengine.network import arrays
from geoengine.network.rules import tags
from geoengine.network.rules.permissions import node_permission, way_permission
from geoengine.network.rules.values import SIDES, parse_maxspeed


def way(**given):
    return tags.read_way(
        {"highway": "residential"} | {k.replace("__", ":"): given[k] for k in given}, "drive"
    )


def is_open(given, vehicle="car"):
    given = {"highway": "residential"} | {k.replace("__", ":"): given[k] for k in given}
    given = {key: value for key, value in given.items() if value}
    return tuple(way_permission(given, side, ge.Vehicle.of(vehicle)).is_open for side in SIDES)


@pytest.mark.parametrize(
    ("value", "kph"),
    [
        ("50", 50), ("50 km/h", 50), ("30 mph", 48.28), ("10 knots", 18.52), ("50;80", 50),
        ("60|40", 60), ("|40", 40), ("RU:urban", 60), ("PT:rural", 90), ("DE:zone30", 30),
        ("GB:zone:20", 32.19), ("7,5", 7.5), ("0", None), ("-20", None), ("signals", None),
        ("walk", None), ("", None), ("5000", None), ("none", None), ("\u0665", None),
    ],
)  # fmt: skip
def test_maxspeed(value, kph):
    assert parse_maxspeed(value) == pytest.approx(kph, abs=0.01)


def test_no_limit_is_believed_on_major_roads_only():
    assert way(highway="motorway", maxspeed="none").forward.speed_kph == 112
    assert way(highway="living_street", maxspeed="none").forward.speed_kph == 10


def test_limit_replaces_class_speed_by_direction():
    rules = way(maxspeed="50", maxspeed__backward="30")
    assert (rules.forward.speed_kph, rules.backward.speed_kph) == (40, 24)


def test_surface_caps_speed():
    assert way(highway="primary", maxspeed="100", surface="gravel").forward.speed_kph == 40


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (True, True)),
        ({"oneway": "yes"}, (True, False)),
        ({"oneway": "-1"}, (False, True)),
        ({"oneway": "yes", "oneway__motor_vehicle": "no"}, (True, True)),
        ({"oneway": "reversible"}, (False, False)),
        ({"junction": "roundabout"}, (True, False)),
        ({"highway": "motorway"}, (True, False)),
        ({"highway": "motorway", "oneway": "no"}, (True, True)),
        ({"highway": "motorway_link"}, (True, True)),
        ({"access": "no"}, (False, False)),
        ({"access": "no", "motorcar": "yes"}, (True, True)),
        ({"access": "yes", "motor_vehicle": "psv"}, (False, False)),
        ({"motor_vehicle": "agricultural;destination"}, (True, True)),
        ({"motor_vehicle__backward": "no"}, (True, False)),
        ({"access__conditional": "no @ (Su)"}, (True, True)),
        ({"highway": "bus_guideway"}, (False, False)),
        ({"highway": "footway", "access": "yes"}, (False, False)),
        ({"highway": "track"}, (False, False)),
        ({"highway": "track", "motor_vehicle": "yes"}, (True, True)),
        ({"highway": "steps", "motorcar": "yes"}, (False, False)),
        ({"highway": "", "route": "ferry", "foot": "yes"}, (False, False)),
        ({"route": "ferry", "motorcar": "yes"}, (True, True)),
        ({"area": "yes"}, (False, False)),
        ({"maxheight": "1.8 m"}, (False, False)),
        ({"maxheight": "7'2\""}, (True, True)),
        ({"maxweight": "1500 kg"}, (False, False)),
        ({"maxheight": "default"}, (True, True)),
    ],
)
def test_open_directions(given, expected):
    assert is_open(given) == expected


def test_private_roads_are_restricted():
    assert way(access="private").forward.flags == arrays.RESTRICTED
    assert way(access="private", motorcar="yes").forward.flags == 0


@pytest.mark.parametrize(
    ("given", "control"),
    [
        ({"barrier": "bollard"}, arrays.BARRIER),
        ({"barrier": "bollard", "bollard": "rising"}, 0),
        ({"barrier": "bollard", "motorcar": "yes"}, 0),
        ({"barrier": "gate"}, arrays.GATE),
        ({"barrier": "gate", "access": "no"}, arrays.BARRIER | arrays.GATE),
        ({"access": "no"}, arrays.BARRIER),
        ({"barrier": "height_restrictor", "maxheight": "2.2"}, 0),
        ({"barrier": "height_restrictor", "maxheight": "1.8"}, arrays.BARRIER),
        ({"barrier": "kerb", "kerb": "lowered"}, 0),
        ({"highway": "traffic_signals"}, arrays.SIGNALS),
    ],
)
def test_node_controls(given, control):
    assert tags.read_node(given, "drive").control & ~arrays.CHECKPOINT == control


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ({"restriction": "no_left_turn"}, "no_left_turn"),
        ({"restriction:motorcar": "only_straight_on"}, "only_straight_on"),
        ({"restriction": "no_left_turn", "except": "bicycle; motorcar"}, None),
        ({"restriction": "no_left_turn", "except": "psv"}, "no_left_turn"),
        ({"restriction:hgv": "no_left_turn"}, None),
        ({"restriction": "no_right_turn_on_red"}, None),
        ({"type": "restriction:vehicle", "restriction": "no_u_turn"}, "no_u_turn"),
        ({"type": "restriction:hgv", "restriction": "no_u_turn"}, None),
    ],
)
def test_restrictions_that_bind_cars(given, kind):
    signs, _ = tags.read_restriction(given, "drive")
    binding = [sign for sign, who in signs if not node_permission(dict(who), ge.Vehicle()).is_open]
    assert binding == [kind] * bool(kind)


BOTH, ALONG, AGAINST, NEITHER = (True, True), (True, False), (False, True), (False, False)


@pytest.mark.parametrize(
    ("vehicle", "given", "expected"),
    [
        ("car", {"width": "1.8"}, NEITHER),
        ("car", {"est_width": "1.5"}, NEITHER),
        ("car", {"width": "4", "est_width": "1.5"}, BOTH),
        ("car", {"maxwidth__physical": "180 cm"}, NEITHER),
        ("car", {"maxheight__physical": "1.9", "maxheight": "3"}, NEITHER),
        ("car", {"maxweightrating": "1.5"}, NEITHER),
        ("car", {"access": "emergency_access"}, NEITHER),
        ("car", {"highway": "", "route": "shuttle_train"}, BOTH),
        ("car", {"highway": "pedestrian", "vehicle__forward": "yes"}, ALONG),
        ("car", {"highway": "pedestrian", "motor_vehicle": "delivery"}, NEITHER),
        ("car", {"highway": "busway"}, NEITHER),
        ("car", {"oneway": "yes", "oneway__psv": "no"}, ALONG),
        ("taxi", {"oneway": "yes", "oneway__psv": "no"}, BOTH),
        ("taxi", {"oneway": "yes", "oneway__bus": "no"}, ALONG),
        ("taxi", {"access": "psv"}, BOTH),
        ("taxi", {"access": "no", "psv": "yes", "taxi": "no"}, NEITHER),
        ("taxi", {"motorcar": "no"}, NEITHER),
        ("bus", {"highway": "busway"}, BOTH),
        ("bus", {"oneway": "yes", "busway__left": "opposite_lane"}, BOTH),
        ("bus", {"oneway": "yes", "lanes__psv__backward": "1"}, BOTH),
        ("bus", {"maxweight": "7.5", "maxweight__bus": "none"}, BOTH),
        ("bus", {"hgv": "no"}, BOTH),
        ("truck", {"hgv": "no"}, NEITHER),
        ("truck", {"motorcar": "no"}, NEITHER),
        ("truck", {"access": "no", "motorcar": "yes"}, NEITHER),
        ("truck", {"highway": "pedestrian", "motor_vehicle": "delivery"}, BOTH),
        ("truck", {"maxheight": "3.8"}, NEITHER),
        ("truck", {"maxheight": "4"}, BOTH),
        ("truck", {"maxweight__forward": "12"}, AGAINST),
        ("truck", {"maxaxleload": "8"}, NEITHER),
        ("truck", {"maxlength": "10"}, NEITHER),
        ("truck", {"hazmat": "no"}, BOTH),
        ("truck,hazmat=yes", {"hazmat": "no"}, NEITHER),
        ("truck,weight_t=3.5", {"hgv": "no"}, BOTH),
        ("truck,weight_t=7", {"access__conditional": "no @ (weight>7.5)"}, BOTH),
        ("truck,weight_t=8", {"access__conditional": "no @ (weight>7.5)"}, NEITHER),
        ("bike", {"highway": "motorway"}, NEITHER),
        ("bike", {"highway": "primary", "motorroad": "yes"}, NEITHER),
        ("bike", {"oneway": "yes", "foot": "no"}, ALONG),
        ("bike", {"oneway": "yes", "foot": "no", "cycleway": "opposite_lane"}, BOTH),
        ("bike", {"oneway": "yes", "foot": "no", "oneway__bicycle": "no"}, BOTH),
        ("bike", {"junction": "roundabout"}, ALONG),
        ("bike", {"bicycle": "use_sidepath"}, NEITHER),
        ("bike", {"motor_vehicle": "no"}, BOTH),
        ("walk", {"oneway": "yes"}, BOTH),
        ("walk", {"highway": "steps", "conveying": "backward"}, AGAINST),
        ("walk", {"highway": "motorway", "access": "yes"}, NEITHER),
        ("walk", {"highway": "cycleway", "foot": "designated"}, BOTH),
        ("walk", {"highway": "", "man_made": "pier"}, BOTH),
        ("walk", {"vehicle": "no"}, BOTH),
    ],
)
def test_directions_open_to_each_vehicle(vehicle, given, expected):
    assert is_open(given, vehicle) == expected


@pytest.mark.parametrize("value", ["customer", "employees", "discouraged", "ask_at_the_desk"])
def test_access_for_some_is_no_access_for_through_traffic(value):
    rules = way(access=value)
    assert rules.forward.flags == arrays.RESTRICTED
    assert bool(rules.notes) == (value == "ask_at_the_desk")


def test_a_limit_that_spares_deliveries_bars_through_traffic_only():
    given = {"highway": "primary", "maxweight": "7.5", "maxweight:conditional": "none @ delivery"}
    truck, car = (way_permission(given, "forward", ge.Vehicle(kind)) for kind in ("truck", "car"))
    assert (truck.is_open, truck.is_local, car.is_local) == (True, True, False)


@pytest.mark.parametrize("network_type", ["drive", "bike", "walk"])
def test_any_tag_values_give_finite_speeds(network_type):
    rng = random.Random(0)
    keys = [*tags.WAY_KEYS[network_type], *tags.NODE_KEYS, "maxspeed", "lanes:backward", "type"]
    keys += ["maxspeed:conditional", "restriction", "restriction:conditional", "hour_on", "except"]
    bits = [*"0159.,;|:'\" -²٣@()", "mph", "PT", "H", "no", "yes", "none", "zone", "no_", "9" * 400]
    for _ in range(1000):
        given = {key: "".join(rng.choices(bits, k=rng.randrange(5))) for key in rng.sample(keys, 8)}
        rules = tags.read_way(given | {"highway": "primary"}, network_type)
        assert 0 <= rules.forward.speed_kph <= 160
        assert 0 <= rules.forward.lanes < 256
        assert tags.read_node(given, network_type).control < 256
        assert all(
            sign.startswith("no_") for sign, _ in tags.read_restriction(given, network_type)[0]
        )
