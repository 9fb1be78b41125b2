"""Turn-by-turn directions for a leg."""

import math
from bisect import bisect
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from geoengine.guidance.legs import LegGeometry
from geoengine.guidance.manoeuvres import (
    MANOEUVRES,
    Intersections,
    find_manoeuvres,
    index_intersections,
)
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import NONE
from geoengine.network.network import Network
from geoengine.network.rules.vehicles import Vehicle

_LIMITS_DEG = (-135, -50, -20, 20, 50, 135, 180)
_DIRECTIONS = (
    "sharp left", "left", "slight left", "straight", "slight right", "right", "sharp right",
    "uturn",
)  # fmt: skip
_OWN_MODES = {"drive": "driving", "bike": "cycling", "walk": "walking"}


class Junction(NamedTuple):
    """A place that is passed, and the roads that meet there."""

    lonlat: list[float]
    bearings_deg: list[int]  # of the roads, away from the junction and clockwise
    allowed: list[bool]  # whether each may be taken
    arm_in: int | None  # None at the start
    arm_out: int | None  # None at the end


class Step(NamedTuple):
    """An instruction, and the driving up to the next one."""

    manoeuvre: str  # depart, arrive, or one of `MANOEUVRES`
    direction: str | None  # such as "slight left" or "uturn"
    exit: int | None  # of a roundabout, counted from 1
    name: str | None  # of the road taken
    ref: str | None  # its number
    destinations: str | None  # as signposted
    roundabout: str | None  # the name of the one that is entered or left
    mode: str  # driving, cycling, walking, ferry or pushing bike
    distance_m: float
    duration_s: float
    coordinates: Floats
    junctions: list[Junction]  # the manoeuvre's own comes first


class _Told(NamedTuple):
    """A step, before its road is looked up."""

    words: tuple[str, str | None, int | None]
    row: int  # of the leg, where it starts
    onto_row: int
    junctions: list[Junction]


_INDEXES: WeakKeyDictionary[Network, Intersections] = WeakKeyDictionary()


class Directions:
    """Gives one vehicle directions. It is cheap to make, and threads may share it."""

    def __init__(self, network: Network, vehicle: Vehicle | str | None = None) -> None:
        if network not in _INDEXES:
            _INDEXES[network] = index_intersections(network)
        self.network, self._arms = network, _INDEXES[network]
        self._turns = network.access(vehicle).turns
        self._modes = _OWN_MODES[network.network_type], "ferry", "pushing bike"

    def steps(self, leg: LegGeometry) -> list[Step]:
        """Return the steps from "depart" to "arrive". Their times and lengths add up to its own."""
        lonlat, first_point = leg.line(self.network)
        told = self._instructions(leg, lonlat, lonlat[first_point].round(6).tolist())
        rows, link = [each.row for each in told[:-1]], np.maximum(leg.links, ~leg.links)
        graph, taken = self.network.graph, link[[each.onto_row for each in told]]
        lines = np.append(first_point[rows], len(lonlat) - 1).tolist()
        columns = zip(
            *(self._texts(ids[taken].tolist()) for ids in (graph.links.name, *graph.signs[:2])),
            self._texts([self._roundabout(each, link) for each in told]),
            [self._modes[mode] for mode in self._arms.road["mode"][taken].tolist()],
            [*np.add.reduceat(leg.to_m - leg.from_m, rows).tolist(), 0.0],
            [*np.add.reduceat(leg.duration_s, rows).tolist(), 0.0],
            [*(lonlat[a : b + 1] for a, b in pairwise(lines)), lonlat[[-1, -1]]],
            strict=True,
        )
        return [
            Step._make((*each.words, *facts, each.junctions))
            for each, facts in zip(told, columns, strict=True)
        ]

    def _instructions(
        self, leg: LegGeometry, lonlat: Floats, places: list[list[float]]
    ) -> list[_Told]:
        shapes = self.network.graph.shapes
        found = find_manoeuvres(shapes, self._turns, self._arms, *leg[:3])
        passages, bearings, allowed = (each.tolist() for each in found)
        start = Junction(places[0], [_bearing_deg(lonlat[:2])], [True], None, 0)
        told = [_Told(("depart", None, None), 0, 0, [start])]
        for row, onto_row, manoeuvre, angle, nth, arm_in, arm_out, first, count in passages:
            if manoeuvre:
                words = MANOEUVRES[manoeuvre], _DIRECTIONS[bisect(_LIMITS_DEG, angle)], nth or None
                told.append(_Told(words, row, onto_row, []))
            if manoeuvre or count > 2:
                arms = slice(first, first + count)
                passed = Junction(places[row], bearings[arms], allowed[arms], arm_in, arm_out)
                told[-1].junctions.append(passed)
        end = Junction(places[-1], [_bearing_deg(lonlat[:-3:-1])], [True], 0, None)
        return [*told, _Told(("arrive", None, None), -1, -1, [end])]

    def _texts(self, ids: list[int]) -> list[str | None]:
        return [None if each == NONE else self.network.names[each] for each in ids]

    def _roundabout(self, told: _Told, link: Ints) -> int:
        """Return a roundabout's own name: not that of a road through it."""
        if not told.words[0].endswith("roundabout"):
            return NONE
        graph, roads = self.network.graph, self._arms.road
        ring = link[told.row - (told.words[0] != "roundabout")]
        if not roads["is_ring"][ring]:
            return NONE
        if graph.signs.junction[ring] != NONE:
            return int(graph.signs.junction[ring])
        off_ring, name = np.flatnonzero(~roads["is_ring"][link]), graph.links.name[ring]
        after = int(np.searchsorted(off_ring, told.row))
        around = link[off_ring[max(after - 1, 0) : after + 1]]
        is_road = name == graph.signs.ref[ring] or name in graph.links.name[around]
        return NONE if is_road else int(name)


def _bearing_deg(ends: Floats) -> int:
    (lon, lat), (to_lon, to_lat) = ends.tolist()
    east = (to_lon - lon) * math.cos(math.radians(lat))
    return round(math.degrees(math.atan2(east, to_lat - lat))) % 360
