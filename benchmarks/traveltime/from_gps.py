"""From raw GPS: the simulated sample and the Chicago shuttles, against the paper's rivals."""

import zipfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import geoengine as ge
from benchmarks.traveltime.rivals import Rivals
from benchmarks.traveltime.tables import show, show_scores, timed
from geoengine.conditions.rain import Rain
from geoengine.learning.metrics import error_scores
from geoengine.traveltime.evaluation import Prediction, ranged, score_table, split_evidence
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.paths import Paths
from geoengine.traveltime.recent import BIN_S, Log, recent_at
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.sources import gather

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "sample_data"

_MOST_TESTED = 6000


class Trained(NamedTuple):
    """A model, the rain that it is told of, and what it may learn of the roads as time passes."""

    model: ge.TravelTimeModel
    rain: Rain | None
    log: Log
    cpu_s: float


def sample_match() -> tuple[ge.Network, ge.Matched, pd.DataFrame]:
    """Return the sample's network, matched traces and rain."""
    network = ge.Network.from_osm(ROOT / "networks" / "helsinki.osm.pbf")
    matched = ge.match(network, ge.read_traces(SAMPLE / "gps.parquet"))
    return network, matched, ge.read_rain(SAMPLE / "rain.csv")


def sample(validation: bool) -> None:
    """Score the last three of the ten simulated days, or the two before them."""
    network, matched, rain = sample_match()
    _compare(network, matched, rain, ("2024-08-28", "2024-08-30"), validation)


def chicago(data: Path, validation: bool) -> None:
    """Score the shuttles' last week of April 2011, or the week before it."""
    matched = chicago_match(data)
    _compare(matched.network, matched, None, ("2011-04-17", "2011-04-24"), validation)


def chicago_match(data: Path) -> ge.Matched:
    """Return the shuttles' tracks, matched on their own map."""
    with zipfile.ZipFile(data / "gps" / "chicago_map.zip") as files:
        xy = pd.read_csv(files.open("chicago_vertices_osm.txt"), header=None, index_col=0)
        edges = pd.read_csv(files.open("chicago_edges_osm.txt"), header=None)[[1, 2]].to_numpy()
    u, v = np.unique(np.vstack([edges, edges[:, ::-1]]), axis=0).T
    lines = shapely.linestrings(np.stack([xy.loc[u], xy.loc[v]], axis=1))
    network = ge.Network.from_lines(gpd.GeoDataFrame({"u": u, "v": v}, geometry=lines, crs=32616))
    with zipfile.ZipFile(data / "gps" / "chicago_tracks.zip") as files:
        tracks = {
            name: pd.read_csv(files.open(name), sep=" ", names=["lon", "lat", "time"])
            for name in files.namelist()
            if name.startswith("chicago/trips/trip_")
        }
    traces = pd.concat(tracks, names=["vehicle_id"]).reset_index(level=0).reset_index(drop=True)
    traces["time"] = pd.to_datetime(traces["time"], unit="s", utc=True)
    return ge.match(network, ge.read_traces(traces, crs=32616))


