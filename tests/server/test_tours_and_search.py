from itertools import permutations

import numpy as np
import pytest

from tests.server.town import RUSH, places

POINTS = [(0, 30), (600, 100), (0, 570), (200, 0), (400, 600), (200, 300)]


@pytest.mark.parametrize(
    ("options", "first", "last"),
    [
        ({}, 0, None),
        ({"destination": "last"}, 5, None),
        ({"source": "first", "destination": "last"}, 0, 5),
        ({"roundtrip": "false", "source": "first", "destination": "last"}, 0, 5),
        ({"roundtrip": "false", "source": "first"}, 0, None),
        ({"roundtrip": "false", "destination": "last"}, None, 5),
    ],
)
def test_a_trip_is_the_quickest_of_all_orders(server, options, first, last):
    table_s = np.array(server.ask("table", *POINTS)["durations"])

    def duration_s(order):
        visits = [*order, order[0]] if "roundtrip" not in options else list(order)
        return table_s[visits[:-1], visits[1:]].sum()

    allowed = [
        order
        for order in permutations(range(len(POINTS)))
        if first in (None, order[0]) and last in (None, order[-1])
    ]
    reply = server.ask("trip", *POINTS, **options)
    order = tuple(np.argsort([each["waypoint_index"] for each in reply["waypoints"]]))
    (trip,) = reply["trips"]
    assert order in allowed
    assert len(trip["legs"]) == len(POINTS) - ("roundtrip" in options)
    assert trip["duration"] == pytest.approx(duration_s(order), abs=0.1)
    assert trip["duration"] == pytest.approx(min(map(duration_s, allowed)), abs=0.1)


@pytest.mark.parametrize(
    ("points", "options", "code"),
    [
        (POINTS[:2], {}, "Ok"),
        (POINTS[:2], {"roundtrip": "false", "source": "first", "destination": "last"}, "Ok"),
        (POINTS[:1] * 3, {}, "Ok"),
        (POINTS, {"roundtrip": "false"}, "NotImplemented"),
        ([*POINTS, (9000, 0)], {}, "NoSegment"),
    ],
)
def test_a_trip_has_osrms_codes(server, points, options, code):
    assert server.ask("trip", *points, **options)["code"] == code


@pytest.mark.parametrize(
    ("text", "is_clear"), [("park road", True), ("street", False), ("24.94, 60.17", True)]
)
def test_search_says_whether_its_first_result_is_clear(server, town, text, is_clear):
    reply = server.get("/search/v1/driving", q=text, count=1)
    (result,), best = reply["results"], town.find(text).iloc[0]
    assert (result["name"], result["location"]) == (best["name"], [best["lon"], best["lat"]])
    assert reply["is_clear"] == is_clear


def test_tours_over_http_equal_the_planners(server, planner):
    (depot, *others) = ({"lon": lon, "lat": lat} for lon, lat in places(*POINTS))
    stops = [
        {"id": at, **each, "service_s": 60, "latest": "08:30"} for at, each in enumerate(others)
    ]
    stops += [{"id": 8, "address": "Park Road"}, {"id": 9, "address": "Street"}]
    vehicles = [{"id": "van", **depot, "start": RUSH}]
    reply = server.post(
        "/tours/v1/driving", {"stops": stops, "vehicles": vehicles, "probability": 0.8}
    )
    plan = planner.tours(stops, vehicles, probability=0.8)
    assert [each["id"] for each in reply["stops"]] == plan.stops["id"].tolist()
    assert reply["vehicles"][0]["end"] == plan.vehicles["end"][0].isoformat(timespec="seconds")
    assert reply["unserved"] == plan.unserved[["id", "reason"]].to_dict("records")
    assert "unclear" in reply["unserved"][-1]["reason"]
    assert (
        server.post("/tours/v1/driving", {"stops": [], "vehicles": vehicles})["code"]
        == "InvalidValue"
    )
