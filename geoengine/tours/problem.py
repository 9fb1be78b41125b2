"""A day's stops and vehicles as the arrays that planning works on."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from geoengine.conditions.slots import DAY_S
from geoengine.errors import InputError, OffNetworkError
from geoengine.jit import Floats, Ints
from geoengine.network.rules.vehicles import Vehicle
from geoengine.planner import Place, Planner
from geoengine.planner.places import addresses_to_find, listed_places
from geoengine.tours.reading import SIZES
from geoengine.tours.solver import ANY_VEHICLE, Shift, Stops
from geoengine.tours.windows import shifts_and_windows

MOST_STOPS, MOST_VEHICLES, MOST_DAYS = 3000, 500, 31

_OTHER_KINDS = {
    "van": "truck,weight_t=3.5,height_m=2.7,width_m=2.1,length_m=6",
    "lorry": "truck",
    "hgv": "truck",
}


class Problem(NamedTuple):
    """What is to be planned. Times are seconds since 1970.

    Attributes
    ----------
    stop_table, vehicle_table
        As read, with the positions of any addresses filled in.
    places
        Each stop's, then the depots.
    planners
        One for each kind of vehicle.
    weather
        The planner's options for rain.
    refused
        The reason, by stop, for those that are known from the start not to be served.
    """

    stop_table: pd.DataFrame
    vehicle_table: pd.DataFrame
    stops: Stops
    shifts: list[Shift]
    places: list[Place]
    planners: list[Planner]
    weather: Mapping[str, Any]
    probability: float | None
    refused: dict[int, str]

    def moment(self, time_s: float) -> datetime:
        """Return seconds since 1970 as a local time."""
        return datetime.fromtimestamp(time_s, ZoneInfo(self.planners[0].network.timezone))

    def vehicles_for(self, stop: int) -> range:
        """Return the vehicles that are allowed to serve a stop."""
        named = int(self.stops.vehicle[stop])
        return range(len(self.shifts)) if named == ANY_VEHICLE else range(named, named + 1)


def make_problem(
    planner: Planner,
    stops: pd.DataFrame,
    vehicles: pd.DataFrame,
    *,
    day: object,
    weather: Mapping[str, Any],
    probability: float | None,
    vehicle_cost_s: float,
) -> Problem:
    """Check tables as `read_stops` and `read_vehicles` give them, and put them on the map."""
    for name, table, most in (("stops", stops, MOST_STOPS), ("vehicles", vehicles, MOST_VEHICLES)):
        if not 0 < len(table) <= most:
            raise InputError(f"{name}: expected from 1 to {most:,} rows, not {len(table):,}")
        if (twice := table["id"][table["id"].duplicated()]).size:
            raise InputError(f"{name}: the id {twice.tolist()[0]!r} is given twice")
    units = stops.attrs.get("load_unit"), vehicles.attrs.get("load_unit")
    if all(units) and units[0] != units[1]:
        raise InputError("tours: demand is in {}, and capacity in {}; use one unit".format(*units))
    zone = planner.network.timezone
    start_s, end_s, earliest_s, latest_s = shifts_and_windows(vehicles, stops, day, zone)
    times_s = np.concatenate([start_s, end_s, earliest_s])
    if times_s[np.isfinite(times_s)].max() - start_s.min() > MOST_DAYS * DAY_S:
        raise InputError(f"tours: shifts and windows may span {MOST_DAYS} days; check their dates")

    stops, refused = _positioned(planner, stops, "")
    for stop in np.flatnonzero(latest_s < start_s.min()).tolist():
        closes = datetime.fromtimestamp(latest_s[stop], ZoneInfo(zone))
        refused[stop] = f"its window closes on {closes:%Y-%m-%d at %H:%M}, before any shift starts"
    planners, kinds = _planners(planner, vehicles)
    depots, start_depot, end_depot = _depots(vehicles, planners, kinds)
    start_place, end_place = (each + len(stops) for each in (start_depot, end_depot))
    columns = start_place, end_place, start_s, end_s, _amounts(vehicles, "capacity", np.inf), kinds
    shifts = [
        Shift._make((*row, vehicle_cost_s))
        for row in zip(*(each.tolist() for each in columns), strict=True)
    ]
    service_s, demand = _amounts(stops, "service_s", 0), _amounts(stops, "demand", 0)
    asked = Stops(service_s, earliest_s, latest_s, demand, _named_vehicles(stops, vehicles))
    places = [
        *listed_places(stops.drop(columns="address", errors="ignore"), "stops", planner.network),
        *depots,
    ]
    return Problem(stops, vehicles, asked, shifts, places, planners, weather, probability, refused)


def _amounts(table: pd.DataFrame, column: str, blank: float) -> Floats:
    if column not in table:
        return np.full(len(table), float(blank))
    return table[column].to_numpy(np.float64, na_value=blank)


def _positioned(
    planner: Planner, table: pd.DataFrame, prefix: str
) -> tuple[pd.DataFrame, dict[int, str]]:
    """Return a table with its addresses found, and the questions that some of them raise."""
    lon, lat, address = (f"{prefix}{name}" for name in ("lon", "lat", "address"))
    questions: dict[int, str] = {}
    if address not in table:
        return table, questions
    lonlat = np.column_stack([_amounts(table, axis, np.nan) for axis in (lon, lat)])
    found_as: list[str | None] = [None] * len(table)
    own = table[[address]].rename(columns={address: "address"}) if prefix else table
    for row, text in addresses_to_find(own.assign(lon=lonlat[:, 0], lat=lonlat[:, 1])).items():
        try:
            found = planner.network.geocoder.locate(text)
            lonlat[row], found_as[row] = (found.lon, found.lat), found.name
        except InputError as error:
            questions[row] = str(error)
    table = table.assign(**{lon: lonlat[:, 0], lat: lonlat[:, 1]})
    return table.assign(found_as=found_as) if any(found_as) else table, questions


def _planners(planner: Planner, vehicles: pd.DataFrame) -> tuple[list[Planner], Ints]:
    """Return a planner for each kind and size of vehicle, and which is each vehicle's."""
    columns = [name for name in ("kind", *SIZES, "hazmat") if name in vehicles]
    planners: dict[Vehicle, Planner] = {}
    kinds = []
    for row in vehicles[["id", *columns]].to_dict("records"):
        given = {name: row[name] for name in columns if pd.notna(row[name])}
        try:
            vehicle = _vehicle(given.pop("kind", "").lower(), given, planner.vehicle)
            if vehicle not in planners:
                is_usual = vehicle == planner.vehicle
                planners[vehicle] = planner if is_usual else planner.with_vehicle(vehicle)
        except InputError as error:
            raise InputError(f"vehicle {row['id']!r}: {error}") from None
        kinds.append(list(planners).index(vehicle))
    return list(planners.values()), np.array(kinds)


