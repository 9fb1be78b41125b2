"""What a driver is told."""

import json

import numpy as np
import pytest

import geoengine as ge
from tests.builders import lonlat, osm_network

FAST = {"highway": "motorway", "name": "Ring", "ref": "A 7"}
RAMP = {"highway": "motorway_link", "oneway": "yes"}


def steps(network, start, end, **options):
    planner = ge.Planner(network, prefer_connected=False)
    return planner.route(lonlat(*start), lonlat(*end), **options).steps


def told(network, start, end):
    rows = steps(network, start, end)[1:-1]
    return list(zip(rows["manoeuvre"], rows["direction"], strict=True))


@pytest.mark.parametrize("crossover", [[2, 5], [2, 7, 5]])
def test_turning_back_across_a_dual_carriageway_is_one_u_turn(crossover):
    nodes = {
        1: (0, 0),
        2: (300, 0),
        3: (600, 0),
        4: (600, 18),
        5: (300, 18),
        6: (0, 18),
        7: (312, 9),
    }
    dual = {"highway": "primary", "oneway": "yes", "name": "Main"}
    network = osm_network(nodes, {1: ([1, 2, 3], dual), 2: ([4, 5, 6], dual), 3: crossover})
    rows = steps(network, (50, 0), (50, 18))
    assert rows["instruction"].tolist() == ["Head east on Main", "Make a U-turn on Main", "Arrive"]
    assert rows["direction"][1] == "uturn"


def test_two_turns_round_a_block_are_two_turns():
    nodes = {1: (0, 0), 2: (300, 0), 3: (600, 0), 4: (600, 40), 5: (300, 40), 6: (0, 40)}
    ways = {1: ([1, 2, 3], {"name": "A"}), 2: ([4, 5, 6], {"name": "B"}), 3: [2, 5]}
    assert [side for _, side in told(osm_network(nodes, ways), (50, 0), (50, 40))] == ["left"] * 2


@pytest.mark.parametrize(("side", "north"), [("left", 1), ("right", -1)])
def test_off_ramp_has_its_side_of_the_motorway(side, north):
    # The motorway bends away, and the ramp goes straight on.
    nodes = {1: (0, 0), 2: (500, 0), 3: (1000, -60 * north), 4: (1000, 0)}
    ramp = RAMP | {"destination": "Espoo;Turku", "destination:ref": "E 18"}
    rows = steps(osm_network(nodes, {1: ([1, 2, 3], FAST), 2: ([2, 4], ramp)}), (50, 0), (950, 0))
    assert rows["instruction"].tolist()[:2] == [
        "Head east on Ring (A 7)",
        f"Take the exit on the {side} towards E 18: Espoo, Turku",
    ]
    assert (rows["ref"][0], rows["direction"][1]) == ("A 7", f"slight {side}")


@pytest.mark.parametrize(("upper", "lower"), [(4, -4), (-150, -500), (500, 150)])
def test_splitting_ramp_has_a_left_and_a_right(upper, lower):
    nodes = {1: (0, 0), 2: (500, 0), 3: (1000, upper), 4: (1000, lower)}
    network = osm_network(nodes, {1: ([1, 2, 3], RAMP), 2: ([2, 4], RAMP)})
    assert told(network, (50, 0), (1000, upper)) == [("fork", "slight left")]
    assert told(network, (50, 0), (1000, lower)) == [("fork", "slight right")]


@pytest.mark.parametrize(("side", "north"), [("left", -1), ("right", 1)])
def test_merge_is_towards_the_motorway(side, north):
    nodes = {1: (0, 0), 2: (500, 0), 3: (1000, 0), 4: (0, 50 * north)}
    network = osm_network(nodes, {1: ([1, 2, 3], FAST), 2: ([4, 2], RAMP)})
    assert told(network, (50, 45 * north), (950, 0)) == [("merge", f"slight {side}")]


def roundabout(name):
    """Arms from the south, east, north and west; a second leaves the south node, to its right."""
    angles = np.radians(np.arange(-90, 270, 45))
    nodes = {n + 1: (25 * np.cos(a), 25 * np.sin(a)) for n, a in enumerate(angles)}
    nodes |= {
        11: (0, -300),
        13: (300, 0),
        15: (0, 300),
        17: (-300, 0),
        20: (200, -200),
        21: (-200, -200),
        22: (90, 90),
    }
    ways = {n: ([n, n + 10], {"name": f"Arm {n}"}) for n in (1, 3, 5, 7)}
    ring = ([*range(1, 9), 1], {"junction": "roundabout", "name": name})
    return osm_network(
        nodes, ways | {9: ring, 10: [1, 20], 11: [1, 21], 12: ([4, 22], {"highway": "service"})}
    )


@pytest.mark.parametrize(
    ("end", "number"),
    [((190, -190), 1), ((250, 0), 2), ((0, 250), 3), ((-250, 0), 4), ((-190, -190), 5)],
)
def test_exit_at_the_node_of_entry_is_counted_and_a_driveway_is_not(end, number):
    rows = steps(roundabout(""), (0, -250), end)
    assert (rows["manoeuvre"][1], rows["exit"][1]) == ("roundabout", number)


@pytest.mark.parametrize(
    ("name", "said"), [("Kings Circus", "Kings Circus"), ("Arm 5", "the roundabout")]
)
def test_roundabout_is_named_unless_after_a_road_through_it(name, said):
    rows = steps(roundabout(name), (0, -250), (0, 250))
    assert rows["instruction"][1] == f"At {said}, take the 3rd exit onto Arm 5"


def test_ferry_and_via_points():
    nodes = {1: (0, 0), 2: (500, 0), 3: (1500, 0), 4: (2000, 0)}
    ferry = {"highway": "", "route": "ferry", "motorcar": "yes", "name": "Pargas"}
    network = osm_network(nodes, {1: [1, 2], 2: ([2, 3], ferry), 3: [3, 4]})
    rows = steps(network, (50, 0), (1950, 0), via=[lonlat(300, 0)])
    assert rows["leg"].tolist() == [0, 0, 1, 1, 1, 1]
    assert rows["instruction"].tolist()[3:5] == ["Take the ferry Pargas", "Drive on"]
    assert rows["distance_m"].sum() == pytest.approx(1900, abs=1)


def test_command_prints_steps(run, tmp_path):
    roundabout("").save(tmp_path / "town.net")
    ends = [",".join(map(str, lonlat(*place))) for place in [(0, -250), (0, 250)]]
    command = ["route", tmp_path / "town.net", "--from", ends[0], "--to", ends[1], "--steps"]
    assert " km  At the roundabout, take the 3rd exit onto Arm 5" in run(*command).out
    assert json.loads(run(*command, "--json").out)["steps"][1]["exit"] == 3
