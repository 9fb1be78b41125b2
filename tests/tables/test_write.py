import csv
import zipfile

import geopandas as gpd
import pandas as pd
import pytest
import shapely

import geoengine as ge
from geoengine.tables.write import table_writer, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=1+1}"]
PLACES = pd.DataFrame({"id": ["007", "=1+1", "-5"], "lon": [-8.5, 2.0, 3.0], "lat": 41.0})


def test_csv_text_cannot_run_but_numbers_stay_numbers(tmp_path):
    write_table(pd.DataFrame({"=id": FORMULAS[:-1], "lon": -8.5}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "lon"]
    assert rows == [["'" + text, "-8.5"] for text in FORMULAS[:-1]]


def test_a_workbook_holds_no_formula(tmp_path):
    write_table(pd.DataFrame({"id": FORMULAS}), tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
        assert b"{=1+1}" in book.read("xl/sharedStrings.xml")


@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "parquet", "xlsx"])
def test_chunks_read_back_as_they_were(tmp_path, suffix):
    with table_writer(tmp_path / f"a.{suffix}") as write:
        write(PLACES[:1])
        write(PLACES[1:])
    pd.testing.assert_frame_equal(ge.read_places(tmp_path / f"a.{suffix}"), PLACES)


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "fgb", "parquet", "csv"])
def test_a_layer_keeps_its_place_on_earth(tmp_path, suffix):
    point = shapely.Point(385_000, 6_672_000)
    layer = gpd.GeoDataFrame({"links": [[1, 2]]}, geometry=[point], crs=3067)
    path = tmp_path / f"a.{suffix}"
    write_table(layer, path)
    back = gpd.read_parquet(path) if suffix == "parquet" else gpd.read_file(path)
    back = back.set_crs(4326) if suffix == "csv" else back
    assert back.to_crs(3067).geometry[0].distance(point) < 0.02
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_a_failure_leaves_the_earlier_file(tmp_path):
    def fail_half_way():
        with table_writer(tmp_path / "a.csv") as write:
            write(PLACES)
            raise KeyboardInterrupt

    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        fail_half_way()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ge.InputError, match="must end in"):
        write_table(PLACES, tmp_path / "a.docx")
