"""Tours beside VROOM's and OSRM's, and how often their promises hold."""

import argparse
from pathlib import Path

_PARTS = ("chengdu", "manhattan", "fixed", "reliability")
_MONDAYS = {"chengdu": "2014-08-25", "manhattan": "2016-04-04"}  # after the training days


def main(argv: list[str]) -> None:
    """Print the chosen parts' figures as Markdown."""
    parser = argparse.ArgumentParser("python -m benchmarks tours", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of real data sets")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--stops", nargs="+", type=int, default=[100, 1000])
    parser.add_argument(
        "--validation", action="store_true", help="score reliability on validation days"
    )
    options = parser.parse_args(argv)
    if options.data is None and set(options.parts) != {"reliability"}:
        parser.error("--data is needed for all but reliability")

    import geoengine as ge
    from benchmarks.tours import plans, reliability
    from benchmarks.traveltime.origin_destination import SPLITS, load

    for part in options.parts:
        print(f"\n## {part.capitalize()}\n", flush=True)
        if part == "reliability":
            reliability.run(options.validation)
        elif part == "fixed":
            plans.on_fixed_costs(options.data / "osm" / "porto.osm.pbf")
        else:
            network, trips, rain = load(options.data, part)
            model = ge.TravelTimeModel.fit(network, trips, rain=rain, until=SPLITS[part][1])
            plans.by_the_clock(ge.Planner(network, model), _MONDAYS[part], options.stops)
