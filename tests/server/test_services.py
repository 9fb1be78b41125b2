import http.client
import json
from contextlib import closing

import numpy as np
import pytest
import routingpy
import shapely
from routingpy.utils import decode_polyline5, decode_polyline6

from geoengine.server.polylines import encode
from tests import builders
from tests.server.town import AWKWARD, RUSH, places, url

A, B, ISLAND = (0, 30), (0, 570), (-300, 50)
CORNER = (570, 600)


def told(leg):
    return [(s["maneuver"]["type"], s["maneuver"].get("modifier"), s["name"]) for s in leg["steps"]]


def test_a_route_is_the_planners(server, planner):
    reply = server.ask("route", A, CORNER, overview="full", geometries="geojson")
    route, (found,) = planner.route(*places(A, CORNER)), reply["routes"]
    assert found["duration"] == pytest.approx(route.duration_s, abs=0.006)
    assert found["distance"] == pytest.approx(route.distance_m, abs=0.06)
    assert np.allclose(found["geometry"]["coordinates"], route.coordinates, rtol=0, atol=1e-6)
    assert [each["name"] for each in reply["waypoints"]] == ["West Avenue", AWKWARD]
    assert (found["rain"], "eta" in found) == ("dry", False)


@pytest.mark.parametrize(
    ("name", "decode", "error"),
    [("polyline", decode_polyline5, 6e-6), ("polyline6", decode_polyline6, 6e-7)],
)
def test_another_library_decodes_the_line(server, planner, name, decode, error):
    text = server.ask("route", A, CORNER, overview="full", geometries=name)["routes"][0]["geometry"]
    line = planner.route(*places(A, CORNER)).coordinates
    assert np.allclose(decode(text), line, rtol=0, atol=error)


def test_the_overview_is_thinned_split_or_left_out(server):
    def route(overview):
        return server.ask("route", A, B, overview=overview, geometries="geojson")["routes"][0]

    assert len(route("simplified")["geometry"]["coordinates"]) == 2
    assert route("by_legs")["legs"][0]["geometry"] == route("full")["geometry"]
    assert "geometry" not in route("false")
    assert "geometry" not in route("by_legs")


def test_coordinates_may_be_a_polyline_or_posted(server):
    expected, points = server.ask("route", A, B, steps="true"), places(A, B)
    text = encode(np.array(points), 6)
    body = {"coordinates": f"polyline6({text})", "steps": True, "format": "json"}
    assert server.post("/route/v1/driving", body) == expected
    text = text.replace("?", "%3F")
    assert server.get(f"/route/v1/car/polyline6({text}).json?&steps=true&hints=;") == expected
    assert server.post("/route/v1/driving", {"coordinates": points, "steps": True}) == expected


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ({"depart": "2024-09-02 08:15"}, {"depart": RUSH}),
        ({"depart": 1725254100, "rain_mm_h": 6.5}, {"depart": RUSH, "rain_mm_h": 6.5}),
        ({"arrive": "2024-09-02T08:15+03:00"}, {"arrive": RUSH}),
    ],
)
def test_time_and_rain_give_the_planners_eta(server, planner, query, options):
    (found,), route = (
        server.ask("route", A, B, **query)["routes"],
        planner.route(*places(A, B), **options),
    )
    assert found["duration"] == pytest.approx(route.duration_s, abs=0.006)
    for name in ("p10_s", "p50_s", "p90_s"):
        assert found["eta"][name] == pytest.approx(getattr(route.eta, name), abs=0.006)
    assert (found["depart"], found["rain"]) == (route.depart.isoformat("T", "seconds"), route.rain)


