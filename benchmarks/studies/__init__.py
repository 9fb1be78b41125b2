"""Network studies: accessibility beside pandana, speeds loaded into OSRM, and each study's time."""

import argparse
import os
from pathlib import Path

PARTS = ("access", "osrm", "sample")


def main(argv: list[str]) -> None:
    """Print the chosen parts as Markdown."""
    for library in ("OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX"):
        os.environ[f"{library}_THREADS"] = "1"
    from benchmarks.studies import porto, sample

    parser = argparse.ArgumentParser(prog="python -m benchmarks studies", description=__doc__)
    parser.add_argument("--data", type=Path, help="holds osm/porto.osm.pbf and gps/porto_taxi.csv")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args(argv)
    if {"access", "osrm"} & set(options.parts):
        if options.data is None:
            parser.error("the parts access and osrm need --data")
        planner = porto.learned_planner(options.data)
        if "access" in options.parts:
            porto.report_access(planner)
        if "osrm" in options.parts:
            porto.report_osrm(planner, options.data)
    if "sample" in options.parts:
        sample.report()
