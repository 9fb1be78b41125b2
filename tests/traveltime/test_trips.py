"""Trips from A to B: what the planner says of them, learned from paths or from fares."""

import pickle

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.traveltime.drift import measure_drift
from tests.builders import grid, link_ids, lonlat, osm_network
from tests.traveltime import town
from tests.traveltime.town import ENDS, LINK_S, at

SHUNNED = (11, 12, 13, 14, 15)
NOW = at(8, 19)


@pytest.fixture(scope="module")
def shunned(net):
    return link_ids(net, *SHUNNED)


@pytest.fixture(scope="module")
def past(net, shunned):
    return town.commutes(net, 1500, shunned=shunned)


@pytest.fixture(scope="module")
def coming(net, shunned):
    return town.commutes(net, 700, days=range(7, 12), seed=1, shunned=shunned)


@pytest.fixture(scope="module")
def planner(net, past):
    return ge.Planner(net, ge.TravelTimeModel.fit(net, past))


def asked(planner, trips, **options):
    return planner.pairs(trips[["depart", *ENDS]], eta=True, **options).to_frame()


def assert_comes_true(found, truth_s):
    truth_s = truth_s.reset_index(drop=True)
    assert (found["p50_s"] / truth_s).median() == pytest.approx(1, abs=0.03)
    assert found["duration_s"].sum() == pytest.approx(truth_s.sum(), rel=0.04)
    assert 0.75 < truth_s.between(found["p10_s"], found["p90_s"]).mean() < 0.86


def test_times_from_the_ends_alone_come_true(planner, coming):
    assert_comes_true(asked(planner, coming), coming["duration_s"])


def test_routes_shun_what_drivers_shun_and_its_speed_stays_true(planner, shunned):
    route = planner.route(lonlat(0, 200), lonlat(800, 200), depart=NOW)
    assert not set(route.link_ids) & set(shunned)
    assert route.eta.p50_s == pytest.approx(6 * LINK_S, rel=0.15)
    assert planner.model.eta(shunned, NOW).p50_s < 5 * LINK_S
    assert np.array_equal(planner.driving_costs.link_s, planner.model.costs.link_s)


def test_a_large_map_is_learned_only_where_there_are_trips(monkeypatch):
    monkeypatch.setattr("geoengine.traveltime.route_choice._LARGE_MAP", 10)
    monkeypatch.setattr("geoengine.traveltime.route_choice._DISTRICT_M", 300.0)
    net = osm_network(*grid(8))
    trips = town.commutes(net, 900)
    south = trips[trips[["origin_lat", "destination_lat"]].max(axis=1) < lonlat(0, 500)[1]]
    planner = ge.Planner(net, ge.TravelTimeModel.fit(net, south))
    for y in (0, 1400):
        eta = planner.route(lonlat(0, y), lonlat(800, y), depart=NOW).eta
        assert eta.p50_s == pytest.approx(4 * LINK_S, rel=0.2)


def test_cells_equal_routes(planner):
    places = [lonlat(30, 0), lonlat(200, 330), lonlat(800, 800), lonlat(30, 0)]
    for each in (planner, planner.with_scenario(closed=[0, 5], no_through=[40, 41])):
        cells = each.matrix(places, depart=NOW, rain_mm_h=3, eta=True).eta
        for one, other in np.ndindex(4, 4):
            eta = each.route(places[one], places[other], depart=NOW, rain_mm_h=3).eta
            assert np.array(cells)[:, one, other] == pytest.approx(
                [eta.p10_s, eta.p50_s, eta.p90_s]
            )


def test_no_estimate_beats_the_vehicles_top_speed(planner):
    slow, ends = (
        planner.with_vehicle(ge.Vehicle("truck", top_speed_kph=9)),
        [lonlat(0, 0), lonlat(800, 0)],
    )
    assert slow.route(*ends, depart=NOW).eta.p10_s == pytest.approx(800 / 2.5, rel=1e-3)
    assert slow.matrix(ends, depart=NOW, eta=True).eta.p10_s[0, 1] == pytest.approx(
        800 / 2.5, rel=1e-3
    )


def test_leaving_later_never_arrives_earlier(planner):
    period = ("2024-12-05 22:00", "2024-12-07 10:00")  # into a holiday, and on into the weekend
    profile = planner.profile(lonlat(0, 0), lonlat(800, 700), period, step_min=1)
    assert (np.diff(profile.eta, axis=1) > -60).all()


def test_rain_and_road_works_never_shorten_a_trip(planner, coming):
    steps = [asked(planner, coming[:150], rain_mm_h=mm_h) for mm_h in (0, 0.5, 6, 60)]
    steps.append(
        asked(planner.with_scenario(slowed=[22, 47], slow_factor=3), coming[:150], rain_mm_h=60)
    )
    assert (np.diff([each[["p10_s", "p50_s", "p90_s"]] for each in steps], axis=0) > -1e-3).all()


@pytest.mark.parametrize("seed", range(4))
def test_slower_live_traffic_never_shortens_an_estimate(net, model, later, coming, seed):
    generator = np.random.default_rng(seed)
    link = generator.choice(generator.choice(80, 5 + 15 * seed), 12 * 4**seed)
    left = NOW - pd.to_timedelta(generator.uniform(0, 2400, len(link)), unit="s")
    seen = pd.DataFrame({"trip_id": range(len(link)), "link_id": link, "exit_time": left})
    depart = NOW + pd.to_timedelta(generator.uniform(0, 2, 100) ** 2, unit="h")
    paths, pairs = later[:100].assign(depart=depart), coming[:100].assign(depart=depart)
    planner, columns = ge.Planner(net, model), ["p10_s", "p50_s", "p90_s"]
    steps = [pd.concat([model.predict(paths)[columns], asked(planner, pairs)[columns]])]
    took_s = model.costs.link_s[link] * 1.5
    for _ in range(3):
        seen["enter_time"] = left - pd.to_timedelta(took_s, unit="s")
        live = asked(planner.with_live(matched=seen, now=NOW), pairs)
        steps.append(pd.concat([model.predict(paths, recent=seen)[columns], live[columns]]))
        took_s = np.minimum(took_s * generator.choice([1, 1, 2], len(link)), 170)
    assert (np.diff(steps, axis=0) > -1e-3).all()
    assert steps[-1].sum().sum() > steps[0].sum().sum()


