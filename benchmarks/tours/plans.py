"""Our tours beside VROOM's and OSRM's: by the clock with windows, and on fixed costs without."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks import peers
from benchmarks.traveltime.tables import show, timed
from geoengine.geodesy import metres_per_degree
from geoengine.tours.solver import shortest_order

_RIVALS = Path(__file__).with_name("rivals.py")
_HOUR_S, _SERVICE_S = 3600, 300
_START_S, _END_S = 7 * _HOUR_S, 19 * _HOUR_S
_RADIUS_M = 7000  # around the middle of the map
_SEEDS = range(3)


def by_the_clock(planner: ge.Planner, day: str, sizes: list[int]) -> None:
    """Plan a day with windows of an hour, and drive both plans with `keep_order`."""
    midnight, rows = pd.Timestamp(day, tz=planner.network.timezone), []
    planner.tours(*_tables(_places(planner, 3, 0), midnight, 0))  # compiles
    for count in sizes:
        totals: dict[str, list[Any]] = {}
        for seed in _SEEDS if count <= 100 else _SEEDS[:1]:
            stops, vehicles = _tables(places := _places(planner, count, seed), midnight, seed)
            tours, cpu_s = _vroom(planner.matrix(places).durations_s, stops, vehicles, midnight)
            ordered = [stops.iloc[tour].assign(vehicle_id=vehicle) for vehicle, tour in tours]
            driven = planner.tours(pd.concat(ordered), vehicles, keep_order=True)
            totals.setdefault("VROOM", []).append(_measures(driven, cpu_s))
            for name, probability in (("geoengine", None), ("geoengine, 0.9", 0.9)):
                options = {"probability": probability, "threads": 1, "progress": False}
                ours = timed(lambda s=stops, v=vehicles, o=options: planner.tours(s, v, **o))
                totals.setdefault(name, []).append(_measures(ours.result, ours.cpu_s))
        for name, each in totals.items():
            served, late, risky, driving_h, used, cpu_s = np.mean(each, axis=0)
            figures = (f"{value:.1f}" for value in (served, late, risky, driving_h, used, cpu_s))
            rows.append([f"{count:,}", name, *figures])
    show(
        ["Stops", "Plan", "Served", "Late", "Chance under 0.9", "Driving h", "Vehicles", "CPU s"],
        rows,
    )


def on_fixed_costs(extract: Path) -> None:
    """Compare the length of rounds with no windows, each pair on one matrix."""
    planner, rows = ge.Planner(ge.Network.from_osm(extract)), []
    midnight, osrm = pd.Timestamp("2024-09-02", tz="UTC"), peers.osrm(extract, "CH").path
    for count, is_fleet in ((25, False), (100, False), (100, True), (200, True)):
        ratios: dict[str, list[float]] = {}
        for seed in _SEEDS:
            stops, vehicles = _tables(places := _places(planner, count, seed), midnight, seed)
            stops, vehicles = stops[["id", "lon", "lat", "demand"]], vehicles.drop(columns="end")
            if not is_fleet:
                stops, vehicles = (
                    stops.drop(columns="demand"),
                    vehicles.head(1).drop(columns="capacity"),
                )
            matrix_s = planner.matrix(places).durations_s
            theirs = _vroom(matrix_s, stops, vehicles, midnight)[0]
            theirs_s = sum(_round_s(matrix_s, [count, *tour]) for _, tour in theirs)
            plan = planner.tours(stops, vehicles, progress=False)
            assert len(plan.stops) == sum(len(tour) for _, tour in theirs) == count
            ratios.setdefault("VROOM", []).append(plan.vehicles["driving_s"].sum() / theirs_s)
            if not is_fleet:
                job = {"job": "osrm_trip", "osrm": osrm, "places": places[:count].tolist()}
                trip = peers.run(_RIVALS, job)
                own_s = np.array(trip["durations_s"])
                ours_s = _round_s(own_s, shortest_order(own_s, first=0, last=0))
                ratios.setdefault("OSRM", []).append(ours_s / _round_s(own_s, trip["order"]))
        for peer, each in ratios.items():
            fleet = "Several, with capacities" if is_fleet else "One"
            rows.append([count, fleet, peer, f"{np.mean(each):.3f}", f"{max(each):.3f}"])
    show(["Stops", "Vehicles", "Beside", "Our length over theirs, mean", "Worst"], rows)


def _round_s(matrix_s: np.ndarray, order: list[int]) -> float:
    return matrix_s[order, np.roll(order, -1)].sum()


def _places(planner: ge.Planner, count: int, seed: int) -> np.ndarray:
    """Return junctions that all reach one another, for the stops and then the depot."""
    graph = planner.network.graph
    nodes = np.unique(graph.links.tail[graph.turns.component == 0])
    lonlat = np.column_stack([graph.nodes.lon[nodes], graph.nodes.lat[nodes]])
    middle = np.median(lonlat, axis=0)
    lonlat = lonlat[np.hypot(*((lonlat - middle) * metres_per_degree(middle[1])).T) < _RADIUS_M]
    return np.random.default_rng(seed).choice(lonlat, count + 1, replace=False)


def _tables(places: np.ndarray, midnight: pd.Timestamp, seed: int) -> tuple[pd.DataFrame, ...]:
    rng, count = np.random.default_rng(seed), len(places) - 1
    opens = midnight + pd.to_timedelta(rng.integers(16, 35, count) * 30, "min")  # 08:00 to 17:00
    stops = pd.DataFrame(places[:-1], columns=["lon", "lat"]).reset_index(names="id")
    stops = stops.assign(service_s=_SERVICE_S, demand=rng.integers(1, 6, count))
    stops = stops.assign(earliest=opens, latest=opens + pd.Timedelta(hours=1))
    start, end = (midnight + pd.Timedelta(seconds=each) for each in (_START_S, _END_S))
    vehicles = pd.DataFrame(
        {"id": range(count // 30 + 2), "lon": places[-1, 0], "lat": places[-1, 1]}
    )
    return stops, vehicles.assign(start=start, end=end, capacity=120)


def _vroom(
    matrix_s: np.ndarray, stops: pd.DataFrame, vehicles: pd.DataFrame, midnight: pd.Timestamp
) -> tuple[list[tuple[int, list[int]]], float]:
    def listed(table: pd.DataFrame, *names: str) -> list[list[int]]:
        """Return columns as whole numbers, with 0 for one that is absent."""
        table = table.reindex(columns=names, fill_value=0)
        for name in table.select_dtypes("datetimetz"):
            table[name] = (table[name] - midnight).dt.total_seconds()
        return table.to_numpy(int).tolist()

    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "matrix.npy"), matrix_s)
        job = {
            "job": "vroom_tours", "matrix": str(file), "level": 5 if len(stops) <= 200 else 1,
            "stops": listed(stops, "service_s", "earliest", "latest", "demand"),
            "vehicles": listed(vehicles, "start", "end", "capacity"),
        }  # fmt: skip
        found = peers.run(_RIVALS, job)
    return found["tours"], found["cpu_s"]


def _measures(plan: Any, cpu_s: float) -> list[float]:
    stops, vehicles = plan.stops, plan.vehicles
    late, risky = (stops["late_s"] > 0).sum(), (stops["on_time_probability"] < 0.9).sum()
    return [len(stops), late, risky, vehicles["driving_s"].sum() / _HOUR_S, len(vehicles), cpu_s]
