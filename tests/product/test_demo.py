import re

from geoengine.cli import demo


def test_the_demo_ends_with_a_slower_wet_trip_and_one_page(folder, run, monkeypatch):
    monkeypatch.setattr(demo, "sample_file", lambda name: next(folder.glob(f"[ns]*/{name}")))
    code, out, _ = run("demo", "--out", "shown")

    dry_min, wet_min = map(float, re.findall(r"ETA +([\d.]+) min", out))
    assert code == 0
    assert "Simulated" in out
    assert 3 < dry_min < wet_min < 17
    page = (folder / "shown" / "demo.html").read_text()
    assert all(f'"{tab}"' in page for tab in ("Trip", "Congestion", "Detectors", "GPS"))
