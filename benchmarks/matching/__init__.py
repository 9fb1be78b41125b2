"""Map matching: accuracy, crossing times, speed, fleets and streams, beside the peers."""

import argparse
from pathlib import Path

_PARTS = ("real", "simulated", "vehicles", "crossings", "stream", "speed", "fleet")


def main(argv: list[str]) -> int:
    """Print the chosen parts as Markdown."""
    from benchmarks.matching import accuracy, crossings, fleets, speed

    parser = argparse.ArgumentParser("python -m benchmarks matching", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data sets")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--millions", type=float, default=15, help="fixes in the fleet")
    options = parser.parse_args(argv)
    parts = {
        "real": accuracy.real,
        "simulated": accuracy.simulated,
        "vehicles": accuracy.vehicles,
        "crossings": crossings.crossings,
        "stream": fleets.stream,
        "speed": speed.speed,
        "fleet": lambda data: fleets.fleet(data, options.millions),
    }
    for part in options.parts:
        print(*parts[part](options.data), "", sep="\n", flush=True)
    return 0
