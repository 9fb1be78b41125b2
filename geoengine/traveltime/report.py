"""What a model was trained on, in numbers and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from geoengine.conditions.calendar import WEEKDAYS, Calendar, iso_dates, weekdays
from geoengine.conditions.rain_effect import rain_grades
from geoengine.conditions.slots import local_days
from geoengine.jit import Floats
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.roads import RoadTables

_ENOUGH_WET_HOURS = 12
_ENOUGH_HOURS_OF_A_GRADE = 2


@dataclass(frozen=True)
class Report:
    """The training data of a model. Print it for a summary.

    Attributes
    ----------
    days
        How many days of each weekday had trips.
    holidays
        Those of the days that were holidays.
    observed_share
        The share of the network's length that was driven.
    rain_hours
        By grade from 0 (dry) to 6: the hours with trips in which it was the highest grade.
    unknown_rain_hours
        The hours with trips of which the rain is not known.
    left_out
        Counts of what was not learned from, by cause.
    """

    trips: int
    passes: int
    first_day: str
    last_day: str
    last_s: float  # when the last trip ended
    days: dict[str, int]
    holidays: list[str]
    observed_share: float
    rain_hours: list[int]
    unknown_rain_hours: int
    left_out: dict[str, int]
    notes: list[str]
    calendar: str = ""  # in words; format 1 has none

    def rain_note(self, grade: float) -> str:
        """Say so if too little rain of a grade was seen to learn its effect. NaN is unknown."""
        if np.isnan(grade):
            return "the rain table has a gap here, so average weather is assumed"
        wet, as_heavy = sum(self.rain_hours[1:]), sum(self.rain_hours[int(grade) :])
        if grade == 0 or (wet >= _ENOUGH_WET_HOURS and as_heavy >= _ENOUGH_HOURS_OF_A_GRADE):
            return ""
        seen = (
            f"only {as_heavy} h of rain{' this heavy' * (grade > 1)}"
            if as_heavy
            else "no rain this heavy"
        )
        return (
            f"training saw {seen if wet else 'no rain'}, so its effect leans on published figures"
        )

    def __str__(self) -> str:
        lines = [
            f"Learned from {self.trips:,} trips ({self.passes:,} links driven), "
            f"{self.first_day} to {self.last_day}",
            "Days seen: " + ", ".join(f"{day} {count}" for day, count in self.days.items()),
            f"Roads driven: {self.observed_share:.0%} of the network's length",
        ]
        if self.holidays:
            lines.insert(
                2, f"Holidays, taken as the last day of a weekend: {', '.join(self.holidays)}"
            )
        if self.calendar:
            lines.insert(2, f"Calendar: {self.calendar}")
        if wet := sum(self.rain_hours[1:]):
            hours = ", ".join(map(str, self.rain_hours[1:]))
            lines.append(f"Rain: {wet} wet hours (by grade from 1: {hours})")
        if note := self.rain_note(1):
            lines.append(f"Rain: {note}")
        if self.unknown_rain_hours and any(self.rain_hours):
            lines.append(f"Rain: unknown for {self.unknown_rain_hours} hours with trips")
        lines += [f"Left out: {count:,} {cause}" for cause, count in self.left_out.items()]
        return "\n".join(lines + self.notes)


def make_report(
    roads: RoadTables,
    evidence: Evidence,
    mm_h: Floats,
    *,
    grades_mm_h: Sequence[float],
    calendar: Calendar,
    left_out: Mapping[str, int],
    notes: Sequence[str],
) -> Report:
    """Describe training evidence, given the rain on each of its rows."""
    paths = evidence.paths
    days = np.unique(local_days(paths.depart_s, roads.timezone))
    per_weekday = np.bincount(weekdays(days), minlength=7)
    hour = np.unique(paths.depart_s // 3600, return_inverse=True)[1]
    heaviest = np.full(hour.max() + 1, np.nan)
    np.fmax.at(heaviest, hour, mm_h[paths.first[:-1]])
    grade = rain_grades(heaviest[~np.isnan(heaviest)], grades_mm_h).astype(np.int64)
    driven = np.bincount(paths.links, minlength=len(roads)) > 0
    return Report(
        trips=len(evidence),
        passes=len(paths.links),
        first_day=str(days[0].astype("M8[D]")),
        last_day=str(days[-1].astype("M8[D]")),
        last_s=float((paths.depart_s + evidence.duration_s).max()),
        days=dict(zip(WEEKDAYS, per_weekday.tolist(), strict=True)),
        holidays=iso_dates(days[calendar.is_holiday(days)]),
        calendar=str(calendar),
        observed_share=float(np.average(driven, weights=roads.links.length_m)),
        rain_hours=np.bincount(grade, minlength=len(grades_mm_h) + 1).tolist(),
        unknown_rain_hours=int(np.isnan(heaviest).sum()),
        left_out=dict(left_out),
        notes=list(notes),
    )
