import pandas as pd
import pytest

from tests.detectors.made_up import hide, traffic

QUICK = ("--effort", "0.02")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sites, readings = traffic(count=3, days=3, period_min=60)
    sites.to_csv("sites.csv", index=False)
    hide(readings, 0.1)[0].to_csv("readings.csv", index=False)
    return "readings.csv", "--sites", "sites.csv"


def test_check(run, files):
    code, out, _ = run("detectors", "check", *files, "-o", "checked.csv")
    assert code == 0
    assert "3 detectors with flow, speed_kph, occupancy every 60 min" in out
    assert pd.read_csv("checked.csv")["valid_share"].between(0.8, 0.99).all()


@pytest.mark.parametrize(
    ("command", "column", "rows"),
    [("repair", "flow", 216), ("forecast", "p90", 3), ("now", "state", 3)],
)
def test_a_saved_model_gives_the_same_table(run, files, command, column, rows):
    assert run("detectors", command, *files, *QUICK, "-o", "a.csv", "--save-model", "m").code == 0
    assert run("detectors", command, *files, "-o", "b.csv", "--model", "m").code == 0
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv("b.csv"))
    assert pd.read_csv("a.csv")[column].count() == rows


def test_state_backtest_and_evaluate(run, files):
    assert "from labels" in run("detectors", "state", *files, *QUICK, "-o", "a.csv").out
    backtest = ("--backtest-from", "2024-09-04", "--quantity", "speed", "-o", "b.csv")
    assert "MAE" in run("detectors", "forecast", *files, *QUICK, *backtest).out
    assert len(pd.read_csv("b.csv")) == 72
    assert "Last value" in run("detectors", "evaluate", *files, *QUICK, "--task", "forecast").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "sites.csv"), "is also an input"),
        (("-o", "a.csv", "--save-model", "a.csv"), "same name"),
        (("-o", "a.csv", "--model", "sites.csv"), "is not a saved"),
        (("-o", "a.csv", "--model", "sites.csv", "--seed", "1"), "already trained"),
        (("-o", "a.csv", "--period", "5"), "such as '15min'"),
    ],
)
def test_mistakes_get_one_line(run, files, arguments, message):
    code, _, err = run("detectors", "repair", *files, *arguments)
    assert (code, err.count("\n")) == (1, 1)
    assert message in err
