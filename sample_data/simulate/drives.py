"""Put each simulated taxi trip back on the OSM lines, second by second."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .city import City
from .day import World
from .demand import Floats, Route
from .output import read_journeys, read_tracks
from .scenario import DAY_S, DAYS


@dataclass(frozen=True)
class Drive:
    """A route's OSM nodes with their distances along it, and a taxi's true progress over them."""

    nodes: NDArray[np.int64]
    node_xy: Floats
    node_m: Floats
    time_s: Floats
    along_m: Floats
    speed_kph: Floats

    def xy(self, along_m: Floats) -> Floats:
        """Give the points at these distances along the route."""
        return np.column_stack([np.interp(along_m, self.node_m, axis) for axis in self.node_xy.T])

    def crossing_times_s(self) -> Floats:
        """Give the time at which the taxi's front reaches each node, or NaN if it never does."""
        after = np.searchsorted(self.along_m, self.node_m)
        crossed = (after > 0) & (after < len(self.along_m))
        after = after[crossed]
        overshoot = (self.along_m[after] - self.node_m[crossed]) / np.diff(self.along_m)[after - 1]
        times_s = np.full(len(self.nodes), np.nan)
        times_s[crossed] = self.time_s[after] - overshoot
        return times_s


def taxi_drives(world: World, day: int) -> Iterator[Drive]:
    """Give a day's taxi trips in order of departure, but none that outlasts the five weeks."""
    tracks = read_tracks(world, day)
    ids = tracks["id"].to_numpy()
    states = tracks[["time", "speed", "odometer", "edge", "pos"]].to_numpy(dtype=float)
    for taxi, route in read_journeys(world, day).query("kind == 'taxi'")["route"].items():
        first, stop = np.searchsorted(ids, [taxi, taxi + 1])
        drive = _drive(world.city, world.pool.routes[route], states[first:stop])
        if drive.time_s[-1] < DAYS * DAY_S:
            yield drive


def _drive(city: City, route: Route, states: Floats) -> Drive:
    """Place the taxi by its lane position on edges, and by its odometer through junctions."""
    time_s, speed_m_s, odometer_m, edges, position_m = states.T
    nodes, starts = city.unroll(route)
    node_m = city.streets.distances_m(nodes)
    on_edge_m = np.full(len(states), np.nan)
    for edge, start in zip(route, starts, strict=True):
        here = edges == edge
        on_edge_m[here] = node_m[start] + city.edges[edge].along_link_m(position_m[here])
    known = edges >= 0
    lead_m = np.interp(odometer_m, odometer_m[known], (on_edge_m - odometer_m)[known])
    along_m = np.maximum.accumulate(odometer_m + lead_m).clip(0, node_m[-1])
    node_xy = np.array([city.streets.xy[node] for node in nodes])
    return Drive(np.array(nodes), node_xy, node_m, time_s, along_m, speed_m_s * 3.6)
