"""Network studies: accessibility beside pandana, critical links, placebos, and each one's time."""

import argparse
import os
from pathlib import Path

PARTS = ("access", "walk", "critical", "osrm", "sample", "compare")


def main(argv: list[str]) -> None:
    """Print the chosen parts as Markdown."""
    for library in ("OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX"):
        os.environ[f"{library}_THREADS"] = "1"
    import geoengine as ge
    from benchmarks.studies import access, placebo, porto, sample

    parser = argparse.ArgumentParser(prog="python -m benchmarks studies", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds osm/ and gps/")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args(argv)
    parts, data = set(options.parts), options.data
    if data is None and parts - {"sample"}:
        parser.error("every part but sample needs --data")
    if parts & {"access", "critical", "osrm"}:
        planner = porto.learned_planner(data)
        if "access" in parts:
            access.report_beside_pandana(planner.network, access.DRIVING)
            access.report_held_costs(planner)
        if "critical" in parts:
            porto.report_critical(planner)
        if "osrm" in parts:
            porto.report_osrm(planner, data)
    if "walk" in parts:
        paths = ge.Network.from_osm(data / "osm" / "milan.osm.pbf", network_type="walk")
        access.report_beside_pandana(paths, access.WALKING)
    if parts & {"sample", "compare"}:
        with sample.saved_match() as matched:
            if "sample" in parts:
                sample.report(matched)
            if "compare" in parts:
                placebo.report(matched, data)
