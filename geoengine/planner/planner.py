"""The planner's public face. Each method checks its options and hands the work on."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, time, timedelta
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from geoengine.errors import InputError, OffNetworkError
from geoengine.explorable import Explorable
from geoengine.jit import Floats, Ints
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.network import Network
from geoengine.network.rules.vehicles import Vehicle
from geoengine.planner.batches import Job, find_matrix, find_pairs, matrix_blocks
from geoengine.planner.context import PlannerContext
from geoengine.planner.isochrones import Isochrones
from geoengine.planner.matrices import Matrix, Pairs
from geoengine.planner.pair_table import latest_departures, split_pairs
from geoengine.planner.places import Snapping, listed_places, number, one_place
from geoengine.planner.profile import Profile, latest_departure
from geoengine.planner.route import Alternatives, Route, find_alternatives, find_route
from geoengine.planner.scenario import Changes, Scenario, changed, read_scenario
from geoengine.planner.snapped import Snapped, Waypoint
from geoengine.routing.costs import Costs
from geoengine.storage import PathLike
from geoengine.tables.moment import to_moment

if TYPE_CHECKING:
    import pandas as pd
    import shapely

    from geoengine.detectors.monitor import Snapshot
    from geoengine.detectors.table import Detectors
    from geoengine.matching.matched import Matched
    from geoengine.planner.context import Weather, When
    from geoengine.planner.places import Place
    from geoengine.tables.files import Source
    from geoengine.tours.plan import TourPlan
    from geoengine.traveltime.model import TravelTimeModel
    from geoengine.traveltime.recent import Recent

    Row: TypeAlias = Mapping[str, object] | pd.Series | pd.DataFrame
    PlaceLike: TypeAlias = (
        Place | Waypoint | str | Sequence[float] | Floats | shapely.Geometry | Row
    )
    Places: TypeAlias = Snapped | Iterable[PlaceLike] | Mapping[Any, PlaceLike] | PlaceLike
    LinkSelection: TypeAlias = (
        int | shapely.Geometry | Iterable[int | shapely.Geometry] | Ints | Row
    )

MOST_VIA_POINTS = 1000


class Planner(Explorable):
    """Answers how long trips take, exactly, by departure and rain. Threads may share one.

    A *place* is (lon, lat), a shapely point, a `Place`, or a name that `Network.find` knows. Many
    places are a list or an array of those, or a table with id and lon and lat, geometry or address.
    A time with no zone is local.

    Every question takes `rain_mm_h`, a steady intensity, or `rain`, a table that must cover the
    trip. With neither it is dry. With no time, costs are typical of the whole week.

    Parameters
    ----------
    network
        The roads.
    model
        Learned costs and ETAs. Without one, the map's tagged speeds hold at every hour, and rain
        has its published effect.
    vehicle
        "car", "taxi", "bus", "truck", or a `Vehicle` with its own size. By default it is a car, or
        on their networks a bike or a walker.
    snap_radius_m
        A place with no open road this near is off the network.
    prefer_connected
        Pass over a nearer road that is cut off from the rest, such as one behind a gate.

    Attributes
    ----------
    scenario
        What the latest `with_scenario` changed, or None.
    context
        Its roads, costs and engines, for code that builds on the planner.
    """

    def __init__(
        self,
        network: Network,
        model: TravelTimeModel | None = None,
        *,
        vehicle: Vehicle | str | None = None,
        snap_radius_m: float = 500.0,
        prefer_connected: bool = True,
    ) -> None:
        if not isinstance(network, Network):
            raise InputError(f"network: expected a Network, not {network!r:.60}")
        if model is not None and not hasattr(model, "check_network"):
            raise InputError(f"model: expected a TravelTimeModel, not {model!r:.60}")
        if model is not None:
            model.check_network(network)
        radius_m = number(snap_radius_m, "snap_radius_m", 0)
        defaults = Snapping(radius_m, bool(prefer_connected), network.drives_left)
        self.network, self.model = network, model
        self.scenario: Scenario | None = None
        self._changes: tuple[Changes, ...] = ()  # of each scenario, for `with_vehicle`
        self.context = PlannerContext.of(network, network.access(vehicle), model, defaults)

    @property
    def vehicle(self) -> Vehicle:
        """The vehicle that routes are for."""
        return self.context.access.vehicle

    @property
    def costs(self) -> Costs:
        """The costs that routes are found on, with any scenario and without any live data."""
        return self.context.router.costs

    @property
    def driving_costs(self) -> Costs:
        """As `costs`, but the true times of links and turns, without the drivers' likes."""
        return self.context.learned.driving_costs

    @property
    def recent(self) -> Recent | None:
        """The live data that `with_live` worked out, or None."""
        return self.context.recent

    @property
    def is_live(self) -> bool:
        """Whether `with_live` made this planner, or one that it came from."""
        return self.context.recent is not None

    def route(
        self,
        origin: PlaceLike,
        destination: PlaceLike,
        *,
        via: Places | None = None,
        depart: When | None = None,
        arrive: When | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
    ) -> Route:
        """Return the fastest route, or the `shortest`, leaving at `depart` or arriving at `arrive`.

        A via point is a stop of no length, where the car may turn round. Raises `OffNetworkError`
        for a place far from any road, and `NoRouteError` where no legal route exists.
        """
        query = self.context.query(depart, arrive, rain_mm_h, rain, shortest)
        stops = (
            (origin, destination)
            if via is None
            else (origin, *_via_points(self.network, via), destination)
        )
        return find_route(self.context, query, stops)

    def alternatives(
        self,
        origin: PlaceLike,
        destination: PlaceLike,
        *,
        count: int = 2,
        depart: When | None = None,
        arrive: When | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
    ) -> Alternatives:
        """Return the best route, then up to `count` others; 3 at most.

        Each costs at most 35% more than the best, and no two share over 70% of their length.
        """
        query = self.context.query(depart, arrive, rain_mm_h, rain, shortest)
        count = int(number(count, "count", 0, 3))
        return find_alternatives(self.context, query, (origin, destination), count)

    def matrix(
        self,
        origins: Places,
        destinations: Places | None = None,
        *,
        depart: When | Iterable[When] | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
        eta: bool = False,
        quantile: float | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Matrix:
        """Return the trips from every origin to every destination, by default the origins again.

        A cell equals the single route. One with no route is NaN, with a reason.

        Parameters
        ----------
        depart
            One time, or a list of them.
        eta, quantile
            Add the model's estimate and range, or the time kept with this probability, such as 0.9.
        threads, progress
            By default all cores are used, and only long jobs show a bar.
        """
        depart_s = self._departures(depart)
        job = self._job(depart_s, rain_mm_h, rain, shortest, (eta, quantile, threads, progress))
        return find_matrix(job, *self._ends(origins, destinations), depart_s)

    def write_matrix(
        self,
        origins: Places,
        destinations: Places,
        path: PathLike,
        *,
        depart: When | Iterable[When] | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
        eta: bool = False,
        quantile: float | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> dict[str, int]:
        """Stream the long table of `matrix` to CSV or Parquet, in little memory.

        Returns the numbers of ``trips`` written, and of those ``missing`` a duration.
        """
        from geoengine.tables.write import table_writer

        depart_s = self._departures(depart)
        job = self._job(depart_s, rain_mm_h, rain, shortest, (eta, quantile, threads, progress))
        counts = {"trips": 0, "missing": 0}
        with table_writer(path) as write:
            for block in matrix_blocks(job, *self._ends(origins, destinations), depart_s):
                write(block.to_frame())
                counts["trips"] += block.durations_s.size
                counts["missing"] += int(np.isnan(block.durations_s).sum())
        return counts

    def pairs(
        self,
        origins: Places,
        destinations: Places | None = None,
        *,
        depart: When | Iterable[When] | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
        eta: bool = False,
        quantile: float | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Pairs:
        """Return the trip from each origin to the destination in the same row.

        `depart` is one time, or one for each pair. In place of two sets of places, give one table
        with origin_lon, origin_lat, destination_lon, destination_lat, and optionally id and
        depart or arrive; its other columns come back. The other options are those of `matrix`.
        """
        carried = None
        if destinations is None:
            table = split_pairs(origins, depart, self.network)
            origins, destinations, depart, carried, arrive = table
            if arrive is not None:
                route = partial(self.route, rain_mm_h=rain_mm_h, rain=rain, shortest=shortest)
                depart = latest_departures(table, self.network.timezone, route)
        starts, ends = self._ends(origins, destinations)
        depart_s = self._departures(depart, blanks=True)
        if len(ends) != len(starts) or (
            depart_s is not None and depart_s.shape not in ((), (len(starts),))
        ):
            times = (
                ""
                if depart_s is None or not depart_s.ndim
                else f" and {depart_s.size:,} departures"
            )
            raise InputError(
                f"pairs: {len(starts):,} origins do not pair with {len(ends):,} destinations{times}"
            )
        job = self._job(depart_s, rain_mm_h, rain, shortest, (eta, quantile, threads, progress))
        if depart_s is not None and not depart_s.ndim:
            self.context.require_rain(job.query.rain, float(depart_s), float(depart_s))
            depart_s = np.full(len(starts), depart_s)
        pairs = find_pairs(job, starts, ends, depart_s)
        pairs.carried = carried
        return pairs

    def isochrones(
        self,
        place: PlaceLike,
        minutes: float | Iterable[float] = (5, 10, 15),
        *,
        direction: Literal["from", "to"] | None = None,
        depart: When | None = None,
        arrive: When | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
    ) -> Isochrones:
        """Return what lies within some `minutes` from a place, or to it.

        With `arrive` the direction is "to", and otherwise by default "from".
        """
        query = self.context.query(depart, arrive, rain_mm_h, rain, shortest=False)
        if direction not in (None, "from", "to"):
            raise InputError(f"direction: expected from or to, not {direction!r}")
        if (arrive if direction == "from" else depart if direction == "to" else None) is not None:
            raise InputError("direction: from a place goes with depart, and to a place with arrive")
        query = query._replace(side=ENTERING) if direction == "to" else query
        return Isochrones(self.context, query, place, minutes)

    def profile(
        self,
        origin: PlaceLike,
        destination: PlaceLike,
        day: When | tuple[When, When],
        *,
        step_min: float = 15,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
    ) -> Profile:
        """Return a trip's time for each departure of a local `day`, or of a pair (first, last)."""
        step_s = 60 * number(step_min, "step_min", 1, 24 * 60)
        if isinstance(day, tuple | list) and len(day) == 2:
            first_s, last_s = (self.context.seconds(each, "day") for each in day)
            if not 0 <= last_s - first_s <= 32 * 86_400:
                raise InputError("day: the last departure must be within 32 days after the first")
        else:
            moment = to_moment(day, self.network.timezone, name="day")
            midnight = datetime.combine(moment.date(), time(), moment.tzinfo)
            first_s, last_s = midnight.timestamp(), (midnight + timedelta(days=1)).timestamp() - 1
        query = self.context.query(self.context.moment(first_s), None, rain_mm_h, rain, shortest)
        stops = [
            one_place(origin, "origin", self.network),
            one_place(destination, "destination", self.network),
        ]
        times_s = first_s + step_s * np.arange((last_s - first_s) // step_s + 1)
        return Profile(self.context, query, stops, times_s)

    def latest_departure(
        self,
        origin: PlaceLike,
        destination: PlaceLike,
        *,
        arrive: When,
        probability: float | None = 0.9,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        shortest: bool = False,
    ) -> Route:
        """Return the route that leaves last, to 10 s, and is on time with a `probability`.

        That needs a model. With None it is the route whose `duration_s` ends at `arrive`.
        """
        arrive = to_moment(arrive, self.network.timezone, name="arrive")
        query = self.context.query(None, arrive, rain_mm_h, rain, shortest)
        stops = [
            one_place(origin, "origin", self.network),
            one_place(destination, "destination", self.network),
        ]
        return latest_departure(self.context, query, stops, probability)

    def tours(
        self,
        stops: Source,
        vehicles: Source,
        *,
        day: When | None = None,
        rain_mm_h: float | None = None,
        rain: Weather | None = None,
        probability: float | None = None,
        keep_order: bool = False,
        vehicle_cost_s: float = 0,
        effort: float = 1,
        seed: int = 0,
        threads: int | None = None,
        progress: bool | Callable[[float], None] | None = None,
    ) -> TourPlan:
        """Share stops among vehicles and order them, so that each is on time by the clock.

        It serves as many as it can, with the least driving, and needs the ``[tours]`` extra.

        Parameters
        ----------
        stops, vehicles
            Tables or their files, as `read_stops` and `read_vehicles` take them.
        day
            The date of times of day, where the vehicles' starts do not give it.
        probability
            The least chance of making each window and each shift's end. It needs a model.
        keep_order
            Time the stops as they are listed, late or not, each with its vehicle_id.
        vehicle_cost_s
            The driving that one more vehicle must save.
        effort, seed
            How many times as long to search as usual. The same input and seed give the same plan.
        progress
            By default only long jobs show a bar. A function is called with each share done.
        """
        from geoengine.tours.plan import plan_tours

        weather = {"rain": self.context.weather(rain_mm_h, rain)}
        return plan_tours(
            self, stops, vehicles, day=day, weather=weather, probability=probability,
            keep_order=keep_order, vehicle_cost_s=vehicle_cost_s, effort=effort, seed=seed,
            threads=threads, progress=progress,
        )  # fmt: skip

    def snap(self, places: Places, *, role: Literal["origin", "destination"] = "origin") -> Snapped:
        """Put places on the road once, for use as origins or destinations in many batches.

        The result shows where they lie in one `role`. The two differ only beside a one-way road
        that cannot be left, or cannot be reached.
        """
        if role not in ("origin", "destination"):
            raise InputError(f"role: expected origin or destination, not {role!r}")
        return self.context.snapper.many(
            places, LEAVING if role == "origin" else ENTERING, "places"
        )

    def nearest(self, place: PlaceLike, *, count: int = 1) -> list[Waypoint]:
        """Return the nearest point of each of up to `count` open roads, connected or not."""
        snapper, place = self.context.snapper, one_place(place, "place", self.network)
        found = snapper.nearest(place, int(number(count, "count", 1, 1000)))
        if not found:
            raise OffNetworkError(f"place {snapper.why_off(snapper.request(place, 0, 'place'))}")
        return found

    def with_scenario(
        self,
        *,
        closed: LinkSelection | None = None,
        no_through: LinkSelection | None = None,
        slowed: LinkSelection | None = None,
        slow_factor: float | None = None,
        avoid: str | Iterable[str] | None = None,
        speeds: pd.DataFrame | None = None,
        hours: str | None = None,
    ) -> Planner:
        """Return a planner with changed roads, whose `scenario` says what changed. Calls stack.

        Parameters
        ----------
        closed, slowed
            Link ids, ``{"osm_way_id": ids}``, a table with either column, or polygons. A link id
            is one direction. A way or a polygon is both, and a link that it touches is taken whole.
        no_through
            Links, as for `closed`, that a trip may use only at its start and its end.
        slow_factor
            How many times as long the slowed links take.
        avoid
            Any of "toll", "motorway" and "ferry". These are closed.
        speeds
            A table with speed_kph, and link_id, u and v, or osm_way_id. They hold at every hour.
        hours
            When the roads are closed or slowed, such as "Mo-Fr 07:30-19:30", as OSM writes opening
            hours. A question with no time takes them to be.
        """
        changes, scenario = read_scenario(
            self.network, closed=closed, no_through=no_through, slowed=slowed,
            slow_factor=slow_factor, avoid=avoid, speeds=speeds, hours=hours,
        )  # fmt: skip
        planner = self._with(changed(self.context, changes))
        planner.scenario, planner._changes = scenario, (*self._changes, changes)
        return planner

    def with_vehicle(self, vehicle: Vehicle | str | None) -> Planner:
        """Return a planner for another vehicle, with this one's model, scenarios and live data."""
        access, defaults = self.network.access(vehicle), self.context.open_roads.defaults
        if access.vehicle == self.vehicle:
            return self
        context = PlannerContext.of(self.network, access, self.model, defaults)
        return self._with(reduce(changed, self._changes, context.with_recent(self.recent)))

    def with_live(
        self,
        *,
        matched: Matched | pd.DataFrame | None = None,
        detectors: Detectors | Snapshot | None = None,
        now: When = "now",
        rain: Weather | float | None = None,
    ) -> Planner:
        """Return a planner that reacts to what was seen before `now`, less as it ages.

        Give `matched` trips, `detectors` (`Detectors`, or a monitor's snapshot), or both. `rain` is
        what fell on them. Questions with no time then leave at `now`.
        """
        old = self.context
        now_s, recent = old.seconds(now, "now"), None
        if matched is None and detectors is None:
            raise InputError("with_live: give matched trips, detectors, or both")
        if matched is not None:
            if self.model is None:
                raise InputError("with_live: needs a model, to tell live speeds from usual ones")
            recent = self.model.live(matched, now_s, rain=rain, network=self.network)
        if detectors is not None:
            from geoengine.detectors.live import with_detectors

            recent = with_detectors(
                recent, detectors, self.network, self.driving_costs, now_s, rain
            )
        return self.with_recent(recent)

    def with_recent(self, recent: Recent | None) -> Planner:
        """Return a planner with the live data of another's `recent`, or none. It costs no work."""
        return self._with(self.context.with_recent(recent))

    def _with(self, context: PlannerContext) -> Planner:
        planner = copy.copy(self)
        planner.context = context
        return planner

    def _ends(self, origins: Places, destinations: Places | None) -> tuple[Snapped, Snapped]:
        starts = self.context.open_roads.many(origins, LEAVING, "origins")
        ends = starts if destinations is None else destinations
        return starts, self.context.open_roads.many(ends, ENTERING, "destinations")

    def _departures(self, depart: Any, *, blanks: bool = False) -> Floats | None:
        """Return no departure, one as an array with no axes, or several."""
        if depart is None:
            return None if self.context.now_s is None else np.array(self.context.now_s)
        if isinstance(depart, str) or not np.iterable(depart):
            return np.array(self.context.seconds(depart, "depart"))
        if not blanks:
            return np.array([self.context.seconds(each, "depart") for each in depart])

        from geoengine.tables.times import to_utc_ns

        times_ns = to_utc_ns(depart, self.network.timezone, name="depart")
        return np.where(times_ns == np.iinfo(np.int64).min, np.nan, times_ns // 1000 / 1e6)

    def _job(
        self,
        depart_s: Floats | None,
        rain_mm_h: Any,
        rain: Any,
        shortest: bool,
        how: tuple[Any, ...],
    ) -> Job:
        first = None
        if depart_s is not None:
            first = self.context.moment(np.append(depart_s[~np.isnan(depart_s)], 0.0)[0])
        query = self.context.query(first, None, rain_mm_h, rain, shortest)
        return Job.checked(self.context, query, *how)

    def __repr__(self) -> str:
        facts = ["tagged speeds" if self.model is None else "learned costs"]
        facts += [str(self.vehicle)] * (self.context.access is not self.network.access())
        facts += [str(self.scenario)] if self.scenario else []
        facts += ["live"] * self.is_live
        return f"<Planner: {len(self.network.graph.links.tail):,} links, {', '.join(facts)}>"


def _via_points(network: Network, via: Any) -> list[Any]:
    points = listed_places(via, "via", network)
    if len(points) > MOST_VIA_POINTS:
        raise InputError(f"via: {len(points):,} points are over the limit of {MOST_VIA_POINTS:,}")
    return points
