"""Places on the network: where each was put, or why it could not be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.jit.dispatch import direct
from geoengine.network.access import Access
from geoengine.network.arrays import NONE
from geoengine.network.coverage import has_road_near, why_off_network
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.network.nearest import links_near, new_found
from geoengine.network.network import Network
from geoengine.network.ragged import ranges
from geoengine.network.reach import CAN_ARRIVE, CAN_LEAVE
from geoengine.planner.places import Place, Snapping, many_places
from geoengine.routing import snapping
from geoengine.routing.memo import Memo
from geoengine.routing.rules import Closed, RuleIndex
from geoengine.routing.snapping import Endpoints, SnapIndex, snap

if TYPE_CHECKING:
    import pandas as pd

_snap = direct(snap)
NEEDS = {LEAVING: CAN_LEAVE, ENTERING: CAN_ARRIVE}
_SNAPPERS_KEPT = 128
_MOVED_M = 0.5


class Waypoint(NamedTuple):
    """Where a place was put: on a link, `offset_m` from its start, `distance_m` from the place."""

    place: Place
    lon: float
    lat: float
    distance_m: float
    link_id: int
    offset_m: float
    name: str | None  # of the road
    note: str | None = None  # says so if a closure moved it


class Located(NamedTuple):
    """Places, as `snap` took them and as it put them."""

    requests: Floats
    spots: Floats
    endpoints: Endpoints

    def take(self, rows: Ints) -> Located:
        """Return the chosen places."""
        first = self.endpoints.first
        counts = first[rows + 1] - first[rows]
        chosen = ranges(first[rows], counts)
        columns: list[Any] = [column.take(chosen) for column in self.endpoints[1:]]
        endpoints = Endpoints(np.append(0, np.cumsum(counts)), *columns)
        return Located(self.requests.take(rows, 0), self.spots.take(rows, 0), endpoints)

    @classmethod
    def joined(cls, parts: list[Located]) -> Located:
        """Return places one part after another."""
        requests, spots, endpoints = zip(*parts, strict=True)
        counts = np.concatenate([np.diff(each.first) for each in endpoints])
        columns = map(np.concatenate, zip(*(each[1:] for each in endpoints), strict=True))
        joined = Endpoints(np.append(0, np.cumsum(counts)), *columns)
        return cls(np.vstack(requests), np.vstack(spots), joined)

    def identity(self, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """Return places' nodes and given positions, with NaN where they have none or are off."""
        node, is_off = self.spots[rows, snapping.NODE], self.spots[rows, snapping.LINK] == NONE
        lon, lat = self.requests[rows, snapping.LON], self.requests[rows, snapping.LAT]
        return np.where(node == NONE, np.nan, node), np.where(is_off, np.nan, lon), lat

    def by_area(self, rows: Ints) -> Ints:
        """Return `rows` in an order that keeps searches from nearby places together."""
        ranks = np.append(self.endpoints.rank, 0)[self.endpoints.first[rows]]
        return rows[np.argsort(ranks)]

    @property
    def is_off(self) -> Bools:
        """Whether each place is off the network."""
        return self.spots[:, snapping.LINK] == NONE


def same_place(origins: Located, origin: Ints, destinations: Located, destination: Ints) -> Bools:
    """Return whether places, by indexes that broadcast, are at one node or at one position.

    At one position, a vehicle may still have to turn round from one heading to another.
    """
    node, lon, lat = origins.identity(origin)
    other_node, other_lon, other_lat = destinations.identity(destination)
    is_same = (lon == other_lon) & (lat == other_lat)
    side, bearing = origins.requests[:, snapping.SIDE], origins.requests[:, snapping.BEARING]
    if (side.any() or not np.isnan(bearing).all()) and is_same.any():
        start, end = (each[is_same] for each in np.broadcast_arrays(origin, destination))
        pairs = zip(origins.requests[start], destinations.requests[end], strict=True)
        is_same[is_same] = [not may_turn(*pair) for pair in pairs]
    return (node == other_node) | is_same


def may_turn(start: Sequence[float], end: Sequence[float]) -> bool:
    """Return whether two requests each ask for a heading or a side, and not for the same one."""

    def asked(request: Sequence[float]) -> tuple[float | None, float]:
        bearing = request[snapping.BEARING]
        return None if math.isnan(bearing) else bearing, request[snapping.SIDE]

    return asked(start) != asked(end) and (None, 0) not in (asked(start), asked(end))


