"""Route mismatch beside the peers, and the calibration of confidence."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

import geoengine as ge
from benchmarks import peers
from benchmarks.matching import rivals, tracks
from benchmarks.matching.mismatch import Lines, Scorer
from benchmarks.matching.tracks import Track
from geoengine.jit import Floats
from geoengine.network.network import Network

REAL_STEPS_S = (1, 12, 60)
CASES = list(product((1, 12, 60, 180, 300), (5, 10, 30), (False, True)))  # step, noise, drifting
TEST_SEED = 2


def real(data: Path) -> Iterator[str]:
    """Score the real tracks. Our constants were tuned on every second one, from the first."""
    scores: dict[str, list[Any]] = {"geoengine": [], "osrm": [], "valhalla": []}
    for one in tracks.real_tracks(data / "gps" / "kubicka.zip"):
        network = one.network()
        scorer, cases = Scorer(network), [[tracks.thinned(one.track, s)] for s in REAL_STEPS_S]
        scores["geoengine"].append(
            [[_score(scorer, case, our_lines(network, case))] for case in cases]
        )
        with tempfile.TemporaryDirectory() as folder:
            extract = Path(folder) / f"track{one.name}.osm.pbf"
            for engine in ("osrm", "valhalla"):
                options = [rivals.settings(engine, step_s) for step_s in REAL_STEPS_S]
                runs = [rivals.Run(*pair) for pair in zip(cases, options, strict=True)]
                scores[engine].append(_peer(engine, extract, network, runs, scorer, one.write_osm))

    yield "| Real tracks | Step | geoengine | OSRM | Valhalla | Less than the best peer |"
    yield "|---|---|---|---|---|---|"
    for label, part in [("Other 25", slice(1, None, 2)), ("All 50", slice(None))]:
        totals = [np.sum(score[part], axis=0) for score in scores.values()]
        for case, step_s in enumerate(REAL_STEPS_S):
            yield _row([label, f"{step_s} s"], [_best(total[case]) for total in totals])


def simulated(data: Path) -> Iterator[str]:
    """Score simulated trips on Porto, and the confidence of their points."""
    extract = data / "osm" / "porto.osm.pbf"
    network = Network.from_osm(extract)
    scorer, cases = Scorer(network), simulated_cases(network, TEST_SEED)
    scores = [[[_score(scorer, case, our_lines(network, case))] for case in cases]]
    for engine in ("osrm", "valhalla", "fastmm"):
        runs = [
            rivals.Run(case, rivals.settings(engine, step_s, noise_m))
            for case, (step_s, noise_m, _) in zip(cases, CASES, strict=True)
        ]
        scores.append(_peer(engine, extract, network, runs, scorer))

    yield "| Simulated | Noise | geoengine | OSRM | Valhalla | fastmm | Less than the best peer |"
    yield "|---|---|---|---|---|---|---|"
    for case, (step_s, noise_m, drifting) in enumerate(CASES):
        noise = f"{noise_m} m, {'drifting' if drifting else 'independent'}"
        yield _row([f"{step_s} s", noise], [_best(score[case]) for score in scores])
    yield ""
    yield from _calibration(network, cases)


def vehicles(data: Path) -> Iterator[str]:
    """Score simulated taxis that use bus lanes, rides and walks, with 5 m of drifting noise."""
    milan = Network.from_osm(data / "osm" / "milan.osm.pbf")
    lane_m = milan.graph.links.length_m * (milan.access("taxi").is_open & ~milan.access().is_open)
    taxis = tracks.simulate_drives(milan, 1000, length_km=(2, 6), seed=TEST_SEED, vehicle="taxi")
    trips = {
        "Taxis that use bus lanes, Milan": (
            milan,
            [t for t in taxis if lane_m[t.links].sum() > 100],
        )
    }
    for label, kind, length_km in [("Rides", "bike", (1, 4)), ("Walks", "walk", (0.5, 2))]:
        network = Network.from_osm(data / "osm" / "monaco.osm.pbf", network_type=kind)
        drives = tracks.simulate_drives(network, 50, length_km=length_km, seed=TEST_SEED)
        trips[f"{label}, Monaco"] = network, drives

    yield "| Simulated | Trips | 1 s | 15 s | 60 s |"
    yield "|---|---|---|---|---|"
    for label, (network, drives) in trips.items():
        scorer, cells = Scorer(network), []
        for step_s in (1, 15, 60):
            case = tracks.observe(network, drives, step_s, 5, drifting=True, seed=step_s)
            cells.append(f"{_best([_score(scorer, case, our_lines(network, case))]):.1%}")
        yield f"| {label} | {len(drives)} | {' | '.join(cells)} |"


def simulated_cases(network: Network, seed: int) -> list[list[Track]]:
    """Return the tracks of each case: 200 trips of 2-8 km, 50 at 1 s, of 6-20 km from 180 s."""
    short = tracks.simulate_drives(network, 200, length_km=(2, 8), seed=seed)
    long = tracks.simulate_drives(network, 200, length_km=(6, 20), seed=seed)
    drives = {1: short[:50], 12: short, 60: short, 180: long, 300: long}
    return [
        tracks.observe(
            network, drives[step_s], step_s, noise_m, drifting=drifting, seed=seed + case
        )
        for case, (step_s, noise_m, drifting) in enumerate(CASES)
    ]


def our_lines(network: Network, case: list[Track]) -> list[Lines]:
    """Match with default options."""
    paths = ge.match(network, tracks.as_frame(case)).paths
    found: list[Lines] = [[] for _ in case]
    for vehicle, line in zip(paths["vehicle_id"], paths.geometry, strict=True):
        found[vehicle].append(shapely.get_coordinates(line))
    return found


def _calibration(network: Network, cases: list[list[Track]]) -> Iterator[str]:
    frames = []
    for case, (step_s, _, _) in zip(cases, CASES, strict=True):
        points = ge.match(network, tracks.as_frame(case)).points
        right = points["link_id"] == np.concatenate([track.true_link for track in case])
        frames.append(points[["confidence"]].assign(right=right, step_s=step_s).dropna())
    points = pd.concat(frames)
    bands = pd.cut(points["confidence"], [0, 0.5, 0.7, 0.85, 0.95, 1], include_lowest=True)
    yield "| Confidence / share right | 0-0.5 | 0.5-0.7 | 0.7-0.85 | 0.85-0.95 | 0.95-1 |"
    yield "|---|---|---|---|---|---|"
    for step_s, rows in points.groupby([points["step_s"], bands]).mean().groupby(level=0):
        cells = [f"{row.confidence:.2f} / {row.right:.2f}" for row in rows.itertuples()]
        yield f"| {step_s} s | {' | '.join(cells)} |"


def _score(scorer: Scorer, case: list[Track], found: list[Lines]) -> list[float]:
    pairs = zip(case, found, strict=True)
    return np.sum([scorer.wrong_m(track.truth, lines) for track, lines in pairs], axis=0).tolist()


def _peer(
    engine: str,
    extract: Path,
    network: Network,
    runs: list[rivals.Run],
    scorer: Scorer,
    write_extract: Callable[[Path], None] | None = None,
) -> Any:
    """Return wrong and true metres by run and setting. The same job is not run twice."""
    digest = hashlib.sha256(repr([peers.PACKAGES, engine, [one.settings for one in runs]]).encode())
    for track in (track for one in runs for track in one.tracks):
        digest.update(track.lonlat.round(7).tobytes())
    record = peers.HOME / "data" / "mismatch" / f"{digest.hexdigest()[:16]}.json"
    if not record.exists():
        if write_extract and not extract.exists():
            write_extract(extract)
        report = rivals.run(engine, extract, network, runs)
        scores = [
            [_score(scorer, one.tracks, result["lines"]) for result in results]
            for one, results in zip(runs, report["runs"], strict=True)
        ]
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(scores))
    return json.loads(record.read_text())


def _best(by_setting: Floats) -> float:
    """Give an engine its best setting on the very tracks that are scored."""
    return min(wrong / true for wrong, true in by_setting)


def _row(labels: list[str], shares: list[float]) -> str:
    cells = [
        *labels,
        *(f"{share:.2%}" for share in shares),
        f"{1 - shares[0] / min(shares[1:]):.0%}",
    ]
    return f"| {' | '.join(cells)} |"
