"""A plan of tours: its tables, and the call that makes one."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.jit import Floats
from geoengine.network.name_matching import words
from geoengine.planner import Planner
from geoengine.planner.places import number
from geoengine.planner.route import Route
from geoengine.progress import progress_bar
from geoengine.storage import PathLike
from geoengine.tables.files import Source
from geoengine.tours.planning import in_given_order, optimised
from geoengine.tours.problem import Problem, make_problem
from geoengine.tours.reading import read_stops, read_vehicles
from geoengine.tours.reasons import why_unserved
from geoengine.tours.schedule import Scheduler, TourSchedule
from geoengine.tours.solver import usual_iterations
from geoengine.words import counted

FAR_M = 100  # a stop that is moved farther than this to reach a road is pointed out

_LONG_JOB = 100  # stops
_OWN_COLUMNS = (
    "arrive", "depart", "wait_s", "late_s", "on_time_probability", "arrive_by", "driving_s",
    "distance_m", "snap_m", "road", "note", "reason",
)  # fmt: skip


class TourPlan(Explorable):
    """Which vehicle serves which stops, in what order and when.

    Attributes
    ----------
    stops
        Those served, in driving order: vehicle_id, id, arrive, depart, wait_s, late_s,
        on_time_probability, arrive_by, the driving_s and distance_m of the leg to it, and the
        snap_m, road and note of where the vehicle stops. The caller's own columns follow.
        `arrive_by` is kept with the plan's probability, or 0.9.
    vehicles
        Those used: id, stops, load, start, end, driving_s, distance_m, wait_s, late_s,
        on_time_probability of the shift's end, and geometry.
    unserved
        The other stops: id, reason, and the caller's own columns.
    legs
        Each used vehicle's routes, by its id: one to each stop, and one to its end.
    rain, probability
        What was assumed, and asked for.
    """

    def __init__(
        self, problem: Problem, scheduler: Scheduler, schedules: list[TourSchedule]
    ) -> None:
        self.network, self.probability = problem.planners[0].network, problem.probability
        used = [each for each in schedules if each.stops]
        ids = problem.vehicle_table["id"].iloc[[each.vehicle for each in used]]
        self.legs: dict[Hashable, list[Route]] = {
            id_: each.legs for id_, each in zip(ids, used, strict=True)
        }
        self.rain = used[0].legs[0].rain if used else None
        self._fleet = len(schedules)
        legs = _legs_frame(problem, scheduler, used)
        is_stop = legs["stop"] >= 0
        self.stops = _stops_frame(problem, legs[is_stop].reset_index(drop=True))
        self.vehicles = _vehicles_frame(problem, used, legs, legs[~is_stop].reset_index(drop=True))
        left = sorted(set(range(len(problem.stop_table))) - set(legs["stop"]))
        reasons = [why_unserved(problem, scheduler, schedules, stop) for stop in left]
        self.unserved = _joined(problem, left, pd.DataFrame({"reason": pd.array(reasons, "str")}))

    def to_frame(self) -> pd.DataFrame:
        """Return every stop in one table: `stops`, then `unserved` with their reasons."""
        return pd.concat([self.stops, self.unserved], ignore_index=True)

    def save_sheets(self, path: PathLike) -> None:
        """Write a page to print, with a sheet of times and directions for each driver."""
        from geoengine.maps.sheets import save_sheets

        save_sheets(self, path)

    @cached_property
    def notes(self) -> list[str]:
        """What a dispatcher should look at, beside the unserved stops."""
        stops, vehicles = self.stops, self.vehicles
        far = stops[stops["snap_m"] > FAR_M]
        late, overtime = stops[stops["late_s"] > 0], vehicles[vehicles["late_s"] > 0]
        listed = {
            "Late": [f"{id_} by {s / 60:.0f} min" for id_, s in late[["id", "late_s"]].values],
            "Past the end of the shift": [
                f"{id_} by {s / 60:.0f} min" for id_, s in overtime[["id", "late_s"]].values
            ],
            "Moved to reach a road": [
                f"{id_} by {m:.0f} m" for id_, m in far[["id", "snap_m"]].values
            ],
        }
        routes = [leg for legs in self.legs.values() for leg in legs]
        listed["On the roads"] = [*dict.fromkeys(note for leg in routes for note in leg.notes)]
        etas = filter(None, (leg.eta for leg in routes))
        listed["Assumed"] = [*dict.fromkeys(note for eta in etas for note in eta.notes)][:3]
        if "found_as" in stops:
            named = stops.dropna(subset="found_as")[["address", "found_as"]].values
            listed["Found under another spelling"] = [
                f"{typed!r} as {name}" for typed, name in named if not _is_spelt_as(typed, name)
            ]
        return [
            f"{what}: {'; '.join(items[:10])}" + f" and {len(items) - 10} more" * (len(items) > 10)
            for what, items in listed.items()
            if items
        ]

    @property
    def summary(self) -> str:
        """The plan in a sentence."""
        served, vehicles = len(self.stops), self.vehicles
        return (
            f"{served:,} of {counted(served + len(self.unserved), 'stops')} served by "
            f"{len(vehicles):,} of {counted(self._fleet, 'vehicles')}, with "
            f"{vehicles['driving_s'].sum() / 3600:.1f} h and "
            f"{vehicles['distance_m'].sum() / 1000:,.0f} km of driving"
            + (f", {self.rain}" if self.rain else "")
        )

    def __repr__(self) -> str:
        return f"<TourPlan: {self.summary}>"


def plan_tours(
    planner: Planner,
    stops: Source,
    vehicles: Source,
    *,
    day: object,
    weather: Mapping[str, Any],
    probability: float | None,
    keep_order: bool,
    vehicle_cost_s: float,
    effort: float,
    seed: int,
    threads: int | None,
    progress: bool | Callable[[float], None] | None,
) -> TourPlan:
    """Return `Planner.tours`."""
    stops, vehicles = read_stops(_framed(stops)), read_vehicles(_framed(vehicles))
    if probability is not None:
        probability = number(probability, "probability", 0.5, 0.99)
        if planner.model is None:
            raise InputError("probability: needs a model, which knows how much trips vary")
    iterations = round(number(effort, "effort", 0.01, 100) * usual_iterations(len(stops)))
    seed = int(number(seed, "seed", 0, 2**32 - 1))
    problem = make_problem(
        planner, stops, vehicles, day=day, weather=weather, probability=probability,
        vehicle_cost_s=number(vehicle_cost_s, "vehicle_cost_s", 0, 86_400),
    )  # fmt: skip
    scheduler = Scheduler(problem)
    if keep_order:
        return TourPlan(problem, scheduler, in_given_order(problem, scheduler))
    show = len(stops) * effort > _LONG_JOB if progress is None else progress
    with progress_bar("Planning tours", total=1, show=show is True) as bar:
        advance = show if callable(show) else bar
        schedules = optimised(
            problem, scheduler, iterations=iterations, seed=seed, threads=threads, advance=advance
        )
        return TourPlan(problem, scheduler, schedules)


def _is_spelt_as(typed: str, name: str) -> bool:
    """Say whether a text holds all of a name's words, its numbers aside."""
    return all(word.isdigit() or word in words(typed) for word in words(name))


