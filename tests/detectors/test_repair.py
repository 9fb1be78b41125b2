import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.detectors.evaluation import evaluate_repair, simple_repairs
from geoengine.detectors.gaps import make_gaps
from geoengine.detectors.neighbours import SOURCES, choose_sources, estimate, fit_neighbours
from geoengine.detectors.space import grid_cells
from geoengine.detectors.usual import fit_usual, similar_day_shift
from tests.detectors.made_up import QUICK, START, changed_from, flows, hide, traffic


@pytest.fixture(scope="module")
def case():
    sites, truth = flows()
    readings, hidden = hide(truth)
    detectors = ge.Detectors(sites, readings)
    return detectors, ge.Repairer.fit(detectors, effort=0.2), truth["flow"].to_numpy(), hidden


def test_gaps_are_filled_and_marked_and_nothing_else_changes(case):
    detectors, model, truth, hidden = case
    readings = model.repair(detectors).readings
    assert (readings["repaired"] == hidden).all()
    assert (readings["flow"][~hidden] == truth[~hidden]).all()
    assert (readings["flow"] >= 0).all()
    assert detectors.readings["flow"].isna().sum() == hidden.sum()


def test_repair_beats_every_simple_method(case):
    detectors, model, truth, hidden = case
    error = np.abs(model.repair(detectors).readings["flow"] - truth)[hidden].mean()
    for values in simple_repairs(detectors).values():
        assert error < np.abs(values.T.ravel() - truth)[hidden].mean()


def test_a_saved_model_repairs_alike(case, tmp_path):
    detectors, model, *_ = case
    model.save(tmp_path / "model")
    loaded = ge.Repairer.load(tmp_path / "model")
    pd.testing.assert_frame_equal(
        loaded.repair(detectors).readings, model.repair(detectors).readings
    )
    with pytest.raises(ge.StorageError, match="not a detector forecast model"):
        ge.Forecaster.load(tmp_path / "model")


def test_a_model_serves_fewer_detectors_but_no_new_ones(case):
    detectors, model, *_ = case
    fewer = detectors.readings.query("detector_id != '001'")
    assert model.repair(ge.Detectors(None, fewer)).readings["flow"].notna().all()
    with pytest.raises(ge.InputError, match="x000 is new"):
        model.repair(ge.Detectors(None, fewer.assign(detector_id="x" + fewer["detector_id"])))
    with pytest.raises(ge.InputError, match="every 1800 s"):
        model.repair(detectors.resample("1h"))


def test_repairs_that_are_read_back_are_gaps_again(case):
    detectors, model, _, hidden = case
    again = ge.Detectors(None, model.repair(detectors).readings)
    assert (again.readings["flow"].isna() == hidden).all()


def test_past_only_repair_ignores_the_future():
    sites, truth = flows()
    readings, cut = hide(truth)[0], START + pd.Timedelta(days=8)
    earlier = ge.Detectors(sites, readings).between(end=START + pd.Timedelta(days=7))
    model = ge.Repairer.fit(earlier, past_only=True, **QUICK)
    one, other = (
        model.repair(ge.Detectors(sites, each)).readings[readings["time"] < cut]
        for each in (readings, changed_from(readings, cut))
    )
    assert one["repaired"].any()
    np.testing.assert_allclose(one["flow"], other["flow"], rtol=1e-5)
    with pytest.raises(ge.InputError, match="seen its future"):
        earlier.repair(past_only=True)


@pytest.mark.parametrize(("count", "days", "period_min"), [(1, 3, 60), (2, 1, 60), (18, 2, 120)])
def test_any_number_of_detectors_with_little_history(count, days, period_min):
    readings, _ = hide(flows(count=count, days=days, period_min=period_min)[1], 0.2)
    assert ge.Detectors(None, readings).repair(**QUICK).readings["flow"].between(0, 1500).all()


def test_a_quantity_that_a_detector_lacks_is_not_invented():
    sites, readings = traffic(count=3, days=2)
    readings.loc[readings["detector_id"] == "001", "speed_kph"] = np.nan
    repaired = ge.Detectors(sites, hide(readings)[0]).repair(**QUICK).readings
    assert (repaired["speed_kph"].isna() == (repaired["detector_id"] == "001")).all()
    assert repaired["occupancy"].between(0, 1).all()


def test_evaluation_scores_hidden_known_readings_alone(case):
    scores = evaluate_repair(case[0], patterns=["mixed", "whole-day"], shares=[1.0], **QUICK)
    assert {"RU-Net", "RU-Net as published", "Plain U-Net", "Linear"} <= set(scores["method"])
    assert scores.query("method == 'The same without RU-Net'")["mae"].notna().sum() == 2
    assert (scores.groupby("pattern")["count"].nunique() == 1).all()
    assert scores["count"].max() == case[0].between("2024-09-10").readings["flow"].count()


@pytest.mark.parametrize("pattern", ["random", "regional", "mixed", "whole-day"])
def test_made_gaps_have_the_share_asked_for(pattern):
    detectors = ge.Detectors(*flows(count=25, days=20, period_min=240))
    gaps = make_gaps(
        pattern, 0.4, detectors.clock, grid_cells(detectors.sites), np.random.default_rng(0)
    )
    assert gaps.mean() == pytest.approx(0.4, abs=0.05)


def test_a_day_has_no_say_in_its_own_usual_value(case):
    panel = case[0].panel
    values = panel.values["flow"].copy()
    values[100] = 700
    before, after = (
        fit_usual(each, panel.clock)[1][100] for each in (panel.values["flow"], values)
    )
    np.testing.assert_allclose(before, after, rtol=0.2)


def test_a_holiday_is_filled_from_the_days_that_it_is_like():
    _, readings = flows(count=16, days=14, period_min=60)
    is_quiet = (readings["time"].dt.day_of_week == 6) | (readings["time"].dt.day == 4)
    panel = ge.Detectors(None, readings.assign(flow=readings["flow"] * (1 - 0.6 * is_quiet))).panel
    truth, shown, holiday = panel.values["flow"], panel.values["flow"].copy(), np.s_[48:72, 3]
    shown[holiday] = np.nan
    usual = fit_usual(shown, panel.clock)[1]
    shift = similar_day_shift(shown, usual, np.sqrt(usual + 1), panel.clock)
    assert (
        np.abs(usual + shift - truth)[holiday].mean() < 0.4 * np.abs(usual - truth)[holiday].mean()
    )


def test_estimates_are_conditional_means_of_the_sources_present():
    rng = np.random.default_rng(0)
    field = (rng.normal(size=(400, 1)) + 0.5 * rng.normal(size=(400, 12))).astype(np.float32)
    field[rng.random(field.shape) < 0.4] = np.nan
    rows = np.arange(400)
    model = fit_neighbours(field, rows, *choose_sources(field, rows, (0,), 1 - np.eye(12)))
    mean, variance = estimate(model, field, rows)
    for row, column in zip(range(24), [*range(12)] * 2, strict=True):
        covariance, given = np.linalg.inv(model.precision[column]), field[row, model.source[column]]
        known = 1 + np.flatnonzero(~np.isnan(given))
        weights = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, 0])
        assert mean[row, column] == pytest.approx(weights @ given[known - 1], abs=1e-5)
        assert variance[row, column] == pytest.approx(
            covariance[0, 0] - weights @ covariance[known, 0], abs=1e-5
        )
    assert all(len(set(each) - {own}) == SOURCES for own, each in enumerate(model.source))