class Snapper:
    """Puts places on the roads that are open to one planner, at some time or at a given one.

    `all_open` is the index with no scenario, and `reach` what a scenario or rules leave of its.
    """

    def __init__(
        self, network: Network, access: Access, all_open: SnapIndex, defaults: Snapping,
        reach: Ints | None = None,
    ) -> None:  # fmt: skip
        self.network, self.access, self.defaults = network, access, defaults
        self._all_open, self._reach = frozen(all_open), reach
        self.has_closures = reach is not None
        self.roads = self._all_open if reach is None else frozen(all_open._replace(reach=reach))
        self._by_closed: Memo[Snapper] = Memo(_SNAPPERS_KEPT)

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapper, (self.network, self.access, self._all_open, self.defaults, self._reach)

    def with_reach(self, reach: Ints) -> Snapper:
        """Return the snapper for the roads that have some `link_reach`."""
        return Snapper(self.network, self.access, self._all_open, self.defaults, reach)

    def while_closed(self, rules: RuleIndex, closed: Closed) -> Snapper:
        """Return the snapper for a time when some of this planner's rules are in force."""
        if not closed:
            return self
        return self._by_closed.get(
            (rules, closed), lambda: self.with_reach(rules.reach(self.roads.reach > 0, closed))
        )

    def snap(self, requests: Floats, sides: Ints) -> tuple[Floats, Endpoints]:
        """Return the spots and the endpoints of rows such as `request` gives."""
        graph = self.network.graph
        found = _snap(graph.tree, graph.shapes, self.roads, requests, sides)
        return found[0], Endpoints._make(found[1:])

    def locate_all(self, requests: Floats, side: int) -> Located:
        """Snap requests as `many_places` gives them, all as origins or all as destinations."""
        requests = requests.copy()
        requests[:, snapping.LON] = self.network.wrap_lon(requests[:, snapping.LON])
        requests[:, snapping.NEED] *= NEEDS[side]
        return Located(requests, *self.snap(requests, np.full(len(requests), side)))

    def request(self, place: Place, need: int, name: str) -> tuple[float, ...]:
        """Return one place's row for `snap`, preferring a road with the reach bits `need`."""
        return self.defaults.request(place, name, self.network.wrap_lon(place.lon), need)

    def many(self, given: Any, side: int, name: str) -> Snapped:
        """Return any collection of places as `Snapped` for one side, reusing work already done."""
        if isinstance(given, Snapped):
            return Snapped(given.batch, [self], side, given.rows)
        return Snapped(_Batch(*many_places(given, self.defaults, name, self.network)), [self], side)

    def notes(self, requests: Floats, spots: Floats) -> list[str | None]:
        """Say of each place whether it lies further off than it would with nothing closed."""
        notes: list[str | None] = [None] * len(spots)
        if self.has_closures:
            graph, sides = self.network.graph, np.full(len(spots), LEAVING)
            usual = _snap(graph.tree, graph.shapes, self._all_open, requests, sides)[0]
            away_m = spots[:, snapping.DISTANCE]
            for row in np.flatnonzero(away_m > usual[:, snapping.DISTANCE] + _MOVED_M).tolist():
                notes[row] = f"moved {away_m[row]:.0f} m: its own road is closed or cut off"
        return notes

    def waypoint(self, place: Place, spot: Floats, note: str | None = None) -> Waypoint:
        """Describe a spot that is on the network."""
        lon, lat, link, offset_m, distance_m, _ = spot.tolist()
        name = self.network.graph.links.name[int(link)]
        road = None if name == NONE else self.network.names[name]
        return Waypoint(place, lon, lat, distance_m, int(link), offset_m, road, note)

    def nearest(self, place: Place, count: int) -> list[Waypoint]:
        """Return the nearest point of each of the nearest open roads."""
        graph, roads = self.network.graph, self.roads
        request = self.request(place, 0, "place")
        if request[snapping.SIDE] or place.bearing_deg is not None:
            raise InputError("place: nearest takes no approach or bearing; use snap")
        lon, lat, radius_m = request[:3]
        size = count
        while abs(lat) <= 90 and abs(lon) <= 540:
            found = new_found(size)
            near = links_near(graph.tree, graph.shapes, lon, lat, min(radius_m, 2e7), found)
            spots = []
            for row, link in enumerate(found.link[:near].tolist()):
                offset_m, away_m = found.offset_m[row], found.distance_m[row]
                if not roads.reach[link]:
                    link, offset_m = roads.twin[link], roads.length_m[link] - offset_m
                if link != NONE and roads.reach[link]:
                    at = found.lon[row], found.lat[row]
                    spots.append(np.array([*at, link, offset_m, away_m, NONE]))
            if len(spots) >= count or near < size:
                return [self.waypoint(place, spot) for spot in spots[:count]]
            size *= 4
        return []

    def why_off(self, request: Any) -> str:
        """Return the reason why a request found no road."""
        lon, lat, radius_m, bearing = (float(each) for each in request[:4])
        if not (math.isfinite(lon) and math.isfinite(lat)):
            return "has no position"
        if not has_road_near(self.network, lon, lat, min(radius_m, 2e7)):
            return why_off_network(self.network, lon, lat, min(radius_m, 2e7))
        kind = "open road" if math.isnan(bearing) else f"open road heading {bearing:g} degrees"
        return f"({lon:.6g}, {lat:.6g}) has no {kind} within {radius_m:g} m"


