import pandas as pd

from tests.tours.tables import DAY


def test_the_command_writes_every_stop_a_map_and_sheets(town, tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    town.save("town.net")
    rows = "Name;Address;Window;Service (min);Remark\n"
    rows += "<b>Café</b>;Mill Lane 4;9 - 11:30;5;=ring\nLost;Nowhere;;;\n"
    (tmp_path / "stops.csv").write_text(rows, encoding="cp1252")
    (tmp_path / "vans.csv").write_text("Driver,Depot,Shift\nAino,Low Lane,8:00-16:00\n")
    files = "-o", "plan.csv", "--sheets", "sheets.html", "--map", "map.html"
    outcome = run("tours", "town.net", "stops.csv", "vans.csv", "--day", DAY, *files)
    assert outcome.code == 0, outcome.err
    assert "1 of 2 stops served by 1 of 1 vehicle," in outcome.out
    assert "Not served: Lost: 'Nowhere' is no street" in outcome.out
    assert pd.read_csv("plan.csv")["reason"].notna().tolist() == [False, True]
    sheets = (tmp_path / "sheets.html").read_text(encoding="utf-8")
    assert all(
        each in sheets for each in ("Aino", "09:00 to 11:30", "09:05", "Turn ", "Remark: =ring")
    )
    assert "<b>Café" not in sheets + (tmp_path / "map.html").read_text(encoding="utf-8")
