"""Files of each released format open, and give the answers that they gave when they were written.

``python -m tests.product.test_formats FOLDER`` writes the files of today's formats. All their data
is made up.
"""

import json
import sys
from pathlib import Path

import pytest

import geoengine as ge
from tests import builders
from tests.detectors import made_up
from tests.traveltime import town

RELEASED = sorted(Path(__file__).with_name("formats").iterdir())
LAST_DAY = "2024-09-04"


def detectors():
    sites, readings = made_up.traffic(count=2, days=3, period_min=60)
    return ge.Detectors(sites, made_up.hide(readings[["detector_id", "time", "speed_kph"]])[0])


def write(folder):
    network = town.network()
    network.save(folder / "town.net")
    ge.match(network, builders.trace(builders.along([(20, 0), (600, 0)], 80))).save(folder / "trip")
    model = ge.TravelTimeModel.fit(network, town.passes(network, 450), rain=town.rain_table())
    model.save(folder / "town.model")
    monitor = ge.Monitor.fit(detectors().between(end=LAST_DAY), effort=0.05)
    monitor.save(folder / "town.monitor")
    (folder / "answers.json").write_text(json.dumps(answers(folder), indent=1) + "\n")


def answers(folder):
    network = ge.Network.load(folder / "town.net")
    planner = ge.Planner(network, ge.TravelTimeModel.load(folder / "town.model", network))
    ends = builders.lonlat(50, 400), builders.lonlat(750, 400)
    route = planner.route(*ends, depart="2024-09-16 08:15", rain_mm_h=6)
    matched = ge.Matched.load(folder / "trip", network)
    seen = ge.Monitor.load(folder / "town.monitor").step(detectors(), f"{LAST_DAY} 11:00").table
    return {
        "tagged_s": [ge.Planner(network).route(*ends).duration_s],
        "learned_s": [route.duration_s, route.eta.p10_s, route.eta.p50_s, route.eta.p90_s],
        "match": [len(matched.points), *matched.links["link_id"], *matched.paths["distance_m"]],
        "detectors": seen[["speed_kph", "speed_kph_forecast", "p_free"]].stack().tolist(),
    }


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_released_files_give_the_same_answers(folder):
    expected = json.loads((folder / "answers.json").read_text())
    assert answers(folder) == {name: pytest.approx(each, 1e-3) for name, each in expected.items()}


if __name__ == "__main__":
    write(Path(sys.argv[1]))