class _Batch:
    """Places, and where they were put when last needed as origins or as destinations."""

    def __init__(self, ids: Any, requests: Floats, questions: dict[int, str]) -> None:
        self.ids, self.requests = ids, requests
        self.questions = questions  # by row, about names that are unclear
        self._located: Memo[Located] = Memo(4)

    def located(self, snapper: Snapper, side: int, rows: Ints | None) -> Located:
        key = snapper, side
        if rows is not None and key not in self._located and 2 * len(rows) < len(self.requests):
            return snapper.locate_all(self.requests[rows], side)
        located = self._located.get(key, snapper.locate_all, self.requests, side)
        return located if rows is None else located.take(rows)


class Snapped:
    """Places on the network, which a planner's batches take without snapping them again.

    Index it with a slice or an array to choose some. Its arrays have NaN, and `link_ids` has -1,
    for a place that is off the network.
    """

    def __init__(
        self, batch: _Batch, snappers: list[Snapper], side: int,
        rows: Ints | None = None, which: Ints | None = None,
    ) -> None:  # fmt: skip
        self.batch, self.side, self.rows = batch, side, rows
        self._snappers, self._which = snappers, which  # by place, where there are several

    def __len__(self) -> int:
        return len(self.batch.requests if self.rows is None else self.rows)

    def __getitem__(self, chosen: Any) -> Snapped:
        at = np.atleast_1d(np.arange(len(self))[chosen])
        rows, which = (None if each is None else each[at] for each in (self.rows, self._which))
        return Snapped(self.batch, self._snappers, self.side, at if rows is None else rows, which)

    def by(self, snappers: list[Snapper], which: Ints | None = None) -> Snapped:
        """Return the same places put on the road by one snapper, or each by `which` of several."""
        which = which if len(snappers) > 1 else None
        return Snapped(self.batch, snappers, self.side, self.rows, which)

    @cached_property
    def located(self) -> Located:
        """The arrays that searches take."""
        if self._which is None:
            return self.batch.located(self._snappers[0], self.side, self.rows)
        groups = self._by_snapper()
        parts = [self[rows].by([snapper]).located for snapper, rows in groups]
        return Located.joined(parts).take(np.argsort(np.concatenate([rows for _, rows in groups])))

    def _by_snapper(self) -> list[tuple[Snapper, Ints]]:
        which = np.zeros(len(self), np.int64) if self._which is None else self._which
        return [(each, np.flatnonzero(which == at)) for at, each in enumerate(self._snappers)]

    @property
    def ids(self) -> Any:
        """The caller's ids, or else each place's position in the input."""
        return self.batch.ids if self.rows is None else self.batch.ids.take(self.rows)

    @property
    def lonlat(self) -> Floats:
        """The positions as given, one (lon, lat) a row."""
        return self.located.requests[:, :2].copy()

    @property
    def snapped_lonlat(self) -> Floats:
        """The positions on the road."""
        return self.located.spots[:, :2].copy()

    @property
    def distances_m(self) -> Floats:
        """How far each place was moved."""
        return self.located.spots[:, snapping.DISTANCE].copy()

    @property
    def link_ids(self) -> Ints:
        """The link that each place is on."""
        return self.located.spots[:, snapping.LINK].astype(np.int64)

    @cached_property
    def reasons(self) -> list[str | None]:
        """Why each place is off the network, or None."""
        reasons: list[str | None] = [None] * len(self)
        for row in np.flatnonzero(self.located.is_off):
            question = self.batch.questions.get(int(row if self.rows is None else self.rows[row]))
            reasons[row] = question or self._snappers[0].why_off(self.located.requests[row])
        return reasons

    @cached_property
    def notes(self) -> list[str | None]:
        """Says of each place that a closure moved it, or is None."""
        notes = np.full(len(self), None, object)
        for snapper, rows in self._by_snapper():
            notes[rows] = snapper.notes(self.located.requests[rows], self.located.spots[rows])
        return list(notes)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per place, with where it was put or the reason why it was not."""
        import pandas as pd

        requests, spots, _ = self.located
        return pd.DataFrame(
            {
                "id": self.ids,
                "lon": requests[:, snapping.LON],
                "lat": requests[:, snapping.LAT],
                "link_id": pd.arrays.IntegerArray(self.link_ids, self.located.is_off),
                "offset_m": spots[:, snapping.OFFSET],
                "snapped_lon": spots[:, snapping.LON],
                "snapped_lat": spots[:, snapping.LAT],
                "snap_distance_m": spots[:, snapping.DISTANCE],
                "reason": pd.array(self.reasons, "str"),
                "note": pd.array(self.notes, "str"),
            }
        )

    def __repr__(self) -> str:
        return f"<Snapped: {len(self):,} places, {self.located.is_off.sum():,} off the network>"