def _framed(rows: Any) -> Any:
    """Return a list of rows, or a dict of columns, as a frame."""
    try:
        return pd.DataFrame(rows) if isinstance(rows, list | dict) else rows
    except ValueError as error:
        raise InputError(f"tours: expected a table, or a list of rows: {error}") from None


def _legs_frame(
    problem: Problem, scheduler: Scheduler, used: Sequence[TourSchedule]
) -> pd.DataFrame:
    """Return a row for each leg, about its end. That of a tour's last leg is stop -1."""
    zone = problem.planners[0].network.timezone

    def flat(arrays: Any) -> Floats:
        return np.concatenate([np.zeros(0), *arrays])

    def times(times_s: Floats) -> pd.DatetimeIndex:
        return pd.to_datetime(np.round(times_s * 1e6), unit="us", utc=True).tz_convert(zone)

    routes = [leg for each in used for leg in each.legs]
    arrive_s = flat(each.arrive_s for each in used)
    earliest_s, latest_s = (flat(each.windows_s[:, side] for each in used) for side in (0, 1))
    on_time = by_s = np.full(len(routes), np.nan)
    if problem.planners[0].model is not None:
        arrivals = [scheduler.arrivals(each) for each in used]
        on_time, by_s = (flat(each[field] for each in arrivals) for field in (0, 1))
    wait_s = (earliest_s - arrive_s).clip(0)
    vehicle = flat([each.vehicle] * len(each.legs) for each in used).astype(int)
    return pd.DataFrame(
        {
            "vehicle_id": problem.vehicle_table["id"].array.take(vehicle),
            "stop": flat([*each.stops, -1] for each in used).astype(int),
            "arrive": times(arrive_s),
            "depart": times(arrive_s + wait_s + flat(each.service_s for each in used)),
            "wait_s": wait_s,
            "late_s": (arrive_s - latest_s).clip(0),
            "on_time_probability": on_time,
            "arrive_by": times(np.maximum(by_s, arrive_s)),
            "driving_s": np.array([leg.duration_s for leg in routes]),
            "distance_m": np.array([leg.distance_m for leg in routes]),
            "snap_m": np.array([leg.waypoints[-1].distance_m for leg in routes]),
            "road": pd.array([leg.waypoints[-1].name for leg in routes], "str"),
            "note": pd.array([leg.waypoints[-1].note or None for leg in routes], "str"),
        }
    )


