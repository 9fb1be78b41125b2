"""A simulated town whose true travel times are known."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from tests.builders import grid, link_ids, osm_network

ZONE = "Europe/Helsinki"
MONDAY = pd.Timestamp("2024-09-02", tz=ZONE)
SLOW_STREET = (21, 22, 23, 24, 25)  # eastwards it takes twice as long as the others
LINK_S, RUSH, WET = 30.0, 1.5, 1.25
ENDS = ["origin_lon", "origin_lat", "destination_lon", "destination_lat"]


def network():
    return osm_network(*grid(5))


def at(day, hour):
    return MONDAY + pd.Timedelta(days=day, hours=hour)


def rain_table(days=14):
    """6 mm/h from 12:00 to 16:00 on every second day."""
    start = pd.date_range(MONDAY, periods=24 * days, freq="h")
    wet = (start.day % 2 == 0) & (start.hour >= 12) & (start.hour < 16)
    return pd.DataFrame({"time": start + pd.Timedelta(hours=1), "rain_mm": 6.0 * wet})


def passes(net, count, *, days=range(7), seed=0, noise=0.25):
    """Return a table like `Matched.links` of random walks that never turn back."""
    generator, links = np.random.default_rng(seed), net.graph.links
    usual_s = np.full(len(links.tail), LINK_S)
    usual_s[link_ids(net, *SLOW_STREET)] *= 2
    onward = [np.flatnonzero(links.tail == head) for head in links.head]
    onward = [each[each != twin].tolist() for each, twin in zip(onward, links.twin, strict=True)]
    rows = []
    for trip in range(count):
        day, hour = generator.choice(days), generator.uniform(5, 22)
        pace = RUSH if day % 7 < 5 and 7.5 <= hour < 9.5 else 1.0
        pace *= WET if day % 2 == 0 and 12 <= hour < 16 else 1.0
        link, clock_s = generator.integers(len(usual_s)), day * 86_400 + hour * 3600
        for luck in generator.gamma(noise**-2, noise**2, generator.integers(3, 14)):
            rows.append((trip, link, clock_s, clock_s + usual_s[link] * pace * luck))
            clock_s, link = rows[-1][3], onward[link][generator.integers(len(onward[link]))]
    table = pd.DataFrame(rows, columns=["trip_id", "link_id", "enter_time", "exit_time"])
    for name in ("enter_time", "exit_time"):
        table[name] = MONDAY + pd.to_timedelta(table[name], unit="s")
    return table.assign(share=1.0, fix_gap_s=5.0)


def as_trips(table):
    """Keep only each trip's path and total time."""
    trips = table.groupby("trip_id", as_index=False).agg(
        depart=("enter_time", "first"), links=("link_id", list), end=("exit_time", "last")
    )
    return trips.assign(duration_s=(trips.pop("end") - trips["depart"]).dt.total_seconds())


def commutes(net, count, *, days=range(7), seed=0, shunned=(), day_pace=lambda _: 1.0):
    """Return trips between random junctions, whose drivers shun some links and stray a little."""
    generator, links, nodes = np.random.default_rng(seed), net.graph.links, net.graph.nodes
    true_s = np.full(len(links.tail), LINK_S)
    true_s[link_ids(net, *SLOW_STREET)] *= 2
    liked_s = true_s.copy()
    liked_s[list(shunned)] *= 4
    link_of = {ends: link for link, ends in enumerate(zip(links.tail, links.head, strict=True))}
    rows = []
    for _ in range(count):
        start, at = generator.choice(len(nodes.lon), 2, replace=False)
        ends = nodes.lon[start], nodes.lat[start], nodes.lon[at], nodes.lat[at]
        felt_s = liked_s * generator.lognormal(0, 0.1, len(true_s))
        graph = sparse.csr_array((felt_s, (links.tail, links.head)))
        before, path = dijkstra(graph, indices=start, return_predecessors=True)[1], []
        while at != start:
            path, at = [link_of[before[at], at], *path], before[at]
        day, hour = generator.choice(days), generator.uniform(5, 22)
        pace = day_pace(day) * (RUSH if day % 7 < 5 and 7.5 <= hour < 9.5 else 1.0)
        took_s = true_s[path].sum() * pace * generator.lognormal(0, 0.15)
        rows.append((MONDAY + pd.Timedelta(days=day, hours=hour), path, took_s, *ends))
    return pd.DataFrame(rows, columns=["depart", "links", "duration_s", *ENDS])
