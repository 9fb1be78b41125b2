"""Planners, models and results survive pickling, which multiprocessing, joblib and Dask rely on."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import along, lonlat, trace
from tests.product.test_formats import LAST_DAY, detectors
from tests.traveltime import town

FOLDER = Path(__file__).with_name("formats") / "1"
ENDS, DEPART = (lonlat(50, 400), lonlat(750, 400)), "2024-09-03 08:15"


@pytest.fixture(scope="module")
def planner():
    network = ge.Network.load(FOLDER / "town.net")
    return ge.Planner(network, ge.TravelTimeModel.load(FOLDER / "town.model", network))


def route(planner):
    return planner.route(*ENDS, depart=DEPART, rain=town.rain_table())


# How to make each thing, and something to ask of it.
THINGS = {
    "planner": (lambda p: p.with_scenario(closed=[3]), lambda p: route(p).eta.p50_s),
    "network": (
        lambda p: p.network,
        lambda n: (len(n.links), n.info(), len(n.spatial_index.near(np.array([n.bounds])))),
    ),
    "route": (route, lambda r: (r.to_dict(), r.steps.to_json())),
    "alternatives": (lambda p: p.alternatives(*ENDS), lambda a: a[0].duration_s),
    "matrix": (lambda p: p.matrix(ENDS, depart=DEPART, eta=True), lambda m: m.to_frame()),
    "pairs": (lambda p: p.pairs(ENDS, ENDS[::-1]), lambda m: m.to_frame()),
    "isochrones": (
        lambda p: p.isochrones(ENDS[0], 1, depart=DEPART),
        lambda i: i.polygons.to_json(),
    ),
    "profile": (lambda p: p.profile(*ENDS, DEPART[:10], step_min=600), lambda p: p.to_frame()),
    "match": (
        lambda p: ge.match(p.network, trace(along([(20, 0), (600, 0)], 80))),
        lambda m: m.links,
    ),
    "saved match": (lambda p: ge.Matched.load(FOLDER / "trip", p.network), lambda m: m.links),
    "detectors": (lambda _: detectors(), lambda d: d.readings),
    "monitor": (
        lambda _: ge.Monitor.load(FOLDER / "town.monitor"),
        lambda m: m.step(detectors(), f"{LAST_DAY} 11:00").table,
    ),
}


@pytest.mark.parametrize("name", THINGS)
def test_a_copy_gives_the_same_answer(planner, name):
    make, ask = THINGS[name]
    thing = make(planner)
    fresh = pickle.dumps(thing)
    answer = ask(thing)
    for copy in map(pickle.loads, (fresh, pickle.dumps(thing))):
        assert answer.equals(ask(copy)) if isinstance(answer, pd.DataFrame) else answer == ask(copy)
