"""Our paths beside OSRM's for random pairs, and the kinds of disagreement.

OSRM's path is laid on our links. Where we allow it, it cannot be faster than ours by our costs.
Where we do not, the first thing that stops it is listed.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.inputs import random_pairs, rival
from benchmarks.routing.timing import print_row
from geoengine.network.ragged import owners
from geoengine.planner.route import Route

CITIES = ("porto", "milan", "heidelberg")


class Verdict(NamedTuple):
    """One pair."""

    overlap: float  # the share of our route's length that OSRM's also drives
    time_ratio: float  # our duration over OSRM's
    regret: float  # OSRM's path over ours, by our costs; NaN if we do not allow it
    obstacle: str
    ends: str


def report(data: Path, cities: Sequence[str], worst: int) -> None:
    """Print the table, and then the worst disagreements."""
    print_row(
        "City",
        "Both route",
        "Mean overlap",
        "Overlap of 90% or more",
        "Our time / OSRM's: p5, p50, p95",
        "OSRM's path allowed",
        "Its cost / ours: min, p50, p99",
        header=True,
    )
    verdicts = {city: compare(data / "osm" / f"{city}.osm.pbf") for city in cities}
    for city, found in verdicts.items():
        overlap, ratio, regret = np.array([each[:3] for each in found]).T
        print_row(
            city.title(),
            len(found),
            f"{overlap.mean():.1%}",
            f"{(overlap >= 0.9).mean():.0%}",
            ", ".join(f"{each:.2f}" for each in np.percentile(ratio, [5, 50, 95])),
            f"{np.isfinite(regret).mean():.1%}",
            ", ".join(f"{each:.3f}" for each in np.nanpercentile(regret, [0, 50, 99])),
        )
    for city, found in verdicts.items() if worst else ():
        print(f"\n{city.title()}:")
        for obstacle, count in Counter(
            each.obstacle for each in found if each.obstacle
        ).most_common(worst):
            print(f"- {count} of OSRM's paths meet {obstacle}")
        ranked = sorted(found, key=lambda each: -abs(np.log(each.time_ratio)))[:worst]
        ranked += sorted(found, key=lambda each: -np.nan_to_num(each.regret))[:worst]
        for each in ranked:
            print(
                f"- {each.ends}: overlap {each.overlap:.0%}, time {each.time_ratio:.2f},",
                f"cost {each.regret:.2f}",
                each.obstacle,
            )


def compare(extract: Path) -> list[Verdict]:
    """Return a verdict on each of 1,000 pairs that both engines can route."""
    network = ge.Network.from_osm(extract)
    planner, pairs = ge.Planner(network), random_pairs(network, 1000).lonlat
    shapes, links = network.graph.shapes, network.graph.links
    owner, node = owners(shapes.first_point).tolist(), shapes.osm_node_id.tolist()
    link_of = {
        (node[at], node[at + 1]): one
        for at, (one, other) in enumerate(pairwise(owner))
        if one == other
    }

    verdicts = []
    for pair, theirs in zip(
        pairs, rival("osrm_paths", osrm=peers.osrm(extract).path, pairs=pairs), strict=True
    ):
        route = planner.route(*pair)
        if theirs is None or not route.duration_s:
            continue
        duration_s, _, nodes = theirs
        segments = [each for each in pairwise(nodes) if each[0] != each[1]]
        path = [link for link, _ in groupby(link_of.get(each, each) for each in segments)]
        driven_m = links.length_m[route.link_ids] * route.link_shares
        overlap = driven_m[np.isin(route.link_ids, [x for x in path if isinstance(x, int)])].sum()
        cost_s, obstacle = _cost_s(network, route, path)
        ends = " to ".join(f"{lon:.6f},{lat:.6f}" for lon, lat in pair)
        ratio, regret = route.duration_s / duration_s, cost_s / route.duration_s
        verdicts.append(Verdict(overlap / driven_m.sum(), ratio, regret, obstacle, ends))
    return verdicts


def _cost_s(network: ge.Network, route: Route, path: list[Any]) -> tuple[float, str]:
    """Return our cost for OSRM's path, or NaN and what forbids it."""
    links, turns, label = network.graph.links, network.graph.legal, network.graph.nodes.label
    if missing := [each for each in path if isinstance(each, tuple)]:
        return np.nan, "no link from node {} to {}".format(*missing[0])
    total_s, state = float(links.cost_s[path].sum()), path[0]
    for one, other in pairwise(path):
        onward = np.arange(turns.first_turn[state], turns.first_turn[state + 1])
        onward = onward[turns.state_link[turns.to_state[onward]] == other]
        if not len(onward):
            ways, node = links.osm_way_id[[one, other]], label[links.head[one]]
            return np.nan, f"no turn from way {ways[0]} to {ways[1]} at node {node}"
        total_s, state = total_s + float(turns.cost_s[onward[0]]), turns.to_state[onward[0]]

    for waypoint, link, is_start in zip(
        route.waypoints, (path[0], path[-1]), (True, False), strict=True
    ):
        if waypoint.link_id not in (link, links.twin[link]):
            return np.nan, "another first or last road"
        share = waypoint.offset_m / links.length_m[link]
        total_s -= float(links.cost_s[link]) * (
            share if (waypoint.link_id == link) == is_start else 1 - share
        )
    return total_s, ""
