"""The public road network. Each way of making or showing one is imported when first used."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from geoengine.conditions.calendar import Calendar, calendar_at
from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.jit import Floats
from geoengine.network.arrays import Graph, Hierarchy
from geoengine.network.hierarchy import build_hierarchy
from geoengine.network.saved import load_network, save_network
from geoengine.storage import PathLike

if TYPE_CHECKING:
    import geopandas as gpd
    import networkx as nx
    import pandas as pd
    import pyproj

    from geoengine.network.health import Health
    from geoengine.network.spatial_index import SpatialIndex

_Degrees = TypeVar("_Degrees", float, Floats)


class Network(Explorable):
    """Directed links between nodes, with their legal turns. Immutable, so threads can share it.

    Make one with a ``from_*`` method or `load`. Each ``from_*`` takes ``timezone=``, which
    otherwise comes from the map's position.

    Attributes
    ----------
    graph
        The arrays that kernels work on.
    names
        Road names, which ``graph.links.name`` indexes.
    timezone
        IANA name of the local time, which is what a time with no zone means.
    drives_left
        Whether traffic keeps left here.
    fingerprint
        Equal for two networks only if their link and turn ids mean the same.
    skipped
        What the source held that was left out, as counts by cause.
    """

    def __init__(self, graph: Graph, facts: dict[str, Any]) -> None:
        self.graph = graph
        self.names: list[str] = facts["names"]
        self.timezone: str = facts["timezone"]
        self.drives_left: bool = facts["drives_left"]
        self.fingerprint: str = facts["fingerprint"]
        self.skipped: dict[str, int] = facts["skipped"]
        self.node_names: list[str] | None = facts.get("node_names")  # where ids are not integers
        self._facts = facts

    @classmethod
    def from_osm(cls, path: PathLike, *, timezone: str | None = None) -> Network:
        """Read .osm.pbf or OSM XML (plain, .gz or .bz2). Clipped extracts keep what is present."""
        from geoengine.network.build import build_from_osm

        return cls(*build_from_osm(path, timezone, source=str(path)))

    @classmethod
    def from_place(cls, query: str | list[str], *, timezone: str | None = None) -> Network:
        """Download a named place through OSMnx, with its turn restrictions."""
        from geoengine.network.download import build_from_place

        return cls(*build_from_place(query, timezone))

    @classmethod
    def from_bbox(
        cls, bbox: tuple[float, float, float, float], *, timezone: str | None = None
    ) -> Network:
        """Download (west, south, east, north) through OSMnx, with its turn restrictions."""
        from geoengine.network.download import build_from_bbox

        return cls(*build_from_bbox(bbox, timezone))

    @classmethod
    def from_lines(
        cls,
        lines: gpd.GeoDataFrame | PathLike,
        *,
        crs: str | int | pyproj.CRS | None = None,
        tolerance_m: float = 0.1,
        timezone: str | None = None,
    ) -> Network:
        """Make a network from a GIS layer of lines, or its file, in any CRS.

        With columns ``u`` and ``v`` each row is one directed link, whose id is the row's position.
        Without them, lines are split where they meet to within `tolerance_m`, and are two-way
        unless ``oneway`` says otherwise. `crs` is for a layer that states none.
        """
        from geoengine.network.lines import build_from_lines

        return cls(*build_from_lines(lines, crs=crs, tolerance_m=tolerance_m, timezone=timezone))

    @classmethod
    def from_networkx(
        cls,
        graph: nx.Graph,
        *,
        crs: str | int | pyproj.CRS | None = None,
        timezone: str | None = None,
    ) -> Network:
        """Make a network from an OSMnx graph, or any graph whose nodes have ``x`` and ``y``."""
        from geoengine.network.nx import build_from_networkx

        return cls(*build_from_networkx(graph, crs=crs, timezone=timezone))

    @classmethod
    def load(cls, path: PathLike) -> Network:
        """Memory-map a saved network. A damaged or newer file raises `StorageError`."""
        graph, hierarchy, facts = load_network(path)
        network = cls(graph, facts)
        network.hierarchy = hierarchy
        return network

    def save(self, path: PathLike) -> None:
        """Write the network, ready to route on, to one file. A failure leaves the old file."""
        save_network(path, self.graph, self.hierarchy, self._facts)

    def to_networkx(self) -> nx.MultiDiGraph:
        """Return a graph that works in OSMnx, and that `from_networkx` reads back."""
        from geoengine.network.nx import to_networkx

        return to_networkx(self.graph, self.nodes, self.links)

    def info(self) -> Health:
        """Return the network's size, its islands and what was skipped."""
        from geoengine.network.health import check_health

        return check_health(self.graph, self._facts)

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
        """One row per legal turn of the edge-based graph, which routes are searched on."""
        from geoengine.network.frames import turns_frame

        return turns_frame(self.graph.turns)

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
        network = Network(self.graph, self._facts | {"calendar": calendar.to_dict()})
        network.hierarchy = self.hierarchy
        return network

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The metric-independent part of the customisable contraction hierarchy (CCH)."""
        return build_hierarchy(self.graph)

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

        return links_frame(self.graph, self.names, self.node_names)

    @cached_property
    def _nodes(self) -> gpd.GeoDataFrame:
        from geoengine.network.frames import nodes_frame

        return nodes_frame(self.graph, self.node_names)

    def __repr__(self) -> str:
        n_links, n_nodes = len(self.graph.links.tail), len(self.graph.nodes.lon)
        return f"<Network: {n_links:,} links, {n_nodes:,} nodes, {self.timezone}>"
