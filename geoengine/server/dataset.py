"""A dataset: one generation of the served networks and models, with a planner for each profile."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geoengine.errors import InputError, StorageError
from geoengine.guidance.directions import Directions
from geoengine.network.network import Network
from geoengine.network.rules.vehicles import Vehicle
from geoengine.planner import Planner
from geoengine.routing.memo import Memo
from geoengine.storage import PrivateCopy

# The profiles: the type of network that each needs, and what clients call it.
_PROFILES = {
    "taxi": ("drive", "taxi"),
    "bus": ("drive", "(?<![a-z])bus|coach"),
    "truck": ("drive", "truck|hgv|lorry"),
    "bike": ("bike", "(?<!motor)(bik|cycl)"),
    "walk": ("walk", "foot|walk|pedestr|hik"),
    "other": ("", "transit|train|wheelchair|horse|boat|moped|scooter|motor(bik|cycl)"),
    "car": ("drive", ""),
}
_VARIANTS_KEPT = 8
_CITY_LINKS = 1_000_000


class Files(NamedTuple):
    """Private copies of the files to serve, so that every worker loads the same, whenever."""

    generation: int
    networks: tuple[PrivateCopy, ...]
    models: tuple[PrivateCopy, ...]
    sha256: tuple[str, ...]  # of the networks, then of the models

    @classmethod
    def copied(
        cls, generation: int, networks: Sequence[Path], models: Sequence[Path], folder: Path
    ) -> "Files":
        """Copy files into a new folder."""
        folder.mkdir()
        copies, digests = [], []
        for number, source in enumerate([*networks, *models]):
            copies.append(PrivateCopy(folder / f"{number}-{source.name}", source))
            try:
                shutil.copyfile(source, copies[-1])
            except OSError as error:
                cause = "be read" if error.filename2 is None else f"be copied to {folder.parent}"
                raise StorageError(f"{source}: cannot {cause}: {error.strerror or error}") from None
            with copies[-1].path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        count = len(networks)
        return cls(generation, tuple(copies[:count]), tuple(copies[count:]), tuple(digests))

    def described(self) -> list[dict[str, str]]:
        """Return each file's name and digest."""
        listed = zip([*self.networks, *self.models], self.sha256, strict=True)
        return [{"file": each.source.name, "sha256": digest} for each, digest in listed]


class Publication(NamedTuple):
    """What to serve. Each part of `LiveData` is pickled, after a number that changes with it."""

    files: Files
    version: int = 0
    parts: dict[str, tuple[int, bytes]] | None = None


class Dataset:
    """The planners of some `Files`. Threads share it.

    Attributes
    ----------
    main
        The planner that live data is for: that of the drive network, or else of the first.
    examples
        Two places by profile, with a route between them.
    pages
        The replies for the pages that describe it, by path.
    warm
        The profiles, each with or without a time, whose indexes have been made.
    """

    def __init__(self, files: Files, snap_radius_m: float) -> None:
        self.files, self.warm, self.pages = files, set[Any](), Memo[Any](3)
        self.planners, models = _planners(files, snap_radius_m)
        main = "drive" if "drive" in self.planners else next(iter(self.planners))
        self.main = self.planners[main]
        self.profiles = [name for each in self.planners.values() for name in each.network.vehicles]
        self.profiles.sort(key=lambda name: _PROFILES[name][0] != main)
        self.main_model = (
            files.described()[len(files.networks) + models[main]] if main in models else None
        )
        self.examples = {
            name: _example_points(self.planners[_PROFILES[name][0]].network)
            for name in self.profiles
        }
        self.is_city = all(
            len(p.network.graph.links.tail) < _CITY_LINKS for p in self.planners.values()
        )
        self._vehicles: Memo[Planner] = Memo(len(_PROFILES))
        self._directions: Memo[Directions] = Memo(len(_PROFILES))
        self._variants: Memo[Planner] = Memo(_VARIANTS_KEPT)

    def network_type(self, profile: str) -> str:
        """Return the type of a profile's network."""
        return _PROFILES[profile][0]

    def directions(self, profile: str) -> Directions:
        """Return what gives a profile its steps."""
        network = self.planners[self.network_type(profile)].network
        return self._directions.get(profile, Directions, network, profile)

    def planner(self, profile: str, size: dict[str, Any], avoid: frozenset[str]) -> Planner:
        """Return the planner of a profile, with a vehicle's own measures and roads to avoid."""
        planner = self.planners[self.network_type(profile)]
        if size or avoid:
            key = profile, tuple(size.items()), avoid
            return self._variants.get(key, _variant, planner, profile, size, avoid)
        if profile in ("car", "bike", "walk"):
            return planner
        return self._vehicles.get(profile, planner.with_vehicle, profile)


@lru_cache(maxsize=64)
def profile_named(name: str) -> str:
    """Return the profile that a URL's word means. As in OSRM, an unknown word is the car."""
    found = next(p for p, (_, words) in _PROFILES.items() if re.search(words, name.lower()))
    return f"{name!r:.40}" if found == "other" else found


def _variant(planner: Planner, profile: str, size: dict[str, Any], avoid: Any) -> Planner:
    planner = planner.with_vehicle(Vehicle(profile, **size))
    return planner.with_scenario(avoid=avoid) if avoid else planner


def _example_points(network: Network) -> list[tuple[float, float]]:
    """Return two well-connected places."""
    graph = network.graph
    connected = np.flatnonzero(graph.legal.component == 0)
    nodes = graph.links.tail[connected[[0, len(connected) // 2]]]
    lon, lat = (graph.nodes.lon[nodes] + 180) % 360 - 180, graph.nodes.lat[nodes]
    return list(zip(lon.round(6).tolist(), lat.round(6).tolist(), strict=True))


def _planners(files: Files, snap_radius_m: float) -> tuple[dict[str, Planner], dict[str, int]]:
    """Return by type of network its planner, and which of the models was trained on it."""
    from geoengine.traveltime.model import TravelTimeModel

    networks: dict[str, Network] = {}
    for path in files.networks:
        network = Network.load(path)
        if networks.setdefault(network.network_type, network) is not network:
            raise InputError(
                f"{path}: is a second {network.network_type} network; serve one of each"
            )
    models = [TravelTimeModel.load(path) for path in files.models]
    chosen: dict[str, int] = {}
    for number, (path, model) in enumerate(zip(files.models, models, strict=True)):
        errors = []
        for kind, network in networks.items():
            try:
                model.check_network(network, name=str(path))
            except InputError as error:
                errors.append(error)
            else:
                if chosen.setdefault(kind, number) != number:
                    raise InputError(f"{path}: is a second model of the {kind} network")
        if len(errors) == len(networks):
            raise errors[0]
    planners = {
        kind: Planner(
            network, models[chosen[kind]] if kind in chosen else None, snap_radius_m=snap_radius_m
        )
        for kind, network in networks.items()
    }
    return planners, chosen
