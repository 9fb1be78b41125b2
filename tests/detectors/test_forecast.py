import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.detectors.evaluation import evaluate_forecast
from tests.detectors.made_up import QUICK, START, changed_from, flows, hide

CUT = START + pd.Timedelta(days=7)
LATER = CUT + pd.Timedelta(hours=12)


@pytest.fixture(scope="module")
def readings():
    return hide(flows()[1], 0.05)[0]


@pytest.fixture(scope="module")
def detectors(readings):
    return ge.Detectors(None, readings)


@pytest.fixture(scope="module")
def model(detectors):
    return ge.Forecaster.fit(detectors.between(end=CUT), quantity="flow", effort=0.25)


def test_backtest_beats_the_last_value_and_its_range_holds(model, detectors):
    found = model.backtest(detectors, start=CUT)
    assert found["time"].min() == CUT
    last = found.groupby("detector_id")["observed"].shift()
    assert (found["forecast"] - found["observed"]).abs().mean() < 0.9 * (
        last - found["observed"]
    ).abs().mean()
    assert found["forecast"].between(found["p10"], found["p90"]).all()
    known = found.dropna()
    assert 0.65 < known["observed"].between(known["p10"], known["p90"]).mean() < 0.92


def test_k_has_the_least_validation_error(model):
    assert list(model.errors_by_k) == [1, 2, 3, 4]
    assert model.errors_by_k[model.k] == min(model.errors_by_k.values())


@pytest.mark.parametrize("ahead_min", [30, 60])
def test_a_forecast_ignores_what_came_after_it_was_made(model, readings, ahead_min):
    one, other = (
        model.backtest(ge.Detectors(None, each), ahead_min=ahead_min)
        for each in (readings, changed_from(readings, LATER))
    )
    made_before = one["time"] < LATER + pd.Timedelta(minutes=ahead_min)
    np.testing.assert_allclose(
        one["forecast"][made_before], other["forecast"][made_before], rtol=1e-5
    )
    assert not np.allclose(one["forecast"], other["forecast"])


def test_a_backtest_inside_the_training_days_trains_again_without_them(readings):
    tables = [ge.Detectors(None, each) for each in (readings, changed_from(readings, LATER))]
    one, other = (
        ge.Forecaster.fit(t, **QUICK).backtest(t, start=CUT).query("time <= @LATER") for t in tables
    )
    np.testing.assert_allclose(one["forecast"], other["forecast"], rtol=1e-5)


def test_a_detector_that_starts_after_the_training_is_forecast_too(readings):
    known = readings[(readings["detector_id"] != "004") | (readings["time"] >= CUT)]
    model = ge.Forecaster.fit(ge.Detectors(None, known[known["time"] < CUT]), effort=0.01)
    assert model.backtest(ge.Detectors(None, known))["forecast"].notna().sum() == 5 * 96


def test_predict_agrees_with_backtest_even_without_the_later_rows(model, detectors):
    hour = model.predict(detectors.between(end=LATER))
    pd.testing.assert_frame_equal(hour, model.predict(detectors, now=LATER))
    assert hour["ahead_min"].unique().tolist() == [30, 60]
    back = model.backtest(detectors, start=LATER).query("time == @LATER")
    np.testing.assert_allclose(
        hour.query("time == @LATER")["forecast"], back["forecast"], rtol=1e-4
    )


def test_an_archive_repair_does_not_feed_a_forecast(model, detectors):
    repaired = detectors.repair(**QUICK)
    pd.testing.assert_frame_equal(model.backtest(repaired), model.backtest(detectors))


def test_a_saved_model_forecasts_alike(model, detectors, tmp_path):
    model.save(tmp_path / "model")
    loaded = ge.Forecaster.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict(detectors), model.predict(detectors))


def test_rain_is_learned(model):
    _, readings = flows(count=3, period_min=60, days=30)
    times = readings["time"].unique()
    wet = np.random.default_rng(0).random(len(times)) < 0.3
    rain = pd.DataFrame({"time": times, "rain_mm": 12.0 * wet})
    detectors = ge.Detectors(
        None, readings.assign(flow=readings["flow"] * np.tile(1 - 0.4 * wet, 3))
    )
    learned = ge.Forecaster.fit(detectors.between(end="2024-09-30"), rain=rain, effort=0.15)
    dry, soaked = (
        learned.predict(detectors, now="2024-09-30 12:00", rain=mm_h) for mm_h in (None, 12)
    )
    assert (soaked["forecast"] < 0.85 * dry["forecast"]).all()
    with pytest.raises(ge.InputError, match="trained without rain"):
        model.predict(ge.Detectors(*flows()), rain=rain)


def test_one_hourly_detector_in_every_form():
    scores = evaluate_forecast(ge.Detectors(*flows(count=1, period_min=60)), **QUICK)
    assert len(scores) == 6
    assert scores["mae"].notna().all()
    assert (scores["accuracy"] == 1 - scores["mape"]).all()


def test_the_papers_form_ranks_by_mean_flow(detectors):
    model = ge.Forecaster.fit(detectors, form="paper", k=2, **QUICK)
    assert model.pack()[1]["nearest"][0].tolist() == [1, 2]
    assert model.predict(detectors)["forecast"].notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"quantity": "speed"}, "have flow"), ({"k": 9}, "0 to 4"), ({"form": "x"}, "full, paper")],
)
def test_bad_options_are_named(detectors, options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.Forecaster.fit(detectors, **options)


def test_stale_readings_give_no_forecast(model, detectors):
    with pytest.raises(ge.InputError, match="no valid flow in the hours before"):
        model.predict(detectors, now="2025-01-01")


def test_a_moment_inside_the_training_days_is_refused(model, detectors):
    with pytest.raises(ge.InputError, match="trained on later readings"):
        model.predict(detectors, now="2024-09-05")
