"""From the arguments of `TravelTimeModel.fit` to a trained model: checks, dates and the report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.conditions.calendar import to_days
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import local_days
from geoengine.errors import InputError
from geoengine.tables.moment import to_moment
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.report import Report, make_report
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.sources import gather
from geoengine.traveltime.subpaths import RULES

if TYPE_CHECKING:
    from geoengine.network.network import Network

_FEWEST_TRIPS = 5


def train_model(
    network: "Network",
    trips: Any,
    *,
    rain: Any,
    since: Any,
    until: Any,
    holidays: Iterable[Any],
    public_holidays: bool,
    leave_out: Iterable[Any],
    grades_mm_h: Sequence[float],
    rule: str,
    hidden_size: int,
    seed: int,
    device: str,
    progress: bool,
) -> tuple[Estimator, Report]:
    """Do the work of `TravelTimeModel.fit`. Bad input fails before torch is imported."""
    if not hasattr(network, "fingerprint"):
        raise InputError(f"network: expected a Network, not {type(network).__name__}")
    if rule not in RULES:
        raise InputError(f"subpath_rule: must be {' or '.join(RULES)}, not {rule!r}")
    if not len(grades_mm_h) or not (np.diff([0, *grades_mm_h]) > 0).all():
        raise InputError("rain_grades_mm_h: must be positive and rising")
    if not 1 <= hidden_size <= 512:
        raise InputError(f"hidden_size: must be from 1 to 512, not {hidden_size}")
    if not 0 <= seed < 2**63:
        raise InputError(f"seed: must be a whole number from 0 up, not {seed}")
    roads, weather = RoadTables.of(network), Rain.of(rain, network)
    calendar = network.calendar.amended(holidays=holidays, public_holidays=public_holidays)
    evidence, left_out = select_trips(network, roads, trips, since, until, leave_out)
    depart_s = evidence.paths.depart_s
    if not weather.covers(depart_s, depart_s).any():
        raise InputError(f"rain: {weather.why_uncovered(depart_s[0], depart_s[-1])}")

    from geoengine.traveltime.cross_fitting import FitOptions, cross_fit

    options = FitOptions(calendar, grades_mm_h, rule, hidden_size, seed, device, progress)
    estimator, mm_h = cross_fit(network, roads, evidence, weather, options)
    report = make_report(
        roads,
        evidence,
        mm_h if rain is not None else np.full(len(mm_h), np.nan),
        grades_mm_h=grades_mm_h,
        calendar=calendar,
        left_out=left_out,
        notes=weather.notes,
    )
    return estimator, report


def select_trips(
    network: "Network",
    roads: RoadTables,
    trips: Any,
    since: Any,
    until: Any,
    leave_out: Iterable[Any],
) -> tuple[Evidence, Counter[str]]:
    """Return the evidence of the wanted dates, and counts of what was left out by cause."""
    zone = network.timezone
    first_s = -np.inf if since is None else to_moment(since, zone, name="since").timestamp()
    last_s = np.inf if until is None else to_moment(until, zone, name="until").timestamp()
    skipped_days = to_days(leave_out, "leave_out", zone)
    evidence, left_out = gather(trips, roads, network)

    depart_s = evidence.paths.depart_s
    outside = (depart_s < first_s) | (depart_s >= last_s)
    skipped = np.isin(local_days(depart_s, zone), skipped_days) & ~outside
    left_out["trips outside the dates asked for"] += int(outside.sum())
    left_out["trips on dates to leave out"] += int(skipped.sum())
    if outside.any() or skipped.any():
        evidence = evidence.take(np.flatnonzero(~outside & ~skipped))
    if len(evidence) < _FEWEST_TRIPS:
        causes = "".join(f"; left out {count:,} {cause}" for cause, count in (+left_out).items())
        raise InputError(
            f"trips: {len(evidence)} can be used, and training needs {_FEWEST_TRIPS}{causes}"
        )
    return evidence, +left_out
