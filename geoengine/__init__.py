"""Learn how a city drives from GPS traces and rain, and route on it.

Names are imported when first used, so ``import geoengine`` itself loads no heavy library.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "GeoEngineError": "errors",
    "InputError": "errors",
    "NoRouteError": "errors",
    "OffNetworkError": "errors",
    "StorageError": "errors",
    "Network": "network.network",
    "read_places": "tables.places",
    "read_rain": "tables.rain",
    "read_traces": "tables.traces",
    "read_trips": "tables.trips",
    "Matched": "matching.matched",
    "StreamMatcher": "matching.stream",
    "match": "matching.batch",
    "match_files": "matching.fleet",
    "TravelTimeModel": "traveltime.model",
    "Place": "planner",
    "read_detectors": "tables.detectors",
    "Detectors": "detectors.table",
    "Forecaster": "detectors.forecast",
    "Monitor": "detectors.monitor",
    "Repairer": "detectors.repair",
    "StateClassifier": "detectors.state",
    "Planner": "planner",
    "combine": "maps.page",
    "explore": "maps.explore",
    "save_map": "maps.page",
}
__all__ = sorted([*_HOMES, "studies"])


def __getattr__(name: str) -> Any:
    if name == "studies":
        return import_module("geoengine.studies")
    if name not in _HOMES:
        raise AttributeError(f"module 'geoengine' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"geoengine.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