def test_steps_name_the_turns_and_count_a_roundabouts_exits(server):
    (leg,) = server.ask("route", (600, 100), (800, 150), steps="true")["routes"][0]["legs"]
    assert [(kind, name) for kind, _, name in told(leg)] == [
        ("depart", "East Avenue"),
        ("end of road", "South Street"),
        ("roundabout", "Park Road"),
        ("exit roundabout", "Park Road"),
        ("arrive", "Park Road"),
    ]
    _, turn, roundabout, *_ = leg["steps"]
    assert turn["maneuver"]["modifier"] == "left"
    assert turn["intersections"][0] | {"location": None} == {
        "location": None, "bearings": [0, 90, 270], "entry": [False, True, True], "in": 0, "out": 1,
    }  # fmt: skip
    assert (roundabout["maneuver"]["exit"], leg["summary"]) == (3, "South Street, Park Road")


def test_annotations_follow_the_line(server):
    (leg,) = server.ask("route", A, B, annotations="nodes,distance")["routes"][0]["legs"]
    assert leg["annotation"] == {
        "nodes": [1, 11, 21, 31],
        "distance": pytest.approx([170, 200, 170], abs=0.2),
    }


def test_a_via_point_may_be_silent_and_may_forbid_turning_round(server):
    points = (A, (0, 300), (0, 100))
    assert len(server.ask("route", *points)["routes"][0]["legs"]) == 2
    reply = server.ask("route", *points, waypoints="0;2", steps="true")
    (leg,) = reply["routes"][0]["legs"]
    assert (len(reply["waypoints"]), told(leg)[1]) == (2, ("continue", "uturn", "West Avenue"))
    onward = server.ask("route", *points, continue_straight="true", annotations="nodes")
    assert leg["distance"] == pytest.approx(470, abs=0.5)
    before, after = (each["annotation"]["nodes"] for each in onward["routes"][0]["legs"])
    assert before[-2:] == after[:2]


def test_a_route_to_the_same_place_has_two_steps_and_no_length(server):
    (route,) = server.ask("route", A, A, steps="true", annotations="true")["routes"]
    assert [kind for kind, *_ in told(route["legs"][0])] == ["depart", "arrive"]
    assert (route["duration"], route["legs"][0]["annotation"]["nodes"]) in [
        (0, [1, 11]),
        (0, [11, 1]),
    ]


@pytest.mark.parametrize(
    "query", [{"exclude": "toll"}, {"bearings": "270,20;"}, {"approaches": ";curb"}]
)
def test_options_that_force_a_detour(server, query):
    points = ((100, 0), (500, 10))
    assert server.ask("route", *points)["routes"][0]["distance"] == pytest.approx(400, abs=1)
    assert server.ask("route", *points, **query)["routes"][0]["distance"] > 550


def test_the_snap_radius_is_finite_unless_lifted(server):
    far = (300, 5000)
    assert server.ask("route", A, far)["code"] == "NoSegment"
    assert server.ask("route", A, far, radiuses=";unlimited")["waypoints"][1]["distance"] > 4000
    assert server.ask("route", A, (30, 100), radiuses=";20")["code"] == "NoSegment"
    swapped = ";".join(f"{lat},{lon}" for lon, lat in places(A, B))
    assert "swapped" in server.get(f"/route/v1/driving/{swapped}")["message"]


def test_an_island_is_passed_over_unless_any_road_will_do(server):
    assert server.ask("route", A, ISLAND)["waypoints"][1]["name"] == "West Avenue"
    assert server.ask("route", A, ISLAND, snapping="any")["code"] == "NoRoute"


def test_alternatives_and_what_may_be_left_out(server):
    reply = server.ask("route", (0, 0), (600, 600), alternatives=2, skip_waypoints="true")
    assert (len(reply["routes"]) > 1, "waypoints" in reply) == (True, False)
    assert "hint" not in server.ask("route", A, B, generate_hints="false")["waypoints"][0]


