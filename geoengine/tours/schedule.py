"""Schedules: a tour driven by the clock, leg by leg, with the planner's own routes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoengine.errors import NoRouteError, OffNetworkError
from geoengine.jit import Floats
from geoengine.planner.route import Route
from geoengine.tours.lateness import TOUR_CORRELATION, Arrivals, Simulation
from geoengine.tours.problem import Problem

_LEGS_KEPT = 20_000


class TourSchedule(NamedTuple):
    """One vehicle's day. Arrays have an entry for each leg: to each stop, then to the end.

    A leg with no route is left out with all that follow it, and their times are infinite.
    """

    vehicle: int
    stops: list[int]
    legs: list[Route]
    depart_s: Floats
    arrive_s: Floats
    sure_s: Floats  # `arrive_s`, or the arrival kept with the plan's probability if that is later
    windows_s: Floats  # (legs, 2): earliest and latest
    service_s: Floats

    @property
    def driving_s(self) -> float:
        """The sum of the legs."""
        return sum(leg.duration_s for leg in self.legs)

    @property
    def first_late(self) -> int | None:
        """The first leg that ends too late, or has no route."""
        is_late = (self.sure_s > self.windows_s[:, 1]) | np.isinf(self.sure_s)
        return int(is_late.argmax()) if is_late.any() else None

    @property
    def allowed_s(self) -> Floats:
        """The fixed times for the legs that would give these `sure_s`."""
        leave_s = np.maximum(self.sure_s, self.windows_s[:, 0]) + self.service_s
        return (self.sure_s - np.append(self.depart_s[:1], leave_s[:-1])).clip(0)

    @property
    def deadlines_s(self) -> Floats:
        """The latest arrival at each leg's end from which, on `allowed_s`, the rest is on time."""
        onward_s = np.append(0, np.cumsum(self.service_s[:-1] + self.allowed_s[1:]))
        return np.minimum.accumulate((self.windows_s[:, 1] - onward_s)[::-1])[::-1] + onward_s


class Scheduler:
    """Drives the tours of one problem, and remembers their legs."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._legs: dict[tuple[int, int, int, float], Route | None] = {}
        self._simulation: Simulation | None = None

    def drive(self, vehicle: int, stops: Sequence[int]) -> TourSchedule:
        """Return the schedule of a vehicle that leaves as its shift starts, if it has stops."""
        problem, shift, stops = self._problem, self._problem.shifts[vehicle], list(stops)
        asked, count = problem.stops, len(stops) + bool(stops)
        earliest_s = np.append(asked.earliest_s[stops], -np.inf)
        windows_s = np.column_stack([earliest_s, np.append(asked.latest_s[stops], shift.end_s)])
        service_s = np.append(asked.service_s[stops], 0.0)
        places, legs = [shift.start_place, *stops, shift.end_place], []
        depart_s, arrive_s = np.full((2, count), np.inf)
        time_s = shift.start_s
        for at in range(count):
            if (leg := self._leg(shift.kind, places[at], places[at + 1], time_s)) is None:
                break
            legs.append(leg)
            depart_s[at], arrive_s[at] = time_s, time_s + leg.duration_s
            time_s = max(arrive_s[at], earliest_s[at]) + service_s[at]
        times = depart_s, arrive_s, arrive_s, windows_s[:count], service_s[:count]
        schedule = TourSchedule(vehicle, stops, legs, *times)
        if problem.probability is None or not 0 < len(legs) == count:
            return schedule
        return schedule._replace(sure_s=np.maximum(arrive_s, self.arrivals(schedule).quantile_s))

    def arrivals(self, schedule: TourSchedule) -> Arrivals:
        """Return the chances along a whole schedule. They need a model."""
        problem = self._problem
        if self._simulation is None:
            model = problem.planners[0].model
            daily = (model and model.day_correlation) or 0.0
            correlation = daily + (1 - daily) * TOUR_CORRELATION
            self._simulation = Simulation(correlation, len(problem.stop_table) + 1)
        etas = [leg.eta for leg in schedule.legs]
        ranges_s = np.array([(eta.p10_s, eta.p50_s, eta.p90_s) for eta in etas if eta])
        return self._simulation.arrivals(
            schedule.depart_s[0], ranges_s, schedule.windows_s, schedule.service_s,
            problem.probability or 0.9,
        )  # fmt: skip

    def _leg(self, kind: int, origin: int, destination: int, depart_s: float) -> Route | None:
        problem, key = self._problem, (kind, origin, destination, depart_s)
        if key not in self._legs:
            if len(self._legs) > _LEGS_KEPT:
                self._legs.clear()
            ends, depart = (
                (problem.places[origin], problem.places[destination]),
                problem.moment(depart_s),
            )
            try:
                self._legs[key] = problem.planners[kind].route(
                    *ends, depart=depart, **problem.weather
                )
            except (NoRouteError, OffNetworkError):
                self._legs[key] = None
        return self._legs[key]
