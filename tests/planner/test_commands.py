import json

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from tests.builders import lonlat

A, B = lonlat(0, 400), lonlat(800, 400)
ENDS = ("--from", "{},{}".format(*A), "--to", "{},{}".format(*B))
DEPART = ("--depart", "2024-09-02 08:00")


@pytest.fixture(autouse=True)
def folder(town, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    town.save("town.net")
    (tmp_path / "places.csv").write_text(
        "id,lon,lat\n007,{},{}\nb,{},{}\nfar,25.5,60\n".format(*A, *B)
    )
    return tmp_path


def test_route_with_a_model_shows_the_eta_first_and_writes_a_map(run, learned, folder):
    learned.model.save("town.model")
    options = ("town.net", *ENDS, "--model", "town.model", *DEPART, "--rain-mm-h", 6)
    assert run("route", *options, "--map", "route.html").out.startswith("ETA")
    assert "leaflet" in (folder / "route.html").read_text(encoding="utf-8").lower()
    said, route = (
        json.loads(run("route", *options, "--json").out),
        learned.route(A, B, depart=DEPART[1], rain_mm_h=6),
    )
    assert (said["duration_s"], said["rain_mm_h"]) == (route.duration_s, 6)
    assert said["eta"]["p90_s"] == pytest.approx(route.eta.p90_s)
    cautious = run("route", *options[:7], "--arrive", DEPART[1], "--probability", 0.9, "--json")
    assert json.loads(cautious.out)["arrive"] < "2024-09-02T08:00"


def test_scenario_options(run, planner, folder):
    flood = shapely.box(*lonlat(450, 350), *lonlat(550, 450))
    gpd.GeoSeries([flood], crs=4326).to_crs(3067).to_file("flood.gpkg")
    expected_s = planner.with_scenario(closed=flood).route(A, B).duration_s
    for closed in ("flood.gpkg", "way:23024"):
        assert (
            json.loads(run("route", "town.net", *ENDS, "--close", closed, "--json").out)[
                "duration_s"
            ]
            == expected_s
        )
    (folder / "speeds.csv").write_text("osm_way_id;speed_kph\n23024;7,5\n9;30\n")
    assert (
        "1 speed rows applied, 1 rejected"
        in run("route", "town.net", *ENDS, "--speeds", "speeds.csv").err
    )


def test_matrix_keeps_ids_and_gives_reasons(run, planner):
    assert (
        "5 have no duration"
        in run("matrix", "town.net", "places.csv", "places.csv", "-o", "od.csv").out
    )
    table = pd.read_csv("od.csv", dtype={"origin_id": str}).set_index(
        ["origin_id", "destination_id"]
    )
    assert table.loc[("007", "b"), "duration_s"] == pytest.approx(planner.route(A, B).duration_s)
    assert "any road" in table.loc[("007", "far"), "reason"]


def test_pairs(run, planner, folder):
    (folder / "trips.csv").write_text(
        "from_lon,from_lat,to_lon,to_lat,departure\n{},{},{},{},2024-09-02 08:00\n".format(*A, *B)
    )
    assert run("pairs", "town.net", "trips.csv", "-o", "out.parquet").code == 0
    (trip,) = pd.read_parquet("out.parquet").itertuples()
    assert (trip.duration_s, trip.depart.hour) == (planner.route(A, B).duration_s, 8)


def test_isochrones_and_profile(run):
    assert (
        run(
            "isochrones",
            "town.net",
            *ENDS[2:],
            "--minutes",
            "1,2",
            "-o",
            "a.geojson",
            "--links",
            "l.gpkg",
        ).code
        == 0
    )
    assert gpd.read_file("a.geojson")["minutes"].tolist() == [1, 2]
    assert gpd.read_file("l.gpkg")["duration_s"].max() == pytest.approx(120)
    assert len(run("profile", "town.net", *ENDS, "--day", "2024-09-02").out.splitlines()) == 2 + 48


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("route", "town.net", "--from", "24.9", *ENDS[2:]), "--from: expected LON,LAT"),
        (("route", "town.net", "--from", "24,9,60,1", *ENDS[2:]), "--from: expected LON,LAT"),
        (("route", "town.net", "--from", "{1},{0}".format(*A), *ENDS[2:]), "swapped"),
        (("route", "town.net", *ENDS, "--depart", "later"), "depart"),
        (("route", "town.net", *ENDS, "--close", "flood.shp"), "--close"),
        (("route", "town.net", *ENDS, "--probability", 0.9), "--arrive"),
        (("route", "town.net", *ENDS, "--map", "town.net"), "also an input"),
        (("route", "none.net", *ENDS), "none.net"),
        (("matrix", "town.net", "places.csv", "-o", "places.csv"), "also an input"),
        (("matrix", "town.net", "places.csv", "-o", "od.doc"), "od.doc"),
        (
            (
                "matrix",
                "town.net",
                "places.csv",
                "-o",
                "od.csv",
                "--columns",
                "lon=lat",
                "--columns",
                "lat=lon",
            ),
            "swapped",
        ),
        (("isochrones", "town.net"), "--from"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, words):
    code, out, err = run(*arguments)
    assert code != 0
    assert not out
    assert words in err
    assert err.count("\n") == 1
