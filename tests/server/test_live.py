"""Two workers that take live data. Each test speaks of a later hour than the one before."""

import hashlib
import http.client
import json
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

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
    shutil.copy(saved / "town.model", saved / "live.model")
    files = ("--model", saved / "live.model", "--sites", saved / "sites.csv")
    options = (*files, "--readings", saved / "readings.csv", "--workers", 2)
    with Server(saved / "town.net", *options, GEOENGINE_TOKEN=TOKEN, TMPDIR=str(scratch)) as server:
        server.get("/health")
        children = psutil.Process(server.process.pid).children()
        yield server
    assert all("reload was refused" in line for line in server.errors.splitlines()), server.errors
    assert (server.process.returncode, [*scratch.glob("geoengine*")]) == (0, [])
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


def test_workers_map_one_network_file(live):
    mapped = []
    for worker in from_each_worker(live, TRIP):
        mapped.append({each.path for each in psutil.Process(worker).memory_maps()})
    assert len([path for path in mapped[0] & mapped[1] if path.endswith("-town.net")]) == 1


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
        ("rain", [{"time": 20240902, "rain_mm": 5}], "before 2001"),
        ("rain", [{"time": DAY}], "rain_mm"),
        ("fixes", [{"vehicle_id": 1, "time": 0, "lon": 1}], "lat"),
        ("readings", [{"detector_id": "east", "time": DAY, "speed_kph": 5}], "east"),
        ("readings", [{"detector_id": "west", "time": DAY, "flow": 5}], "flow"),
    ],
)
def test_a_refused_post_changes_nothing(live, kind, rows, named):
    before = live.get(TRIP, depart=f"{DAY}T18:00")["routes"], live.get("/health")["live_version"]
    assert named in live.post(f"/live/{kind}", rows, headers=TRUSTED)["message"]
    assert (
        live.get(TRIP, depart=f"{DAY}T18:00")["routes"],
        live.get("/health")["live_version"],
    ) == before


def test_a_reply_says_what_live_data_it_used_and_its_age(live):
    used = live.get(TRIP, depart=f"{DAY}T16:40")["live"]
    assert used.keys() == {"version", "fixes", "readings"}
    assert (used["readings"]["time"], used["fixes"]["vehicles"]) == (f"{DAY}T16:15:00+03:00", 6)
    age_s = time.time() - pd.Timestamp(used["readings"]["time"]).timestamp()
    assert used["readings"]["age_s"] == pytest.approx(age_s, abs=30)
    assert used["readings"]["weight"] == pytest.approx(1 / np.e, abs=0.01)
    assert live.get(TRIP, depart=f"{DAY}T10:20")["live"].keys() == {"version", "rain"}
    assert live.get(TRIP, depart=f"{DAY}T10:20", rain_mm_h=1)["live"].keys() == {"version"}
    assert live.get(TRIP, live="false")["live"] is None


def test_metrics_add_up_over_the_workers(live):
    def sample(name, **labels):
        families = text_string_to_metric_families(live.send("GET", "/metrics").text)
        samples = (each for family in families for each in family.samples)
        return next(each.value for each in samples if (each.name, each.labels) == (name, labels))

    routes = "geoengine_request_duration_seconds_count"
    before = sample(routes, service="route", code="Ok")
    from_each_worker(live, TRIP)
    assert sample(routes, service="route", code="Ok") == before + 2
    assert sample("geoengine_live_rows_dropped_total", kind="fixes", reason="future") == 1
    assert sample("geoengine_live_version") == live.get("/health")["live_version"]


def test_a_file_that_is_written_over_changes_nothing_even_for_a_new_worker(live, saved):
    before, named = agreed(live, "16:15"), live.get("/health")["model"]
    (saved / "live.model").write_bytes((saved / "live.model").read_bytes()[:1000])
    psutil.Process(live.get("/health")["worker"]).kill()
    live.session.close()
    assert agreed(live, "16:15") == before
    assert "live.model" in live.post("/reload", None, headers=TRUSTED)["message"]
    health = live.get("/health")
    assert (health["model"], "live.model" in health["reload_error"]) == (named, True)
    assert agreed(live, "16:15") == before


