"""What a route planner holds: a network and a model, and the questions that they answer."""

from geoengine.planner.places import Place
from geoengine.planner.planner import Planner

__all__ = ["Place", "Planner"]
