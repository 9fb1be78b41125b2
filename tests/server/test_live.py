"""Two workers that take live data. Each test speaks of a later hour than the one before."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pytest

import geoengine as ge
from geoengine.planner.feed import Feed
from tests import builders
from tests.server.running import Server
from tests.server.town import places, url

TOKEN = "a token for the tests"
TRUSTED = {"Authorization": f"Bearer {TOKEN}"}
TRIP = url("route", (0, 570), (0, 30))
DAY = "2024-09-02"


@pytest.fixture(scope="module")
def live(saved, tmp_path_factory):
    ((lon, lat),), scratch = places((0, 300)), tmp_path_factory.mktemp("scratch")
    site = pd.DataFrame({"detector_id": ["west"], "lon": lon, "lat": lat, "bearing_deg": 180})
    times = pd.date_range("2024-08-19", f"{DAY} 15:55", freq="5min")
    speeds = np.random.default_rng(0).normal(30, 2, len(times)).round(1)
    site.to_csv(saved / "sites.csv", index=False)
    past = pd.DataFrame({"detector_id": "west", "time": times, "speed_kph": speeds})
    past.to_csv(saved / "readings.csv", index=False)
    files = ("--model", saved / "town.model", "--sites", saved / "sites.csv")
    options = (*files, "--readings", saved / "readings.csv", "--workers", 2)
    with Server(saved / "town.net", *options, GEOENGINE_TOKEN=TOKEN, TMPDIR=str(scratch)) as server:
        server.get("/health")
        children = psutil.Process(server.process.pid).children()
        yield server
    assert (server.process.returncode, server.errors, [*scratch.glob("geoengine*")]) == (0, "", [])
    assert not psutil.wait_procs(children, timeout=10)[1] or all(
        each.status() == "zombie" for each in children if each.is_running()
    )


def fetch(connection, target):
    connection.request("GET", target)
    return json.load(connection.getresponse())


def from_each_worker(live, target):
    """Return the route that each of the two workers gives."""
    routes, until = {}, time.monotonic() + 120
    while len(routes) < 2:
        assert time.monotonic() < until
        with closing(http.client.HTTPConnection("127.0.0.1", live.port, timeout=200)) as connection:
            worker = fetch(connection, "/health")["worker"]
            if worker in routes:
                time.sleep(0.02)
            else:
                routes[worker] = fetch(connection, target)["routes"][0]
    return routes


def agreed(live, clock):
    one, other = from_each_worker(live, f"{TRIP}?depart={DAY}T{clock}").values()
    assert one == other
    return one


def test_workers_map_one_network_file(live, saved):
    for worker in from_each_worker(live, TRIP):
        assert str(saved / "town.net") in [
            each.path for each in psutil.Process(worker).memory_maps()
        ]


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("POST", {}, 401),
        ("POST", {"Authorization": f"Bearer {TOKEN}!"}, 401),
        ("POST", TRUSTED | {"Origin": "http://127.0.0.1:1"}, 403),
        ("OPTIONS", {"Origin": "http://127.0.0.1:1", "Access-Control-Request-Method": "POST"}, 405),
    ],
)
def test_strangers_and_pages_cannot_post(live, method, headers, status):
    version = live.get("/health")["live_version"]
    response = live.send(
        method, "/live/rain", json=[{"time": DAY, "rain_mm_h": 9}], headers=headers
    )
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
    assert live.get("/health")["live_version"] == version


def test_rain_reaches_every_worker_and_is_held_for_an_hour(live):
    dry, later = agreed(live, "10:20"), agreed(live, "11:30")
    assert (
        live.post("/live/rain", [{"time": f"{DAY}T10:00", "rain_mm_h": 20}], headers=TRUSTED)[
            "rows"
        ]
        == 1
    )
    wet = agreed(live, "10:20")
    assert (wet["duration"] > dry["duration"], wet["rain"][:9]) == (True, "live rain")
    assert agreed(live, "11:30")["duration"] == later["duration"]
    assert live.get(TRIP, depart=f"{DAY}T10:20", rain_mm_h=0)["routes"][0] == dry
    assert abs(pd.Timestamp(live.get(TRIP)["routes"][0]["depart"]).timestamp() - time.time()) < 300


def test_no_answer_sees_half_an_update(live):
    """Each post sets the rain for both halves of a trip, so only two answers are whole."""

    def post(mm_h):
        rows = [{"time": f"{DAY}T12:{minute:02}", "rain_mm_h": mm_h} for minute in (0, 5, 10)]
        assert live.post("/live/rain", rows, headers=TRUSTED)["code"] == "Ok"

    def watch():
        with closing(http.client.HTTPConnection("127.0.0.1", live.port, timeout=200)) as connection:
            target = f"{TRIP}?depart={DAY}T12:04:30"
            found = (fetch(connection, target)["routes"][0] for _ in range(60))
            return {(each["duration"], each["eta"]["p50_s"]) for each in found}

    whole = set()
    for mm_h in (0, 50):
        post(mm_h)
        route = agreed(live, "12:04:30")
        whole.add((route["duration"], route["eta"]["p50_s"]))
    with ThreadPoolExecutor(2) as pool:
        watchers = [pool.submit(watch) for _ in range(2)]
        for mm_h in (0, 50) * 4:
            post(mm_h)
    assert len(whole) == 2
    assert set.union(*(each.result() for each in watchers)) <= whole


def crawl(car, start):
    """Return the fixes of a car that takes ten minutes down the western street."""
    points = builders.along([(200, 600), (0, 600), (0, 0), (400, 0)], 20)
    times = pd.Timestamp(start) + pd.to_timedelta(20 * np.arange(len(points)) + 30 * car, unit="s")
    return [
        {"vehicle_id": car, "time": str(at), "lon": lon, "lat": lat}
        for at, (lon, lat) in zip(times, places(*points), strict=True)
    ]


def test_slow_fixes_slow_the_route(live):
    usual = agreed(live, "14:22")
    fixes = [fix for car in range(6) for fix in crawl(car, f"{DAY} 14:00")]
    fixes.sort(key=lambda fix: fix["time"])
    stray = fixes[0] | {"time": "2200-01-01"}
    assert live.post("/live/fixes", [*fixes[:150], stray], headers=TRUSTED)["dropped"] == {
        "future": 1
    }
    assert live.post("/live/fixes", fixes[150:], headers=TRUSTED)["links"] > 0
    assert agreed(live, "14:22")["eta"]["p50_s"] > 1.2 * usual["eta"]["p50_s"]


def test_slow_readings_slow_the_route(live):
    def post(minutes, speeds_kph):
        rows = [
            {"detector_id": "west", "time": f"{DAY}T16:{minute:02}", "speed_kph": speed_kph}
            for minute, speed_kph in zip(minutes, speeds_kph, strict=True)
        ]
        assert live.post("/live/readings", rows, headers=TRUSTED)["code"] == "Ok"
        return agreed(live, "16:15")["duration"]

    usual = post((0, 5, 10), (30, 31, 29))
    assert post((0, 5, 10), (7, 5, 6)) > 1.05 * usual


@pytest.mark.parametrize(
    ("kind", "rows", "named"),
    [
        ("rain", [], "no rows"),
        ("rain", [{"time": f"{DAY}T18:00", "rain_mm_h": 5}, {"time": "noon"}], "rain[1].time"),
        ("rain", [{"time": f"{DAY}T18:00", "rain_mm": 5}], "earlier rows"),
        ("fixes", [{"vehicle_id": 1, "time": 0, "lon": 1}], "lat"),
        ("readings", [{"detector_id": "east", "time": DAY, "speed_kph": 5}], "east"),
        ("readings", [{"detector_id": "west", "time": DAY, "flow": 5}], "flow"),
    ],
)
def test_a_refused_post_changes_nothing(live, kind, rows, named):
    before = live.get(TRIP, depart=f"{DAY}T18:00")
    assert named in live.post(f"/live/{kind}", rows, headers=TRUSTED)["message"]
    assert live.get(TRIP, depart=f"{DAY}T18:00") == before


def test_a_feed_with_no_model_takes_rain_but_no_fixes(town):
    feed, ends = Feed(ge.Planner(town)), places((0, 570), (0, 30))
    with pytest.raises(ge.InputError, match="model"):
        feed.push_fixes(builders.trace([(0, 0)]))
    feed.push_rain(pd.DataFrame({"time": [builders.START], "rain_mm_h": 10.0}))
    planner, rain = feed.present
    wet = planner.route(*ends, depart=builders.START, rain=rain)
    assert wet.duration_s == pytest.approx(planner.route(*ends, rain_mm_h=10).duration_s, abs=0.01)


def test_a_monitor_reads_the_posts_too(saved, tmp_path):
    ((lon, lat),) = places((0, 300))
    times = pd.date_range("2024-08-30", f"{DAY} 15:45", freq="15min")
    past = pd.DataFrame({"detector_id": "west", "time": times, "lon": lon, "lat": lat})
    past["speed_kph"] = np.random.default_rng(0).normal(30, 2, len(times)).round(1)
    past.assign(bearing_deg=180).to_csv(tmp_path / "past.csv", index=False)
    detectors = ge.Detectors(*ge.read_detectors(tmp_path / "past.csv"))
    ge.Monitor.fit(detectors, effort=0.02).save(tmp_path / "town.monitor")

    files = "--readings", tmp_path / "past.csv", "--monitor", tmp_path / "town.monitor"
    with Server(saved / "town.net", *files, GEOENGINE_TOKEN=TOKEN) as server:
        usual = server.get(TRIP)["routes"][0]["duration"]
        rows = [{"detector_id": "west", "time": f"{DAY}T16:00", "speed_kph": 5}]
        reply = server.post("/live/readings", rows, headers=TRUSTED)
        assert reply["code"] == "Ok", reply
        assert server.get(TRIP, depart=f"{DAY}T16:15")["routes"][0]["duration"] > 1.05 * usual
