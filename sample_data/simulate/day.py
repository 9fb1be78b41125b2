"""Run SUMO for one day, and leave its raw output in that day's folder.

SUMO's clock starts at the beginning of the warm-up, `WARM_UP_S` before midnight.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from .city import City, element, run_tool
from .demand import WARM_UP_S, RoutePool, draw_vehicles
from .roadside import CLOSURE_S, CLOSURE_SPEED_KPH, Closure, Site
from .scenario import (
    DAY_S,
    GPS_DAYS,
    HEADWAY_GAIN_PER_GRADE,
    PERIOD_S,
    SEED,
    SPEED_LOSS_PER_GRADE,
    rain_grades,
)

DRY_HEADWAY_S = 1.6
_VEHICLE_TYPES = [(kind, grade) for kind in ("car", "taxi") for grade in range(7)]
_SUMO_OPTIONS = {
    "route-files": "vehicles.xml",
    "additional-files": "measures.xml",
    "end": DAY_S + 2 * WARM_UP_S,
    "no-step-log": "true",
    "duration-log.statistics": "true",
    "stop-output": "closure.xml",
    "vehroute-output": "routes.xml",
    "vehroute-output.exit-times": "true",
    "output.column-header": "plain",
    # Drivers who cannot get in for two minutes go elsewhere, and the rare deadlock is undone.
    "max-num-vehicles": 520,
    "max-depart-delay": 120,
    "ignore-junction-blocker": 20,
    "time-to-teleport": 180,
}
_TRACK_OPTIONS = {
    "fcd-output": "tracks.parquet",
    "fcd-output.attributes": "speed,lane,pos,odometer",
    "fcd-output.skip-empty": "true",
    "device.fcd.probability": 0,
}


@dataclass(frozen=True)
class World:
    """All that stays the same over the five weeks, and the folder for raw output."""

    city: City
    pool: RoutePool
    sites: list[Site]
    closures: dict[int, Closure]
    scratch: Path

    def folder(self, day: int) -> Path:
        """Give the folder of a day's raw output."""
        return self.scratch / f"day{day:02}"


def simulate_day(world: World, day: int) -> None:
    """Simulate a day, unless its output is already there. SUMO's vehicle id is the row number."""
    if world.folder(day).exists():
        return
    folder = world.folder(day).with_suffix(".running")
    folder.mkdir(exist_ok=True)
    vehicles = draw_vehicles(world.pool, day)
    vehicles.to_parquet(folder / "vehicles.parquet")
    types = [_type_element(*pair, tracked=day in GPS_DAYS) for pair in _VEHICLE_TYPES]
    traffic = types + _vehicle_elements(world, vehicles, day)
    (folder / "vehicles.xml").write_text(element("routes", {}, traffic))
    (folder / "measures.xml").write_text(element("additional", {}, _measure_elements(world, day)))
    options: dict[str, object] = {"net-file": world.city.net_file, "seed": SEED + day}
    options |= _SUMO_OPTIONS | (_TRACK_OPTIONS if day in GPS_DAYS else {})
    run_tool("sumo", options, folder)
    folder.rename(world.folder(day))


def _type_element(kind: str, grade: int, *, tracked: bool) -> str:
    """Describe drivers in one grade of rain. A speed factor multiplies the speed limit."""
    mean, spread, least, most = np.array([1, 0.1, 0.7, 1.3]) * (1 - SPEED_LOSS_PER_GRADE * grade)
    attributes = {
        "id": f"{kind}{grade}",
        "length": 4.6,
        "minGap": 2.5,
        "accel": 2,
        "tau": round(DRY_HEADWAY_S * (1 + HEADWAY_GAIN_PER_GRADE * grade), 3),
        "speedFactor": f"normc({mean:.4f},{spread:.4f},{least:.4f},{most:.4f})",
    }
    device = element("param", {"key": "has.fcd.device", "value": "true"})
    return element("vType", attributes, [device] if tracked and kind == "taxi" else [])


def _vehicle_elements(world: World, vehicles: pd.DataFrame, day: int) -> list[str]:
    """Give each driver the rain of the hour of departure, and a start at the kerb or in motion."""
    hours = (day * 24 + vehicles["depart_s"].to_numpy() // 3600).clip(0, rain_grades().size - 1)
    grades = rain_grades().ravel()[hours]
    entered = {second for _, second in world.city.turns}
    from_kerb = {"departPos": "random_free", "departSpeed": 0, "departLane": "best"}
    from_outside = {"departPos": "base", "departSpeed": "max", "departLane": "best"}
    elements = []
    for number, kind, route, depart_s in vehicles.itertuples():
        edges = world.pool.routes[route]
        attributes = {
            "id": number,
            "type": f"{kind}{grades[number]}",
            "depart": depart_s + WARM_UP_S,
            "arrivalPos": "random",
        } | (from_kerb if edges[0] in entered else from_outside)
        path = element("route", {"edges": " ".join(map(str, edges))})
        elements.append(element("vehicle", attributes, [path]))
    return elements


def _measure_elements(world: World, day: int) -> list[str]:
    """List the loops, and the day's closure if it has one."""
    shared = {
        "period": PERIOD_S,
        "vTypes": " ".join(f"{kind}{grade}" for kind, grade in _VEHICLE_TYPES),
    }
    elements = []
    for site in world.sites:
        for lane in range(world.city.edges[site.edge].link.road.lanes):
            place = {"lane": f"{site.edge}_{lane}", "pos": site.position_m}
            output = {"id": f"{site.detector_id}_{lane}", "file": "loops.xml"}
            elements.append(element("inductionLoop", shared | place | output))
    if day in world.closures:
        elements += _closure_elements(world.closures[day])
    return elements


def _closure_elements(closure: Closure) -> list[str]:
    """Close a lane by standing a vehicle in it, and slow the lane beside it."""
    edge = closure.site.edge
    stop = {"lane": f"{edge}_0", "endPos": closure.position_m, "duration": CLOSURE_S}
    attributes = {
        "id": "closure",
        "depart": closure.start_s + WARM_UP_S,
        "departLane": 0,
        "departPos": "stop",
    }
    children = [element("route", {"edges": edge}), element("stop", stop)]
    start_s = closure.start_s + WARM_UP_S
    steps = [
        element("step", {"time": start_s, "speed": CLOSURE_SPEED_KPH / 3.6}),
        element("step", {"time": start_s + CLOSURE_S}),
    ]
    sign = element("variableSpeedSign", {"id": "closure", "lanes": f"{edge}_0 {edge}_1"}, steps)
    return [element("vehicle", attributes, children), sign]
