import json

import pytest

TABLES = {
    "traces": "car,time,lon,lat\na,2024-09-13 08:00,24.9,60.1\n",
    "rain": "time,rain,lon,lat\n2024-09-13 08:00,1,24.9,60.1\n",
    "places": "name,x,y\nA,24.9,60.1\n",
    "pairs": "from_lon,from_lat,to_lon,to_lat\n1,2,3,4\n",
    "trips": "depart,links\n2024-09-13 08:00,4 5\n",
    "readings": "sensor,time,volume\na,2024-09-13 08:00,5\n",
    "sites": "sensor,lon,lat\na,24.9,60.1\n",
    "speeds": "link_id,speed\n4,30\n",
}


@pytest.mark.parametrize("kind", TABLES)
def test_info_tells_the_kind_of_a_table_and_how_it_is_read(tmp_path, run, kind):
    (tmp_path / "a.csv").write_text("Week 37\n" + TABLES[kind])
    report = json.loads(run("info", tmp_path / "a.csv", "--json").out)
    assert (report["kind"], report["rows"], len(report["passed_over"])) == (kind, 1, 1)


def test_info_on_a_folder_names_what_it_cannot_read(tmp_path, run):
    (tmp_path / "a.csv").write_text(TABLES["traces"])
    (tmp_path / "b.csv").write_text(TABLES["speeds"])
    said = run("info", tmp_path).out
    assert "Read a.csv: 1 row" in said
    assert "b.csv: has no lon column" in said


def test_info_takes_the_reading_options(tmp_path, run):
    (tmp_path / "a.csv").write_text("Klo,Sade\n2024-09-13 08:00,5\n")
    assert "--kind" in run("info", tmp_path / "a.csv").err
    flags = ["--columns", "time=Klo", "--columns", "rain_mm=Sade", "--timezone", "UTC"]
    said = run("info", tmp_path / "a.csv", *flags).out
    assert "rain_mm = Sade, in mm (assumed)" in said
    assert "UTC (the timezone option)" in said
