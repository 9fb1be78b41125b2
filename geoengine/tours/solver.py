"""The vehicle routing problem with time windows on fixed times, solved by PyVRP's local search."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from geoengine.errors import GeoEngineError
from geoengine.jit import Floats, Ints

try:
    import pyvrp
    import pyvrp.search
except ModuleNotFoundError as error:
    raise GeoEngineError("tours need PyVRP: pip install 'geoengine-routing[tours]'") from error

ANY_VEHICLE = -1

_TICKS_PER_S = 100  # PyVRP counts in whole numbers
_NEVER_S = 1e7  # stands for a missing route, and for a missing limit
_MOST_PENALTY = 100_000  # for each tick of lateness
_FIRST_PENALTY = 5
_NEIGHBOURS = 25  # of a stop, among which moves are tried
_HISTORY = 4  # of late acceptance, for each iteration a stop: a short search must settle soon


class Stops(NamedTuple):
    """What each stop asks for. Stop ``i`` is at place ``i``, and times may be infinite."""

    service_s: Floats
    earliest_s: Floats
    latest_s: Floats
    demand: Floats
    vehicle: Ints  # the one that must serve it, or ANY_VEHICLE


class Shift(NamedTuple):
    """What one vehicle can do."""

    start_place: int
    end_place: int
    start_s: float
    end_s: float = math.inf
    capacity: float = math.inf
    kind: int = 0  # its matrices
    cost_s: float = 0.0  # of using it at all, as seconds of driving


class Matrices(NamedTuple):
    """Seconds from each place to each, for one kind of vehicle. NaN is no route."""

    driving_s: Floats  # whose sum is minimised
    allowed_s: Floats  # which the windows must leave room for


def solve(
    stops: Stops,
    shifts: Sequence[Shift],
    matrices: Sequence[Matrices],
    *,
    iterations: int,
    seed: int,
    initial: Sequence[Sequence[int]] | None = None,
    advance: Callable[[float], None] = lambda _: None,
) -> list[list[int]]:
    """Return each vehicle's stops in order: as many as fit, with the least driving.

    The search starts from any `initial` tours, which need not fit.
    """
    groups = _like_vehicles(stops, shifts)
    data = _problem_data(stops, shifts, matrices, groups)
    routes = [
        pyvrp.Route(data, list(initial[vehicle]), group)
        for group, vehicles in enumerate(groups)
        for vehicle in vehicles
        if initial and initial[vehicle]
    ]
    best = _search(data, pyvrp.Solution(data, routes), iterations, seed, advance)

    tours: list[list[int]] = [[] for _ in shifts]
    for route in best.routes():
        vehicle = groups[route.vehicle_type()].pop(0)
        tours[vehicle] = [activity.idx for activity in route if activity.is_client()]
    return tours


def shortest_order(
    durations_s: Floats,
    *,
    first: int | None,
    last: int | None,
    advance: Callable[[float], None] = lambda _: None,
) -> list[int]:
    """Return all places in the order of the quickest path, from and to any that are given.

    With `first` equal to `last` it is the travelling salesman's round, without its return.
    Places that cannot be reached may be missing.
    """
    others = [place for place in range(len(durations_s)) if place not in (first, last)]
    ends = [len(durations_s) if end is None else end for end in (first, last)]
    padded_s = np.pad(durations_s, (0, 1))  # an open end is a place that is 0 s from all others
    matrix_s, count = padded_s[np.ix_(others + ends, others + ends)], len(others)
    zero, never = np.zeros(count), np.full(count, np.inf)
    stops = Stops(zero, -never, never, zero, np.full(count, ANY_VEHICLE))
    tour: list[int] = []
    if others:
        shift, matrices = Shift(count, count + 1, 0.0), Matrices(matrix_s, matrix_s)
        (tour,) = solve(
            stops, [shift], [matrices], iterations=usual_iterations(count), seed=0, advance=advance
        )
    order = [first, *(others[stop] for stop in tour), None if last == first else last]
    return [place for place in order if place is not None]


def usual_iterations(count: int) -> int:
    """Return how long to search for a number of stops."""
    return min(4 * count**2, 4000 + 20 * count)


def _like_vehicles(stops: Stops, shifts: Sequence[Shift]) -> list[list[int]]:
    """Group the vehicles that can stand in for one another."""
    named, groups = set(stops.vehicle.tolist()), dict[object, list[int]]()
    for vehicle, shift in enumerate(shifts):
        groups.setdefault(vehicle if vehicle in named else shift, []).append(vehicle)
    return list(groups.values())


def _ticks(seconds: Floats) -> Any:
    ticks = np.ceil(np.fmin(seconds, _NEVER_S) * _TICKS_PER_S).astype(np.int64)
    np.fill_diagonal(ticks, 0)
    return ticks


def _problem_data(
    stops: Stops, shifts: Sequence[Shift], matrices: Sequence[Matrices], groups: list[list[int]]
) -> pyvrp.ProblemData:
    zero_s, count = min(shift.start_s for shift in shifts), len(stops.demand)

    def clock(time_s: float) -> int:
        return int(min(max(time_s - zero_s, 0), _NEVER_S / 2) * _TICKS_PER_S)

    # One prize outweighs any detour, and one unit of load is about as grave as one tick.
    longest_s = max(np.nanmax(each.driving_s, initial=1.0) for each in matrices)
    prize = int((4 * longest_s + max(shift.cost_s for shift in shifts)) * _TICKS_PER_S)
    scale = 10.0 ** round(5 - math.log10(stops.demand.mean() or 1))
    loads = np.ceil(stops.demand * scale - 1e-6).astype(np.int64).tolist()
    # A stop that names its vehicle has a load of a sort that only this vehicle can carry.
    named = sorted(set(stops.vehicle.tolist()) - {ANY_VEHICLE})
    clients = [
        pyvrp.Client(
            location=stop,
            delivery=[loads[stop], *(prize * (vehicle == each) for each in named)],
            service_duration=math.ceil(service_s * _TICKS_PER_S),
            tw_early=clock(earliest_s),
            tw_late=clock(latest_s),
            prize=prize,
            required=False,
        )
        for stop, (service_s, earliest_s, latest_s, _, vehicle) in enumerate(
            zip(*(column.tolist() for column in stops), strict=True)
        )
    ]
    types = []
    for vehicles in groups:
        shift = shifts[vehicles[0]]
        room = int(min(shift.capacity * scale + 1e-6, sum(loads)))
        types.append(
            pyvrp.VehicleType(
                num_available=len(vehicles),
                capacity=[room, *(prize * count * (each in vehicles) for each in named)],
                start_depot=shift.start_place - count,
                end_depot=shift.end_place - count,
                tw_early=clock(shift.start_s),
                tw_late=clock(shift.end_s),
                profile=shift.kind,
                fixed_cost=round(shift.cost_s * _TICKS_PER_S),
            )
        )
    places = range(len(matrices[0].driving_s))
    return pyvrp.ProblemData(
        [pyvrp.Location(0, 0) for _ in places],
        clients,
        [pyvrp.Depot(place) for place in places[count:]],
        types,
        [_ticks(each.driving_s) for each in matrices],
        [_ticks(each.allowed_s) for each in matrices],
    )


def _search(
    data: pyvrp.ProblemData,
    initial: pyvrp.Solution,
    iterations: int,
    seed: int,
    advance: Callable[[float], None],
) -> pyvrp.Solution:
    """Run iterated local search for a number of steps, so that a seed always gives one result."""
    nearest = pyvrp.search.NeighbourhoodParams(num_neighbours=_NEIGHBOURS)
    neighbours = pyvrp.search.compute_neighbours(data, nearest)
    search = pyvrp.search.LocalSearch(data, pyvrp.RandomNumberGenerator(seed=seed), neighbours)
    for operator in pyvrp.search.OPERATORS:
        if operator.supports(data):
            search.add_operator(operator(data))
    penalties = pyvrp.PenaltyManager(
        ([_FIRST_PENALTY] * data.num_load_dimensions, _FIRST_PENALTY, _FIRST_PENALTY),
        pyvrp.PenaltyParams(solutions_between_updates=25, max_penalty=_MOST_PENALTY),
    )
    start = search(initial, penalties.max_cost_evaluator(), exhaustive=True)
    steps = iter(range(iterations))

    def is_done(best_cost: float) -> bool:  # noqa: ARG001 (PyVRP's name)
        advance(1)
        return next(steps, None) is None

    history = max(_HISTORY * iterations // data.num_clients, 1)
    options = pyvrp.IteratedLocalSearchParams(history_length=history, exhaustive_on_best=False)
    with warnings.catch_warnings():  # that not every stop fits is reported with the plan
        warnings.simplefilter("ignore", pyvrp.exceptions.PenaltyBoundWarning)
        method = pyvrp.IteratedLocalSearch(data, penalties, search, start, options)
        return method.run(is_done, collect_stats=False).best
