"""What the studies that ask a planner share: its costs at one time, and that time in words."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.planner import Planner
from geoengine.words import sentence

if TYPE_CHECKING:
    from geoengine.traveltime.model import TravelTimeModel


def context_of(planner: Any) -> PlannerContext:
    """Return a planner's roads, costs and engines."""
    if not isinstance(planner, Planner):
        raise InputError(f"planner: expected ge.Planner(network, model), not {planner!r:.60}")
    return planner.context


def conditions(planner: Planner, query: QueryOptions) -> str:
    """Return the costs, the time and the rain of a question in words."""
    when = "typical of the week"
    if query.time_s is not None:
        when = f"leaving {context_of(planner).moment(query.time_s):%a %Y-%m-%d %H:%M}"
    return f"{speeds_of(planner)}, {when}, {query.rain}"


def speeds_of(planner: Planner) -> str:
    """Say where a planner's speeds come from."""
    source = "Tagged speeds" if planner.model is None else "Learned speeds"
    source += f" ({planner.vehicle})" * (str(planner.vehicle) != "car")
    return source + " in a scenario" * bool(planner.scenario) + ", live" * planner.is_live


def unseen_notes(
    model: "TravelTimeModel | None", times_s: Iterable[float | None], mm_h: Iterable[float | None]
) -> list[str]:
    """Say which of the roads, and of some times and steady rains, a model's training never saw."""
    if model is None:
        return []
    share = model.report.observed_share
    notes = [f"trips were seen on {share:.0%} of the roads, and the rest are estimated"] * (
        share < 0.9
    )
    known_s = np.array([each for each in times_s if each is not None], float)
    by_time = [note for note in dict.fromkeys(model.unseen_notes(known_s)) if note]
    notes += by_time if len(by_time) < 3 else ["training saw no trips at several of these times"]
    notes += [model.rain_note(each) for each in mm_h if each]
    return [sentence(note) for note in dict.fromkeys(notes) if note]


def amounts(column: Any, name: str) -> Floats:
    """Return a column of trips, jobs or the like, refusing blanks and negative numbers."""
    given = pd.Series(column)
    values = pd.to_numeric(given, errors="coerce").to_numpy(np.float64, na_value=np.nan, copy=True)
    if (bad := ~((values >= 0) & np.isfinite(values))).any():
        row = int(bad.argmax())
        raise InputError(
            f"{name}: row {given.index[row]} has {given.iloc[row]!s:.60}, not a number of 0 or more"
        )
    return values
