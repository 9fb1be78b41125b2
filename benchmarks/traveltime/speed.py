"""How fast estimates are, and what training on 15 million fixes takes."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.traveltime.from_gps import ROOT, sample_match
from benchmarks.traveltime.origin_destination import load
from benchmarks.traveltime.tables import show, timed
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.sources import gather
from geoengine.traveltime.subpaths import index_paths, split

_FIXES = 15_000_000
_TRAIN = """
import resource, sys, time
from geoengine.cli.main import main
start_s = time.perf_counter()
code = main(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_SELF)
# Not ru_maxrss, which starts at the parent's.
peak_kb = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
wall_s, cpu_s = time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime
print(f"\\nTook {wall_s:.0f} s ({cpu_s:.0f} CPU s) and {peak_kb / 1e6:.1f} GB.")
sys.exit(code)
"""


def queries(data: Path) -> None:
    """Time estimates on Chengdu, and the split into sub-paths as the history grows."""
    network, trips, rain = load(data, "chengdu")
    model = ge.TravelTimeModel.fit(network, trips[:12_000], rain=rain)
    asked = trips[12_000:22_000]
    few = list(zip(asked["links"][:500], asked["depart"][:500], strict=True))
    live = model.live(asked, asked["depart"].iloc[250])
    jobs = {
        "One ETA": (lambda: [model.eta(*trip) for trip in few], len(few)),
        "One ETA, live and wet": (
            lambda: [model.eta(*t, rain=6, live=live) for t in few],
            len(few),
        ),
        "10,000 ETAs from a table, with a rain table": (lambda: model.predict(asked, rain=rain), 1),
        "The same, live": (lambda: model.predict(asked, rain=rain, recent=asked), 1),
    }
    roads = RoadTables.of(network)
    paths, past = gather(asked, roads)[0].paths, gather(trips[:12_000], roads)[0].paths
    generator = np.random.default_rng(0)
    for count in (12_000, 120_000):  # the larger history draws the same trips again
        chosen = np.arange(count) if count == 12_000 else generator.integers(12_000, size=count)
        index = index_paths(past.take(chosen % len(past.depart_s)), len(roads))
        jobs[f"Splitting 10,000 routes, {count:,} past trips"] = (
            lambda i=index: split(i, paths),
            1,
        )
    show(["Job", "ms", "CPU ms"], ([name, *_best_ms(*job)] for name, job in jobs.items()))


def _best_ms(job: Callable[[], object], count: int) -> list[str]:
    runs = [timed(job) for _ in range(3)]
    best = min(run.wall_s for run in runs), min(run.cpu_s for run in runs)
    return [f"{1000 * each / count:,.2f}" for each in best]


def scale() -> None:
    """Run ``geoengine train`` on the sample, then on its match repeated to 15 million fixes."""
    network, matched, rain = sample_match()
    copies = -(-_FIXES // len(matched.points))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        network.save(folder / "net")
        traces = ge.read_traces(ROOT / "sample_data" / "gps.parquet")
        shifts = [pd.Timedelta(weeks=5 * copy) for copy in range(copies)]
        for copy, shift in enumerate(shifts):
            ge.match(network, traces.assign(time=traces["time"] + shift)).save(folder / f"m{copy}")
        rains = pd.concat([rain.assign(time=rain["time"] + shift) for shift in shifts])
        rains.drop_duplicates("time").to_parquet(folder / "rain.parquet")
        for count in (1, copies):
            print(f"{count * len(traces):,} fixes:\n", flush=True)
            inputs = [folder / "net", *(folder / f"m{copy}" for copy in range(count))]
            options = ["--rain", folder / "rain.parquet", "-o", folder / "model"]
            subprocess.run([sys.executable, "-c", _TRAIN, "train", *inputs, *options], check=True)
            print(f"The model is {(folder / 'model').stat().st_size / 1e6:.0f} MB.\n", flush=True)
