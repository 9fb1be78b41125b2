"""What the taxis' receivers report, and the truth behind it."""

import heapq
from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter

from .day import World
from .demand import Floats
from .drives import Drive, taxi_drives
from .scenario import GPS_DAYS, Stream, generator, local_times
from .streets import to_degrees

FIX_STEP_S = 12
FLEET = 400
TRUTH_SHARE = 0.05
DRIFT_M = 5
DRIFT_TIME_S = 60
JITTER_M = 2
SPEED_NOISE_KPH = 1
HEADING_NOISE_DEG = 4
OUTLIER_SHARE = 0.003
OUTLIER_RANGE_M = (50, 500)
DUPLICATE_SHARE = 0.005
# The corridor leaves out this many edges at each end of its taxis' route, so they drive all of it.
_CORRIDOR_MARGIN_EDGES = 2

Columns = dict[str, NDArray[np.generic]]


def taxi_tables(world: World) -> dict[str, pd.DataFrame]:
    """Make the fixes and their truth, by file name. Trips are numbered in order of departure."""
    route = world.pool.routes[-1][_CORRIDOR_MARGIN_EDGES:-_CORRIDOR_MARGIN_EDGES]
    corridor = world.city.unroll(route)[0]
    parts = defaultdict(list)
    idle_since = [(0.0, number) for number in range(1, FLEET + 1)]
    trip_id = 0
    for day in GPS_DAYS:
        rng = generator(Stream.GPS, day)
        for drive in taxi_drives(world, day):
            trip_id += 1
            _, taxi = heapq.heapreplace(idle_since, (drive.time_s[-1], idle_since[0][1]))
            reported, true = _fixes(drive, rng)
            reported["vehicle_id"] = np.full(len(reported["time"]), taxi)
            parts["gps"].append((trip_id, reported))
            parts["passes"].append((trip_id, _corridor_pass(drive, corridor)))
            if rng.random() < TRUTH_SHARE:
                parts["fixes"].append((trip_id, true))
                parts["routes"].append((trip_id, _crossings(drive)))
    tables = {name: _stack(trips) for name, trips in parts.items()}
    gps = tables["gps"].sort_values("vehicle_id", kind="stable")
    gps["vehicle_id"] = gps["vehicle_id"].map({n: f"taxi{n:03}" for n in range(1, FLEET + 1)})
    columns = ["vehicle_id", "time", "lon", "lat", "trip_id", "speed_kph", "heading_deg"]
    return {
        "gps.parquet": gps[columns],
        "truth/fixes.parquet": tables["fixes"],
        "truth/routes.parquet": tables["routes"],
        "truth/corridor_passes.parquet": tables["passes"],
        "truth/corridor.csv": _node_table(world, corridor).assign(
            distance_m=world.city.streets.distances_m(corridor).round(1)
        ),
        "truth/nodes.csv": _node_table(world, sorted(tables["routes"]["osm_node_id"].unique())),
    }


def _fixes(drive: Drive, rng: np.random.Generator) -> tuple[Columns, Columns]:
    """Sample a drive at the receiver's rate. Give what it reports, then where the taxi was."""
    seconds = slice(rng.integers(FIX_STEP_S), None, FIX_STEP_S)
    along_m, speed_kph = drive.along_m[seconds], drive.speed_kph[seconds]
    count = len(along_m)
    xy = drive.xy(along_m)
    is_outlier = rng.random(count) < OUTLIER_SHARE
    seen = xy + _noise_m(count, rng) + is_outlier[:, None] * _jumps_m(count, rng)

    east, north = (drive.xy(along_m + 1) - drive.xy(along_m - 1)).T
    heading_deg = np.degrees(np.arctan2(east, north)) + rng.normal(0, HEADING_NOISE_DEG, count)
    moving = speed_kph >= 1
    last_moving = np.maximum.accumulate(np.arange(count) * moving)
    noisy_kph = moving * (speed_kph + rng.normal(0, SPEED_NOISE_KPH, count)).clip(0)

    time = {"time": drive.time_s[seconds]}
    reported = time | to_degrees(seen, decimals=5)
    reported["speed_kph"] = noisy_kph.round().astype(np.int16)
    reported["heading_deg"] = heading_deg[last_moving].round().astype(np.int16) % 360
    repeats = 1 + (rng.random(count) < DUPLICATE_SHARE)
    true = time | to_degrees(xy, decimals=5) | {"is_outlier": is_outlier}
    return {name: np.repeat(values, repeats) for name, values in reported.items()}, true


def _noise_m(count: int, rng: np.random.Generator) -> Floats:
    """Add jitter to an error that drifts. Reception is better on some trips than on others."""
    memory = np.exp(-FIX_STEP_S / DRIFT_TIME_S)
    kicks = rng.normal(0, DRIFT_M * rng.lognormal(0, 0.3), (count, 2))
    kicks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], kicks, axis=0) + rng.normal(0, JITTER_M, (count, 2))


def _jumps_m(count: int, rng: np.random.Generator) -> Floats:
    reach_m = np.exp(rng.uniform(*np.log(OUTLIER_RANGE_M), count))
    angle = rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([reach_m * np.cos(angle), reach_m * np.sin(angle)])


def _crossings(drive: Drive) -> Columns:
    """List the nodes crossed, and with no time the one before the start and after the end."""
    times_s = drive.crossing_times_s()
    first, last = np.flatnonzero(~np.isnan(times_s))[[0, -1]]
    driven = slice(max(first - 1, 0), last + 2)
    return {"osm_node_id": drive.nodes[driven], "time": times_s[driven].round(1)}


def _corridor_pass(drive: Drive, corridor: list[int]) -> Columns:
    """Give one row if the taxi drove the whole corridor, and else none."""
    nodes = drive.nodes.tolist()
    first = nodes.index(corridor[0]) if corridor[0] in nodes else 0
    ends_s = np.empty((0, 2))
    if nodes[first : first + len(corridor)] == corridor:
        ends_s = drive.crossing_times_s()[None, [first, first + len(corridor) - 1]].round(1)
        ends_s = ends_s[~np.isnan(ends_s).any(axis=1)]
    return {"enter_time": ends_s[:, 0], "exit_time": ends_s[:, 1]}


def _stack(trips: list[tuple[int, Columns]]) -> pd.DataFrame:
    """Join the trips' columns into one table, and turn its seconds into times."""
    trip_ids, columns = zip(*trips, strict=True)
    sizes = [len(next(iter(trip.values()))) for trip in columns]
    table = pd.DataFrame({"trip_id": np.repeat(trip_ids, sizes)})
    for name in columns[0]:
        values = np.concatenate([trip[name] for trip in columns])
        table[name] = local_times(values) if name.endswith("time") else values
    return table


def _node_table(world: World, nodes: list[int]) -> pd.DataFrame:
    xy = np.array([world.city.streets.xy[node] for node in nodes])
    return pd.DataFrame({"osm_node_id": nodes} | to_degrees(xy, decimals=7))
