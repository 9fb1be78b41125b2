"""The time of each study and its map on the simulated sample, and its corridor's truth."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import geoengine as ge
from benchmarks.routing.timing import print_row, spelt

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "sample_data"
SPLIT = "2024-08-28"  # five days on each side


@contextmanager
def saved_match() -> Iterator[ge.Matched]:
    """Match the whole sample to a folder, and yield it from there."""
    network = ge.Network.from_osm(ROOT / "networks" / "helsinki.osm.pbf")
    with tempfile.TemporaryDirectory() as folder:
        ge.match(network, ge.read_traces(SAMPLE / "gps.parquet")).save(Path(folder, "matched"))
        yield ge.Matched.load(Path(folder, "matched"), network)


def report(matched: ge.Matched) -> None:
    """Time each study, then set the corridor's figures beside the true ones."""
    studies, planner = ge.studies, ge.Planner(matched.network)
    rain, zones = ge.read_rain(SAMPLE / "rain.csv"), studies.grid_zones(matched.network, cell_m=100)
    ends = pd.read_csv(SAMPLE / "truth" / "corridor.csv")[["lon", "lat"]].to_numpy()[[0, -1]]
    od = studies.od_table(matched, zones)
    busiest = studies.link_loads(planner, od).head(1)
    with tempfile.TemporaryDirectory() as folder:
        busiest.explore().save(page := Path(folder, "map.html"))  # load the libraries
        print(f"\nThe simulated sample, {sum(matched.summary.fixes.values()):,} fixes:")
        print_row("Study", "Rows", "Time", "Its map", "Page", header=True)
        for study, given, options in (
            (studies.link_speeds, [matched], {}),
            (studies.reliability, [matched], {}),
            (studies.reliability, [matched], {"by": "street"}),
            (studies.bottlenecks, [matched], {}),
            (studies.rain_effect, [matched, rain], {}),
            (studies.junction_delays, [matched], {}),
            (studies.compare, [matched], {"split": SPLIT, "rain": rain}),
            (studies.corridor, [matched, *ends], {}),
            (studies.od_table, [matched, zones], {}),
            (studies.link_loads, [planner, od], {}),
            (studies.closure_impact, [planner, od], {"closed": busiest}),
            (studies.critical_links, [planner, od], {}),
        ):
            start = time.process_time()
            result = study(*given, **options)
            found = time.process_time()
            result.explore().save(page)
            times = spelt(found - start), spelt(time.process_time() - found)
            name = f"`{study.__name__}`" + ", by street" * ("by" in options)
            print_row(name, f"{len(result):,}", *times, f"{page.stat().st_size / 1e6:.1f} MB")

    corridor = studies.corridor(matched, *ends)
    passes = pd.read_parquet(SAMPLE / "truth" / "corridor_passes.parquet")
    true_s = (passes["exit_time"] - passes["enter_time"]).dt.total_seconds()
    print_row(
        "The corridor", "Passes", "Mean", "95th percentile", "Planning-time index", header=True
    )
    for name, seconds in (("True", true_s), ("`corridor`", corridor.traversals["duration_s"])):
        free_s, p95_s = seconds.quantile([0.15, 0.95])
        print_row(
            name, f"{len(seconds):,}", spelt(seconds.mean()), spelt(p95_s), f"{p95_s / free_s:.2f}"
        )
    links = (
        studies.reliability(matched).set_index("link_id").loc[corridor.speeds["link_id"].unique()]
    )
    print_row("Mean of its links", "", "", "", f"{links['planning_time_index'].mean():.2f}")
