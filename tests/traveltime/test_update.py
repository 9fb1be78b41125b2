from pathlib import Path

import numpy as np
import pytest

import geoengine as ge
from tests.builders import grid, link_ids, lonlat, osm_network
from tests.traveltime import town
from tests.traveltime.town import ENDS, LINK_S, at


def week(net, number, count=400, **options):
    return town.commutes(net, count, days=range(7 * number, 7 * number + 7), seed=number, **options)


def bias(model, trips):
    return (model.predict(trips)["p50_s"] / trips["duration_s"]).median() - 1


@pytest.fixture(scope="module")
def old(net):
    return ge.TravelTimeModel.fit(net, [week(net, number, 130) for number in range(3)])


def test_more_of_the_same_changes_little_and_is_reported(net, old, tmp_path):
    old.update(week(net, 3)).save(tmp_path / "new")
    new, coming = ge.TravelTimeModel.load(tmp_path / "new"), week(net, 4)
    found = ge.Planner(net, new).pairs(coming[["depart", *ENDS]], eta=True).to_frame()
    assert (found["p50_s"] / coming["duration_s"]).median() == pytest.approx(1, abs=0.03)
    assert 0.74 < coming["duration_s"].between(found["p10_s"], found["p90_s"]).mean() < 0.87
    assert (new.report.trips, new.report.last_day, old.report.trips) == (790, "2024-09-29", 390)
    assert "The old model on 400 trips from A to B" in str(new.report)
    with pytest.raises(ge.InputError, match="network"):
        new.update(coming)
    with pytest.raises(ge.InputError, match="none is later"):
        new.update(week(net, 3), network=net)


def test_a_new_speed_limit_is_learned_within_two_weeks(net, old):
    street, model = link_ids(net, 31, 32, 33, 34, 35), old
    for number in (3, 4):
        trips = week(net, number)
        trips["duration_s"] += trips["links"].map(lambda links: np.isin(links, street).sum() * 20)
        model = model.update(trips)
    assert model.eta(street, at(36, 19)).p50_s == pytest.approx(4 * (LINK_S + 20), rel=0.12)
    other = link_ids(net, 1, 2, 3, 4, 5)
    assert model.eta(other, at(36, 19)).p50_s == pytest.approx(4 * LINK_S, rel=0.12)


def test_an_odd_week_is_passed_over_but_not_a_second(net, old):
    slow = [week(net, number, 200, day_pace=lambda _: 1.4) for number in (3, 4, 5)]
    once = old.update(slow[0])
    assert len(once.report.odd_days) == 7
    assert bias(once, week(net, 4)) == pytest.approx(0, abs=0.04)
    assert bias(once.update(slow[1]), slow[2]) == pytest.approx(0, abs=0.04)


def test_new_ground_is_learned_after_a_carry(old):
    wider = osm_network(*grid(8))
    moved = old.carry(wider)[0]
    new = moved.update(week(wider, 3).drop(columns="links"))
    before, after = (
        ge.Planner(wider, each).route(lonlat(0, 1400), lonlat(800, 1400), depart=at(29, 19)).eta
        for each in (moved, new)
    )
    assert after.p50_s == pytest.approx(4 * LINK_S, rel=0.15)
    assert after.p90_s / after.p10_s < 0.7 * before.p90_s / before.p10_s


def test_the_command_updates_a_model_of_format_1(run, tmp_path):
    folder = Path(__file__).parents[1] / "product" / "formats" / "1"
    trips = town.as_trips(town.passes(ge.Network.load(folder / "town.net"), 60, days=[8, 9]))
    trips.to_csv(tmp_path / "trips.csv", index=False)
    given = folder / "town.net", tmp_path / "trips.csv", "--update", folder / "town.model"
    assert "train it afresh" in run("train", *map(str, given), "-o", str(tmp_path / "new")).out
    assert ge.TravelTimeModel.load(tmp_path / "new").report.last_day == "2024-09-11"
