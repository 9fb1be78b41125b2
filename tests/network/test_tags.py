import random

import pytest

from geoengine.network import arrays, tags


def way(**given):
    return tags.read_way(
        {"highway": "residential"} | {k.replace("__", ":"): given[k] for k in given}
    )


def is_open(rules):
    return bool(rules.forward.speed_kph), bool(rules.backward.speed_kph)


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
    assert tags.parse_maxspeed(value) == pytest.approx(kph, abs=0.01)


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
        ({"highway": "ferry", "route": "ferry"}, (False, False)),
        ({"route": "ferry", "motorcar": "yes"}, (True, True)),
        ({"area": "yes"}, (False, False)),
        ({"maxheight": "1.8 m"}, (False, False)),
        ({"maxheight": "7'2\""}, (True, True)),
        ({"maxweight": "1500 kg"}, (False, False)),
        ({"maxheight": "default"}, (True, True)),
    ],
)
def test_open_directions(given, expected):
    assert is_open(way(**given)) == expected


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
        ({"barrier": "gate", "access": "no"}, arrays.BARRIER),
        ({"access": "no"}, arrays.BARRIER),
        ({"barrier": "height_restrictor", "maxheight": "2.2"}, 0),
        ({"barrier": "height_restrictor", "maxheight": "1.8"}, arrays.BARRIER),
        ({"barrier": "kerb", "kerb": "lowered"}, 0),
        ({"highway": "traffic_signals"}, arrays.SIGNALS),
    ],
)
def test_node_controls(given, control):
    assert tags.read_node(given)[0] == control


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ({"restriction": "no_left_turn"}, "no_left_turn"),
        ({"restriction:motorcar": "only_straight_on"}, "only_straight_on"),
        ({"restriction": "no_left_turn", "except": "bicycle; motorcar"}, None),
        ({"restriction": "no_left_turn", "except": "psv"}, "no_left_turn"),
        ({"restriction:hgv": "no_left_turn"}, None),
        ({"restriction": "no_right_turn_on_red"}, None),
        ({"restriction:conditional": "no_left_turn @ (07:00-09:00)"}, None),
    ],
)
def test_restrictions_that_bind_cars(given, kind):
    assert tags.read_restriction(given) == kind


def test_any_tag_values_give_finite_speeds():
    rng = random.Random(0)
    keys = [*tags.WAY_KEYS, "motorcar", "maxspeed:forward", "lanes:backward", "barrier"]
    bits = [*"0159.,;|:'\" -²٣", "mph", "PT", "H", "no", "yes", "none", "zone", "de", "9" * 400]
    for _ in range(3000):
        given = {key: "".join(rng.choices(bits, k=rng.randrange(5))) for key in rng.sample(keys, 4)}
        rules = tags.read_way(given | {"highway": "primary"})
        assert 0 <= rules.forward.speed_kph <= 160
        assert 0 <= rules.forward.lanes < 256
        assert tags.read_node(given)[0] < 32