@pytest.mark.parametrize("when", [{}, {"depart": RUSH, "rain_mm_h": 10}])
def test_each_cell_of_a_table_is_a_route(server, when):
    points = (A, B, CORNER)
    wanted = "duration,distance" + ",eta" * bool(when)
    table = server.ask("table", *points, sources="2;0", annotations=wanted, **when)
    for row, source in enumerate((CORNER, A)):
        for column, destination in enumerate(points):
            (route,) = server.ask("route", source, destination, **when)["routes"]
            cell = [table[name][row][column] for name in ("durations", "distances")]
            assert cell == pytest.approx([route["duration"], route["distance"]], abs=0.011)
            if when:
                assert table["eta"]["p90_s"][row][column] == pytest.approx(
                    route["eta"]["p90_s"], abs=0.02
                )
    assert [each["name"] for each in table["sources"]] == [AWKWARD, "West Avenue"]


def test_a_cell_with_no_route_is_null_or_falls_back(server):
    points, options = ((0, 50), ISLAND), {"snapping": "any"}
    assert server.ask("table", *points, **options)["durations"] == [[0, None], [None, 0]]
    table = server.ask("table", *points, **options, fallback_speed=10, scale_factor=2)
    assert table["durations"][0] == pytest.approx([0, 60], abs=0.1)
    assert table["fallback_speed_cells"] == [[0, 1], [1, 0]]
    assert "coordinate 1 " in server.ask("table", A, (0, 9000))["message"]


def test_nearest_lists_roads_with_their_nodes(server):
    first, second = server.ask("nearest", (10, 50), number=2)["waypoints"]
    assert (first["name"], sorted(first["nodes"])) == ("West Avenue", [1, 11])
    assert (first["distance"], second["distance"]) == pytest.approx((10, 50), abs=0.1)
    assert server.ask("nearest", (10, 50), bearings="90,10")["waypoints"][0]["nodes"] == [1, 2]


def test_a_match_has_a_leg_between_each_two_fixes(server):
    points = builders.along([(3, 20), (3, 397), (380, 397)], 60)
    points[5] = (5000, 5000)
    times = ";".join(str(1725254100 + 8 * index) for index in range(len(points)))
    reply = server.ask("match", *points, timestamps=times, steps="true", annotations="true")
    (matching,), tracepoints = reply["matchings"], reply["tracepoints"]
    assert [each and each["waypoint_index"] for each in tracepoints][3:8] == [3, 4, None, 5, 6]
    assert len(matching["legs"]) == len(points) - 2
    assert matching["distance"] == pytest.approx(760, abs=15)
    assert sum(leg["distance"] for leg in matching["legs"]) == pytest.approx(
        matching["distance"], abs=1
    )
    assert 0.5 < matching["confidence"] <= 1
    bare = server.ask("match", *points, timestamps=times)["matchings"][0]["legs"]
    durations_s = [leg["duration"] for leg in matching["legs"]]
    assert [leg["duration"] for leg in bare] == pytest.approx(durations_s, abs=0.011)

    body = {"coordinates": places(*points), "waypoints": [0, len(points) - 1]}
    whole = server.post("/match/v1/driving", body | {"steps": True, "annotations": ["nodes"]})
    (leg,) = whole["matchings"][0]["legs"]
    assert leg["annotation"]["nodes"] == [1, 11, 21, 22, 23]
    assert told(leg)[1] == ("turn", "right", "Third Street")


def test_a_gap_splits_a_match_unless_it_is_ignored(server):
    points = builders.along([(0, 20), (0, 580)], 80)
    times = ";".join(str(10 * index + 4000 * (index > 3)) for index in range(len(points)))
    assert len(server.ask("match", *points, timestamps=times)["matchings"]) == 2
    assert len(server.ask("match", *points, timestamps=times, gaps="ignore")["matchings"]) == 1
    assert server.ask("match", (0, 9000), (0, 9100))["code"] == "NoSegment"
    assert server.ask("match", A, A)["code"] == "NoMatch"


