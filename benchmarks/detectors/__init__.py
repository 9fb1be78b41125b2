"""Detector repair, forecasts, states and live routing, beside baselines on the same cells."""

import argparse
from pathlib import Path

PARTS = ("repair", "gaps", "forecast", "state", "diagram", "live", "size")
_NEED_DATA = {"repair", "gaps", "forecast", "diagram"}


def main(argv: list[str]) -> int:
    """Print the figures as Markdown."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks detectors", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds detectors/")
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="default: all that can run")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="such as Melbourne or Los-loop")
    parser.add_argument("--chart", type=Path, help="where to draw the speed-flow diagram")
    given = parser.parse_args(argv)
    parts = given.parts or [part for part in PARTS if given.data or part not in _NEED_DATA]
    if given.data is None and _NEED_DATA & set(parts):
        parser.error(f"{', '.join(sorted(_NEED_DATA & set(parts)))}: give --data")

    from benchmarks.detectors import accuracy, live, size

    jobs = {
        "repair": lambda: accuracy.repair(given.data, given.sets),
        "gaps": lambda: accuracy.gaps(given.data, given.sets),
        "forecast": lambda: accuracy.forecast(given.data, given.sets),
        "state": accuracy.state,
        "diagram": lambda: accuracy.diagram(given.data, given.chart),
        "live": live.live,
        "size": size.size,
    }
    for part in parts:
        print(f"## {part.capitalize()}\n", flush=True)
        jobs[part]()
    return 0
