"""What a model was trained on, in numbers and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from geoengine.conditions.calendar import SATURDAY, WEEKDAYS, Calendar, iso_dates, weekdays
from geoengine.conditions.rain_effect import rain_grades
from geoengine.conditions.slots import SLOT_S, local_days
from geoengine.jit import Floats, Ints
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.stretches import SHARED_BY

_ENOUGH_OBSERVED = 0.8
_ENOUGH_WET_HOURS = 12
_ENOUGH_HOURS_OF_A_GRADE = 2


@dataclass(frozen=True)
class Report:
    """The training data of a model. Print it for a summary.

    Attributes
    ----------
    fares
        How many of the trips had only their ends and times, and were planned between those.
    days
        How many days of each weekday had trips.
    holidays
        Those of the days that were holidays.
    odd_days
        Those that were far from the city's usual pace, and count for little.
    hours
        The trips by day type, from the first working day to the weekend's last, and by hour.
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
    hours: list[list[int]]
    timezone: str
    calendar: str = ""  # in words; format 1 has none
    fares: int = 0
    shared_by: int = SHARED_BY
    odd_days: list[str] = field(default_factory=list)
    day_correlation: float | None = None  # of the errors of two trips on one day

    def time_note(self, day_type: int, hour: int) -> str:
        """Say so if training saw no such day, or no such hour of a day of its kind."""
        if not any(self.hours[day_type]):
            return "training saw no such day of the week, so other days stand in for it"
        alike = self.hours[:SATURDAY] if day_type < SATURDAY else self.hours[SATURDAY:]
        if any(day[hour] for day in alike):
            return ""
        return f"training saw no trips from {hour:02}:00 to {hour + 1:02}:00 on such days"

    def roads_note(self, observed_share: float) -> str:
        """Say so if training saw little of a route's length."""
        if observed_share >= _ENOUGH_OBSERVED:
            return ""
        seen = f"only {observed_share:.0%}" if observed_share >= 0.005 else "next to none"
        return f"training saw {seen} of this route, so its time leans on similar roads"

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
        unseen = [f"{hour:02}" for hour, trips in enumerate(np.sum(self.hours, 0)) if not trips]
        facts = {
            "Fares, with their routes planned": f"{self.fares:,}" * bool(self.fares),
            "Time zone": f"{self.timezone}, also for times that name none",
            "Calendar": self.calendar,
            "Days seen": ", ".join(f"{day} {count}" for day, count in self.days.items()),
            "Hours never seen": ", ".join(unseen),
            "Holidays, taken as the last day of a weekend": ", ".join(self.holidays),
            "Odd days, which count for little": ", ".join(self.odd_days),
            "Roads driven": f"{self.observed_share:.0%} of the network's length",
        }
        lines = [
            f"Learned from {self.trips:,} trips ({self.passes:,} links driven), "
            f"{self.first_day} to {self.last_day}",
            *(f"{name}: {fact}" for name, fact in facts.items() if fact),
        ]
        if wet := sum(self.rain_hours[1:]):
            hours = ", ".join(map(str, self.rain_hours[1:]))
            lines.append(f"Rain: {wet} wet hours (by grade from 1: {hours})")
        if note := self.rain_note(1):
            lines.append(f"Rain: {note}")
        if self.unknown_rain_hours and any(self.rain_hours):
            lines.append(f"Rain: unknown for {self.unknown_rain_hours} hours with trips")
        lines += [f"Left out: {count:,} {cause}" for cause, count in self.left_out.items()]
        return "\n".join(lines + self.notes)


def trips_by_hour(week_slot: Ints) -> list[list[int]]:
    """Return `Report.hours`, given each trip's slot of the week."""
    return np.bincount(week_slot // (3600 // SLOT_S), minlength=7 * 24).reshape(7, 24).tolist()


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
        hours=trips_by_hour(calendar.week_slots(paths.depart_s.astype(np.int64), roads.timezone)),
        timezone=roads.timezone,
        fares=int(evidence.is_fare.sum()),
        observed_share=float(np.average(driven, weights=roads.links.length_m)),
        rain_hours=np.bincount(grade, minlength=len(grades_mm_h) + 1).tolist(),
        unknown_rain_hours=int(np.isnan(heaviest).sum()),
        left_out=dict(left_out),
        notes=list(notes),
    )


def merged_report(old: Report, new: Report, observed_share: float) -> Report:
    """Return the report of a model that has learned from both. Its notes are the newer's."""
    return replace(
        new,
        trips=old.trips + new.trips,
        passes=old.passes + new.passes,
        fares=old.fares + new.fares,
        first_day=min(old.first_day, new.first_day),
        last_day=max(old.last_day, new.last_day),
        last_s=max(old.last_s, new.last_s),
        days={day: count + new.days[day] for day, count in old.days.items()},
        holidays=sorted({*old.holidays, *new.holidays}),
        odd_days=sorted({*old.odd_days, *new.odd_days}),
        hours=np.add(old.hours, new.hours).tolist(),
        rain_hours=np.add(old.rain_hours, new.rain_hours).tolist(),
        unknown_rain_hours=old.unknown_rain_hours + new.unknown_rain_hours,
        observed_share=observed_share,
        day_correlation=old.day_correlation,
        shared_by=old.shared_by,
    )
