"""Random requests that are on the map, which those made from the specification seldom are."""

import json
import random
from collections import Counter

import pytest

from geoengine.planner.feed import Feed
from geoengine.server.coordinator import Counters
from geoengine.server.dataset import Dataset, Files
from geoengine.server.limits import RefusalError
from geoengine.server.parsing import from_url
from geoengine.server.publisher import Publisher
from geoengine.server.state import LiveData, ServiceState
from tests.server.town import places

TIMES = ["now", "0", "9e9", "1678-01-01", "2261-12-31T23:59", "2024-10-27T03:30", "1725254100.5"]
GENERAL = {
    "exclude": ["toll", "ferry,motorway"],
    "snapping": ["any"],
    "skip_waypoints": ["true"],
}
DRAWN = {
    "steps": ["true"],
    "annotations": ["true", "speed,speed"],
    "geometries": ["geojson", "polyline6"],
    "overview": ["full", "false", "by_legs"],
}
WHEN = {"depart": TIMES, "rain_mm_h": ["0", "1e-300", "500"]}
OPTIONS = {
    "route": DRAWN | WHEN | {"arrive": TIMES, "alternatives": ["3"], "continue_straight": ["true"]},
    "table": WHEN
    | {"annotations": ["eta,distance"], "fallback_speed": ["1e-3"], "sources": ["1;1"]},
    "match": DRAWN | {"gaps": ["ignore"], "tidy": ["true"]},
    "isochrone": WHEN | {"arrive": TIMES, "minutes": ["0.01", "240,1,1"], "direction": ["to"]},
    "nearest": {"number": ["1000", "2"]},
    "profile": {"day": TIMES[3:6], "step_min": ["1440", "700.5"], "rain_mm_h": ["500"]},
}
BY_POINT = {
    "bearings": ["", "0,0", "360,180", "90,45"],
    "radiuses": ["", "0", "1e-9", "1e300", "40", "unlimited"],
    "approaches": ["", "curb", "opposite"],
}


def spot(chance):
    return [chance.choice([0, 200, 800, -300, chance.uniform(-50, 650)]) for _ in "xy"]


def random_request(chance):
    service = chance.choice([*OPTIONS, "route", "match"])
    count = {"nearest": 1, "isochrone": 1, "profile": 2}.get(service) or chance.choice([2, 2, 3, 9])
    points = places(*(spot(chance) for _ in range(count)))
    choices = GENERAL | OPTIONS[service]
    query = {
        name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.3
    }
    for name, values in BY_POINT.items():
        if chance.random() < 0.15:
            query[name] = ";".join(chance.choices(values, k=count))
    if service in ("route", "match") and chance.random() < 0.3:
        query["waypoints"] = f"0;{count - 1}"
    if service == "match" and chance.random() < 0.7:
        times = sorted(chance.choices([0, 1, 20, 40, 60, 90, 150, 300, 9 * 10**9], k=count))
        query["timestamps"] = ";".join(map(str, times))
    text = "&".join(f"{name}={value}" for name, value in query.items())
    return service, ";".join(f"{lon},{lat}" for lon, lat in points), text.encode()


def random_post(chance):
    kind, rows = chance.choice(["fixes", "rain"]), []
    for _ in range(chance.choice([1, 2, 40])):
        ((lon, lat),) = places(spot(chance))
        time = chance.choice([1e9, 9e9, *[1725254100 + chance.randrange(900)] * 10])
        if kind == "rain":
            row = {"rain_mm_h": chance.choice([0, 5, -1, 1e6, None])}
            row |= chance.choice([{"gauge_id": 1}, {"gauge_id": 2}, {}])
        else:
            row = {
                "vehicle_id": chance.choice([1, "", "a"]),
                "lon": chance.choice([lon] * 9 + [1e308]),
                "lat": lat,
            }
            extras = {"trip_id": 1, "occupied": False, "speed_kph": -1e6, "accuracy_m": 0}
            row |= {name: value for name, value in extras.items() if chance.random() < 0.1}
        rows.append(row | {"time": time})
    return kind, json.dumps(rows).encode()


@pytest.mark.parametrize("is_live", [False, True])
def test_every_request_is_answered_or_refused(saved, tmp_path, is_live):
    chance, outcomes, count = (
        random.Random(is_live),
        Counter(),
        250,
    )
    blamed = set()
    files = Files.copied(0, [saved / "town.net"], [saved / "town.model"], tmp_path / "files")
    dataset = Dataset(files, 500)
    feed = Feed(dataset.main)
    publisher = Publisher(feed, files, None, Counters())
    for number in range(count):
        try:
            if is_live and number % 10 == 0:
                asked = random_post(chance)
                outcomes["posted"] += publisher.post(*asked)["code"] == "Ok"
            else:
                asked = random_request(chance)
                live = LiveData(0, feed.present.planner.recent, feed.present.rain, feed.sources)
                state = ServiceState.by_profile(dataset, live)[chance.choice(["car", "truck"])]
                service, *request = from_url(*asked)
                outcomes[json.loads(service.answer(state, *request))["code"]] += 1
        except RefusalError as refusal:
            outcomes[refusal.code] += 1
            blamed |= {str(refusal).split()[0]} if refusal.code == "InvalidValue" else set()
        except Exception as error:
            error.add_note(str(asked))
            raise
    assert outcomes["Ok"] > count / 3, outcomes
    assert (outcomes["posted"] > count / 30) == is_live
    assert blamed <= {
        "depart:",
        "arrive:",
        "give",
        "day:",
        "eta:",
        "rain:",
        "direction:",
    }  # never the engine
