"""Whole fleets through the command, and live feeds against the batch result."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import geoengine as ge
from benchmarks.matching import speed, tracks
from geoengine.network.network import Network

_COMMAND = """
import sys
from geoengine.cli.main import main
main(sys.argv[1:])
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""
_COPIES_A_DAY = 25


def fleet(data: Path, millions: float) -> Iterator[str]:
    """Match copies of the real Porto taxis: a file for each day, in order of time."""
    network = Network.from_osm(data / "osm" / "porto.osm.pbf")
    real = ge.read_traces(data / "gps" / "porto_taxi.csv")
    real = real[["vehicle_id", "trip_id", "time", "lon", "lat"]]
    copies = [real.assign(vehicle_id=real["vehicle_id"] + f"-{n}") for n in range(_COPIES_A_DAY)]
    day = pd.concat(copies).sort_values("time", kind="stable")
    n_days = round(millions * 1e6 / len(day))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "gps").mkdir()
        network.save(folder / "city.net")
        for number in range(n_days):
            later = day.assign(time=day["time"] + pd.Timedelta(days=number))
            later.to_parquet(folder / "gps" / f"{number:03d}.parquet", index=False)
        start = time.perf_counter()
        command = [sys.executable, "-c", _COMMAND, "match", "city.net", "gps", "-o", "matched"]
        peak_kb = int(subprocess.check_output(command, cwd=folder).split()[-1])
        seconds = time.perf_counter() - start
    yield f"{n_days * len(day):,} fixes: {seconds:.0f} s, peak memory {peak_kb / 1e6:.2f} GB."


def stream(data: Path) -> Iterator[str]:
    """Push fixes in order of time, and compare the links with those of the batch."""
    porto = Network.from_osm(data / "osm" / "porto.osm.pbf")
    drives = tracks.simulate_drives(porto, 200, length_km=(2, 8), seed=2)
    feeds = {"Real Porto taxis, 15 s": tracks.as_frame(speed.real_taxis(data))}
    for step_s in (1, 12, 60):
        case = tracks.observe(porto, drives, step_s, 10, drifting=True, seed=step_s)
        feeds[f"Simulated, {step_s} s"] = tracks.as_frame(case)

    yield "| Feed, pushed every 15 s | Length that agrees with the batch | Fixes per second |"
    yield "|---|---|---|"
    for label, fixes in feeds.items():
        batch, matcher = ge.match(porto, fixes).links, ge.StreamMatcher(porto)
        pushes = [rows for _, rows in fixes.groupby(fixes["time"].dt.floor("15s"))]
        start = time.process_time()
        given = [*map(matcher.push, pushes), matcher.flush()]
        rate = len(fixes) / (time.process_time() - start)
        live = pd.concat([links for links in given if len(links)])
        metres = pd.concat([_metres(porto, batch), _metres(porto, live)], axis=1).fillna(0)
        agreed = metres.min(axis=1).sum() / metres.sum().max()
        yield f"| {label} | {agreed:.2%} | {rate:,.0f} |"


def _metres(network: Network, links: pd.DataFrame) -> pd.Series:
    driven_m = links["share"] * network.graph.links.length_m[links["link_id"]]
    return driven_m.groupby(
        [links[key].to_numpy() for key in ("vehicle_id", "link_id", "wrong_way")]
    ).sum()