def test_the_profile_shows_the_rush_hour(server):
    reply = server.ask("profile", A, B, day="2024-09-02", step_min=30)
    assert len(reply["departures"]) == 48
    assert reply["departures"][np.argmax(reply["eta"]["p50_s"])].startswith("2024-09-02T08")


def test_routingpy_needs_only_the_address(server, planner):
    client, points = routingpy.OSRM(server.address), places(A, B, CORNER)
    found = client.directions(
        points, steps=True, annotations=True, radiuses=[50, 50, 50], depart=RUSH
    )
    route = planner.route(points[0], points[2], via=points[1:2], depart=RUSH)
    assert found.duration == pytest.approx(route.duration_s, abs=1)
    assert np.allclose(found.geometry[-1], points[-1], rtol=0, atol=2e-5)
    matrix = client.matrix(points, sources=[0, 1], destinations=[2])
    assert np.allclose(
        matrix.distances, planner.matrix(points[:2], points[2:]).distances_m, atol=0.1
    )
    with pytest.raises(routingpy.exceptions.RouterApiError, match="NoSegment"):
        client.directions([[0, 0], points[0]])


def test_the_profile_chooses_the_vehicle_and_its_network(server):
    def names(profile, *points, **query):
        target = url("route", *points).replace("driving", profile)
        (leg,) = server.get(target, steps="true", **query)["routes"][0]["legs"]
        return {name for *_, name in told(leg)}

    ends = (590, 600), (800, 190)
    assert "Low Bridge" in names("car", *ends) & names("taxi", *ends)
    assert "Low Bridge" not in names("driving-hgv", *ends) | names("bus", *ends)
    assert "Low Bridge" in names("truck", *ends, height_m=2.8) - names("car", *ends, height_m=3.2)
    corners = (0, 10), (200, 210)
    assert "Diagonal" in names("cycling", *corners) - names("driving", *corners)
    assert server.get("/health")["profiles"] == ["car", "taxi", "bus", "truck", "bike"]


def test_a_polyline_may_hold_bare_question_marks_as_rs_osrm_sends_it(server):
    text = encode(np.array(places(A, A, B)), 5)
    assert "??" in text
    for query, size in (("", 3), ("?", 3), ("?sources=0;1&annotations=duration,distance", 2)):
        with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as client:
            client.request("GET", f"/table/v1/car/polyline({text}){query}")
            assert np.shape(json.load(client.getresponse())["durations"]) == (size, 3)


def test_a_post_takes_the_rest_of_what_osrm_does(server):
    points = places(*builders.along([(0, 20), (0, 580)], 80))
    table = server.post("/table/v1/driving", {"coordinates": points, "annotations": True})
    assert {"durations", "distances"} <= set(table)
    body = {"coordinates": points, "continue_straight": True, "alternatives": False}
    assert server.post("/match/v1/driving", body)["code"] == "Ok"


@pytest.mark.parametrize("ends", ["input", "snapped"])
def test_a_point_off_the_map_falls_back_in_any_block_of_rows(server, ends):
    body = {"coordinates": places(*[A] * 299, (0, 9030)), "destinations": [0, 299]}
    table = server.post(
        "/table/v1/driving", body | {"fallback_speed": 10, "fallback_coordinate": ends}
    )
    assert table["durations"][0] == table["durations"][298] == pytest.approx([0, 900], abs=2)
    assert table["fallback_speed_cells"][-3:] == [[298, 1], [299, 0], [299, 1]]
    assert table["sources"][-1]["location"] == body["coordinates"][-1]


def test_isochrones_are_the_planners_as_geojson(server, planner):
    reply = server.ask("isochrone", A, minutes="1,0.5", depart=RUSH, rain_mm_h=5)
    found = planner.isochrones(*places(A), [0.5, 1], depart=RUSH, rain_mm_h=5)
    assert [each["properties"]["minutes"] for each in reply["features"]] == [0.5, 1]
    for feature, area in zip(reply["features"], found.geometries, strict=True):
        assert (shapely.geometry.shape(feature["geometry"]) ^ area).area < 0.01 * area.area
    assert (reply["type"], reply["live"]) == ("FeatureCollection", None)


