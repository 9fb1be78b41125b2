import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.traveltime.saved import FORMAT
from tests.builders import grid, link_ids, lonlat, osm_network
from tests.traveltime import town
from tests.traveltime.town import SLOW_STREET, at


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "town.model")
    return tmp_path / "town.model"


@pytest.fixture(scope="module")
def newer():
    """The town with other ids, one street gone, and a new one that splits a slow link."""
    nodes, ways = grid(5)
    del ways[1002]
    nodes |= {90: (300, 400), 91: (300, 500)}
    ways |= {22023: [22, 90, 23], 5: [90, 91]}
    return osm_network(nodes, ways)


def test_a_loaded_model_predicts_the_same(model, saved, later):
    loaded = ge.TravelTimeModel.load(saved)
    pd.testing.assert_frame_equal(loaded.predict(later, rain=2), model.predict(later, rain=2))
    assert loaded.report == model.report


def test_an_eta_imports_nothing_heavy(saved, fast):
    code = (
        f"import sys, geoengine as ge; model = ge.TravelTimeModel.load({str(saved)!r}); "
        f"model.eta({fast}, 0, rain=2); "
        "print(*{'torch', 'pandas', 'polars'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_another_network_is_refused(saved, newer):
    with pytest.raises(ge.InputError, match=r"another network.*carry"):
        ge.TravelTimeModel.load(saved, newer)


def test_arrays_that_do_not_fit_are_refused(saved):
    contents = FORMAT.load(saved, lambda contents: contents)
    contents.arrays["trips.order"] = contents.arrays["trips.order"] + 10**8
    FORMAT.save(saved, contents)
    with pytest.raises(ge.StorageError, match="corrupt"):
        ge.TravelTimeModel.load(saved)


def test_carrying_to_the_same_network_changes_nothing(net, model, later):
    moved, carried = model.carry(net)
    assert (carried.same, carried.gone, carried.evidence_share) == (80, 0, 1)
    assert np.allclose(moved.predict(later)["p50_s"], model.predict(later)["p50_s"], rtol=1e-4)


def test_carrying_keeps_the_pace_of_same_and_split_links(model, newer, slow, tmp_path):
    moved, carried = model.carry(newer)
    assert (carried.same, carried.reshaped, carried.new, carried.gone) == (76, 4, 2, 4)
    moved.save(tmp_path / "moved")
    moved = ge.TravelTimeModel.load(tmp_path / "moved", newer)
    street = link_ids(newer, *SLOW_STREET[:2], 90, *SLOW_STREET[2:])
    before_s = model.eta(slow, at(8, 8.5)).p50_s
    assert moved.eta(street, at(8, 8.5)).p50_s == pytest.approx(before_s, rel=0.05)
    assert moved.eta(link_ids(newer, 90, 91), at(8, 12)).observed_share == 0


def test_carrying_to_another_town_is_refused(model):
    elsewhere = osm_network(*grid(5), place=lambda x, y: lonlat(x + 5000, y))
    with pytest.raises(ge.InputError, match="almost none"):
        model.carry(elsewhere)


def kept_stretches(path):
    arrays = FORMAT.load(path, lambda saved: saved.arrays)
    ends = np.flatnonzero(arrays["trips.text"] < 0) + 1
    parts = zip(np.split(arrays["trips.text"], ends), np.split(arrays["past"], ends), strict=True)
    return [(tuple(links[:-1]), past.round(2).tobytes()) for links, past in parts][:-1]


def test_every_kept_stretch_and_its_times_stand_for_several_trips(saved):
    counts = Counter(kept_stretches(saved))
    assert min(counts.values()) >= 3
    assert max(len(links) for links, _ in counts) > 1


def test_a_lone_trip_cannot_be_read_back_unless_asked_for(net, driven, tmp_path):
    lone, trips = link_ids(net, 41, 42, 43, 44), town.as_trips(driven)
    trips = trips[trips["links"].map(set(lone).isdisjoint)][:40].reset_index(drop=True)
    trips.at[0, "links"] = lone
    for shared_by, is_kept in ((3, False), (1, True)):
        model = ge.TravelTimeModel.fit(net, trips, shared_by=shared_by)
        model.save(tmp_path / "model")
        kept = [links for links, _ in kept_stretches(tmp_path / "model")]
        assert (tuple(lone) in kept) == any(set(lone) & set(links) for links in kept) == is_kept
        assert model.observed[lone].any() == is_kept
