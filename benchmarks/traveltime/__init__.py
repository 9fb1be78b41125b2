"""Travel times against baselines and the paper's rivals, with speed and scale."""

import argparse
from functools import partial
from pathlib import Path

_UPDATED = {f"{city}-updates": city for city in ("porto", "manhattan")}
_PARTS = ("porto", "chengdu", "manhattan", "sample", "chicago", "speed", "scale", *_UPDATED)
_NEED_DATA = ("porto", "chengdu", "manhattan", "chicago", "speed", *_UPDATED)


def main(argv: list[str]) -> None:
    """Print the chosen parts' figures as Markdown."""
    parser = argparse.ArgumentParser("python -m benchmarks traveltime", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of real data sets")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument(
        "--validation", action="store_true", help="score on validation days, to tune by"
    )
    options = parser.parse_args(argv)
    if options.data is None and set(options.parts) & set(_NEED_DATA):
        parser.error(f"--data is needed for {', '.join(_NEED_DATA)}")

    from benchmarks.traveltime import from_gps, origin_destination, speed, updates

    runs = {
        **{
            city: partial(origin_destination.run, options.data, city, options.validation)
            for city in origin_destination.SPLITS
        },
        **{part: partial(updates.run, options.data, city) for part, city in _UPDATED.items()},
        "sample": lambda: from_gps.sample(options.validation),
        "chicago": lambda: from_gps.chicago(options.data, options.validation),
        "speed": lambda: speed.queries(options.data),
        "scale": speed.scale,
    }
    for part in options.parts:
        print(f"\n## {part.capitalize()}\n", flush=True)
        runs[part]()
