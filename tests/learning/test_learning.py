import numpy as np
import pytest
import torch

import geoengine as ge
from geoengine.learning.metrics import block_interval, error_scores, range_scores
from geoengine.learning.splits import folds_by_time, split_by_time
from geoengine.learning.training import TrainingSchedule, minimise, pick_device, repeatable, train

X = torch.linspace(-1, 1, 200)[:, None]


def fit_line(*, validation_slope=3.0, seed=0):
    with repeatable(seed, threads=1):
        line = torch.nn.Linear(1, 1)
        trained = train(
            line,
            lambda rows: (line(X[rows]) - 3 * X[rows]).square().mean(),
            lambda: (line(X) - validation_slope * X).square().mean(),
            rows=len(X),
            schedule=TrainingSchedule(
                steps=150, batch_size=20, learning_rate=0.1, checks=30, patience=4
            ),
            seed=seed,
        )
    return line.weight.item(), trained


def test_training_finds_a_line():
    assert fit_line()[0] == pytest.approx(3, abs=0.05)


def test_training_stops_early_and_keeps_the_best_weights():
    slope, trained = fit_line(validation_slope=1.5)
    assert slope == pytest.approx(1.5, abs=0.3)
    assert trained.best_step < trained.steps < 150


def test_a_seed_repeats_and_leaves_the_callers_state():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    assert fit_line(seed=1) == fit_line(seed=1) != fit_line(seed=2)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_minimise_reaches_the_bottom_of_a_bowl():
    point = torch.zeros(2, requires_grad=True)
    minimise([point], lambda: (point[0] - 1) ** 2 + 50 * (point[1] + 2) ** 2, steps=20)
    assert point.tolist() == pytest.approx([1, -2], abs=1e-3)


def test_an_unknown_device_is_refused():
    with pytest.raises(ge.InputError, match="device"):
        pick_device("abacus")


def test_a_split_keeps_equal_times_together():
    times = np.array([5, 1, 3, 3, 3, 9])
    assert [times[part].tolist() for part in split_by_time(times, (1, 1))] == [[1], [3, 3, 3, 5, 9]]


def test_folds_hold_whole_days():
    days = np.repeat([3, 4, 5, 9], 2)
    assert folds_by_time(np.arange(8), days, 2).tolist() == [0, 0, 1, 1, 0, 0, 1, 1]


def test_one_day_is_folded_by_runs_of_time():
    assert folds_by_time(np.arange(8), np.zeros(8, int), 2).tolist() == [0, 0, 1, 1, 0, 0, 1, 1]


def test_scores_skip_nan_and_divide_by_no_zero():
    scores = error_scores(np.array([100, 200, 0, np.nan]), np.array([110.0, 150, 3, 7]))
    expected = {"count": 3, "mae": 21, "mape": 0.175, "within_10": 0.5, "bias": -0.075}
    assert scores == pytest.approx(expected | {"rmse": (2609 / 3) ** 0.5})


def test_range_scores():
    scores = range_scores(np.array([1.0, 5]), np.array([0.0, 0]), np.array([2.0, 4]))
    assert scores == {"cover": 0.5, "width": 3}


def test_an_interval_widens_when_rows_move_together():
    blocks = np.repeat(np.arange(20), 25)
    values = np.random.default_rng(0).normal(size=20)[blocks]
    widths = [
        np.ptp(block_interval(lambda rows: values[rows].mean(), each, draws=200))
        for each in (blocks, np.arange(500))
    ]
    assert widths[0] > 3 * widths[1]
