"""Routing beside OSRM, Valhalla and RoutingKit: speed, growth with the map, and paths."""

import argparse
import os
from pathlib import Path

PARTS = ("speed", "growth", "paths")


def main(argv: list[str]) -> None:
    """Print the chosen parts as Markdown."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from benchmarks.routing import growth, paths, speed

    parser = argparse.ArgumentParser(prog="python -m benchmarks routing", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds osm/, gps/ and trips/")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--jobs", nargs="+", choices=speed.JOBS, default=speed.JOBS, help="of speed"
    )
    parser.add_argument("--cities", nargs="+", default=paths.CITIES, help="of paths")
    parser.add_argument("--worst", type=int, default=0, help="disagreements to list for each city")
    options = parser.parse_args(argv)
    if "speed" in options.parts:
        speed.report(options.data, options.jobs)
    if "growth" in options.parts:
        growth.report(options.data)
    if "paths" in options.parts:
        paths.report(options.data, options.cities, options.worst)
