"""On Porto: accessibility for every node beside pandana, and learned speeds loaded into OSRM."""

import shutil
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.inputs import random_pairs
from benchmarks.routing.timing import cpu_s, print_row, spelt

DEPART = "2013-07-01 08:30"
CASES = ((30, 2), (30, 5), (30, 10), (1, 5))  # a place at one node in so many, and the minutes
REPEATED = (30, 5)


def learned_planner(data: Path) -> ge.Planner:
    """Return a planner learned from the taxi traces. The model is kept beside the peers' data."""
    network = ge.Network.from_osm(data / "osm" / "porto.osm.pbf")
    file = peers.HOME / "data" / f"porto-{network.fingerprint}.model"
    try:
        return ge.Planner(network, ge.TravelTimeModel.load(file, network))
    except ge.StorageError:
        matched = ge.match(network, ge.read_traces(data / "gps" / "porto_taxi.csv"))
        ge.TravelTimeModel.fit(network, matched).save(file)
        return ge.Planner(network, ge.TravelTimeModel.load(file, network))


def report_access(learned: ge.Planner) -> None:
    """Count places from every node on tagged speeds, then check costs that are held still."""
    network = learned.network
    planner, spots = ge.Planner(network), network.nodes[["lon", "lat"]].to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        graph = _node_graph(network, Path(folder, "graph.npz"))
        theirs = _rival("pandana_counts", graph=graph, cases=CASES, repeated=REPEATED)

    def timed(
        planner: ge.Planner, every: int, rounds: int = 1, **options: Any
    ) -> tuple[float, Any]:
        found = []

        def job(_: object) -> None:
            found.append(ge.studies.accessibility(planner, spots[::every], threads=1, **options))

        return cpu_s(job, rounds=rounds), found[0]["reachable"]

    timed(learned, 30, origins=spots[:9], depart=DEPART)  # load the compiled code
    timed(planner, 30, origins=spots[:9])
    print(f"\nAccessibility from each of {len(spots):,} nodes:")
    print_row(
        "Places",
        "Minutes",
        "geoengine",
        "pandana",
        "Times faster",
        "Mean count, ours",
        "pandana's",
        header=True,
    )
    for (every, minutes), (peer_s, peer_mean) in zip(CASES, theirs["cases"], strict=True):
        ours_s, counts = timed(planner, every, minutes=minutes)
        row = spelt(ours_s), spelt(peer_s), f"{peer_s / ours_s:.1f}", f"{counts.mean():,.1f}"
        print_row(f"{len(spots[::every]):,}", minutes, *row, f"{peer_mean:,.1f}")
    print(
        f"\npandana first takes {spelt(theirs['build_s'])} to contract the graph. It can keep "
        f"every node's {REPEATED[1]}-minute range, in {spelt(theirs['precompute_s'])}, and then "
        f"sums a new variable in {spelt(theirs['repeated_s'])}."
    )

    options: dict[str, Any] = {"minutes": 10, "depart": DEPART}
    held_s, held = timed(learned, 30, **options)
    exact_s, exact = timed(learned, 30, origins=spots[::250], exact=True, **options)
    miss = np.abs(held[::250].to_numpy() - exact.to_numpy())
    print(
        f"\nWith learned speeds at {DEPART[-5:]}, 10 minutes from every node takes "
        f"{spelt(held_s)}. On {len(exact)} nodes, following the clock takes "
        f"{spelt(exact_s / len(exact))} a node, and the counts differ by "
        f"{miss.sum() / exact.sum():.2%} in all and by {miss.max():.0f} at most, of "
        f"{exact.mean():.0f} on average."
    )


def report_osrm(planner: ge.Planner, data: Path) -> None:
    """Route in OSRM before and after it loads our speeds, and stop if it does not use them."""
    pairs = random_pairs(planner.network, 500).lonlat
    prepared = Path(peers.osrm(data / "osm" / "porto.osm.pbf", "MLD").path)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "speeds.csv")
        count = ge.studies.write_osrm_speeds(planner, file, depart=DEPART)
        written = {(a, b): kph for a, b, kph in np.loadtxt(file, np.int64, delimiter=",").tolist()}
        copy = shutil.copytree(prepared.parent, Path(folder, "osrm")) / prepared.name
        before = _rival("osrm_routes", osrm=str(copy), pairs=pairs.tolist())
        peers.osrm_tool("customize", copy, "--segment-speed-file", file)
        after = _rival("osrm_routes", osrm=str(copy), pairs=pairs.tolist())

    ours_s = planner.pairs(pairs[:, 0], pairs[:, 1], depart=DEPART).durations_s
    print(f"\nOSRM on {len(pairs)} routes, before and after it loads {count:,} rows of speeds:")
    print_row(
        "",
        "Distance on our rows",
        "Distance at our speed",
        "Median gap from our duration",
        header=True,
    )
    for name, routes in (("Before", before), ("After", after)):
        loaded, agreeing = _use_of(written, routes)
        theirs_s = np.array([route[0] if route else np.nan for route in routes])
        gap = np.nanmedian(np.abs(theirs_s / ours_s - 1))
        print_row(name, f"{loaded:.2%}", f"{agreeing:.2%}", f"{gap:.1%}")
    if agreeing < 0.95:
        raise SystemExit("OSRM does not drive at the speeds in the file")


def _use_of(written: dict[tuple[int, int], int], routes: list[Any]) -> tuple[float, float]:
    """Return the shares of distance that OSRM credits to a file, and drives at the file's speed."""
    rows = []
    for _, nodes, *columns in filter(None, routes):
        speeds = [written.get((int(a), int(b)), np.nan) for a, b in pairwise(nodes)]
        rows += list(zip(speeds, *columns, strict=False))[1:-1]  # the ends are driven in part
    kph, metres, seconds, source = np.array(rows).T
    agrees = np.abs(3.6 * metres / kph - seconds) <= 0.1 + 0.01 * seconds  # it keeps tenths
    return np.average(source > 0, weights=metres), np.average(agrees, weights=metres)


def _node_graph(network: ge.Network, file: Path) -> str:
    """Save the links for pandana. It has no turns, so each link also pays for its cheapest one."""
    nodes, links = network.graph.nodes, network.graph.links
    turn_s = network.turns.query("angle_deg != 180").groupby("from_link")["cost_s"].min()
    cost_s = links.cost_s + turn_s.reindex(range(len(links.tail)), fill_value=0).to_numpy()
    np.savez(file, lon=nodes.lon, lat=nodes.lat, tail=links.tail, head=links.head, cost_s=cost_s)
    return str(file)


def _rival(job: str, **given: Any) -> Any:
    return peers.run(Path(__file__).with_name("rivals.py"), {"job": job} | given)