def _stops_frame(problem: Problem, legs: pd.DataFrame) -> pd.DataFrame:
    stops = _joined(problem, legs.pop("stop").tolist(), legs)
    stops.insert(0, "vehicle_id", stops.pop("vehicle_id"))
    return stops


def _joined(problem: Problem, rows: list[int], found: pd.DataFrame) -> pd.DataFrame:
    """Put what was found between some stops' ids and their other columns, with windows as dates."""
    table, zone = (
        problem.stop_table.iloc[rows].reset_index(drop=True),
        problem.planners[0].network.timezone,
    )
    for name, times_s in (
        ("earliest", problem.stops.earliest_s),
        ("latest", problem.stops.latest_s),
    ):
        if name in table:
            known_s = np.where(np.isfinite(times_s[rows]), times_s[rows], np.nan)
            table[name] = pd.to_datetime(np.round(known_s * 1e6), unit="us", utc=True).tz_convert(
                zone
            )
    others = table.drop(
        columns=["id", "vehicle_id"] if "vehicle_id" in found else "id", errors="ignore"
    )
    others = others.rename(columns={name: f"{name}_original" for name in _OWN_COLUMNS})
    return pd.concat([table[["id"]], found, others], axis=1)


def _vehicles_frame(
    problem: Problem, used: Sequence[TourSchedule], legs: pd.DataFrame, last: pd.DataFrame
) -> gpd.GeoDataFrame:
    sums = legs.groupby("vehicle_id", sort=False)[["driving_s", "distance_m", "wait_s"]].sum()
    starts = [problem.moment(each.depart_s[0]) for each in used]
    columns = {
        "id": last["vehicle_id"],
        "stops": np.array([len(each.stops) for each in used], int),
        "load": np.array([problem.stops.demand[each.stops].sum() for each in used]),
        "start": pd.Series(starts, dtype=last["arrive"].dtype),
        "end": last["arrive"],
        **sums.reset_index(drop=True),
        **last[["late_s", "on_time_probability"]],
    }
    lines = [
        shapely.linestrings(np.vstack([leg.coordinates for leg in each.legs])) for each in used
    ]
    return gpd.GeoDataFrame(columns, geometry=lines, crs=4326)
