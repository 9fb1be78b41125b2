"""Fares: trips with two ends and two times, whose paths are planned since nobody recorded them."""

from typing import TYPE_CHECKING

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats
from geoengine.routing.costs import Costs, tagged_costs
from geoengine.traveltime.evidence import Evidence, join_evidence
from geoengine.traveltime.paths import Paths
from geoengine.traveltime.trip_routes import SNAP_RADIUS_M, TripRouter

if TYPE_CHECKING:
    from geoengine.network.network import Network

END_COLUMNS = ("origin_lon", "origin_lat", "destination_lon", "destination_lat")
SHORTEST_M = 50.0  # between the ends of a trip from A to B

_DRAWS, _PERTURBATION = 16, 0.3


def straight_m(ends: Floats) -> Floats:
    """Return the straight distance of each trip, given the lon and lat of both its ends."""
    east, north = (ends[:, 2:] - ends[:, :2]).T
    return DEGREE_M * np.hypot(east * np.cos(np.radians(ends[:, 1])), north)


def plan_fares(
    network: "Network", costs: Costs | None, ends: Floats, depart_s: Floats
) -> tuple[Paths, np.ndarray]:
    """Return the fares' best paths, and for each the reason it cannot be used, or ""."""
    router, graph = TripRouter(network), network.graph
    trips = router.snap(ends, depart_s)
    paths = router.plan(costs or tagged_costs(graph.links, graph.turns), trips)
    is_off = (np.diff(trips.origins.first) == 0) | (np.diff(trips.destinations.first) == 0)
    reason = np.full(len(ends), "", object)
    reason[paths.sizes == 0] = "no route between their ends"
    reason[straight_m(ends) < SHORTEST_M] = "both ends in one place"
    reason[is_off] = f"an end over {SNAP_RADIUS_M:g} m from any road"
    reason[(np.isnan(ends) | (ends == 0) & (ends[:, [1, 0, 3, 2]] == 0)).any(1)] = "no position"
    reason[np.isnan(depart_s)] = "no departure time, or one that the clocks repeat or skip"
    return paths, reason


def replanned(network: "Network", evidence: Evidence, costs: Costs, seed: int) -> Evidence:
    """Return the evidence with its fares planned anew, each on one of several perturbed costs.

    Near ties then share the fares, as they do the drivers, and no road stays fast for being unused.
    """
    router, generator = TripRouter(network), np.random.default_rng(seed)
    fares = evidence.take(np.flatnonzero(evidence.is_fare))
    trips = router.snap(fares.fare_ends, fares.paths.depart_s)
    parts = [evidence.take(np.flatnonzero(~evidence.is_fare))]
    for draw in range(min(_DRAWS, len(fares))):
        rows = np.arange(draw, len(fares), _DRAWS)
        noise = generator.lognormal(0, _PERTURBATION, len(costs.link_s)).astype(np.float32)
        paths = router.plan(costs._replace(link_s=costs.link_s * noise), trips.take(rows))
        parts.append(Evidence.totals(paths, fares.duration_s[rows], fares.fare_ends[rows]))
    return join_evidence(parts)
