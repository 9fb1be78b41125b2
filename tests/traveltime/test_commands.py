import pandas as pd
import pytest

import geoengine as ge
from tests.traveltime import town


@pytest.fixture
def files(net, driven, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net.save("town.net")
    town.as_trips(driven)[:380].to_csv("trips.csv", index=False)
    town.rain_table().to_csv("rain.csv", index=False)
    return tmp_path


def test_train_evaluate_and_carry(run, files):
    rain = pd.read_csv("rain.csv")
    rain.loc[30, "rain_mm"] = 999990
    rain.to_csv("rain.csv", index=False)
    given = ("town.net", "trips.csv", "--rain", "rain.csv")
    trained = run(
        "train", *given, "--until", "2024-09-05", "--holidays", "2024-09-03,2025-01-01", "-o", "old"
    )
    assert "Days seen: Mon 1, Tue 1, Wed 1, Thu 0" in trained.out
    assert "of a weekend: 2024-09-03" in trained.out
    assert "999990" in trained.out

    scored = run(
        "evaluate",
        *given,
        "--older",
        "old",
        "--test-from",
        "2024-09-06",
        "-o",
        "s.csv",
        "--save",
        "trained",
    )
    assert scored.code == 0
    table = pd.read_csv("s.csv").set_index(["group", "method"])
    assert set(table.index.levels[0]) == {"all", "peak", "off-peak", "wet", "dry"}
    assert table.loc["all", "route"].tolist() == ["unknown"] * 6 + ["known"] * 6
    assert scored.out.index("Route unknown, all") < scored.out.index("Route known, all")
    mae_s = table["mae_s"]
    assert mae_s["wet", "sub-path LSTM"] < mae_s["wet", "sub-path LSTM, no rain"]
    assert mae_s["all", "sub-path LSTM"] < mae_s["all", "tagged speeds"]
    assert (files / "s.png").read_bytes().startswith(b"\x89PNG")
    assert mae_s["all", "A to B"] < mae_s["all", "A to B, tagged at the hour's pace"]
    assert ge.TravelTimeModel.load("trained").report.last_day == "2024-09-05"
    again = run(
        "evaluate",
        *given,
        "--no-train",
        "--model",
        "trained",
        "--test-from",
        "2024-09-06",
        "-o",
        "t.csv",
    )
    assert "Trained on" not in again.out
    assert pd.read_csv("t.csv")["mae_s"][0] == pytest.approx(mae_s["all", "A to B"])
    too_early = run("evaluate", *given, "--older", "old", "--test-from", "2024-09-03")
    assert "only be tested on later ones" in too_early.err

    assert "80 links are the same" in run("carry", "old", "town.net", "-o", "new").out
    assert ge.TravelTimeModel.load("new").report.last_day == "2024-09-04"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train town.net trips.csv -o trips.csv", "is also an input"),
        ("train town.net nowhere -o m", "nowhere"),
        ("train town.net rain.csv -o m", "links"),
        ("train town.net trips.csv --since soon -o m", "since"),
        ("train town.net trips.csv --rain-label start -o m", "--rain is not given"),
        ("evaluate town.net trips.csv --test-from 2030-01-01", "no trips lie after"),
        ("evaluate town.net trips.csv --chart c.doc", ".png"),
        ("carry town.net town.net -o m", "not a travel-time model"),
    ],
)
@pytest.mark.usefixtures("files")
def test_bad_input_gets_one_line(run, arguments, message):
    code, _, err = run(*arguments.split())
    assert code == 1
    assert message in err
    assert len(err.splitlines()) == 1
