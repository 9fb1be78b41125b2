"""The HTTP service beside osrm-routed on Porto: speed, a long mixed load, and the shape of replies.

Needs wrk. All traffic goes to servers that this starts on 127.0.0.1.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

PARTS = ("speed", "stall", "soak", "shape")


def main(argv: list[str]) -> None:
    """Print the chosen parts as Markdown."""
    from benchmarks.server import load, shape
    from benchmarks.server.servers import Porto

    parser = argparse.ArgumentParser(prog="python -m benchmarks server", description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="holds osm/porto.osm.pbf and gps/porto_taxi.csv"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=int, default=2, help="of each load in speed")
    parser.add_argument("--requests", type=int, default=100_000, help="of soak")
    options = parser.parse_args(argv)
    if not shutil.which("wrk"):
        raise SystemExit("this benchmark needs wrk on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        porto = Porto(options.data, Path(folder))
        with porto.ours() as ours, porto.osrm() as osrm:
            if "speed" in options.parts:
                load.speed(porto, ours, osrm, options.seconds)
            if "stall" in options.parts:
                load.stall(porto, ours)
            if "soak" in options.parts:
                load.soak(porto, ours, options.requests)
            if "shape" in options.parts:
                shape.report(porto, ours, osrm)