def _compare(
    network: ge.Network,
    matched: ge.Matched,
    table: pd.DataFrame | None,
    cuts: tuple[str, str],
    validation: bool,
) -> None:
    roads, rain = RoadTables.of(network), Rain.of(table, network)
    cuts_s = [pd.Timestamp(cut, tz=network.timezone).timestamp() for cut in cuts]
    every = gather(matched, roads).evidence
    if validation:
        every, _ = split_evidence(every, cuts_s[1], network.timezone)
    train, test = split_evidence(every, cuts_s[not validation], network.timezone)
    test = test.take(np.arange(0, len(test), len(test) // _MOST_TESTED + 1))
    print(f"{len(train):,} trips train; {len(test):,} from {cuts[not validation]} on are tested.\n")

    ours = {"Sub-path LSTM": _train(network, train, every, None if table is None else rain)}
    if table is not None:
        ours["Sub-path LSTM without rain"] = _train(network, train, every, None)
    rivals, paths = Rivals(roads, train, every, rain), test.paths
    predictions = {
        name: Prediction(estimate_s, rivals.training_s[name])
        for name, estimate_s in rivals.predict(paths, paths.depart_s).items()
    }
    planned = ours["Sub-path LSTM"].model.etas(paths, rain=rain)
    predictions["Link model (`duration_s`)"] = Prediction(planned.duration_s)
    for name, (model, told, log, cpu_s) in ours.items():
        predictions[f"{name}, planned"] = ranged(model.etas(paths, rain=told), cpu_s)
        predictions[f"{name}, live"] = ranged(model.etas(paths, rain=told, live=log), cpu_s)
    truth_s = test.duration_s
    show_scores(score_table(truth_s, predictions, {"all": np.ones(len(test), bool)}))
    short = planned.duration_s < np.median(planned.duration_s)
    one = {"Planned": predictions["Sub-path LSTM, planned"]}
    show_scores(score_table(truth_s, one, {"short half": short, "long half": ~short}))
    print(
        f"Sum of `duration_s` over the true sum: {planned.duration_s.sum() / truth_s.sum():.3f}\n"
    )
    if table is not None:
        _wet_bias(truth_s, predictions, planned.rain_mm_h >= 0.1)
        _fixed_route(network, ours, rivals, (cuts_s[not validation], every.paths.depart_s[-1]))


def _train(network: ge.Network, train: Evidence, every: Evidence, rain: Rain | None) -> Trained:
    fit = timed(lambda: ge.TravelTimeModel.fit(network, train, rain=rain))
    print(f"Training {'with' if rain else 'without'} rain took {fit}.\n")
    return Trained(fit.result, rain, fit.result.log(every, rain=rain), fit.cpu_s)


def _wet_bias(truth_s: np.ndarray, predictions: dict[str, Prediction], wet: np.ndarray) -> None:
    rows = []
    for mode in ("planned", "live"):
        blind, told = (
            error_scores(truth_s[wet], predictions[f"Sub-path LSTM{kind}, {mode}"].p50_s[wet])[
                "bias"
            ]
            for kind in (" without rain", "")
        )
        rows.append([mode, f"{blind:+.1%}", f"{told:+.1%}", f"{1 - abs(told / blind):.0%}"])
    show([f"Median bias of {wet.sum():,} wet trips", "Without rain", "With rain", "Removed"], rows)


def _fixed_route(
    network: ge.Network, ours: dict[str, Trained], rivals: Rivals, period_s: tuple[float, float]
) -> None:
    """Predict the corridor's true mean time in each 5-minute bin, from before the bin starts."""
    links, passes = _corridor(network)
    passes = passes[passes["start_s"].between(*period_s)]
    by_bin = passes.groupby(passes["start_s"] // BIN_S * BIN_S)["took_s"]
    mean_s, now_s = by_bin.mean().to_numpy(), by_bin.mean().index.to_numpy(float)
    every = np.tile(links, len(now_s))
    first = np.arange(len(now_s) + 1) * len(links)
    predictions = rivals.predict(Paths(first, every, np.ones(len(every)), now_s + BIN_S / 2), now_s)
    for name, (model, rain, log, _) in ours.items():
        etas = [model.eta(links, s + BIN_S / 2, rain=rain, live=recent_at(log, s)) for s in now_s]
        predictions[name] = np.array([eta.p50_s for eta in etas])

    rows = []
    for name, estimate_s in predictions.items():
        scores, (low, high) = (
            error_scores(mean_s, estimate_s),
            np.quantile(estimate_s - mean_s, [0.025, 0.975]),
        )
        rows.append(
            [name, f"{scores['within_10']:.1%}", f"{scores['rmse']:.1f}", f"{high - low:.0f}"]
        )
    # Knowing a bin's expected time exactly still leaves the luck of its few vehicles.
    size = by_bin.transform("size")
    luck = ((passes["took_s"] / by_bin.transform("mean") - 1) * np.sqrt(size / (size - 1)))[
        size > 1
    ]
    generator = np.random.default_rng(0)
    drawn = np.array([generator.choice(luck, (200, n)).mean(1) for n in by_bin.size()])
    rows.append(
        [
            "What the noise between vehicles allows",
            f"{(abs(drawn / (1 + drawn)) <= 0.1).mean():.1%}",
            "",
            "",
        ]
    )
    title = f"Fixed route: {len(now_s)} bins of {by_bin.size().mean():.1f} vehicles"
    show([title, "Within 10%", "RMSE s", "Width of the 95% error interval s"], rows)


def _corridor(network: ge.Network) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the links of the sample's corridor, and each true pass of it."""
    nodes = pd.read_csv(SAMPLE / "truth" / "corridor.csv")["osm_node_id"]
    nodes = nodes[nodes.isin(network.nodes.index)].to_numpy()
    by_ends = network.links.sort_values("length_m").groupby(["u", "v"])["link_id"].first()
    links = by_ends.loc[list(pairwise(nodes))].to_numpy(np.int32)
    passes = pd.read_parquet(SAMPLE / "truth" / "corridor_passes.parquet")
    start_s, end_s = (
        (passes[name] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        for name in ("enter_time", "exit_time")
    )
    return links, pd.DataFrame({"start_s": start_s, "took_s": end_s - start_s})
