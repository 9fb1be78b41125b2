"""Turn-by-turn directions for a leg."""

import math
from bisect import bisect
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geoengine.guidance.legs import LegGeometry
from geoengine.guidance.manoeuvres import (
    FERRY,
    FORK,
    MANOEUVRES,
    MERGE,
    find_manoeuvres,
    index_intersections,
)
from geoengine.jit import Floats
from geoengine.network.arrays import NONE
from geoengine.network.network import Network

_LIMITS_DEG = (-135, -50, -20, 20, 50, 135, 180)
_DIRECTIONS = (
    "sharp left", "left", "slight left", "straight", "slight right", "right", "sharp right",
    "uturn",
)  # fmt: skip


class Junction(NamedTuple):
    """A place that is passed, and the roads that meet there."""

    lonlat: list[float]
    bearings_deg: list[int]  # of the roads, away from the junction and clockwise
    allowed: list[bool]  # whether each may be taken
    arm_in: int | None  # None at the start
    arm_out: int | None  # None at the end


class Step(NamedTuple):
    """An instruction, and the driving up to the next one."""

    manoeuvre: str  # depart, arrive, or one of `junctions.MANOEUVRES`
    direction: str | None  # such as "slight left" or "uturn"
    exit: int | None  # of a roundabout, counted from 1
    name: str | None  # of the road taken
    is_ferry: bool
    distance_m: float
    duration_s: float
    coordinates: Floats
    junctions: list[Junction]  # the manoeuvre's own comes first


class Directions:
    """Gives directions on one network. Threads may share it."""

    def __init__(self, network: Network) -> None:
        self.network, self._arms = network, index_intersections(network.graph)

    def steps(self, leg: LegGeometry) -> list[Step]:
        """Return the steps from "depart" to "arrive". Their times and lengths add up to its own."""
        network, links = self.network, self.network.graph.links
        lonlat, first_point = leg.line(network)
        passages, bearings, allowed = find_manoeuvres(
            links, network.graph.legal, self._arms, leg.links, leg.to_m
        )
        bearing_list, allowed_list = bearings.tolist(), allowed.tolist()
        places = lonlat[first_point].round(6).tolist()

        passed = [Junction(places[0], [_bearing_deg(lonlat[:2])], [True], None, 0)]
        rows = [0]
        told: list[tuple[str, str | None, int | None, list[Junction]]]
        told = [("depart", None, None, passed)]
        for row, manoeuvre, angle, nth, arm_in, arm_out, first, count in passages.tolist():
            if manoeuvre:
                passed = []
                rows.append(row)
                direction = self._direction(manoeuvre, angle)
                told.append((MANOEUVRES[manoeuvre], direction, nth or None, passed))
            if manoeuvre or count > 2:
                arms = slice(first, first + count)
                passed.append(
                    Junction(places[row], bearing_list[arms], allowed_list[arms], arm_in, arm_out)
                )
        end = Junction(places[-1], [_bearing_deg(lonlat[:-3:-1])], [True], 0, None)
        told.append(("arrive", None, None, [end]))

        lines = np.append(first_point[rows], len(lonlat) - 1).tolist()
        taken = np.maximum(leg.links, ~leg.links)[[*rows, -1]]
        for at, (words, *_) in enumerate(told[:-1]):
            if words == "roundabout":  # it is announced with the road that leaves it
                taken[at] = taken[at + 1]
        columns = zip(
            told,
            links.name[taken].tolist(),
            (links.road_class[taken] == FERRY).tolist(),
            [*np.add.reduceat(leg.to_m - leg.from_m, rows).tolist(), 0.0],
            [*np.add.reduceat(leg.duration_s, rows).tolist(), 0.0],
            [*(lonlat[a : b + 1] for a, b in pairwise(lines)), lonlat[[-1, -1]]],
            strict=True,
        )
        return [
            Step._make((*said[:3], None if name == NONE else network.names[name], *facts, said[3]))
            for said, name, *facts in columns
        ]

    def _direction(self, manoeuvre: int, angle_deg: int) -> str:
        if manoeuvre == MERGE:  # a ramp joins from the side that traffic keeps to
            return "slight right" if self.network.drives_left else "slight left"
        if manoeuvre == FORK:
            return "slight right" if angle_deg > 0 else "slight left"
        return _DIRECTIONS[bisect(_LIMITS_DEG, angle_deg)]


def _bearing_deg(ends: Floats) -> int:
    (lon, lat), (to_lon, to_lat) = ends.tolist()
    east = (to_lon - lon) * math.cos(math.radians(lat))
    return round(math.degrees(math.atan2(east, to_lat - lat))) % 360
