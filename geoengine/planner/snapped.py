"""Places on the network: where each was put, or why it could not be."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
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
from geoengine.routing.snapping import Endpoints, SnapIndex, snap

if TYPE_CHECKING:
    import pandas as pd

_snap = direct(snap)
NEEDS = {LEAVING: CAN_LEAVE, ENTERING: CAN_ARRIVE}


class Waypoint(NamedTuple):
    """Where a place was put: on a link, `offset_m` from its start, `distance_m` from the place."""

    place: Place
    lon: float
    lat: float
    distance_m: float
    link_id: int
    offset_m: float
    name: str | None  # of the road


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
    """Return whether places, by indexes that broadcast, are at one node or at one position."""
    node, lon, lat = origins.identity(origin)
    other_node, other_lon, other_lat = destinations.identity(destination)
    return (node == other_node) | ((lon == other_lon) & (lat == other_lat))


class Snapper:
    """Puts places on the roads that are open to one planner."""

    def __init__(
        self, network: Network, access: Access, roads: SnapIndex, defaults: Snapping
    ) -> None:
        self.network, self.access, self.roads, self.defaults = network, access, roads, defaults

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
        if not isinstance(given, Snapped):
            return Snapped(_Batch(self, *many_places(given, self.defaults, name)), side)
        batch = given.batch
        if batch.snapper is not self:
            batch = _Batch(self, batch.ids, batch.requests)
        return Snapped(batch, side, given.rows)

    def waypoint(self, place: Place, spot: Floats) -> Waypoint:
        """Describe a spot that is on the network."""
        lon, lat, link, offset_m, distance_m, _ = spot.tolist()
        name = self.network.graph.links.name[int(link)]
        road = None if name == NONE else self.network.names[name]
        return Waypoint(place, lon, lat, distance_m, int(link), offset_m, road)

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
    """Places that are snapped as origins, and as destinations, when first needed as such."""

    def __init__(self, snapper: Snapper, ids: Any, requests: Floats) -> None:
        self.snapper, self.ids, self.requests = snapper, ids, requests
        self._located: dict[int, Located] = {}

    def located(self, side: int) -> Located:
        if side not in self._located:
            self._located[side] = self.snapper.locate_all(self.requests, side)
        return self._located[side]


class Snapped:
    """Places on the network, which a planner's batches take without snapping them again.

    Index it with a slice or an array to choose some. Its arrays have NaN, and `link_ids` has -1,
    for a place that is off the network.
    """

    def __init__(self, batch: _Batch, side: int, rows: Ints | None = None) -> None:
        self.batch, self.side, self.rows = batch, side, rows

    def __len__(self) -> int:
        return len(self.batch.requests if self.rows is None else self.rows)

    def __getitem__(self, chosen: Any) -> Snapped:
        rows = np.arange(len(self)) if self.rows is None else self.rows
        return Snapped(self.batch, self.side, np.atleast_1d(rows[chosen]))

    @cached_property
    def located(self) -> Located:
        """The arrays that searches take."""
        located = self.batch.located(self.side)
        return located if self.rows is None else located.take(self.rows)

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
            reasons[row] = self.batch.snapper.why_off(self.located.requests[row])
        return reasons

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
            }
        )

    def __repr__(self) -> str:
        return f"<Snapped: {len(self):,} places, {self.located.is_off.sum():,} off the network>"
