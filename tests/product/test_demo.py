import re

from geoengine.cli import demo


def test_the_demo_ends_with_a_slower_wet_trip_and_one_page(folder, run, monkeypatch):
    monkeypatch.setattr(demo, "sample_file", lambda name: next(folder.glob(f"[ns]*/{name}")))
    code, out, _ = run("demo", "--out", "shown")

    dry_s, wet_s = map(int, re.findall(r"Duration .*\((\d+) s\)", out))
    assert code == 0
    assert "Simulated" in out
    assert 200 < dry_s < wet_s < 1000
    page = (folder / "shown" / "demo.html").read_text()
    assert all(f'"{tab}"' in page for tab in ("Trip", "Congestion", "Detectors", "GPS"))
