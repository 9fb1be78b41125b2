"""Time slots: the five-minute grid on which the clock, rain and live data are sampled.

Times are seconds since 1970 in UTC, and dates are local days since 1970.
"""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from geoengine.jit import Floats, Ints

SLOT_S = 300
DAY_S = 86_400
DAY_SLOTS = DAY_S // SLOT_S
WEEK_SLOTS = 7 * DAY_SLOTS
LONGEST_TRIP_S = 3 * DAY_S


def slot_starts(first_s: float, last_s: float) -> Ints:
    """Return the starts of the slots that trips leaving or arriving in a period can touch.

    They are whole UTC days, so nearby periods give the same slots.
    """
    first_day = int((first_s - LONGEST_TRIP_S) // DAY_S)
    last_day = int((last_s + LONGEST_TRIP_S) // DAY_S)
    return np.arange(first_day * DAY_S, (last_day + 1) * DAY_S, SLOT_S)


def local_seconds(time_s: Floats | Ints, timezone: str) -> Ints:
    """Return what the local clock shows at each moment, in whole seconds since 1970."""
    whole_s = np.floor(time_s).astype(np.int64)
    if not whole_s.size:
        return whole_s
    first_day, last_day = int(whole_s.min() // DAY_S), int(whole_s.max() // DAY_S)
    offsets_s = [_utc_offsets_s(timezone, day) for day in range(first_day, last_day + 1)]
    return whole_s + np.concatenate(offsets_s)[whole_s // SLOT_S - first_day * DAY_SLOTS]


def local_days(time_s: Floats | Ints, timezone: str) -> Ints:
    """Return the local date of each moment."""
    return local_seconds(time_s, timezone) // DAY_S


@lru_cache(maxsize=1024)
def _utc_offsets_s(timezone: str, day: int) -> Ints:
    """Return the zone's offset from UTC in each slot of a UTC day."""

    def offset_s(time_s: int) -> int:
        offset = datetime.fromtimestamp(time_s, ZoneInfo(timezone)).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    starts = range(day * DAY_S, (day + 1) * DAY_S, SLOT_S)
    if offset_s(starts[0]) == offset_s(starts[-1]):
        return np.full(DAY_SLOTS, offset_s(starts[0]), np.int32)
    return np.array([offset_s(start) for start in starts], np.int32)
