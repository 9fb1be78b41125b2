"""Links or streets as the rows of a study. A street is a connected component of one name."""

from typing import Literal

import numpy as np
import pandas as pd
import shapely

from geoengine.errors import InputError
from geoengine.geodesy import metres_per_degree
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import NONE, ROAD_CLASSES
from geoengine.network.network import Network
from geoengine.studies.result import About, Study, new_study

By = Literal["link", "street"]

_OF_LINK = ["link_id", "name", "road_class", "length_m", "u", "v", "osm_way_id"]
_CELL_M = 150.0  # links of one name join across about this far, as two carriageways must


class Grouping:
    """What a row of a study stands for: a link, or a street in both its directions.

    Attributes
    ----------
    column, of_link
        link_id or street_id, and its value for each link. A street's id is its lowest link id.
    """

    def __init__(self, network: Network, by: str = "link") -> None:
        if by not in ("link", "street"):
            raise InputError(f"by: expected link or street, not {by!r:.60}")
        self.network, self.column, self.is_street = network, f"{by}_id", by == "street"
        count = len(network.graph.links.tail)
        self.of_link: Ints = street_ids(network) if self.is_street else np.arange(count)

    def sums(self, by_link: Floats) -> Floats:
        """Add up the links' values, by id."""
        return np.bincount(self.of_link, by_link, len(self.of_link)).astype(np.float64)

    def road_m(self, links: Ints) -> Floats:
        """Return, by id, the length of some links. A street counts a two-way road once."""
        length_m = self.network.graph.links.length_m
        if not self.is_street:
            return length_m
        roads = self._one_way_round(links)
        return np.bincount(self.of_link[roads], length_m[roads], len(length_m)).astype(np.float64)

    def study(self, table: pd.DataFrame, about: About, links: Ints) -> Study:
        """Give a table of ids their names and lines. A street is drawn by its part in `links`."""
        ids, own = table[self.column], table.drop(columns=self.column).reset_index(drop=True)
        if self.is_street:
            known = self._streets(links).loc[ids].reset_index()
        else:
            known = self.network.links[[*_OF_LINK, "geometry"]].iloc[ids].reset_index(drop=True)
        lines = known.pop("geometry").to_numpy()
        return new_study(
            pd.concat([known.iloc[:, :2], own, known.iloc[:, 2:]], axis=1), lines, about
        )

    def _one_way_round(self, links: Ints) -> Ints:
        twin = self.network.graph.links.twin[links]
        return links[~(np.isin(twin, links) & (twin < links))]

    def _streets(self, links: Ints) -> pd.DataFrame:
        roads = self._one_way_round(links)
        roads = roads[np.argsort(self.of_link[roads], kind="stable")]
        ids, first, street = np.unique(self.of_link[roads], return_index=True, return_inverse=True)
        table, frame = self.network.graph.links, self.network.links
        class_m = np.zeros((len(ids), len(ROAD_CLASSES)))
        np.add.at(class_m, (street, table.road_class[roads]), table.length_m[roads])
        columns = {
            "name": frame["name"].array[roads[first]],
            "road_class": pd.array(ROAD_CLASSES, "str").take(class_m.argmax(axis=1)),
            "length_m": class_m.sum(axis=1),
            "geometry": shapely.multilinestrings(frame.geometry.to_numpy()[roads], indices=street),
        }
        return pd.DataFrame(columns, pd.Index(ids, name=self.column))


def street_ids(network: Network) -> Ints:
    """Return each link's street. Links with no name go by their OSM way, or else by their twin."""
    from scipy import sparse

    links, nodes = network.graph.links, network.graph.nodes
    link = np.arange(len(links.tail))
    road = np.where(links.twin == NONE, link, np.minimum(link, links.twin))
    way = np.where(links.osm_way_id == NONE, len(link) + road, pd.factorize(links.osm_way_id)[0])
    name = np.where(links.name == NONE, -1 - way, links.name)

    # Join each link to the cells of its name that hold its ends, in two staggered grids.
    cells = np.column_stack([nodes.lon, nodes.lat]) * metres_per_degree(network.bounds[1]) / _CELL_M
    grids = [pd.factorize(np.floor(cells + shift) @ [1, 1j] + shift)[0] for shift in (0, 0.5)]
    grids[1] += len(cells)
    cell = np.concatenate([grid[end] for grid in grids for end in (links.tail, links.head)])
    vertex = len(link) + pd.factorize(np.tile(name, 4).astype(np.int64) * 2 * len(cells) + cell)[0]
    size = (vertex.max() + 1,) * 2
    joins = sparse.coo_array((np.ones(len(vertex), np.bool_), (np.tile(link, 4), vertex)), size)
    component = sparse.csgraph.connected_components(joins, directed=False)[1][: len(link)]
    _, lowest, street = np.unique(component, return_index=True, return_inverse=True)
    return lowest[street]
