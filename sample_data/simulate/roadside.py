"""Where the loop detectors lie, and where and when a lane is closed."""

from dataclasses import dataclass

from .city import City
from .demand import RoutePool
from .scenario import DAYS, Stream, day_kind, generator

DETECTORS = 64
CLOSURE_S = 1800
CLOSURE_SPEED_KPH = 15
_SHORTEST_EDGE_M = 45
_LOOP_SETBACK_M = 40
_CLOSURE_SITES = 10
_BUSY_HOURS = {"weekday": (7.5, 17.5), "saturday": (11.5, 15.5), "sunday": (12.5, 16)}


@dataclass(frozen=True)
class Site:
    """A detector: one loop in each lane of an edge."""

    detector_id: str
    edge: int
    position_m: float


@dataclass(frozen=True)
class Closure:
    """The kerb lane blocked between a detector and its stop line, from a second of the day."""

    site: Site
    position_m: float
    start_s: int


def place_detectors(city: City, pool: RoutePool) -> list[Site]:
    """Put detectors on the busiest approaches, 40 m before the stop line or else half way."""
    approaches = {first for first, _ in city.turns}
    roomy = [number for number in approaches if city.edges[number].length_m >= _SHORTEST_EDGE_M]
    busiest = sorted(roomy, key=lambda number: -_load(city, pool, number))[:DETECTORS]
    northmost_first = sorted(busiest, key=lambda number: -city.edges[number].link.line.centroid.y)
    sites = []
    for rank, number in enumerate(northmost_first, 1):
        length_m = city.edges[number].length_m
        sites.append(Site(f"D{rank:02}", number, max(length_m - _LOOP_SETBACK_M, length_m / 2)))
    return sites


def _load(city: City, pool: RoutePool, edge: int) -> float:
    """Score an edge by its peak flow times how full that makes each lane of green."""
    return pool.peak_flows[edge] ** 2 / city.edges[edge].green_lanes


def plan_closures(city: City, pool: RoutePool, sites: list[Site]) -> dict[int, Closure]:
    """Close a lane of a busy two-lane approach to lights in the daytime of every second day."""
    rng = generator(Stream.CLOSURES)
    two_lanes = [site for site in sites if city.edges[site.edge].link.road.lanes == 2]
    lit = [site for site in two_lanes if city.edges[site.edge].ends_at_signal]
    busiest = sorted(lit, key=lambda site: -_load(city, pool, site.edge))[:_CLOSURE_SITES]
    closures = {}
    for day in range(0, DAYS, 2):
        site = busiest[rng.integers(len(busiest))]
        start_s = 300 * round(12 * rng.uniform(*_BUSY_HOURS[day_kind(day)]))
        closures[day] = Closure(site, city.edges[site.edge].length_m - 12, start_s)
    return closures
