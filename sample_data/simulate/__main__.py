"""Simulate the five weeks and write the sample's files."""

import argparse
from pathlib import Path

from .city import build_city
from .day import World, simulate_day
from .demand import build_pool
from .detectors import detector_tables
from .files import write_tables
from .gps import taxi_tables
from .roadside import place_detectors, plan_closures
from .scenario import DAYS, rain_table
from .streets import read_streets

_SAMPLE_FOLDER = Path(__file__).parents[1]
_EXTRACT = _SAMPLE_FOLDER.parent / "networks" / "helsinki.osm.pbf"


def build_world(scratch: Path) -> World:
    """Build the network, the routes, the detectors and the plan of closures."""
    city = build_city(read_streets(_EXTRACT), scratch / "net")
    pool = build_pool(city)
    sites = place_detectors(city, pool)
    return World(city, pool, sites, plan_closures(city, pool, sites), scratch)


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m sample_data.simulate", description=__doc__)
    parser.add_argument("scratch", type=Path, help="for raw output; days found there are kept")
    parser.add_argument("--out", type=Path, default=_SAMPLE_FOLDER, help="where the files go")
    arguments = parser.parse_args()

    world = build_world(arguments.scratch.resolve())
    for day in range(DAYS):
        simulate_day(world, day)
        print(f"Simulated {day + 1} of {DAYS} days", flush=True)
    write_tables({"rain.csv": rain_table()} | taxi_tables(world), arguments.out)
    write_tables(detector_tables(world), arguments.out)


if __name__ == "__main__":
    main()
