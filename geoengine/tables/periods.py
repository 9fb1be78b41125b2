"""The periods that the rows of a time series stand for: their lengths, and where they end."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geoengine.tables.moment import zone

_SAME = 1.05  # steps this alike are equal: a day is 25 hours long when the clocks go back
_SHORTEST_RUN = 3  # fewer equal steps inside a series may be missing rows


def period_lengths_s(
    end_s: NDArray[np.floating], period_s: float | None = None
) -> NDArray[np.floating]:
    """Return the length of each period, given two or more rising ends, or the usual `period_s`.

    A period reaches back to the row before where that step is regular: the commonest one, or one
    of a run of equal steps. Any other step holds a gap, and its row has its neighbours' period.

    >>> period_lengths_s(np.array([1.0, 2, 3, 5, 6, 12, 18])).tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0, 6.0, 6.0]
    """
    steps_s = np.diff(end_s)
    if period_s is None:
        lengths_s, counts = np.unique(steps_s, return_counts=True)
        usual_s = lengths_s[counts.argmax()]
        run = np.cumsum(np.append(0, ~_alike(steps_s[1:], steps_s[:-1])))
        needed = _SHORTEST_RUN - ((run == 0) | (run == run[-1]))
        regular = (np.bincount(run)[run] >= needed) | _alike(steps_s, usual_s)
        own_s = (
            pd.Series(np.where(regular, steps_s, np.nan)).bfill(limit=1).ffill().bfill().to_numpy()
        )
    else:
        own_s = np.full(max(len(steps_s), 1), period_s)
    return np.append(own_s[0], np.where(steps_s > own_s * _SAME, own_s, steps_s))


def ends_at_clock_changes(wall: pd.Series, timezone: str, series: ArrayLike) -> pd.Series:
    """Rewrite the ends that are stamped by the clock of their period, as the next clock shows them.

    The hour before the clocks go forward at 02:00 ends at 03:00, and the first of two hours that
    end at 02:00 ends at the second 01:00. `series` names each row's gauge or detector.
    """
    if wall.dt.tz is not None:
        return wall
    ends, second = pd.DatetimeIndex(wall.dropna().unique()), pd.Timedelta(seconds=1)
    local, first = zone(timezone), np.ones(len(ends), bool)
    after = (ends - second).tz_localize(local, ambiguous=first, nonexistent="NaT") + second
    shown = after.tz_localize(None)
    wall, owner = wall.copy(), pd.Series(np.broadcast_to(series, len(wall)), wall.index)
    for end, new in zip(
        ends[shown.notna() & (shown != ends)], shown[shown.notna() & (shown != ends)], strict=True
    ):
        rows = (wall == end).to_numpy(copy=True)
        if new > end:  # with both stamps, the series keeps one clock all year
            rows &= ~owner.isin(owner[wall == new]).to_numpy()
        else:
            rows[rows] = owner[rows].duplicated(keep="last")
        wall[rows] = new
    return wall


def _alike(one_s: NDArray[np.floating], other_s: NDArray[np.floating]) -> NDArray[np.bool_]:
    return (one_s < other_s * _SAME) & (other_s < one_s * _SAME)
