"""One vehicle's random trips in one city, and the peer that is asked the same."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.inputs import random_pairs

DEPART = "2024-05-14T10:15"
_OSRM_PROFILES = {"bike": "bicycle", "walk": "foot"}


class Trips(NamedTuple):
    """1,000 pairs of places on well-connected public links."""

    extract: Path
    planner: ge.Planner
    pairs: np.ndarray  # (pairs, 2 ends, 2)

    @classmethod
    def of(cls, extract: Path, kind: str) -> "Trips":
        """Build the network for a kind of vehicle, and draw the pairs."""
        vehicle = ge.Vehicle(kind)
        network = ge.Network.from_osm(extract, network_type=vehicle.profile.network_type)
        pairs = random_pairs(network, 1000, kind).lonlat
        return cls(extract, ge.Planner(network, vehicle=vehicle), pairs)

    @property
    def labels(self) -> tuple[str, str]:
        """The vehicle and the city."""
        return self.planner.vehicle.kind.title(), self.extract.name.split(".")[0].title()

    @property
    def is_truck(self) -> bool:
        """Whether the peer is Valhalla."""
        return self.planner.vehicle.kind == "truck"

    def peer(self) -> dict[str, Any]:
        """Prepare the peer, and return what its jobs need to know."""
        vehicle = self.planner.vehicle
        if not self.is_truck:
            return {"osrm": peers.osrm(self.extract, "CH", _OSRM_PROFILES[vehicle.kind]).path}
        size = vehicle.measures
        truck = {name: size[name] for name in ("height", "width", "length", "weight")}
        truck |= {"axle_load": size["axleload"], "top_speed": vehicle.top_speed_kph}
        costing = {"costing": "truck", "costing_options": {"truck": truck}}
        return {"valhalla": peers.valhalla(self.extract).path, "costing": costing, "depart": DEPART}
