"""The gazetteer: addresses, named places, water and parks, as arrays saved with a network."""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints

# Kinds of named place that other things lie in, the greatest first.
LOCALITIES = ("city", "town", "borough", "suburb", "village", "quarter", "neighbourhood", "hamlet")


class Gazetteer(NamedTuple):
    """What a map holds beside its roads. Integers index `texts`, whose first is empty."""

    text: Ints  # uint8: UTF-8, with a zero byte between texts
    address: Ints  # int32 (addresses, 4): street, house number, postcode, town
    address_lonlat: Floats  # float64 (addresses, 2)
    place: Ints  # int32 (places, 2): name, and kind such as "hotel" or "suburb"
    place_lonlat: Floats  # float64 (places, 2)
    water: Ints  # uint8: WKB of a collection of polygons and lines, or nothing
    parks: Ints  # uint8: the same, of polygons

    @classmethod
    def empty(cls) -> "Gazetteer":
        """Return that of a network which has only roads."""
        nothing, nowhere = np.zeros(0, np.uint8), np.zeros((0, 2))
        address, place = np.zeros((0, 4), np.int32), np.zeros((0, 2), np.int32)
        return cls(nothing, address, nowhere, place, nowhere, nothing, nothing)

    def texts(self) -> list[str]:
        """Decode the texts."""
        return self.text.tobytes().decode().split("\0")
