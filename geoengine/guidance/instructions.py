"""Text instructions: steps in plain English, and as a table."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from geoengine.guidance.directions import Step

if TYPE_CHECKING:
    import geopandas as gpd

_COMPASS = (
    "north",
    "north-east",
    "east",
    "south-east",
    "south",
    "south-west",
    "west",
    "north-west",
)
_NEW_MODES = {
    "ferry": "Take the ferry",
    "pushing bike": "Get off and push",
    "cycling": "Ride on",
    "driving": "Drive on",
    "walking": "Walk on",
}
_FACTS = (
    "manoeuvre", "direction", "exit", "name", "ref", "destinations", "roundabout", "mode",
    "distance_m", "duration_s",
)  # fmt: skip


def instruction(step: Step) -> str:
    """Return a step as a sentence, such as "Turn left onto Unioninkatu"."""
    if step.manoeuvre == "arrive":
        return "Arrive"
    bearing_deg = step.junctions[0].bearings_deg[0] if step.manoeuvre == "depart" else 0
    facts = step.manoeuvre, step.direction or "", step.exit, step.roundabout, step.mode
    words = [_action(*facts, _COMPASS[round(bearing_deg / 45) % 8])]
    if step.name:
        if step.manoeuvre != "notification" or step.mode != "ferry":
            words.append("on" if step.manoeuvre in ("depart", "continue") else "onto")
        words.append(step.name if step.ref in (None, step.name) else f"{step.name} ({step.ref})")
    if step.destinations:
        words.append(f"towards {step.destinations}")
    return " ".join(words)


def steps_frame(legs: Sequence[Sequence[Step]]) -> "gpd.GeoDataFrame":
    """Return the steps of each leg as one table, with the line from each to the next."""
    import geopandas as gpd
    import shapely

    steps = [step for leg in legs for step in leg]
    columns = {
        "leg": [number for number, leg in enumerate(legs) for _ in leg],
        "instruction": [*map(instruction, steps)],
        **{name: [getattr(step, name) for step in steps] for name in _FACTS},
        "lon": [step.coordinates[0, 0] for step in steps],
        "lat": [step.coordinates[0, 1] for step in steps],
    }
    lines = [shapely.linestrings(step.coordinates) for step in steps]
    texts = dict.fromkeys(["direction", "name", "ref", "destinations", "roundabout"], "str")
    return gpd.GeoDataFrame(columns, geometry=lines, crs=4326).astype(texts | {"exit": "Int64"})


@lru_cache(maxsize=1024)
def _action(
    manoeuvre: str, direction: str, nth: int | None, ring: str | None, mode: str, heading: str
) -> str:
    side = direction.rpartition(" ")[2]
    turn = {"uturn": "make a U-turn", "straight": "go straight on"}.get(
        direction, f"bear {side}" if direction.startswith("slight") else f"turn {direction}"
    )
    on_side = f" on the {side}" if side in ("left", "right") else ""
    roundabout = ring or "the roundabout"
    if manoeuvre == "roundabout" and nth:
        return f"At {roundabout}, take the {_ordinal(nth)} exit"
    if manoeuvre == "notification":
        goes_on = mode == "ferry" or side == "straight"
        return _NEW_MODES[mode] + ("" if goes_on else f", and {turn}")
    sentences = {
        "depart": f"Head {heading}",
        "new name": "Continue",
        "end of road": f"At the end of the road, {turn}",
        "fork": f"Keep {side}",
        "merge": f"Merge {side}",
        "on ramp": f"Take the ramp{on_side}",
        "off ramp": f"Take the exit{on_side}",
        "roundabout": f"Enter {roundabout}",
        "exit roundabout": f"Leave {roundabout}",
    }
    return sentences.get(manoeuvre, turn[0].upper() + turn[1:])


def _ordinal(number: int) -> str:
    suffixes = {} if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"
