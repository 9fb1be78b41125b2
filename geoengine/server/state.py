"""The service state: all that answers a request, replaced whole so none sees half an update."""

import math
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import DAY_S
from geoengine.guidance.directions import Directions
from geoengine.planner import Planner
from geoengine.routing.memo import Memo
from geoengine.server.dataset import Dataset
from geoengine.server.limits import RefusalError
from geoengine.server.options import GeneralOptions, to_time, vehicle_size
from geoengine.server.replies import Json
from geoengine.tables.moment import to_moment

if TYPE_CHECKING:
    from geoengine.traveltime.recent import Recent

_LIVE_PLANNERS_KEPT = 16
_LEAST_WEIGHT = 0.001
_TRIP_S = 3600


class LiveData(NamedTuple):
    """What the first `version` posts say."""

    version: int = 0
    recent: "Recent | None" = None
    rain: Rain | None = None
    sources: Mapping[str, Json] = {}  # by kind of post, as `Feed.sources` gives them


class ServiceState(NamedTuple):
    """A dataset and its live data, as one profile and one client see them."""

    dataset: Dataset
    live: LiveData | None  # None if the server, or this profile, takes none
    live_planners: Memo[Planner]
    profile: str
    is_gone: Callable[[], bool] = bool  # whether the client has left

    @classmethod
    def by_profile(cls, dataset: Dataset, live: LiveData | None) -> dict[str, "ServiceState"]:
        """Return a state for each profile. Live data is for those on the main network."""
        planners, states = Memo[Planner](_LIVE_PLANNERS_KEPT), {}
        for name in dataset.profiles:
            is_main = dataset.planners[dataset.network_type(name)] is dataset.main
            states[name] = cls(dataset, live if is_main else None, planners, name)
        return states

    @property
    def planner(self) -> Planner:
        """The profile's planner, with any live traffic."""
        return self.planner_for(_PLAIN)

    @property
    def directions(self) -> Directions:
        """What gives steps on the profile's network."""
        return self.dataset.directions(self.profile)

    @property
    def is_live(self) -> bool:
        """Whether any live data is in use."""
        return self.live is not None and bool(self.live.sources)

    def planner_for(self, options: GeneralOptions) -> Planner:
        """Return the planner for a request's vehicle, which avoids what it excludes."""
        avoid = frozenset(options.exclude or ())
        planner = self.dataset.planner(self.profile, vehicle_size(options), avoid)
        if self.live is None or self.live.recent is None:
            return planner
        return self.live_planners.get(planner, planner.with_recent, self.live.recent)

    def weather(self, rain_mm_h: float | None) -> dict[str, Any]:
        """Return the planner's option for a request's own rain, or else for the live rain."""
        if rain_mm_h is None:
            return {"rain": self.live and self.live.rain}
        return {"rain_mm_h": rain_mm_h}

    def departure(self, depart: str | float | None) -> Any:
        """Return a request's departure. With live data, one that names none leaves now."""
        return "now" if depart is None and self.is_live else to_time(depart, "depart")

    def require_client(self) -> None:
        """Stop a job whose client has left. A long job calls this between its parts."""
        if self.is_gone():
            raise RefusalError("Cancelled", "the client has left", status=499)

    def live_report(self) -> Json | None:
        """Return the live data that is held: its version, and each kind's newest time and age."""
        if (live := self.live) is None:
            return None
        report: Json = {"version": live.version}
        for kind, source in live.sources.items():
            age_s = max(round(time.time() - source["time_s"]), 0)
            report[kind] = {"age_s": age_s} | source
            del report[kind]["time_s"]
        return report

    def live_used(self, options: Any) -> Json | None:
        """Return `live_report` with only what bears on a request that has been answered.

        Traffic has the ``weight`` to which it has faded by the request's time.
        """
        if (report := self.live_report()) is None or self.live is None or not self.live.sources:
            return report
        _, recent, rain, _ = self.live
        first_s, last_s = self._span_s(options)
        is_own = getattr(options, "rain_mm_h", None) is not None
        if rain and (is_own or first_s > rain.span_s[1] or last_s + _TRIP_S < rain.span_s[0]):
            del report["rain"]
        weight = 0.0
        if recent is not None:
            now_s, fade_s = recent.factors.now_s, recent.factors.fade_s
            weight = math.exp(-max(first_s - now_s, now_s - last_s, 0) / fade_s)
        for kind in report.keys() & {"fixes", "readings"}:
            report[kind]["weight"] = round(weight, 3)
            if weight < _LEAST_WEIGHT or "unused" in report[kind]:
                del report[kind]
        return report

    def _span_s(self, options: Any) -> tuple[float, float]:
        for name in ("depart", "arrive", "day"):
            if (value := getattr(options, name, None)) is not None:
                moment = to_moment(
                    to_time(value, name), self.dataset.main.network.timezone, name=name
                )
                if name != "day":
                    return moment.timestamp(), moment.timestamp()
                midnight_s = moment.replace(hour=0, minute=0, second=0).timestamp()
                return midnight_s, midnight_s + DAY_S
        return time.time(), time.time()


_PLAIN = GeneralOptions()
