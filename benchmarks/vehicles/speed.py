"""CPU time of routes and tables, through the public API on one thread."""

from collections.abc import Iterator, Sequence

import geoengine as ge
from benchmarks.routing.inputs import rival
from benchmarks.routing.timing import cpu_s, print_row, spelt
from benchmarks.vehicles.trips import DEPART, Trips
from tests.routing.made_up import MadeUpModel


def report(cases: Sequence[Trips]) -> None:
    """Print the table."""
    print_row("Vehicle", "City", "Job", "geoengine", "Peer", "Peer's time", "Ratio", header=True)
    for trips in cases:
        for job, ours_s, peer, peer_s in _truck(trips) if trips.is_truck else _active(trips):
            print_row(
                *trips.labels, job, spelt(ours_s), peer, spelt(peer_s), f"**{peer_s / ours_s:.1f}**"
            )


def _active(trips: Trips) -> Iterator[tuple[str, float, str, float]]:
    planner, job = trips.planner, trips.peer() | {"pairs": trips.pairs}
    pairs = [(tuple(one), tuple(other)) for one, other in trips.pairs.tolist()]
    ours_s = cpu_s(lambda pair: planner.route(*pair).geometry, pairs)
    yield "One route, with geometry", ours_s, "OSRM CH", rival("osrm_route", **job)
    origins, destinations = trips.pairs.transpose(1, 0, 2)
    ours_s = cpu_s(lambda _: planner.matrix(origins, destinations, threads=1).durations_s)
    yield "1000 x 1000 matrix", ours_s, "OSRM CH", rival("osrm_matrix", **job)


def _truck(trips: Trips) -> Iterator[tuple[str, float, str, float]]:
    network, pairs = trips.planner.network, trips.pairs[:200].tolist()
    peer_s = rival("valhalla_route", **trips.peer(), pairs=pairs)
    for costs, model in [("tagged speeds", None), ("made-up rush hours", MadeUpModel(network))]:
        route = ge.Planner(network, model, vehicle="truck").route
        ours_s = cpu_s(lambda pair, route=route: route(*pair, depart=DEPART).geometry, pairs)
        yield f"One route by departure, {costs}", ours_s, "Valhalla", peer_s
