"""The public travel-time model. Only `fit` imports torch, and only tables need pandas."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.conditions.calendar import Calendar
from geoengine.conditions.rain import Rain, RainLike, rain_at
from geoengine.conditions.rain_effect import GRADES_MM_H, rain_grades
from geoengine.conditions.slots import SLOT_S, slot_starts
from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import Hierarchy
from geoengine.routing.costs import Costs, Live
from geoengine.storage import PathLike
from geoengine.tables.moment import to_moment
from geoengine.traveltime.eta import Estimates, Estimator, Eta, Etas, SubPath
from geoengine.traveltime.paths import Paths, row_seconds
from geoengine.traveltime.recent import (
    MEMORY_S,
    Log,
    PassRows,
    Recent,
    make_log,
    pass_rows,
    recent_at,
)
from geoengine.traveltime.report import Report
from geoengine.traveltime.saved import load_model, save_model
from geoengine.traveltime.sources import gather, trip_paths
from geoengine.traveltime.stretches import SHARED_BY
from geoengine.traveltime.trip_model import TripEstimator

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.network.network import Network
    from geoengine.studies.periods import Fold, Period
    from geoengine.studies.result import Study
    from geoengine.studies.streets import By
    from geoengine.traveltime.carry import Carried


When = str | date | datetime
_CHUNK_ROWS = 200_000


class TravelTimeModel(Explorable):
    """Travel times learned from past trips, by time of week and rain, with ranges.

    Make one with `fit` or `load`. It is immutable, so threads can share it.

    Attributes
    ----------
    report
        What it was trained on.
    costs
        The true times of links and turns.
    trip_costs
        The costs that routes are searched on. They hold which ways the drivers like, and add up to
        the mean time of a trip between a route's ends.
    observed
        How many training trips drove each link, or 0 if under `shared_by`. A fare counts along its
        planned route.
    day_correlation
        How much of their errors the trips of one day share, from 0 to 1; or None if not known.
    """

    def __init__(
        self, estimator: Estimator, report: Report, network: Network | None = None
    ) -> None:
        self._network = network  # for `update`
        self._estimator, self._roads = estimator, estimator.roads
        self.report = report
        self.costs: Costs = estimator.history.costs
        self.trip_costs: Costs = estimator.trips.costs if estimator.trips else self.costs
        self.day_correlation: float | None = report.day_correlation
        self.observed: Ints = estimator.history.passes
        self.timezone: str = estimator.roads.timezone

    @classmethod
    def fit(
        cls,
        network: Network,
        trips: Any,
        *,
        rain: RainLike = None,
        since: When | None = None,
        until: When | None = None,
        holidays: Iterable[When] = (),
        public_holidays: bool = True,
        leave_out: Iterable[When] = (),
        rain_grades_mm_h: Sequence[float] = GRADES_MM_H,
        subpath_rule: str = "at_least",
        shared_by: int = SHARED_BY,
        hidden_size: int = 16,
        seed: int = 0,
        device: str = "auto",
        progress: bool = False,
    ) -> TravelTimeModel:
        """Learn from matched traces, from paths with total times, or from fares with only ends.

        Parameters
        ----------
        trips
            A `Matched`, a table of trips or fares as `read_trips` gives it, the path of a match
            folder or such a table, or a list of these.
            Where ``occupied`` is given, vacant trips are left out.
        rain
            The rain that fell, as `read_rain` gives it. Without it, the published effect is used.
        since, until
            Use the trips that leave from `since` and before `until`.
        holidays
            Holidays beyond those of `Network.calendar`, for predictions too: name future ones.
        public_holidays
            Whether the calendar's public holidays and make-up working days count.
        leave_out
            Dates not to learn from.
        rain_grades_mm_h
            Where each grade of rain starts.
        subpath_rule
            Whether a run of links counts the past trips that share "at_least" or "exactly" it.
        shared_by
            Keep only the stretches, and the counts, that so many trips share. 1 keeps whole paths.
        device
            Where the LSTM trains.
        """
        from geoengine.traveltime.model_training import train_model

        return cls(
            *train_model(
                network,
                trips,
                rain=rain,
                since=since,
                until=until,
                holidays=holidays,
                public_holidays=public_holidays,
                leave_out=leave_out,
                grades_mm_h=rain_grades_mm_h,
                rule=subpath_rule,
                shared_by=shared_by,
                hidden_size=hidden_size,
                seed=seed,
                device=device,
                progress=progress,
            ),
            network,
        )

    def update(
        self,
        trips: Any,
        *,
        rain: RainLike = None,
        since: When | None = None,
        until: When | None = None,
        leave_out: Iterable[When] = (),
        network: Network | None = None,
        seed: int = 0,
    ) -> TravelTimeModel:
        """Return a model that has also learned from later trips. The old ones are not needed.

        Its report says how this model scored on them, and what changed most. The options are those
        of `fit`. The `network` is needed only if the model was loaded without it.
        """
        from geoengine.traveltime.model_training import update_model

        network = network or self._network or getattr(trips, "network", None)
        if network is None:
            raise InputError("network: updating needs it; give it here, or to TravelTimeModel.load")
        self.check_network(network)
        updated = update_model(
            network, self._estimator, self.report, trips,
            rain=rain, since=since, until=until, leave_out=leave_out, seed=seed,
        )  # fmt: skip
        return TravelTimeModel(*updated, network)

    @classmethod
    def load(cls, path: PathLike, network: Network | None = None) -> TravelTimeModel:
        """Read a saved model, and check it against `network` if one is given."""
        model = cls(*load_model(path), network)
        if network is not None:
            model.check_network(network, name=str(path))
        return model

    def save(self, path: PathLike) -> None:
        """Write the model to one file. A failure leaves the old file."""
        save_model(path, self._estimator, self.report)

    def check_network(self, network: Network, *, name: str = "the model") -> None:
        """Raise unless this is the network that the model was trained on."""
        if network.fingerprint != self._roads.fingerprint:
            raise InputError(
                f"{name} was trained on another network; train it again, or move it to this one "
                "with `geoengine carry` or model.carry(network)"
            )
        if network.timezone != self.timezone:
            raise InputError(
                f"{name} was trained in {self.timezone} time, but the network is in "
                f"{network.timezone}; build the network with the same time zone"
            )

    def carry(self, network: Network) -> tuple[TravelTimeModel, Carried]:
        """Return this model on a newer extract of its city, and a report of what carried over."""
        from geoengine.traveltime.carry import carry_over

        estimator, report, carried = carry_over(self._estimator, self.report, network)
        return TravelTimeModel(estimator, report, network), carried

    def predict(
        self,
        trips: pd.DataFrame,
        *,
        rain: RainLike = None,
        rain_mm_h: float | None = None,
        recent: Any = None,
    ) -> pd.DataFrame:
        """Estimate each trip of a table with depart and links. Its duration_s is never read.

        Parameters
        ----------
        rain, rain_mm_h
            A rain table or a steady intensity. With neither, it is dry.
        recent
            Driven trips, in any form that `fit` takes. Each estimate uses what was known of them
            at its departure. Without them, it is a plan made well ahead.

        Returns
        -------
        pandas.DataFrame
            With the index and trip_id of `trips`: p10_s, p50_s, p90_s, duration_s (the sum of link
            and turn costs), observed_share, rain_mm_h, rain_note, a note on roads, days and hours
            that training did not see, and the reason for any NaN.
        """
        import pandas as pd

        if rain is not None and rain_mm_h is not None:
            raise InputError("give rain or rain_mm_h, not both")
        weather = Rain.of(rain_mm_h if rain is None else rain, self._roads)
        paths, reason = trip_paths(trips, self._roads, "trips")
        start_s, end_s = weather.span_s
        outside = (paths.depart_s < start_s) | (paths.depart_s > end_s)
        reason[outside & (reason == "")] = f"a departure outside the {weather}"
        log = None if recent is None else self.log(recent, rain=weather)
        etas = self.etas(paths, rain=weather, live=log)

        names = ("p10_s", "p50_s", "p90_s", "duration_s", "observed_share", "rain_mm_h")
        columns = {name: np.where(reason == "", getattr(etas, name), np.nan) for name in names}
        distinct, which = np.unique(etas.rain_mm_h.round(3), return_inverse=True)
        notes = np.array([self.rain_note(each) for each in distinct], object)[which]
        result = pd.DataFrame(columns, index=trips.index)
        result["rain_note"] = np.where(reason == "", notes, "")
        result["note"] = np.where(
            reason == "", self.unseen_notes(paths.depart_s, etas.observed_share), ""
        )
        result["reason"] = reason
        if "trip_id" in trips:
            result.insert(0, "trip_id", trips["trip_id"].array)
        return result

    def eta(
        self,
        links: Sequence[int] | Ints,
        depart: When | float,
        *,
        share: Any = None,
        rain: RainLike = None,
        live: Recent | None = None,
        costs: Costs | None = None,
        factors: Live | None = None,
    ) -> Eta:
        """Estimate the time along this very path. For a trip from A to B, ask a `Planner`.

        `depart` is a time, or seconds since 1970; see `etas` for the rest.
        `share` gives the part of each link that is driven, and is 1 unless given.
        """
        ids, roads = np.asarray(links), self._roads
        if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise InputError("links: expected a list of link ids")
        if ids.size and not 0 <= ids.min() <= ids.max() < len(roads):
            raise InputError(f"links: ids must be from 0 to {len(roads) - 1}")
        ids = ids.astype(np.int32)
        if (apart := roads.links.head[ids[:-1]] != roads.links.tail[ids[1:]]).any():
            at = apart.argmax()
            raise InputError(f"links: {ids[at]} does not lead to {ids[at + 1]}")
        shares = np.ones(len(ids)) if share is None else np.array(share, np.float64)
        if shares.shape != ids.shape or not (np.abs(shares - 0.5) <= 0.5 + 1e-6).all():
            raise InputError("share: expected a number from 0 to 1 for each link")
        paths = Paths(np.array([0, len(ids)]), ids, shares, np.array([self._seconds(depart)]))
        return self.etas(paths, rain=rain, live=live, costs=costs, factors=factors)[0]

    def etas(
        self,
        paths: Paths,
        *,
        rain: RainLike = None,
        live: Recent | Log | None = None,
        costs: Costs | None = None,
        factors: Live | None = None,
    ) -> Etas:
        """Estimate many valid paths at once. An empty path takes 0 s.

        Parameters
        ----------
        live
            From `live`; or from `log`, and then each path knows it up to its own departure.
        costs, factors
            Costs and live factors to drive on in place of the model's, as in a scenario.
        """
        weather = Rain.of(rain, self._roads)
        if factors is None and isinstance(live, Recent):
            factors = live.factors
        given = (weather, live, self.costs if costs is None else costs, factors)
        kinds = (np.int64, np.int32, np.float64, np.float64)
        paths = Paths(
            *(np.require(each, k, ["C", "W"]) for each, k in zip(paths, kinds, strict=True))
        )
        if 0 < len(paths.links) <= _CHUNK_ROWS and paths.sizes.all():
            return Etas(paths, self._estimator.estimate(paths, *given), self._notes)

        driven = np.flatnonzero(paths.sizes)
        chunks = np.split(driven, np.flatnonzero(np.diff(paths.first[driven] // _CHUNK_ROWS)) + 1)
        found = [self._estimator.estimate(paths.take(each), *given) for each in chunks if len(each)]
        of_empty = (0.0, 0.0, 0.0, 0.0, 1.0, weather.steady_mm_h or 0.0, 0, 0, 0, 0.0)
        fields = []
        for at, (name, empty) in enumerate(zip(Estimates._fields, of_empty, strict=True)):
            values = np.concatenate([np.full(0, empty), *(each[at] for each in found)])
            if name not in ("part_size", "past_trips", "part_s"):
                values, filled = np.full(len(paths.depart_s), empty), values
                values[driven] = filled
            fields.append(values)
        return Etas(paths, Estimates._make(fields), self._notes)

    def trip_estimator(self, hierarchy: Hierarchy) -> TripEstimator | None:
        """Return what gives a planner its ETAs, or None if this model times only given paths."""
        trips, novelty = self._estimator.trips, self._estimator.history.novelty
        return trips and TripEstimator(trips, self._roads, novelty, hierarchy)

    def trip_eta(
        self,
        quantiles_s: Sequence[float],
        links: Ints,
        share: Floats,
        depart_s: float,
        rain: Rain,
        find_subpaths: Callable[[], tuple[SubPath, ...]],
    ) -> Eta:
        """Return a trip's p10, p50 and p90, with what training saw of its route, time and rain."""
        row_m = self._roads.links.length_m[links] * share + 1e-9
        observed = float(row_m @ (self.observed[links] > 0) / row_m.sum()) if len(links) else 1.0
        mm_h = rain.steady_mm_h or 0.0
        if rain.steady_mm_h is None and len(links):
            starts_s, part = slot_starts(depart_s, depart_s), row_m / row_m.sum()
            time_s = depart_s + (part.cumsum() - part / 2) * quantiles_s[1]
            mm_h = float(part @ rain_at(rain.rainfall(starts_s), starts_s, links, time_s))
        p10_s, p50_s, p90_s = quantiles_s
        notes = self._notes(depart_s, observed, mm_h)
        return Eta(p10_s, p50_s, p90_s, observed, mm_h, *notes, find_subpaths)

    def passes(
        self, trips: Any, *, rain: RainLike = None, network: Network | None = None
    ) -> PassRows:
        """Compare driven trips with what the link model expects in the `rain` that fell on them.

        Fares need the `network`, to be planned on.
        """
        return self._passes(trips, rain, network, -np.inf, np.inf)

    def log(self, trips: Any, *, rain: RainLike = None, network: Network | None = None) -> Log:
        """Return `passes`, indexed for `etas`."""
        return make_log(self._roads, self.passes(trips, rain=rain, network=network))

    def live(
        self,
        trips: Any,
        now: When | float,
        *,
        rain: RainLike = None,
        network: Network | None = None,
    ) -> Recent:
        """Return what trips, or their `passes`, tell of the roads at `now`, and nothing later."""
        now_s = self._seconds(now, "now")
        passes = self._passes(trips, rain, network, now_s - MEMORY_S, now_s)
        return recent_at(make_log(self._roads, passes), now_s)

    def link_speeds(
        self,
        network: Network,
        *,
        days: str | Sequence[str] | None = "weekdays",
        hours: tuple[float, float] | None = None,
        period: Period = "1h",
        fold: Fold = "day",
        by: By = "link",
        rain_mm_h: float | None = None,
    ) -> Study:
        """Return the learned speed on every link in each period, dry or in steady rain.

        The options are those of `studies.link_speeds`. The table has speed_kph, the passes in
        training, and is_road_seen and is_time_seen, which are false where a speed is an estimate.
        """
        from geoengine.studies.learned import learned_speeds

        return learned_speeds(
            self, network, days=days, hours=hours, period=period, fold=fold, by=by,
            rain_mm_h=rain_mm_h,
        )  # fmt: skip

    def rain_note(self, mm_h: float) -> str:
        """Say so if the effect of this rain rests on published figures; else return ""."""
        return self.report.rain_note(float(self._grades(np.array(mm_h)))) if mm_h else ""

    def time_note(self, depart: When | float) -> str:
        """Say so if training saw no such day or hour; else return ""."""
        slot = int(self._seconds(depart) // SLOT_S)
        return self.report.time_note(*_day_and_hour(self.costs.calendar, self.timezone, slot))

    def unseen_notes(self, depart_s: Floats, observed_share: Floats | float = 1.0) -> np.ndarray:
        """Return for each trip what `Eta.notes` says of its roads, day and hour, as one text."""
        known = ~np.isnan(depart_s)
        slot = self.costs.calendar.week_slots(depart_s[known], self.timezone) if known.any() else 0
        cases = np.zeros(len(depart_s), np.int64)
        cases[known] = slot // (3600 // SLOT_S)
        cases = cases * 101 + np.rint(100 * np.asarray(observed_share)).astype(np.int64)
        distinct, which = np.unique(cases, return_inverse=True)
        notes = [
            (self.report.roads_note(percent / 100), self.report.time_note(*divmod(hour, 24)))
            for hour, percent in zip(*np.divmod(distinct, 101), strict=True)
        ]
        texts = np.array(["; ".join(filter(None, each)) for each in notes], object)
        return np.where(known, texts[which], "")

    def _notes(self, depart_s: float, observed: float, mm_h: float) -> tuple[str, tuple[str, ...]]:
        notes = self.report.roads_note(observed), self.time_note(depart_s), self.rain_note(mm_h)
        return notes[-1], tuple(filter(None, notes))

    def _passes(
        self, trips: Any, rain: RainLike, network: Network | None, first_s: float, last_s: float
    ) -> PassRows:
        if isinstance(trips, PassRows):
            return trips
        roads, weather = self._roads, Rain.of(rain, self._roads)
        found = gather(trips, roads, network, name="recent trips", costs=self.trip_costs, jams=True)
        depart_s = found.evidence.paths.depart_s
        wanted = (depart_s <= last_s) & (depart_s + found.evidence.duration_s >= first_s)
        evidence = found.evidence.take(np.flatnonzero(wanted))
        if not len(evidence):
            return pass_rows(evidence, np.zeros(0))
        unknown_mm_h = self._estimator.unknown_mm_h
        return pass_rows(
            evidence, row_seconds(roads, evidence.paths, self.costs, weather, unknown_mm_h)
        )

    def _grades(self, mm_h: Any) -> Any:
        return rain_grades(mm_h, self.costs.rain_knot_mm_h[1:].tolist())

    def _seconds(self, moment: When | float, name: str = "depart") -> float:
        if isinstance(moment, Real) and abs(float(moment)) < 9e9:
            return float(moment)
        return to_moment(moment, self.timezone, name=name).timestamp()

    def __repr__(self) -> str:
        report = self.report
        return f"<TravelTimeModel: {report.trips:,} trips, {report.first_day} to {report.last_day}>"


@lru_cache(maxsize=4096)
def _day_and_hour(calendar: Calendar, timezone: str, slot: int) -> tuple[int, int]:
    week_slot = int(calendar.week_slots(np.array([slot * SLOT_S]), timezone)[0])
    return divmod(week_slot * SLOT_S // 3600, 24)