def test_all_workers_take_up_a_new_model_together_and_keep_the_live_data(live, saved, town):
    depart = pd.date_range("2024-08-19", periods=200, freq="h", tz=town.timezone)
    links = [builders.link_ids(town, 31, 21, 11, 1)] * len(depart)
    trips = pd.DataFrame(
        {"trip_id": range(200), "depart": depart, "duration_s": 60, "links": links}
    )
    ge.TravelTimeModel.fit(town, trips).save(saved / "live.model")
    old, target = agreed(live, "16:15"), f"{TRIP}?depart={DAY}T16:15"
    psutil.Process(live.process.pid).send_signal(signal.SIGHUP)
    seen, until = [], time.monotonic() + 120
    while seen.count(seen and seen[-1]) < 30 or seen[-1] == old:
        assert time.monotonic() < until
        with closing(http.client.HTTPConnection("127.0.0.1", live.port, timeout=200)) as connection:
            seen.append(fetch(connection, target)["routes"][0])
        time.sleep(0.01)
    assert seen == [old] * (len(seen) - 30) + [agreed(live, "16:15")] * 30
    assert seen[-1]["duration"] > 1.05 * live.get(target, live="false")["routes"][0]["duration"]
    digest = hashlib.sha256((saved / "live.model").read_bytes()).hexdigest()
    assert live.get("/health")["model"] == {"file": "live.model", "sha256": digest}


def test_a_feed_with_no_model_takes_rain_but_no_fixes(town):
    feed, ends = Feed(ge.Planner(town)), places((0, 570), (0, 30))
    with pytest.raises(ge.InputError, match="model"):
        feed.push_fixes(builders.trace([(0, 0)]))
    feed.push_rain(pd.DataFrame({"time": [builders.START], "rain_mm_h": 10.0}))
    planner, rain = feed.present
    wet = planner.route(*ends, depart=builders.START, rain=rain)
    assert wet.duration_s == pytest.approx(planner.route(*ends, rain_mm_h=10).duration_s, abs=0.01)


def test_a_monitor_reads_the_posts_too_and_they_outlast_a_kill(run, saved, tmp_path):
    ((lon, lat),) = places((0, 300))
    times = pd.date_range("2024-08-30", f"{DAY} 15:45", freq="15min")
    past = pd.DataFrame({"detector_id": "west", "time": times, "lon": lon, "lat": lat})
    past["speed_kph"] = np.random.default_rng(0).normal(30, 2, len(times)).round(1)
    past.assign(bearing_deg=180).to_csv(tmp_path / "past.csv", index=False)
    detectors = ge.Detectors(*ge.read_detectors(tmp_path / "past.csv"))
    ge.Monitor.fit(detectors, effort=0.02).save(tmp_path / "town.monitor")

    files = "--readings", tmp_path / "past.csv", "--monitor", tmp_path / "town.monitor"
    files += "--state-dir", tmp_path / "state"
    with Server(saved / "town.net", *files, GEOENGINE_TOKEN=TOKEN) as server:
        usual = server.get(TRIP)["routes"][0]["duration"]
        rows = [{"detector_id": "west", "time": f"{DAY}T16:00", "speed_kph": 5}]
        reply = server.post("/live/readings", rows, headers=TRUSTED)
        assert reply["code"] == "Ok", reply
        (slowed,) = server.get(TRIP, depart=f"{DAY}T16:15")["routes"]
        assert slowed["duration"] > 1.05 * usual
        assert "note" not in server.get("/health")["live"]["readings"]
        second = run("serve", saved / "town.net", *files, "--port", 0, "--token", TOKEN)
        assert "in use by another server" in second.err
        worker = psutil.Process(server.get("/health")["worker"])
        server.post("/live/rain", [{"time": f"{DAY}T10:00", "rain_mm_h": 5}], headers=TRUSTED)
        server.process.kill()
    assert not worker.is_running() or worker.status() == "zombie" or worker.wait(30) is None
    with Server(saved / "town.net", *files, GEOENGINE_TOKEN=TOKEN) as server:
        (again,) = server.get(TRIP, depart=f"{DAY}T16:15")["routes"]
        assert (again["duration"], server.get("/health")["live_version"]) == (slowed["duration"], 2)
        assert len([*(tmp_path / "state").glob("geoengine-serve-*")]) == 1
