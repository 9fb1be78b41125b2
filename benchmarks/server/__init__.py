"""The HTTP service beside osrm-routed on Porto: speed, replies, live data, and two soaks.

Needs wrk. All traffic goes to servers that this starts on 127.0.0.1.
"""

import argparse
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

PARTS = ("speed", "stall", "soak", "shape", "live", "day")


def main(argv: list[str]) -> None:
    """Print the chosen parts as Markdown."""
    from benchmarks.server import day, live, load, shape
    from benchmarks.server.servers import Porto

    parser = argparse.ArgumentParser(prog="python -m benchmarks server", description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="holds osm/porto.osm.pbf and gps/porto_taxi.csv"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=int, default=2, help="of each load in speed")
    parser.add_argument("--requests", type=int, default=100_000, help="of soak")
    parser.add_argument("--minutes", type=int, default=40, help="of the feed before live measures")
    options = parser.parse_args(argv)
    parts = set(options.parts)
    if parts & {"speed", "soak"} and not shutil.which("wrk"):
        raise SystemExit("speed and soak need wrk on the PATH")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        porto = Porto(options.data, Path(folder))
        if parts - {"live", "day"}:
            ours, osrm = (servers.enter_context(each) for each in (porto.ours(), porto.osrm()))
        if "speed" in parts:
            load.speed(porto, ours, osrm, options.seconds)
        if "stall" in parts:
            load.stall(porto, ours)
        if "soak" in parts:
            load.soak(porto, ours, options.requests)
        if "shape" in parts:
            shape.report(porto, ours, osrm)
        servers.close()
        if "live" in parts:
            live.report(porto, options.minutes, 10 * options.seconds)
        if "day" in parts:
            day.Day(porto).report()
