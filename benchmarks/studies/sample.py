"""The time of each study, and of its map, on the whole of the simulated sample."""

import tempfile
import time
from pathlib import Path

import geoengine as ge
from benchmarks.routing.timing import print_row, spelt

ROOT = Path(__file__).parents[2]


def report() -> None:
    """Match the sample to a folder, and run each study from there."""
    network, studies = ge.Network.from_osm(ROOT / "networks" / "helsinki.osm.pbf"), ge.studies
    rain, planner = ge.read_rain(ROOT / "sample_data" / "rain.csv"), ge.Planner(network)
    with tempfile.TemporaryDirectory() as folder:
        saved, page = Path(folder, "matched"), Path(folder, "map.html")
        ge.match(network, ge.read_traces(ROOT / "sample_data" / "gps.parquet")).save(saved)
        matched, zones = ge.Matched.load(saved, network), studies.grid_zones(network, cell_m=100)
        od = studies.od_table(matched, zones)
        busiest = studies.link_loads(planner, od).head(1)
        busiest.explore().save(page)  # load the libraries
        print(f"\nThe simulated sample, {sum(matched.summary.fixes.values()):,} fixes:")
        print_row("Study", "Rows", "Time", "Its map", "Page", header=True)
        for study, given, options in (
            (studies.link_speeds, [matched], {}),
            (studies.reliability, [matched], {}),
            (studies.bottlenecks, [matched], {}),
            (studies.rain_effect, [matched, rain], {}),
            (studies.junction_delays, [matched], {}),
            (studies.od_table, [matched, zones], {}),
            (studies.link_loads, [planner, od], {}),
            (studies.closure_impact, [planner, od], {"closed": busiest}),
        ):
            start = time.process_time()
            result = study(*given, **options)
            found = time.process_time()
            result.explore().save(page)
            times = spelt(found - start), spelt(time.process_time() - found)
            print_row(
                f"`{study.__name__}`",
                f"{len(result):,}",
                *times,
                f"{page.stat().st_size / 1e6:.1f} MB",
            )