def _vehicle(kind: str, sizes: dict[str, Any], usual: Vehicle) -> Vehicle:
    """Return a kind, or else the planner's own, with any sizes."""
    vehicle = usual if kind in ("", usual.kind) else Vehicle.of(_OTHER_KINDS.get(kind, kind))
    if "weight_t" in sizes:
        sizes["axle_load_t"] = None  # it follows from the weight
    return replace(vehicle, **sizes)


def _depots(
    vehicles: pd.DataFrame, planners: list[Planner], kinds: Ints
) -> tuple[list[Place], Ints, Ints]:
    """Return the places where vehicles start or end, and which are each vehicle's."""
    ends = []
    for prefix in ("", "end_"):
        table, questions = _positioned(planners[0], vehicles, prefix)
        for row, question in questions.items():
            raise InputError(f"vehicle {vehicles['id'].tolist()[row]!r}: {question}")
        ends.append(np.column_stack([_amounts(table, prefix + x, np.nan) for x in ("lon", "lat")]))
    ends[1] = np.where(np.isnan(ends[1]).all(axis=1, keepdims=True), ends[0], ends[1])
    for id_, kind, *places in zip(vehicles["id"], kinds, *ends, strict=True):
        for name, reason in zip(("start", "end"), planners[kind].snap(places).reasons, strict=True):
            if reason:
                raise OffNetworkError(f"vehicle {id_!r}: its {name} {reason}")
    lonlat, depot = np.unique(np.vstack(ends), axis=0, return_inverse=True)
    start_depot, end_depot = depot.reshape(2, -1)
    return [Place(*each) for each in lonlat.tolist()], start_depot, end_depot


def _named_vehicles(stops: pd.DataFrame, vehicles: pd.DataFrame) -> Ints:
    named = np.full(len(stops), ANY_VEHICLE)
    rows = {str(id_): row for row, id_ in enumerate(vehicles["id"])}
    for stop, (id_, vehicle) in enumerate(
        zip(stops["id"], stops.get("vehicle_id", ()), strict=False)
    ):
        if pd.notna(vehicle):
            if str(vehicle) not in rows:
                raise InputError(f"stop {id_!r}: its vehicle {vehicle!r} is not among the vehicles")
            named[stop] = rows[str(vehicle)]
    return named
