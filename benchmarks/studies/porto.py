"""On Porto: critical links, and learned speeds loaded into OSRM."""

import shutil
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks import peers
from benchmarks.routing.inputs import porto_model, random_pairs
from benchmarks.routing.timing import print_row, spelt
from geoengine.studies.zones import ENDS

DEPART = "2013-07-01 08:30"


def learned_planner(data: Path) -> ge.Planner:
    """Return a planner learned from the taxi traces."""
    network = ge.Network.from_osm(data / "osm" / "porto.osm.pbf")
    return ge.Planner(network, ge.TravelTimeModel.load(porto_model(network, data), network))


def report_critical(planner: ge.Planner) -> None:
    """Close each of the 500 busiest links against 10,000 pairs, and check some one by one."""
    ends = random_pairs(planner.network, 10_000).lonlat.reshape(-1, 4)
    od = pd.DataFrame(ends, columns=ENDS).assign(trips=1)
    ge.studies.critical_links(planner, od.head(9), top=1)  # load the compiled code
    start = time.process_time()
    found = ge.studies.critical_links(planner, od, top=500, threads=1)
    taken_s, misses = time.process_time() - start, []
    for row in found.iloc[::50].itertuples():
        totals = ge.studies.closure_impact(planner, od, closed=[row.link_id]).about.totals
        closed = planner.with_scenario(closed=[row.link_id])
        before, after = (each.pairs(od) for each in (planner, closed))
        stays = [
            (a.snapped_lonlat == b.snapped_lonlat).all(axis=1)
            for a, b in ((before.origins, after.origins), (before.destinations, after.destinations))
        ]
        every_h = np.nansum((after.durations_s - before.durations_s)[stays[0] & stays[1]]) / 3600
        misses += [
            totals["extra vehicle-hours"] - row.extra_vehicle_h,
            every_h - row.extra_vehicle_h,
        ]
    print(
        f"\nThe 500 busiest links against 10,000 pairs take {spelt(taken_s)} on one thread. For 10 "
        "of them, closure_impact, and routing every pair again, differ by at most "
        f"{np.abs(misses).max():.2g} vehicle-hours."
    )


def report_osrm(planner: ge.Planner, data: Path) -> None:
    """Route in OSRM before and after it loads our speeds, and stop if it does not use them."""
    pairs = random_pairs(planner.network, 500).lonlat
    prepared = Path(peers.osrm(data / "osm" / "porto.osm.pbf", "MLD").path)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "speeds.csv")
        count = ge.studies.write_osrm_speeds(planner, file, depart=DEPART)
        written = {(a, b): kph for a, b, kph in np.loadtxt(file, np.int64, delimiter=",").tolist()}
        copy = shutil.copytree(prepared.parent, Path(folder, "osrm")) / prepared.name
        before = rival("osrm_routes", osrm=str(copy), pairs=pairs.tolist())
        peers.osrm_tool("customize", copy, "--segment-speed-file", file)
        after = rival("osrm_routes", osrm=str(copy), pairs=pairs.tolist())

    ours_s = planner.pairs(pairs[:, 0], pairs[:, 1], depart=DEPART).durations_s
    print(f"\nOSRM on {len(pairs)} routes, before and after it loads {count:,} rows of speeds:")
    print_row(
        "",
        "Distance on our rows",
        "Distance at our speed",
        "Median gap from our duration",
        header=True,
    )
    for name, routes in (("Before", before), ("After", after)):
        loaded, agreeing = _use_of(written, routes)
        theirs_s = np.array([route[0] if route else np.nan for route in routes])
        gap = np.nanmedian(np.abs(theirs_s / ours_s - 1))
        print_row(name, f"{loaded:.2%}", f"{agreeing:.2%}", f"{gap:.1%}")
    if agreeing < 0.95:
        raise SystemExit("OSRM does not drive at the speeds in the file")


def _use_of(written: dict[tuple[int, int], int], routes: list[Any]) -> tuple[float, float]:
    """Return the shares of distance that OSRM credits to a file, and drives at the file's speed."""
    rows = []
    for _, nodes, *columns in filter(None, routes):
        speeds = [written.get((int(a), int(b)), np.nan) for a, b in pairwise(nodes)]
        rows += list(zip(speeds, *columns, strict=False))[1:-1]  # the ends are driven in part
    kph, metres, seconds, source = np.array(rows).T
    agrees = np.abs(3.6 * metres / kph - seconds) <= 0.1 + 0.01 * seconds  # it keeps tenths
    return np.average(source > 0, weights=metres), np.average(agrees, weights=metres)


def rival(job: str, **given: Any) -> Any:
    """Run a job of rivals.py in the peers' environment."""
    return peers.run(Path(__file__).with_name("rivals.py"), {"job": job} | given)
