import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.detectors.evaluation import evaluate_states, state_scores
from geoengine.detectors.state import fuzzy_c_means
from tests.detectors.made_up import QUICK, flows, hide, traffic

BRIEF = {"effort": 0.1}


@pytest.fixture(scope="module")
def truth():
    return traffic()[1]


@pytest.fixture(scope="module")
def model(truth):
    return ge.StateClassifier.fit(ge.Detectors(None, truth).between(end="2024-09-08"), **BRIEF)


@pytest.mark.parametrize("mode", ["nearest", "weighted"])
def test_labels_are_learned(model, truth, mode):
    found = model.predict(ge.Detectors(None, truth.drop(columns="state")), mode=mode)
    assert (found["state"] == truth["state"])[truth["time"] >= "2024-09-08"].mean() > 0.97
    np.testing.assert_allclose(found[["p_free", "p_slow", "p_congested"]].sum(axis=1), 1, rtol=1e-5)


def test_a_gap_has_no_state(model, truth):
    readings, hidden = hide(truth)
    assert (model.predict(ge.Detectors(None, readings))["state"].isna() == hidden).all()


@pytest.mark.parametrize("absent", [[], ["speed_kph"], ["flow", "occupancy"]])
def test_states_are_derived_for_each_road_though_their_free_speeds_differ(truth, absent):
    detectors = ge.Detectors(None, truth.drop(columns=["state", *absent]))
    found = ge.StateClassifier.fit(detectors, **BRIEF).predict(detectors)
    assert (found["state"] == truth["state"]).groupby(truth["detector_id"]).mean().min() > 0.95


def test_a_road_that_never_jams_is_never_congested(truth):
    calm = traffic(jams=False)[1].assign(detector_id=lambda rows: "calm" + rows["detector_id"])
    for readings in (calm, pd.concat([truth, calm])):
        detectors = ge.Detectors(None, readings.drop(columns="state"))
        found = ge.StateClassifier.fit(detectors, **QUICK).predict(detectors)
        assert (found["state"][found["detector_id"].str.startswith("calm")] == "free").all()


def test_flow_alone_is_refused():
    with pytest.raises(ge.InputError, match="flow alone"):
        ge.StateClassifier.fit(ge.Detectors(*flows()))


def test_a_saved_model_classifies_alike(model, truth, tmp_path):
    model.save(tmp_path / "model")
    detectors = ge.Detectors(None, truth)
    loaded = ge.StateClassifier.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict(detectors), model.predict(detectors))


def test_evaluation_covers_the_papers_forms(truth):
    scores = evaluate_states(ge.Detectors(None, truth), effort=0.02).set_index("method")
    assert "Best single network as published" in scores.index
    assert scores.loc["Speed threshold", "accuracy"] > 0.99


def test_fuzzy_c_means_finds_separate_groups():
    centres = np.array([[0, 0], [1, 5], [4, 1]])
    points = np.repeat(centres, 50, axis=0) + np.random.default_rng(0).normal(0, 0.2, (150, 2))
    np.testing.assert_allclose(fuzzy_c_means(points, 3), centres, atol=0.1)


def test_macro_f1_by_hand():
    scores = state_scores(np.array([0, 0, 0, 2]), np.array([0, 0, 2, 2]))
    assert scores == {"count": 4, "accuracy": 0.75, "macro_f1": pytest.approx((4 / 5 + 2 / 3) / 2)}
