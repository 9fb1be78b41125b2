"""Fixes per second beside fastmm, start-up, threads, and one short trace beside OSRM."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.matching import accuracy, rivals, tracks
from benchmarks.matching.tracks import Track
from geoengine.network.network import Network

_FIRST_TRACE = """
import sys, time, pandas, geoengine as ge
matched = ge.match(ge.Network.load(sys.argv[1]), pandas.read_parquet(sys.argv[2]))
matched.points, matched.links, matched.paths
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time(), int(peak.split()[1]) / 1024)
"""


def speed(data: Path) -> Iterator[str]:
    """Time both sides on Porto. Ours runs from the caller's frame to all three tables."""
    extract = data / "osm" / "porto.osm.pbf"
    network = Network.from_osm(extract)
    drives = tracks.simulate_drives(network, 200, length_km=(2, 8), seed=accuracy.TEST_SEED)
    cases = {
        (f"Simulated, {step_s} s", step_s): tracks.observe(
            network, drives, step_s, 10, drifting=False, seed=step_s
        )
        for step_s in (1, 12, 60)
    }
    cases["Real taxis, 15 s", 15] = taxis = real_taxis(data)
    runs = [rivals.Run(case, rivals.settings("fastmm", key[1])[:1]) for key, case in cases.items()]
    rivals.run("fastmm", extract, network, [rivals.Run(taxis[:1], runs[0].settings)])  # its table
    fastmm = rivals.run("fastmm", extract, network, runs, timing=True)

    yield "| Fixes per second | geoengine | fastmm | Ratio | Ratio, reading its lines too |"
    yield "|---|---|---|---|---|"
    for ((label, _), case), (theirs,) in zip(cases.items(), fastmm["runs"], strict=True):
        frame = tracks.as_frame(case)
        ours_s, peer_s = _best_s(network, frame), theirs["seconds"]
        rates = f"{len(frame) / ours_s:,.0f} | {len(frame) / peer_s:,.0f}"
        ratios = f"{peer_s / ours_s:.1f} | {(peer_s + theirs['reading_s']) / ours_s:.1f}"
        yield f"| {label} | {rates} | {ratios} |"

    long = [case for case in cases["Simulated, 12 s", 12] if len(case.seconds) >= 50][:20]
    short = [Track(one.seconds[:50], one.lonlat[:50], []) for one in long]
    run = rivals.Run(short, rivals.settings("osrm", 12)[:1])
    osrm_s = rivals.run("osrm", extract, network, [run], timing=True)["runs"][0][0]["seconds"]
    ours_s = sum(_best_s(network, tracks.as_frame([one])) for one in short)
    start_s, peak_mb = _start_up(network, tracks.as_frame(short[:1]))
    yield ""
    yield "| | geoengine | Peer | Ratio |"
    yield "|---|---|---|---|"
    for label, ours, peer in [
        ("Start-up to the first trace, s (fastmm, table on disk)", start_s, fastmm["start_s"]),
        ("Its peak memory, MB (fastmm)", peak_mb, fastmm["peak_mb"]),
        ("One trace of 50 fixes, ms (OSRM)", 1e3 * ours_s / len(short), 1e3 * osrm_s / len(short)),
    ]:
        yield f"| {label} | {ours:,.1f} | {peer:,.1f} | {peer / ours:.1f} |"

    many = tracks.as_frame(taxis * 8)
    one, two = (_best_s(network, many, threads=n, clock=time.perf_counter) for n in (1, 2))
    yield ""
    yield f"Two threads match {len(many):,} real fixes {one / two:.2f} times as fast as one."


def real_taxis(data: Path) -> list[Track]:
    """Return the real Porto trips that have two fixes or more."""
    fixes = ge.read_traces(data / "gps" / "porto_taxi.csv").dropna(subset="lon")
    return [
        Track(15.0 * np.arange(len(trip)), trip[["lon", "lat"]].to_numpy(), [])
        for _, trip in fixes.groupby("trip_id", sort=False)
        if len(trip) > 1
    ]


def _best_s(
    network: Network,
    frame: pd.DataFrame,
    *,
    threads: int = 1,
    clock: Callable[[], float] = time.process_time,
) -> float:
    """Return the best of three runs after a first, as the peers get."""
    seconds = []
    for _ in range(4):
        start = clock()
        matched = ge.match(network, frame, threads=threads)
        _ = matched.points, matched.links, matched.paths
        seconds.append(clock() - start)
    return min(seconds[1:])


def _start_up(network: Network, frame: pd.DataFrame) -> tuple[float, float]:
    """Return the CPU seconds and megabytes of a new process, imports included."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "city.net"), Path(folder, "trace.parquet")
        network.save(files[0])
        frame.to_parquet(files[1])
        command = [sys.executable, "-c", _FIRST_TRACE, *map(str, files)]
        return min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(3))