TWO = url("route", A, B).rpartition("/")[2]


@pytest.mark.parametrize(
    ("target", "code", "named"),
    [
        ("/route", "InvalidUrl", "SERVICE"),
        (f"/rout/v1/driving/{TWO}", "InvalidService", "rout"),
        (f"/tile/v1/driving/{TWO}", "NotImplemented", "tile"),
        (f"/route/v2/driving/{TWO}", "InvalidVersion", "v2"),
        (f"/route/v1/foot/{TWO}", "InvalidValue", "not walk"),
        ("/route/v1/driving/1,2;3", "InvalidQuery", "coordinates"),
        ("/route/v1/driving/polyline(_p~iF)", "InvalidQuery", "coordinates"),
        ("/route/v1/driving/1,2", "InvalidOptions", "two"),
        ("/route/v1/driving/1,2;3,91", "InvalidValue", "coordinate 1"),
        ("/table/v1/driving/1,2;3,1e999", "InvalidOptions", "coordinate 1"),
        (f"/nearest/v1/driving/{TWO}", "InvalidOptions", "takes 1"),
        (f"/route/v1/driving/{TWO}?roundtrip=true", "InvalidQuery", "roundtrip"),
        (f"/route/v1/driving/{TWO}?steps=yes", "InvalidQuery", "steps"),
        (f"/route/v1/driving/{TWO}?steps=true&steps=false", "InvalidQuery", "steps"),
        (f"/route/v1/driving/{TWO}?exclude=tunnel", "InvalidValue", "exclude"),
        (f"/route/v1/driving/{TWO}?radiuses=5", "InvalidOptions", "radiuses"),
        (f"/route/v1/driving/{TWO}?waypoints=1;0", "InvalidValue", "waypoints"),
        (f"/route/v1/driving/{TWO}?rain_mm_h=-1", "InvalidOptions", "rain_mm_h"),
        (f"/route/v1/driving/{TWO}?depart=20240902", "InvalidValue", "2024-09-02T"),
        (f"/route/v1/driving/{TWO}?arrive=0815", "InvalidValue", "arrive"),
        (f"/table/v1/driving/{TWO}?depart=2099090208", "InvalidValue", "depart"),
        (f"/route/v1/transit/{TWO}", "InvalidValue", "transit"),
        (f"/route/v1/truck/{TWO}?height_m=40", "InvalidValue", "height_m"),
        (f"/route/v1/driving/{TWO}?format=flatbuffers", "InvalidQuery", "format"),
        (f"/route/v1/driving/{TWO}?depart=soon", "InvalidValue", "depart"),
        (f"/route/v1/driving/{TWO}?depart=now&arrive=now", "InvalidValue", "arrive"),
        (f"/route/v1/driving/{TWO}?alternatives=4", "TooBig", "alternatives"),
        (f"/table/v1/driving/{TWO}?arrive=now", "InvalidQuery", "arrive"),
        (f"/table/v1/driving/{TWO}?sources=2", "InvalidOptions", "sources"),
        (f"/table/v1/driving/{TWO}?annotations=eta", "InvalidValue", "eta"),
        (f"/match/v1/driving/{TWO}?bearings=0,10;", "NotImplemented", "bearings"),
        (f"/match/v1/driving/{TWO}?timestamps=5;4", "InvalidValue", "timestamps"),
        (f"/match/v1/driving/{TWO}?timestamps=1;1725254100000", "InvalidValue", "milliseconds"),
    ],
)
def test_a_refusal_has_osrms_code_and_names_the_cause(server, target, code, named):
    response = server.send("GET", target)
    assert (response.status_code, response.json()["code"]) == (400, code)
    assert named in response.json()["message"]
    assert response.headers["access-control-allow-origin"] == "*"
