"""Why a stop is not served, found by sending each vehicle to it alone."""

from geoengine.tours.problem import Problem
from geoengine.tours.schedule import Scheduler, TourSchedule


def why_unserved(
    problem: Problem, scheduler: Scheduler, schedules: list[TourSchedule], stop: int
) -> str:
    """Return the reason, as it holds for the vehicle that comes nearest to serving the stop."""
    if stop in problem.refused:
        return problem.refused[stop]
    demand, shifts, allowed = problem.stops.demand, problem.shifts, problem.vehicles_for(stop)
    large = [vehicle for vehicle in allowed if shifts[vehicle].capacity >= demand[stop]]
    if not large:
        most = max(shifts[vehicle].capacity for vehicle in allowed)
        return f"its demand of {demand[stop]:g} is over the greatest capacity, {most:g}"
    alone = {shifts[vehicle]: scheduler.drive(vehicle, [stop]) for vehicle in large}
    able = [vehicle for vehicle in large if alone[shifts[vehicle]].first_late is None]
    if not able:
        return min(_why_not_alone(problem, scheduler, each) for each in alone.values())[2]
    if all(demand[[*schedules[each].stops, stop]].sum() > shifts[each].capacity for each in able):
        return "the vehicles that could serve it are full: no capacity is left"
    return "the vehicles that could serve it have no time left for it, between their other stops"


def _why_not_alone(
    problem: Problem, scheduler: Scheduler, schedule: TourSchedule
) -> tuple[int, float, str]:
    """Return how far a vehicle is from serving a stop alone, and that in words."""

    def clock(time_s: float) -> str:
        moment, start = problem.moment(time_s), problem.moment(schedule.depart_s[0])
        return f"{moment:%H:%M}" if moment.date() == start.date() else f"{moment:%Y-%m-%d %H:%M}"

    if len(schedule.legs) < 2:
        planner = problem.planners[problem.shifts[schedule.vehicle].kind]
        if off := planner.snap([problem.places[schedule.stops[0]]]).reasons[0]:
            return 4, 0, f"it is off the network: the stop {off}"
        return 3, 0, f"no legal route leads {'back from' if schedule.legs else 'to'} it"
    (there_s, back_s), (latest_s, end_s) = schedule.arrive_s, schedule.windows_s[:, 1]
    if there_s > latest_s:
        words = f"its window closes at {clock(latest_s)}, and no vehicle is there before"
        return 2, there_s, f"{words} {clock(there_s)}"
    if back_s > end_s:
        words = f"a vehicle would be back at {clock(back_s)}, after its shift ends at"
        return 1, back_s - end_s, f"{words} {clock(end_s)}"
    chance = float(scheduler.arrivals(schedule).on_time[schedule.first_late or 0])
    what = "being back by the end of the shift" if schedule.first_late else "making its window"
    return (
        0,
        -chance,
        f"the probability of {what} is {chance:.2f} at best, under {problem.probability}",
    )
