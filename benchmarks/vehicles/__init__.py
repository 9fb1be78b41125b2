"""Bikes and walkers beside OSRM, and trucks beside Valhalla: their paths, and their speed."""

import argparse
import os
from pathlib import Path

PARTS = ("paths", "speed")
KINDS = ("bike", "walk", "truck")


def main(argv: list[str]) -> None:
    """Print the chosen parts as Markdown."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from benchmarks.vehicles import paths, speed
    from benchmarks.vehicles.trips import Trips

    parser = argparse.ArgumentParser(prog="python -m benchmarks vehicles", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds osm/*.osm.pbf")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--cities", nargs="+", default=("copenhagen", "milan"))
    parser.add_argument("--worst", type=int, default=0, help="disagreements to list for each row")
    options = parser.parse_args(argv)
    cases = [
        Trips.of(options.data / "osm" / f"{city}.osm.pbf", kind)
        for kind in options.kinds
        for city in options.cities
    ]
    if "paths" in options.parts:
        paths.report(cases, options.worst)
    if "speed" in options.parts:
        speed.report(cases)
