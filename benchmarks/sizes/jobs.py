"""The jobs to time, each once, in the order in which a user would run them."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

import geoengine as ge
from benchmarks.server.servers import running, target

WHEN = "2024-09-15 08:15"
Timer = Callable[[str, Callable[[], Any]], Any]


def time_all() -> dict[str, float]:
    """Return the elapsed seconds of each job on the inputs in the working folder."""
    seconds = {}

    def timed(name: str, job: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = job()
        seconds[name] = time.perf_counter() - start
        return result

    matched, planner = _learning(timed)
    results = _planning(timed, planner, matched) | _studies(timed, planner, matched)
    results |= _detectors(timed, planner)
    results |= {"network": planner.network, "speeds": planner, "match": matched}
    for name, result in results.items():
        timed(f"Map of {name}, saved", lambda result=result: result.explore().save("map.html"))
    _commands(timed)
    _endpoints(timed, matched)
    return seconds


def _learning(timed: Timer) -> tuple[ge.Matched, ge.Planner]:
    built = timed("from_osm", lambda: ge.Network.from_osm("city.osm.pbf"))
    timed("Network.save", lambda: built.save("city.net"))
    net = timed("Network.load", lambda: ge.Network.load("city.net"))
    timed("info", net.info)
    timed("links, nodes, turns", lambda: (net.links, net.nodes, net.turns))
    graph = timed("to_networkx", net.to_networkx)
    timed("from_networkx", partial(ge.Network.from_networkx, graph))
    del graph
    timed("from_lines, with u and v", lambda: ge.Network.from_lines(net.links))
    timed("from_lines, without", lambda: ge.Network.from_lines(net.links[["geometry"]]))

    fixes = timed("read_traces", lambda: ge.read_traces("gps.csv"))
    rain = timed("read_rain", lambda: ge.read_rain("rain.csv"))
    matched = timed("match", lambda: ge.match(net, fixes))
    timed("Its three tables", lambda: (matched.points, matched.links, matched.paths))
    timed("Matched.save", lambda: matched.save("matched"))
    stream = ge.StreamMatcher(net)
    hours = [rows for _, rows in fixes.groupby(fixes["time"].dt.floor("h"))][:24]
    timed("StreamMatcher, 24 pushes of an hour", lambda: [*map(stream.push, hours)])
    model = timed("TravelTimeModel.fit", lambda: ge.TravelTimeModel.fit(net, matched, rain=rain))
    timed("model.save", lambda: model.save("city.model"))
    timed("TravelTimeModel.load", lambda: ge.TravelTimeModel.load("city.model", net))
    timed("carry", lambda: model.carry(net))
    trips = matched.links.groupby("path_id").agg(
        depart=("enter_time", "first"), links=("link_id", list)
    )
    timed("predict", lambda: model.predict(trips, rain=rain))
    return matched, timed("Planner", lambda: ge.Planner(net, model))


def _planning(timed: Timer, planner: ge.Planner, matched: ge.Matched) -> dict[str, Any]:
    places, od = timed("read_places", lambda: ge.read_places("places.csv")), pd.read_csv("od.csv")
    a, b, c = places[["lon", "lat"]].to_numpy()[:3]
    few = places[:10]
    timed("The first route", lambda: planner.route(c, a))
    timed("route", lambda: planner.route(a, b).geometry)
    timed("The first route by departure", lambda: planner.route(c, a, depart=WHEN))
    timed("route by departure, with its ETA", lambda: planner.route(a, b, depart=WHEN).eta)
    timed("route by arrival, in rain", lambda: planner.route(a, b, arrive=WHEN, rain_mm_h=5))
    timed("nearest", lambda: planner.nearest(a, count=5))
    timed("latest_departure", lambda: planner.latest_departure(a, b, arrive=WHEN))
    timed("matrix by departure, 10 rows", lambda: planner.matrix(few, places, depart=WHEN))
    timed("matrix with ETAs, 10 x 10", lambda: planner.matrix(few, depart=WHEN, eta=True))
    timed("write_matrix to CSV", lambda: planner.write_matrix(places, places, "times.csv"))
    timed("with_scenario, and a route", lambda: planner.with_scenario(closed=[5]).route(a, b))
    live = partial(planner.with_live, matched=matched, now=WHEN)
    timed("with_live, and a route", lambda: live().route(a, b))
    jobs = {
        "alternatives": lambda: planner.alternatives(a, b),
        "profile": lambda: planner.profile(a, b, WHEN),
        "matrix": lambda: planner.matrix(places),
        "pairs": lambda: planner.pairs(od, depart=WHEN),
    }
    reach = planner.isochrones(a, minutes=[5, 10])
    timed("isochrones", lambda: planner.isochrones(a, minutes=[5, 10]).polygons)
    return {name: timed(name, job) for name, job in jobs.items()} | {"isochrones": reach}


def _studies(timed: Timer, planner: ge.Planner, matched: ge.Matched) -> dict[str, Any]:
    zones = timed("grid_zones", lambda: ge.studies.grid_zones(planner.network))
    od, busiest = pd.read_csv("od.csv"), matched.links["link_id"].mode()[:1].tolist()
    longest = matched.paths.nlargest(1, "distance_m").geometry.iloc[0]
    ends = [longest.interpolate(share, normalized=True) for share in (0.1, 0.5)]
    jobs = {
        "link_speeds": lambda study: study(matched, fold="day"),
        "reliability": lambda study: study(matched, min_passes=3),
        "bottlenecks": lambda study: study(matched),
        "compare": lambda study: study(matched, split="2024-09-09", min_passes=1),
        "corridor": lambda study: study(matched, *ends),
        "rain_effect": lambda study: study(matched, ge.read_rain("rain.csv"), min_passes=1),
        "junction_delays": lambda study: study(matched),
        "od_table": lambda study: study(matched, zones),
        "accessibility": lambda study: study(planner, ge.read_places("places.csv")),
        "link_loads": lambda study: study(planner, od),
        "closure_impact": lambda study: study(planner, od, closed=busiest),
        "critical_links": lambda study: study(planner, od, top=20),
    }
    found = {
        name: timed(name, partial(run, getattr(ge.studies, name))) for name, run in jobs.items()
    }
    for suffix in ("gpkg", "parquet", "geojson", "csv"):
        timed(f"Study.save to {suffix}", partial(found["bottlenecks"].save, f"study.{suffix}"))
    timed("write_osrm_speeds", lambda: ge.studies.write_osrm_speeds(planner, "speeds.csv"))
    timed("write_gmns", lambda: ge.studies.write_gmns(planner, "gmns"))
    timed("write_pgrouting", lambda: ge.studies.write_pgrouting(planner, "edges.sql"))
    timed("reliability, by street", lambda: ge.studies.reliability(matched, by="street"))
    timed("model.link_speeds", lambda: planner.model.link_speeds(planner.network, period="3h"))
    timed("A picture of a study", lambda: found["bottlenecks"].explore().save("map.png"))
    for name, source in (("match", matched), ("model", planner.model)):
        page = partial(ge.report, source, network=planner.network)
        timed(f"Report on a {name}, saved", lambda page=page: page().save("report.html"))
    return {name: found[name] for name in ("link_speeds", "accessibility")}


def _detectors(timed: Timer, planner: ge.Planner) -> dict[str, Any]:
    tables = timed("read_detectors", lambda: ge.read_detectors("readings.csv", sites="sites.csv"))
    table = timed("Detectors", lambda: ge.Detectors(*tables, network=planner.network))
    earlier, brief = table.between(end="2024-09-15"), {"effort": 0.1}
    timed("repair, effort 0.1", lambda: table.repair(**brief).readings)
    monitor = timed("Monitor.fit, effort 0.1", lambda: ge.Monitor.fit(earlier, **brief))
    timed("backtest of a day", lambda: monitor.forecasters["flow"].backtest(table))
    timed("StateClassifier.predict", lambda: monitor.classifier.predict(table))
    timed("with_live, from detectors", lambda: planner.with_live(detectors=table, now=WHEN))
    return {"snapshot": timed("Monitor.step", lambda: monitor.step(table, WHEN))}


def _commands(timed: Timer) -> None:
    a, b = (f"{row.lon},{row.lat}" for row in pd.read_csv("places.csv")[:2].itertuples())
    trip = f"city.net --from {a} --to {b}"
    commands = {
        "--help": "",
        "build": "city.osm.pbf -o again.net",
        "info": "city.net",
        "match": "city.net gps.csv -o again",
        "train": "city.net again -o again.model",
        "evaluate": "city.net again",
        "carry": "city.model again.net -o carried.model",
        "route": trip,
        "route --model": f"city.model {trip} --depart 2024-09-15T08:15",
        "route --map": f"map.html {trip}",
        "profile": f"{trip} --model city.model --day 2024-09-15",
        "matrix": "city.net places.csv -o times.parquet",
        "pairs": "city.net od.csv -o times.csv",
        "isochrones": f"city.net --from {a} -o reach.gpkg",
        "map": "city.net --model city.model -o map.html",
        "study bottlenecks": "city.net again --by street -o worst.gpkg",
        "report": "city.net again -o report.html",
        "detectors check": "readings.csv --sites sites.csv --network city.net",
    }
    for name, rest in commands.items():
        words = [sys.executable, "-m", "geoengine", *name.split(), *rest.split()]
        timed(
            f"`geoengine {name}`", partial(subprocess.run, words, check=True, capture_output=True)
        )


def _endpoints(timed: Timer, matched: ge.Matched) -> None:
    places = pd.read_csv("places.csv")[["lon", "lat"]].to_numpy()
    trace = matched.points[matched.points["path_id"] == 0][["lon", "lat"]].to_numpy()
    requests = {
        "route": target("route", places[:2]),
        "route with steps": target("route", places[:2], "steps=true"),
        "route with alternatives": target("route", places[:2], "alternatives=true"),
        "route by departure": target("route", places[:2], "depart=2024-09-15T08:15"),
        "table": target("table", places),
        "nearest": target("nearest", places[:1]),
        "match": target("match", trace),
        "profile": target("profile", places[:2], "day=2024-09-15"),
    }
    command = [sys.executable, "-m", "geoengine", "serve", "city.net", "--model", "city.model"]
    start = running(command)
    server = timed("`geoengine serve`, until it listens", start.__enter__)
    try:
        for name, url in requests.items():
            reply = timed(f"GET {name}, the first time", partial(server.read, url))
            if b'"Ok"' not in reply:
                raise SystemExit(f"{name}: {reply[:200]!r}")
    finally:
        start.__exit__(None, None, None)
