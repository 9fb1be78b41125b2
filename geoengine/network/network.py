"""The public road network. Each way of making or showing one is imported when first used."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from geoengine.conditions.calendar import Calendar, calendar_at
from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.jit import Floats
from geoengine.network.access import Access
from geoengine.network.arrays import Graph, Hierarchy
from geoengine.network.gazetteer import Gazetteer
from geoengine.network.rules.vehicles import NetworkType, Vehicle, vehicles_of
from geoengine.network.saved import load_network, save_network
from geoengine.storage import PathLike

if TYPE_CHECKING:
    import geopandas as gpd
    import networkx as nx
    import pandas as pd
    import pyproj

    from geoengine.network.health import Health
    from geoengine.network.layers import RoadLayerOptions
    from geoengine.network.search import Geocoder
    from geoengine.network.spatial_index import SpatialIndex

_VEHICLES_KEPT = 8
_Degrees = TypeVar("_Degrees", float, Floats)


class Network(Explorable):
    """Directed links between nodes, with their legal turns. Immutable, so threads can share it.

    Make one with a ``from_*`` method or `load`. Each ``from_*`` takes ``network_type=``: "drive"
    for every motor road, "bike" or "walk". It also takes ``timezone=`` and ``country=`` (such as
    "FI" or "GB-SCT"), which otherwise come from the map's position.

    Attributes
    ----------
    graph
        The arrays that kernels work on.
    gazetteer
        The addresses, named places, water and parks of a network that was built from OSM.
    network_type
        "drive", "bike" or "walk".
    names
        Road names and signs, which ``graph.links.name`` and ``graph.signs`` index.
    timezone
        IANA name of the local time, which is what a time with no zone means.
    drives_left
        Whether traffic keeps left here.
    fingerprint
        Equal for two networks only if their link and turn ids mean the same.
    skipped
        What the source held that was left out, as counts by cause.
    """

    def __init__(
        self, graph: Graph, facts: dict[str, Any], gazetteer: Gazetteer | None = None
    ) -> None:
        self.graph, self.gazetteer = graph, gazetteer or Gazetteer.empty()
        self.network_type: NetworkType = facts["network_type"]
        self.names: list[str] = facts["names"]
        self.timezone: str = facts["timezone"]
        self.drives_left: bool = facts["drives_left"]
        self.fingerprint: str = facts["fingerprint"]
        self.skipped: dict[str, int] = facts["skipped"]
        self.node_names: list[str] | None = facts.get("node_names")  # where ids are not integers
        self._facts = facts
        self._default = Access(graph, facts["tag_sets"], vehicles_of(self.network_type)[0])
        self._others: dict[Vehicle, Access] = {}

    @classmethod
    def from_osm(
        cls,
        path: PathLike,
        *,
        network_type: NetworkType = "drive",
        timezone: str | None = None,
        country: str | None = None,
    ) -> Network:
        """Read .osm.pbf or OSM XML (plain, .gz or .bz2). Clipped extracts keep what is present."""
        from geoengine.network.build import Options, build_from_osm

        options = Options.checked(network_type, timezone, country)
        return cls(*build_from_osm(path, options, source=str(path)))

    @classmethod
    def from_place(
        cls,
        query: str | list[str],
        *,
        network_type: NetworkType = "drive",
        timezone: str | None = None,
        country: str | None = None,
    ) -> Network:
        """Download a named place through OSMnx, with its turn restrictions."""
        from geoengine.network.build import Options
        from geoengine.network.download import build_from_place

        return cls(*build_from_place(query, Options.checked(network_type, timezone, country)))

    @classmethod
    def from_bbox(
        cls,
        bbox: tuple[float, float, float, float],
        *,
        network_type: NetworkType = "drive",
        timezone: str | None = None,
        country: str | None = None,
    ) -> Network:
        """Download (west, south, east, north) through OSMnx, with its turn restrictions."""
        from geoengine.network.build import Options
        from geoengine.network.download import build_from_bbox

        return cls(*build_from_bbox(bbox, Options.checked(network_type, timezone, country)))

    @classmethod
    def from_lines(
        cls,
        lines: gpd.GeoDataFrame | PathLike,
        *,
        crs: str | int | pyproj.CRS | None = None,
        tolerance_m: float = 0.1,
        network_type: NetworkType = "drive",
        timezone: str | None = None,
        country: str | None = None,
        **read: Unpack[RoadLayerOptions],
    ) -> Network:
        """Make a network from a GIS layer of lines, or its file, in any CRS.

        With columns ``u`` and ``v`` each row is one directed link, whose id is the row's position.
        Without them, lines are split where they meet to within `tolerance_m`, and are two-way
        unless ``oneway`` says otherwise. `crs` is for a layer that states none, and the other
        options are those of `RoadLayerOptions`.
        """
        from geoengine.network.build import Options
        from geoengine.network.lines import build_from_lines

        options = Options.checked(network_type, timezone, country)
        return cls(*build_from_lines(lines, options, read, crs=crs, tolerance_m=tolerance_m))

    @classmethod
    def from_networkx(
        cls,
        graph: nx.Graph | PathLike,
        *,
        crs: str | int | pyproj.CRS | None = None,
        network_type: NetworkType | None = None,
        timezone: str | None = None,
        country: str | None = None,
    ) -> Network:
        """Make a network from an OSMnx graph, or any graph whose nodes have ``x`` and ``y``.

        A path is read as OSMnx's GraphML. The type is by default that which `to_networkx`
        recorded, or else "drive".
        """
        from geoengine.network.build import Options
        from geoengine.network.nx import build_from_networkx, read_graphml

        graph = read_graphml(graph) if isinstance(graph, str | os.PathLike) else graph
        recorded = getattr(graph, "graph", {}).get("network_type", "drive")
        options = Options.checked(network_type or recorded, timezone, country)
        return cls(*build_from_networkx(graph, options, crs=crs))

    @classmethod
    def load(cls, path: PathLike) -> Network:
        """Read a saved network. A damaged or newer file raises `StorageError`."""
        graph, hierarchy, gazetteer, facts = load_network(path)
        network = cls(graph, facts, gazetteer)
        network._default.hierarchy = hierarchy
        return network

    def save(self, path: PathLike) -> None:
        """Write the network, ready to route on, to one file. A failure leaves the old file."""
        save_network(path, self.graph, self.hierarchy, self.gazetteer, self._facts)

    def access(self, vehicle: Vehicle | str | None = None) -> Access:
        """Return what a vehicle may do here. The default is a car, a bike or a walker."""
        wanted = self._default.vehicle if vehicle is None else Vehicle.of(vehicle)
        if wanted == self._default.vehicle:
            return self._default
        if (needed := wanted.profile.network_type) != self.network_type:
            raise InputError(
                f"vehicle: {wanted.kind} needs a {needed} network, and this is a "
                f"{self.network_type} network; build one with network_type={needed!r}"
            )
        if self._facts.get("cars_only"):
            raise InputError(
                f"vehicle: this network is of format 1, which holds a car's roads only; for "
                f"{wanted}, build it again from the map, and `carry` any model to the new one"
            )
        if (access := self._others.get(wanted)) is None:
            access = Access(self.graph, self._facts["tag_sets"], wanted, self._default)
            self._others = dict([*self._others.items(), (wanted, access)][-_VEHICLES_KEPT:])
        return access

    def find(self, text: str, *, count: int = 10) -> gpd.GeoDataFrame:
        """Return the streets, junctions, addresses and named places that fit a text, best first.

        Accents, abbreviations and slips are forgiven. The columns are name, kind, lon, lat, score
        (1 is exact), locality and geometry. A row is a place for a `Planner`.
        """
        from geoengine.network.search import found_frame

        return found_frame(self.geocoder.search(text, count))

    def to_networkx(self, vehicle: Vehicle | str | None = None) -> nx.MultiDiGraph:
        """Return a vehicle's roads as an OSMnx graph, which `from_networkx` reads back."""
        from geoengine.network.nx import to_networkx

        return to_networkx(self.graph, self.access(vehicle), self.nodes, self.links)

    def info(self) -> Health:
        """Return the network's size, its islands and what was skipped."""
        from geoengine.network.health import check_health

        return check_health(self.graph, self._facts, self._default, self.calendar)

    @property
    def links(self) -> gpd.GeoDataFrame:
        """One row per direction of each road; ``u`` and ``v`` are node ids."""
        return self._links.copy(deep=False)

    @property
    def nodes(self) -> gpd.GeoDataFrame:
        """One row per node, indexed by its OSM id or the id that the caller gave."""
        return self._nodes.copy(deep=False)

    @property
    def turns(self) -> pd.DataFrame:
        """One row per turn of the default vehicle's edge-based graph."""
        from geoengine.network.frames import turns_frame

        return turns_frame(self.graph.legal)

    @cached_property
    def calendar(self) -> Calendar:
        """The weekend and holidays of the map's position, or those given to `with_calendar`."""
        if "calendar" in self._facts:
            return Calendar(**self._facts["calendar"])
        return calendar_at(*self.graph.nodes.middle(), self.timezone)

    def with_calendar(self, calendar: Calendar) -> Network:
        """Return this network with another calendar, which is saved with it."""
        if not isinstance(calendar, Calendar):
            raise InputError(f"calendar: expected a Calendar, not {calendar!r:.60}")
        network = Network(
            self.graph, self._facts | {"calendar": calendar.to_dict()}, self.gazetteer
        )
        network._default = self._default
        return network

    @property
    def vehicles(self) -> tuple[str, ...]:
        """The kinds of vehicle that can be routed here, the default first."""
        kinds = tuple(each.kind for each in vehicles_of(self.network_type))
        return kinds[:1] if self._facts.get("cars_only") else kinds

    @property
    def hierarchy(self) -> Hierarchy:
        """The default vehicle's customisable contraction hierarchy (CCH), without any costs."""
        return self._default.hierarchy

    @cached_property
    def geocoder(self) -> Geocoder:
        """The index of names behind `find`."""
        from geoengine.network.search import Geocoder

        return Geocoder(self.graph, self.names, self.gazetteer)

    @cached_property
    def spatial_index(self) -> SpatialIndex:
        """The R-tree that finds roads by area."""
        from geoengine.network.spatial_index import SpatialIndex

        return SpatialIndex(self.graph)

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north. East passes 180 on a map across that meridian."""
        west, south, east, north = self.graph.tree.box[-1].tolist()
        return west, south, east, north

    def wrap_lon(self, lon: _Degrees) -> _Degrees:
        """Return longitudes in this network's own continuous range."""
        west, _, east, _ = self.bounds
        return lon + 360.0 * (lon < (west + east) / 2 - 180)

    @cached_property
    def _links(self) -> gpd.GeoDataFrame:
        from geoengine.network.frames import links_frame

        accesses = [self.access(kind) for kind in self.vehicles]
        return links_frame(self.graph, self._facts, accesses)

    @cached_property
    def _nodes(self) -> gpd.GeoDataFrame:
        from geoengine.network.frames import nodes_frame

        return nodes_frame(self.graph, self.node_names)

    def __repr__(self) -> str:
        n_links, n_nodes = len(self.graph.links.tail), len(self.graph.nodes.lon)
        kind = "" if self.network_type == "drive" else f"{self.network_type}, "
        return f"<Network: {kind}{n_links:,} links, {n_nodes:,} nodes, {self.timezone}>"
