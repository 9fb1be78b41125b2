"""Travel-time matrices for the solver, each row for the time at which its place is left."""

from collections.abc import Callable, Sequence

import numpy as np

from geoengine.jit import Floats, Ints
from geoengine.tours.problem import Problem
from geoengine.tours.schedule import TourSchedule
from geoengine.tours.solver import Matrices

_STEP_S = 900  # rows are found for times this far apart
_STALE_S = 1800  # a row is found again once its place is left this much earlier or later


class TravelTimes:
    """The times of one kind of vehicle, which are corrected as tours are driven.

    Attributes
    ----------
    driving_s
        From each place to each, or NaN.
    """

    def __init__(
        self, problem: Problem, kind: int, threads: int | None, advance: Callable[[float], None]
    ) -> None:
        self._problem, self._kind, self._threads = problem, kind, threads
        self._places = problem.planners[kind].snap(problem.places)
        count = len(problem.places)
        self.driving_s, self._row_s = np.full((count, count), np.nan), np.zeros(count)
        self._allowed: dict[tuple[int, int], float] = {}
        self._allowance = 1.0  # the usual ratio of the time allowed to the time driven
        self._find_rows(np.arange(count), _likely_departures(problem), advance)

    def matrices(self, caution: float) -> Matrices:
        """Return the solver's times. Legs that no tour has driven yet get a share more."""
        allowed_s = self.driving_s * (self._allowance * (1 + caution))
        self.driving_s[:, list(self._problem.refused)] = np.nan
        for leg, time_s in self._allowed.items():
            allowed_s[leg] = time_s
        return Matrices(self.driving_s, allowed_s)

    def correct(self, schedules: Sequence[TourSchedule], *, rows: bool) -> None:
        """Take the times of the legs just driven and, if asked, find stale `rows` again."""
        shifts, legs, depart_s = self._problem.shifts, [], self._row_s.copy()
        for schedule in schedules:
            shift, driven = shifts[schedule.vehicle], len(schedule.legs)
            if shift.kind != self._kind or not schedule.stops:
                continue
            places = [shift.start_place, *schedule.stops, shift.end_place]
            depart_s[places[1:driven]] = schedule.depart_s[1:driven]
            if driven < len(schedule.depart_s):
                legs.append((places[driven], places[driven + 1], np.nan, np.nan))
            else:
                times_s = schedule.arrive_s - schedule.depart_s
                legs += zip(places, places[1:], times_s, schedule.allowed_s, strict=False)
        if rows:
            stale = np.flatnonzero(np.abs(depart_s - self._row_s) > _STALE_S)
            self._find_rows(stale, depart_s[stale], lambda _: None)
            self._allowed.clear()
        for origin, destination, took_s, allowed_s in legs:
            self.driving_s[origin, destination] = took_s
            self._allowed[origin, destination] = allowed_s
        if (total_s := np.nansum([leg[2] for leg in legs])) > 0:
            self._allowance = float(np.nansum([leg[3] for leg in legs]) / total_s)

    def _find_rows(self, rows: Ints, depart_s: Floats, advance: Callable[[float], None]) -> None:
        problem = self._problem
        first_s = min(shift.start_s for shift in problem.shifts)
        self._row_s[rows] = first_s + (depart_s - first_s) // _STEP_S * _STEP_S
        for time_s in np.unique(self._row_s[rows]).tolist():
            chosen = rows[self._row_s[rows] == time_s]
            self.driving_s[chosen] = problem.planners[self._kind].matrix(
                self._places[chosen], self._places, depart=problem.moment(time_s),
                threads=self._threads, progress=False, **problem.weather,
            ).durations_s  # fmt: skip
            advance(len(chosen) / len(self._row_s))


def _likely_departures(problem: Problem) -> Floats:
    """Return when each place may be left, before any tour is known: early in its window."""
    stops, shifts = problem.stops, problem.shifts
    first_s, last_s = min(each.start_s for each in shifts), max(each.end_s for each in shifts)
    opens_s, closes_s = stops.earliest_s.clip(first_s, last_s), stops.latest_s.clip(first_s, last_s)
    depart_s = np.full(len(problem.places), first_s)
    depart_s[: len(opens_s)] = opens_s + np.minimum((closes_s - opens_s) / 2, 3600)
    depart_s[list(problem.refused)] = first_s
    for shift in sorted(shifts, key=lambda each: -each.start_s):
        depart_s[shift.start_place] = shift.start_s
    return depart_s
