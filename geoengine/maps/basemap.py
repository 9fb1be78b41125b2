"""The base map beneath the roads: parks, water, and the names of towns and districts."""

from typing import Any

import numpy as np
import shapely

from geoengine.jit import Ints
from geoengine.maps.geometry import shapes_of
from geoengine.maps.packing import Numbers
from geoengine.maps.scene import Geometries, Layer
from geoengine.network.gazetteer import LOCALITIES
from geoengine.network.network import Network

_PARK, _WATER = "#e3ecd9", "#cfe2ee"
_MOST_POINTS = 60_000  # of parks, and of water
_MOST_LOCALITIES = 3000


def land_cover(network: Network) -> list[Layer]:
    """Return the parks, the water and the rivers, from the bottom up."""
    parks, water = map(_thinned, (network.gazetteer.parks, network.gazetteer.water))
    layers = [
        Layer("areas", shapes_of(parks, network, 2), _PARK),
        Layer("lines", shapes_of(water, network, 1), _WATER, size=6),
        Layer("areas", shapes_of(water, network, 2), _WATER),
    ]
    return [layer for layer in layers if layer.shapes.bounds]


def localities(network: Network) -> dict[str, Any]:
    """Return the names of towns and districts, the greatest first, and their kinds."""
    gazetteer, texts = network.gazetteer, network.gazetteer.texts()
    rank_of = {kind: rank for rank, kind in enumerate(LOCALITIES)}
    ranks = np.array([rank_of.get(texts[kind], -1) for kind in gazetteer.place[:, 1].tolist()], int)
    rows = np.flatnonzero(ranks >= 0)
    rows = rows[np.argsort(ranks[rows], kind="stable")][:_MOST_LOCALITIES]
    return {
        "shapes": Geometries.of(*gazetteer.place_lonlat[rows].T),
        "kinds": Numbers(ranks[rows]),
        "texts": [texts[name] for name in gazetteer.place[rows, 0].tolist()],
    }


def _thinned(packed: Ints) -> Any:
    """Return saved shapes, made coarser and rid of the smallest until a page can hold them."""
    shapes = shapely.get_parts(shapely.from_wkb(packed.tobytes() or None))
    tolerance_deg = 4e-5
    while shapely.get_num_coordinates(shapes).sum() > _MOST_POINTS:
        shapes = shapely.simplify(
            shapes[shapely.length(shapes) > 20 * tolerance_deg], tolerance_deg
        )
        tolerance_deg *= 2
    return shapes
