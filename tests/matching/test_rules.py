"""Every road can be matched. What the vehicle was not allowed is priced, and flagged."""

import pandas as pd
import pytest

import geoengine as ge
from tests.builders import along, grid, osm_network, trace

BUS_LANE = {"motor_vehicle": "no", "psv": "yes"}
AT_NIGHT = {"motor_vehicle:conditional": "no @ (22:00-06:00)"}


def ways(matched):
    return matched.network.links["osm_way_id"].iloc[matched.links["link_id"]].tolist()


def gate(tags, *, aside_m=120, node=None):
    """A street of ways 1, 2 and 3, whose middle has tags. Way 4 goes round that."""
    nodes = {1: (0, 0), 2: (400, 0), 3: (900, 0), 4: (1300, 0), 7: (650, 0, node or {})}
    nodes |= {5: (420, aside_m), 6: (880, aside_m)}
    return osm_network(nodes, {1: [1, 2], 2: ([2, 7, 3], tags), 3: [3, 4], 4: [2, 5, 6, 3]})


def through(step_s=1, hours_later=0):
    fixes = trace(along([(50, 0), (1250, 0)], 10 * step_s), step_s=step_s, noise_m=3)
    return fixes.assign(time=fixes["time"] + pd.Timedelta(hours=hours_later))


@pytest.mark.parametrize("step_s", [1, 15])
@pytest.mark.parametrize(
    "tags",
    [BUS_LANE, {"highway": "busway"}, {"access": "no"}, {"oneway": "reversible"},
     {"highway": "construction", "construction": "primary"}, {"construction": "secondary"}],
)  # fmt: skip
def test_closed_road_that_was_driven_is_matched_and_flagged(tags, step_s):
    matched = ge.match(gate(tags), through(step_s))
    assert ways(matched) == [1, 2, 3]
    assert matched.links["violation"].tolist() == ["", "closed", ""]
    assert "1 closed" in str(matched.summary)


def test_each_vehicle_is_judged_by_its_own_rules():
    lane, bridge = gate(BUS_LANE), gate({"maxheight": "3"})
    assert ge.match(lane, through(), vehicle="taxi").summary.violations == {}
    assert ge.match(bridge, through()).summary.violations == {}
    assert ge.match(bridge, through(), vehicle="truck").summary.violations == {"closed": 1}
    with pytest.raises(ge.InputError, match="vehicle"):
        ge.match(lane, through(), vehicle="bike")


def test_bus_lane_beside_a_street_is_told_from_it():
    network = gate(BUS_LANE, aside_m=14)
    assert ways(ge.match(network, through())) == [1, 2, 3]
    beside = along([(50, 0), (400, 0), (420, 14), (880, 14), (900, 0), (1250, 0)], 10)
    assert ways(ge.match(network, trace(beside, step_s=1, noise_m=3))) == [1, 4, 3]


def test_unseen_stretch_takes_the_road_that_is_allowed():
    network, ends = gate(BUS_LANE, aside_m=20), through(120)
    assert ways(ge.match(network, ends)) == [1, 4, 3]
    assert ways(ge.match(network, ends, vehicle="taxi")) == [1, 2, 3]


def test_closure_by_the_clock_is_priced_and_flagged_only_then():
    network = gate(AT_NIGHT, aside_m=20)
    assert ways(ge.match(network, through(120))) == [1, 2, 3]
    assert ways(ge.match(network, through(120, hours_later=15))) == [1, 4, 3]
    both = pd.concat([through(), through(hours_later=15)])
    assert ge.match(network, both).links["violation"].tolist() == [""] * 4 + ["closed_then", ""]


def test_bollard_and_private_road_are_flagged():
    bollard = ge.match(gate({}, node={"barrier": "bollard"}), through())
    assert bollard.links["violation"].tolist() == ["", "", "banned_turn", ""]
    private = ge.match(gate({"access": "destination"}), through())
    assert private.links["violation"].tolist() == ["", "", "through_traffic"]


@pytest.mark.parametrize(
    ("ban", "violations"),
    [
        (("no_left_turn", 1002, 2, 2012), ["", "banned_turn", ""]),
        (("no_u_turn", 1002, [2012], 11012), ["", "", "banned_turn"]),
        (({"restriction:conditional": "no_left_turn @ (07:00-09:00)"}, 1002, 2, 2012),
         ["", "banned_turn_then", ""]),
        (({"restriction:conditional": "no_left_turn @ (16:00-19:00)"}, 1002, 2, 2012), [""] * 3),
    ],
)  # fmt: skip
def test_banned_turn_is_flagged_on_the_link_that_it_leads_onto(ban, violations):
    fixes = trace(along([(20, 0), (200, 0), (200, 200), (50, 200)], 50), step_s=5)
    assert ge.match(osm_network(*grid(), [ban]), fixes).links["violation"].tolist() == violations


def test_legal_driving_is_not_flagged(town, taxis):
    assert ge.match(town, taxis).summary.violations == {}


def test_rival_is_the_other_road_that_fits():
    network = gate({}, aside_m=3)
    points = ge.match(network, through(10)).points
    way = network.links["osm_way_id"].to_numpy()
    assert (way[points["link_id"][6]], way[points["rival_link_id"][6]]) == (2, 4)
    assert points["rival_link_id"][0] == points["link_id"][0]


@pytest.mark.parametrize(("kind", "speed_m_s"), [("walk", 1.2), ("bike", 4)])
def test_walks_and_rides_take_their_own_ways(kind, speed_m_s):
    nodes = {1: (0, 0), 2: (200, 0), 3: (400, 0), 4: (200, 150), 5: (0, 150)}
    tagged = {1: [1, 2, 3], 2: ([2, 4], {"highway": "path"}), 3: ([5, 4], {"oneway": "yes"})}
    points = along([(50, 0), (200, 0), (200, 150), (50, 150)], 5 * speed_m_s)
    network = osm_network(nodes, tagged, network_type=kind)
    matched = ge.match(network, trace(points, step_s=5, noise_m=2))
    assert ways(matched) == [1, 2, 3]
    assert matched.summary.violations == {}  # a bike may be pushed against the traffic
    assert matched.links["speed_kph"].tolist() == pytest.approx([3.6 * speed_m_s] * 3, rel=0.1)
