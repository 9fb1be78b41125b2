"""From the arguments of `fit` and `update` to a trained model: checks, dates and the report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.conditions.calendar import iso_dates, to_days
from geoengine.conditions.rain import Rain, rain_at
from geoengine.conditions.slots import local_days, slot_starts
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats
from geoengine.tables.moment import to_moment
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.report import Report, make_report, merged_report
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
    shared_by: int,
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
    if not isinstance(shared_by, int) or shared_by < 1:
        raise InputError(f"shared_by: must be a whole number from 1 up, not {shared_by!r}")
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

    options = FitOptions(
        calendar, grades_mm_h, rule, shared_by, hidden_size, seed, device, progress
    )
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
    report = replace(report, shared_by=shared_by)
    return fitted.estimator, replace(
        report, odd_days=odd_days, day_correlation=fitted.day_correlation
    )


def update_model(
    network: "Network",
    old: Estimator,
    report: Report,
    trips: Any,
    *,
    rain: Any,
    since: Any,
    until: Any,
    leave_out: Iterable[Any],
    seed: int,
) -> tuple[Estimator, Report]:
    """Do the work of `TravelTimeModel.update`."""
    from geoengine.traveltime.update import update_estimator

    roads, costs, weather = old.roads, old.history.costs, Rain.of(rain, network)
    found = select_trips(network, roads, trips, since, until, leave_out)
    paths = found.evidence.paths
    if not weather.covers(paths.depart_s, paths.depart_s).any():
        raise InputError(f"rain: {weather.why_uncovered(paths.depart_s[0], paths.depart_s[-1])}")
    if paths.depart_s[-1] + found.evidence.duration_s[-1] <= report.last_s:
        raise InputError(
            f"trips: none is later than those that the model has learned, up to {report.last_day}"
        )
    updated = update_estimator(network, old, report, found.evidence, weather, seed)
    starts_s, moment_s = slot_starts(*paths.depart_s[[0, -1]]), paths.depart_s[paths.owner]
    mm_h = rain_at(weather.rainfall(starts_s), starts_s, paths.links, moment_s)
    notes = [f"Updated with {counted(len(found.evidence), 'trips')}", *updated.notes]
    notes += [*weather.notes, *_source_notes(found)]
    if old.trips is None:
        notes.append("It still times routes as given paths; train it afresh for trips from A to B")
    new = make_report(
        roads,
        found.evidence,
        mm_h if rain is not None else np.full(len(mm_h), np.nan),
        grades_mm_h=costs.rain_knot_mm_h[1:].tolist(),
        calendar=costs.calendar,
        left_out=found.left_out,
        notes=notes,
    )
    observed = np.average(updated.estimator.history.passes > 0, weights=roads.links.length_m)
    new = replace(new, odd_days=updated.odd_days)
    return updated.estimator, merged_report(report, new, float(observed))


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