def test_people_are_shown_one_time_and_one_arrival(planner):
    ends = lonlat(0, 0), lonlat(800, 700)
    leaving, arriving = planner.route(*ends, depart=NOW), planner.route(*ends, arrive=NOW)
    assert leaving.expected.depart == NOW
    assert abs(arriving.expected.arrive - NOW).total_seconds() < 0.01
    for route in (leaving, arriving):
        time_s, depart, arrive = route.expected
        assert time_s == route.eta.p50_s == pytest.approx((arrive - depart).total_seconds())
        assert sum(part.duration_s for part in route.eta.subpaths) == pytest.approx(time_s)
    assert pickle.loads(pickle.dumps(leaving)).eta == leaving.eta


def test_what_training_never_saw_is_said(net, past):
    workdays = past[past["depart"] < at(3, 0)][:200]
    south = workdays[
        workdays["links"].map(lambda links: net.graph.nodes.lat[net.graph.links.head[links]].max())
        < lonlat(0, 500)[1]
    ]
    planner = ge.Planner(net, ge.TravelTimeModel.fit(net, south))

    def notes(y, when):
        return " ".join(planner.route(lonlat(0, y), lonlat(800, y), depart=when).eta.notes)

    assert notes(0, south["depart"].iloc[0]) == ""
    assert "none of this route" in notes(800, south["depart"].iloc[0])
    assert "no such day" in notes(0, at(12, 12))
    assert "no trips from 03:00 to 04:00" in notes(0, at(8, 3.5))
    assert "no such day" in asked(planner, past[:1].assign(depart=at(12, 12)))["note"][0]
    assert (
        "no such day" in planner.model.predict(south[:1].assign(depart=at(12, 12)))["note"].iloc[0]
    )


def test_ranges_widen_beyond_the_map_that_was_learned(planner):
    wider = osm_network(*grid(9))
    moved = ge.Planner(wider, planner.model.carry(wider)[0])
    inside, beyond = (moved.route(lonlat(0, y), lonlat(800, y), depart=NOW) for y in (800, 1600))
    assert beyond.eta.p50_s == pytest.approx(inside.eta.p50_s, rel=0.2)
    for near, far in (
        (inside.eta, beyond.eta),
        [moved.model.eta(each.link_ids, NOW) for each in (inside, beyond)],
    ):
        assert far.p90_s / far.p10_s > 1.5 * near.p90_s / near.p10_s


def test_fares_alone_are_enough_and_bad_rows_are_counted(net, tmp_path):
    trips = town.commutes(net, 1900)
    depart = trips["depart"].dt.tz_localize(None)
    fares = pd.DataFrame(
        {
            "tpep_pickup_datetime": depart.dt.round("s"),
            "tpep_dropoff_datetime": (depart + pd.to_timedelta(trips["duration_s"], "s")).dt.round(
                "s"
            ),
        }
    )
    names = [f"{end}_{axis}" for end in ("pickup", "dropoff") for axis in ("longitude", "latitude")]
    fares[names] = trips[ENDS]
    fares.loc[:1, names[:2]] = 0
    fares.loc[2, names[2:]] = lonlat(5000, 0)
    fares.loc[3, names[2:]] = fares.loc[3, names[:2]].to_numpy()
    fares.loc[4, "tpep_dropoff_datetime"] = fares.loc[4, "tpep_pickup_datetime"]
    fares[:1200].to_csv(tmp_path / "fares.csv", index=False)
    model = ge.TravelTimeModel.fit(net, tmp_path / "fares.csv")
    assert model.report.fares == 1195
    assert model.report.left_out == {
        "trips with no position": 2,
        "trips with an end over 100 m from any road": 1,
        "trips with both ends in one place": 1,
        "trips with a missing or impossible duration_s": 1,
    }
    assert_comes_true(asked(ge.Planner(net, model), trips[1200:]), trips["duration_s"][1200:])


def test_fares_train_beside_paths_and_serve_as_live_data(net, past):
    fares = past.drop(columns="links")
    model = ge.TravelTimeModel.fit(net, [past[:60], fares[60:100]])
    assert (model.report.trips, model.report.fares) == (100, 40)
    jam = fares[:30].assign(depart=NOW - pd.Timedelta(minutes=20), duration_s=600)
    live = ge.Planner(net, model).with_live(matched=jam, now=NOW)
    assert live.recent.factors.factor.min() > 1.2


def test_odd_days_are_found_and_drift_is_followed():
    generator = np.random.default_rng(0)
    day = np.repeat(np.arange(70), 200)
    error = 0.002 * day + 0.4 * np.isin(day, (20, 21, 22)) + generator.normal(0, 0.2, len(day))
    drift = measure_drift(86_400.0 * day + 43_200, error, "UTC")
    assert drift.odd_days().tolist() == [20, 21, 22]
    assert np.log(drift.scale[[0, 21, 69]]) == pytest.approx([0.138, 0.096, 0], abs=0.03)
    assert drift.recency[0] < drift.recency[-1]
