"""Read SUMO's raw output for one day, with times in seconds since the start of the five weeks.

SUMO lifts a vehicle out of a deadlock by teleporting it. No such vehicle is given out here, except
in what the loops counted.
"""

import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from .day import World
from .demand import WARM_UP_S
from .scenario import DAY_S


def read_journeys(world: World, day: int) -> pd.DataFrame:
    """Give each finished journey its `kind`, `route`, `depart_s` and `exits_s`, one per edge."""
    folder = world.folder(day)
    teleported = set(re.findall(r"Teleporting vehicle '(\w+)'", (folder / "sumo.log").read_text()))
    rows = {
        int(item.attrib["id"]): (
            float(item.attrib["depart"]) + _clock_offset_s(day),
            [float(text) + _clock_offset_s(day) for text in item[0].attrib["exitTimes"].split()],
        )
        for item in _elements(folder / "routes.xml")
        if item.tag == "vehicle" and item.attrib["id"] not in teleported | {"closure"}
    }
    driven = pd.DataFrame.from_dict(rows, orient="index", columns=["depart_s", "exits_s"])
    planned = pd.read_parquet(folder / "vehicles.parquet", columns=["kind", "route"])
    return planned.join(driven, how="inner").sort_values("depart_s", kind="stable")


def read_tracks(world: World, day: int) -> pd.DataFrame:
    """Give each taxi's state in every second, by taxi. Inside a junction `edge` is -1."""
    tracks = pd.read_parquet(world.folder(day) / "tracks.parquet")
    codes, lanes = tracks.pop("lane").factorize()
    edges = pd.Series([-1 if lane[0] == ":" else int(lane.split("_")[0]) for lane in lanes])
    tracks["edge"] = edges.to_numpy()[codes]
    tracks["id"] = tracks["id"].astype(int)
    tracks["time"] += _clock_offset_s(day)
    return tracks.sort_values("id", kind="stable")


def read_loops(world: World, day: int) -> pd.DataFrame:
    """Give each lane's count, mean speed and occupancy in the periods that start on this day."""
    raw = pd.DataFrame(item.attrib for item in _elements(world.folder(day) / "loops.xml"))
    loops = pd.DataFrame(
        {
            "detector_id": raw["id"].str.split("_").str[0],
            "time_s": raw["begin"].astype(float) + _clock_offset_s(day),
            "flow": raw["nVehContrib"].astype(int),
            "speed_kph": raw["speed"].astype(float) * 3.6,
            "occupancy": raw["occupancy"].astype(float) / 100,
        }
    )
    return loops[loops["time_s"] // DAY_S == day]


def read_closure(world: World, day: int) -> tuple[float, bool]:
    """Give the time at which the day's closure began, and whether its lane was blocked.

    In a jam the blocking vehicle may find no room, which leaves only the closure's speed limit.
    """
    stops = _elements(world.folder(day) / "closure.xml")
    if not stops:
        return day * DAY_S + world.closures[day].start_s, False
    return float(stops[0].attrib["started"]) + _clock_offset_s(day), True


def _clock_offset_s(day: int) -> int:
    return day * DAY_S - WARM_UP_S


def _elements(path: Path) -> list[ElementTree.Element]:
    return list(ElementTree.parse(path).getroot())
