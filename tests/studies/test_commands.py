import re

import geopandas as gpd
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import START, along, lonlat, trace


def place(x, y):
    return "{:.6f},{:.6f}".format(*lonlat(x, y))


@pytest.fixture(scope="module")
def files(town, tmp_path_factory):
    """Six cars a day for four days along the southern street. The last two are wet and slower."""
    folder = tmp_path_factory.mktemp("study")
    drives = []
    for day in range(4):
        for car in range(6):
            fixes = trace(
                along([(20, 0), (780, 0)], 76), step_s=10 + 5 * (day > 1), vehicle_id=f"{day}{car}"
            )
            drives.append(fixes.assign(time=fixes["time"] + pd.Timedelta(days=day)))
    town.save(folder / "town.net")
    ge.match(town, pd.concat(drives)).save(folder / "matched")
    ends = pd.date_range(START + pd.Timedelta("1h"), periods=96, freq="h")
    pd.DataFrame({"time": ends, "rain_mm": 5.0 * (ends.day > 3)}).to_csv(
        folder / "rain.csv", index=False
    )
    zones = ge.studies.grid_zones(town, cell_m=300)
    zones.assign(id="z" + zones["id"].astype(str)).to_file(folder / "zones.gpkg")
    (folder / "od.csv").write_text("from_zone;to_zone;cars\nz0;z6;1,5\nz0;z8;2\n")
    (folder / "places.csv").write_text(f"lon,lat,jobs\n{place(0, 0)},7\n")
    return folder


@pytest.fixture
def study(files, run, monkeypatch):
    """Run a study, and return what it printed and the table that it saved."""
    monkeypatch.chdir(files)

    def study(words):
        name, *rest = words.split()
        outcome = run("study", name, "town.net", *rest, "-o", "out.parquet", "--map", "out.html")
        assert outcome.code == 0, outcome.err
        return outcome.out, gpd.read_parquet("out.parquet")

    return study


@pytest.mark.parametrize(
    ("words", "column", "value"),
    [
        ("link_speeds matched --period none --days Mon,Tue --hours 7-8:30", "speed_kph", 27.4),
        ("reliability matched --by street", "planning_time_index", 1.5),
        ("bottlenecks matched --since 2024-09-04", "delay_s", 13.2),
        ("junction-delays matched --until 2024-09-04", "delay_s", 0),
        ("rain-effect matched --rain rain.csv --min-passes 5", "slowdown_pct", 50),
        ("compare matched --split 2024-09-04 --min-passes 5", "change_pct", 50),
        ("compare matched matched", "change_pct", 0),
        (f"corridor matched --from {place(300, 0)} --to {place(500, 0)}", "mean_s", 32.9),
        ("od-table matched --zones zones.gpkg", "trips", 24),
        ("accessibility places.csv --weight jobs --minutes 0.1,60", "reachable", 7),
        ("link-loads od.csv --zones zones.gpkg --trips cars", "trips", 3.5),
        ("critical-links od.csv --zones zones.gpkg --trips cars --top 3", "rank", 3),
        (
            "closure-impact od.csv --zones zones.gpkg --trips cars --closed way:12013 --by pair",
            "trips",
            2,
        ),
    ],
)
def test_each_study_runs_from_files(study, words, column, value):
    printed, table = study(words)
    assert table[column].max() == pytest.approx(value, abs=0.15)
    assert column in printed


def test_a_saved_od_table_is_a_table_of_demand(study, run):
    assert (
        run("study", "od-table", "town.net", "matched", "--cell-m", 300, "-o", "seen.csv").code == 0
    )
    assert study("link-loads seen.csv")[1]["trips"].max() == 24


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("study bottlenecks town.net matched --hours morning", "--hours: expected"),
        ("study bottlenecks town.net matched --by road", "by: expected link or street"),
        ("study link-loads town.net places.csv --zones zones.gpkg", "origin_id and destination_id"),
        ("study accessibility town.net places.csv --rain rain.csv", "steady rain"),
        ("export pgrouting town.net -o edges.csv", "must end in"),
        ("report town.net -o report.html", "one match folder or one model"),
    ],
)
def test_bad_commands_get_one_line(run, words, cause):
    outcome = run(*words.split())
    assert (outcome.code, outcome.err.count("\n"), cause in outcome.err) == (1, 1, True)


@pytest.mark.usefixtures("study")
def test_the_exports(run, files):
    for words in (
        "gmns town.net -o gmns --zones zones.gpkg",
        "pgrouting town.net -o edges.sql",
        "osrm town.net -o osrm.csv",
    ):
        assert run("export", *words.split()).out.startswith("Wrote 80 ")
    assert pd.read_csv(files / "gmns" / "node.csv")["zone_id"].iloc[0] == "z0"


@pytest.mark.usefixtures("study")
def test_a_report_on_a_match(run, files):
    assert run("report", "town.net", "matched", "--rain", "rain.csv", "-o", "report.html").code == 0
    page = (files / "report.html").read_text(encoding="utf-8")
    titles = re.findall(r'"panel":\{"title":"([^"]*)"', page)
    assert titles == ["Coverage", "The worst streets", "Peaks", "Rain", "How far to trust it"]
    assert '["50","% longer in rain"]' in page.replace("50.0", "50")
    assert '["4","days"],["24","vehicles"]' in page
