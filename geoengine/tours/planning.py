"""Time-dependent vehicle routing, by solving on fixed times and correcting them in rounds.

Each round drives the solver's tours by the clock, and gives it the times that their legs took.
Only tours that were driven and found on time are ever returned.
"""

from collections.abc import Callable, Sequence

import numpy as np

from geoengine.errors import InputError
from geoengine.tours.problem import Problem
from geoengine.tours.schedule import Scheduler, TourSchedule
from geoengine.tours.solver import ANY_VEHICLE, solve
from geoengine.tours.travel_times import TravelTimes

# Each round's share of the search, and how much longer it takes an untried leg to be.
_ROUNDS = ((0.3, 0.0), (0.55, 0.0), (0.1, 0.02), (0.03, 0.05), (0.01, 0.1), (0.01, 0.2), (0, 0.4))
_FREE_ROUNDS = 2  # which run even if the tours before them hold
_MATRIX_SHARE = 0.2  # of the progress bar
_PLACES_TRIED = 4  # by the clock, for a stop that the solver left out
_OPTIMISM = 0.85  # of the matrix, in choosing those places


def optimised(
    problem: Problem,
    scheduler: Scheduler,
    *,
    iterations: int,
    seed: int,
    threads: int | None,
    advance: Callable[[float], None],
) -> list[TourSchedule]:
    """Return a schedule for each vehicle: the most stops on time, with the least driving."""
    kinds = range(len(problem.planners))
    share = _MATRIX_SHARE / len(kinds)
    times = [TravelTimes(problem, kind, threads, lambda x: advance(x * share)) for kind in kinds]
    step_share = (1 - _MATRIX_SHARE) / (iterations + len(_ROUNDS))
    tours, found = None, []
    for number, (effort, caution) in enumerate(_ROUNDS):
        tours = solve(
            problem.stops, problem.shifts, [each.matrices(caution) for each in times],
            iterations=round(effort * iterations), seed=seed, initial=tours,
            advance=lambda steps: advance(steps * step_share),
        )  # fmt: skip
        schedules = [scheduler.drive(vehicle, tour) for vehicle, tour in enumerate(tours)]
        found.append([_on_time(problem, scheduler, each) for each in schedules])
        if number + 1 >= _FREE_ROUNDS and all(each.first_late is None for each in schedules):
            break
        for each in times:
            each.correct(schedules, rows=number < _FREE_ROUNDS)

    def rank(schedules: list[TourSchedule]) -> tuple[int, float]:
        used = [each for each in schedules if each.stops]
        cost_s = sum(each.driving_s + problem.shifts[each.vehicle].cost_s for each in used)
        return -sum(len(each.stops) for each in used), cost_s

    best = min(found, key=rank)
    served = {stop for each in best for stop in each.stops}
    for stop in sorted(set(range(len(problem.stop_table))) - served - problem.refused.keys()):
        if schedule := _inserted(problem, scheduler, times, best, stop):
            best[schedule.vehicle] = schedule
    return best


def in_given_order(problem: Problem, scheduler: Scheduler) -> list[TourSchedule]:
    """Return the schedules of the stops as listed, late or not, less any that cannot be reached."""
    vehicle_of = problem.stops.vehicle
    if len(problem.shifts) > 1 and (vehicle_of == ANY_VEHICLE).any():
        raise InputError("keep_order: with several vehicles, each stop needs a vehicle_id")
    schedules = []
    for vehicle, shift in enumerate(problem.shifts):
        rows = np.flatnonzero(vehicle_of.clip(0) == vehicle).tolist()
        schedule = scheduler.drive(vehicle, [stop for stop in rows if stop not in problem.refused])
        while len(schedule.legs) < len(schedule.depart_s):
            schedule = _without(scheduler, schedule, len(schedule.legs))
        if (load := problem.stops.demand[schedule.stops].sum()) > shift.capacity + 1e-9:
            id_ = problem.vehicle_table["id"].tolist()[vehicle]
            raise InputError(
                f"vehicle {id_!r}: its load of {load:g} is over its capacity, {shift.capacity:g}"
            )
        schedules.append(schedule)
    return schedules


def _without(scheduler: Scheduler, schedule: TourSchedule, leg: int) -> TourSchedule:
    """Drive a tour without the stop that a leg goes to, or the last stop for the last leg."""
    at = min(leg, len(schedule.stops) - 1)
    return scheduler.drive(schedule.vehicle, schedule.stops[:at] + schedule.stops[at + 1 :])


def _on_time(problem: Problem, scheduler: Scheduler, schedule: TourSchedule) -> TourSchedule:
    """Leave out stops until a tour is on time, and within its vehicle's capacity."""
    capacity = problem.shifts[schedule.vehicle].capacity
    while True:
        leg = schedule.first_late
        if leg is None and problem.stops.demand[schedule.stops].sum() > capacity + 1e-9:
            leg = len(schedule.stops)
        for at, stop in enumerate(schedule.stops):
            if stop in problem.refused or schedule.vehicle not in problem.vehicles_for(stop):
                leg = at
        if leg is None:
            return schedule
        schedule = _without(scheduler, schedule, leg)


def _inserted(
    problem: Problem,
    scheduler: Scheduler,
    times: Sequence[TravelTimes],
    schedules: Sequence[TourSchedule],
    stop: int,
) -> TourSchedule | None:
    """Return a tour that also serves a stop and stays on time: cheapest insertion, by the clock."""
    stops, options, idle = problem.stops, [], dict[object, int]()
    for vehicle in problem.vehicles_for(stop):
        schedule, shift = schedules[vehicle], problem.shifts[vehicle]
        if stops.demand[[*schedule.stops, stop]].sum() > shift.capacity + 1e-9:
            continue
        if not schedule.stops:
            idle.setdefault(shift, vehicle)
            continue
        matrix_s = times[shift.kind].driving_s
        before, after = [shift.start_place, *schedule.stops], [*schedule.stops, shift.end_place]
        there_s, on_s = matrix_s[before, stop], matrix_s[stop, after]
        arrive_s = schedule.sure_s - schedule.allowed_s + _OPTIMISM * there_s
        leave_s = np.maximum(arrive_s, stops.earliest_s[stop]) + stops.service_s[stop]
        fits = (arrive_s <= stops.latest_s[stop]) & (
            leave_s + _OPTIMISM * on_s <= schedule.deadlines_s
        )
        extra_s = there_s + on_s - (schedule.arrive_s - schedule.depart_s)
        options += [(extra_s[at], vehicle, at) for at in np.flatnonzero(fits).tolist()]
    for _, vehicle, at in (
        *sorted(options)[:_PLACES_TRIED],
        *((0, each, 0) for each in idle.values()),
    ):
        tour = schedules[vehicle].stops
        if (
            schedule := scheduler.drive(vehicle, [*tour[:at], stop, *tour[at:]])
        ).first_late is None:
            return schedule
    return None
