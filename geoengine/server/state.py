"""The service state: all that answers a request."""

from typing import Any, NamedTuple

from geoengine.conditions.rain import Rain
from geoengine.guidance.directions import Directions
from geoengine.planner import Planner
from geoengine.routing.memo import Memo
from geoengine.server.options import GeneralOptions, to_time


class ServiceState(NamedTuple):
    """All that answers a request. Live data replaces it whole, so no answer sees half an update."""

    planner: Planner
    directions: Directions
    rain: Rain | None
    scenarios: Memo[Planner]

    @classmethod
    def of(
        cls, planner: Planner, directions: Directions, rain: Rain | None = None
    ) -> "ServiceState":
        """Return a state that has made no scenario yet."""
        return cls(planner, directions, rain, Memo(8))

    @property
    def is_live(self) -> bool:
        """Whether any live data has come."""
        return self.rain is not None or self.planner.is_live

    def planner_for(self, options: GeneralOptions) -> Planner:
        """Return the planner that avoids what a request excludes."""
        if not options.exclude:
            return self.planner
        avoid = frozenset(options.exclude)
        return self.scenarios.get(avoid, lambda: self.planner.with_scenario(avoid=avoid))

    def weather(self, rain_mm_h: float | None) -> dict[str, Any]:
        """Return the planner's option for a request's own rain, or else for the live rain."""
        return {"rain": self.rain} if rain_mm_h is None else {"rain_mm_h": rain_mm_h}

    def departure(self, depart: str | float | None) -> Any:
        """Return a request's departure. With live data, one that names none leaves now."""
        return "now" if depart is None and self.is_live else to_time(depart)
