"""The public travel-time model. Only `fit` imports torch, and only tables need pandas."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from geoengine.conditions.rain import Rain, RainLike, rain_at
from geoengine.conditions.rain_effect import GRADES_MM_H, rain_grades
from geoengine.conditions.slots import slot_starts
from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.jit import Ints
from geoengine.routing.costs import Costs, Live, time_dependent_costs
from geoengine.storage import PathLike
from geoengine.tables.moment import to_moment
from geoengine.traveltime.eta import Estimates, Estimator, Eta, Etas
from geoengine.traveltime.paths import Paths, drive, find_turns
from geoengine.traveltime.recent import MEMORY_S, Log, Recent, make_log, recent_at
from geoengine.traveltime.report import Report
from geoengine.traveltime.saved import load_model, save_model
from geoengine.traveltime.sources import gather, trip_paths

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.network.network import Network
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
        The link and turn costs that routes are searched on.
    observed
        How many training trips drove each link.
    """

    def __init__(self, estimator: Estimator, report: Report) -> None:
        self._estimator, self._roads = estimator, estimator.roads
        self.report = report
        self.costs: Costs = estimator.history.costs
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
        hidden_size: int = 16,
        seed: int = 0,
        device: str = "auto",
        progress: bool = False,
    ) -> TravelTimeModel:
        """Learn from matched traces, or from trips with only a path and a total time.

        Parameters
        ----------
        trips
            A `Matched`, a table with depart, links and duration_s, the path of a match folder or
            trips file, or a list of these. Where ``occupied`` is given, vacant trips are left out.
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
                hidden_size=hidden_size,
                seed=seed,
                device=device,
                progress=progress,
            )
        )

    @classmethod
    def load(cls, path: PathLike, network: Network | None = None) -> TravelTimeModel:
        """Read a saved model, and check it against `network` if one is given."""
        model = cls(*load_model(path))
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
        return TravelTimeModel(estimator, report), carried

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
            and turn costs), observed_share, rain_mm_h, rain_note, and the reason for any NaN.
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
        result["rain_note"], result["reason"] = np.where(reason == "", notes, ""), reason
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
        """Estimate one path. `depart` is a time, or seconds since 1970; see `etas` for the rest.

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
            return Etas(paths, self._estimator.estimate(paths, *given), self.rain_note)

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
        return Etas(paths, Estimates._make(fields), self.rain_note)

    def log(self, trips: Any, *, rain: RainLike = None) -> Log:
        """Compare driven trips with what the link model expects in the `rain` that fell on them."""
        return self._log(trips, rain, -np.inf, np.inf)

    def live(self, trips: Any, now: When | float, *, rain: RainLike = None) -> Recent:
        """Return what driven trips tell of the roads at `now`. Nothing later than that is used."""
        now_s = self._seconds(now, "now")
        return recent_at(self._log(trips, rain, now_s - MEMORY_S, now_s), now_s)

    def rain_note(self, mm_h: float) -> str:
        """Say so if the effect of this rain rests on published figures; else return ""."""
        return self.report.rain_note(float(self._grades(np.array(mm_h))))

    def _log(self, trips: Any, rain: RainLike, first_s: float, last_s: float) -> Log:
        roads, weather = self._roads, Rain.of(rain, self._roads)
        evidence, _ = gather(trips, roads, name="recent trips", jams=True)
        depart_s = evidence.paths.depart_s
        wanted = (depart_s <= last_s) & (depart_s + evidence.duration_s >= first_s)
        evidence = evidence.take(np.flatnonzero(wanted))
        paths = evidence.paths
        if not len(evidence):
            return make_log(roads, evidence, np.zeros(0), np.zeros(0))
        starts_s = slot_starts(paths.depart_s.min(), paths.depart_s.max())
        rainfall = weather.rainfall(starts_s).filled(self._estimator.unknown_mm_h)
        pace = time_dependent_costs(self.costs, roads.timezone, starts_s, rain=rainfall)
        expected_s = drive(roads, paths, find_turns(roads, paths), self.costs, pace)
        mm_h = rain_at(rainfall, starts_s, paths.links, evidence.moments_s(expected_s))
        return make_log(roads, evidence, expected_s, self._grades(mm_h))

    def _grades(self, mm_h: Any) -> Any:
        return rain_grades(mm_h, self.costs.rain_knot_mm_h[1:].tolist())

    def _seconds(self, moment: When | float, name: str = "depart") -> float:
        if isinstance(moment, Real) and abs(float(moment)) < 9e9:
            return float(moment)
        return to_moment(moment, self.timezone, name=name).timestamp()

    def __repr__(self) -> str:
        report = self.report
        return f"<TravelTimeModel: {report.trips:,} trips, {report.first_day} to {report.last_day}>"
