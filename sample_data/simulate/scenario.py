"""The five weeks: their dates, how busy each moment is, and when it rains."""

from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

SEED = 20240729
START = pd.Timestamp("2024-07-29", tz="Europe/Helsinki")
DAYS = 35
GPS_DAYS = range(DAYS - 10, DAYS)
DAY_S = 86_400
PERIOD_S = 300

# Rain grades 1 to 6 start at these intensities; the last figure ends grade 6.
GRADE_EDGES_MM_H = (0.1, 2, 5, 10, 20, 50, 65)
SPEED_LOSS_PER_GRADE = 0.03
HEADWAY_GAIN_PER_GRADE = 0.05

# Day, first hour, and each hour's grade. Any split of the GPS days has every grade on both sides.
_GPS_DAY_SPELLS = (
    (25, 10, (1, 3, 5, 2)),
    (26, 15, (2, 6, 4, 1)),
    (28, 6, (1, 4, 5, 3)),
    (29, 2, (1, 1)),
    (29, 18, (3, 6, 2)),
    (31, 14, (2, 4, 3, 1)),
    (32, 11, (5, 1)),
    (33, 9, (1, 3, 6)),
    (33, 17, (4, 5, 2)),
    (34, 11, (2, 5, 3)),
    (34, 17, (1, 4, 6, 1)),
)
_GRADE_SHARES = (0.34, 0.22, 0.16, 0.12, 0.10, 0.06)

# Demand at each full hour, as a share of the weekday peak.
_CAR_PROFILES = {
    "weekday": (.07, .05, .04, .04, .05, .10, .26, .66, 1.0, .82, .50, .46,
                .50, .50, .58, .82, .94, .86, .54, .36, .28, .20, .14, .10),
    "saturday": (.14, .11, .09, .07, .05, .05, .08, .14, .24, .38, .54, .70,
                 .86, .92, .88, .76, .62, .52, .44, .36, .32, .26, .22, .18),
    "sunday": (.15, .12, .10, .07, .05, .04, .06, .10, .16, .26, .40, .54,
               .68, .80, .86, .86, .76, .58, .44, .34, .28, .20, .14, .09),
}  # fmt: skip


class Stream(IntEnum):
    """Separate random streams, so that one step can be run again without the others."""

    RAIN = 0
    ROUTES = 1
    DEMAND = 2
    CLOSURES = 3
    GPS = 4
    DETECTORS = 5


def generator(stream: Stream, day: int = 0) -> np.random.Generator:
    """Give the seeded random numbers of one step on one day."""
    return np.random.default_rng([SEED, stream, day])


def local_times(seconds: ArrayLike) -> pd.DatetimeIndex:
    """Turn seconds since the start of the five weeks into Helsinki time."""
    milliseconds = np.round(np.asarray(seconds) * 1000).astype("timedelta64[ms]")
    return (START + pd.TimedeltaIndex(milliseconds)).as_unit("ms")


def day_kind(day: int) -> str:
    """Name a day's demand profile. Day 0 is a Monday."""
    return {5: "saturday", 6: "sunday"}.get(day % 7, "weekday")


def busyness(day: int, hours: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """Give demand as a share of the usual peak, with this day's level, shift and slow swings."""
    level, shift_h = rng.normal(1, 0.05), rng.normal(0, 0.2)
    swings = np.interp(hours, np.arange(0, 24.5, 0.5), rng.normal(1, 0.05, 49))
    usual = np.interp(hours + shift_h, np.arange(24), _CAR_PROFILES[day_kind(day)], period=24)
    return np.asarray(level * swings * usual)


def rain_grades() -> NDArray[np.int64]:
    """Give the grade of every hour, as days x hours. Before the GPS days spells fall at random."""
    rng = generator(Stream.RAIN)
    grades = np.zeros(DAYS * 24, dtype=np.int64)
    early = grades[: GPS_DAYS[0] * 24]
    while np.mean(early > 0) < 0.15:
        spell = rng.choice(np.arange(1, 7), rng.integers(2, 7), p=_GRADE_SHARES)
        first = rng.integers(len(early) - len(spell))
        early[first : first + len(spell)] = spell
    for day, hour, listed in _GPS_DAY_SPELLS:
        grades[day * 24 + hour :][: len(listed)] = listed
    return grades.reshape(DAYS, 24)


def rain_table() -> pd.DataFrame:
    """Give hourly totals, each labelled with the end of its hour and well inside its grade."""
    grades = rain_grades().ravel()
    low = np.take(GRADE_EDGES_MM_H, grades - 1) + 0.1
    high = np.take(GRADE_EDGES_MM_H, grades) - 0.1
    share = generator(Stream.RAIN, 1).beta(1, 2, len(grades))
    rain_mm = np.where(grades > 0, low + share * (high - low), 0).round(1)
    times = local_times(np.arange(1, len(grades) + 1) * 3600)
    return pd.DataFrame({"time": times, "rain_mm": rain_mm})
