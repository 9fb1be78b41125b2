"""Window and intersection queries outside the kernels, on an R-tree from the `rtree` library."""

import numpy as np
import rtree
import shapely
from numpy.typing import NDArray

from geoengine.jit import Floats, Ints
from geoengine.network.arrays import FANOUT, Graph
from geoengine.network.ragged import firsts, owners, ranges


class SpatialIndex:
    """Finds roads by area. A two-way road comes once, as its lower link id."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._tree, self._shapes = graph, graph.tree, graph.shapes
        box = graph.tree.box[graph.tree.first_box[1] : graph.tree.first_box[2]].astype(np.float64)
        self._index = rtree.Index((np.arange(len(box)), box[:, :2].copy(), box[:, 2:].copy()))

    def __reduce__(self) -> tuple[type, tuple[Graph]]:
        return SpatialIndex, (self._graph,)  # rtree pickles an index in memory as an empty one

    def near(self, boxes: Floats) -> Ints:
        """Return the roads in any of some (west, south, east, north), and a few beside them."""
        groups, _ = self._index.intersection_v(boxes[:, :2].copy(), boxes[:, 2:].copy())
        runs = (np.unique(groups)[:, None] * FANOUT + np.arange(FANOUT)).ravel()
        return np.unique(self._tree.link.take(runs, mode="clip"))

    def touching(self, areas: NDArray[np.object_]) -> Ints:
        """Return the roads that touch any of some shapely geometries."""
        boxes = shapely.bounds(areas)
        near = self.near(boxes[~np.isnan(boxes[:, 0])])
        shapes = self._shapes
        sizes = shapes.first_point[near + 1] - shapes.first_point[near]
        points = ranges(shapes.first_point[near], sizes)
        line = owners(firsts(sizes))
        lines = shapely.linestrings(shapes.lon[points], shapes.lat[points], indices=line)
        return near[np.unique(shapely.STRtree(lines).query(areas, predicate="intersects")[1])]
