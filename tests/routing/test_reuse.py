"""New rain, a scenario or live data is answered on a metric at hand, and exactly."""

from types import SimpleNamespace

import numpy as np
import pytest

import geoengine as ge
from geoengine.routing import engines
from geoengine.routing.costs import Live
from geoengine.routing.time_dependent import lower_bounds, multi_source
from tests.builders import START, grid, osm_network
from tests.routing import oracle
from tests.routing.made_up import MadeUpModel


@pytest.fixture(scope="module")
def model():
    network = osm_network(*grid(9))
    return network, MadeUpModel(network)


@pytest.fixture
def customised(monkeypatch):
    """Grows with each customisation, on a map that counts as a large one."""
    calls, customise = [], engines.customise
    for module in (engines, lower_bounds):
        monkeypatch.setattr(
            module, "customise", lambda *given: calls.append(1) or customise(*given)
        )
        monkeypatch.setattr(module, "LABELS_PER_STATE", 100)
    monkeypatch.setattr(engines, "_FEW_STATES", 0)
    return calls


def variants(planner):
    rng, links = np.random.default_rng(0), len(planner.costs.link_s)
    for mm_h in (0, 1, 2, 5, 9, 30):
        yield planner, mm_h
        closed, slowed = rng.choice(links, (2, 20))
        yield planner.with_scenario(closed=closed, slowed=slowed, slow_factor=3), mm_h


@pytest.mark.parametrize("options", [{}, {"shortest": True}, {"depart": START}])
def test_rain_and_scenarios_share_one_metric(model, customised, options):
    pairs = oracle.random_places(model[0], 16).reshape(-1, 2, 2)
    planners = list(variants(ge.Planner(*model)))
    routes = [
        [each.route(*ends, rain_mm_h=mm_h, **options) for ends in pairs] for each, mm_h in planners
    ]
    assert len(customised) == 1
    many = np.tile(pairs, (8, 1, 1)).transpose(1, 0, 2)
    for (planner, mm_h), found in zip(planners, routes, strict=True):
        matrix = planner.matrix(*many, rain_mm_h=mm_h, **options)  # on a metric of its own, or none
        cells = zip(
            matrix.durations_s.diagonal()[:8], matrix.distances_m.diagonal()[:8], strict=True
        )
        assert [(route.duration_s, route.distance_m) for route in found] == list(cells)


def test_live_posts_share_one_metric(model, customised):
    planner, rng = ge.Planner(*model), np.random.default_rng(0)
    pairs = oracle.random_places(model[0], 8).reshape(-1, 2, 2)
    for post in range(5):
        factor = rng.lognormal(0.2 - 0.1 * post, 0.3, len(planner.costs.link_s))
        live = Live(factor.astype(np.float32), START.timestamp() + 60 * post, 600.0)
        drive = oracle.clock(model[0], planner.costs, live=live)
        for ends in pairs:
            route = planner.with_recent(SimpleNamespace(factors=live)).route(*ends)
            best_s = oracle.best_for(route, planner.costs.link_s, planner.costs.turn_s, drive)
            assert route.duration_s == pytest.approx(best_s, abs=0.01)
    assert len(customised) == 1


def test_searching_from_many_origins_at_once_equals_single_routes(helsinki, monkeypatch):
    planner = ge.Planner(helsinki, MadeUpModel(helsinki, wild=True))
    slow = planner.with_scenario(slowed=np.arange(0, len(planner.costs.link_s), 9), slow_factor=80)
    places = np.vstack([oracle.random_places(helsinki, 44), [[0, 0], [np.nan, np.nan]]])
    monkeypatch.setattr(multi_source, "_MOST_SPREAD", 1e9)
    for each in (planner, slow):
        matrix = each.matrix(places, depart=START, rain_mm_h=1)
        pairs = each.pairs(
            places.repeat(46, 0), np.tile(places, (46, 1)), depart=START, rain_mm_h=1
        )
        np.testing.assert_array_equal(matrix.durations_s.ravel(), pairs.durations_s)
        np.testing.assert_array_equal(matrix.distances_m.ravel(), pairs.distances_m)


def test_only_origins_that_lie_close_together_share_a_search():
    everywhere = np.random.default_rng(0).uniform(0, 0.3, (1000, 2))

    def sizes(origins):
        return [len(rows) for rows in multi_source.nearby_groups(origins, everywhere)]

    assert np.median(sizes(everywhere)) == np.median(sizes(everywhere[:32] / 50)) == 32
    assert max(sizes(everywhere[:32])) <= multi_source.LEAST_LANES
