"""From the arguments of `TravelTimeModel.fit` to a trained model: checks, dates and the report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.conditions.calendar import iso_dates, to_days
from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import local_days
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats
from geoengine.tables.moment import to_moment
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.report import Report, make_report
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.sources import Gathered, gather
from geoengine.traveltime.subpaths import RULES
from geoengine.words import counted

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
    found = select_trips(network, roads, trips, since, until, leave_out)
    depart_s = found.evidence.paths.depart_s
    if not weather.covers(depart_s, depart_s).any():
        raise InputError(f"rain: {weather.why_uncovered(depart_s[0], depart_s[-1])}")

    from geoengine.traveltime.cross_fitting import FitOptions, cross_fit

    options = FitOptions(calendar, grades_mm_h, rule, hidden_size, seed, device, progress)
    fitted = cross_fit(network, roads, found.evidence, weather, options)
    notes = [*weather.notes, *_source_notes(found)]
    if fitted.estimator.trips is None:
        notes.append("Too few trips went straight from A to B, so routes are timed as given paths")
    report = make_report(
        roads,
        fitted.evidence,
        fitted.mm_h if rain is not None else np.full(len(fitted.mm_h), np.nan),
        grades_mm_h=grades_mm_h,
        calendar=calendar,
        left_out=found.left_out,
        notes=notes,
    )
    odd_days = iso_dates(fitted.odd_days)
    return fitted.estimator, replace(
        report, odd_days=odd_days, day_correlation=fitted.day_correlation
    )


def _source_notes(found: Gathered) -> Iterator[str]:
    if found.unwanted:
        yield f"Not asked for: {counted(found.unwanted, 'trips')} of other dates"
    if not found.has_flag:
        yield (
            "No occupied flag was found, so any vacant cruising is learned as trips. If the traces "
            "have one, match them again with --columns occupied=NAME."
        )


def select_trips(
    network: "Network",
    roads: RoadTables,
    trips: Any,
    since: Any,
    until: Any,
    leave_out: Iterable[Any],
) -> Gathered:
    """Return the evidence of the wanted dates, if there is enough to train on."""
    zone = network.timezone
    first_s = -np.inf if since is None else to_moment(since, zone, name="since").timestamp()
    last_s = np.inf if until is None else to_moment(until, zone, name="until").timestamp()
    skipped_days = to_days(leave_out, "leave_out", zone)

    def wanted(depart_s: Floats) -> Bools:
        is_skipped = np.isin(local_days(depart_s, zone), skipped_days)
        return (depart_s >= first_s) & (depart_s < last_s) & ~is_skipped

    chooses = since is not None or until is not None or len(skipped_days)
    found = gather(trips, roads, network, wanted=wanted if chooses else None)
    if len(found.evidence) < _FEWEST_TRIPS:
        counts = found.left_out + Counter({"trips outside the dates asked for": found.unwanted})
        causes = "".join(f"; left out {count:,} {cause}" for cause, count in counts.items())
        raise InputError(
            f"trips: {len(found.evidence)} can be used, and training needs {_FEWEST_TRIPS}{causes}"
        )
    return found
