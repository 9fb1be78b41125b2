"""Many paths as flat arrays, and how long a set of costs takes to drive them."""

from typing import NamedTuple

import numpy as np

from geoengine.conditions.rain import Rain
from geoengine.conditions.slots import slot_starts
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import NONE
from geoengine.network.ragged import owners, ranges
from geoengine.routing.costs import Costs, TimeDependentCosts, path_times, time_dependent_costs
from geoengine.traveltime.roads import RoadTables

ILLEGAL_TURN_S = 5.0  # drivers do take turns that the map forbids


class Paths(NamedTuple):
    """Path ``i`` is rows ``first[i]`` to ``first[i + 1]``, each a link, in driving order."""

    first: Ints  # int64
    links: Ints  # int32 by row
    share: Floats  # float64 by row: how much of the link is driven
    depart_s: Floats  # float64 by path: seconds since 1970, UTC

    @property
    def sizes(self) -> Ints:
        """The number of rows of each path."""
        return np.diff(self.first)

    @property
    def owner(self) -> Ints:
        """The path of each row."""
        return owners(self.first)

    def rows(self, chosen: Ints) -> Ints:
        """Return the rows of the chosen paths, end to end."""
        return ranges(self.first[chosen], self.sizes[chosen])

    def take(self, chosen: Ints) -> "Paths":
        """Return the chosen paths, in the order given."""
        rows = self.rows(chosen)
        first = first_rows(self.sizes[chosen])
        return Paths(first, self.links[rows], self.share[rows], self.depart_s[chosen])

    def sums(self, by_row: Floats | Ints) -> Floats:
        """Add up a value over each path's rows."""
        return np.bincount(self.owner, by_row, len(self.depart_s)).astype(np.float64)


def first_rows(sizes: Ints) -> Ints:
    """Return `Paths.first` for paths of the given sizes."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


class PathTurns(NamedTuple):
    """The turn that follows each row of some paths."""

    pair: Ints  # its index in `RoadTables.pairs`; NONE after a last link, and for an illegal turn
    illegal: Ints  # the rows whose turn is illegal


def find_turns(roads: RoadTables, paths: Paths) -> PathTurns:
    """Look up the turn after each row."""
    pair = roads.pair_of(paths.links, np.roll(paths.links, -1))
    goes_on = np.ones(len(pair), bool)
    goes_on[paths.first[1:][paths.sizes > 0] - 1] = False
    return PathTurns(np.where(goes_on, pair, NONE), np.flatnonzero(goes_on & (pair == NONE)))


def base_seconds(
    roads: RoadTables, paths: Paths, turns: PathTurns, costs: Costs
) -> tuple[Floats, Floats]:
    """Return the base cost of the part of each row's link that is driven, and of the turn after."""
    turn_s = np.zeros(len(paths.links))
    legal = turns.pair != NONE
    turn_s[legal] = costs.turn_s[roads.pairs.turn[turns.pair[legal]]]
    turn_s[turns.illegal] = ILLEGAL_TURN_S
    return np.where(paths.share > 0, costs.link_s[paths.links], 0) * paths.share, turn_s


def drive(
    roads: RoadTables, paths: Paths, turns: PathTurns, costs: Costs, timed: TimeDependentCosts
) -> Floats:
    """Return the seconds spent on each row, the turn that follows it included."""
    base_s = base_seconds(roads, paths, turns, costs)
    enter_s, left_s = path_times(timed, paths.first, paths.links, *base_s, paths.depart_s)
    goes_on = turns.pair != NONE
    goes_on[turns.illegal] = True
    return np.where(goes_on, np.roll(enter_s, -1), left_s) - enter_s


def row_seconds(
    roads: RoadTables, paths: Paths, costs: Costs, rain: Rain | None, unknown_mm_h: float = 0.0
) -> Floats:
    """Return `drive` at each path's departure, dry or in rain whose gaps hold `unknown_mm_h`."""
    starts_s = slot_starts(paths.depart_s.min(), paths.depart_s.max())
    rainfall = 0.0 if rain is None else rain.rainfall(starts_s).filled(unknown_mm_h)
    timed = time_dependent_costs(costs, roads.timezone, starts_s, rain=rainfall)
    return drive(roads, paths, find_turns(roads, paths), costs, timed)


def running(first: Ints, by_row: Floats) -> Floats:
    """Return the sum of each row and the earlier rows of its path."""
    total = np.concatenate([[0], np.cumsum(by_row, dtype=np.float64)])
    return total[1:] - np.repeat(total[first[:-1]], np.diff(first))
