"""Node-crossing times against the truth, beside interpolation by distance on the same path."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.matching import tracks
from benchmarks.matching.tracks import Track
from geoengine.matching.matched import Matched

ROOT = Path(__file__).parents[2]
HELD_OUT_FROM = "2024-08-28"  # the sample's earlier days were used for tuning
_SAME_CROSSING = pd.Timedelta(seconds=120)


def crossings(data: Path) -> Iterator[str]:
    """Score the real tracks, and the held-out days of the simulated sample."""
    errors: dict[tuple[str, bool], list[pd.DataFrame]] = {}
    for number, one in enumerate(tracks.real_tracks(data / "gps" / "kubicka.zip")):
        network = one.network()
        full = crossing_times(ge.match(network, tracks.as_frame([one.track])))
        truth = full[full["fix_gap_s"] <= 2][["vehicle_id", "node", "time"]]
        for step_s in (12, 30):
            fixes = thinned_with_speeds(one.track, step_s)
            for speeds in (False, True):
                matched = ge.match(network, fixes if speeds else fixes.drop(columns="speed_kph"))
                found = compared(matched, truth, "vehicle_id")
                for part in ["All 50", "Other 25"][: 1 + number % 2]:
                    errors.setdefault((f"{part} real tracks, {step_s} s", speeds), []).append(found)

    network, fixes, truth = sample()
    fixes = fixes[fixes["time"] >= HELD_OUT_FROM]
    for speeds in (False, True):
        matched = ge.match(network, fixes if speeds else fixes.drop(columns="speed_kph"))
        errors["Simulated sample, 12 s", speeds] = [compared(matched, truth, "trip_id")]

    yield "| Crossing times, MAE | Speeds | Crossings | geoengine | By distance | Less |"
    yield "|---|---|---|---|---|---|"
    for (label, speeds), frames in errors.items():
        found = pd.concat(frames)
        ours, plain = found["error_s"].abs().mean(), found["plain_error_s"].abs().mean()
        cells = f"{len(found):,} | {ours:.2f} s | {plain:.2f} s | {1 - ours / plain:.0%}"
        yield f"| {label} | {'reported' if speeds else 'none'} | {cells} |"


def sample() -> tuple[ge.Network, pd.DataFrame, pd.DataFrame]:
    """Return the sample's network, the fixes of the trips with a truth, and their crossings."""
    truth = pd.read_parquet(ROOT / "sample_data" / "truth" / "routes.parquet").dropna()
    fixes = pd.read_parquet(ROOT / "sample_data" / "gps.parquet")
    return (
        ge.Network.from_osm(ROOT / "networks" / "helsinki.osm.pbf"),
        fixes[fixes["trip_id"].isin(truth["trip_id"])],
        truth.rename(columns={"osm_node_id": "node"}),
    )


def thinned_with_speeds(track: Track, step_s: int) -> pd.DataFrame:
    """Thin a track. It has no speeds, so each fix reports that between its 1 s neighbours."""
    metres = track.lonlat * 111_200 * [np.cos(np.radians(track.lonlat[0, 1])), 1]
    speed_kph = 3.6 * np.hypot(*np.gradient(metres, axis=0).T) / np.gradient(track.seconds)
    thin = tracks.thinned(track, step_s)
    return tracks.as_frame([thin]).assign(
        speed_kph=np.interp(thin.seconds, track.seconds, speed_kph)
    )


def crossing_times(matched: Matched) -> pd.DataFrame:
    """Return each node crossed: at our `time`, and at `plain_s` by interpolating distance."""
    graph, links = matched.network.graph, matched.links.copy()
    link = links["link_id"].to_numpy()
    links["node"] = graph.nodes.label[
        np.where(links["wrong_way"], graph.links.tail[link], graph.links.head[link])
    ]
    links["end_m"] = (links["share"] * graph.links.length_m[link]).cumsum()
    links["time"] = links["exit_time"]

    points = matched.points.query("match_status == 'matched'").astype(
        {"path_id": int, "link_id": int}
    )
    passes = links[["path_id", "link_id", "enter_time", "end_m", "share", "wrong_way"]]
    passes = passes.assign(is_last=links["path_id"].diff(-1) != 0).sort_values("enter_time")
    points = pd.merge_asof(
        points.sort_values("time"),
        passes,
        left_on="time",
        right_on="enter_time",
        by=["path_id", "link_id"],
    ).dropna(subset="end_m")
    length_m = graph.links.length_m[points["link_id"]]
    driven_m = np.where(points["wrong_way"], length_m - points["offset_m"], points["offset_m"])
    points["along_m"] = (
        points["end_m"] + driven_m - length_m * np.where(points["is_last"], points["share"], 1)
    )

    links = links[links["path_id"].diff(-1) == 0]
    by_path = dict(list(points.groupby("path_id")))
    for path_id, rows in links.groupby("path_id"):
        own = by_path[path_id]
        along_m = np.maximum.accumulate(own["along_m"])
        links.loc[rows.index, "plain_s"] = np.interp(rows["end_m"], along_m, _seconds(own["time"]))
    return links


def compared(matched: Matched, truth: pd.DataFrame, trip: str) -> pd.DataFrame:
    """Return the crossings that the truth has too, with the errors of both estimates."""
    found = crossing_times(matched)
    if len(found) == 0:
        return found
    truth = truth.assign(
        time=truth["time"].astype(found["time"].dtype), true_s=_seconds(truth["time"])
    )
    found = pd.merge_asof(
        found.sort_values("time"),
        truth.sort_values("time"),
        on="time",
        by=[trip, "node"],
        direction="nearest",
        tolerance=_SAME_CROSSING,
    ).dropna(subset="true_s")
    return found.assign(
        error_s=_seconds(found["time"]) - found["true_s"],
        plain_error_s=found["plain_s"] - found["true_s"],
    )


def _seconds(times: pd.Series) -> pd.Series:
    return times.dt.as_unit("us").astype("int64") / 1e6
