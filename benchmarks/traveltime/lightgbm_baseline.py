"""The baselines for real trips: LightGBM on their ends, or on their paths with a ridge estimate."""

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge

import geoengine as ge
from geoengine.learning.splits import split_by_time

_ALPHAS = (3, 10, 30, 100)
_FOLDS = 5


def ridge_and_lightgbm(
    network: ge.Network, train: pd.DataFrame, test: pd.DataFrame, mm_h: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return both baselines' estimates of `test`. `mm_h` is the rain on both tables, end to end.

    The ridge penalty and the number of trees are chosen on the last fifth of `train`. LightGBM
    learns from out-of-fold ridge estimates, and predicts the log of the ratio to them.
    """
    links, trips = network.graph.links, pd.concat([train, test], ignore_index=True)
    sizes = trips["links"].map(len).to_numpy()
    ids, first = np.concatenate(trips["links"].to_numpy()), np.append(0, np.cumsum(sizes))
    passes = sparse.csr_array((np.ones(len(ids)), ids, first), (len(trips), len(links.tail)))
    class_m = passes @ (
        np.eye(links.road_class.max() + 1)[links.road_class] * links.length_m[:, None]
    )
    clock = trips["depart"].dt
    hour, truth_s = clock.hour.to_numpy(), train["duration_s"].to_numpy(float)
    # Each link's own seconds are a shrunken offset from its class's pace.
    terms = sparse.hstack([passes, class_m / 20, sizes[:, None]], format="csr")

    def ridge(rows: np.ndarray, alpha: float) -> np.ndarray:
        pace = np.ones(24)
        for _ in range(2):
            model = Ridge(alpha).fit(terms[rows], truth_s[rows] / pace[hour[rows]])
            base_s = model.predict(terms).clip(30)
            sums = (np.bincount(hour[rows], each[rows], 24) + 1000 for each in (truth_s, base_s))
            pace = np.divide(*sums)
        return base_s * pace[hour]

    known = np.arange(len(train))
    earlier, later = split_by_time(train["depart"].astype("int64").to_numpy(), (0.8, 0.2))
    alpha = min(_ALPHAS, key=lambda a: np.abs(ridge(earlier, a)[later] - truth_s[later]).mean())
    ridge_s = ridge(known, alpha)
    for fold in range(_FOLDS):
        held = known[fold::_FOLDS]
        ridge_s[held] = ridge(np.setdiff1d(known, held), alpha)[held]

    nodes = network.graph.nodes
    start, end = links.tail[ids[first[:-1]]], links.head[ids[first[1:] - 1]]
    ends = np.column_stack([nodes.lon[start], nodes.lat[start], nodes.lon[end], nodes.lat[end]])
    length_m = class_m.sum(1)
    straight = np.hypot(*(ends[:, :2] - ends[:, 2:]).T)
    features = np.column_stack(
        [
            *(ridge_s, length_m, ridge_s / length_m, sizes, passes @ links.cost_s),
            *(straight, straight / length_m, ends, class_m / length_m[:, None]),
            *(hour + clock.minute / 60, clock.dayofweek, mm_h),
        ]
    )
    unseen = slice(len(train), None)
    return ridge_s[unseen], _boosted(features, ridge_s, truth_s, earlier, later)


def lightgbm_from_ends(train: pd.DataFrame, test: pd.DataFrame) -> list[pd.Series]:
    """Return four set-ups' estimates: of the time or its ratio to the tagged, dated or not."""
    trips = pd.concat([train, test])
    east = (trips["destination_lon"] - trips["origin_lon"]) * np.cos(
        np.radians(trips["origin_lat"])
    )
    north, clock = trips["destination_lat"] - trips["origin_lat"], trips["depart"].dt
    given = trips.filter(regex="^(origin|destination)_l|^(fastest|shortest)_|^mm_h$")
    derived = [
        np.hypot(east, north),
        np.arctan2(east, north),
        clock.hour + clock.minute / 60,
        clock.day_of_week,
    ]
    features, truth_s = np.column_stack([given, *derived]), train["duration_s"].to_numpy(float)
    split = split_by_time(train["depart"].astype("int64").to_numpy(), (0.8, 0.2))
    tagged_s = trips["fastest_s"].fillna(0).to_numpy() + 60
    starts_s = (
        np.full(len(trips), np.median(truth_s)),
        tagged_s * np.median(truth_s / tagged_s[: len(train)]),
    )
    dated = np.column_stack([features, (clock.normalize() - trips["depart"].min()).dt.days])
    return [
        pd.Series(_boosted(given, start_s, truth_s, *split), test.index)
        for given in (features, dated)
        for start_s in starts_s
    ]


def _boosted(
    features: np.ndarray,
    start_s: np.ndarray,
    truth_s: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
) -> np.ndarray:
    """Learn the log of the ratio to a first estimate, and estimate the rows past `truth_s`."""
    known, unseen = np.arange(len(truth_s)), slice(len(truth_s), None)
    target = np.log(truth_s / start_s[known])
    settings = {"objective": "huber", "alpha": 0.1, "learning_rate": 0.05, "num_leaves": 31}
    settings |= {"min_data_in_leaf": 40, "feature_fraction": 0.7, "num_threads": 1, "verbose": -1}

    def data(rows: np.ndarray) -> lightgbm.Dataset:
        return lightgbm.Dataset(features[rows], target[rows], weight=start_s[rows] / start_s.mean())

    stop = lightgbm.early_stopping(50, verbose=False)
    trial = lightgbm.train(settings, data(earlier), 2000, [data(later)], callbacks=[stop])
    booster = lightgbm.train(settings, data(known), trial.best_iteration)
    return start_s[unseen] * np.exp(booster.predict(features[unseen]))
