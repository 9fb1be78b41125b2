"""Accessibility from every node beside pandana: by car in Porto, and on foot in Milan."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import geoengine as ge
from benchmarks.routing.timing import cpu_s, print_row, spelt
from benchmarks.studies.porto import DEPART, rival

# A place at one node in so many, and the minutes. pandana also repeats the second.
DRIVING = ((30, 2), (30, 5), (30, 10), (1, 5))
WALKING = ((30, 5), (30, 10), (30, 15))


def report_beside_pandana(network: ge.Network, cases: Sequence[tuple[int, int]]) -> None:
    """Count places from every node on tagged speeds."""
    planner, nodes = ge.Planner(network), len(network.nodes)
    with tempfile.TemporaryDirectory() as folder:
        graph = _node_graph(network, Path(folder, "graph.npz"))
        theirs = rival("pandana_counts", graph=graph, cases=cases, repeated=cases[1])
    _timed(planner, 30, origins=network.nodes[:9])  # load the compiled code
    print(f"\nAccessibility from each of {nodes:,} nodes of a {network.network_type} network:")
    names = "geoengine", "pandana", "Times faster", "Mean count, ours", "pandana's"
    print_row("Places", "Minutes", *names, header=True)
    for (every, minutes), (peer_s, peer_mean) in zip(cases, theirs["cases"], strict=True):
        ours_s, counts = _timed(planner, every, minutes=minutes)
        row = spelt(ours_s), spelt(peer_s), f"{peer_s / ours_s:.1f}", f"{counts.mean():,.1f}"
        print_row(f"{-(-nodes // every):,}", minutes, *row, f"{peer_mean:,.1f}")
    print(
        f"\npandana first takes {spelt(theirs['build_s'])} to contract the graph. It can keep "
        f"every node's {cases[1][1]}-minute range, in {spelt(theirs['precompute_s'])}, and then "
        f"sums a new variable in {spelt(theirs['repeated_s'])}."
    )


def report_held_costs(learned: ge.Planner) -> None:
    """Compare costs that are held at their mean with following the clock."""
    spots = learned.network.nodes[["lon", "lat"]].to_numpy()
    _timed(learned, 30, origins=spots[:9], depart=DEPART)
    options: dict[str, Any] = {"minutes": 10, "depart": DEPART}
    held_s, held = _timed(learned, 30, **options)
    exact_s, exact = _timed(learned, 30, origins=spots[::250], exact=True, **options)
    miss = np.abs(held[::250].to_numpy() - exact.to_numpy())
    print(
        f"\nWith learned speeds at {DEPART[-5:]}, 10 minutes from every node takes "
        f"{spelt(held_s)}. On {len(exact)} nodes, following the clock takes "
        f"{spelt(exact_s / len(exact))} a node, and the counts differ by "
        f"{miss.sum() / exact.sum():.2%} in all and by {miss.max():.0f} at most, of "
        f"{exact.mean():.0f} on average."
    )


def _timed(planner: ge.Planner, every: int, **options: Any) -> tuple[float, Any]:
    places, found = planner.network.nodes[["lon", "lat"]].to_numpy()[::every], []

    def job(_: object) -> None:
        found.append(ge.studies.accessibility(planner, places, threads=1, **options))

    return cpu_s(job, rounds=2), found[0]["reachable"]


def _node_graph(network: ge.Network, file: Path) -> str:
    """Save the open links for pandana. It has no turns, so each pays for its cheapest one."""
    nodes, links = network.graph.nodes, network.graph.links
    turn_s = network.turns.query("angle_deg != 180").groupby("from_link")["cost_s"].min()
    cost_s = links.cost_s + turn_s.reindex(range(len(links.tail)), fill_value=0).to_numpy()
    edges = {"tail": links.tail, "head": links.head, "cost_s": cost_s}
    is_open = network.access().is_open
    np.savez(
        file, lon=nodes.lon, lat=nodes.lat, **{name: each[is_open] for name, each in edges.items()}
    )
    return str(file)
