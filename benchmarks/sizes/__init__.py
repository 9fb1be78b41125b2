"""Every public function, command and endpoint, on a tiny input, a city and ten times that."""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

_SIZES = ("tiny", "city", "tenfold")


def main(argv: list[str]) -> int:
    """Print a Markdown table of elapsed times."""
    from benchmarks.routing.timing import print_row, spelt
    from benchmarks.sizes import inputs, jobs

    parser = argparse.ArgumentParser("python -m benchmarks sizes", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds osm/")
    parser.add_argument("--sizes", nargs="+", choices=_SIZES[1:], default=_SIZES[1:])
    options = parser.parse_args(argv)
    data, times = options.data.resolve(), {}
    for size in ["tiny", "tiny", *options.sizes]:  # the first round imports and compiles
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            inputs.write(size, data)
            times[size] = jobs.time_all()
    print_row("Job", *map(str.capitalize, times), header=True)
    for job in times["tiny"]:
        print_row(job, *(spelt(each[job]) for each in times.values()))
    return 0
